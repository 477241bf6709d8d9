"""The NumPy-only fallbacks, which the browser uses, agree with SciPy."""

import json
import subprocess
import sys

import numpy as np
import pytest
import scipy.fft
import scipy.special

from ssmamp_core import routines
from ssmamp_core.arrays import sample_gaussian

STUDY_SCRIPT = """
import json
import ssmamp_core as ssm

curves = {}
for prior in (ssm.BernoulliGaussian(0.1), ssm.QPSK()):
    scenario = ssm.Scenario(ssm.Geometric(20), 0.7, 15, prior)
    fixed = ssm.fixed_points(scenario)
    curves[f"{prior} fixed point"] = [fixed.reached.mse, fixed.mutual_information]
    for algorithm in (
        ssm.AMP(), ssm.AMP("mle"), ssm.CAMP("mle", 3), ssm.UTAMP(),
        ssm.OAMP(), ssm.MAMP(), ssm.MAMP("nle", 3), ssm.KrylovMAMP(),
    ):
        name = f"{prior} {algorithm}"
        curves[f"{name} simulated"] = ssm.simulate(scenario, algorithm, 2001, 12).mse
        if algorithm.has_state_evolution(scenario):
            curves[f"{name} predicted"] = ssm.predict(scenario, algorithm, 30).mse
ensemble = ssm.monte_carlo(scenario, ssm.MAMP(), 2, n=1024, iterations=8, progress=False)
curves["monte carlo"] = ensemble.mse
print(json.dumps({name: ssm.to_db(mse).tolist() for name, mse in curves.items()}))
"""


@pytest.mark.slow
def test_study_results_match_without_scipy(capsys):
    script_without_scipy = "import sys; sys.modules['scipy'] = None\n" + STUDY_SCRIPT
    without_scipy = json.loads(
        subprocess.check_output([sys.executable, "-c", script_without_scipy])
    )
    exec(STUDY_SCRIPT, {})
    for name, expected in json.loads(capsys.readouterr().out).items():
        np.testing.assert_allclose(without_scipy[name], expected, rtol=0, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("n", [1, 2, 3, 4, 7, 64, 1001])
def test_numpy_dct_matches_scipy(n):
    x = np.random.default_rng(n).standard_normal(n)
    np.testing.assert_allclose(routines.numpy_dct(x), scipy.fft.dct(x, norm="ortho"), atol=1e-13)
    np.testing.assert_allclose(routines.numpy_idct(x), scipy.fft.idct(x, norm="ortho"), atol=1e-13)


@pytest.mark.parametrize("size", [96, 512])
def test_numpy_legendre_rule_matches_scipy(size):
    rule = np.polynomial.legendre.leggauss(size)
    np.testing.assert_allclose(rule, scipy.special.roots_legendre(size), rtol=0, atol=1e-13)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(("rank", "shift"), [(0, 0), (1, 0), (4, 0), (9, 0), (4, -0.5)])
def test_numpy_semidefinite_solver_matches_lapack(rank, shift, is_complex):
    rng = np.random.default_rng(rank)
    factor, rhs = sample_gaussian((7, rank), is_complex, rng), sample_gaussian(7, is_complex, rng)
    matrix = factor @ factor.conj().T + shift * np.eye(7)
    solution = routines.numpy_solve_semidefinite(matrix, rhs, 1e-10)
    expected = routines.scipy_solve_semidefinite(matrix.copy(), rhs, 1e-10)
    np.testing.assert_allclose(solution, expected, rtol=1e-9)
    assert shift or np.count_nonzero(solution) == min(rank, 7)


@pytest.mark.parametrize("first_shape", [(50,), (3, 50)])
@pytest.mark.parametrize("second_shape", [(50,), (50, 7), (50, 60), (2, 50, 60)])
def test_einsum_matmul_matches_numpy_matmul(first_shape, second_shape):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal(first_shape), rng.standard_normal(second_shape)
    np.testing.assert_allclose(routines.einsum_matmul(a, b), a @ b, atol=1e-12)
