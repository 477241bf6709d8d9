"""Hold-out validation and the parametric bootstrap, for problems that no model describes well."""

from collections.abc import Callable
from dataclasses import replace
from math import sqrt

import numpy as np

from ssmamp_core.arrays import Array, abs_squared, mean_square, sample_gaussian
from ssmamp_core.solver.methods.interface import Callback, Method, Options
from ssmamp_core.solver.problem import Problem

HOLDOUT_FRACTION = 0.1
"""The fraction of the rows held out. With more, the rest would be a different problem."""
SIGNIFICANT_ERROR_RATIO = 0.7
"""On a few hundred held-out rows, an error is significantly lower only below this ratio."""
BOOTSTRAP_ENTRY_COUNT = 400
"""A shorter x gets several replicates, at most ten, since its errors are bimodal."""


def get_training_rows(problem: Problem) -> Array:
    size = problem.y.size
    return np.random.default_rng(0).permutation(size) >= HOLDOUT_FRACTION * size


def compute_holdout_losses(problem: Problem, x: Array) -> Array:
    """Return the log squared error of each held-out row.

    Their mean is a robust score: in MRI, the few lowest frequencies would dominate a plain MSE.
    """
    residual = (problem.y - problem.matrix.measure(x))[~get_training_rows(problem)]
    return np.asarray(np.log(abs_squared(residual) + problem.min_noise_variance))


def compute_holdout_error(problem: Problem, x: Array) -> float:
    return float(np.exp(compute_holdout_losses(problem, x).mean()))


def validate_method(
    method: Method, problem: Problem, options: Options, callback: Callback
) -> float:
    """Fit `method` to the training rows, and return its error on the others."""
    training = problem.select_rows(get_training_rows(problem))
    expand = training.matrix.expand
    result = method(training, options, lambda iteration, x: callback(iteration, expand(x)))
    return compute_holdout_error(problem, expand(result.posterior.mean))


def get_replicate_count(problem: Problem) -> int:
    return min(max(BOOTSTRAP_ENTRY_COUNT // problem.matrix.shape[1], 1), 10)


def bootstrap_mse(
    problem: Problem,
    noise_variance: float,
    sample_signal: Callable[[np.random.Generator], Array],
    estimate_signal: Callable[[Problem], Array],
) -> float:
    """Return the MSE of `estimate_signal` on synthetic measurements of sampled signals."""
    rng, errors = np.random.default_rng(0), []
    for _ in range(get_replicate_count(problem)):
        x = sample_signal(rng)
        noise = sqrt(noise_variance) * sample_gaussian(problem.y.size, problem.is_complex, rng)
        synthetic = replace(problem, y=problem.matrix.measure(x) + noise)
        errors.append(mean_square(estimate_signal(synthetic) - x))
    return float(np.mean(errors))
