"""The explanation of an error rate far above the predicted one, or above LMMSE's."""

from typing import NamedTuple

from ssmamp_core.study.error_counter import ErrorCounter

EXCESS_RATIO = 10
"""Ratio of the measured BER to the predicted BER, or to LMMSE's, above which it is explained."""

MIN_ERROR_COUNT = 10
"""Minimum number of bit errors for an explanation. Fewer do not establish `EXCESS_RATIO`."""


class DetectionFailures(NamedTuple):
    """Totals over the frames that have bit errors and an estimate that does not fit y."""

    frame_count: int = 0
    unconverged_count: int = 0
    bit_error_count: int = 0
    lmmse_bit_error_count: int = 0

    def merge(self, other: "DetectionFailures") -> "DetectionFailures":
        """Return the totals over the frames of both."""
        return DetectionFailures(*map(sum, zip(self, other, strict=True)))


def explain_excess_errors(
    snr_db: float, bit_errors: ErrorCounter, predicted_ber: float, failures: DetectionFailures
) -> str:
    """Return why the BER at `snr_db` is far above a reference, or an empty string if it is not."""
    error_count = bit_errors.error_count
    is_failure_dominated = 2 * failures.bit_error_count > error_count
    exceeds_prediction = bit_errors.rate > EXCESS_RATIO * predicted_ber
    exceeds_lmmse = (
        is_failure_dominated and error_count > EXCESS_RATIO * failures.lmmse_bit_error_count
    )
    if error_count < MIN_ERROR_COUNT or not (exceeds_prediction or exceeds_lmmse):
        return ""
    sentences = [f"At {snr_db:g} dB:"]
    if exceeds_prediction:
        sentences.append(f"The BER is over {EXCESS_RATIO} times the predicted one.")
    if is_failure_dominated:
        sentences.append(
            f"Detection failed on {failures.frame_count} of {bit_errors.frame_count} frames, with "
            f"{failures.bit_error_count} of the {error_count} bit errors; LMMSE makes "
            f"{failures.lmmse_bit_error_count} on those frames."
        )
    if is_failure_dominated and 2 * failures.unconverged_count > failures.frame_count:
        sentences.append(
            f"{failures.unconverged_count} of them diverged or reached the iteration limit: "
            "more iterations or another detector may help."
        )
    sentences.append(
        "The detector's variance estimates and its state evolution assume a large, right-unitarily "
        "invariant matrix, so short frames and structured channels can end on a wrong estimate."
    )
    return " ".join(sentences)
