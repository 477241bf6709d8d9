"""SS-AMP, CAMP and UTAMP against literal recursions, reference curves and their state evolution."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.signal
import scipy.special
from numpy.testing import assert_allclose

import ssmamp_core as ssm
from tests.core.shared_cases import (
    ONSAGER_ALGORITHMS,
    SCENARIOS,
    SPARSE_PRIOR,
    build_paper_scenario,
    compute_mean_mse_db,
    parametrize_cases,
    to_dense_matrix,
)

SS_AMP = ssm.AMP("mle")

# (κ, algorithm, {iteration: MSE in dB}), from a separate prototype of the state evolution.
REFERENCE_CURVES = [
    (5, ssm.CAMP(), {2: -6.808, 5: -17.84, 10: -36.678, 16: -37.987}),
    (10, ssm.CAMP(), {2: -4.636, 8: -16.354, 17: -35.461, 26: -37.245}),
    (20, ssm.CAMP(), {2: -3.274, 4: -5.858, 8: -7.048, 12: -6.48}),
    (10, SS_AMP, {2: -4.654, 7: -17.779, 14: -36.554, 22: -37.252}),
    (20, SS_AMP, {2: -3.287, 9: -15.619, 18: -35.033, 28: -36.379}),
    (100, SS_AMP, {2: -1.731, 16: -11.911, 33: -30.726, 50: -33.952}),
]


@pytest.mark.parametrize(("kappa", "algorithm", "expected_db"), REFERENCE_CURVES)
def test_prediction_matches_reference_curve(kappa, algorithm, expected_db):
    mse_db = ssm.predict(build_paper_scenario(kappa), algorithm, max(expected_db)).mse_db
    assert_allclose([mse_db[t - 1] for t in expected_db], list(expected_db.values()), atol=0.002)


@pytest.mark.parametrize("algorithm", [SS_AMP, ssm.AMP("mle", 2), ssm.CAMP()], ids=str)
@pytest.mark.parametrize("problem", ["sparse", "complex mixture", "bpsk"])
def test_prediction_equals_amp_on_iid_spectrum(algorithm, problem):
    scenario = replace(SCENARIOS[problem], spectrum=ssm.MarchenkoPastur())
    expected = ssm.predict(scenario, ssm.AMP(), 12).mse_db
    assert_allclose(ssm.predict(scenario, algorithm, 12).mse_db, expected, atol=0.02)


@parametrize_cases("scenario", SCENARIOS | {"κ = 100": build_paper_scenario(100)})
def test_fully_damped_camp_equals_ss_amp_and_reaches_fixed_point(scenario):
    prediction = ssm.predict(scenario, SS_AMP, 60)
    assert_allclose(ssm.predict(scenario, ssm.CAMP("mle"), 60).mse_db, prediction.mse_db, atol=5e-3)
    assert prediction.mse[-1] == pytest.approx(ssm.fixed_points(scenario).reached.mse, rel=0.01)


def test_ss_amp_converges_with_l_bands_where_amp_diverges():
    scenario = build_paper_scenario(100)
    assert ssm.simulate(scenario, ssm.AMP(), 4096, 60).status is ssm.Status.diverged
    assert ssm.simulate(scenario, SS_AMP, 4096, 70).status is ssm.Status.converged
    general_rule = ssm.predict(scenario, ssm.AMP("mle", denoiser=SPARSE_PRIOR), 20)
    assert ssm.lbanded.deviation(general_rule.cov_phi) < 1e-4
    assert ssm.lbanded.deviation(general_rule.undamped_cov_gamma) > 0.01


def test_ss_amp_cost_at_large_condition_number():
    scenario = build_paper_scenario(1000)
    prediction = ssm.predict(scenario, SS_AMP, 120)
    assert prediction.iterations_to(ssm.fixed_points(scenario).reached.mse) <= 115
    assert (np.diff(prediction.products) == 2).all()


def test_ss_amp_is_stable_with_linear_denoiser():
    scenario = ssm.Scenario(ssm.Geometric(1000), 0.4, 30, ssm.Gaussian())
    mse_db = ssm.simulate(scenario, SS_AMP, 1024, 80, seed=2).mse_db
    assert mse_db[-1] < mse_db.min() + 0.1


def test_amp_with_damping_length_one_is_plain_amp():
    scenario = build_paper_scenario(3)
    runs = [ssm.simulate(scenario, amp, 512, 8) for amp in (ssm.AMP("mle", 1), ssm.AMP())]
    assert_allclose(runs[0].mse, runs[1].mse, rtol=0)


@pytest.mark.slow
@parametrize_cases("algorithm", ONSAGER_ALGORITHMS)
@pytest.mark.parametrize("problem", ["sparse", "complex mixture"])
def test_runs_follow_state_evolution(algorithm, problem):
    scenario = SCENARIOS[problem]
    runs = [ssm.simulate(scenario, algorithm, 2**15, 10, seed) for seed in range(4)]
    assert_allclose(
        compute_mean_mse_db(runs), ssm.predict(scenario, algorithm, 10).mse_db, atol=0.6
    )


def compute_geometric_taps(kappa, delta, count):
    """Return the series of s/((1 − s) η⁻¹(1 − s)), from the closed-form η of `Geometric`."""
    rate = 2 * np.log(kappa) / delta
    min_eigenvalue = rate / (kappa**2 - 1)
    exponential = rate ** np.arange(count + 1) / scipy.special.factorial(np.arange(count + 1))
    numerator = -min_eigenvalue * exponential[:count]
    numerator[0] += kappa**2 * min_eigenvalue
    return np.cumsum(scipy.signal.lfilter([1], exponential[1:], numerator))


def test_camp_matches_literal_recursion_with_closed_form_taps():
    scenario, n, iterations = build_paper_scenario(5), 2**14, 8
    instance, taps = ssm.draw(scenario, n), compute_geometric_taps(5, 0.5, iterations)
    algorithm = ssm.CAMP(denoiser=lambda r, variance: r - 2 * np.tanh(r / 2))
    run = ssm.simulate(scenario, algorithm, n, iterations, keep_vectors=True)
    x, residuals, divergences = np.zeros(n), [], []
    for t in range(iterations):
        memory = sum(np.prod(divergences[i:]) * taps[t - i] * residuals[i] for i in range(t))
        residuals.append(instance.y - instance.operator.forward(x) - memory)
        r = x + instance.operator.adjoint(residuals[-1])
        assert_allclose(run.observations[t], r, atol=0.005)
        x = algorithm.denoiser(r, None)
        divergences.append(np.mean(np.tanh(r / 2) ** 2))


@pytest.mark.parametrize("problem", ["sparse", "complex mixture", "16-qam"])
def test_utamp_matches_literal_recursion(problem):
    scenario, n = SCENARIOS[problem], 96
    instance, prior = ssm.draw(scenario, n, matrix="haar"), scenario.prior
    run = ssm.simulate(scenario, ssm.UTAMP(), n, 6, matrix="haar", keep_vectors=True)
    left, singular_values, right = np.linalg.svd(to_dense_matrix(instance), full_matrices=False)
    phi, eigenvalues = singular_values[:, None] * right, singular_values**2
    x, tau_x, s = np.full(n, prior.mixture.mean), prior.mixture.variance, 0
    for estimate in run.estimates:
        tau_s = 1 / (tau_x * eigenvalues + scenario.noise_variance)
        s = tau_s * (left.conj().T @ instance.y - phi @ x + tau_x * eigenvalues * s)
        tau_r = n / (eigenvalues @ tau_s)
        x, variances = prior.posterior(x + tau_r * phi.conj().T @ s, tau_r)
        tau_x = variances.mean()
        assert_allclose(estimate, x, atol=1e-7)


def test_utamp_with_soft_threshold_is_as_accurate_as_amp_on_iid_spectrum():
    scenario = replace(build_paper_scenario(1), spectrum=ssm.MarchenkoPastur())
    utamp, amp = (
        ssm.simulate(scenario, family(denoiser=ssm.SoftThreshold()), 4096, 40, seed=3)
        for family in (ssm.UTAMP, ssm.AMP)
    )
    assert utamp.mse_db[-1] < amp.mse_db[-1] + 1


@pytest.mark.parametrize("algorithm", [SS_AMP, ssm.CAMP(), ssm.UTAMP()], ids=str)
def test_solve_and_error_rates_accept_algorithm(algorithm):
    scenario = replace(SCENARIOS["complex sparse"], spectrum=ssm.Geometric(3))
    instance = ssm.draw(scenario, 256, matrix="haar")
    known = {"prior": scenario.prior, "noise_variance": scenario.noise_variance}
    result, expected = (
        ssm.solve(instance.operator, instance.y, algorithm=choice, **known)
        for choice in (algorithm, ssm.OAMP())
    )
    assert np.mean(np.abs(result.x - expected.x) ** 2) < 0.1 * expected.mse
    rates = ssm.error_rates(
        ssm.Multipath(samples=128), ssm.QPSK(), algorithm, [4], precoder="random", progress=False
    )
    if isinstance(algorithm, ssm.UTAMP):
        assert np.isnan(rates.predicted_ber[0]) and 0 < rates.ber[0] < 0.2
    else:
        assert rates.ber[0] == pytest.approx(rates.predicted_ber[0], rel=0.3)


@pytest.mark.parametrize("family", [ssm.AMP, ssm.CAMP])
@pytest.mark.parametrize("damping", ["nle", "both"])
def test_nle_damping_is_rejected(family, damping):
    with pytest.raises(ValueError, match=f"takes damping='none' or 'mle', not '{damping}'"):
        family(damping)


@pytest.mark.parametrize("algorithm", [SS_AMP, ssm.CAMP(), ssm.UTAMP()], ids=str)
def test_non_linear_output_is_rejected(algorithm):
    scenario = replace(build_paper_scenario(3), output=ssm.Clipping(2.0))
    with pytest.raises(ValueError, match="needs a linear output"):
        ssm.simulate(scenario, algorithm, 64)


def test_utamp_has_no_state_evolution():
    with pytest.raises(ValueError, match="no exact state evolution"):
        ssm.predict(build_paper_scenario(3), ssm.UTAMP())
