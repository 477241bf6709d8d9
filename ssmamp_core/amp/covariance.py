"""Estimators of V^φ for a run, where the true x is unknown."""

from abc import ABC, abstractmethod

import numpy as np

from ssmamp_core.amp.state import DenoiserResult, GramBuffer, UndampedOutputs, VectorBuffer
from ssmamp_core.arrays import MSE_FLOOR, Array, as_real, mean_square
from ssmamp_core.model.operators import Measurements
from ssmamp_core.model.priors import Prior
from ssmamp_core.routines import matmul

MIN_OBSERVED_VARIANCE_RATIO = 0.3
"""Lower bound on the observed v^φ, relative to the variance that the denoiser reports."""

DAMPED_LOADING = 1e-8
"""Variance, relative to its own, of an independent error assumed in each x̃_i under MLE damping.

A linear denoiser gives equal x̃_i. Without this error, damping would be free to combine them with
large weights of opposite sign, which amplify rounding error until the run diverges.
"""


class _ResidualTracker(ABC):
    """Base class of the estimators that store each output x̃_i with its residual y − A x̃_i."""

    def __init__(self, data: Measurements, iterations: int) -> None:
        self._data = data
        self._vectors, self._residuals = VectorBuffer(iterations), VectorBuffer(iterations)
        self._gram = GramBuffer(iterations)
        self.matvec_count = 0

    @abstractmethod
    def append(self, denoised: DenoiserResult) -> UndampedOutputs:
        """Append `denoised`, and return X̃_t with its estimated error covariance."""

    def _store_output(self, denoised: DenoiserResult) -> None:
        x = denoised.orthogonal
        assert x is not None
        if len(self._vectors.append(x)) == 1:
            residual, self.matvec_count = _compute_initial_residual(self._data, x)
        else:
            residual = self._data.y - self._data.operator.forward(x)
            self.matvec_count += 1
        self._residuals.append(residual)

    def _build_outputs(self, offsets: Array | None, min_variance: float) -> UndampedOutputs:
        return UndampedOutputs(
            self._gram.matrix, offsets, self._vectors.rows, self._residuals.rows, min_variance
        )


class BandedCovarianceEstimator(_ResidualTracker):
    """The paper's estimator: an L-banded V^φ with the variances that the denoiser reports."""

    def append(self, denoised: DenoiserResult) -> UndampedOutputs:
        self._store_output(denoised)
        self._gram.append(denoised.variance)
        return self._build_outputs(None, 0)


class ResidualCovarianceEstimator(_ResidualTracker):
    """Estimates V^φ from the Gram matrix of the residuals e_i = y − A x̃_i.

    ⟨e_i, e_j⟩ / (N w_0) is V^φ_ij plus the noise power. If `is_sufficient`, the error of the latest
    x̃_t is uncorrelated with x̃_i − x̃_t, and the noise cancels in the differences:
    V^φ_ij = v_t + ⟨e_i − e_t, e_j − e_t⟩ / (N w_0).
    """

    def __init__(
        self, data: Measurements, iterations: int, noise_variance: float, is_sufficient: bool
    ) -> None:
        super().__init__(data, iterations)
        self._is_sufficient = is_sufficient
        # N w_0
        self._gram_trace = (
            data.operator.shape[1] * data.operator.compute_quadrature(1).mean_eigenvalue
        )
        self._noise_power = data.y.size * noise_variance / self._gram_trace

    def append(self, denoised: DenoiserResult) -> UndampedOutputs:
        self._store_output(denoised)
        residuals = as_real(self._residuals.rows)
        row = self._gram.append(matmul(residuals, residuals[-1]) / self._gram_trace)[-1]
        offsets = row[-1] - row if self._is_sufficient else np.zeros(row.size)
        min_variance = MIN_OBSERVED_VARIANCE_RATIO * denoised.variance
        return self._build_outputs(offsets - self._noise_power / 2, min_variance)


