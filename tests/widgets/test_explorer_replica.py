"""The replica predictions in the transfer chart, the phase map and the sweep."""

import numpy as np
import pytest
from ssmamp_widgets import figures
from ssmamp_widgets.explorer import Settings, compute_phase_map

from tests.widgets.test_explorer_scripts import assert_script_matches_page, reduce_grid_sizes  # noqa: F401
from tests.widgets.test_explorer_views import get_traces, open_explorer


@pytest.mark.parametrize(("delta", "is_hard"), [(0.135, False), (0.17, True)])
def test_transfer_chart_rings_replica_optimum(delta, is_hard):
    explorer = open_explorer(view="transfer", matrix="iid", delta=delta, snr_db=50, iterations=3)
    traces = get_traces(explorer.view)
    stable_mse_db = traces["Stable fixed point"]["customdata"]
    assert len(stable_mse_db) == 2 and "customdata" in traces["Stable fixed point"]["texttemplate"]
    expected = min(stable_mse_db) if is_hard else max(stable_mse_db)
    assert traces["Optimal (replica)"]["customdata"] == [expected]
    assert f"{-expected:.1f} dB}};" in explorer.export("tex").decode()
    assert "replica" in explorer.view.note.text
    assert ("hard phase" in explorer.view.note.text) == is_hard


def test_phase_map_outlines_exactly_the_hard_cells():
    deltas, values = np.array([0.13, 0.17, 0.25]), np.array([20.0, 50.0])
    prediction = compute_phase_map(Settings(matrix="iid", map_axis="snr_db"), deltas, values)
    assert np.argwhere(prediction.is_hard).tolist() == [[1, 1]]
    outline = figures.phase_map.spec(deltas, values, prediction, "SNR")["data"][1]
    corners = np.column_stack([outline["x"], outline["y"]]).round(6)
    corners, counts = np.unique(corners[np.isfinite(outline["x"])], axis=0, return_counts=True)
    assert corners.tolist() == [[0.15, 35], [0.15, 50], [0.21, 35], [0.21, 50]]
    assert (counts == 2).all() and "replica" in outline["name"]


def test_click_on_map_of_previous_axis_is_ignored():
    explorer = open_explorer(view="phase", iterations=3)
    heatmap = explorer.view.plots[0].spec["data"][0]
    explorer.set(map_axis="snr_db")
    for _ in "before the new map is computed", "before the browser has drawn it":
        explorer.view.plots[0]._on_click(heatmap["x"][1], heatmap["y"][2])
        explorer.wait()
        assert (explorer.settings.snr_db, explorer.settings.delta) == (30, 0.5)


@pytest.mark.parametrize("view", ["phase", "curves"])
def test_slow_convergence_suggests_more_iterations(view):
    explorer = open_explorer(view=view, kappa=20, delta=0.31, iterations=20, compare=())
    assert "Raise Iterations, or choose OAMP" in explorer.view.note.text
    explorer.set(delta=1.5, kappa=2)
    explorer.wait()
    assert "Raise Iterations" not in explorer.view.note.text


def test_sweep_shows_mutual_information_of_gaussian_channel():
    explorer = open_explorer(
        view="sweep", sweep_quantity="mutual_information", prior="gaussian", kappa=1, delta=1,
        iterations=2, n=64, compare=(),
    )  # fmt: skip
    line = get_traces(explorer.view)["Mutual information (replica prediction)"]
    assert line["y"] == pytest.approx(np.log2(1 + 10 ** (line["x"] / 10)) / 2, rel=1e-3)
    assert_script_matches_page(explorer)
    explorer.set(output="clipped")
    explorer.wait()
    assert "needs a linear output. This is the MSE." in explorer.view.note.text
