"""The Sweep view, and the figures of sweeps and error rates."""

import runpy
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from ssmamp_widgets import Explorer, figures
from ssmamp_widgets.explorer import Settings, SweepView
from ssmamp_widgets.explorer.link import parse_query
from ssmamp_widgets.explorer.results import Results

import ssmamp_core as ssm
from tests.widgets.test_explorer_scripts import assert_script_matches_page

SMALL_SETTINGS = {"view": "sweep", "n": 256, "iterations": 8, "compare": ()}


def open_explorer(**values):
    explorer = Explorer(**SMALL_SETTINGS | values)
    explorer.wait()
    assert explorer.view.error is None
    return explorer


def get_traces(spec):
    return {trace["name"]: trace for trace in spec["data"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("axis", "prior"), [("snr_db", "sparse"), ("kappa", "qpsk"), ("sparsity", "ternary")]
)
def test_sweep_point_matches_core_at_slider_value(axis, prior, tmp_path):
    explorer = open_explorer(sweep_axis=axis, prior=prior)
    traces_by_name = get_traces(explorer.view.plots[0].spec)
    predicted, runs = traces_by_name["SS-BO-MAMP"], traces_by_name["SS-BO-MAMP, simulated"]
    assert len(predicted["x"]) == 25 and np.isfinite(runs["y"]).all()
    scenario = replace(explorer.settings, **{axis: predicted["x"][7].item()}).scenario
    assert predicted["y"][7] == pytest.approx(
        ssm.predict(scenario, ssm.MAMP(), 8).mse_db[-1], abs=0.01
    )
    assert runs["y"][7] == ssm.simulate(scenario, ssm.MAMP(), 256, 8).mse_db[-1]

    (script := tmp_path / "sweep.py").write_bytes(explorer.export("py"))
    assert ("values=values" in script.read_text("utf-8")) == (prior != "ternary")
    for trace in runpy.run_path(script)["plots"][0].data:
        np.testing.assert_array_equal(
            [trace.x, trace.y], [traces_by_name[trace.name][k] for k in "xy"]
        )


@pytest.mark.slow
def test_quantiser_bits_can_be_swept(tmp_path):
    explorer = open_explorer(
        sweep_axis="bits", output="quantised", algorithm="oamp", damping="none", iterations=40
    )
    predicted = get_traces(explorer.view.plots[0].spec)["GVAMP"]
    scenarios = [replace(explorer.settings, bits=bits).scenario for bits in range(1, 13)]
    assert predicted["y"] == pytest.approx(ssm.to_db(ssm.final_mse(scenarios)), abs=0.05)
    assert "bit" not in explorer.view.plots[0].heading[0]
    (script := tmp_path / "sweep.py").write_bytes(explorer.export("py"))
    np.testing.assert_array_equal(runpy.run_path(script)["plots"][0].data[0].y, predicted["y"])


@pytest.mark.parametrize(("clock_step_s", "preview_sizes"), [(0, [7, 13]), (2, range(2, 25))])
def test_frames_show_preview_then_predictions_then_simulations(
    monkeypatch, clock_step_s, preview_sizes
):
    monkeypatch.setattr("ssmamp_widgets.explorer.sweep.monotonic", count(0, clock_step_s).__next__)
    view = SweepView(on_change_request=lambda **values: None)
    frames = list(view.iter_frames(Results(Settings(**SMALL_SETTINGS))))
    counts = [
        [int(np.isfinite(trace["y"]).sum()) for trace in frame.figures[0]["data"][:2]]
        for frame in frames
    ]
    assert counts == [[size, 0] for size in preview_sizes] + [[25, runs] for runs in range(26)]
    assert "sketch" in frames[0].summary and "3 of 25" in frames[-23].summary


def test_swept_slider_and_quantity_reuse_cached_sweep(monkeypatch):
    explorer = open_explorer(prior="qpsk", delta=1)
    monkeypatch.delattr(ssm, "iter_sweep")
    explorer.set(snr_db=12, sweep_quantity="ber")
    explorer.wait()
    traces_by_name = get_traces(explorer.view.plots[0].spec)
    assert explorer.view.error is None and traces_by_name[""]["x"].tolist() == [12, 12]
    assert traces_by_name["SS-BO-MAMP, upper bound"]["y"] == pytest.approx(3.67 / 512, rel=0.01)
    assert not (traces_by_name["SS-BO-MAMP, simulated"]["y"] == 0).any()
    assert "SNR" not in explorer.view.plots[0].caption


@pytest.mark.parametrize(
    ("values", "expected_text"),
    [
        ({"sweep_quantity": "ber"}, "Error rates need symbols"),
        ({"sweep_axis": "kappa", "matrix": "iid"}, "Condition number has no effect"),
        ({"algorithm": "amp", "sweep_quantity": "products"}, "only for IID matrices."),
        ({"n": 65536, "iterations": 80, "algorithm": "oamp"}, "lower N or T"),
    ],
)
def test_summary_explains_missing_results(values, expected_text):
    assert expected_text in open_explorer(**values).view.note.text


def test_unused_axes_are_disabled_unless_selected():
    explorer = open_explorer(prior="bpsk", sweep_axis="bits", algorithm="oamp")
    disabled = {key.removeprefix("sweep_axis=") for key in explorer.view.controls.disabled}
    assert disabled & set(explorer.view.controls.fields["sweep_axis"].options) == {
        "sparsity",
        "clip_level",
    }


def test_link_without_sweep_settings_uses_defaults():
    assert parse_query("?v=1&kappa=7&view=phase") == (Settings(kappa=7, view="phase"), "")


def test_non_numeric_values_are_plotted_by_index():
    scenario = ssm.Scenario(ssm.Geometric(2), 1, 10, ssm.BPSK())
    result = ssm.sweep(scenario, ssm.OAMP(), "prior", [ssm.BPSK(), ssm.QAM(16)], progress=False)
    predicted = figures.sweep(result, "ser").data[0]
    np.testing.assert_array_equal([predicted.x, predicted.y], [[1, 2], result.predicted.ser[0]])


def test_error_rates_show_intervals_and_upper_bounds():
    rates = ssm.error_rates(lambda rng: np.eye(8), ssm.QPSK(), "lmmse", [40, 0], max_frames=30)
    traces_by_name = get_traces(figures.error_rates.spec(rates, labels=["I"]))
    np.testing.assert_array_equal(traces_by_name["I"]["y"], [rates.ber[1], np.nan])
    np.testing.assert_array_equal(
        traces_by_name["I, 95 % interval"]["y"][:2], rates.ber_interval[1]
    )
    bound = traces_by_name["I, upper bound"]
    assert (bound["x"].tolist(), bound["y"].tolist()) == ([40], [rates.ber_interval[0, 1]])
    assert figures.error_rates(rates).layout.yaxis.type == "log"


@pytest.mark.slow
def test_bits_sweep_reaches_unquantised_level(monkeypatch):
    monkeypatch.setattr("ssmamp_widgets.explorer.sweep.POINT_COUNT", 2)
    explorer = open_explorer(
        sweep_axis="bits", output="quantised", algorithm="oamp", iterations=12, damping="none"
    )
    traces = get_traces(explorer.view.plots[0].spec)
    expected = ssm.predict(Settings().scenario, ssm.OAMP(), 12).mse_db[-1]
    assert traces["GVAMP, no quantiser"]["y"] == pytest.approx(expected, abs=0.01)
    assert traces["GVAMP"]["y"][-1] == pytest.approx(expected, abs=0.5)
    assert_script_matches_page(explorer)


def test_coinciding_curves_are_visible_and_named(monkeypatch):
    monkeypatch.setattr("ssmamp_widgets.explorer.sweep.POINT_COUNT", 3)
    explorer = open_explorer(kappa=1, delta=1, compare=("oamp", "bo-mamp"))
    lines = [trace["line"] for trace in explorer.view.plots[0].spec["data"][:6:2]]
    assert len({line["dash"] for line in lines}) == 3 and lines[0]["width"] > lines[1]["width"]
    assert "SS-BO-MAMP, OAMP and BO-MAMP coincide" in explorer.view.note.text
    explorer.set(kappa=1000, delta=0.5, compare=("oamp",))
    explorer.wait()
    assert "coincide" not in explorer.view.note.text
