"""Quadrature rules for expectations over Gaussian noise."""

from functools import cache

import numpy as np

from ssmamp_core.arrays import Array, abs_squared
from ssmamp_core.routines import compute_legendre_rule


def build_normal_rule(step: float, half_width: float) -> tuple[Array, Array]:
    """Return the nodes and weights of the trapezoid rule for N(0, 1) on ±`half_width`.

    It resolves an integrand with a sharp threshold better than Gauss–Hermite quadrature.
    """
    nodes = step * np.arange(-round(half_width / step), round(half_width / step) + 1)
    weights = np.exp(-(nodes**2) / 2)
    return nodes, weights / weights.sum()


@cache
def build_noise_rule(is_complex: bool, magnitude_only: bool) -> tuple[Array, Array]:
    """Return nodes and weights for an expectation over Gaussian noise of unit power.

    With `magnitude_only`, the integrand depends only on the magnitude, and the nodes are radii.
    """
    if not is_complex:
        nodes, weights = build_normal_rule(0.2, 10)
        if magnitude_only:
            return nodes[nodes >= 0], (weights * (1 + (nodes > 0)))[nodes >= 0]
        return nodes, weights
    if magnitude_only:
        nodes, weights = compute_legendre_rule(96)
        radii = 3.5 * (nodes + 1)
        return radii, 7 * weights * radii * np.exp(-(radii**2))
    nodes, weights = build_normal_rule(0.35, 8)
    complex_nodes = np.sqrt(0.5) * np.add.outer(nodes, 1j * nodes)
    is_inside = abs_squared(complex_nodes) < 32
    return complex_nodes[is_inside], np.outer(weights, weights)[is_inside]
