"""The accuracy and the status of `solve`."""

import numpy as np
import pylops
import pytest
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator

import ssmamp_core as ssm
from tests.core.matrix_families import (
    FAMILIES,
    SPARSE_PRIOR,
    build_operator_problem,
    build_problem,
    compute_error_db,
    compute_oracle_lasso_db,
)

BAYES_LIMIT = pytest.mark.xfail(strict=True, reason="at δ = 1.25 the optimum leads by under 6 dB")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "family", [pytest.param(f, marks=BAYES_LIMIT) if f == "overdetermined" else f for f in FAMILIES]
)
@pytest.mark.slow
def test_default_beats_oracle_lasso_and_matches_known_model(family):
    gains_db, gaps = [], []
    for seed in range(3):
        matrix, x, y, noise = build_problem(family, seed, shape=(512, 1024))
        learnt = ssm.solve(matrix, y)
        informed = ssm.solve(matrix, y, prior=SPARSE_PRIOR, noise_variance=noise)
        assert learnt.status == informed.status == "converged"
        gains_db.append(
            compute_oracle_lasso_db(matrix, x, y, noise) - compute_error_db(learnt.x, x)
        )
        gaps.append(compute_error_db(learnt.x, x) - compute_error_db(informed.x, x))
    assert np.median(gains_db) >= 6
    assert np.median(gaps) <= 1.5


def test_overdetermined_system_reaches_bayes_optimum():
    matrix, x, y, _ = build_problem("overdetermined", shape=(0, 1024))
    theory = ssm.fixed_points(ssm.Scenario(ssm.MarchenkoPastur(), 1.25, 30, SPARSE_PRIOR))
    optimum = 10 * np.log10(theory.bayes_optimal_mse)
    assert compute_error_db(ssm.solve(matrix, y).x, x) == pytest.approx(optimum, abs=1.5)


@pytest.mark.parametrize(
    "prior",
    [
        SPARSE_PRIOR,
        ssm.GaussianMixture([0.85, 0.1, 0.05], [0, 1, 3], [0, 0.1, 1]),
        ssm.GaussianMixture([0.85, 0.1, 0.04, 0.01], [0, 0, 0, 0], [0, 0.1, 3, 100]),
    ],
    ids=["sparse", "positive", "heavy-tailed"],
)
def test_learnt_prior_and_noise_match_truth(prior):
    matrix, x, y, noise = build_problem(prior=prior, shape=(512, 1024))
    result = ssm.solve(matrix, y)
    informed = ssm.solve(matrix, y, prior=prior, noise_variance=noise)
    assert compute_error_db(result.x, x) < compute_error_db(informed.x, x) + 1.5
    assert result.noise_variance == pytest.approx(noise, rel=0.3)
    assert result.prior.density == pytest.approx(np.mean(x != 0), rel=0.3)
    assert 10 * np.log10(result.mse) == pytest.approx(compute_error_db(result.x, x), abs=3)
    assert result.fit == pytest.approx(np.linalg.norm(y - matrix @ result.x) / np.linalg.norm(y))
    assert result.history.mse.size == result.history.residual.size == result.iterations


@pytest.mark.parametrize("shape", [(40, 70), (70, 40), (1, 5), (5, 1)])
@pytest.mark.parametrize("matrix_field", [float, complex])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_matrix, aslinearoperator])
def test_gaussian_prior_gives_the_exact_posterior_mean(shape, matrix_field, form):
    rng = np.random.default_rng(1)
    matrix = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    matrix = matrix if matrix_field is complex else matrix.real
    y = matrix @ rng.normal(size=shape[1]) * (1 + 1j) + 0.5 * rng.normal(size=shape[0])
    exact = np.linalg.solve(matrix.conj().T @ matrix + 0.15 * np.eye(shape[1]), matrix.conj().T @ y)
    prior = ssm.Gaussian(complex=True, variance=2)
    result = ssm.solve(form(matrix), y, prior=prior, noise_variance=0.3, tolerance=1e-14)
    np.testing.assert_allclose(result.x, exact, atol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array, aslinearoperator])
