"""Execution of independent jobs, serially or on an executor, without losing finished ones."""

import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import closing
from dataclasses import replace
from typing import Any, TypeVar

from ssmamp_core import checks

MAX_PENDING_JOBS = 1024
"""Maximum number of outstanding futures: enough to saturate a cluster, yet fast to cancel."""

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def map_jobs(
    function: Callable[[_Item], _Result], items: Iterable[_Item], executor: Executor | None
) -> Generator[tuple[_Item, _Result], None, None]:
    """Yield ``item, function(item)`` for each of `items`, in order, on `executor` if given.

    Closing the generator, an exception or Ctrl-C cancels the jobs that have not started. The jobs
    that had finished out of order are yielded before the exception propagates.
    """
    if executor is None:
        return ((item, function(item)) for item in items)
    example = "ProcessPoolExecutor() or a Dask client's get_executor()"
    checks.check_instance("executor", executor, Executor, example)
    return _map_on_executor(function, items, executor)


def _map_on_executor(
    function: Callable[[_Item], _Result], items: Iterable[_Item], executor: Executor
) -> Generator[tuple[_Item, _Result], None, None]:
    """Submit `items` lazily, with at most `MAX_PENDING_JOBS` outstanding, and yield the results."""
    pending: deque[tuple[_Item, Future[_Result]]] = deque()

    def pop_result() -> tuple[_Item, _Result]:
        item, future = pending[0]
        result = future.result()
        pending.popleft()
        return item, result

    try:
        try:
            for item in items:
                pending.append((item, executor.submit(function, item)))
                if len(pending) == MAX_PENDING_JOBS:
                    yield pop_result()
            while pending:
                yield pop_result()
        finally:
            for _, future in pending:
                future.cancel()
    except (Exception, KeyboardInterrupt):
        for item, future in pending:
            if future.done() and not future.cancelled() and future.exception() is None:
                yield item, future.result()
        raise


def collect_result(
    partial_results: Generator[Any, None, None],
    empty_result: _Result | None,
    get_position: Callable[[_Result], int],
    bar: Any,
) -> _Result:
    """Return the last of `partial_results`, and move the progress `bar` to each one's position.

    After Ctrl-C, the death of a worker or a `MemoryError`, return the latest result with the cause
    in its ``message`` field, and warn. If no job has finished, the exception propagates, except
    that Ctrl-C returns `empty_result` if there is one.
    """
    result: Any = empty_result
    with closing(partial_results), bar:
        try:
            for result in partial_results:
                bar.update(get_position(result) - bar.n)
        except (Exception, KeyboardInterrupt) as error:
            cause = _describe_interruption(error)
            is_empty = result is empty_result and not isinstance(error, KeyboardInterrupt)
            if not cause or result is None or is_empty:
                raise
            if not result.is_complete:
                percentage = 100 * get_position(result) // bar.total
                message = f"{cause} after {percentage} % of the work. The result is incomplete."
                result = replace(result, message=message)
    if result.message:
        warnings.warn(result.message, RuntimeWarning, stacklevel=3)
    return result  # type: ignore[no-any-return]


def _describe_interruption(error: BaseException) -> str:
    """Return the cause if `error` is an interruption, or an empty string for a job's own error."""
    error_name = type(error).__name__
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted"
    if isinstance(error, MemoryError):
        return "Ran out of memory"
    # Dask is optional, and its exception does not derive from BrokenExecutor.
    if isinstance(error, BrokenExecutor) or error_name == "KilledWorker":
        return f"A worker died ({error_name})"
    return ""


def create_progress_bar(total: int, title: str, unit: str, is_visible: bool) -> Any:
    """Return a tqdm progress bar of `total` steps, for a terminal or a notebook."""
    from tqdm.auto import tqdm  # Deferred: in a notebook it imports ipywidgets, a UI library.

    return tqdm(total=total, desc=title, unit=unit, disable=not is_visible)
