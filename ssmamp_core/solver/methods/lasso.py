"""The Lasso (Tibshirani, 1996), tuned on held-out rows, with its MSE from a parametric bootstrap.

A custom denoiser replaces the soft threshold, which makes this plug-and-play FISTA.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from ssmamp_core.amp.denoisers import apply_denoiser
from ssmamp_core.arrays import Array
from ssmamp_core.solver.fista import build_soft_threshold, iter_fista_path
from ssmamp_core.solver.matrix import Matrix
from ssmamp_core.solver.methods.interface import (
    Callback,
    HistoryRecorder,
    MethodResult,
    Options,
    hide_iterates,
    require,
)
from ssmamp_core.solver.posterior import Posterior
from ssmamp_core.solver.problem import Problem
from ssmamp_core.solver.resampling import (
    SIGNIFICANT_ERROR_RATIO,
    bootstrap_mse,
    compute_holdout_losses,
    get_training_rows,
)

PENALTIES = np.geomspace(0.1, 3e-5, 8)
"""Relative penalties, from what suits very noisy data to what suits a strong noiseless blur."""
REWEIGHTING_WINDOW = 5
"""The large coefficients of an image or a signal come in runs of about this many entries."""


class _Tuning(NamedTuple):
    """The hyperparameters of one run of FISTA, and their hold-out error."""

    matrix: Matrix
    is_real: bool = False  # Whether a complex x is constrained to be real
    penalties: Array = PENALTIES
    error: float = np.inf


def solve_lasso(
    problem: Problem, options: Options, callback: Callback, initial: Posterior | None = None
) -> MethodResult:
    """Choose the penalty, the column scaling and the field of x by hold-out validation."""
    require(not problem.channel, "lasso", "linear measurements: omit output, or use 'oamp' or 'ep'")
    tuning = _select_tuning(problem, callback)
    recorder = HistoryRecorder(problem, callback)
    x = _estimate(problem, tuning, recorder)
    # The residual understates the noise, and the hold-out error overstates it.
    residual_power = problem.compute_residual_power(x)
    noise_variance = problem.noise_variance or sqrt(
        residual_power * max(tuning.error, residual_power)
    )

    def sample_signal(rng: np.random.Generator) -> Array:
        # Randomize x: FISTA's own output as the ground truth would bias the MSE low. Reversed and
        # shifted, an image is still an image to a denoiser.
        if problem.denoiser:
            return np.roll(x[::-1], rng.integers(x.size) | 1)
        return np.asarray(x * rng.choice([-1, 1], x.size))

    def estimate_signal(synthetic: Problem) -> Array:
        return _estimate(synthetic, tuning, HistoryRecorder(synthetic, hide_iterates(callback, x)))

    mse = bootstrap_mse(problem, noise_variance, sample_signal, estimate_signal)
    posterior = Posterior(x, np.full(x.size, mse), 1.0 * (x != 0), noise_variance)
    name = "FISTA" if problem.denoiser else "Lasso"
    return MethodResult(name, posterior, recorder.history, holdout_error=tuning.error)


def _select_tuning(problem: Problem, callback: Callback) -> _Tuning:
    """Start from A as given. Accept equal norms, and then a real x, if significantly better."""

    def choose(best: _Tuning, candidate: _Tuning) -> _Tuning:
        candidate = _tune_penalty(problem, candidate, callback)
        return candidate if candidate.error < SIGNIFICANT_ERROR_RATIO * best.error else best

    *normalized, as_given = problem.matrix.unit_choices
    best = _tune_penalty(problem, _Tuning(as_given), callback)
    for matrix in normalized:
        best = choose(best, _Tuning(matrix))
    may_be_real = problem.is_complex and problem.prior is None
    return choose(best, _Tuning(best.matrix, is_real=True)) if may_be_real else best


def _tune_penalty(problem: Problem, tuning: _Tuning, callback: Callback) -> _Tuning:
    """End the path at the best penalty, or by the one-standard-error rule if A is coherent.

    There a lower penalty admits noise in weakly measured directions, which no held-out row shows.
    """
    recorder, rows = HistoryRecorder(problem, callback), get_training_rows(problem)
    path = _compute_path(problem, tuning, recorder, rows=rows)
    losses = np.array([compute_holdout_losses(problem, x) for x in path])
    errors = np.nan_to_num(np.exp(losses.mean(axis=1)), nan=np.inf)
    gaps = losses - losses[errors.argmin()]
    margins = gaps.std(axis=1) / sqrt(gaps.shape[1]) * (not problem.matrix.is_incoherent)
    last = int(np.argmax(gaps.mean(axis=1) <= margins))
    return tuning._replace(penalties=PENALTIES[: last + 1], error=errors.min())


def _estimate(problem: Problem, tuning: _Tuning, recorder: HistoryRecorder) -> Array:
    """Average the Lasso with a reweighted Lasso that penalises less near its large entries."""
    x = _compute_path(problem, tuning, recorder)[-1]
    if problem.denoiser or not x.any():
        return x
    activity = np.convolve(np.abs(x * tuning.matrix.scales), np.ones(REWEIGHTING_WINDOW))
    activity = activity[REWEIGHTING_WINDOW // 2 :][: x.size]
    weights = 2 / (1 + activity / activity.mean())
    return np.asarray((x + _compute_path(problem, tuning, recorder, weights)[-1]) / 2)


def _compute_path(
    problem: Problem,
    tuning: _Tuning,
    recorder: HistoryRecorder,
    weights: Array | float = 1.0,
    rows: Array | float = 1.0,
) -> list[Array]:
    denoiser, soft_threshold, path = problem.denoiser, build_soft_threshold(weights), []

    def apply_proximal(r: Array, threshold: float) -> Array:
        r = r.real + 0j if tuning.is_real else r
        return (
            apply_denoiser(denoiser, r, threshold**2) if denoiser else soft_threshold(r, threshold)
        )

    for z in iter_fista_path(tuning.matrix, problem.y, apply_proximal, tuning.penalties, rows):
        path.append(z / tuning.matrix.scales)
        recorder.record(path[-1], np.nan, problem.compute_residual_power(path[-1]))
    return path
