"""The cells of a delimited text file or of a worksheet, before any interpretation of the layout.

`csv` and openpyxl split the file into cells. pandas is not used: it takes one header row of a
known position, drops line numbers, and turns a spreadsheet's error cells into NaN.
"""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.dtypes import StringDType

from ssmamp_core.arrays import Array

BOOLEANS = {"false": 0.0, "true": 1.0}

_BATCH_CELL_COUNT = 2**14  # Cells are converted in batches: a list of str needs much memory.

_COMMENT = re.compile(r"#\s|#$|%")
_BLANK = re.compile(r'[\s,;|"]*$')
_ONE_COMMA = re.compile(r"\s*[+−-]?\d+(,\d+)?([eE][+-]?\d+)?\s*")
_UNAMBIGUOUS_DECIMAL_COMMA = re.compile(r"^[−-]0,|,0\d")
# Stricter than complex(), which accepts "j" and parses the accounting negative "(1.5)" as positive.
_COMPLEX = re.compile(r"\(?[^()]*[\d.+-]\s*(?:j|im?)\)?")
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[+-]\d)")
_OCTAVE_TYPE = re.compile(r"# name: .*\n# type: (.*?)\r?\n(# ndims)?")


class FileFormatError(ValueError):
    """Invalid file content. The message is shown to the user unchanged."""


@dataclass(frozen=True)
class Grid:
    """The non-empty rows of a file, padded with empty cells to equal lengths.

    Parameters
    ----------
    cells : ndarray of str
        The text of each cell, without surrounding whitespace.
    values : ndarray
        The number in each cell. It is not finite where the cell contains none.
    line_numbers : list of int
        The 1-based line of each row in the file.
    cell_counts : ndarray of int
        The length of each row before padding.
    empty_lines : list of int
        The line numbers of the empty rows.
    is_space_delimited : bool
        Whether spaces separate the cells, so that a title or a name may have been split.
    """

    cells: Array
    values: Array
    line_numbers: list[int]
    cell_counts: Array
    empty_lines: list[int]
    is_space_delimited: bool = False


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, without any byte-order mark."""
    text = data.decode(json.detect_encoding(data), errors="replace").rstrip("\0")
    if "\0" in text:
        raise FileFormatError(
            "it is not text. Give it the extension of its format, or save it as CSV"
        )
    return text


def split_text(text: str) -> Grid:
    """Split delimited text into cells, without its comments."""
    # Octave lists any other type, such as a sparse or a diagonal matrix, in a different layout.
    if _OCTAVE_TYPE.findall(text) not in ([], [("matrix", "")], [("float matrix", "")]):
        raise FileFormatError(
            "it is in Octave's text format. Save it as a .mat file with `save -v7`"
        )
    all_lines = dict(enumerate(text.splitlines(), 1))
    lines = {number: line for number, line in all_lines.items() if not _COMMENT.match(line)}
    content = [item for item in lines.items() if not _BLANK.match(item[1])]
    delimiter = _detect_delimiter(content)
    if content and delimiter != " ":
        line_number, first_line = content[0]
        comment = all_lines.get(line_number - 1, "").removeprefix("# ")
        if _is_header_of(comment.split(delimiter), first_line.split(delimiter)):
            lines = dict(sorted((lines | {line_number - 1: comment}).items()))
    grid = _build_grid(_iter_records(lines, delimiter))
    return replace(grid, is_space_delimited=delimiter == " ")


def split_worksheet(sheet: Any) -> Grid:
    """Return the cells of a read-only openpyxl worksheet."""
    sheet.reset_dimensions()  # Some programs record a wrong size, at which openpyxl would stop.
    rows = (
        ["" if value is None else str(value) for value in row]
        for row in sheet.iter_rows(values_only=True)
    )
    grid = _build_grid(enumerate(rows, 1))
    grid.cell_counts[:] = grid.cells.shape[1]  # A worksheet omits trailing empty cells.
    return grid


def _detect_delimiter(lines: list[tuple[int, str]]) -> str:
    """Return the delimiter of the middle line, which follows any title. One column gives ";"."""
    # csv.Sniffer is not used: it takes decimal commas for delimiters.
    line_number, text = lines[len(lines) // 2] if lines else (0, "")
    unquoted = re.sub(r'"[^"]*"', "", text)
    # The comma has the lowest priority: with another delimiter present it is a decimal comma.
    fallback = " " if " " in text.strip() else ";"
    delimiter = next((candidate for candidate in ";\t|," if candidate in unquoted), fallback)
    if delimiter != "," or not all(
        _ONE_COMMA.fullmatch(line) for _, line in lines[len(lines) // 2 :]
    ):
        return delimiter
    if any(
        _UNAMBIGUOUS_DECIMAL_COMMA.search(line) for _, line in lines if _ONE_COMMA.fullmatch(line)
    ):
        return ";"
    raise FileFormatError(
        f"line {line_number}: {text.strip()!r} could be one number with a decimal comma, or two "
        "integers. Save the file with decimal points, as in 1.5 or in 1.0,5.0"
    )


def _is_header_of(comment: list[str], row: list[str]) -> bool:
    """Return whether `comment` names the numbers of `row`, as numpy.savetxt's header does."""
    return (
        len(comment) == len(row) > 1
        and all(map(str.strip, comment))
        and bool(np.isnan(_parse_numbers(comment)).all() & np.isfinite(_parse_numbers(row)).all())
    )


