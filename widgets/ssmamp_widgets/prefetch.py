"""Computes frames ahead of a slider drag, for the browser's cache in static/prefetch.js."""

import json
import threading
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import traitlets

from ssmamp_widgets.controls import Controls
from ssmamp_widgets.page import PageWidget, bundle_scripts
from ssmamp_widgets.plot import encode_figure
from ssmamp_widgets.worker import Worker

if TYPE_CHECKING:
    from ssmamp_widgets.panel import Frame

MAX_CACHE_BYTES = 32_000_000
"""Limit on the uncompressed size of the frames that the browser caches for one panel."""

Values = dict[str, Any]
"""The value of each control of a panel, by name."""


class Prefetcher(PageWidget):
    """Invisible child of a `Panel` that answers each of the browser's requests with one frame.

    The browser chooses the frames and stores them by the values of all linked controls. Whatever
    else a frame depends on, such as a pinned curve, must be constant within one `generation`.

    Parameters
    ----------
    compute_frame : callable
        Returns the panel's first frame for the given values. It runs on a background thread.
    call_when_idle : callable
        Calls its argument once the panel has displayed its final frame.
    """

    _esm = bundle_scripts("prefetch.js")
    controls_ids = traitlets.List(traitlets.Unicode()).tag(sync=True)
    generation = traitlets.Int(help="Incremented to invalidate the cache.").tag(sync=True)
    displayed_values = traitlets.Dict(
        default_value=None, allow_none=True, help="Those of the plots' traits, or None if stale."
    ).tag(sync=True)
    max_bytes = traitlets.Int(MAX_CACHE_BYTES).tag(sync=True)

    def __init__(
        self,
        compute_frame: Callable[[Values], "Frame"],
        call_when_idle: Callable[[Callable[[], object]], object],
    ) -> None:
        super().__init__()
        self.linked_controls: list[Controls] = []
        self._compute_frame, self._call_when_idle = compute_frame, call_when_idle
        self._worker = Worker(self._send_reply)
        self._lock = threading.Lock()
        self._requests: deque[Values] = deque()
        self._active_request: Values | None = None
        self._is_urgent = False

    def link_controls(self, *controls: Controls) -> None:
        """Add `controls` to those whose values identify a frame."""
        self.linked_controls += controls
        self.controls_ids = [linked.controls_id for linked in self.linked_controls]

    def invalidate(self) -> None:
        """Clear the browser's cache. Call it after a change that no linked control shows."""
        self.update(generation=self.generation + 1)

    def cancel(self) -> None:
        """Discard the unanswered requests, so that the panel's own job has the processor."""
        with self._lock:
            if self._requests or self._active_request:
                self._requests.clear()
                self._active_request, self._is_urgent = None, False
                self._worker.cancel()
                self.send({"cancelled": True})

    def pack_frames(self, requests: Iterable[Values]) -> bytes:
        """Compute a frame for each request, and return them as one zlib stream.

        A frame is a 4-byte length, a JSON header of that length, and the arrays whose sizes the
        header lists. Compression removes what consecutive frames and figures have in common.
        """
        parts: list[bytes] = []
        for values in requests:
            generation = self.generation  # Read first: an invalidation must outdate this frame.
            frame = self._compute_frame(values)
            plots = [encode_figure(figure, frame.caption) for figure in frame.figures]
            header = {
                "generation": generation,
                "values": values,
                "plots": [plot | {"arrays": list(map(len, plot["arrays"]))} for plot in plots],
                "note": {"text": frame.summary, "warning": False},
            }
            text = json.dumps(header).encode()
            parts += [len(text).to_bytes(4, "little"), text]
            parts += [array for plot in plots for array in plot["arrays"]]
        return zlib.compress(b"".join(parts))

    def _on_prefetch(self, values: Values, is_urgent: bool) -> None:
        """Queue a request. Only during a drag is it urgent, and runs beside the panel's job."""
        with self._lock:
            self._requests.append(values)
            self._is_urgent = is_urgent
        self._schedule_next_request()

    def _schedule_next_request(self) -> None:
        if self._is_urgent:
            self._start_next_request()
        else:
            self._call_when_idle(self._start_next_request)

    def _start_next_request(self) -> None:
        with self._lock:
            if self._requests and self._active_request is None:
                self._active_request = values = self._requests.popleft()
                self._worker.submit(lambda: self._iter_replies(values))

    def _iter_replies(self, values: Values) -> Iterator[tuple[Values, bytes]]:
        try:
            packed_frames = self.pack_frames([values])
        except Exception:  # The panel reports the error if the user selects these values.
            packed_frames = self.pack_frames([])
        yield values, packed_frames

    def _send_reply(self, reply: tuple[Values, bytes]) -> None:
        values, packed_frames = reply
        self.send({"request": values}, [packed_frames])
        with self._lock:
            if self._active_request is values:
                self._active_request = None
        self._schedule_next_request()
