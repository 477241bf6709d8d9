"""Optimal damping: each output is replaced by its minimum-variance combination with past ones."""

import numpy as np
from numpy.typing import ArrayLike

from ssmamp_core.amp.state import DampedOutput, GramBuffer, UndampedOutputs
from ssmamp_core.arrays import Array
from ssmamp_core.routines import solve_semidefinite

PIVOT_RTOL = 1e-13
"""Ratio of Cholesky pivot to variance below which a candidate is linearly dependent."""

COVARIANCE_RTOL = 1e-12
"""Assumed error of a predicted covariance relative to its variances, well above float64's."""


def compute_optimal_weights(gram: Array, gains: Array) -> Array:
    """Return c = G⁻¹g / (gᵀG⁻¹g), which minimises cᴴGc subject to gᵀc = 1.

    G is `gram` and g is `gains`. This gives optimal damping (32b), the optimal ξ_t (89) and the
    Krylov step. Pivoted Cholesky gives linearly dependent candidates zero weight, as in Lemma 9.
    """
    if gains.size == 2 and gram.dtype.kind == "f":
        # The closed form (89), which MAMP evaluates at every iteration, is ten times as fast.
        ((a, b), (_, c)), (g, h) = gram.tolist(), gains.tolist()
        first, second = c * g - b * h, a * h - b * g
        if a > 0 and a * c - b * b > 1e-6 * a * c > 0 and (gain := first * g + second * h) > 0:
            return np.array([first / gain, second / gain])
    scale = np.maximum(gram.diagonal().real, 1e-200) ** -0.5
    correlation = gram * scale
    correlation *= scale[:, None]
    weights = solve_semidefinite(correlation, gains * scale, PIVOT_RTOL)
    weights *= scale
    if gain := gains.dot(weights):
        return np.asarray(weights / gain)
    # No candidate has a positive variance: fall back to the last one.
    weights[-1] = 1
    return weights


def damped_covariance(covariance: ArrayLike, weights: ArrayLike) -> Array:
    r"""Compute the error covariance of damped estimates.

    Parameters
    ----------
    covariance : array_like of shape (t, t)
        The error covariance :math:`\tilde V` of the undamped estimates, real or complex.
    weights : array_like of shape (k, t)
        Row i contains the weights :math:`\zeta_i` of damped estimate i.

    Returns
    -------
    ndarray of shape (k, k)
        The Hermitian matrix :math:`v_{ij} = \zeta_i^H \tilde V \zeta_j` of (33d).

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> ssm.lbanded.damped_covariance([[4, 0], [0, 4]], [[1, 0], [0.5, 0.5]])
    array([[4., 2.],
           [2., 2.]])
    """
    rows = np.asarray(weights)
    product = rows.conj() @ np.asarray(covariance) @ rows.T
    return np.asarray((product + product.conj().T) / 2)


