"""Figures of the lessons: plain functions from results to plotly figures."""

from collections.abc import Mapping, Sequence

import numpy as np

import ssmamp_core as ssm
from ssmamp_core.arrays import Array
from ssmamp_widgets import theme
from ssmamp_widgets.figures import (
    Spec,
    build_axis,
    build_layout,
    build_line_trace,
    build_marker_trace,
    figure,
    matrix,
)
from ssmamp_widgets.lessons.experiments import compute_step_sizes

_NO_LEGEND_OR_HOVER: Spec = {"showlegend": False, "hoverinfo": "skip"}


@figure
def plot_gains(
    filters: Mapping[ssm.Algorithm, tuple[Array, Array]], title: str, max_gain: float
) -> Spec:
    """Plot the gain of each algorithm's linear step against the singular directions of A.

    Parameters
    ----------
    filters : mapping of Algorithm to (ndarray, ndarray)
        Each algorithm's eigenvalues and gains, from ``experiments.compute_filter_gains``.
    title : str
        The figure's title.
    max_gain : float
        The upper limit of the y-axis.

    Returns
    -------
    plotly.graph_objects.Figure
        One line per algorithm.
    """
    traces = [
        build_line_trace(
            np.linspace(0, 100, gain.size),
            gain,
            theme.label(algorithm),
            theme.colour(algorithm),
            2.5,
            customdata=eigenvalues,
            hovertemplate="gain %{y:.3g} at eigenvalue %{customdata:.3g}",
        )
        for algorithm, (eigenvalues, gain) in filters.items()
    ]
    tick_style = {"tickvals": [7, 93], "ticktext": ["strongest", "weakest"], "ticks": ""}
    x = build_axis("Singular directions of A", (0, 100), showgrid=False, **tick_style)
    subtitle = "how strongly the linear step corrects each direction"
    return {
        "data": traces,
        "layout": build_layout(title, subtitle, x=x, y=build_axis("Gain", (0, max_gain))),
    }


@figure
def plot_denoiser(prior: ssm.Prior, noise_variance: float) -> Spec:
    """Plot the scalar MMSE denoiser (the posterior mean) and the identity.

    Parameters
    ----------
    prior : Prior
        The prior of one entry of x.
    noise_variance : float
        The variance of the Gaussian noise in the denoiser's input.

    Returns
    -------
    plotly.graph_objects.Figure
        The denoiser's output against its input.
    """
    r = np.linspace(-6, 6, 241)
    traces = [
        build_line_trace(r, r, "no denoising", theme.GREY, 1.5, "dash"),
        build_line_trace(r, prior.posterior(r, noise_variance)[0], "posterior mean", theme.BLUE, 3),
    ]
    x, y = build_axis("Noisy entry r", (-6, 6)), build_axis("Estimate of that entry of x", (-6, 6))
    return {"data": traces, "layout": build_layout("The denoiser", "one entry at a time", x=x, y=y)}


@figure
def plot_denoised_sample(signal: Array, noisy: Array, estimate: Array) -> Spec:
    """Plot the entries of a signal before and after denoising.

    Parameters
    ----------
    signal, noisy, estimate : ndarray
        The true signal, the denoiser's input and its output, of equal length.

    Returns
    -------
    plotly.graph_objects.Figure
        The three vectors against the entry's index.
    """
    index = np.arange(1, signal.size + 1)
    open_marker = {"color": theme.ORANGE, "size": 9, "symbol": "circle-open"}
    traces = [
        build_marker_trace(index, noisy, "noisy r", theme.GREY, 4),
        build_marker_trace(index, signal, "true x", theme.ORANGE, marker=open_marker),
        build_marker_trace(index, estimate, "estimate", theme.BLUE, 5),
    ]
    x, y = build_axis("Entry", (0, signal.size + 1)), build_axis("Value", (-8, 8))
    subtitle = f"the first {signal.size} entries of a sparse signal"
    return {"data": traces, "layout": build_layout("Denoising a sample", subtitle, x=x, y=y)}