def test_real_prior_uses_both_parts_of_complex_measurements(form):
    rng = np.random.default_rng(2)
    matrix = (rng.normal(size=(60, 300)) + 1j * rng.normal(size=(60, 300))) / np.sqrt(120)
    x = SPARSE_PRIOR.sample(300, rng)
    y = matrix @ x + 0.01 * (rng.normal(size=60) + 1j * rng.normal(size=60))
    result = ssm.solve(form(matrix), y, prior=SPARSE_PRIOR)
    assert result.x.dtype == float
    assert compute_error_db(result.x, x) < -35
    assert result.noise_variance == pytest.approx(2e-4, rel=0.5)


@pytest.mark.parametrize("prior", [ssm.BernoulliGaussian(0.1, complex=True), SPARSE_PRIOR])
def test_matrix_free_reaches_the_fixed_point_of_the_theory(prior):
    scenario = ssm.Scenario(ssm.Geometric(30), 0.5, 30, prior)
    operator, x, y = build_operator_problem(30, 2**14, prior)
    result = ssm.solve(operator, y)
    optimum = 10 * np.log10(ssm.fixed_points(scenario).bayes_optimal_mse)
    assert (result.status, result.algorithm) == ("converged", "adaptive OAMP (matrix-free)")
    assert compute_error_db(result.x, x) == pytest.approx(optimum, abs=0.7)


@pytest.mark.parametrize("family", ["log-normal column norms", "entries 0 or 1", "rank-deficient"])
def test_matrix_free_agrees_with_the_factorised_route(family):
    matrix, x, y, _ = build_problem(family)
    matrix_free, factorised = ssm.solve(aslinearoperator(matrix), y), ssm.solve(matrix, y)
    assert matrix_free.status == "converged"
    assert compute_error_db(matrix_free.x, x) == pytest.approx(
        compute_error_db(factorised.x, x), abs=1
    )


@pytest.mark.parametrize(
    ("family", "route"), [("IID Gaussian", "matrix-free"), ("κ = 100", "factorised")]
)
@pytest.mark.slow
def test_large_array_is_factorised_only_if_it_is_ill_conditioned(family, route):
    matrix, x, y, _ = build_problem(family, shape=(1024, 2048))
    result = ssm.solve(matrix, y)
    assert result.algorithm == f"adaptive OAMP ({route})"
    assert compute_error_db(result.x, x) < -32


def test_single_precision_pylops_operator_is_solved():
    rng = np.random.default_rng(4)
    rows = np.sort(rng.permutation(2048)[:800])
    operator = pylops.Restriction(2048, rows, dtype="float32") @ pylops.signalprocessing.DCT(
        2048, dtype="float32"
    )
    x = SPARSE_PRIOR.sample(2048, rng)
    result = ssm.solve(operator, operator @ x + 0.01 * rng.normal(size=800))
    assert result.status == "converged"
    assert compute_error_db(result.x, x) < -38


@pytest.mark.parametrize(
    "algorithm",
    [ssm.OAMP(), ssm.AMP(), ssm.MAMP(), ssm.MAMP("nle", 3), ssm.KrylovMAMP()],
    ids=lambda algorithm: algorithm.name,
)
@pytest.mark.parametrize("informed", [True, False])
def test_named_algorithm_reaches_the_same_estimate(algorithm, informed):
    matrix, x, y, noise = build_problem(shape=(512, 1024))
    hints = {"prior": SPARSE_PRIOR, "noise_variance": 25 * noise} if informed else {}
    result = ssm.solve(5 * matrix, 5 * y, algorithm=algorithm, **hints)
    assert (result.status, result.algorithm) == ("converged", algorithm.name)
    assert compute_error_db(result.x, x) == pytest.approx(
        compute_error_db(ssm.solve(matrix, y).x, x), abs=0.5
    )


@pytest.mark.parametrize("noise_variance", [None, 0])
@pytest.mark.parametrize("family", ["IID Gaussian", "columns correlated", "rank-deficient"])
def test_noiseless_recovery_is_exact(family, noise_variance):
    matrix, x, _, _ = build_problem(family)
    result = ssm.solve(matrix, matrix @ x, noise_variance=noise_variance)
    assert result.status == "converged"
    assert compute_error_db(result.x, x) < -120


