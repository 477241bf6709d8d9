"""Spectra and their quadrature rules, and the matrices that `draw` generates from them."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ssmamp_core as ssm
from ssmamp_core.model.operators import AsymptoticSpectrum
from ssmamp_core.quadrature.spectral import Lanczos
from tests.core.shared_cases import PRIORS, SPARSE_PRIOR, build_paper_scenario, to_dense_matrix

DELTAS = pytest.mark.parametrize("delta", [0.5, 1, 2])


@DELTAS
@pytest.mark.parametrize("matrix", ["fast", "haar"])
@pytest.mark.parametrize("prior", ["sparse", "qpsk"])
def test_geometric_operator_has_expected_singular_values_and_adjoint(delta, matrix, prior):
    instance = ssm.draw(ssm.Scenario(ssm.Geometric(50), delta, 30, PRIORS[prior]), 48, 1, matrix)
    array = to_dense_matrix(instance)
    assert array.shape == (48 * delta, 48)
    values = np.linalg.svd(array, compute_uv=False)
    assert_allclose(values[:-1] / values[1:], 50 ** (1 / values.size))
    assert values @ values == pytest.approx(48)
    assert_allclose(instance.operator.adjoint(instance.y), array.conj().T @ instance.y, atol=1e-12)


@DELTAS
@pytest.mark.parametrize("prior", ["sparse", "qpsk"])
def test_marchenko_pastur_matches_iid_matrix_spectrum(delta, prior):
    scenario = ssm.Scenario(ssm.MarchenkoPastur(), delta, 30, PRIORS[prior])
    array = to_dense_matrix(ssm.draw(scenario, 200, matrix="iid"))
    expected = ssm.MarchenkoPastur().singular_values(*array.shape)
    assert_allclose(np.linalg.svd(array, compute_uv=False), expected, atol=0.07)


@pytest.mark.parametrize("spectrum", [ssm.Geometric(100), ssm.MarchenkoPastur()], ids=repr)
@DELTAS
def test_empirical_spectrum_prediction_matches_asymptotic_spectrum(spectrum, delta):
    limit = ssm.Scenario(spectrum, delta, 30, SPARSE_PRIOR)
    values = 1e6 * spectrum.singular_values(round(8000 * delta), 8000)[::-1]
    empirical = replace(limit, spectrum=ssm.SingularValues(values))
    for algorithm in (ssm.OAMP(), ssm.MAMP()):
        expected = ssm.predict(limit, algorithm, 30).mse_db
        assert_allclose(ssm.predict(empirical, algorithm, 30).mse_db, expected, atol=0.03)


def test_seed_fixes_signal_and_noise_across_matrix_types():
    fast, haar = (ssm.draw(build_paper_scenario(10), 64, 3, matrix) for matrix in ("fast", "haar"))
    assert_array_equal(fast.x, haar.x)
    assert_allclose(
        fast.y - to_dense_matrix(fast) @ fast.x, haar.y - to_dense_matrix(haar) @ haar.x, atol=1e-12
    )
    assert not np.array_equal(fast.x, ssm.draw(build_paper_scenario(10), 64, 4).x)


@pytest.mark.parametrize("prior", ["gaussian", "complex mixture"])
def test_snr_equals_signal_to_noise_power_ratio(prior):
    instance = ssm.draw(ssm.Scenario(ssm.Geometric(10), 1, 17, PRIORS[prior]), 2**16)
    noise = instance.y - instance.operator.forward(instance.x)
    ratio = np.linalg.norm(instance.x) / np.linalg.norm(noise)
    assert 20 * np.log10(ratio) == pytest.approx(17, abs=0.15)


@pytest.mark.parametrize("size", [31, 128])
@pytest.mark.parametrize(
    "spectrum", [ssm.Geometric(20), ssm.Geometric(1e6), ssm.MarchenkoPastur()], ids=repr
)
def test_quadrature_recurrence_matches_finer_rule(spectrum, size):
    actual, expected = (
        np.concatenate(Lanczos(rule.nodes.__mul__, rule.sqrt_weights).compute_recurrence(size))
        for rule in (
            AsymptoticSpectrum(spectrum, 0.5).compute_quadrature(size),
            spectrum.compute_quadrature(0.5, 1536),
        )
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-6)
