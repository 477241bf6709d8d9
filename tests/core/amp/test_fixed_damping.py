"""Damping by a fixed `damping_factor`."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ssmamp_core as ssm
from tests.core.shared_cases import SCENARIOS, build_paper_scenario, compute_mean_mse_db


@pytest.mark.parametrize("family", [ssm.OAMP, ssm.MAMP])
@pytest.mark.parametrize("damping", ["mle", "nle", "both"])
def test_weights_are_geometric_on_damped_side(family, damping):
    scenario, algorithm = build_paper_scenario(10), family(damping, damping_factor=0.75)
    damped = [[1, 0, 0], [0.25, 0.75, 0], [0.25**2, 0.25 * 0.75, 0.75]]
    for result in ssm.predict(scenario, algorithm, 3), ssm.simulate(scenario, algorithm, 64, 3):
        assert_allclose(result.weights_gamma, np.eye(3) if damping == "nle" else damped)
        assert_allclose(result.weights_phi, np.eye(3) if damping == "mle" else damped)


@pytest.mark.parametrize("family", [ssm.OAMP, ssm.MAMP])
def test_factor_one_disables_damping(family):
    scenario = build_paper_scenario(10)
    expected = ssm.predict(scenario, family("none"), 8).mse
    assert_allclose(ssm.predict(scenario, family("both", damping_factor=1), 8).mse, expected)


@pytest.mark.parametrize(
    ("algorithm", "scenario"),
    [
        (ssm.OAMP("nle", damping_factor=0.5), SCENARIOS["sparse"]),
        (ssm.OAMP("mle", damping_factor=0.5), SCENARIOS["qpsk"]),
        (ssm.MAMP(damping_factor=0.6), SCENARIOS["mixture"]),
        (
            ssm.MAMP("nle", damping_factor=0.7),
            replace(SCENARIOS["sparse"], output=ssm.Clipping(2.0)),
        ),
    ],
)
def test_runs_follow_state_evolution_and_optimal_damping_is_better(algorithm, scenario):
    expected_db = ssm.predict(scenario, algorithm, 8).mse_db
    runs = [ssm.simulate(scenario, algorithm, 2**15, 8, seed) for seed in range(3)]
    assert_allclose(compute_mean_mse_db(runs), expected_db, atol=0.6)
    optimal_db = ssm.predict(scenario, replace(algorithm, damping_factor=None), 8).mse_db
    # The weights minimise v^φ, not the error of the output step, which can lag at first.
    start = 4 if scenario.output else 1
    assert (optimal_db[start:] < expected_db[start:]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"damping_factor": 0}, "damping_factor must be from"),
        ({"damping_factor": 1.5}, "damping_factor must be from"),
        ({"damping": "none", "damping_factor": 0.5}, "got damping='none'"),
        ({"length": 3, "damping_factor": 0.5}, "length=3"),
        ({"covariance": "printed", "damping_factor": 0.5}, "optimal MLE damping"),
    ],
)
def test_invalid_factor_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        ssm.MAMP(**options)


def test_name_shows_factor():
    assert ssm.MAMP(damping_factor=0.7).name == "MAMP (MLE damping, factor 0.7)"
