"""Fading channel models. Each is a callable that draws a matrix H from a random generator."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, lru_cache
from math import isqrt, sqrt
from typing import Any

import numpy as np

from ssmamp_core import checks
from ssmamp_core.arrays import Array, mean_square, sample_gaussian
from ssmamp_core.wireless.banded import BLOCK_SIZE, Banded

Channel = Callable[[np.random.Generator], Any]

MAX_ANTENNA_COUNT = 4096
MAX_SAMPLE_COUNT = 2**20
MAX_PATH_COUNT = 256

PULSE_HALF_WIDTH = 3
"""Number of samples on each side of its peak at which the raised-cosine pulse is truncated."""


@dataclass(frozen=True)
class Kronecker:
    r"""Flat Rayleigh-fading MIMO channel with Kronecker correlation.

    A frame carries one symbol per transmit antenna, and has an independent channel matrix.

    Parameters
    ----------
    receive, transmit : int
        Numbers of receive and transmit antennas, M and N, from 1 to 4096.
    correlation : float, default 0
        Correlation coefficient :math:`\rho` of adjacent antennas at both ends, from 0 to 1.

    See Also
    --------
    Multipath : A doubly selective channel.
    error_rates : Measure error rates on a channel.

    Notes
    -----
    The channel matrix is

    .. math::

        H = R_M^{1/2} G R_N^{1/2}, \qquad R_{ij} = \rho^{|i - j|},

    where G has IID complex Gaussian entries of variance 1/M. The columns of H therefore have an
    expected squared norm of 1.

    Examples
    --------
    >>> import numpy as np
    >>> import ssmamp_core as ssm
    >>> channel = ssm.Kronecker(receive=8, transmit=4, correlation=0.5)
    >>> channel(np.random.default_rng(0)).shape
    (8, 4)
    """

    receive: int
    transmit: int
    correlation: float = 0.0

    def __post_init__(self) -> None:
        _check_antennas(self)

    def __call__(self, rng: np.random.Generator) -> Array:
        """Draw one channel matrix.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        ndarray of shape (receive, transmit)
            The complex matrix H.
        """
        return _draw_fading_gains(self, (), rng) / sqrt(self.receive)


@dataclass(frozen=True)
class Multipath:
    r"""Doubly selective MIMO channel: multipath Rayleigh fading with delays and Doppler shifts.

    The defaults are those of Liu, Chi and Huang, "Random Modulation" (ISIT 2025).

    Parameters
    ----------
    receive, transmit : int, default 2
        Numbers of receive and transmit antennas, from 1 to 4096.
    correlation : float, default 0.3
        Correlation coefficient of adjacent antennas, from 0 to 1. Each path fades as an
        independent `Kronecker` channel.
    samples : int, default 1024
        Number of samples per antenna in a frame, so that N is ``samples * transmit``.
    sampling_rate : float, default 480e3
        Sampling rate in Hz.
    delays : sequence of float, default (0, 0.3e-6, 0.67e-6, 0.95e-6, 1.5e-6)
        Delay of each path in seconds, for at most 256 paths.
    powers : sequence of float, optional
        Power delay profile: the relative mean power of each path, on a linear scale. By default
        the powers are equal.
    doppler : float, default 555.6
        Maximum Doppler shift in Hz, at most half of `sampling_rate`. Each path of each antenna
        pair is shifted by this times the cosine of a uniformly random angle.
    roll_off : float, default 0.4
        Roll-off factor of the raised-cosine pulse, from 0 to 1.

    See Also
    --------
    Kronecker : A flat-fading channel.
    error_rates : Measure error rates on a channel.

    Notes
    -----
    For one antenna pair, tap l of the impulse response at sample n is proportional to

    .. math::

        \sum_p g_p \, e^{2 \pi i \nu_p (n - l) / f_s} \, \operatorname{rc}(l - 3 - \tau_p f_s),

    where path p has the gain :math:`g_p`, the Doppler shift :math:`\nu_p` and the delay
    :math:`\tau_p`, :math:`f_s` is the sampling rate, and rc is the raised-cosine pulse. The taps
    extend about three samples beyond the range of the delays on each side. The convolution is
    cyclic, as with a cyclic prefix, and each draw is normalised to
    :math:`\operatorname{tr}(H^\mathrm{H} H) = N`.

    Examples
    --------
    >>> import numpy as np
    >>> import ssmamp_core as ssm
    >>> channel = ssm.Multipath(receive=3, transmit=2, samples=16)
    >>> H = channel(np.random.default_rng(0)).toarray()
    >>> H.shape
    (48, 32)
    >>> print(f"{np.linalg.norm(H) ** 2:.1f}")
    32.0
    """

    receive: int = 2
    transmit: int = 2
    correlation: float = 0.3
    _: KW_ONLY
    samples: int = 1024
    sampling_rate: float = 480e3
    delays: Sequence[float] = (0, 0.3e-6, 0.67e-6, 0.95e-6, 1.5e-6)
    powers: Sequence[float] | None = None
    doppler: float = 555.6
    roll_off: float = 0.4

    def __post_init__(self) -> None:
        _check_antennas(self)
        checks.check_integer("samples", self.samples, 8, MAX_SAMPLE_COUNT)
        checks.check_real("sampling_rate", self.sampling_rate, 1e-3, 1e15)
        checks.check_real("doppler", self.doppler, 0, self.sampling_rate / 2)
        checks.check_real("roll_off", self.roll_off, 0, 1)
        delays = checks.check_array("delays", self.delays, signed=False)
        checks.check_integer("the number of delays", delays.size, 1, MAX_PATH_COUNT)
        object.__setattr__(self, "delays", tuple(delays.tolist()))
        if self.powers is not None:
            powers = checks.check_array("powers", self.powers, signed=False)
            if powers.size != delays.size or not powers.any():
                raise ValueError(
                    f"powers must contain a value for each of the {delays.size} delays, "
                    f"not all zero, got powers={self.powers!r}"
                )
            object.__setattr__(self, "powers", tuple(powers.tolist()))
        if self.tap_count > self.samples:
            raise ValueError(
                f"delays of up to {max(self.delays):g} (in seconds) require {self.tap_count} taps "
                f"at sampling_rate={self.sampling_rate:g}, which exceeds samples={self.samples}"
            )
        entries_per_sample = 5 * (self.tap_count + BLOCK_SIZE) + delays.size
        checks.check_memory(
            f"Multipath({self.receive}, {self.transmit}, samples={self.samples})",
            16 * self.samples * self.receive * self.transmit * entries_per_sample,
            "reduce samples, receive, transmit or delays",
        )

    def __call__(self, rng: np.random.Generator) -> Banded:
        """Draw one channel matrix.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        Banded
            H as a matrix-free operator of shape ``(samples * receive, samples * transmit)``, with
            the methods ``forward(x)``, ``adjoint(u)`` and ``toarray()``. In its vectors, the
            antenna index varies fastest.
        """
        gains = np.moveaxis(_draw_fading_gains(self, (len(self.delays),), rng), 0, -1)
        doppler_shifts = self.doppler * np.cos(rng.uniform(0, 2 * np.pi, gains.shape))
        phase_step = 2j * np.pi * doppler_shifts[..., None] / self.sampling_rate
        lags = np.arange(self.tap_count)
        weights = gains[..., None] * self._pulse_amplitudes * np.exp(-phase_step * lags)
        # exp(phase_step · n) factors into a coarse and a fine table, each of √samples exponentials.
        indices = np.arange(isqrt(self.samples - 1) + 1)
        coarse, fine = np.exp(phase_step * indices.size * indices), np.exp(phase_step * indices)
        phases = (coarse[..., None] * fine[..., None, :]).reshape(*gains.shape, -1)
        taps = phases[..., : self.samples].swapaxes(2, 3) @ weights
        taps *= 1 / sqrt(mean_square(taps) * self.receive * self.tap_count)
        return Banded(taps.transpose(2, 0, 3, 1))

    @property
    def tap_count(self) -> int:
        """Length of the impulse response in samples, including the tails of the pulse."""
        return 2 * PULSE_HALF_WIDTH + 1 + int(max(self.delays) * self.sampling_rate)

    @cached_property
    def _pulse_amplitudes(self) -> Array:
        """The amplitude of each path at each tap, with shape (paths, taps)."""
        peak_times = PULSE_HALF_WIDTH + np.array(self.delays)[:, None] * self.sampling_rate
        time = np.arange(self.tap_count) - peak_times
        # (4/π) cos(πβt)/(1 − 4β²t²), in a form without the removable singularity.
        taper = np.sinc(self.roll_off * time + 0.5) + np.sinc(self.roll_off * time - 0.5)
        powers = np.array(self.powers or [1.0])[:, None]
        return np.asarray(np.sqrt(powers / powers.max()) * np.sinc(time) * taper * np.pi / 4)


def _check_antennas(channel: Kronecker | Multipath) -> None:
    checks.check_integer("receive", channel.receive, 1, MAX_ANTENNA_COUNT)
    checks.check_integer("transmit", channel.transmit, 1, MAX_ANTENNA_COUNT)
    checks.check_real("correlation", channel.correlation, 0, 1)


def _draw_fading_gains(
    channel: Kronecker | Multipath, batch_shape: tuple[int, ...], rng: np.random.Generator
) -> Array:
    """Draw a matrix R^½ G R^½ with unit-variance entries for each index of `batch_shape`."""
    gains = sample_gaussian((*batch_shape, channel.receive, channel.transmit), True, rng)
    if not channel.correlation:
        return gains
    receive_sqrt, transmit_sqrt = (
        _compute_correlation_sqrt(size, channel.correlation) for size in gains.shape[-2:]
    )
    return np.asarray(receive_sqrt @ gains @ transmit_sqrt)


@lru_cache(maxsize=2)
def _compute_correlation_sqrt(size: int, correlation: float) -> Array:
    """Return the symmetric square root of the exponential correlation matrix of order `size`."""
    index = np.arange(size)
    eigenvalues, eigenvectors = np.linalg.eigh(float(correlation) ** abs(index - index[:, None]))
    return np.asarray(eigenvectors * np.sqrt(np.maximum(eigenvalues, 0)) @ eigenvectors.T)
