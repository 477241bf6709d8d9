"""The clipping (saturation) output channel."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from ssmamp_core import checks
from ssmamp_core.arrays import Array
from ssmamp_core.model.outputs import Output
from ssmamp_core.quadrature.gaussian import build_normal_rule
from ssmamp_core.quadrature.truncated import (
    FINITE_INFINITY,
    compute_truncated_moments,
    normal_logpdf,
)


@dataclass(frozen=True)
class Clipping(Output):
    r"""Output channel that saturates at ``±level``, before the noise is added.

    .. math:: y = \min(\max(z, -c), c) + n, \qquad z = Ax

    The real and imaginary parts of complex data are clipped independently.

    Parameters
    ----------
    level : float
        The clipping level :math:`c > 0`, in the units of z. See :attr:`Scenario.z_power`.

    Examples
    --------
    >>> import numpy as np
    >>> import ssmamp_core as ssm
    >>> ssm.Clipping(2.0).measure(np.array([-3.0, 0.5, 7.0]), noise=np.zeros(3)).tolist()
    [-2.0, 0.5, 2.0]
    """

    level: float

    def __post_init__(self) -> None:
        checks.check_real("level", self.level, 1e-45, 1e45)

    @property
    def has_smooth_transfer(self) -> bool:
        """True: a low-degree polynomial can interpolate :meth:`resolved`."""
        return True

    def measure(self, z: Array, noise: Array) -> Array:
        """Clip ``z`` to ``±level`` and add ``noise``.

        Parameters
        ----------
        z : ndarray
            Real noiseless measurements, Ax.
        noise : ndarray
            Noise samples, with the shape of ``z``.

        Returns
        -------
        ndarray
            The measurements y, with the shape of ``z``.
        """
        return np.asarray(z.clip(-self.level, self.level) + noise)

    def posterior(
        self, y: Array, mean: Array, variance: float, noise_variance: float
    ) -> tuple[Array, Array]:
        """Compute the posterior moments of z, a mixture of three truncated Gaussians.

        Parameters
        ----------
        y : ndarray
            Real measurements.
        mean : ndarray
            Mean of the Gaussian prior of each entry of z.
        variance : float
            Variance of that prior, common to all entries.
        noise_variance : float
            Variance of the noise.

        Returns
        -------
        posterior_mean, posterior_variance : ndarray
            The moments of each entry of z given its measurement.
        """
        log_masses, shifts, variances = self._compute_region_moments(
            y, mean, variance, noise_variance
        )
        probabilities = np.exp(np.maximum(log_masses - log_masses.max(axis=0), -200))
        probabilities /= probabilities.sum(axis=0)
        shift = (probabilities * shifts).sum(axis=0)
        return mean + shift, (probabilities * (variances + (shifts - shift) ** 2)).sum(axis=0)

    def _compute_region_moments(
        self, y: Array, mean: Array, variance: Array | float, noise_variance: float
    ) -> Array:
        """Return log p(y, region), and the mean of z − `mean` and variance of z in each region.

        Axis 0 indexes these quantities, and axis 1 the regions: below, within and above ±level.
        """
        level, prior_std, total_variance = self.level, np.sqrt(variance), variance + noise_variance
        moments = np.empty((3, 3, *np.broadcast(y, mean).shape))
        for region, sign in (0, -1), (2, 1):
            log_mass, unit_mean, unit_variance = compute_truncated_moments(
                (level - sign * mean) / prior_std, np.array(FINITE_INFINITY)
            )
            log_noise = (
                normal_logpdf((y - sign * level) / sqrt(noise_variance))
                - np.log(noise_variance) / 2
            )
            moments[0, region] = log_mass + log_noise
            moments[1, region] = sign * prior_std * unit_mean
            moments[2, region] = variance * unit_variance
        shift = variance / total_variance * (y - mean)
        posterior_std = np.sqrt(variance * noise_variance / total_variance)
        posterior_mean = mean + shift
        log_mass, unit_mean, unit_variance = compute_truncated_moments(
            (-level - posterior_mean) / posterior_std, (level - posterior_mean) / posterior_std
        )
        moments[0, 1] = (
            log_mass
            + normal_logpdf((y - mean) / np.sqrt(total_variance))
            - np.log(total_variance) / 2
        )
        moments[1, 1] = shift + posterior_std * unit_mean
        moments[2, 1] = posterior_std * posterior_std * unit_variance
        return moments

    def resolved(
        self, variances: Array, power: float, noise_variance: float
    ) -> tuple[Array, Array]:
        """Compute the expected variance reduction and posterior variance of z.

        If the region of z (clipped or not) were known, the measurement would be either linear or
        uninformative, which has a closed form. The correction to it is non-zero only where y and
        the prior mean are both near a limit, and is integrated on a grid around the upper limit.

        Parameters
        ----------
        variances : ndarray
            Prior variances of z at which to evaluate, as a vector.
        power : float
            Mean square of z. The prior mean is Gaussian with variance ``power - variances``.
        noise_variance : float
            Variance of the noise.

        Returns
        -------
        variance_reduction, posterior_variance : ndarray
            Expected values for each entry of ``variances``, to which they sum. Both are returned
            because either can be too small to recover by subtraction.
        """
        level, v = self.level, variances[:, None, None]
        mean_nodes, mean_weights = build_normal_rule(0.7, 5.6)
        noise_nodes, _ = build_normal_rule(0.4, 6)
        # The grid of means follows N(mean; level, v) · N(mean; 0, power − v).
        mean_power_fraction = 1 - v / power
        mean = mean_power_fraction * level + np.sqrt(mean_power_fraction * v) * mean_nodes[:, None]
        y = level + sqrt(noise_variance) * noise_nodes
        noise_step = noise_nodes[1] - noise_nodes[0]
        log_weights = np.log(
            mean_weights[:, None] * noise_step * np.sqrt(noise_variance * v / power)
        )
        log_weights += ((mean - level) ** 2 / v - level**2 / power) / 2
        # Double for the lower limit, by symmetry. A partition of unity avoids double counting.
        log_multiplicity = np.log(2) - np.logaddexp(0, -2 * level * (y / noise_variance + mean / v))
        log_weights = log_weights + log_multiplicity
        if level > 30 * sqrt(power):
            log_weights[:] = -np.inf
        log_masses, shifts, region_variances = self._compute_region_moments(
            y, mean, v, noise_variance
        )
        masses = np.exp(np.maximum(log_masses + log_weights, -600))
        shift = (masses * shifts).sum(axis=0) / masses.sum(axis=0)
        linear_variance = variances * noise_variance / (variances + noise_variance)
        known_region_variances = np.array([variances, linear_variance, variances])[..., None, None]
        excess_variances = region_variances + (shifts - shift) ** 2 - known_region_variances
        correction = (masses * excess_variances).sum(axis=(0, 2, 3))
        unit_level = level / sqrt(power)
        log_unclipped = compute_truncated_moments(np.array(-unit_level), np.array(unit_level))[0]
        p_unclipped, p_clipped = np.exp(log_unclipped), -np.expm1(log_unclipped)
        variance_reduction = p_unclipped * variances**2 / (variances + noise_variance) - correction
        posterior_variance = p_unclipped * linear_variance + p_clipped * variances + correction
        return variance_reduction, posterior_variance
