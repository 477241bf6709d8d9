"""The full-size checks of docs/validation.md: `python benchmarks/validation.py [CHECK ...]`."""

import argparse
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import ssmamp_core as ssm
from ssmamp_core.lbanded import deviation

Rows = Iterator[Iterable[object]]

SPARSE_PRIOR = ssm.BernoulliGaussian(0.1)
DAMPED_ALGORITHMS = [
    ssm.MAMP(mode, length) for mode in ("mle", "nle", "both") for length in (None, 3, 2)
]

# BO-MAMP by its authors (Lei-IT/MAMP, DCT form) under Octave 7.3, N = 16384, 30 seeds.
# κ: (iterations, the mean MSE in dB, its standard error)
PUBLISHED_RESULTS = {
    10: (
        (1, 4, 9, 14, 30),
        (-2.306, -8.574, -21.819, -35.57, -37.295),
        (0.043, 0.074, 0.157, 0.102, 0.046),
    ),
    100: (
        (10, 32, 42, 56, 70),
        (-5.613, -16.658, -25.023, -33.376, -33.949),
        (0.077, 0.292, 0.508, 0.165, 0.08),
    ),
    500: (
        (22, 68, 90, 120, 150),
        (-4.571, -9.912, -13.281, -20.049, -28.333),
        (0.071, 0.18, 0.302, 0.576, 0.467),
    ),
}


def build_scenario(kappa: float) -> ssm.Scenario:
    return ssm.Scenario(ssm.Geometric(kappa), 0.5, 30, SPARSE_PRIOR)


def simulate_mse_curves(
    kappa: float, algorithm: ssm.Algorithm, n: int, iterations: int, seed_count: int
) -> NDArray[Any]:
    runs = (
        ssm.simulate(build_scenario(kappa), algorithm, n, iterations, seed)
        for seed in range(seed_count)
    )
    return np.array([run.mse for run in runs])


def check_state_evolution() -> Rows:
    """The largest gap in dB between `predict` and the mean of 8 runs at N = 2^18."""
    yield "algorithm", "κ = 10, T = 25", "κ = 30, T = 45"
    for algorithm in (ssm.OAMP(), *DAMPED_ALGORITHMS, ssm.KrylovMAMP()):
        gaps = (
            ssm.to_db(simulate_mse_curves(kappa, algorithm, 2**18, iterations, 8).mean(axis=0))
            - ssm.predict(build_scenario(kappa), algorithm, iterations).mse_db
            for kappa, iterations in ((10, 25), (30, 45))
        )
        yield algorithm.name, *(f"{np.abs(gap).max():.2f}" for gap in gaps)


def check_onsager_family() -> Rows:
    """The largest gap in dB between `predict` and the mean of 8 runs at N = 2^17."""
    yield "algorithm", "κ", "T", "largest gap, dB"
    for algorithm, kappa, iterations in (
        (ssm.AMP("mle"), 10, 22),
        (ssm.AMP("mle"), 100, 48),
        (ssm.AMP("mle"), 1000, 120),
        (ssm.AMP("mle", 3), 10, 22),
        (ssm.CAMP(), 5, 16),
        (ssm.CAMP(), 10, 30),
        (ssm.CAMP(), 15, 60),
        (ssm.CAMP("mle", 3), 10, 22),
        (ssm.OAMP("nle", damping_factor=0.7), 10, 16),
        (ssm.MAMP(damping_factor=0.7), 10, 26),
    ):
        mean_mse = simulate_mse_curves(kappa, algorithm, 2**17, iterations, 8).mean(axis=0)
        gaps = (
            ssm.to_db(mean_mse) - ssm.predict(build_scenario(kappa), algorithm, iterations).mse_db
        )
        yield algorithm.name, kappa, iterations, f"{np.abs(gaps).max():.2f}"


def check_published_results() -> Rows:
    """BO-MAMP against its authors' code: 30 runs each at N = 16384."""
    yield "κ", "last MSE, theirs", "ours", "largest gap, in standard errors"
    for kappa, (iterations, reference_db, reference_errors) in PUBLISHED_RESULTS.items():
        mse = simulate_mse_curves(kappa, ssm.MAMP("nle", 3), 16384, iterations[-1], 30)
        mse = mse[:, np.array(iterations) - 1]
        simulated_db = ssm.to_db(mse.mean(axis=0))
        standard_errors = 10 / np.log(10) * mse.std(axis=0, ddof=1) / mse.mean(axis=0) / np.sqrt(30)
        z_scores = (simulated_db - reference_db) / np.hypot(reference_errors, standard_errors)
        yield (
            kappa,
            f"{reference_db[-1]:.2f}",
            f"{simulated_db[-1]:.2f}",
            f"{z_scores[np.abs(z_scores).argmax()]:+.1f}",
        )


def check_l_banded_structure() -> Rows:
    """Deviation from the L band at κ = 10, T = 16; measured on 8 runs at N = 16384."""
    yield "algorithm", "V^γ measured", "V^φ measured", "V^γ general rule", "V^φ general rule"
    pairs = [
        (ssm.OAMP(), ssm.OAMP(denoiser=SPARSE_PRIOR)),
        (ssm.MAMP(), ssm.MAMP(denoiser=SPARSE_PRIOR)),
        (ssm.MAMP("nle", 3), ssm.MAMP("nle", 3, SPARSE_PRIOR)),
        (ssm.MAMP("none"), ssm.MAMP("none", denoiser=SPARSE_PRIOR)),
    ]
    for algorithm, general_rule_algorithm in pairs:
        runs = [ssm.simulate(build_scenario(10), algorithm, 16384, 16, seed) for seed in range(8)]
        measured = np.array([(deviation(run.cov_gamma), deviation(run.cov_phi)) for run in runs])
        prediction = ssm.predict(build_scenario(10), general_rule_algorithm, 16)
        yield (
            algorithm.name,
            *(f"{column.min():.3f} to {column.max():.3f}" for column in measured.T),
            *(f"{deviation(matrix):.2g}" for matrix in (prediction.cov_gamma, prediction.cov_phi)),
        )


