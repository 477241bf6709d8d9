"""Failures out of 30 runs, as `monte_carlo` defines them, at N = 256, 1024 and 4096."""

from collections.abc import Iterator

import ssmamp_core as ssm
from benchmarks.report import Row, build_scenario

SIZES = (256, 1024, 4096)
SEEDS = range(5000, 5030)
ITERATIONS_BY_KAPPA = {10: 40, 100: 100, 1000: 170}
ALGORITHMS = {
    "SS-BO-MAMP": ssm.MAMP(),
    "SS-BO-MAMP as printed": ssm.MAMP(covariance="printed"),
    "BO-MAMP": ssm.MAMP("nle", 3),
    "Krylov MAMP": ssm.KrylovMAMP(),
    "SS-AMP": ssm.AMP("mle"),
    "UTAMP": ssm.UTAMP(),
    "CAMP": ssm.CAMP(),
}
MAX_CAMP_KAPPA = 15
"""Above this condition number, undamped CAMP stalls even in its state evolution."""
MAX_FAILURES = {
    ("SS-BO-MAMP", 100): {256: 5, 1024: 1},
    ("Krylov MAMP", 100): {256: 3},
    ("Krylov MAMP", 1000): {1024: 1},
}


def iter_rows() -> Iterator[Row]:
    for kappa, default_iterations in ITERATIONS_BY_KAPPA.items():
        for name, algorithm in ALGORITHMS.items():
            if name == "CAMP" and kappa > MAX_CAMP_KAPPA:
                continue
            # The two-candidate algorithms need about 300 iterations at κ = 1000, even in theory.
            iterations = 400 if kappa == 1000 and "BO-MAMP" in name else default_iterations
            failures = {
                n: ssm.monte_carlo(
                    build_scenario(kappa),
                    algorithm,
                    SEEDS,
                    n=n,
                    iterations=iterations,
                    progress=False,
                ).failures
                for n in SIZES
            }
            limits = MAX_FAILURES.get((name, kappa), {})
            yield Row(
                f"κ = {kappa}, T = {iterations}, {name}",
                ", ".join(map(str, failures.values())),
                ", ".join(f"{limit} at N = {n}" for n, limit in limits.items()),
                all(failures[n] <= limit for n, limit in limits.items()) if limits else None,
            )
