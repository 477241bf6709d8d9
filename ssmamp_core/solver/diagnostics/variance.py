"""Wider error bars for results whose own estimate cannot be trusted."""

from dataclasses import replace
from functools import partial
from math import sqrt

import numpy as np

from ssmamp_core.arrays import Array, abs_squared, mean_square
from ssmamp_core.solver.diagnostics import validity
from ssmamp_core.solver.methods.interface import Callback, MethodResult, Options, hide_iterates
from ssmamp_core.solver.methods.oamp import solve_oamp
from ssmamp_core.solver.output_channel import MAX_SCALE_FACTOR, MIN_ROWS_PER_ENTRY
from ssmamp_core.solver.posterior import Posterior
from ssmamp_core.solver.problem import Problem
from ssmamp_core.solver.resampling import bootstrap_mse, get_replicate_count

NEGLIGIBLE_ERROR = 1e-6
"""An MSE below this fraction of the power of x counts as exact recovery."""


def bootstrap_oamp(
    problem: Problem, options: Options, callback: Callback, result: MethodResult
) -> MethodResult:
    """Raise the MSE to that of OAMP on synthetic data from its prior, unless the theory applies."""
    posterior, prior, n = result.posterior, result.prior, problem.matrix.shape[1]
    is_certain = (
        n >= validity.MIN_SUPPORT_SIZE and posterior.mse < NEGLIGIBLE_ERROR * posterior.power
    )
    if prior is None or problem.channel or options.was_cut_short(result):
        return result
    is_asymptotic = is_certain or get_replicate_count(problem) == 1
    is_stable = result.is_stable and validity.is_incoherent_for(problem, result)
    if is_asymptotic and (
        validity.is_oamp_reliable(problem, result) if problem.has_spike else is_stable
    ):
        return result

    def estimate_signal(synthetic: Problem) -> Array:
        known = replace(synthetic, prior=prior, noise_variance=posterior.noise_variance)
        return solve_oamp(known, options, hide_iterates(callback, posterior.mean)).posterior.mean

    mse = bootstrap_mse(
        problem, posterior.noise_variance, partial(prior.sample, n), estimate_signal
    )
    return result._replace(posterior=posterior.with_min_mse(mse))


def add_distance(result: MethodResult, reference: MethodResult) -> MethodResult:
    """Raise the MSE to that of this x under the reference's posterior."""
    mse = reference.posterior.recenter(result.posterior.mean).mse
    return result._replace(posterior=result.posterior.with_min_mse(mse))


def bound_by_reference(result: MethodResult, reference: MethodResult) -> MethodResult:
    """Raise the MSE to the triangle inequality's bound, for an x that may beat the reference."""
    distance = sqrt(mean_square(result.posterior.mean - reference.posterior.mean))
    mse = (distance - sqrt(reference.posterior.mse)) ** 2
    return result._replace(posterior=result.posterior.with_min_mse(mse))


def add_gain_error(posterior: Posterior, relative_error: Array | float) -> Posterior:
    """Allow for each entry of x being off by this fraction of its estimate."""
    return posterior._replace(
        variance=posterior.variance + abs_squared(relative_error * posterior.mean)
    )


def add_channel_uncertainty(problem: Problem, posterior: Posterior) -> tuple[Posterior, str]:
    """Allow for what a non-linear output hides. Also return a diagnostic's code, or ""."""
    assert problem.channel
    channel, matrix, (m, n) = problem.channel, problem.matrix, problem.matrix.shape
    size = posterior.inclusion.sum()
    if problem.prior:
        # Only the prior then gives the scale, and that of k Gaussian entries varies by 1/√(2k).
        is_scale_free = channel.is_scale_invariant and not problem.noise_variance
        has_error = is_scale_free and problem.prior.mixture.variances.any()
        return add_gain_error(
            posterior, has_error / sqrt(2 * channel.part_count * max(size, 1))
        ), ""
    if 16 * mean_square(matrix.measure(posterior.mean)) < channel.z_power:
        # An x near zero explains any signs as noise.
        posterior = posterior.with_min_mse(channel.z_power * m / n)
    if channel.is_scale_invariant:
        return posterior, "unknown_scale"
    if m <= n:  # Learnt noise beyond what the saturated rows allow is small entries of x.
        excess = max(posterior.noise_variance - channel.max_noise_variance, 0) * m / n
        posterior = posterior._replace(variance=posterior.variance + excess / matrix.scales**2)
    factors = _estimate_scale_factors(problem, posterior)
    widened = add_gain_error(posterior, factors - 1)
    is_unbounded = factors.max() == MAX_SCALE_FACTOR and widened.mse > posterior.power
    return widened, "unbounded_scale" if is_unbounded else ""


def _estimate_scale_factors(problem: Problem, posterior: Posterior) -> Array:
    """Return how many times larger than its estimate each entry may be, given the saturation."""
    assert problem.channel
    channel, matrix = problem.channel, problem.matrix
    row_count = channel.count_informative_rows(posterior.noise_variance)
    is_determined = row_count > 0.75 * MIN_ROWS_PER_ENTRY * posterior.inclusion.sum()
    factors = np.full(matrix.shape[1], 1.0 if is_determined else channel.scale_uncertainty)
    if matrix.effective_row_count < validity.MIN_EFFECTIVE_ROW_COUNT:
        # All the rows of a short column may be saturated.
        rows = channel.find_bounded_rows(posterior.noise_variance)
        is_hidden = matrix.find_hidden_columns(matrix.select_rows(rows)) if rows.any() else ...
        factors[is_hidden] = MAX_SCALE_FACTOR
    return factors
