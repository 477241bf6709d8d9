"""The result of `error_rates`, and the per-frame and per-SNR statistics that it aggregates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ssmamp_core.arrays import Array
from ssmamp_core.study.error_counter import ErrorCounter
from ssmamp_core.wireless.diagnostics import DetectionFailures, explain_excess_errors


class FrameResult(NamedTuple):
    """The error counts, convergence status and prediction of one frame."""

    bit_error_count: int
    symbol_error_count: int
    bit_count: int
    symbol_count: int
    iteration_count: int
    has_converged: bool
    failures: DetectionFailures
    predicted_rates: Sequence[float]  # (BER, SER), or empty if the frame has no prediction
    unpredictable_reason: str


@dataclass(frozen=True)
class SnrPoint:
    """Statistics accumulated over the frames at one SNR."""

    bit_errors: ErrorCounter = field(default_factory=ErrorCounter)
    symbol_errors: ErrorCounter = field(default_factory=ErrorCounter)
    iteration_count: int = 0
    unconverged_count: int = 0
    failures: DetectionFailures = field(default_factory=DetectionFailures)
    prediction_count: int = 0
    predicted_rate_sums: tuple[float, float] = (0, 0)
    unpredictable_reason: str = ""

    def with_frame(self, frame: FrameResult) -> "SnrPoint":
        """Return a copy that includes `frame`."""
        ber, ser = frame.predicted_rates or (0, 0)
        return SnrPoint(
            self.bit_errors.with_frame(frame.bit_error_count, frame.bit_count),
            self.symbol_errors.with_frame(frame.symbol_error_count, frame.symbol_count),
            self.iteration_count + frame.iteration_count,
            self.unconverged_count + (not frame.has_converged),
            self.failures.merge(frame.failures),
            self.prediction_count + bool(frame.predicted_rates),
            (self.predicted_rate_sums[0] + ber, self.predicted_rate_sums[1] + ser),
            self.unpredictable_reason or frame.unpredictable_reason,
        )

    @property
    def predicted_rates(self) -> tuple[float, float]:
        """Mean predicted BER and SER, or NaN if state evolution does not apply to some frame."""
        if self.unpredictable_reason or not self.prediction_count:
            return np.nan, np.nan
        ber_sum, ser_sum = self.predicted_rate_sums
        return ber_sum / self.prediction_count, ser_sum / self.prediction_count


def _make_array_property(get_value: Callable[[SnrPoint], object]) -> property:
    """Return a property that collects ``get_value(point)`` over the SNR points into an array."""
    return property(lambda rates: np.array([get_value(point) for point in rates.points]))


@dataclass(frozen=True, eq=False, repr=False)
class ErrorRates:
    """Error rates at K values of the SNR, as returned by `error_rates`. It prints as a table.

    Attributes
    ----------
    name : str
        Name of the detector.
    precoder : str
        Name of the precoder.
    snr_db : ndarray of shape (K,)
        The SNR points in dB.
    points : tuple
        The accumulated counts at each SNR, from which the arrays are computed.
    completed_fraction : float
        Estimated fraction of the required frames that have been simulated.
    message : str
        The cause if `error_rates` was interrupted, and otherwise empty.
    ber, ser : ndarray of shape (K,)
        Measured bit and symbol error rates. They are NaN where no frame has been simulated.
    ber_interval, ser_interval : ndarray of shape (K, 2)
        Their 95 % confidence intervals, which account for error bursts within a frame. Where no
        error was observed, report the upper limit.
    standard_error : ndarray of shape (K,)
        Standard error of `ber`, from the variance between frames.
    predicted_ber, predicted_ser : ndarray of shape (K,)
        State-evolution predictions, averaged over the channels of the first 32 frames and of every
        eighth frame after them. They are NaN where state evolution does not apply; see
        `why_unpredictable`.
    frames, bits, errors : ndarray of int, shape (K,)
        Numbers of frames, of transmitted bits and of bit errors.
    iterations : ndarray of shape (K,)
        Mean number of iterations per frame.
    unsettled : ndarray of int, shape (K,)
        Number of unconverged frames, which diverged or reached the iteration limit. Their errors
        are included in the rates.
    """

    name: str
    precoder: str
    snr_db: Array
    points: tuple[SnrPoint, ...]
    completed_fraction: float = 0.0
    message: str = ""

    ber = _make_array_property(lambda point: point.bit_errors.rate)
    ser = _make_array_property(lambda point: point.symbol_errors.rate)
    ber_interval = _make_array_property(lambda point: point.bit_errors.confidence_interval)
    ser_interval = _make_array_property(lambda point: point.symbol_errors.confidence_interval)
    standard_error = _make_array_property(lambda point: point.bit_errors.standard_error)
    predicted_ber = _make_array_property(lambda point: point.predicted_rates[0])
    predicted_ser = _make_array_property(lambda point: point.predicted_rates[1])
    frames = _make_array_property(lambda point: point.bit_errors.frame_count)
    bits = _make_array_property(lambda point: point.bit_errors.trial_count)
    errors = _make_array_property(lambda point: point.bit_errors.error_count)
    iterations = _make_array_property(
        lambda point: point.iteration_count / max(point.bit_errors.frame_count, 1)
    )
    unsettled = _make_array_property(lambda point: point.unconverged_count)

    @property
    def is_complete(self) -> bool:
        """Whether every SNR point has met its stopping rule."""
        return self.completed_fraction == 1

    @property
    def why_unpredictable(self) -> str:
        """The reason why state evolution does not apply, or an empty string if it does."""
        return max(point.unpredictable_reason for point in self.points)

    @property
    def why_degraded(self) -> str:
        """The cause at each SNR whose BER is over 10 times the predicted one or LMMSE's, or ""."""
        explanations = (
            explain_excess_errors(
                snr_db, point.bit_errors, point.predicted_rates[0], point.failures
            )
            for snr_db, point in zip(self.snr_db, self.points, strict=True)
        )
        return "\n".join(filter(None, explanations))

    def __repr__(self) -> str:
        state = "" if self.is_complete else ", not finished"
        lines = [
            f"{self.name}, precoder {self.precoder!r}{state}",
            "SNR, dB        BER     95 % interval    predicted   frames    errors  unsettled",
            *map(_format_row, self.snr_db, self.points),
            self.why_unpredictable,
            self.why_degraded,
            self.message,
        ]
        return "\n".join(filter(None, lines))


def _format_row(snr_db: float, point: SnrPoint) -> str:
    """Return the table row of `point`. Without errors, it shows the upper limit of the BER."""
    counter, (lower, upper) = point.bit_errors, point.bit_errors.confidence_interval
    bound = f"< {upper:.1e}" if counter.frame_count else "-"
    rate = f"{counter.rate:.2e}" if counter.error_count else bound
    predicted = f"{point.predicted_rates[0]:.2e}".replace("nan", "-")
    counts = f"{counter.frame_count:8} {counter.error_count:9} {point.unconverged_count:10}"
    return f"{snr_db:7g} {rate:>10}  {lower:.1e} … {upper:.1e} {predicted:>11} {counts}"
