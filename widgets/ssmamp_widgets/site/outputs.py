"""The output of a cell as HTML: what it displays and prints, in order, and its traceback."""

import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from html import escape
from types import FrameType
from typing import Any

# An endless loop must not flood the page with output, or the Stop button would not respond.
MAX_OUTPUT_COUNT = 100
MAX_LINE_COUNT = 500
MAX_CHARACTER_COUNT = 30_000
_TRUNCATION_NOTICE = "… (further output is not shown)"


class Html(str):
    """Markup that a cell has displayed."""

    def _repr_html_(self) -> str:
        return self


@dataclass(eq=False)
class PrintedText:
    """Consecutive printed text. `draw_call` is the panel's stack frame, if its `draw` printed."""

    text: str = ""
    draw_call: FrameType | None = None
    is_truncated: bool = False

    def reset(self, draw_call: FrameType | None) -> None:
        """Discard the text, to receive that of `draw_call`."""
        self.text, self.draw_call, self.is_truncated = "", draw_call, False

    def append(self, text: str) -> None:
        """Append `text`, up to `MAX_LINE_COUNT` lines and `MAX_CHARACTER_COUNT` characters."""
        text = self.text + text
        self.text = "".join(text[:MAX_CHARACTER_COUNT].splitlines(keepends=True)[:MAX_LINE_COUNT])
        self.is_truncated = self.text != text

    def _repr_html_(self) -> str:
        return _render_text(self.text + self.is_truncated * _TRUNCATION_NOTICE)


class CellOutput:
    """The output of one run of a cell.

    Parameters
    ----------
    on_change : callable
        Called with the HTML of every value whenever the output has changed.

    Attributes
    ----------
    values : list
        Widgets, `Html` and `PrintedText`, in the order in which the cell produced them.
    """

    def __init__(self, on_change: Callable[[list[str]], object]) -> None:
        self.values: list[Any] = []
        self._on_change = on_change

    def display(self, value: Any) -> None:
        """Append `value`. Unless it is a widget, later changes to it have no effect."""
        if len(self.values) <= MAX_OUTPUT_COUNT:
            if len(self.values) == MAX_OUTPUT_COUNT:
                value = PrintedText(is_truncated=True)
            is_live = hasattr(value, "model_id") or isinstance(value, PrintedText)
            self.values.append(value if is_live else Html(_render_value(value)))
            self.publish()

    def write(self, text: str, target: PrintedText | None = None) -> None:
        """Append `text` to `target`, which defaults to the text at the end of the output."""
        if target is None:
            target = self.values[-1] if self.values else None
            if not isinstance(target, PrintedText) or target.draw_call:
                self.display(target := PrintedText())
        if not target.is_truncated:
            target.append(text)
            if "\n" in text or target.is_truncated:
                self.publish()

    def publish(self) -> None:
        """Call `on_change` with the current output."""
        self._on_change([_render_value(value) for value in self.values])


def format_traceback(error: BaseException, cell_indices: Mapping[str, int]) -> str:
    """Format `error` with only the stack frames in cells, whose names key `cell_indices`."""
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [frame for frame in summary.stack if frame.filename in cell_indices]
    return "".join(summary.format(chain=False)).rstrip()


def render_traceback(error: BaseException, cell_indices: Mapping[str, int]) -> Html:
    """Return the traceback of `error`, with its ``<cell index>:<line>`` pairs as an attribute."""
    locations = [
        (frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        locations.append((error.filename, error.lineno))
    # The innermost frame of each cell.
    lines = {cell_indices[name]: line for name, line in locations if name in cell_indices}
    attribute = " ".join(f"{index}:{line}" for index, line in lines.items())
    text = escape(format_traceback(error, cell_indices))
    return Html(f'<pre class="ssm-traceback" data-lines="{attribute}">{text}</pre>')


def _render_value(value: Any) -> str:
    if hasattr(value, "model_id"):
        return f'<div data-widget="{value.model_id}"></div>'
    if hasattr(type(value), "_repr_html_"):
        return str(value._repr_html_())
    return _render_text(repr(value))


def _render_text(text: str) -> str:
    return text and f"<pre>{escape(text)}</pre>"
