"""Detection of one frame, and the state-evolution prediction of its error variance."""

from collections import deque
from dataclasses import dataclass
from math import sqrt
from typing import Literal, NamedTuple

import numpy as np

from ssmamp_core import checks
from ssmamp_core.amp.algorithms import OAMP, Algorithm
from ssmamp_core.amp.compose import build_run_pipeline
from ssmamp_core.amp.loop import iterate
from ssmamp_core.amp.onsager import AMP, UTAMP
from ssmamp_core.arrays import Array, as_real, mean_square, to_db
from ssmamp_core.model.outputs import Output
from ssmamp_core.model.priors import QAM, Prior
from ssmamp_core.model.scenario import DELTA_RANGE, SNR_RANGE_DB, Scenario
from ssmamp_core.model.spectra import MarchenkoPastur, Spectrum
from ssmamp_core.quadrature.spectral import Quadrature
from ssmamp_core.study.prediction import run_state_evolution
from ssmamp_core.study.results import DIVERGENCE_RATIO
from ssmamp_core.study.simulation import SCRATCH_VECTOR_COUNT
from ssmamp_core.wireless.channels import Kronecker
from ssmamp_core.wireless.link import Frame, Link
from ssmamp_core.wireless.lmmse import equalise_frame

Detector = Algorithm | Literal["lmmse"]

STEP_RTOL = 3e-3
"""Convergence tolerance, relative to v^γ, on the mean squared step of r_t and on the range of v^γ
over the last three iterations."""

POSTERIOR_VARIANCE_ATOL = 1e-6
"""Sum of the symbols' posterior variances below which an estimate that fits y is final."""

RESIDUAL_Z_THRESHOLD = 3
"""Excess of the residual power over σ², in standard deviations, up to which an estimate fits y."""

EARLY_STOPPING_RTOL = 0.05
"""Relative tolerance on v^γ for stopping a state evolution early.

The linear extrapolation in the stopping rule is conservative: the actual error is about 0.1 %.
"""

MIN_PREDICTABLE_SYMBOL_COUNT = 64
"""Minimum frame length for a prediction. Finite-size fluctuations dominate in shorter frames."""

QUADRATURE_NODE_COUNT = 24
"""Number of nodes for a matrix-free spectrum. More do not change predictions on `Multipath()`."""


class Detection(NamedTuple):
    """The result of detecting one frame. `observation` is x plus noise, before hard decisions.

    `estimate` is the denoiser's output for that observation. The LMMSE equaliser has none.
    """

    observation: Array
    estimate: Array | None
    iteration_count: int
    has_converged: bool


def check_detector_memory(
    detector: Detector, shape: tuple[int, int], iterations: int, output: Output | None
) -> None:
    """Raise ValueError if `detector` would exceed the memory limit on a channel of `shape`."""
    if isinstance(detector, str):  # The equaliser checks its own, which depends on the bandwidth.
        return
    m, n = shape
    # Each iteration stores x̃_t and its residual, r̃_t if that is damped, and the output stage's.
    entry_count = n + m + n * (detector.get_damping_length("mle") != 1) + (n + 4 * m) * bool(output)
    checks.check_memory(
        f"{detector.name} with iterations={iterations} on frames of {n} symbols",
        16 * (iterations * entry_count + SCRATCH_VECTOR_COUNT * (n + m)),
        "reduce iterations, or use shorter frames",
    )


