"""Stability of full damping at small N."""

import pytest

import ssmamp_core as ssm
from tests.core.shared_cases import build_paper_scenario


def count_failures(algorithm):
    runs = ssm.monte_carlo(
        build_paper_scenario(100), algorithm, 10, n=256, iterations=100, progress=False
    )
    return runs.failures


@pytest.mark.slow
def test_observed_covariance_fails_less_often_than_printed():
    assert count_failures(ssm.MAMP(covariance="printed")) >= 7
    assert count_failures(ssm.MAMP()) <= 2
    assert count_failures(ssm.KrylovMAMP()) <= 1


@pytest.mark.parametrize(
    ("delta", "snr_db", "sparsity", "n", "seed"),
    [(0.546, 73, 0.0905, 100, 179), (0.153, 18, 0.0991, 64, 165)],
)
def test_shrinkage_prevents_divergence(delta, snr_db, sparsity, n, seed):
    # Without shrinkage of the damping weights, these instances diverge to +60 dB.
    spectrum = ssm.SingularValues([3, 1, 0.2, 0, 0])
    scenario = ssm.Scenario(spectrum, delta, snr_db, ssm.BernoulliGaussian(sparsity))
    run, oamp = (
        ssm.simulate(scenario, algorithm, n, 150, seed) for algorithm in (ssm.MAMP(), ssm.OAMP())
    )
    assert run.mse_db[-1] < oamp.mse_db[-1] + 1
