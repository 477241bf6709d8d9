"""Output channels, checked against numerical integration and Monte Carlo estimates."""

import numpy as np
import pytest
from mpmath import mp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_ndtr

import ssmamp_core as ssm
from ssmamp_core.quadrature.truncated import FINITE_INFINITY, compute_truncated_moments

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize(
    ("lower", "upper"),
    [
        (-1, 2),
        (0, FINITE_INFINITY),
        (-FINITE_INFINITY, -3),
        (0.5, 0.6),
        (40, 41),
        (-1e5, -1e4),
        (-1e6, 1e-3),
        (1e3, FINITE_INFINITY),
    ],
)
def test_truncated_moments_match_high_precision_formula(lower, upper):
    with mp.workdps(60):
        a, b = mp.mpf(max(lower, -1e7)), mp.mpf(min(upper, 1e7))
        mass = mp.ncdf(-a) - mp.ncdf(-b) if a > 0 else mp.ncdf(b) - mp.ncdf(a)
        mean = (mp.npdf(a) - mp.npdf(b)) / mass
        expected = mp.log(mass), mean, 1 + (a * mp.npdf(a) - b * mp.npdf(b)) / mass - mean**2
    actual = compute_truncated_moments(np.array(float(lower)), np.array(float(upper)))
    assert_allclose(actual, np.array(expected, float), rtol=1e-8)


def integrate_posterior_moments(log_likelihood, mean, variance):
    """Return the posterior mean and variance, on a grid that is refined twice around its mass."""
    low, high = -60, 60
    for _ in range(3):
        z = np.linspace(low, high, 50_001)
        log_posterior = log_likelihood(z) - (z - mean) ** 2 / (2 * variance)
        low, high = z[log_posterior > log_posterior.max() - 40][[0, -1]] + np.array([-1, 1]) * (
            z[1] - z[0]
        )
    weights = np.exp(log_posterior - log_posterior.max())
    posterior_mean = np.average(z, weights=weights)
    return posterior_mean, np.average((z - posterior_mean) ** 2, weights=weights)


POSTERIOR_CASES = pytest.mark.parametrize(
    ("y", "mean", "variance", "noise_variance"),
    [
        (0.3, 0, 1, 0.1),
        (1.01, 0.9, 0.01, 1e-4),
        (-1, 2, 4, 1),
        (1, -30, 0.01, 1e-4),  # The prior mean is about 300 standard deviations from y.
        (-0.2, 8, 1e-3, 1e-3),
        (5, 0, 1, 1e-3),
    ],
)


@POSTERIOR_CASES
def test_clipping_posterior_matches_numerical_integration(y, mean, variance, noise_variance):
    expected = integrate_posterior_moments(
        lambda z: -((y - z.clip(-1, 1)) ** 2) / (2 * noise_variance), mean, variance
    )
    actual = ssm.Clipping(1).posterior(
        np.array([y], float), np.array([mean], float), variance, noise_variance
    )
    assert_allclose(np.ravel(actual), expected, rtol=1e-4, atol=1e-9)


@POSTERIOR_CASES
@pytest.mark.parametrize("thresholds", [[0], [-0.5, 0, 0.5, 1.005]])
def test_quantiser_posterior_matches_numerical_integration(
    thresholds, y, mean, variance, noise_variance
):
    lower = max([t for t in thresholds if t < y], default=-1e3)
    upper = min([t for t in thresholds if t >= y], default=1e3)

    def log_likelihood(z):
        signed_distance = np.maximum(lower - z, z - upper)
        log_near_tail, log_far_tail = (
            log_ndtr(-t / noise_variance**0.5)
            for t in (signed_distance, signed_distance + upper - lower)
        )
        return log_near_tail + np.log1p(-np.exp(log_far_tail - log_near_tail))

    actual = ssm.Quantiser(thresholds).posterior(
        np.array([y]), np.array([mean]), variance, noise_variance
    )
    assert_allclose(
        np.ravel(actual),
        integrate_posterior_moments(log_likelihood, mean, variance),
        rtol=1e-4,
        atol=1e-9,
    )


class CustomClipping(ssm.Output):
    """A custom output with only the abstract methods, so it uses the default `resolved`."""

    measure, posterior = ssm.Clipping(1).measure, ssm.Clipping(1).posterior


@pytest.mark.parametrize(
    "output",
    [
        ssm.Clipping(1),
        ssm.Clipping(0.05),
        ssm.Quantiser([0.3]),
        ssm.Quantiser.uniform(5),
        pytest.param(CustomClipping(), marks=pytest.mark.slow),
    ],
    ids=lambda output: type(output).__name__,
)
@pytest.mark.parametrize("snr_db", [0, 25])
def test_output_transfer_matches_monte_carlo(output, snr_db):
    scenario = ssm.Scenario(ssm.Geometric(1), 1, snr_db, ssm.Gaussian(), output)
    noise_variance = scenario.noise_variance
    mean_samples, error_samples, noise_samples = np.random.default_rng(0).normal(size=(3, 200_000))
    for variance in (1, 0.2, 0.01):
        mean = (1 - variance) ** 0.5 * mean_samples
        y = output.measure(
            mean + variance**0.5 * error_samples, noise_variance**0.5 * noise_samples
        )
        estimate, posterior_variance = output.posterior(y, mean, variance, noise_variance)
        expected = variance * posterior_variance.mean() / np.mean((estimate - mean) ** 2)
        assert scenario.output_transfer(variance) == pytest.approx(expected, rel=0.03)


def test_one_bit_transfer_at_full_prior_variance_matches_closed_form():
    scenario = ssm.Scenario(ssm.Geometric(1), 1, 120, ssm.Gaussian(), ssm.Quantiser([0]))
    assert scenario.output_transfer(1.0) == pytest.approx(np.pi / 2 - 1, rel=1e-3)


# J. Max, "Quantizing for minimum distortion", 1960, table II.
@pytest.mark.parametrize(("bits", "step"), [(2, 0.9957), (3, 0.5860), (4, 0.3352), (5, 0.1881)])
def test_uniform_quantiser_default_step_matches_published_optimum(bits, step):
    thresholds = ssm.Quantiser.uniform(bits, power=4).thresholds
    assert_allclose(thresholds, 2 * step * (np.arange(1, 2**bits) - 2 ** (bits - 1)), rtol=2e-4)


def test_outputs_measure_real_and_imaginary_parts_independently():
    z, noise = np.array([-3 + 0.2j, 0.4 - 5j]), np.array([0.1, 0.1j])
    assert_allclose(ssm.Clipping(1).measure_real_and_imag(z, noise), [-0.9 + 0.2j, 0.4 - 0.9j])
    assert_array_equal(ssm.Quantiser([0]).measure_real_and_imag(z, noise), [-1 + 1j, 1 - 1j])
    assert_array_equal(
        ssm.Quantiser([-1, 0, 1]).measure_real_and_imag(z, noise), [-1.5 + 0.5j, 0.5 - 1.5j]
    )


@pytest.mark.parametrize(
    ("build_output", "message"),
    [
        (lambda: ssm.Clipping(0), "level must be from"),
        (lambda: ssm.Quantiser([1, 0]), "real and strictly increasing"),
        (lambda: ssm.Quantiser([]), "non-empty"),
        (lambda: ssm.Quantiser.uniform(0), "bits must be from 1 to 12"),
    ],
)
def test_invalid_output_parameters_raise_value_error(build_output, message):
    with pytest.raises(ValueError, match=message):
        build_output()
