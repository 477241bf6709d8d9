"""AMP's variants and fixed damping in the explorer."""

import pytest
from ssmamp_widgets import Controls, Explorer, theme
from ssmamp_widgets.explorer import PRESETS, Settings
from ssmamp_widgets.explorer.fields import FIELDS, apply_changes, sync_controls
from ssmamp_widgets.explorer.link import format_query, parse_query
from ssmamp_widgets.explorer.results import Results

import ssmamp_core as ssm
from tests.widgets.test_explorer_scripts import assert_script_matches_page
from tests.widgets.test_explorer_views import get_traces, open_explorer


def test_damping_turns_selected_amp_into_ss_amp():
    explorer = open_explorer(kappa=100, iterations=20, compare=())
    explorer.set(algorithm="amp")
    explorer.wait()
    assert "only for IID matrices. The simulation diverges" in explorer.view.note.text
    explorer.set(damping="mle")
    explorer.wait()
    assert get_traces(explorer.view)["SS-AMP, simulated"]["y"][-1] < -3
    assert parse_query(format_query(explorer.settings)) == (explorer.settings, "")
    explorer.set(damping="none")
    explorer.set(algorithm="mamp")
    assert explorer.settings.algorithms == (ssm.MAMP(),)


def test_ss_amp_preset_converges_with_l_bands():
    results = Results(PRESETS["Damping makes AMP converge"].settings)
    prediction = results.predict(results.settings.algorithms[0])
    assert prediction.iterations_to(results.fixed_points.bayes_optimal_mse)
    assert ssm.lbanded.deviation(prediction.cov_gamma) < 1e-6


@pytest.mark.parametrize("version", ["v=1&", ""])
@pytest.mark.parametrize("damping", ["none", "mle", "nle", "both"])
def test_version_1_link_shows_plain_amp(version, damping):
    link = f"?{version}damping={damping}&length=3&compare=amp,swapped&algorithm="
    settings, warning = parse_query(link + "amp")
    assert (settings.algorithms, warning) == ((ssm.AMP(),), "")
    selected, compared = parse_query(link + "mamp")[0].algorithms[:2]
    assert (selected.damping, compared) == (damping, ssm.AMP())
    assert parse_query(link + "amp&output=clipped")[0].algorithms[0] == selected


def test_amp_keyword_shows_plain_amp():
    assert Explorer(algorithm="amp", n=64, iterations=2).settings.algorithms[0] == ssm.AMP()
    assert Settings(algorithm="amp").algorithms[0] == ssm.AMP()


@pytest.mark.parametrize(
    ("values", "expected", "unused_name"),
    [
        ({"algorithm": "camp"}, ssm.CAMP(), "length"),
        (
            {"algorithm": "camp", "damping": "mle", "length": 3},
            ssm.CAMP("mle", 3),
            "damping_factor",
        ),
        ({"algorithm": "utamp"}, ssm.UTAMP(), "damping"),
        ({"damping_factor": 0.7, "length": 3}, ssm.MAMP(damping_factor=0.7), "length"),
        ({"damping_factor": 0.7, "damping": "none"}, ssm.MAMP("none"), "damping_factor"),
    ],
)
def test_controls_select_algorithm(values, expected, unused_name):
    settings = apply_changes(Settings(compare=("swapped",)), **values)
    assert settings.algorithms[0] == expected
    assert unused_name in settings.unused_names


def test_controls_offer_only_relevant_options():
    controls = Controls(FIELDS["compare"], FIELDS["damping"])
    sync_controls(Settings(), controls)
    assert "camp" not in controls.fields["compare"].options
    sync_controls(Settings(algorithm="amp"), controls)
    assert "camp" in controls.fields["compare"].options
    assert list(controls.fields["damping"].options) == ["none", "mle"]


def test_all_variants_have_distinct_styles_and_export():
    explorer = open_explorer(damping_factor=0.7, iterations=4, compare=FIELDS["compare"].options)
    algorithms = (
        explorer.settings.algorithms[:1] + Settings(compare=explorer.settings.compare).algorithms
    )
    for describe in theme.colour, theme.label:
        assert len(set(map(describe, algorithms))) == len(algorithms)
    assert_script_matches_page(explorer)
    explorer.set(algorithm="utamp", compare=())
    explorer.wait()
    assert "because its steps are not orthogonal" in explorer.view.note.text
