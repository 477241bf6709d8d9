"""Singular value distributions of A, normalised to tr(AᴴA)/N = 1."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from math import inf, log, sqrt

import numpy as np

from ssmamp_core import checks
from ssmamp_core.arrays import Array
from ssmamp_core.quadrature.spectral import Quadrature
from ssmamp_core.routines import compute_legendre_rule


class Spectrum(ABC):
    r"""Base class of distributions of the :math:`J = \min(M, N)` singular values of A.

    Every spectrum is normalised to :math:`\operatorname{tr}(A^H A)/N = 1`.

    See Also
    --------
    Geometric, MarchenkoPastur, SingularValues
    """

    @abstractmethod
    def _discretise_density(self, delta: float, size: int) -> tuple[Array, Array, float, float]:
        """Return unnormalised eigenvalue nodes and weights, and the two bounds of the support."""

    @abstractmethod
    def _compute_eigenvalues(self, delta: float, count: int) -> Array:
        """Return `count` unnormalised eigenvalues in decreasing order."""

    @property
    def nodes_per_polynomial(self) -> float:
        """The number of quadrature nodes needed per orthogonal polynomial in λ."""
        return 2.5

    def compute_quadrature(self, delta: float, size: int = 128) -> Quadrature:
        r"""Compute a quadrature rule for the eigenvalues of :math:`A^H A` as N → ∞.

        Parameters
        ----------
        delta : float
            Measurement ratio M/N.
        size : int, default 128
            Number of nodes for a continuous spectrum. A discrete spectrum ignores it.

        Returns
        -------
        Quadrature
            Nodes and weights for expectations of the form :math:`E[\lambda h(\lambda)]`.
        """
        nodes, probabilities, min_eigenvalue, max_eigenvalue = self._discretise_density(delta, size)
        probabilities = probabilities * (min(delta, 1) / probabilities.sum())
        scale = 1 / float(probabilities @ nodes)
        centre = scale * (max_eigenvalue + (min_eigenvalue if delta <= 1 else 0)) / 2
        nodes, probabilities = scale * nodes[nodes > 0], probabilities[nodes > 0]
        return Quadrature(nodes, probabilities * nodes, centre)

    def singular_values(self, m: int, n: int) -> Array:
        """Compute the singular values of a finite matrix with this spectrum.

        Parameters
        ----------
        m, n : int
            Numbers of rows and columns.

        Returns
        -------
        ndarray
            The ``min(m, n)`` singular values in decreasing order. Their squares sum to ``n``.
        """
        eigenvalues = self._compute_eigenvalues(m / n, min(m, n))
        return np.asarray(np.sqrt(eigenvalues * (n / eigenvalues.sum())))


@dataclass(frozen=True)
class Geometric(Spectrum):
    r"""Singular values in geometric progression, as in the paper's section VIII.

    .. math:: d_i / d_{i+1} = \kappa^{1/J}, \qquad J = \min(M, N)

    Parameters
    ----------
    kappa : float
        Condition number :math:`\kappa` of A in the large-system limit, from 1 to 1e6. The
        non-zero eigenvalues of :math:`A^H A` span a factor of :math:`\kappa^2`. A value of 1
        gives orthogonal rows or columns of equal norm.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> values = ssm.Geometric(kappa=8).singular_values(3, 6)
    >>> (values / values[-1]).round(3).tolist()
    [4.0, 2.0, 1.0]
    """

    kappa: float

    def __post_init__(self) -> None:
        checks.check_real("kappa", self.kappa, 1, 1e6)

    @property
    def nodes_per_polynomial(self) -> float:
        """The number of quadrature nodes needed per orthogonal polynomial in λ.

        It grows with ``kappa``: the nodes are spaced in log λ, so fewer lie near the largest λ.
        """
        return max(super().nodes_per_polynomial, sqrt(2 * log(self.kappa)))

    def _discretise_density(self, delta: float, size: int) -> tuple[Array, Array, float, float]:
        positions, weights = _compute_unit_legendre_rule(size)
        return self.kappa ** (-2 * positions), weights, float(self.kappa) ** -2, 1.0

    def _compute_eigenvalues(self, delta: float, count: int) -> Array:
        return np.asarray(self.kappa ** (-2 * np.arange(count) / count))


@dataclass(frozen=True)
class MarchenkoPastur(Spectrum):
    r"""The Marchenko–Pastur law: the limiting spectrum of a matrix with IID entries.

    The non-zero eigenvalues of :math:`A^H A` have the density

    .. math::

        p(\lambda) \propto \frac{\sqrt{(\lambda_+ - \lambda)(\lambda - \lambda_-)}}{\lambda},
        \qquad \lambda_\pm = (1 \pm \delta^{-1/2})^2.

    Examples
    --------
    At :math:`\delta = 1/4` the singular values lie between 1 and 3:

    >>> import ssmamp_core as ssm
    >>> ssm.MarchenkoPastur().singular_values(1000, 4000)[[-1, 0]].round(1).tolist()
    [1.0, 3.0]
    """

    def _discretise_density(self, delta: float, size: int) -> tuple[Array, Array, float, float]:
        min_eigenvalue, max_eigenvalue = (1 - delta**-0.5) ** 2, (1 + delta**-0.5) ** 2
        positions, weights = _compute_unit_legendre_rule(size)
        # Cubing concentrates the nodes at the lower edge, which reaches zero when δ = 1.
        angles = np.pi * positions**3
        nodes = min_eigenvalue + (max_eigenvalue - min_eigenvalue) * np.sin(angles / 2) ** 2
        density = weights * (positions * np.sin(angles)) ** 2 / nodes
        return nodes, density, min_eigenvalue, max_eigenvalue

    def _compute_eigenvalues(self, delta: float, count: int) -> Array:
        nodes, probabilities, _, _ = self._discretise_density(delta, 512)
        cdf = (np.cumsum(probabilities) - probabilities / 2) / probabilities.sum()
        return np.asarray(np.interp((np.arange(count, 0, -1) - 0.5) / count, cdf, nodes))


@dataclass(frozen=True, repr=False)
class SingularValues(Spectrum):
    """An empirical spectrum, given by a list of singular values.

    A matrix of another size takes its singular values from the quantiles of the list.

    Parameters
    ----------
    values : array_like
        Non-negative singular values, in any order and at any scale. At least one must be
        positive. Zeros make A rank-deficient.
    max_snr_db : float, optional
        The largest SNR at which the list is accurate, if it is an estimate. Predictions and
        simulations reject a higher one. Unlimited by default.

    See Also
    --------
    singular_values, Scenario.from_matrix

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> ssm.SingularValues([10, 30]).singular_values(4, 20).round(3).tolist()
    [3.0, 3.0, 1.0, 1.0]
    """

    values: Sequence[float] | Array
    max_snr_db: float = field(default=inf, kw_only=True)

    def __post_init__(self) -> None:
        if self.max_snr_db != inf:
            checks.check_real("max_snr_db", self.max_snr_db, -1000, 1000)
        values = checks.check_array("values", self.values, signed=False)
        if not values.any():
            raise ValueError("values must contain a positive singular value, but all are zero")
        object.__setattr__(self, "values", tuple(values.tolist()))

    def __repr__(self) -> str:
        limit = "" if self.max_snr_db == inf else f", max_snr_db={self.max_snr_db}"
        return f"SingularValues({list(self.values)}{limit})"

    @cached_property
    def _sorted_eigenvalues(self) -> Array:
        """The squared singular values in decreasing order, divided by the largest."""
        values = np.sort(self.values)[::-1]
        return np.asarray((values / values[0]) ** 2)

    def _discretise_density(self, delta: float, size: int) -> tuple[Array, Array, float, float]:
        eigenvalues = self._sorted_eigenvalues
        return eigenvalues, np.ones(eigenvalues.size), eigenvalues[-1], 1.0

    def _compute_eigenvalues(self, delta: float, count: int) -> Array:
        eigenvalues = self._sorted_eigenvalues
        return np.asarray(eigenvalues[np.arange(count) * eigenvalues.size // count])


@cache
def _compute_unit_legendre_rule(size: int) -> tuple[Array, Array]:
    """Return the Gauss–Legendre rule with `size` nodes on [0, 1]."""
    nodes, weights = compute_legendre_rule(size)
    return (nodes + 1) / 2, weights / 2
