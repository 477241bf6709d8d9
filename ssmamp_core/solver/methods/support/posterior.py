"""The Gaussian posterior of z given its support S, and the effect of changing S.

The columns of B have norms near one, G = BᴴB, and z_j is N(mean_j, variance_j) if j is in S.
Everything follows from P = G + diag(σ²/variance) and b = Bᴴy + σ² mean/variance.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack
from scipy.special import expit

from ssmamp_core.arrays import Array, abs_squared, sample_gaussian
from ssmamp_core.model.linear_maps import is_operator
from ssmamp_core.solver.matrix import Matrix
from ssmamp_core.solver.posterior import Posterior, get_half_dimension
from ssmamp_core.solver.thresholds import SINGLE_PRECISION_RTOL

PIVOT_TOLERANCE = 1e-11
"""A column whose squared distance from the others is below this is dependent within rounding."""
MAX_CACHED_ENTRIES = 2**25
"""The number of entries of G to cache: 256 MB if they are real."""


class NormalEquations:
    """Bᴴy, and the rows of G on demand."""

    def __init__(self, matrix: Matrix, y: Array) -> None:
        self.matrix, self.y, self.size = matrix, y, matrix.shape[1]
        self.correlations, self.y_energy = matrix.adjoint(y), float(abs_squared(y).sum())
        self.diagonal = (matrix.column_norms / matrix.scales) ** 2
        self._is_estimated = np.full(self.size, is_operator(matrix.data))
        self._rows: dict[int, Array] = {}

    def get_rows(self, indices: list[int]) -> Array:
        if len(self._rows) * self.size > MAX_CACHED_ENTRIES:
            self._rows.clear()
        if missing := [j for j in indices if j not in self._rows]:
            rows = self.matrix.compute_gram_rows(missing)
            self._rows.update(zip(missing, rows, strict=True))
            # An operator's probed norms are too rough to rank correlated columns, so measure those.
            for j in np.flatnonzero(self._is_estimated & (np.abs(rows) > 0.4).any(axis=0)).tolist():
                self.diagonal[j] = abs_squared(self.matrix.get_column(j)).sum()
                self._is_estimated[j] = False
        return np.array([self._rows[j] for j in indices], self.y.dtype).reshape(-1, self.size)


class SlabParameters(NamedTuple):
    """Each entry's prior mean and variance if it is active, and σ²."""

    means: Array | float
    variances: Array
    noise_variance: float


class SupportPosterior:
    """The posterior of z given the active set. Entries with dependent columns are dropped."""

    def __init__(self, equations: NormalEquations, active: list[int], slab: SlabParameters) -> None:
        self.equations, self.slab, active = equations, slab, sorted(active)
        self.ridge = slab.noise_variance / slab.variances
        rows = equations.get_rows(active)
        kept, self.root = _invert_cholesky(rows[:, active] + np.diag(self.ridge[active]))
        self.active, self.gram_rows = [active[i] for i in kept], rows[kept]
        self.z = np.zeros(equations.size, dtype=equations.y.dtype)
        self._correlations = equations.correlations  # Bᴴ(y − Bz)
        self._refine()
        self._correlations = (
            self._correlations - (self.z[self.active].conj() @ self.gram_rows).conj()
        )
        explained = np.vdot(self.z, equations.correlations + self._correlations).real
        self.residual_energy = equations.y_energy - float(explained)
        if self.residual_energy < SINGLE_PRECISION_RTOL * equations.y_energy:
            # G loses the digits that a close fit needs, so refine with B itself.
            self._measure_residual()
            self._refine()
            self._measure_residual()

    @property
    def gradient(self) -> Array:
        """b − Pz."""
        return np.asarray(self._correlations + self.ridge * (self.slab.means - self.z))

    @property
    def variances(self) -> Array:
        """The posterior variances of the active entries."""
        return np.asarray(self.slab.noise_variance * abs_squared(self.root).sum(axis=0))

    @property
    def z_scores(self) -> Array:
        return np.asarray(np.abs(self.z[self.active]) / np.sqrt(self.variances))

    @property
    def log_likelihood(self) -> float:
        """log p(y | S, slab) with z integrated out, up to a constant."""
        slab, y = self.slab, self.equations.y
        prior_term = (abs_squared(self.z - slab.means) / slab.variances)[self.active].sum()
        log_determinant = -np.log(abs_squared(self.root.diagonal()) * self.ridge[self.active]).sum()
        data_term = self.residual_energy / slab.noise_variance + y.size * np.log(
            slab.noise_variance
        )
        return -get_half_dimension(y) * float(prior_term + log_determinant + data_term)

    def sample(self, rng: np.random.Generator) -> tuple[Array, float]:
        """Return a draw of z, and its ‖y − Bz‖²."""
        z, active = self.z.copy(), self.active
        white = np.sqrt(self.slab.noise_variance) * sample_gaussian(
            len(active), z.dtype.kind == "c", rng
        )
        offset = self.root.conj().T @ white
        z[active] += offset
        slope = 2 * self._correlations[active] + self.ridge[active] * offset
        return z, self.residual_energy + float(
            np.vdot(white, white).real - np.vdot(offset, slope).real
        )

    def _refine(self) -> None:
        self.z[self.active] += self.root.conj().T @ (self.root @ self.gradient[self.active])

    def _measure_residual(self) -> None:
        matrix = self.equations.matrix
        residual = self.equations.y - matrix.forward(self.z)
        self._correlations = matrix.adjoint(residual)
        self.residual_energy = float(abs_squared(residual).sum())


