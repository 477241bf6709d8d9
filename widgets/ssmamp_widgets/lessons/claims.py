"""Numerical checks of the claims in section VIII of the paper."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import ssmamp_core as ssm
from ssmamp_core.lbanded import deviation

MAX_BAND_DEVIATION = 0.1
"""Maximum deviation at which a measured covariance counts as L-banded."""

MAX_NEGLIGIBLE_SAVING = 0.05
"""Fraction of iterations saved below which we accept the paper's "negligible"."""

MIN_LARGE_SAVING = 0.25
"""Fraction of iterations saved above which we accept the paper's "much faster"."""

_MSE_TOLERANCE_DB = 0.01


@dataclass(frozen=True)
class Claim:
    """A statement of the paper, with the result of its numerical check.

    Parameters
    ----------
    statement : str
        The claim.
    evidence : str
        The computed values that decide it.
    holds : bool
        Whether the check passed.
    """

    statement: str
    evidence: str
    holds: bool


def check_banded(name: str, run: ssm.Trajectory, undamped: ssm.Trajectory) -> Claim:
    """Check that both covariances of `run` are L-banded, and quote `undamped` as a baseline."""
    gamma, phi = deviation(run.cov_gamma), deviation(run.cov_phi)
    return Claim(
        f"Both covariances of {name} are L-banded.",
        f"Measured deviations of {gamma:.3f} and {phi:.3f}. Undamped MAMP, on the same instance, "
        f"has {deviation(undamped.cov_gamma):.2f} and {deviation(undamped.cov_phi):.2f}.",
        max(gamma, phi) <= MAX_BAND_DEVIATION,
    )


def check_banded_in_theory(general: ssm.Trajectory) -> Claim:
    """Check that `general`, a state evolution that does not assume the band, is L-banded."""
    max_deviation = max(deviation(general.cov_gamma), deviation(general.cov_phi))
    return Claim(
        "The band is exact in the limit of large N.",
        f"A state evolution that does not assume the band deviates from it by {max_deviation:.7f}.",
        max_deviation < 1e-3,
    )


def check_never_worse(
    statement: str, best: ssm.Trajectory, baselines: Sequence[ssm.Trajectory]
) -> Claim:
    """Check that the MSE of `best` is at most that of every baseline at every iteration."""
    gain_db = np.array([baseline.mse_db - best.mse_db for baseline in baselines])
    return Claim(
        statement,
        f"Over {best.mse.size} iterations it is up to {gain_db.max():.1f} dB ahead, "
        f"and at most {max(0, -gain_db.min()):.2f} dB behind.",
        gain_db.min() > -_MSE_TOLERANCE_DB,
    )


def check_bayes_optimal(
    predictions: Sequence[ssm.Trajectory], fixed_points: ssm.FixedPoints
) -> Claim:
    """Check that the fixed point is unique, and that all `predictions` end within 0.05 dB of it."""
    fixed_point_db = ssm.to_db(fixed_points.reached.mse)
    gap_db = max(abs(prediction.mse_db[-1] - fixed_point_db) for prediction in predictions)
    return Claim(
        "They all converge to the Bayes-optimal MSE.",
        f"All end within {gap_db:.2f} dB of OAMP's fixed point, {fixed_point_db:.2f} dB, "
        f"which is {'the only one' if fixed_points.unique else 'one of several'}.",
        fixed_points.unique and gap_db < 0.05,
    )


def check_iteration_saving(
    statement: str,
    faster: ssm.Trajectory,
    slower: ssm.Trajectory,
    target_mse: float,
    saving_range: tuple[float, float],
) -> Claim:
    """Check that the fraction of iterations that `faster` saves lies within `saving_range`."""
    faster_count, slower_count = faster.iterations_to(target_mse), slower.iterations_to(target_mse)
    if faster_count is None or slower_count is None:
        return Claim(statement, "One of the two does not reach the fixed point.", False)
    saving = 1 - faster_count / slower_count
    return Claim(
        statement,
        f"{faster_count} iterations against {slower_count} to come within 0.2 dB of the "
        f"fixed point: {saving:.0%} fewer. At the same iteration it is up to "
        f"{np.max(slower.mse_db - faster.mse_db):.1f} dB ahead.",
        saving_range[0] < saving < saving_range[1],
    )


def check_equal_cost(first: ssm.Trajectory, second: ssm.Trajectory) -> Claim:
    """Check that `first` and `second` use the same number of matvecs per iteration."""
    first_matvecs, second_matvecs = (run.products[1] - run.products[0] for run in (first, second))
    return Claim(
        "An iteration costs the same either way.",
        f"{first_matvecs} matrix-vector products, against {second_matvecs}.",
        first_matvecs == second_matvecs,
    )


def check_matches_prediction(pairs: Sequence[tuple[ssm.Trajectory, ssm.Trajectory]]) -> Claim:
    """Check that each (prediction, run) pair agrees in convergence speed and final MSE.

    Speed is compared in iterations, because on a steep curve a short lag amounts to many dB.
    """
    relative_lags, gaps_db = [], []
    for prediction, run in pairs:
        predicted_iteration, measured_iteration = (
            _find_crossing_iteration(prediction),
            _find_crossing_iteration(run),
        )
        relative_lags.append(abs(measured_iteration / predicted_iteration - 1))
        gaps_db.append(abs(run.mse_db[-1] - prediction.mse_db[-1]))
    return Claim(
        "The simulation follows state evolution.",
        f"The runs pass -20 dB within {max(relative_lags):.0%} of the predicted iteration, "
        f"and end within {max(gaps_db):.1f} dB of the prediction.",
        max(relative_lags) <= 0.2 and max(gaps_db) <= 1.5,
    )


def check_fastest_in_simulation(statement: str, runs: Sequence[ssm.Trajectory]) -> Claim:
    """Check that the first of `runs` reaches −20 dB no later than the others."""
    first, *other_iterations = map(_find_crossing_iteration, runs)
    others = " and ".join(f"{iteration:g}" for iteration in other_iterations)
    evidence = f"On this instance it passes -20 dB at iteration {first:g}, against {others}."
    return Claim(statement, evidence, first <= min(other_iterations))


def _find_crossing_iteration(trajectory: ssm.Trajectory) -> float:
    """Return the iteration from which the MSE stays below −20 dB, or infinity if there is none."""
    return trajectory.iterations_to(0.01, within_db=0) or np.inf


def check_unstable(statement: str, runs: ssm.Ensemble, setting: str) -> Claim:
    """Check that at least one of `runs` failed. `setting` describes their parameters."""
    return Claim(statement, f"{_format_failure_count(runs)} at {setting}.", runs.failures > 0)


def check_more_stable(statement: str, runs: ssm.Ensemble, baseline: ssm.Ensemble) -> Claim:
    """Check that `runs` has fewer failures than `baseline` on the same instances."""
    evidence = f"{_format_failure_count(runs)}, against {baseline.failures} on the same instances."
    return Claim(statement, evidence, runs.failures < baseline.failures)


def _format_failure_count(runs: ssm.Ensemble) -> str:
    return f"{runs.failures} of {len(runs.seeds)} runs fail"
