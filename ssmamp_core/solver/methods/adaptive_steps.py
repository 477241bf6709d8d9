"""The steps of OAMP and GVAMP, extended to learn σ² and the prior and to damp r.

They act on z = scales · x, for which the columns of A have equal norms.
"""

from math import isclose, sqrt

import numpy as np

from ssmamp_core.amp.denoisers import apply_with_divergence
from ssmamp_core.amp.denoising import (
    compute_extrinsic_output,
    compute_extrinsic_variance,
    orthogonalise_estimate,
)
from ssmamp_core.amp.generalised.output_estimators import LmmseOutputEstimator
from ssmamp_core.amp.generalised.stage import StageResult, compute_pseudo_measurement
from ssmamp_core.amp.linear import LmmseStep, StepConfig, compute_filter_shift
from ssmamp_core.amp.state import Context, DampedOutput, DenoiserResult, UndampedOutputs
from ssmamp_core.arrays import Array, mean_inner_product, mean_square
from ssmamp_core.model.operators import Measurements
from ssmamp_core.solver.methods.prior_estimation import PriorEstimator, guess_prior
from ssmamp_core.solver.output_channel import INITIAL_NOISE_FRACTION, OutputChannel
from ssmamp_core.solver.problem import Problem

DAMPING_FACTOR = 0.7
"""The initial weight of the new r, and the factor by which it shrinks without progress."""
MAX_ITERATIONS_WITHOUT_PROGRESS = 12
"""After this many iterations without a smaller step, the damping factor shrinks."""
MODEL_SELECTION_INTERVAL = 4
"""The number of iterations between attempts to change the number of slabs."""


def _compute_min_variance(problem: Problem) -> float:
    return problem.min_noise_variance * problem.matrix.operator.delta


class AdaptiveLinearStep:
    """The LMMSE step, which also learns σ², recalibrates its output variance and damps r."""

    matvec_count = 0  # `solve` does not report matvecs.

    def __init__(self, problem: Problem, noise_variance: float, max_iterations: int) -> None:
        self._problem, self._operator = problem, problem.matrix.operator
        data, floor = Measurements(self._operator, problem.y), _compute_min_variance(problem)
        self.config = StepConfig(self._operator, data, max_iterations, False, floor)
        self.lmmse = LmmseStep(self.config)
        self.noise_variance, self.damping_factor = noise_variance, DAMPING_FACTOR
        self._previous: tuple[Array, float] | None = None
        self._smallest_step, self._stalled_count = np.inf, 0

    @property
    def is_stable(self) -> bool:
        """Whether the initial damping has been enough."""
        return self.damping_factor == DAMPING_FACTOR

    def send(self, x: DampedOutput, context: Context) -> UndampedOutputs:
        context = context._replace(noise_variance=self.noise_variance)
        problem, outputs = self._problem, self.lmmse.send(x, context)
        assert outputs.vectors is not None
        r, variance = outputs.vectors[0], float(outputs.gram[0, 0])
        gain = self._operator.spectrum.compute_lmmse_gain(compute_filter_shift(x, context))
        correction = gain * (r - x.vector)
        if problem.prior is None or problem.noise_variance is None or problem.denoiser:
            variance *= self._compute_innovation_ratio(x, correction, gain)
        self.noise_variance = problem.noise_variance or self._estimate_noise(x, correction, gain)
        self._previous = r, variance = self._apply_damping(r, max(variance, outputs.min_variance))
        return outputs._replace(gram=np.array([[variance]]), vectors=r[None])

    def _compute_innovation_ratio(self, x: DampedOutput, correction: Array, gain: float) -> float:
        """Return the power of the filter's correction over its expected value, gain · v^φ.

        Once a prior predicts v^φ, deviations within two standard errors of 1 are ignored, since
        they would move the fixed point.
        """
        ratio, problem = mean_square(correction) / (gain * x.variance), self._problem
        if problem.denoiser or not (self._previous or problem.prior):
            return ratio
        margin = 1 + 2 * sqrt(2 / (correction.size * gain))
        return max(ratio / min(max(ratio, 1 / margin), margin), 0.1)

    def _estimate_noise(self, x: DampedOutput, correction: Array, gain: float) -> float:
        """Return the filter's residual power over its fraction of residual degrees of freedom."""
        problem = self._problem
        residual_power = mean_square(x.residual - self._operator.forward(correction))
        free_fraction = max(1 - gain / self._operator.delta, 1e-12)
        # Where y cannot separate noise from signal, this term favours signal.
        regularizer = 4 * self.noise_variance / (problem.y.size * problem.power)
        return max(residual_power / (free_fraction + regularizer), problem.min_noise_variance)

    def _apply_damping(self, r: Array, variance: float) -> tuple[Array, float]:
        """Return r_prev + damping_factor · (r − r_prev) and its variance.

        The two errors are assumed fully correlated, so standard deviations are interpolated.
        """
        if self._previous is None:
            return r, variance
        previous, previous_variance = self._previous
        step = mean_square(r - previous)
        self._stalled_count = 0 if step < self._smallest_step else self._stalled_count + 1
        self._smallest_step = min(step, self._smallest_step)
        if self._stalled_count >= MAX_ITERATIONS_WITHOUT_PROGRESS:
            self.damping_factor = max(DAMPING_FACTOR * self.damping_factor, 0.1)
            self._smallest_step = np.inf
        weight = self.damping_factor
        deviation = weight * sqrt(variance) + (1 - weight) * sqrt(previous_variance)
        return previous + weight * (r - previous), deviation**2


