"""SS-BO-MAMP's state evolution against (86)–(93), written as printed, in 150-digit arithmetic."""

from functools import cache

import numpy as np
import pytest
from mpmath import mp
from scipy.integrate import quad
from scipy.special import expit

import ssmamp_core as ssm
from tests.core.shared_cases import SPARSE_PRIOR, compute_covariance_error


def compute_mmse(v, mu=0.1):
    """Return E[var(x | r)] for (98), integrated over r."""
    slab_variance = 1 / mu + v
    gain, log_odds = 1 / (mu * slab_variance), np.log(mu / (1 - mu) * np.sqrt(v / slab_variance))

    def integrand(z):
        inactive_density = (1 - mu) * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
        return inactive_density * expit(log_odds + gain * z * z / 2) * gain**2 * v * z * z

    return mu * gain * v + 2 * quad(integrand, 0, 15, epsabs=0, epsrel=1e-12)[0]


def build_spectral_moments(kappa, delta):
    """Return λ†, w_t (86c) and w̄_ij (87d) of the geometric spectrum."""
    kappa, delta = mp.mpf(kappa), mp.mpf(delta)

    def unscaled_moment(t):
        return min(delta, 1) * (1 - kappa ** (-2 * t)) / (2 * t * mp.log(kappa))

    max_eigenvalue = 1 / unscaled_moment(1)
    centre = (max_eigenvalue + (max_eigenvalue / kappa**2 if delta <= 1 else 0)) / 2

    @cache
    def moment(t):
        return max_eigenvalue**t * unscaled_moment(t) if t else delta

    @cache
    def b(t):
        return sum(
            mp.binomial(t, i) * (-1) ** i * centre ** (t - i) * moment(i) for i in range(t + 1)
        )

    @cache
    def w(t):
        return centre * b(t) - b(t + 1)

    @cache
    def w_bar(i, j):
        return centre * w(i + j) - w(i + j + 1) - w(i) * w(j)

    return centre, w, w_bar


def compute_literal_evolution(kappa, delta, snr_db, iterations):
    """Return the MSE, v^γ and v^φ of each iteration. Indices start at 1, as in the paper."""
    centre, w, w_bar = build_spectral_moments(kappa, delta)
    noise_variance = mp.mpf(10) ** (-mp.mpf(snr_db) / 10)
    v_phi, v_gamma, mse, vartheta, epsilon = {1: mp.mpf(1)}, [], [], {0: {}}, {}
    undamped_covariance = mp.zeros(iterations)

    @cache
    def compute_term(lag_i, lag_j, band):
        return noise_variance * w(lag_i + lag_j) + v_phi[band] * w_bar(lag_i, lag_j)

    def compute_double_sum(t, s):
        def compute_inner_sum(i):
            return mp.fdot(
                (vartheta[s][j], compute_term(t - i, s - j, max(i, j))) for j in vartheta[s]
            )

        return mp.fsum(vartheta[t][i] * compute_inner_sum(i) for i in vartheta[t])

    for t in range(1, iterations + 1):
        theta = 1 / (centre + noise_variance / v_phi[t])
        previous = vartheta[t] = {i: theta * value for i, value in vartheta[t - 1].items()}  # (87a)
        c0 = sum(previous[i] * w(t - i) for i in previous) / w(0)  # (90)
        c1 = noise_variance * w(0) + v_phi[t] * w_bar(0, 0)
        c2 = -sum(
            previous[i] * (noise_variance * w(t - i) + v_phi[t] * w_bar(0, t - i)) for i in previous
        )
        c3 = compute_double_sum(t, t)
        vartheta[t][t] = (c2 * c0 + c3) / (c1 * c0 + c2) if t > 1 else mp.mpf(1)  # (89)
        epsilon[t] = sum(value * w(t - i) for i, value in vartheta[t].items())  # (87c)
        for s in range(1, t + 1):  # (93)
            entry = compute_double_sum(t, s) / (epsilon[t] * epsilon[s])
            undamped_covariance[t - 1, s - 1] = undamped_covariance[s - 1, t - 1] = entry
        v_gamma.append(1 / sum(mp.lu_solve(undamped_covariance[:t, :t], mp.ones(t, 1))))  # (92)
        mse.append(compute_mmse(float(v_gamma[-1])))
        v_phi[t + 1] = 1 / (1 / mp.mpf(mse[-1]) - 1 / v_gamma[-1])  # (71b)
    return mse, np.array(v_gamma, float), np.array(list(v_phi.values())[:-1], float)


@pytest.mark.parametrize(
    ("kappa", "delta", "snr_db", "iterations"),
    [
        (10, 0.5, 30, 18),
        pytest.param(100, 0.5, 30, 40, marks=pytest.mark.slow),
        (30, 1, 20, 14),
        (30, 2, 10, 14),
    ],
)
def test_prediction_matches_printed_recursion(kappa, delta, snr_db, iterations):
    with mp.workdps(150):
        mse, v_gamma, v_phi = compute_literal_evolution(kappa, delta, snr_db, iterations)
    scenario = ssm.Scenario(ssm.Geometric(kappa), delta, snr_db, SPARSE_PRIOR)
    theory = ssm.predict(scenario, ssm.MAMP(), iterations)
    np.testing.assert_allclose(theory.mse_db, ssm.to_db(mse), rtol=0, atol=1e-3)
    assert compute_covariance_error(theory.cov_gamma, ssm.lbanded.from_diagonal(v_gamma)) < 1e-3
    assert compute_covariance_error(theory.cov_phi, ssm.lbanded.from_diagonal(v_phi)) < 1e-3
