"""A heatmap trace as coloured rectangles, for formats that have no heatmap of their own."""

import re
from collections import defaultdict
from itertools import pairwise

import numpy as np

from ssmamp_core.arrays import Array
from ssmamp_widgets.figures.specs import Spec

Colour = tuple[float, ...]
"""Red, green and blue from 0 to 255, and the opacity from 0 to 1."""

Rectangle = tuple[int, int, int, int]
"""Left, bottom, width and height, in units of 1 / GRID_SIZE of the plot area."""

GRID_SIZE = 3600
LEVEL_COUNT = 256

# The static site has no plotly package in which to look up this scale.
_VIRIDIS = "#440154 #472d7b #3b528b #2c728e #21918c #28ae80 #5ec962 #addc30 #fde725"


def parse_colour(colour: object) -> Colour:
    """Parse a CSS colour. Any notation other than "#rrggbb", "#rgb" and rgb(a) gives grey."""
    text = colour if isinstance(colour, str) else ""
    if re.fullmatch("#([0-9a-fA-F]{3}){1,2}", text):
        digits = text[1:] if len(text) == 7 else re.sub("(.)", r"\1\1", text[1:])
        return *bytes.fromhex(digits), 1
    channels = map(float, re.findall(r"[\d.]+", text)) if text.startswith("rgb") else [128] * 3
    return (*channels, 1)[:4]


def get_colour_limits(trace: Spec) -> tuple[float, float]:
    """Return the z at both ends of the colour scale of the heatmap `trace`."""
    z = np.asarray(trace["z"], dtype=float)
    finite_z = z[np.isfinite(z)] if np.isfinite(z).any() else np.zeros(1)
    low, high = trace.get("zmin", finite_z.min()), trace.get("zmax", finite_z.max())
    return (low, high) if low < high else (low - 0.5, low + 0.5)


def compute_cell_edges(trace: Spec, name: str, axis: Spec) -> Array:
    """Return the cell boundaries along `name`, "x" or "y". On a log `axis` they are exponents."""
    count = np.shape(trace["z"])[name == "x"]
    step = trace.get(f"d{name}", 1)
    positions = np.asarray(
        trace.get(name, trace.get(f"{name}0", 0) + step * np.arange(count)), dtype=float
    )
    if axis.get("type") == "log":
        positions = np.log10(positions)
    if positions.size > count:
        return positions
    if count == 1:
        return np.asarray(positions + step * np.array([-0.5, 0.5]))
    padded = np.pad(positions, 1, "reflect", reflect_type="odd")
    return np.asarray((padded[1:] + padded[:-1]) / 2)


def compute_rectangles(trace: Spec, layout: Spec) -> dict[Colour, list[Rectangle]]:
    """Return the cells of `trace` within the axis ranges of `layout`, merged where equal."""
    low, high = get_colour_limits(trace)
    fractions = ((np.asarray(trace["z"], dtype=float) - low) / (high - low)).clip(0, 1)
    levels = np.nan_to_num((fractions * (LEVEL_COUNT - 1)).round(), nan=-1).astype(int)
    x, y = (_compute_grid_edges(trace, name, layout[f"{name}axis"]) for name in "xy")
    row_spans: dict[tuple[int, int, int], list[list[int]]] = defaultdict(list)
    for row, row_levels in enumerate(levels):
        boundaries = np.flatnonzero(np.diff(row_levels, prepend=-2, append=-2)).tolist()
        for start, stop in pairwise(boundaries):
            spans = row_spans[row_levels[start], start, stop]
            if spans and spans[-1][1] == row:
                spans[-1][1] += 1
            else:
                spans.append([row, row + 1])
    palette, rectangles = _build_palette(trace), defaultdict(list)
    for (level, start, stop), spans in row_spans.items():
        for first_row, end_row in spans:
            (left, right), (bottom, top) = (
                sorted((x[start], x[stop])),
                sorted((y[first_row], y[end_row])),
            )
            if level >= 0 and left < right and bottom < top:
                rectangles[palette[level]].append((left, bottom, right - left, top - bottom))
    return {colour: group for colour, group in rectangles.items() if colour[3] > 0}


def _compute_grid_edges(trace: Spec, name: str, axis: Spec) -> list[int]:
    """Return the cell boundaries along `name`, from 0 to GRID_SIZE over the range of `axis`."""
    start, end = axis["range"]
    fractions = (compute_cell_edges(trace, name, axis) - start) / (end - start)
    return [*(GRID_SIZE * fractions.clip(0, 1)).round().astype(int).tolist()]


def _build_palette(trace: Spec) -> list[Colour]:
    """Sample the colour scale of `trace` at LEVEL_COUNT levels. The default is Viridis."""
    scale = trace.get("colorscale", "Viridis")
    if scale == "Viridis":
        scale = [(index / 8, colour) for index, colour in enumerate(_VIRIDIS.split())]
    elif isinstance(scale, str):
        from plotly.colors import get_colorscale

        scale = get_colorscale(scale)
    positions, colours = zip(*scale, strict=True)
    fractions = np.linspace(0, 1, LEVEL_COUNT)[:: -1 if trace.get("reversescale") else 1]
    channels = np.transpose([*map(parse_colour, colours)])
    palette = np.transpose([np.interp(fractions, positions, channel) for channel in channels])
    return [*map(tuple, palette.round(2).tolist())]
