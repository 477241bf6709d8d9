"""The L bands view, and custom algorithms in the explorer."""

import io
from dataclasses import dataclass

import numpy as np
import pytest
from ssmamp_widgets import Explorer, figures, theme
from ssmamp_widgets.figures import Curve

import ssmamp_core as ssm

SCENARIO = ssm.Scenario(ssm.Geometric(20), 0.5, 30, ssm.BernoulliGaussian(0.1))


def open_explorer(**values):
    explorer = Explorer(**{"n": 512} | values)
    explorer.wait()
    return explorer


@pytest.mark.parametrize("covariances", ["predicted", "measured"])
@pytest.mark.parametrize(("damping", "side"), [("mle", "gamma"), ("nle", "phi")])
def test_weights_map_undamped_covariance_to_damped_covariance(damping, side, covariances):
    explorer = open_explorer(view="damping", damping=damping, side=side, covariances=covariances)
    arrays = np.load(io.BytesIO(explorer.export("npz")))
    before, weights, after = (
        np.nan_to_num(arrays[f"{part}/{covariances}/values"]) for part in explorer.view.plot_names
    )
    assert weights.sum(axis=1) == pytest.approx(1)
    assert weights @ before @ weights.T == pytest.approx(after, abs=1e-9)
    assert not np.allclose(before, after, rtol=0.01)
    if covariances == "predicted":
        assert "to 0.000. Each L holds one value" in explorer.view.note.text


@pytest.mark.parametrize(
    ("values", "expected_text"),
    [
        ({"length": 2}, "The result is not L-banded."),
        ({"side": "phi"}, "SS-BO-MAMP does not damp the denoiser"),
        ({"algorithm": "oamp"}, "has nothing to gain"),
        ({"algorithm": "amp", "denoiser": "soft"}, "diverges"),
    ],
)
def test_summary_describes_damping_effect(values, expected_text):
    assert expected_text in open_explorer(view="damping", **values).view.note.text


@dataclass(frozen=True)
class Shifted(ssm.MAMP):
    shift_fraction: float = 0.9

    def messages(self, space):
        message = space.residual()
        while True:
            yield message
            shifted = space.gram(message, shift=self.shift_fraction * space.centre)
            message = space.best(shifted, space.residual())


def test_extra_algorithms_appear_in_menus_with_distinct_colours():
    explorer = open_explorer(extra=[Shifted(), Shifted(shift_fraction=0.5)], iterations=12)

    def get_line_traces():
        explorer.wait()
        get_traces = explorer.view.plots[0].spec["data"]
        return {trace["name"]: trace for trace in get_traces if trace["mode"] == "lines"}

    first, second = sorted(name for name in get_line_traces() if name.startswith("Shifted"))
    colours = {name: line["line"]["color"] for name, line in get_line_traces().items()}
    assert len(set(colours.values())) == len(colours) == 6
    assert get_line_traces()[second]["y"] == pytest.approx(
        ssm.predict(SCENARIO, Shifted(shift_fraction=0.5), 12).mse_db
    )

    explorer.set(algorithm="extra2", compare=())
    assert (
        first not in get_line_traces()
        and get_line_traces()[second]["line"]["color"] == colours[second]
    )
    assert second in explorer.view.plots[1].heading[1]
    assert "damping" in explorer.settings.unused_names
    exec(explorer.export("py"), namespace := {"Shifted": Shifted, "__name__": "view"})
    assert namespace["algorithms"] == [Shifted(shift_fraction=0.5)]


@pytest.mark.parametrize(
    ("extra", "expected_text"),
    [
        ([Shifted], "must be a list of algorithms"),
        (Shifted(), "must be a list of algorithms"),
        ([Shifted(), Shifted()], "are equal"),
        ([Shifted(shift_fraction=[1])], "must be hashable"),
        ([Shifted(shift_fraction=k) for k in range(9)], "at most 8"),
    ],
)
def test_invalid_extra_raises_descriptive_error(extra, expected_text):
    with pytest.raises((TypeError, ValueError), match=expected_text):
        Explorer(extra=extra)


def test_mse_curves_have_distinct_colours():
    algorithms = [
        Shifted(),
        Shifted(shift_fraction=0.5),
        ssm.MAMP(),
        ssm.MAMP("mle", 2),
        ssm.MAMP("mle", 3),
    ]
    algorithms += [ssm.OAMP(), ssm.OAMP("mle"), ssm.OAMP("nle"), ssm.AMP()]
    figure = figures.mse([Curve(algorithm) for algorithm in algorithms])
    colours = {trace.name: trace.line.color for trace in figure.select_traces({"mode": "lines"})}
    assert len(set(colours.values())) == len(algorithms)
    assert (colours["SS-BO-MAMP"], colours["OAMP"]) == (theme.BLUE, theme.ORANGE)
