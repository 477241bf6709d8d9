"""Transfer functions and fixed points."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ssmamp_core as ssm
from tests.core.shared_cases import (
    SCENARIOS,
    SPARSE_PRIOR,
    build_paper_scenario,
    parametrize_cases,
    to_dense_matrix,
)

BISTABLE_SCENARIO = ssm.Scenario(ssm.MarchenkoPastur(), 0.17, 50, SPARSE_PRIOR)


@pytest.mark.parametrize("delta", [0.5, 1, 2])
def test_linear_transfer_matches_equation_75f_on_dense_matrix(delta):
    scenario = ssm.Scenario(ssm.Geometric(10), delta, 20, SPARSE_PRIOR)
    matrix = to_dense_matrix(ssm.draw(scenario, 300))
    for v_phi in (1, 0.01):
        precision = np.eye(300) + v_phi / scenario.noise_variance * matrix.T @ matrix
        divergence = np.trace(np.linalg.inv(precision)) / 300
        expected = v_phi / (1 / divergence - 1)
        assert ssm.linear_transfer(scenario, v_phi) == pytest.approx(expected, rel=0.01)


@parametrize_cases("scenario", SCENARIOS)
def test_oamp_state_evolution_alternates_transfer_functions(scenario):
    prediction = ssm.predict(scenario, ssm.OAMP(), 60)
    v_gamma, v_phi = prediction.cov_gamma.diagonal(), prediction.cov_phi.diagonal()
    assert_allclose(ssm.linear_transfer(scenario, v_phi), v_gamma, rtol=1e-5)
    assert_allclose(ssm.denoiser_transfer(scenario.prior, v_gamma[:-1]), v_phi[1:], rtol=1e-5)
    point = ssm.fixed_points(scenario).reached
    actual = [point.v_gamma, point.v_phi, point.mse, *ssm.final_mse([scenario])]
    assert_allclose(
        actual, [v_gamma[-1], v_phi[-1], prediction.mse[-1], prediction.mse[-1]], rtol=1e-3
    )


def test_bistable_scenario_has_three_fixed_points_and_no_bayes_optimal_mse():
    fixed = ssm.fixed_points(BISTABLE_SCENARIO)
    assert [point.stable for point in fixed.points] == [True, False, True]
    assert not fixed.unique
    assert fixed.bayes_optimal_mse is None
    for point in fixed.points:
        # On IID matrices, each point also satisfies AMP's fixed-point equation.
        expected = BISTABLE_SCENARIO.noise_variance + point.mse / BISTABLE_SCENARIO.delta
        assert point.v_gamma == pytest.approx(expected, rel=1e-4)
    assert ssm.predict(BISTABLE_SCENARIO, ssm.OAMP(), 200).mse[-1] == pytest.approx(
        fixed.reached.mse, 1e-3
    )


def test_unique_fixed_point_is_bayes_optimal():
    fixed = ssm.fixed_points(build_paper_scenario(10))
    assert fixed.unique
    assert fixed.bayes_optimal_mse == fixed.reached.mse


def test_exact_recovery_fixed_point_is_at_mse_floor():
    scenario = ssm.Scenario(ssm.Geometric(3), 1, 60, ssm.QAM(16))
    assert ssm.fixed_points(scenario).points[-1].mse == ssm.MSE_FLOOR


@pytest.mark.parametrize("variance", [0, -1, np.nan, [1, np.inf]])
def test_transfer_functions_reject_invalid_variances(variance):
    with pytest.raises(ValueError, match="v_phi must be"):
        ssm.linear_transfer(build_paper_scenario(10), variance)
    with pytest.raises(ValueError, match="v_gamma must be"):
        ssm.denoiser_transfer(SPARSE_PRIOR, variance)


@pytest.mark.parametrize("output", [None, ssm.Clipping(1.5), ssm.Quantiser.uniform(2)])
def test_batched_final_mse_matches_state_evolution(output):
    spectra = [ssm.Geometric(kappa) for kappa in np.geomspace(1, 30, 72)]
    spectra[3] = spectra[71] = ssm.SingularValues(np.geomspace(1, 20, 600))
    spectra[6] = ssm.MarchenkoPastur()
    deltas, snrs = np.linspace(0.1, 2, 72), np.resize([50, 10, 30], 72)
    scenarios = [
        ssm.Scenario(*fields, SPARSE_PRIOR, output)
        for fields in zip(spectra, deltas, snrs, strict=True)
    ]
    batched_db = ssm.to_db(ssm.final_mse(iter(scenarios)))
    for k in (0, 3, 6, 40, 68, 71):
        expected_db = ssm.predict(scenarios[k], ssm.OAMP(), 150).mse_db[-1]
        assert batched_db[k] == pytest.approx(expected_db, abs=0.002)