@pytest.mark.parametrize("family", ["IID Gaussian", "entries 0 or 1", "κ = 100"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_mse_is_calibrated_when_recovery_is_impossible(family, seed):
    matrix, x, y, _ = build_problem(family, seed, ssm.BernoulliGaussian(0.5), shape=(100, 2000))
    result = ssm.solve(matrix, y)
    assert 10 * np.log10(result.mse) == pytest.approx(compute_error_db(result.x, x), abs=3)
    assert "no recovery" in result.message


def test_mse_is_calibrated_for_duplicate_columns():
    matrix, x, _, _ = build_problem()
    matrix = np.repeat(matrix[:, :256], 2, axis=1)
    result = ssm.solve(matrix, matrix @ x + 0.03 * np.random.default_rng(0).normal(size=256))
    assert 10 * np.log10(result.mse) == pytest.approx(compute_error_db(result.x, x), abs=5)


@pytest.mark.parametrize("form", [np.asarray, aslinearoperator])
@pytest.mark.parametrize("factor", [0, 1], ids=["padded", "listed twice"])
def test_duplicate_and_zero_rows_do_not_change_accuracy(factor, form):
    matrix, x, y, _ = build_problem()
    result = ssm.solve(form(np.r_[matrix, factor * matrix]), np.r_[y, factor * y])
    assert result.status == "converged"
    assert compute_error_db(result.x, x) == pytest.approx(
        compute_error_db(ssm.solve(matrix, y).x, x), abs=0.5
    )


def test_zero_columns_get_the_prior_mean_and_count_in_the_error():
    matrix, x, _, _ = build_problem()
    matrix[:, :100] = 0
    result = ssm.solve(matrix, matrix @ x, prior=SPARSE_PRIOR)
    assert not result.x[:100].any()
    assert compute_error_db(result.x[100:], x[100:]) < -100
    assert result.mse == pytest.approx(100 / 512)
    assert "100 zero columns" in result.message


def test_diverging_algorithm_returns_its_best_iterate():
    matrix, x, y, noise = build_problem("entries 0 or 1")
    result = ssm.solve(matrix, y, prior=SPARSE_PRIOR, noise_variance=noise, algorithm=ssm.AMP())
    assert result.status == "diverged"
    assert "Omit algorithm" in result.message
    assert compute_error_db(result.x, x) <= compute_error_db(0, x) + 0.1


def test_misfit_is_not_reported_as_converged():
    matrix, _, y, noise = build_problem("overdetermined")
    understated = ssm.solve(matrix, y, noise_variance=noise / 100)
    assert understated.status != "converged"
    assert "noise_variance" in understated.message
    unrelated = ssm.solve(matrix[:, :50], np.random.default_rng(9).normal(size=len(y)))
    assert unrelated.status == "stalled"
    assert "belong together" in unrelated.message


@pytest.mark.parametrize("limit", [1, 2, 5])
def test_iteration_limit_is_reported(limit):
    matrix, _, y, _ = build_problem()
    result = ssm.solve(matrix, y, max_iterations=limit)
    assert (result.status, result.iterations) == ("max_iterations", limit)
    assert "Increase max_iterations" in result.message


def test_columns_are_solved_independently():
    matrix, _, y, _ = build_problem()
    other = matrix @ ssm.BernoulliGaussian(0.03).sample(512, np.random.default_rng(5))
    recorded = set()
    result = ssm.solve(
        matrix, np.c_[y, 0 * y, other], on_iteration=lambda column, *_: recorded.add(column)
    )
    assert result.x.shape == (512, 3)
    assert recorded == {0, 2}
    assert "3 converged" in result.message
    np.testing.assert_allclose(result.x[:, 0], ssm.solve(matrix, y).x, atol=1e-12)
    assert not result.columns[1].x.any()
    assert ssm.solve(matrix, y[:, None]).x.shape == (512, 1)


def test_progress_is_shown_on_request(capsys):
    matrix, _, y, _ = build_problem()
    ssm.solve(matrix, y, progress=True)
    assert "iterations" in capsys.readouterr().err
