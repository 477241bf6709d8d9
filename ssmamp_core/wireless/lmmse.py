"""The unbiased LMMSE equaliser: each symbol's LMMSE estimate, divided by that symbol's gain."""

from typing import Any

import numpy as np

from ssmamp_core import checks
from ssmamp_core.amp.generalised.stage import compute_pseudo_measurement
from ssmamp_core.amp.linear import MIN_FILTER_SHIFT
from ssmamp_core.arrays import Array
from ssmamp_core.model.operators import Operator
from ssmamp_core.wireless.banded import Banded
from ssmamp_core.wireless.link import Frame, PrecodedChannel
from ssmamp_core.wireless.precoders import Precoder

REFINEMENT_COUNT = 6
"""Number of warm-started conjugate-gradient solves.

Each multiplies the error by at most about 0.4, so six reduce it to 0.4 %.
"""

OFF_DIAGONAL_ATOL = 0.01
"""Truncation threshold for the inverse's decaying off-diagonal blocks. Gains keep four digits."""

MAX_DIRECT_BANDWIDTH = 64
"""Bandwidth up to which block elimination is faster than conjugate gradients at a high SNR."""

MIN_BLOCK_SIZE, MAX_BLOCK_SIZE = 16, 4096
"""Limits on the block size of HᴴH. Smaller needs more LAPACK calls; larger, minutes per frame."""


def equalise_frame(frame: Frame, needs_gains: bool) -> Array:
    """Return the unbiased LMMSE estimate of the symbols of `frame`.

    If `needs_gains` is false, the division by the gains is skipped where it is expensive. That
    does not affect BPSK and QPSK, whose decisions depend only on signs.
    """
    (operator, y), noise_variance = frame.data, frame.noise_variance
    if frame.output:  # Treat the distortion as additional noise, as a first iteration does.
        linearised = compute_pseudo_measurement(
            frame.output, y, np.zeros_like(y), 1 / operator.delta, noise_variance
        )
        assert linearised.orthogonal is not None
        y, noise_variance = linearised.orthogonal, linearised.variance
    shift, gains = max(noise_variance, MIN_FILTER_SHIFT), np.ones(1)
    if isinstance(frame.matrix, np.ndarray):
        weights = _compute_filter_matrix(frame.matrix, shift)
        estimate, gains = weights @ y, np.einsum("ij,ji->i", weights, frame.matrix).real
    elif isinstance(operator, PrecodedChannel) and (needs_gains or _has_narrow_band(frame.matrix)):
        block_indices = _partition_columns(frame.matrix)
        inverse = _BlockTridiagonalInverse(operator.channel, block_indices, shift)
        estimate = operator.precoder.adjoint(inverse.matvec(operator.channel.adjoint(y))) / shift
        if needs_gains:
            gains = 1 - inverse.compute_precoded_diagonal(operator.precoder)
    else:
        estimate = None
        for _ in range(REFINEMENT_COUNT):
            estimate = operator.solve_regularized(y, shift, estimate)
    return np.asarray(estimate / np.where(gains > 0, gains, 1))


def _has_narrow_band(matrix: Any) -> bool:
    return isinstance(matrix, Banded) and matrix.compute_band_ordering()[1] <= MAX_DIRECT_BANDWIDTH


def _compute_filter_matrix(matrix: Array, shift: float) -> Array:
    """Return (AᴴA + shift·I)⁻¹Aᴴ for A = `matrix`, using the smaller of its two Gram matrices."""
    (m, n), adjoint = matrix.shape, matrix.conj().T
    if m < n:
        return _compute_filter_matrix(adjoint, shift).conj().T
    return np.linalg.solve(adjoint @ matrix + shift * np.eye(n), adjoint)


