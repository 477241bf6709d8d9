"""MSE curves against the iteration or the number of matrix-vector products."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

import ssmamp_core as ssm
from ssmamp_core.arrays import Array
from ssmamp_widgets import theme
from ssmamp_widgets.figures.specs import (
    FIXED_SCALES,
    Limits,
    Spec,
    build_axis,
    build_layout,
    build_line_trace,
    build_marker_trace,
    figure,
    round_limits_outward,
)

XAxis = Literal["iterations", "products"]

SEED_COUNT = "seed count"
"""As a trace's `meta`: its `customdata` is the number of seeds behind each point."""

_X_TITLES = {"iterations": "Iteration t", "products": "Products with A or Aᴴ"}
_HOVER_TEMPLATE = "%{y:.2f} dB at %{x}"
_MAX_AXIS_DB = 20


@dataclass(frozen=True)
class Curve:
    """The results of one algorithm, and the style in which to draw them.

    Parameters
    ----------
    algorithm : Algorithm
        The algorithm, which determines the default label and colour.
    predicted : Trajectory or array_like of shape (T,), optional
        Its state evolution, drawn as a line. An array is the MSE after each iteration, on a
        linear scale.
    measured : Trajectory or array_like of shape (T,), optional
        One simulation, drawn as circles. An array is as for ``predicted``.
    ensemble : Ensemble, optional
        Monte Carlo runs, drawn as their median and a band from the 10th to the 90th percentile.
    label : str, optional
        The legend entry, instead of the algorithm's name.
    colour : str, optional
        A colour as ``"#rrggbb"``, instead of the algorithm's default.
    emphasis : bool, default False
        Draw the curve thicker, and on top of the others.
    faded : bool, default False
        Draw the curve dotted and translucent, as a reference.
    """

    algorithm: ssm.Algorithm
    predicted: ssm.Trajectory | None = None
    measured: ssm.Trajectory | None = None
    ensemble: ssm.Ensemble | None = None
    label: str | None = None
    colour: str | None = None
    emphasis: bool = False
    faded: bool = False

    def __post_init__(self) -> None:
        for name in "predicted", "measured":
            if not isinstance(result := getattr(self, name), ssm.Trajectory | None):
                object.__setattr__(self, name, _convert_to_trajectory(name, result))
        if not isinstance(self.ensemble, ssm.Ensemble | None):
            raise TypeError(
                f"ensemble must be the result of monte_carlo, got {type(self.ensemble).__name__}"
            )

    @property
    def name(self) -> str:
        """The legend entry: ``label``, or else the algorithm's name."""
        return self.label or theme.label(self.algorithm, self.is_generalised)

    @property
    def is_generalised(self) -> bool:
        """Whether the results are for a non-linear output channel."""
        return any(
            result and result.cov_p is not None for result in (self.predicted, self.measured)
        )

    @property
    def line_colour(self) -> str:
        """The drawing colour: ``colour``, or else the algorithm's default."""
        return self.colour or theme.colour(self.algorithm)

    @property
    def iterations(self) -> int:
        """The number of iterations of the longest result."""
        results = self.predicted, self.measured, self.ensemble
        return max((result.mse.shape[-1] for result in results if result), default=0)

    def get_x_values(self, x_axis: XAxis) -> Array:
        """Return the x coordinate of each iteration.

        Parameters
        ----------
        x_axis : {"iterations", "products"}
            Count iterations from 1, or cumulative matrix-vector products.

        Returns
        -------
        ndarray of shape (iterations,)
            The coordinates.
        """
        if x_axis == "iterations":
            return np.arange(1, self.iterations + 1)
        matvec_counts = [result.products for result in (self.predicted, self.measured) if result]
        longest = max(matvec_counts, key=len, default=np.empty(0))
        if longest.size < self.iterations or np.isnan(longest).any():
            raise ValueError(
                "x_axis='products' needs a Trajectory as Curve.predicted or Curve.measured, "
                "because an ensemble or an array has no matvec counts"
            )
        return longest


