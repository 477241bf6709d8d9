"""The numbers and statements in the notebooks of lessons 1 to 6, checked against the core."""

from functools import cache
from pathlib import Path

import nbformat
import numpy as np
import pytest
from ssmamp_widgets import lessons
from ssmamp_widgets.lessons.banded import EXAMPLE_COVARIANCE
from ssmamp_widgets.lessons.experiments import (
    BO_MAMP,
    PRINTED_MAMP,
    SS_BO_MAMP,
    MemorylessMAMP,
    compute_filter_gains,
    compute_step_sizes,
    scenario,
)
from ssmamp_widgets.lessons.finite_size import SEED_COUNT, get_iteration_count

import ssmamp_core as ssm
from ssmamp_core import lbanded

AMP, OAMP, UNDAMPED, KRYLOV = ssm.AMP(), ssm.OAMP(), ssm.MAMP("none"), ssm.KrylovMAMP()


def assert_lesson_contains(number, *phrases):
    (path,) = (Path(__file__).parents[2] / "notebooks").glob(f"0{number}_*.ipynb")
    prose = " ".join(cell.source for cell in nbformat.read(path, as_version=4).cells)
    prose = " ".join(prose.replace("−", "-").split())
    assert [phrase for phrase in phrases if phrase not in prose] == []


@cache
def predict_cached(algorithm, kappa, iterations=60):
    return ssm.predict(scenario(kappa), algorithm, iterations)


def count_iterations(algorithm, kappa, iterations=90):
    """Return the predicted iterations to come within 0.2 dB of the Bayes-optimal MSE."""
    return predict_cached(algorithm, kappa, iterations).iterations_to(compute_optimal_mse(kappa))


def compute_optimal_mse(kappa):
    return ssm.fixed_points(scenario(kappa)).bayes_optimal_mse


def get_banded_flags(trajectory):
    return tuple(lbanded.deviation(v) < 0.01 for v in (trajectory.cov_gamma, trajectory.cov_phi))


def run_ensemble(algorithm, kappa, n):
    count = get_iteration_count(kappa)
    return ssm.monte_carlo(
        scenario(kappa), algorithm, SEED_COUNT, n=n, iterations=count, progress=False
    )


@pytest.mark.parametrize(
    ("kappa", "delta", "converges"),
    [(3, 0.5, True), (5.2, 0.5, False), (6, 1, True), (15, 1, False)],
)
def test_lesson_1_amp_diverges_at_large_kappa(kappa, delta, converges):
    amp, oamp = (
        ssm.simulate(scenario(kappa, delta), algorithm, 8192, 30) for algorithm in (AMP, OAMP)
    )
    assert oamp.mse_db[-1] < -35
    assert amp.mse_db[-1] < -35 if converges else amp.mse_db[-1] > -3


def test_lesson_1_amp_gains_overshoot():
    _, gain = compute_filter_gains(scenario(10), AMP)
    assert_lesson_contains(1, f"a gain of {gain[0]:.0f} and the weakest {gain[-1]:.2f}")
    amp, oamp = (
        ssm.simulate(scenario(10), algorithm, 8192, 3).cov_gamma for algorithm in (AMP, OAMP)
    )
    assert amp[1, 2] < 0 < oamp[1, 2]
    assert oamp[2, 2] / oamp[1, 1] < 1 < amp[2, 2] / amp[1, 1]


def test_lesson_1_exercise_answers():
    kappa_1_db, kappa_100_db = ssm.to_db([compute_optimal_mse(1), compute_optimal_mse(100)])
    assert_lesson_contains(
        1,
        f"about {kappa_100_db - kappa_1_db:.0f} dB",
        f"from {kappa_1_db:.1f} dB to {kappa_100_db:.1f} dB",
    )
    np.testing.assert_allclose(
        *(compute_filter_gains(scenario(1), algorithm)[1] for algorithm in (AMP, OAMP))
    )
    amp, oamp = (ssm.simulate(scenario(1), algorithm, 8192, 6).mse for algorithm in (AMP, OAMP))
    assert (oamp < amp).all()


def test_lesson_2_quotes_optimal_weights():
    weights = lbanded.damping_weights(EXAMPLE_COVARIANCE)
    grid = np.linspace(0, 1, 101)
    weight_grid = np.array([(a, b, 1 - a - b) for a in grid for b in grid if a + b <= 1])
    assert_lesson_contains(
        2,
        "variances {:g}, {:g} and {:g}".format(*EXAMPLE_COVARIANCE.diagonal()),
        "({:g}, {:g}, {:g})".format(*weights),
        f"a variance of {weights @ EXAMPLE_COVARIANCE @ weights:g}.",
        f"you can do is {((weight_grid @ EXAMPLE_COVARIANCE) * weight_grid).sum(axis=1).min():g}.",
    )


