"""Empirical Bayes: fit a spike at zero and Gaussian slabs to r = x + Gaussian noise.

The parameters are fitted by EM, as in EM-GM-AMP (Vila and Schniter, 2013), and the number of slabs
is chosen by the Bayesian information criterion (BIC).
"""

from collections.abc import Iterator
from math import log, sqrt

import numpy as np

from ssmamp_core.arrays import Array, abs_squared
from ssmamp_core.model.mixture import Mixture
from ssmamp_core.solver.thresholds import MAX_SAMPLE_SIZE

MAX_SLAB_COUNT = 4
"""Enough slabs for the heavy tails of a photograph's wavelet coefficients."""


def build_spike_and_slab(density: float, power: float, is_complex: bool) -> Mixture:
    """Return the zero-mean mixture of this density and power. A density of 1 has no spike."""
    means = np.zeros(2, dtype=complex if is_complex else float)
    return Mixture.from_components(
        np.array([1 - density, density]), means, np.array([0, power / density])
    )


def guess_prior(delta: float, power: float, is_complex: bool) -> Mixture:
    """Return an initial prior, as dense as M/N = `delta` recovers with a wide margin."""
    return build_spike_and_slab(min(delta / 3, 0.5), power, is_complex)


class PriorEstimator:
    """Fits mixtures to r. Of a long r, it keeps the largest entries and a stratified sample."""

    def __init__(self, r: Array, input_variance: Array | float) -> None:
        self._bic_penalty = 1.5 * log(r.size)  # For the three parameters of a slab
        self._counts = np.ones(min(r.size, MAX_SAMPLE_SIZE))
        self._r, self._input_variance = r, input_variance
        if r.size > MAX_SAMPLE_SIZE:
            half = MAX_SAMPLE_SIZE // 2
            order = np.argsort(abs_squared(r) / input_variance)
            self._counts[:half] = stride = (r.size - half) / half
            sample = np.r_[order[((np.arange(half) + 0.5) * stride).astype(int)], order[-half:]]
            self._r = r[sample]
            if isinstance(input_variance, np.ndarray):
                self._input_variance = input_variance[sample]

    def fit(self, mixture: Mixture, step_count: int = 3) -> tuple[Mixture, float]:
        """Return the mixture after EM steps, and the log-likelihood before the last step."""
        r, input_variance = self._r, self._input_variance
        slabs = slice(int(mixture.variances[0] == 0), None)  # A spike comes first, and is fixed.
        for _ in range(step_count):
            responsibilities, log_likelihoods = mixture.compute_responsibilities(r, input_variance)
            responsibilities *= self._counts
            masses = responsibilities.sum(axis=1) + 0.1
            precisions = 1 / (mixture.variances[slabs, None] + input_variance)
            precisions /= precisions.max(axis=1, keepdims=True)
            # Fisher scoring on the likelihood of r, since the plain M-step is slow at low SNR.
            weights = responsibilities[slabs] * precisions
            means, variances = mixture.means.copy(), mixture.variances.copy()
            means[slabs] = weights @ r / weights.sum(axis=1)
            weights *= precisions
            weights /= weights.sum(axis=1, keepdims=True)
            noise = (weights * input_variance).sum(axis=1)
            total = (weights * abs_squared(r - means[slabs, None])).sum(axis=1)
            # k entries determine a slab's mean to noise/k and its variance to noise/√k. A width
            # below both would be overconfident.
            variances[slabs] = np.maximum(total - noise, noise / masses[slabs] ** 0.75)
            mixture = Mixture.from_components(masses, means, variances)
        return mixture, float(log_likelihoods @ self._counts)

    def select_component_count(self, mixture: Mixture) -> Mixture:
        """Add or remove one slab if that clearly improves the BIC."""
        best, best_score = self.fit(mixture, 4)
        best_score += self._bic_penalty / 4
        for proposal in _propose_mixtures(mixture, float(np.median(self._input_variance))):
            candidate, score = self.fit(proposal, 10)
            score -= self._bic_penalty * (candidate.weights.size - mixture.weights.size)
            if score > best_score:
                best, best_score = candidate, score
        return best

    def is_non_gaussian(self, mixture: Mixture) -> bool:
        """Whether the BIC prefers the mixture to a single Gaussian."""
        gaussian = build_spike_and_slab(1, mixture.variance, mixture.is_complex)
        return self.fit(mixture, 1)[1] - self.fit(gaussian, 4)[1] > self._bic_penalty


def _propose_mixtures(mixture: Mixture, input_variance: float) -> Iterator[Mixture]:
    """Yield mixtures with one slab removed, or with one component split in two."""
    weights, means, variances = mixture.weights, mixture.means, mixture.variances

    def replace_component(index: int, *parts: tuple[float, complex, float]) -> Mixture:
        components = [*zip(weights, means, variances, strict=True)]
        components[index : index + 1] = parts
        return Mixture.from_components(*map(np.array, zip(*components, strict=True)))

    if weights.size > 2:
        yield from map(replace_component, {1 + int(weights[1:].argmin()), 1})
    if weights.size <= MAX_SLAB_COUNT:
        k = int(np.argmax(weights * np.sqrt(variances)))
        half, mean, variance = weights[k] / 2, means[k], variances[k]
        offset, narrow = 0.8 * sqrt(variance), 0.36 * variance
        yield replace_component(
            0, (0.9 * weights[0], 0, 0), (0.1 * weights[0], 0, 5 * input_variance)
        )
        yield replace_component(k, (half, mean, 0.1 * variance), (half, mean, 1.9 * variance))
        yield replace_component(k, (half, mean - offset, narrow), (half, mean + offset, narrow))
