"""The output stage, which runs before the linear step and replaces y by z̃_t = z + n_t."""

from typing import NamedTuple, Protocol

import numpy as np

from ssmamp_core.amp.covariance import DifferenceCovariance
from ssmamp_core.amp.damping import damped_covariance
from ssmamp_core.amp.denoising import compute_extrinsic_output
from ssmamp_core.amp.linear import StepConfig
from ssmamp_core.amp.state import (
    Context,
    DampedOutput,
    DenoiserResult,
    GramBuffer,
    MatvecCounter,
    UndampedOutputs,
    VectorBuffer,
    combine_rows,
)
from ssmamp_core.arrays import Array, as_real, mean_inner_product, mean_square
from ssmamp_core.model.output_integration import MAX_VARIANCE_RATIO
from ssmamp_core.model.output_transfer import OutputTransfer
from ssmamp_core.model.outputs import Output

MIN_Z_VARIANCE_RATIO = 1e-6
"""Lower bound on v^p / σ². Below it, the update of z due to y is lost to rounding error."""


class ZEstimate(NamedTuple):
    """The estimate p_t of z = Ax: z is `vector` plus an independent error of `variance` v^p."""

    vector: Array | None
    variance: float


class StageResult(NamedTuple):
    """The estimate p_t, and the linear step's arguments, with z̃_t in `context.measurements`."""

    p: ZEstimate
    x: DampedOutput
    context: Context


class OutputEstimator(MatvecCounter, Protocol):
    """The counterpart of a linear step that estimates z = Ax instead of x."""

    def estimate_z(self, x: DampedOutput, images: Array, previous: StageResult | None) -> ZEstimate:
        """Compute p_t.

        Parameters
        ----------
        x : DampedOutput
            The denoiser's damped output x_t.
        images : ndarray of shape (t, M)
            A x̃_i for each undamped output x̃_i. Empty in state evolution.
        previous : StageResult or None
            The stage's result at iteration t − 1. None at the first iteration.
        """


class OutputStage(MatvecCounter, Protocol):
    """Converts the measurements y of a non-linear output channel to pseudo-measurements z̃_t."""

    def send(self, x: DampedOutput, context: Context) -> StageResult:
        """Compute p_t and z̃_t from x_t."""


def compute_pseudo_measurement(
    output: Output, y: Array, p: Array, variance: float, noise_variance: float
) -> DenoiserResult:
    """Return the posterior mean of z given `p` and `y`, and its extrinsic output z̃ by (75d).

    `variance` is v^p, the error variance of `p`.
    """
    real_dimension = 2 if p.dtype.kind == "c" else 1
    variance = max(variance, MIN_Z_VARIANCE_RATIO * noise_variance)
    posterior_mean, posterior_variances = output.posterior(
        as_real(y), as_real(p), variance / real_dimension, noise_variance / real_dimension
    )
    mmse = real_dimension * float(np.mean(posterior_variances))
    if not np.isfinite(mmse) and np.isfinite(p).all():
        raise ValueError(f"the posterior of {output!r} must be finite, got the variance {mmse}")
    estimate = np.ascontiguousarray(posterior_mean, dtype=float).view(p.dtype)
    denoised = compute_extrinsic_output(estimate, mmse, p, variance, MAX_VARIANCE_RATIO * variance)
    return _stabilise_scale(denoised, p, variance, variance / real_dimension - posterior_variances)


def _stabilise_scale(
    denoised: DenoiserResult, p: Array, variance: float, curvatures: Array
) -> DenoiserResult:
    """Correct z̃ and v^n if y is most informative where p is large, as at an off-centre threshold.

    z̃ − p is a Newton step on the log-likelihood that uses the mean of the entries' `curvatures`.
    Where the curvature along p is a multiple of that mean, the step amplifies any error in the
    power of p, and the iterates oscillate in scale. So its component along p is divided by that
    ratio, and v^n moves to its observed value, ‖z̃ − p‖²/M − v^p. Both corrections are O(1/√M), so
    the state evolution does not change.
    """
    powers = as_real(p) ** 2
    radial_curvature, mean_curvature = (
        np.mean(curvatures * powers),
        curvatures.mean() * powers.mean(),
    )
    if not radial_curvature > mean_curvature > 0:
        return denoised
    ratio, step = float(radial_curvature / mean_curvature), denoised.orthogonal - p
    step -= (1 - 1 / ratio) * mean_inner_product(step, p) / mean_square(p) * p
    excess_variance = max(mean_square(step) - variance - denoised.variance, -denoised.variance / 2)
    return denoised._replace(
        orthogonal=p + step, variance=denoised.variance + min(ratio - 1, 1) * excess_variance
    )


