"""Numerical routines that the state evolution and the simulations take from SciPy.

SciPy is not available in the browser, so each routine has a slower, NumPy-only fallback.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from ssmamp_core.arrays import Array


def scipy_solve_semidefinite(matrix: Array, rhs: Array, tolerance: float) -> Array:
    """Solve the Hermitian system `matrix @ x = rhs` by pivoted Cholesky. May overwrite `matrix`.

    The factorisation stops when no pivot exceeds `tolerance`; the remaining unknowns are zero.
    """
    if matrix.dtype.kind == "c":
        factorise, solve = lapack.zpstrf, lapack.zpotrs
    else:
        factorise, solve = lapack.dpstrf, lapack.dpotrs
    factor, permutation, rank, _ = factorise(matrix.conj().T, tol=tolerance, overwrite_a=True)
    solution = np.zeros(rhs.size, dtype=matrix.dtype)
    if rank:
        pivot_indices = permutation[:rank] - 1
        solution[pivot_indices] = solve(factor[:rank, :rank], rhs[pivot_indices])[0]
    return solution


def numpy_solve_semidefinite(matrix: Array, rhs: Array, tolerance: float) -> Array:
    """NumPy-only fallback for `scipy_solve_semidefinite`."""
    pivot_indices = _select_pivots(matrix, tolerance)
    solution = np.zeros(rhs.size, dtype=matrix.dtype)
    solution[pivot_indices] = np.linalg.solve(
        matrix[pivot_indices][:, pivot_indices], rhs[pivot_indices]
    )
    return solution


def _select_pivots(matrix: Array, tolerance: float) -> list[int] | slice:
    """Return the indices that pivoted Cholesky selects before the pivots fall to `tolerance`."""
    try:
        # Fast path: no pivot is below the smallest eigenvalue, so success means full rank.
        np.linalg.cholesky(matrix - tolerance * np.eye(len(matrix)))
        return slice(None)
    except np.linalg.LinAlgError:
        pivot_indices: list[int] = []
        schur_complement = matrix.copy()
        while (
            schur_complement[pivot := int(schur_complement.diagonal().real.argmax()), pivot].real
            > tolerance
        ):
            pivot_indices.append(pivot)
            schur_complement -= np.outer(
                schur_complement[:, pivot] / schur_complement[pivot, pivot], schur_complement[pivot]
            )
            schur_complement[pivot, pivot] = 0
        return pivot_indices


def numpy_tridiagonal_eigh(diagonal: Array, off_diagonal: Array) -> tuple[Array, Array]:
    """Return the eigenvalues and eigenvectors of a symmetric tridiagonal matrix."""
    return np.linalg.eigh(np.diag(diagonal) + np.diag(off_diagonal, -1))


def einsum_matmul(first: Array, second: Array) -> Array:
    """Return `first @ second`. Without BLAS, as in the browser, einsum is faster for long rows."""
    if second.shape[-1] < 48:
        return np.asarray(first @ second)
    if second.ndim == 1:
        return np.asarray(np.einsum("...j,j", first, second))
    subscripts = "j,...jk->...k" if first.ndim == 1 else "ij,...jk->...ik"
    return np.asarray(np.einsum(subscripts, first, second))


def numpy_dct(x: Array) -> Array:
    """Return the orthonormal DCT-II, by a real FFT of the even and the reversed odd entries."""
    half_spectrum = np.fft.rfft(np.concatenate([x[::2], x[1::2][::-1]])) * _compute_twiddle_factors(
        x.size
    )
    return np.concatenate([half_spectrum.real, -half_spectrum.imag[(x.size - 1) // 2 : 0 : -1]])


def numpy_idct(coefficients: Array) -> Array:
    """Return the inverse of `numpy_dct`."""
    n = coefficients.size
    half_spectrum = coefficients[: n // 2 + 1].astype(complex)
    half_spectrum.imag[1:] = -coefficients[: (n - 1) // 2 : -1]
    reordered = np.fft.irfft(half_spectrum / _compute_twiddle_factors(n), n)
    x = np.empty(n)
    x[::2], x[1::2] = reordered[: (n + 1) // 2], reordered[: (n - 1) // 2 : -1]
    return x


@lru_cache(maxsize=4)
def _compute_twiddle_factors(n: int) -> Array:
    """Return the normalised phase factors that map a real FFT of length `n` to the DCT-II."""
    factors: Array = np.sqrt(2 / n) * np.exp(-0.5j * np.pi / n * np.arange(n // 2 + 1))
    factors[0] *= np.sqrt(0.5)
    return factors


# The transforms are orthonormal, and may overwrite their argument.
dct: Callable[[Array], Array]
idct: Callable[[Array], Array]
fft: Callable[[Array], Array]
ifft: Callable[[Array], Array]
matmul: Callable[[Array, Array], Array]
compute_legendre_rule: Callable[[int], tuple[Array, Array]]
tridiagonal_eigh: Callable[[Array, Array], tuple[Array, Array]]
try:
    import scipy.fft
    from scipy.linalg import eigh_tridiagonal, lapack
    from scipy.special import roots_legendre
except ModuleNotFoundError:
    solve_semidefinite = numpy_solve_semidefinite
    compute_legendre_rule = np.polynomial.legendre.leggauss
    dct, idct, tridiagonal_eigh = numpy_dct, numpy_idct, numpy_tridiagonal_eigh
    HAS_BLAS, matmul = False, einsum_matmul
    fft, ifft = partial(np.fft.fft, norm="ortho"), partial(np.fft.ifft, norm="ortho")
else:
    solve_semidefinite, compute_legendre_rule = scipy_solve_semidefinite, roots_legendre
    HAS_BLAS, matmul = True, np.matmul
    tridiagonal_eigh = partial(eigh_tridiagonal, check_finite=False)
    dct, idct, fft, ifft = (
        partial(getattr(scipy.fft, name), norm="ortho", overwrite_x=True)
        for name in ("dct", "idct", "fft", "ifft")
    )
