"""Figures of a user-supplied problem, for which the true x is unknown."""

import html
from collections.abc import Iterator

import numpy as np

import ssmamp_core as ssm
from ssmamp_core.arrays import Array
from ssmamp_widgets import files, theme
from ssmamp_widgets.figures.specs import (
    Spec,
    build_axis,
    build_layout,
    build_line_trace,
    build_marker_trace,
    figure,
)

MAX_POINTS = 2000
"""Maximum number of points per trace; longer vectors are decimated."""
_MAX_NAMED_TICKS = 40
_MAX_TICK_LENGTH = 16  # characters


@figure
def plot_spectrum(singular_values: ssm.SingularValues, shape: tuple[int, int]) -> Spec:
    """Plot `singular_values`, relative to the largest, for a matrix of the given `shape`."""
    values = np.sort(singular_values.values)[::-1]
    rank, positive = min(shape), values[values > 0] / values[0]
    delta, ratio = shape[0] / shape[1], 1 / positive[-1]
    subtitle = f"δ = M/N = <b>{delta:.3g}</b> · largest/smallest = <b>{ratio:.3g}</b>"
    if positive.size < values.size:
        subtitle += f" · {values.size - positive.size} zeros omitted"
    if values.size < rank:
        subtitle += " · estimated"
    index = np.linspace(1, rank, values.size)[: positive.size]
    log_minimum = min(np.log10(positive[-1]), -1)
    return {
        "data": [build_line_trace(index, positive, "singular value", theme.BLUE)],
        "layout": build_layout(
            "Singular values of A",
            subtitle,
            x=build_axis("Index, from the largest"),
            y=build_axis(
                "Relative to the largest",
                (1.05 * log_minimum, -0.05 * log_minimum),
                type="log",
                dtick="D2" if log_minimum > -3 else None,
                tickformat=".3~g",
            ),
            showlegend=False,
        ),
    }


@figure
def plot_solution(solution: ssm.Solution, names: tuple[str, ...] = ()) -> Spec:
    """Plot ``solution.x`` with 95 % intervals, and ring the entries that are probably non-zero."""
    support = files.find_support(solution, MAX_POINTS)
    interval = np.array(files.compute_interval(solution.x, solution.variance))
    components = list(_iter_components(solution.x))
    scatter_traces, error_bars, rings = [], [], []
    for (name, colour, values), (*_, ends) in zip(
        components, _iter_components(interval), strict=True
    ):
        # Decimation by magnitude alone would drop non-zero entries whose unit makes them small.
        index = np.union1d(_get_min_max_indices(values), support)
        labels = {"hovertext": [_escape_name(names[k]) for k in index]} if names else {}
        scatter_traces.append(
            build_marker_trace(
                index + 1, values[index], name, colour, 4, legendgroup=name, **labels
            )
        )
        # All error bars form one trace, separated by NaN.
        bar_ends = np.column_stack([*ends[:, index], np.full(index.size, np.nan)]).ravel()
        style: Spec = {"showlegend": False, "legendgroup": name, "hoverinfo": "skip"}
        bar_name = "95 % interval" + f" of the {name}" * (len(components) > 1)
        error_bars.append(
            build_line_trace(
                (index + 1).repeat(3), bar_ends, bar_name, colour, 1.5, opacity=0.5, **style
            )
        )
        style["marker"] = {"color": theme.RED, "size": 9, "symbol": "circle-open"}
        ring_name = f"{name}, probably non-zero"
        rings.append(build_marker_trace(support + 1, values[support], ring_name, colour, **style))
    support_size = files.find_support(solution).size
    subtitle = f"<b>{support_size:,}</b> of {solution.x.size:,} entries are probably non-zero"
    subtitle += " (ringed)" if support_size == support.size else f" ({support.size:,} ringed)"
    subtitle += " · bars: 95 % intervals"
    if index.size < solution.x.size:
        subtitle += " · of the others, only each bin's minimum and maximum drawn"
    return {
        "data": scatter_traces + error_bars + rings,
        "layout": build_layout(
            "Recovered x",
            subtitle,
            x=build_axis("Entry", **_build_named_ticks(names)),
            y=build_axis("Value", exponentformat="power"),
            showlegend=len(components) > 1,
        ),
    }


@figure
def plot_fit(y: Array, fitted: Array, solution: ssm.Solution) -> Spec:
    """Plot the `fitted` values Ax against the measurements `y`."""
    stride = -(-y.size // MAX_POINTS)
    y, fitted = np.array([y[::stride], fitted[::stride]])  # Promotes both to a common dtype.
    scatter_traces = [
        build_marker_trace(measured, predicted, name, colour, size=4, opacity=0.7)
        for (name, colour, measured), (*_, predicted) in zip(
            _iter_components(y), _iter_components(fitted), strict=True
        )
    ]
    limits = np.array(
        [
            min(trace["x"].min() for trace in scatter_traces),
            max(trace["x"].max() for trace in scatter_traces),
        ]
    )
    subtitle = f"‖y − Ax‖/‖y‖ = <b>{solution.fit:.3g}</b> · a perfect fit lies on the line"
    return {
        "data": [
            build_line_trace(limits, limits, "Ax = y", theme.GREY, 1, "dash", showlegend=False),
            *scatter_traces,
        ],
        "layout": build_layout(
            "Fit to the measurements",
            subtitle + (f" · one in {stride} drawn" if stride > 1 else ""),
            x=build_axis("Measured y", exponentformat="power"),
            y=build_axis(
                "Fitted Ax + c" if solution.intercept else "Fitted Ax", exponentformat="power"
            ),
            showlegend=len(scatter_traces) > 1,
        ),
    }


def _build_named_ticks(names: tuple[str, ...]) -> Spec:
    """Return the axis properties that label each entry by name, or none if there are too many."""
    if not 0 < len(names) <= _MAX_NAMED_TICKS:
        return {}
    labels = [
        name if len(name) <= _MAX_TICK_LENGTH else f"{name[: _MAX_TICK_LENGTH - 1]}…"
        for name in names
    ]
    return {"tickvals": list(range(1, len(names) + 1)), "ticktext": list(map(_escape_name, labels))}


def _escape_name(name: str) -> str:
    """Escape `name`, since plotly interprets tags, entities and TeX between dollar signs."""
    return html.escape(name, quote=False).replace("$", "&#36;")


def _iter_components(values: Array) -> Iterator[tuple[str, str, Array]]:
    """Yield the label, colour and values of the real part and, if complex, the imaginary part."""
    yield "real part", theme.BLUE, values.real
    if np.iscomplexobj(values):
        yield "imaginary part", theme.ORANGE, values.imag


def _get_min_max_indices(values: Array) -> Array:
    """Return the indices of each bin's minimum and maximum, a decimation that keeps the peaks."""
    if values.size <= MAX_POINTS:
        return np.arange(values.size)
    bin_width = -(-2 * values.size // MAX_POINTS)
    bins = np.pad(values, (0, -values.size % bin_width), mode="edge").reshape(-1, bin_width)
    starts = bin_width * np.arange(len(bins))
    return np.union1d(starts + bins.argmin(axis=1), starts + bins.argmax(axis=1))