@figure
def plot_successive_errors(run: ssm.Trajectory, algorithm: ssm.Algorithm, t: int) -> Spec:
    """Plot the errors of the denoiser's input at iteration t + 1 against those at t.

    Parameters
    ----------
    run : Trajectory
        A simulation with ``keep_vectors=True``.
    algorithm : Algorithm
        Determines the title and the colour.
    t : int
        The iteration, counted from 1.

    Returns
    -------
    plotly.graph_objects.Figure
        A scatter plot of the first 800 entries.
    """
    assert run.observations is not None
    errors = run.observations[t - 1 : t + 1] - run.signal
    errors /= errors[0].std()
    correlation = f"{np.corrcoef(errors)[0, 1]:+.2f}".replace("-", "−")
    variance_ratio = errors[1].var() / errors[0].var()
    colour = theme.to_rgba(theme.colour(algorithm), 0.5)
    axis_style: Spec = {"zeroline": True, "zerolinecolor": theme.GREY, "constrain": "domain"}
    return {
        "data": [
            build_marker_trace(
                errors[0, :800], errors[1, :800], "", colour, 4, **_NO_LEGEND_OR_HOVER
            )
        ],
        "layout": build_layout(
            theme.label(algorithm),
            f"correlation <b>{correlation}</b> · error variance × <b>{variance_ratio:.2f}</b>",
            x=build_axis(f"Error in iteration {t}, scaled to variance 1", (-5, 5), **axis_style),
            y=build_axis(
                f"Error in iteration {t + 1}, on that scale", (-5, 5), scaleanchor="x", **axis_style
            ),
        ),
    }


@figure
def plot_annotated_matrix(
    values: Array, title: str, subtitle: str, colour_limit: float, bands: bool = True
) -> Spec:
    """Plot a small matrix as a heatmap annotated with its entries.

    Parameters
    ----------
    values : ndarray
        The matrix.
    title, subtitle : str
        The figure's title and subtitle.
    colour_limit : float
        The colour scale runs from ``-colour_limit`` to ``colour_limit``.
    bands : bool, default True
        Whether to outline the L bands.

    Returns
    -------
    plotly.graph_objects.Figure
        The heatmap.
    """
    limits = -colour_limit, colour_limit
    spec = matrix.spec(np.nan_to_num(values), title, subtitle, "signed", limits, bands, "Estimate")
    spec["data"][0] |= {"texttemplate": "%{z:.3~g}", "showscale": False, "xgap": 2, "ygap": 2}
    spec["data"][0] |= {"z": values, "textfont": {"size": 13}}
    return spec


@figure
def plot_variance_contours(covariance: Array, weights: Array) -> Spec:
    """Plot the error variance of an affine combination of three estimates against its weights.

    Parameters
    ----------
    covariance : ndarray of shape (3, 3)
        The error covariance of the estimates.
    weights : ndarray of shape (3,)
        The weights to mark. They sum to 1.

    Returns
    -------
    plotly.graph_objects.Figure
        Contours over the first two weights.
    """
    grid = np.linspace(-1, 1, 41)
    first, second = np.meshgrid(grid, grid)
    weight_grid = np.stack([first, second, 1 - first - second], axis=-1).reshape(-1, 3)
    variances = np.array(
        [ssm.lbanded.damped_covariance(covariance, row[None]) for row in weight_grid]
    )
    contours = {
        "type": "contour",
        "x": grid,
        "y": grid,
        "z": variances.reshape(first.shape),
        "colorscale": [[0, theme.BLUE], [1, theme.GREY]],
        "contours": {"start": 2.5, "end": 10.5, "size": 2, "showlabels": True, "coloring": "lines"},
        "line": {"width": 1.5},
        "showscale": False,
        "hovertemplate": "variance %{z:.2f}<extra></extra>",
    }
    return {
        "data": [
            contours,
            build_marker_trace(weights[:1], weights[1:2], "", theme.RED, 12, **_NO_LEGEND_OR_HOVER),
        ],
        "layout": build_layout(
            "The variance of s₃",
            "contours over all weights · the dot marks your weights",
            x=build_axis("Weight of z₁", (-1, 1)),
            y=build_axis("Weight of z₂", (-1, 1)),
        ),
    }


