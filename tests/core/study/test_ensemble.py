"""`monte_carlo`, serially and on executors."""

from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from threading import Event

import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import ssmamp_core as ssm
from ssmamp_core.study.failure import predict_reference_mse
from tests.core.model.test_custom_outputs import Magnitude
from tests.core.shared_cases import build_paper_scenario

RUN_OPTIONS = {"n": 512, "iterations": 25}
SEEDS = (5, 3, 8, 1)


@contextmanager
def create_dask_executor():
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster) as client:
        yield client.get_executor()


def create_process_pool():
    return ProcessPoolExecutor(2, mp_context=get_context("spawn"))


def test_ensemble_statistics_match_individual_simulations(capsys):
    ensemble = ssm.monte_carlo(build_paper_scenario(10), ssm.MAMP(), SEEDS, **RUN_OPTIONS)
    mse_curves = [
        ssm.simulate(build_paper_scenario(10), ssm.MAMP(), seed=seed, **RUN_OPTIONS).mse
        for seed in SEEDS
    ]
    assert ensemble.seeds == SEEDS
    assert_array_equal(ensemble.mse, mse_curves)
    assert_allclose(ensemble.mean, np.mean(mse_curves, axis=0))
    assert_allclose(ensemble.median, np.median(mse_curves, axis=0))
    assert_allclose(
        ensemble.quantile([0, 1]), [np.min(mse_curves, axis=0), np.max(mse_curves, axis=0)]
    )
    assert "4/4" in capsys.readouterr().err


@pytest.mark.parametrize(
    "create_executor",
    [
        ThreadPoolExecutor,
        pytest.param(create_process_pool, marks=pytest.mark.slow),
        pytest.param(create_dask_executor, marks=pytest.mark.slow),
    ],
)
def test_result_is_independent_of_executor(create_executor):
    serial = ssm.monte_carlo(build_paper_scenario(10), ssm.MAMP(), SEEDS, **RUN_OPTIONS)
    with create_executor() as executor:
        parallel = ssm.monte_carlo(
            build_paper_scenario(10), ssm.MAMP(), SEEDS, executor=executor, **RUN_OPTIONS
        )
    assert parallel.seeds == SEEDS
    assert_array_equal(parallel.mse, serial.mse)
    assert_array_equal(parallel.failed, serial.failed)


@pytest.mark.parametrize(
    ("algorithm", "expected_failures"), [(ssm.OAMP(), 0), (ssm.AMP(), 3), (ssm.MAMP("none"), 3)]
)
def test_failures_count_divergence_and_excess_over_oamp(algorithm, expected_failures, capsys):
    ensemble = ssm.monte_carlo(
        build_paper_scenario(100), algorithm, 3, progress=False, **RUN_OPTIONS
    )
    assert ensemble.failures == expected_failures
    assert not capsys.readouterr().err


def test_baseline_that_misses_its_state_evolution_counts_as_failed():
    # Near the threshold, some small instances stop at a fixed point that N → ∞ does not have.
    scenario = ssm.Scenario(ssm.MarchenkoPastur(), 0.25, 60, ssm.BernoulliGaussian(0.1))
    ensemble = ssm.monte_carlo(scenario, ssm.OAMP(), 12, n=256, iterations=50, progress=False)
    assert ssm.predict(scenario, ssm.OAMP(), 50).mse_db[-1] < -60
    assert 0 < ensemble.failures < 12
    assert_array_equal(ensemble.failed, ssm.to_db(ensemble.mse[:, -1]) > -50)


@pytest.mark.parametrize("algorithm", [ssm.OAMP(), ssm.MAMP()])
def test_runs_stalled_by_symmetric_output_count_as_failed(algorithm):
    scenario = ssm.Scenario(ssm.Geometric(2), 3, 40, ssm.Gaussian(), Magnitude())
    ensemble = ssm.monte_carlo(scenario, algorithm, 2, n=128, iterations=6, progress=False)
    assert ensemble.failures == 2


