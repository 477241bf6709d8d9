"""Bayesian ridge regression (MacKay, 1992): the LMMSE estimate of a dense x."""

from dataclasses import replace

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr
from scipy.special import softmax

from ssmamp_core.arrays import Array, abs_squared, mean_square
from ssmamp_core.model.matrix_free import MAX_STEPS
from ssmamp_core.solver.methods.interface import (
    Callback,
    HistoryRecorder,
    MethodResult,
    Options,
    require_linear_prior_model,
)
from ssmamp_core.solver.posterior import Posterior, get_half_dimension, mix_posteriors
from ssmamp_core.solver.problem import Problem
from ssmamp_core.solver.thresholds import LOG_BAYES_FACTOR, Z_THRESHOLD
from ssmamp_core.solver.variance_components import (
    LANCZOS_STEP_COUNT,
    VarianceComponents,
    fit_variance_components,
)

LMMSE, EXACT_SOLUTION = "LMMSE", "exact solution"


def solve_ridge(
    problem: Problem, options: Options, callback: Callback, initial: Posterior | None = None
) -> MethodResult:
    """Average the Gaussian posterior over ρ and the units. A prior gives only its two moments."""
    require_linear_prior_model(problem, "ridge")
    choices = problem.matrix.unit_choices[-1 if problem.prior else 0 :]
    posteriors, names = zip(*(_fit(replace(problem, matrix=each)) for each in choices), strict=True)
    weights = softmax([each.log_evidence for each in posteriors])
    posterior = mix_posteriors(posteriors, weights)
    recorder = HistoryRecorder(problem, callback)
    recorder.record(posterior.mean, posterior.mse, problem.compute_residual_power(posterior.mean))
    return MethodResult(names[weights.argmax()], posterior, recorder.history, is_sparse=False)


def _fit(problem: Problem) -> tuple[Posterior, str]:
    """Return the posterior of x for IID entries of z, and the name of the estimate."""
    matrix, n = problem.matrix, problem.matrix.shape[1]
    row_sums = matrix.forward(np.ones(n, dtype=problem.y.dtype))
    mean, occam_penalty = _estimate_common_mean(problem, row_sums)
    centered = replace(problem, y=problem.y - mean * row_sums)
    components, name = fit_variance_components(centered), LMMSE
    log_evidence = components.log_evidence - occam_penalty
    if _is_exactly_solvable(problem, components):
        components, name = VarianceComponents(*(each[-1:] for each in components)), EXACT_SOLUTION
    z, variance = (_solve_by_svd if matrix.is_small else _solve_by_lsqr)(centered, components)
    inclusion = np.full(n, problem.prior.density if problem.prior else 1.0)
    posterior = Posterior(z + mean, variance, inclusion, components.noise_variance, log_evidence)
    return posterior.rescale(1 / matrix.scales), name


def _estimate_common_mean(problem: Problem, row_sums: Array) -> tuple[complex, float]:
    """Return the mean of the entries, and the log Occam factor for learning it.

    It is learnt only for an underdetermined system, where it fills the null space.
    """
    if problem.prior:
        return problem.prior.mixture.mean, 0
    (m, n), power = problem.matrix.shape, abs_squared(row_sums).sum()
    rank = problem.matrix.svd[1].size if problem.matrix.is_small else m
    if m >= n or rank < Z_THRESHOLD or not power:
        return 0, 0
    mean = np.vdot(row_sums, problem.y) / power
    residual_power = max(mean_square(problem.y - mean * row_sums), problem.min_noise_variance)
    chi2 = abs(mean) ** 2 * power * rank / (m * residual_power)
    return (mean, get_half_dimension(row_sums) * np.log(chi2)) if chi2 >= Z_THRESHOLD**2 else (0, 0)


def _is_exactly_solvable(problem: Problem, components: VarianceComponents) -> bool:
    """Whether A is square and regular, and neither the user nor y indicates any noise."""
    matrix, log_likelihoods = problem.matrix, components.log_likelihoods
    return bool(
        matrix.is_small
        and matrix.shape[0] == matrix.shape[1] == matrix.svd[1].size
        and not (problem.prior or problem.noise_variance)
        and log_likelihoods.max() < log_likelihoods[-1] + LOG_BAYES_FACTOR
    )


def _solve_by_svd(problem: Problem, components: VarianceComponents) -> tuple[Array, Array]:
    """Return the posterior mean and variances of z, averaged over ρ."""
    left, values, right = problem.matrix.svd
    ratios, weights = components.ratios[:, None], components.weights
    gains = ratios / (1 + ratios * values**2)
    means = gains * values * (left.conj().T @ problem.y)
    mean, loadings = weights @ means, abs_squared(right)
    variances = gains * components.noise_variances[:, None] + abs_squared(means - mean)
    null_fractions = np.maximum(1 - loadings.sum(axis=0), 0) * (values.size < right.shape[1])
    variance = weights @ variances @ loadings + components.signal_variance * null_fractions
    return right.conj().T @ mean, variance


def _solve_by_lsqr(problem: Problem, components: VarianceComponents) -> tuple[Array, Array]:
    """Return the posterior mean of z at the median ρ, with one variance for all entries."""
    matrix, median = problem.matrix, components.weights.cumsum().searchsorted(0.5)
    ratio, noise_variance = components.ratios[median], components.noise_variances[median]
    operator = LinearOperator(matrix.shape, matrix.forward, matrix.adjoint, dtype=problem.y.dtype)
    z = lsqr(operator, problem.y, ratio**-0.5, atol=1e-10, btol=1e-10, iter_lim=MAX_STEPS)[0]
    gain = matrix.matrix_free.compute_quadrature(LANCZOS_STEP_COUNT).compute_lmmse_gain(1 / ratio)
    return z, np.full(z.size, ratio * noise_variance * max(1 - gain, 0))
