"""The explorer's summaries, headings and exports agree with its numbers."""

import csv
import io
import re

import numpy as np
import pytest
from ssmamp_widgets import Explorer

import ssmamp_core as ssm


def open_explorer(link="", **values):
    explorer = Explorer(link, **{"n": 512} | values)
    explorer.wait()
    return explorer


def get_traces(explorer):
    explorer.wait()
    return {trace["name"]: trace for trace in explorer.view.plots[0].spec["data"]}


def export_csv_rows(explorer):
    return list(csv.DictReader(io.StringIO(explorer.export("csv").decode("utf-8-sig"))))


def run_exported_script(explorer):
    exec(explorer.export("py"), namespace := {"__name__": "view"})
    return namespace["plots"]


@pytest.mark.parametrize(
    ("change", "expected_text"),
    [
        ({"sparsity": 0.2}, "μ = 0.1 (now 0.2)"),
        ({"prior": "bpsk"}, "prior: Sparse Gaussian (now BPSK)"),
        ({"threshold": 2}, "soft threshold: 1.5 (now 2)"),
        ({"n": 256}, "N = 512 (now 256)"),
    ],
)
def test_pin_lists_changed_settings_and_keeps_simulation(change, expected_text):
    explorer = open_explorer(denoiser="soft", compare=(), iterations=8)
    name = explorer.settings.algorithms[0].name
    run = get_traces(explorer)[f"{name}, simulated"]["y"]
    explorer.view.pin()
    explorer.set(**change)
    assert get_traces(explorer)[f"{name}, pinned, simulated"]["y"] == pytest.approx(run)
    assert explorer.view.plots[0].heading[1].endswith(f"pinned at {expected_text}.")
    chart = run_exported_script(explorer)[0]
    assert f"{name}, pinned" in [trace.name for trace in chart.data]
    assert "κ = 20" in chart.layout.title.text and expected_text in chart.layout.title.subtitle.text


def test_heatmap_subtitles_name_algorithm_and_settings():
    explorer = open_explorer(algorithm="krylov", kappa=7, prior="qpsk", iterations=6)
    for plot, figure in zip(
        explorer.view.plots[1:], run_exported_script(explorer)[1:], strict=True
    ):
        assert re.match(r"Krylov MAMP.* at κ = 7", plot.heading[1])
        assert figure.layout.title.subtitle.text.startswith(plot.heading[1])
        assert "prior: QPSK" in figure.layout.title.subtitle.text


def test_progress_text_and_export_wait_for_last_simulation():
    explorer, updates = open_explorer(iterations=6), []
    view = explorer.view
    view.note.observe(lambda change: updates.append((change.new, view.plots[0].spec)), "text")
    explorer.set(seed=1)
    saved = [
        float(row["y"])
        for row in export_csv_rows(explorer)
        if row["series"] == "BO-MAMP, simulated"
    ]
    run = ssm.simulate(explorer.settings.scenario, ssm.MAMP("nle", 3), 512, 6, seed=1)
    assert saved == pytest.approx(run.mse_db)
    assert len(updates) > 1
    for text, chart in updates:
        assert text.endswith("…") or all(np.isfinite(trace["y"]).all() for trace in chart["data"])


def test_diverged_run_is_truncated_at_last_iteration():
    explorer = open_explorer(algorithm="amp", denoiser="soft", compare=())
    run = ssm.simulate(explorer.settings.scenario, explorer.settings.algorithms[0], 512, 30)
    last = np.unique(run.mse).size
    assert last < 30
    assert (
        max(float(row["x"]) for row in export_csv_rows(explorer) if "Bayes" not in row["series"])
        == last
    )
    assert f"stopped after {last} iterations" in explorer.view.note.text
    explorer.set(view="iterations", step=30)
    explorer.wait()
    assert explorer.view.note.text.startswith(f"After iteration {last},")


def test_step_view_shows_current_denoiser_and_exact_recovery():
    explorer = open_explorer(view="iterations", step=5, damping="nle", length=3)
    theory = ssm.predict(explorer.settings.scenario, ssm.MAMP("nle", 3), 30)
    _, gamma, phi, _, _, weights = (plot.spec["data"] for plot in explorer.view.plots)
    assert [np.isfinite(traces[0]["z"][0]).sum() for traces in (gamma, phi)] == [5, 6]
    *_, markers = (trace for trace in weights if trace.get("name") == "denoiser")
    assert markers["y"] == pytest.approx(theory.weights_phi[5, :6])
    explorer.set(prior="bpsk", delta=2, step=30)
    explorer.wait()
    assert "has exact recovery" in explorer.view.note.text


def test_summary_reports_precision_loss():
    explorer = open_explorer(
        "?prior=gaussian&kappa=10000&snr_db=60&delta=1&iterations=100&compare="
    )
    assert ssm.predict(explorer.settings.scenario, ssm.MAMP(), 100).lost_digits
    assert "Rounding errors limit the prediction" in explorer.view.note.text


def test_printed_estimate_is_ignored_where_unsupported():
    link = "?v=1&estimate=printed&compare=swapped&iterations=4"
    assert open_explorer(link).settings.algorithms == (
        ssm.MAMP(covariance="printed"),
        ssm.MAMP("nle"),
    )
    settings = open_explorer(f"{link}&damping=nle").settings
    assert settings.algorithms[0] == ssm.MAMP("nle") and "estimate" in settings.unused_names


