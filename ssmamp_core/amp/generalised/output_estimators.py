"""Output estimators: each computes p_t from a linear step's results, with z − p_t independent."""

import numpy as np

from ssmamp_core.amp.damping import compute_optimal_weights
from ssmamp_core.amp.denoising import compute_extrinsic_variance
from ssmamp_core.amp.generalised.stage import StageResult, ZEstimate
from ssmamp_core.amp.linear import LmmseStep, StepConfig, compute_filter_shift
from ssmamp_core.amp.memory import MemoryStep
from ssmamp_core.amp.message_covariance import MessageCovariance
from ssmamp_core.amp.state import DampedOutput, VectorBuffer, combine_rows
from ssmamp_core.arrays import Array


def compute_lmmse_z_variance(
    divergence: Array | float, v_n: Array | float, max_variance: Array | float
) -> Array:
    """Return GVAMP's v^p, the extrinsic variance of the LMMSE estimate of z.

    That estimate has the variance `divergence` · `v_n`, where `divergence` is E[λ/(λ + shift)]/δ.
    `max_variance` is the variance of z given x_t alone.
    """
    return compute_extrinsic_variance(divergence * v_n, v_n, max_variance)


class LmmseOutputEstimator:
    """GVAMP's p_t: the LMMSE estimate of z, orthogonalised against the error of z̃."""

    def __init__(self, config: StepConfig, step: LmmseStep) -> None:
        self._config, self._step = config, step
        self._row_power = config.matrix.compute_quadrature(1).mean_eigenvalue / config.matrix.delta
        self.matvec_count = 0

    def estimate_z(self, x: DampedOutput, images: Array, previous: StageResult | None) -> ZEstimate:
        matrix, data = self._config.matrix, self._config.data
        if previous is None:
            return ZEstimate(images[0] if data else None, self._row_power * x.variance)
        z = previous.context.measurements
        assert z is not None
        shift = compute_filter_shift(previous.x, previous.context)
        divergence = matrix.spectrum.compute_lmmse_gain(shift) / matrix.delta
        max_variance = self._row_power * previous.x.variance
        variance = float(compute_lmmse_z_variance(divergence, z.variance, max_variance))
        self.matvec_count += 1
        if not data:
            return ZEstimate(None, variance)
        assert self._step.correction is not None
        # The LMMSE estimate of z minus z̃, which is extrapolated as in (75d).
        update = data.operator.forward(self._step.correction) - previous.x.residual
        return ZEstimate(z.vector + (1 + variance / z.variance) * update, variance)


class MemoryOutputEstimator:
    """MAMP's p_t. Lemma 3, applied to z, converts each message u to

        m = AAᴴu + Σ_i h_i A x_i − Σ_i c_i z̃_i,    h_i = E[λ² q_i]/w_0,    c_i = E[λ q_i]/δ.

    This is Σ(h_i − c_i) times z, plus an error that is orthogonal to those of all A x_i and z̃_i.
    p_t is the optimal combination of all m and A x̃_i so far, so it is a sufficient statistic.

    Parameters
    ----------
    config : StepConfig
        The configuration of `step`.
    step : MemoryStep
        The linear step that generates the messages.
    is_sufficient : bool
        Whether x_t is a sufficient statistic, so that A x_t can replace all A x̃_i.
    diagonal_loading : float
        The relative increase of each variance, which regularises against covariance errors.
    """

    matvec_count = 0  # The linear step also needs AAᴴu, and counts its matvecs.

    def __init__(
        self, config: StepConfig, step: MemoryStep, is_sufficient: bool, diagonal_loading: float
    ) -> None:
        self._config, self._step = config, step
        self._is_sufficient, self._diagonal_loading = is_sufficient, diagonal_loading
        self._row_power = config.matrix.compute_quadrature(1).mean_eigenvalue / config.matrix.delta
        self._vectors = VectorBuffer(config.iterations)
        self._gains: list[float] = []
        self._best_variance = np.inf

    def estimate_z(self, x: DampedOutput, images: Array, previous: StageResult | None) -> ZEstimate:
        # The candidates are k combinations of the `images`, followed by the t − 1 vectors m.
        image_weights = x.weights[-1:] if self._is_sufficient else np.eye(len(x.weights))
        k = len(image_weights)
        candidate_count = k + len(x.weights) - 1
        gram = np.zeros((candidate_count, candidate_count))
        gram[:k, :k] = x.variance if self._is_sufficient else x.undamped.covariance
        if previous:
            gram[k:, k:] = self._append_message(x, images, previous)
        gram.flat[:: candidate_count + 1] *= 1 + self._diagonal_loading
        weights = compute_optimal_weights(gram, np.array([1.0] * k + self._gains))
        variance = self._row_power * float(weights @ gram @ weights)
        if not self._config.data:
            self._best_variance = min(variance, self._best_variance)
            return ZEstimate(None, self._best_variance)
        vector = combine_rows(weights[:k] @ image_weights, images)
        if previous:
            vector += combine_rows(weights[k:], self._vectors.rows)
        return ZEstimate(vector, variance)

    def _append_message(self, x: DampedOutput, images: Array, previous: StageResult) -> Array:
        """Append m for the latest message. Return the covariance of all m, divided by w_0/δ."""
        space, message, delta = self._step.space, self._step.message, self._config.matrix.delta
        gram_image, basis = space.evaluate_gram_image(message), space.basis
        z = previous.context.measurements
        assert z is not None
        if not self._gains:
            # λ q_i − h_i is λ q_i without its constant term. λ q_i − c_i has mean zero over the
            # M eigenvalues of AAᴴ.
            iterations = self._config.iterations
            self._input_term = MessageCovariance(basis, iterations, lambda rows: rows[:, 1:])
            self._noise_term = MessageCovariance(
                basis, iterations, lambda rows: basis.compute_covariance_factors(rows, delta)
            )
        h, c = gram_image.polynomials[:, 0], message.polynomials[:, 0] * self._row_power
        self._gains.append(float(h.sum() - c.sum()))
        if gram_image.evaluated is not None:
            assert z.undamped.vectors is not None
            m = gram_image.evaluated + combine_rows(h @ x.weights[: h.size], images)
            self._vectors.append(m - combine_rows(c, z.undamped.vectors))
        input_term = self._input_term.append(gram_image.polynomials, previous.x.undamped)
        return np.asarray(input_term + self._noise_term.append(message.polynomials, z.undamped))
