"""The denoising step φ in state evolution: the map (12b) from V^γ to V^φ."""

from math import sqrt

import numpy as np

from ssmamp_core.amp import denoisers
from ssmamp_core.amp.denoisers import Denoiser
from ssmamp_core.amp.denoising import (
    compute_estimate_weights,
    compute_extrinsic_variance,
    orthogonalise_estimate,
)
from ssmamp_core.amp.state import DampedOutput, DenoiserResult, GramBuffer, UndampedOutputs
from ssmamp_core.arrays import MSE_FLOOR
from ssmamp_core.model.scenario import Scenario
from ssmamp_core.quadrature.mehler import HermiteSeries

RARE_ERROR_MSE_RATIO = 0.01
"""Ratio MSE / v^γ below which rare errors dominate. The quadrature grid can miss those, so the MSE
is bounded below by the MMSE."""


class BandedEvolution:
    """State evolution of the posterior mean on a sufficient statistic.

    V^φ is L-banded by Lemma 22, so the MMSE function determines it.
    """

    def __init__(
        self, scenario: Scenario, iterations: int, is_orthogonal: bool, has_residuals: bool
    ) -> None:
        self._prior = scenario.prior
        self._is_orthogonal, self._has_residuals = is_orthogonal, has_residuals
        self._gram = GramBuffer(iterations)
        self.matvec_count = 0

    def initialise(self) -> DenoiserResult:
        variance = self._prior.mixture.variance
        return DenoiserResult(None, variance, None, variance)

    def denoise(self, r: DampedOutput) -> DenoiserResult:
        mse = variance = float(self._prior.mmse(r.variance))
        max_variance = self._gram.matrix.item(-1)  # Lemma 20: the variance does not increase.
        if self._is_orthogonal:
            variance = float(compute_extrinsic_variance(mse, r.variance, max_variance))
        if variance > max_variance * (1 - 1e-15):  # A smaller decrease is rounding error.
            variance = max_variance
        weights = compute_estimate_weights(r.variance, variance) if self._is_orthogonal else (0, 1)
        return DenoiserResult(None, mse, None, variance, 0.0, weights, r)

    def send(self, denoised: DenoiserResult) -> UndampedOutputs:
        gram = self._gram.append(self._get_covariance_row(denoised))
        # In a run each residual costs a matvec, except that of x̃_1 if the prior mean is zero.
        self.matvec_count = (len(gram) - 1) * self._has_residuals + bool(self._prior.mixture.mean)
        return UndampedOutputs(gram)

    def _get_covariance_row(self, denoised: DenoiserResult) -> np.ndarray | float:
        return denoised.variance


class GeneralEvolution(BandedEvolution):
    """State evolution of any separable denoiser. Mehler's formula gives every entry of V^φ."""

    def __init__(
        self,
        scenario: Scenario,
        iterations: int,
        is_orthogonal: bool,
        has_residuals: bool,
        denoiser: Denoiser | None,
    ) -> None:
        super().__init__(scenario, iterations, is_orthogonal, has_residuals)
        prior = scenario.prior if denoiser else scenario.prior.scalar_equivalent
        self._denoiser, mixture = denoiser or prior, prior.mixture
        self._prior_mean = mixture.mean
        is_circular = mixture.is_centred and denoisers.is_phase_equivariant(self._denoiser)
        components = mixture.weights, mixture.means, mixture.variances
        self._series = series = HermiteSeries(
            components, scenario.noise_variance, is_circular, iterations + 1
        )
        initial_error = np.tile(self._prior_mean - series.signal, (series.noise.size, 1))
        self._covariance_row = series.append(initial_error, np.zeros(1))

    def denoise(self, r: DampedOutput) -> DenoiserResult:
        assert r.covariance is not None
        series, noise_std = self._series, sqrt(r.variance)
        inputs = series.signal + noise_std * series.noise
        estimate = denoisers.apply_denoiser(self._denoiser, inputs, r.variance)
        error = estimate - series.signal
        mse = max(series.compute_inner_product(error, error), MSE_FLOOR)
        if mse < RARE_ERROR_MSE_RATIO * r.variance:
            mse = max(mse, float(self._prior.mmse(r.variance)))
        weights = 0.0, 1.0
        if self._is_orthogonal:
            divergence = series.compute_noise_inner_product(error) / noise_std  # Stein's lemma
            orthogonal, weights = orthogonalise_estimate(
                estimate, inputs, divergence, self._prior_mean, series.compute_inner_product
            )
            error = orthogonal - series.signal
        # x̃_1 does not depend on any r_t, so its correlation is zero.
        correlations = np.zeros(len(r.covariance) + 1)
        correlations[1:] = r.covariance[-1] / (noise_std * np.sqrt(r.covariance.diagonal()))
        self._covariance_row = series.append(error, correlations) + MSE_FLOOR
        return DenoiserResult(None, mse, None, float(self._covariance_row[-1]), 0.0, weights, r)

    def _get_covariance_row(self, denoised: DenoiserResult) -> np.ndarray:
        return self._covariance_row