def _convert_to_trajectory(name: str, values: object) -> ssm.Trajectory:
    """Wrap the MSE `values` of the field `name` in a trajectory whose other arrays are NaN."""
    mse = np.array(values)
    if mse.ndim != 1 or not mse.size or mse.dtype.kind not in "iuf" or (mse < 0).any():
        raise ValueError(
            f"{name} must be a Trajectory, or a 1-D array of the MSE after each iteration on a "
            f"linear scale (not in dB), got {values!r:.60}"
        )
    unknown = np.broadcast_to(np.nan, (mse.size, mse.size))
    return ssm.Trajectory(
        mse.astype(float),
        cov_gamma=unknown,
        cov_phi=unknown,
        undamped_cov_gamma=unknown,
        undamped_cov_phi=unknown,
        weights_gamma=unknown,
        weights_phi=unknown,
        products=unknown[0],
        completed=mse.size,
        measured=name == "measured",
        status=ssm.Status.max_iterations,
        message="Only the MSE is known.",
    )


def assign_distinct_styles(curves: Sequence[Curve]) -> list[Curve]:
    """Return `curves` with a spare colour or a numbered label where two algorithms collide."""
    styled_curves: list[Curve] = []
    for curve in curves:
        others = [
            other
            for other in styled_curves
            if other.algorithm != curve.algorithm and not other.faded
        ]
        if not curve.faded:
            used_colours = {other.line_colour for other in others}
            if not curve.colour and curve.line_colour in used_colours:
                used_colours |= {other.colour or "" for other in curves}
                unused_colours = (
                    spare for spare in theme.FALLBACK_COLOURS if spare not in used_colours
                )
                curve = replace(curve, colour=next(unused_colours, theme.GREY))
            if duplicate_count := sum(other.name.split(" #")[0] == curve.name for other in others):
                curve = replace(curve, label=f"{curve.name} #{duplicate_count + 1}")
        styled_curves.append(curve)
    return styled_curves


@figure
def mse(
    curves: Sequence[Curve],
    fixed_points: ssm.FixedPoints | None = None,
    x_axis: XAxis = "iterations",
    title: str = "Mean squared error",
    subtitle: str | None = None,
    limits: Limits | None = None,
    cursor: int | None = None,
) -> Spec:
    """Plot the mean squared error of each curve, in dB.

    Parameters
    ----------
    curves : sequence of Curve
        The results to draw. Different algorithms get distinct colours and labels.
    fixed_points : FixedPoints, optional
        Draw a horizontal line at the MSE of the fixed point that the iteration reaches.
    x_axis : {"iterations", "products"}, default "iterations"
        Plot against the iteration, or against the number of matrix-vector products.
    title : str, default "Mean squared error"
        The title.
    subtitle : str, optional
        The subtitle. The default explains the line and marker styles.
    limits : tuple of float, optional
        The range of the y axis in dB. The default fits the data.
    cursor : int, optional
        Draw a vertical line at this iteration of the first curve, counted from 1.

    Returns
    -------
    plotly.graph_objects.Figure
        The figure. ``mse.spec`` takes the same arguments and returns it as a dict.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> from ssmamp_widgets import figures
    >>> scenario = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> curve = figures.Curve(ssm.OAMP(), predicted=ssm.predict(scenario, ssm.OAMP(), 10))
    >>> figure = figures.mse([curve], ssm.fixed_points(scenario))
    >>> [trace.name for trace in figure.data]
    ['Bayes-optimal MSE', 'OAMP', 'OAMP, simulated']
    """
    drawing_order = sorted(assign_distinct_styles(curves), key=lambda curve: curve.emphasis)
    traces = [trace for curve in drawing_order for trace in _iter_traces(curve, x_axis)]
    x_max = max((curve.get_x_values(x_axis).max(initial=1) for curve in curves), default=1)
    if fixed_points:
        # Lemma 26 (a unique fixed point is Bayes-optimal) assumes y = Ax + n.
        is_linear = not any(curve.is_generalised for curve in curves if not curve.faded)
        unique_name = "Bayes-optimal MSE" if is_linear else "Fixed point"
        name = unique_name if fixed_points.unique else "Worst of several fixed points"
        level_db = np.full(2, ssm.to_db(fixed_points.reached.mse))
        reference_line = build_line_trace(
            [0, x_max], level_db, name, theme.GREY, 1.5, "dash", hovertemplate="%{y:.2f} dB"
        )
        traces.insert(0, reference_line)
    limits = limits or compute_decibel_limits(traces)
    subtitle_lines = [_format_subtitle(curves) if subtitle is None else subtitle]
    if seed_counts := sorted({len(curve.ensemble.seeds) for curve in curves if curve.ensemble}):
        noun = "seed" if seed_counts == [1] else "seeds"
        subtitle_lines.append(f"Median and band of {' or '.join(map(str, seed_counts))} {noun}.")
    if cursor:
        subtitle_lines.append(f"vertical line: iteration {cursor}")
        cursor_x = np.full(2, curves[0].get_x_values(x_axis)[cursor - 1])
        traces.append(
            build_line_trace(
                cursor_x, limits, "", theme.GREY, 1.5, showlegend=False, hoverinfo="skip"
            )
        )
    return {
        "data": traces,
        "layout": build_layout(
            title,
            "<br>".join(filter(None, subtitle_lines)),
            x=build_axis(_X_TITLES[x_axis], (0, 1.02 * float(x_max)), tickformat="d"),
            y=build_axis("MSE (dB)", limits),
            showlegend=True,
            meta=FIXED_SCALES,
        ),
    }


