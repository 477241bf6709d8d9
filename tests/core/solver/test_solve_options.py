"""The intercept, masks, denoisers, per-entry results and messages of `solve`."""

import numpy as np
import pylops
import pytest
import pywt
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import ssmamp_core as ssm
from tests.core.matrix_families import (
    SPARSE_PRIOR,
    build_operator_problem,
    build_problem,
    compute_error_db,
)
from tests.core.solver.imaging_problems import (
    compute_psnr,
    load_photograph,
    sample_variable_density,
)
from tests.core.solver.problem_kinds import sample_normal, sample_spikes

A, X, Y, NOISE = build_problem()
FORMS = [np.asarray, scipy.sparse.csr_array, aslinearoperator]


@pytest.mark.parametrize("form", FORMS)
def test_intercept_is_that_of_least_squares(form):
    rng = np.random.default_rng(0)
    matrix = 3 + sample_normal(rng, 80, 4)
    y = 100 + matrix @ [1, -2, 3, 4] + 0.01 * sample_normal(rng, 80)
    design = np.c_[np.ones(80), matrix]
    exact, (residual_energy,), *_ = np.linalg.lstsq(design, y)
    result = ssm.solve(form(matrix), y, intercept=True)
    np.testing.assert_allclose(np.r_[result.intercept, result.x], exact, atol=1e-4)
    variances = residual_energy / 75 * np.linalg.inv(design.T @ design).diagonal()[1:]
    np.testing.assert_allclose(result.variance, variances, rtol=0.1)
    assert result.fit == pytest.approx(np.sqrt(residual_energy) / np.linalg.norm(y), rel=1e-3)


def test_each_column_has_its_own_intercept_and_error_bars():
    result = ssm.solve(A, np.c_[Y + 7, np.full(len(Y), 0.3)], intercept=True)
    np.testing.assert_allclose(result.intercept, [7, 0.3], atol=0.02)
    assert result.variance.shape == result.nonzero_probability.shape == result.x.shape == (512, 2)
    assert result.variance.mean() == pytest.approx(result.mse)
    assert result.nonzero_probability[np.abs(X) > 0.5, 0].min() > 0.99
    assert result.nonzero_probability[X == 0, 0].mean() < 0.02
    assert result.columns[1].message == "y is constant, and x is zero."
    assert ssm.solve(A, Y).intercept == 0


@pytest.mark.parametrize(
    ("matrix", "y", "pattern"),
    [
        (np.ones((5, 2)), np.arange(5), "every column of A is constant"),
        ([[1, 2]], [3], "two measurements"),
        (A, np.ma.masked_all(len(A)), "every row is masked"),
    ],
)
def test_degenerate_data_error_names_cause(matrix, y, pattern):
    with pytest.raises(ValueError, match=pattern):
        ssm.solve(matrix, y, intercept=True)


@pytest.mark.parametrize("form", FORMS)
def test_masked_rows_are_left_out_column_by_column(form):
    is_masked = np.arange(len(Y)) % 9 == 0
    y = np.ma.masked_invalid(np.c_[np.where(is_masked, np.nan, Y), Y])
    x = ssm.solve(form(A), y).x
    np.testing.assert_allclose(x[:, 0], ssm.solve(form(A[~is_masked]), Y[~is_masked]).x, atol=1e-9)
    np.testing.assert_allclose(x[:, 1], ssm.solve(form(A), Y).x, atol=1e-9)


def test_masked_matrix_entry_drops_its_row():
    corrupted = A.copy()
    corrupted[0, 5] = 1e6
    masked = np.ma.masked_greater(corrupted, 100)
    np.testing.assert_allclose(ssm.solve(masked, Y).x, ssm.solve(A[1:], Y[1:]).x, atol=1e-9)


def test_prior_and_the_iterates_carry_a_common_phase():
    recorded, phase = [], np.exp(0.7j)
    result = ssm.solve(A, phase * Y, on_iteration=lambda *arguments: recorded.append(arguments[2]))
    np.testing.assert_allclose(recorded[-1], result.x)
    assert result.prior.is_complex
    assert compute_error_db(ssm.solve(A, phase * Y, prior=result.prior).x, phase * X) < -36


def test_real_fft_of_pylops_gives_a_real_x():
    rng = np.random.default_rng(0)
    rows = pylops.Restriction(129, np.sort(rng.permutation(129)[:40]), dtype=complex)
    operator = rows @ pylops.signalprocessing.FFT(256, real=True, dtype=float)
    x = sample_spikes(rng, 256, 8)
    result = ssm.solve(operator, operator @ x)
    assert result.x.dtype == float
    np.testing.assert_allclose(result.x, x, atol=1e-8)
    with pytest.raises(ValueError, match="real and imaginary parts"):
        ssm.solve(pylops.Conj(4), np.ones(4))