def check_convergence_speed() -> Rows:
    """Iterations to within 0.2 dB of the fixed point; the mean of 8 runs at N = 2^17."""
    yield "κ = 1000", "predicted", "simulated", "largest gap, dB"
    optimal_mse = ssm.fixed_points(build_scenario(1000)).reached.mse
    # The target is the final MSE of OAMP on the same finite instances.
    target_db = ssm.to_db(simulate_mse_curves(1000, ssm.OAMP(), 2**17, 50, 8)[:, -1].mean())
    for algorithm, iterations in ((ssm.KrylovMAMP(), 140), (ssm.MAMP(), 260)):
        prediction = ssm.predict(build_scenario(1000), algorithm, iterations)
        mean_mse_db = ssm.to_db(
            simulate_mse_curves(1000, algorithm, 2**17, iterations, 8).mean(axis=0)
        )
        converged_iteration = np.flatnonzero(mean_mse_db > target_db + 0.2)[-1] + 2
        yield (
            algorithm.name,
            prediction.iterations_to(optimal_mse),
            converged_iteration if converged_iteration <= iterations else f"over {iterations}",
            f"{np.abs(mean_mse_db - prediction.mse_db).max():.2f}",
        )


def check_krylov_structure() -> Rows:
    """Deviation of Krylov MAMP from L-banded covariances; the mean of 4 runs at N = 2^17."""
    yield "κ", "T", "runs: gap, dB", "runs: V^γ", "general rule: gap, dB", "general rule: V^γ"
    for kappa, iterations in ((10, 30), (100, 70), (500, 120), (1000, 140)):
        scenario, algorithm = build_scenario(kappa), ssm.KrylovMAMP()
        banded_mse_db = ssm.predict(scenario, algorithm, iterations).mse_db
        general_rule_prediction = ssm.predict(
            scenario, ssm.KrylovMAMP(denoiser=SPARSE_PRIOR), iterations
        )
        runs = [ssm.simulate(scenario, algorithm, 2**17, iterations, seed) for seed in range(4)]
        mean_mse_db = ssm.to_db(np.mean([run.mse for run in runs], axis=0))
        yield (
            kappa,
            iterations,
            f"{np.abs(mean_mse_db - banded_mse_db).max():.2f}",
            f"{deviation(np.mean([run.cov_gamma for run in runs], axis=0)):.3f}",
            f"{np.abs(general_rule_prediction.mse_db - banded_mse_db).max():.3f}",
            f"{deviation(general_rule_prediction.cov_gamma):.3f}",
        )


def check_parameter_ranges() -> Rows:
    """Status counts over 600 random scenarios. A warning or an exception stops the check."""
    rng = np.random.default_rng(0)
    algorithms = [ssm.OAMP(), ssm.MAMP(), ssm.MAMP("nle", 3), ssm.KrylovMAMP()]
    counts = {algorithm: Counter[str]() for algorithm in algorithms}
    for seed in range(600):
        kappa, delta, sparsity = np.exp(rng.uniform(np.log([1, 0.05, 0.01]), np.log([1e4, 2, 1])))
        prior = ssm.BernoulliGaussian(sparsity)
        scenario = ssm.Scenario(ssm.Geometric(kappa), delta, rng.uniform(-10, 80), prior)
        n, iterations = rng.choice([64, 256, 1024]), rng.choice([70, 150, 500], p=[0.6, 0.35, 0.05])
        algorithm = algorithms[seed % len(algorithms)]
        with warnings.catch_warnings(action="error"):
            prediction = ssm.predict(scenario, algorithm, iterations)
            run = ssm.simulate(scenario, algorithm, n, iterations, seed)
        arrays = [
            a
            for result in (prediction, run)
            for a in (result.mse, result.cov_gamma, result.cov_phi)
        ]
        counts[algorithm]["not finite"] += not all(np.isfinite(a).all() for a in arrays)
        counts[algorithm]["prediction rises"] += np.diff(prediction.mse_db).max() > 0.02
        counts[algorithm][run.status] += 1
    columns = ["not finite", "prediction rises", *ssm.Status]
    yield "algorithm", *columns
    for algorithm, count in counts.items():
        yield algorithm.name, *(count[column] for column in columns)


def main() -> None:
    checks = {
        "evolution": check_state_evolution,
        "onsager": check_onsager_family,
        "published": check_published_results,
        "band": check_l_banded_structure,
        "convergence": check_convergence_speed,
        "krylov": check_krylov_structure,
        "ranges": check_parameter_ranges,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CHECK", help=f"from {', '.join(checks)}")
    for name in parser.parse_args().names or checks:
        if name not in checks:
            parser.error(f"CHECK must be one of {', '.join(checks)}, not {name!r}")
        print(f"\n{name}: {checks[name].__doc__}")
        for row in checks[name]():
            print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
