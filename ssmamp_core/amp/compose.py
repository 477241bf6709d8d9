"""Assembly of an algorithm's pipeline, for a run and for state evolution."""

from ssmamp_core.amp import covariance
from ssmamp_core.amp.algorithms import Algorithm
from ssmamp_core.amp.damping import COVARIANCE_RTOL, Damping, PredictedDamping
from ssmamp_core.amp.denoising import CovarianceEstimator, Denoising
from ssmamp_core.amp.evolution import BandedEvolution, GeneralEvolution
from ssmamp_core.amp.generalised.output_estimators import (
    LmmseOutputEstimator,
    MemoryOutputEstimator,
)
from ssmamp_core.amp.generalised.stage import OutputEstimator, PredictedOutputStage, RunOutputStage
from ssmamp_core.amp.linear import LmmseStep, StepConfig
from ssmamp_core.amp.loop import Pipeline
from ssmamp_core.amp.memory import MemoryStep
from ssmamp_core.amp.state import LinearStep
from ssmamp_core.arrays import MSE_FLOOR
from ssmamp_core.model.operators import AsymptoticSpectrum, Measurements
from ssmamp_core.model.outputs import Output
from ssmamp_core.model.priors import Prior
from ssmamp_core.model.scenario import Scenario

SHRINKAGE_COEFFICIENT = 10
"""Shrinkage times the sample size. A covariance estimated from N entries has a relative variance
of about SHRINKAGE_COEFFICIENT / N: see docs/stability.md."""


def build_run_pipeline(
    algorithm: Algorithm,
    data: Measurements,
    prior: Prior,
    noise_variance: float,
    iterations: int,
    output: Output | None = None,
) -> Pipeline:
    """Build the pipeline that runs `algorithm` on the A and y in `data`."""
    n = data.operator.shape[1]
    gamma_length, min_variance = algorithm.get_damping_length("mle"), MSE_FLOOR * prior.power
    estimator: CovarianceEstimator
    has_residuals = algorithm.has_residuals and not output
    if not has_residuals and algorithm.is_orthogonal and not algorithm.is_nearly_sufficient:
        estimator = covariance.InputCovarianceEstimator(data, iterations, prior)
    elif not algorithm.has_residuals and gamma_length != 1:
        estimator = covariance.LoadedCovarianceEstimator(data, iterations)
    elif not has_residuals:
        estimator = covariance.IterateCovarianceEstimator(data, iterations)
    elif algorithm.assumes_band:
        estimator = covariance.BandedCovarianceEstimator(data, iterations)
    else:
        estimator = covariance.ResidualCovarianceEstimator(
            data, iterations, noise_variance, algorithm.is_nearly_sufficient
        )
    config = StepConfig(data.operator, data, iterations, gamma_length != 1, min_variance)
    linear, stage = algorithm.linear_step(config), None
    if output:
        loading = SHRINKAGE_COEFFICIENT / data.y.size
        output_estimator = _build_output_estimator(algorithm, config, linear, loading)
        stage = RunOutputStage(config, output_estimator, output)
    shrinkage = 0 if algorithm.assumes_band else SHRINKAGE_COEFFICIENT / n
    return Pipeline(
        linear,
        Damping(gamma_length, iterations, shrinkage, algorithm.damping_factor),
        Denoising(prior, algorithm.denoiser, algorithm.is_orthogonal, estimator, n),
        Damping(_get_phi_length(algorithm), iterations, factor=algorithm.damping_factor),
        noise_variance,
        stage,
    )


def build_evolution_pipeline(algorithm: Algorithm, scenario: Scenario, iterations: int) -> Pipeline:
    """Build the pipeline that computes the state evolution of `algorithm` on `scenario`."""
    matrix = AsymptoticSpectrum(scenario.spectrum, scenario.delta)
    config = StepConfig(matrix, None, iterations, keeps_history=True)
    linear, stage = algorithm.linear_step(config), None
    if transfer := scenario.output_transfer:
        output_estimator = _build_output_estimator(algorithm, config, linear, COVARIANCE_RTOL)
        stage = PredictedOutputStage(config, output_estimator, transfer)
    has_residuals = algorithm.has_residuals and not stage
    evolution_args = scenario, iterations, algorithm.is_orthogonal, has_residuals
    return Pipeline(
        linear,
        PredictedDamping(algorithm.get_damping_length("mle"), iterations, algorithm.damping_factor),
        BandedEvolution(*evolution_args)
        if algorithm.is_sufficient
        else GeneralEvolution(*evolution_args, algorithm.denoiser),
        PredictedDamping(_get_phi_length(algorithm), iterations, algorithm.damping_factor),
        scenario.noise_variance,
        stage,
    )


def _build_output_estimator(
    algorithm: Algorithm, config: StepConfig, linear: LinearStep, diagonal_loading: float
) -> OutputEstimator:
    """Build the estimator of z = Ax that matches the linear step."""
    if isinstance(linear, LmmseStep):
        return LmmseOutputEstimator(config, linear)
    assert isinstance(linear, MemoryStep)
    is_sufficient = algorithm.is_sufficient or algorithm.get_damping_length("nle") is None
    return MemoryOutputEstimator(config, linear, is_sufficient, diagonal_loading)


def _get_phi_length(algorithm: Algorithm) -> int | None:
    """Return the NLE damping length: 1 if x̃_t is already a sufficient statistic (Lemma 22)."""
    return 1 if algorithm.is_sufficient else algorithm.get_damping_length("nle")
