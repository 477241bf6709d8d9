"""`sweep`, compared with individual predictions and simulations."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context

import numpy as np
import pytest
from scipy.stats import norm

import ssmamp_core as ssm

run_sweep = partial(ssm.sweep, progress=False)
SPARSE_SCENARIO = ssm.Scenario(ssm.Geometric(20), 0.5, 30, ssm.BernoulliGaussian(0.1))
QPSK_SCENARIO = ssm.Scenario(ssm.Geometric(4), 1, 8, ssm.QPSK())


def test_predicted_metrics_match_individual_predictions():
    algorithms, kappas = [ssm.OAMP(), ssm.MAMP(), ssm.MAMP("nle", 3)], [1, 30, 100, 3000]
    result = run_sweep(SPARSE_SCENARIO, algorithms, "kappa", np.array(kappas))
    assert result.is_complete and result.values == tuple(kappas)
    for row, column in np.ndindex(3, 4):
        scenario = replace(SPARSE_SCENARIO, spectrum=ssm.Geometric(kappas[column]))
        run = ssm.predict(scenario, algorithms[row])
        iteration_count = run.iterations_to(ssm.fixed_points(scenario).reached.mse)
        mse, iterations, products, ber, _ = np.array(result.predicted)[:, row, column]
        assert mse == pytest.approx(run.mse[-1], rel=1e-3) and np.isnan(ber)
        assert (iterations, products) == (
            (iteration_count, run.products[iteration_count - 1])
            if iteration_count
            else (np.inf,) * 2
        )
    assert np.isinf(result.predicted.iterations[1, -1]) and np.isnan(result.measured).all()


def test_early_stopping_does_not_trigger_on_plateau():
    deltas = np.linspace(0.19, 0.23, 9)
    scenario = replace(SPARSE_SCENARIO, spectrum=ssm.Geometric(1), snr_db=60)
    result = run_sweep(scenario, ssm.OAMP(), "delta", deltas, iterations=300).predicted.mse[0]
    expected = [
        ssm.predict(replace(scenario, delta=delta), ssm.OAMP(), 300).mse[-1] for delta in deltas
    ]
    assert expected[0] > 1e4 * expected[-1]
    np.testing.assert_allclose(result, expected, rtol=2e-3)


@pytest.mark.parametrize(
    ("setting", "value", "scenario_fields", "algorithm_fields"),
    [
        ("sparsity", 0.2, {"prior": ssm.BernoulliGaussian(0.2)}, {}),
        ("denoiser.sparsity", 0.2, {}, {"denoiser": ssm.BernoulliGaussian(0.2)}),
        ("spectrum", ssm.MarchenkoPastur(), {"spectrum": ssm.MarchenkoPastur()}, {}),
        ("length", 2, {}, {"length": 2}),
        ("denoiser", ssm.SoftThreshold(), {}, {"denoiser": ssm.SoftThreshold()}),
    ],
)
def test_setting_selects_nested_field(setting, value, scenario_fields, algorithm_fields):
    base = ssm.MAMP("nle", 3, ssm.BernoulliGaussian(0.3))
    result = run_sweep(SPARSE_SCENARIO, base, setting, [value], iterations=8)
    expected = ssm.predict(
        replace(SPARSE_SCENARIO, **scenario_fields), replace(base, **algorithm_fields), 8
    )
    assert result.predicted.mse[0, 0] == expected.mse[-1]


def test_algorithm_without_setting_or_state_evolution_keeps_its_row():
    result = run_sweep(
        SPARSE_SCENARIO, [ssm.MAMP(), ssm.KrylovMAMP(), ssm.AMP()], "length", [1, 5], iterations=9
    )
    mamp, krylov, amp = result.predicted.mse
    assert mamp[0] > mamp[1] and krylov[0] == krylov[1] and np.isnan(amp).all()


def test_custom_denoiser_convergence_is_relative_to_final_mse():
    algorithm = ssm.OAMP(denoiser=ssm.SoftThreshold())
    run = ssm.predict(SPARSE_SCENARIO, algorithm, 200)
    result = run_sweep(SPARSE_SCENARIO, algorithm, "iterations", [3, 200]).predicted
    assert result.iterations.tolist() == [[np.inf, run.iterations_to(run.mse[-1])]]


def test_measured_metrics_are_medians_over_seeds():
    result = run_sweep(
        SPARSE_SCENARIO, ssm.OAMP(), "n", [256, 1024], seeds=[3, 5, 8], iterations=25
    )
    runs = [ssm.simulate(SPARSE_SCENARIO, ssm.OAMP(), 1024, 25, seed) for seed in (3, 5, 8)]
    assert result.measured.mse[0, 1] == np.median([run.mse[-1] for run in runs])
    iteration_counts = [run.iterations_to(run.mse[-1]) for run in runs]
    assert result.measured.iterations[0, 1] == np.median(iteration_counts)
    assert result.runs.tolist() == [[3, 3]]


def test_error_rates_match_closed_form_and_simulation():
    unitary_result = run_sweep(
        replace(QPSK_SCENARIO, spectrum=ssm.Geometric(1)), ssm.OAMP(), "snr_db", [0, 10]
    )
    np.testing.assert_allclose(unitary_result.predicted.ber[0], norm.sf([1, 10**0.5]), rtol=1e-6)
    priors = [ssm.BPSK(), ssm.QPSK(), ssm.QAM(16), ssm.Gaussian()]
    result = run_sweep(QPSK_SCENARIO, ssm.MAMP(), "prior", priors, seeds=6, n=4096, iterations=15)
    for name in ("ber", "ser"):
        predicted = getattr(result.predicted, name)[0]
        lower, upper = getattr(result, f"{name}_interval")[0].T
        assert np.all(((lower <= predicted) & (predicted <= upper) & (upper < 2 * lower))[:3])
        assert np.isnan(predicted[3]) and np.isnan(getattr(result.measured, name)[0, 3])


@pytest.mark.slow
def test_result_is_independent_of_executor():
    run_on = partial(
        run_sweep, QPSK_SCENARIO, ssm.MAMP(), "delta", [0.8, 1], seeds=2, n=256, iterations=8
    )
    with ProcessPoolExecutor(2, get_context("spawn")) as executor:
        parallel, serial = run_on(executor=executor), run_on(executor=None)
    np.testing.assert_array_equal(
        [parallel.predicted, parallel.measured], [serial.predicted, serial.measured]
    )


def test_partial_results_are_coarse_to_fine_and_immutable():
    partial_results = list(
        ssm.iter_sweep(SPARSE_SCENARIO, ssm.OAMP(), "snr_db", range(9), seeds=1, n=64)
    )
    assert np.flatnonzero(np.isfinite(partial_results[3].predicted.mse[0])).tolist() == [0, 4, 8]
    measured_counts = [np.isfinite(result.measured.mse).sum() for result in partial_results]
    assert measured_counts == [0] * 10 + [*range(1, 10)]


def test_replica_predictions_match_gaussian_closed_form_before_any_job():
    scenario, snr = ssm.Scenario(ssm.Geometric(1), 1, 0, ssm.Gaussian()), np.array([1, 10, 100])
    result = next(ssm.iter_sweep(scenario, [ssm.AMP(), ssm.OAMP()], "snr_db", [0, 10, 20]))
    np.testing.assert_allclose(result.mutual_information, np.log2(1 + snr) / 2, rtol=1e-4)
    np.testing.assert_allclose(result.replica_mmse, 1 / (1 + snr), rtol=1e-3)


def test_replica_mmse_is_below_reached_mse_in_hard_phase_and_nan_with_output():
    scenario = replace(SPARSE_SCENARIO, spectrum=ssm.MarchenkoPastur(), delta=0.18, snr_db=50)
    result = run_sweep(scenario, ssm.OAMP(), "output", [None, ssm.Clipping(3)], iterations=20)
    assert result.replica_mmse[0] < 1e-3 * result.predicted.mse[0, 0]
    assert np.isnan([result.replica_mmse[1], result.mutual_information[1]]).all()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"setting": "snr"}, "one of .*'kappa'.*'snr_db'.*not 'snr'"),
        ({"values": []}, "number of values"),
        ({"values": 5}, "values must be"),
        ({"values": [10, 500]}, "snr_db must be from"),
        ({"algorithms": []}, "number of algorithms"),
        ({"algorithms": ssm.OAMP}, "algorithm must be"),
        ({"setting": "n", "values": [2**26], "seeds": 1}, "GiB"),
        ({"seeds": -1}, "seeds"),
        (
            {"setting": "prior", "values": [ssm.BPSK(), ssm.QPSK()], "n": 1_300_000, "seeds": 1},
            "at prior=QPSK.*GiB",
        ),
        (
            {"algorithms": ssm.KrylovMAMP(), "values": [10, 110], "iterations": 900},
            "at snr_db=110.*GiB",
        ),
    ],
)
def test_invalid_arguments_raise_before_first_job(overrides, message):
    valid_arguments = {"algorithms": ssm.OAMP(), "setting": "snr_db", "values": [10]}
    scenario = replace(SPARSE_SCENARIO, spectrum=ssm.Geometric(1e5))
    with pytest.raises((TypeError, ValueError), match=message):
        ssm.iter_sweep(scenario, **valid_arguments | overrides)


def test_output_level_and_bits_can_be_swept():
    clipped_scenario = replace(SPARSE_SCENARIO, output=ssm.Clipping(1.0))
    outputs = {"level": ssm.Clipping(3), "bits": ssm.Quantiser.uniform(3, power=2.0)}
    for setting, output in outputs.items():
        result = run_sweep(clipped_scenario, ssm.OAMP(), setting, [2, 3], seeds=1, iterations=30)
        expected = ssm.fixed_points(replace(SPARSE_SCENARIO, output=output)).reached.mse
        assert result.predicted.mse[0, 1] == pytest.approx(expected, rel=0.02)
        assert result.measured.mse[0, 1] == pytest.approx(expected, rel=0.3)
        assert result.predicted.mse[0, 0] > expected