def test_table_may_have_columns_of_different_types():
    table = np.array([[0.5, True, 3], [1.5, False, 1], [2, True, 0], [1, False, 7]], dtype=object)
    np.testing.assert_allclose(ssm.solve(table, table @ [1, 2, 3]).x, [1, 2, 3])
    table[2, 1] = None
    with pytest.raises(TypeError, match=r"A\[2, 1\] is None"):
        ssm.solve(table, np.ones(4))


def test_replicate_rows_with_binary_outcomes_are_kept():
    rng = np.random.default_rng(0)
    groups = np.eye(3)[rng.integers(3, size=900)]
    y = rng.random(900) < groups @ [0.2, 0.5, 0.9]
    np.testing.assert_allclose(ssm.solve(groups, y).x, y @ groups / groups.sum(axis=0), atol=0.01)


def _threshold_wavelets(r, variance):
    bands = pywt.wavedec2(r.reshape(32, 32), "haar", level=3)
    values, layout = pywt.coeffs_to_array(bands)
    values = ssm.SoftThreshold(1.2)(values, variance)
    return pywt.waverec2(pywt.array_to_coeffs(values, layout, "wavedec2"), "haar").ravel()


def _build_mri_operator():
    measure, back_project = sample_variable_density(np.random.default_rng(0), 32)
    return LinearOperator(
        (measure(np.zeros((32, 32))).size, 1024),
        lambda x: measure(x.reshape(32, 32)),
        back_project,
        dtype=complex,
    )


@pytest.mark.parametrize(
    "operator",
    [build_operator_problem(10, 1024)[0], _build_mri_operator()],
    ids=["incoherent", "MRI"],
)
@pytest.mark.slow
def test_non_separable_denoiser_recovers_image(operator):
    x = load_photograph(32).ravel()
    y = operator @ x + 0.005 * sample_normal(np.random.default_rng(1), operator.shape[0])
    result = ssm.solve(operator, y, denoiser=_threshold_wavelets)
    assert result.status == "converged"
    assert compute_psnr(result.x, x) > 20
    assert -10 * np.log10(result.mse) == pytest.approx(compute_psnr(result.x, x), abs=6)


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"denoiser": 3}, "denoiser must be a function"),
        ({"denoiser": lambda r, variance: r[1:]}, "denoiser must return the shape"),
        ({"denoiser": ssm.SoftThreshold(), "algorithm": ssm.OAMP()}, "give the denoiser to the"),
        ({"intercept": "yes"}, "intercept"),
    ],
)
def test_invalid_denoiser_or_intercept_error_names_parameter(options, pattern):
    with pytest.raises((TypeError, ValueError), match=pattern):
        ssm.solve(A, Y, **options)


def test_advice_names_only_what_was_given():
    assert "prior" not in ssm.solve(A, Y, max_iterations=2).message
    assert "Check prior," in ssm.solve(A, Y, prior=SPARSE_PRIOR, max_iterations=2).message


def test_prior_in_wrong_units_is_reported():
    result = ssm.solve(
        A[:40, :20], 1e4 * A[:40, :20] @ X[:20], prior=SPARSE_PRIOR, noise_variance=1e-3
    )
    assert result.status == "stalled"
    assert "Check prior" in result.message


def test_low_snr_regression_converges():
    rng = np.random.default_rng(0)
    matrix = sample_normal(rng, 400, 5)
    result = ssm.solve(matrix, matrix.sum(axis=1) + 2.5 * sample_normal(rng, 400))
    assert (result.status, result.is_recovery) == ("converged", True)
    assert result.noise_variance == pytest.approx(6.25, rel=0.2)


def test_zero_y_has_no_non_zero_entries():
    result = ssm.solve(A, 0 * Y)
    assert result.prior.density < 1e-9
    assert not (result.x.any() or result.nonzero_probability.any() or result.mse)


def test_mean_of_dense_x_does_not_count_as_recovery():
    x = 10 + sample_normal(np.random.default_rng(0), 512)
    result = ssm.solve(A[:50], A[:50] @ x)
    assert compute_error_db(result.x, x) < 0.5
    assert not result.is_recovery


def test_merged_solution_reports_worst_column():
    dense = A @ sample_normal(np.random.default_rng(0), 512)
    result = ssm.solve(A, np.c_[100 * Y, 1e-3 * dense], max_iterations=99)
    assert (result.worst, result.is_recovery) == (1, False)
    assert "That is no recovery for 1 of the 2 columns" in result.message


def test_stopping_keeps_the_finished_columns():
    def stop(at):
        def callback(column, iteration, x):
            if column == at:
                raise StopIteration

        return ssm.solve(A, np.c_[Y, Y, Y], on_iteration=callback)

    assert stop(2).x.shape == (512, 2)
    with pytest.raises(StopIteration):
        stop(0)
