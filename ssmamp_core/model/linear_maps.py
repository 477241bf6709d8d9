"""Algebra on a matrix A that is held as an array, a CSR array or a SciPy `LinearOperator`.

No function modifies its arguments. Those that return a matrix keep its representation if they can.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from scipy.linalg import blas
from scipy.sparse.linalg import LinearOperator

from ssmamp_core.arrays import Array

LinearMap = Any
"""A float64 or complex128 array, a CSR array or a `LinearOperator`."""


def is_complex(A: LinearMap) -> bool:
    return bool(np.dtype(A.dtype).kind == "c")


def is_operator(A: LinearMap) -> bool:
    return isinstance(A, LinearOperator)


def matvec(A: LinearMap, x: Array) -> Array:
    """Return Ax in double precision, without casting a real A to complex."""
    if x.dtype.kind == "c" and not is_complex(A):
        return matvec(A, x.real.copy()) + 1j * matvec(A, x.imag.copy())
    if isinstance(A, np.ndarray) and A.flags.forc:
        # NumPy's BLAS has its own thread pool, which would compete with SciPy's for the cores.
        gemv = blas.zgemv if is_complex(A) else blas.dgemv
        is_row_major = A.flags.c_contiguous
        return np.asarray(gemv(1, A.T if is_row_major else A, x, trans=is_row_major))
    result = np.asarray(A @ (x.astype(complex, copy=False) if is_complex(A) else x))
    return result.astype(np.result_type(result, float), copy=False)


def rmatvec(A: LinearMap, u: Array) -> Array:
    """Return Aᴴu, without a conjugated copy of A."""
    return matvec(A.H, u) if is_operator(A) else matvec(A.T, u.conj()).conj()


def build_operator(
    shape: tuple[int, int],
    forward: Callable[[Array], Array],
    adjoint: Callable[[Array], Array],
    has_complex_entries: bool,
) -> LinearMap:
    return LinearOperator(shape, forward, adjoint, dtype=complex if has_complex_entries else float)


def get_column(A: LinearMap, index: int) -> Array:
    if isinstance(A, np.ndarray):
        return A[:, index].copy()
    return matvec(A, np.eye(1, A.shape[1], index)[0])


def to_array(A: LinearMap) -> Array:
    """Return A as a dense array. An operator costs min(M, N) matvecs."""
    if not is_operator(A):
        return np.asarray(A if isinstance(A, np.ndarray) else A.toarray())
    if A.shape[0] < A.shape[1]:
        return to_array(A.H).conj().T
    return np.transpose([get_column(A, index) for index in range(A.shape[1])])


def select_columns(A: LinearMap, columns: Array | slice, factors: Array | float = 1.0) -> LinearMap:
    """Return A[:, columns] · diag(factors), for a mask, indices or a slice."""
    if not is_operator(A):
        selected = A[:, columns] * factors
        return selected.tocsr() if scipy.sparse.issparse(A) else selected

    def forward(z: Array) -> Array:
        x = np.zeros(A.shape[1], dtype=z.dtype)
        x[columns] = factors * z
        return matvec(A, x)

    shape = A.shape[0], np.arange(A.shape[1])[columns].size
    return build_operator(shape, forward, lambda u: factors * rmatvec(A, u)[columns], is_complex(A))


def weight_rows(A: LinearMap, weights: Array) -> LinearMap:
    """Return diag(weights) · A, without the rows of weight zero."""
    if (weights == 1).all():
        return A
    selection = scipy.sparse.diags_array(weights, dtype=float).tocsr()[np.flatnonzero(weights)]
    if not is_operator(A):
        return selection @ A
    return build_operator(
        (selection.shape[0], A.shape[1]),
        lambda x: selection @ matvec(A, x),
        lambda u: rmatvec(A, selection.T @ u),
        is_complex(A),
    )


def stack_real_imag(A: LinearMap) -> LinearMap:
    """Return [Re A; Im A], for a real x with complex measurements. A may also be a vector."""
    if isinstance(A, np.ndarray):
        return np.concatenate([A.real, A.imag])
    if not is_operator(A):
        return scipy.sparse.vstack([A.real, A.imag], "csr")
    m, n = A.shape
    return build_operator(
        (2 * m, n),
        lambda x: stack_real_imag(matvec(A, x)),
        lambda u: rmatvec(A, u[:m] + 1j * u[m:]).real,
        has_complex_entries=False,
    )


def project_out(A: LinearMap, direction: Array) -> LinearMap:
    """Return the M − 1 coordinates orthogonal to the positive `direction`, of A or of a vector.

    This is a Householder reflection. Subtracting the projection in M coordinates would not leave
    the noise white.
    """
    unit = direction / np.linalg.norm(direction)
    tail = unit[1:] / (1 + unit[0])
    if isinstance(A, np.ndarray):
        return A[1:] - np.multiply.outer(tail, unit @ A + A[0])
    return build_operator(
        (A.shape[0] - 1, A.shape[1]),
        lambda x: project_out(matvec(A, x), direction),
        lambda u: rmatvec(A, np.r_[-(unit[1:] @ u), u - (tail @ u) * unit[1:]]),
        is_complex(A),
    )
