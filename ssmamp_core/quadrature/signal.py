"""Quadrature over a Gaussian mixture prior, refined where a denoiser has sharp transitions."""

from collections.abc import Iterator
from math import sqrt

import numpy as np

from ssmamp_core.arrays import Array, abs_squared

Components = tuple[Array, Array, Array]
"""Weights, means and variances of a Gaussian mixture. Complex means make the mixture complex."""


def iter_signal_rules(
    components: Components, min_noise_variance: float, is_circular: bool
) -> Iterator[tuple[Array, Array]]:
    """Yield the nodes and weights of each mixture component.

    The rules resolve a denoiser at noise variances down to `min_noise_variance`. If `is_circular`,
    the integrand depends only on the magnitude of x, so one sign or phase per radius suffices.
    """
    for weight, mean, variance in zip(*components, strict=True):
        if variance == 0:
            nodes, density = np.array([mean]), np.ones(1)
        elif np.iscomplexobj(mean):
            nodes, density = _build_polar_rule(
                mean, variance, min_noise_variance, 1 if is_circular else 8
            )
        else:
            nodes, density = _build_real_rule(components, mean, variance, min_noise_variance)
            if is_circular:
                nodes, density = nodes[nodes > 0], density[nodes > 0]
        probabilities = density / density.sum()
        if variance:
            # Rescale to the exact variance, so that iteration 1 does not depend on the rule.
            nodes = mean + (nodes - mean) * sqrt(
                variance / (probabilities @ abs_squared(nodes - mean))
            )
        yield nodes, weight * probabilities


def _build_real_rule(
    components: Components, mean: float, variance: float, min_noise_variance: float
) -> tuple[Array, Array]:
    """Return the nodes and unnormalised weights of a trapezoid rule for a real component.

    An arcsinh change of variable concentrates the nodes around zero and each component's mean.
    """
    transitions = sorted({(0.0, 0.0), *zip(*components[1:], strict=True)})
    centres, variances = np.array(transitions).T
    widths = 3 * np.sqrt(variances + min_noise_variance)

    def warp(x: Array) -> tuple[Array, Array]:
        """Return the warped coordinate of `x` and its derivative."""
        offsets = (x[:, None] - centres) / widths
        return np.arcsinh(offsets).sum(axis=1), (1 / (widths * np.hypot(1, offsets))).sum(axis=1)

    lookup_nodes = np.sort((centres + widths * np.sinh(np.arange(-25, 25, 0.25))[:, None]).ravel())
    warped_bounds, _ = warp(mean + sqrt(variance) * np.array([-6.5, 6.5]))
    targets = np.linspace(
        warped_bounds[0], warped_bounds[1], 2 * int(np.ptp(warped_bounds) / 0.56) + 16
    )
    x = np.interp(targets, warp(lookup_nodes)[0], lookup_nodes)
    for _ in range(3):  # Newton's method for warp(x) = targets
        warped, slope = warp(x)
        x -= (warped - targets) / slope
    return x, np.exp(-((x - mean) ** 2) / (2 * variance)) / slope


def _build_polar_rule(
    mean: complex, variance: float, min_noise_variance: float, angle_count: int
) -> tuple[Array, Array]:
    """Return nodes on log-spaced rings around `mean`, and their unnormalised weights."""
    min_radius = 0.02 * min(sqrt(variance), 5 * sqrt(min_noise_variance))
    radii = np.exp(np.arange(np.log(4 * sqrt(variance)), np.log(min_radius), -0.25))
    # Offset successive rings by the golden ratio of the angular step, to cover phases evenly.
    phase_cycles = np.add.outer(0.618 * np.arange(radii.size), np.arange(angle_count)) / angle_count
    offsets = (radii[:, None] * np.exp(2j * np.pi * phase_cycles)).ravel()
    return mean + offsets, abs_squared(offsets) * np.exp(-abs_squared(offsets) / variance)
