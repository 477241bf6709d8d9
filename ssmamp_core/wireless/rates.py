"""Monte Carlo estimation of error rates against SNR, with a stopping rule for each SNR."""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from ssmamp_core import checks
from ssmamp_core.amp import denoisers
from ssmamp_core.amp.algorithms import Algorithm
from ssmamp_core.model.outputs import Output
from ssmamp_core.model.priors import Prior
from ssmamp_core.study.jobs import collect_result, create_progress_bar, map_jobs
from ssmamp_core.study.symbols import get_constellation
from ssmamp_core.wireless import detection
from ssmamp_core.wireless.channels import Channel, Kronecker, Multipath
from ssmamp_core.wireless.detection import Detector
from ssmamp_core.wireless.diagnostics import DetectionFailures
from ssmamp_core.wireless.link import Link
from ssmamp_core.wireless.precoders import PrecoderName, check_afdm_separation
from ssmamp_core.wireless.results import ErrorRates, FrameResult, SnrPoint

MAX_SNR_COUNT = 1000
MAX_FRAME_COUNT = 10**9
MAX_TARGET_ERRORS = 2**63 - 1
MAX_ABS_SNR_DB = 300

MIN_FRAME_COUNT = 20
"""Minimum number of frames before `target_errors` applies, so that several channels are sampled."""

INITIAL_PREDICTION_COUNT, PREDICTION_STRIDE = 32, 8
"""Number of initial frames that all get a prediction, and the stride in frames after them.

A prediction costs about half as much as a detection.
"""

FRAMES_PER_JOB = 8
"""Number of frames per executor job, enough to amortise the cost of submitting it."""


def error_rates(
    channel: Channel,
    prior: Prior,
    algorithm: Detector,
    snr_db: ArrayLike,
    *,
    precoder: PrecoderName = "none",
    output: Output | None = None,
    max_frames: int = 1000,
    target_errors: int | None = 500,
    iterations: int = 50,
    seed: int = 0,
    executor: Executor | None = None,
    progress: bool = True,
) -> ErrorRates:
    r"""Measure the bit and symbol error rates of a detector at each SNR.

    The SNR points are simulated in round-robin order. After Ctrl-C or the death of a worker, it
    warns and returns the finished frames, with ``is_complete`` False.

    Parameters
    ----------
    channel : Multipath, Kronecker or callable
        The channel model. A callable receives a `numpy.random.Generator` and returns H as an
        array, a sparse matrix or a ``LinearOperator``, whose scale is preserved.
    prior : BPSK, QPSK or QAM
        The Gray-coded symbol alphabet, which has unit power.
    algorithm : Algorithm or "lmmse"
        The detector: a built-in or custom algorithm such as ``KrylovMAMP()``, or ``"lmmse"`` for
        the unbiased LMMSE equaliser.
    snr_db : float or array_like
        The SNR points in dB, at most 1000.
    precoder : {"none", "ofdm", "otfs", "afdm", "random"}, default "none"
        The unitary transform U from symbols to samples.
    output : Output, optional
        A receiver non-linearity, such as ``Quantiser.uniform(3, power=0.5)``. It acts separately
        on the real and imaginary parts of each received sample, at the scale of H.
    max_frames : int, default 1000
        Maximum number of frames per SNR point.
    target_errors : int or None, default 500
        An SNR point stops once it has this number of bit errors and at least 20 frames. With None,
        every point runs `max_frames` frames.
    iterations : int, default 50
        Maximum number of iterations per frame. Detection stops earlier once it has converged.
    seed : int, default 0
        Random seed. Frame k has the same channel, symbols and unscaled noise for every SNR,
        `algorithm` and `precoder`.
    executor : concurrent.futures.Executor, optional
        Runs the frames in parallel. The result does not depend on it. A process pool requires a
        picklable `channel`.
    progress : bool, default True
        Whether to show a progress bar.

    Returns
    -------
    ErrorRates
        The measured rates with confidence intervals, and the rates predicted by state evolution.

    See Also
    --------
    iter_error_rates : Yield partial results during the simulation.

    Notes
    -----
    Each frame has an independent channel matrix H, and follows

    .. math::

        y = HUx + n, \qquad n \sim \mathcal{CN}(0, \sigma^2 I), \qquad
        \sigma^2 = 10^{-\mathrm{SNR}/10}.

    The noise is complex for BPSK too. The detector knows H and :math:`\sigma^2`, and decides for
    the symbol nearest to each entry of its last denoiser input :math:`r_t`.

    Examples
    --------
    QPSK in additive white Gaussian noise at 0 dB has the BER :math:`Q(1) \approx 0.159`:

    >>> import numpy as np
    >>> import ssmamp_core as ssm
    >>> rates = ssm.error_rates(lambda rng: np.eye(256), ssm.QPSK(), "lmmse", 0, progress=False)
    >>> rates.predicted_ber.round(3), rates.ber.round(2)
    (array([0.159]), array([0.16]))

    Krylov MAMP on a multipath channel:

    >>> rates = ssm.error_rates(
    ...     ssm.Multipath(samples=64), ssm.QPSK(), ssm.KrylovMAMP(), [2, 6],
    ...     precoder="random", max_frames=5, progress=False,
    ... )
    >>> rates.bits
    array([1280, 1280])
    >>> print(rates.ber[1] < rates.ber[0])
    True
    """
    partial_results = iter_error_rates(
        channel,
        prior,
        algorithm,
        snr_db,
        precoder=precoder,
        output=output,
        max_frames=max_frames,
        target_errors=target_errors,
        iterations=iterations,
        seed=seed,
        executor=executor,
    )
    empty_result = next(partial_results)
    bar = create_progress_bar(100, empty_result.name, "%", progress)
    return collect_result(
        partial_results, empty_result, lambda rates: int(100 * rates.completed_fraction), bar
    )


