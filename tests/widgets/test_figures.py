"""The figure functions, checked against the core's results."""

import numpy as np
import plotly.graph_objects as go
import pytest
from ssmamp_widgets import figures, theme
from ssmamp_widgets.figures import Curve

import ssmamp_core as ssm

SCENARIO = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))
MULTIPLE_FIXED_POINTS = ssm.Scenario(ssm.Geometric(1), 0.19, 50, ssm.BernoulliGaussian(0.1))


@pytest.fixture(scope="module")
def curve():
    prediction = ssm.predict(SCENARIO, ssm.MAMP(), 16)
    run = ssm.simulate(SCENARIO, ssm.MAMP(), 16384, 16, keep_vectors=True)
    return Curve(ssm.MAMP(), prediction, run)


def get_trace(figure, name):
    assert isinstance(figure, go.Figure)
    (trace,) = figure.select_traces({"name": name})
    return trace


def test_mse_plots_prediction_as_line_and_simulation_as_markers(curve):
    figure = figures.mse([curve], x_axis="products")
    line, markers = get_trace(figure, "SS-BO-MAMP"), get_trace(figure, "SS-BO-MAMP, simulated")
    assert (line.mode, markers.mode) == ("lines", "markers")
    assert line.y == pytest.approx(10 * np.log10(curve.predicted.mse))
    assert markers.y == pytest.approx(10 * np.log10(curve.measured.mse))
    assert line.x.tolist() == curve.predicted.products.tolist()


@pytest.mark.parametrize(
    ("scenario", "is_optimal"), [(SCENARIO, True), (MULTIPLE_FIXED_POINTS, False)]
)
def test_fixed_point_is_labelled_optimal_only_if_unique(scenario, is_optimal):
    (reference_line,) = figures.mse([], ssm.fixed_points(scenario)).data
    assert ("Bayes-optimal" in reference_line.name) == is_optimal


def test_ensemble_band_spans_10th_to_90th_percentile():
    mse = np.outer(np.arange(11) + 1, [1, 0.1])
    ensemble = ssm.Ensemble(tuple(range(11)), mse, np.zeros(11, bool))
    figure = figures.mse([Curve(ssm.OAMP(), ensemble=ensemble)])
    assert 10 ** (get_trace(figure, "OAMP, 10 to 90 %").y / 10) == pytest.approx([2, 0.2, 1, 10])
    assert 10 ** (get_trace(figure, "OAMP, median").y / 10) == pytest.approx([6, 0.6])


def test_covariance_names_source_and_respects_max_rows(curve):
    assert "predicted" in figures.covariance(curve.predicted, "phi").layout.title.subtitle.text
    figure = figures.covariance(curve.measured, "gamma", max_rows=5)
    leading_block = curve.measured.cov_gamma[:5, :5]
    assert f"{ssm.lbanded.deviation(leading_block):.3f}" in figure.layout.title.subtitle.text
    assert get_trace(figure, "measured").z[:5, :5] == pytest.approx(10 * np.log10(leading_block))
    assert np.isfinite(get_trace(figure, "measured").z).sum() == 25


def test_negative_entry_is_drawn_with_overlay():
    heatmap, overlay = figures.matrix([[1, -0.01], [-0.01, 0.1]], "V").data
    assert heatmap.z == pytest.approx(np.array([[0, -20], [-20, -10]]))
    assert heatmap.customdata[0, 1] == -0.01
    assert overlay.z.tolist() == [[0, 1], [1, 0]]


def test_oamp_staircase_alternates_between_transfer_curves():
    oamp = Curve(ssm.OAMP(), ssm.predict(SCENARIO, ssm.OAMP(), 20))
    figure = figures.transfer(SCENARIO, [oamp])
    staircase, fixed_point = get_trace(figure, "OAMP"), get_trace(figure, "Stable fixed point")
    linear, denoiser = (
        get_trace(figure, "Best linear step (LMMSE)"),
        get_trace(figure, "Best denoiser"),
    )
    assert np.interp(staircase.x[::2], linear.x, linear.y) == pytest.approx(
        staircase.y[::2], abs=0.02
    )
    corners = np.interp(staircase.y[1::2], denoiser.y, denoiser.x)
    assert corners == pytest.approx(staircase.x[1::2], abs=0.02)
    assert (staircase.x[-1], staircase.y[-1]) == pytest.approx(
        (fixed_point.x[0], fixed_point.y[0]), abs=0.02
    )


def test_error_histogram_matches_gaussian_density(curve):
    figure = figures.error_histogram(curve.measured, 16, curve.predicted)
    histogram, gaussian = get_trace(figure, "simulation"), get_trace(figure, "Gaussian")
    assert gaussian.y == pytest.approx(np.exp(-(gaussian.x**2) / 2) / np.sqrt(2 * np.pi), abs=1e-3)
    assert histogram.y[::2] == pytest.approx(gaussian.y, abs=0.04)


def test_weights_sum_to_one_and_estimate_error_decreases(curve):
    assert get_trace(figures.weights(curve.predicted, 9), "linear step").y.sum() == pytest.approx(1)
    early, late = (figures.estimate(curve.measured, t) for t in (1, 16))
    error_stds = [
        np.std(get_trace(figure, "estimate").y - get_trace(figure, "true x").y)
        for figure in (early, late)
    ]
    assert error_stds[1] < 0.05 < error_stds[0]


def test_estimate_requires_kept_vectors(curve):
    with pytest.raises(ValueError, match="keep_vectors"):
        figures.estimate(curve.predicted, 1)


def test_algorithm_variants_have_distinct_colours_and_labels():
    variants = [(), ("none",), ("nle", 3), ("nle",), ("mle", 2), ("both",)]
    algorithms = [ssm.AMP(), ssm.OAMP(), ssm.KrylovMAMP(), ssm.MAMP(covariance="printed")]
    algorithms += [ssm.MAMP(*variant) for variant in variants]
    for describe in theme.colour, theme.label:
        assert len(set(map(describe, algorithms))) == len(algorithms)


def test_curve_accepts_mse_arrays():
    figure = figures.mse([Curve(ssm.OAMP(), [1, 0.1, 0.01], measured=np.array([1, 0.001]))])
    assert get_trace(figure, "OAMP").y == pytest.approx([0, -10, -20])
    markers = get_trace(figure, "OAMP, simulated")
    assert (markers.x.tolist(), markers.y.tolist()) == ([1, 2], [0, -30])
    with pytest.raises(ValueError, match="no matvec counts"):
        figures.mse([Curve(ssm.OAMP(), measured=np.ones(3))], x_axis="products")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("measured", np.array([-3.0, -10.0])),
        ("measured", np.ones((2, 3))),
        ("predicted", "text"),
        ("predicted", []),
        ("ensemble", np.ones((2, 3))),
    ],
)
def test_invalid_curve_result_raises_descriptive_error(name, value):
    with pytest.raises((TypeError, ValueError), match=f"^{name} must be"):
        Curve(ssm.OAMP(), **{name: value})


@pytest.mark.parametrize("iterations", [2, 3, 4])
def test_short_integer_axes_have_unit_ticks(iterations):
    prediction = ssm.predict(SCENARIO, ssm.MAMP(), iterations)
    sweep = ssm.sweep(SCENARIO, ssm.OAMP(), "snr_db", range(iterations), progress=False)
    for figure in (
        figures.mse([Curve(ssm.MAMP(), prediction)]),
        figures.weights(prediction, 1),
        figures.covariance(prediction, "phi"),
        figures.sweep(sweep),
    ):
        assert figure.layout.xaxis.dtick == 1
        assert "xtick distance=1," in figures.to_pgfplots(figure)
