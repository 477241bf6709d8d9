"""`monte_carlo`, `sweep` and `error_rates` keep their finished jobs when they are interrupted."""

import os
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context, parent_process

import numpy as np
import pytest
from distributed import KilledWorker
from distributed.scheduler import WorkerState
from numpy.testing import assert_array_equal

import ssmamp_core as ssm
from tests.core.shared_cases import build_paper_scenario

OPTIONS = {"iterations": 5, "progress": False}
SCENARIO = build_paper_scenario(10)
run_monte_carlo = partial(ssm.monte_carlo, SCENARIO, ssm.OAMP(), 6, n=64, **OPTIONS)
run_sweep = partial(ssm.sweep, SCENARIO, ssm.OAMP(), "snr_db", [9, 19], seeds=2, n=64, **OPTIONS)
run_error_rates = partial(
    ssm.error_rates, ssm.Kronecker(3, 3), ssm.QPSK(), "lmmse", range(6), max_frames=8, **OPTIONS
)
ENTRY_POINTS = run_monte_carlo, run_sweep, run_error_rates
"""Each submits six jobs."""


class FailingExecutor(Executor):
    """Runs each job at once, except that those with `failing_indices` end in `error`."""

    def __init__(self, error, failing_indices):
        self.error, self.failing_indices, self.job_count = error, failing_indices, 0

    def submit(self, function, *arguments):
        future = Future()
        if self.job_count in self.failing_indices:
            future.set_exception(self.error)
        else:
            future.set_result(function(*arguments))
        self.job_count += 1
        return future


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (KeyboardInterrupt(), "Interrupted"),
        (MemoryError(), "out of memory"),
        (BrokenExecutor(), "worker died"),
        (KilledWorker("job", WorkerState.__new__(WorkerState), 3), "worker died"),
    ],
    ids=["ctrl-c", "memory", "pool", "dask"],
)
def test_jobs_before_and_after_the_interrupted_one_are_kept(error, cause):
    results = []
    for run in ENTRY_POINTS:
        with pytest.warns(RuntimeWarning, match=f"{cause}.* 83 %"):
            results.append(run(executor=FailingExecutor(error, [2])))
        assert not results[-1].is_complete and cause in results[-1].message
    ensemble, sweep, rates = results
    assert ensemble.seeds == (0, 1, 3, 4, 5)
    assert_array_equal(ensemble.mse, np.delete(run_monte_carlo().mse, 2, axis=0))
    assert sweep.runs.tolist() == [[1, 2]] and "not finished" in repr(sweep)
    assert sweep.measured.mse[0, 1] == run_sweep().measured.mse[0, 1]
    assert_array_equal(rates.errors, run_error_rates().errors * [1, 1, 0, 1, 1, 1])


@pytest.mark.parametrize("run", ENTRY_POINTS)
def test_uninterrupted_result_is_complete(run):
    result = run()
    assert result.is_complete and not result.message


@pytest.mark.parametrize("run", ENTRY_POINTS)
@pytest.mark.parametrize(
    ("error", "failing_indices"), [(ZeroDivisionError(), [3]), (BrokenExecutor(), range(6))]
)
def test_job_error_or_broken_pool_without_results_propagates(run, error, failing_indices):
    with pytest.raises(type(error)):
        run(executor=FailingExecutor(error, failing_indices))


class ExitAtHighSnr(ssm.OAMP):
    def why_unpredictable(self, scenario):
        if scenario.snr_db > 20 and parent_process():
            os._exit(1)
        return ""


@pytest.mark.slow
def test_sweep_survives_exit_of_worker_process():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool, pytest.warns(match="worker died"):
        result = ssm.sweep(SCENARIO, ExitAtHighSnr(), "snr_db", [10, 30], executor=pool, **OPTIONS)
    assert np.isfinite(result.predicted.mse).tolist() == [[True, False]]
