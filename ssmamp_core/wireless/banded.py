"""A time-varying MIMO FIR channel, as a matrix-free, cyclically block-banded operator."""

from math import gcd

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ssmamp_core.arrays import Array

BLOCK_SIZE = 4
"""Samples per dense block. Smaller blocks need more BLAS calls; larger ones multiply more zeros."""


class Banded:
    """The channel matrix H of a time-varying, cyclic MIMO convolution.

    Output sample n of antenna r is the sum over l and t of ``taps[n, r, l, t]`` times input sample
    n - l of antenna t. Vectors interleave the antennas: the antenna index varies fastest.

    Parameters
    ----------
    taps : ndarray of shape (samples, receive antennas, lags, transmit antennas)
        The impulse response at each sample.
    """

    def __init__(self, taps: Array) -> None:
        sample_count, receive_count, tap_count, transmit_count = taps.shape
        self.shape = sample_count * receive_count, sample_count * transmit_count
        self._max_lag, self._transmit_count = tap_count - 1, transmit_count
        self._forward_filter = _CyclicFilter(taps[:, :, ::-1], 1 - tap_count)
        extended_taps = np.concatenate([taps, taps[: tap_count - 1]]).conj()
        # In Hᴴ, sample n is the sum of the conjugate of taps[n + l, r, l, t] times sample n + l.
        sample_stride, receive_stride, lag_stride, transmit_stride = extended_taps.strides
        shape = sample_count, transmit_count, tap_count, receive_count
        strides = sample_stride, transmit_stride, sample_stride + lag_stride, receive_stride
        self._adjoint_filter = _CyclicFilter(as_strided(extended_taps, shape, strides), 0)

    def forward(self, x: Array) -> Array:
        """Return the product of H with the vector `x`."""
        return self._forward_filter.apply(x)

    def adjoint(self, u: Array) -> Array:
        """Return the product of Hᴴ with the vector `u`."""
        return self._adjoint_filter.apply(u)

    def compute_band_ordering(self) -> tuple[Array, int]:
        """Return a column permutation and a block size that make HᴴH block tridiagonal.

        The permutation alternates between both ends of the frame, so cyclic neighbours stay close.
        """
        columns = np.arange(self.shape[1]).reshape(-1, self._transmit_count)
        permutation = np.hstack([columns, columns[::-1]]).ravel()[: columns.size]
        return permutation, 2 * self._max_lag * self._transmit_count

    def toarray(self) -> Array:
        """Return H as a dense array."""
        identity = np.eye(self.shape[1], dtype=complex)
        return np.array([self.forward(basis_vector) for basis_vector in identity]).T


class _CyclicFilter:
    """Output n is the sum over k of taps[n, :, k, :] times input n + offset + k, in pure NumPy."""

    def __init__(self, taps: Array, offset: int) -> None:
        sample_count, output_count, tap_count, input_count = taps.shape
        block_size = gcd(sample_count, BLOCK_SIZE)
        block_count, window_size = sample_count // block_size, block_size + tap_count - 1
        blocks = np.zeros(
            (block_count, block_size, output_count, window_size, input_count), dtype=complex
        )
        for k in range(block_size):
            blocks[:, k, :, k : k + tap_count] = taps[k::block_size]
        self._blocks = blocks.reshape(
            block_count, block_size * output_count, window_size * input_count
        )
        # The buffer is the cyclically extended input. Each block reads a strided window of it.
        self._start_index = offset * input_count % (sample_count * input_count)
        self._buffer = np.empty((sample_count + tap_count - 1) * input_count, dtype=complex)
        item_size = self._buffer.itemsize
        shape = block_count, window_size * input_count, 1
        strides = block_size * input_count * item_size, item_size, item_size
        self._windows = as_strided(self._buffer, shape, strides)

    def apply(self, vector: Array) -> Array:
        head = vector[self._start_index :]
        np.concatenate([head, vector[: self._buffer.size - head.size]], out=self._buffer)
        return np.asarray((self._blocks @ self._windows).ravel())
