"""Scenarios, algorithms and helpers shared by the core's tests."""

import numpy as np
import pytest
from hypothesis import settings

import ssmamp_core as ssm

SPARSE_PRIOR = ssm.BernoulliGaussian(0.1)
SOFT_THRESHOLD = ssm.SoftThreshold(1.0)


def build_paper_scenario(kappa):
    """Return the scenario of the paper's section VIII."""
    return ssm.Scenario(ssm.Geometric(kappa), 0.5, 30, SPARSE_PRIOR)


def _build_scenario(delta, snr_db, prior):
    return ssm.Scenario(ssm.Geometric(5), delta, snr_db, prior)


PRIOR_SCENARIOS = {
    "sparse": _build_scenario(0.5, 30, SPARSE_PRIOR),
    "complex sparse": _build_scenario(0.5, 30, ssm.BernoulliGaussian(0.1, complex=True)),
    "gaussian": _build_scenario(1.5, 15, ssm.Gaussian(variance=4)),
    "complex gaussian": _build_scenario(1, 15, ssm.Gaussian(complex=True)),
    "mixture": _build_scenario(
        0.7, 20, ssm.GaussianMixture([0.7, 0.2, 0.1], [0, 2, -1], [0, 0.1, 1])
    ),
    "complex mixture": _build_scenario(
        0.5, 20, ssm.GaussianMixture([0.8, 0.2], [0, 2 + 1j], [0, 0.5])
    ),
    "bpsk": _build_scenario(2, 6, ssm.BPSK()),
    "qpsk": _build_scenario(2, 6, ssm.QPSK()),
    "16-qam": _build_scenario(2, 14, ssm.QAM(16)),
    "alphabet": _build_scenario(1, 8, ssm.Alphabet([0, 1, 3], [0.8, 0.15, 0.05])),
    "3-psk": _build_scenario(1, 6, ssm.Alphabet(np.exp(2j * np.pi * np.arange(3) / 3))),
}
SCENARIOS = PRIOR_SCENARIOS | {
    "flat": ssm.Scenario(ssm.Geometric(1), 0.5, 20, SPARSE_PRIOR),
    "marchenko-pastur": ssm.Scenario(ssm.MarchenkoPastur(), 1, 15, SPARSE_PRIOR),
    "tall, rank-deficient": ssm.Scenario(ssm.SingularValues([3, 2, 1, 0]), 2, 20, SPARSE_PRIOR),
}
PRIORS = {name: scenario.prior for name, scenario in PRIOR_SCENARIOS.items()}

DAMPED_ALGORITHMS = {
    "ss-bo-mamp": ssm.MAMP(),
    "mle 2": ssm.MAMP("mle", 2),
    "bo-mamp": ssm.MAMP("nle", 3),
    "nle": ssm.MAMP("nle"),
    "both 2": ssm.MAMP("both", 2),
}
CONVERGENT_ALGORITHMS = {"oamp": ssm.OAMP(), "krylov": ssm.KrylovMAMP()} | DAMPED_ALGORITHMS
ALGORITHMS = CONVERGENT_ALGORITHMS | {
    "undamped": ssm.MAMP("none"),
    "soft oamp": ssm.OAMP(denoiser=SOFT_THRESHOLD),
    "soft oamp, both": ssm.OAMP("both", denoiser=SOFT_THRESHOLD),
    "soft mamp, both": ssm.MAMP("both", denoiser=SOFT_THRESHOLD),
}
ONSAGER_ALGORITHMS = {
    "ss-amp": ssm.AMP("mle"),
    "amp, mle 2": ssm.AMP("mle", 2),
    "camp": ssm.CAMP(),
    "camp, mle 3": ssm.CAMP("mle", 3),
    "soft amp, mle": ssm.AMP("mle", denoiser=SOFT_THRESHOLD),
}


def parametrize_cases(argument, cases):
    """Parametrize `argument` by the values of `cases`, with its keys as test IDs."""
    return pytest.mark.parametrize(argument, cases.values(), ids=cases.keys())


def build_hypothesis_settings(max_examples):
    """Return deterministic Hypothesis settings, with no deadline."""
    return settings(max_examples=max_examples, derandomize=True, deadline=None, database=None)


def compute_mean_mse_db(runs):
    """Return the MSE per iteration, averaged over `runs`, in dB."""
    return ssm.to_db(np.mean([run.mse for run in runs], axis=0))


def compute_covariance_error(measured, expected):
    """Return the largest entry of |measured − expected|, normalised like a correlation."""
    stds = np.sqrt(expected.diagonal())
    return np.abs((measured - expected) / np.outer(stds, stds)).max()


def to_dense_matrix(instance):
    """Return the instance's A as a dense array."""
    identity = np.eye(instance.x.size, dtype=instance.x.dtype)
    return np.array([instance.operator.forward(column) for column in identity]).T
