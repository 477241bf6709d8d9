"""Validation of a user's A and y."""

from math import sqrt
from numbers import Number
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from ssmamp_core import checks
from ssmamp_core.arrays import Array, mean_square, sample_gaussian
from ssmamp_core.model.dense import Dense
from ssmamp_core.model.linear_maps import LinearMap, build_operator, is_complex
from ssmamp_core.model.operators import Operator

SCALE_RANGE = (1e-45, 1e45)
"""The range allowed for the largest column norm of A and the largest entry of y."""
MAX_DIMENSION = 2**26
"""The most rows or columns that a sparse matrix or an operator may have."""
ZERO_RTOL = 1e-13
"""A sum counts as zero if it is below this fraction of its terms."""


def check_matrix(A: Any) -> LinearMap:
    """Return A as a finite array, CSR array or `LinearOperator`, or raise with the cause."""
    if isinstance(A, Dense):
        return A.matrix * A.factor
    if bool(scipy.sparse.issparse(A)):
        _check_shape(A.shape)
        A = scipy.sparse.csr_array(A, dtype=complex if is_complex(A) else float, copy=True)
        if not np.isfinite(A.data).all():
            raise ValueError("A must be finite, but contains NaN or infinity")
        return A
    if isinstance(A, Operator) or hasattr(A, "matvec"):
        _check_shape(A.shape)
        check_adjoint(A)
        return _to_scipy_operator(A)
    array = check_numeric_array("A", A, 2)
    return array if array.flags.forc else array.copy()  # BLAS needs a contiguous array.


def check_numeric_array(name: str, values: Any, dimensions: int) -> Array:
    """Return a finite array with masked entries set to zero, real unless it has imaginary parts."""
    array = np.asarray(values.filled(0) if np.ma.isMaskedArray(values) else values)
    if array.dtype == object:  # A table whose columns differ in dtype
        for index, value in np.ndenumerate(array):
            if not isinstance(value, Number | np.bool_):
                raise TypeError(f"{name} must be numeric, but {name}{list(index)} is {value!r}")
        array = array.astype(complex)
    if array.dtype.kind == "c" and not array.imag.any():
        array = array.real.copy()
    return checks.check_array(name, array, dimensions=dimensions)


def is_real_linear(A: Any) -> bool:
    """Whether A is a PyLops operator that is linear only over the reals, such as its real FFT."""
    return not getattr(A, "clinear", True)


def check_adjoint(operator: Any) -> None:
    """Run the dot test on a linear operator: ⟨Ax, u⟩ must equal ⟨x, Aᴴu⟩ for random vectors.

    Parameters
    ----------
    operator : LinearOperator
        A SciPy or PyLops operator, or any object with ``shape``, ``matvec`` and ``rmatvec``.

    Raises
    ------
    ValueError
        If ``rmatvec`` is missing or is not the adjoint of ``matvec``, or a result is not finite.
    """
    A, rng = _to_scipy_operator(operator), np.random.default_rng(0)
    x = sample_gaussian(A.shape[1], is_complex(A), rng)
    image = np.asarray(A @ x)
    if image.dtype.kind == "c" and not is_complex(A):
        raise ValueError(f"A has dtype {A.dtype} but its matvec is complex: give it dtype=complex")
    # u = Ax exposes a wrong scale, and a random u a wrong direction.
    for u in (image, sample_gaussian(A.shape[0], is_complex(A), rng)):
        try:
            adjoint_image = np.asarray(A.rmatvec(u))
        except NotImplementedError:
            raise ValueError("A has no adjoint: give the operator an rmatvec") from None
        left, right = np.vdot(image, u), np.vdot(x, adjoint_image)
        if not np.isfinite(left - right):
            raise ValueError("A must be finite, but its matvec or rmatvec returned NaN or infinity")
        typical = sqrt(u.size * mean_square(image)) * sqrt(mean_square(u))
        if abs(left - right) > 1e-3 * max(abs(left), typical):
            raise ValueError(
                f"A's rmatvec is not the adjoint of its matvec: ⟨Ax, u⟩ is {left:.6g} "
                f"but ⟨x, Aᴴu⟩ is {right:.6g}"
            )


def _to_scipy_operator(operator: Any) -> LinearMap:
    """Convert to a SciPy operator. A real-linear one is extended to complex x, to have an Aᴴ."""
    if isinstance(operator, Operator):
        return build_operator(
            operator.shape, operator.forward, operator.adjoint, operator.is_complex
        )
    if not is_real_linear(operator):
        return aslinearoperator(operator)

    def forward(x: Array) -> Array:
        image = operator.matvec(x.real.copy()) + 0j
        return np.asarray(image + 1j * operator.matvec(x.imag.copy()) if x.imag.any() else image)

    def adjoint(u: Array) -> Array:
        parts = np.array([operator.rmatvec(u + 0j), operator.rmatvec(-1j * u)])
        if parts.imag.any():
            raise ValueError(
                "A is not linear (clinear=False) and its rmatvec is complex: "
                "write it as an operator on the real and imaginary parts of x"
            )
        return np.asarray(parts[0] + 1j * parts[1])

    return LinearOperator(operator.shape, forward, adjoint, dtype=complex)


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or not 0 < min(shape) <= max(shape) <= MAX_DIMENSION:
        raise ValueError(f"A must have 1 to {MAX_DIMENSION} rows and columns, got shape {shape}")
