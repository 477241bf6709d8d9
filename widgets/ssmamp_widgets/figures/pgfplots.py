"""Export of figures as a LaTeX document that uses pgfplots."""

import re
from typing import TYPE_CHECKING

import numpy as np

from ssmamp_core.arrays import Array
from ssmamp_widgets.figures import cells
from ssmamp_widgets.figures.specs import Spec, to_spec
from ssmamp_widgets.figures.tex import convert_to_tex

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

MAX_OVERSHOOT_AXIS_LENGTHS = 20
"""Maximum distance of a point from the axis range, in axis lengths. TeX overflows beyond."""

_CUSTOMDATA_FIELD = re.compile(r"%\{customdata:(\.\df)\}")
_POINTS_PER_PIXEL = 0.45
_DASHES = {"solid": "solid", "dot": "densely dotted"}
_MARKS = {
    "circle-open": "mark=o",
    "triangle-down": "mark=triangle*, mark options={solid, rotate=180}",
    "x": "mark=x",
}
_PLOT_SIZE_CM = 10, 6
_SQUARE_SIDE_CM = 6
_COLOUR_BAR_GAP_CM = _COLOUR_BAR_WIDTH_CM = 0.3
_MAX_LINES_PER_SHARED_PAGE = 20_000  # TeX keeps a whole page in its fixed main memory.
_POINTS_PER_CM = 72 / 2.54  # PDF points.
_DEFAULT_LEGEND_RANK = 1000  # As in plotly.


def to_pgfplots(*figures: "Figure | Spec", caption: str = "") -> str:
    r"""Convert figures of lines, markers and heatmaps to a LaTeX document.

    Parameters
    ----------
    *figures : plotly.graph_objects.Figure or dict
        The figures. Those with other trace types, such as bars, are skipped. Hidden traces are
        omitted.
    caption : str, optional
        Text to set below the figures.

    Returns
    -------
    str
        An ASCII document with one ``tikzpicture`` per figure. It needs only pgfplots 1.16 or later.

    Raises
    ------
    ValueError
        If no figure consists of lines, markers and heatmaps only.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> from ssmamp_widgets import figures
    >>> scenario = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> curve = figures.Curve(ssm.OAMP(), ssm.predict(scenario, ssm.OAMP(), 10))
    >>> print(figures.to_pgfplots(figures.mse([curve])).splitlines()[1])
    \usepackage{pgfplots}
    """
    specs = [spec for spec in map(to_spec, figures) if _is_supported(spec)]
    if not specs:
        raise ValueError(
            "pgfplots needs a figure of lines and points or a heatmap, "
            f"got none among {len(figures)}"
        )
    pictures = "\n".join(
        f"\\clearpage\n{picture}\\clearpage\n"
        if picture.count("\n") > _MAX_LINES_PER_SHARED_PAGE
        else picture
        for picture in map(_format_picture, specs)
    )
    return rf"""\documentclass{{article}}
\usepackage{{pgfplots}}
\pgfplotsset{{compat=1.16}}
\pagestyle{{empty}}
\addtolength{{\textwidth}}{{4cm}}\addtolength{{\hoffset}}{{-2cm}}
\addtolength{{\textheight}}{{5cm}}\addtolength{{\voffset}}{{-3cm}}
% Heatmap cells are PDF operators, since a `matrix plot` of a long run exceeds TeX's memory.
\makeatletter\newcommand{{\cells}}[1]{{\pgfsys@invoke{{#1}}}}\makeatother
\begin{{document}}
\centering

{pictures}
{{\footnotesize {convert_to_tex(caption.replace("<br>", " · "))}\par}}
\end{{document}}
"""


def _is_supported(spec: Spec) -> bool:
    return bool(spec["data"]) and all(
        (_is_heatmap(trace) and _has_numeric_coordinates(trace))
        or (trace.get("type", "scatter") == "scatter" and "x" in trace and "y" in trace)
        for trace in spec["data"]
    )


