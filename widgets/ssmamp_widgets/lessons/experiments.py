"""Scenarios and measurements for the lessons, all computed from runs of the core."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

import ssmamp_core as ssm
from ssmamp_core.amp.algorithms import DampingMode
from ssmamp_core.arrays import Array
from ssmamp_widgets.worker import checkpoint

PAPER_N = 16384
"""The signal length N of the paper's simulations."""
BO_MAMP = ssm.MAMP(damping="nle", length=3)
SS_BO_MAMP = ssm.MAMP()
PRINTED_MAMP = ssm.MAMP(covariance="printed")
"""SS-BO-MAMP as printed in the paper, whose covariance estimate assumes the L band."""


def scenario(kappa: float, delta: float = 0.5) -> ssm.Scenario:
    """Build the compressed-sensing scenario of the paper's section VIII.

    The prior is Bernoulli-Gaussian with density 0.1, and the SNR is 30 dB.

    Parameters
    ----------
    kappa : float
        The condition-number parameter of the geometric spectrum.
    delta : float, default 0.5
        The measurement ratio M / N.

    Returns
    -------
    Scenario
        The scenario.
    """
    return ssm.Scenario(ssm.Geometric(kappa), delta, 30, ssm.BernoulliGaussian(0.1))


@dataclass(frozen=True)
class MemorylessMAMP(ssm.MAMP):
    """Undamped MAMP without memory: each message is the current residual."""

    damping: DampingMode = field(default="none", init=False, repr=False)

    @property
    def name(self) -> str:
        return "MAMP without memory"

    def messages(self, space: ssm.MessageSpace) -> Iterator[ssm.Message]:
        while True:
            yield space.residual()


def compute_filter_gains(
    problem: ssm.Scenario, algorithm: ssm.Algorithm, iterations: int = 1
) -> tuple[Array, Array]:
    """Measure the gain of an algorithm's linear step in each singular direction of A.

    With a Gaussian prior the denoiser's extrinsic output is zero, so r_t is a linear filter of y.
    The rows of the fast transform are the singular directions, so the gains are ``(A r_t) / y``.

    Parameters
    ----------
    problem : Scenario
        The scenario. Its prior is replaced by a Gaussian.
    algorithm : Algorithm
        The algorithm to run.
    iterations : int, default 1
        The iteration t at which to measure.

    Returns
    -------
    eigenvalues : ndarray
        The eigenvalues of AAᵀ.
    gains : ndarray
        The gain at each eigenvalue.
    """
    n = 512
    gaussian_problem = replace(problem, prior=ssm.Gaussian())
    instance = ssm.draw(gaussian_problem, n)
    run = ssm.simulate(gaussian_problem, algorithm, n, iterations, keep_vectors=True)
    assert run.observations is not None
    eigenvalues = problem.spectrum.singular_values(instance.y.size, n) ** 2
    gains = instance.operator.forward(run.observations[-1]) / instance.y
    return eigenvalues, gains[: eigenvalues.size]


def run_stability_trials(
    problem: ssm.Scenario, algorithm: ssm.Algorithm, seed_count: int, n: int, iterations: int
) -> ssm.Ensemble:
    """Simulate several seeds, and mark a run as failed if it ends over 1 dB above its minimum MSE.

    Unlike ``monte_carlo``, this distinguishes instability from slow convergence without running to
    the fixed point.

    Parameters
    ----------
    problem : Scenario
        The scenario.
    algorithm : Algorithm
        The algorithm to run.
    seed_count : int
        The number of runs, with seeds counted from 0.
    n : int
        The signal length N.
    iterations : int
        The number of iterations per run.

    Returns
    -------
    Ensemble
        The MSE curves and the failure flags.
    """
    runs = (
        ssm.simulate(problem, algorithm, n, iterations, seed, on_iteration=checkpoint)
        for seed in range(seed_count)
    )
    mse = np.array([run.mse for run in runs])
    return ssm.Ensemble(tuple(range(seed_count)), mse, ssm.to_db(mse[:, -1] / mse.min(axis=1)) > 1)


def compute_step_sizes(covariance: Array) -> tuple[Array, Array]:
    """Compute the squared step sizes ``‖x_{t+1} − x_t‖² / N``, as fractions of the variance v_t.

    Parameters
    ----------
    covariance : ndarray of shape (T, T)
        The error covariance of the iterates.

    Returns
    -------
    actual : ndarray of shape (T - 1,)
        The step sizes given by the full covariance.
    implied : ndarray of shape (T - 1,)
        The step sizes if it were L-banded, ``(v_t - v_{t+1}) / v_t``.
    """
    variances = covariance.diagonal()
    before, after = variances[:-1], variances[1:]
    return (before + after - 2 * covariance.diagonal(1)) / before, (before - after) / before


def damp_leading_estimates(covariance: Array, count: int) -> Array:
    """Apply optimal damping to the first estimates only.

    Parameters
    ----------
    covariance : ndarray of shape (T, T)
        The error covariance before damping.
    count : int
        The number of leading estimates to damp.

    Returns
    -------
    ndarray of shape (T, T)
        The error covariance after damping.
    """
    weights = np.eye(len(covariance))
    weights[:count] = ssm.lbanded.sufficient_weights(covariance)[:count]
    return ssm.lbanded.damped_covariance(covariance, weights)
