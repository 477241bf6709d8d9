"""An array from a user's file, with its column names and a record of how it was read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

# A dense or a sparse array; SciPy has no common type for the two.
Matrix = Any

_MAX_LISTED_NAMES = 8


def format_shape(array: Matrix) -> str:
    """Format the shape of `array`, such as "3 × 4". A scalar gives "1"."""
    return " × ".join(map(str, array.shape or (1,)))


def format_names(names: Sequence[str]) -> str:
    """Format `names` as a quoted list. A long list shows only its first and last items."""
    quoted = [repr(name[:40]) for name in names]
    if len(quoted) > _MAX_LISTED_NAMES:
        quoted[_MAX_LISTED_NAMES - 3 : -2] = ["…"]
    return ", ".join(quoted)


@dataclass(frozen=True, eq=False)
class LabelledArray:
    """A numeric array. All fields but `values` and `source` are empty unless it is a table.

    Parameters
    ----------
    values : ndarray or sparse array
        The numbers.
    source : str
        The file name, and the variable or sheet, for messages.
    column_names : tuple of str
        The header cell of each column.
    row_labels : tuple of str
        The text that identifies each row.
    column_errors : mapping of int to str
        Why a column cannot be used, by column index. `check` raises these, so that an invalid
        column does not prevent the selection of another.
    header_candidate : tuple of str
        The cells of the first row of `values`, if they could also be a header of numbers.
    empty_lines : tuple of int
        The line numbers of the empty rows that were skipped below the header.
    notes : tuple of str
        What else was skipped or interpreted.
    is_selected_column : bool
        Whether this is one column of a table, which the user selected by name.
    """

    values: Matrix
    source: str = ""
    column_names: tuple[str, ...] = ()
    row_labels: tuple[str, ...] = ()
    column_errors: Mapping[int, str] = field(default_factory=dict)
    header_candidate: tuple[str, ...] = ()
    empty_lines: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    is_selected_column: bool = False

    def check(self) -> Self:
        """Return the array, or raise ValueError unless it is a finite vector or matrix."""
        if self.column_errors:
            raise ValueError(
                f"cannot read {self.source}: {next(iter(self.column_errors.values()))}"
            )
        if self.values.ndim > 2:
            raise ValueError(
                f"{self.source} must be a vector or a matrix, but it is {format_shape(self.values)}"
            )
        values = self.values if isinstance(self.values, np.ndarray) else self.values.tocoo().data
        if count := np.count_nonzero(~np.isfinite(values)):
            raise ValueError(
                f"{self.source} must be finite, but has NaN or infinity in {count} of its entries"
            )
        return self

    def describe(self) -> str:
        """Format the source, the shape, the column names and the notes."""
        label = "column" if len(self.column_names) == 1 else "columns"
        names = f", {label} {format_names(self.column_names)}" if self.column_names else ""
        return "; ".join([f"{self.source}: {format_shape(self.values)}{names}", *self.notes])

    def to_matrix(self) -> Matrix:
        """Return `values`, with a vector as one column: MATLAB files lose a length-1 axis."""
        return self.values if self.values.ndim == 2 else self.values.reshape(-1, 1)

    def select_column(self, index: int) -> Self:
        """Return the column at `index`, as the user's selection."""
        return replace(self._take_columns([index]), is_selected_column=True)

    def drop_column(self, index: int) -> Self:
        """Return the table without the column at `index`."""
        return self._take_columns([k for k in range(len(self.column_names)) if k != index])

    def promote_header(self) -> Self:
        """Return the table with `header_candidate` as its header instead of its first row."""
        return replace(
            self,
            values=self.values[1:],
            column_names=self.header_candidate,
            row_labels=self.row_labels[1:],
            header_candidate=(),
        )

    def _take_columns(self, indices: list[int]) -> Self:
        errors = self.column_errors
        return replace(
            self,
            values=self.values.take(indices, axis=1),
            column_names=tuple(self.column_names[index] for index in indices),
            column_errors={new: errors[old] for new, old in enumerate(indices) if old in errors},
        )
