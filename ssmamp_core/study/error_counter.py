"""Error counts accumulated over frames, with the error rate and its 95 % confidence interval."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

NORMAL_QUANTILE = 1.96
"""The 97.5 % quantile of the standard normal distribution, for a two-sided 95 % interval."""


@dataclass(frozen=True)
class ErrorCounter:
    """Immutable error statistics of independent frames. Errors within a frame may be correlated.

    Attributes
    ----------
    frame_count, trial_count, error_count : int
        Total numbers of frames, of transmitted bits or symbols, and of errors.
    error_square_sum : int
        Sum over the frames of the squared number of errors.
    max_frame_errors : int
        Largest number of errors in one frame.
    """

    frame_count: int = 0
    trial_count: int = 0
    error_count: int = 0
    error_square_sum: int = 0
    max_frame_errors: int = 0

    def with_frame(self, error_count: int, trial_count: int) -> "ErrorCounter":
        """Return a copy that includes a frame with `error_count` errors in `trial_count` trials."""
        return ErrorCounter(
            self.frame_count + 1,
            self.trial_count + trial_count,
            self.error_count + error_count,
            self.error_square_sum + error_count**2,
            max(self.max_frame_errors, error_count),
        )

    @property
    def rate(self) -> float:
        """Errors per trial, or NaN if there are no trials."""
        return self.error_count / self.trial_count if self.trial_count else np.nan

    @property
    def standard_error(self) -> float:
        """Standard error of `rate` from the between-frame variance, at least the binomial one."""
        frame_count, error_count = self.frame_count, self.error_count
        if frame_count < 2:
            return np.nan
        count_variance = (frame_count * self.error_square_sum - error_count**2) / (frame_count - 1)
        return sqrt(max(count_variance, error_count * (1 - self.rate))) / self.trial_count

    @property
    def confidence_interval(self) -> tuple[float, float]:
        """95 % confidence interval of `rate`, from moment-matched gamma distributions.

        A rare, large error burst may not have been sampled yet, so the upper limit adds one of the
        largest size observed. Without errors the burst size is unknown, and it adds one error.
        """
        error_count, trial_count = self.error_count, self.trial_count
        if self.frame_count and not error_count:
            return 0.0, min(_approximate_gamma_quantile(1, 1, NORMAL_QUANTILE) / trial_count, 1)
        if self.frame_count < 2:
            return 0.0, 1.0
        variance = (self.standard_error * trial_count) ** 2
        z_score = _approximate_t_quantile(self.frame_count - 1)
        burst = max(self.max_frame_errors - error_count / self.frame_count, 1)
        lower = _approximate_gamma_quantile(error_count, variance, -z_score)
        upper = _approximate_gamma_quantile(error_count + burst, variance + burst**2, z_score)
        return lower / trial_count, min(upper / trial_count, 1)


def _approximate_t_quantile(dof: int) -> float:
    """Return the 97.5 % quantile of Student's t with `dof` degrees of freedom, to within 6 %."""
    return NORMAL_QUANTILE + 2.37 / dof + 2.8 / dof**2 + 5.5 / dof**3


def _approximate_gamma_quantile(mean: float, variance: float, z_score: float) -> float:
    """Return the Wilson-Hilferty gamma quantile that corresponds to the normal `z_score`."""
    cube_root_std = sqrt(variance) / (3 * mean)
    return mean * max(1 - cube_root_std**2 + z_score * cube_root_std, 0) ** 3
