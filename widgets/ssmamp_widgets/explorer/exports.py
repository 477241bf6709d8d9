"""CSV and NPZ exports. They are built from figure specs, so they match the plots."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ssmamp_core.arrays import Array
from ssmamp_widgets.explorer import link
from ssmamp_widgets.explorer.settings import Settings
from ssmamp_widgets.figures.curves import SEED_COUNT
from ssmamp_widgets.figures.specs import Spec

FORMAT_VERSION = 1


@dataclass(frozen=True)
class _Series:
    """A curve, or a matrix `values` with column coordinates `x` and row coordinates `y`."""

    figure: str
    name: str
    axes: tuple[str, str]
    x: Array
    y: Array
    values: Array | None


def to_csv(figures: Mapping[str, Spec]) -> bytes:
    """Return one row per finite point or cell, in UTF-8 with a byte-order mark for spreadsheets."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["figure", "series", "x_axis", "x", "y_axis", "y", "value", "format_version"])
    for series in _iter_series(figures):
        columns = [series.x, series.y]
        if series.values is not None:
            columns = [*np.meshgrid(series.x, series.y), series.values]
        rows = np.stack(columns, axis=-1).reshape(-1, len(columns))
        for x, y, *cell in rows[np.isfinite(rows).all(axis=1)].tolist():
            coordinates = series.axes[0], x, series.axes[1], y
            writer.writerow(
                [series.figure, series.name, *coordinates, *(cell or [""]), FORMAT_VERSION]
            )
    return text.getvalue().encode("utf-8-sig")


def to_npz(figures: Mapping[str, Spec], settings: Settings) -> bytes:
    """Return the arrays ``FIGURE/SERIES/x``, ``/y`` and ``/values``, and a link to `settings`."""
    arrays = {
        "format_version": np.array(FORMAT_VERSION),
        "link": np.array(link.format_query(settings)),
    }
    for series in _iter_series(figures):
        components = {"x": series.x, "y": series.y, "values": series.values}
        arrays |= {
            f"{series.figure}/{series.name}/{key}": array
            for key, array in components.items()
            if array is not None
        }
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def _iter_series(figures: Mapping[str, Spec]) -> Iterator[_Series]:
    """Yield the data of each trace, except unnamed decorations and all-NaN placeholders."""
    for figure, spec in figures.items():
        x_axis, y_axis = (
            _strip_markup(spec["layout"][key]["title"]["text"]) for key in ("xaxis", "yaxis")
        )
        for trace in spec["data"]:
            values = trace.get("customdata", trace["z"]) if "z" in trace else None
            index = np.arange(1, 1 if values is None else len(values) + 1)
            x, y = trace.get("x", index), trace.get("y", index)
            if trace.get("name") and np.isfinite(y if values is None else values).any():
                yield _Series(figure, trace["name"], (x_axis, y_axis), x, y, values)
            if trace.get("meta") == SEED_COUNT:
                name = f"{trace['legendgroup']}, {SEED_COUNT}"
                yield _Series(figure, name, (x_axis, "Seeds"), x, trace["customdata"], None)


def _strip_markup(text: str) -> str:
    """Return the axis title `text` without HTML tags and without its colour key."""
    return re.sub("<.*?>| · .*", "", text.replace("<sup>", "^"))
