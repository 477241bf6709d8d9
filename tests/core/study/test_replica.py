"""The replica MMSE and the mutual information."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.special import entr

import ssmamp_core as ssm
from tests.core.shared_cases import SPARSE_PRIOR

PRIORS = [
    SPARSE_PRIOR,
    ssm.BernoulliGaussian(0.3, complex=True),
    ssm.BPSK(),
    ssm.QAM(16),
    ssm.Alphabet([0, 1, 4], [6, 3, 1]),
    ssm.Alphabet(np.exp(2j * np.pi * np.arange(3) / 3)),
    ssm.GaussianMixture([3, 1, 1], [0, 2, -1], [0, 0.5, 3]),
    ssm.GaussianMixture([3, 1], [0, 1 + 1j], [0.01, 1]),
]


def compute_mutual_information(*arguments):
    return ssm.fixed_points(ssm.Scenario(*arguments)).mutual_information


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(("delta", "snr_db"), [(0.25, -40), (0.5, 20), (1, 120), (3, 50)])
def test_gaussian_prior_gives_log_determinant_and_lmmse(is_complex, delta, snr_db):
    spectrum = ssm.SingularValues([0, 0.001, 1, 2, 2, 30])
    scenario = ssm.Scenario(spectrum, delta, snr_db, ssm.Gaussian(3, complex=is_complex))
    snr = np.zeros(72)
    values = spectrum.singular_values(round(72 * delta), 72)
    snr[: values.size] = values**2 * 10 ** (snr_db / 10)
    fixed = ssm.fixed_points(scenario)
    expected_bits = np.log2(1 + snr).mean() / (1 if is_complex else 2)
    assert fixed.mutual_information == pytest.approx(expected_bits, rel=1e-6)
    assert fixed.replica_mmse == pytest.approx(np.mean(3 / (1 + snr)), rel=1e-5)


@pytest.mark.parametrize("delta", [0.3, 1, 4])
@pytest.mark.parametrize("snr_db", [0, 60])
def test_iid_gaussian_capacity_matches_closed_form(delta, snr_db):
    """The formula of Verdú and Shamai (1999), per user, at the load 1/δ."""
    snr, load = 10 ** (snr_db / 10), 1 / delta
    upper, lower = (np.sqrt(snr * (1 + sign * load**0.5) ** 2 + 1) for sign in (1, -1))
    f = (upper - lower) ** 2 / 4
    nats = np.log(1 + snr - f) + (np.log(1 + snr * load - f) - f / snr) / load
    prior = ssm.Gaussian(complex=True)
    actual = compute_mutual_information(ssm.MarchenkoPastur(), delta, snr_db, prior)
    assert actual == pytest.approx(nats / np.log(2), rel=1e-6)


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
@pytest.mark.parametrize("snr_db", [-10, 15])
def test_unitary_matrix_gives_scalar_channel_information(prior, snr_db):
    """I(x; r) = h(r) − h(noise), with the entropy of r integrated on a uniform grid."""
    scenario = ssm.Scenario(ssm.Geometric(1), 1, snr_db, prior)
    mixture, dimensions = prior.mixture, 2 if prior.is_complex else 1
    noise_variance = scenario.noise_variance / dimensions
    variances = mixture.variances / dimensions + noise_variance
    step, limit = noise_variance**0.5 / 3, abs(mixture.means).max() + 7 * variances.max() ** 0.5
    r = np.arange(-limit, limit, step)
    r = np.add.outer(r, 1j * r) if prior.is_complex else r
    density = sum(
        weight * np.exp(-(abs(r - mean) ** 2) / (2 * v)) / (2 * np.pi * v) ** (dimensions / 2)
        for weight, mean, v in zip(mixture.weights, mixture.means, variances, strict=True)
    )
    noise_entropy = dimensions / 2 * np.log(2 * np.pi * np.e * noise_variance)
    expected = (entr(density).sum() * step**dimensions - noise_entropy) / np.log(2)
    assert ssm.fixed_points(scenario).mutual_information == pytest.approx(expected, abs=1e-6)


def test_every_potential_satisfies_i_mmse_relation():
    """dI/d log SNR = h E|A(x − x̂)|²/(Nσ²), which is h · mse/v^γ at a fixed point."""
    scenario = ssm.Scenario(ssm.Geometric(3), 0.18, 50, SPARSE_PRIOR)
    lower, middle, upper = (
        ssm.fixed_points(replace(scenario, snr_db=50 + offset_db)).points
        for offset_db in (-0.05, 0, 0.05)
    )
    assert len(middle) == 3
    for below, point, above in zip(lower, middle, upper, strict=True):
        slope = (above.replica_potential - below.replica_potential) / (0.01 * np.log2(10))
        assert slope == pytest.approx(point.mse / point.v_gamma / 2, rel=1e-3)


def test_information_saturates_at_symbol_entropy_in_hard_phase():
    fixed = ssm.fixed_points(ssm.Scenario(ssm.MarchenkoPastur(), 0.4, 40, ssm.QAM(16)))
    assert fixed.reached.mse > 0.1
    assert fixed.replica_mmse == ssm.MSE_FLOOR
    assert fixed.mutual_information == pytest.approx(4)


@pytest.mark.parametrize(
    ("delta", "kappa", "expected_db"),
    [(2 / 3, 10, 2.85), (2 / 3, 50, 5.03), (1, 10, 1.57), (1, 50, 3.16)],
)
def test_qpsk_snr_limit_for_one_bit(delta, kappa, expected_db):
    """The expected values are from an independent integration of the transfer curves."""

    def compute_excess_bits(snr_db):
        return compute_mutual_information(ssm.Geometric(kappa), delta, snr_db, ssm.QPSK()) - 1

    assert brentq(compute_excess_bits, 0, 10) == pytest.approx(expected_db, abs=0.01)


def test_hard_phase_lies_between_optimal_and_algorithmic_thresholds():
    deltas = [0.147, 0.151, 0.206, 0.21]
    scenarios = [ssm.Scenario(ssm.MarchenkoPastur(), delta, 50, SPARSE_PRIOR) for delta in deltas]
    prediction = ssm.predict_replica(scenarios)
    assert prediction.is_hard.tolist() == [False, True, True, False]
    assert (prediction.replica_mmse < 1e-4).tolist() == [False, True, True, True]
    assert not ssm.fixed_points(scenarios[0]).unique


def test_batched_prediction_matches_fixed_points():
    three_scales = ssm.GaussianMixture([0.85, 0.05, 0.1], [0, 0, 0], [0, 1e-5, 10])
    scenarios = [
        ssm.Scenario(spectrum, delta, snr_db, prior)
        for spectrum in (ssm.Geometric(30), ssm.MarchenkoPastur())
        for delta, snr_db in ((0.05, -40), (0.17, 50), (0.16, 110), (0.2, 120), (0.6, 20), (9, 120))
        for prior in (three_scales, *PRIORS[:5])
    ]
    prediction = ssm.predict_replica(iter(scenarios))
    expected = [ssm.fixed_points(scenario) for scenario in scenarios]
    assert any(fixed.replica_optimum in fixed.points[1:-1] for fixed in expected)
    assert_allclose(prediction.final_mse, [fixed.reached.mse for fixed in expected], rtol=2e-3)
    assert_allclose(prediction.replica_mmse, [fixed.replica_mmse for fixed in expected], rtol=2e-3)
    expected_bits = [fixed.mutual_information for fixed in expected]
    assert_allclose(prediction.mutual_information, expected_bits, rtol=1e-5)


def test_nonlinear_output_has_no_replica_prediction():
    scenario = ssm.Scenario(ssm.Geometric(10), 0.5, 30, SPARSE_PRIOR, ssm.Clipping(2.0))
    fixed = ssm.fixed_points(scenario)
    assert fixed.replica_mmse is fixed.mutual_information is fixed.reached.replica_potential is None
    prediction = ssm.predict_replica([scenario, replace(scenario, output=None)])
    assert prediction.final_mse[0] == pytest.approx(fixed.reached.mse, rel=1e-3)
    assert np.isnan(prediction.mutual_information).tolist() == [True, False]
    assert not prediction.is_hard.any()
