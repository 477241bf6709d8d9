"""Simulations, compared with state evolution and with closed-form solutions."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ssmamp_core as ssm
from tests.core.shared_cases import (
    ALGORITHMS,
    CONVERGENT_ALGORITHMS,
    DAMPED_ALGORITHMS,
    PRIOR_SCENARIOS,
    SCENARIOS,
    build_paper_scenario,
    compute_covariance_error,
    compute_mean_mse_db,
    parametrize_cases,
    to_dense_matrix,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def assert_matches_state_evolution(
    scenario, algorithm, n=2**15, iterations=8, seed_count=3, matrix="fast"
):
    prediction = ssm.predict(scenario, algorithm, iterations)
    runs = [
        ssm.simulate(scenario, algorithm, n, iterations, seed, matrix=matrix)
        for seed in range(seed_count)
    ]
    assert_allclose(compute_mean_mse_db(runs), prediction.mse_db, rtol=0, atol=0.6)
    assert (
        compute_covariance_error(
            np.mean([run.cov_gamma for run in runs], axis=0), prediction.cov_gamma
        )
        < 0.15
    )
    assert (
        compute_covariance_error(np.mean([run.cov_phi for run in runs], axis=0), prediction.cov_phi)
        < 0.15
    )


@parametrize_cases("algorithm", ALGORITHMS)
@parametrize_cases("scenario", SCENARIOS)
def test_simulation_matches_state_evolution(scenario, algorithm):
    assert_matches_state_evolution(scenario, algorithm)


@parametrize_cases("scenario", PRIOR_SCENARIOS)
def test_amp_matches_state_evolution_on_marchenko_pastur_spectrum(scenario):
    assert_matches_state_evolution(replace(scenario, spectrum=ssm.MarchenkoPastur()), ssm.AMP())


@pytest.mark.slow
@parametrize_cases("algorithm", {"oamp": ssm.OAMP()} | DAMPED_ALGORITHMS)
@pytest.mark.parametrize(("kappa", "iterations"), [(10, 20), (30, 36)])
def test_full_trajectory_matches_state_evolution_in_paper_scenario(kappa, iterations, algorithm):
    assert_matches_state_evolution(
        build_paper_scenario(kappa), algorithm, 2**16, iterations, seed_count=4
    )


@pytest.mark.parametrize(
    ("matrix", "algorithm"),
    [("iid", ssm.AMP()), ("iid", ssm.MAMP()), ("haar", ssm.OAMP()), ("haar", ssm.KrylovMAMP())],
)
def test_dense_matrix_simulation_matches_state_evolution(matrix, algorithm):
    scenario = ssm.Scenario(ssm.MarchenkoPastur(), 0.5, 10, ssm.BernoulliGaussian(0.4))
    assert_matches_state_evolution(scenario, algorithm, 512, seed_count=12, matrix=matrix)


@pytest.mark.parametrize(
    ("algorithm", "tolerance"),
    [
        (ssm.MAMP(covariance="printed"), 1e-4),
        (ssm.KrylovMAMP(covariance="printed"), 1e-6),
        # These estimate the signal power from y, with a relative error of about 1/√M.
        (ssm.OAMP(), 0.1),
        (ssm.MAMP(), 0.1),
    ],
)
@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(("delta", "matrix"), [(0.5, "fast"), (1, "haar"), (2, "haar")])
def test_gaussian_prior_converges_to_exact_posterior_mean(
    algorithm, tolerance, is_complex, delta, matrix
):
    scenario = ssm.Scenario(ssm.Geometric(3), delta, 10, ssm.Gaussian(complex=is_complex))
    instance = ssm.draw(scenario, 256, matrix=matrix)
    dense_matrix = to_dense_matrix(instance)
    gram = dense_matrix.conj().T @ dense_matrix + scenario.noise_variance * np.eye(256)
    expected = np.linalg.solve(gram, dense_matrix.conj().T @ instance.y)
    run = ssm.simulate(scenario, algorithm, 256, 30, matrix=matrix, keep_vectors=True)
    assert np.linalg.norm(run.estimates[-1] - expected) < tolerance * np.linalg.norm(expected)
    assert run.status == "converged"


@pytest.mark.parametrize(
    ("algorithm", "is_banded"), [(ssm.OAMP(), True), (ssm.MAMP(), True), (ssm.MAMP("none"), False)]
)
def test_measured_covariance_is_l_banded_only_with_sufficient_statistics(algorithm, is_banded):
    run = ssm.simulate(build_paper_scenario(10), algorithm, 16384, 16)
    for covariance in (run.cov_gamma, run.cov_phi):
        deviation = ssm.lbanded.deviation(covariance)
        assert 0.001 < deviation < 0.09 if is_banded else deviation > 0.3


@parametrize_cases("algorithm", CONVERGENT_ALGORITHMS)
def test_measured_statistics_match_true_errors(algorithm):
    scenario = SCENARIOS["complex sparse"]
    run = ssm.simulate(scenario, algorithm, 512, 6, 7, keep_vectors=True)
    assert run.measured
    assert_array_equal(run.signal, ssm.draw(scenario, 512, 7).x)
    assert_allclose(run.mse, np.mean(np.abs(run.estimates - run.signal) ** 2, axis=1))
    errors = run.observations - run.signal
    assert_allclose(run.cov_gamma, (errors.conj() @ errors.T).real / 512)
    assert run.cov_phi[0, 0] == pytest.approx(np.mean(np.abs(run.signal) ** 2))
    assert_array_equal(run.mse, ssm.simulate(scenario, algorithm, 512, 6, 7).mse)


def test_denoiser_input_error_is_gaussian_and_orthogonal_to_signal():
    run = ssm.simulate(build_paper_scenario(30), ssm.MAMP(), 2**15, 12, keep_vectors=True)
    errors = run.observations - run.signal
    errors /= errors.std(axis=1, keepdims=True)
    assert_allclose(np.mean(errors**4, axis=1), 3, atol=0.15)
    assert_allclose(np.mean(errors * run.signal, axis=1), 0, atol=0.03)


def test_printed_covariance_estimator_matches_state_evolution_at_large_n():
    assert_matches_state_evolution(build_paper_scenario(5), ssm.MAMP(covariance="printed"))


def test_real_alphabet_with_complex_dtype_matches_state_evolution():
    scenario = ssm.Scenario(ssm.Geometric(5), 0.8, 5, ssm.Alphabet([1 + 0j, -1 + 0j]))
    assert_matches_state_evolution(scenario, ssm.MAMP())


@pytest.mark.parametrize("function", [ssm.predict, ssm.simulate])
def test_callback_receives_each_iteration_and_can_cancel(function):
    reported_iterations = []

    def record_iteration(iteration):
        reported_iterations.append(iteration)
        if iteration == 3:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        function(build_paper_scenario(10), ssm.MAMP(), on_iteration=record_iteration)
    assert reported_iterations == [1, 2, 3]
