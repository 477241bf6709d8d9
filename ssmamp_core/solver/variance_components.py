"""The random-effects model: z is Gaussian with variance ρσ², and y weighs the values of ρ.

Along a left singular vector of B with eigenvalue λ, y then has the variance (1 + ρλ) σ².
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from ssmamp_core.arrays import Array, abs_squared
from ssmamp_core.quadrature.spectral import Lanczos
from ssmamp_core.solver.posterior import get_half_dimension
from ssmamp_core.solver.problem import Problem

SNR_GRID = np.geomspace(1e-2, 1e22, 240)
"""The signal-to-noise ratios of y, with equal prior weights. The last represents no noise."""
LANCZOS_STEP_COUNT = 100
"""Without an SVD, this many steps estimate the spectrum well enough to find the decade of ρ."""


class VarianceComponents(NamedTuple):
    """The values of ρ, each with its σ² and its log-likelihood."""

    ratios: Array
    noise_variances: Array
    log_likelihoods: Array

    @property
    def log_evidence(self) -> float:
        return float(logsumexp(self.log_likelihoods) - np.log(self.ratios.size))

    @property
    def weights(self) -> Array:
        """The posterior of ρ without its tails, where a huge ρ would dominate the variance."""
        weights = softmax(self.log_likelihoods)
        weights *= weights > 0.01 * weights.max()
        return np.asarray(weights / weights.sum())

    @property
    def signal_variance(self) -> float:
        return float(self.weights @ (self.ratios * self.noise_variances))

    @property
    def noise_variance(self) -> float:
        return float(self.weights @ self.noise_variances)


def fit_variance_components(problem: Problem) -> VarianceComponents:
    """Evaluate the marginal likelihood of y over SNR_GRID, using any given prior variance or σ²."""
    m, prior, noise_variance = problem.y.size, problem.prior, problem.noise_variance
    eigenvalues, multiplicities, nodes, powers, null_power = _decompose(problem)
    ratios = SNR_GRID * m / (eigenvalues @ multiplicities)
    if prior and noise_variance:
        ratios = np.array([prior.mixture.variance / noise_variance])
    quadratic_forms = (1 / (1 + np.outer(ratios, nodes))) @ powers + null_power
    if noise_variance:
        noises = np.full(ratios.size, noise_variance)
    elif prior:
        noises = prior.mixture.variance / ratios
    else:
        noises = np.maximum(quadratic_forms / m, problem.power / SNR_GRID[-1] ** 2)
    log_determinants = np.log1p(np.outer(ratios, eigenvalues)) @ multiplicities + m * np.log(noises)
    log_likelihoods = -get_half_dimension(problem.y) * (log_determinants + quadratic_forms / noises)
    return VarianceComponents(ratios, noises, log_likelihoods)


def _decompose(problem: Problem) -> tuple[Array, Array, Array, Array, float]:
    """Return the eigenvalues of BᴴB and their multiplicities; nodes in that spectrum and the power
    of y at each; and the power of y outside the range of B.
    """
    matrix, y = problem.matrix, problem.y
    # Without a floor on the last, exact data would need a ρ beyond the grid.
    if matrix.is_small:
        left, values, _ = matrix.svd
        coordinates, null_dimension = left.conj().T @ y, y.size - values.size
        null_power = abs_squared(y - left @ coordinates).sum() * (null_dimension > 0)
        null_power = max(null_power, null_dimension * problem.min_noise_variance)
        return values**2, np.ones(values.size), values**2, abs_squared(coordinates), null_power
    rule = matrix.matrix_free.compute_quadrature(LANCZOS_STEP_COUNT)
    lanczos = Lanczos(lambda z: matrix.adjoint(matrix.forward(z)), matrix.adjoint(y))
    nodes, weights = lanczos.compute_gauss_rule(LANCZOS_STEP_COUNT)
    null_power = abs_squared(y).sum() - (weights / nodes).sum()
    null_power = max(null_power, y.size * problem.min_noise_variance)
    multiplicities = matrix.shape[1] * rule.weights / rule.nodes
    return rule.nodes, multiplicities, nodes, weights / nodes, null_power
