"""The paper's claims about state evolution, over random settings.

Passing the true prior as `denoiser` makes `predict` compute every cross-covariance by the
general rule, so these tests verify the L-banded structure instead of assuming it.
"""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ssmamp_core as ssm
from ssmamp_core.lbanded import damping_weights, deviation
from tests.core.shared_cases import (
    CONVERGENT_ALGORITHMS,
    PRIORS,
    SCENARIOS,
    SPARSE_PRIOR,
    build_hypothesis_settings,
    build_paper_scenario,
    parametrize_cases,
)

ITERATIONS = 16
MIXTURE_PRIOR = PRIORS["mixture"]


def sample_scenario(seed):
    rng = np.random.default_rng(seed)
    spectra = [ssm.Geometric(10 ** rng.uniform(0, 2))] * 3 + [
        ssm.MarchenkoPastur(),
        ssm.SingularValues([5, 2, 1, 0]),
    ]
    sparse_prior = ssm.BernoulliGaussian(rng.uniform(0.03, 0.6), complex=rng.random() < 0.3)
    prior = sparse_prior if rng.random() < 0.75 else MIXTURE_PRIOR
    return ssm.Scenario(spectra[rng.integers(5)], rng.uniform(0.2, 2), rng.uniform(0, 40), prior)


# A fixed pool: Hypothesis's float strategies depend on its version and on the loaded modules.
scenarios = st.sampled_from([sample_scenario(seed) for seed in range(60)])
suboptimal_denoisers = st.sampled_from(
    [ssm.SoftThreshold(threshold) for threshold in (0.7, 1.3, 2)]
)


def assert_sufficient(theory):
    """Assert that V^γ and V^φ are L-banded, and satisfy Lemmas 20 and 21."""
    for covariance in (theory.cov_gamma, theory.cov_phi):
        assert deviation(covariance) < 0.003
        variances = covariance.diagonal()
        assert (variances[1:] <= variances[:-1] * (1 + 1e-3)).all()
        leading_block = covariance[:3, :3] + 1e-6 * np.diag(variances[:3])
        weights = damping_weights(leading_block)
        assert weights @ leading_block @ weights == pytest.approx(variances[2], rel=0.003)


@pytest.mark.parametrize("algorithm_class", [ssm.OAMP, ssm.MAMP])
@build_hypothesis_settings(25)
@given(scenario=scenarios)
def test_theorem_2_and_lemma_24_oamp_and_ss_bo_mamp_are_sufficient(algorithm_class, scenario):
    general = ssm.predict(scenario, algorithm_class(denoiser=scenario.prior), ITERATIONS)
    assert_sufficient(general)
    assert_allclose(
        general.mse_db, ssm.predict(scenario, algorithm_class(), ITERATIONS).mse_db, atol=0.02
    )


@build_hypothesis_settings(25)
@given(scenarios, st.sampled_from(["mle", "nle", "both"]), st.sampled_from([2, 3, None]))
def test_corollary_3_damping_does_not_change_oamp(scenario, damping, length):
    damped = ssm.predict(scenario, ssm.OAMP(damping, length, scenario.prior), ITERATIONS)
    assert_allclose(damped.mse_db, ssm.predict(scenario, ssm.OAMP(), ITERATIONS).mse_db, atol=0.02)


@build_hypothesis_settings(40)
@given(scenarios, suboptimal_denoisers, st.sampled_from([ssm.OAMP, ssm.MAMP]))
def test_theorem_1_damping_makes_any_mamp_sufficient(scenario, denoiser, algorithm_class):
    assert_sufficient(ssm.predict(scenario, algorithm_class("both", denoiser=denoiser), ITERATIONS))


@build_hypothesis_settings(40)
@given(scenarios, suboptimal_denoisers, st.sampled_from([ssm.OAMP, ssm.MAMP]))
@pytest.mark.slow
def test_theorem_1e_damping_does_not_increase_variance(scenario, denoiser, algorithm_class):
    damped, undamped = (
        ssm.predict(scenario, algorithm_class(mode, denoiser=denoiser), ITERATIONS)
        for mode in ("both", "none")
    )
    worse_iterations = (
        np.flatnonzero(damped.cov_gamma.diagonal() > undamped.cov_gamma.diagonal() * 1.005) + 1
    )
    # The next test covers the only known exception.
    assert set(worse_iterations) <= (
        {3} if algorithm_class is ssm.MAMP and scenario.prior is MIXTURE_PRIOR else set()
    )