def detect_frame(frame: Frame, prior: Prior, detector: Detector, iterations: int) -> Detection:
    """Run `detector` on `frame` until it converges, diverges or reaches `iterations`."""
    if isinstance(detector, str):
        needs_gains = isinstance(prior, QAM) and prior.order > 4
        return Detection(equalise_frame(frame, needs_gains), None, 1, True)
    m, n = frame.data.operator.shape  # For real symbols, two rows are one complex sample.
    check_detector_memory(
        detector, (m if prior.is_complex else m // 2, n), iterations, frame.output
    )
    pipeline = build_run_pipeline(
        detector, frame.data, prior, frame.noise_variance, iterations, frame.output
    )
    observation = estimate = np.zeros_like(frame.x)
    variances: deque[float] = deque(maxlen=3)
    iteration = 0
    for iteration, state in enumerate(iterate(pipeline, iterations), start=1):
        assert state.estimate is not None
        if not mean_square(state.r.vector) < DIVERGENCE_RATIO**2 * max(frame.noise_variance, 1):
            break
        previous_observation, observation, estimate = observation, state.r.vector, state.estimate
        variances.append(state.r.variance)
        # Test r_t, because a saturated denoiser's estimate stands still while r_t improves.
        tolerance = STEP_RTOL * state.r.variance
        is_stationary = (
            len(variances) == variances.maxlen
            and max(variances) - min(variances) <= tolerance
            and mean_square(observation - previous_observation) <= tolerance
        )
        # The posterior variances are too low where state evolution does not hold, so verify them.
        is_confident = (
            detector.denoiser is None and state.mse * observation.size < POSTERIOR_VARIANCE_ATOL
        )
        if is_stationary or (is_confident and not frame.output and fits_frame(frame, estimate)):
            return Detection(observation, estimate, iteration, True)
    return Detection(observation, estimate, iteration, False)


def fits_frame(frame: Frame, estimate: Array) -> bool:
    """Return whether y − A·`estimate` is at the noise level. The output channel must be linear."""
    residual = as_real(frame.data.y - frame.data.operator.forward(estimate))
    noise_energy = frame.data.y.size * frame.noise_variance
    margin = RESIDUAL_Z_THRESHOLD * sqrt(2 / residual.size)
    return bool(residual @ residual <= noise_energy * (1 + margin))


def has_failed(frame: Frame, detection: Detection) -> bool:
    """Return whether an iterative detector did not fit y, or with an output, did not converge."""
    if detection.estimate is None:
        return False
    return not (detection.has_converged if frame.output else fits_frame(frame, detection.estimate))


def is_orthogonal_channel(frame: Frame) -> bool:
    """Return whether `frame` is interference-free: AᴴA is a multiple of I and the output linear."""
    rule = frame.data.operator.compute_quadrature(2)
    has_full_rank = abs((rule.weights / rule.nodes).sum() - 1) < 1e-9
    return bool(not frame.output and has_full_rank and np.ptp(rule.nodes) < 1e-9 * rule.centre)


def get_unpredictable_reason(link: Link, detector: Detector, frame: Frame) -> str:
    """Return why state evolution does not apply to `frame`, or an empty string if it does."""
    is_long_frame = frame.x.size >= MIN_PREDICTABLE_SYMBOL_COUNT
    if isinstance(detector, UTAMP):
        return "UTAMP has no exact state evolution."
    is_plain_amp = isinstance(detector, AMP) and not detector.is_orthogonal
    if is_plain_amp and not (_is_iid_channel(link) and is_long_frame):
        return "AMP has a state evolution only for large IID matrices, such as Kronecker(256, 256)."
    if frame.output and not _is_iid_channel(link):
        return (
            "With a non-linear output, state evolution requires a channel that is also "
            "left-unitarily invariant, such as Kronecker(256, 64). No precoder provides that."
        )
    if is_orthogonal_channel(frame):
        return ""
    if not (link.precoder == "random" or _is_iid_channel(link)):
        return (
            "State evolution requires a right-unitarily invariant matrix, which this channel is "
            f"not known to give with precoder={link.precoder!r}. Use precoder='random'."
        )
    if not is_long_frame:
        return (
            "State evolution is a large-system limit, and requires at least "
            f"{MIN_PREDICTABLE_SYMBOL_COUNT} symbols per frame, got {frame.x.size}."
        )
    if not DELTA_RANGE[0] <= (delta := frame.data.operator.delta) <= DELTA_RANGE[1]:
        return (
            f"State evolution requires M/N from {DELTA_RANGE[0]} to {DELTA_RANGE[1]}, "
            f"got {delta:g}."
        )
    if isinstance(detector, str):
        return ""
    return detector.why_unpredictable(Scenario(MarchenkoPastur(), 1, 0, link.prior))


def _is_iid_channel(link: Link) -> bool:
    return isinstance(link.channel, Kronecker) and not link.channel.correlation


def predict_error_variance(
    frame: Frame, prior: Prior, detector: Detector, iterations: int
) -> float:
    """Return the error variance of `Detection.observation`, by state evolution on `frame`."""
    if is_orthogonal_channel(frame):
        return frame.noise_variance
    if isinstance(detector, str):
        detector, iterations = OAMP(), 1
    operator = frame.data.operator
    snr_db = float(np.clip(-to_db(frame.noise_variance), *SNR_RANGE_DB))
    spectrum = _EmpiricalSpectrum(operator.compute_quadrature(QUADRATURE_NODE_COUNT))
    scenario = Scenario(spectrum, operator.delta, snr_db, prior, frame.output)
    prediction = run_state_evolution(scenario, detector, iterations, rtol=EARLY_STOPPING_RTOL)
    return float(prediction.cov_gamma[-1, -1])


@dataclass(frozen=True)
class _EmpiricalSpectrum(Spectrum):
    """The eigenvalue distribution of one frame's matrix. It supports state evolution only."""

    rule: Quadrature

    def _discretise_density(self, delta: float, size: int) -> tuple[Array, Array, float, float]:
        nodes, masses = self.rule.nodes, self.rule.weights / self.rule.nodes
        mass_at_zero = min(delta, 1) - masses.sum()
        if mass_at_zero > 1e-9:
            nodes, masses = np.append(nodes, 0), np.append(masses, mass_at_zero)
        return nodes, masses, nodes.min(), nodes.max()

    def _compute_eigenvalues(self, delta: float, count: int) -> Array:
        raise NotImplementedError("cannot draw an instance from an empirical spectrum")
