"""`solve(method=...)`: each method by itself, and its refusals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ssmamp_core as ssm
from tests.core.matrix_families import build_operator_problem, build_problem, compute_error_db

A, X, Y, NOISE_VARIANCE = build_problem(shape=(96, 128), seed=1)


@pytest.mark.parametrize(
    ("method", "name", "max_error_db"),
    [
        ("oamp", "adaptive OAMP (factorised)", -30),
        ("support_search", "search over supports", -30),
        ("ep", "expectation propagation", -30),
        ("lasso", "Lasso", -22),
        ("ridge", "LMMSE", 0),
    ],
)
def test_method_runs_and_estimates_its_error(method, name, max_error_db):
    result = ssm.solve(A, Y, method=method)
    assert (result.algorithm, result.status) == (name, "converged")
    assert compute_error_db(result.x, X) < max_error_db
    assert ssm.to_db(result.mse) == pytest.approx(compute_error_db(result.x, X), abs=6)


@pytest.mark.parametrize("method", ["ridge", "ep"])
def test_gaussian_prior_gives_exact_posterior(method):
    matrix = A[:20, :30] * np.geomspace(0.1, 10, 30)
    covariance = np.linalg.inv(matrix.T @ matrix / 0.01 + np.eye(30) / 2)
    result = ssm.solve(matrix, Y[:20], prior=ssm.Gaussian(2), noise_variance=0.01, method=method)
    assert_allclose(result.x, covariance @ matrix.T @ Y[:20] / 0.01, rtol=1e-3, atol=1e-4)
    assert_allclose(result.variance, covariance.diagonal(), rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"method": "omp"}, "method must be one of 'auto', 'oamp'"),
        ({"method": "oamp", "algorithm": ssm.OAMP()}, "either algorithm or method"),
        ({"method": "ridge", "output": ssm.Clipping(2)}, "'ridge' requires linear measurements"),
        ({"method": "lasso", "output": ssm.Clipping(2)}, "'lasso' requires linear measurements"),
        ({"method": "ep", "denoiser": ssm.SoftThreshold()}, "'ep' requires denoiser=None"),
        ({"method": "support_search", "prior": ssm.BPSK()}, "point mass at zero"),
    ],
)
def test_inapplicable_method_is_refused_with_reason(options, pattern):
    with pytest.raises(ValueError, match=pattern):
        ssm.solve(A, Y, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "pattern"), [("ep", "has shape"), ("support_search", "non-zero")]
)
@pytest.mark.slow
def test_oversized_problem_is_refused_with_reason(method, pattern):
    operator, _, y = build_operator_problem(2, 2**17)
    with pytest.raises(ValueError, match=pattern):
        ssm.solve(operator, y, method=method, progress=False)