def iter_error_rates(
    channel: Channel,
    prior: Prior,
    algorithm: Detector,
    snr_db: ArrayLike,
    *,
    precoder: PrecoderName = "none",
    output: Output | None = None,
    max_frames: int = 1000,
    target_errors: int | None = 500,
    iterations: int = 50,
    seed: int = 0,
    executor: Executor | None = None,
) -> Generator[ErrorRates, None, None]:
    """Run `error_rates` incrementally, yielding the partial result after each job.

    A job is one frame, or up to eight with an `executor`. Closing the generator cancels the jobs
    that have not started.

    Parameters
    ----------
    channel, prior, algorithm, snr_db, precoder, output
        The link and the detector; see `error_rates`.
    max_frames, target_errors, iterations, seed, executor
        The simulation settings; see `error_rates`.

    Yields
    ------
    ErrorRates
        The frames completed so far, starting with none.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> channel = ssm.Kronecker(4, 4)
    >>> results = ssm.iter_error_rates(channel, ssm.QPSK(), "lmmse", [0, 10], max_frames=2)
    >>> [rates.frames.tolist() for rates in results]
    [[0, 0], [1, 0], [1, 1], [2, 1], [2, 2]]
    """
    _check_link_arguments(channel, prior, algorithm, output)
    snr_values_db = checks.check_array("snr_db", np.atleast_1d(snr_db))
    checks.check_integer("the number of values in snr_db", snr_values_db.size, 1, MAX_SNR_COUNT)
    for value_db in snr_values_db.tolist():
        checks.check_real("snr_db", value_db, -MAX_ABS_SNR_DB, MAX_ABS_SNR_DB)
    checks.check_choice("precoder", precoder, get_args(PrecoderName))
    if precoder == "afdm" and isinstance(channel, Multipath):
        check_afdm_separation(channel)
    checks.check_integer("max_frames", max_frames, 1, MAX_FRAME_COUNT)
    if target_errors is not None:
        checks.check_integer("target_errors", target_errors, 1, MAX_TARGET_ERRORS)
    checks.check_integer("iterations", iterations, 1, checks.MAX_ITERATIONS)
    checks.check_integer("seed", seed, 0, checks.MAX_SEED)
    if isinstance(channel, Kronecker | Multipath):  # Other channels are checked frame by frame.
        sample_count = channel.samples if isinstance(channel, Multipath) else 1
        shape = channel.receive * sample_count, channel.transmit * sample_count
        detection.check_detector_memory(algorithm, shape, iterations, output)
    run_job = partial(_run_job, Link(channel, prior, precoder, seed, output), algorithm, iterations)
    name = "LMMSE" if isinstance(algorithm, str) else algorithm.name
    points = (SnrPoint(),) * snr_values_db.size
    empty_result = ErrorRates(name, precoder, snr_values_db.copy(), points)
    stopping_rule = _StoppingRule(max_frames, target_errors)
    return _iter_partial_results(empty_result, run_job, stopping_rule, executor)


def _check_link_arguments(
    channel: Channel, prior: Prior, algorithm: Detector, output: Output | None
) -> None:
    if isinstance(channel, type) or hasattr(channel, "shape") or not callable(channel):
        raise TypeError(
            "channel must be Multipath(), Kronecker(4, 4) or a function such as "
            f"lambda rng: H, not {channel!r:.60}"
        )
    if not get_constellation(prior):
        raise TypeError(f"prior must be BPSK(), QPSK() or QAM(order), not {prior!r}")
    if output is not None:
        checks.check_instance("output", output, Output, "Quantiser.uniform(3) or Clipping(2.0)")
    if not (isinstance(algorithm, str) and algorithm == "lmmse"):
        checks.check_instance("algorithm", algorithm, Algorithm, "KrylovMAMP() or 'lmmse'")
        denoisers.check_denoiser_field(algorithm.denoiser, prior.is_complex)
        if reason := algorithm.why_unsupported(output):
            raise ValueError(reason)


