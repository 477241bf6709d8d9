"""Reading the named numeric arrays of a file in any supported format."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import scipy.sparse

from ssmamp_widgets.files.formats import READERS, Format
from ssmamp_widgets.files.grid import FileFormatError
from ssmamp_widgets.files.labelled_array import LabelledArray, format_names, format_shape


@dataclass(frozen=True)
class ArrayFile:
    """The numeric arrays of one file.

    Parameters
    ----------
    name : str
        The file name, for messages.
    variables : mapping of str to LabelledArray
        The arrays by variable or sheet name. The name is "" in a single-array format.
    load_errors : mapping of str to str, optional
        The error message of each variable that failed to load.
    """

    name: str
    variables: Mapping[str, LabelledArray]
    load_errors: Mapping[str, str] = field(default_factory=dict)

    def get_default_variable(self, role: str) -> str | None:
        """Return the variable to use as `role` ("A" or "y"), or None if that is ambiguous.

        A variable named like `role` takes precedence, then the only non-scalar array.
        """
        non_scalar_names = [name for name, array in self.variables.items() if array.values.size > 1]
        matching_names = [
            name
            for name in [*non_scalar_names, *self.load_errors]
            if name.rpartition(".")[2].lower() == role.lower()
        ]
        candidates = matching_names or non_scalar_names or list(self.variables)
        return candidates[0] if len(candidates) == 1 else None

    def describe(self, variable: str) -> str:
        """Format the name and the shape of `variable`."""
        shape = format_shape(self.variables[variable].values)
        return f"{variable} ({shape})" if variable else shape

    def select_array(self, role: str, name: str | None) -> LabelledArray:
        """Return the array to use as `role`.

        Parameters
        ----------
        role : str
            "A" or "y".
        name : str or None
            A variable or a sheet. For y, also a column, as ``COLUMN`` or ``SHEET.COLUMN``. None
            selects the default variable for `role`.

        Returns
        -------
        LabelledArray
            The selected array.

        Raises
        ------
        ValueError
            If `name` is missing or ambiguous, or its variable failed to load.
        """
        columns = self._find_columns(name) if name and role == "y" else []
        if len(columns) == 1:
            return columns[0]
        variable = self.get_default_variable(role) if name is None else name
        if variable is not None and variable in self.variables:
            return self.variables[variable]
        if variable is not None and variable in self.load_errors:
            raise ValueError(f"cannot read {variable} in {self.name}: {self.load_errors[variable]}")
        if columns:
            raise ValueError(
                f"{self.name} has {len(columns)} columns named {name!r}. Rename all but one, or "
                "if they are in different sheets, select one as SHEET.COLUMN"
            )
        reason = "several arrays" if name is None else f"no array named {name!r}"
        contents = ", ".join(map(self.describe, self.variables))
        column_names = [each for array in self.variables.values() for each in array.column_names]
        if column_names and role == "y":
            reason = reason.replace("array named", "array or numeric column named")
            contents += f", with the columns {format_names(column_names)}"
        raise ValueError(
            f"{self.name} contains {reason}: {contents}. "
            f"Select {role} with --{role.lower()}-variable"
        )

    def _find_columns(self, name: str) -> list[LabelledArray]:
        """Return the columns called `name`, or if there are none, those that differ in case."""
        for normalise in str, str.casefold:
            if columns := [
                array.select_column(index)
                for variable, array in self.variables.items()
                for index, column in enumerate(array.column_names)
                if normalise(name) in (normalise(column), normalise(f"{variable}.{column}"))
            ]:
                return columns
            if name in self.variables:
                break
        return []


def read_file(path: Path) -> ArrayFile:
    """Open the file at `path` and return its arrays. See `parse_file`."""
    with path.open("rb") as file:
        return parse_file(str(path), file)


def parse_file(name: str, file: BinaryIO) -> ArrayFile:
    """Read the numeric arrays of an open file.

    Parameters
    ----------
    name : str
        The file name, whose extension selects the format.
    file : binary file object
        The seekable content.

    Returns
    -------
    ArrayFile
        The arrays, and the errors of the variables that failed to load.

    Raises
    ------
    ValueError
        If the format is unsupported, or no numeric array can be read.
    """
    file_format = _get_format(name)
    if not file.read(1):
        raise ValueError(f"{name} is empty")
    file.seek(0)
    variables: dict[str, LabelledArray] = {}
    load_errors: dict[str, str] = {}
    # Each library raises different exception types on a corrupt file.
    try:
        for variable, load in file_format.iter_variables(file):
            try:
                variables |= {
                    key: replace(array, source=f"{key} in {name}" if key else name)
                    for key, array in _iter_numeric_arrays(variable, load())
                }
            except Exception as error:
                load_errors[variable] = _format_error(error, file_format)
    except Exception as error:
        raise ValueError(f"cannot read {name}: {_format_error(error, file_format)}") from error
    if variables:
        return ArrayFile(name, variables, load_errors)
    if load_errors:
        raise ValueError(f"cannot read {name}: {next(iter(load_errors.values()))}")
    raise ValueError(f"{name} contains no numeric array")


def _get_format(name: str) -> Format:
    for suffix, file_format in READERS.items():
        if name.lower().endswith(suffix):
            return file_format
    raise ValueError(f"{name} has an unsupported extension; ssmamp reads {', '.join(READERS)}")


def _format_error(error: Exception, file_format: Format) -> str:
    """Return the user-facing message for `error`, raised while reading `file_format`."""
    if isinstance(error, MemoryError):
        return "it does not fit in memory"
    return (
        str(error)
        if isinstance(error, FileFormatError)
        else f"it is corrupt, or is not {file_format.description}"
    )


def _iter_numeric_arrays(name: str, value: Any) -> Iterator[tuple[str, LabelledArray]]:
    """Yield the numeric arrays in `value`, with struct fields named ``struct.field``."""
    if isinstance(value, LabelledArray):
        yield name, value
    elif isinstance(value, Mapping):
        for key, member in value.items():
            yield from _iter_numeric_arrays(f"{name}.{key}", member)
    elif scipy.sparse.issparse(value):
        # SciPy's compiled routines do no bounds checks, so a corrupt index would crash them.
        if hasattr(value, "check_format"):
            value.check_format(full_check=True)
        yield name, LabelledArray(value)
    elif isinstance(value, np.ndarray | np.generic | int | float | complex):
        array = np.asarray(value)
        if array.dtype.kind in "biufc" and array.size:
            yield name, LabelledArray(array)
