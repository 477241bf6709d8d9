"""Changes of representation that must not change the result of `solve`."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.sparse.linalg import aslinearoperator

import ssmamp_core as ssm
from tests.core.solver.problem_kinds import sample_ar1_matrix


def build_regression(seed, shape):
    """Return correlated predictors in mixed units, and a y in which some effects are doubtful."""
    rng = np.random.default_rng(seed)
    A = sample_ar1_matrix(rng, *shape, 0.7)
    y = 5 + A[:, [0, 3, 4, 8]] @ [2, 0.5, 0.3, 0.2] + rng.normal(size=len(A))
    return A * 10 ** rng.uniform(-2, 3, shape[1]), y, rng


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(90, 10), (40, 70)])
def test_posterior_is_invariant_to_order_and_storage(shape):
    A, y, rng = build_regression(1, shape)
    expected = ssm.solve(A, y, intercept=True)
    assert np.any(np.abs(expected.nonzero_probability - 0.5) < 0.4)
    rows, columns = map(rng.permutation, shape)
    for form in np.asfortranarray, scipy.sparse.csr_array, aslinearoperator:
        result = ssm.solve(form(A[rows][:, columns]), y[rows], intercept=True)
        assert_allclose(
            result.nonzero_probability, expected.nonzero_probability[columns], atol=1e-3
        )
        assert_allclose(result.variance, expected.variance[columns], rtol=1e-2)


@pytest.mark.slow
def test_monte_carlo_error_is_small():
    """Negating y changes every draw of the sampler, but only the sign of the exact posterior."""
    changes = []
    for seed in range(4):
        A, y, _ = build_regression(seed, (90, 10))
        first, second = (ssm.solve(A, sign * y, intercept=True) for sign in (1, -1))
        changes.append(np.abs(first.nonzero_probability - second.nonzero_probability).max())
    assert 0 < np.median(changes) < 0.1


def test_recovery_does_not_depend_on_unit_of_irrelevant_column():
    rng = np.random.default_rng(2)
    A = rng.normal(size=(120, 8))
    y = A[:, :3] @ [2, -1, 1.5] + 0.8 * rng.normal(size=120)
    assert ssm.solve(A * np.r_[np.ones(7), 1e-5], y, method="ridge").is_recovery
    assert ssm.solve(A * np.r_[np.ones(7), 1e-5], y).is_recovery


@pytest.mark.slow
def test_one_bit_accuracy_does_not_depend_on_column_units():
    rng = np.random.default_rng(3)
    A, units = rng.normal(size=(1200, 20)), 10 ** rng.uniform(-3, 3, 20)
    labels = np.sign(A[:, :8].sum(axis=1) + 0.3 * rng.normal(size=1200))
    error_rates = []
    for features in A, A * units:
        x = ssm.solve(features[:200], labels[:200], output=ssm.Quantiser([0.0])).x
        error_rates.append(np.mean(np.sign(features[200:] @ x) != labels[200:]))
    assert max(error_rates) < 0.08
    assert np.ptp(error_rates) < 0.015


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(
    ("matrix", "output"), [("fast", None), ("haar", None), ("fast", ssm.Clipping(9))]
)
def test_operator_of_draw_is_accepted(matrix, output, is_complex):
    prior = ssm.BernoulliGaussian(0.15, complex=is_complex)
    instance = ssm.draw(ssm.Scenario(ssm.Geometric(4), 0.5, 40, prior, output), 256, 0, matrix)
    values = ssm.singular_values(instance.operator).values
    assert values[0] / values[-1] == pytest.approx(4 ** (1 - 1 / 128))
    result = ssm.solve(instance.operator, instance.y, method="oamp")
    assert ssm.to_db(np.mean(np.abs(result.x - instance.x) ** 2)) < -35
