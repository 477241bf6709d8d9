"""The sampler's priors: on the size of the support, and on an active entry (the slab).

Every slab is a mixture of Gaussians, so it is sampled as one Gaussian for each entry.
"""

from math import exp, lgamma, log
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import betaln, digamma, xlogy

from ssmamp_core.arrays import MSE_FLOOR, Array, abs_squared
from ssmamp_core.model.mixture import Mixture
from ssmamp_core.model.priors import Prior
from ssmamp_core.solver.methods.support.posterior import SlabParameters
from ssmamp_core.solver.posterior import get_half_dimension, get_slab_mask
from ssmamp_core.solver.problem import Problem

DENSITY_SHAPE = 0.5
"""The learnt density has the prior Beta(DENSITY_SHAPE, 1), which favours small supports."""
MIN_SLAB_SNR = 4
"""The least slab variance over σ². A narrower slab could not be told from noise."""
MIN_RELATIVE_WIDTH = 0.35
"""The least deviation of the non-local slab's components, over their distance from zero."""
MAX_SLAB_RATIO = 10
"""The largest prior variance of an inactive entry, over the power of the largest active one."""


def compute_log_size_priors(size: int, max_count: int, prior: Prior | None = None) -> Array:
    """Return the log prior of one support of each size up to `max_count`, followed by −∞."""
    counts = np.arange(max_count + 1)
    if prior:
        logs = xlogy(counts, prior.density) + xlogy(size - counts, 1 - prior.density)
    else:
        logs = betaln(counts + DENSITY_SHAPE, size - counts + 1) + log(DENSITY_SHAPE)
    return np.append(logs, -np.inf)


class _StudentSlab(NamedTuple):
    """Student's t with two degrees of freedom, whose tails allow one entry far above the others."""

    rate: float

    @classmethod
    def fit(cls, values: Array, min_variance: float) -> "_StudentSlab":
        """Match the mean of log |z|², which exists however heavy the tails are."""
        half = get_half_dimension(values)
        mean_log = np.log(abs_squared(values)).mean()
        return cls(max(half * exp(mean_log - digamma(half) + digamma(1)), min_variance))

    def compute_log_density(self, values: Array) -> float:
        half = get_half_dimension(values)
        tails = (1 + half) * np.log1p(half * abs_squared(values) / self.rate).sum()
        return values.size * (lgamma(1 + half) - half * log(self.rate)) - float(tails)

    def sample(self, values: Array, active: list[int], rng: Generator) -> tuple[Array, Array]:
        """The t distribution is a Gaussian whose variance is the rate over a gamma variable."""
        half, powers = get_half_dimension(values), abs_squared(values[active])
        max_variance = MAX_SLAB_RATIO * powers.max(initial=self.rate)
        variances = np.minimum(self.rate / rng.standard_exponential(values.size), max_variance)
        variances[active] = (self.rate + half * powers) / rng.standard_gamma(1 + half, powers.size)
        return np.zeros(values.size), variances


class _MixtureSlab(NamedTuple):
    mixture: Mixture

    @classmethod
    def fit_gaussian(cls, values: Array, min_variance: float) -> "_MixtureSlab":
        """Fit one Gaussian, whose light tails exclude large entries that cancel each other."""
        variance = max(float(abs_squared(values).mean()), min_variance)
        return cls(Mixture(np.ones(1), np.zeros(1, values.dtype), np.full(1, variance)))

    @classmethod
    def fit_nonlocal(cls, values: Array, min_variance: float) -> "_MixtureSlab":
        """Fit a non-local slab: Gaussians at the mean magnitude, with each sign or eight phases."""
        phases = (
            np.exp(0.25j * np.pi * np.arange(8)) if values.dtype.kind == "c" else np.r_[1.0, -1]
        )
        magnitudes = np.abs(values)
        radius, ones = magnitudes.mean(), np.ones(phases.size)
        deviation = max(magnitudes.std(), MIN_RELATIVE_WIDTH * radius)
        variance = max(2 * get_half_dimension(values) * deviation**2, min_variance)
        return cls(Mixture(ones / ones.size, radius * phases, variance * ones))

    def compute_log_density(self, values: Array) -> float:
        return float(self.mixture.compute_responsibilities(values, 0.0)[1].sum())

    def sample(self, values: Array, active: list[int], rng: Generator) -> tuple[Array, Array]:
        mixture = self.mixture
        totals = np.tile(mixture.weights[:, None], values.size)
        totals[:, active] = mixture.compute_responsibilities(values[active], 0.0)[0]
        components = (totals.cumsum(axis=0)[:-1] < rng.random(values.size)).sum(axis=0)
        return mixture.means[components], mixture.variances[components]


def sample_slab(
    problem: Problem, z: Array, active: list[int], noise_variance: float, rng: Generator
) -> tuple[SlabParameters, float]:
    """Sample a slab given z, and then one of its Gaussians for each entry.

    Also return log p(z) − log p(z | those Gaussians), which turns the likelihood into the evidence.
    """
    half, candidates = get_half_dimension(z), _list_slabs(problem, z, active, noise_variance)
    log_densities = [
        slab.compute_log_density(z[active] / units[active]) - 2 * half * np.log(units[active]).sum()
        for slab, units in candidates
    ]
    index = int(np.argmax(log_densities + rng.gumbel(size=len(candidates))))
    slab, units = candidates[index]
    means, variances = slab.sample(z / units, active, rng)
    means, variances = means * units, variances * units**2
    conditional = -half * (np.log(variances) + abs_squared(z - means) / variances)[active].sum()
    bic_penalty = 0 if problem.prior else log(1 + len(active)) / 2  # For the fitted scale
    marginal = np.logaddexp.reduce(log_densities) - log(len(candidates)) - bic_penalty
    return SlabParameters(means, variances, noise_variance), marginal - conditional


def _list_slabs(
    problem: Problem, z: Array, active: list[int], noise_variance: float
) -> list[tuple[_StudentSlab | _MixtureSlab, Array]]:
    """Return the candidates, each with the units in which it applies: 1 for z, or scales for x."""
    ones, scales = np.ones(z.size), np.asarray(problem.matrix.scales)
    if problem.prior:
        mixture = problem.prior.mixture
        weights = mixture.weights * get_slab_mask(mixture)
        variances = np.maximum(mixture.variances, MSE_FLOOR * problem.prior.power)
        return [(_MixtureSlab(Mixture.from_components(weights, mixture.means, variances)), scales)]
    if not active:
        return [(_StudentSlab(problem.y.size * problem.power / MIN_SLAB_SNR), ones)]
    min_variance = MIN_SLAB_SNR * noise_variance
    return [
        (fit(z[active] / units[active], min_variance / units[active].max() ** 2), units)
        for units in [ones, scales][: 1 + bool(np.ptp(scales))]
        for fit in (_StudentSlab.fit, _MixtureSlab.fit_gaussian, _MixtureSlab.fit_nonlocal)
    ]
