"""Detection of a table's header, among titles, metadata and rows of units."""

import re
from typing import NamedTuple

import numpy as np

from ssmamp_core.arrays import Array
from ssmamp_widgets.files.grid import BOOLEANS, FileFormatError, Grid

MIN_LABEL_COUNT = 8
"""The length from which a regular sequence of numbers is unlikely to be data."""

_MISSING = re.compile(r"NA|na|(?i:n/a|nan|[+-]?inf(inity)?|null|none|#.*[!?]|#n/a)")


class Header(NamedTuple):
    """The position of a table's data in its `Grid`, and its column names.

    Attributes
    ----------
    data_start : int
        The index of the first row of data.
    row_index : int or None
        The index of the row of names, if there is one.
    is_ambiguous : bool
        Whether the first row of data could also be a header of numbers.
    """

    data_start: int
    row_index: int | None
    is_ambiguous: bool = False


def find_header(grid: Grid) -> Header:
    """Locate the header and the first row of data. Raise FileFormatError if there is no data."""
    # The lower half follows any title, so it shows the columns of the table.
    lower_half = slice(len(grid.cells) // 2, None)
    number_counts = np.isfinite(grid.values[lower_half]).sum(axis=0)
    if not number_counts.any():
        raise FileFormatError("it contains no row of numbers")
    numeric_columns = np.flatnonzero(2 * number_counts >= number_counts.max())
    table_columns = np.flatnonzero((grid.cells[lower_half] != "").any(axis=0))

    text_rows: list[int] = []  # Those that are as wide as the table, unlike most titles.
    for index, cells in enumerate(grid.cells):
        first, last = np.flatnonzero(cells != "")[[0, -1]]
        is_value = _find_values(grid, index)
        has_text = any(is_text(cells[k]) for k in numeric_columns if not is_value[k])
        if has_text and not is_value[numeric_columns].any():
            if last >= numeric_columns[-1]:
                text_rows.append(index)
        elif text_rows:
            # Below a two-row header, pandas writes the name of the index in a row of its own.
            if last >= numeric_columns[0] or grid.cells[text_rows[-1], first]:
                return Header(index, _select_name_row(grid, text_rows, index))
        elif is_value[first] or (
            numeric_columns[-1] <= last <= table_columns[-1]
            and (is_value[last] or not grid.is_space_delimited)
        ):
            has_blank_corner = bool(first > table_columns[0])
            label_columns = numeric_columns[is_value[numeric_columns]]
            return _classify_first_row(grid, index, label_columns, has_text or has_blank_corner)
    raise FileFormatError("it contains no row of numbers")


def _classify_first_row(grid: Grid, index: int, columns: Array, has_non_number: bool) -> Header:
    """Decide whether row `index`, with numbers in `columns`, is a header such as wavelengths."""
    labels = grid.cells[index, columns].tolist()
    if not labels or index + 1 == len(grid.cells):
        return Header(index, None)
    is_candidate = _could_be_header(labels, grid.values[index:, columns].real)
    has_decimals = "." in "".join(grid.cells[-1, columns].tolist())
    is_pandas_default = labels == list(map(str, range(len(labels)))) and (
        len(labels) >= MIN_LABEL_COUNT or (len(labels) > 1 and has_decimals)
    )
    if (is_candidate and has_non_number) or is_pandas_default:
        return Header(index + 1, index)
    return Header(index, None, is_candidate)


def is_text(cell: str) -> bool:
    """Return whether `cell`, which has no number, is other than empty or a marker such as NA."""
    return bool(cell) and not _MISSING.fullmatch(cell)


def _find_values(grid: Grid, index: int) -> Array:
    """Return the mask of the numbers in row `index`. "true" is a name above other numbers."""
    is_boolean, is_last_boolean = (
        np.array([cell.lower() in BOOLEANS for cell in grid.cells[k].tolist()]) for k in (index, -1)
    )
    is_title = is_boolean & ~is_last_boolean & (is_boolean | np.isnan(grid.values[index])).all()
    return np.asarray(np.isfinite(grid.values[index]) & ~is_title)


def _select_name_row(grid: Grid, indices: list[int], data_start: int) -> int:
    """Return the row with the most distinct cells, since units and group names repeat.

    Of equal rows, it is the first that no empty line separates from the data.
    """

    def rank_row(index: int) -> tuple[int, bool]:
        line_count = grid.line_numbers[data_start] - grid.line_numbers[index]
        return len(set(grid.cells[index].tolist()) - {""}), line_count == data_start - index

    return max(indices, key=rank_row)


def _could_be_header(labels: list[str], values: Array) -> bool:
    """Return whether `values[0]`, spelled `labels`, differs in kind from the other rows."""
    first, body = values[0], values[1:][np.isfinite(values[1:]).all(axis=1)]
    if not body.size or len(set(labels)) < len(labels):
        return False
    is_integer = all(map(str.isdecimal, labels))
    is_counter = is_integer and first[0] <= (len(first) > 1) and (np.diff(first) == 1).all()
    is_monotonic = np.abs(np.sign(np.diff([first, body[-1]])).sum(axis=1)) == len(first) - 1
    low, high = body.min(axis=0), body.max(axis=0)
    is_outlier = (first < 2 * low - high) | (first > 2 * high - low)
    return bool(
        is_counter
        or (is_integer and np.mean(body % 1 > 0) > 0.5)
        or (len(first) >= MIN_LABEL_COUNT and is_monotonic[0] and not is_monotonic[1])
        or (len(body) >= MIN_LABEL_COUNT and is_outlier.mean() > 0.5)
    )
