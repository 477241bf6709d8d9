"""Time to reach the best Lasso MSE, with oracle stopping. Only the peers get an oracle α."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pylops
from pylops.optimization.sparsity import fista
from sklearn.linear_model import Lasso

import ssmamp_core as ssm
from benchmarks.report import Row, build_scenario, format_milliseconds, measure_seconds
from tests.core.matrix_families import build_operator_problem, build_problem, compute_error_db

PENALTIES = np.geomspace(0.1, 0.006, 7)
MARGIN_DB = 0.5


def _measure_time_to_target(
    target_db: float, x: Any, run: Callable[[Any], Any], iteration_limits: Iterable[Any]
) -> float:
    """Return the run time at the first of `iteration_limits` whose MSE reaches `target_db`."""
    iteration_limit = next(t for t in iteration_limits if compute_error_db(run(t), x) <= target_db)
    return measure_seconds(partial(run, iteration_limit))


def _compare_with_peers(name: str, matrix: Any, x: Any, y: Any) -> Iterator[Row]:
    is_dense = isinstance(matrix, np.ndarray)
    operator = pylops.MatrixMult(matrix) if is_dense else pylops.aslinearoperator(matrix)

    def run_fista(penalty: float, iterations: int) -> Any:
        # With no step size given, FISTA finds the largest eigenvalue itself, as `solve` does.
        return fista(operator, y, niter=iterations, eps=2 * penalty, tol=0)[0]

    best_db, penalty = min((compute_error_db(run_fista(p, 1200), x), p) for p in PENALTIES)
    target_db = best_db + MARGIN_DB
    iteration_limits = np.unique(np.geomspace(20, 1200, 36).astype(int)).tolist()
    peer_durations = {
        "PyLops FISTA": _measure_time_to_target(
            target_db, x, partial(run_fista, penalty), iteration_limits
        )
    }
    if is_dense:

        def run_lasso(sweeps: int) -> Any:
            lasso = Lasso(penalty / len(y), fit_intercept=False, max_iter=sweeps, tol=1e-9)
            return lasso.fit(matrix, y).coef_

        peer_durations["scikit-learn Lasso"] = _measure_time_to_target(
            target_db, x, run_lasso, [*iteration_limits, 2000, 4000, 8000]
        )
    solve_s = _measure_time_to_target(
        target_db, x, lambda t: ssm.solve(matrix, y, max_iterations=t).x, range(1, 100)
    )
    for peer, duration_s in peer_durations.items():
        yield Row(
            f"{name}, to {target_db:.1f} dB: {peer}",
            f"{format_milliseconds(duration_s)} against our {format_milliseconds(solve_s)}: "
            f"{duration_s / solve_s:.1f} ×",
            "2 ×",
            duration_s >= 2 * solve_s,
        )
    solve = partial(ssm.solve, matrix, y)
    summary = (
        f"{compute_error_db(solve().x, x):.1f} dB in {format_milliseconds(measure_seconds(solve))}"
    )
    yield Row(f"{name}: `solve` run to convergence", summary)


def iter_rows() -> Iterator[Row]:
    warnings.filterwarnings("ignore", message="Objective did not converge")
    for family in ("IID Gaussian", "κ = 100"):
        matrix, x, y, _ = build_problem(family, seed=7, shape=(1024, 2048))
        yield from _compare_with_peers(f"dense 1024 × 2048, {family}", matrix, x, y)
    yield from _compare_with_peers(
        "matrix-free, N = 2^16, κ = 30", *build_operator_problem(30, 2**16)
    )

    optimal_mse = ssm.fixed_points(build_scenario()).reached.mse
    for algorithm in (ssm.OAMP(), ssm.KrylovMAMP(), ssm.MAMP(), ssm.MAMP("nle", 3)):
        iteration_count = ssm.predict(build_scenario(), algorithm).iterations_to(optimal_mse)
        duration_s = measure_seconds(
            partial(ssm.simulate, build_scenario(), algorithm, 2**16, iteration_count)
        )
        yield Row(
            f"SVD known, N = 2^16, κ = 100, to 0.2 dB from the optimum: {algorithm.name}",
            f"{iteration_count} iterations, {format_milliseconds(duration_s)}",
        )