def _iter_records(lines: dict[int, str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each record. A quoted cell may span lines."""
    line_numbers, start = list(lines), 0
    texts = (" ".join(line.split()) if delimiter == " " else line for line in lines.values())
    reader = csv.reader((f"{text}\n" for text in texts), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        if start + 1 < reader.line_num == len(lines) and cells[-1].endswith("\n"):
            raise FileFormatError(f"line {line_numbers[start]} has a quote that is never closed")
        yield line_numbers[start], cells
        start = reader.line_num


def _build_grid(records: Iterable[tuple[int, list[str]]]) -> Grid:
    line_numbers, empty_lines, cell_counts = [], [], []

    def iter_nonempty_records() -> Iterator[list[str]]:
        for line_number, record in records:
            if all(map(_BLANK.match, record)):
                empty_lines.append(line_number)
            else:
                line_numbers.append(line_number)
                cell_counts.append(len(record))
                yield record

    all_cells = map(str.strip, chain.from_iterable(iter_nonempty_records()))
    texts, numbers = [np.array([], StringDType())], [np.array([])]
    while batch := list(islice(all_cells, _BATCH_CELL_COUNT)):
        texts.append(np.array(batch, StringDType()))
        numbers.append(_parse_numbers(batch))
    is_present = np.arange(max(cell_counts, default=0)) < np.array(cell_counts)[:, None]
    cells = np.zeros(is_present.shape, StringDType())
    values = np.full(is_present.shape, np.nan, np.result_type(*{each.dtype for each in numbers}))
    cells[is_present], values[is_present] = np.concatenate(texts), np.concatenate(numbers)
    return Grid(cells, values, line_numbers, np.array(cell_counts), empty_lines)


def _parse_numbers(cells: list[str]) -> Array:
    """Convert `cells` to numbers, with NaN for text."""
    numbers: list[complex] = []
    for cell in cells:
        try:
            # float() ignores underscores, and would read the label 1_2 as 12.
            numbers.append(np.nan if "_" in cell else float(cell))
        except ValueError:
            numbers.append(_parse_other_number(cell))
    return np.array(numbers)


def _parse_other_number(cell: str) -> complex:
    """Parse a cell such as 1,5, −2, True, 1.5D+02, 1+2i or (1+2j). Return NaN if invalid."""
    cell = _FORTRAN_EXPONENT.sub("e", cell.replace(",", ".").replace("−", "-"))
    with suppress(ValueError):
        if cell.lower() in BOOLEANS:
            return BOOLEANS[cell.lower()]
        if _COMPLEX.fullmatch(cell):
            return complex(re.sub(r"\s*([+-])\s*", r"\1", cell).replace("i", "j").rstrip("m"))
        return float(cell)
    return np.nan