def test_lesson_2_inverse_row_sums_and_undamped_minimum():
    sums = lbanded.inverse([20, 15, 11, 6, 4, 2]).sum(axis=1)
    np.testing.assert_allclose(sums, [0, 0, 0, 0, 0, 1 / 2], atol=1e-12)
    variances = predict_cached(UNDAMPED, 30, 12).cov_gamma.diagonal()
    assert_lesson_contains(2, f"upwards after iteration {variances.argmin() + 1}")


def test_lesson_3_memory_approximates_lmmse_filter():
    without_memory, with_memory = (
        predict_cached(algorithm, 30).mse_db[-1] for algorithm in (MemorylessMAMP(), SS_BO_MAMP)
    )
    assert_lesson_contains(
        3, f"stuck at {without_memory:.1f} dB, where memory reaches {with_memory:.1f} dB"
    )

    def compute_gain_error(kappa, terms):
        target = compute_filter_gains(scenario(kappa), OAMP)[1]
        return np.std(compute_filter_gains(scenario(kappa), PRINTED_MAMP, terms)[1] - target)

    assert (
        compute_gain_error(30, 1)
        > compute_gain_error(30, 6)
        > compute_gain_error(30, 20)
        > compute_gain_error(30, 60)
    )
    assert compute_gain_error(100, 20) > compute_gain_error(30, 20) > compute_gain_error(10, 20)
    eigenvalues, gain = compute_filter_gains(scenario(30), PRINTED_MAMP, 6)
    np.testing.assert_allclose(
        np.polynomial.Chebyshev.fit(eigenvalues, gain, 6)(eigenvalues), gain, atol=1e-6
    )


@pytest.mark.slow
def test_lesson_3_exercise_answers():
    counts = [
        count_iterations(algorithm, kappa)
        for algorithm in (OAMP, SS_BO_MAMP)
        for kappa in (10, 100)
    ]
    first, _, last = ssm.to_db([p.mse for p in ssm.fixed_points(scenario(10, 0.2)).points])
    assert_lesson_contains(
        3,
        "OAMP needs {} and {} iterations, and SS-BO-MAMP {} and {}".format(*counts),
        f"MSE of {first:.0f} dB, though another lies at {last:.0f} dB",
    )
    for n, expected_std_db in (1024, 1.5), (16384, 0.4):
        final_mse_db = [
            ssm.simulate(scenario(30), SS_BO_MAMP, n, 40, k).mse_db[-1] for k in range(21)
        ]
        assert np.std(final_mse_db) == pytest.approx(expected_std_db, rel=0.3)
        assert_lesson_contains(3, f"about {expected_std_db} dB")


def test_lesson_4_damping_mode_and_length_results():
    prior = scenario(30).prior  # With an explicit denoiser, the band is not assumed.
    linear, both = (predict_cached(ssm.MAMP(mode, denoiser=prior), 30) for mode in ("mle", "both"))
    assert (
        get_banded_flags(linear)
        == get_banded_flags(predict_cached(ssm.OAMP(denoiser=prior), 30))
        == (True, True)
    )
    np.testing.assert_allclose(both.mse_db, linear.mse_db, atol=0.02)
    nle_deviation = lbanded.deviation(predict_cached(ssm.MAMP("nle"), 30, 40).cov_gamma)
    assert_lesson_contains(
        4,
        f"a deviation of {nle_deviation:.2f}",
        f"it needs {count_iterations(BO_MAMP, 100)} iterations",
        f"SS-BO-MAMP needs {count_iterations(SS_BO_MAMP, 100)}.",
    )
    assert count_iterations(UNDAMPED, 10, 40)
    assert min(predict_cached(UNDAMPED, kappa).mse_db[-1] for kappa in (15, 100)) > -10
    assert predict_cached(UNDAMPED, 30).mse_db[-1] > predict_cached(UNDAMPED, 30).mse_db.min() + 1


def test_lesson_4_soft_threshold_band_structure():
    def predict_soft_threshold(family, mode, threshold=1.5):
        return predict_cached(family(mode, denoiser=ssm.SoftThreshold(threshold)), 10, 30)

    assert (
        get_banded_flags(predict_soft_threshold(ssm.MAMP, "mle"))
        == get_banded_flags(predict_soft_threshold(ssm.OAMP, "mle"))
        == (True, False)
    )
    assert get_banded_flags(predict_soft_threshold(ssm.MAMP, "nle")) == (False, True)
    assert (
        get_banded_flags(predict_soft_threshold(ssm.MAMP, "both"))
        == get_banded_flags(predict_soft_threshold(ssm.OAMP, "nle"))
        == (True, True)
    )
    assert (
        predict_soft_threshold(ssm.MAMP, "both").mse_db[-1] > ssm.to_db(compute_optimal_mse(10)) + 5
    )
    before, after = (
        predict_soft_threshold(ssm.OAMP, mode, 2).mse_db[-1] for mode in ("none", "nle")
    )
    assert_lesson_contains(4, f"from {before:.1f} dB to {after:.1f} dB")


