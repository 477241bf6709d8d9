"""Priors: the distribution of each entry of x, and its Bayes-optimal denoiser."""

import builtins
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cache, cached_property
from math import isqrt, log

import numpy as np
from numpy.typing import ArrayLike

from ssmamp_core import checks
from ssmamp_core.arrays import MSE_FLOOR, Array, abs_squared, as_real
from ssmamp_core.model.mixture import Mixture
from ssmamp_core.quadrature.gaussian import build_noise_rule

MAX_COMPONENTS = 256
POWER_RANGE = (1e-200, 1e200)


class Prior(ABC):
    """Base class of IID priors on the entries of x.

    Every prior is a mixture of Gaussians and point masses. It provides samples, the
    Bayes-optimal (posterior mean) denoiser, and that denoiser's MSE.

    See Also
    --------
    BernoulliGaussian, Gaussian, GaussianMixture, Alphabet, BPSK, QPSK, QAM
    """

    @cached_property
    def mixture(self) -> Mixture:
        """The prior as a Gaussian mixture, with ``weights``, ``means`` and ``variances``."""
        return self._mixture()

    @abstractmethod
    def _mixture(self) -> Mixture:
        """Build the Gaussian mixture that defines this prior."""

    @property
    def is_complex(self) -> bool:
        """Whether x is complex."""
        return self.mixture.is_complex

    @property
    def power(self) -> float:
        """The second moment :math:`E|x|^2`."""
        return self.mixture.variance + abs(self.mixture.mean) ** 2

    @property
    def density(self) -> float:
        """The expected fraction of non-zero entries."""
        mixture = self.mixture
        return float(mixture.weights[(mixture.variances > 0) | (mixture.means != 0)].sum())

    @property
    def scalar_equivalent(self) -> "Prior":
        """The simplest prior with the same state evolution."""
        return self

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        """Draw independent samples from the prior.

        Parameters
        ----------
        n : int
            Number of samples.
        rng : numpy.random.Generator
            Source of randomness.

        Returns
        -------
        ndarray
            A vector of length ``n``, complex if the prior is.
        """
        return self.mixture.sample(n, rng)

    def posterior(self, r: ArrayLike, noise_variance: ArrayLike) -> tuple[Array, Array]:
        r"""Compute the posterior mean and variance of x, observed in Gaussian noise.

        The mean is the Bayes-optimal (MMSE) denoiser of equation (75b):

        .. math:: \hat{x} = E[x \mid r], \qquad r = x + \sqrt{v}\, z,

        where z is Gaussian with unit power, and circularly symmetric if the prior is complex.

        Parameters
        ----------
        r : array_like
            Noisy observations: a scalar, or an array of any shape.
        noise_variance : array_like
            The positive variance :math:`v`: a scalar, or an array that broadcasts with ``r``.

        Returns
        -------
        mean, variance : ndarray
            The posterior moments of each entry, with the broadcast shape of the arguments.

        Examples
        --------
        The spike-and-slab denoiser suppresses small inputs and keeps large ones:

        >>> import ssmamp_core as ssm
        >>> mean, variance = ssm.BernoulliGaussian(0.1).posterior([0.2, 3.0], 0.1)
        >>> mean.round(2).tolist(), variance.round(2).tolist()
        ([0.0, 2.97], [0.0, 0.1])
        """
        values = np.asarray(r, dtype=complex if np.iscomplexobj(r) else float)
        noise = np.asarray(noise_variance, dtype=float)
        if noise.ndim:
            values, noise = np.broadcast_arrays(values, noise)
        mean, variance = self._compute_posterior(
            values.ravel(), noise.ravel() if noise.ndim else float(noise)
        )
        return mean.reshape(values.shape), variance.reshape(values.shape)

    def _compute_posterior(self, r: Array, noise_variance: Array | float) -> tuple[Array, Array]:
        """Implement `posterior` for a vector `r`. Subclasses override it with closed forms."""
        return self.mixture.posterior(r, noise_variance)

    def mmse(self, noise_variance: ArrayLike) -> Array:
        r"""Compute the minimum mean squared error of estimating x in Gaussian noise.

        .. math:: \operatorname{mmse}(v) = E\,|x - E[x \mid x + \sqrt{v}\, z]|^2

        Parameters
        ----------
        noise_variance : array_like
            One or more positive noise variances :math:`v`.

        Returns
        -------
        ndarray
            The MSE of the posterior mean at each noise variance, at least ``MSE_FLOOR``.

        Examples
        --------
        >>> import ssmamp_core as ssm
        >>> ssm.Gaussian().mmse([1.0, 3.0]).tolist()
        [0.5, 0.75]
        """
        mse = self.scalar_equivalent._compute_mmse(np.asarray(noise_variance, dtype=float))
        return np.asarray(np.maximum(mse, MSE_FLOOR))

    def _compute_mmse(self, noise_variance: Array) -> Array:
        return self.mixture.mmse(noise_variance)


