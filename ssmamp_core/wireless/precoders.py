"""Unitary precoders U from symbols to samples. Each acts along the last axis of an array."""

from functools import lru_cache
from math import ceil, isqrt
from typing import Literal

import numpy as np

from ssmamp_core import routines
from ssmamp_core.arrays import Array
from ssmamp_core.wireless.channels import Channel, Multipath

PrecoderName = Literal["none", "ofdm", "otfs", "afdm", "random"]

AFDM_C2 = 1e-5
"""The published rate c₂ of the chirp that AFDM applies before the DFT. Any small value works."""


class Precoder:
    """The identity precoder, and the base class of the others."""

    _dft_size = 1

    def forward(self, symbols: Array) -> Array:
        """Return U times `symbols`."""
        return symbols

    def adjoint(self, samples: Array) -> Array:
        """Return Uᴴ times `samples`."""
        return samples

    def compute_diagonal(self, size: int, rows: Array, columns: Array, values: Array) -> Array:
        """Return Re diag(Uᴴ C U), where C has order `size` and ``C[rows, columns] = values``.

        Entries with an index equal to `size` are padding, and are ignored. U is an inverse DFT
        across blocks, followed by a permutation and phase factors. With those two undone, the
        result is a DFT of the sums along the diagonals of C.
        """
        indices, phases = (np.append(array, 0) for array in self._get_permutation_and_phases(size))
        block_size = size // self._dft_size
        blocks, offsets = np.divmod(indices, block_size)
        lags = (blocks[columns] - blocks[rows]) % self._dft_size
        terms = phases[rows].conj() * phases[columns] * (offsets[rows] == offsets[columns]) * values
        lag_sums = np.zeros(size, dtype=complex)
        np.add.at(lag_sums, (lags * block_size + offsets[rows]).ravel(), terms.ravel())
        return np.fft.ifft(lag_sums.reshape(self._dft_size, -1), axis=0).real.ravel()

    def _get_permutation_and_phases(self, size: int) -> tuple[Array, Array]:
        """Return the index of the DFT output, and the phase factor, for each of `size` samples."""
        return np.arange(size), np.ones(size)


class _FourierPrecoder(Precoder):
    """OFDM and OTFS: an inverse DFT across `dft_size` equal blocks of the vector."""

    def __init__(self, dft_size: int) -> None:
        self._dft_size = dft_size

    def forward(self, symbols: Array) -> Array:
        blocks = self._split_blocks(symbols)
        return np.fft.ifft(blocks, axis=-2, norm="ortho").reshape(symbols.shape)

    def adjoint(self, samples: Array) -> Array:
        blocks = self._split_blocks(samples)
        return np.fft.fft(blocks, axis=-2, norm="ortho").reshape(samples.shape)

    def _split_blocks(self, values: Array) -> Array:
        return values.reshape(*values.shape[:-1], self._dft_size, -1)


class _AfdmPrecoder(_FourierPrecoder):
    """AFDM. The chirp rate c₁ separates the channel's taps by `tap_spacing` subcarriers."""

    def __init__(self, sample_count: int, antenna_count: int, tap_spacing: int) -> None:
        super().__init__(sample_count)
        c1 = tap_spacing / (2 * sample_count)
        squared_indices = np.arange(sample_count).repeat(antenna_count) ** 2
        self._pre_chirp, self._post_chirp = (
            np.exp(2j * np.pi * chirp_rate * squared_indices) for chirp_rate in (AFDM_C2, c1)
        )

    def forward(self, symbols: Array) -> Array:
        return np.asarray(self._post_chirp * super().forward(self._pre_chirp * symbols))

    def adjoint(self, samples: Array) -> Array:
        return np.asarray(
            self._pre_chirp.conj() * super().adjoint(self._post_chirp.conj() * samples)
        )

    def _get_permutation_and_phases(self, size: int) -> tuple[Array, Array]:
        return np.arange(size), self._post_chirp


class _RandomPrecoder(Precoder):
    """One inverse DFT over all antennas, followed by a random permutation and random signs.

    The DFT's first column is constant, and so invariant under permutation. Without the signs, the
    first symbol would occupy a single channel frequency, whose deep fades cause an error floor.
    """

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self._dft_size, self._permutation = size, rng.permutation(size)
        self._inverse_permutation = np.empty_like(self._permutation)
        self._inverse_permutation[self._permutation] = np.arange(size)
        self._signs = np.where(rng.random(size) < 0.5, 1 + 0j, -1)

    def forward(self, symbols: Array) -> Array:
        return np.asarray(
            self._signs * routines.ifft(symbols.copy()).take(self._permutation, axis=-1)
        )

    def adjoint(self, samples: Array) -> Array:
        return routines.fft((self._signs * samples).take(self._inverse_permutation, axis=-1))

    def _get_permutation_and_phases(self, size: int) -> tuple[Array, Array]:
        return self._permutation, self._signs


def draw_precoder(
    name: PrecoderName, size: int, channel: Channel, rng: np.random.Generator
) -> Precoder:
    """Return the precoder `name` for `channel`, whose input vectors have `size` entries."""
    if name == "random":
        return _RandomPrecoder(size, rng)
    antenna_count = channel.transmit if isinstance(channel, Multipath) else 1
    sample_count = size // antenna_count
    tap_spacing = _choose_afdm_tap_spacing(sample_count, channel) if name == "afdm" else 0
    return _build_deterministic_precoder(name, sample_count, antenna_count, tap_spacing)


def _choose_afdm_tap_spacing(sample_count: int, channel: Channel) -> int:
    """Return the odd number of subcarriers between adjacent taps of `channel`, 2·c₁·samples.

    All taps fit in the frame without wrapping around. Within that limit, it exceeds the Doppler
    spread.
    """
    spacing = 2 * (sample_count // 32 + 1) + 1  # The published 67 for 1024 samples
    if not isinstance(channel, Multipath):
        return spacing
    max_shift = channel.doppler * sample_count / channel.sampling_rate  # In subcarriers
    max_spacing = (sample_count // channel.tap_count - 1) | 1
    return min(max(spacing, 2 * ceil(max_shift) + 1), max_spacing)


def check_afdm_separation(channel: Multipath) -> None:
    """Raise ValueError if no chirp rate c₁ separates the Doppler-shifted taps of `channel`."""
    spacing = _choose_afdm_tap_spacing(channel.samples, channel)
    max_doppler = spacing / 2 * channel.sampling_rate / channel.samples
    if channel.doppler >= max_doppler:
        raise ValueError(
            f"precoder='afdm' requires doppler below {max_doppler:g} to separate "
            f"{channel.tap_count} taps in samples={channel.samples}, got doppler="
            f"{channel.doppler:g}: reduce doppler or delays, or use precoder='random'"
        )


@lru_cache(maxsize=4)
def _build_deterministic_precoder(
    name: PrecoderName, sample_count: int, antenna_count: int, tap_spacing: int
) -> Precoder:
    if name == "otfs":
        dft_size = max(k for k in range(1, isqrt(sample_count) + 1) if sample_count % k == 0)
        if dft_size == 1:
            raise ValueError(
                "precoder='otfs' requires a composite number of samples per antenna, "
                f"got samples={sample_count}"
            )
        return _FourierPrecoder(dft_size)
    if name == "afdm":
        return _AfdmPrecoder(sample_count, antenna_count, tap_spacing)
    return _FourierPrecoder(sample_count) if name == "ofdm" else Precoder()
