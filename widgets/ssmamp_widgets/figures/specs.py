"""Figure specs: plain dicts, about 100 times faster to build than plotly's validated objects."""

from collections.abc import Callable, Sequence
from functools import update_wrapper
from typing import TYPE_CHECKING, Any, Generic, ParamSpec

import numpy as np
from numpy.typing import ArrayLike

from ssmamp_widgets import theme

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Spec = dict[str, Any]
"""A figure, or a part of one, in plotly's JSON schema with NumPy arrays for data."""

Limits = tuple[float, float]

FIXED_SCALES = "fixed-scales"
"""As `layout.meta`: keep the y range and the colour scale fixed during a slider drag."""

_MAX_UNIT_TICK_SPAN = 10  # On a longer axis, the automatic tick interval is at least 1.

_Arguments = ParamSpec("_Arguments")


class figure(Generic[_Arguments]):
    """Decorator that makes a function that returns a dict return a plotly figure.

    Parameters
    ----------
    spec : callable
        Returns a dict with the keys ``"data"`` and ``"layout"``, in plotly's JSON schema. The
        undecorated function remains available as the attribute ``spec``.

    Examples
    --------
    >>> from ssmamp_widgets import figures
    >>> @figures.figure
    ... def ramp(slope):
    ...     trace = figures.build_line_trace([0, 1], [0, slope], "ramp", "#0b7bc1")
    ...     return {"data": [trace], "layout": figures.build_layout("Ramp")}
    >>> type(ramp(2)).__name__, type(ramp.spec(2)).__name__
    ('Figure', 'dict')
    """

    def __init__(self, spec: Callable[_Arguments, Spec]) -> None:
        self.spec = spec
        update_wrapper(self, spec)

    def __call__(self, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> "Figure":
        return to_figure(self.spec(*args, **kwargs))


def to_figure(spec: Spec) -> "Figure":
    """Convert `spec` to a plotly figure with the theme's template."""
    from plotly.graph_objects import Figure  # Imported lazily: the widgets need only specs.

    return captioned(Figure(spec["data"], {**spec.get("layout", {}), "template": theme.TEMPLATE}))


def captioned(figure: "Figure", caption: str = "") -> "Figure":
    """Append a caption to a figure's subtitle, and enlarge the top margin to fit.

    Parameters
    ----------
    figure : plotly.graph_objects.Figure
        The figure, which is modified in place.
    caption : str, optional
        The text, with ``<br>`` between lines.

    Returns
    -------
    plotly.graph_objects.Figure
        The same figure.
    """
    subtitle = "<br>".join(filter(None, [figure.layout.title.subtitle.text, caption]))
    return figure.update_layout(title_subtitle_text=subtitle, margin_t=compute_top_margin(subtitle))


def compute_top_margin(subtitle: str) -> int:
    """Return the top margin, in pixels, for a title with `subtitle`."""
    return 50 + 17 * len(subtitle.split("<br>"))


def to_spec(source: "Figure | Spec") -> Spec:
    """Return the data and layout of `source` as a dict."""
    if isinstance(source, dict):
        return {"data": source.get("data", []), "layout": source.get("layout", {})}
    # Figure.to_dict() would turn the arrays into base64.
    traces = [trace.to_plotly_json() for trace in source.data]
    return {"data": traces, "layout": source.layout.to_plotly_json()}


def build_axis(title: str, limits: Limits | None = None, **properties: Any) -> Spec:
    """Build an axis for a figure's layout.

    Parameters
    ----------
    title : str
        The axis title.
    limits : tuple of float, optional
        The range. With ``type="log"``, these are base-10 exponents.
    **properties
        Further properties of a plotly axis. With ``tickformat="d"``, ticks are at integers only.

    Returns
    -------
    dict
        The axis.
    """
    axis = {"title": {"text": title}, **properties}
    return set_axis_range(axis, limits) if limits else axis


def set_axis_range(axis: Spec, limits: Sequence[float]) -> Spec:
    """Return `axis` with the range `limits`, and unit ticks if it is a short axis of integers."""
    axis = axis | {"range": list(limits)}
    if axis.get("tickformat") == "d" and abs(limits[1] - limits[0]) <= _MAX_UNIT_TICK_SPAN:
        axis["dtick"] = 1
    return axis


def build_layout(
    title: str,
    subtitle: str = "",
    *,
    x: Spec | None = None,
    y: Spec | None = None,
    **properties: Any,
) -> Spec:
    """Build the layout of a figure.

    Parameters
    ----------
    title : str
        The title.
    subtitle : str, optional
        The subtitle.
    x, y : dict, optional
        The two axes.
    **properties
        Further properties of a plotly layout.

    Returns
    -------
    dict
        A figure's ``"layout"``.
    """
    heading = {"text": title, "subtitle": {"text": subtitle}}
    return {"title": heading, "xaxis": x or {}, "yaxis": y or {}, **properties}


def build_line_trace(
    x: ArrayLike,
    y: ArrayLike,
    name: str,
    colour: str,
    width: float = 2,
    dash: str = "solid",
    **properties: Any,
) -> Spec:
    """Build a line trace.

    Parameters
    ----------
    x, y : array_like
        The coordinates. NaN leaves a gap.
    name : str
        The legend entry.
    colour : str
        A CSS colour.
    width : float, default 2
        The line width in pixels.
    dash : str, default "solid"
        A plotly dash style, such as ``"dash"`` or ``"dot"``.
    **properties
        Further properties of a plotly scatter trace, which take precedence.

    Returns
    -------
    dict
        An element of a figure's ``"data"``.
    """
    style = {"color": colour, "width": width, "dash": dash}
    return _build_scatter_trace(x, y, name=name, mode="lines", line=style) | properties


def build_marker_trace(
    x: ArrayLike, y: ArrayLike, name: str, colour: str, size: float = 6, **properties: Any
) -> Spec:
    """Build a marker trace.

    Parameters
    ----------
    x, y : array_like
        The coordinates. NaN leaves a gap.
    name : str
        The legend entry.
    colour : str
        A CSS colour.
    size : float, default 6
        The marker diameter in pixels.
    **properties
        Further properties of a plotly scatter trace, which take precedence.

    Returns
    -------
    dict
        An element of a figure's ``"data"``.
    """
    return (
        _build_scatter_trace(
            x, y, name=name, mode="markers", marker={"color": colour, "size": size}
        )
        | properties
    )


def round_limits_outward(low: float, high: float, step: float) -> Limits:
    """Round `low` down and `high` up to multiples of `step`, so that an axis seldom changes."""
    return float(step * np.floor(low / step)), float(step * np.ceil(high / step))


def _build_scatter_trace(x: ArrayLike, y: ArrayLike, **style: Any) -> Spec:
    return {"type": "scatter", "x": np.asarray(x), "y": np.asarray(y), **style}
