"""The array type alias and shared array helpers."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

MSE_FLOOR = 1e-20
"""Lower bound on every reported MSE and variance. An MSE at this floor means exact recovery."""


def to_db(values: ArrayLike) -> Array:
    r"""Convert powers, such as MSEs or variances, to decibels.

    Parameters
    ----------
    values : array_like
        Powers on a linear scale. Values below ``MSE_FLOOR`` are raised to it, so that the
        result is finite.

    Returns
    -------
    ndarray
        :math:`10 \log_{10}` of ``values``, with the same shape.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> ssm.to_db([100, 0.001, 0]).round(1).tolist()
    [20.0, -30.0, -200.0]
    """
    return np.asarray(10 * np.log10(np.maximum(values, MSE_FLOOR)))


def abs_squared(values: Array) -> Array:
    """Return the squared magnitude of `values`, avoiding the square root in a complex `abs`."""
    if values.dtype.kind == "c":
        return np.asarray(values.real**2 + values.imag**2)
    return values * values


def as_real(values: Array) -> Array:
    """View `values` as interleaved real and imaginary parts, so a dot product gives Re⟨a, b⟩."""
    return values.view(np.float64)


def mean_inner_product(first: Array, second: Array) -> float:
    """Return the paper's normalised inner product ⟨a | b⟩, the mean of Re(conj(a)·b)."""
    return float(np.vdot(first, second).real) / first.size


def mean_square(values: Array) -> float:
    """Return the mean squared magnitude of `values`."""
    return mean_inner_product(values, values)


def sample_gaussian(
    shape: int | tuple[int, ...], is_complex: bool, rng: np.random.Generator
) -> Array:
    """Draw zero-mean Gaussian samples of unit power, circularly symmetric if `is_complex`."""
    if is_complex:
        return np.asarray(0.5**0.5 * (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)))
    return rng.standard_normal(shape)
