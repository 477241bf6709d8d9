"""The criterion for a failed run: a final MSE well above the level that its algorithm can reach."""

from dataclasses import dataclass, replace

from ssmamp_core.amp.algorithms import OAMP, Algorithm
from ssmamp_core.amp.onsager import AMP, CAMP, UTAMP
from ssmamp_core.arrays import to_db
from ssmamp_core.model.scenario import Scenario
from ssmamp_core.model.spectra import MarchenkoPastur
from ssmamp_core.status import Status
from ssmamp_core.study.prediction import run_state_evolution
from ssmamp_core.study.results import Trajectory

BASELINE_MARGIN_DB = 3.0
"""Excess of a run's final MSE over OAMP's on the same instance, in dB, above which it failed."""

PREDICTION_MARGIN_DB = 10.0
"""The same excess over OAMP's state evolution. Instances of N = 256 fluctuate by up to 7 dB."""

EARLY_STOPPING_RTOL = 0.01
"""Relative tolerance on v^γ for stopping a state evolution early, far below either margin."""


@dataclass(frozen=True)
class FailureCriterion:
    """Compares a run with the `baseline` algorithm, on the same instance and in state evolution.

    Attributes
    ----------
    baseline : OAMP
        OAMP with the denoiser of the algorithm under test.
    predicted : tuple of float, or None
        The baseline's final MSE and v^γ in state evolution. None if it has none.
    mse_ratio : float
        The factor by which a successful run is expected to exceed the baseline's MSE.
    failure_statuses : tuple of Status
        The statuses with which a run has failed, whatever the baseline's MSE.
    """

    baseline: OAMP
    predicted: tuple[float, float] | None
    mse_ratio: float
    failure_statuses: tuple[Status, ...]

    def has_failed(self, run: Trajectory, baseline_run: Trajectory) -> bool:
        """Return whether `run` diverged, or ended well above the baseline's run or prediction."""
        if run.status in self.failure_statuses:
            return True
        mse = run.mse[-1] / self.mse_ratio
        if to_db(mse / baseline_run.mse[-1]) > BASELINE_MARGIN_DB:
            return True
        if self.predicted is None:
            return False
        # A few entries of x can dominate a small MSE, so v^γ must confirm the excess.
        predicted_mse, predicted_v_gamma = self.predicted
        return bool(
            to_db(mse / predicted_mse) > PREDICTION_MARGIN_DB
            and to_db(run.cov_gamma[-1, -1] / predicted_v_gamma) > BASELINE_MARGIN_DB
        )


def build_failure_criterion(
    scenario: Scenario, algorithm: Algorithm, iterations: int
) -> FailureCriterion:
    """Return the criterion for runs of `algorithm` on `scenario`."""
    baseline = OAMP(denoiser=algorithm.denoiser)
    if baseline.why_unsupported(scenario.output):
        baseline = OAMP("nle", denoiser=algorithm.denoiser)
    mse_ratio = 1.0
    is_onsager = isinstance(algorithm, AMP | CAMP | UTAMP)
    if algorithm.denoiser is not None and is_onsager and algorithm.get_damping_length("mle") == 1:
        # OAMP rescales a custom denoiser optimally (15b), and these algorithms do not. Their
        # fixed point is higher, by a factor that state evolution gives on an IID matrix.
        iid_scenario = replace(scenario, spectrum=MarchenkoPastur())
        amp = _predict_final_state(iid_scenario, AMP(denoiser=algorithm.denoiser), iterations)
        oamp = _predict_final_state(iid_scenario, baseline, iterations)
        if amp and oamp:
            mse_ratio = max(amp[0] / oamp[0], 1)
    predicted = _predict_final_state(scenario, baseline, iterations)
    statuses: tuple[Status, ...] = (Status.diverged,)
    if scenario.has_uninformative_start:  # The baseline and its state evolution stall too.
        statuses += (Status.stalled,)
    return FailureCriterion(baseline, predicted, mse_ratio, statuses)


def predict_reference_mse(
    scenario: Scenario, algorithm: Algorithm, iterations: int
) -> float | None:
    """Return the final MSE expected of a successful run, or None if no theory gives one.

    That is the state evolution of `algorithm` if it has one. Otherwise it is that of OAMP with the
    same denoiser, times `FailureCriterion.mse_ratio`.
    """
    if predicted := _predict_final_state(scenario, algorithm, iterations):
        return predicted[0]
    criterion = build_failure_criterion(scenario, algorithm, iterations)
    return criterion.predicted[0] * criterion.mse_ratio if criterion.predicted else None


def _predict_final_state(
    scenario: Scenario, algorithm: Algorithm, iterations: int
) -> tuple[float, float] | None:
    """Return the last MSE and v^γ of the state evolution, or None if it is unavailable."""
    if not algorithm.has_state_evolution(scenario):
        return None
    try:
        prediction = run_state_evolution(scenario, algorithm, iterations, rtol=EARLY_STOPPING_RTOL)
    except ValueError:  # A simulation can fit in memory where the state evolution does not.
        return None
    return float(prediction.mse[-1]), float(prediction.cov_gamma[-1, -1])
