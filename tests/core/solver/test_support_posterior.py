"""The sweep table and the sampler, against literal formulas and enumeration of all supports."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import ssmamp_core as ssm
from ssmamp_core.arrays import sample_gaussian
from ssmamp_core.solver.matrix import Matrix
from ssmamp_core.solver.methods.support.posterior import (
    NormalEquations,
    SlabParameters,
    SupportPosterior,
    SweepTable,
)


def compute_literal_posterior(A, y, active, slab):
    """Return log p(y | S) up to a constant, and the posterior mean and variances."""
    active, half = list(active), 1 if np.iscomplexobj(y) else 0.5
    columns, variances = A[:, active], slab.variances[active]
    covariance = slab.noise_variance * np.eye(len(y)) + (columns * variances) @ columns.conj().T
    innovation, precision = y - columns @ slab.means[active], np.linalg.inv(covariance)
    quadratic_form = innovation.conj() @ precision @ innovation
    log_likelihood = -half * (np.linalg.slogdet(covariance)[1] + quadratic_form.real)
    mean, variance = np.zeros(A.shape[1], y.dtype), np.zeros(A.shape[1])
    gain = variances[:, None] * columns.conj().T @ precision
    mean[active] = slab.means[active] + gain @ innovation
    variance[active] = variances * (1 - (gain @ columns).diagonal().real)
    return log_likelihood, mean, variance


def build_random_state(is_complex):
    rng = np.random.default_rng(0)
    matrix = Matrix.build(sample_gaussian((9, 14), is_complex, rng), normalize=False)
    y, means = (sample_gaussian(size, is_complex, rng) for size in (9, 14))
    slab = SlabParameters(means, rng.uniform(0.5, 3, 14), 0.1)
    return matrix.to_array(), y, SupportPosterior(NormalEquations(matrix, y), [7, 2, 5], slab)


@pytest.mark.parametrize("is_complex", [False, True])
def test_support_posterior_matches_literal_formulas(is_complex):
    A, y, posterior = build_random_state(is_complex)
    log_likelihood, mean, variance = compute_literal_posterior(A, y, [2, 5, 7], posterior.slab)
    assert posterior.log_likelihood == pytest.approx(log_likelihood)
    assert_allclose(posterior.z, mean, atol=1e-12)
    assert_allclose(posterior.variances, variance[posterior.active])
    z, residual_energy = posterior.sample(np.random.default_rng(1))
    assert residual_energy == pytest.approx(np.linalg.norm(y - A @ z) ** 2)


@pytest.mark.parametrize("is_complex", [False, True])
def test_flip_and_swap_gains_match_literal_formulas(is_complex):
    A, y, posterior = build_random_state(is_complex)
    log_priors = np.append(-np.sqrt(np.arange(15)), -np.inf)

    def compute_score(active):
        return compute_literal_posterior(A, y, active, posterior.slab)[0] + log_priors[len(active)]

    table = SweepTable(posterior, log_priors)
    for index in [0, 5, 13, 2, 7, 0, 13, 4, 5]:
        table.flip(index)
        active = set(table.active)
        inactive, score = sorted(set(range(14)) - active), compute_score(active)
        expected = [compute_score(active ^ {j}) - score for j in range(14)]
        assert_allclose(table.compute_flip_gains(), expected, atol=1e-9)
        for i, gains in zip(table.active, table.compute_swap_gains(table.active), strict=True):
            expected = [compute_score(active ^ {i, j}) - score for j in inactive]
            assert_allclose(gains[inactive], expected, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("is_complex", [False, True])
def test_default_solve_matches_enumeration_of_supports(is_complex):
    size, density, slab = 8, 0.25, SlabParameters(np.zeros(8), np.ones(8), 0.49)
    prior = ssm.BernoulliGaussian(density, active_variance=1, complex=is_complex)
    supports = [active for k in range(size + 1) for active in combinations(range(size), k)]
    log_priors = np.log(density / (1 - density)) * np.array([len(each) for each in supports])
    probability_errors, mean_errors, mse_ratios = [], [], []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        A = sample_gaussian((12, size), is_complex, rng) + sample_gaussian((12, 1), False, rng)
        y = A @ prior.sample(size, rng) + 0.7 * sample_gaussian(12, is_complex, rng)
        literal = [compute_literal_posterior(A, y, each, slab) for each in supports]
        log_likelihoods, means, variances = map(np.array, zip(*literal, strict=True))
        weights = softmax(log_likelihoods + log_priors)
        mean = weights @ means
        mse = np.mean(weights @ (variances + np.abs(means - mean) ** 2))

        result = ssm.solve(A, y, prior=prior, noise_variance=slab.noise_variance)
        probability_errors += list(result.nonzero_probability - weights @ np.sign(variances))
        mean_errors.append(np.mean(np.abs(result.x - mean) ** 2) / mse)
        mse_ratios.append(result.mse / mse)
    assert np.sqrt(np.mean(np.square(probability_errors))) < 0.02
    assert np.mean(mean_errors) < 0.03
    assert np.mean(mse_ratios) == pytest.approx(1, abs=0.1)
