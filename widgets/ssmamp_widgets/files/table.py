"""Interpretation of a `Grid` as a table: which columns are data, row labels or row numbers."""

import re

import numpy as np

from ssmamp_widgets.files.grid import FileFormatError, Grid
from ssmamp_widgets.files.header import MIN_LABEL_COUNT, Header, find_header, is_text
from ssmamp_widgets.files.labelled_array import LabelledArray, format_names

_THOUSANDS = re.compile(r"[+−-]?[1-9]\d{0,2},\d{3}")
# A formatted number, such as $1,234.50, (1.5), 12 % or 3 kg, but not a date or a time.
_QUANTITY = re.compile(r"[^\w#]*\d+([\s,.']\d{3})*([.,]\d+)?\D*")
_PREFIXED_QUANTITY = re.compile(rf"{_QUANTITY.pattern}|.*[\s($€£¥][+-]?[\d,]+[.,]\d+\D*")
# What pandas and readr call an unnamed column, and what pandas' reset_index calls the index.
_PLACEHOLDER_NAME = re.compile(r"(Unnamed: [\d.]+|\.\.\.\d+)?")
_INDEX_NAMES = "index", "level_0"
_SUMMARY_LABEL = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)

# Maximum ratio of a row number to the row count: a subsampled table keeps its original numbers.
_MAX_ROW_NUMBER_RATIO = 4


def read_table(grid: Grid) -> LabelledArray:
    """Return the data columns of `grid` with their names, and notes on what was skipped."""
    return _TableReader(grid).read()


