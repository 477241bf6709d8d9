"""The Onsager-type algorithms and fixed damping, under every batch entry point."""

from dataclasses import replace

import numpy as np
import pytest

import ssmamp_core as ssm

ALGORITHMS = (
    ssm.AMP("mle"),
    ssm.CAMP(),
    ssm.CAMP("mle", 3),
    ssm.UTAMP(),
    ssm.OAMP("nle", damping_factor=0.8),
    ssm.MAMP("both", damping_factor=0.9),
)
OPTIONS = {"iterations": 20, "progress": False}


def build_scenario(is_complex=False):
    return ssm.Scenario(ssm.Geometric(3), 0.7, 20, ssm.BernoulliGaussian(0.1, complex=is_complex))


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=lambda algorithm: algorithm.name)
def test_monte_carlo_and_sweep_reach_fixed_point(algorithm, is_complex):
    scenario = build_scenario(is_complex)
    expected_mse = ssm.final_mse([scenario])[0]
    ensemble = ssm.monte_carlo(scenario, algorithm, 1, n=4096, **OPTIONS)
    result = ssm.sweep(scenario, algorithm, "snr_db", [20], seeds=1, n=4096, **OPTIONS)
    assert ensemble.failures == 0
    assert result.measured.mse.item() == ensemble.mse[0, -1] == pytest.approx(expected_mse, rel=0.3)
    expected_prediction = np.nan if isinstance(algorithm, ssm.UTAMP) else expected_mse
    assert result.predicted.mse.item() == pytest.approx(expected_prediction, rel=0.02, nan_ok=True)


@pytest.mark.parametrize(("prior", "snr_db"), [(ssm.BPSK(), 0), (ssm.QPSK(), 4)])
@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=lambda algorithm: algorithm.name)
def test_error_rates_match_oamp(algorithm, prior, snr_db):
    options = {"precoder": "random", "max_frames": 2, **OPTIONS}
    rates, expected = (
        ssm.error_rates(ssm.Multipath(samples=256), prior, detector, snr_db, **options)
        for detector in (algorithm, ssm.OAMP())
    )
    assert rates.ber == pytest.approx(expected.ber, rel=0.15)
    if isinstance(algorithm, ssm.UTAMP):
        assert "UTAMP has no" in rates.why_unpredictable
    else:
        assert rates.predicted_ber == pytest.approx(expected.predicted_ber, rel=0.05)


@pytest.mark.parametrize("algorithm", [ssm.AMP("mle"), ssm.CAMP(), ssm.UTAMP()])
def test_non_linear_output_is_rejected(algorithm):
    scenario = replace(build_scenario(), output=ssm.Clipping(1))
    with pytest.raises(ValueError, match="linear output"):
        ssm.monte_carlo(scenario, algorithm)
    with pytest.raises(ValueError, match="linear output"):
        ssm.sweep(build_scenario(), algorithm, "bits", [3])
    with pytest.raises(ValueError, match="linear output"):
        ssm.error_rates(ssm.Kronecker(4, 4), ssm.QPSK(), algorithm, 5, output=scenario.output)


def test_damping_factor_can_be_swept():
    algorithms = ssm.OAMP("nle"), ssm.UTAMP()
    result = ssm.sweep(build_scenario(), algorithms, "damping_factor", [0.5, 1], progress=False)
    assert result.predicted.iterations[0, 0] > result.predicted.iterations[0, 1]
