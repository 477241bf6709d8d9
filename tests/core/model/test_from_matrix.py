"""`singular_values` and `Scenario.from_matrix` on user-supplied matrices."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import ssmamp_core as ssm
from ssmamp_core.arrays import sample_gaussian

RNG = np.random.default_rng(0)
WIDE_MATRIX = RNG.normal(size=(100, 400))
MATRICES = {
    "duplicate rows": np.vstack([WIDE_MATRIX, WIDE_MATRIX]),
    "duplicate columns": np.vstack([WIDE_MATRIX, WIDE_MATRIX]).T,
    "zero rows": np.pad(WIDE_MATRIX, ((0, 50), (0, 0))),
    "complex, rank 5": sample_gaussian((30, 5), True, RNG) @ sample_gaussian((5, 40), True, RNG),
    "one row": WIDE_MATRIX[:1],
}


def predict_oamp_mse_db(spectrum, delta):
    scenario = ssm.Scenario(spectrum, delta, 30, ssm.BernoulliGaussian(0.15))
    return ssm.predict(scenario, ssm.OAMP(), 40).mse_db[-1]


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array, aslinearoperator])
@pytest.mark.parametrize("name", MATRICES)
def test_singular_values_match_svd_for_each_matrix_type(convert, name):
    matrix = MATRICES[name]
    expected = np.linalg.svd(matrix, compute_uv=False)
    expected *= np.sqrt(matrix.shape[1]) / np.linalg.norm(expected)
    assert_allclose(ssm.singular_values(convert(1e20 * matrix)).values, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("kappa", "zero_fraction"), [(3, 0.5), pytest.param(100, 0.1, marks=pytest.mark.slow), (30, 0)]
)
def test_singular_values_of_large_operator_preserve_rank_deficiency(kappa, zero_fraction):
    values = ssm.Geometric(kappa).singular_values(round(3000 * (1 - zero_fraction)), 6000)
    spectrum = ssm.SingularValues(np.pad(values, (0, 3000 - values.size)))
    operator = ssm.draw(ssm.Scenario(spectrum, 0.5, 30, ssm.Gaussian()), 6000).operator
    matrix = LinearOperator(operator.shape, operator.forward, operator.adjoint, dtype=float)
    actual = ssm.singular_values(matrix)
    assert np.mean(np.array(actual.values) < 1e-4) == pytest.approx(zero_fraction, abs=0.01)
    assert predict_oamp_mse_db(actual, 0.5) == pytest.approx(
        predict_oamp_mse_db(spectrum, 0.5), abs=0.1
    )


def build_diagonal_operator(values, column_count):
    return aslinearoperator(scipy.sparse.diags_array(values, shape=(values.size, column_count)))


def compute_lmmse_db(spectrum, delta, snr_db):
    return ssm.to_db(ssm.final_mse([ssm.Scenario(spectrum, delta, snr_db, ssm.Gaussian())])[0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("values", "delta"),
    [
        pytest.param(np.geomspace(1, 1e-6, 8192), 1, id="ill-conditioned"),
        pytest.param(np.geomspace(1, 1e-5, 8192), 0.75, id="underdetermined"),
        pytest.param(np.r_[np.ones(5000), np.geomspace(1e-4, 1e-6, 900)], 1, id="small cluster"),
        pytest.param(np.r_[np.linspace(1, 2, 17000), 0, 0], 1, id="two zeros"),
    ],
)
def test_estimated_spectrum_is_accurate_up_to_its_snr_limit(values, delta):
    spectrum = ssm.singular_values(build_diagonal_operator(values, round(values.size / delta)))
    assert spectrum.max_snr_db > 25
    for snr_db in np.linspace(0, spectrum.max_snr_db, 5):
        expected_db = compute_lmmse_db(ssm.SingularValues(values), delta, snr_db)
        assert compute_lmmse_db(spectrum, delta, snr_db) == pytest.approx(expected_db, abs=0.5)
    with pytest.raises(ValueError, match="does not resolve the smallest singular values"):
        compute_lmmse_db(spectrum, delta, 90)


@pytest.mark.slow
def test_from_matrix_refines_estimate_for_its_noise_or_rejects_it():
    values = np.geomspace(3, 6e-3, 16384)
    matrix = build_diagonal_operator(values, values.size)
    scenario = ssm.Scenario.from_matrix(matrix, 1e-9, ssm.Gaussian())
    assert ssm.final_mse([scenario])[0] == pytest.approx(np.mean(1 / (1 + 1e9 * values**2)), 0.1)
    matrix = build_diagonal_operator(np.r_[np.ones(5000), np.geomspace(1e-4, 1e-6, 900)], 5900)
    with pytest.raises(ValueError, match="snr_db must be at most"):
        ssm.Scenario.from_matrix(matrix, 1e-11, ssm.Gaussian())


@pytest.mark.parametrize("convert", [np.asarray, aslinearoperator])
@pytest.mark.parametrize("shape", [(128, 32), (20, 50)])
@pytest.mark.parametrize(("is_complex_a", "is_complex_x"), [(0, 0), (1, 1), (1, 0), (0, 1)])
def test_from_matrix_predicts_exact_lmmse_error(convert, shape, is_complex_a, is_complex_x):
    matrix = 7 * sample_gaussian(shape, is_complex_a, np.random.default_rng(1))
    noise_variance = 900
    power = 3
    fisher_information = matrix.conj().T @ matrix / noise_variance
    if is_complex_a and not is_complex_x:
        fisher_information = 2 * fisher_information.real
    expected = (
        np.trace(np.linalg.inv(fisher_information + np.eye(shape[1]) / power)).real / shape[1]
    )
    prior = ssm.Gaussian(power, complex=bool(is_complex_x))
    scenario = ssm.Scenario.from_matrix(convert(matrix), noise_variance, prior)
    assert ssm.predict(scenario, ssm.OAMP(), 2).mse[-1] == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((WIDE_MATRIX, 0), "noise_variance must be from"),
        ((WIDE_MATRIX, 1e-15), "snr_db implied by A, noise_variance and prior"),
        ((WIDE_MATRIX.T[:, :2], 1), "delta = M/N of A"),
        ((0 * WIDE_MATRIX, 1), "column norm of A"),
    ],
)
def test_from_matrix_range_errors_name_its_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        ssm.Scenario.from_matrix(*arguments, ssm.BPSK())
