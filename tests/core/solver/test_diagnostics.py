"""Data that violate the model: `solve` must adapt or widen its error bars, and name the cause."""

import numpy as np
import pytest
import pywt
import scipy.fft
from scipy.signal import lfilter

import ssmamp_core as ssm
from tests.core.matrix_families import build_operator_problem
from tests.core.solver.imaging_problems import load_photograph
from tests.core.solver.problem_kinds import (
    AMBIGUOUS_CASES,
    IDENTIFIABLE_CASES,
    build_blur,
    sample_spikes,
)

pytestmark = pytest.mark.slow


def get_codes(result):
    return [diagnostic.code for diagnostic in result.diagnostics]


def compute_excess_db(result, x):
    """Return `mse` over the true error."""
    return ssm.to_db(result.mse / np.mean(np.abs(result.x - x) ** 2))


def build_regression(seed, shape=(250, 30)):
    rng = np.random.default_rng(seed)
    A, x = rng.normal(size=shape), sample_spikes(rng, shape[1], 5)
    return A, x, A @ x, rng


@pytest.mark.parametrize(
    "kind", ["IID", "12 × 30, exact", "overdetermined, dense x", "echoes", "intercept"]
)
def test_well_specified_problem_has_no_diagnostics(kind):
    case = IDENTIFIABLE_CASES[kind](np.random.default_rng(0))
    result = ssm.solve(case.A, case.y, **case.options)
    assert set(get_codes(result)) <= {"small_entries"}


@pytest.mark.parametrize(
    "distort",
    [
        lambda z: np.maximum(z, np.quantile(z, 0.4)),
        lambda z: np.minimum(z, np.quantile(z, 0.9)),
        lambda z: z.std() * np.arctan(z / z.std()),
    ],
    ids=["detection limit", "upper limit", "smooth"],
)
@pytest.mark.parametrize("row_count", [100, 400])
def test_saturation_is_reported_and_covered(distort, row_count):
    is_covered = []
    for seed in range(2):
        A, x, z, rng = build_regression(seed, (row_count, 20))
        result = ssm.solve(A, 7 + distort(z + 0.1 * rng.normal(size=z.size)), intercept=True)
        assert "nonlinear_response" in get_codes(result)
        assert abs(compute_excess_db(result, x)) < 6
        is_covered += list((np.abs(result.x - x) <= 1.96 * np.sqrt(result.variance))[x != 0])
    assert np.mean(is_covered) >= 0.8


@pytest.mark.parametrize("noise", ["Poisson", "multiplicative", "outliers"])
def test_unequal_noise_matches_oracle_weights(noise):
    losses = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        A, x = build_blur(160, 2) + 1e-3, np.zeros(160)
        x[20::30] = 10 ** rng.uniform(2, 4, 5)
        z = A @ x
        outliers = np.where(rng.random(160) < 0.04, 3000, 3.0)
        deviations = {"Poisson": z**0.5, "multiplicative": 0.05 * z, "outliers": outliers}[noise]
        y = rng.poisson(z) if noise == "Poisson" else z + deviations * rng.normal(size=160)
        result = ssm.solve(A, y)
        assert "unequal_noise" in get_codes(result)
        assert compute_excess_db(result, x) > -10
        columns = A[:, x != 0] / deviations[:, None]
        oracle_mse = np.trace(np.linalg.inv(columns.T @ columns)) / x.size
        losses.append(ssm.to_db(np.mean((result.x - x) ** 2) / oracle_mse))
    assert np.median(losses) < 4


def test_correlated_noise_is_included_in_variance():
    excess = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        A, x = np.cumsum(rng.normal(size=(500, 3)), axis=0), np.array([1, -2, 1.5])
        result = ssm.solve(A, A @ x + lfilter([1], [1, -0.8], rng.normal(size=500)))
        assert "correlated_noise" in get_codes(result)
        excess.append(compute_excess_db(result, x))
    assert -2 < np.median(excess) < 6


def test_dense_model_does_not_inflate_inclusion_probabilities():
    """Blocks of correlated genotypes make a dense x about as likely as the true sparse one."""
    for seed in range(3):
        rng = np.random.default_rng(seed)
        haplotypes = np.repeat(rng.random((2, 200, 20)) < 0.3, 15, axis=2)
        A = (haplotypes ^ (rng.random(haplotypes.shape) < 0.03)).sum(axis=0)
        y = A[:, [10, 100, 250]] @ [0.5, -0.5, 0.5] + rng.normal(size=200)
        probabilities = ssm.solve(A, y, intercept=True).nonzero_probability
        assert probabilities.sum() < 30
        assert np.sum(probabilities > 0.5) <= 4