def _invert_cholesky(matrix: Array) -> tuple[Array, Array]:
    """Return the independent rows of a Hermitian matrix, and L⁻¹ for their Cholesky factor L."""
    if not matrix.size:
        return np.zeros(0, dtype=int), matrix
    is_complex = matrix.dtype.kind == "c"
    factorize = lapack.zpstrf if is_complex else lapack.dpstrf
    invert = lapack.ztrtri if is_complex else lapack.dtrtri
    # The diagonal is near one throughout. A slight ramp keeps rounding from choosing the pivots.
    ramp = 1 - 1e-9 * np.arange(len(matrix)) ** 0.5
    factor, order, rank, _ = factorize(
        matrix * np.outer(ramp, ramp), tol=PIVOT_TOLERANCE / 2, lower=1
    )
    kept = order[:rank] - 1
    return kept, invert(np.tril(factor[:rank, :rank]), lower=1)[0] * ramp[kept]


class SweepTable:
    """The change in log p(S | y) when one entry enters, leaves or replaces another.

    This is the sweep operator (Goodnight, 1979) applied to P at the active entries. With
    H = (P_SS)⁻¹, entering and leaving are the same rank-one update of:

        entry j     pivot                value        column of the table
        active      −H_jj                z_j          −H_Sj
        inactive    P_jj − P_jS H P_Sj   (b − Pz)_j   H P_Sj

    `log_priors[k]` is the log prior of one support of size k, and ends with −∞.
    """

    def __init__(self, posterior: SupportPosterior, log_priors: Array) -> None:
        slab, root, active = posterior.slab, posterior.root, posterior.active
        self._equations, self._ridge = posterior.equations, posterior.ridge
        self._noise_variance, self._half = slab.noise_variance, get_half_dimension(posterior.z)
        self._log_priors = log_priors
        self._slab_gains = self._half * (
            np.log(self._ridge) - np.abs(slab.means) ** 2 / slab.variances
        )
        self.active, self.flip_count = active.copy(), 0
        self.is_active = np.zeros(posterior.z.size, dtype=bool)
        self.is_active[active] = True
        whitened = root @ posterior.gram_rows
        self._rows = root.conj().T @ whitened  # It grows in blocks, so it may have unused rows.
        self._rows[:, active] = -root.conj().T @ root
        # The pivots less the diagonal of G, which `NormalEquations` may still correct
        self._offsets = self._ridge - abs_squared(whitened).sum(axis=0)
        self._offsets[active] = -abs_squared(root).sum(axis=0)
        self._values = np.where(self.is_active, posterior.z, posterior.gradient)

    @property
    def _pivots(self) -> Array:
        return np.asarray(self._offsets + self._equations.diagonal * ~self.is_active)

    def compute_flip_gains(self) -> Array:
        """For each entry, return the gain if it enters S, or leaves S if it is active."""
        pivots, k, log_priors = self._pivots, len(self.active), self._log_priors
        is_dependent = (pivots < PIVOT_TOLERANCE) & ~self.is_active
        sizes = np.where(is_dependent, 1, np.abs(pivots))
        gains = (
            self._half / self._noise_variance * abs_squared(self._values) / sizes + self._slab_gains
        )
        gains = np.where(self.is_active, log_priors[k - 1] - gains, log_priors[k + 1] + gains)
        gains -= self._half * np.log(sizes) + log_priors[k]
        gains[is_dependent] = -np.inf
        return np.asarray(gains)

    def compute_swap_gains(self, leaving: list[int]) -> Array:
        """For each active entry in `leaving`, return a row of the gains if another replaces it."""
        rows, pivots = self._rows[[self.active.index(i) for i in leaving]], self._pivots
        indices = np.array(leaving, dtype=int)[:, None]
        inverse_diagonal, z = -pivots[indices], self._values[indices]
        is_independent = pivots > PIVOT_TOLERANCE
        pivots, values = pivots * is_independent, self._values * is_independent
        # Both steps share one denominator, in which their large terms cancel.
        sizes = inverse_diagonal * pivots + abs_squared(rows)
        is_excluded = (sizes <= PIVOT_TOLERANCE * inverse_diagonal) | self.is_active
        sizes[is_excluded] = 1
        reductions = inverse_diagonal * abs_squared(values) - abs_squared(z) * pivots
        reductions += (rows * values * (2 * z.conj())).real
        gains = self._half * (reductions / (self._noise_variance * sizes) - np.log(sizes))
        gains += self._slab_gains - self._slab_gains[indices]
        gains[is_excluded] = -np.inf
        gains[np.arange(indices.size), indices[:, 0]] = 0
        return np.asarray(gains)

    def flip(self, j: int) -> None:
        """Remove entry j from S if it is active, and otherwise add it unless it is dependent."""
        self.flip_count, k = self.flip_count + 1, len(self.active)
        if self.is_active[j]:
            slot = self.active.index(j)
            row = self._rows[slot].copy()
            self._rows[slot], self.active[slot] = self._rows[k - 1], self.active[-1]
            self.active.pop()
            self._sweep(j, row)
            return
        gram_row = self._equations.get_rows([j])[0]
        row = gram_row * ~self.is_active - gram_row.take(self.active) @ self._rows[:k]
        row[j] += self._ridge[j]
        pivot = row[j].real
        self._offsets[j] = pivot - self._equations.diagonal[j]
        if pivot >= PIVOT_TOLERANCE:
            self._sweep(j, row)
            if k == len(self._rows):
                self._rows = np.concatenate([self._rows, np.empty((8 + k // 4, row.size))])
            self._rows[k] = row / pivot
            self._rows[k, j] = -1 / pivot
            self.active.append(j)

    def _sweep(self, j: int, row: Array) -> None:
        pivot, value, table = row[j].real, self._values[j], self._rows[: len(self.active)]
        if self.active:
            column = table[:, j].copy()
            rank_one_update = blas.zgeru if row.dtype.kind == "c" else blas.dger
            rank_one_update(-1 / pivot, row, column, a=table.T, overwrite_a=1)
            table[:, j] = column / abs(pivot)
        self._offsets -= abs_squared(row) / pivot
        self._values -= row.conj() * (value / pivot)
        self._offsets[j] = -1 / pivot - self._equations.diagonal[j] * self.is_active[j]
        self._values[j] = value / abs(pivot)
        self.is_active[j] ^= True

    def compute_conditionals(self, noise_variance: float) -> Posterior:
        """Return each entry's posterior, given S elsewhere: the Rao–Blackwellised statistics."""
        gains, pivots = self.compute_flip_gains(), self._pivots
        inclusion = expit(np.where(self.is_active, -gains, gains))
        inverse = np.where(self.is_active, -pivots, 1 / np.maximum(pivots, PIVOT_TOLERANCE))
        mean = np.where(self.is_active, self._values, self._values * inverse)
        variance = inclusion * (noise_variance * inverse + (1 - inclusion) * abs_squared(mean))
        return Posterior(inclusion * mean, variance, inclusion, noise_variance)
