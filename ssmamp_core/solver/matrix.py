"""The one wrapper of A that the methods use. It caches what all columns of y share."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod, sqrt

import numpy as np

from ssmamp_core.arrays import Array, abs_squared, mean_square
from ssmamp_core.model import linear_maps
from ssmamp_core.model.column_norms import compute_column_norms
from ssmamp_core.model.dense import Dense
from ssmamp_core.model.linear_maps import LinearMap
from ssmamp_core.model.matrix_free import MatrixFree
from ssmamp_core.model.operator_selection import build_matrix_free, select_operator
from ssmamp_core.model.operators import Operator
from ssmamp_core.quadrature.spectral import Lanczos

MAX_EQUAL_NORM_RATIO = 1.5
"""Columns whose norms are within this factor of each other are not rescaled separately."""
MAX_SVD_FLOPS = 2**32
"""An array counts as small up to this M·N·min(M, N), at which an SVD takes about a second."""
MAX_COHERENCE = 0.6
"""Two columns are coherent if their correlation exceeds the 90th percentile by this much."""
MAX_INTERFERENCE_RATIO = 3
"""Up to this ratio, the interference that two groups of entries receive differs only by chance."""
PROBE_NORM_QUANTILES = 0.98, 0.1, 0.9, 0.5
"""One column in each quarter of A is probed: that at this quantile of the norms there."""


@dataclass(frozen=True, eq=False)
class Matrix:
    """The normalised matrix B = A[:, column_mask] / (norm · scales), which acts on z = scales · x.

    `norm` is the RMS norm of the columns, and `column_norms` are relative to it. `scales` is
    `column_norms`, or 1 if the columns keep their relative norms.
    """

    data: LinearMap  # A[:, column_mask]
    column_mask: Array
    norm: float
    column_norms: Array
    scales: Array | float
    solve_count: int  # The number of right-hand sides that share the set-up

    @classmethod
    def build(cls, A: LinearMap, solve_count: int = 1, *, normalize: bool = True) -> "Matrix":
        """Wrap A. With `normalize`, drop the zero columns and scale the others to equal norms."""
        norms = compute_column_norms(A)
        mask = (norms > 0) | (not normalize)
        data, norms = A if mask.all() else linear_maps.select_columns(A, mask), norms[mask]
        norm = sqrt(mean_square(norms))
        matrix = cls(data, mask, norm, norms / norm, 1.0, solve_count)
        return replace(matrix, scales=norms / norm) if normalize and matrix.is_uneven else matrix

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.data.shape[0]), int(self.data.shape[1])

    @property
    def is_small(self) -> bool:
        """Whether B is an array whose SVD is affordable."""
        flops = prod(self.shape) * min(self.shape)
        return isinstance(self.data, np.ndarray) and flops <= MAX_SVD_FLOPS

    @property
    def is_uneven(self) -> bool:
        """Whether the column norms of B differ much."""
        norms = self.column_norms / self.scales
        return bool(norms.max() > MAX_EQUAL_NORM_RATIO * norms.min())

    @cached_property
    def unit_choices(self) -> list["Matrix"]:
        """This matrix and, if it differs, that with the user's column norms, which acts on x.

        Nothing tells in advance whether the entries of z or those of x have similar sizes.
        """
        return [self] if isinstance(self.scales, float) else [self, replace(self, scales=1.0)]

    def select_rows(self, rows: Array, *, normalize: bool = True) -> "Matrix":
        """Wrap the rows in the mask `rows`, scaled so that they have the y of this matrix."""
        return Matrix.build(
            linear_maps.weight_rows(self.data, rows / self.norm), normalize=normalize
        )

    def find_hidden_columns(self, part: "Matrix") -> Array:
        """Return the mask of the columns with under 1 % of their norm in the rows of `part`."""
        return np.asarray(part.expand(part.norm * part.column_norms) < 0.01 * self.column_norms)

    def permute_columns(self, order: Array) -> "Matrix":
        return replace(
            self,
            data=linear_maps.select_columns(self.data, order),
            column_norms=self.column_norms[order],
            scales=np.broadcast_to(self.scales, order.size)[order],
        )

    def expand(self, values: Array, fill_value: complex = 0) -> Array:
        """Return `values` for all columns of A, with `fill_value` for the dropped ones."""
        expanded = np.full(self.column_mask.size, fill_value, dtype=values.dtype)
        expanded[self.column_mask] = values
        return expanded

    @cached_property
    def _factors(self) -> Array | float:
        return 1 / (self.norm * self.scales)

    def forward(self, z: Array) -> Array:
        """Return Bz."""
        return linear_maps.matvec(self.data, self._factors * z)

    def adjoint(self, u: Array) -> Array:
        """Return Bᴴu."""
        return np.asarray(self._factors * linear_maps.rmatvec(self.data, u))

    def measure(self, x: Array) -> Array:
        """Return Ax / norm, for x in the user's units."""
        return self.forward(self.scales * x)

    def get_column(self, index: int) -> Array:
        factor = np.broadcast_to(self._factors, self.shape[1])[index]
        return np.asarray(factor * linear_maps.get_column(self.data, index))

    def compute_gram_rows(self, indices: list[int]) -> Array:
        """Return these rows of BᴴB."""
        if not isinstance(self.data, np.ndarray):
            return np.array([self.adjoint(self.get_column(index)).conj() for index in indices])
        factors = np.broadcast_to(self._factors, self.shape[1])
        return np.asarray((self.data[:, indices] * factors[indices]).conj().T @ self.data * factors)

    def to_array(self) -> Array:
        return np.asarray(linear_maps.to_array(self.data) * self._factors)

    @cached_property
    def operator(self) -> Operator:
        """B with its spectrum and LMMSE filter, for message passing."""
        return select_operator(self.data, self._factors, self.solve_count)

    @cached_property
    def matrix_free(self) -> MatrixFree:
        """B with a Lanczos estimate of its spectrum."""
        return build_matrix_free(self.data, self._factors)

    @cached_property
    def max_eigenvalue(self) -> float:
        """The largest eigenvalue of BᴴB, estimated from below by ten Lanczos steps."""
        start = np.random.default_rng(0).standard_normal(self.shape[1])
        lanczos = Lanczos(lambda z: self.adjoint(self.forward(z)), start)
        return float(lanczos.compute_gauss_rule(10)[0].max())

    @cached_property
    def svd(self) -> tuple[Array, Array, Array]:
        """U, the singular values and Vᴴ of a small B, truncated to its numerical rank."""
        left, values, right = np.linalg.svd(self.to_array(), full_matrices=False)
        rank = np.count_nonzero(values > values[0] * max(self.shape) * np.spacing(1))
        return left[:, :rank], values[:rank], right[:rank]

    @cached_property
    def effective_row_count(self) -> float:
        """The number of rows over which the middle column spreads: its participation ratio."""
        powers = abs_squared(self.get_column(self.shape[1] // 2))
        return float(powers.sum() ** 2 / (powers @ powers or 1))

    @cached_property
    def has_coherent_columns(self) -> bool:
        """Whether a probed column is far more correlated with one column than with most."""
        rows = self._probe_correlations
        return bool((rows.max(axis=1) - np.quantile(rows, 0.9, axis=1) > MAX_COHERENCE).any())

    @cached_property
    def is_incoherent(self) -> bool:
        """Whether every entry of x interferes with all others alike, as message passing assumes."""
        if self.is_uneven or self.has_coherent_columns:
            return False
        interference = 1 + abs_squared(self._probe_correlations).sum(axis=1)
        if _is_uniform(interference) or not isinstance(self.operator, Dense):
            return _is_uniform(interference)
        # Correlated rows also make the Gram row norms differ, but the LMMSE filter undoes that.
        # So compare the diagonal of the filter's response instead, at an SNR of 20 dB.
        responses = [
            self.operator.solve_regularized(self.get_column(j), 0.01, None)[j] for j in self._probes
        ]
        return _is_uniform(np.abs(responses))

    def has_uniform_interference(self, x: Array) -> bool:
        """Whether the largest entries of x interfere with each other no more than with the rest.

        This fails in MRI, where the large coarse wavelets alias only among themselves. A random
        half of x, with random signs, is passed through BᴴB and observed on the other half.
        """
        signs, z = np.random.default_rng(0).choice([-1, 0, 0, 1], x.size), x * self.scales
        powers = abs_squared(self.adjoint(self.forward(signs * z))[signs == 0])
        count = min(max(30, int(0.03 * powers.size)), powers.size)  # The coarsest wavelet bands
        largest = np.argpartition(np.abs(z[signs == 0]), -count)[-count:]
        return bool(powers[largest].mean() <= MAX_INTERFERENCE_RATIO * powers.mean())

    @cached_property
    def _probes(self) -> list[int]:
        quarters = np.array_split(np.arange(self.shape[1]), len(PROBE_NORM_QUANTILES))
        return [
            int(part[np.argsort(self.column_norms[part], kind="stable")[int(quantile * part.size)]])
            for part, quantile in zip(quarters, PROBE_NORM_QUANTILES, strict=True)
            if part.size
        ]

    @cached_property
    def _probe_correlations(self) -> Array:
        """For each probed column, the magnitudes of its correlations with the other columns."""
        rows = np.abs(self.compute_gram_rows(self._probes))
        diagonal = np.arange(len(rows)), self._probes
        rows /= np.maximum(rows[diagonal], np.finfo(float).tiny)[:, None]
        rows[diagonal] = 0
        return np.asarray(rows)


def _is_uniform(values: Array) -> bool:
    return bool(values.max() < MAX_INTERFERENCE_RATIO * values.min())
