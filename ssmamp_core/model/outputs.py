"""Non-linear output channels, which map z = Ax and the noise n to y, entry by entry."""

from abc import ABC, abstractmethod

import numpy as np

from ssmamp_core.arrays import Array, as_real
from ssmamp_core.model.output_integration import OutputIntegrator


class Output(ABC):
    """Base class of non-linear output channels, the likelihoods of a generalised linear model.

    A channel maps each entry of :math:`z = Ax` and of the Gaussian noise :math:`n` to a
    measurement :math:`y_i = f(z_i, n_i)`. It is defined for real numbers; the real and imaginary
    parts of complex data pass through it independently.

    A custom channel implements :meth:`measure` and :meth:`posterior`.

    See Also
    --------
    Clipping, Quantiser

    Examples
    --------
    The channel :math:`y = 2z + n`:

    >>> import numpy as np
    >>> import ssmamp_core as ssm
    >>> class Gain(ssm.Output):
    ...     def measure(self, z, noise):
    ...         return 2 * z + noise
    ...
    ...     def posterior(self, y, mean, variance, noise_variance):
    ...         gain = 2 * variance / (4 * variance + noise_variance)
    ...         return mean + gain * (y - 2 * mean), np.full(y.size, variance * (1 - 2 * gain))
    >>> Gain().posterior(np.array([4.0]), np.zeros(1), variance=1, noise_variance=4)
    (array([1.]), array([0.5]))
    """

    @property
    def has_smooth_transfer(self) -> bool:
        """Whether a low-degree polynomial can interpolate :meth:`resolved`.

        Otherwise state evolution tabulates it adaptively, which needs more evaluations.
        """
        return False

    @abstractmethod
    def measure(self, z: Array, noise: Array) -> Array:
        """Apply the channel to each entry of ``z``.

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

    @abstractmethod
    def posterior(
        self, y: Array, mean: Array, variance: float, noise_variance: float
    ) -> tuple[Array, Array]:
        """Compute the posterior mean and variance of z under a Gaussian prior.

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

    def measure_real_and_imag(self, z: Array, noise: Array) -> Array:
        """Apply :meth:`measure` to real data, or to both parts of complex data.

        Parameters
        ----------
        z : ndarray
            Noiseless measurements Ax, as a contiguous float64 or complex128 vector.
        noise : ndarray
            Noise samples, with the shape and dtype of ``z``.

        Returns
        -------
        ndarray
            The measurements y, with the shape and dtype of ``z``.
        """
        return np.ascontiguousarray(self.measure(as_real(z), as_real(noise)), float).view(z.dtype)

    def resolved(
        self, variances: Array, power: float, noise_variance: float
    ) -> tuple[Array, Array]:
        """Compute the expected variance reduction and posterior variance of z.

        State evolution uses these. The default integrates :meth:`measure` and :meth:`posterior`
        over the prior mean, z and the noise, to a standard error of about 1 %. Override it if a
        faster formula exists.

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

        Raises
        ------
        ValueError
            If the integral does not converge, or :meth:`posterior` is not finite or is
            inconsistent with :meth:`measure`.
        """
        integrator = OutputIntegrator(self, power, noise_variance)
        moments = np.array([integrator.integrate(variance) for variance in variances.tolist()])
        return moments[:, 0], moments[:, 1]