@figure
def plot_damping_lengths(
    lengths: Sequence[str], counts: Mapping[str, Sequence[int | None]]
) -> Spec:
    """Plot the iterations to convergence against the damping length.

    Parameters
    ----------
    lengths : sequence of str
        The label of each damping length.
    counts : mapping of str to sequence of int or None
        The iteration counts for the damping modes "mle" and "nle". None means not converged.

    Returns
    -------
    plotly.graph_objects.Figure
        A grouped bar chart.
    """
    mode_styles = {
        "mle": ("damping the linear step", theme.BLUE),
        "nle": ("damping the denoiser", theme.GREEN),
    }
    bars = [
        {"type": "bar", "x": lengths, "y": counts[mode], "name": name, "marker": {"color": colour}}
        | {"texttemplate": "%{y}", "textposition": "outside", "cliponaxis": False}
        for mode, (name, colour) in mode_styles.items()
    ]
    max_count = max(count or 1 for mode_counts in counts.values() for count in mode_counts)
    return {
        "data": bars,
        "layout": build_layout(
            "Iterations to come within 0.2 dB of the fixed point",
            "state evolution",
            x=build_axis("Damping length L", type="category"),
            y=build_axis("Iterations", (0, 1.15 * max_count)),
        ),
    }


@figure
def runs(ensemble: ssm.Ensemble, title: str) -> Spec:
    """Plot the MSE of every run of an ensemble, with the failed runs in red.

    Parameters
    ----------
    ensemble : Ensemble
        The result of ``monte_carlo``.
    title : str
        The figure's title.

    Returns
    -------
    plotly.graph_objects.Figure
        The MSE in dB against the iteration.
    """
    run_count, iterations = ensemble.mse.shape
    # A NaN after each run breaks the line, so one trace contains any number of runs.
    padded_mse_db = np.pad(ssm.to_db(ensemble.mse), ((0, 0), (0, 1)), constant_values=np.nan)
    t = np.tile(np.arange(1, iterations + 2), run_count)
    groups = ("succeeded", ~ensemble.failed, theme.BLUE), ("failed", ensemble.failed, theme.RED)
    traces = [
        build_line_trace(
            t, np.where(mask[:, None], padded_mse_db, np.nan).ravel(), name, colour, 1.5
        )
        for name, mask, colour in groups
    ]
    return {
        "data": traces,
        "layout": build_layout(
            title,
            f"simulated · <b>{ensemble.failures} of {run_count}</b> failed",
            x=build_axis("Iteration t", (0, iterations), tickformat="d"),
            y=build_axis("MSE (dB)", (-45, 25)),
        ),
    }


@figure
def plot_step_sizes(run: ssm.Trajectory) -> Spec:
    """Plot each iteration's squared step size, and the value that an L-banded covariance implies.

    Parameters
    ----------
    run : Trajectory
        A simulation of SS-BO-MAMP.

    Returns
    -------
    plotly.graph_objects.Figure
        Both values, as percentages of the error variance, against the iteration.
    """
    actual, implied = (100 * fraction for fraction in compute_step_sizes(run.cov_phi))
    t = np.arange(1, actual.size + 1)
    traces = [
        build_line_trace(
            t, actual, "actual: ‖x<sub>t+1</sub> − x<sub>t</sub>‖² / N", theme.BLUE, 2.5
        ),
        build_line_trace(
            t, implied, "by the band: v<sub>t</sub> − v<sub>t+1</sub>", theme.RED, 2.5
        ),
    ]
    return {
        "data": traces,
        "layout": build_layout(
            "The size of each step",
            "measured on one run of SS-BO-MAMP",
            x=build_axis("Iteration t", (0, actual.size + 1), tickformat="d"),
            y=build_axis("Fraction of v<sub>t</sub>", (-20, 50), ticksuffix="%"),
        ),
    }
