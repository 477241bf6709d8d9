"""`solve` with default arguments on convolutions and images, beside its peers."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from abess.linear import LinearRegression
from scipy.sparse.linalg import LinearOperator
from sklearn.linear_model import LassoCV

import ssmamp_core as ssm
from benchmarks.report import Row, format_milliseconds, measure_seconds
from tests.core.matrix_families import compute_error_db
from tests.core.solver.imaging_problems import (
    SCANS,
    build_scan,
    compute_oracle_fista_psnr,
    compute_psnr,
)
from tests.core.solver.problem_kinds import build_blur, build_case, sample_normal, sample_spikes


def _time_call(estimate: Callable[[], Any], repeats: int = 2) -> tuple[float, Any]:
    results = []
    return measure_seconds(lambda: results.append(estimate()), repeats), results[0]


def _solve(A: Any, y: Any) -> Any:
    return ssm.solve(A, y, progress=False).x


def _compare_with_peers(name: str, A: Any, x: Any, y: Any, has_target: bool) -> Iterator[Row]:
    solve_time, estimate = _time_call(partial(_solve, A, y))
    yield Row(
        f"{name}: `solve`",
        f"{compute_error_db(estimate, x):.1f} dB in {format_milliseconds(solve_time)}",
    )
    for peer in (LassoCV(fit_intercept=False), LinearRegression(fit_intercept=False)):
        time, fitted = _time_call(partial(peer.fit, A, y))
        measured = f"{compute_error_db(fitted.coef_, x):.1f} dB in {format_milliseconds(time)}"
        if has_target and isinstance(peer, LassoCV):
            yield Row(f"{name}: `LassoCV`", measured, "slower than `solve`", time > solve_time)
        else:
            yield Row(f"{name}: {'`LassoCV`' if isinstance(peer, LassoCV) else 'abess'}", measured)


def measure_deconvolution() -> Iterator[Row]:
    warnings.filterwarnings("ignore", message="Objective did not converge")
    rng = np.random.default_rng(0)
    yield from _compare_with_peers(
        "blur, 400 × 400",
        *build_case(rng, build_blur(400, 2), sample_spikes(rng, 400, 8, 8), 30)[:3],
        True,
    )
    x = np.r_[50, sample_spikes(rng, 499, 10)]
    yield from _compare_with_peers(
        "one large entry, 200 × 500",
        *build_case(rng, sample_normal(rng, 200, 500), x, 55)[:3],
        False,
    )

    convolve = partial(np.convolve, v=build_blur(41, 2)[20], mode="same")
    operator = LinearOperator((20_000, 20_000), convolve, convolve)
    _, x, y, *_ = build_case(rng, operator, sample_spikes(rng, 20_000, 200, 8), 30)
    time, estimate = _time_call(partial(_solve, operator, y), 1)
    measured = f"{compute_error_db(estimate, x):.1f} dB in {time:.1f} s"
    yield Row("blur as an operator, 20,000 samples with 200 spikes", measured, "60 s", time < 60)


def measure_imaging() -> Iterator[Row]:
    for name in SCANS:
        A, x, y = build_scan(name)
        time, result = _time_call(partial(ssm.solve, A, y, progress=False), 1)
        psnr, peer = compute_psnr(result.x, x), compute_oracle_fista_psnr(A, x, y)
        measured = f"PSNR {psnr:.1f} dB in {time:.1f} s, estimated as {-ssm.to_db(result.mse):.1f}"
        yield Row(f"64 × 64 {name}", measured, f"FISTA's {peer:.1f}", psnr >= peer)


def iter_rows() -> Iterator[Row]:
    yield from measure_deconvolution()
    yield from measure_imaging()
