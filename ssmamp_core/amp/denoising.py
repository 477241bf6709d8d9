"""The denoising step φ in a run: denoise r_t, and orthogonalise the result against its error."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from ssmamp_core.amp.denoisers import Denoiser, apply_with_divergence
from ssmamp_core.amp.state import DampedOutput, DenoiserResult, MatvecCounter, UndampedOutputs
from ssmamp_core.arrays import MSE_FLOOR, Array, mean_inner_product, mean_square
from ssmamp_core.model.priors import Prior

LINEARITY_RTOL = 1e-16
"""A denoiser is linear if its divergence-free part has at most this fraction of its power."""

MIN_SURE_RATIO = 0.01
"""Lower bound on Stein's unbiased risk estimate (SURE), which can be negative, relative to the
divergence times the input variance."""

_MMSE_RTOL = 1e-15
"""Relative rounding error of a computed MMSE."""


def compute_extrinsic_variance(
    mmse: Array | float, variance: Array | float, max_variance: Array | float
) -> Array:
    """Return 1/(1/mmse − 1/variance) of (75h), capped at `max_variance`.

    `max_variance` is the variance known without this input. The difference is reduced by
    `_MMSE_RTOL`, so that rounding error cannot lower the result.
    """
    return np.asarray(mmse / np.maximum(1 - _MMSE_RTOL - mmse / variance, mmse / max_variance))


def compute_extrinsic_output(
    estimate: Array, mmse: float, r: Array, variance: float, max_variance: float
) -> DenoiserResult:
    """Orthogonalise the posterior mean `estimate` by (75d), with the divergence mmse/variance."""
    output_variance = float(compute_extrinsic_variance(mmse, variance, max_variance))
    orthogonal = estimate - r
    orthogonal *= 1 + output_variance / variance
    orthogonal += r
    weights = compute_estimate_weights(variance, output_variance)
    return DenoiserResult(estimate, mmse, orthogonal, output_variance, mmse / variance, weights)


def compute_estimate_weights(input_variance: float, output_variance: float) -> tuple[float, float]:
    """Return the weights with which r and the extrinsic output sum to the posterior mean."""
    total_variance = input_variance + output_variance
    return output_variance / total_variance, input_variance / total_variance


def orthogonalise_estimate(
    estimate: Array,
    r: Array,
    divergence: float,
    prior_mean: complex,
    inner_product: Callable[[Array, Array], float],
) -> tuple[Array, tuple[float, float]]:
    """Return (15b) for any denoiser, and the `DenoiserResult.estimate_weights` that invert it.

    The output is the denoiser's divergence-free part, scaled to minimise the MSE.
    ``inner_product(a, b)`` returns the mean of Re(conj(a)·b).
    """
    centred = r - prior_mean
    divergence_free = estimate - divergence * centred - prior_mean
    power = inner_product(divergence_free, divergence_free)
    if power <= LINEARITY_RTOL * inner_product(estimate, estimate):
        return np.full_like(divergence_free, prior_mean), (divergence, 1 - divergence)
    # That part is uncorrelated with the error of r, so its correlations with r and x are equal.
    scale = inner_product(divergence_free, centred) / power
    return prior_mean + scale * divergence_free, (divergence, 1 / scale if scale else np.nan)


class CovarianceEstimator(MatvecCounter, Protocol):
    """Stores the denoiser's outputs and estimates V^φ. See the `covariance` module."""

    def append(self, denoised: DenoiserResult) -> UndampedOutputs:
        """Append `denoised`, and return X̃_t with its estimated error covariance."""


class Denoising:
    """The `DenoisingStep` of a run, on vectors of `size` entries.

    It applies `denoiser`, or the posterior mean under `prior` if `denoiser` is None.
    """

    def __init__(
        self,
        prior: Prior,
        denoiser: Denoiser | None,
        is_orthogonal: bool,
        estimator: CovarianceEstimator,
        size: int,
    ) -> None:
        self._prior, self._denoiser, self._is_orthogonal = prior, denoiser, is_orthogonal
        self._estimator, self._size = estimator, size
        self._min_mse = MSE_FLOOR * prior.power

    @property
    def matvec_count(self) -> int:
        return self._estimator.matvec_count

    def initialise(self) -> DenoiserResult:
        mixture = self._prior.mixture
        mean = np.full(self._size, mixture.mean)
        return DenoiserResult(mean, mixture.variance, mean, mixture.variance)

    def denoise(self, r: DampedOutput) -> DenoiserResult:
        return self._denoise_vector(r.vector, r.variance)._replace(source=r)

    def _denoise_vector(self, r: Array, variance: float) -> DenoiserResult:
        mixture = self._prior.mixture
        estimate, divergence = apply_with_divergence(self._denoiser or self._prior, r, variance)
        if self._denoiser is None:
            mse = max(divergence * variance, self._min_mse)
            if self._is_orthogonal:
                return compute_extrinsic_output(estimate, mse, r, variance, mixture.variance)
            return DenoiserResult(estimate, mse, estimate, mse, divergence)
        stein_risk = mean_square(estimate - r) + variance * (2 * divergence - 1)
        mse = max(stein_risk, self._min_mse)
        if not self._is_orthogonal:
            return DenoiserResult(estimate, mse, estimate, mse, divergence)
        orthogonal, weights = orthogonalise_estimate(
            estimate, r, divergence, mixture.mean, mean_inner_product
        )
        output_variance = max(mse, MIN_SURE_RATIO * divergence * variance)
        return DenoiserResult(estimate, mse, orthogonal, output_variance, divergence, weights)

    def send(self, denoised: DenoiserResult) -> UndampedOutputs:
        return self._estimator.append(denoised)
