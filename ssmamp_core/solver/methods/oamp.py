"""Message passing on the package's one loop: adaptive OAMP or GVAMP, or a named algorithm.

OAMP is due to Ma and Ping (2017), and is the same iteration as VAMP (Rangan, Schniter and
Fletcher, 2019). GVAMP (Schniter, Rangan and Fletcher, 2016) extends it to a non-linear output.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ssmamp_core import checks
from ssmamp_core.amp.algorithms import Algorithm
from ssmamp_core.amp.compose import build_run_pipeline
from ssmamp_core.amp.damping import Damping
from ssmamp_core.amp.loop import Iterate, Pipeline, iterate
from ssmamp_core.arrays import Array, mean_square
from ssmamp_core.model.matrix_free import MatrixFree
from ssmamp_core.model.mixture import Mixture
from ssmamp_core.model.operators import Measurements
from ssmamp_core.solver.methods.adaptive_steps import (
    AdaptiveDenoisingStep,
    AdaptiveLinearStep,
    AdaptiveOutputStage,
    CustomDenoiserStep,
)
from ssmamp_core.solver.methods.interface import Callback, HistoryRecorder, MethodResult, Options
from ssmamp_core.solver.methods.prior_estimation import PriorEstimator
from ssmamp_core.solver.posterior import Posterior, build_prior, compute_denoiser_posterior
from ssmamp_core.solver.problem import Problem
from ssmamp_core.solver.variance_components import fit_variance_components
from ssmamp_core.status import Status
from ssmamp_core.study.results import DIVERGENCE_RATIO

MAX_SATURATED_POWER_RATIO = 300
"""Saturated y fits any large x, so GVAMP has diverged at this multiple of the expected power."""


def solve_oamp(
    problem: Problem, options: Options, callback: Callback, initial: Posterior | None = None
) -> MethodResult:
    """Run OAMP, or GVAMP for a non-linear output, learning the prior and σ² unless given."""
    channel, limit = problem.channel, options.max_iterations
    # With an output stage, the other two steps need only a y of the right power.
    linear_problem = (
        replace(problem, y=channel.initial_z, noise_variance=problem.power) if channel else problem
    )
    denoising = (CustomDenoiserStep if problem.denoiser else AdaptiveDenoisingStep)(linear_problem)
    linear = AdaptiveLinearStep(linear_problem, denoising.initial_noise_variance, limit)
    stage = AdaptiveOutputStage(channel, linear) if channel else None
    pipeline = Pipeline(
        linear, Damping(1, limit), denoising, Damping(1, limit), linear.noise_variance, stage
    )
    monitor = _ConvergenceMonitor(problem, options, callback, denoising.mixture)
    for state in iterate(pipeline, limit):
        noise_variance = (stage or linear).noise_variance
        if monitor.update(state, denoising.mixture, noise_variance, linear.damping_factor):
            break
    route = "matrix-free" if isinstance(problem.matrix.operator, MatrixFree) else "factorised"
    name = "adaptive GVAMP" if channel else f"adaptive OAMP ({route})"
    result = monitor.build_result(name, has_denoiser=bool(problem.denoiser))
    result = result._replace(is_stable=linear.is_stable and result.status is Status.converged)
    best = monitor.best
    if best.state is None or (problem.prior and not problem.denoiser):
        return result
    if problem.denoiser:
        return result._replace(posterior=_reassign_noise(problem, best.state, result.posterior))
    estimator = PriorEstimator(*monitor.get_denoiser_input())
    return result._replace(is_sparse=estimator.is_non_gaussian(best.mixture))


def solve_with_algorithm(
    problem: Problem, options: Options, callback: Callback, algorithm: Algorithm
) -> MethodResult:
    """Run `algorithm` as the paper defines it. `problem` must have a prior and a σ²."""
    problem, limit = (
        replace(problem, matrix=problem.matrix.unit_choices[-1]),
        options.max_iterations,
    )
    assert problem.prior and problem.noise_variance
    pipeline = build_run_pipeline(
        algorithm,
        Measurements(problem.matrix.operator, problem.y),
        problem.prior,
        problem.noise_variance,
        limit,
        problem.channel.output if problem.channel else None,
    )
    monitor = _ConvergenceMonitor(problem, options, callback, problem.prior.mixture)
    for state in iterate(pipeline, limit):
        if monitor.update(state, problem.prior.mixture, problem.noise_variance):
            break
    return monitor.build_result(algorithm.name, has_denoiser=algorithm.denoiser is not None)


def check_algorithm_memory(problem: Problem, options: Options, algorithm: Algorithm) -> None:
    """Raise ValueError if the iterates that `algorithm` stores would exceed the memory limit."""
    m, n = problem.matrix.shape
    entry_count = 3 * n + 5 * m if problem.channel else 2 * n + m
    checks.check_memory(
        f"{algorithm.name} with max_iterations={options.max_iterations}",
        options.max_iterations * entry_count * problem.y.itemsize,
        "lower max_iterations, or omit algorithm",
    )


def _reassign_noise(problem: Problem, state: Iterate, posterior: Posterior) -> Posterior:
    """Split the last residual into noise and error in x by the spectrum of A alone.

    SURE cannot do that: to a denoiser, the detail that it removes from x looks like noise.
    """
    if problem.noise_variance or problem.channel:
        return posterior
    components = fit_variance_components(replace(problem, y=state.x.residual, prior=None))
    mse = 1 / (1 / components.signal_variance + 1 / state.r.variance)
    return posterior.with_min_mse(mse)._replace(noise_variance=components.noise_variance)


class _Checkpoint(NamedTuple):
    """An iterate that may be returned, with the prior that produced it."""

    state: Iterate | None
    mixture: Mixture
    mse: float
    residual_power: float


class _ConvergenceMonitor:
    """Applies the stopping rule, and keeps the last iterate on convergence or else the best."""

    def __init__(
        self, problem: Problem, options: Options, callback: Callback, mixture: Mixture
    ) -> None:
        self._problem, self._options = problem, options
        self._recorder = HistoryRecorder(problem, callback)
        self._status, self._noise_variance = Status.diverged, problem.power
        # If every iterate is worse than the prior mean, that is the estimate.
        self._x = self._initial_x = np.full(problem.matrix.shape[1], mixture.mean, problem.y.dtype)
        self._initial_residual_power = problem.compute_residual_power(self._x)
        self.best = _Checkpoint(None, mixture, mixture.variance, self._initial_residual_power)
        z_power = problem.channel.z_power if problem.channel else np.inf
        expected_power = max(z_power * problem.matrix.operator.delta, build_prior(mixture).power)
        self._max_power = MAX_SATURATED_POWER_RATIO * expected_power

    def update(
        self, state: Iterate, mixture: Mixture, noise_variance: float, damping_factor: float = 1
    ) -> bool:
        """Record one iteration, and return whether to stop."""
        problem, x, iteration = self._problem, state.estimate, len(state.r.weights)
        assert x is not None
        residual_power = problem.compute_residual_power(x)
        if not (
            residual_power < DIVERGENCE_RATIO * max(problem.power, self._initial_residual_power)
            and mean_square(x * problem.matrix.scales) + state.mse < self._max_power
        ):
            return True
        excess_mse = problem.compute_excess_mse(residual_power, noise_variance, state.mse)
        mse = max(state.mse, excess_mse)
        self._recorder.record(x, mse, residual_power)

        step, is_first = mean_square(x - self._x), iteration == 1
        has_converged = not is_first and step <= (
            self._options.tolerance * state.mse * damping_factor**2
        )
        is_preferred = has_converged or is_first
        mse = mse if is_preferred else max(mse, step)  # The error is at least the last step.
        if mse <= self.best.mse or (
            is_preferred and residual_power <= self._initial_residual_power
        ):
            self.best = _Checkpoint(state, mixture, mse, residual_power)
        self._x, self._noise_variance = x, noise_variance

        is_last = iteration == self._options.max_iterations
        if has_converged:
            self._status = Status.stalled if excess_mse else Status.converged
        elif is_last and residual_power <= 2 * self._initial_residual_power:
            self._status = Status.max_iterations
        return has_converged

    def get_denoiser_input(self) -> tuple[Array, Array | float]:
        """Return the best iterate's r in the units of x, and its error variance."""
        if self.best.state is None:
            return self._initial_x, DIVERGENCE_RATIO * self.best.mixture.variance
        r, scales = self.best.state.r, self._problem.matrix.scales
        return r.vector / scales, r.variance / scales**2

    def build_result(self, name: str, *, has_denoiser: bool) -> MethodResult:
        problem, noise_variance = self._problem, self._noise_variance
        state, mixture, mse, residual_power = self.best
        x = self._initial_x if state is None or state.estimate is None else state.estimate
        r, input_variance = self.get_denoiser_input()
        prior = problem.prior or build_prior(mixture)
        if has_denoiser:  # It gives no marginals.
            posterior = Posterior(x, np.zeros(x.size), 1.0 * (x != 0), noise_variance)
        else:
            posterior = compute_denoiser_posterior(prior, r, input_variance, noise_variance)
        excess_mse = problem.compute_excess_mse(residual_power, noise_variance, mse)
        posterior = posterior._replace(mean=x).with_min_mse(max(mse, excess_mse))
        is_stalled = excess_mse or not problem.is_consistent(posterior)
        status = Status.stalled if self._status is Status.converged and is_stalled else self._status
        return MethodResult(
            name,
            posterior,
            self._recorder.history,
            status,
            prior=None if has_denoiser else prior,
            input_variance=state.r.variance if state else np.inf,
        )
