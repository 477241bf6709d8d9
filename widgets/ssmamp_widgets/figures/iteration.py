"""Figures of a single iteration t. Their axes do not depend on t, so they can be animated."""

from statistics import NormalDist

import numpy as np

import ssmamp_core as ssm
from ssmamp_core.arrays import Array
from ssmamp_widgets import theme
from ssmamp_widgets.figures.heatmaps import get_source_label
from ssmamp_widgets.figures.specs import (
    Spec,
    build_axis,
    build_layout,
    build_line_trace,
    build_marker_trace,
    figure,
    round_limits_outward,
)

_MAX_PLOTTED_ENTRIES = 80
_OPEN_CIRCLE = {"color": theme.GREY, "size": 8, "symbol": "circle-open", "line": {"width": 1}}
_BIN_EDGES = np.linspace(-5, 5, 51)


@figure
def weights(trajectory: ssm.Trajectory, t: int, colour: str = theme.BLUE) -> Spec:
    """Plot the damping weights of both steps in one iteration, as stems.

    The denoiser's outputs are numbered from 0, the prior mean. A trajectory has no weights for
    the denoiser of its last iteration.

    Parameters
    ----------
    trajectory : Trajectory
        A state evolution or a simulation.
    t : int
        The iteration, counted from 1.
    colour : str, optional
        The colour of the linear step's weights. The denoiser's are grey.

    Returns
    -------
    plotly.graph_objects.Figure
        The figure. ``weights.spec`` takes the same arguments and returns it as a dict.
    """
    # The denoiser's open circles and thick stems stay visible behind an equal weight.
    sides = [
        ("denoiser", trajectory.weights_phi, 0, theme.GREY, 2.5, _OPEN_CIRCLE),
        ("linear step", trajectory.weights_gamma, 1, colour, 1.2, {"color": colour, "size": 5}),
    ]
    traces = []
    for name, matrix, first_index, side_colour, stem_width, marker in sides:
        row = t - first_index
        y = matrix[row, : row + 1] if row < trajectory.completed else np.full(1, np.nan)
        x = first_index + np.arange(y.size)
        stem_style: Spec = {"legendgroup": name, "showlegend": False, "hoverinfo": "skip"}
        style: Spec = {"legendgroup": name, "marker": marker, "hovertemplate": "%{y:.3g}"}
        traces += [
            build_line_trace(
                *_build_stem_coordinates(x, y), "", side_colour, stem_width, **stem_style
            ),
            build_marker_trace(x, y, name, side_colour, **style),
        ]
    all_weights = np.concatenate([trajectory.weights_gamma, trajectory.weights_phi])
    return {
        "data": traces,
        "layout": build_layout(
            "Damping weights",
            f"{get_source_label(trajectory)} · the mixes of iteration {t}",
            x=build_axis("Undamped output", (-1, trajectory.mse.size + 1), tickformat="d"),
            y=build_axis(
                "Weight",
                round_limits_outward(all_weights.min() - 0.05, all_weights.max() + 0.05, 0.5),
            ),
            showlegend=True,
        ),
    }


@figure
def estimate(run: ssm.Trajectory, t: int, colour: str = theme.BLUE) -> Spec:
    """Plot the real parts of the first 80 entries of the signal and of its estimate.

    Parameters
    ----------
    run : Trajectory
        A simulation made with ``keep_vectors=True``.
    t : int
        The iteration, counted from 1.
    colour : str, optional
        The colour of the estimate.

    Returns
    -------
    plotly.graph_objects.Figure
        The figure. ``estimate.spec`` takes the same arguments and returns it as a dict.

    Raises
    ------
    ValueError
        If ``run`` has no vectors.
    """
    signal, _, estimates = _get_vectors(run)
    true_values, estimated_values = (
        signal[:_MAX_PLOTTED_ENTRIES].real,
        estimates[t - 1, :_MAX_PLOTTED_ENTRIES].real,
    )
    index = np.arange(1, true_values.size + 1)
    y_max = 1.25 * max(float(np.abs(true_values).max()), 1)
    return {
        "data": [
            build_marker_trace(index, true_values, "true x", theme.GREY, marker=_OPEN_CIRCLE),
            build_marker_trace(index, estimated_values, "estimate", colour, 4.5),
        ],
        "layout": build_layout(
            "Estimate and true signal",
            f"the first {true_values.size} of {signal.size} entries",
            x=build_axis("Entry", (-1, true_values.size + 2), tickformat="d"),
            y=build_axis("Real part" if np.iscomplexobj(signal) else "Value", (-y_max, y_max)),
            showlegend=True,
        ),
    }


@figure
def error_histogram(
    run: ssm.Trajectory, t: int, theory: ssm.Trajectory | None = None, colour: str = theme.BLUE
) -> Spec:
    """Plot a histogram of the errors at the denoiser's input against a Gaussian density.

    Parameters
    ----------
    run : Trajectory
        A simulation made with ``keep_vectors=True``. Complex errors contribute their real parts.
    t : int
        The iteration, counted from 1.
    theory : Trajectory, optional
        The state evolution that gives the Gaussian's variance. The default is the variance
        measured in ``run``.
    colour : str, optional
        The colour of the histogram, as ``"#rrggbb"``.

    Returns
    -------
    plotly.graph_objects.Figure
        The figure. ``error_histogram.spec`` takes the same arguments and returns it as a dict.

    Raises
    ------
    ValueError
        If ``run`` has no vectors.
    """
    signal, observations, _ = _get_vectors(run)
    variance = (theory or run).cov_gamma[t - 1, t - 1]
    error_std = np.sqrt(variance / 2 if np.iscomplexobj(signal) else variance)
    counts, _ = np.histogram((observations[t - 1] - signal).real / error_std, _BIN_EDGES)
    bin_widths = np.diff(_BIN_EDGES)
    outline = np.repeat(_BIN_EDGES, 2)[1:-1], np.repeat(counts / bin_widths / signal.size, 2)
    gaussian_density = (
        _BIN_EDGES[:-1] + bin_widths / 2,
        np.diff([NormalDist().cdf(edge) for edge in _BIN_EDGES]) / bin_widths,
    )
    source = "predicted" if theory else "measured"
    out_of_range_fraction = 1 - counts.sum() / signal.size
    out_of_range_note = (
        f" · {out_of_range_fraction:.0%} off the chart" if out_of_range_fraction > 0.01 else ""
    )
    fill: Spec = {"fill": "tozeroy", "fillcolor": theme.to_rgba(colour, 0.3)}
    return {
        "data": [
            build_line_trace(*outline, "simulation", colour, 1, **fill),
            build_line_trace(*gaussian_density, "Gaussian", theme.GREY, 2.5),
        ],
        "layout": build_layout(
            "Errors entering the denoiser",
            f"{source} standard deviation {error_std:.3g}{out_of_range_note}",
            x=build_axis(f"Error, in {source} standard deviations", (-5, 5)),
            y=build_axis("Density", (0, 0.55)),
            showlegend=True,
        ),
    }


def _build_stem_coordinates(x: Array, y: Array) -> tuple[Array, Array]:
    """Return one polyline of vertical segments from 0 to each of `y`, separated by NaN."""
    return np.repeat(x, 3), np.outer(y, [0, 1, np.nan]).ravel()


def _get_vectors(run: ssm.Trajectory) -> tuple[Array, Array, Array]:
    """Return the signal, the denoiser inputs and the estimates of `run`."""
    if run.signal is None or run.observations is None or run.estimates is None:
        raise ValueError("run has no vectors: create it with simulate(..., keep_vectors=True)")
    return run.signal, run.observations, run.estimates