class PredictedOutputStage:
    """The output stage in state evolution. V^p and V^n are L-banded, so it tracks v^p and v^n."""

    def __init__(
        self, config: StepConfig, estimator: OutputEstimator, transfer: OutputTransfer
    ) -> None:
        self._estimator, self._transfer = estimator, transfer
        self._gram, self._identity = GramBuffer(config.iterations), np.eye(config.iterations)
        self._result: StageResult | None = None
        self.matvec_count = 0

    def send(self, x: DampedOutput, context: Context) -> StageResult:
        t = len(x.weights)
        p = self._estimator.estimate_z(x, np.empty(0), self._result)
        self.matvec_count = t - 1 + self._estimator.matvec_count
        max_variance = self._gram.matrix[-1, -1] if t > 1 else np.inf
        variance = min(float(self._transfer(p.variance)), max_variance)
        identity, v_n = self._identity[:t, :t], self._gram.append(variance)
        z = DampedOutput(UndampedOutputs(v_n), identity, variance, False, v_n)
        assert x.covariance is not None
        inputs = x.undamped._replace(gram=x.covariance)
        linear_input = DampedOutput(inputs, identity, x.variance, False, x.covariance)
        self._result = StageResult(p, linear_input, context._replace(measurements=z))
        return self._result


class RunOutputStage:
    """The output stage in a run."""

    def __init__(self, config: StepConfig, estimator: OutputEstimator, output: Output) -> None:
        assert config.data
        self._data, self._estimator, self._output = config.data, estimator, output
        self._images, self._damped_vectors = (
            VectorBuffer(config.iterations),
            VectorBuffer(config.iterations),
        )
        self._measurements = DifferenceCovariance(config.iterations)
        self._identity = np.eye(config.iterations)
        self._result: StageResult | None = None
        self.matvec_count = 0

    def send(self, x: DampedOutput, context: Context) -> StageResult:
        (operator, y), t = self._data, len(x.weights)
        assert x.undamped.vectors is not None
        image = y - x.residual if t == 1 else operator.forward(x.undamped.vectors[-1])
        images = self._images.append(image)
        p = self._estimator.estimate_z(x, images, self._result)
        self.matvec_count = t - 1 + self._estimator.matvec_count
        assert p.vector is not None
        denoised = compute_pseudo_measurement(
            self._output, y, p.vector, p.variance, context.noise_variance
        )
        identity = self._identity[:t, :t]
        z = DampedOutput(self._measurements.append(denoised), identity, denoised.variance, False)
        if x.is_combined:
            image = combine_rows(x.weights[-1], images)
        inputs = self._append_damped_input(x)._replace(residuals=(z.vector - image)[None])
        linear_input = DampedOutput(inputs, identity, x.variance, False)
        self._result = StageResult(p, linear_input, context._replace(measurements=z))
        return self._result

    def _append_damped_input(self, x: DampedOutput) -> UndampedOutputs:
        """Return the damped x_1 … x_t, because each residual z̃_i − A x_i uses a damped x_i.

        Their pairwise distances are constant and go in `gram`. Their variances go in `offsets`.
        """
        covariance, vectors = x.undamped.covariance, x.undamped.vectors
        if x.is_combined:
            covariance = damped_covariance(covariance, x.weights)
            vectors = self._damped_vectors.append(x.vector)
        offsets = covariance.diagonal() / 2
        gram = covariance - offsets - offsets[:, None]
        return x.undamped._replace(gram=gram, offsets=offsets, vectors=vectors)
