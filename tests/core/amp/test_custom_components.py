"""Custom denoisers and custom linear steps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ssmamp_core as ssm
from ssmamp_core.amp.denoisers import apply_with_divergence
from ssmamp_core.arrays import sample_gaussian
from tests.core.shared_cases import SCENARIOS, build_paper_scenario, compute_mean_mse_db


def garrote(r, variance):
    return r * np.maximum(1 - 3 * variance / np.maximum(np.abs(r) ** 2, 1e-300), 0)


class MatchedFilter(ssm.MAMP):
    def messages(self, space):
        while True:
            yield space.residual()


class Momentum(ssm.MAMP):
    def messages(self, space):
        message = space.residual()
        while True:
            yield message
            message = space.residual() - 0.5 / space.centre * space.gram(message, space.centre)


def test_soft_threshold_shrinks_magnitude_and_preserves_phase():
    denoiser = ssm.SoftThreshold(0.5)
    assert_allclose(denoiser(np.array([-3, -0.5, 0, 1, 2.0]), 4), [-2, 0, 0, 0, 1])
    assert_allclose(denoiser(np.array([3 + 4j, 0.5j]), 4), [2.4 + 3.2j, 0])


@pytest.mark.parametrize(
    ("problem", "algorithm"),
    [
        ("sparse", ssm.OAMP(denoiser=garrote)),
        ("sparse", ssm.MAMP("both", denoiser=garrote)),
        ("complex sparse", ssm.MAMP("both", 3, garrote)),
        ("sparse", ssm.MAMP("both", denoiser=ssm.BernoulliGaussian(0.4))),
        ("sparse", ssm.KrylovMAMP(denoiser=ssm.SoftThreshold())),
        ("marchenko-pastur", ssm.AMP(denoiser=ssm.SoftThreshold())),
        ("sparse", MatchedFilter()),
        ("sparse", Momentum("none")),
        ("complex sparse", Momentum("both")),
    ],
)
def test_custom_component_simulation_matches_prediction(problem, algorithm):
    scenario = SCENARIOS[problem]
    theory = ssm.predict(scenario, algorithm, 8)
    runs = [ssm.simulate(scenario, algorithm, 2**15, 8, seed) for seed in range(3)]
    assert_allclose(compute_mean_mse_db(runs), theory.mse_db, rtol=0, atol=0.6)
    assert theory.mse_db[-1] < theory.mse_db[0] - 2
    assert theory.mse[-1] > ssm.final_mse([scenario])[0]


@pytest.mark.parametrize("algorithm_class", [MatchedFilter, Momentum])
def test_theorem_1_damping_makes_custom_step_l_banded(algorithm_class):
    damped, undamped = (
        ssm.predict(build_paper_scenario(10), algorithm_class(mode, denoiser=garrote), 12)
        for mode in ("both", "none")
    )
    assert ssm.lbanded.deviation(damped.cov_gamma) < 0.003
    assert ssm.lbanded.deviation(damped.cov_phi) < 0.003
    assert ssm.lbanded.deviation(undamped.cov_gamma) > 0.05


@pytest.mark.parametrize("function", [ssm.predict, ssm.simulate])
@pytest.mark.parametrize("problem", ["sparse", "complex sparse"])
def test_linear_denoiser_leaves_v_phi_constant(function, problem):
    result = function(SCENARIOS[problem], ssm.OAMP(denoiser=lambda r, v: r / (1 + v)), iterations=5)
    assert_allclose(result.cov_phi, result.cov_phi[0, 0], rtol=1e-3)


@pytest.mark.parametrize("function", [ssm.predict, ssm.simulate])
@pytest.mark.parametrize(
    ("denoiser", "message"),
    [
        (lambda r, variance: r[:-1], "denoiser must return the shape"),
        (lambda r, variance: np.full_like(r, np.nan), "denoiser must return finite"),
        (ssm.QPSK(), "denoiser must be real"),
    ],
)
def test_invalid_denoiser_raises(function, denoiser, message):
    with pytest.raises(ValueError, match=message):
        function(build_paper_scenario(10), ssm.MAMP(denoiser=denoiser), iterations=3)


def median_threshold(r, variance):
    return np.sign(r) * np.maximum(np.abs(r) - 1.5 * np.median(np.abs(r)) / 0.6745, 0)


def haar_threshold(r, variance):
    pairs = r.reshape(-1, 2) @ HAAR_MATRIX
    return (ssm.SoftThreshold(1.5)(pairs, variance) @ HAAR_MATRIX).ravel()


HAAR_MATRIX = np.array([[1, 1], [1, -1]]) / 2**0.5


@pytest.mark.parametrize(
    "denoiser",
    [median_threshold, haar_threshold, lambda r, v: garrote(r.reshape(64, 64), v).ravel()],
)
def test_non_separable_denoiser_simulates_but_predict_raises(denoiser):
    algorithm = ssm.OAMP(denoiser=denoiser)
    assert not algorithm.has_state_evolution(build_paper_scenario(3))
    with pytest.raises(ValueError, match=r"each entry alone.*simulate"):
        ssm.predict(build_paper_scenario(3), algorithm)
    run = ssm.simulate(build_paper_scenario(3), algorithm, 4096, 20, keep_vectors=True)
    assert run.mse_db[-1] < run.mse_db[0] - 2
    # With the correct divergence, v^γ equals the linear step's transfer function of v^φ.
    expected = ssm.linear_transfer(build_paper_scenario(3), run.cov_phi.diagonal())
    assert_allclose(run.cov_gamma.diagonal(), expected, rtol=0.15)


@pytest.mark.parametrize("is_complex", [False, True])
def test_divergence_of_transform_threshold_matches_closed_form(is_complex):
    r = sample_gaussian(2**15, is_complex, np.random.default_rng(0))
    magnitude = np.abs(r.reshape(-1, 2) @ HAAR_MATRIX)
    expected = np.mean((magnitude > 1.5) * (1 - is_complex * 0.75 / magnitude))
    assert apply_with_divergence(haar_threshold, r, 1.0)[1] == pytest.approx(expected, abs=0.005)


def test_message_scalar_multiplication_commutes():
    class ReorderedMomentum(ssm.MAMP):
        def messages(self, space):
            message = space.residual()
            while True:
                yield message
                memory = -space.gram(message, space.centre) / space.centre
                message = np.float64(0.5) * (space.residual() * 2.0 + memory)

    for function in (ssm.predict, ssm.simulate):
        actual = function(build_paper_scenario(10), ReorderedMomentum(), iterations=8)
        expected = function(build_paper_scenario(10), Momentum(), iterations=8)
        assert_allclose(actual.mse, expected.mse, rtol=1e-6)


def test_exhausted_message_generator_raises():
    class SingleMessage(ssm.MAMP):
        def messages(self, space):
            yield space.residual()

    with pytest.raises(TypeError, match="got None at iteration 2"):
        ssm.predict(build_paper_scenario(10), SingleMessage())


@pytest.mark.parametrize(
    ("algorithm", "name"),
    [
        (Momentum(), "Momentum"),
        (Momentum("none", denoiser=garrote), "Momentum (no damping, garrote)"),
        (ssm.OAMP(denoiser=ssm.SoftThreshold(2)), "OAMP (soft threshold 2)"),
        (ssm.KrylovMAMP(denoiser=ssm.BernoulliGaussian(0.3)), "Krylov MAMP (assuming μ = 0.3)"),
        (ssm.MAMP(denoiser=lambda r, v: r), "MAMP (MLE damping, L = t, custom denoiser)"),
        (ssm.MAMP("nle", 3), "BO-MAMP"),
    ],
)
def test_algorithm_name_includes_custom_components(algorithm, name):
    assert algorithm.name == name
