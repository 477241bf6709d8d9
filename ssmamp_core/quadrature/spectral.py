"""Quadrature over the eigenvalues of AᴴA."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from math import sqrt

import numpy as np

from ssmamp_core.arrays import Array
from ssmamp_core.routines import tridiagonal_eigh


@dataclass(frozen=True, eq=False)
class Quadrature:
    """A quadrature rule E[λ h(λ)] = Σ weights · h(nodes) over the N eigenvalues λ of AᴴA.

    Every expectation that the algorithms need has the factor λ, so zero eigenvalues need no node.

    Attributes
    ----------
    nodes : ndarray
        Positive eigenvalues.
    weights : ndarray
        Probability of each node, multiplied by the node.
    centre : float
        λ† of Assumption 5: the midpoint of the extreme eigenvalues of AAᴴ.
    """

    nodes: Array
    weights: Array
    centre: float

    @classmethod
    def from_eigenvalues(cls, eigenvalues: Array, shape: tuple[int, int]) -> "Quadrature":
        """Build the exact rule from the `eigenvalues` of the smaller of AAᴴ and AᴴA."""
        min_eigenvalue = eigenvalues.min() if shape[0] <= shape[1] else 0.0
        nodes = eigenvalues[eigenvalues > 0]
        return cls(nodes, nodes / shape[1], float(min_eigenvalue + nodes.max()) / 2)

    @cached_property
    def mean_eigenvalue(self) -> float:
        """E[λ], which is w_0 in (86c)."""
        return float(self.weights.sum())

    def compute_lmmse_gain(self, shift: float) -> float:
        """Return E[λ/(λ + shift)], the fraction of the error variance that LMMSE removes."""
        return float((1 / (self.nodes + shift)).dot(self.weights))

    @cached_property
    def sqrt_weights(self) -> Array:
        return np.asarray(np.sqrt(self.weights))

    @cached_property
    def _sqrt_probabilities(self) -> Array:
        """Square root of each node's probability, followed by that of the zero eigenvalue."""
        probabilities = self.weights / self.nodes
        zero_probability = 1 - probabilities.sum()
        return np.asarray(
            np.sqrt(np.append(probabilities, zero_probability if zero_probability > 1e-13 else 0))
        )

    def compute_covariance_factor(self, values: Array) -> Array:
        """Return a vector for h such that the dot product of two such vectors is Cov(h, h′).

        `values` is h at the nodes. h must satisfy E[h] = 1 and h(0) = 0.
        """
        return np.asarray(self._sqrt_probabilities * (np.concatenate([values, [0]]) - 1))


class Lanczos:
    """Lanczos quadrature for vᴴ h(H) v, where v is `start_vector` and `matvec` applies H ⪰ 0."""

    def __init__(self, matvec: Callable[[Array], Array], start_vector: Array) -> None:
        self._total_weight = float(np.vdot(start_vector, start_vector).real)
        self._steps = self._iter_coefficients(matvec, start_vector / sqrt(self._total_weight))
        self._coefficients: list[tuple[float, float]] = []

    def compute_recurrence(self, size: int) -> tuple[Array, Array]:
        """Return the diagonal and off-diagonal of the Jacobi matrix of order at most `size`.

        Coefficients are cached, so a larger `size` costs only the additional matvecs.
        """
        self._coefficients += islice(self._steps, max(size - len(self._coefficients), 0))
        diagonal, off_diagonal = np.array(self._coefficients[:size]).T
        return diagonal, off_diagonal[:-1]

    def compute_gauss_rule(self, size: int) -> tuple[Array, Array]:
        """Return nodes and weights that are exact for polynomials of degree below 2·size."""
        nodes, eigenvectors = tridiagonal_eigh(*self.compute_recurrence(size))
        return nodes[nodes > 0], self._total_weight * eigenvectors[0, nodes > 0] ** 2

    def bound_resolvent(self, size: int, shifts: Array) -> Array:
        """Return an upper bound on s · vᴴ(H + s)⁻¹v for each s in `shifts`, from `size` steps.

        It is the Gauss rule, plus the bound on the error of conjugate gradients by the squared
        norm of the minimal residual (Meurant and Tichý, 2019).
        """
        self.compute_recurrence(size)
        gauss_sum, elimination = np.zeros((2, shifts.size))
        residual_power, min_residual_power = np.ones((2, shifts.size))
        for diagonal, off_diagonal in self._coefficients[:size]:
            pivot = diagonal + shifts - elimination
            gauss_sum += residual_power / pivot
            elimination = off_diagonal**2 / pivot
            residual_power = np.maximum(residual_power * elimination / pivot, 1e-100)
            min_residual_power = 1 / (1 / min_residual_power + 1 / residual_power)
        return np.asarray(self._total_weight * (shifts * gauss_sum + min_residual_power))

    @staticmethod
    def _iter_coefficients(
        matvec: Callable[[Array], Array], current: Array
    ) -> Iterator[tuple[float, float]]:
        """Yield one diagonal and one off-diagonal coefficient per matvec, until breakdown."""
        previous, off_diagonal, max_diagonal = current, 0.0, 0.0
        while True:
            residual = matvec(current) - off_diagonal * previous
            diagonal = float(np.vdot(current, residual).real)
            residual -= diagonal * current
            off_diagonal = sqrt(np.vdot(residual, residual).real)
            max_diagonal = max(max_diagonal, diagonal)
            yield diagonal, off_diagonal
            if off_diagonal <= 1e-7 * max_diagonal:
                return
            residual *= 1 / off_diagonal
            previous, current = current, residual
