"""The Python export: its scripts run, and give the figures of the page."""

import json
from pathlib import Path

import numpy as np
import pytest
from ssmamp_widgets import figures
from ssmamp_widgets.explorer import fields, sweep, theory
from ssmamp_widgets.figures.specs import to_figure, to_spec
from ssmamp_widgets.plot import to_json

import ssmamp_core as ssm
from tests.widgets.test_explorer_views import VIEWS, open_explorer

RELEASED_SCRIPTS = Path(__file__).with_name("released_scripts")


@pytest.fixture(autouse=True)
def reduce_grid_sizes(monkeypatch):
    monkeypatch.setattr(theory, "MAP_SIZE", 4)
    monkeypatch.setattr(theory, "_PREVIEW_SIZE", 2)
    monkeypatch.setattr(theory, "_OUTPUT_PREVIEW_SIZE", 2)
    monkeypatch.setattr(sweep, "POINT_COUNT", 3)


def run_script(source):
    exec(source, namespace := {"__name__": "view"})
    return namespace


def serialize(figure):
    return json.loads(to_json(to_spec(figure)))


def sort_trace_values(all_traces):
    """Return the sorted data of `all_traces`, to compare them regardless of order."""
    arrays = [np.nan_to_num(trace.get("z", trace.get("y"))).ravel() for trace in all_traces]
    return np.sort(np.concatenate(arrays))


def assert_script_matches_page(explorer):
    """Compare every trace and layout property, and return the script's text."""
    source = explorer.export("py").decode()
    caption = fields.format_caption(explorer.settings)
    expected = [figures.captioned(to_figure(plot.spec), caption) for plot in explorer.view.plots]
    assert [*map(serialize, run_script(source)["plots"])] == [*map(serialize, expected)]
    return source


@pytest.mark.parametrize(
    "values",
    [
        {"denoiser": "soft", "compare": ("krylov", "amp"), "covariances": "measured"},
        {"output": "clipped", "heatmaps": "z", "compare": ("oamp", "amp")},
        {"output": "quantised", "heatmaps": "z", "compare": ("oamp",), "sweep_axis": "delta"},
    ],
    ids=["linear", "clipped", "quantised"],
)
@pytest.mark.parametrize("view", VIEWS)
def test_script_reproduces_figures_of_view(view, values):
    explorer = open_explorer(view=view, n=256, iterations=6, step=4, seeds=5, seed=9, **values)
    if view == "seeds":
        explorer.view.run()
    if view == "curves":
        explorer.view.pin()
        explorer.set(prior="positive", delta=1, iterations=7)
    assert assert_script_matches_page(explorer).count("\n") < 110
    assert explorer.export("csv").count(b"\n") > 6


def test_script_reproduces_curves_pinned_at_current_settings():
    explorer = open_explorer(compare=())
    explorer.view.pin()
    assert_script_matches_page(explorer)


@pytest.mark.parametrize("view", ["curves", "damping", "seeds"])
def test_script_reproduces_view_without_results(view):
    explorer = open_explorer(view=view, algorithm="amp", compare=(), n=65536, iterations=100)
    assert "ssm.simulate" not in assert_script_matches_page(explorer)


@pytest.mark.parametrize("view", ["curves", "phase"])
def test_script_contains_file_spectrum(view):
    explorer = open_explorer(compare=())
    explorer.use_spectrum(ssm.SingularValues([3, 2, 1, 0.1]), 0.4, "A.npy")
    explorer.set(view=view)
    assert_script_matches_page(explorer)


def test_editing_script_inputs_changes_results():
    source = open_explorer(compare=()).export("py").decode()
    source = source.replace("iterations = 12", "iterations = 4").replace("seed = 0", "seed = 3")
    namespace = run_script(source.replace("snr_db=30", "snr_db=10"))
    scenario, (curve,) = namespace["scenario"], namespace["curves"]
    assert scenario.snr_db == 10
    assert curve.measured.mse == pytest.approx(ssm.simulate(scenario, ssm.MAMP(), 512, 4, 3).mse)


@pytest.mark.parametrize("view", VIEWS)
def test_script_from_previous_release_reproduces_view(view):
    """The files are exports of these settings by the previous release. Do not regenerate them."""
    output = "clipped" if view in ("curves", "phase") else "linear"
    explorer = open_explorer(
        view=view, n=128, iterations=6, seeds=5, compare=("oamp",), output=output
    )
    if view == "seeds":
        explorer.view.run()
    if view == "curves":
        explorer.view.pin()
        explorer.set(snr_db=20)
    explorer.wait()
    plots = run_script((RELEASED_SCRIPTS / f"{view}.py.txt").read_text("utf-8"))["shown"]
    script_traces = [trace.to_plotly_json() for plot in plots for trace in plot.data]
    page_traces = [trace for plot in explorer.view.plots for trace in plot.spec["data"]]
    assert sort_trace_values(script_traces) == pytest.approx(sort_trace_values(page_traces))