class AdaptiveDenoisingStep:
    """The posterior mean under `mixture`, which is refitted to each r unless a prior is given.

    The estimate and its MSE are those of x, whose entries each have their own input variance.
    """

    matvec_count = 0

    def __init__(self, problem: Problem) -> None:
        self._problem, self._scales = problem, problem.matrix.scales
        self._delta, self._floor = problem.matrix.operator.delta, _compute_min_variance(problem)
        guess = guess_prior(self._delta, problem.power * self._delta, problem.is_complex)
        self.mixture = problem.prior.mixture if problem.prior else guess
        self.initial_noise_variance = (
            problem.noise_variance or INITIAL_NOISE_FRACTION * self.mixture.variance / self._delta
        )
        self._rejected_variance = 0.0  # v^γ when model selection last changed nothing

    def initialise(self) -> DenoiserResult:
        mixture, problem = self.mixture, self._problem
        mean = np.full(problem.matrix.shape[1], mixture.mean * self._scales, dtype=problem.y.dtype)
        return DenoiserResult(mean, mixture.variance, mean, mixture.variance)

    def denoise(self, r: DampedOutput) -> DenoiserResult:
        noisy_x, input_variance = r.vector / self._scales, r.variance / self._scales**2
        if self._problem.prior is None:
            self._update_prior(PriorEstimator(noisy_x, input_variance), r)
        estimate, variances = (self._problem.prior or self.mixture).posterior(
            noisy_x, input_variance
        )
        mmse = float((variances * self._scales**2).mean())
        z = compute_extrinsic_output(
            estimate * self._scales, mmse, r.vector, r.variance, self.mixture.variance
        )
        return z._replace(estimate=estimate, mse=max(float(variances.mean()), self._floor))

    def send(self, denoised: DenoiserResult) -> UndampedOutputs:
        z = denoised.orthogonal
        assert z is not None
        return UndampedOutputs(
            np.array([[max(denoised.variance, self._floor)]]),
            vectors=z[None],
            residuals=(self._problem.y - self._problem.matrix.forward(z))[None],
        )

    def _update_prior(self, estimator: PriorEstimator, r: DampedOutput) -> None:
        iteration, mixture = len(r.weights), self.mixture
        if iteration == 1:
            # Unlike r, y overstates the power of x if one singular value dominates.
            power = max(mean_square(r.vector) - r.variance, self._floor)
            mixture = guess_prior(self._delta, power, self._problem.is_complex)
        is_unchanged = isclose(r.variance, self._rejected_variance, rel_tol=0.2)
        if is_unchanged or iteration % MODEL_SELECTION_INTERVAL:
            self.mixture = estimator.fit(mixture)[0]
            return
        self.mixture = estimator.select_component_count(mixture)
        self._rejected_variance = r.variance * (self.mixture.weights.size == mixture.weights.size)


class CustomDenoiserStep(AdaptiveDenoisingStep):
    """The user's denoiser, with its MSE from Stein's unbiased risk estimate (SURE)."""

    def denoise(self, r: DampedOutput) -> DenoiserResult:
        assert self._problem.denoiser
        estimate, divergence = apply_with_divergence(self._problem.denoiser, r.vector, r.variance)
        sure = mean_square(estimate - r.vector) + r.variance * (2 * divergence - 1)
        # SURE is a noisy difference of large terms, so it gets the floor of a posterior mean.
        mse = max(sure, min(abs(divergence), 1) * r.variance, self._floor)
        orthogonal, _ = orthogonalise_estimate(
            estimate, r.vector, divergence, self.mixture.mean, mean_inner_product
        )
        variance = float(compute_extrinsic_variance(mse, r.variance, self.mixture.variance))
        return DenoiserResult(estimate, mse, orthogonal, variance, divergence)


class AdaptiveOutputStage:
    """GVAMP's output stage, which learns σ². The linear steps see `channel.initial_z` as y."""

    matvec_count = 0

    def __init__(self, channel: OutputChannel, linear: AdaptiveLinearStep) -> None:
        self._channel, self._estimator = channel, LmmseOutputEstimator(linear.config, linear.lmmse)
        self._previous: StageResult | None = None
        self.noise_variance = channel.guess_noise_variance(channel.z_power)

    def send(self, x: DampedOutput, context: Context) -> StageResult:
        channel, image = self._channel, self._channel.initial_z - x.residual
        p = self._estimator.estimate_z(x, image[None], self._previous)
        assert p.vector is not None
        z = compute_pseudo_measurement(
            channel.output, channel.y, p.vector, p.variance, self.noise_variance
        )
        assert z.orthogonal is not None and z.estimate is not None
        if self._previous:
            # At the true σ², y moves the estimate of z by as much power as it removes variance.
            variance = z.mse / z.divergence if z.divergence else p.variance
            ratio = mean_square(z.estimate - p.vector) * (variance + z.variance) / variance**2
            target = ratio * (variance + self.noise_variance) - variance
            self.noise_variance = channel.update_noise_variance(
                self.noise_variance, target, variance
            )
        outputs = UndampedOutputs(np.array([[z.variance]]), vectors=z.orthogonal[None])
        inputs = x.undamped._replace(residuals=(z.orthogonal - image)[None])
        context = context._replace(measurements=DampedOutput(outputs, x.weights, z.variance, False))
        self._previous = StageResult(p, DampedOutput(inputs, x.weights, x.variance, False), context)
        return self._previous