class Damping:
    """Computes the damping weights ζ_t of (62c) or (62d) in a run.

    Parameters
    ----------
    length : int or None
        The latest output is combined with the ``length - 1`` previous damped outputs, so 1
        disables damping. None combines all outputs so far, as in Theorem 1.
    iterations : int
        The maximum number of calls to `damp`.
    shrinkage : float, default 0
        Regularisation for ``length=None``, where large weights of opposite sign would overfit an
        estimated covariance. Each output's variance is increased by `shrinkage` times its squared
        distance from the latest output.
    factor : float, optional
        A fixed weight for the latest output, in place of the optimal weights. The previous damped
        output gets the remainder, so `length` must be 2.
    """

    def __init__(
        self,
        length: int | None,
        iterations: int,
        shrinkage: float = 0.0,
        factor: float | None = None,
    ) -> None:
        self._length, self._shrinkage, self._factor = length, shrinkage, factor
        self._weights = np.eye(iterations)
        self._ones = np.ones(iterations)
        self._output_count = 0

    def damp(self, outputs: UndampedOutputs) -> DampedOutput:
        """Return the damped version of the latest of the `outputs`."""
        # The offsets do not affect the weights, because they are all equal if damping is enabled.
        weights = self._append_weights(outputs.gram)
        zeta, offsets = weights[-1], outputs.offsets
        if self._length == 1:
            variance = outputs.gram[-1, -1] + (0 if offsets is None else 2 * offsets[-1])
        else:
            variance = zeta @ outputs.gram @ zeta + (0 if offsets is None else 2 * zeta @ offsets)
        if (deficit := outputs.min_variance - variance) > 0:
            variance = outputs.min_variance
            if offsets is not None:
                outputs = outputs._replace(offsets=offsets + deficit / 2)
        return DampedOutput(outputs, weights, float(variance), self._length != 1)

    def _append_weights(self, covariance: Array) -> Array:
        """Compute the row ζ_t for the latest output, and return the t × t weight matrix."""
        self._output_count = t = self._output_count + 1
        weights = self._weights[:t, :t]
        if self._length is None:
            covariance = self._apply_shrinkage(covariance)
            weights[-1] = zeta = compute_optimal_weights(covariance, self._ones[:t])
            if np.count_nonzero(zeta) < t:
                # Rounding determines which outputs are dropped. Keep ζ_{t−1} if it is better.
                previous = weights[t - 2]
                if previous @ covariance @ previous < zeta @ covariance @ zeta:
                    weights[-1] = previous
        elif self._length > 1 and self._factor and t > 1:
            weights[-1] = self._factor * weights[-1] + (1 - self._factor) * weights[-2]
        elif self._length > 1:
            window = weights[-self._length :]
            gram = window.dot(covariance).dot(window.T)
            weights[-1] = compute_optimal_weights(gram, self._ones[: len(gram)]).dot(window)
        return weights

    def _apply_shrinkage(self, covariance: Array) -> Array:
        if not self._shrinkage:
            return covariance
        variances = covariance.diagonal()
        distances = np.maximum(variances + variances[-1] - 2 * covariance[-1], 0)
        return np.asarray(covariance + np.diag(self._shrinkage * distances))


class PredictedDamping(Damping):
    """Damping in state evolution, which also computes the covariance of the damped outputs.

    Each output gets an independent error of `COVARIANCE_RTOL` times its variance. This diagonal
    loading penalises weights that would amplify rounding error into a spurious MSE reduction.
    """

    def __init__(self, length: int | None, iterations: int, factor: float | None = None) -> None:
        super().__init__(length, iterations, factor=factor)
        self._loaded_gram, self._damped_gram = GramBuffer(iterations), GramBuffer(iterations)

    def damp(self, outputs: UndampedOutputs) -> DampedOutput:
        if self._length == 1:
            weights, covariance = self._append_weights(outputs.gram), outputs.gram
        else:
            loaded_gram = self._loaded_gram.append(outputs.gram[-1])
            loaded_gram[-1, -1] *= 1 + COVARIANCE_RTOL
            weights = self._append_weights(loaded_gram)
            row = loaded_gram.dot(weights[-1])
            if self._length is None:
                # By Lemma 9, the new row is constant and its variance does not increase.
                max_variance = self._damped_gram.matrix.item(-1) if len(weights) > 1 else np.inf
                covariance = self._damped_gram.append(min(row.dot(weights[-1]), max_variance))
            else:
                covariance = self._damped_gram.append(weights.dot(row))
        variance = max(covariance.item(-1), outputs.min_variance)
        return DampedOutput(outputs, weights, variance, self._length != 1, covariance)


def compute_rounding_fraction(damped: DampedOutput) -> float:
    """Return the largest fraction of a predicted variance that is due to `COVARIANCE_RTOL`."""
    assert damped.covariance is not None
    rounding_variances = COVARIANCE_RTOL * damped.weights**2 @ damped.undamped.gram.diagonal()
    return float((rounding_variances / damped.covariance.diagonal()).max())
