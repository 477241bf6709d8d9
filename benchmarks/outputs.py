"""Clipped and quantised measurements, at μ = 0.1."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

import ssmamp_core as ssm
from benchmarks.report import Row, format_milliseconds, measure_seconds
from tests.core.solver.output_kinds import KINDS, compute_score

SPARSE_PRIOR = ssm.BernoulliGaussian(0.1)
CASES = {
    "clipped at 2": ssm.Scenario(ssm.Geometric(30), 0.5, 40, SPARSE_PRIOR, ssm.Clipping(2.0)),
    "one bit": ssm.Scenario(ssm.Geometric(10), 2, 30, SPARSE_PRIOR, ssm.Quantiser([0.0])),
    "3 bits": ssm.Scenario(ssm.Geometric(30), 0.5, 30, SPARSE_PRIOR, ssm.Quantiser.uniform(3, 0.8)),
}
ALGORITHMS = (ssm.OAMP(), ssm.MAMP(), ssm.KrylovMAMP())


def _predict_uncached(scenario: ssm.Scenario, algorithm: ssm.Algorithm) -> None:
    """No two calls have the same SNR, so the output's curve is computed each time."""
    snr_db = scenario.snr_db + np.random.default_rng().random() / 100
    ssm.predict(replace(scenario, snr_db=snr_db), algorithm)


def measure_speed() -> Iterator[Row]:
    for name, scenario in CASES.items():
        for algorithm in ALGORITHMS:
            time, linear = (
                measure_seconds(partial(_predict_uncached, each, algorithm), 15)
                for each in (scenario, replace(scenario, output=None))
            )
            measured = f"{time / linear:.1f} × the linear time ({format_milliseconds(time)})"
            yield Row(f"`predict`, {name}, {algorithm.name}", measured, "3", time <= 3 * linear)


def measure_agreement() -> Iterator[Row]:
    for name, scenario in CASES.items():
        fixed = ssm.fixed_points(scenario).reached.mse
        for algorithm in ALGORITHMS:
            needed = ssm.predict(scenario, algorithm).iterations_to(fixed)
            theory = ssm.predict(scenario, algorithm, needed + 3)
            runs = [ssm.simulate(scenario, algorithm, 2**17, needed + 3, seed) for seed in range(8)]
            gap = np.abs(
                ssm.to_db(np.mean([run.mse for run in runs], axis=0)) - theory.mse_db
            ).max()
            deviation = max(
                ssm.lbanded.deviation(np.mean([getattr(run, side) for run in runs], axis=0))
                for side in ("cov_gamma", "cov_phi", "cov_p", "cov_n")
            )
            failures = ssm.monte_carlo(scenario, algorithm, 30, n=1024, progress=False).failures
            yield Row(
                f"{name}, {algorithm.name}",
                f"T = {needed}, gap {gap:.2f} dB, deviation {deviation:.3f}, {failures} fail",
                "0.6 dB, 1 of 30",
                bool(gap <= 0.6 and failures <= 1),
            )


def measure_calibration() -> Iterator[Row]:
    """`solve` on small problems, most of them far outside the theory."""
    results, errors, estimates = zip(
        *(compute_score(*kind, seed) for kind in KINDS for seed in range(100, 103)), strict=True
    )
    # Below −100 dB, x is exact, and its error is only rounding.
    shortfalls = np.maximum(errors, -100) - np.maximum(estimates, -100)
    has_no_limit = np.array(["may be larger still" in result.message for result in results])
    for name, chosen in ("without", ~has_no_limit), ("with", has_no_limit):
        low, high = (
            " and ".join(str((sign * shortfalls[chosen] > gap).sum()) for gap in (10, 20))
            for sign in (1, -1)
        )
        measured = f"`mse` is 10 and 20 dB too low in {low}, and too high in {high}"
        yield Row(
            f"`solve`, {chosen.sum()} problems {name} a warning about the size of x", measured
        )


def iter_rows() -> Iterator[Row]:
    yield from measure_speed()
    yield from measure_agreement()
    yield from measure_calibration()