def test_theorem_1e_has_small_counterexample():
    scenario = ssm.Scenario(ssm.Geometric(10), 1, 7, MIXTURE_PRIOR)
    damped, undamped = (
        ssm.predict(scenario, ssm.MAMP(mode, denoiser=ssm.SoftThreshold(2)), 3).cov_gamma[2, 2]
        for mode in ("both", "none")
    )
    assert 10 * np.log10(damped / undamped) == pytest.approx(0.03, abs=0.01)


@build_hypothesis_settings(40)
@given(scenarios, st.sampled_from([2, 3, None]))
@pytest.mark.slow
def test_lemma_25_ss_bo_mamp_is_no_worse_than_bo_mamp(scenario, length):
    sufficient = ssm.predict(scenario, ssm.MAMP(), ITERATIONS).mse_db
    assert (
        sufficient <= ssm.predict(scenario, ssm.MAMP("nle", length), ITERATIONS).mse_db + 0.02
    ).all()


@build_hypothesis_settings(25)
@given(scenarios, st.sampled_from([1, 3, 10]))
@pytest.mark.slow
def test_lemma_26_ss_bo_mamp_reaches_the_fixed_point_of_oamp(scenario, kappa):
    scenario = replace(scenario, spectrum=ssm.Geometric(kappa))
    oamp = ssm.predict(scenario, ssm.OAMP(), 120).mse_db[-1]
    theory = ssm.predict(scenario, ssm.MAMP(), 120)
    if theory.status == "max_iterations":
        theory = ssm.predict(scenario, ssm.MAMP(), 300)
    assert theory.mse_db[-1] == pytest.approx(oamp, abs=0.02)


@parametrize_cases("algorithm", CONVERGENT_ALGORITHMS)
@parametrize_cases("scenario", SCENARIOS)
@pytest.mark.slow
def test_mse_converges_to_fixed_point_from_above(scenario, algorithm):
    fixed_point_db = ssm.to_db(ssm.fixed_points(scenario).reached.mse)
    curve = ssm.predict(scenario, algorithm, 36).mse_db
    assert fixed_point_db - 0.02 < curve.min() <= curve[-1] < fixed_point_db + 0.2


@pytest.mark.parametrize("algorithm", [ssm.MAMP("none"), ssm.MAMP("nle", 3)], ids=repr)
def test_v_gamma_is_not_l_banded_without_full_mle_damping(algorithm):
    assert deviation(ssm.predict(build_paper_scenario(10), algorithm, ITERATIONS).cov_gamma) > 0.2


@pytest.mark.parametrize(("kappa", "max_deviation"), [(10, 0.02), (100, 0.08)])
def test_krylov_mamp_is_approximately_l_banded(kappa, max_deviation):
    general = ssm.predict(build_paper_scenario(kappa), ssm.KrylovMAMP(denoiser=SPARSE_PRIOR), 50)
    assert 0.003 < deviation(general.cov_gamma) < max_deviation


@pytest.mark.parametrize("delta", [0.5, 1, 2])
def test_gaussian_prior_mse_equals_lmmse(delta):
    scenario = ssm.Scenario(ssm.Geometric(10), delta, 20, ssm.Gaussian())
    eigenvalues = 10.0 ** (-2 * (np.arange(10_000) + 0.5) / 10_000)
    eigenvalues /= eigenvalues.mean() * min(delta, 1)
    expected_mse = max(1 - delta, 0) + min(delta, 1) * np.mean(1 / (1 + 100 * eigenvalues))
    assert_allclose(ssm.predict(scenario, ssm.OAMP(), 3).mse, expected_mse, rtol=1e-6)
    assert ssm.predict(scenario, ssm.KrylovMAMP(), 70).mse[-1] == pytest.approx(
        expected_mse, rel=1e-4
    )


def test_lemma_20_mse_is_non_increasing_with_linear_denoiser():
    scenario = ssm.Scenario(ssm.Geometric(530), 1.17, 40, ssm.Gaussian())
    assert np.diff(ssm.predict(scenario, ssm.MAMP(), 150).mse_db).max() < 0.002


def test_long_krylov_prediction_decreases_at_every_iteration():
    # For a Gaussian prior this is conjugate gradients, which never stalls on a continuous spectrum.
    scenario = ssm.Scenario(ssm.Geometric(530), 1.17, 40, ssm.Gaussian())
    assert np.diff(ssm.predict(scenario, ssm.KrylovMAMP(), 170).mse_db).max() < -0.005
