"""Core timings at κ = 100, δ = 0.5, μ = 0.1, 30 dB and T = 70."""

import os
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import scipy.linalg
from threadpoolctl import threadpool_limits

import ssmamp_core as ssm
from benchmarks.report import (
    Row,
    build_scenario,
    build_timing_row,
    format_milliseconds,
    measure_seconds,
    measure_time_unit,
)
from tests.core.matrix_families import SPARSE_PRIOR, build_problem, compute_error_db

BO_MAMP = ssm.MAMP("nle", 3)
MAMP_VARIANTS = [
    ssm.MAMP("none"),
    ssm.MAMP("mle", 3),
    BO_MAMP,
    ssm.MAMP("nle"),
    ssm.MAMP("both", 3),
]


def _with_random_kappa(run: Callable[[ssm.Scenario], object]) -> Callable[[], object]:
    """Wrap `run` so that each call gets a slightly different κ and cannot hit a cache."""
    rng = np.random.default_rng()
    return lambda: run(build_scenario(100 + rng.random()))


def _benchmark(name: str, workload: Callable[[], object], target_units: int) -> Row:
    return build_timing_row(name, measure_seconds(workload, 25), target_units)


def _compute_phase_map() -> object:
    axis = np.linspace(0.02, 1, 60)
    priors = [ssm.BernoulliGaussian(sparsity) for sparsity in axis]
    return ssm.final_mse(
        ssm.Scenario(ssm.Geometric(100), delta, 30, prior) for delta in axis for prior in priors
    )


def iter_rows() -> Iterator[Row]:
    yield Row("one unit: a DCT of 16384 values", f"{1e6 * measure_time_unit():.0f} µs")
    predict = _with_random_kappa(partial(ssm.predict, algorithm=ssm.MAMP()))
    yield _benchmark("`predict`, SS-BO-MAMP", predict, 150)
    for algorithm in [
        *MAMP_VARIANTS,
        ssm.KrylovMAMP(),
        ssm.AMP("mle"),
        ssm.AMP("mle", 3),
        ssm.CAMP(),
    ]:
        workload = _with_random_kappa(partial(ssm.predict, algorithm=algorithm))
        yield _benchmark(f"`predict`, {algorithm.name}", workload, 350)
    simulate = _with_random_kappa(partial(ssm.simulate, algorithm=BO_MAMP))
    yield _benchmark("`simulate`, BO-MAMP, N = 16384", simulate, 1300)

    matrix, x, y, noise_variance = build_problem("κ = 100", shape=(1024, 2048))
    solve = partial(ssm.solve, matrix, y, prior=SPARSE_PRIOR, noise_variance=noise_variance)
    duration_s = measure_seconds(solve, 5)
    ratio = measure_seconds(partial(scipy.linalg.svd, matrix, full_matrices=False)) / duration_s
    gap_db = compute_error_db(solve().x, x) - compute_error_db(solve(algorithm=ssm.OAMP()).x, x)
    yield Row(
        "`solve`, dense 1024 × 2048, prior and noise given",
        f"{ratio:.1f} × the SVD's speed ({format_milliseconds(duration_s)}), "
        f"{gap_db:+.2f} dB from OAMP",
        "4 ×, 0.3 dB",
        bool(ratio >= 4 and gap_db <= 0.3),
    )
    duration_s = measure_seconds(_compute_phase_map)
    yield Row("a 60 × 60 phase map", format_milliseconds(duration_s), "1,000 ms", duration_s <= 1)

    for name, workload in {"predict": predict, "simulate": simulate, "solve": solve}.items():
        single_thread_s = measure_seconds(workload, 15)
        with threadpool_limits(os.cpu_count()):
            ratio = measure_seconds(workload, 15) / single_thread_s
        yield Row(
            f"`{name}`, a BLAS thread per core", f"{ratio:.2f} × the time", "1.05", ratio <= 1.05
        )
