"""Run each page once at build time, under the same Pyodide version that the site ships.

This yields the initial figures, detects pages that cannot run, and finds the modules to compile.
"""

import json
import marshal
import sys
from base64 import b64encode
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import Context, copy_context
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from time import monotonic
from typing import Any
from zipfile import ZipFile

from ssmamp_widgets import worker
from ssmamp_widgets.site.kernel import Kernel
from ssmamp_widgets.site.outputs import format_traceback

LATER_FRAMES_TIMEOUT_S = 30
"""Seconds for which a custom page's later frames are checked. A `draw` may yield without end."""


class _ManualScheduler(worker.Scheduler):
    """Advances the workers only on request, one frame at a time."""

    def __init__(self) -> None:
        self._workers: deque[tuple[Context, Iterator[worker.WaitRequest]]] = deque()

    def start(self, steps: Iterator[worker.WaitRequest]) -> None:
        self._workers.append((copy_context(), steps))

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Callable[[], object]:
        return lambda: None

    def advance_workers(self) -> bool:
        """Run each worker up to its next frame, and return whether any has not ended."""
        for _ in range(len(self._workers)):
            context, steps = self._workers.popleft()
            if context.run(next, steps, None):
                self._workers.append((context, steps))
        return bool(self._workers)


def prerender_pages(build_directory: str) -> None:
    """Read pages.json in `build_directory`, and write snapshots.json and bytecode.zip there."""
    pages = json.loads(Path(build_directory, "pages.json").read_text("utf-8"))
    snapshots = [_prerender_page(**page) for page in pages]
    Path(build_directory, "snapshots.json").write_text(json.dumps(snapshots))
    with ZipFile(Path(build_directory, "bytecode.zip"), "w") as archive:
        for name, code in _compile_imported_modules():
            archive.writestr(name, code)


def _prerender_page(cells: list[dict[str, Any]], is_custom: bool) -> dict[str, Any]:
    """Run `cells` up to their first frames; return the snapshot, or else the first failure."""
    messages: list[tuple[str, list[str]]] = []
    outputs: dict[str, list[str]] = {}

    def record_message(text: str, buffers: list[bytes]) -> None:
        if "outputs" in (message := json.loads(text)):
            outputs[message["runId"]] = message["outputs"]
        else:
            messages.append((text, [b64encode(buffer).decode() for buffer in buffers]))

    def describe_failure(cell: dict[str, Any], error: BaseException) -> dict[str, Any]:
        reason = format_traceback(error, kernel.cell_indices)
        return {"failure": {"cell": cell["index"], "reason": reason, "type": type(error).__name__}}

    kernel = Kernel(record_message, scheduler := _ManualScheduler())
    runs = {f"{cell['index']}.0": cell for cell in cells}
    for run_id, cell in runs.items():
        error = kernel.run_cell(run_id, cell["name"], cell["source"], show_stderr=cell["mayFail"])
        if error and (not cell["mayFail"] or isinstance(error, ImportError)):
            return describe_failure(cell, error)
    scheduler.advance_workers()
    widgets = {run_id: list(_iter_widgets(kernel.outputs[run_id].values)) for run_id in runs}
    snapshot = {
        "outputs": {cell["index"]: outputs[run_id] for run_id, cell in runs.items()},
        "messages": messages.copy(),
        "controlIds": {cell["index"]: _get_control_ids(widgets[id]) for id, cell in runs.items()},
    }
    # The built-in lessons have their own tests, and simulations that take minutes here.
    deadline = monotonic() + LATER_FRAMES_TIMEOUT_S
    while is_custom and monotonic() < deadline and scheduler.advance_workers():
        pass
    for run_id, cell in runs.items():
        for widget in widgets[run_id]:
            if (
                isinstance(error := getattr(widget, "error", None), Exception)
                and not cell["mayFail"]
            ):
                return describe_failure(cell, error)
    return snapshot


def _iter_widgets(values: Iterable[Any]) -> Iterator[Any]:
    """Yield the widgets among `values`, and all their descendants."""
    for value in values:
        if hasattr(value, "model_id"):
            yield value
            yield from _iter_widgets(getattr(value, "children", ()))


def _get_control_ids(widgets: Iterable[Any]) -> list[str]:
    """Return the ID of the `Controls` of each `LivePanel` among `widgets`."""
    from ssmamp_widgets.panel import LivePanel  # ipywidgets needs the kernel's IPython stubs first.

    return [widget.controls.model_id for widget in widgets if isinstance(widget, LivePanel)]


def _compile_imported_modules() -> Iterator[tuple[str, bytes]]:
    """Yield the source path within its archive, and the .pyc bytes, of each imported module."""
    for module in list(sys.modules.values()):
        spec = getattr(module, "__spec__", None)
        if spec and spec.has_location and spec.origin.endswith(".py"):
            root = max((path for path in sys.path if spec.origin.startswith(path)), key=len)
            name = spec.origin.removeprefix(f"{root}/")
            # optimize=2 strips docstrings, which are half of NumPy's Python source.
            source = spec.loader.get_data(spec.origin)
            code = compile(source, name, "exec", dont_inherit=True, optimize=2)
            yield name, MAGIC_NUMBER + bytes(12) + marshal.dumps(code)
