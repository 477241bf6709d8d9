"""From a column of y in the user's terms to a `Problem`, and from its result back.

Rows are weighted or dropped, the intercept is projected out, complex rows are split for a real x,
duplicate rows are removed, and everything is divided by the RMS column norm of A.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ssmamp_core import checks
from ssmamp_core.amp.denoisers import Denoiser
from ssmamp_core.arrays import MSE_FLOOR, Array, mean_square, sample_gaussian
from ssmamp_core.model import linear_maps
from ssmamp_core.model.column_norms import compute_column_norms
from ssmamp_core.model.linear_maps import LinearMap
from ssmamp_core.model.matrix_checks import SCALE_RANGE, ZERO_RTOL
from ssmamp_core.model.outputs import Output
from ssmamp_core.model.priors import POWER_RANGE, GaussianMixture, Prior
from ssmamp_core.model.quantiser import Quantiser
from ssmamp_core.solver.matrix import Matrix
from ssmamp_core.solver.output_channel import OutputChannel, ScaledOutput
from ssmamp_core.solver.problem import Problem
from ssmamp_core.solver.thresholds import SINGLE_PRECISION_RTOL


@dataclass(frozen=True)
class Model:
    """What the user assumes of every column of y, in the user's units."""

    prior: Prior | None
    noise_variance: float | None
    output: Output | None
    denoiser: Denoiser | None
    has_intercept: bool
    is_complex: bool  # Whether x is complex
    is_stacked: bool  # Whether x is real and the data complex, so that each part is a row
    may_rotate: bool  # Whether a complex y with one common phase may be solved as real
    column_count: int


class Reduction(NamedTuple):
    """A problem, with what maps its solution back to the user's units."""

    problem: Problem
    phase: complex  # The user's x is `phase` times the problem's
    noise_unit: float  # The user's σ² is this times the problem's

    def restore_x(self, x: Array, prior: Prior | None) -> Array:
        """Return the user's x, with the prior mean for the zero columns of A."""
        return self.problem.matrix.expand(x, prior.mixture.mean if prior else 0) * self.phase

    def restore_prior(self, prior: Prior) -> Prior:
        return _rotate_prior(prior, self.phase) if isinstance(self.phase, complex) else prior


