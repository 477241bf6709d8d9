"""Rounding error in the damping weights never takes a prediction below the Bayes-optimal MSE."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ssmamp_core as ssm

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def parametrize_seeds(seed_count):
    """Parametrize `seed` by range(`seed_count`), with all but the first ten marked as slow."""
    slow_seeds = [pytest.param(seed, marks=pytest.mark.slow) for seed in range(10, seed_count)]
    return pytest.mark.parametrize("seed", [*range(10), *slow_seeds])


def sample_case(seed):
    """Sample the explorer's full range, oversampling edge values and linear denoisers."""
    rng = np.random.default_rng(seed)

    def choose(*options):
        return options[rng.integers(len(options))]

    def sample_log_uniform(low, high, *edge_values):
        return choose(*edge_values) if rng.random() < 0.3 else low * (high / low) ** rng.random()

    mu = sample_log_uniform(0.01, 1, 1, 0.999, 0.9, 0.01)
    prior = choose(
        *[ssm.Gaussian()] * 3,
        ssm.BernoulliGaussian(mu),
        ssm.BernoulliGaussian(mu, complex=True),
        ssm.Alphabet([-1, 0, 1], [mu / 2, 1 - mu, mu / 2]),
        choose(ssm.BPSK(), ssm.QAM(16), ssm.GaussianMixture([0.8, 0.2], [0, 2], [0, 1])),
    )
    spectrum = choose(
        *[ssm.Geometric(sample_log_uniform(1, 1e4, 1, 1.01, 1e4))] * 5, ssm.MarchenkoPastur()
    )
    scenario = ssm.Scenario(
        spectrum, sample_log_uniform(0.05, 2, 1, 2), sample_log_uniform(1, 71, 71) - 11, prior
    )
    if rng.random() < 0.5:
        scenario = ssm.Scenario(spectrum, scenario.delta, rng.uniform(30, 60), prior)
    denoiser = None
    if not prior.is_complex:
        denoiser = choose(
            None, None, None, ssm.SoftThreshold(sample_log_uniform(0.2, 4, 4)), ssm.Gaussian()
        )
    settings = choose("none", "mle", "mle", "nle", "both"), choose(None, None, 2, 3, 10), denoiser
    algorithms = [ssm.MAMP(*settings)] * 3 + [
        ssm.OAMP(*settings),
        ssm.KrylovMAMP(denoiser=denoiser),
    ]
    return scenario, choose(*algorithms)


def assert_prediction_feasible(scenario, theory):
    """Assert that the MSE is at least the optimum, and each covariance positive semi-definite."""
    if (optimum := ssm.fixed_points(scenario).bayes_optimal_mse) is not None:
        assert theory.mse_db.min() > ssm.to_db(optimum) - 0.02
    for name in ("cov_gamma", "cov_phi", "undamped_cov_gamma", "undamped_cov_phi"):
        covariance = getattr(theory, name)
        stds = np.sqrt(covariance.diagonal())
        assert np.linalg.eigvalsh(covariance / np.outer(stds, stds))[0] > -1e-8, name


@parametrize_seeds(120)
def test_prediction_is_feasible_and_independent_of_iteration_count(seed):
    scenario, algorithm = sample_case(seed)
    short, long = (ssm.predict(scenario, algorithm, iterations) for iterations in (30, 75))
    assert_prediction_feasible(scenario, long)
    assert_allclose(short.mse_db, long.mse_db[:30], rtol=0, atol=0.01)


def test_full_damping_of_linear_denoiser_reports_lost_digits():
    scenario = ssm.Scenario(ssm.Geometric(10), 1, 60, ssm.Gaussian())
    theory = ssm.predict(scenario, ssm.MAMP(), 70)
    assert_prediction_feasible(scenario, theory)
    assert theory.mse_db[-1] == pytest.approx(-53.35, abs=0.2)
    assert theory.lost_digits
    assert "float64" in theory.message
    # In exact arithmetic both are conjugate gradients.
    krylov = ssm.predict(scenario, ssm.KrylovMAMP(), 70)
    assert not krylov.lost_digits
    assert_allclose(theory.mse_db[:12], krylov.mse_db[:12], atol=0.01)


def test_krylov_mamp_prediction_is_feasible_for_gaussian_prior():
    scenario = ssm.Scenario(ssm.Geometric(571_000), 100, 62, ssm.Gaussian(1e-4))
    assert_prediction_feasible(scenario, ssm.predict(scenario, ssm.KrylovMAMP(), 200))


@pytest.mark.parametrize("kappa", [1, 10, 1000])
@pytest.mark.parametrize("algorithm", [ssm.MAMP(), ssm.MAMP("both"), ssm.OAMP("both")], ids=repr)
def test_paper_scenarios_lose_no_digits(kappa, algorithm):
    scenario = ssm.Scenario(ssm.Geometric(kappa), 0.5, 30, ssm.BernoulliGaussian(0.1))
    assert not ssm.predict(scenario, algorithm, 100).lost_digits


@pytest.mark.parametrize("snr_db", [14, 15, 16, 17, 18])
def test_prediction_is_feasible_with_rare_symbol_errors(snr_db):
    prior = ssm.Alphabet([-1, 0, 1], [0.05, 0.9, 0.05])
    scenario = ssm.Scenario(ssm.MarchenkoPastur(), 1, snr_db, prior)
    assert_prediction_feasible(scenario, ssm.predict(scenario, ssm.MAMP("none"), 20))


@pytest.mark.parametrize("algorithm", [ssm.MAMP("nle", 2), ssm.KrylovMAMP()], ids=repr)
@pytest.mark.parametrize(("kappa", "snr_db"), [(500, 30), (30, 100)])
def test_polynomial_truncation_does_not_change_prediction(algorithm, kappa, snr_db, monkeypatch):
    scenario = ssm.Scenario(ssm.Geometric(kappa), 0.5, snr_db, ssm.BernoulliGaussian(0.1))
    truncated = ssm.predict(scenario, algorithm, 100)
    monkeypatch.setattr("ssmamp_core.quadrature.polynomials.TRUNCATION_RTOL", 0)
    assert_allclose(truncated.mse, ssm.predict(scenario, algorithm, 100).mse, rtol=1e-9)
