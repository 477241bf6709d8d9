"""Combining the results of several methods: by evidence, hold-out error or consistency."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from ssmamp_core.arrays import abs_squared, mean_square
from ssmamp_core.solver.methods.interface import Callback, MethodResult, Options
from ssmamp_core.solver.methods.lasso import solve_lasso
from ssmamp_core.solver.methods.oamp import solve_oamp
from ssmamp_core.solver.methods.ridge import EXACT_SOLUTION, solve_ridge
from ssmamp_core.solver.output_channel import MIN_ROWS_PER_ENTRY
from ssmamp_core.solver.posterior import Posterior, get_half_dimension, mix_posteriors
from ssmamp_core.solver.problem import Problem
from ssmamp_core.solver.resampling import (
    SIGNIFICANT_ERROR_RATIO,
    compute_holdout_error,
    validate_method,
)
from ssmamp_core.solver.thresholds import LOG_BAYES_FACTOR
from ssmamp_core.status import Status

DECISIVE_LOG_BAYES_FACTOR = 3 * LOG_BAYES_FACTOR
"""The lead at which one model of x rules out another. It is high because each model is crude."""


def average_with_ridge(
    problem: Problem, options: Options, callback: Callback, sparse: MethodResult
) -> MethodResult:
    """Average the sparse and the dense model by their evidence, under the likelier one's name.

    The dense model assumes that every entry is non-zero, so the inclusion probabilities are the
    sparse model's unless that is ruled out.
    """
    m, n = problem.matrix.shape
    if problem.prior and m >= n:  # The search can reach every support of the given prior.
        return sparse
    dense, sparse = (
        solve_ridge(problem, options, callback),
        add_dense_component(problem, options, sparse),
    )
    lead = sparse.posterior.log_evidence - dense.posterior.log_evidence
    # The exact solution of a square system stands unless the sparse model is clearly ahead.
    min_lead = 2 * LOG_BAYES_FACTOR if dense.name == EXACT_SOLUTION else -DECISIVE_LOG_BAYES_FACTOR
    if lead < min_lead or _spans_column_space(problem, sparse.posterior):
        return dense
    posterior = mix_posteriors([sparse.posterior, dense.posterior], softmax([lead, 0]))
    posterior = posterior._replace(inclusion=sparse.posterior.inclusion)
    # A spare row counts for a limited lead, since rounded data can fit a sparse x by chance.
    spare_count = m - sparse.posterior.support.sum()
    is_plausible = min(lead, LOG_BAYES_FACTOR * spare_count) <= DECISIVE_LOG_BAYES_FACTOR
    alternative = dense.posterior if is_plausible else None
    return (sparse if lead >= 0 else dense)._replace(posterior=posterior, alternative=alternative)


def _spans_column_space(problem: Problem, sparse: Posterior) -> bool:
    """Whether the support reaches the rank of a singular A, so that any other fits y as well."""
    matrix, size = problem.matrix, round(sparse.inclusion.sum())
    is_testable = matrix.is_small and not problem.prior
    return is_testable and matrix.svd[1].size <= min(size, min(matrix.shape) - 1)


def add_dense_component(problem: Problem, options: Options, result: MethodResult) -> MethodResult:
    """Add a ridge fit of the residual, if its spectrum is that of Ax rather than white."""
    sparse, matrix = result.posterior, problem.matrix
    residual = problem.y - matrix.measure(sparse.mean)
    power, is_underdetermined = mean_square(residual), matrix.shape[0] < matrix.shape[1]
    if problem.prior or not (is_underdetermined and matrix.is_small) or problem.is_exact_fit(power):
        return result
    dense = solve_ridge(replace(problem, y=residual), options, lambda *_: None).posterior
    noise_variance = problem.noise_variance or power
    white_cost = residual.size * (np.log(noise_variance) + power / noise_variance)
    lead = dense.log_evidence + get_half_dimension(residual) * white_cost
    total = Posterior(
        sparse.mean + dense.mean,
        sparse.variance + dense.variance,
        (dense if lead > DECISIVE_LOG_BAYES_FACTOR else sparse).inclusion,
        dense.noise_variance,
        sparse.log_evidence + lead,
    )
    is_significant = lead > LOG_BAYES_FACTOR
    return result._replace(posterior=total, prior=None) if is_significant else result


def select_by_holdout(
    problem: Problem, options: Options, callback: Callback, oamp: MethodResult
) -> MethodResult:
    """Return the Lasso, unless OAMP or ridge predicts the held-out rows significantly better.

    If the Lasso predicts no better than zero, as for a diagonal A, the test is uninformative.
    """
    arguments = problem, options, callback
    lasso, is_oamp_usable = (
        solve_lasso(*arguments),
        oamp.status is Status.converged and oamp.is_sparse,
    )
    if lasso.holdout_error > 0.99 * compute_holdout_error(problem, 0 * lasso.posterior.mean):
        return oamp if is_oamp_usable or problem.prior else solve_ridge(*arguments)
    errors = [
        SIGNIFICANT_ERROR_RATIO * lasso.holdout_error,
        validate_method(solve_oamp, *arguments) if is_oamp_usable else np.inf,
        np.inf if problem.prior else validate_method(solve_ridge, *arguments),
    ]
    index = int(np.argmin(errors))
    return (lasso, oamp)[index] if index < 2 else solve_ridge(*arguments)


def cross_check(
    problem: Problem,
    result: MethodResult,
    is_reliable: bool,
    solve_linear: Callable[[Problem], MethodResult],
) -> MethodResult:
    """Compare a result for a non-linear output with the linear solution of the unsaturated rows.

    If they differ and the linear x also explains the saturated rows, it is returned. Otherwise
    their distance counts as error, or all of x does if too few rows are unsaturated.
    """
    assert problem.channel
    own = result.posterior
    z, relative_variances = problem.channel.compute_row_posteriors(own.noise_variance)
    rows = np.asarray((relative_variances < 1).all(axis=1))
    uninformed = own._replace(variance=own.variance + abs_squared(own.mean))
    fallback = result if is_reliable else result._replace(posterior=uninformed)
    if not z[rows].any():
        return fallback
    # Coarse quantisation is known noise, which a fit to the few levels would underestimate.
    row_variance = float(np.median(relative_variances[rows])) * problem.channel.z_power
    noise_variance = row_variance if row_variance > 2 * own.noise_variance else None
    linear = replace(problem, y=z, noise_variance=noise_variance).select_rows(rows)
    second, matrix = solve_linear(linear), linear.matrix
    is_hidden = problem.matrix.find_hidden_columns(matrix)
    mean, variance, inclusion = (
        np.where(is_hidden, old, matrix.expand(new))
        for old, new in zip(uninformed[:3], second.posterior[:3], strict=True)
    )
    other = Posterior(mean, variance, inclusion, second.posterior.noise_variance * matrix.norm**2)
    if rows.sum() < MIN_ROWS_PER_ENTRY * max(inclusion.sum(), 1):
        return fallback
    # Two estimates that are both as accurate as the linear one would be closer than this.
    is_different = mean_square(other.mean - own.mean) > 2 * other.mse
    if is_different and problem.is_consistent(other):
        return second._replace(posterior=other, prior=None, alternative=None)
    variance = np.maximum(own.variance, other.recenter(own.mean).variance)
    return (
        result
        if is_reliable and not is_different
        else result._replace(posterior=own._replace(variance=variance))
    )
