"""The explorer with a clipped or quantised output channel, without a browser."""

import io
from dataclasses import replace

import numpy as np
import pytest
from ssmamp_widgets import Explorer, figures
from ssmamp_widgets.explorer import PRESETS, Settings, fields, sweep, theory
from ssmamp_widgets.explorer.link import parse_query
from ssmamp_widgets.explorer.results import Results

import ssmamp_core as ssm
from tests.widgets.test_explorer_views import (
    SCENARIO,
    VIEWS,
    get_traces,
    open_explorer,
)

ONE_BIT = {"output": "quantised", "bits": 1}
ONE_BIT_SCENARIO = replace(SCENARIO, output=ssm.Quantiser([0.0]))


@pytest.fixture(autouse=True)
def reduce_grid_sizes(monkeypatch):
    monkeypatch.setattr(theory, "MAP_SIZE", 8)
    monkeypatch.setattr(theory, "_OUTPUT_SNR_SIZE", 8)
    monkeypatch.setattr(sweep, "POINT_COUNT", 3)


def set_and_wait(explorer, **values):
    explorer.set(**values)
    explorer.wait()
    assert explorer.view.error is None
    return explorer.view


def test_link_without_output_defaults_to_linear():
    settings, warning_message = parse_query("?v=1&kappa=5&algorithm=amp&estimate=printed")
    assert (settings.scenario, settings.algorithms[0], warning_message) == (SCENARIO, ssm.AMP(), "")
    assert settings.unsupported_options == []


@pytest.mark.parametrize(("prior", "delta"), [("sparse", 0.5), ("qpsk", 2)])
def test_clip_level_is_relative_to_rms_of_each_component(prior, delta):
    scenario = Settings(output="clipped", clip_level=1, prior=prior, delta=delta).scenario
    instance = ssm.draw(scenario, 32768)
    components = instance.operator.forward(instance.x).view(float)
    assert np.mean(np.abs(components) > scenario.output.level) == pytest.approx(0.317, abs=0.02)


def test_curves_and_heatmaps_match_core_with_output_labels():
    explorer = open_explorer(**ONE_BIT, heatmaps="z")
    arrays = np.load(io.BytesIO(explorer.export("npz")))
    predicted = ssm.predict(ONE_BIT_SCENARIO, ssm.MAMP(), 12)
    assert arrays["mse/GVAMP/y"] == pytest.approx(
        ssm.predict(ONE_BIT_SCENARIO, ssm.OAMP(), 12).mse_db
    )
    assert arrays["p/predicted/values"] == pytest.approx(predicted.cov_p)
    assert arrays["n/predicted/values"] == pytest.approx(predicted.cov_n)
    assert "1 bit" in explorer.view.plots[0].heading[0]
    assert "output: Quantised · bits: 1" in fields.format_caption(explorer.settings).replace(
        "<br>", " · "
    )
    assert "V<sup>γ</sup>" in set_and_wait(explorer, output="linear").plots[1].heading[0]
    assert "OAMP" in get_traces(explorer.view)


@pytest.mark.parametrize("view", VIEWS)
def test_views_omit_linear_only_claims(view):
    explorer = open_explorer(**ONE_BIT, view=view)
    texts = [explorer.view.note.text, explorer.header.status_text, *get_traces(explorer.view)]
    page_text = " ".join([*texts, *(plot.heading[0] for plot in explorer.view.plots)])
    assert [claim for claim in ("optim", "OAMP", "Ax + n") if claim in page_text] == []


def test_unsupported_algorithms_are_disabled_until_output_is_linear():
    explorer = open_explorer(algorithm="amp", compare=("oamp", "amp"), estimate="printed")
    set_and_wait(explorer, output="clipped")
    assert explorer.settings.algorithms == (ssm.MAMP(), ssm.OAMP())
    assert {"algorithm=amp", "compare=amp"} <= set(explorer.settings.unsupported_options)
    assert "estimate" in explorer.settings.unused_names
    assert explorer.header.warning and "Memory AMP runs instead" in explorer.header.status_text
    assert "algorithm: Memory AMP" in fields.format_caption(explorer.settings)

    set_and_wait(explorer, algorithm="oamp", denoiser="soft")
    assert "NLE damping with optimal weights, or MAMP" in explorer.header.status_text
    assert "since GVAMP" in explorer.header.status_text
    assert set_and_wait(explorer, damping="nle").note.text.startswith(
        "In theory, GVAMP (NLE damping"
    )
    assert not explorer.header.warning
    assert "AMP (" in " ".join(get_traces(set_and_wait(explorer, output="linear")))
    assert explorer.settings.unsupported_options == []


def test_pinned_curves_keep_their_output_channel():
    explorer = open_explorer(compare=("oamp",))
    explorer.view.pin()
    view = set_and_wait(explorer, **ONE_BIT)
    assert {"OAMP, pinned", "GVAMP", "Fixed point"} <= get_traces(view).keys()
    assert "output: Linear (now Quantised)" in view.plots[0].heading[1]


@pytest.mark.slow
@pytest.mark.parametrize("axis", ["sparsity", "snr_db"])
def test_phase_map_cell_matches_fixed_point(axis):
    explorer = open_explorer(output="quantised", bits=2, view="phase", map_axis=axis)
    for bits in 2, 3:
        heatmap = set_and_wait(explorer, bits=bits).plots[0].spec["data"][0]
        cell_settings = replace(explorer.settings, delta=heatmap["x"][3], **{axis: heatmap["y"][2]})
        reached = ssm.fixed_points(cell_settings.scenario).reached.mse
        assert heatmap["z"][2, 3] == pytest.approx(ssm.to_db(reached), abs=0.05)


def test_one_bit_preset_has_l_banded_output_covariances():
    settings = PRESETS["One bit for each measurement"].settings
    predicted = Results(settings).predict(settings.algorithms[0])
    assert settings.sides == ("p", "n")
    assert max(map(ssm.lbanded.deviation, [predicted.cov_p, predicted.cov_n])) < 1e-6
    assert predicted.mse_db[-1] == pytest.approx(-17.12, abs=0.05)


def test_nonlinear_output_lowers_simulation_size_limit():
    explorer = Explorer(n=65536, iterations=31, compare=(), **ONE_BIT)
    assert "2,000,000: lower N or T" in set_and_wait(explorer).note.text


def test_output_covariance_requires_nonlinear_output():
    with pytest.raises(ValueError, match="non-linear output"):
        figures.covariance(ssm.predict(SCENARIO, ssm.OAMP(), 2), "p")
