"""The table of the entries of x: each one's name, estimate, interval and inclusion probability."""

import csv
import io
import re
from typing import NamedTuple

import numpy as np

from ssmamp_core import Solution
from ssmamp_core.arrays import Array
from ssmamp_widgets.files.problem import Problem

_Z_SCORE_95 = 1.959964  # Two-sided 95 % quantile of the standard normal distribution.
# Where a spreadsheet would start a formula, also one that splits cells at semicolons, or would
# convert a name such as 007 or 1-2. A plain decimal number is displayed unchanged.
_NON_TEXT_START = re.compile(
    r"(?:^|(?<=;))(?=\s*[=+\-@＝＋－＠])|^(?=\d)(?!(0|[1-9]\d{0,9})(\.\d*[1-9])?$)"
)


class EntryListing(NamedTuple):
    """The table of entries, formatted for display.

    Attributes
    ----------
    header : list of str
        The column titles.
    rows : list of list of str
        The cells of any intercept, and then those of each listed entry.
    is_nonzero : list of bool
        Whether each row is an entry that is probably non-zero.
    caption : str
        Which entries are listed.
    """

    header: list[str]
    rows: list[list[str]]
    is_nonzero: list[bool]
    caption: str


def compute_interval(estimate: complex | Array, variance: float | Array) -> tuple[Array, Array]:
    """Return the ends of the Gaussian 95 % interval. A complex one has an interval in each part."""
    # A complex entry's variance is split equally between its real and imaginary parts.
    direction = (1 + 1j) / np.sqrt(2) if np.iscomplexobj(estimate) else 1
    half_width = _Z_SCORE_95 * np.sqrt(variance) * direction
    return np.asarray(estimate - half_width), np.asarray(estimate + half_width)


def find_support(solution: Solution, max_count: int | None = None) -> Array:
    """Return the sorted indices of the entries that are probably non-zero.

    Of more than `max_count`, those with the largest z-scores are kept, which have no unit.
    """
    support = np.flatnonzero(solution.nonzero_probability > 0.5)
    inverse_z_scores = np.sqrt(solution.variance[support]) / (abs(solution.x[support]) + 1e-300)
    return np.sort(support[np.argsort(inverse_z_scores, kind="stable")[:max_count]])


def list_entries(solution: Solution, names: tuple[str, ...], max_count: int) -> EntryListing:
    """Format the entries of one set's `solution`: all, or if over `max_count`, its support.

    Parameters
    ----------
    solution : Solution
        The solution for one measurement vector.
    names : tuple of str
        The name of each entry. If it is empty, the entries are numbered from 1.
    max_count : int
        The maximum number of entries to list.

    Returns
    -------
    EntryListing
        The formatted table.
    """
    entry_count, support_size = solution.x.size, find_support(solution).size
    indices = np.arange(entry_count)
    caption = f"{support_size:,} of {entry_count:,} entries are probably non-zero"
    if entry_count > max_count:
        indices = find_support(solution, max_count)
        is_cut = support_size > max_count
        caption += f"; the {max_count} clearest are listed" if is_cut else "; only those are listed"
    entries = _collect_entries(solution, names, indices)
    rows = [
        [
            entry.name or str(entry.number),
            *(_format_number(value, ".5g") for value in (entry.estimate, entry.lower, entry.upper)),
            "" if entry.probability is None else f"{entry.probability:.3f}",
        ]
        for entry in entries
    ]
    header = ["entry", "estimate", "95 % from", "95 % to", "P(non-zero)"]
    is_nonzero = [(entry.probability or 0) > 0.5 for entry in entries]
    return EntryListing(header, rows, is_nonzero, f"{caption}.")


def encode_entries(problem: Problem, solution: Solution) -> bytes:
    """Return every entry of every set as CSV, in UTF-8 with a byte-order mark for spreadsheets."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(
        ["name", "entry", "estimate", "lower_95", "upper_95", "nonzero_probability", "set"]
    )
    for index, column in enumerate(solution.columns or [solution]):
        set_name = _escape_name(problem.set_names[index]) if problem.set_names else index + 1
        writer.writerows(
            [
                _escape_name(entry.name),
                entry.number,
                *(
                    _format_number(value, "")
                    for value in (entry.estimate, entry.lower, entry.upper)
                ),
                entry.probability,
                set_name,
            ]
            for entry in _collect_entries(column, problem.entry_names, np.arange(column.x.size))
        )
    return text.getvalue().encode("utf-8-sig")


class _Entry(NamedTuple):
    """One row of the table. The intercept has no `number` and no `probability`."""

    name: str
    number: int | None
    estimate: complex
    lower: complex
    upper: complex
    probability: float | None


def _collect_entries(solution: Solution, names: tuple[str, ...], indices: Array) -> list[_Entry]:
    """Return the entries at `indices`, after the intercept if one was fitted."""
    columns = solution.x, *compute_interval(solution.x, solution.variance)
    rows = zip(
        *(each[indices].tolist() for each in (*columns, solution.nonzero_probability)), strict=True
    )
    entries = [
        _Entry(names[index] if names else "", index + 1, *row)
        for index, row in zip(indices.tolist(), rows, strict=True)
    ]
    if solution.intercept or solution.intercept_variance:
        intercept = np.asarray(solution.intercept)
        lower, upper = compute_interval(intercept, solution.intercept_variance)
        entries.insert(
            0, _Entry("(intercept)", None, intercept.item(), lower.item(), upper.item(), None)
        )
    return entries


def _format_number(value: complex, format_spec: str) -> str:
    """Format `value`, a complex one as 1+2i. An empty `format_spec` gives every digit."""
    imaginary_part = f"{value.imag:+{format_spec}}i" if isinstance(value, complex) else ""
    return f"{value.real:{format_spec}}{imaginary_part}"


def _escape_name(name: str) -> str:
    """Insert the apostrophe with which a spreadsheet keeps `name` as text, where it needs one."""
    return _NON_TEXT_START.sub("'", name)