class Preprocessor:
    """Reduces columns of y that have the same row weights, and shares the work on A among them."""

    def __init__(self, A: LinearMap, weights: Array, model: Model) -> None:
        self.A, self.weights, self.model = A, weights, model
        self._direction = weights[weights > 0]  # What an intercept adds to the weighted rows
        if not self._direction.size:
            raise ValueError("every row is masked, in A or in y")
        A = linear_maps.weight_rows(A, weights)
        A = self._remove_intercept(A) if model.has_intercept else A
        self._reduced = linear_maps.stack_real_imag(A) if model.is_stacked else A
        all_rows = np.ones(self._reduced.shape[0], dtype=bool)
        self._cache = all_rows, self._build_matrix(all_rows)
        self._repeated_rows = _find_repeated_rows(self._cache[1])

    def reduce(self, y: Array) -> Reduction:
        model = self.model
        matrix, y = self._reduce_rows((y * self.weights)[self.weights > 0])
        if y.any():
            checks.check_real("the largest entry of y", float(np.abs(y).max()), *SCALE_RANGE)
        if isinstance(model.output, Quantiser):  # Any number in a cell represents that cell.
            y = model.output.measure_real_and_imag(y, np.zeros_like(y))
        prior, phase = model.prior, _find_common_phase(y, model.prior) if model.may_rotate else None
        if phase:
            y, prior = (
                (y / phase).real.copy(),
                prior and _rotate_prior(prior, 1 / phase, is_real=True),
            )
        y, noise_unit = y / matrix.norm, matrix.norm**2 * (1 + model.is_stacked)
        noise_variance, channel = model.noise_variance, None
        if noise_variance is not None:
            floor = MSE_FLOOR * (mean_square(y) or POWER_RANGE[0])
            noise_variance = max(noise_variance / noise_unit, floor)
        if model.output:
            z_power = prior.power * matrix.shape[1] / matrix.shape[0] if prior else None
            channel = OutputChannel(
                ScaledOutput(model.output, matrix.norm), y, noise_variance, z_power
            )
        problem = Problem(matrix, y, prior, noise_variance, model.denoiser, channel)
        return Reduction(problem, phase or 1, noise_unit)

    def _remove_intercept(self, A: LinearMap) -> LinearMap:
        if self._direction.size == 1:
            raise ValueError("intercept=True needs at least two measurements, but y has one")
        projected = linear_maps.project_out(A, self._direction)
        if not isinstance(A, np.ndarray):
            return projected
        is_varying = np.linalg.norm(projected, axis=0) > ZERO_RTOL * compute_column_norms(A)
        if not is_varying.any():
            raise ValueError("every column of A is constant, so the intercept explains all of y")
        return projected * is_varying

    def _reduce_rows(self, y: Array) -> tuple[Matrix, Array]:
        model = self.model
        if model.has_intercept:
            projected = linear_maps.project_out(y, self._direction)
            y = projected * (np.abs(projected).max() > ZERO_RTOL * np.abs(y).max())
        y = (
            linear_maps.stack_real_imag(y)
            if model.is_stacked
            else y + 0j
            if model.is_complex
            else y
        )
        rows = self._find_distinct_rows(y)
        if (self._cache[0] != rows).any():
            self._cache = rows, self._build_matrix(rows)
        return self._cache[1], y[rows]

    def _build_matrix(self, rows: Array) -> Matrix:
        A = linear_maps.weight_rows(self._reduced, rows)
        return Matrix.build(A, self.model.column_count, normalize=not self.model.denoiser)

    def _find_distinct_rows(self, y: Array) -> Array:
        """Drop copies of a row, and zero rows with y = 0, which would be evidence of no noise.

        If over 1 % of the repeated rows differ in y, all are replicates that agree by chance.
        """
        rows, originals = self._repeated_rows
        magnitudes = np.abs(np.r_[y, 0])
        is_copy = np.abs(magnitudes[rows] - magnitudes[originals]) <= ZERO_RTOL * magnitudes.max()
        is_distinct = np.ones(y.size, dtype=bool)
        is_distinct[rows[is_copy]] = not y.any() or is_copy.sum() < 0.99 * rows.size
        return is_distinct


def _find_repeated_rows(matrix: Matrix) -> tuple[Array, Array]:
    """Return the rows that equal another up to sign, and those others. Index M is a zero row."""
    is_complex = linear_maps.is_complex(matrix.data)
    keys = np.abs(
        matrix.forward(sample_gaussian(matrix.shape[1], is_complex, np.random.default_rng(0)))
    )
    order = np.r_[keys.size, np.argsort(keys)]
    is_repeated = np.diff(np.r_[keys, 0][order]) <= ZERO_RTOL * keys.max()
    return order[1:][is_repeated], order[:-1][is_repeated]


def _find_common_phase(y: Array, prior: Prior | None) -> complex | None:
    """Return the phase that all of y and the prior's means share up to sign, if there is one.

    With a real A this is a real problem, whose errors are not circular as complex ones are.
    """
    phase = complex(np.exp(0.5j * np.angle(y @ y)))
    is_shared = all(
        np.abs((values / phase).imag).max() <= SINGLE_PRECISION_RTOL * np.abs(values).max()
        for values in [y, *([prior.mixture.means] if prior else [])]
    )
    return phase if is_shared else None


def _rotate_prior(prior: Prior, phase: complex, *, is_real: bool = False) -> Prior:
    """Return the prior of phase · x."""
    mixture = prior.mixture
    means = (mixture.means * phase).real if is_real else mixture.means * phase
    return GaussianMixture(mixture.weights.tolist(), means.tolist(), mixture.variances.tolist())
