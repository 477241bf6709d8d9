"""The lessons' panels and measurements, without a browser."""

from dataclasses import replace

import numpy as np
import pytest
from ssmamp_widgets import Slider, lessons
from ssmamp_widgets.figures.specs import to_figure
from ssmamp_widgets.lessons import claims, detection, experiments, finite_size
from ssmamp_widgets.lessons.experiments import BO_MAMP, SS_BO_MAMP, scenario

import ssmamp_core as ssm

PANEL_NAMES = [
    name
    for name in lessons.__all__
    if name.endswith("_panel") and name not in ("paper_panel", "instability_claims_panel")
]
SLOW_PANEL_NAMES = {"error_rates_panel", "krylov_panel", "length_panel", "stability_panel"}


def set_controls_and_wait(panel, **values):
    panel.controls.set(**values)
    panel.wait()
    assert panel.error is None
    return panel


def get_extreme_values(field):
    if isinstance(field, Slider):
        return field.low, field.high
    first, *_, last = field.options
    return first, last


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.slow) if name in SLOW_PANEL_NAMES else name
        for name in PANEL_NAMES
    ],
)
def test_panel_draws_valid_figures_at_control_extremes(name, monkeypatch):
    # Fewer seeds and SNRs, for speed. test_notebooks.py runs these panels at full size.
    monkeypatch.setattr(finite_size, "SEED_COUNT", 2)
    monkeypatch.setattr(detection, "CURVE_SNRS_DB", (4, 10))
    panel = getattr(lessons, name)()
    fields = panel.controls.fields
    serialized_figures = []
    for offset in 0, 1:
        # Alternating the extremes avoids the slow case of the largest N with the largest κ.
        set_controls_and_wait(
            panel,
            **{
                key: get_extreme_values(fields[key])[(offset + k) % 2]
                for k, key in enumerate(fields)
            },
        )
        serialized_figures.append([to_figure(plot.spec).to_json() for plot in panel.plots])
    assert serialized_figures[0][0] != serialized_figures[1][0]


def test_diagonal_panel_shows_a_matrix_and_its_inverse():
    panel = set_controls_and_wait(lessons.diagonal_panel(), v3=9)
    banded, inverse = (plot.spec["data"][0]["z"] for plot in panel.plots)
    assert banded[0].tolist() == [20, 15, 9, 6, 4, 2]
    np.testing.assert_allclose(banded @ inverse, np.eye(6), atol=1e-12)
    assert f"{np.linalg.det(banded):g}" in panel.note.text
    assert "Bands 3 and 4 are equal" in set_controls_and_wait(panel, v4=9).note.text
    assert "Band 4 is above band 3" in set_controls_and_wait(panel, v4=10).note.text


def test_weights_panel_button_sets_optimal_weights():
    panel = set_controls_and_wait(lessons.weights_panel())
    assert "the minimum" not in panel.note.text
    panel.children[-1].click()
    assert set_controls_and_wait(panel).note.text.count("the minimum") == 2
    assert panel.plots[0].spec["data"][0]["z"].tolist() == [[12, 5.6, 2], [5.6, 5.6, 2], [2, 2, 2]]


def test_filter_gains_match_matched_and_wiener_filters():
    problem = scenario(100)
    eigenvalues, matched = experiments.compute_filter_gains(problem, ssm.AMP())
    np.testing.assert_allclose(matched, eigenvalues, rtol=1e-6)
    y = ssm.draw(replace(problem, prior=ssm.Gaussian()), 2 * eigenvalues.size).y
    power = problem.delta * np.mean(y**2)  # The solver estimates this from y.
    wiener = eigenvalues / (eigenvalues + problem.noise_variance / power)
    _, lmmse = experiments.compute_filter_gains(problem, ssm.OAMP())
    np.testing.assert_allclose(lmmse, wiener / wiener.mean() / problem.delta, rtol=0.005)


def test_step_sizes_match_the_vectors():
    errors = np.random.default_rng(0).standard_normal((4, 50))
    power = (errors**2).mean(axis=1)
    actual, implied = experiments.compute_step_sizes(errors @ errors.T / 50)
    np.testing.assert_allclose(actual * power[:-1], (np.diff(errors, axis=0) ** 2).mean(axis=1))
    np.testing.assert_allclose(implied * power[:-1], -np.diff(power))


def test_claims_fail_on_counterexamples():
    problem = scenario(30)
    fixed_points = ssm.fixed_points(problem)
    fastest, slower, stalled = (
        ssm.predict(problem, algorithm, 40) for algorithm in (SS_BO_MAMP, BO_MAMP, ssm.MAMP("none"))
    )
    stable_runs = experiments.run_stability_trials(problem, ssm.OAMP(), 2, 4096, 20)
    refuted = [
        claims.check_banded("BO-MAMP", slower, stalled),
        claims.check_banded_in_theory(slower),
        claims.check_never_worse("", slower, [fastest]),
        claims.check_bayes_optimal([fastest, stalled], fixed_points),
        claims.check_iteration_saving("", fastest, stalled, fixed_points.reached.mse, (0, 1)),
        claims.check_equal_cost(fastest, ssm.predict(problem, ssm.OAMP(), 2)),
        claims.check_matches_prediction([(fastest, stalled)]),
        claims.check_matches_prediction([(fastest, replace(fastest, mse=2 * fastest.mse))]),
        claims.check_fastest_in_simulation("", [slower, fastest]),
        claims.check_unstable("", stable_runs, ""),
        claims.check_more_stable("", stable_runs, stable_runs),
    ]
    assert [claim for claim in refuted if claim.holds] == []


def test_paper_panel_rejects_unknown_figure_number():
    with pytest.raises(ValueError, match="4, 5, 6 or 7, not 3"):
        lessons.paper_panel(3)
