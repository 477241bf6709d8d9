"""The termination status and arrays of `Trajectory`, over the supported parameter range."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ssmamp_core as ssm
from tests.core.shared_cases import (
    ALGORITHMS,
    CONVERGENT_ALGORITHMS,
    SPARSE_PRIOR,
    build_hypothesis_settings,
    build_paper_scenario,
    compute_covariance_error,
    parametrize_cases,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
predict_and_simulate = pytest.mark.parametrize("function", [ssm.predict, ssm.simulate])


def assert_finite_with_length(result, iterations):
    assert result.mse.shape == result.products.shape == (iterations,)
    assert np.isfinite(result.mse_db).all()
    for matrix in (result.cov_gamma, result.cov_phi, result.weights_gamma, result.weights_phi):
        assert matrix.shape == (iterations, iterations)
        assert np.isfinite(matrix).all()


@predict_and_simulate
@pytest.mark.parametrize(
    ("algorithm", "iterations", "expected_status"),
    [
        (ssm.OAMP(), 40, "converged"),
        (ssm.MAMP(), 20, "max_iterations"),
        (ssm.MAMP(), 1, "max_iterations"),
        (ssm.MAMP("none"), 70, "stalled"),
    ],
)
def test_status_and_message(function, algorithm, iterations, expected_status):
    result = function(build_paper_scenario(100), algorithm, iterations=iterations)
    assert_finite_with_length(result, iterations)
    assert result.status == expected_status
    assert f"{result.mse_db[-1]:.1f} dB" in result.message


def test_amp_diverges_and_has_no_prediction_on_ill_conditioned_matrix():
    run = ssm.simulate(build_paper_scenario(100), ssm.AMP(), 2048, 200)
    assert_finite_with_length(run, 200)
    assert run.status is ssm.Status.diverged
    assert run.mse[-1] > 1
    with pytest.raises(ValueError, match="only for IID matrices"):
        ssm.predict(build_paper_scenario(100), ssm.AMP())


def test_slow_progress_with_custom_denoiser_is_not_converged():
    scenario = replace(build_paper_scenario(3000), delta=1, prior=ssm.BernoulliGaussian(0.8))
    prediction = ssm.predict(scenario, ssm.MAMP("both", denoiser=scenario.prior), 150)
    assert np.ptp(prediction.mse_db[-4:]) < 0.01
    assert prediction.status == "max_iterations"
    assert (
        ssm.predict(build_paper_scenario(10), ssm.OAMP(denoiser=SPARSE_PRIOR), 30).status
        == "converged"
    )


def test_finite_size_outlier_is_not_stalled():
    scenario = ssm.Scenario(ssm.Geometric(1), 2, 60, ssm.BernoulliGaussian(0.02))
    runs = [ssm.simulate(scenario, ssm.OAMP(), 128, 30, seed) for seed in range(20)]
    assert max(run.mse[-1] for run in runs) > 2 * ssm.final_mse([scenario])[0]
    assert {run.status for run in runs} == {"converged"}


@predict_and_simulate
@parametrize_cases("algorithm", CONVERGENT_ALGORITHMS)
@pytest.mark.parametrize("prior", [ssm.BPSK(), ssm.QPSK()], ids=repr)
def test_exact_recovery_converges_to_mse_floor(function, algorithm, prior):
    result = function(ssm.Scenario(ssm.Geometric(3), 1, 60, prior), algorithm, iterations=25)
    assert_finite_with_length(result, 25)
    assert result.mse[-1] == ssm.MSE_FLOOR
    assert result.status == "converged"


@pytest.mark.slow
@build_hypothesis_settings(120)
@given(
    st.builds(
        ssm.Scenario,
        st.floats(0, 4).map(lambda exponent: ssm.Geometric(10**exponent)),
        st.floats(0.05, 2),
        st.floats(-10, 80),
        st.builds(ssm.BernoulliGaussian, st.floats(0.01, 1)),
    ),
    st.sampled_from(list(ALGORITHMS.values())),
    st.sampled_from([64, 101, 512]),
)
def test_results_are_finite_over_supported_range(scenario, algorithm, n):
    assert_finite_with_length(ssm.predict(scenario, algorithm, 40), 40)
    assert_finite_with_length(ssm.simulate(scenario, algorithm, n, 40), 40)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [ssm.OAMP(), ssm.MAMP(), ssm.MAMP("nle", 3)], ids=repr)
def test_mse_is_stable_after_convergence(algorithm):
    assert_allclose(
        ssm.predict(build_paper_scenario(10), algorithm, 300).mse_db[40:], -37.252, atol=0.002
    )
    assert np.ptp(ssm.simulate(build_paper_scenario(10), algorithm, 1024, 300).mse_db[60:]) < 0.1


@predict_and_simulate
@pytest.mark.parametrize("power", [1e-3, 1e5])
def test_mse_scales_with_signal_power(function, power):
    scaled_scenario = replace(
        build_paper_scenario(10), prior=replace(SPARSE_PRIOR, active_variance=10 * power)
    )
    for algorithm in (ssm.MAMP(), ssm.MAMP("nle", 3)):
        expected = power * function(build_paper_scenario(10), algorithm, iterations=12).mse
        assert_allclose(
            function(scaled_scenario, algorithm, iterations=12).mse, expected, rtol=1e-3
        )


def test_iterations_to_counts_from_last_exceedance():
    trajectory = replace(
        ssm.predict(build_paper_scenario(10), ssm.OAMP(), 5), mse=np.array([1, 0.1, 1, 0.1, 0.1])
    )
    assert [trajectory.iterations_to(target_mse) for target_mse in (1, 0.1, 0.01)] == [1, 4, None]
    assert trajectory.iterations_to(0.01, within_db=10.1) == 4


@parametrize_cases("algorithm", ALGORITHMS)
def test_damping_weights_are_causal_and_sum_to_one(algorithm):
    prediction = ssm.predict(build_paper_scenario(10), algorithm, 12)
    for weights in (prediction.weights_gamma, prediction.weights_phi):
        assert not np.triu(weights, 1).any()
        assert_allclose(weights.sum(axis=1), 1)


@predict_and_simulate
@parametrize_cases("algorithm", ALGORITHMS)
def test_damping_weights_map_undamped_to_damped_covariance(function, algorithm):
    result = function(build_paper_scenario(10), algorithm, iterations=12)
    for step in ("gamma", "phi"):
        undamped, weights, damped = (
            getattr(result, f"{name}_{step}") for name in ("undamped_cov", "weights", "cov")
        )
        assert compute_covariance_error(weights @ undamped @ weights.T, damped) < 1e-6


def test_diverged_prediction_is_padded_and_does_not_suggest_larger_n():
    scenario = ssm.Scenario(ssm.MarchenkoPastur(), 0.1, 30, SPARSE_PRIOR)
    prediction = ssm.predict(scenario, ssm.AMP(denoiser=ssm.SoftThreshold(0.2)), 30)
    assert_finite_with_length(prediction, 30)
    assert prediction.status == "diverged"
    assert "larger N" not in prediction.message
    assert prediction.completed < 30
    assert (np.diff(prediction.mse) > 0).tolist() == [
        t < prediction.completed for t in range(1, 30)
    ]
