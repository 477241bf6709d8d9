"""Tests of the residual against the model y = c + Ax + white Gaussian noise.

They take y and the fitted values c + Ax, and so apply after any method.
"""

import numpy as np

from ssmamp_core.arrays import Array, abs_squared, as_real, mean_square
from ssmamp_core.solver.posterior import get_half_dimension
from ssmamp_core.solver.thresholds import MAX_SAMPLE_SIZE, Z_THRESHOLD

SEGMENT_COUNT = 6
"""The number of linear segments of the curve that is fitted to y against Ax."""
MIN_RELATIVE_VARIANCE = 0.01
"""The least noise variance of a row over the mean, which bounds the weight of a zero count."""


def estimate_gain_error(y: Array, fitted: Array) -> float:
    """Return the relative bias of x if y is a non-linear function of Ax, and otherwise 0.

    A linear model scales x by the mean slope of that function, so the bias is the slope in the
    undistorted range over the mean slope, less one.
    """
    y, fitted = map(_subsample, as_real(np.array([y, fitted])))
    mean_slope = _fit_slope(y, fitted)
    if mean_slope <= 0 or not np.ptp(fitted):
        return 0.0
    # Ties at either end of y show censoring even in a sample too small for the test of curvature.
    # The undistorted rows are chosen by Ax, with a margin: choosing by y would flatten the slope.
    low_count, high_count = (int(np.sum(y == end)) - 1 for end in (y.min(), y.max()))
    margin = 2 - (low_count + high_count) / y.size
    inner = np.argsort(fitted)[int(margin * low_count) : y.size - int(margin * high_count)]
    has_ties = min(low_count + high_count, inner.size) >= 3
    inner_slope = _fit_slope(y[inner], fitted[inner]) if has_ties else 0
    return max(inner_slope, _fit_steepest_slope(y, fitted), mean_slope) / mean_slope - 1


def _fit_slope(y: Array, fitted: Array) -> float:
    centered = fitted - fitted.mean()
    return float(centered @ y / (centered @ centered or 1))


def _fit_steepest_slope(y: Array, fitted: Array) -> float:
    """Return the largest slope of a piecewise linear fit, or 0 if a line fits as well."""
    width = np.ptp(fitted) / SEGMENT_COUNT
    position = (fitted - fitted.min()) / width
    hats = np.maximum(1 - np.abs(position[:, None] - np.arange(SEGMENT_COUNT + 1)), 0)
    line, responses = np.c_[np.ones(y.size), position], np.c_[y, hats]
    residuals = responses - line @ np.linalg.lstsq(line, responses)[0]
    # A score test that allows unequal noise variances: the regression of 1 on the rows' scores
    scores = residuals[:, :1] * residuals[:, 1:]
    statistic = (scores @ np.linalg.lstsq(scores, np.ones(y.size), rcond=1e-8)[0]).sum()
    curve = np.linalg.lstsq(hats, y)[0]
    is_curved = statistic > Z_THRESHOLD**2 * compute_correlation_time(y - hats @ curve)
    is_populated = np.histogram(position, SEGMENT_COUNT)[0] >= 0.1 * y.size
    return float(np.diff(curve)[is_populated].max() / width) if is_curved else 0.0


def fit_noise_variances(y: Array, fitted: Array) -> Array | None:
    """Fit σ² = a + b|ŷ| + c|ŷ|² with outliers, or return None if white noise fits as well.

    The three terms are Gaussian, Poisson and multiplicative noise. The variances are returned
    relative to their mean without the outliers.
    """
    # Shrinkage leaves a multiple of ŷ in the residual, which would look like multiplicative noise.
    gain = np.vdot(fitted, y) / (abs_squared(fitted).sum() or 1)
    powers, magnitudes = abs_squared(y - gain * fitted), np.abs(fitted)
    magnitudes /= magnitudes.mean() or 1
    rows = _subsample(np.flatnonzero(powers))  # A zero row of A and y says nothing of the noise.
    features, observed = np.vander(magnitudes[rows], 3, increasing=True), powers[rows]
    coefficients = np.full(3, np.quantile(observed, 0.75) / 3)
    for _ in range(30):  # Multiplicative updates increase the likelihood and keep a, b, c ≥ 0.
        variances = features @ coefficients
        variances += MIN_RELATIVE_VARIANCE * variances.mean()
        weights = (observed < Z_THRESHOLD**2 * variances) / variances
        coefficients *= (weights * observed / variances) @ features / (weights @ features + 1e-300)
    variances = np.polyval(coefficients[::-1], magnitudes)
    variances += MIN_RELATIVE_VARIANCE * variances.mean()
    is_outlier = powers > Z_THRESHOLD**2 * variances
    mean_variance, variances = variances.mean(), np.where(is_outlier, powers, variances)
    cost = np.log(variances[rows] / observed.mean()) + observed / variances[rows] - 1
    # Each outlier has a parameter and a position of its own, which cost like a test.
    statistic = -2 * get_half_dimension(y) * cost.sum() - Z_THRESHOLD**2 * is_outlier[rows].sum()
    return variances / mean_variance if statistic > Z_THRESHOLD**2 else None


def estimate_variance_inflation(y: Array, fitted: Array, parameter_count: float) -> float:
    """Return the factor by which serially correlated noise raises the error of x, or 1.

    With lag-one correlations a of the noise and b of Ax, it is (1 + ab)/(1 − ab).
    """
    m, a, b = y.size, _compute_autocorrelation(y - fitted), _compute_autocorrelation(fitted)
    product = (a * b.conjugate()).real
    if product < 0 or m * product**2 < Z_THRESHOLD**2:
        return 1.0
    # The fit absorbs the slowest components of the noise, so the residual understates both its
    # correlation and its variance.
    used_fraction = min(max(parameter_count, 1) / m, 1)
    product = min(product * (1 + 4 * used_fraction), 1 - used_fraction)
    factor = (1 + product) / (1 - product)
    return float(factor * (1 + factor * used_fraction))


def compute_correlation_time(residuals: Array) -> float:
    """Return the number of rows that count as one independent sample, if the noise is AR(1)."""
    correlation = max(_compute_autocorrelation(residuals).real, 0)
    return (1 + correlation) / (1 - correlation)


def _subsample(values: Array) -> Array:
    return values[:: max(values.size // MAX_SAMPLE_SIZE, 1) | 1]


def _compute_autocorrelation(values: Array) -> complex:
    return complex(np.vdot(values[:-1], values[1:]) / (values.size * mean_square(values) or 1))
