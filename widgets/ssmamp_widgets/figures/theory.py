"""Figures of the fixed points: the transfer chart and the phase map."""

from collections.abc import Iterator, Sequence

import numpy as np

import ssmamp_core as ssm
from ssmamp_core.arrays import Array
from ssmamp_widgets import theme
from ssmamp_widgets.figures.curves import Curve, assign_distinct_styles
from ssmamp_widgets.figures.specs import (
    FIXED_SCALES,
    Spec,
    build_axis,
    build_layout,
    build_line_trace,
    build_marker_trace,
    figure,
    round_limits_outward,
)

_HOVER_TEMPLATE = "v<sup>φ</sup> %{x:.2f} dB, v<sup>γ</sup> %{y:.2f} dB"
_MAP_RANGE_DB = 70


@figure
def transfer(scenario: ssm.Scenario, curves: Sequence[Curve] = (), title: str = "") -> Spec:
    """Plot the variance transfer functions of both steps, and their fixed points.

    The transfer functions are those of the LMMSE step and of the Bayes-optimal denoiser, with
    extrinsic variances in dB, as in an EXIT chart. Each fixed point is labelled with its MSE. With
    a linear output, a ring marks the one that the replica method predicts to be optimal.

    Parameters
    ----------
    scenario : Scenario
        The measurement model.
    curves : sequence of Curve, optional
        The state evolution of each is drawn as a staircase.
    title : str, optional
        The title. The default is "Transfer chart".

    Returns
    -------
    plotly.graph_objects.Figure
        The figure. ``transfer.spec`` takes the same arguments and returns it as a dict.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> from ssmamp_widgets import figures
    >>> scenario = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> [trace.name for trace in figures.transfer(scenario).data[1:]]
    ['Best denoiser', 'Stable fixed point', 'Optimal (replica)']
    """
    prior_variance = scenario.prior.mixture.variance
    noise_db = float(ssm.to_db(scenario.noise_variance))
    first_v_gamma_db = float(ssm.to_db(ssm.linear_transfer(scenario, prior_variance)))
    fixed_points = ssm.fixed_points(scenario)
    inexact_v_phi_db = [
        float(ssm.to_db(point.v_phi))
        for point in fixed_points.points
        if not theme.is_exact_recovery(point.mse)
    ]
    x_min, _ = round_limits_outward(min(noise_db - 13, -33, *inexact_v_phi_db) - 2, 0, 20)
    y_min, y_max = round_limits_outward(min(noise_db, -30) - 2, max(first_v_gamma_db + 3, 10), 10)
    v_phi = prior_variance * 10 ** (np.linspace(x_min - 40, 0, 200) / 10)
    v_gamma = 10 ** (np.linspace(noise_db - 10, y_max + 10, 300) / 10)

    def build_db_trace(
        x: Array, y: Array, name: str, colour: str, width: float, dash: str = "solid"
    ) -> Spec:
        return build_line_trace(
            ssm.to_db(x), ssm.to_db(y), name, colour, width, dash, hovertemplate=_HOVER_TEMPLATE
        )

    linear = ssm.linear_transfer(scenario, v_phi)
    denoiser = ssm.denoiser_transfer(scenario.prior, v_gamma)
    linear_name = (
        "LMMSE and output steps, converged" if scenario.output else "Best linear step (LMMSE)"
    )
    traces = [
        build_db_trace(v_phi, linear, linear_name, theme.GREY, 2.5),
        build_db_trace(denoiser, v_gamma, "Best denoiser", theme.GREY, 2.5, "dash"),
    ]
    for curve in assign_distinct_styles(curves):
        if prediction := curve.predicted:
            x, y = (
                np.repeat(v.diagonal()[: prediction.completed], 2)
                for v in (prediction.cov_phi, prediction.cov_gamma)
            )
            traces.append(
                build_db_trace(
                    x[1:], y[:-1], curve.name, curve.line_colour, 2.5 if curve.emphasis else 1.3
                )
            )
    traces += _iter_fixed_point_traces(fixed_points, x_min)
    return {
        "data": traces,
        "layout": build_layout(
            title or "Transfer chart",
            "Each staircase starts top right: the denoiser moves it left, the linear step down.",
            x=build_axis("Error variance after the denoiser, v<sup>φ</sup> (dB)", (x_min, 3)),
            y=build_axis(
                "Error variance after the linear step, v<sup>γ</sup> (dB)", (y_min, y_max)
            ),
            showlegend=True,
            legend={"maxheight": 0.5},  # On a phone, the entries need a single column.
            meta=FIXED_SCALES,
        ),
    }


def _iter_fixed_point_traces(fixed_points: ssm.FixedPoints, x_min: float) -> Iterator[Spec]:
    """Yield labelled markers for `fixed_points`, and a ring around the replica optimum."""
    for name, symbol, stable in ("Stable", "circle", True), ("Unstable", "circle-open", False):
        points = [point for point in fixed_points.points if point.stable == stable]
        marker = {"color": theme.RED, "size": 11, "symbol": symbol, "line": {"width": 0}}
        yield from _iter_point_traces(points, f"{name} fixed point", marker, x_min)
    if optimum := fixed_points.replica_optimum:
        ring = {"color": theme.RED, "size": 20, "symbol": "circle-open", "line": {"width": 2}}
        for trace in _iter_point_traces([optimum], "Optimal (replica)", ring, x_min):
            yield trace | {"mode": "markers"}


