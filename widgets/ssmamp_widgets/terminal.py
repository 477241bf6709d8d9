"""Terminal output that may contain a user's text, and that a closed pipe does not interrupt."""

import os
import sys
from collections.abc import Iterator
from typing import TextIO


def print_lines(*lines: str, stream: TextIO | None = None) -> None:
    """Print `lines` with control characters escaped, to `stream` or else to standard output."""
    stream = stream or sys.stdout
    try:
        print(*map(_escape_control_characters, lines), sep="\n", file=stream, flush=True)
    except OSError:
        # The reader has exited, as `head` does. Python's flush at exit must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def format_table(rows: list[list[str]]) -> Iterator[str]:
    """Yield `rows` as lines, with the first column aligned left and the others right."""
    rows = [list(map(_escape_control_characters, row)) for row in rows]
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        yield "  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)]).rstrip()


def _escape_control_characters(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
