"""The explorer's views and exports, without a browser."""

import csv
import io
import random

import numpy as np
import pytest
from ssmamp_widgets import Explorer, Slider, Toggles
from ssmamp_widgets.explorer import CurvesView, Settings
from ssmamp_widgets.explorer.fields import FIELDS

import ssmamp_core as ssm

SMALL_SETTINGS = {"n": 512, "iterations": 12, "kappa": 5}
SCENARIO = ssm.Scenario(ssm.Geometric(5), 0.5, 30, ssm.BernoulliGaussian(0.1))
VIEWS = ["curves", "damping", "iterations", "transfer", "phase", "sweep", "seeds"]


def open_explorer(**values):
    explorer = Explorer(**SMALL_SETTINGS | values)
    explorer.wait()
    return explorer


def get_traces(view):
    return {trace["name"]: trace for trace in view.plots[0].spec["data"]}


def test_summary_reports_known_iteration_count():
    text = open_explorer(kappa=100, iterations=70).view.note.text
    assert "SS-BO-MAMP is within 0.2 dB of the optimum, −34.0 dB, after 50 iterations" in text


@pytest.mark.parametrize(
    ("values", "expected_text"),
    [
        ({"kappa": 100, "iterations": 70, "damping": "none"}, "has stalled"),
        ({"kappa": 1, "delta": 0.19, "snr_db": 50}, "worst fixed point"),
        ({"prior": "bpsk", "delta": 2}, "recovers x exactly"),
        ({"n": 65536, "iterations": 80, "compare": ()}, "lower N or T"),
    ],
)
def test_summary_describes_outcome(values, expected_text):
    assert expected_text in open_explorer(**values).view.note.text


def test_amp_is_predicted_only_for_iid_spectrum():
    explorer = open_explorer(algorithm="amp", compare=())
    assert np.isnan(get_traces(explorer.view)["AMP"]["y"]).all()
    assert all("measured" in plot.heading[1] for plot in explorer.view.plots[1:])
    explorer.set(matrix="iid")
    explorer.wait()
    assert np.isfinite(get_traces(explorer.view)["AMP"]["y"]).all()


def test_standalone_view_keeps_pinned_curves():
    view = CurvesView(Settings(**SMALL_SETTINGS, compare=()))
    view.pin()
    view.set(snr_db=10)
    view.controls.set(x_axis="products")
    view.wait()
    pinned = get_traces(view)["SS-BO-MAMP, pinned"]
    assert pinned["y"] == pytest.approx(ssm.predict(SCENARIO, ssm.MAMP(), 12).mse_db)
    assert pinned["y"][-1] < get_traces(view)["SS-BO-MAMP"]["y"][-1] - 5
    assert pinned["x"][-1] == 34
    view.unpin()
    view.wait()
    assert "SS-BO-MAMP, pinned" not in get_traces(view)


def test_failed_seeds_are_counted_and_hidden_for_other_settings():
    explorer = open_explorer(
        view="seeds", kappa=30, algorithm="amp", compare=("oamp",), seeds=5, seed=3
    )
    explorer.view.run()
    explorer.wait()
    assert explorer.view.note.text.startswith("Finished 5 of 5 seeds.")
    assert "AMP 5 broken, OAMP " in explorer.view.note.text
    runs = [ssm.simulate(explorer.settings.scenario, ssm.OAMP(), 512, 12, s) for s in range(3, 8)]
    median = np.median([run.mse_db for run in runs], axis=0)
    assert get_traces(explorer.view)["OAMP, median"]["y"] == pytest.approx(median)
    explorer.set(kappa=31)
    explorer.wait()
    assert "OAMP, median" not in get_traces(explorer.view)


def test_use_spectrum_applies_spectrum_and_valid_delta():
    explorer, spectrum = open_explorer(view="transfer"), ssm.SingularValues([3, 2, 1, 0.1])
    explorer.use_spectrum(spectrum, 0.4, "A.npy")
    explorer.wait()
    prediction = ssm.predict(ssm.Scenario(spectrum, 0.4, 30, SCENARIO.prior), ssm.OAMP(), 12)
    assert get_traces(explorer.view)["OAMP"]["y"] == pytest.approx(prediction.mse_db)
    explorer.use_spectrum(spectrum, 5.0, "tall.npy")
    assert explorer.header.warning and "not its δ" in explorer.header.status_text


def draw_random_value(field, rng):
    if isinstance(field, Slider):
        return rng.choice([field.low, field.high, field.value])
    options = list(field.options)
    return rng.sample(options, 1) if isinstance(field, Toggles) else rng.choice(options)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("view", ["curves", "damping", "iterations", "transfer"])
def test_extreme_control_values_render_without_error(view):
    explorer, rng = open_explorer(view=view), random.Random(view)
    for _ in range(25):
        values = {name: draw_random_value(field, rng) for name, field in FIELDS.items()}
        explorer.set(**values | {"view": view, "n": 64, "iterations": rng.choice([2, 8])})
        explorer.wait()
        assert explorer.view.error is None, explorer.settings
        assert "nan" not in explorer.view.note.text + str([p.heading for p in explorer.view.plots])


def test_csv_and_npz_exports_match_core():
    explorer, prediction = open_explorer(seed=2), ssm.predict(SCENARIO, ssm.MAMP(), 12)
    run = ssm.simulate(SCENARIO, ssm.OAMP(), 512, 12, seed=2)
    rows = list(csv.DictReader(io.StringIO(explorer.export("csv").decode("utf-8-sig"))))
    arrays = np.load(io.BytesIO(explorer.export("npz")))
    simulated = [float(row["y"]) for row in rows if row["series"] == "OAMP, simulated"]
    cells = [float(row["value"]) for row in rows if row["figure"] == "phi"]
    assert simulated == pytest.approx(run.mse_db, rel=1e-12)
    assert cells == pytest.approx(prediction.cov_phi.ravel(), rel=1e-12)
    assert arrays["mse/SS-BO-MAMP/y"] == pytest.approx(prediction.mse_db, rel=1e-12)
    assert arrays["gamma/predicted/values"] == pytest.approx(prediction.cov_gamma, rel=1e-12)
    assert arrays["format_version"] == int(rows[0]["format_version"]) == 1
    assert Explorer(str(arrays["link"])).settings == explorer.settings


def test_export_raises_after_view_error():
    explorer = open_explorer(view="iterations")
    explorer.set(n=65536, iterations=300)
    explorer.wait()
    assert "lower N or T" in explorer.view.note.text
    with pytest.raises(ValueError, match="no finished figures"):
        explorer.export("csv")