class _BlockTridiagonalInverse:
    """C = shift·(HᴴH + shift·I)⁻¹, where HᴴH is block tridiagonal in the rows of `block_indices`.

    Block Gaussian elimination is exact, and its cost is linear in N.
    """

    def __init__(self, channel: Operator, block_indices: Array, shift: float) -> None:
        self._block_indices, self._size = block_indices, channel.shape[1]
        pivots, upper = (blocks / shift for blocks in _compute_gram_blocks(channel, block_indices))
        pivots += np.eye(block_indices.shape[1])
        self._pivots, self._multipliers = pivots, np.empty_like(upper)
        for i, block in enumerate(upper):
            self._multipliers[i] = -np.linalg.solve(pivots[i], block)
            pivots[i + 1] += block.conj().T @ self._multipliers[i]

    def matvec(self, vector: Array) -> Array:
        """Return C times `vector`, by forward and back substitution."""
        segments = np.append(vector, 0)[self._block_indices]
        for i, multiplier in enumerate(self._multipliers):
            segments[i + 1] += segments[i] @ multiplier.conj()
        segments = np.linalg.solve(self._pivots, segments[..., None])[..., 0]
        for i in reversed(range(len(self._multipliers))):
            segments[i] += self._multipliers[i] @ segments[i + 1]
        return np.asarray(segments.ravel()[self._block_indices.ravel().argsort()[: self._size]])

    def compute_precoded_diagonal(self, precoder: Precoder) -> Array:
        """Return diag(Uᴴ C U), summing the block diagonals of C until they are negligible."""
        (block_count, block_size), multipliers = self._block_indices.shape, self._multipliers
        blocks = np.linalg.inv(self._pivots)
        for i in reversed(range(block_count - 1)):
            blocks[i] += multipliers[i] @ blocks[i + 1] @ multipliers[i].conj().T
        rows, columns = self._block_indices[:, :, None], self._block_indices[:, None, :]
        diagonal = precoder.compute_diagonal(self._size, rows, columns, blocks)
        for offset in range(1, block_count):
            blocks = multipliers[: block_count - offset] @ blocks[1:]
            # C is Hermitian, so the blocks below the diagonal contribute the same real part.
            diagonal += 2 * precoder.compute_diagonal(
                self._size, rows[:-offset], columns[offset:], blocks
            )
            if offset * block_size * np.abs(blocks).max() < OFF_DIAGONAL_ATOL:
                break
        return diagonal


def _partition_columns(matrix: Any) -> Array:
    """Return blocks of column indices, one per row, in which HᴴH is block tridiagonal.

    The last block is padded with the index N, which denotes a zero column.
    """
    size = matrix.shape[1]
    if isinstance(matrix, Banded):
        permutation, bandwidth = matrix.compute_band_ordering()
    elif hasattr(matrix, "matvec"):
        permutation, bandwidth = np.arange(size), size
    else:
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        gram_pattern = (abs(matrix).T @ abs(matrix)).tocsr()
        permutation = reverse_cuthill_mckee(gram_pattern, symmetric_mode=True)
        bandwidth = int(np.ptp(gram_pattern[permutation][:, permutation].nonzero(), axis=0).max())
    block_size = min(max(bandwidth, MIN_BLOCK_SIZE), size)
    if block_size > MAX_BLOCK_SIZE:
        raise ValueError(
            f"algorithm='lmmse' requires HᴴH to have a bandwidth of at most {MAX_BLOCK_SIZE}, got "
            f"{block_size}. OAMP() with iterations=1 is the same filter with one common gain."
        )
    checks.check_memory(
        f"algorithm='lmmse' with {size} symbols and a bandwidth of {block_size}",
        10 * 16 * size * block_size,
        "use shorter frames, or OAMP() with iterations=1",
    )
    return np.append(permutation, np.full(-size % block_size, size)).reshape(-1, block_size)


def _compute_gram_blocks(channel: Operator, block_indices: Array) -> tuple[Array, Array]:
    """Return the blocks (i, i) and (i, i + 1) of HᴴH, probing every third block in one matvec."""
    (block_count, block_size), size = block_indices.shape, channel.shape[1]
    diagonal, upper = np.zeros((2, block_count, block_size, block_size), dtype=complex)
    for start, k in np.ndindex(min(block_count, 3), block_size):
        probe = np.zeros(size + 1, dtype=complex)
        probe[block_indices[start::3, k]] = 1
        response = np.append(channel.adjoint(channel.forward(probe[:size])), 0)[block_indices]
        diagonal[start::3, :, k] = response[start::3]
        upper[(start - 1) % 3 :: 3, :, k] = response[(start - 1) % 3 :: 3]
    return diagonal, upper[:-1]
