"""Moments of the truncated standard normal distribution, accurate far into the tails."""

from functools import cache
from math import erfc, exp, log, pi, sqrt

import numpy as np

from ssmamp_core.arrays import Array

FINITE_INFINITY = 1e30
"""Finite substitute for an infinite bound, so that differences of bounds are never NaN."""

_MOBIUS_CENTRE = 4.0
"""The constant k of the Möbius map (a − k)/(a + k), which takes a ≥ 0 to [−1, 1)."""

_LOG_SQRT_TWO_PI = log(2 * pi) / 2


def normal_logpdf(t: Array) -> Array:
    """Return the log density of N(0, 1) at `t`."""
    return np.asarray(-t * t / 2 - _LOG_SQRT_TWO_PI)


def compute_truncated_moments(lower: Array, upper: Array) -> tuple[Array, Array, Array]:
    """Return the log probability, mean and variance of N(0, 1) truncated to [`lower`, `upper`]."""
    # Reflect each interval so that its lower bound, `near`, is the bound closer to zero.
    is_reflected = lower + upper < 0
    near, far = np.where(is_reflected, -upper, lower), np.where(is_reflected, -lower, upper)
    log_near, near_excess, near_square = _compute_tail_moments(np.abs(near))
    log_far, far_excess, far_square = _compute_tail_moments(far)

    # If near ≥ 0, subtract the far tail from the near tail. Moments are taken about `near`.
    width, tail_ratio = far - near, _clipped_exp(log_far - log_near)
    retained_fraction = np.maximum(1 - tail_ratio, 1e-300)
    with np.errstate(over="ignore", invalid="ignore"):  # Only in entries that np.where discards.
        excess = (near_excess - tail_ratio * (far_excess + width)) / retained_fraction
        excess_square = (
            near_square - tail_ratio * (far_square + width * (2 * far_excess + width))
        ) / retained_fraction
        one_sided_moments = (
            log_near + np.log(retained_fraction),
            near + excess,
            excess_square - excess * excess,
        )

        # If the interval contains zero, subtract both tails from the real line.
        mass = np.maximum(1 - _clipped_exp(log_near) - _clipped_exp(log_far), 1e-300)
        near_density = _clipped_exp(normal_logpdf(near)) / mass
        far_density = _clipped_exp(normal_logpdf(far)) / mass
        mean = near_density - far_density
        two_sided_moments = (
            np.log(mass),
            mean,
            1 + near * near_density - far * far_density - mean * mean,
        )

    log_mass, mean, variance = (
        np.where(near < 0, *pair) for pair in zip(two_sided_moments, one_sided_moments, strict=True)
    )
    # Rounding error dominates the moments of a very narrow interval, so clip them to valid ranges.
    mean, variance = mean.clip(near, far), variance.clip(0, np.minimum(width * width / 12, 1))
    return log_mass, np.where(is_reflected, -mean, mean), variance


def _clipped_exp(exponent: Array) -> Array:
    """Return exp(max(`exponent`, −600)), which avoids the slow underflow path of exp."""
    return np.asarray(np.exp(np.maximum(exponent, -600)))


def _compute_tail_moments(a: Array) -> tuple[Array, Array, Array]:
    """Return log P(t > a), E[t − a | t > a] and E[(t − a)² | t > a] for t ~ N(0, 1) and a ≥ 0.

    All three follow without cancellation from the continued fraction c = 2/(a + 3/(a + 4/…)).
    """
    position = (a - _MOBIUS_CENTRE) / (a + _MOBIUS_CENTRE)
    fraction = np.zeros_like(position)
    for coefficient in _fit_fraction_polynomial():
        fraction *= position
        fraction += coefficient
    fraction /= a + _MOBIUS_CENTRE
    excess = 1 / (a + fraction)
    return normal_logpdf(a) - np.log(a + excess), excess, excess * fraction


@cache
def _fit_fraction_polynomial() -> Array:
    """Return the coefficients, highest degree first, of (a + k)·c in (a − k)/(a + k).

    k is `_MOBIUS_CENTRE` and c the continued fraction. The fit is accurate to about 14 digits.
    """

    def compute_scaled_fraction(position: float) -> float:
        a = _MOBIUS_CENTRE * (1 + position) / (1 - position)
        if a < 1.5:  # The continued fraction converges slowly here, and erfc is accurate.
            hazard = exp(-a * a / 2) * sqrt(2 / pi) / erfc(a / sqrt(2))
            return (a + _MOBIUS_CENTRE) * (1 / (hazard - a) - a)
        fraction = 0.0
        for k in range(300, 1, -1):
            fraction = k / (a + fraction)
        return (a + _MOBIUS_CENTRE) * fraction

    series = np.polynomial.chebyshev.chebinterpolate(np.vectorize(compute_scaled_fraction), 22)
    return np.asarray(np.polynomial.chebyshev.cheb2poly(series)[::-1])
