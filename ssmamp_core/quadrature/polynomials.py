"""Polynomials in AAᴴ, stored as coefficients in the orthonormal basis of the spectrum.

With ⟨q, q′⟩ = E[λ q q′]/w_0, the first basis polynomial is 1, multiplication by λ is the
tridiagonal (Jacobi) matrix of the Lanczos recurrence, and every expectation in (93) is a dot
product. No spectral moment is formed, so nothing overflows.
"""

from collections.abc import Callable
from math import ceil, sqrt

import numpy as np

from ssmamp_core.arrays import Array
from ssmamp_core.quadrature.spectral import Lanczos, Quadrature
from ssmamp_core.routines import HAS_BLAS

MIN_RESOLVING_SIZE = 128
"""Basis size that resolves a spectrum, unless 1.5 √(condition number) is larger."""

TRUNCATION_RTOL = 1e-10
"""Norm, relative to the constant terms, below which trailing coefficients are dropped."""

MAX_UNTRUNCATED_TERMS = 32
"""Term count up to which testing for negligible terms costs more than keeping them."""

MAX_DENSE_TERMS = 80 if HAS_BLAS else 12
"""Term count up to which a dense matrix product is faster than a banded one."""


class PolynomialBasis:
    """Orthonormal polynomials of a spectrum, extended on demand.

    Products are exact until the basis is large enough to approximate the sharpest LMMSE filter,
    1/(λ + min_shift). Higher degrees are truncated.

    Parameters
    ----------
    compute_quadrature : callable
        Maps a number of polynomials to a quadrature rule that is accurate for them.
    size : int
        Initial number of polynomials.
    min_shift : float
        Smallest regularisation shift that the basis must resolve.
    """

    def __init__(
        self, compute_quadrature: Callable[[int], Quadrature], size: int, min_shift: float
    ) -> None:
        self._compute_quadrature = compute_quadrature
        rule = compute_quadrature(min(size, MIN_RESOLVING_SIZE))
        self.centre, self.mean_eigenvalue = rule.centre, rule.mean_eigenvalue
        condition_number = 2 * rule.centre / (rule.nodes.min() + min_shift)
        # Round up to a multiple of 64, so that the result does not depend on the size of `rule`.
        self.max_size = max(MIN_RESOLVING_SIZE, 64 * ceil(1.5 * sqrt(condition_number) / 64))
        self._build_recurrence(size, rule if size <= MIN_RESOLVING_SIZE else None)

    def _build_recurrence(self, size: int, rule: Quadrature | None = None) -> None:
        """Compute the Jacobi matrix and the covariance factor for up to `size` polynomials."""
        size = min(size, self.max_size)
        rule = rule or self._compute_quadrature(size)
        lanczos = Lanczos(rule.nodes.__mul__, rule.sqrt_weights)
        diagonal, off_diagonal = lanczos.compute_recurrence(size)
        self.size = diagonal.size
        if self.size < size:  # Lanczos breakdown: the distinct eigenvalues are exhausted.
            self.max_size = self.size
        self._jacobi_by_shift = {
            0.0: np.diag(diagonal) + np.diag(off_diagonal, 1) + np.diag(off_diagonal, -1)
        }
        # Cov(λq, λq′)/w_0 is the Jacobi matrix with w_0 subtracted from its first entry.
        # Factorising from the last row upwards confines the cancellation to the first pivot.
        pivots, off_diagonal_squared = diagonal.tolist(), (off_diagonal**2).tolist()
        min_pivot = 1e-15 * pivots[0]
        for k in reversed(range(self.size - 1)):
            pivots[k] = max(pivots[k] - off_diagonal_squared[k] / pivots[k + 1], min_pivot)
        self._first_pivot = pivots[0]
        pivots[0] = max(pivots[0] - rule.mean_eigenvalue, 0)
        sqrt_pivots = np.sqrt(pivots)
        self._covariance_factor = np.diag(sqrt_pivots) + np.diag(off_diagonal / sqrt_pivots[1:], 1)

    def is_spectrum_constant(self, shift: float) -> bool:
        """Return whether every non-zero eigenvalue equals `shift`, so that λ − shift is zero."""
        return self.size == 1 and bool(abs(self._jacobi_by_shift[0][0, 0] - shift) < 1e-6 * shift)

    def multiply_shifted(self, coefficients: Array, shift: float) -> Array:
        """Return the coefficients of (λ − shift) q for each row q of `coefficients`."""
        term_count = coefficients.shape[1]
        if term_count > MAX_UNTRUNCATED_TERMS:
            term_powers = np.vecdot(coefficients.T, coefficients.T)
            term_count -= int((term_powers[::-1] >= TRUNCATION_RTOL**2 * term_powers[0]).argmax())
        if term_count == self.size < self.max_size:
            self._build_recurrence(2 * self.size)
        if shift not in self._jacobi_by_shift:
            unshifted = self._jacobi_by_shift[0]
            self._jacobi_by_shift = {0: unshifted, shift: unshifted - shift * np.eye(self.size)}
        return _multiply_tridiagonal(coefficients[:, :term_count], self._jacobi_by_shift[shift])

    def compute_covariance_factors(self, coefficients: Array, delta: float = 1) -> Array:
        """Return rows whose dot products are (E[λ² q q′] − p p′/delta)/w_0, where p = E[λ q].

        With delta = 1 that is Cov(λq, λq′)/w_0. With delta = M/N the covariance is taken over the
        M eigenvalues of AAᴴ instead, and multiplied by delta.
        """
        factors = _multiply_tridiagonal(coefficients, self._covariance_factor)
        if delta != 1:
            pivot = max(self._first_pivot - self.mean_eigenvalue / delta, 0)
            factors[..., 0] = sqrt(pivot) * coefficients[..., 0]
        return factors


def _multiply_tridiagonal(rows: Array, tridiagonal: Array) -> Array:
    """Return `rows @ tridiagonal`, treating missing trailing entries of `rows` as zeros."""
    term_count = rows.shape[-1]
    block = tridiagonal[:term_count, : term_count + 1]
    if term_count <= MAX_DENSE_TERMS:
        product: Array = rows @ block
        return product
    superdiagonal, subdiagonal = block.diagonal(1), block.diagonal(-1)
    product = np.zeros((*rows.shape[:-1], block.shape[1]))
    np.multiply(rows, block.diagonal(), out=product[..., :term_count])
    product[..., 1:] += rows[..., : superdiagonal.size] * superdiagonal
    if subdiagonal.any():
        product[..., : term_count - 1] += rows[..., 1:] * subdiagonal
    return product
