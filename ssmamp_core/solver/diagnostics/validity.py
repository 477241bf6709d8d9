"""Whether a run of message passing met the assumptions under which its own MSE estimate holds."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from ssmamp_core.arrays import abs_squared, mean_square, sample_gaussian
from ssmamp_core.model.linear_maps import matvec, rmatvec, select_columns
from ssmamp_core.solver.methods.interface import (
    Callback,
    MethodResult,
    NotApplicableError,
    Options,
    hide_iterates,
)
from ssmamp_core.solver.methods.support.search import get_size_limits, solve_support_search
from ssmamp_core.solver.output_channel import MIN_ROWS_PER_ENTRY
from ssmamp_core.solver.problem import Problem

MIN_SUPPORT_SIZE = 15
"""With fewer non-zero entries, the averages that message passing relies on are too noisy."""
MAX_ITERATIONS_UNVERIFIED = 30
"""A longer run is near the phase transition, so the search verifies it where that is affordable."""
MAX_LOG_NORM_STD = 1.5
"""With more spread in the log column norms, one prior for all entries of x is not credible."""
MAX_COLLINEARITY_RATIO = 300
"""The largest error on a support over the median. By chance, it is about 20 among hundreds."""
MIN_EFFECTIVE_ROW_COUNT = 30
"""A column must spread over this many rows, or Ax is not Gaussian as GVAMP assumes."""


def limit_trial(problem: Problem, options: Options) -> Options:
    """Shorten a run outside the theory, which converges quickly or not at all."""
    return options if problem.matrix.is_incoherent else options.shorten()


def is_incoherent_for(problem: Problem, result: MethodResult) -> bool:
    """Whether A is incoherent, also among the large entries of this x."""
    matrix = problem.matrix
    return matrix.is_incoherent and (
        matrix.is_small or matrix.has_uniform_interference(result.posterior.mean)
    )


def is_oamp_reliable(problem: Problem, result: MethodResult) -> bool:
    """Whether OAMP converged readily to a sparse x whose columns are well-conditioned."""
    min_size = MIN_SUPPORT_SIZE * problem.matrix.is_small
    return bool(
        result.is_stable
        and result.is_sparse
        and result.posterior.support.sum() >= max(min_size, 1)
        and (problem.prior or np.std(np.log(problem.matrix.scales)) <= MAX_LOG_NORM_STD)
        and is_incoherent_for(problem, result)
        and _is_support_well_conditioned(problem, result)
    )


def is_oamp_confirmed(
    problem: Problem, options: Options, callback: Callback, result: MethodResult
) -> bool:
    """Whether OAMP is reliable and, if a small run was near failure, a search finds its support."""
    if not is_oamp_reliable(problem, result):
        return False
    support, is_quick = (
        result.posterior.support,
        result.history.mse.size <= MAX_ITERATIONS_UNVERIFIED,
    )
    is_conclusive = is_quick and support.sum() >= 2 * MIN_SUPPORT_SIZE
    if is_conclusive or not problem.matrix.is_small:
        return True
    brief, hidden = (
        options._replace(sampling_budget=0),
        hide_iterates(callback, result.posterior.mean),
    )
    try:
        found = solve_support_search(problem, brief, hidden, result.posterior).posterior.support
    except NotApplicableError:
        return False
    return bool((found == support).all())


def exceeds_search_limit(problem: Problem, result: MethodResult) -> bool:
    """Whether OAMP on an incoherent A shows more non-zero entries than a search can afford."""
    max_size, max_useful_size = get_size_limits(problem)
    is_large = max_size < min(result.posterior.inclusion.sum(), max_useful_size)
    return bool(is_large and result.is_sparse and problem.matrix.is_incoherent)


def has_gaussian_rows(problem: Problem) -> bool:
    """Whether the entries of Ax are approximately Gaussian, as GVAMP assumes."""
    matrix = problem.matrix
    return matrix.effective_row_count >= MIN_EFFECTIVE_ROW_COUNT and matrix.is_incoherent


def is_gvamp_reliable(problem: Problem, result: MethodResult, *, is_strict: bool) -> bool:
    """Whether GVAMP converged readily. If `is_strict`, enough rows must also be unsaturated."""
    assert problem.channel
    channel, size = problem.channel, result.posterior.inclusion.sum()
    row_count = channel.count_informative_rows(result.posterior.noise_variance)
    has_entries = size >= MIN_SUPPORT_SIZE or (channel.is_scale_invariant and not is_strict)
    has_rows = row_count >= MIN_ROWS_PER_ENTRY * size or channel.is_scale_invariant or not is_strict
    return bool(result.is_stable and has_entries and has_rows and has_gaussian_rows(problem))


def _is_support_well_conditioned(problem: Problem, result: MethodResult) -> bool:
    """Compare OAMP's error with σ² (G + σ²/power)⁻¹, the exact one if its support is right.

    One random probe shows the trace of that matrix, and any nearly dependent columns.
    """
    matrix, support = problem.matrix, result.posterior.support
    z = result.posterior.rescale(matrix.scales)
    factors = 1 / (matrix.norm * np.broadcast_to(matrix.scales, support.size)[support])
    columns = select_columns(matrix.data, support, factors)
    ridge = z.noise_variance / mean_square(z.mean[support])
    probe = sample_gaussian(factors.size, problem.is_complex, np.random.default_rng(0))
    precision = LinearOperator(
        (probe.size, probe.size),
        lambda v: rmatvec(columns, matvec(columns, v)) + ridge * v,
        dtype=probe.dtype,
    )
    # One direction has 1/√k of the probe's norm, so the tolerance is well below that.
    step_count = 15 if matrix.is_small else 8
    solution = cg(precision, probe, rtol=0.2 / probe.size**0.5, maxiter=step_count)[0]
    exact_error, errors = z.noise_variance * np.vdot(probe, solution).real, abs_squared(solution)
    # A prior with narrow components has less error than v^γ, so v^γ is the fair comparison.
    is_calibrated = exact_error <= 2 * probe.size * result.input_variance
    has_narrow_prior = z.variance[support].mean() < result.input_variance / 2
    is_collinear = errors.max() > MAX_COLLINEARITY_RATIO * np.median(errors)
    return bool((is_calibrated or has_narrow_prior) and not is_collinear)
