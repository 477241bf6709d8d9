"""An explicit matrix whose LMMSE filter is applied through a factorisation."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from ssmamp_core.arrays import Array, as_real
from ssmamp_core.model import linear_maps
from ssmamp_core.model.operators import Operator
from ssmamp_core.quadrature.spectral import Quadrature


class Dense(Operator):
    """A = `factor` · `matrix`, for an array whose smaller Gram matrix fits in memory.

    That Gram matrix is reduced to Q T Qᴴ with a tridiagonal T, at a third of the cost of an
    eigendecomposition. Each LMMSE filter is then a tridiagonal solve.
    """

    def __init__(self, matrix: Any, factor: float = 1.0) -> None:
        self.shape, self.is_complex = matrix.shape, linear_maps.is_complex(matrix)
        self.matrix, self.factor = matrix, factor

    def forward(self, x: Array) -> Array:
        return self.factor * linear_maps.matvec(self.matrix, x)

    def adjoint(self, u: Array) -> Array:
        return self.factor * linear_maps.rmatvec(self.matrix, u)

    @cached_property
    def _tridiagonalization(self) -> tuple[Array, Array, Array, Array]:
        """The diagonal and off-diagonal of T, and Q as Householder reflectors with their scales."""
        matrix = self.matrix
        adjoint = matrix.conj().T if self.is_complex else matrix.T
        if isinstance(matrix, np.ndarray):
            rank_k_update = blas.zherk if self.is_complex else blas.dsyrk
            gram = rank_k_update(1.0, adjoint, trans=2 if self.delta <= 1 else 0, lower=1)
        else:
            gram = (matrix @ adjoint if self.delta <= 1 else adjoint @ matrix).toarray(order="F")
        tridiagonalize = lapack.zhetrd if self.is_complex else lapack.dsytrd
        packed, diagonal, off_diagonal, scales, _ = tridiagonalize(
            gram, lower=1, lwork=32 * len(gram), overwrite_a=1
        )
        power = self.factor**2
        return power * diagonal, power * off_diagonal, np.asfortranarray(packed[1:, :-1]), scales

    @cached_property
    def spectrum(self) -> Quadrature:
        values, off_diagonal = self._tridiagonalization[:2]
        if off_diagonal.size:
            values = lapack.dsterf(values, off_diagonal)[0]
        return Quadrature.from_eigenvalues(
            np.where(values > 1e-14 * values[-1], values, 0), self.shape
        )

    def solve_regularized(self, u: Array, shift: float, initial_guess: Array | None) -> Array:
        diagonal, off_diagonal, reflectors, scales = self._tridiagonalization
        solution = np.array(u) if self.delta <= 1 else self.adjoint(u)
        if diagonal.size == 1:
            solution /= diagonal + shift
        else:
            apply_q, transpose = (lapack.zunmqr, "C") if self.is_complex else (lapack.dormqr, "T")
            columns = solution.view(reflectors.dtype).reshape(solution.size, -1)
            columns[1:] = apply_q("L", transpose, reflectors, scales, columns[1:], 2)[0]
            parts = as_real(solution).reshape(solution.size, -1)
            parts[:] = lapack.dgtsv(off_diagonal, diagonal + shift, off_diagonal, parts)[3]
            columns[1:] = apply_q("L", "N", reflectors, scales, columns[1:], 2)[0]
        return self.adjoint(solution) if self.delta <= 1 else solution
