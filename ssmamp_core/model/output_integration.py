"""Expectations of a custom output channel's posterior, by randomised quasi-Monte Carlo.

At a high SNR they are dominated by narrow intervals of z, such as those around a threshold. A
fixed grid misses these, so z is sampled on a mesh that is graded towards them.
"""

from collections.abc import Callable
from math import sqrt
from typing import TYPE_CHECKING

import numpy as np

from ssmamp_core.arrays import Array

if TYPE_CHECKING:
    from ssmamp_core.model.outputs import Output

MAX_VARIANCE_RATIO = 1e9
"""Upper bound on the ratio of v^n to the variance of z, for an uninformative measurement."""
Z_CUTOFF_STDS, RADIUS_CUTOFF_STDS = 8, 6.8
"""Truncation of z, and of the radius of the two other Gaussians, in standard deviations."""
MAX_MESH_CANDIDATES = 2**15
"""Number of values of z up to which a refinement level tests its whole grid."""
SAMPLE_COUNTS = (2**11, 2**13, 2**15, 2**17)
"""The successive numbers of samples per replicate that are tried."""
REPLICATE_COUNT = 8
"""Number of randomly shifted copies of the point set, whose spread gives the standard error."""
TARGET_RTOL, MAX_RTOL = 0.007, 0.02
"""The relative standard error at which sampling stops, and the largest that is accepted."""
CONSISTENCY_RTOL = 0.2
"""Relative tolerance between the variances that `posterior` reports and its actual errors."""
_PLASTIC_NUMBER = 1.324717957244746  # Its inverse powers generate a 2-D low-discrepancy sequence.


class OutputIntegrationError(ValueError):
    """The state evolution of a custom output channel cannot be computed reliably."""


class OutputIntegrator:
    """Integrates the posterior of `output`, for z of mean square `power`."""

    def __init__(self, output: "Output", power: float, noise_variance: float) -> None:
        self._output, self._power, self._noise_variance = output, power, noise_variance
        self._mesh = _build_graded_mesh(
            lambda z: output.measure(z, np.zeros_like(z)),
            half_width=Z_CUTOFF_STDS * sqrt(power),
            min_step=sqrt(noise_variance) / 16,
        )
        self._sample_cache: dict[int, Array] = {}

    def integrate(self, variance: float) -> tuple[float, float]:
        """Return the expected variance reduction and posterior variance at the prior `variance`."""
        # A smaller reduction is equivalent to none, so it needs no relative accuracy.
        floors = np.array([variance**2 / (MAX_VARIANCE_RATIO * self._power), 1e-300])
        for sample_count in SAMPLE_COUNTS:
            replicates = [self._average(variance, *s) for s in self._get_samples(sample_count)]
            means = np.mean(replicates, axis=0)
            errors = np.std(replicates, axis=0, ddof=1) / sqrt(REPLICATE_COUNT)
            # Of the two estimators of the reduction, select the one with the smaller error.
            selection = [errors[:, 0].argmin(), 0], [0, 1]
            moments = means[selection]
            relative_error = (errors[selection] / np.maximum(moments, floors)).max()
            if relative_error <= TARGET_RTOL:
                break
        reported, actual = means
        tolerances = CONSISTENCY_RTOL * abs(actual) + 8 * errors.sum(axis=0) + floors
        if not np.isfinite(means).all():
            raise self._build_error(variance, "its posterior is not finite")
        if (abs(reported - actual) > tolerances).any():
            raise self._build_error(
                variance,
                "its posterior is inconsistent with its measure (the variance reduction and "
                f"posterior variance are {reported[0]:.3g} and {reported[1]:.3g}, but the "
                f"posterior mean achieves {actual[0]:.3g} and {actual[1]:.3g})",
            )
        if relative_error > MAX_RTOL:
            raise self._build_error(
                variance, f"the integral of its posterior has a {relative_error:.0%} standard error"
            )
        return max(float(moments[0]), 0), float(moments[1])

    def _build_error(self, variance: float, cause: str) -> OutputIntegrationError:
        return OutputIntegrationError(
            f"cannot compute the state evolution of {type(self._output).__name__}: {cause} at "
            f"variance={variance:.3g} and noise_variance={self._noise_variance:.3g}. Check "
            "posterior, override resolved, or use simulate to measure the MSE instead"
        )

    def _get_samples(self, count: int) -> Array:
        """Return z, y, a standard normal and the weight of `count` samples, for each replicate."""
        if count not in self._sample_cache:
            offsets = np.random.default_rng(0).random((REPLICATE_COUNT, 3, 1))
            self._sample_cache[count] = np.array([self._draw_samples(count, o) for o in offsets])
        return self._sample_cache[count]

    def _draw_samples(self, count: int, offsets: Array) -> tuple[Array, Array, Array, Array]:
        """Draw one replicate, with equally many samples in each interval of the mesh."""
        generator = np.array([[1 / count], [_PLASTIC_NUMBER**-1], [_PLASTIC_NUMBER**-2]])
        position, radius, angle = (generator * np.arange(count) + offsets) % 1
        widths = np.diff(self._mesh)
        fractions, indices = np.modf(position * widths.size)
        indices = indices.astype(int)
        z = self._mesh[indices] + fractions * widths[indices]
        radius, angle = RADIUS_CUTOFF_STDS * radius, 2 * np.pi * angle
        weights = widths[indices] * radius * np.exp(-(radius**2 + z**2 / self._power) / 2)
        y = self._output.measure(z, sqrt(self._noise_variance) * radius * np.cos(angle))
        return z, y, radius * np.sin(angle), weights / weights.sum()

    def _average(self, variance: float, z: Array, y: Array, normal: Array, weights: Array) -> Array:
        """Return the variance reduction and posterior variance, as reported and as achieved."""
        correlation = max(1 - variance / self._power, 0)
        mean = correlation * z + sqrt(correlation * variance) * normal  # The prior mean, given z
        estimate, variances = self._output.posterior(y, mean, variance, self._noise_variance)
        reported = variance - variances, variances
        actual = (estimate - mean) ** 2, (estimate - z) ** 2
        return np.array([[np.sum(weights * term) for term in pair] for pair in (reported, actual)])


def _build_graded_mesh(
    function: Callable[[Array], Array], half_width: float, min_step: float
) -> Array:
    """Return a mesh of ±`half_width`, refined dyadically at jumps, kinks and extrema of `function`.

    At those points the ratio of its second to its first differences does not vanish with the step.
    """
    step, indices = half_width / 16, np.arange(-16, 17)
    nodes = [step * indices]
    while step > min_step and 0 < indices.size <= 4 * MAX_MESH_CANDIDATES:
        left, centre, right = (
            np.asarray(function(step * (indices + k)), float) for k in (-1, 0, 1)
        )
        tolerance = 0.2 * (abs(right - centre) + abs(centre - left)) + 1e-13 * abs(centre)
        singular_indices = indices[abs(left - 2 * centre + right) > tolerance]
        step /= 2
        indices = np.unique(2 * singular_indices[:, None] + np.arange(-2, 3))
        nodes.append(step * indices)
        if 2 * (index_limit := round(half_width / step)) <= MAX_MESH_CANDIDATES:
            indices = np.arange(-index_limit, index_limit + 1)
    return np.unique(np.concatenate(nodes).clip(-half_width, half_width))
