"""`solve` on imaging, deconvolution, square and rank-deficient problems."""

import numpy as np
import pytest
from scipy.sparse.linalg import LinearOperator

import ssmamp_core as ssm
from tests.core.matrix_families import build_operator_problem
from tests.core.solver.imaging_problems import build_scan, compute_oracle_fista_psnr, compute_psnr
from tests.core.solver.problem_kinds import (
    AMBIGUOUS_CASES,
    IDENTIFIABLE_CASES,
    build_case,
    sample_normal,
    sample_spikes,
)


@pytest.mark.parametrize(
    "name", ["phantom, variable-density Fourier samples", "photograph, Cartesian lines"]
)
@pytest.mark.slow
def test_imaging_matches_oracle_fista(name):
    A, x, y = build_scan(name)
    result = ssm.solve(A, y, progress=False)
    assert compute_psnr(result.x, x) >= compute_oracle_fista_psnr(A, x, y, iterations=100)
    assert -10 * np.log10(result.mse) == pytest.approx(compute_psnr(result.x, x), abs=7)


@pytest.mark.parametrize(
    ("name", "seed"),
    [("photograph, out of focus", 0), ("photograph, variable-density Fourier samples", 1)],
)
@pytest.mark.slow
def test_noisy_imaging_stays_near_oracle_fista(name, seed):
    A, x, y = build_scan(name, seed=seed, snr_db=15)
    assert (
        compute_psnr(ssm.solve(A, y, progress=False).x, x)
        > compute_oracle_fista_psnr(A, x, y, iterations=50) - 2
    )


@pytest.mark.slow
def test_long_convolution_is_solved_matrix_free():
    rng, response = np.random.default_rng(0), np.exp(-(np.arange(-12, 13) ** 2) / 8)

    def build_blur(x):
        return np.convolve(x, response, "same")

    case = build_case(
        rng,
        LinearOperator((3000, 3000), build_blur, build_blur),
        sample_spikes(rng, 3000, 30, 8),
        30,
    )
    result = ssm.solve(case.A, case.y, progress=False)
    np.testing.assert_array_equal(result.nonzero_probability > 0.5, case.x != 0)
    assert ssm.to_db(result.mse) == pytest.approx(-compute_psnr(result.x, case.x), abs=5)


def test_dense_x_with_large_operator_gets_lmmse_estimate():
    A, x, y = build_operator_problem(10, 2**11, ssm.Gaussian())
    result = ssm.solve(A, y, progress=False)
    assert (result.algorithm, result.is_recovery) == ("LMMSE", False)
    assert result.mse == pytest.approx(np.mean((result.x - x) ** 2), rel=0.2)
    assert result.mse == pytest.approx(0.5, rel=0.2)


def test_square_system_is_solved_exactly_with_caveat():
    result = ssm.solve([[1, 1], [1, 2]], [2, 1])
    np.testing.assert_allclose(result.x, [3, -1])
    assert "assumes no noise" in result.message
    informed = ssm.solve([[1, 1], [1, 2]], [2, 1], noise_variance=1e-4)
    assert informed.mse == pytest.approx(1e-4 * 3.5, rel=0.1)  # Half the trace of (AᵀA)⁻¹


def test_noise_variance_matches_residual_variance():
    case = IDENTIFIABLE_CASES["columns in mixed units"](np.random.default_rng(300))
    result = ssm.solve(case.A, case.y)
    spare = case.y.size - np.count_nonzero(case.x)
    residual = case.y - case.A @ result.x
    assert result.noise_variance == pytest.approx(residual @ residual / spare, rel=0.08)


@pytest.mark.parametrize("large", [50, 1e4, 1e8])
def test_one_large_entry_does_not_bias_small_ones(large):
    rng = np.random.default_rng(1)
    case = build_case(
        rng, sample_normal(rng, 150, 400), np.r_[large, sample_spikes(rng, 399, 10)], noise=0.01
    )
    np.testing.assert_allclose(ssm.solve(case.A, case.y).x, case.x, rtol=0, atol=0.04)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_tiny_rank_gives_near_minimum_norm_x_and_no_recovery(seed):
    case = AMBIGUOUS_CASES["rank 1 to 4"](np.random.default_rng(seed))
    result = ssm.solve(case.A, case.y)
    assert np.linalg.norm(result.x - case.x) < 1.1 * np.linalg.norm(case.x)
    assert not result.is_recovery
