"""Square heatmaps of covariance matrices."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

import ssmamp_core as ssm
from ssmamp_core.arrays import Array
from ssmamp_widgets import theme
from ssmamp_widgets.figures.bands import (
    MAX_CONCLUSIVE_TOLERANCE,
    apply_band_colours,
    compute_tolerance,
)
from ssmamp_widgets.figures.specs import (
    FIXED_SCALES,
    Limits,
    Spec,
    build_axis,
    build_layout,
    figure,
    round_limits_outward,
)

Side = Literal["gamma", "phi"]
AnySide = Side | Literal["p", "n"]
ColourMode = Literal["db", "bands"]

SIDES: tuple[Side, ...] = "gamma", "phi"
OUTPUT_SIDES: tuple[AnySide, ...] = "p", "n"
COVARIANCE_TITLES = {
    "gamma": "V<sup>γ</sup>: errors after the linear step",
    "phi": "V<sup>φ</sup>: errors after the denoiser",
    "p": "V<sup>p</sup>: errors before the output step",
    "n": "V<sup>n</sup>: errors after the output step",
}
_SIGNED_COLOUR_SCALE = [[0, theme.RED], [0.5, "#f3f3f3"], [1, theme.BLUE]]
_NEGATIVE_OVERLAY_SCALE = [[0, "rgba(170,170,170,0)"], [1, "rgba(170,170,170,0.7)"]]
_MAX_RANGE_DB = 100


@figure
def matrix(
    values: ArrayLike,
    title: str,
    subtitle: str = "",
    scale: Literal["db", "linear", "signed"] = "db",
    limits: Limits | None = None,
    bands: bool = True,
    index: str = "Iteration",
) -> Spec:
    """Plot a square matrix as a heatmap, with rows and columns counted from 1.

    Parameters
    ----------
    values : array_like of shape (T, T)
        The real matrix. NaN entries are left blank.
    title : str
        The title.
    subtitle : str, optional
        The subtitle.
    scale : {"db", "linear", "signed"}, default "db"
        ``"db"`` colours the magnitude in dB and tints negative entries grey. ``"linear"``
        starts at zero, and ``"signed"`` is a diverging scale that is symmetric about zero.
    limits : tuple of float, optional
        The range of the colour scale. The default fits the diagonal in dB, or else all entries.
    bands : bool, default True
        In a ``Plot`` widget, outline the L band of the entry under the pointer.
    index : str, default "Iteration"
        What the rows and columns count, for the axis titles.

    Returns
    -------
    plotly.graph_objects.Figure
        The figure. ``matrix.spec`` takes the same arguments and returns it as a dict.

    Examples
    --------
    >>> from ssmamp_widgets import figures
    >>> figures.matrix([[1, 0.1], [0.1, 0.1]], "V").data[0].z.round().tolist()
    [[0.0, -10.0], [-10.0, -10.0]]
    """
    entries = np.asarray(values, dtype=float)
    if scale == "db":
        z = ssm.to_db(np.abs(entries))
        limits = limits or _compute_colour_limits(entries.diagonal())
    else:
        z, max_magnitude = entries, float(np.nanmax(np.abs(entries))) or 1.0
        limits = limits or (-max_magnitude if scale == "signed" else 0, max_magnitude)
    grid = {"type": "heatmap", "x0": 1, "dx": 1, "y0": 1, "dy": 1}
    colour_bar = {"thickness": 10, "outlinewidth": 0, "xpad": 4, "ypad": 0}
    heatmap = grid | {
        "name": "entries",
        "z": z,
        "customdata": entries,
        "zmin": limits[0],
        "zmax": limits[1],
        "colorscale": _SIGNED_COLOUR_SCALE if scale == "signed" else "Viridis",
        "colorbar": colour_bar | {"ticksuffix": " dB" if scale == "db" else ""},
        "hoverongaps": False,
        "hovertemplate": "row %{y}, column %{x}: %{customdata:.3g}<extra></extra>",
        "meta": "bands" if bands else "",
    }
    traces, x_title = [heatmap], f"{index} j"
    if scale == "db" and (is_negative := entries < 0).any():
        overlay = {"colorscale": _NEGATIVE_OVERLAY_SCALE, "zmin": 0, "zmax": 1, "showscale": False}
        traces.append(grid | overlay | {"z": is_negative.astype(float), "hoverinfo": "skip"})
        x_title += " · grey: negative"
    axis_limits = 0.5, len(entries) + 0.5
    axis_style: Spec = {"constrain": "domain", "showgrid": False, "mirror": True, "tickformat": "d"}
    return {
        "data": traces,
        "layout": build_layout(
            title,
            subtitle,
            x=build_axis(x_title, axis_limits, constraintoward="right", **axis_style),
            y=build_axis(f"{index} i", axis_limits[::-1], scaleanchor="x", **axis_style),
            meta=FIXED_SCALES if scale == "db" else "",
        ),
    }


@figure
def covariance(
    trajectory: ssm.Trajectory,
    side: AnySide,
    max_rows: int | None = None,
    name: str = "",
    colours: ColourMode = "db",
) -> Spec:
    r"""Plot an error covariance matrix, and state its deviation from L-banded.

    The matrices :math:`V^\gamma` and :math:`V^\phi` are the error covariances of the
    damped outputs in the paper's equations (62a) and (62b).

    Parameters
    ----------
    trajectory : Trajectory
        A state evolution or a simulation. The subtitle says which.
    side : {"gamma", "phi", "p", "n"}
        The errors after the linear step (``"gamma"``) or the denoiser (``"phi"``), or the errors
        in z = Ax before (``"p"``) or after (``"n"``) the output step.
    max_rows : int, optional
        Draw only this many leading rows and columns. The axes and colour scale stay the same.
    name : str, optional
        The first line of the subtitle, such as the algorithm's name.
    colours : {"db", "bands"}, default "db"
        Colour each entry by its magnitude in dB, or by its band. With ``"bands"``, an entry that
        departs from its band by more than the tolerance in the key takes a warm colour instead.

    Returns
    -------
    plotly.graph_objects.Figure
        The figure. ``covariance.spec`` takes the same arguments and returns it as a dict.

    Raises
    ------
    ValueError
        If ``side`` is ``"p"`` or ``"n"`` and the scenario has no non-linear output channel.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> from ssmamp_widgets import figures
    >>> scenario = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> figure = figures.covariance(ssm.predict(scenario, ssm.MAMP(), 10), "gamma")
    >>> figure.layout.title.subtitle.text
    'predicted · deviation from L-banded <b>0.000</b>'
    """
    values = getattr(trajectory, f"cov_{side}")
    if values is None:
        raise ValueError(f"side={side!r} requires a scenario with a non-linear output")
    return build_covariance_spec(
        values, values, trajectory, COVARIANCE_TITLES[side], name, colours, max_rows
    )


def build_covariance_spec(
    reference: Array,
    values: Array,
    trajectory: ssm.Trajectory,
    title: str,
    name: str,
    colours: ColourMode,
    max_rows: int | None = None,
) -> Spec:
    """Return a heatmap of the covariance `values`. In dB, it has the range of `reference`."""
    row_count = min(max_rows or trajectory.completed, trajectory.completed)
    variances = reference.diagonal()[: trajectory.completed]
    visible_values = np.full_like(values, np.nan)
    visible_values[:row_count, :row_count] = values[:row_count, :row_count]
    deviation = ssm.lbanded.deviation(values[:row_count, :row_count])
    summary = f"{get_source_label(trajectory)} · deviation from L-banded <b>{deviation:.3f}</b>"
    subtitle = f"{name}<br>{summary}" if name else summary
    if colours == "db":
        spec = matrix.spec(
            visible_values, title, subtitle, limits=_compute_colour_limits(variances)
        )
    else:
        spec = matrix.spec(visible_values, title, subtitle, "signed", (-1, 1))
        tolerance = compute_tolerance(trajectory)
        apply_band_colours(spec["data"][0], visible_values, tolerance)
        if tolerance > MAX_CONCLUSIVE_TOLERANCE and deviation <= tolerance:
            spec["layout"]["xaxis"]["title"]["text"] += " · N too small to tell"
    spec["data"][0]["name"] = get_source_label(trajectory)
    return spec


def get_source_label(trajectory: ssm.Trajectory) -> str:
    """Return "measured" for a simulation, and "predicted" for a state evolution."""
    return "measured" if trajectory.measured else "predicted"


def _compute_colour_limits(diagonal: ArrayLike) -> Limits:
    """Return a colour range in dB that covers `diagonal`, in multiples of 5 dB."""
    levels_db = ssm.to_db(np.abs(diagonal))
    low, high = round_limits_outward(np.nanmin(levels_db) - 1, np.nanmax(levels_db) - 0.5, 5)
    return max(low, min(high, 0) - _MAX_RANGE_DB), max(high, low + 5)
