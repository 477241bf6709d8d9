"""Argument validation. Each error names the argument, its value and the allowed values."""

from collections.abc import Collection, Hashable
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from ssmamp_core.arrays import Array

MAX_ITERATIONS = 1000
MAX_SEED = 2**63 - 1
MAX_BYTES = 8 * 2**30
"""Maximum estimated memory of one computation, in bytes."""

MAX_TABLE_BYTES = 3 * 2**30
"""Maximum size in bytes of a table that every iteration reads in full. It bounds the run time."""


def check_real(name: str, value: object, low: float, high: float) -> None:
    """Raise unless `value` is a real number in [`low`, `high`]."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")
    if not low <= float(value) <= high:
        raise ValueError(f"{name} must be from {low:g} to {high:g}, not {value!r}")


def check_integer(name: str, value: object, low: int, high: int) -> None:
    """Raise unless `value` is an integer in [`low`, `high`]."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer from {low} to {high}, not {value!r}")
    if not low <= int(value) <= high:
        raise ValueError(f"{name} must be from {low} to {high}, not {value!r}")


def check_choice(name: str, value: object, allowed: Collection[object]) -> None:
    """Raise ValueError unless `value` is in `allowed`."""
    if not isinstance(value, Hashable) or value not in allowed:
        description = repr(value) if isinstance(value, Hashable) else f"a {type(value).__name__}"
        raise ValueError(
            f"{name} must be one of {', '.join(map(repr, allowed))}, not {description}"
        )


def check_instance(name: str, value: object, expected_type: type, example: str) -> None:
    """Raise TypeError unless `value` is of `expected_type`. The message suggests `example`."""
    if not isinstance(value, expected_type):
        raise TypeError(f"{name} must be an object such as {example}, not {value!r}")


def check_array(name: str, values: ArrayLike, *, dimensions: int = 1, signed: bool = True) -> Array:
    """Validate `values` and return them as a non-empty, finite float64 or complex128 array.

    The array must have `dimensions` axes. With `signed=False` it must be real and non-negative.
    """
    array = np.asarray(values)
    if array.dtype.kind not in ("biufc" if signed else "biuf"):
        expected = "numbers" if signed else "real numbers"
        raise TypeError(f"{name} must contain {expected}, not values of type {array.dtype}")
    if array.ndim != dimensions or not array.size:
        raise ValueError(
            f"{name} must be a non-empty {dimensions}-D array, not one of shape {array.shape}"
        )
    array = array.astype(complex if array.dtype.kind == "c" else float, copy=False)
    is_valid = np.isfinite(array) if signed else np.isfinite(array) & (array >= 0)
    if not is_valid.all():
        index = tuple(np.argwhere(~is_valid)[0].tolist())
        requirement = "finite" if signed else "finite and non-negative"
        raise ValueError(f"{name} must be {requirement}, but {name}{list(index)} is {array[index]}")
    return array


def check_memory(
    operation: str, byte_count: float, remedy: str, max_bytes: int = MAX_BYTES
) -> None:
    """Raise ValueError, suggesting `remedy`, if `byte_count` exceeds `max_bytes`."""
    if byte_count > max_bytes:
        raise ValueError(
            f"{operation} would need {byte_count / 2**30:.1f} GiB, over the limit of "
            f"{max_bytes / 2**30:.0f} GiB: {remedy}"
        )


def check_table_memory(operation: str, byte_count: float, remedy: str) -> None:
    """Raise ValueError, suggesting `remedy`, if `byte_count` exceeds `MAX_TABLE_BYTES`."""
    check_memory(operation, byte_count, remedy, MAX_TABLE_BYTES)
