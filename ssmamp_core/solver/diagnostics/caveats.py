"""Errors far above the posterior mean `mse` that y cannot rule out.

Each check returns a rough MSE for its case, or 0 if it does not apply.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import chdtri

from ssmamp_core.arrays import abs_squared, mean_square
from ssmamp_core.solver.methods.interface import MethodResult
from ssmamp_core.solver.methods.ridge import EXACT_SOLUTION, LMMSE
from ssmamp_core.solver.problem import Problem

MIN_PROBABILITY = 0.01
"""A case that is less probable than this is not reported."""


def _check_support(problem: Problem, result: MethodResult, residual_power: float) -> float:
    """Return the MSE if the doubtful entry that matters most is on the wrong side."""
    posterior, inclusion = result.posterior, result.posterior.inclusion
    errors = posterior.variance / np.maximum(inclusion, MIN_PROBABILITY)
    errors = np.where(posterior.support, abs_squared(posterior.mean), errors)
    errors *= np.minimum(inclusion, 1 - inclusion) > MIN_PROBABILITY
    return float(posterior.mse + errors.max() / errors.size)


def _check_sparsity(problem: Problem, result: MethodResult, residual_power: float) -> float:
    """Return the MSE under the dense model, if that remains plausible."""
    return result.alternative.recenter(result.posterior.mean).mse if result.alternative else 0


def _check_noise_estimate(problem: Problem, result: MethodResult, residual_power: float) -> float:
    """Return the MSE at the upper χ² confidence limit of σ², which matters with few spare rows."""
    posterior, part_count = result.posterior, 1 + problem.is_complex
    spare_count = problem.y.size - int(posterior.support.sum())
    has_likelihood = not np.isnan(posterior.log_evidence)
    if problem.noise_variance or spare_count < 1 or not has_likelihood:
        return 0
    quantile = chdtri(part_count * spare_count, 1 - MIN_PROBABILITY)
    limit = residual_power * problem.y.size * part_count / quantile
    return float(posterior.mse * limit / posterior.noise_variance)


def _check_small_entries(problem: Problem, result: MethodResult, residual_power: float) -> float:
    """Return the MSE if the residual of an underdetermined system is x rather than noise."""
    m, n = problem.matrix.shape
    is_possible = m < n and not (problem.prior or problem.noise_variance)
    return is_possible * (result.posterior.mse + residual_power * m / n)


def _check_symbols(problem: Problem, result: MethodResult, residual_power: float) -> float:
    """Return the MSE of one symbol error. Message passing understates its probability tenfold."""
    if problem.prior is None or problem.prior.mixture.variances.any():
        return 0
    points = problem.prior.mixture.means
    mse = float(abs_squared(points[1:] - points[0]).min()) / problem.matrix.shape[1]
    return mse * (result.posterior.mse >= MIN_PROBABILITY / 10 * mse)


def _check_null_space(problem: Problem, result: MethodResult, residual_power: float) -> float:
    """Return the power of x if the ridge estimate has a direction that is below the noise."""
    matrix, posterior = problem.matrix, result.posterior
    if result.name != LMMSE or problem.prior:
        return 0
    eigenvalues = (
        matrix.svd[1] ** 2 if matrix.is_small else matrix.matrix_free.compute_quadrature(100).nodes
    )
    rank = eigenvalues.size if matrix.is_small else matrix.shape[0]
    weakest_power = eigenvalues.min() * mean_square(posterior.mean * matrix.scales)
    return posterior.power * (rank < matrix.shape[1] or weakest_power < posterior.noise_variance)


def _check_square_system(problem: Problem, result: MethodResult, residual_power: float) -> float:
    """Return the MSE of the exact solution if the noise has 1 % of the amplitude of y."""
    if result.name != EXACT_SOLUTION:
        return 0
    _, values, right = problem.matrix.svd
    gain = np.mean(values**-2 @ abs_squared(right) / problem.matrix.scales**2)
    return float(0.01**2 * problem.power * gain)


CAVEATS: dict[str, tuple[Callable[[Problem, MethodResult, float], float], str]] = {
    "ambiguous_support": (
        _check_support,
        "It could be {}, as y leaves a small doubt about which entries are zero.",
    ),
    "not_sparse": (
        _check_sparsity,
        "It could be {} if x is not sparse, which y does not rule out.",
    ),
    "few_spare_rows": (
        _check_noise_estimate,
        "It could be {}, as few rows are left over to show the noise: give noise_variance.",
    ),
    "small_entries": (
        _check_small_entries,
        "It could be {} if the apparent noise is many small entries of x.",
    ),
    "symbol_error": (
        _check_symbols,
        "One wrong symbol would make it {}, and y does not rule that out.",
    ),
    "unobserved_directions": (
        _check_null_space,
        "It could be {} if x lies mostly in the directions that A hardly measures.",
    ),
    "square_system": (
        _check_square_system,
        "That assumes no noise: A is square, so the residual cannot show any. Noise of 1 % of y "
        "would make it {}, so give noise_variance unless y is exact.",
    ),
}
"""For each code, the check and a sentence with a field for the error relative to x."""
