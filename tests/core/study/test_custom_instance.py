"""`simulate` with a custom matrix or signal."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import aslinearoperator

import ssmamp_core as ssm
from tests.core.shared_cases import SCENARIOS, build_paper_scenario, to_dense_matrix

SCENARIO = build_paper_scenario(5)
MATRIX = np.random.default_rng(0).normal(size=(100, 200))


@pytest.mark.parametrize("output", [None, ssm.Clipping(2.0)])
@pytest.mark.parametrize("problem", ["sparse", "complex mixture"])
def test_drawn_matrix_at_any_scale_reproduces_run(problem, output):
    scenario = replace(SCENARIOS[problem], output=output)
    matrix = 1e4 * to_dense_matrix(ssm.draw(scenario, 128, seed=2))
    expected = ssm.simulate(scenario, ssm.MAMP(), 128, 8, seed=2)
    other = replace(scenario, spectrum=ssm.Geometric(1000), delta=0.1)
    run = ssm.simulate(other, ssm.MAMP(), iterations=8, seed=2, matrix=matrix)
    assert_allclose(run.cov_gamma, expected.cov_gamma, rtol=1e-6)


@pytest.mark.parametrize("convert", [np.ndarray.tolist, scipy.sparse.csr_array, aslinearoperator])
def test_matrix_formats_reach_same_mse(convert):
    expected, run = (
        ssm.simulate(SCENARIO, ssm.AMP("mle"), iterations=30, matrix=matrix)
        for matrix in (MATRIX, convert(MATRIX))
    )
    assert run.mse_db[-1] == pytest.approx(expected.mse_db[-1], abs=0.3)


def test_complex_matrix_with_real_prior_follows_from_matrix_prediction():
    real, imaginary = np.random.default_rng(1).normal(size=(2, 200, 600))
    scenario = ssm.Scenario.from_matrix(real + 1j * imaginary, 40, ssm.Gaussian())
    run = ssm.simulate(scenario, ssm.OAMP(), iterations=3, matrix=real + 1j * imaginary)
    assert run.mse_db[-1] == pytest.approx(ssm.predict(scenario, ssm.OAMP()).mse_db[-1], abs=1)


@pytest.mark.parametrize("problem", ["sparse", "complex sparse"])
def test_errors_are_measured_against_signal(problem):
    signal = np.where(np.arange(512) % 16, 0, 3)
    run = ssm.simulate(SCENARIOS[problem], ssm.MAMP(), None, 20, signal=signal, keep_vectors=True)
    assert_array_equal(run.signal, signal)
    assert_allclose(run.mse, np.mean(np.abs(run.estimates - signal) ** 2, axis=1))
    assert run.mse_db[-1] < -30


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"matrix": MATRIX, "n": 64}, "n is 64 and the column count of matrix is 200"),
        ({"matrix": MATRIX, "signal": np.ones(9)}, "the length of signal is 9"),
        ({"matrix": np.nan * MATRIX}, "must be finite"),
        ({"signal": np.full(64, np.inf)}, "signal must be finite"),
        ({"signal": np.ones((8, 8))}, "signal must be a non-empty 1-D array"),
        ({"signal": np.full(64, 1j)}, "the prior must be complex too"),
        ({"signal": np.full(64, 1e3)}, "rescale the signal"),
    ],
)
def test_invalid_instance_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        ssm.simulate(SCENARIO, ssm.OAMP(), **options)