def test_isolated_symbol_errors_do_not_count_as_failed():
    scenario = ssm.Scenario(ssm.Geometric(1), 1, 10, ssm.BPSK())
    ensemble = ssm.monte_carlo(scenario, ssm.OAMP(), 200, n=32, iterations=2, progress=False)
    assert ensemble.mse[:, -1].max() > 10 * ssm.final_mse([scenario])[0]
    assert ensemble.failures == 0


@pytest.mark.parametrize("spectrum", [ssm.MarchenkoPastur(), ssm.Geometric(3)])
@pytest.mark.parametrize("threshold", [1.5, 2.5])
def test_soft_threshold_amp_is_compared_with_its_own_fixed_point(spectrum, threshold):
    scenario = ssm.Scenario(spectrum, 0.6, 30, ssm.BernoulliGaussian(0.1))
    algorithm = ssm.AMP(denoiser=ssm.SoftThreshold(threshold))
    ensemble = ssm.monte_carlo(scenario, algorithm, 4, n=8192, iterations=30, progress=False)
    reference_mse = predict_reference_mse(scenario, algorithm, 30)
    assert ensemble.failures == 0
    assert -5 < ssm.to_db(ensemble.median[-1] / reference_mse) < 1


def test_reference_mse_is_none_for_non_separable_denoiser():
    algorithm = ssm.AMP(denoiser=lambda r, variance: r / abs(r).max())
    assert predict_reference_mse(build_paper_scenario(10), algorithm, 5) is None


def test_partial_results_add_one_seed_each():
    ensembles = ssm.iter_monte_carlo(build_paper_scenario(10), ssm.OAMP(), 3, **RUN_OPTIONS)
    assert [ensemble.seeds for ensemble in ensembles] == [(0,), (0, 1), (0, 1, 2)]


def test_callback_exception_cancels_current_run():
    def cancel_run(iteration):
        raise InterruptedError(iteration)

    with pytest.raises(InterruptedError, match="1"):
        next(ssm.iter_monte_carlo(build_paper_scenario(10), ssm.OAMP(), on_iteration=cancel_run))


def test_closing_generator_cancels_pending_jobs():
    futures, release_event = [], Event()

    class BlockingExecutor(ThreadPoolExecutor):
        def submit(self, function, *arguments):
            if len(futures) == 1:
                super().submit(release_event.wait, 60)
            futures.append(super().submit(function, *arguments))
            return futures[-1]

    with BlockingExecutor(1) as executor:
        ensembles = ssm.iter_monte_carlo(
            build_paper_scenario(10), ssm.OAMP(), 4, executor=executor, **RUN_OPTIONS
        )
        assert next(ensembles).seeds == (0,)
        ensembles.close()
        release_event.set()
    assert [future.cancelled() for future in futures] == [False, True, True, True]


def test_keyboard_interrupt_during_submission_cancels_pending_jobs():
    futures = []

    class InterruptingExecutor(Executor):
        def submit(self, function, *arguments):
            if len(futures) == 500:
                raise KeyboardInterrupt
            futures.append(Future())
            return futures[-1]

    with pytest.raises(KeyboardInterrupt):
        ssm.monte_carlo(
            build_paper_scenario(10),
            ssm.OAMP(),
            5000,
            executor=InterruptingExecutor(),
            progress=False,
        )
    assert all(future.cancelled() for future in futures)


def test_partial_results_share_memory_and_keep_their_values():
    first, *_, last = ssm.iter_monte_carlo(build_paper_scenario(10), ssm.OAMP(), 3, **RUN_OPTIONS)
    assert np.shares_memory(first.mse, last.mse)
    assert_array_equal(
        first.mse, [ssm.simulate(build_paper_scenario(10), ssm.OAMP(), **RUN_OPTIONS).mse]
    )