def test_intercept_variance_matches_least_squares():
    rng = np.random.default_rng(0)
    A = 3 + rng.normal(size=(80, 4)) + rng.normal(size=(80, 1))
    y, design = 2 + A @ [1, -2, 3, 4] + 0.05 * rng.normal(size=80), np.c_[np.ones(80), A]
    result = ssm.solve(A, y, intercept=True)
    expected = result.noise_variance * np.linalg.inv(design.T @ design)[0, 0]
    assert result.intercept_variance == pytest.approx(expected, rel=0.02)
    assert "missing_intercept" in get_codes(ssm.solve(A, y))
    assert "missing_intercept" not in get_codes(ssm.solve(A, y - 2))


def test_unidentified_x_with_good_prediction_reports_both():
    A, _, z, rng = build_regression(0, (200, 6))
    result = ssm.solve(np.repeat(A, 8, axis=1), z + 0.5 * rng.normal(size=z.size))
    assert not result.is_recovery
    assert "good_prediction" in get_codes(result)
    case = AMBIGUOUS_CASES["dense x, underdetermined"](rng)
    assert "good_prediction" not in get_codes(ssm.solve(case.A[:30], case.y[:30]))


def test_clipped_compressible_signal_has_calibrated_mse():
    A, excess = scipy.fft.idct(np.eye(128), norm="ortho", axis=0), []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        x = rng.permutation(np.arange(1, 129) ** -1.8) * rng.choice([-1, 1], 128)
        level = np.quantile(np.abs(A @ x), 0.85)
        result = ssm.solve(A, (A @ x).clip(-level, level), output=ssm.Clipping(level))
        excess.append(compute_excess_db(result, x))
    assert np.abs(excess).max() < 6


def test_wavelet_denoiser_on_tight_frame_has_calibrated_mse():
    def denoise(r, variance):
        coarse, *levels = pywt.wavedec2(r.reshape(64, 64), "db2", "periodization", level=3)
        levels = [tuple(pywt.threshold(np.array(bands), 1.4 * variance**0.5)) for bands in levels]
        return pywt.waverec2([coarse, *levels], "db2", "periodization").ravel()

    A, x = build_operator_problem(1, 4096)[0], load_photograph(64).ravel()
    y = A @ x + 0.003 * np.random.default_rng(0).normal(size=A.shape[0])
    result = ssm.solve(A, y, denoiser=denoise)
    assert (result.status, result.algorithm) == ("converged", "adaptive OAMP (matrix-free)")
    assert abs(compute_excess_db(result, x)) < 2


@pytest.mark.parametrize(("bits", "offset"), [(2, 0), (4, 0), (10, -512)])
def test_codes_that_contradict_thresholds_are_refused(bits, offset):
    A, x, z, _ = build_regression(0)
    quantiser = ssm.Quantiser.uniform(bits, power=z.var())
    codes = np.searchsorted(quantiser.thresholds, z)
    with pytest.raises(ValueError, match=r"share one.*quantiser.levels\[codes\]"):
        ssm.solve(A, codes + offset, output=quantiser)
    result = ssm.solve(A, quantiser.levels[codes], output=quantiser)
    assert np.linalg.norm(result.x - x) < 0.1 * np.linalg.norm(x)


def build_caveat_problem(code, rng):
    """Return A, x, the noise deviation and the options of a problem in which `code` applies."""
    A, x = rng.normal(size=(60, 30)), rng.normal(size=30)
    if code == "few_spare_rows":
        return A[:32], x, 1e-3, {"method": "ridge"}
    if code == "unobserved_directions":
        return np.c_[A[:, 1:], A[:, -1]], x, 1e-3, {"method": "ridge"}
    if code == "small_entries":
        return A.T, sample_spikes(rng, 60, 2), 0.1, {}
    if code == "symbol_error":
        return A, np.sign(x), 2.4, {"prior": ssm.BPSK(), "noise_variance": 2.4**2}
    A[:, -1] *= 0.01  # This column is so weak that its entry stays in doubt.
    return (
        A,
        1.0 * (np.arange(30) < 3),
        0.1,
        {"prior": ssm.BernoulliGaussian(0.05, active_variance=1)},
    )


@pytest.mark.parametrize(
    "code",
    [
        "few_spare_rows",
        "unobserved_directions",
        "small_entries",
        "symbol_error",
        "ambiguous_support",
    ],
)
def test_caveat_names_cause_and_larger_error(code):
    reported_count = 0
    for rng in map(np.random.default_rng, range(4)):
        A, x, deviation, options = build_caveat_problem(code, rng)
        result = ssm.solve(A, A @ x + deviation * rng.normal(size=len(A)), **options)
        if code in get_codes(result):
            reported_count += 1
            assert result.diagnostics[get_codes(result).index(code)].mse > 2 * result.mse
            assert result.diagnostics[0].message in result.message
    assert reported_count >= 2
