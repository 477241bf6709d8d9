"""The inputs that `solve` accepts, and its errors for the others."""

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import ssmamp_core as ssm
from tests.core.matrix_families import build_problem

A, X, Y, NOISE = build_problem("log-normal column norms", shape=(64, 128))


@pytest.mark.parametrize("algorithm", [None, ssm.KrylovMAMP()])
@pytest.mark.parametrize("form", [np.asarray, aslinearoperator])
@pytest.mark.parametrize(("a", "b"), [(1e9, 1), (1e-9, 1), (1, 1e9), (1, 1e-9), (1e30, 1e-30)])
@pytest.mark.slow
def test_scaling_changes_only_the_units(a, b, form, algorithm):
    matrix, _, y, _ = build_problem()
    plain = ssm.solve(form(matrix), y, algorithm=algorithm)
    scaled = ssm.solve(form(a * matrix), b * y, algorithm=algorithm)
    assert (scaled.status, scaled.iterations) == (plain.status, plain.iterations)
    np.testing.assert_allclose(scaled.x * a / b, plain.x, atol=1e-4)
    assert scaled.noise_variance / b**2 == pytest.approx(plain.noise_variance, rel=1e-3)
    assert scaled.mse * (a / b) ** 2 == pytest.approx(plain.mse, rel=1e-3)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csc_array])
@pytest.mark.parametrize("dtype", [bool, np.int16, np.uint8, np.float32, np.longdouble])
def test_dtype_does_not_matter(dtype, form):
    matrix = (A > 0) * (1 if dtype is bool else 200)
    y = np.round(matrix @ X * (1000 / matrix.max()))
    result = ssm.solve(form(matrix.astype(dtype)), y.astype(np.int32))
    np.testing.assert_allclose(result.x, ssm.solve(matrix.astype(float), y).x, rtol=1e-6, atol=1e-6)


@pytest.mark.slow
def test_complex_dtype_alone_does_not_make_x_complex():
    np.testing.assert_array_equal(ssm.solve(A + 0j, Y + 0j).x, ssm.solve(A, Y).x)


@pytest.mark.slow
def test_common_phase_of_y_passes_to_x():
    rotated = ssm.solve(A, np.exp(0.7j) * Y)
    np.testing.assert_allclose(rotated.x, np.exp(0.7j) * ssm.solve(A, Y).x, atol=1e-9)


def test_inputs_are_not_modified():
    matrix, y = A.copy(), Y.copy()
    unsorted = scipy.sparse.csr_array(([1.0, 2, 3], [1, 0, 1], [0, 3]), shape=(1, 2))
    for frozen in (matrix, y, unsorted.data, unsorted.indices):
        frozen.flags.writeable = False
    assert ssm.solve(matrix, y).status == "converged"
    assert ssm.solve(unsorted, [1.0]).fit < 0.2
    np.testing.assert_array_equal(matrix, A)
    np.testing.assert_array_equal(y, Y)


def _corrupt_matrix(value):
    matrix = A.copy()
    matrix[3, 4] = value
    return matrix


def _build_operator(adjoint, dtype=float, forward=A.dot):
    return LinearOperator(A.shape, forward, adjoint, dtype=dtype)


@pytest.mark.parametrize(
    ("matrix", "y", "pattern"),
    [
        (_corrupt_matrix(np.nan), Y, r"A\[3, 4\] is nan"),
        (scipy.sparse.csr_array(_corrupt_matrix(np.inf)), Y, "A must be finite"),
        (A, np.r_[Y[:-1], np.inf], r"y\[63\] is inf"),
        (A, Y[:-1], r"\(64, 128\).*\(63,\)"),
        (A, np.c_[Y, Y].T, "try its transpose"),
        (A[0], Y, "2-D"),
        (A[:0], Y[:0], "non-empty"),
        (A, np.ones((64, 2, 2)), r"shape \(64, 2, 2\)"),
        (0 * A, Y, "column norm of A"),
        (1e60 * A, Y, "column norm of A"),
        (A, 1e-60 * Y, "largest entry of y"),
        (_build_operator(lambda u: 2 * u @ A), Y, "not the adjoint"),
        (_build_operator(lambda u: u @ A[:, ::-1]), Y, "not the adjoint"),
        (
            _build_operator(lambda u: 1j * u @ A, complex, lambda x: 1j * A @ x),
            Y,
            "not the adjoint",
        ),
        (_build_operator(None), Y, "no adjoint"),
        (_build_operator(A.T.dot, float, lambda x: 1j * A @ x), Y, "dtype=complex"),
        (_build_operator(lambda u: np.nan * u @ A), Y, "NaN"),
        (scipy.sparse.coo_array((64, 10**10)), Y, "rows and columns"),
    ],
)
def test_invalid_data_error_names_cause(matrix, y, pattern):
    with pytest.raises(ValueError, match=pattern):
        ssm.solve(matrix, y)


@pytest.mark.parametrize(
    "option",
    [
        {"prior": "sparse"},
        {"noise_variance": -1},
        {"algorithm": "mamp"},
        {"max_iterations": 0},
        {"tolerance": np.nan},
    ],
)
def test_invalid_option_error_names_parameter(option):
    with pytest.raises((TypeError, ValueError), match=next(iter(option))):
        ssm.solve(A, Y, **option)


@pytest.mark.parametrize(("form", "accuracy"), [(np.asarray, 1e-8), (aslinearoperator, 0.1)])
def test_singular_values_match_the_svd(form, accuracy):
    matrix = build_problem("κ = 100")[0]
    found = np.array(ssm.singular_values(form(7 * matrix)).values)
    exact = np.linalg.svd(matrix, compute_uv=False)
    np.testing.assert_allclose(found[:200], exact[:200], rtol=accuracy)
