"""Settings, links and presets."""

import re
from dataclasses import fields
from pathlib import Path
from urllib.parse import parse_qsl

import pytest
from ssmamp_widgets.explorer import PRESETS, Settings
from ssmamp_widgets.explorer.fields import FIELDS
from ssmamp_widgets.explorer.link import format_query, parse_query
from ssmamp_widgets.explorer.results import Results

import ssmamp_core as ssm

NON_DEFAULT_SETTINGS = Settings(
    kappa=123.456, snr_db=-7.5, delta=1.37, damping="both", length=4, prior="ternary",
    sparsity=0.033, n=512, iterations=77, seed=41, matrix="iid", denoiser="soft", threshold=0.9,
    assumed_sparsity=0.5, estimate="printed", algorithm="oamp", compare=(), view="phase",
    x_axis="products", covariances="measured", step=70, map_axis="kappa", seeds=50,
    sweep_axis="delta", sweep_quantity="ber",
    colours="bands", side="phi", damping_colours="db", output="clipped", clip_level=0.75, bits=5,
    heatmaps="z", damping_factor=0.7,
)  # fmt: skip


def test_link_round_trips_every_setting():
    assert {field.name for field in fields(Settings)} == {*FIELDS, "file_spectrum", "extra"}
    assert all(getattr(NON_DEFAULT_SETTINGS, name) != getattr(Settings(), name) for name in FIELDS)
    assert parse_query(f"http://localhost:8866/{format_query(NON_DEFAULT_SETTINGS)}") == (
        NON_DEFAULT_SETTINGS,
        "",
    )


def test_only_url_query_is_parsed():
    assert parse_query("http://127.0.0.1:8866/") == (Settings(), "")
    assert parse_query("https://example.org/amp/?kappa=100#top") == (Settings(kappa=100), "")


def test_query_order_is_irrelevant():
    assert parse_query("?step=70&iterations=77")[0] == Settings(step=70, iterations=77)


@pytest.mark.parametrize(
    ("query", "expected_text"),
    [
        ("kappa=abc", "kappa must be a number from 1 to 10000, not 'abc'"),
        ("kappa=nan", "kappa"),
        ("kappa=1e9", "kappa"),
        ("kappa=", "kappa"),
        ("iterations=2.5", "iterations must be an integer"),
        ("n=1000", "n must be one of 64, 128"),
        ("compare=oamp,lasso", "compare must be a subset of"),
        ("kapa=3", "'kapa' is not a setting"),
        ("settings=3", "'settings' is not a setting"),
        ("file_spectrum=1", "not a setting"),
        ("matrix=file", "came from a file"),
    ],
)
def test_invalid_value_warns_and_keeps_default(query, expected_text):
    settings, message = parse_query(f"?v=1&{query}&seed=5&theme=dark")
    assert settings == Settings(seed=5)
    assert expected_text in message


def test_unknown_link_version_falls_back_to_defaults():
    settings, message = parse_query("?v=3&kappa=5")
    assert settings == Settings()
    assert "format '3'" in message


@pytest.mark.parametrize("prior", FIELDS["prior"].options)
def test_priors_have_unit_power(prior):
    assert Settings(prior=prior, sparsity=0.2).scenario.prior.power == pytest.approx(1)


def test_selected_algorithm_is_first_and_unique():
    settings = Settings(damping="nle", length=3, compare=("oamp", "bo-mamp", "swapped"))
    assert settings.algorithms == (ssm.MAMP("nle", 3), ssm.OAMP(), ssm.MAMP("mle", 3))


def load_preset(name_prefix):
    (settings,) = (
        preset.settings for name, preset in PRESETS.items() if name.startswith(name_prefix)
    )
    assert parse_query(format_query(settings)) == (settings, "")
    return Results(settings), settings.algorithms


def count_iterations_to_optimum(name_prefix):
    results, algorithms = load_preset(name_prefix)
    optimal_mse = results.fixed_points.bayes_optimal_mse
    return [results.predict(algorithm).iterations_to(optimal_mse) for algorithm in algorithms]


@pytest.mark.parametrize("figure", ["Figure 4", "Figure 6"])
def test_banded_presets_are_l_banded(figure):
    results, (algorithm,) = load_preset(figure)
    run = results.simulate(algorithm)
    assert max(map(ssm.lbanded.deviation, [run.cov_gamma, run.cov_phi])) < 0.09


@pytest.mark.slow
def test_comparison_presets_converge_in_described_order():
    ss_bo_mamp, *other_counts = count_iterations_to_optimum("Figure 5")
    assert all(ss_bo_mamp < count < ss_bo_mamp + 10 for count in other_counts)
    at_mle, at_nle = count_iterations_to_optimum("Figure 7")
    assert at_mle < at_nle
    krylov, oamp, ss_bo_mamp = count_iterations_to_optimum("Krylov")
    assert oamp < krylov <= ss_bo_mamp / 2


def test_failure_presets_fail_as_described():
    results, (amp, *_) = load_preset("AMP diverges")
    assert results.simulate(amp).status is ssm.Status.diverged
    results, (undamped, _) = load_preset("No damping")
    assert results.predict(undamped).mse_db[-1] == pytest.approx(-2, abs=0.5)
    results, (printed, observed) = load_preset("Small N")
    assert results.simulate(printed).mse_db[-1] > results.simulate(observed).mse_db[-1] + 10


MANUAL = (Path(__file__).parents[2] / "docs/explorer.md").read_text("utf-8")


def test_manual_lists_every_default():
    rows = dict(re.findall(r"^\| `(\w+)` \| `?([\w.,-]+)`? \|", MANUAL, re.MULTILINE))
    assert rows | {"v": "2"} == dict(parse_qsl(format_query(Settings())[1:]))


@pytest.mark.slow
@pytest.mark.parametrize("example", re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL))
def test_manual_examples_draw_curves(example):
    *lines, call = example.strip().splitlines()
    exec("\n".join(lines), namespace := {})
    widget = eval(call, namespace)
    widget.wait()
    markers = getattr(widget, "view", widget).plots[0].spec["data"][-1]
    assert markers["y"][-1] < -30
