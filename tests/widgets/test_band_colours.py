"""The By band colour scale, and the L bands view's verdict on a measured covariance."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from plotly.colors import hex_to_rgb
from ssmamp_widgets import Explorer, figures

import ssmamp_core as ssm

SCENARIO = ssm.Scenario(ssm.Geometric(30), 0.6, 28, ssm.BernoulliGaussian(0.1))

# Machado, Oliveira and Fernandes (2009), severity 1. They act on linear RGB.
COLOUR_VISION = {
    "normal": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


def get_colours(figure):
    """Return the RGB colour of each cell, with shape (T, T, 3)."""
    (heatmap,) = figure.data
    positions, colours = zip(*heatmap.colorscale, strict=True)
    fractions = (heatmap.z - heatmap.zmin) / (heatmap.zmax - heatmap.zmin)
    channels = np.transpose([*map(hex_to_rgb, colours)])
    return np.stack([np.interp(fractions, positions, channel) for channel in channels], axis=-1)


def is_blue(colours):
    return colours[..., 2] > colours[..., 0]


def get_stated_tolerance(figure):
    return float(figure.data[0].colorbar.ticktext[1].split("±")[1])


def compute_departures(covariance):
    return np.array(
        [
            [
                (entry - covariance[max(i, j), max(i, j)])
                / np.sqrt(covariance[i, i] * covariance[j, j])
                for j, entry in enumerate(row)
            ]
            for i, row in enumerate(covariance)
        ]
    )


def convert_to_lab(colours, vision):
    linear = ((colours / 255) ** 2.2 @ np.transpose(vision)).clip(0, 1)
    to_xyz = [[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]]  # White is 1.
    x, y, z = np.cbrt(to_xyz @ linear.T)
    return np.transpose([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("algorithm", [ssm.MAMP("none"), ssm.MAMP("mle", 2), ssm.MAMP()])
@pytest.mark.parametrize("is_measured", [False, True])
@pytest.mark.parametrize("part", ["before", "after"])
def test_entry_is_blue_only_within_stated_tolerance(algorithm, is_measured, part):
    trajectory = (
        ssm.simulate(SCENARIO, algorithm, 4096, 17, seed=3)
        if is_measured
        else ssm.predict(SCENARIO, algorithm, 17)
    )
    figure = figures.damping(trajectory, "gamma", part)
    departures = compute_departures(
        trajectory.cov_gamma if part == "after" else trajectory.undamped_cov_gamma
    )
    is_on_band = np.abs(departures) <= get_stated_tolerance(figure)
    assert (is_blue(get_colours(figure)) == is_on_band).all()
    order = np.argsort(departures[~is_on_band])
    assert (np.diff(figure.data[0].z[~is_on_band][order]) > -1e-9).all()


@pytest.mark.parametrize("iterations", [2, 48, 75])
def test_each_band_has_one_colour_that_differs_from_the_next(iterations):
    prediction = ssm.predict(SCENARIO, ssm.OAMP(), iterations)
    colours = get_colours(figures.covariance(prediction, "gamma", colours="bands"))
    stripes = colours[0]
    assert (colours == stripes[np.indices(colours.shape[:2]).max(axis=0)]).all()
    assert np.abs(np.diff(stripes, axis=0)).max(axis=1).min() > 15


@pytest.mark.parametrize("sparsity", [0.03, 0.1, 0.3])
@pytest.mark.parametrize(("damping", "side"), [("mle", "gamma"), ("nle", "phi")])
def test_sampling_noise_does_not_break_measured_bands(sparsity, damping, side):
    scenario = replace(SCENARIO, prior=ssm.BernoulliGaussian(sparsity))
    runs = [ssm.simulate(scenario, ssm.MAMP(damping), 8192, 32, seed) for seed in (40, 41, 42)]
    colours = [get_colours(figures.covariance(run, side, colours="bands")) for run in runs]
    assert is_blue(np.array(colours)).mean() > 0.99


@pytest.mark.parametrize("vision", COLOUR_VISION)
def test_colour_blind_readers_can_tell_on_band_above_and_below_apart(vision):
    size = 41
    departures = np.zeros((size, size))
    departures[0, 1:] = np.geomspace(0.0011, 1, size - 1)
    departures[1:, 0] = -departures[0, 1:]
    prediction = replace(ssm.predict(SCENARIO, ssm.OAMP(), size), cov_gamma=1 + departures)
    colours = get_colours(figures.covariance(prediction, "gamma", colours="bands"))
    groups = [
        convert_to_lab(group, COLOUR_VISION[vision])
        for group in (colours[1, 1:], colours[0, 1:], colours[1:, 0])
    ]
    for first, second in combinations(groups, 2):
        assert np.linalg.norm(first[:, None] - second, axis=-1).min() > 20


@pytest.mark.parametrize(
    ("values", "expected_texts"),
    [
        ({}, ["is L-banded within sampling noise"]),
        ({"damping": "none"}, ["is not L-banded"]),
        ({"algorithm": "amp", "denoiser": "soft", "n": 512}, ["diverges", "is not L-banded"]),
        ({"algorithm": "amp", "n": 2048}, ["is not L-banded"]),
        ({"n": 512}, ["N = 512 is too small to tell"]),
        ({"length": 5}, ["N = 8192 is too small to tell", "predicted deviation"]),
    ],
)
def test_measured_covariance_gets_verdict(values, expected_texts):
    values = {"n": 8192, "iterations": 20, "seed": 2} | values
    explorer = Explorer(view="damping", covariances="measured", **values)
    explorer.wait()
    for text in expected_texts:
        assert text in explorer.view.note.text
    axis_title = explorer.view.plots[2].spec["layout"]["xaxis"]["title"]["text"]
    assert ("N too small" in axis_title) == ("N = 512 is too small" in explorer.view.note.text)
