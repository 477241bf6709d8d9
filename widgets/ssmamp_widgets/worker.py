"""Background computation in which each new job supersedes the previous one."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from time import monotonic
from typing import Generic, TypeVar

FIRST_FRAME_TIMEOUT_S = 0.2
"""Timeout in seconds for a job's first frame, after which the job is slow and cancellable."""

DEBOUNCE_S = 0.08
"""Debounce interval in seconds, from a job's submission until it may start its second frame."""

WaitRequest = tuple[threading.Event, float]
"""A worker's request to its scheduler: the event to wait for, and the timeout in seconds."""

_Frame = TypeVar("_Frame")
_current_job: ContextVar["Job | None"] = ContextVar("job", default=None)


class Superseded(BaseException):
    """Cancels a superseded job. Like CancelledError, it bypasses ``except Exception``."""


class Interrupted(BaseException):
    """Aborts a job so that pending messages can be handled. It restarts unless superseded."""


def checkpoint(*_: object) -> None:
    """Cancel the calling computation if newer settings have superseded it.

    Call it regularly in the ``draw`` function of a `LivePanel`, or pass it as ``on_iteration``.
    It raises an exception that the panel catches, and that bypasses ``except Exception``.
    Outside a panel's background computation it does nothing.

    Parameters
    ----------
    *_ : object
        Ignored, so that the function can serve as any callback.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> from ssmamp_widgets import checkpoint
    >>> scenario = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> prediction = ssm.predict(scenario, ssm.OAMP(), 5, on_iteration=checkpoint)
    """
    if job := _current_job.get():
        scheduler.yield_control(job)
        if job.superseded.is_set() and job.is_cancellable:
            raise Superseded


class Job:
    """Cancellation state of one submitted computation."""

    def __init__(self) -> None:
        self.superseded = threading.Event()
        self.has_output = False
        self.is_slow = False

    @property
    def is_cancellable(self) -> bool:
        """Whether the job is cancellable: it has produced output, or its first frame is late."""
        return self.has_output or self.is_slow


class Scheduler:
    """Runs each worker on a thread. The static site has no threads and installs a subclass."""

    first_frame_timeout_s = FIRST_FRAME_TIMEOUT_S

    def start(self, steps: Iterator[WaitRequest]) -> None:
        """Iterate over `steps` in the background, and perform each wait that it yields."""

        def run_steps() -> None:
            for event, timeout_s in steps:
                event.wait(timeout_s)

        threading.Thread(target=run_steps, daemon=True).start()

    def call_later(self, delay_s: float, callback: Callable[[], object]) -> Callable[[], object]:
        """Schedule `callback` to run after `delay_s` seconds. Return a function that cancels it."""
        timer = threading.Timer(delay_s, callback)
        timer.start()
        return timer.cancel

    def yield_control(self, job: Job) -> None:
        """Yield control to other tasks during `job`. A no-op here, as threads are preemptive."""


scheduler = Scheduler()


class Worker(Generic[_Frame]):
    """Runs one job at a time in the background, and queues only the newest one.

    A job is a function that returns an iterable of frames. A first frame that is ready within
    `FIRST_FRAME_TIMEOUT_S` seconds is shown even if its job is superseded; otherwise nothing would
    be drawn during a slider drag. The thread exists only while there is a job.

    Parameters
    ----------
    show : callable
        Called with each frame.
    on_slow : callable, optional
        Called without arguments when a job's first frame exceeds that timeout.
    on_error : callable, optional
        Called with the exception that a job raises.
    """

    def __init__(
        self,
        show: Callable[[_Frame], object],
        on_slow: Callable[[], object] = lambda: None,
        on_error: Callable[[Exception], object] = lambda error: None,
    ) -> None:
        self._show, self._on_slow, self._on_error = show, on_slow, on_error
        self._lock = threading.Lock()
        self._output_lock = threading.Lock()
        self._queued_job: Callable[[], Iterable[_Frame]] | None = None
        self._idle_callbacks: list[Callable[[], object]] = []
        self._job = Job()
        self._debounce_deadline = 0.0
        self._idle = threading.Event()
        self._idle.set()

    def submit(self, compute_frames: Callable[[], Iterable[_Frame]]) -> None:
        """Queue the job `compute_frames`, superseding the running job and any queued one."""
        with self._lock:
            self._queued_job, self._debounce_deadline = compute_frames, monotonic() + DEBOUNCE_S
            self._job.superseded.set()
            if self._idle.is_set():
                self._idle.clear()
                scheduler.start(self._process_queue())

    def cancel(self) -> None:
        """Discard the queued job, and mark the running one as superseded."""
        with self._lock:
            self._queued_job = None
            self._job.superseded.set()

    def call_when_idle(self, callback: Callable[[], object]) -> None:
        """Call `callback` once the worker is idle, or at once if it already is. Does not block."""
        with self._lock:
            if not self._idle.is_set():
                self._idle_callbacks.append(callback)
                return
        callback()

    def wait(self, timeout: float = 120) -> None:
        """Block until the worker is idle. Raise TimeoutError after `timeout` seconds."""
        if not self._idle.wait(timeout):
            raise TimeoutError(f"the computation is still running after timeout={timeout} s")

    def _process_queue(self) -> Iterator[WaitRequest]:
        while True:
            with self._lock:
                compute_frames, self._queued_job = self._queued_job, None
                if compute_frames is None:
                    callbacks, self._idle_callbacks = self._idle_callbacks, []
                    self._idle.set()
                    break
                self._job = Job()
            _current_job.set(self._job)
            yield from self._run_job(compute_frames, self._job)
        _current_job.set(None)
        for callback in callbacks:
            callback()

    def _run_job(
        self, compute_frames: Callable[[], Iterable[_Frame]], job: Job
    ) -> Iterator[WaitRequest]:
        cancel_timer = scheduler.call_later(
            scheduler.first_frame_timeout_s, lambda: self._mark_slow(job)
        )
        try:
            for frame in compute_frames():
                checkpoint()
                with self._output_lock:
                    job.has_output = True
                    self._show(frame)
                yield job.superseded, max(self._debounce_deadline - monotonic(), 0)
                if job.superseded.is_set():
                    break
        except Superseded:
            pass
        except Interrupted:
            yield job.superseded, DEBOUNCE_S
            if not job.superseded.is_set():
                self.submit(compute_frames)
        except Exception as error:
            with self._output_lock:
                job.has_output = True
                self._on_error(error)
        finally:
            cancel_timer()

    def _mark_slow(self, job: Job) -> None:
        with self._output_lock:
            if not job.has_output:
                job.is_slow = True
                self._on_slow()
