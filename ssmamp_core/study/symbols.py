"""Gray-coded constellations, with hard-decision error counts and closed-form error rates."""

from functools import cache
from math import erfc, isqrt, log2, sqrt

import numpy as np

from ssmamp_core.arrays import Array, as_real
from ssmamp_core.model.priors import BPSK, QAM, Prior


class Constellation:
    """A unit-power BPSK or square QAM constellation: Gray-coded PAM on one or two real axes.

    Parameters
    ----------
    prior : BPSK or QAM
        The symbol alphabet.

    Attributes
    ----------
    bits_per_symbol : int
        Number of bits per symbol.
    """

    def __init__(self, prior: BPSK | QAM) -> None:
        self._axis_count = 2 if isinstance(prior, QAM) else 1
        self._level_count = isqrt(int(prior.order)) if isinstance(prior, QAM) else 2
        self.bits_per_symbol = self._axis_count * int(log2(self._level_count))
        # Half the distance between adjacent levels, for unit symbol power.
        self._half_spacing = sqrt(3 / (self._axis_count * (self._level_count**2 - 1)))
        gray_codes = [level ^ (level >> 1) for level in range(self._level_count)]
        self._hamming_distances = np.array(
            [[(a ^ b).bit_count() for b in gray_codes] for a in gray_codes]
        )

    def sample_symbols(self, n: int, rng: np.random.Generator) -> Array:
        """Draw `n` independent, uniformly distributed symbols from `rng`."""
        levels = rng.integers(self._level_count, size=n * self._axis_count)
        amplitudes = (2 * levels + (1 - self._level_count)) * self._half_spacing
        return amplitudes.view(complex) if self._axis_count == 2 else amplitudes

    def count_errors(self, transmitted: Array, observed: Array) -> tuple[int, int]:
        """Return the numbers of bit and symbol errors of nearest-symbol decisions on `observed`."""
        amplitudes = as_real(np.array([transmitted, observed]))
        coordinates = amplitudes / (2 * self._half_spacing) + self._level_count / 2
        levels = coordinates.clip(0, self._level_count - 1).astype(int)
        bit_errors = self._hamming_distances[tuple(levels)]
        per_symbol = bit_errors[::2] + bit_errors[1::2] if self._axis_count == 2 else bit_errors
        return int(bit_errors.sum()), int(np.count_nonzero(per_symbol))

    def compute_error_rates(self, noise_variance: float) -> tuple[float, float]:
        """Return the BER and SER in additive white Gaussian noise of `noise_variance`."""
        axis_count, level_count = self._axis_count, self._level_count
        scaled_distance = self._half_spacing * sqrt(axis_count / (2 * noise_variance))
        tails = [erfc((2 * k + 1) * scaled_distance) / 2 for k in range(level_count - 1)]
        # Noise moves level i past the k-th decision boundary above it with probability tails[k],
        # which changes its bit errors by increments[i, i + k]. The downward case is symmetric.
        increments = np.diff(self._hamming_distances)
        upward_errors = sum(tail * increments.trace(k) for k, tail in enumerate(tails))
        bit_errors_per_axis = 2 * upward_errors / level_count
        axis_error_rate = 2 * tails[0] * (1 - 1 / level_count)
        ser = axis_error_rate * (2 - axis_error_rate) if axis_count == 2 else axis_error_rate
        return float(bit_errors_per_axis) * axis_count / self.bits_per_symbol, ser


@cache
def _get_cached_constellation(prior: BPSK | QAM) -> Constellation:
    return Constellation(prior)


def get_constellation(prior: Prior) -> Constellation | None:
    """Return the constellation of `prior`, or None if it is not BPSK, QPSK or QAM."""
    return _get_cached_constellation(prior) if isinstance(prior, BPSK | QAM) else None
