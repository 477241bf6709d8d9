"""Priors, checked against independently written densities and against sample moments."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.special import logsumexp

import ssmamp_core as ssm
from tests.core.shared_cases import PRIORS, parametrize_cases

QAM_LEVELS = np.array([-3, -1, 1, 3])
COMPONENTS = {  # weights, means, variances
    "sparse": ([0.9, 0.1], [0, 0], [0, 10]),
    "complex sparse": ([0.9, 0.1], [0j, 0j], [0, 10]),
    "gaussian": ([1], [0], [4]),
    "complex gaussian": ([1], [0j], [1]),
    "mixture": ([0.7, 0.2, 0.1], [0, 2, -1], [0, 0.1, 1]),
    "complex mixture": ([0.8, 0.2], [0, 2 + 1j], [0, 0.5]),
    "bpsk": ([0.5, 0.5], [-1, 1], 0),
    "qpsk": ([0.25] * 4, np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j]) / np.sqrt(2), 0),
    "16-qam": ([1 / 16] * 16, np.add.outer(QAM_LEVELS, 1j * QAM_LEVELS).ravel() / np.sqrt(10), 0),
    "alphabet": ([0.8, 0.15, 0.05], [0, 1, 3], 0),
    "3-psk": ([1 / 3] * 3, np.roots([1, 0, 0, -1]), 0),
}
NOISE_VARIANCES = pytest.mark.parametrize("noise_variance", [0.1, 0.5, 5.0])


def compute_log_density(name, r, noise_variance):
    """Return the log density of r = x + Gaussian noise under the prior called `name`."""
    weights, means, variances = map(np.array, COMPONENTS[name])
    total_variances = variances + noise_variance
    exponent = -(np.abs(r[..., None] - means) ** 2) / total_variances
    if PRIORS[name].is_complex:
        return logsumexp(exponent - np.log(np.pi * total_variances), b=weights, axis=-1)
    return logsumexp((exponent - np.log(2 * np.pi * total_variances)) / 2, b=weights, axis=-1)


def differentiate(function, r, step=1e-5):
    """Return d`function`/dr by central differences; the Wirtinger derivative if `r` is complex."""
    real_derivative = (function(r + step) - function(r - step)) / (2 * step)
    if np.isrealobj(r):
        return real_derivative
    return (
        real_derivative - 1j * (function(r + 1j * step) - function(r - 1j * step)) / (2 * step)
    ) / 2


@NOISE_VARIANCES
@pytest.mark.parametrize("name", PRIORS)
def test_posterior_satisfies_tweedie_formula(name, noise_variance):
    prior = PRIORS[name]
    r = np.linspace(-4, 4, 41) * (np.exp(1j * np.arange(41)) if prior.is_complex else 1)
    mean, variance = prior.posterior(r, noise_variance)
    score = np.conj(
        differentiate(lambda point: compute_log_density(name, point, noise_variance), r)
    )
    assert_allclose(mean, r + noise_variance * score, atol=1e-6)
    slope = differentiate(lambda point: prior.posterior(point, noise_variance)[0], r)
    assert_allclose(variance, noise_variance * slope.real, atol=1e-6)


@NOISE_VARIANCES
@pytest.mark.parametrize("name", PRIORS)
def test_mmse_equals_expected_posterior_variance(name, noise_variance):
    prior = PRIORS[name]
    half_width = (2 if name in ("qpsk", "16-qam", "3-psk") else 12) + 6 * np.sqrt(noise_variance)
    r, step = np.linspace(-half_width, half_width, 241 if prior.is_complex else 2001, retstep=True)
    if prior.is_complex:
        r, step = np.add.outer(r, 1j * r), step**2
    integral = step * np.sum(
        np.exp(compute_log_density(name, r, noise_variance)) * prior.posterior(r, noise_variance)[1]
    )
    assert prior.mmse(noise_variance) == pytest.approx(integral, rel=3e-3)


@pytest.mark.parametrize("noise_variance", [0.02, 0.05, 1])
def test_bpsk_mmse_is_accurate_at_high_snr(noise_variance):
    def integrand(r):
        return (
            np.exp(-((r - 1) ** 2) / (2 * noise_variance))
            * 2
            / (1 + np.exp(2 * r / noise_variance))
        )

    integral = quad(integrand, -5, 5, points=[0], epsabs=0)[0] / np.sqrt(2 * np.pi * noise_variance)
    assert ssm.to_db(ssm.BPSK().mmse(noise_variance)) == pytest.approx(
        ssm.to_db(integral), abs=0.02
    )


@pytest.mark.parametrize("name", PRIORS)
def test_sample_moments_match_prior(name):
    weights, means, variances = map(np.array, COMPONENTS[name])
    x = PRIORS[name].sample(100_000, np.random.default_rng(0))
    power = weights @ (np.abs(means) ** 2 + variances)
    assert PRIORS[name].power == pytest.approx(power)
    assert np.mean(np.abs(x) ** 2) == pytest.approx(power, rel=0.05)
    assert x.mean() == pytest.approx(weights @ means, abs=0.02)
    assert np.iscomplexobj(x) == np.iscomplexobj(means)


@parametrize_cases("prior", PRIORS)
@pytest.mark.filterwarnings("error")
def test_posterior_and_mmse_are_finite_for_extreme_inputs(prior):
    r = np.array([0, 1e-9, -1, 1e8], dtype=complex if prior.is_complex else float)
    for noise_variance in (1e-18, 1e12):
        assert np.isfinite(prior.posterior(r, noise_variance)).all()
    mmse = prior.mmse(np.logspace(-14, 8, 45))
    assert (np.diff(mmse) >= 0).all()
    assert ssm.MSE_FLOOR <= mmse[0] < mmse[-1] <= prior.power * (1 + 1e-6)


@parametrize_cases("prior", PRIORS)
def test_posterior_accepts_scalars_lists_and_nd_arrays(prior):
    r = prior.sample(40_000, np.random.default_rng(0)).reshape(200, 200) + 0.1
    mean, variance = prior.posterior(r, np.linspace(0.1, 0.3, 200))
    assert mean.shape == variance.shape == r.shape
    assert_allclose(prior.posterior(r[-1, -1].item(), 0.3), (mean[-1, -1], variance[-1, -1]))
    assert_allclose(prior.posterior(r[:2, 0].tolist(), 0.1), (mean[:2, 0], variance[:2, 0]))
