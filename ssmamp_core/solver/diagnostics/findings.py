"""The residual tests applied to a `Fit`: refitting weights, wider error bars, and remarks."""

import numpy as np

from ssmamp_core.arrays import Array, as_real, mean_square
from ssmamp_core.solver.diagnostics import residual, variance
from ssmamp_core.solver.fit import Fit
from ssmamp_core.solver.posterior import Posterior
from ssmamp_core.solver.thresholds import Z_THRESHOLD

MAX_RECOVERY_ERROR = 0.25
"""An estimate with a larger error, relative to the power of its target, is not a recovery."""
MAX_LEVEL_COUNT = 16
"""y counts as quantised up to this many levels. Finer steps act like white noise."""

CAUSES = {
    "unknown_scale": "One bit at zero does not show the scale of x. "
    "It is arbitrary unless you give a prior.",
    "unbounded_scale": "Too much of y is saturated to limit the size of x, "
    "so the error may be larger still.",
    "nonlinear_response": "y levels off or bends as a function of Ax, and the error includes the "
    "bias that this causes: if it is clipped, give Clipping with that level as output.",
    "correlated_noise": "The noise is correlated between adjacent rows, and the error includes "
    "that. Whitening A and y would lower it.",
}
"""The sentence for each code that `widen_posterior` returns."""


def estimate_row_variances(fit: Fit) -> Array | None:
    """Return the relative noise variances of the rows if they differ, so that a refit can help."""
    if fit.problem.noise_variance or not _is_residual_noise(fit):
        return None
    variances = residual.fit_noise_variances(fit.y, fit.fitted)
    return None if variances is None or _estimate_gain_error(fit) else variances


def widen_posterior(fit: Fit) -> tuple[Posterior, str]:
    """Return the posterior with the error that the model omits, and the cause's code or ""."""
    problem, posterior, channel = fit.problem, fit.result.posterior, fit.problem.channel
    # A clipping level that y never approaches may be wrong, so such a y is tested as linear.
    if channel and not np.abs(as_real(problem.y)).max() < 0.95 * channel.clipping_level < np.inf:
        return variance.add_channel_uncertainty(problem, posterior)
    if gain_error := _estimate_gain_error(fit):
        return variance.add_gain_error(posterior, gain_error), "nonlinear_response"
    fitted = problem.matrix.measure(posterior.mean)
    factor = residual.estimate_variance_inflation(problem.y, fitted, posterior.inclusion.sum())
    # Without a likelihood, as for the Lasso, the residual may be partly x.
    if factor == 1 or fit.is_exact or np.isnan(posterior.log_evidence):
        return posterior, ""
    return posterior._replace(variance=factor * posterior.variance), "correlated_noise"


def is_recovery(fit: Fit, posterior: Posterior) -> bool:
    """Judge the error with normalised columns, so that the unit of one column cannot decide."""
    (m, n), z = fit.problem.matrix.shape, posterior.rescale(fit.problem.matrix.scales)
    # An underdetermined system gives the mean of the entries at no cost, so it does not count.
    is_mean_free = m < n and z.mse > variance.NEGLIGIBLE_ERROR * z.power
    return bool(z.mse <= MAX_RECOVERY_ERROR * (z.mse + z.mean.var() if is_mean_free else z.power))


def list_remarks(fit: Fit, cause: str, is_recovered: bool) -> dict[str, str]:
    """Return the sentence for the code of each finding that leaves the error as it is."""
    problem, result, has_intercept = fit.problem, fit.result, fit.preprocessor.model.has_intercept
    (m, n), unexplained = problem.matrix.shape, fit.residual_power / problem.power
    # The error on new rows, by generalised cross-validation
    prediction_error = unexplained / fit.spare_fraction**2 if fit.spare_fraction else np.inf
    level_count, zero_count = np.unique(as_real(fit.y)).size, fit.x.size - n
    has_few_levels = 1 < level_count <= min(MAX_LEVEL_COUNT, fit.y.size / 8)
    remarks = {
        "unequal_noise": (
            np.ptp(fit.weights) > 0,
            "The noise grows with Ax or has outliers, so the rows were weighted.",
        ),
        "missing_intercept": (
            not (has_intercept or cause) and _is_residual_noise(fit) and _has_offset(fit),
            "The residual has a constant offset: fit an intercept.",
        ),
        "quantised_response": (
            has_few_levels and not (problem.channel or fit.is_exact),
            f"y has only {level_count} levels: if it is quantised, give a Quantiser as output.",
        ),
        "high_noise": (
            is_recovered and m <= n and unexplained > 0.1 and not problem.noise_variance,
            "The error leaves out any part of x that is too small to tell from the noise.",
        ),
        "good_prediction": (
            not (is_recovered or problem.channel) and prediction_error < MAX_RECOVERY_ERROR,
            "Although x is not identified, y is predicted well: "
            f"Ax explains about {1 - prediction_error:.0%} of its power.",
        ),
        "prior_units": (
            not is_recovered and problem.prior and unexplained > 0.9,
            "Check that the prior is in the units of x.",
        ),
        "sampling_error": (
            result.sampling_error > 0.1,
            "Sampling did not converge within its budget: nonzero_probability has a Monte Carlo "
            f"error of up to {result.sampling_error:.1f}.",
        ),
        "zero_columns": (
            zero_count,
            f"A has {zero_count} {'constant' if has_intercept else 'zero'} "
            f"column{'s' * (zero_count > 1)}, where x is the prior's mean.",
        ),
    }
    return {code: sentence for code, (applies, sentence) in remarks.items() if applies}


def _is_residual_noise(fit: Fit) -> bool:
    """Whether the residual is a sample of additive noise, rather than mostly shrinkage or error."""
    problem, result = fit.problem, fit.result
    is_excluded = result.is_penalized or problem.denoiser or problem.channel or fit.is_exact
    return bool(fit.spare_fraction > 0.5 and not is_excluded)


def _estimate_gain_error(fit: Fit) -> float:
    """Return the bias from an undeclared non-linearity, or 0 if it is small beside the error."""
    posterior, error = fit.result.posterior, residual.estimate_gain_error(fit.y, fit.fitted)
    is_material = not fit.is_exact and error**2 * mean_square(posterior.mean) > posterior.mse / 2
    return error if is_material else 0.0


def _has_offset(fit: Fit) -> bool:
    """Run the score test for an intercept. In a small regression it allows for what x absorbs."""
    (m, n), residuals = fit.problem.matrix.shape, fit.weights * (fit.y - fit.fitted)
    is_regression = fit.problem.matrix.is_small and m > n
    information = fit.intercept_information if is_regression else fit.weights @ fit.weights
    correlation_time = residual.compute_correlation_time(residuals - residuals.mean())
    score_variance = information * fit.noise_variance * correlation_time
    return bool(abs(fit.weights @ residuals) ** 2 > Z_THRESHOLD**2 * score_variance)