class _TableReader:
    """The rows of a `Grid` below its header. Columns keep their indices in the file."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self.header = grid, find_header(grid)
        rows = slice(self.header.data_start, None)
        self.cells, self.values = grid.cells[rows], grid.values[rows]
        self.line_numbers, self.cell_counts = grid.line_numbers[rows], grid.cell_counts[rows]
        self.is_filled, self.is_number = self.cells != "", np.isfinite(self.values)
        self.names = self._read_names()

    def read(self) -> LabelledArray:
        self._check_row_lengths()
        is_used = self.is_filled.any(axis=0)
        if is_used.sum() > 1:
            is_used |= np.array(self.names) != ""  # A named column without values is an error.
        is_numeric = np.asarray(self.is_number.all(axis=0))
        columns = np.flatnonzero(is_used).tolist()
        label_columns = [k for k in columns if not is_numeric[k] and self._is_label_column(k)]
        columns = [k for k in columns if k not in label_columns]
        index_columns = []
        while columns and self._is_index_column(columns[0]):
            index_columns.append(columns.pop(0))
        if not columns:
            raise FileFormatError("it contains no column of numbers")
        self._check_commas(columns)
        self._check_summary_rows(columns, label_columns)

        errors = {i: self._explain_column(k) for i, k in enumerate(columns) if not is_numeric[k]}
        is_last_column = columns[0] == max(columns + label_columns)
        if not is_last_column and is_numeric[columns[0]] and self._may_be_index(columns[0]):
            errors[0] = (
                f"{self._format_column(columns[0])} looks like row numbers. If it is, delete it "
                "(in pandas, save with index=False). If it is data, name it and move it behind "
                "another column of numbers, or in a text file write its first value as in 1.0"
            )
        values = self.values.take(columns, axis=1)
        has_names, first_line = any(self.names), self.line_numbers[0]
        start_line = self.grid.line_numbers[self.header.data_start - 1] if has_names else first_line
        return LabelledArray(
            values if values.imag.any() else np.ascontiguousarray(values.real),
            column_names=tuple(self.names[k] or f"column {k + 1}" for k in columns if has_names),
            row_labels=tuple(self.cells[:, label_columns[0]].tolist() if label_columns else ()),
            column_errors=errors,
            header_candidate=tuple(self.cells[0, k] for k in columns if self.header.is_ambiguous),
            empty_lines=tuple(line for line in self.grid.empty_lines if line > start_line),
            notes=self._list_skipped(label_columns, index_columns),
        )

    def _read_names(self) -> list[str]:
        """Return the header cell of each column, or "" where there is none."""
        grid, (data_start, row_index, _) = self.grid, self.header
        cells = [] if row_index is None else grid.cells[row_index].tolist()
        # R's write.table omits the header cell of the row names.
        is_one_short = data_start and grid.cell_counts[data_start - 1] == self.cell_counts[0] - 1
        if is_one_short and not cells and (self._is_row_index(0) or not self.is_number[:, 0].any()):
            self.header = Header(data_start, data_start - 1)
            cells = ["", *grid.cells[data_start - 1, :-1].tolist()]
        # Names that contain spaces cannot be matched to space-delimited columns.
        elif cells and grid.is_space_delimited and any(cells[self.cell_counts.max() :]):
            self.header, cells = Header(data_start, None), []
        return [" ".join(cell.split()) for cell in cells] or [""] * self.cells.shape[1]

    def _check_row_lengths(self) -> None:
        """Refuse a row with too few or too many cells, whose values may be in other columns."""
        is_common = 2 * self.is_filled.sum(axis=0) > len(self.cells)
        min_count = np.flatnonzero(is_common).max(initial=0) + 1
        max_count = max(min_count, np.flatnonzero(np.array(self.names) != "").max(initial=0) + 1)
        is_ragged = (self.cell_counts < min_count) | self.is_filled[:, max_count:].any(axis=1)
        if is_ragged.any():
            row = is_ragged.argmax()
            raise FileFormatError(
                f"line {self.line_numbers[row]} has {np.flatnonzero(self.is_filled[row])[-1] + 1} "
                f"cells, but the table has {max_count} columns"
            )

    def _is_label_column(self, column: int) -> bool:
        """Return whether `column` is text that identifies the rows, or is the same in all."""
        cells = self.cells[self.is_filled[:, column], column].tolist()
        distinct_count, number_count = len(set(cells)), self.is_number[:, column].sum()
        # pandas and R leave the header of row labels blank. Some may repeat, or be numbers.
        is_unnamed = any(self.names) and not any(self.names[: column + 1])
        if is_unnamed and 2 * (distinct_count - number_count) > len(cells):
            return True
        # Only the first column may have labels such as "sample 1.5"; elsewhere it is "EUR 1.5".
        quantity = _PREFIXED_QUANTITY if self.is_filled[:, :column].any() else _QUANTITY
        text_count = sum(is_text(cell) and not quantity.fullmatch(cell) for cell in cells)
        if number_count or 2 * text_count <= len(cells):
            return False
        is_constant = distinct_count == 1 and len(cells) == len(self.cells)
        return is_constant or distinct_count == len(cells)

    def _is_index_column(self, column: int) -> bool:
        """Return whether both the header and the values mark `column` as row numbers."""
        name, cells = self.names[column], self.cells[:, column].tolist()
        if name in _INDEX_NAMES:
            return self._is_row_index(column)
        is_unique_integer = all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)
        return any(self.names) and bool(_PLACEHOLDER_NAME.fullmatch(name)) and is_unique_integer

    def _may_be_index(self, column: int) -> bool:
        """Return whether either the header or the values mark `column` as row numbers."""
        is_unnamed = any(self.names) and _PLACEHOLDER_NAME.fullmatch(self.names[column])
        return bool(is_unnamed) or self._is_row_index(column)

    def _is_row_index(self, column: int) -> bool:
        """Return whether `column` is a 0- or 1-based row index, possibly shuffled or subsampled."""
        # A row index has no decimal point, so a first value such as 1.0 marks the column as data.
        values, row_count = self.values[:, column].real, len(self.values)
        if not self.cells[0, column].isdecimal():
            return False
        if row_count < MIN_LABEL_COUNT:
            return bool(row_count > 2 and values[0] in (0, 1) and (np.diff(values) == 1).all())
        row_numbers = np.arange(_MAX_ROW_NUMBER_RATIO * row_count)
        return np.intersect1d(values, row_numbers).size == row_count

    def _check_commas(self, columns: list[int]) -> None:
        """Refuse commas in numbers, unless they can only be decimal commas."""
        is_data = self.is_number & np.isin(np.arange(self.cells.shape[1]), columns)
        has_comma = is_data & (np.strings.find(self.cells, ",") >= 0)
        if not has_comma.any():
            return
        has_point = (is_data & (np.strings.find(self.cells, ".") >= 0)).any()
        if has_point or all(map(_THOUSANDS.fullmatch, self.cells[has_comma].tolist())):
            row, column = np.argwhere(has_comma)[0]
            raise FileFormatError(
                f"{self._format_cell(row, column)}: {self.cells[row, column]!r} has a comma that "
                "could mark decimals or thousands. "
                "Save the file with decimal points and no thousands separators"
            )

    def _check_summary_rows(self, columns: list[int], label_columns: list[int]) -> None:
        """Refuse a row that is labelled as a total, or a named table's last row of column sums."""
        labels = self.cells.take(label_columns, axis=1).tolist()
        is_summary = [any(map(_SUMMARY_LABEL.fullmatch, row)) for row in labels]
        last, sums = self.values[-1, columns], np.nansum(self.values[:-1, columns], axis=0)
        if any(self.names) and len(self.values) >= MIN_LABEL_COUNT:
            is_summary[-1] |= np.mean(np.isclose(last, sums, 1e-4, 0) & (abs(last) > 1)) > 0.5
        if any(is_summary):
            raise FileFormatError(
                f"line {self.line_numbers[is_summary.index(True)]} looks like a total of the "
                "other rows, not a measurement. Delete it"
            )

    def _explain_column(self, column: int) -> str:
        """Return why `column`, which has a cell without a number, cannot be used."""
        cells, is_number = self.cells[:, column].tolist(), self.is_number[:, column]
        texts = [cell for cell, is_valid in zip(cells, is_number, strict=True) if not is_valid]
        if not (is_number.any() or any(map(is_text, cells))):
            return f"{self._format_column(column)} contains no numbers"
        if 2 * sum(
            is_text(text) and not _PREFIXED_QUANTITY.fullmatch(text) for text in texts
        ) > len(cells):
            if is_number.any():
                row = int(is_number.argmax())
                return f"{self._format_cell(row, column)}: {cells[row]!r} is a number among text"
            return (
                f"{self._format_column(column)} contains repeated text "
                f"({format_names(list(dict.fromkeys(texts)))}). If it is a variable, code each "
                "category as 0 and 1, or True and False. Otherwise delete it"
            )
        reason = f"{texts[0][:40]!r} is not a number" if texts[0] else "the cell is empty"
        return f"{self._format_cell(int(is_number.argmin()), column)}: {reason}"

    def _list_skipped(self, label_columns: list[int], index_columns: list[int]) -> tuple[str, ...]:
        data_start, name_row, _ = self.header
        lines = [str(self.grid.line_numbers[k]) for k in range(data_start) if k != name_row]
        if len(lines) > 2:
            lines[1:-1] = ["…"]
        return (
            *([f"skipped line{'s' * (len(lines) > 1)} {', '.join(lines)}"] if lines else []),
            *(f"skipped {self._format_column(k)} (row numbers)" for k in index_columns),
            *(f"skipped {self._format_column(k)} (row labels)" for k in label_columns),
        )

    def _format_column(self, column: int) -> str:
        name = self.names[column]
        return f"column {name[:40]!r}" if name else f"column {column + 1}"

    def _format_cell(self, row: int, column: int) -> str:
        return f"line {self.line_numbers[row]}, {self._format_column(column)}"