class DifferenceCovariance:
    """Error covariance of estimates a_1 … a_t, of which a_t is a sufficient statistic.

    V_ij = v_t + ⟨a_i − a_t, a_j − a_t⟩/N, where v_t is the variance that the denoiser reports.
    With the squared distances d_ij = ‖a_i − a_j‖²/N, the second term is (d_it + d_jt − d_ij)/2.
    """

    def __init__(self, iterations: int) -> None:
        self._vectors, self._gram = VectorBuffer(iterations), GramBuffer(iterations)

    def append(self, denoised: DenoiserResult) -> UndampedOutputs:
        """Append `denoised`, and return all estimates with ``gram[i, j] = -d_ij / 2``."""
        assert denoised.orthogonal is not None
        vectors = self._vectors.append(denoised.orthogonal)
        distances = np.zeros(len(vectors))
        if len(vectors) > 1:
            # The incremental update avoids the cancellation in ‖a_i‖² + ‖a_t‖² − 2⟨a_i, a_t⟩.
            step = vectors[-1] - vectors[-2]
            projections = matmul(as_real(vectors[:-1]), as_real(step)) / step.size
            previous = -2 * self._gram.matrix[-1]
            distances[:-1] = previous + mean_square(step) + 2 * (projections[-1] - projections)
        gram = self._gram.append(-distances / 2)
        return UndampedOutputs(gram, (distances + denoised.variance) / 2, vectors)


class IterateCovarianceEstimator:
    """Estimates V^φ from the differences of the x̃_i, which needs no matvec after x̃_1."""

    def __init__(self, data: Measurements, iterations: int) -> None:
        self._data = data
        self._differences = DifferenceCovariance(iterations)
        self.matvec_count = 0

    def append(self, denoised: DenoiserResult) -> UndampedOutputs:
        outputs = self._differences.append(denoised)
        if denoised.source is None and denoised.orthogonal is not None:
            residual, self.matvec_count = _compute_initial_residual(self._data, denoised.orthogonal)
            outputs = outputs._replace(residuals=residual[None])
        return outputs


class LoadedCovarianceEstimator(IterateCovarianceEstimator):
    """Estimates V^φ from the differences of the x̃_i, and adds `DAMPED_LOADING` to its diagonal."""

    def __init__(self, data: Measurements, iterations: int) -> None:
        super().__init__(data, iterations)
        self._loadings: list[float] = []

    def append(self, denoised: DenoiserResult) -> UndampedOutputs:
        outputs = super().append(denoised)
        self._loadings.append(DAMPED_LOADING * denoised.variance)
        return outputs._replace(gram=outputs.gram + np.diag(self._loadings))


class InputCovarianceEstimator(IterateCovarianceEstimator):
    """Estimates V^φ from the distances of the x̃_i to the denoiser's input r.

    Used if x̃_t is not sufficient and there are no residuals y − A x̃_i, as in CAMP or with a
    non-linear output channel. The error of r is orthogonal to the errors of all x̃_i, so
    ⟨x̃_i − r, x̃_j − r⟩/N is V^φ_ij plus a constant. The constant is set so that the variance of x̃_t
    equals its posterior expected squared error.
    """

    def __init__(self, data: Measurements, iterations: int, prior: Prior) -> None:
        super().__init__(data, iterations)
        self._prior = prior

    def append(self, denoised: DenoiserResult) -> UndampedOutputs:
        outputs, r = super().append(denoised), denoised.source
        if r is None or outputs.vectors is None:
            return outputs._replace(gram=outputs.covariance, offsets=None)
        posterior_mean, posterior_variances = self._prior.posterior(r.vector, r.variance)
        latest = outputs.vectors[-1]
        variance = mean_square(latest - posterior_mean) + float(posterior_variances.mean())
        step = latest - r.vector
        projections = as_real(outputs.vectors) @ as_real(step) / step.size
        # `gram` contains −‖x̃_i − x̃_j‖²/2N, and `half_distances` contains ‖x̃_i − r‖²/2N.
        half_distances = mean_square(step) / 2 - outputs.gram[-1] + projections - projections[-1]
        return outputs._replace(
            gram=outputs.gram + half_distances + half_distances[:, None],
            offsets=np.full(half_distances.size, (variance - mean_square(step)) / 2),
            min_variance=MIN_OBSERVED_VARIANCE_RATIO * max(variance, MSE_FLOOR * self._prior.power),
        )


def _compute_initial_residual(data: Measurements, x: Array) -> tuple[Array, int]:
    """Return y − Ax for the prior mean `x`, and the matvec count: 0 if `x` is zero, else 1."""
    return (data.y - data.operator.forward(x), 1) if x.any() else (data.y, 0)