def _has_numeric_coordinates(trace: Spec) -> bool:
    return all(np.asarray(trace.get(name, 0)).dtype.kind in "iuf" for name in "xy")


def _is_heatmap(trace: Spec) -> bool:
    return trace.get("type") == "heatmap"


def _format_picture(spec: Spec) -> str:
    """Return a tikzpicture with its origin at the bottom left of the plot area."""
    traces = [trace for trace in spec["data"] if trace.get("visible", True) is True]
    heatmaps = [trace for trace in traces if _is_heatmap(trace)]
    scatter_traces = [trace for trace in traces if not _is_heatmap(trace)]
    layout = {"xaxis": {}, "yaxis": {}} | spec["layout"]
    if heatmaps:
        layout |= _fit_axes(heatmaps[0], layout)
    width, height = _compute_plot_size(layout)
    heading = layout.get("title", {})
    lines = [convert_to_tex(heading.get("text", ""))]
    if subtitle := heading.get("subtitle", {}).get("text"):
        lines.append(r"\scriptsize " + convert_to_tex(subtitle))
    options = [
        f"scale only axis, width={width:.3g}cm, height={height:.3g}cm, unbounded coords=jump",
        "tick align=outside, tick pos=left" if heatmaps else "grid=major, grid style={black!12}",
        "title={"
        + r"\\{}".join(lines)
        + r"\endgraf}, title style={align=flush center, text width=10cm}",
        *(_format_axis_options(name, layout[f"{name}axis"]) for name in "xy"),
        "legend columns=2, legend cell align=left, legend style={draw=none, column sep=3pt}",
        r"legend style={at={(0.5,-0.2)}, anchor=north, font=\footnotesize}",
    ]
    plots = "".join(_format_trace(trace, layout) for trace in scatter_traces)
    legend = _format_legend(scatter_traces) if layout.get("showlegend", True) else ""
    parts = [
        *(_format_cells(trace, layout, width, height) for trace in heatmaps),
        _format_axis(options, plots + legend),
        *(
            _format_colour_bar(trace, width, height)
            for trace in heatmaps
            if trace.get("showscale", True)
        ),
    ]
    return f"\\begin{{tikzpicture}}\n{''.join(parts)}\\end{{tikzpicture}}\n\\bigskip\n"


def _fit_axes(heatmap: Spec, layout: Spec) -> Spec:
    """Return both axes of `layout`, with the extent of `heatmap` as their default range."""
    axes = {}
    for name in "xy":
        axis = layout[f"{name}axis"]
        extent = np.sort(cells.compute_cell_edges(heatmap, name, axis)[[0, -1]]).tolist()
        direction = -1 if axis.get("autorange") == "reversed" else 1
        axes[f"{name}axis"] = {"range": extent[::direction]} | axis
    return axes


def _compute_plot_size(layout: Spec) -> tuple[float, float]:
    """Return the width and height of the plot area in cm, keeping any fixed aspect ratio."""
    x_axis, y_axis = layout["xaxis"], layout["yaxis"]
    if not ("scaleanchor" in y_axis and "range" in x_axis and "range" in y_axis):
        return _PLOT_SIZE_CM
    spans = np.ptp(x_axis["range"]), np.ptp(y_axis["range"]) * y_axis.get("scaleratio", 1)
    return _SQUARE_SIDE_CM * spans[0] / max(spans), _SQUARE_SIDE_CM * spans[1] / max(spans)


def _format_axis(options: list[str], body: str = "") -> str:
    option_lines = "".join(f"  {option},\n" for option in options)
    return f"\\begin{{axis}}[\n{option_lines}]\n{body}\\end{{axis}}\n"


