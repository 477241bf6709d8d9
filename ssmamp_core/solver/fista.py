"""FISTA (Beck and Teboulle, 2009), warm-started along a path of penalties."""

from collections.abc import Callable, Iterator

import numpy as np

from ssmamp_core.arrays import Array
from ssmamp_core.solver.matrix import Matrix

STEPS_PER_PENALTY = 50
"""Enough iterations when each penalty starts from the solution for a slightly higher one."""

Proximal = Callable[[Array, float], Array]
"""A proximal operator, called with a vector and a threshold."""


def build_soft_threshold(weights: Array | float = 1.0) -> Proximal:
    """Return the proximal operator of Σ weight_j |z_j|."""

    def shrink(r: Array, threshold: float) -> Array:
        thresholds = weights * threshold
        return np.asarray(r * (1 - thresholds / np.maximum(np.abs(r), thresholds)))

    return shrink


def iter_fista_path(
    matrix: Matrix, y: Array, proximal: Proximal, penalties: Array, rows: Array | float = 1.0
) -> Iterator[Array]:
    """Yield z for each penalty, relative to the smallest that gives z = 0. Fit only `rows`."""
    step_size = 1 / (1.05 * matrix.max_eigenvalue)  # The eigenvalue is estimated from below.
    max_threshold = step_size * np.abs(matrix.adjoint(y)).max() or 1
    z = np.zeros(matrix.shape[1], dtype=y.dtype)
    for penalty in penalties:
        extrapolated = z
        for t in range(STEPS_PER_PENALTY):
            r = extrapolated + step_size * matrix.adjoint(rows * (y - matrix.forward(extrapolated)))
            z, previous = proximal(r, penalty * max_threshold), z
            extrapolated = z + t / (t + 3) * (z - previous)
        yield z