def _iter_point_traces(
    points: Sequence[ssm.FixedPoint], name: str, marker: Spec, x_min: float
) -> Iterator[Spec]:
    """Yield markers labelled with the MSE. Those left of `x_min` are repeated on the axis edge."""
    if not points:
        return
    x, y, mse = ssm.to_db([(point.v_phi, point.v_gamma, point.mse) for point in points]).T
    style: Spec = {"mode": "markers+text", "marker": marker}
    yield build_marker_trace(
        x,
        y,
        name,
        theme.RED,
        customdata=mse,
        hovertemplate=f"MSE %{{customdata:.1f}} dB at {_HOVER_TEMPLATE}",
        texttemplate=" MSE %{customdata:.1f} dB ",
        textposition=["top left" if value > x_min / 3 else "bottom right" for value in x],
        **style,
    )
    if (is_out_of_range := x < x_min).any():
        yield build_marker_trace(
            np.full(is_out_of_range.sum(), x_min),
            y[is_out_of_range],
            "",
            theme.RED,
            hovertemplate="Exact recovery, far to the left of the chart<extra></extra>",
            texttemplate=" exact recovery",
            textposition="bottom right",
            showlegend=False,
            **style,
        )


@figure
def phase_map(
    deltas: Array,
    values: Array,
    final_mse: Array | ssm.ReplicaPrediction,
    name: str,
    log: bool = False,
    current_point: tuple[float, float] | None = None,
    title: str = "Final MSE of OAMP and SS-BO-MAMP",
) -> Spec:
    """Plot the final MSE over the measurement ratio and one other parameter, in dB.

    Parameters
    ----------
    deltas : ndarray of shape (column_count,)
        Increasing measurement ratios M/N, for the x axis.
    values : ndarray of shape (row_count,)
        Increasing values of the other parameter, for the y axis.
    final_mse : ndarray of shape (row_count, column_count), or ReplicaPrediction
        The linear MSE at ``values[i]`` and ``deltas[j]``, as from ``ssmamp_core.final_mse``.
        With a ``ReplicaPrediction`` of arrays of that shape, the hard phase is outlined too.
    name : str
        The title of the y axis.
    log : bool, default False
        Use a logarithmic y axis.
    current_point : tuple of float, optional
        Mark this point (delta, value).
    title : str, optional
        The title.

    Returns
    -------
    plotly.graph_objects.Figure
        The figure. ``phase_map.spec`` takes the same arguments and returns it as a dict.
    """
    outlines = []
    if isinstance(final_mse, ssm.ReplicaPrediction):
        if final_mse.is_hard.any():
            outlines.append(_build_outline_trace(deltas, values, final_mse.is_hard, log))
        final_mse = final_mse.final_mse
    z = ssm.to_db(final_mse)
    min_db, _ = round_limits_outward(max(z.min(), -_MAP_RANGE_DB) - 1, 0, 10)
    heatmap = {
        "type": "heatmap",
        "name": "final MSE (dB)",
        "x": deltas,
        "y": values,
        "z": z,
        "zmin": min_db,
        "zmax": 0,
        "colorscale": "Viridis",
        "colorbar": {"thickness": 12, "outlinewidth": 0, "ticksuffix": " dB"},
        "hovertemplate": f"δ %{{x:.2f}}, {name} %{{y:.3g}}: %{{z:.1f}} dB<extra></extra>",
    }
    traces = [heatmap, *outlines]
    if current_point:
        marker = {"color": "#fff", "size": 13, "line": {"color": "#000", "width": 2}}
        style: Spec = {"marker": marker, "hoverinfo": "skip", "cliponaxis": False}
        traces.append(
            build_marker_trace(
                current_point[:1], current_point[1:], "present settings", "#fff", **style
            )
        )
    y_limits = np.log10(values[[0, -1]]) if log else values[[0, -1]]
    scale: Spec = {"type": "log", "dtick": 1} if log else {}
    return {
        "data": traces,
        "layout": build_layout(
            title,
            "With the Bayes-optimal denoiser and unlimited iterations. "
            "Dark is good; a sharp edge is a phase transition."
            + " Circle: the current settings." * bool(current_point)
            + "<br>Red outline: the hard phase, where the replica method predicts a lower MMSE."
            * bool(outlines),
            x=build_axis("Measurement ratio δ = M/N", (deltas[0], deltas[-1])),
            y=build_axis(name, (y_limits[0], y_limits[1]), **scale),
            showlegend=False,
        ),
    }


def _build_outline_trace(deltas: Array, values: Array, is_hard: Array, log: bool) -> Spec:
    """Return the cell edges that separate the mask `is_hard` from the other cells."""
    x = _compute_cell_edges(deltas)
    y = np.exp(_compute_cell_edges(np.log(values))) if log else _compute_cell_edges(values)
    mask, gap = np.pad(is_hard, 1), (np.nan, np.nan)
    points = []
    for row, column in np.argwhere(np.diff(mask[1:-1], axis=1)):
        points += [(x[column], y[row]), (x[column], y[row + 1]), gap]
    for row, column in np.argwhere(np.diff(mask[:, 1:-1], axis=0)):
        points += [(x[column], y[row]), (x[column + 1], y[row]), gap]
    outline_x, outline_y = np.array(points).T
    name = "Hard phase (replica prediction)"
    return build_line_trace(outline_x, outline_y, name, theme.SCARLET, 2, hoverinfo="skip")


def _compute_cell_edges(centres: Array) -> Array:
    """Return the midpoints between `centres`, preceded and followed by the outermost centres."""
    return np.concatenate([centres[:1], (centres[1:] + centres[:-1]) / 2, centres[-1:]])