@dataclass(frozen=True)
class BernoulliGaussian(Prior):
    r"""The Bernoulli–Gaussian (spike-and-slab) prior of a sparse signal, equation (98).

    .. math:: p(x) = (1 - \mu)\, \delta_0(x) + \mu\, \mathcal{N}(x; 0, v)

    Parameters
    ----------
    sparsity : float
        Probability :math:`\mu` that an entry is non-zero, from 1e-6 to 1.
    complex : bool, default False
        Whether the non-zero entries are circularly symmetric complex Gaussians.
    active_variance : float, optional
        Variance :math:`v` of the non-zero entries (the slab). The default, :math:`1/\mu`, gives
        x unit power.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> prior = ssm.BernoulliGaussian(0.25, active_variance=2)
    >>> prior.density, prior.power
    (0.25, 0.5)
    """

    sparsity: float
    _: KW_ONLY
    complex: bool = False
    active_variance: float | None = None

    def __post_init__(self) -> None:
        checks.check_real("sparsity", self.sparsity, 1e-6, 1)
        if self.active_variance is not None:
            checks.check_real("active_variance", self.active_variance, *POWER_RANGE)

    def _mixture(self) -> Mixture:
        return Mixture.from_components(
            np.array([1 - self.sparsity, self.sparsity], dtype=float),
            np.zeros(2, dtype=builtins.complex if self.complex else float),
            np.array([0.0, self._slab_variance]),
        )

    @cached_property
    def _slab_variance(self) -> float:
        """The variance of a non-zero entry."""
        return float(self.active_variance or 1 / self.sparsity)

    # The closed forms below are the hot path of most runs, and five times faster than `Mixture`.

    def _compute_support_probability(
        self, snr: Array, noise_variance: Array | float
    ) -> tuple[Array, Array | float]:
        """Return P(x ≠ 0 | r) for `snr` = |r|²/noise_variance, and the slab's Wiener gain."""
        slab_variance = self._slab_variance
        gain = slab_variance / (slab_variance + noise_variance)
        half_dimensions = 1.0 if self.complex else 0.5
        prior_log_odds = log(max(1 - self.sparsity, 1e-100) / self.sparsity)
        odds = snr * (-half_dimensions * gain)
        odds += prior_log_odds + half_dimensions * np.log1p(slab_variance / noise_variance)
        np.exp(np.maximum(odds, -200, out=odds), out=odds)
        odds += 1
        return np.reciprocal(odds, out=odds), gain

    def _compute_posterior(self, r: Array, noise_variance: Array | float) -> tuple[Array, Array]:
        snr = abs_squared(r)
        snr *= 1 / noise_variance
        support_probability, gain = self._compute_support_probability(snr, noise_variance)
        shrinkage = np.multiply(support_probability, gain, out=support_probability)
        # shrinkage · noise_variance · (1 + (gain − shrinkage) · snr), computed in place
        variance = gain - shrinkage
        variance *= snr
        variance += 1
        variance *= shrinkage
        variance *= noise_variance
        return shrinkage * r, variance

    def _compute_mmse(self, noise_variance: Array) -> Array:
        snr, weights = _build_power_rule(self.complex)
        # State evolution passes scalars, for which Python floats are much faster than 0-D arrays.
        noise_level = noise_variance if noise_variance.ndim else float(noise_variance)
        support_probability, _ = self._compute_support_probability(
            snr, noise_variance[..., None] if noise_variance.ndim else noise_level
        )
        gain = 1 / (1 + noise_level / self._slab_variance)
        false_alarm_term = (1 - self.sparsity) * gain * support_probability.dot(weights)
        return np.asarray(gain * noise_level * (self.sparsity + false_alarm_term))


