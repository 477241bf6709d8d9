"""Error covariances of any denoiser for correlated Gaussian inputs, without sampling.

For each x on a quadrature of the prior, the error φ_t(x + √v_t z) − x is expanded in Hermite
polynomials of z. By Mehler's formula, terms of degree k at two iterations whose inputs have
correlation ρ contribute ρ^k times the product of their coefficients.
"""

from functools import cache
from math import sqrt

import numpy as np

from ssmamp_core import checks
from ssmamp_core.arrays import Array, as_real
from ssmamp_core.quadrature.gaussian import build_normal_rule
from ssmamp_core.quadrature.signal import Components, iter_signal_rules


class HermiteSeries:
    """Hermite expansions of a denoiser's errors at successive iterations.

    Errors are sampled on a grid with one row per `noise` node and one column per `signal` node.

    Parameters
    ----------
    components : tuple of ndarray
        Weights, means and variances of the Gaussian mixture prior of x.
    min_noise_variance : float
        Smallest noise variance that the grid must resolve.
    is_circular : bool
        Whether the error is equivariant under a common phase rotation of x and the noise.
    capacity : int
        Maximum number of errors that will be appended.
    """

    def __init__(
        self, components: Components, min_noise_variance: float, is_circular: bool, capacity: int
    ) -> None:
        is_complex = components[1].dtype.kind == "c"
        self.noise, noise_weights, self._hermite_transform, self._degrees = _build_noise_basis(
            is_complex
        )
        # Each signal node stores coefficients for every error, plus about ten grid columns.
        bytes_per_node = (16 if is_complex else 8) * (
            self._degrees.size * capacity + 10 * self.noise.size
        )
        rules: list[tuple[Array, Array]] = []
        component_count = components[0].size
        for rule in iter_signal_rules(components, min_noise_variance, is_circular):
            # Components are sorted by variance, so later ones need about as many nodes or more.
            node_count = (
                sum(previous[0].size for previous in rules)
                + (component_count - len(rules)) * rule[0].size
            )
            remedy = "use fewer components or iterations, OAMP(), MAMP() or simulate"
            checks.check_table_memory(
                f"predicting with a prior of {component_count} components",
                bytes_per_node * node_count,
                remedy,
            )
            rules.append(rule)
        self.signal, signal_weights = (np.concatenate(part) for part in zip(*rules, strict=True))
        self._weights = np.outer(noise_weights, signal_weights)
        self._weighted_noise = self._weights * self.noise
        self._sqrt_signal_weights = np.sqrt(signal_weights)
        self._coefficients = np.zeros((self._degrees.size, capacity, as_real(self.signal).size))
        self._remainder_norms = np.zeros(capacity)  # Norm of each error's truncated terms

    def compute_inner_product(self, first: Array, second: Array) -> float:
        """Return E[Re(conj(first)·second)] for two arrays on the grid."""
        return float(np.vdot(first, self._weights * second).real)

    def compute_noise_inner_product(self, values: Array) -> float:
        """Return E[Re(conj(noise)·values)] for an array on the grid."""
        return float(np.vdot(self._weighted_noise, values).real)

    def append(self, error: Array, correlations: Array) -> Array:
        """Store `error`, and return its covariance with every stored error, itself included.

        `correlations` are the correlation coefficients of the corresponding denoiser inputs.
        """
        t = correlations.size - 1
        coefficients = self._compute_coefficients(error * self._sqrt_signal_weights)
        self._coefficients[:, t] = coefficients
        remainder_power = self.compute_inner_product(error, error) - np.vdot(
            coefficients, coefficients
        )
        self._remainder_norms[t] = sqrt(max(remainder_power, 0))
        correlation_powers = np.ones((self._degrees[-1] + 2, t + 1))
        correlation_powers[1:] = np.minimum(correlations, 1)
        np.multiply.accumulate(correlation_powers, out=correlation_powers)
        inner_products = (self._coefficients[:, : t + 1] @ coefficients[..., None])[..., 0]
        covariances = np.einsum("kt,kt->t", inner_products, correlation_powers[self._degrees])
        return np.asarray(
            covariances
            + correlation_powers[-1] * self._remainder_norms[: t + 1] * self._remainder_norms[t]
        )

    def _compute_coefficients(self, values: Array) -> Array:
        """Return the Hermite coefficients of `values`, with one row per entry of `_degrees`."""
        axis_node_count = self._hermite_transform.shape[1]
        coefficients = self._hermite_transform @ as_real(values).reshape(axis_node_count, -1)
        if values.dtype.kind == "c":
            coefficients = self._hermite_transform @ coefficients.reshape(
                len(coefficients), axis_node_count, -1
            )
            return np.asarray(coefficients[_get_degree_pairs(len(coefficients))])
        return np.asarray(coefficients)


@cache
def _get_degree_pairs(degree_count: int) -> tuple[Array, Array]:
    """Return all (real part, imaginary part) degree pairs with a sum below `degree_count`."""
    total_degree, real_degree = np.tril_indices(degree_count)
    return real_degree, total_degree - real_degree


@cache
def _build_noise_basis(is_complex: bool) -> tuple[Array, Array, Array, Array]:
    """Return the noise nodes (a column), weights, 1-D Hermite transform and degree of each term."""
    nodes, weights = build_normal_rule(0.4, 7.2) if is_complex else build_normal_rule(0.25, 8)
    degree_count = 28 if is_complex else 48
    hermite = np.ones((degree_count, nodes.size))
    hermite[1] = nodes
    for k in range(2, degree_count):
        hermite[k] = (nodes * hermite[k - 1] - sqrt(k - 1) * hermite[k - 2]) / sqrt(k)
    if not is_complex:
        return nodes[:, None], weights, hermite * weights, np.arange(degree_count)
    complex_nodes = sqrt(0.5) * np.add.outer(nodes, 1j * nodes).reshape(-1, 1)
    return (
        complex_nodes,
        np.outer(weights, weights).ravel(),
        hermite * weights,
        np.add(*_get_degree_pairs(degree_count)),
    )
