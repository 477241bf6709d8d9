"""Lemmas 4 to 9 on random matrices, against NumPy's general routines."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import pinv

from ssmamp_core import lbanded
from ssmamp_core.amp.damping import compute_optimal_weights
from tests.core.shared_cases import build_hypothesis_settings

decreasing_diagonals = st.lists(st.floats(0.01, 10), min_size=1, max_size=10).map(
    lambda decrements: np.cumsum(decrements)[::-1]
)


@st.composite
def error_vectors(draw, singular=False):
    """Draw rows of real or complex errors; if `singular`, some are averages of earlier ones."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    row_count = draw(st.integers(2, 8))
    rows = rng.standard_normal((row_count, 20)) * 10 ** rng.uniform(-1, 1, (row_count, 1))
    if draw(st.booleans()):
        rows = rows * np.exp(2j * np.pi * rng.random(rows.shape))
    if singular:
        for i in draw(st.sets(st.integers(1, row_count - 1), min_size=1).map(sorted)):
            rows[i] = rng.dirichlet(np.ones(i)) @ rows[:i]
    return rows


def compute_covariance(rows):
    return rows.conj() @ rows.T


def compute_optimal_error(rows):
    """Return the minimum-norm affine combination of `rows`, by least squares."""
    differences = (rows[:-1] - rows[-1]).T
    inverse = pinv(differences, atol=1e-10 * np.linalg.norm(rows))
    return rows[-1] - differences @ inverse @ rows[-1]


def test_from_diagonal_repeats_each_entry_along_its_band():
    assert lbanded.from_diagonal([3, 2, 1]).tolist() == [[3, 2, 1], [2, 2, 1], [1, 1, 1]]


@build_hypothesis_settings(40)
@given(error_vectors())
def test_lemmas_4_and_5_last_estimate_is_optimal_if_last_row_is_constant(rows):
    matrix = compute_covariance(np.vstack([rows, compute_optimal_error(rows)]))
    last_variance = matrix[-1, -1].real
    assert_allclose(matrix[-1], last_variance, rtol=1e-6)
    weights = lbanded.damping_weights(matrix)
    assert (weights.conj() @ matrix @ weights).real == pytest.approx(last_variance)
    assert last_variance <= matrix.diagonal().real.min()


@build_hypothesis_settings(40)
@given(decreasing_diagonals, st.sampled_from([1, -1, 1j]))
def test_lemma_6_inverse_and_determinant_match_numpy(diagonal, factor):
    diagonal = factor * diagonal
    matrix = lbanded.from_diagonal(diagonal)
    inverse = lbanded.inverse(diagonal)
    assert_allclose(inverse, np.linalg.inv(matrix), atol=1e-7)
    assert not np.triu(inverse, 2).any()
    assert_allclose(inverse.sum(axis=0), np.eye(diagonal.size)[-1] / diagonal[-1], atol=1e-9)
    assert lbanded.determinant(diagonal) == pytest.approx(np.linalg.det(matrix))


@build_hypothesis_settings(40)
@given(st.lists(st.integers(1, 6), min_size=1, max_size=5))
def test_lemma_7_matrix_is_semidefinite_iff_diagonal_is_non_increasing(diagonal):
    matrix = lbanded.from_diagonal(diagonal)
    is_covariance = np.linalg.eigvalsh(matrix)[0] > -1e-9
    assert is_covariance == (diagonal == sorted(diagonal, reverse=True))
    if not is_covariance:
        with pytest.raises(ValueError, match="must be non-increasing"):
            lbanded.cholesky(diagonal)


@build_hypothesis_settings(40)
@given(decreasing_diagonals)
def test_l_banded_matrix_has_numpy_cholesky_and_identity_weights(diagonal):
    matrix = lbanded.from_diagonal(diagonal)
    assert_allclose(lbanded.cholesky(diagonal), np.linalg.cholesky(matrix), atol=1e-9)
    assert_allclose(lbanded.sufficient_weights(matrix), np.eye(diagonal.size), atol=1e-9)


def test_cholesky_factorises_singular_matrix():
    factor = lbanded.cholesky([4, 2, 2, 1, 0])
    assert_allclose(factor @ factor.T, lbanded.from_diagonal([4, 2, 2, 1, 0]))


@build_hypothesis_settings(80)
@given(error_vectors() | error_vectors(singular=True))
def test_lemmas_8_and_9_damping_is_optimal_and_l_banded(rows):
    weights = lbanded.sufficient_weights(compute_covariance(rows))
    assert not np.triu(weights, 1).any()
    assert_allclose(weights.sum(axis=1), 1)
    damped = weights @ rows
    assert_allclose(damped[-1], compute_optimal_error(rows), atol=1e-7)
    assert lbanded.deviation(compute_covariance(damped)) < 1e-7
    assert_allclose(
        lbanded.damped_covariance(compute_covariance(rows), weights), compute_covariance(damped)
    )


def test_lemma_9_weights_match_paper_example():
    first, third = np.eye(2)
    weights = lbanded.sufficient_weights(compute_covariance(np.array([first, first, third, third])))
    assert_allclose(weights, [[1, 0, 0, 0], [1, 0, 0, 0], [0.5, 0, 0.5, 0], [0.5, 0, 0.5, 0]])


def test_lemma_9_is_l_banded_but_suboptimal_for_anticorrelated_errors():
    # The paper says that a linearly dependent estimate is redundant, but this pair's mean is exact.
    anticorrelated = np.array([[1, -1], [-1, 1]])
    assert_allclose(
        lbanded.damped_covariance(anticorrelated, lbanded.sufficient_weights(anticorrelated)), 1
    )


def test_deviation_is_relative_to_both_variances():
    assert lbanded.deviation([[4, 2], [2, 1]]) == 0.5
    assert lbanded.deviation(np.eye(3)) == 1
    assert lbanded.deviation(np.zeros((2, 2))) == 0


@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [
        (lbanded.inverse, [2, 2, 1], r"diagonal\[0\] equals the next"),
        (lbanded.from_diagonal, [], "non-empty 1-D"),
        (lbanded.deviation, np.ones((2, 3)), r"square.*\(2, 3\)"),
        (lbanded.deviation, [[1, np.nan], [0, 1]], r"covariance\[0, 1\] is nan"),
        (lbanded.damping_weights, [[1, 2], [2, 1]], "positive semi-definite"),
        (lbanded.damping_weights, [[1, 0.5], [0, 1]], "conjugate transpose"),
        (lbanded.damping_weights, [[1, 0], [0, 0]], "positive diagonal"),
    ],
)
def test_invalid_matrix_raises(function, argument, message):
    with pytest.raises(ValueError, match=message):
        function(argument)


def test_damped_covariance_accepts_lists():
    damped = lbanded.damped_covariance([[4, 0], [0, 4]], [[1, 0], [0.5, 0.5]])
    assert damped.tolist() == [[4, 2], [2, 2]]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_candidate_with_negative_variance_gets_zero_weight():
    assert compute_optimal_weights(np.array([[-1e9, 1e9], [1e9, 1]]), np.ones(2)).tolist() == [0, 1]


@pytest.mark.parametrize("seed", range(5))
def test_two_candidate_closed_form_matches_general_solver(seed):
    rng = np.random.default_rng(seed)
    error_vectors, gains = rng.normal(size=(2, 5)) * [[1], [1e4]], rng.normal(size=2)
    gram = error_vectors @ error_vectors.T
    expected = compute_optimal_weights(gram.astype(complex), gains)
    np.testing.assert_allclose(compute_optimal_weights(gram, gains), expected.real, rtol=1e-10)
