"""State evolution and fixed points of custom output channels."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ssmamp_core as ssm
from tests.core.shared_cases import SPARSE_PRIOR

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@dataclass
class Delegating(ssm.Output):
    """A built-in channel without its `resolved`, whose posterior variance can be falsified."""

    output: ssm.Output
    variance_factor: float = 1.0

    def measure(self, z, noise):
        return self.output.measure(z, noise)

    def posterior(self, *arguments):
        mean, variance = self.output.posterior(*arguments)
        return mean, self.variance_factor * variance


class FoldingOutput(ssm.Output):
    """A channel whose y identifies z + n up to the candidates from `get_preimages`."""

    def posterior(self, y, mean, variance, noise_variance):
        innovations, total = self.get_preimages(y, mean) - mean, variance + noise_variance
        odds = np.exp(((innovations**2).min(axis=0) - innovations**2) / (2 * total))
        shift, gain = np.average(innovations, 0, odds), variance / total
        spread = np.average((innovations - shift) ** 2, 0, odds)
        return mean + gain * shift, gain * noise_variance + gain**2 * spread


class Magnitude(FoldingOutput):
    def measure(self, z, noise):
        return abs(z + noise)

    def get_preimages(self, y, mean):
        return np.array([y, -y])


class Modulo(FoldingOutput):
    def measure(self, z, noise):
        return (z + noise) % 2

    def get_preimages(self, y, mean):
        return y + 2 * (np.round((mean - y) / 2) + np.arange(-4, 5)[:, None])


class Amplifier(ssm.Output):
    """y = 10z + n."""

    def measure(self, z, noise):
        return 10 * z + noise

    def posterior(self, y, mean, variance, noise_variance):
        shift, variances = ssm.Gaussian(variance).posterior(y / 10 - mean, noise_variance / 100)
        return mean + shift, variances


@pytest.mark.slow
@pytest.mark.parametrize(
    ("output", "delta", "snr_db", "prior"),
    [
        (ssm.Quantiser([0.013]), 30, 70, SPARSE_PRIOR),
        (ssm.Quantiser([-0.2, 0.07]), 12, 120, ssm.Gaussian(complex=True)),
        (ssm.Quantiser.uniform(6), 3, 90, SPARSE_PRIOR),
        (ssm.Clipping(0.3), 2, 80, SPARSE_PRIOR),
    ],
)
def test_delegating_output_is_predicted_like_the_built_in_one(output, delta, snr_db, prior):
    scenario = ssm.Scenario(ssm.Geometric(5), delta, snr_db, prior, output)
    custom = replace(scenario, output=Delegating(output))
    expected_db = ssm.predict(scenario, ssm.OAMP(), 60).mse_db[-1]
    actual = [
        ssm.predict(custom, ssm.OAMP(), 60).mse[-1],
        ssm.fixed_points(custom).bayes_optimal_mse,
        *ssm.final_mse([custom, scenario]),
    ]
    assert_allclose(ssm.to_db(actual), expected_db, atol=0.2)


@pytest.mark.parametrize(
    ("variance_factor", "cause"), [(0.5, "inconsistent with its measure"), (np.nan, "not finite")]
)
def test_incorrect_posterior_is_rejected(variance_factor, cause):
    output = Delegating(ssm.Clipping(1), variance_factor)
    with pytest.raises(ValueError, match=f"state evolution of Delegating: .*{cause}"):
        ssm.predict(ssm.Scenario(ssm.Geometric(5), 1, 20, SPARSE_PRIOR, output), ssm.OAMP())


def test_output_without_state_evolution_can_be_simulated():
    output = Delegating(ssm.Clipping(1), 0.7)
    scenario = ssm.Scenario(ssm.Geometric(5), 2, 20, SPARSE_PRIOR, output)
    with pytest.raises(ValueError, match="use simulate"):
        ssm.fixed_points(scenario)
    assert ssm.simulate(scenario, ssm.OAMP(), 1024, 40).status == "converged"


@pytest.mark.parametrize("prior", [SPARSE_PRIOR, ssm.QPSK(), ssm.Alphabet([-1, 3], [3, 1])])
def test_even_output_with_zero_mean_prior_stalls_at_the_prior(prior):
    scenario = ssm.Scenario(ssm.Geometric(3), 4, 40, prior, Magnitude())
    for algorithm in (ssm.OAMP(), ssm.MAMP(), ssm.KrylovMAMP()):
        for result in ssm.predict(scenario, algorithm), ssm.simulate(scenario, algorithm, 512, 10):
            assert_allclose(result.mse, prior.power, rtol=0.5 if result.measured else 1e-5)
            assert result.status == "stalled"
            assert "zero-mean prior" in result.message
    fixed = ssm.fixed_points(scenario)
    assert [point.stable for point in fixed.points] == [False, True]
    assert_allclose([fixed.reached.mse, *ssm.final_mse([scenario])], prior.power, rtol=1e-5)
    assert fixed.bayes_optimal_mse is None


@pytest.mark.parametrize(("delta", "is_stable"), [(0.48, True), (0.52, False)])
def test_phase_retrieval_has_weak_recovery_threshold_of_one_half(delta, is_stable):
    """The threshold for a real IID matrix, from Mondelli and Montanari (2018)."""
    scenario = ssm.Scenario(ssm.MarchenkoPastur(), delta, 60, ssm.Gaussian(), Magnitude())
    assert ssm.fixed_points(scenario).reached.stable == is_stable


def test_fixed_points_finds_several_solutions_for_one_denoiser_variance():
    """With the signs known, the channel is linear, which gives the lowest fixed point."""
    linear = ssm.Scenario(ssm.MarchenkoPastur(), 1.08, 90, ssm.Gaussian())
    points = ssm.fixed_points(replace(linear, output=Magnitude())).points
    assert [point.stable for point in points] == [False, True, False, True]
    assert points[-1].mse == pytest.approx(ssm.fixed_points(linear).reached.mse, rel=0.01)


def test_fixed_point_below_the_noise_variance_is_found():
    scenario = ssm.Scenario(ssm.Geometric(3), 2, 10, SPARSE_PRIOR, Amplifier())
    expected = ssm.fixed_points(replace(scenario, snr_db=30, output=None)).reached.mse
    assert ssm.fixed_points(scenario).reached.mse == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("output", "mean", "delta"), [(Magnitude(), 0.3, 2), (Modulo(), 0, 3), (Modulo(), 0, 1)]
)
def test_folding_output_prediction_matches_simulation(output, mean, delta):
    prior = ssm.GaussianMixture([1], [mean], [1])
    scenario = ssm.Scenario(ssm.Geometric(2), delta, 40, prior, output)
    predicted = ssm.predict(scenario, ssm.OAMP(), 25)
    measured = ssm.simulate(scenario, ssm.OAMP(), 8192, 25)
    assert_allclose(predicted.mse_db[[0, 1, -1]], measured.mse_db[[0, 1, -1]], atol=0.5)