def _format_axis_options(name: str, axis: Spec) -> str:
    is_log = axis.get("type") == "log"
    title = _format_line(axis.get("title", {}).get("text", ""))
    options = [f"{name}label={{{title}}}", *[f"{name}mode=log"] * is_log]
    if limits := axis.get("range"):
        low, high = (10.0**end if is_log else end for end in sorted(limits))
        options += [f"{name}min={low:.10g}, {name}max={high:.10g}"]
        options += [f"{name} dir=reverse"] * bool(limits[0] > limits[1])
    if "tickvals" in axis:
        options += [f"{name}tick={{{','.join(f'{value:.6g}' for value in axis['tickvals'])}}}"]
    elif not is_log and isinstance(axis.get("dtick"), int | float):
        options += [f"{name}tick distance={axis['dtick']}"]
    if "ticktext" in axis:
        labels = ",".join(f"{{{_format_line(str(label))}}}" for label in axis["ticktext"])
        options += [f"{name}ticklabels={{{labels}}}"]
    elif suffix := axis.get("ticksuffix"):
        options += [rf"{name}ticklabel={{\pgfmathprintnumber{{\tick}}{convert_to_tex(suffix)}}}"]
    if limits and not is_log and 0 < (span := np.ptp(limits)) < 1:
        # The default of two decimals would repeat labels on a zoomed axis.
        decimal_count = 1 - int(np.floor(np.log10(span)))
        options += [f"{name}ticklabel style={{/pgf/number format/precision={decimal_count}}}"]
    return ", ".join(options)


def _format_cells(trace: Spec, layout: Spec, width: float, height: float, left: float = 0) -> str:
    """Draw the heatmap `trace` on `width` × `height` cm, starting `left` cm from the origin."""
    x_scale, y_scale = (_POINTS_PER_CM * length / cells.GRID_SIZE for length in (width, height))
    transform = f"{x_scale:.7f} 0 0 {y_scale:.7f} {_POINTS_PER_CM * left:.3f} 0 cm"
    line_width = cells.GRID_SIZE / max(*np.shape(trace["z"]), 60) / 5  # At most a fifth of a cell.
    lines = [r"\begin{pgfscope}", rf"\cells{{{transform} {line_width:.1f} w}}"]
    for colour, rectangles in cells.compute_rectangles(trace, layout).items():
        rgb = "{:.3f} {:.3f} {:.3f}".format(*np.divide(colour, 255))
        lines.append(rf"\pgfsetfillopacity{{{colour[3]:g}}}\cells{{{rgb} rg {rgb} RG")
        lines += ["{} {} {} {} re".format(*rectangle) for rectangle in rectangles]
        # Opaque cells are also stroked, which covers antialiasing seams.
        lines.append("B}" if colour[3] == 1 else "f}")
    return "\n".join([*lines, "\\end{pgfscope}\n"])


def _format_colour_bar(trace: Spec, plot_width: float, height: float) -> str:
    """Draw the colour scale of `trace` as a heatmap of one column, to the right of the plot."""
    limits, left = cells.get_colour_limits(trace), plot_width + _COLOUR_BAR_GAP_CM
    levels = np.linspace(*limits, cells.LEVEL_COUNT)
    y_axis = trace.get("colorbar", {}) | {"range": limits}
    layout = {"xaxis": {"range": (0, 1)}, "yaxis": y_axis}
    column = trace | {"x": [0, 1], "y": levels, "z": levels[:, None]}
    options = [
        f"at={{({left:.3g}cm,0)}}, scale only axis",
        f"width={_COLOUR_BAR_WIDTH_CM}cm, height={height:.3g}cm",
        r"xmin=0, xmax=1, xtick=\empty, ytick pos=right, tick align=outside, font=\footnotesize",
        _format_axis_options("y", y_axis),
    ]
    return _format_cells(column, layout, _COLOUR_BAR_WIDTH_CM, height, left) + _format_axis(options)


def _format_trace(trace: Spec, layout: Spec) -> str:
    x, y = (_clip_coordinates(trace[name], layout[f"{name}axis"]) for name in "xy")
    is_finite = np.isfinite(x + y)
    if not is_finite.any():
        return ""
    rows = "".join(
        f"{a:.10g} {b:.10g}\n" for a, b in np.where(is_finite, [x, y], np.nan).T.tolist()
    )
    closing = r" \closedcycle" * (trace.get("fill") == "tozeroy")
    plot = f"\\addplot[{_format_style(trace)}, forget plot] table {{\nx y\n{rows}}}{closing};"
    return f"% {_format_name(trace)}\n{plot}\n{_format_labels(trace, x, y)}"