@dataclass(frozen=True)
class _StoppingRule:
    max_frames: int
    target_errors: int | None

    def estimate_remaining_frames(self, point: SnrPoint) -> int:
        """Return the number of further frames that `point` needs at its current error rate."""
        frame_count, error_count = point.bit_errors.frame_count, point.bit_errors.error_count
        required_count = self.max_frames
        if self.target_errors and error_count:
            extrapolated_count = ceil(frame_count * self.target_errors / error_count)
            required_count = min(required_count, max(extrapolated_count, MIN_FRAME_COUNT))
        return max(required_count - frame_count, 0)


class _Job(NamedTuple):
    point_index: int
    snr_db: float
    frame_indices: range


def _iter_partial_results(
    rates: ErrorRates,
    run_job: Callable[[_Job], list[FrameResult]],
    stopping_rule: _StoppingRule,
    executor: Executor | None,
) -> Generator[ErrorRates, None, None]:
    """Yield `rates`, then an updated copy after each job.

    Frames are accumulated in index order, and those computed beyond `stopping_rule` are discarded.
    """
    points, job_size = list(rates.points), FRAMES_PER_JOB if executor else 1
    remaining_counts, completed_count = [stopping_rule.max_frames] * len(points), 0

    def schedule_round() -> Iterator[_Job]:
        """Yield jobs that about double each point's frame count, which limits discarded work."""
        for index, snr_db in enumerate(rates.snr_db.tolist()):
            frame_count = points[index].bit_errors.frame_count
            batch_frame_count = min(
                max(frame_count, job_size), max(remaining_counts[index], MIN_FRAME_COUNT)
            )
            end = min(frame_count + batch_frame_count, stopping_rule.max_frames)
            for start in range(frame_count, end, job_size):
                if remaining_counts[index]:
                    yield _Job(index, snr_db, range(start, min(start + job_size, end)))

    yield rates
    while any(remaining_counts):
        with closing(map_jobs(run_job, schedule_round(), executor)) as job_results:
            for (index, _, _), frame_results in job_results:
                for frame_result in frame_results:
                    if remaining_counts[index]:
                        points[index] = point = points[index].with_frame(frame_result)
                        remaining_counts[index] = stopping_rule.estimate_remaining_frames(point)
                        completed_count += 1
                fraction = completed_count / (completed_count + sum(remaining_counts))
                yield replace(rates, points=tuple(points), completed_fraction=fraction)


def _run_job(link: Link, detector: Detector, iterations: int, job: _Job) -> list[FrameResult]:
    """Return the result of each frame of `job`."""
    return [
        _simulate_frame(link, detector, iterations, job.snr_db, frame_index)
        for frame_index in job.frame_indices
    ]


def _simulate_frame(
    link: Link, detector: Detector, iterations: int, snr_db: float, frame_index: int
) -> FrameResult:
    """Transmit and detect one frame, and predict its error rates if `frame_index` is scheduled."""
    frame, symbols = link.send_frame(frame_index, snr_db), get_constellation(link.prior)
    assert symbols
    result = detection.detect_frame(frame, link.prior, detector, iterations)
    observation = result.observation
    bit_error_count, symbol_error_count = symbols.count_errors(frame.x, observation)
    failures = DetectionFailures()
    if bit_error_count and detection.has_failed(frame, result):
        with suppress(ValueError):  # The frame exceeds the equaliser's size limits.
            baseline = detection.detect_frame(frame, link.prior, "lmmse", 1)
            lmmse_error_count, _ = symbols.count_errors(frame.x, baseline.observation)
            unconverged_count = int(not result.has_converged)
            failures = DetectionFailures(1, unconverged_count, bit_error_count, lmmse_error_count)
    should_predict = (
        frame_index < INITIAL_PREDICTION_COUNT
        or frame_index % PREDICTION_STRIDE == 0
        or observation.size == 1  # A single symbol has a closed form, which is cheap.
    )
    reason = detection.get_unpredictable_reason(link, detector, frame) if should_predict else ""
    predicted_rates: Sequence[float] = ()
    if should_predict and not reason:
        variance = detection.predict_error_variance(frame, link.prior, detector, iterations)
        predicted_rates = symbols.compute_error_rates(variance)
    return FrameResult(
        bit_error_count,
        symbol_error_count,
        bit_count=observation.size * symbols.bits_per_symbol,
        symbol_count=observation.size,
        iteration_count=result.iteration_count,
        has_converged=result.has_converged,
        failures=failures,
        predicted_rates=predicted_rates,
        unpredictable_reason=reason,
    )
