"""Custom denoisers: evaluation, divergence estimation and validation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from ssmamp_core import checks
from ssmamp_core.arrays import Array, mean_inner_product, mean_square, sample_gaussian
from ssmamp_core.model.priors import BernoulliGaussian, Prior

Denoiser = Prior | Callable[[Array, float], Array]
"""Type of the ``denoiser`` argument: an estimator of x from r = x + white Gaussian noise.

A `Prior` denotes the posterior mean under that prior. A function ``f(r, variance)`` receives the
vector r and the variance of its noise, and returns a finite array of the same shape. It must be
continuous in r, because its divergence (15e) is estimated by finite differences. `predict` also
requires it to be separable, that is, to apply one scalar function to every entry.

For example, the non-negative garrote is::

    def garrote(r, variance):
        return r * np.maximum(1 - 3 * variance / (np.abs(r) ** 2 + 1e-30), 0)

    algorithm = ssm.MAMP("both", denoiser=garrote)
"""

FINITE_DIFFERENCE_STEP = 0.01
"""Step size of the divergence estimate, in standard deviations of the noise in r."""


@dataclass(frozen=True)
class SoftThreshold:
    r"""The soft-thresholding denoiser, which is the proximal operator of the ℓ1 norm.

    Parameters
    ----------
    threshold : float, default 1.5
        The threshold :math:`\alpha` in standard deviations of the noise, from 0.01 to 10.

    Notes
    -----
    For the noise variance :math:`v`, each entry keeps its sign or phase and becomes

    .. math:: \hat\phi(r) = r \max(1 - \alpha \sqrt v / |r|,\ 0).

    Examples
    --------
    >>> import numpy as np
    >>> import ssmamp_core as ssm
    >>> ssm.SoftThreshold(0.5)(np.array([-3.0, 0.5, 2.0]), variance=4)
    array([-2.,  0.,  1.])
    >>> ssm.OAMP(denoiser=ssm.SoftThreshold()).name
    'OAMP (soft threshold 1.5)'
    """

    threshold: float = 1.5

    def __post_init__(self) -> None:
        checks.check_real("threshold", self.threshold, 0.01, 10)

    def __call__(self, r: Array, variance: float) -> Array:
        """Apply the soft threshold.

        Parameters
        ----------
        r : ndarray
            The noisy signal, real or complex.
        variance : float
            The variance of the noise in `r`. It must be positive.

        Returns
        -------
        ndarray
            The estimate, with the shape of `r`.
        """
        cutoff = self.threshold * np.sqrt(variance)
        return np.asarray(r * (1 - cutoff / np.maximum(np.abs(r), cutoff)))


def apply_denoiser(denoiser: Denoiser, r: Array, variance: float) -> Array:
    """Return the estimate from `r`. Raise ValueError if it is not finite or has the wrong shape."""
    if isinstance(denoiser, Prior):
        return denoiser.posterior(r, variance)[0]
    estimate = np.asarray(denoiser(r.flatten(), variance), dtype=r.dtype)
    if estimate.shape != (r.size,):
        raise ValueError(
            f"denoiser must return the shape of its input, {(r.size,)}, got {estimate.shape}"
        )
    if (is_invalid := np.isfinite(r.ravel()) & ~np.isfinite(estimate)).any():
        raise ValueError(
            f"denoiser must return finite numbers, got {estimate[is_invalid][0]} "
            f"for r={r.ravel()[is_invalid][0]:.3g} and variance={variance:.3g}"
        )
    return estimate.reshape(r.shape)


def apply_with_divergence(denoiser: Denoiser, r: Array, variance: float) -> tuple[Array, float]:
    """Return the estimate and the divergence u_t of (15e), the mean of ∂estimate_i/∂r_i.

    A function's divergence is a central difference along a Rademacher probe. For a separable
    function this has no sampling error, and otherwise the off-diagonal derivatives average out.
    """
    if isinstance(denoiser, Prior):
        estimate, posterior_variances = denoiser.posterior(r, variance)
        return estimate, float(posterior_variances.sum()) / posterior_variances.size / variance
    probe = FINITE_DIFFERENCE_STEP * np.sqrt(variance) * _get_rademacher_probe(r.size)
    denoise = partial(apply_denoiser, denoiser, variance=variance)
    divergences = [
        mean_inner_product(step, denoise(r + step) - denoise(r - step)) / (2 * mean_square(step))
        for step in ((probe, 1j * probe) if r.dtype.kind == "c" else (probe,))
    ]
    return denoise(r), float(np.mean(divergences))


@lru_cache(maxsize=1)
def _get_rademacher_probe(size: int) -> Array:
    """Return `size` random signs, identical at every iteration so that a run can converge."""
    # An uncommon seed keeps the probe independent of a user's seeded x and noise.
    return np.random.default_rng(0x55A3_9D1E).choice(np.array([-1, 1], dtype=np.int8), size)


def is_separable(denoiser: Denoiser | None, prior: Prior) -> bool:
    """Test on random inputs whether each output entry depends only on its input entry's value."""
    if denoiser is None or isinstance(denoiser, Prior | SoftThreshold):
        return True
    rng = np.random.default_rng(0)
    for variance in prior.power * np.array([1, 1e-2, 1e-5]):
        r = prior.sample(256, rng) + np.sqrt(variance) * sample_gaussian(256, prior.is_complex, rng)
        indices = rng.permutation(256)[:64]
        try:
            expected = np.asarray(denoiser(r.copy(), variance))
            shuffled = np.asarray(denoiser(np.r_[r[indices], 10 * r[:64]], variance))
        except (ValueError, IndexError):
            return False  # It requires a fixed input length, as an image denoiser does.
        if expected.shape != r.shape or not np.isfinite(expected).all():
            return True  # `apply_denoiser` raises the specific error.
        if not np.allclose(shuffled[:64], expected[indices], rtol=0, atol=1e-5 * np.abs(r).max()):
            return False
    return True


def format_denoiser(denoiser: Denoiser) -> str:
    """Return a short label for `denoiser`, for use in an algorithm's name."""
    if isinstance(denoiser, SoftThreshold):
        return f"soft threshold {denoiser.threshold:g}"
    if isinstance(denoiser, BernoulliGaussian):
        return f"assuming μ = {denoiser.sparsity:g}"
    if isinstance(denoiser, Prior):
        return f"assuming {type(denoiser).__name__}"
    function = denoiser.func if isinstance(denoiser, partial) else denoiser
    name: str = getattr(function, "__name__", type(function).__name__)
    return "custom denoiser" if name == "<lambda>" else name


def is_phase_equivariant(denoiser: Denoiser) -> bool:
    """Return whether `denoiser` is known to change only the magnitude of each entry."""
    if isinstance(denoiser, Prior):
        return denoiser.mixture.is_centred
    return isinstance(denoiser, SoftThreshold)


def check_denoiser_field(denoiser: Denoiser | None, is_complex: bool) -> None:
    """Raise ValueError if `denoiser` is a real prior and x is complex, or the reverse."""
    if isinstance(denoiser, Prior) and denoiser.is_complex != is_complex:
        field = "complex" if is_complex else "real"
        raise ValueError(f"denoiser must be {field} because x is {field}, got {denoiser!r}")
