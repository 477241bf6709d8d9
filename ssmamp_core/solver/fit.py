"""A method's result for one column of y, together with the data in the user's units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr

from ssmamp_core.arrays import Array, abs_squared
from ssmamp_core.model import linear_maps
from ssmamp_core.model.priors import Prior
from ssmamp_core.solver.methods.interface import MethodResult
from ssmamp_core.solver.preprocessing import Preprocessor, Reduction
from ssmamp_core.solver.problem import Problem


@dataclass(frozen=True, eq=False)
class Fit:
    preprocessor: Preprocessor
    reduction: Reduction
    result: MethodResult
    y: Array  # The rows that are not masked

    @property
    def problem(self) -> Problem:
        return self.reduction.problem

    @cached_property
    def prior(self) -> Prior:
        """The problem's prior, as given or learnt."""
        return self.problem.prior or self.result.prior or self.result.posterior.match_prior()

    @cached_property
    def x(self) -> Array:
        return self.reduction.restore_x(self.result.posterior.mean, self.prior)

    @cached_property
    def weights(self) -> Array:
        """The weights of the rows of `y`."""
        return np.asarray(self.preprocessor.weights[self.preprocessor.weights > 0])

    @cached_property
    def _noiseless_y(self) -> Array:
        z = linear_maps.matvec(self.preprocessor.A, self.x)[self.preprocessor.weights > 0]
        output = self.preprocessor.model.output
        return output.measure_real_and_imag(z, np.zeros_like(z)) if output else z

    @cached_property
    def intercept(self) -> complex:
        mean: complex = np.average(self.y - self._noiseless_y, weights=self.weights**2).item()
        return mean if self.preprocessor.model.has_intercept else 0.0

    @cached_property
    def fitted(self) -> Array:
        """The noiseless measurements of x, with the intercept."""
        return np.asarray(self._noiseless_y + self.intercept)

    @cached_property
    def residual_power(self) -> float:
        """On the problem's scale."""
        return self.problem.compute_residual_power(self.result.posterior.mean)

    @property
    def is_exact(self) -> bool:
        return self.problem.is_exact_fit(self.residual_power)

    @property
    def spare_fraction(self) -> float:
        """The fraction of the degrees of freedom that the fit leaves in the residual."""
        return min(self.residual_power / (self.result.posterior.noise_variance or 1), 1)

    @property
    def noise_variance(self) -> float:
        """σ² of a row of weight one, in the user's units."""
        return self.result.posterior.noise_variance * self.reduction.noise_unit

    @cached_property
    def intercept_information(self) -> float:
        """σ² over the variance of an intercept that is estimated together with x.

        That is the least ‖w − diag(w) A v‖² + σ² Σ |v_j|²/E|x_j|² over v, for the row weights w:
        the part of a constant that x cannot explain, if its entries are Gaussian with these powers.
        """
        posterior, matrix = self.result.posterior, self.problem.matrix
        powers = (abs_squared(posterior.mean) + posterior.variance) / posterior.noise_variance
        norms = matrix.norm * matrix.column_norms
        # The unknowns are scaled so that the columns, penalty included, have about equal norms.
        ridge = matrix.norm**2 / np.maximum(powers, np.finfo(float).tiny ** 0.5)
        factors = (norms**2 + ridge) ** -0.5
        weighted = linear_maps.weight_rows(self.preprocessor.A, self.preprocessor.weights)
        columns = linear_maps.select_columns(weighted, matrix.column_mask, factors)
        penalty, m = np.sqrt(ridge) * factors, self.y.size
        system = LinearOperator(
            (m + factors.size, factors.size),
            lambda v: np.r_[linear_maps.matvec(columns, v), penalty * v],
            lambda u: linear_maps.rmatvec(columns, u[:m]) + penalty * u[m:],
            dtype=columns.dtype,
        )
        target = np.r_[self.weights, 0 * penalty].astype(columns.dtype)
        return float(lsqr(system, target, iter_lim=100)[3] ** 2)
