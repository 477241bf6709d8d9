import threading

import pytest
from ssmamp_widgets.worker import Interrupted, Worker, checkpoint

TIMEOUT_S = 60


def test_worker_runs_only_newest_queued_job():
    shown_frames, started, resume = [], threading.Event(), threading.Event()

    def block_until_resumed():
        started.set()
        resume.wait(TIMEOUT_S)
        return []

    worker = Worker(shown_frames.append)
    worker.submit(block_until_resumed)
    started.wait(TIMEOUT_S)
    for value in range(50):
        worker.submit(lambda value=value: [value])
    resume.set()
    worker.wait()
    assert shown_frames == [49]


def test_slow_job_is_reported_and_cancelled_by_newer_job():
    shown_frames, is_slow = [], threading.Event()

    def loop_until_cancelled():
        while True:
            checkpoint()

    worker = Worker(shown_frames.append, on_slow=is_slow.set)
    worker.submit(loop_until_cancelled)
    assert is_slow.wait(TIMEOUT_S)
    worker.submit(lambda: ["new"])
    worker.wait()
    assert shown_frames == ["new"]


def test_superseded_job_discards_later_frames():
    shown_frames, simulating, resume = [], threading.Event(), threading.Event()

    def compute_old_frames():
        yield "old theory"
        simulating.set()
        resume.wait(TIMEOUT_S)
        yield "old simulation"

    worker = Worker(shown_frames.append)
    worker.submit(compute_old_frames)
    simulating.wait(TIMEOUT_S)
    worker.submit(lambda: ["new theory", "new simulation"])
    resume.set()
    worker.wait()
    assert shown_frames == ["old theory", "new theory", "new simulation"]


def test_interrupted_job_restarts():
    shown_frames, interruptions = [], iter([Interrupted(), None])

    def compute_frames():
        if interruption := next(interruptions):
            raise interruption
        yield "second attempt"

    worker = Worker(shown_frames.append)
    worker.submit(compute_frames)
    worker.wait()
    assert shown_frames == ["second attempt"]


def test_worker_reports_error_and_runs_next_job():
    shown_frames, errors = [], []
    worker = Worker(shown_frames.append, on_error=errors.append)
    worker.submit(lambda: [1 / 0])
    worker.wait()
    worker.submit(lambda: [1])
    worker.wait()
    assert [type(error) for error in errors] == [ZeroDivisionError]
    assert shown_frames == [1]


def test_wait_raises_on_timeout():
    resume = threading.Event()
    worker = Worker(lambda frame: None)
    worker.submit(lambda: [resume.wait(TIMEOUT_S)])
    with pytest.raises(TimeoutError, match="still running"):
        worker.wait(timeout=0)
    resume.set()