@cache
def _build_power_rule(is_complex: bool) -> tuple[Array, Array]:
    """Return nodes |z|² and weights for E[|z|² h(|z|²)], where z is unit-power Gaussian noise."""
    nodes, weights = build_noise_rule(is_complex, True)
    return nodes**2, weights * nodes**2


@dataclass(frozen=True)
class Gaussian(Prior):
    r"""A zero-mean Gaussian prior, :math:`x \sim \mathcal{N}(0, v)`.

    Its denoiser is the linear Wiener filter, so the optimal estimate of x is the LMMSE estimate.

    Parameters
    ----------
    variance : float, default 1.0
        The variance :math:`v`. For a complex prior it is the sum over both parts.
    complex : bool, default False
        Whether x is a circularly symmetric complex Gaussian.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> mean, variance = ssm.Gaussian(variance=3).posterior(2.0, noise_variance=1)
    >>> float(mean), float(variance)
    (1.5, 0.75)
    """

    variance: float = 1.0
    _: KW_ONLY
    complex: bool = False

    def __post_init__(self) -> None:
        checks.check_real("variance", self.variance, *POWER_RANGE)

    def _mixture(self) -> Mixture:
        mean = 0j if self.complex else 0.0
        return Mixture(np.ones(1), np.array([mean]), np.array([float(self.variance)]))


@dataclass(frozen=True)
class GaussianMixture(Prior):
    r"""A mixture of up to 256 Gaussians and point masses.

    .. math:: p(x) = \sum_k w_k\, \mathcal{N}(x; m_k, v_k)

    Parameters
    ----------
    weights : sequence of float
        Non-negative weights :math:`w_k`. They are normalised to sum to one.
    means : sequence of float or complex
        The means :math:`m_k`. Complex means make the prior complex.
    variances : sequence of float
        Non-negative variances :math:`v_k`. A variance of 0 gives a point mass.

    Examples
    --------
    A sparse signal whose non-zero entries are near 2:

    >>> import ssmamp_core as ssm
    >>> prior = ssm.GaussianMixture(weights=[3, 1], means=[0, 2], variances=[0, 0.5])
    >>> prior.density, prior.power
    (0.25, 1.125)
    """

    weights: Sequence[float]
    means: Sequence[complex]
    variances: Sequence[float]

    def __post_init__(self) -> None:
        _freeze_components(self, "weights", "means", "variances")

    def _mixture(self) -> Mixture:
        return Mixture.from_components(
            np.array(self.weights), np.array(self.means), np.array(self.variances)
        )


@dataclass(frozen=True)
class Alphabet(Prior):
    """A discrete prior on up to 256 points, such as a custom constellation.

    .. math:: P(x = a_k) = p_k

    Parameters
    ----------
    points : sequence of float or complex
        The values :math:`a_k`. They are not rescaled to unit power.
    probabilities : sequence of float, optional
        Non-negative weights :math:`p_k`, normalised to sum to one. Uniform by default.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> ssm.Alphabet([-3, -1, 1, 3]).power
    5.0
    """

    points: Sequence[complex]
    probabilities: Sequence[float] | None = None

    def __post_init__(self) -> None:
        if self.probabilities is None:
            object.__setattr__(self, "probabilities", np.ones(np.size(self.points)))
        _freeze_components(self, "points", "probabilities")

    def _mixture(self) -> Mixture:
        points = np.array(self.points)
        return Mixture.from_components(np.array(self.probabilities), points, np.zeros(points.size))