def _iter_traces(curve: Curve, x_axis: XAxis) -> Iterator[Spec]:
    """Yield the traces of `curve`. A missing result is a NaN trace, so updates change only data."""
    name, colour = curve.name, curve.line_colour
    x = curve.get_x_values(x_axis)

    def get_coordinates(result: ssm.Trajectory | None) -> tuple[Array, Array]:
        if result is None:
            return np.ones(1), np.full(1, np.nan)
        return x[: result.completed], result.mse_db[: result.completed]

    common_style: Spec = {"legendgroup": name, "hovertemplate": _HOVER_TEMPLATE}
    if curve.faded:  # List it last: plotly's default legendrank is 1000.
        common_style |= {"opacity": 0.6, "legendrank": 1001}
    no_legend: Spec = {"legendgroup": name, "showlegend": False}
    if curve.ensemble:
        low, median, high = ssm.to_db(curve.ensemble.quantile([0.1, 0.5, 0.9]))
        outline = np.concatenate([x, x[::-1]]), np.concatenate([low, high[::-1]])
        fill: Spec = {"fill": "toself", "fillcolor": theme.to_rgba(colour, 0.2)}
        yield (
            build_line_trace(*outline, f"{name}, 10 to 90 %", colour, 0, hoverinfo="skip")
            | fill
            | no_legend
        )
        yield build_marker_trace(
            x,
            median,
            f"{name}, median",
            colour,
            5,
            customdata=np.full(x.size, len(curve.ensemble.seeds)),
            meta=SEED_COUNT,
            hovertemplate=_HOVER_TEMPLATE + ", %{customdata} seeds",
            **no_legend,
        )
    width = 3.5 if curve.emphasis else 1.75
    dash = "dot" if curve.faded else "solid"
    yield build_line_trace(
        *get_coordinates(curve.predicted), name, colour, width, dash, **common_style
    )
    marker_size = (8 if curve.emphasis else 5.5) * (1 if x.size <= 80 else 0.6)
    marker = {"color": colour, "size": marker_size, "symbol": "circle-open", "line": {"width": 1.3}}
    yield build_marker_trace(
        *get_coordinates(curve.measured),
        f"{name}, simulated",
        colour,
        marker=marker,
        showlegend=False,
        **common_style,
    )


def compute_decibel_limits(traces: list[Spec]) -> Limits:
    """Return a y range of at least −40 to 0 dB that clips exact recovery and divergence."""
    values = np.concatenate([[-40, 0], *(trace["y"] for trace in traces)])
    low, high = round_limits_outward(np.nanmin(values) - 1, np.nanmax(values) - 1, 5)
    return max(low, theme.EXACT_RECOVERY_DB), min(high, _MAX_AXIS_DB) + 2


def _format_subtitle(curves: Sequence[Curve]) -> str:
    """Return a key to the line and marker styles that `curves` use."""
    parts = {
        "lines: state evolution": any(curve.predicted for curve in curves),
        "circles: simulation": any(curve.measured for curve in curves),
        "dots and band: many seeds": any(curve.ensemble for curve in curves),
    }
    return " · ".join(part for part, is_present in parts.items() if is_present)
