"""A minimal replacement for the Jupyter kernel: it runs cells and relays widget messages."""

import ast
import json
import linecache
import logging
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr
from io import TextIOBase
from itertools import count
from types import ModuleType
from typing import Any
from zlib import crc32

import comm
from comm.base_comm import BaseComm

from ssmamp_widgets import worker
from ssmamp_widgets.site.outputs import CellOutput, Html, PrintedText, render_traceback

PostMessage = Callable[[str, list[bytes]], object]
"""Callback that sends a JSON message and its binary buffers to the page."""

_PLOTLY_MIME_TYPE = "application/vnd.plotly.v1+json"


class Kernel(logging.Handler):
    """The kernel of one page.

    A run's ID is ``<cell index>.<run number>``, and a widget's is ``<run ID>.<widget index>``.
    Run 0 therefore has the same IDs at build time and in the browser, where live widgets replace
    the prerendered ones without a redraw.

    Parameters
    ----------
    post_message : callable
        Sends a JSON message and its binary buffers to the page.
    scheduler : worker.Scheduler
        Installed as the scheduler of all workers.

    Attributes
    ----------
    outputs : dict of str to CellOutput
        The output of each run, by run ID.
    cell_indices : dict of str to int
        The index of each cell that has run, by its file name in tracebacks.
    """

    def __init__(self, post_message: PostMessage, scheduler: worker.Scheduler) -> None:
        super().__init__(logging.WARNING)
        self.outputs: dict[str, CellOutput] = {}
        self.cell_indices: dict[str, int] = {}
        self._post_message = post_message
        self._namespace: dict[str, Any] = {"__name__": "__main__", "display": self.display}
        self._output = CellOutput(lambda _: None)
        self._panel_texts: dict[object, tuple[CellOutput, PrintedText]] = {}
        self._comm_ids: Iterator[str] = iter(())
        self._sent_source_keys: set[int] = set()
        worker.scheduler = scheduler
        comm.create_comm = lambda **options: _Comm(self, comm_id=next(self._comm_ids), **options)
        logging.root.handlers = [self]
        sys.stdout = _Stdout(self)
        _install_ipython_stubs(self)

    def run_cell(
        self, run_id: str, name: str, source: str, show_stderr: bool
    ) -> BaseException | None:
        """Run `source` as the file `name`. If it raises, display and return the exception."""
        self._output = self.outputs[run_id] = output = CellOutput(
            lambda html: self._post_message(json.dumps({"runId": run_id, "outputs": html}), [])
        )
        self._comm_ids = (f"{run_id}.{widget_index}" for widget_index in count())
        self.cell_indices[name] = int(run_id.partition(".")[0])
        linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
        try:
            with redirect_stderr(sys.stdout if show_stderr else sys.stderr):
                self._execute_source(name, source)
        except BaseException as error:  # Includes SystemExit, which would end the interpreter.
            output.values.append(render_traceback(error, self.cell_indices))
            return error
        finally:
            output.publish()
        return None

    def _execute_source(self, name: str, source: str) -> None:
        """Execute `source`, and display the value of its last line as Jupyter does."""
        cell = ast.parse(source, name)
        last_statement = cell.body[-1] if cell.body and not source.rstrip().endswith(";") else None
        if isinstance(last_statement, ast.Expr):
            cell.body.pop()
        exec(compile(cell, name, "exec"), self._namespace)
        if isinstance(last_statement, ast.Expr):
            self.display(
                eval(compile(ast.Expression(last_statement.value), name, "eval"), self._namespace)
            )

    def display(self, *values: Any, raw: bool = False) -> None:
        """Display `values`, with plotly figures as a `Plot`. With `raw`, they are MIME bundles."""
        from ssmamp_widgets.plot import Plot  # ipywidgets needs the IPython stubs first.

        for value in values:
            if raw and _PLOTLY_MIME_TYPE in value:
                self._output.display(Plot(value[_PLOTLY_MIME_TYPE]))
            elif raw:
                self._output.display(Html(value["text/html"]))
            elif value is not None:
                self._output.display(Plot(value) if hasattr(value, "to_plotly_json") else value)

    def write(self, text: str) -> None:
        """Display printed `text`. Text from a panel's `draw` replaces that of its previous call."""
        from ssmamp_widgets.panel import LivePanel

        for frame, _ in traceback.walk_stack(sys._getframe()):
            if isinstance(panel := frame.f_locals.get("self"), LivePanel):
                output, printed = self._get_panel_text(panel)
                if printed.draw_call is not frame:
                    printed.reset(frame)
                return output.write(text, printed)
        self._output.write(text)

    def _get_panel_text(self, panel: Any) -> tuple[CellOutput, PrintedText]:
        """Return the text that `panel` has printed, which is cleared when a control changes."""
        if panel not in self._panel_texts:
            # The first frame is drawn in the constructor, before the panel has a comm.
            output = self.outputs[_get_run_id(panel.model_id)] if panel.comm else self._output
            output.display(printed := PrintedText())
            self._panel_texts[panel] = output, printed

            def clear_text(_: object) -> None:
                printed.reset(printed.draw_call)
                output.publish()

            panel.controls.on_change(clear_text)
        return self._panel_texts[panel]

    def receive_message(self, comm_id: str, data: str) -> None:
        """Dispatch the page's JSON message `data` to the widget with `comm_id`."""
        if widget_comm := comm.get_comm_manager().get_comm(comm_id):
            self._output = self.outputs[_get_run_id(comm_id)]
            widget_comm.handle_msg({"content": {"data": json.loads(data)}, "buffers": []})

    def send_message(self, comm_id: str, data: dict[str, Any], buffers: list[bytes]) -> None:
        """Send a widget's message. Each script or stylesheet is sent once, and then by checksum."""
        state = data.get("state", {})
        for trait in sorted(state.keys() & {"_esm", "_css"}):
            source, state[trait] = state[trait], crc32(state[trait].encode())
            if state[trait] not in self._sent_source_keys:
                self._sent_source_keys.add(state[trait])
                self._post_message(json.dumps({"source": source, "key": state[trait]}), [])
        self._post_message(json.dumps({"widgetId": comm_id, **data}), buffers)

    def emit(self, record: logging.LogRecord) -> None:
        """Forward logged exceptions to the page: ipywidgets only logs a callback's exception."""
        if record.exc_info:
            self._post_message(json.dumps({"error": self.format(record)}), [])


