"""Timings across features and sizes. Peak memory is for a new process, with 60 MB of imports."""

import resource
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from math import log
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import scipy.sparse
from threadpoolctl import threadpool_limits

import ssmamp_core as ssm
from benchmarks.report import Row, build_scenario, format_milliseconds, measure_seconds
from tests.core.matrix_families import (
    SPARSE_PRIOR,
    build_operator_problem,
    build_problem,
    compute_error_db,
)

PRIORS = {
    "complex Bernoulli–Gaussian": ssm.BernoulliGaussian(0.1, complex=True),
    "Gaussian mixture": ssm.GaussianMixture([0.8, 0.15, 0.05], [0, 2, -1], [0, 0.1, 1]),
    "BPSK": ssm.BPSK(),
    "QPSK": ssm.QPSK(),
    "64-QAM": ssm.QAM(64),
}


def _format_timings(*workloads: Callable[[], object]) -> str:
    """Time each of `workloads`, and join the formatted durations."""
    return "; ".join(format_milliseconds(measure_seconds(workload, 2)) for workload in workloads)


def _run_large_problem(function_name: str, n: int) -> tuple[float, float, str]:
    """Run `simulate` or `solve` at size `n`; return seconds, peak RSS in MB and a summary."""
    threadpool_limits(1)
    results = []
    if function_name == "solve":
        operator, x, y = build_operator_problem(30, n)
        duration_s = measure_seconds(
            lambda: results.append(ssm.solve(operator, y, progress=False)), 1
        )
        summary = f"{results[0].status} at {compute_error_db(results[0].x, x):.1f} dB"
    else:
        duration_s = measure_seconds(
            lambda: results.append(ssm.simulate(build_scenario(), ssm.MAMP(), n)), 1
        )
        summary = f"{results[0].mse_db[-1]:.1f} dB"
    return duration_s, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, summary


def _benchmark_exports() -> Row:
    from ssmamp_widgets import Explorer  # Deferred, to keep it out of the workers' peak memory.

    explorer = Explorer(kappa=100, iterations=70)
    explorer.wait()
    workloads = (partial(explorer.export, file_format) for file_format in ("csv", "npz", "html"))
    return Row("export the curves at T = 70: CSV; NPZ; HTML", _format_timings(*workloads))


def _benchmark_problem_sizes() -> Iterator[Row]:
    # Workers started by a forkserver do not inherit this process's peak RSS.
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool:
        for log2_n in (8, 14, 17, 20):
            duration_s, peak_mb, summary = pool.submit(
                _run_large_problem, "simulate", 2**log2_n
            ).result()
            measured = f"{format_milliseconds(duration_s)}, {peak_mb:,.0f} MB, {summary}"
            yield Row(f"`simulate`, SS-BO-MAMP, N = 2^{log2_n}", measured)
        for log2_n in (17, 18, 19, 20):
            duration_s, peak_mb, summary = pool.submit(
                _run_large_problem, "solve", 2**log2_n
            ).result()
            measured = f"{format_milliseconds(duration_s)}, {peak_mb:,.0f} MB, {summary}"
            name = f"`solve`, matrix-free, κ = 30, N = 2^{log2_n}"
            yield Row(name, measured, "2,000 MB", peak_mb <= 2000)


def _benchmark_solve() -> Iterator[Row]:
    rng, solve = np.random.default_rng(11), partial(ssm.solve, progress=False)
    for shape in ((128, 256), (1024, 2048), (3000, 6000)):
        matrix, _, y, _ = build_problem("rows correlated", 11, shape=shape)
        complex_y = matrix @ PRIORS["complex Bernoulli–Gaussian"].sample(shape[1], rng)
        complex_y += 0.02 * rng.normal(size=2 * shape[0]).view(complex)
        yield Row(
            f"`solve`, dense {shape[0]} × {shape[1]}, correlated rows: real; complex y",
            _format_timings(partial(solve, matrix, y), partial(solve, matrix, complex_y)),
        )
    matrix = build_problem(seed=11, shape=(512, 1024))[0]
    y_columns = matrix @ SPARSE_PRIOR.sample(102400, rng).reshape(1024, 100) + 0.03 * rng.normal(
        size=(512, 100)
    )
    yield Row(
        "`solve`, dense 512 × 1024: 1 column; 100 columns",
        _format_timings(partial(solve, matrix, y_columns[:, 0]), partial(solve, matrix, y_columns)),
    )
    sparse = scipy.sparse.random_array(
        (50_000, 100_000), density=4e-4, rng=rng, data_sampler=rng.normal
    )
    y = sparse @ SPARSE_PRIOR.sample(100_000, rng) + 0.1 * rng.normal(size=50_000)
    yield Row(
        "`solve`, sparse 50,000 × 100,000, 2 million entries",
        _format_timings(partial(solve, sparse, y)),
    )
    with TemporaryDirectory() as directory:
        np.save(f"{directory}/A.npy", matrix)
        np.savetxt(f"{directory}/A.csv", matrix, delimiter=",")
        np.savetxt(f"{directory}/y.csv", y_columns[:, 0])
        command = [Path(sys.executable).with_name("ssmamp"), "solve"]
        run = partial(subprocess.run, cwd=directory, check=True, capture_output=True)
        workloads = (
            partial(run, [*command, name, "y.csv", "-o", "x.npy", "--force"])
            for name in ("A.npy", "A.csv")
        )
        yield Row("`ssmamp solve`, 512 × 1024: .npy; .csv", _format_timings(*workloads))


def iter_rows() -> Iterator[Row]:
    imports = ("import scipy.fft, scipy.linalg", "import ssmamp_core")
    workloads = (
        partial(subprocess.run, [sys.executable, "-c", line], check=True) for line in imports
    )
    yield Row("start Python and import: SciPy; the core", _format_timings(*workloads))
    for name, prior in PRIORS.items():
        prior_scenario = build_scenario(30, prior)
        yield Row(
            f"{name}: `predict` SS-BO-MAMP; `predict` BO-MAMP; `simulate`",
            _format_timings(
                partial(ssm.predict, prior_scenario, ssm.MAMP()),
                partial(ssm.predict, prior_scenario, ssm.MAMP("nle", 3)),
                partial(ssm.simulate, prior_scenario, ssm.MAMP()),
            ),
        )
    for algorithm in (ssm.MAMP(), ssm.MAMP("nle", 3), ssm.KrylovMAMP()):
        short_run_s, long_run_s = (
            measure_seconds(partial(ssm.predict, build_scenario(), algorithm, t), 2)
            for t in (70, 300)
        )
        exponent = log(long_run_s / short_run_s) / log(300 / 70)
        measured = f"{format_milliseconds(long_run_s)}: T^{exponent:.1f} from T = 70"
        yield Row(f"`predict`, {algorithm.name}, T = 300", measured, "T^3", exponent <= 3)
    run_ensemble = partial(ssm.monte_carlo, build_scenario(), ssm.MAMP(), 20, progress=False)
    with ProcessPoolExecutor(2) as pool:
        measured = _format_timings(run_ensemble, partial(run_ensemble, executor=pool))
    yield Row("`monte_carlo`, 20 seeds, N = 16384: serial; two processes", measured)
    yield _benchmark_exports()
    yield from _benchmark_problem_sizes()
    yield from _benchmark_solve()
