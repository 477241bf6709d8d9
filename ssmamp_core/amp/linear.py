"""The linear steps of OAMP, AMP and UTAMP, and the configuration that every step receives."""

from typing import NamedTuple

import numpy as np

from ssmamp_core import checks
from ssmamp_core.amp.damping import damped_covariance
from ssmamp_core.amp.state import Context, DampedOutput, GramBuffer, UndampedOutputs, VectorBuffer
from ssmamp_core.arrays import MSE_FLOOR, Array, mean_square
from ssmamp_core.model.operators import Measurements, SpectralModel

MIN_FILTER_SHIFT = 1e-11
"""Lower bound on the LMMSE filter's shift, below which it amplifies rounding error in AAᴴ."""


class StepConfig(NamedTuple):
    """The settings of a linear step that are constant over the iterations.

    Attributes
    ----------
    matrix : SpectralModel
        The spectrum and aspect ratio of A.
    data : Measurements or None
        A and y. None in state evolution.
    iterations : int
        The maximum number of iterations.
    keeps_history : bool
        Whether the step returns all its outputs so far, or only the latest.
    min_variance : float
        Lower bound on the variance of r_t.
    """

    matrix: SpectralModel
    data: Measurements | None
    iterations: int
    keeps_history: bool
    min_variance: float = MSE_FLOOR

    def create_buffer(self) -> VectorBuffer:
        """Create a buffer for one vector per iteration, or for the latest only."""
        return VectorBuffer(self.iterations if self.keeps_history else 1)


def compute_filter_shift(x: DampedOutput, context: Context) -> float:
    """Return σ²/v^φ, the regularisation parameter of the LMMSE filter (AAᴴ + shift·I)⁻¹."""
    return max(context.residual_noise_variance / x.variance, MIN_FILTER_SHIFT)


class LmmseStep:
    """OAMP's step (75a), (75c): r = x + Aᴴ q(AAᴴ) (y − Ax), with q(λ) = 1/(gain · (λ + shift)).

    Along an eigenvector, the error of r is √λ q(λ) times the noise plus 1 − λ q(λ) times the error
    of x. The gain makes the second factor zero on average, so that r is orthogonal (Lemma 3).

    Attributes
    ----------
    correction : ndarray or None
        The latest LMMSE estimate minus x_t. None in state evolution.
    """

    def __init__(self, config: StepConfig) -> None:
        self._config = config
        self._vectors = config.create_buffer()
        self._noise_factors, self._input_factors = config.create_buffer(), config.create_buffer()
        self._noise_gram = GramBuffer(config.iterations)
        self._input_gram = GramBuffer(config.iterations)
        self.correction: Array | None = None
        self.matvec_count = 0

    def send(self, x: DampedOutput, context: Context) -> UndampedOutputs:
        config, shift = self._config, compute_filter_shift(x, context)
        if config.data:
            self.correction = config.data.operator.solve_regularized(
                x.residual, shift, self.correction
            )
        self.matvec_count += 1
        # A matrix-free operator refines its quadrature over time, but a history needs fixed nodes.
        if len(x.weights) == 1 or not config.keeps_history:
            self._quadrature = config.matrix.spectrum
        gain, vectors = self._quadrature.compute_lmmse_gain(shift), None
        if self.correction is not None:
            vectors = self._vectors.append(x.vector + self.correction / gain)
        q = 1 / (gain * (self._quadrature.nodes + shift))
        covariance = self._update_covariance(x, context, q)
        return UndampedOutputs(covariance, vectors=vectors, min_variance=config.min_variance)

    def _update_covariance(self, x: DampedOutput, context: Context, q: Array) -> Array:
        """Return Ṽ^γ by (93), an elementwise product because each output has a single input."""
        quadrature, noise_variance = self._quadrature, context.residual_noise_variance
        noise_factor = quadrature.sqrt_weights * q
        input_factor = quadrature.compute_covariance_factor(quadrature.nodes * q)
        if not self._config.keeps_history:
            noise_term = noise_variance * (noise_factor @ noise_factor)
            return np.array([[noise_term + x.variance * (input_factor @ input_factor)]])
        if len(x.weights) == 1:
            description = f"OAMP's history for {q.size} singular values"
            checks.check_table_memory(
                description, 16 * self._config.iterations * q.size, "lower the iterations"
            )
        noise_gram = self._noise_gram.append(
            self._noise_factors.append(noise_factor) @ noise_factor
        )
        input_gram = self._input_gram.append(
            self._input_factors.append(input_factor) @ input_factor
        )
        v_phi = x.covariance
        if v_phi is None:
            v_phi = damped_covariance(x.undamped.covariance, x.weights)
        z = context.measurements
        v_n = z.undamped.covariance if z else noise_variance
        return np.asarray(v_n * noise_gram + input_gram * v_phi)


class OnsagerStep:
    """AMP's matched filter with the Onsager correction, which is valid only for IID matrices."""

    def __init__(self, config: StepConfig) -> None:
        self._config = config
        self._mean_eigenvalue = config.matrix.compute_quadrature(1).mean_eigenvalue
        self._corrected_residual = np.zeros(1)
        self.matvec_count = 0

    def send(self, x: DampedOutput, context: Context) -> UndampedOutputs:
        config, w_0, delta = self._config, self._mean_eigenvalue, self._config.matrix.delta
        vectors = None
        if config.data:
            onsager_term = context.denoised.divergence / delta * self._corrected_residual
            self._corrected_residual = residual = x.residual + onsager_term
            vectors = (x.vector + config.data.operator.adjoint(residual) / w_0)[None]
            covariance = np.array([[mean_square(residual) / w_0]])
        else:
            covariance = context.noise_variance / w_0 + x.undamped.gram / delta
        self.matvec_count += 1
        return UndampedOutputs(covariance, vectors=vectors, min_variance=config.min_variance)


class UnitaryTransformStep:
    """UTAMP's step: the LMMSE filter applied to an Onsager-corrected residual. Runs only.

    With A = UΣVᴴ and the divergence α, UTAMP's Φᴴs is Aᴴ(τ_x AAᴴ + σ²I)⁻¹ applied to
    y − A(x̂_t − α (r_{t−1} − x̂_{t−1})). So the step needs OAMP's filter, and no explicit U.
    """

    def __init__(self, config: StepConfig) -> None:
        assert config.data
        self._data, self._min_variance = config.data, config.min_variance
        self._update = np.zeros(1)  # r_t − x̂_t
        self._correction: Array | None = None
        self.matvec_count = 0

    def send(self, x: DampedOutput, context: Context) -> UndampedOutputs:
        (operator, y), denoised = self._data, context.denoised
        if denoised.source is None:
            residual, tau_x = x.residual, denoised.mse
        else:
            tau_x = max(denoised.divergence * denoised.source.variance, self._min_variance)
            residual = y - operator.forward(x.vector - denoised.divergence * self._update)
            self.matvec_count += 1
        shift = max(context.noise_variance / tau_x, MIN_FILTER_SHIFT)
        self._correction = operator.solve_regularized(residual, shift, self._correction)
        self.matvec_count += 1
        gain = operator.spectrum.compute_lmmse_gain(shift)
        self._update = self._correction / gain
        covariance, vectors = np.array([[tau_x / gain]]), (x.vector + self._update)[None]
        return UndampedOutputs(covariance, vectors=vectors, min_variance=self._min_variance)