def _get_run_id(widget_id: str) -> str:
    return widget_id.rpartition(".")[0]


class _Stdout(TextIOBase):
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def write(self, text: str) -> int:
        self._kernel.write(text)
        return len(text)


class _Comm(BaseComm):
    def __init__(self, kernel: Kernel, **options: Any) -> None:
        self._kernel = kernel
        super().__init__(**options)

    def publish_msg(
        self, msg_type: str, data: Any = None, metadata: Any = None, buffers: Any = None, **_: Any
    ) -> None:
        # The page tracks its own changes, so it needs no echo_update.
        if msg_type != "comm_close" and data.get("method") != "echo_update":
            self._kernel.send_message(
                self.comm_id, data, [bytes(buffer) for buffer in buffers or []]
            )


_active_kernel: Kernel


def _install_ipython_stubs(kernel: Kernel) -> None:
    """Stub the IPython names that ipywidgets and plotly use, saving megabytes of download."""
    global _active_kernel
    _active_kernel = kernel
    modules: dict[str, dict[str, object]] = {
        "IPython": {"get_ipython": lambda: None},
        "IPython.core.interactiveshell": {"InteractiveShell": None},
        "IPython.display": {
            "HTML": Html,
            "clear_output": lambda wait=False: None,
            "display": lambda *values, raw=False: _active_kernel.display(*values, raw=raw),
            "display_html": lambda markup, raw: _active_kernel.display(Html(markup)),
        },
        "nbformat": {"__version__": "5"},  # plotly's `show` only checks its version.
    }
    os.environ["PLOTLY_RENDERER"] = "plotly_mimetype"
    for name, members in modules.items():
        vars(sys.modules.setdefault(name, ModuleType(name))).update(members)
