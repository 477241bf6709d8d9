"""One reader per file format. Variables load separately, so a corrupt one affects no other."""

import gzip
import io
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO
from zipfile import ZipFile

import numpy as np
import scipy.io
import scipy.sparse

from ssmamp_widgets.files.grid import FileFormatError, decode_text, split_text, split_worksheet
from ssmamp_widgets.files.table import read_table

VariableLoaders = Iterator[tuple[str, Callable[[], Any]]]
"""Pairs of a variable's name ("" if the format has no names) and a function that loads it."""

_INTEGER = rb"[+-]?\d+"
_REAL = rb"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|nan|inf)"
_MATRIX_MARKET_VALUE_PATTERNS = {"pattern": [], "integer": [_INTEGER], "complex": [_REAL, _REAL]}
_MATRIX_MARKET_HEADER = re.compile(rb"(?:\s*%.*\n)*\s*.*")  # Comment lines, then the size line.
_MATRIX_MARKET_BANNER = re.compile(r"\s*%+MatrixMarket", re.IGNORECASE)
_LEADING_PLUS = re.compile(rb"\+(?<!\S\+)(?=[\d.])")  # Valid, but SciPy rejects it.
_FORTRAN_EXPONENTS = bytes.maketrans(b"dD", b"eE")


@dataclass(frozen=True)
class Format:
    """A readable file format.

    Parameters
    ----------
    iter_variables : callable
        Takes an open binary file and yields ``(name, load)`` for each variable.
    description : str
        Completes the error message "it is corrupt, or is not …", which replaces a library's error.
    """

    iter_variables: Callable[[BinaryIO], VariableLoaders]
    description: str


def _read_npy(file: Any) -> Any:
    """Read one .npy array, rejecting object arrays without unpickling them."""
    # '|O' is the object dtype. NumPy rejects it too, but its message advises unpickling.
    if b"'|O'" in file.readline(4096):
        raise FileFormatError(
            "it contains pickled Python objects, which can run code when loaded. "
            "Save a numeric array, or a sparse matrix with scipy.sparse.save_npz"
        )
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _iter_npz_variables(file: BinaryIO) -> VariableLoaders:
    """Yield the members of an .npz archive, or its one SciPy sparse matrix."""

    def load(member: str) -> Any:
        with archive.open(member) as content:
            return _read_npy(content)

    with ZipFile(file) as archive:
        members = archive.namelist()
        if {"format.npy", "shape.npy", "data.npy"} <= set(members):
            file.seek(0)
            yield "", partial(scipy.sparse.load_npz, file)
        else:
            yield from ((member.removesuffix(".npy"), partial(load, member)) for member in members)


def _iter_mat_variables(file: Any) -> VariableLoaders:
    """Yield the variables of a MATLAB v4, v5 to v7, or v7.3 file."""

    def load(name: str, source: Any) -> Any:
        return scipy.io.loadmat(source, variable_names=[name], simplify_cells=True).get(name)

    version, _ = scipy.io.matlab.matfile_version(file)
    if version == 2:
        try:
            from ssmamp_widgets.files import mat73  # Imports h5py, an optional dependency.
        except ImportError as error:
            raise FileFormatError(
                "it is a MATLAB v7.3 (HDF5) file, which requires h5py. Run `pip install h5py`, "
                "or save it in MATLAB with `save -v7`"
            ) from error
        yield from mat73.iter_variables(file)
    elif version == 1:
        for name, variable_file in scipy.io.matlab.varmats_from_mat(file):
            yield name, partial(load, name, variable_file)
    else:
        yield from ((name, partial(load, name, file)) for name, *_ in scipy.io.whosmat(file))


def _parse_matrix_market(text: str) -> Any:
    """Parse Matrix Market data. Every line is validated first, because SciPy parses the longest
    valid prefix of a value and would read ``1,5`` as 1.
    """
    data = text.encode()
    *_, layout, field, _ = scipy.io.mminfo(io.BytesIO(data))
    cell_patterns = [_INTEGER] * 2 * (layout == "coordinate") + _MATRIX_MARKET_VALUE_PATTERNS.get(
        field, [_REAL]
    )
    body_start = next(_MATRIX_MARKET_HEADER.finditer(data)).end()
    data = data[:body_start] + data[body_start:].translate(_FORTRAN_EXPONENTS)
    bad_line = re.compile(
        rb"\n(?![ \t]*(?:%b)?[ \t\r]*$)(.*)" % rb"[ \t]+".join(cell_patterns), re.I | re.M
    )
    if match := bad_line.search(data, body_start):
        line_number, line = data.count(b"\n", 0, match.end()) + 1, match[1].decode().strip()
        raise FileFormatError(
            f"line {line_number}: {line[:40]!r} is not an entry of a {field} matrix"
        )
    return scipy.io.mmread(io.BytesIO(_LEADING_PLUS.sub(b"", data)))


def _parse_text(text: str) -> Any:
    """Parse a text file as Matrix Market if it has that banner, and otherwise as a table."""
    if _MATRIX_MARKET_BANNER.match(text):
        return _parse_matrix_market(text)
    return read_table(split_text(text))


def _iter_worksheets(file: BinaryIO) -> VariableLoaders:
    """Yield the table of each worksheet. A formula gives the value that was saved with it."""
    import openpyxl  # Lazy: the import takes as long as reading a large text file.

    def load(sheet: Any) -> Any:
        grid = split_worksheet(sheet)
        return read_table(grid) if np.isfinite(grid.values).any() else None

    # openpyxl warns about styles and other features that do not affect the values.
    warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
    with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as workbook:
        yield from ((sheet.title, partial(load, sheet)) for sheet in workbook.worksheets)


def _build_single_array_format(load: Callable[[BinaryIO], Any], description: str) -> Format:
    """Return the `Format` of a file that contains one unnamed array."""
    return Format(lambda file: iter([("", partial(load, file))]), description)


def _build_text_formats(
    suffixes: list[str], parse: Callable[[str], Any], description: str
) -> dict[str, Format]:
    """Return the `Format` of each of `suffixes`, and of the same with ".gz" appended."""
    plain = _build_single_array_format(lambda file: parse(decode_text(file.read())), description)
    compressed = _build_single_array_format(
        lambda file: parse(decode_text(gzip.decompress(file.read()))), f"the gzip of {description}"
    )
    return dict.fromkeys(suffixes, plain) | {f"{suffix}.gz": compressed for suffix in suffixes}


READERS: Mapping[str, Format] = {
    ".npy": _build_single_array_format(_read_npy, "a file written by numpy.save"),
    ".npz": Format(_iter_npz_variables, "a file written by numpy.savez or scipy.sparse.save_npz"),
    ".mat": Format(
        _iter_mat_variables, "in MATLAB's binary format. In MATLAB or Octave, use `save -v7`"
    ),
    ".xlsx": Format(_iter_worksheets, "an Excel workbook without a password"),
    **_build_text_formats([".csv", ".tsv", ".txt", ".dat"], _parse_text, "a delimited text table"),
    **_build_text_formats(
        [".mtx"],
        _parse_matrix_market,
        "a Matrix Market file, which starts with %%MatrixMarket and lists all its entries",
    ),
}