@pytest.mark.slow
def test_lesson_5_stabilisation_reduces_failures():
    assert (
        run_ensemble(PRINTED_MAMP, 100, 1024).failures
        >= run_ensemble(SS_BO_MAMP, 100, 1024).failures + 3
    )
    assert (
        run_ensemble(PRINTED_MAMP, 300, 4096).failures
        >= run_ensemble(PRINTED_MAMP, 10, 4096).failures + 3
    )
    slow, fast = (
        compute_step_sizes(predict_cached(SS_BO_MAMP, k, 10).cov_phi)[1] for k in (300, 10)
    )
    assert (slow < fast).all()
    for algorithm in SS_BO_MAMP, OAMP:
        assert np.ptp(ssm.to_db(run_ensemble(algorithm, 100, 256).mse[:, -1])) > 3


def test_lesson_5_step_size_error_decreases_with_n():
    def compute_median_error(n):
        actual, implied = compute_step_sizes(ssm.simulate(scenario(100), SS_BO_MAMP, n, 40).cov_phi)
        return np.median(np.abs(implied / actual - 1))

    assert compute_median_error(512) > 3 * compute_median_error(65536)


def test_lesson_5_quotes_krylov_iteration_counts():
    assert count_iterations(KRYLOV, 10) == count_iterations(SS_BO_MAMP, 10)
    assert_lesson_contains(
        5,
        f"both need {count_iterations(KRYLOV, 10)}.",
        f"{count_iterations(KRYLOV, 100)} against {count_iterations(SS_BO_MAMP, 100)} at κ = 100,",
        f"{count_iterations(KRYLOV, 1000, 110)} against "
        f"{count_iterations(SS_BO_MAMP, 1000, 225)} at κ = 1000",
    )


def wait_for_claims(panel):
    panel.wait()
    assert panel.error is None
    return panel.claims


@pytest.mark.parametrize("number", [4, 6])
def test_lesson_6_covariances_are_banded(number):
    assert [claim.holds for claim in wait_for_claims(lessons.paper_panel(number))] == [True, True]


def test_lesson_6_figure_5_fails_only_negligible_gain_claims():
    failed = [claim for claim in wait_for_claims(lessons.paper_panel(5)) if not claim.holds]
    assert ["negligible" in claim.statement for claim in failed] == [True, True]
    ss_count, bo_count = (
        count_iterations(SS_BO_MAMP, 100),
        count_iterations(BO_MAMP, 100),
    )
    assert failed[0].evidence.startswith(f"{ss_count} iterations against {bo_count}")
    assert_lesson_contains(6, f"in {ss_count} iterations, and BO-MAMP with $L = 3$ in {bo_count}.")


@pytest.mark.slow
def test_lesson_6_figure_7_fails_much_faster_claim():
    never_worse, much_faster, same_cost, simulated, _ = wait_for_claims(lessons.paper_panel(7))
    assert [never_worse.holds, same_cost.holds, simulated.holds] == [True, True, True]
    assert not much_faster.holds
    mle_count, _, _, nle_count = much_faster.evidence.split()[:4]
    assert_lesson_contains(6, f"by {mle_count} iterations against {nle_count}.")
    assert int(mle_count) / int(nle_count) > count_iterations(SS_BO_MAMP, 100) / count_iterations(
        BO_MAMP, 100
    )


@pytest.mark.slow
def test_lesson_6_printed_full_damping_is_unstable():
    assert [claim.holds for claim in wait_for_claims(lessons.instability_claims_panel())] == [
        True
    ] * 3


@pytest.mark.slow
def test_ss_amp_converges_where_amp_fails():
    ss_amp, panel = ssm.AMP(damping="mle"), lessons.ss_amp_panel()
    for kappa in 1, 4, 5, 50:
        panel.controls.set(kappa=kappa)
        panel.wait()
        curves = {trace["name"]: trace["y"] for trace in panel.plots[0].spec["data"]}
        optimum_db = ssm.to_db(compute_optimal_mse(kappa))
        assert (curves["AMP, simulated"][-1] < optimum_db + 1) == (kappa <= 4)
        assert curves["SS-AMP, simulated"][-1] == pytest.approx(optimum_db, abs=1)
        assert get_banded_flags(predict_cached(ss_amp, kappa))[0]
        assert (np.diff(curves["SS-AMP"]) < 1e-6).all()
    easy, hard = (count_iterations(ss_amp, kappa, 60) for kappa in (10, 50))
    assert_lesson_contains(4, f"{easy} iterations at κ = 10, and {hard} at κ = 50")
    for algorithm, matvec_count in (ss_amp, 2), (KRYLOV, 2), (SS_BO_MAMP, 3):
        assert np.diff(predict_cached(algorithm, 10).products)[5] == matvec_count


def test_ss_amp_equals_amp_on_iid_matrix():
    problem = ssm.Scenario(ssm.MarchenkoPastur(), 0.5, 30, ssm.BernoulliGaussian(0.1))
    plain, damped = (ssm.predict(problem, ssm.AMP(damping), 15) for damping in ("none", "mle"))
    np.testing.assert_allclose(damped.mse_db, plain.mse_db, atol=0.01)
    assert get_banded_flags(plain)[0]
