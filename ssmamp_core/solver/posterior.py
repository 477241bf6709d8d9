"""The marginal posterior of x under one model, and mixtures of such posteriors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ssmamp_core.arrays import MSE_FLOOR, Array, abs_squared, mean_square
from ssmamp_core.model.mixture import Mixture
from ssmamp_core.model.priors import POWER_RANGE, GaussianMixture, Prior


class Posterior(NamedTuple):
    """Each entry's mean, variance and inclusion probability, with the estimate of σ²."""

    mean: Array
    variance: Array
    inclusion: Array
    noise_variance: float
    log_evidence: float = np.nan  # log p(y) up to a shared constant, if the method computes it

    @property
    def mse(self) -> float:
        return float(self.variance.mean())

    @property
    def power(self) -> float:
        """The expected mean of |x_i|²."""
        return mean_square(self.mean) + self.mse

    @property
    def support(self) -> Array:
        """The mask of the entries that are more likely non-zero than zero."""
        return np.asarray(self.inclusion > 0.5)

    def rescale(self, factors: Array | float) -> "Posterior":
        """Return the posterior of factors · x."""
        return self._replace(mean=self.mean * factors, variance=self.variance * factors**2)

    def recenter(self, x: Array) -> "Posterior":
        """Return x as the estimate, with its expected squared error as the variance."""
        return self._replace(mean=x, variance=self.variance + abs_squared(self.mean - x))

    def with_min_mse(self, mse: float) -> "Posterior":
        """Raise the MSE to `mse` if it is lower, spreading the excess evenly over the entries."""
        return self._replace(variance=self.variance + max(mse - self.mse, 0))

    def match_prior(self) -> Prior:
        """Return the spike-and-slab prior with this posterior's density and power."""
        density = float(np.clip(self.inclusion.mean(), MSE_FLOOR, 1))
        zero = self.mean.dtype.type(0).item()
        slab_variance = max(self.power / density, POWER_RANGE[0])
        return GaussianMixture([1 - density, density], [zero, zero], [0, slab_variance])


def mix_posteriors(posteriors: Sequence[Posterior], weights: Array | None = None) -> Posterior:
    """Return the moments of the weighted mixture, whose variance includes the means' spread."""
    mean = np.average([each.mean for each in posteriors], axis=0, weights=weights)
    fields = zip(*(each.recenter(mean) for each in posteriors), strict=True)
    _, variance, inclusion, noise, evidence = (np.average(each, 0, weights) for each in fields)
    return Posterior(mean, variance, inclusion, float(noise), float(evidence))


def get_slab_mask(mixture: Mixture) -> Array:
    """Return the mask of the mixture's components other than a point mass at zero."""
    return np.asarray((mixture.variances > 0) | (mixture.means != 0))


def build_prior(mixture: Mixture) -> Prior:
    return GaussianMixture(
        mixture.weights.tolist(), mixture.means.tolist(), mixture.variances.tolist()
    )


def compute_denoiser_posterior(
    prior: Prior, r: Array, input_variance: Array | float, noise_variance: float
) -> Posterior:
    """Return the posterior of x under `prior`, given r = x + N(0, input_variance)."""
    mixture = prior.mixture
    inclusion = np.minimum(
        get_slab_mask(mixture) @ mixture.compute_responsibilities(r, input_variance)[0], 1
    )
    return Posterior(*prior.posterior(r, input_variance), inclusion, noise_variance)


def get_half_dimension(values: Array) -> float:
    """Return h in the Gaussian density exp(−h |x|²/variance): 1 for complex values, else ½."""
    return 1.0 if values.dtype.kind == "c" else 0.5
