"""Reader for MATLAB v7.3 files, which are HDF5 with MATLAB-specific attributes. Requires h5py."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, BinaryIO

import h5py
import numpy as np
import scipy.sparse

from ssmamp_core.arrays import Array

_NUMERIC_CLASS = re.compile(rb"double|single|logical|u?int\d+")


def iter_variables(file: BinaryIO) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Yield each variable's name and its loader, which is valid until the iterator ends."""
    with h5py.File(file, "r") as root:
        yield from (
            (name, partial(_read_variable, root, name)) for name in _list_variable_names(root)
        )


def _list_variable_names(group: h5py.Group) -> list[str]:
    """Return the variable names in `group`, without MATLAB's internal ``#refs#`` groups."""
    return [name for name in group if not name.startswith("#")]


def _read_variable(group: h5py.Group, name: str) -> Any:
    """Read a struct as a dict and a numeric array as an array. Return None for other classes."""
    node = group[name]
    matlab_class = bytes(node.attrs.get("MATLAB_class", b""))
    if matlab_class == b"struct" and isinstance(node, h5py.Group):
        return {field: _read_variable(node, field) for field in _list_variable_names(node)}
    # Text is stored as integers, and an empty array as its shape.
    if not _NUMERIC_CLASS.fullmatch(matlab_class) or node.attrs.get("MATLAB_empty"):
        return None
    if "MATLAB_sparse" not in node.attrs:
        return np.squeeze(_read_dataset(node).T)  # MATLAB is column-major.
    shape = int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
    if "data" not in node:
        return scipy.sparse.csc_array(shape)
    return scipy.sparse.csc_array(
        (_read_dataset(node["data"]), node["ir"][()], node["jc"][()]), shape
    )


def _read_dataset(dataset: h5py.Dataset) -> Array:
    """Read `dataset`, converting MATLAB's compound (real, imag) dtype to complex."""
    values = dataset[()]
    return np.asarray(values["real"] + 1j * values["imag"] if values.dtype.names else values)