def _format_labels(trace: Spec, x: Array, y: Array) -> str:
    """Return a node per point for `trace`'s text template, whose only field is customdata."""
    if "text" not in trace.get("mode", "") or "texttemplate" not in trace:
        return ""
    nodes = ""
    positions = np.broadcast_to(trace.get("textposition", "top right"), x.shape)
    for index in np.flatnonzero(np.isfinite(x + y)):
        side = "above" if "top" in positions[index] else "below"
        side += " left" if "left" in positions[index] else " right"
        text = trace["texttemplate"].strip()
        if field := _CUSTOMDATA_FIELD.search(text):
            number = format(trace["customdata"][index], field[1]).replace("-", "−")
            text = text.replace(field[0], number)
        point = f"axis cs:{x[index]:.10g},{y[index]:.10g}"
        nodes += f"\\node[{side}=3pt, font=\\scriptsize] at ({point}) {{{_format_line(text)}}};\n"
    return nodes


def _format_legend(traces: list[Spec]) -> str:
    """Return plotly's legend entries, in its order. A trace without points keeps its entry."""
    return "".join(
        f"\\addlegendimage{{{_format_style(trace)}}}\n\\addlegendentry{{{{{_format_name(trace)}}}}}\n"
        for trace in sorted(traces, key=lambda trace: trace.get("legendrank", _DEFAULT_LEGEND_RANK))
        if trace.get("name") and trace.get("showlegend", True)
    )


def _format_name(trace: Spec) -> str:
    return _format_line(trace.get("name", ""))


def _format_line(text: str) -> str:
    return convert_to_tex(text.replace("<br>", " "))


def _format_style(trace: Spec) -> str:
    """Return the TikZ options for the line, markers and fill of the scatter `trace`."""
    mode, line, marker = trace.get("mode", "lines"), trace.get("line", {}), trace.get("marker", {})
    colour = cells.parse_colour(line.get("color") or marker.get("color"))
    options = [f"color={_format_colour(colour)}"]
    if "lines" not in mode:
        options += ["only marks"]
    elif width := _POINTS_PER_PIXEL * line.get("width", 2):
        options += [f"line width={width:.2g}pt", _DASHES.get(line.get("dash", "solid"), "dashed")]
    else:
        options += ["draw=none"]
    if "markers" in mode:
        size = _POINTS_PER_PIXEL * np.mean(marker.get("size", 6)) / 2
        options += [_MARKS.get(marker.get("symbol"), "mark=*"), f"mark size={size:.2g}pt"]
        if outline := marker.get("line", {}).get("color"):
            options += [f"draw={_format_colour(cells.parse_colour(outline))}"]
    if trace.get("fill"):
        fill = cells.parse_colour(trace.get("fillcolor"))
        options += [f"fill={_format_colour(fill)}, fill opacity={fill[3]:g}"]
    if "opacity" in trace:
        options += [f"opacity={trace['opacity']}"]
    return ", ".join(options)


def _clip_coordinates(values: Array, axis: Spec) -> Array:
    """Clip `values` to a range that TeX can represent. On a log axis, values ≤ 0 become NaN."""
    numbers, is_log = np.asarray(values, dtype=float), axis.get("type") == "log"
    if is_log:
        numbers = np.where(numbers > 0, numbers, np.nan)
    if not (limits := axis.get("range")):
        return numbers
    bounds = np.sort(limits) + MAX_OVERSHOOT_AXIS_LENGTHS * np.ptp(limits) * np.array([-1, 1])
    return np.asarray(numbers.clip(*(10.0 ** bounds.clip(-300, 300) if is_log else bounds)))


def _format_colour(colour: cells.Colour) -> str:
    """Return `colour` in xcolor notation, without its opacity."""
    return "{{rgb,255:red,{:.0f};green,{:.0f};blue,{:.0f}}}".format(*colour)
