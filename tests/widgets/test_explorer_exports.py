"""What the exports contain, beyond the plotted curves."""

import csv
import io
import json
import re

import numpy as np
import pytest
from ssmamp_widgets import Explorer
from ssmamp_widgets.plot import to_json

import ssmamp_core as ssm


def read_csv(explorer):
    return list(csv.DictReader(io.StringIO(explorer.export("csv").decode("utf-8-sig"))))


def read_html_view(explorer):
    return json.loads(re.search('id="view".*?>(.*?)</script>', explorer.export("html").decode())[1])


def apply_patch(value, patch):
    if isinstance(patch, list):
        return patch[0]
    for key, child in patch.items():
        index = int(key) if isinstance(value, list) else key
        value[index] = apply_patch(value[index], child)
    return value


def test_csv_counts_iterations_and_outputs_in_integers():
    rows = read_csv(Explorer(view="iterations", n=256, iterations=9, step=7, damping="both"))
    assert all(float(row["x"]).is_integer() for row in rows if row["figure"] != "errors")
    outputs = [float(row["x"]) for row in rows if row["series"] == "denoiser"]
    assert outputs == list(range(8))


@pytest.mark.parametrize(
    "values",
    [
        {"colours": "bands"},
        {"damping": "none", "covariances": "measured", "kappa": 300},
        {"algorithm": "amp", "denoiser": "soft"},
    ],
)
def test_html_animation_contains_every_frame_of_the_page(values):
    explorer = Explorer(view="iterations", n=256, iterations=11, step=4, **values)
    view = read_html_view(explorer)
    run = explorer.view.results.simulate(explorer.settings.algorithms[0])
    assert len(view["patches"]) == run.completed
    frame = view["frame"]
    for step, patch in enumerate(view["patches"], start=1):
        frame = apply_patch(frame, patch)
        explorer.set(step=step)
        explorer.wait()
        assert frame["figures"] == [json.loads(to_json(plot.spec)) for plot in explorer.view.plots]
        assert frame["summary"] == explorer.view.note.text


def test_last_step_explains_where_denoiser_covariance_ends():
    explorer = Explorer(view="iterations", n=256, iterations=7, step=7)
    explorer.wait()
    assert "ends at t = 6: it starts from the first guess" in explorer.view.note.text
    gamma, phi = (plot.spec["layout"]["title"]["subtitle"] for plot in explorer.view.plots[1:3])
    assert "t = 1–7" in gamma["text"] and "t = 0–6" in phi["text"]


@pytest.mark.parametrize(
    ("view", "expected_text"),
    [
        ("iterations", "vertical line: iteration 3"),
        ("sweep", "vertical line: the current setting"),
    ],
)
def test_exports_explain_the_vertical_line(view, expected_text):
    explorer = Explorer(view=view, n=64, iterations=3, compare=())
    for kind in "tex", "html":
        assert expected_text in explorer.export(kind).decode()


def test_cancelled_seeds_export_their_count(monkeypatch):
    explorer = Explorer(view="seeds", n=128, iterations=4, seeds=20, compare=())
    explorer.wait()
    simulate = ssm.simulate

    def cancel_at_fourth_seed(scenario, algorithm, n, iterations, seed, **options):
        if seed == 3:
            explorer.view.cancel()
        return simulate(scenario, algorithm, n, iterations, seed, **options)

    monkeypatch.setattr(ssm, "simulate", cancel_at_fourth_seed)
    explorer.view.run()
    for kind in "tex", "html":
        assert "band of 3 seeds" in explorer.export(kind).decode()
    assert {row["y"] for row in read_csv(explorer) if row["y_axis"] == "Seeds"} == {"3"}
    arrays = np.load(io.BytesIO(explorer.export("npz")))
    assert arrays["mse/SS-BO-MAMP, seed count/y"].tolist() == [3] * 4
