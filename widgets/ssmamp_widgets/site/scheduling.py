"""Cooperative scheduling under Pyodide, where one thread runs jobs and handles page messages."""

import asyncio
from collections.abc import Callable, Iterator
from time import monotonic

from pyodide.ffi import can_run_sync, run_sync

from ssmamp_widgets import worker

TIME_SLICE_S = 0.04
"""Seconds that a job runs before it yields: imperceptible, yet over ten poll intervals."""

POLL_INTERVAL_S = 0.003
"""Seconds that a job sleeps when it yields. Pyodide uses a timer only above 2 ms; a shorter sleep
resumes immediately and starves the page's messages for seconds."""


class EventLoopScheduler(worker.Scheduler):
    """Time-slices jobs on the asyncio event loop.

    Parameters
    ----------
    has_pending_messages : callable
        Returns whether the page has sent a message that the kernel has not handled.
    """

    # Pyodide is three times slower. With a shorter timeout, a drag on a phone would draw no frame.
    first_frame_timeout_s = 0.5

    def __init__(self, has_pending_messages: Callable[[], bool]) -> None:
        self._has_pending_messages = has_pending_messages
        self._tasks: set[asyncio.Future[None]] = set()
        self._timers: dict[Callable[[], object], float] = {}
        self._slice_deadline = 0.0
        self._awaiting_first_frame: set[Iterator[worker.WaitRequest]] = set()

    def start(self, steps: Iterator[worker.WaitRequest]) -> None:
        self._awaiting_first_frame.add(steps)
        task = asyncio.ensure_future(self._run_steps(steps))
        self._tasks.add(task)  # The event loop keeps only weak references to tasks.
        task.add_done_callback(self._tasks.discard)

    async def wait_for_first_frames(self) -> None:
        """Wait until each worker that has started has shown a frame, or has ended."""
        while self._awaiting_first_frame:
            await asyncio.sleep(POLL_INTERVAL_S)

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Callable[[], object]:
        self._timers[callback] = monotonic() + seconds
        return lambda: self._timers.pop(callback, None)

    def yield_control(self, job: worker.Job) -> None:
        if (now := monotonic()) < self._slice_deadline:
            return
        expired = [callback for callback, deadline in self._timers.items() if deadline <= now]
        for callback in expired:
            del self._timers[callback]
            callback()
        if can_run_sync():
            # A job cannot be cancelled before its first frame or timeout; yielding only delays it.
            if job.is_cancellable:
                run_sync(asyncio.sleep(POLL_INTERVAL_S))
        # Without JSPI a call cannot be suspended, so the job must end before a message is handled.
        elif job.is_slow and not job.has_output and self._has_pending_messages():
            raise worker.Interrupted
        self._slice_deadline = monotonic() + TIME_SLICE_S

    async def _run_steps(self, steps: Iterator[worker.WaitRequest]) -> None:
        for event, seconds in steps:
            self._awaiting_first_frame.discard(steps)
            deadline = monotonic() + max(seconds, POLL_INTERVAL_S)
            while not event.is_set() and monotonic() < deadline:
                await asyncio.sleep(POLL_INTERVAL_S)
        self._awaiting_first_frame.discard(steps)
