"""Inference for a Gaussian mixture in additive Gaussian noise. Every prior is such a mixture."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ssmamp_core.arrays import Array, abs_squared, sample_gaussian
from ssmamp_core.quadrature.gaussian import build_noise_rule

BLOCK_ENTRIES = 2**16
"""Maximum of (component count × entries of r) per block, which bounds temporary memory."""


@dataclass(frozen=True, eq=False)
class Mixture:
    """A Gaussian mixture, sorted by increasing variance. A variance of 0 is a point mass."""

    weights: Array
    means: Array
    variances: Array

    @classmethod
    def from_components(cls, weights: Array, means: Array, variances: Array) -> "Mixture":
        """Normalise `weights`, drop zero-weight components, and sort the rest by variance."""
        order = [k for k in np.argsort(variances, kind="stable") if weights[k] > 0]
        return cls(weights[order] / weights.sum(), means[order], variances[order])

    @property
    def is_complex(self) -> bool:
        return self.means.dtype.kind == "c"

    @property
    def half_dimensions(self) -> float:
        """Half the number of real dimensions of x, the exponent in a Gaussian density."""
        return 1.0 if self.is_complex else 0.5

    @cached_property
    def is_centred(self) -> bool:
        """Whether every component has mean 0, so that the density is circularly symmetric."""
        return not self.means.any()

    @cached_property
    def mean(self) -> complex:
        mean: complex = (self.weights @ self.means).item()
        return mean

    @cached_property
    def variance(self) -> float:
        return float(self.weights @ (self.variances + abs_squared(self.means - self.mean)))

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        """Draw `n` independent samples with `rng`."""
        component_indices = rng.choice(self.weights.size, size=n, p=self.weights)
        std = np.sqrt(self.variances)[component_indices]
        return np.asarray(
            self.means[component_indices] + std * sample_gaussian(n, self.is_complex, rng)
        )

    def _broadcast_parameters(self, r: Array) -> tuple[Array, Array, Array]:
        """Return the weights, means and variances, shaped to broadcast along a new first axis."""
        shape = (-1,) + (1,) * r.ndim
        return self.weights.reshape(shape), self.means.reshape(shape), self.variances.reshape(shape)

    def compute_responsibilities(
        self, r: Array, noise_variance: Array | float
    ) -> tuple[Array, Array]:
        """Return each component's posterior probability, and log p(r) up to a constant.

        The probabilities have the components along a new first axis.
        """
        weights, means, variances = self._broadcast_parameters(r)
        total_variance = variances + noise_variance
        odds = abs_squared(r if self.is_centred else r - means) * (
            -self.half_dimensions / total_variance
        )
        odds += np.log(weights) - self.half_dimensions * np.log(total_variance)
        max_log_odds = odds.max(axis=0)
        odds -= max_log_odds
        # Clip the exponent: exp is slow where it underflows, and such odds are negligible.
        np.exp(np.maximum(odds, -200, out=odds), out=odds)
        evidence = odds.sum(axis=0)
        odds /= evidence
        return odds, max_log_odds + np.log(evidence)

    def compute_component_posteriors(
        self, r: Array, noise_variance: Array | float
    ) -> tuple[Array, Array, Array]:
        """Return each component's posterior probability, mean and variance given `r`."""
        _, means, variances = self._broadcast_parameters(r)
        gain = variances / (variances + noise_variance)
        probabilities, _ = self.compute_responsibilities(r, noise_variance)
        return probabilities, gain * r + (1 - gain) * means, gain * noise_variance

    def posterior(self, r: Array, noise_variance: Array | float) -> tuple[Array, Array]:
        """Return the posterior mean and variance of x for each entry of the vector `r`."""
        block_size = BLOCK_ENTRIES // self.weights.size
        if r.size > block_size:
            variances = np.broadcast_to(noise_variance, r.shape)
            slices = (slice(k, k + block_size) for k in range(0, r.size, block_size))
            blocks = [
                self.posterior(r[s], variances[s] if np.ndim(noise_variance) else noise_variance)
                for s in slices
            ]
            mean, variance = map(np.concatenate, zip(*blocks, strict=True))
            return mean, variance
        if self._is_uniform_real_alphabet:
            return self._compute_alphabet_posterior(r, noise_variance)
        probabilities, means, variances = self.compute_component_posteriors(r, noise_variance)
        mean = (probabilities * means).sum(axis=0)
        return mean, (probabilities * (abs_squared(means - mean) + variances)).sum(axis=0)

    @cached_property
    def _is_uniform_real_alphabet(self) -> bool:
        return not (self.is_complex or self.variances.any() or np.ptp(self.weights))

    def _compute_alphabet_posterior(
        self, r: Array, noise_variance: Array | float
    ) -> tuple[Array, Array]:
        """Fast path of `posterior` for equiprobable real points, such as one axis of QAM."""
        points = self.means[:, None]
        odds = abs_squared(r - points) * (-0.5 / noise_variance)
        odds -= odds.max(axis=0)
        np.exp(np.maximum(odds, -200, out=odds), out=odds)
        odds /= odds.sum(axis=0)
        mean = self.means @ odds
        return mean, (odds * abs_squared(points - mean)).sum(axis=0)

    def mmse(self, noise_variance: Array) -> Array:
        """Return the MMSE at each `noise_variance`.

        It is the within-component variance, in closed form, plus a misclassification error for
        each pair of components. That error is concentrated where the narrower component has mass,
        so quadrature over the narrower one is accurate at any SNR.
        """
        noise_variance = noise_variance[..., None]
        mse = (self.variances * noise_variance / (self.variances + noise_variance)) @ self.weights
        nodes, weights = build_noise_rule(self.is_complex, self.is_centred)
        for k in range(self.weights.size - 1):
            r = self.means[k] + np.sqrt(self.variances[k] + noise_variance) * nodes
            probabilities, means, _ = self.compute_component_posteriors(r, noise_variance)
            squared_distances = abs_squared(means[k + 1 :] - means[k])
            pairwise_error = (probabilities[k + 1 :] * squared_distances).sum(axis=0)
            mse += self.weights[k] * (pairwise_error @ weights)
        return np.asarray(mse)

    def compute_mutual_information(self, noise_variance: Array) -> Array:
        """Return I(x; r) in nats, for r = x plus Gaussian noise of each `noise_variance`.

        With K the component index, it is I(x; r | K) + H(K) − H(K | r). The chain rule splits
        H(K | r) into binary decisions between each component and all wider ones, so that, as in
        `mmse`, every quadrature is over the narrower component.
        """
        noise_variance = noise_variance[..., None]
        within_component = self.half_dimensions * np.log1p(self.variances / noise_variance)
        information = (within_component - np.log(self.weights)) @ self.weights
        nodes, weights = build_noise_rule(self.is_complex, self.is_centred)
        for k in range(self.weights.size - 1):
            r = self.means[k] + np.sqrt(self.variances[k] + noise_variance) * nodes
            probabilities, _ = self.compute_responsibilities(r, noise_variance)
            odds = probabilities[k + 1 :].sum(axis=0) / probabilities[k]
            entropy = np.log1p(odds) + odds * np.log1p(1 / odds)
            information -= self.weights[k] * (entropy @ weights)
        return np.asarray(information)