@pytest.mark.slow
@pytest.mark.parametrize("map_axis", ["sparsity", "snr_db"])
def test_phase_map_click_selects_settings_of_cell(map_axis):
    explorer = open_explorer(view="phase", map_axis=map_axis)
    heatmap = get_traces(explorer)["final MSE (dB)"]
    steepest = np.argsort(np.abs(np.diff(heatmap["z"])), axis=None)[-6:]
    for row, column in zip(*np.unravel_index(steepest, (60, 59)), strict=True):
        for cell_column in column, column + 1:
            explorer.view.plots[0]._on_click(heatmap["x"][cell_column], heatmap["y"][row])
            reached = ssm.fixed_points(explorer.settings.scenario).reached
            assert ssm.to_db(reached.mse) == pytest.approx(heatmap["z"][row, cell_column], abs=0.01)


def test_phase_map_states_assumptions(monkeypatch):
    monkeypatch.setattr("ssmamp_widgets.explorer.theory.MAP_SIZE", 14)
    explorer, titles = open_explorer(view="transfer", denoiser="soft"), []
    explorer.set(view="phase")
    (plot,) = explorer.view.plots
    explorer.wait()
    plot.observe(lambda change: titles.append(change.new[0]), "heading")
    explorer.set(kappa=3)
    explorer.wait()
    assert ["sketch" in title for title in titles] == [True, False]
    assert "unlimited iterations" in plot.heading[1]
    assert "not the one that you chose" in explorer.view.note.text


def test_transfer_summary_matches_prediction():
    link = "?view=transfer&prior=bpsk&damping=none&kappa=100&delta=0.7&iterations=100&compare="
    explorer = open_explorer(link)
    final_db = ssm.predict(explorer.settings.scenario, ssm.MAMP("none"), 100).mse_db[-1]
    match = re.search(r"damping\) ends with an MSE of (\S+) dB", explorer.view.note.text)
    assert float(match[1].replace("−", "-")) == pytest.approx(final_db, abs=0.05)


@pytest.mark.parametrize(
    "values",
    [
        {"kappa": 1, "delta": 0.19, "snr_db": 50},
        {"prior": "bpsk", "delta": 0.3},
        {"prior": "bpsk", "delta": 1, "snr_db": 15, "kappa": 1},
    ],
)
def test_transfer_chart_shows_every_fixed_point_with_mse(values):
    explorer = open_explorer(view="transfer", iterations=4, **values)
    points, chart = ssm.fixed_points(explorer.settings.scenario).points, explorer.view.plots[0].spec
    markers = [trace for trace in chart["data"] if "text" in trace["mode"]]
    left = chart["layout"]["xaxis"]["range"][0]
    assert sum((trace["x"] >= left).sum() for trace in markers) == len(points)
    hovered = np.concatenate([trace.get("customdata", []) for trace in markers])
    assert sorted(hovered) == pytest.approx(sorted(ssm.to_db([point.mse for point in points])))


def run_seeds(**values):
    explorer = open_explorer(view="seeds", compare=(), seeds=20, **values)
    explorer.view.run()
    explorer.wait()
    counts = re.findall(r"(\d+) (slow|stuck|broken)", explorer.view.note.text)
    return explorer, {kind: int(count) for count, kind in counts}


@pytest.mark.slow
def test_seed_outliers_are_classified_against_prediction():
    explorer, counts = run_seeds(algorithm="oamp", damping="none", delta=0.22, n=256, kappa=1)
    scenario = explorer.settings.scenario
    final_db = [ssm.simulate(scenario, ssm.OAMP(), 256, 30, seed).mse_db[-1] for seed in range(20)]
    predicted_db = ssm.predict(scenario, ssm.OAMP(), 30).mse_db[-1]
    assert sum(counts.values()) == sum(value > predicted_db + 3 for value in final_db) > 5

    _, counts = run_seeds(kappa=20, iterations=14, n=1024)
    assert list(counts) == ["slow"]


def test_seeds_run_survives_view_and_display_changes():
    explorer = open_explorer(view="seeds", seeds=5, iterations=8)
    view = explorer.view
    view.run()
    explorer.set(view="curves")
    explorer.set(x_axis="products", covariances="measured")
    view.wait()
    for values in {"view": "seeds"}, {"kappa": 3}, {"kappa": 20}:
        explorer.set(**values)
        explorer.wait()
        assert ("Finished 5 of 5" in view.note.text) == (explorer.settings.kappa == 20)


def test_soft_threshold_amp_is_compared_with_its_own_level():
    explorer, counts = run_seeds(algorithm="amp", denoiser="soft", kappa=2, n=2048, iterations=30)
    assert sum(counts.values()) <= 2 and "above the expected level" in explorer.view.note.text


def test_finished_seeds_survive_changes_of_comparison_and_seed_count():
    explorer = open_explorer(view="seeds", seeds=5, iterations=4, compare=("oamp", "krylov"))
    explorer.view.run()
    explorer.wait()
    for values, expected_text in [
        ({"compare": ("krylov",)}, "Finished 5 of 5"),
        ({"seeds": 200}, "Showing 5 seeds of the last run. Press Run to simulate 200."),
        ({"seeds": 5, "compare": ("krylov", "bo-mamp")}, "BO-MAMP not simulated"),
    ]:
        explorer.set(**values)
        explorer.wait()
        names = [trace["name"] for trace in explorer.view.plots[0].spec["data"]]
        assert expected_text in explorer.view.note.text
        assert "SS-BO-MAMP, median" in names and "OAMP, median" not in names
