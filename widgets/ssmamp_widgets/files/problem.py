"""Validation of the loaded A and y as a pair, and text summaries of the solution."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse

from ssmamp_core import Solution, Status
from ssmamp_core.arrays import Array
from ssmamp_widgets.files.labelled_array import LabelledArray, Matrix, format_names, format_shape

_SWAPPED_HINT = "Are A and y swapped?"


@dataclass(frozen=True)
class Problem:
    """The linear inverse problem y = Ax + n, as loaded from files.

    Parameters
    ----------
    A : ndarray or sparse array of shape (M, N)
        The measurement matrix.
    y : ndarray of shape (M,) or (M, set_count)
        One measurement vector, or one set of measurements per column.
    is_transposed : bool
        Whether the file stored one set per row instead.
    a_input, y_input : LabelledArray
        The names and the origin of `A` and of `y`.
    """

    A: Matrix
    y: Array
    is_transposed: bool
    a_input: LabelledArray
    y_input: LabelledArray

    @classmethod
    def from_arrays(cls, a_input: LabelledArray, y_input: LabelledArray) -> Self:
        """Validate A and y, and orient y with one set per column.

        Parameters
        ----------
        a_input : LabelledArray
            The measurement matrix. If y is a selected column of it, that column is removed.
        y_input : LabelledArray
            A vector, or a 2-D array with one set of measurements per row or per column.

        Returns
        -------
        Problem
            The validated problem.

        Raises
        ------
        ValueError
            If an array is invalid, or the two do not match. The message suggests the likely cause.
        """
        a_input, y_input = _resolve_numeric_headers(a_input.check(), y_input.check())
        a_input = _remove_response(a_input, y_input)
        A, y = a_input.to_matrix(), y_input.values
        row_count, column_count = A.shape
        if 1 in A.shape and y.ndim == 2 and 1 not in y.shape:
            raise ValueError(
                f"A is only {format_shape(A)}, and y is {format_shape(y)}. {_SWAPPED_HINT}"
            )
        if A.shape == y.shape and column_count > 1 and not (y != A).sum():
            advice = "Choose another variable or file for y"
            if names := a_input.column_names:
                advice = f"Select a response column, as with --y-variable: {format_names(names)}"
            raise ValueError(f"A and y are the same array. {advice}")
        if row_count not in y.shape:
            raise ValueError(
                f"A is {format_shape(A)}, so y needs {row_count} rows, "
                f"but its shape is {y.shape}.{_format_mismatch_hint(a_input, y_input)}"
            )
        _check_row_order(a_input, y_input)
        y = y if isinstance(y, np.ndarray) else y.toarray()
        is_transposed = row_count not in (len(y), y.size)
        y = np.ravel(y) if y.size == row_count else y.T if is_transposed else y
        return cls(A, y, is_transposed, a_input, y_input)

    @property
    def entry_names(self) -> tuple[str, ...]:
        """The name of each entry of x, or an empty tuple."""
        return self.a_input.column_names

    @property
    def set_names(self) -> tuple[str, ...]:
        """The name of each set of measurements, or an empty tuple."""
        is_by_row = self.y_input.values.shape[0] != len(self.y)
        return self.y_input.row_labels if is_by_row else self.y_input.column_names

    def format_set(self, index: int) -> str:
        """Format the 1-based number and any name of the set of measurements at `index`."""
        return f"set {index + 1}" + (f" ({self.set_names[index]})" if self.set_names else "")

    def describe(self) -> str:
        """Return a sentence with the shapes of A and y."""
        sparse_prefix = "sparse, " if scipy.sparse.issparse(self.A) else ""
        sets_prefix = ""
        if self.y.ndim == 2:
            axis_name = "row" if self.is_transposed else "column"
            sets_prefix = f"{self.y.shape[1]} sets, one in each {axis_name}, of "
        matrix_text = sparse_prefix + format_shape(self.A)
        shapes = f"A is {matrix_text}; y has {sets_prefix}{len(self.y)} measurements."
        if self.y.size > len(self.y) * self.A.shape[1]:
            return f"{shapes} That is more sets than x has entries. {_SWAPPED_HINT}"
        if (index := _find_equal_column(self.A, self.y)) is not None:
            return f"{shapes} y equals column {index + 1} of A. If that is the response, delete it."
        return shapes

    def to_file_orientation(self, values: Array) -> Array:
        """Return `values`, an array shaped like x, in the orientation that y had in its file."""
        return values.T if self.is_transposed else values

    def format_status(self, solution: Solution) -> str:
        """Return the status message of `solution`, with the sets of y numbered from 1."""
        columns = solution.columns
        if not columns:
            return solution.message
        set_count, solved_count = self.y.shape[1], len(columns)
        converged_count = sum(column.status is Status.converged for column in columns)
        failure_count = sum(not column.is_recovery for column in columns)
        sentences = [
            f"Stopped after {solved_count} of {set_count} sets."
            if solved_count < set_count
            else "",
            f"{converged_count} of {solved_count} converged.",
            f"That is no recovery for {failure_count} of the {solved_count}."
            if failure_count
            else "",
            f"The worst is {self.format_set(solution.worst)}: {columns[solution.worst].message}",
        ]
        return " ".join(filter(None, sentences))


def format_estimates(solution: Solution, *, is_noise_estimated: bool = True) -> str:
    """Format the estimated prior, noise variance, MSE and relative residual as one line.

    Parameters
    ----------
    solution : Solution
        The result of ``solve``. Density and intercept are averaged over the sets of y.
    is_noise_estimated : bool, default True
        Whether the noise variance was estimated. If it was given, it is omitted.

    Returns
    -------
    str
        The summary.
    """
    set_solutions = solution.columns or (solution,)
    density = np.mean([column.prior.density for column in set_solutions])
    noise_text = f", noise variance {solution.noise_variance:.3g}" if is_noise_estimated else ""
    intercept_text = (
        f", intercept {np.mean(solution.intercept):.6g}" if np.any(solution.intercept) else ""
    )
    return (
        f"Learnt{', on average' if len(set_solutions) > 1 else ''}: "
        f"{density:.1%} of x is non-zero{intercept_text}{noise_text}. "
        f"Estimated MSE of an entry {solution.mse:.3g}; ‖y − Ax‖/‖y‖ = {solution.fit:.3g}."
    )


def needs_intercept(solution: Solution) -> bool:
    """Return whether the residual of any set of y has a constant offset."""
    return any(
        diagnostic.code == "missing_intercept"
        for column in solution.columns or (solution,)
        for diagnostic in column.diagnostics
    )


def _resolve_numeric_headers(
    A: LabelledArray, y: LabelledArray
) -> tuple[LabelledArray, LabelledArray]:
    """Take a first row that could be a header for one if only then the row counts match."""
    row_count, y_shape = A.to_matrix().shape[0], y.to_matrix().shape
    if A.header_candidate and y.header_candidate and row_count == y_shape[0]:
        raise ValueError(
            f"the first rows of {A.source} ({format_names(A.header_candidate)}) and of {y.source} "
            f"({format_names(y.header_candidate)}) could be headers or a measurement. Give y a "
            "header of text: instead of that row if it is a header, or above it if it is data"
        )
    if row_count not in y_shape:
        if A.header_candidate and row_count - 1 in y_shape:
            return A.promote_header(), y
        if y.header_candidate and row_count + 1 == y_shape[0]:
            return A, y.promote_header()
    return A, y


def _remove_response(A: LabelledArray, y: LabelledArray) -> LabelledArray:
    """Return the table `A` without the column that was selected as `y`. Refuse other copies."""
    if y.is_selected_column and y.column_names[0] in A.column_names:
        index = A.column_names.index(y.column_names[0])
        if np.array_equal(A.values[:, index], y.values[:, 0]):
            if len(A.column_names) == 1:
                raise ValueError(f"{A.source} has no numeric column besides y")
            A = A.drop_column(index)
    if A.column_names and (copy_index := _find_equal_column(A.values, y.values)) is not None:
        raise ValueError(
            f"y equals the column {A.column_names[copy_index]!r} of {A.source}, and would be "
            "fitted by itself. Delete that column, or give the table alone and select the column "
            "as y, as with --y-variable"
        )
    return A


def _find_equal_column(A: Matrix, y: Matrix) -> int | None:
    """Return the index of a column of a dense `A` that equals a non-constant vector `y`."""
    if scipy.sparse.issparse(A) or scipy.sparse.issparse(y) or y.size != len(A):
        return None
    y = y.ravel()
    candidates = np.flatnonzero(np.isclose(A[0], y[0], atol=0) & (y != y[0]).any()).tolist()
    return next((k for k in candidates if np.allclose(A[:, k], y, atol=0)), None)


def _check_row_order(A: LabelledArray, y: LabelledArray) -> None:
    """Refuse tables that have the same row labels in different orders."""
    if sorted(A.row_labels) == sorted(y.row_labels):
        for index, (a_label, y_label) in enumerate(zip(A.row_labels, y.row_labels, strict=True)):
            if a_label != y_label:
                raise ValueError(
                    f"row {index + 1} is {a_label!r} in {A.source}, but {y_label!r} in "
                    f"{y.source}. Sort both tables in the same order"
                )


def _format_mismatch_hint(A: LabelledArray, y: LabelledArray) -> str:
    """Return the likely cause of a mismatch between the shapes of `A` and `y`, or ""."""
    (row_count, column_count), y_shape = A.to_matrix().shape, y.to_matrix().shape
    for table, missing_count in (y, row_count - y_shape[0]), (A, y_shape[0] - row_count):
        if 0 < missing_count <= len(table.empty_lines):
            return f" Line {table.empty_lines[0]} of {table.source} is empty: is a value missing?"
    if row_count + 1 in y_shape:
        return " If y starts with a header that is a number, delete that line."
    if row_count - 1 in y_shape:
        header = f" Its header is {format_names(y.column_names)}." if y.column_names else ""
        return f" Is a value of y missing, or does A start with a numeric header?{header}"
    return " Was A saved transposed?" if column_count in y.values.shape else ""
