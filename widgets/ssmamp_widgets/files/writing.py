"""Serialization of a solution, and atomic writes that replace a file only on request."""

import io
import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import scipy.io

from ssmamp_core import Solution
from ssmamp_core.arrays import Array
from ssmamp_widgets.files.problem import Problem

FORMAT_VERSION = 1
FULL_RESULT_FORMATS_HINT = "Only .npz and .mat also hold error bars and intercept."

Record = dict[str, Any]


def _reshape_to_columns(x: Array) -> Array:
    """Return `x` as a 2-D array with one solution per column."""
    return x.reshape(len(x), -1)


def _write_csv(file: io.BytesIO, record: Record) -> None:
    x = _reshape_to_columns(record["x"])
    # 17 significant digits round-trip every float64. Spreadsheets and MATLAB write 1+2i.
    cell_format = "%.17g%+.17gi" if np.iscomplexobj(x) else "%.17g"
    np.savetxt(file, x, fmt=",".join([cell_format] * x.shape[1]))


def _write_mat(file: Any, record: Record) -> None:
    # An object array becomes a cell array. An array of str would be padded with spaces.
    cell_arrays = {
        name: value.astype(object)
        for name, value in record.items()
        if isinstance(value, np.ndarray) and value.dtype.kind == "U"
    }
    scipy.io.savemat(file, record | cell_arrays, oned_as="column")


WRITERS: Mapping[str, Callable[[Any, Record], None]] = {
    ".npy": lambda file, record: np.save(file, record["x"]),
    ".npz": lambda file, record: np.savez(file, **record),
    ".mat": _write_mat,
    ".mtx": lambda file, record: scipy.io.mmwrite(
        file, _reshape_to_columns(record["x"]), symmetry="general"
    ),
    ".csv": _write_csv,
}


def encode_solution(suffix: str, problem: Problem, solution: Solution) -> bytes:
    """Serialize a solution. The .npz and .mat formats also store its variances and status.

    Parameters
    ----------
    suffix : str
        The file extension, a key of `WRITERS` in any case.
    problem : Problem
        The solved problem. x is written in the orientation of its y.
    solution : Solution
        The result of ``solve``.

    Returns
    -------
    bytes
        The file content.
    """
    set_solutions = solution.columns or [solution]
    diagnostics = [
        (number, diagnostic)
        for number, column in enumerate(set_solutions, 1)
        for diagnostic in column.diagnostics
    ]
    record = {
        "x": problem.to_file_orientation(solution.x),
        "variance": problem.to_file_orientation(solution.variance),
        "nonzero_probability": problem.to_file_orientation(solution.nonzero_probability),
        "intercept": [column.intercept for column in set_solutions],
        "intercept_variance": [column.intercept_variance for column in set_solutions],
        "is_recovery": [column.is_recovery for column in set_solutions],
        "status": str(solution.status),
        "message": problem.format_status(solution),
        "converged": [column.status == "converged" for column in set_solutions],
        "mse": [column.mse for column in set_solutions],
        "noise_variance": [column.noise_variance for column in set_solutions],
        "names": np.array(problem.entry_names, str),
        "diagnostic_set": np.array([number for number, _ in diagnostics], int),
        "diagnostic_code": np.array([each.code for _, each in diagnostics], str),
        "diagnostic_mse": np.array([each.mse for _, each in diagnostics], float),
        "diagnostic_message": np.array([each.message for _, each in diagnostics], str),
        "is_complete": solution.is_complete,
        "format_version": FORMAT_VERSION,
    }
    file = io.BytesIO()
    WRITERS[suffix.lower()](file, record)
    return file.getvalue()


def check_output_path(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Validate an output path, so that a bad one fails before a long solve.

    Parameters
    ----------
    path : Path
        The output file, or a symbolic link to it.
    overwrite : bool
        Whether an existing file may be replaced.
    inputs : iterable of Path, optional
        Files that must never be replaced.

    Raises
    ------
    ValueError
        If the file is an input or must not be replaced, or its directory is not writable.
    """
    if path.exists():
        for input_path in inputs:
            if path.samefile(input_path):
                raise ValueError(f"{path} is the input file {input_path}. Give another name")
        if not path.is_file():
            raise ValueError(f"{path} is {'a directory' if path.is_dir() else 'a special file'}")
    if os.path.lexists(path) and not overwrite:
        raise ValueError(f"{path} exists. Give another name, or --force to replace it")
    directory = Path(os.path.realpath(path)).parent
    if not (directory.is_dir() and os.access(directory, os.W_OK)):
        raise ValueError(f"{directory} is not a writable directory")


def find_incomplete_path(path: Path) -> Path:
    """Return an unused path beside `path` for an incomplete result, such as x.incomplete.npy."""
    markers = (f"incomplete-{number}" if number > 1 else "incomplete" for number in count(1))
    candidates = (path.with_stem(f"{path.stem}.{marker}") for marker in markers)
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


def write_atomically(contents: Mapping[Path, bytes], *, overwrite: bool) -> None:
    """Write files to temporary paths in their directories, and then rename them all.

    Parameters
    ----------
    contents : mapping of Path to bytes
        The content of each file. A symbolic link is followed, and a replaced file keeps its mode.
    overwrite : bool
        Whether an existing file may be replaced.

    Raises
    ------
    OSError
        If a write fails. Existing files are then unchanged.
    """
    targets = {}
    with ExitStack() as stack:
        for path, data in contents.items():
            target = Path(os.path.realpath(path))
            try:
                directory = TemporaryDirectory(dir=target.parent, prefix=".ssmamp-")
                temporary_path = Path(stack.enter_context(directory), target.name)
                with temporary_path.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                if target.exists():
                    shutil.copymode(target, temporary_path)
            except OSError as error:
                raise OSError(f"cannot write {path}: {error.strerror or error}") from error
            check_output_path(path, overwrite=overwrite)
            targets[temporary_path] = target
        for temporary_path, target in targets.items():
            temporary_path.replace(target)
