"""The statements of lesson 9, checked against the core."""

from dataclasses import replace

import numpy as np
import pytest
from ssmamp_widgets import lessons
from ssmamp_widgets.lessons.one_bit import build_quantised_scenario

import ssmamp_core as ssm
from tests.widgets.test_lesson_panels import set_controls_and_wait
from tests.widgets.test_lesson_prose import assert_lesson_contains


def compute_fixed_point_db(scenario):
    return float(ssm.to_db(ssm.fixed_points(scenario).reached.mse))


def test_quoted_mse_per_bit_depth():
    mse_db = [compute_fixed_point_db(build_quantised_scenario(bits)) for bits in range(1, 7)]
    linear, gains = (
        compute_fixed_point_db(replace(build_quantised_scenario(1), output=None)),
        -np.diff(mse_db),
    )
    assert_lesson_contains(
        9,
        f"ends at {mse_db[0]:.1f} dB",
        f"{100 * (1 - 10 ** (mse_db[0] / 10)):.0f} % of the power",
        f"gains {gains[0]:.1f} dB more",
        f"They give {mse_db[5]:.1f} dB, against {linear:.1f} dB",
        f"4 bits give {compute_fixed_point_db(build_quantised_scenario(4, delta=0.5)):.1f} dB",
    )
    assert (np.diff(gains) < 0).all()
    assert mse_db[5] < linear + 2 < mse_db[4]


def test_pseudo_measurement_variance_and_common_fixed_point():
    problem = build_quantised_scenario(1)
    runs = [
        ssm.predict(problem, algorithm, 30)
        for algorithm in (ssm.MAMP(), ssm.OAMP(), ssm.KrylovMAMP())
    ]
    first, last = 100 * runs[0].cov_n.diagonal()[[0, -1]] / problem.z_power
    assert_lesson_contains(
        9,
        f"With one bit and δ = 2, state evolution predicts that $v^n$ falls from {first:.0f} %",
        f"of the power of $z$ to {last:.0f} %",
    )
    assert [run.mse_db[-1] for run in runs] == pytest.approx(
        [compute_fixed_point_db(problem)] * 3, abs=0.01
    )


def test_plotted_sign_posterior_matches_core_mean():
    panel = set_controls_and_wait(lessons.sign_panel())
    assert f"removes {200 / np.pi:.0f} %" in panel.note.text
    for p, spread in (0, 1), (-1, 0.5), (1.5, 0.3):
        _, posterior, mean = set_controls_and_wait(panel, p=p, spread=spread).plots[0].spec["data"]
        z, masses = posterior["x"], posterior["y"] * (posterior["x"][1] - posterior["x"][0])
        assert (masses.sum(), masses @ z) == pytest.approx((1, mean["x"][0]), abs=0.002)


def test_band_deviation_is_large_with_one_bit_and_small_with_two():
    one_bit_run, two_bit_run = (
        ssm.simulate(build_quantised_scenario(bits), ssm.MAMP(), 16384, 8) for bits in (1, 2)
    )
    assert_lesson_contains(
        9, f"it is {np.mean(ssm.draw(build_quantised_scenario(1), 16384).x ** 2):.2f} instead of 1"
    )
    for matrix in one_bit_run.cov_p, one_bit_run.cov_phi:
        assert ssm.lbanded.deviation(matrix) == pytest.approx(0.2, abs=0.04)
    for matrix in two_bit_run.cov_p, two_bit_run.cov_n, two_bit_run.cov_gamma, two_bit_run.cov_phi:
        assert ssm.lbanded.deviation(matrix) < 0.035


def test_one_bit_is_best_at_small_bit_budgets():
    panel = set_controls_and_wait(lessons.budget_panel())
    assert panel.note.text.endswith("a budget of 1.")
    assert set_controls_and_wait(panel, sparsity=0.5).note.text.endswith("a budget of 1.5.")