@dataclass(frozen=True)
class BPSK(Prior):
    r"""Binary phase-shift keying: :math:`x = \pm 1` with equal probability.

    At the noise variance :math:`v`, its denoiser is :math:`\tanh(r/v)`.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> mean, variance = ssm.BPSK().posterior([-1.0, 0.0, 1.0], noise_variance=1)
    >>> mean.round(3).tolist()
    [-0.762, 0.0, 0.762]
    """

    def _mixture(self) -> Mixture:
        return Alphabet((-1, 1)).mixture


@dataclass(frozen=True)
class QAM(Prior):
    """Square quadrature amplitude modulation, with equiprobable points and unit power.

    Parameters
    ----------
    order : {4, 16, 64, 256}
        Number of constellation points.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> prior = ssm.QAM(16)
    >>> prior.is_complex, round(prior.power, 6)
    (True, 1.0)
    """

    order: int

    def __post_init__(self) -> None:
        checks.check_choice("order", self.order, (4, 16, 64, 256))

    @cached_property
    def scalar_equivalent(self) -> Prior:
        """The real alphabet of one axis, scaled to unit power. The two axes are independent."""
        level_count = isqrt(int(self.order))
        levels = np.arange(1 - level_count, level_count, 2)
        return Alphabet((levels / levels.std()).tolist())

    def _mixture(self) -> Mixture:
        axis = np.sqrt(0.5) * self.scalar_equivalent.mixture.means
        return Alphabet(np.add.outer(axis, 1j * axis).ravel().tolist()).mixture

    def _compute_posterior(self, r: Array, noise_variance: Array | float) -> tuple[Array, Array]:
        axes = 2**0.5 * as_real(r.astype(complex, copy=False))
        if isinstance(noise_variance, np.ndarray):
            noise_variance = np.repeat(noise_variance, 2)
        if self.order == 4:
            mean, variance = _compute_bpsk_posterior(axes, noise_variance)
        else:
            mean, variance = self.scalar_equivalent.mixture.posterior(axes, noise_variance)
        return (0.5**0.5 * mean).view(complex), 0.5 * (variance[::2] + variance[1::2])


@dataclass(frozen=True)
class QPSK(QAM):
    r"""Quadrature phase-shift keying: :math:`x = (\pm 1 \pm i)/\sqrt{2}`, the same as ``QAM(4)``.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> mean, variance = ssm.QPSK().posterior(0.5 - 0.9j, noise_variance=0.01)
    >>> print(f"{complex(mean):.3f}")
    0.707-0.707j
    """

    order: int = field(default=4, init=False, repr=False)


def _compute_bpsk_posterior(r: Array, noise_variance: Array | float) -> tuple[Array, Array]:
    """Return the posterior mean tanh(r/noise_variance) and variance of x = ±1, in closed form."""
    odds = np.exp((r * (2 / noise_variance)).clip(-200, 200))
    one_minus_mean = 2 / (1 + odds)
    return 1 - one_minus_mean, odds * one_minus_mean * one_minus_mean


def _freeze_components(prior: Prior, *names: str) -> None:
    """Validate the per-component fields `names` of `prior`, and store them as tuples."""
    lengths = {}
    for name in names:
        values = checks.check_array(name, getattr(prior, name), signed=name in ("means", "points"))
        if name in ("weights", "probabilities") and not values.any():
            raise ValueError(f"{name} must not all be zero")
        checks.check_integer(f"the number of {name}", values.size, 1, MAX_COMPONENTS)
        lengths[name] = values.size
        object.__setattr__(prior, name, tuple(values.tolist()))
    if len(set(lengths.values())) > 1:
        raise ValueError(f"{', '.join(names)} must have equal lengths, not {lengths}")
    if not prior.mixture.variance > 0:
        raise ValueError(
            f"{prior!r} has zero variance: a prior must allow more than one value of x"
        )
