"""File I/O for the matrix A, the measurements y and the solution x. Imports no UI library."""

from ssmamp_widgets.files.entries import (
    EntryListing,
    compute_interval,
    encode_entries,
    find_support,
    list_entries,
)
from ssmamp_widgets.files.formats import READERS
from ssmamp_widgets.files.labelled_array import LabelledArray, Matrix, format_shape
from ssmamp_widgets.files.problem import Problem, format_estimates, needs_intercept
from ssmamp_widgets.files.reading import ArrayFile, parse_file, read_file
from ssmamp_widgets.files.writing import (
    FULL_RESULT_FORMATS_HINT,
    WRITERS,
    check_output_path,
    encode_solution,
    find_incomplete_path,
    write_atomically,
)

__all__ = [
    "FULL_RESULT_FORMATS_HINT",
    "READERS",
    "WRITERS",
    "ArrayFile",
    "EntryListing",
    "LabelledArray",
    "Matrix",
    "Problem",
    "check_output_path",
    "compute_interval",
    "encode_entries",
    "encode_solution",
    "find_incomplete_path",
    "find_support",
    "format_estimates",
    "format_shape",
    "list_entries",
    "needs_intercept",
    "parse_file",
    "read_file",
    "write_atomically",
]
