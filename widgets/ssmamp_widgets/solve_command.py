"""`ssmamp solve`: read A and y, solve, write the result and report it."""

import os
import sys
from argparse import Namespace
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import ssmamp_core as ssm
from ssmamp_widgets import files
from ssmamp_widgets.terminal import format_table, print_lines

_MAX_LISTED_ENTRIES = 50


def solve_files(options: Namespace, solver_options: dict[str, Any]) -> ssm.Solution:
    """Run the command with its parsed `options`, passing `solver_options` to ``solve``."""
    _check_outputs(options)
    output: ssm.Output | None = None
    if options.clipping is not None:
        output = ssm.Clipping(options.clipping)
    elif options.thresholds:
        output = ssm.Quantiser(options.thresholds)
    problem = _read_problem(options)
    print_lines(
        problem.describe(),
        f"Read A from {problem.a_input.describe()}.",
        f"Read y from {problem.y_input.describe()}.",
    )
    solution = ssm.solve(
        problem.A,
        problem.y,
        intercept=options.intercept,
        output=output,
        progress=None if sys.stderr.isatty() else False,
        **solver_options,
    )
    paths = _write_results(options, problem, solution)
    print_lines(
        *_iter_summary(problem, solution, "noise_variance" not in solver_options),
        *_iter_written_files(paths, problem, solution),
    )
    if not solution.is_complete:
        message = f"ssmamp solve: interrupted. The finished sets are in {paths[0]}"
        print_lines(message, stream=sys.stderr)
    return solution


def _check_outputs(options: Namespace) -> None:
    inputs = [path for path in (options.a_file, options.y_file) if path]
    outputs: list[tuple[Path, Collection[str]]] = [(options.output, files.WRITERS)]
    if options.entries:
        outputs.append((options.entries, [".csv"]))
        if os.path.realpath(options.entries) == os.path.realpath(options.output):
            raise ValueError(f"--entries and --output are the same file, {options.output}")
    for path, suffixes in outputs:
        if path.suffix.lower() not in suffixes:
            raise ValueError(
                f"{path} has an unsupported extension; ssmamp writes {', '.join(suffixes)}"
            )
        files.check_output_path(path, overwrite=options.force, inputs=inputs)


def _read_problem(options: Namespace) -> files.Problem:
    a_file = files.read_file(options.a_file)
    is_one_file = options.y_file is None or options.y_file.samefile(options.a_file)
    y_file = a_file if is_one_file else files.read_file(options.y_file)
    A = a_file.select_array("A", options.a_variable)
    y = y_file.select_array("y", options.y_variable)
    if y is A and not A.column_names:
        raise ValueError(
            f"A and y are the same array, {A.describe()}. Give a Y_FILE or another --y-variable, "
            "or give the table a header and select its response column with --y-variable"
        )
    return files.Problem.from_arrays(A, y)


def _write_results(
    options: Namespace, problem: files.Problem, solution: ssm.Solution
) -> list[Path]:
    """Write x and any table of entries, and return their paths."""
    contents = {options.output: files.encode_solution(options.output.suffix, problem, solution)}
    if options.entries:
        contents[options.entries] = files.encode_entries(problem, solution)
    if not solution.is_complete:
        contents = {files.find_incomplete_path(path): data for path, data in contents.items()}
    files.write_atomically(contents, overwrite=options.force)
    return list(contents)


def _iter_summary(
    problem: files.Problem, solution: ssm.Solution, is_noise_estimated: bool
) -> Iterator[str]:
    status = solution.status if solution.is_complete else "incomplete"
    yield f"Status: {status}. {problem.format_status(solution)}"
    if files.needs_intercept(solution):
        yield "To fit an intercept, add --intercept."
    yield files.format_estimates(solution, is_noise_estimated=is_noise_estimated)
    first_solution = solution.columns[0] if solution.columns else solution
    listing = files.list_entries(first_solution, problem.entry_names, _MAX_LISTED_ENTRIES)
    yield ""
    yield f"In {problem.format_set(0)}, {listing.caption}" if solution.columns else listing.caption
    if listing.rows:
        yield from format_table([listing.header, *listing.rows])
    yield ""


def _iter_written_files(
    paths: list[Path], problem: files.Problem, solution: ssm.Solution
) -> Iterator[str]:
    yield f"Wrote x ({files.format_shape(problem.to_file_orientation(solution.x))}) to {paths[0]}"
    if len(paths) > 1:
        yield f"Wrote the table of all entries to {paths[1]}"
    elif paths[0].suffix.lower() not in (".npz", ".mat"):
        yield f"{files.FULL_RESULT_FORMATS_HINT} --entries FILE.csv writes them as a table."
