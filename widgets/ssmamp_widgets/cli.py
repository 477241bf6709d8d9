"""The `ssmamp` command-line interface. Subcommands import lazily, to keep startup fast."""

import re
import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from importlib.metadata import version
from io import TextIOWrapper
from pathlib import Path

from ssmamp_widgets.terminal import print_lines

EXIT_NOT_CONVERGED = 1
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130

_SOLVER_OPTIONS: dict[str, tuple[type, str]] = {
    "method": (str, "auto (the default), oamp, support_search, ridge, lasso or ep"),
    "noise_variance": (float, "the variance of an entry of n, if known"),
    "max_iterations": (int, "the maximum number of iterations"),
    "tolerance": (float, "stop once x changes by less than this fraction of its estimated error"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the ``ssmamp`` command.

    Parameters
    ----------
    argv : sequence of str, optional
        The arguments after the program name. Defaults to ``sys.argv[1:]``.

    Returns
    -------
    int
        The exit status: 0 on success, 1 if ``solve`` did not converge, 2 for bad input, and 130
        after a keyboard interrupt.
    """
    # On Windows, redirected stdout uses a code page that cannot encode characters such as ‖.
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    options = _build_parser().parse_args(argv)
    try:
        return int(options.run(options))
    except (MemoryError, OSError, ValueError) as error:
        print_lines(*f"ssmamp {options.command}: {error}".split("\n"), stream=sys.stderr)
        return EXIT_BAD_INPUT
    except KeyboardInterrupt:
        print_lines(f"ssmamp {options.command}: interrupted", stream=sys.stderr)
        return EXIT_INTERRUPTED


def _run_dashboard(options: Namespace) -> int:
    from ssmamp_widgets.server.dashboard import serve_dashboard

    serve_dashboard(
        port=options.port,
        open_browser=options.browser,
        kernel_timeout=options.kernel_timeout,
        max_visitors=options.max_visitors,
    )
    return 0


def _run_lab(options: Namespace) -> int:
    from ssmamp_widgets.server.lab import serve_lab

    serve_lab(
        options.notebook_directory,
        port=options.port,
        open_browser=options.browser,
        kernel_timeout=options.kernel_timeout,
    )
    return 0


def _run_site(options: Namespace) -> int:
    from ssmamp_widgets.site.build import build_site
    from ssmamp_widgets.site.preview import serve_preview

    if options.port and not options.serve:
        raise ValueError(f"--port {options.port} requires --serve")
    build_site(
        options.output_directory,
        options.notebooks,
        on_progress=lambda message: print(message, flush=True),
        removed_pages=options.removed_pages,
    )
    print(f"Wrote the site to {options.output_directory}")
    if options.serve:
        serve_preview(options.output_directory, options.port, open_browser=options.browser)
    else:
        print("To preview it, add --serve to this command.")
    return 0


def _run_solve(options: Namespace) -> int:
    from ssmamp_widgets.solve_command import solve_files

    solver_options = {name: getattr(options, name) for name in _SOLVER_OPTIONS if name in options}
    solution = solve_files(options, solver_options)
    if not solution.is_complete:
        return EXIT_INTERRUPTED
    return 0 if solution.status == "converged" else EXIT_NOT_CONVERGED


def _build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="ssmamp", description="A workbench for Sufficient-Statistic Memory AMP."
    )
    parser.add_argument("--version", action="version", version=f"ssmamp {version('ssmamp')}")
    commands = parser.add_subparsers(dest="command", required=True)

    dashboard = commands.add_parser("dashboard", help="serve the explorer and the lessons")
    dashboard.set_defaults(run=_run_dashboard)
    _add_server_options(dashboard)
    _add_kernel_timeout_option(dashboard, default_s=600)
    dashboard.add_argument(
        "--max-visitors",
        type=_make_bounded_int_parser(1, 10**4),
        default=32,
        metavar="N",
        help="the maximum number of open pages, each with its own kernel (default: %(default)s)",
    )

    lab = commands.add_parser("lab", help="open your own copy of the notebooks in JupyterLab")
    lab.set_defaults(run=_run_lab)
    lab.add_argument(
        "notebook_directory",
        nargs="?",
        type=Path,
        default=Path("ssmamp-notebooks"),
        metavar="DIR",
        help="where to copy the notebooks; nothing is overwritten (default: %(default)s)",
    )
    _add_server_options(lab)
    _add_kernel_timeout_option(lab, default_s=0)

    site = commands.add_parser(
        "site",
        help="write the explorer and the lessons as a static site",
        description="Write the explorer and the lessons as files for any static host. Their "
        "Python runs in the visitor's browser. The build needs npm and pip.",
    )
    site.set_defaults(run=_run_site)
    site.add_argument(
        "output_directory",
        type=Path,
        metavar="DIR",
        help="a new or empty directory, or an earlier site",
    )
    site.add_argument(
        "--notebook",
        dest="notebooks",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="add a notebook of LivePanels or exercises as a lesson; may be given several times",
    )
    site.add_argument(
        "--remove-page",
        dest="removed_pages",
        action="append",
        default=[],
        metavar="NAME",
        help="delete the page of an earlier --notebook, which is otherwise kept",
    )
    site.add_argument(
        "--serve", action="store_true", help="after the build, preview the site in a browser"
    )
    _add_server_options(site)

    solve = commands.add_parser(
        "solve",
        help="recover x from y = Ax + n",
        description="Recover x from y = Ax + n, learning the prior and the noise level. "
        "Reads .npy, .npz, .mat, .mtx, .xlsx and CSV files.",
        epilog=f"Exit status: 0 converged, {EXIT_NOT_CONVERGED} x was written but did not "
        f"converge, {EXIT_BAD_INPUT} bad input, {EXIT_INTERRUPTED} interrupted.",
    )
    solve.set_defaults(run=_run_solve)
    _add_solve_options(solve)
    return parser


def _add_solve_options(parser: ArgumentParser) -> None:
    # By default argparse parses a negative threshold such as -5e-3 as an option.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    parser.add_argument("a_file", type=Path, metavar="A_FILE", help="the M × N matrix")
    # With nargs="?", Python 3.11 would reject a Y_FILE that follows an option.
    parser.add_argument(
        "y_file",
        type=Path,
        metavar="[Y_FILE]",
        help="M measurements, or a table of measurement vectors (default: A_FILE)",
    ).required = False
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="OUT",
        help="where to write x: .npy, .npz, .mat, .mtx or .csv",
    )
    parser.add_argument(
        "--entries",
        type=Path,
        metavar="FILE.csv",
        help="also write each entry's name, estimate, interval and probability",
    )
    parser.add_argument(
        "--force", action="store_true", help="replace existing output files, but never an input"
    )
    parser.add_argument(
        "--intercept", action="store_true", help="also fit a constant c, as in y = Ax + c + n"
    )
    outputs = parser.add_mutually_exclusive_group()
    outputs.add_argument(
        "--clipping", type=float, metavar="LEVEL", help="Ax was clipped to ±LEVEL before the noise"
    )
    outputs.add_argument(
        "--thresholds",
        type=float,
        nargs="+",
        metavar="T",
        help="y is Ax + n quantised with these increasing thresholds",
    )
    parser.add_argument("--a-variable", metavar="NAME", help="which variable or sheet is A")
    parser.add_argument(
        "--y-variable", metavar="NAME", help="which variable, sheet or column of a table is y"
    )
    for name, (value_type, help_text) in _SOLVER_OPTIONS.items():
        parser.add_argument(
            f"--{name.replace('_', '-')}",
            type=value_type,
            default=SUPPRESS,
            metavar="NAME" if value_type is str else "N",
            help=help_text,
        )


def _add_server_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--port",
        type=_make_bounded_int_parser(1, 65535),
        metavar="N",
        help="the port on 127.0.0.1 (default: a free one)",
    )
    parser.add_argument(
        "--no-browser", dest="browser", action="store_false", help="only print the URL"
    )


def _add_kernel_timeout_option(parser: ArgumentParser, default_s: int) -> None:
    parser.add_argument(
        "--kernel-timeout",
        type=_make_bounded_int_parser(0, 10**6),
        default=default_s,
        metavar="SECONDS",
        help="stop an idle kernel this long after its page is closed; 0 disables the timeout "
        "(default: %(default)s)",
    )


def _make_bounded_int_parser(minimum: int, maximum: int) -> Callable[[str], int]:
    """Return an argparse type that accepts integers from `minimum` to `maximum`, inclusive."""

    def parse_bounded_int(text: str) -> int:
        if not (text.isdecimal() and minimum <= int(text) <= maximum):
            raise ArgumentTypeError(f"must be an integer from {minimum} to {maximum}, not {text!r}")
        return int(text)

    return parse_bounded_int
