"""Incremental computation of the covariance (93) of all messages, one row per iteration."""

from collections.abc import Callable

import numpy as np

from ssmamp_core import checks
from ssmamp_core.amp.state import GramBuffer, UndampedOutputs
from ssmamp_core.arrays import Array
from ssmamp_core.quadrature.polynomials import PolynomialBasis
from ssmamp_core.routines import matmul

BLOCK_SIZE = 16
"""Messages per storage block. Each block is zero-padded separately, so early blocks stay small."""


def check_polynomial_memory(basis: PolynomialBasis, iterations: int) -> None:
    """Raise ValueError if the polynomials of `iterations` messages exceed the table limit."""
    description = f"{iterations} iterations of MAMP at this condition number and SNR"
    byte_count = 8 * iterations**2 * min(iterations + 1, basis.max_size)
    checks.check_table_memory(description, byte_count, "lower the iterations, or use OAMP")


class PolynomialBuffer:
    """Stores one coefficient matrix per message, with at most t rows for message t."""

    def __init__(self) -> None:
        self._blocks: list[Array] = []
        self._message_count = self._term_count = self._term_capacity = 0

    @property
    def blocks(self) -> list[Array]:
        """The matrices so far, zero-padded and stacked in blocks of at most `BLOCK_SIZE`."""
        t = self._message_count
        return [*self._blocks[:-1], self._blocks[-1][: (t - 1) % BLOCK_SIZE + 1, :t]]

    def append(self, coefficients: Array, max_term_count: int) -> None:
        """Store `coefficients`. Later ones are expected to have up to `max_term_count` columns."""
        index, (input_count, term_count) = self._message_count, coefficients.shape
        index_in_block = index % BLOCK_SIZE
        if not index_in_block or term_count > self._term_capacity:
            required_capacity = min(term_count + BLOCK_SIZE, max_term_count)
            self._term_capacity = max(self._term_capacity, required_capacity)
            block = np.zeros((BLOCK_SIZE, index - index_in_block + BLOCK_SIZE, self._term_capacity))
            if index_in_block:
                old_block = self._blocks.pop()
                block[..., : old_block.shape[2]] = old_block
            self._blocks.append(block)
        self._blocks[-1][index_in_block, :input_count, :term_count] = coefficients
        self._message_count, self._term_count = index + 1, max(self._term_count, term_count)

    def combine(self, weights: Array) -> Array:
        """Return Σ_i weights[i] · matrix i."""
        total = np.zeros((self._message_count, self._term_capacity))
        for start, block in zip(range(0, weights.size, BLOCK_SIZE), self.blocks, strict=True):
            message_count, input_count, term_count = block.shape
            block_sum = matmul(
                weights[start : start + BLOCK_SIZE], block.reshape(message_count, -1)
            )
            total[:input_count, :term_count] += block_sum.reshape(input_count, term_count)
        return total[:, : self._term_count]


class MessageCovariance:
    """The term of the messages' covariance due to one error sequence, such as that of the x̃_i.

    Parameters
    ----------
    basis : PolynomialBasis
        The polynomial basis of the messages.
    iterations : int
        The maximum number of messages.
    transform : callable
        Maps a message's polynomials to the coefficients of the errors, one row per error.
    """

    def __init__(
        self, basis: PolynomialBasis, iterations: int, transform: Callable[[Array], Array]
    ) -> None:
        check_polynomial_memory(basis, iterations)
        self._basis, self._transform = basis, transform
        self._polynomials: list[Array] = []
        self._gram = GramBuffer(iterations)  # Excludes the contribution of the errors' offsets
        self._rebuild_blocks()

    def append(
        self, polynomials: Array, errors: UndampedOutputs, extra_row: Array | None = None
    ) -> Array:
        """Append a message and return the covariance. `extra_row` is added to the new row."""
        if self._basis.size > self._basis_size:
            self._rebuild_blocks()
        self._buffer.append(self._transform(polynomials), self._basis_size)
        self._polynomials.append(polynomials)
        t, blocks = len(self._polynomials), self._buffer.blocks
        # Entry s of the row is Σ_ij V_ij (message s)_i · (message t)_j.
        weighted = matmul(errors.gram, blocks[-1][-1])
        row = np.concatenate([_compute_inner_products(block, weighted) for block in blocks])
        gram = self._gram.append(row if extra_row is None else row + extra_row)
        if errors.offsets is None:
            return gram
        # V_ij also contains offsets_i + offsets_j, which needs two sums over i for each message.
        factors = np.array([errors.offsets, np.ones(t)])
        sums = np.zeros((t, 2, weighted.shape[1]))
        for start, block in zip(range(0, t, BLOCK_SIZE), blocks, strict=True):
            _, input_count, term_count = block.shape
            block_sums = matmul(factors[:, :input_count], block)
            sums[start : start + BLOCK_SIZE, :, :term_count] = block_sums
        cross_term = matmul(sums[:, 0], sums[:, 1].T)
        return np.asarray(gram + cross_term + cross_term.T)

    def _rebuild_blocks(self) -> None:
        """Recompute all stored coefficients, which change when the basis grows."""
        self._basis_size, self._buffer = self._basis.size, PolynomialBuffer()
        for polynomials in self._polynomials:
            self._buffer.append(self._transform(polynomials), self._basis_size)


def _compute_inner_products(block: Array, weighted: Array) -> Array:
    """Return the Frobenius inner product of each message in `block` with `weighted`."""
    message_count, input_count, term_count = block.shape
    return matmul(block.reshape(message_count, -1), weighted[:input_count, :term_count].ravel())
