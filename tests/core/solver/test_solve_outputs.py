"""`solve` on clipped and quantised data, with and without `output`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse.linalg import aslinearoperator

import ssmamp_core as ssm
from ssmamp_core.amp.compose import build_run_pipeline
from ssmamp_core.amp.loop import iterate
from ssmamp_core.arrays import mean_square, sample_gaussian
from ssmamp_core.model.dense import Dense
from ssmamp_core.model.operators import Measurements
from tests.core.solver.imaging_problems import build_scan

SPARSE_PRIOR, NOISE = ssm.BernoulliGaussian(0.1), 1e-3
CLIPPED, THREE_BITS, ONE_BIT = ssm.Clipping(1.5), ssm.Quantiser.uniform(3), ssm.Quantiser([0])


def build_measurements(
    output, kappa=None, shape=(400, 512), prior=SPARSE_PRIOR, seed=0, noise=NOISE
):
    rng = np.random.default_rng(seed)
    A = sample_gaussian(shape, prior.is_complex, rng) / shape[0] ** 0.5
    if kappa:
        left, _, right = np.linalg.svd(A, full_matrices=False)
        A = left * ssm.Geometric(kappa).singular_values(*shape) @ right
    x = prior.sample(shape[1], rng)
    return (
        A,
        output.measure_real_and_imag(
            A @ x, noise**0.5 * sample_gaussian(shape[0], prior.is_complex, rng)
        ),
        x,
    )


def compute_error_db(estimate, x):
    return ssm.to_db(mean_square(estimate - x))


@pytest.mark.parametrize("kappa", [None, 30])
@pytest.mark.parametrize("output", [CLIPPED, THREE_BITS], ids=["clipped", "3 bits"])
@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.slow
def test_default_is_close_to_gvamp_with_known_model(output, kappa, is_complex):
    prior = ssm.BernoulliGaussian(0.1, complex=is_complex)
    A, y, x = build_measurements(output, kappa, prior=prior)
    *_, informed = iterate(
        build_run_pipeline(ssm.OAMP(), Measurements(Dense(A), y), prior, NOISE, 40, output), 40
    )
    result = ssm.solve(A, y, output=output)
    assert result.status == "converged"
    assert compute_error_db(result.x, x) < compute_error_db(informed.estimate, x) + 1.5
    assert ssm.to_db(result.mse) == pytest.approx(compute_error_db(result.x, x), abs=4)


def test_quantised_result_is_invariant_to_units_and_cell_labels():
    A, y, _ = build_measurements(THREE_BITS)
    expected = ssm.solve(A, y, output=THREE_BITS).x
    wide = ssm.Quantiser(1e6 * np.array(THREE_BITS.thresholds))
    assert_allclose(ssm.solve(1e6 * A, 1e6 * (y + 0.2), output=wide).x, expected, atol=1e-6)
    matrix_free = ssm.solve(aslinearoperator(A), np.c_[y, -y], output=THREE_BITS).x
    assert (
        max(
            compute_error_db(matrix_free[:, 0], expected),
            compute_error_db(-matrix_free[:, 1], expected),
        )
        < -28
    )


@pytest.mark.parametrize("algorithm", [ssm.OAMP(), ssm.MAMP(), ssm.KrylovMAMP()], ids=repr)
def test_named_algorithm_runs_in_its_generalised_form(algorithm):
    A, y, x = build_measurements(CLIPPED)
    result = ssm.solve(A, y, output=CLIPPED, algorithm=algorithm)
    assert (result.algorithm, result.status) == (algorithm.name, "converged")
    assert compute_error_db(result.x, x) < -33


def test_one_bit_needs_a_prior_for_its_scale():
    A, y, x = build_measurements(ONE_BIT, shape=(1024, 256))
    matrix_free, informed = (
        ssm.solve(A, y > 0, output=ONE_BIT, prior=prior) for prior in (None, SPARSE_PRIOR)
    )
    assert "scale of x" in matrix_free.message
    assert np.corrcoef(matrix_free.x, x)[0, 1] > 0.98
    assert "scale of x" not in informed.message
    assert compute_error_db(informed.x, x) < -12


def test_one_bit_with_a_prior_gives_the_same_x_in_any_units():
    A, y, x = build_measurements(ONE_BIT, shape=(300, 40), noise=0.02)
    small, large = (
        ssm.solve(unit * A, y, output=ONE_BIT, prior=SPARSE_PRIOR) for unit in (1e-6, 1e6)
    )
    assert_allclose(small.x, large.x, atol=1e-6)
    assert ssm.to_db(large.mse) > compute_error_db(large.x, x) - 10


def test_real_signal_is_recovered_from_clipped_complex_rows():
    rng = np.random.default_rng(0)
    A, x = sample_gaussian((200, 512), True, rng) / 200**0.5, SPARSE_PRIOR.sample(512, rng)
    y = CLIPPED.measure_real_and_imag(A @ x, NOISE**0.5 * sample_gaussian(200, True, rng))
    assert compute_error_db(ssm.solve(A, y, output=CLIPPED, prior=SPARSE_PRIOR).x, x) < -33


@pytest.mark.parametrize("output", [CLIPPED, THREE_BITS], ids=["clipped", "3 bits"])
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.slow
def test_mse_is_calibrated_under_heavy_saturation(output, seed):
    rng = np.random.default_rng(seed)
    A, x = rng.normal(size=(250, 200)), SPARSE_PRIOR.sample(200, rng)
    x[0] = 3
    result = ssm.solve(A, output.measure(A @ x, 0.01 * rng.normal(size=250)), output=output)
    assert -10 < ssm.to_db(result.mse) - compute_error_db(result.x, x) < 20


@pytest.mark.parametrize("is_complex", [False, True])
def test_expectation_propagation_is_exact_for_a_gaussian_problem(is_complex):
    rng, prior = np.random.default_rng(0), ssm.Gaussian(complex=is_complex)
    A = sample_gaussian((9, 6), is_complex, rng) * np.logspace(-1, 1, 9)[:, None]
    y = A @ prior.sample(6, rng) + 0.3 * sample_gaussian(9, is_complex, rng)
    result = ssm.solve(A, y, output=ssm.Clipping(1e6), prior=prior, noise_variance=0.09)
    covariance = np.linalg.inv(A.conj().T @ A / 0.09 + np.eye(6))
    assert result.algorithm == "expectation propagation"
    assert_allclose(result.x, covariance @ A.conj().T @ y / 0.09, rtol=1e-6)
    assert_allclose(result.variance, covariance.diagonal().real, rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_offset_threshold_identifies_scale_in_any_units(unit):
    A, y, x = build_measurements(ssm.Quantiser([0.5]), shape=(600, 100))
    result = ssm.solve(A, unit * y, output=ssm.Quantiser([0.5 * unit]))
    assert compute_error_db(result.x / unit, x) < -15


def test_custom_output_may_return_scalar_variance():
    class Doubling(ssm.Output):
        def measure(self, z, noise):
            return 2 * z + noise

        def posterior(self, y, mean, variance, noise_variance):
            gain = 2 * variance / (4 * variance + noise_variance)
            return mean + gain * (y - 2 * mean), variance * (1 - 2 * gain)

    A, y, x = build_measurements(Doubling(), shape=(100, 60))
    assert compute_error_db(ssm.solve(A, y, output=Doubling()).x, x) < -35
    scenario = ssm.Scenario(ssm.Geometric(10), 0.5, 30, SPARSE_PRIOR, Doubling())
    assert scenario.output_transfer(0.1) == pytest.approx(scenario.noise_variance / 4, rel=1e-6)


@pytest.mark.parametrize("shape", [(400, 512), (600, 200)])
@pytest.mark.slow
def test_understated_noise_variance_does_not_understate_mse(shape):
    A, y, x = build_measurements(CLIPPED, shape=shape, noise=0.05)
    result = ssm.solve(A, y, output=CLIPPED, noise_variance=1e-6)
    assert ssm.to_db(result.mse) > compute_error_db(result.x, x) - 10


@pytest.mark.parametrize(
    ("output", "pattern"),
    [(CLIPPED, "if it is clipped"), (THREE_BITS, "only 8 levels"), (ONE_BIT, "only 2 levels")],
)
@pytest.mark.parametrize("shape", [(400, 512), (1000, 100)])
@pytest.mark.slow
def test_undeclared_output_is_detected(output, pattern, shape):
    A, y, x = build_measurements(output, shape=shape)
    if output is CLIPPED:
        y = ssm.Clipping(np.std(A @ x)).measure(A @ x, y - (A @ x).clip(-1.5, 1.5))
    if output is THREE_BITS:
        y = ssm.Quantiser.uniform(3, power=np.var(A @ x)).measure(A @ x, 0)
    result = ssm.solve(A, y)
    assert pattern in result.message
    assert ssm.to_db(result.mse) > compute_error_db(result.x, x) - 5


def test_custom_denoiser_mse_is_calibrated_with_quantiser():
    output = ssm.Quantiser.uniform(4, 0.1)
    A, y, x = build_measurements(output, shape=(600, 200))
    result = ssm.solve(A, y, output=output, denoiser=SPARSE_PRIOR)
    assert ssm.to_db(result.mse) == pytest.approx(compute_error_db(result.x, x), abs=5)


@pytest.mark.slow
def test_clipping_before_noise_is_detected():
    A, y, x = build_measurements(ssm.Clipping(0.3), shape=(2000, 100), noise=1e-2)
    result = ssm.solve(A, y)
    assert "levels off" in result.message
    assert ssm.to_db(result.mse) == pytest.approx(compute_error_db(result.x, x), abs=5)


def test_wrong_clipping_level_is_detected_but_rounding_is_not():
    A, y, x = build_measurements(ssm.Clipping(1.0004), noise=0)
    wrong = ssm.solve(A, y, output=ssm.Clipping(2.0))
    assert "with that level" in wrong.message
    assert ssm.to_db(wrong.mse) > compute_error_db(wrong.x, x) - 5
    assert "level" not in ssm.solve(A, y.round(3), output=ssm.Clipping(1.0004)).message


@pytest.mark.slow
def test_linear_data_with_repeated_extremes_raise_no_diagnostic():
    rng, waves = np.random.default_rng(0), np.cos(np.outer(np.arange(500), np.arange(1, 40)) / 7)
    sine = ssm.solve(waves, waves[:, 3] + 0.01 * rng.normal(size=500))
    pools = rng.random((200, 300)) < 0.3
    counts = ssm.solve(pools, pools[:, :4].sum(axis=1))
    A, _, y = build_scan("photograph, half of the pixels")  # Its sky is flat and bright.
    assert "output" not in sine.message + counts.message + ssm.solve(A, y).message


@pytest.mark.parametrize(
    ("options", "message"),
    [({"intercept": True}, "column of ones"), ({"algorithm": ssm.AMP()}, "linear output")],
)
def test_options_incompatible_with_output_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ssm.solve(np.eye(3), np.ones(3), output=CLIPPED, **options)
