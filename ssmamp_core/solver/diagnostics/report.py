"""From a `Fit` to its `Solution`: the error bars, the status, the diagnostics and the message."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from math import sqrt

import numpy as np

from ssmamp_core.arrays import Array, abs_squared, mean_square, to_db
from ssmamp_core.solver.diagnostics import findings, variance
from ssmamp_core.solver.diagnostics.caveats import CAVEATS
from ssmamp_core.solver.fit import Fit
from ssmamp_core.solver.posterior import Posterior
from ssmamp_core.solver.result import Diagnostic, Solution
from ssmamp_core.status import Status

MIN_CAVEAT_RATIO = 6
"""A caveat is reported if it multiplies the MSE by this much. Chance alone can give half of it."""
MAX_PRIOR_Z_SCORE = 30
"""An entry this many deviations outside the prior indicates wrong units, not a heavy tail."""

_NO_RECOVERY = "That is no recovery"


def build_solution(fit: Fit, has_algorithm: bool) -> Solution:
    problem, result, matrix, prior = fit.problem, fit.result, fit.problem.matrix, fit.prior
    model = fit.preprocessor.model
    posterior, cause = findings.widen_posterior(fit)
    has_signal = problem.y.any() or problem.noise_variance
    full = posterior._replace(
        mean=fit.x,
        variance=matrix.expand(posterior.variance, prior.mixture.variance if has_signal else 0),
        inclusion=matrix.expand(posterior.inclusion, prior.density),
    )
    is_recovery = findings.is_recovery(fit, posterior)
    status, opening = _determine_status(fit, posterior, is_recovery, has_algorithm)
    remarks = {cause: findings.CAUSES[cause]} if cause else {}
    remarks |= findings.list_remarks(fit, cause, is_recovery)
    diagnostics = [Diagnostic(code, full.mse, sentence) for code, sentence in remarks.items()]
    caveats = _list_caveats(fit, full) if is_recovery else []
    sentences = [opening, *_describe_error(fit, posterior, full, is_recovery)]
    sentences += [each.message for each in caveats[:1] + diagnostics]
    intercept_variance = 0.0
    if model.has_intercept and posterior.mse:  # It is widened in proportion to the variance of x.
        widening = posterior.mse / result.posterior.mse
        intercept_variance = widening * fit.noise_variance / fit.intercept_information
    return Solution(
        x=full.mean,
        variance=full.variance,
        nonzero_probability=full.inclusion,
        intercept=fit.intercept,
        intercept_variance=intercept_variance,
        status=status,
        is_recovery=is_recovery,
        message=" ".join(sentences),
        diagnostics=(*caveats, *diagnostics),
        iterations=result.history.mse.size,
        algorithm=result.name,
        mse=full.mse,
        noise_variance=fit.noise_variance * float(np.mean(fit.weights**-2)),
        fit=sqrt(mean_square(fit.y - fit.fitted) / (mean_square(fit.y) or 1)),
        prior=model.prior or fit.reduction.restore_prior(prior),
        history=result.history,
    )


def merge_solutions(columns: list[Solution], column_count: int) -> Solution:
    """Return one solution for the finished `columns` of a y with `column_count` columns."""
    ranks = [(list(Status).index(each.status), not each.is_recovery, each.mse) for each in columns]
    worst, failure_count = ranks.index(max(ranks)), sum(not each.is_recovery for each in columns)
    message, counts = columns[worst].message, Counter(each.status for each in columns)
    if len(columns) > 1:
        tally = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
        message = f"{len(columns)} columns: {tally}. The worst, at index {worst}: {message}"
        if failure_count:
            message += f" {_NO_RECOVERY} for {failure_count} of the {len(columns)} columns."
    if len(columns) < column_count:
        message = f"Interrupted after {len(columns)} of {column_count} columns. {message}"

    def stack(field: str) -> Array:
        return np.stack([getattr(each, field) for each in columns], axis=-1)

    return replace(
        columns[worst],
        x=stack("x"),
        variance=stack("variance"),
        nonzero_probability=stack("nonzero_probability"),
        intercept=stack("intercept"),
        intercept_variance=stack("intercept_variance"),
        is_recovery=not failure_count,
        message=message,
        iterations=int(stack("iterations").max()),
        mse=float(stack("mse").mean()),
        noise_variance=float(stack("noise_variance").mean()),
        fit=sqrt((stack("fit") ** 2).mean()),
        columns=tuple(columns),
        worst=worst,
        is_complete=len(columns) == column_count,
    )


def _determine_status(
    fit: Fit, posterior: Posterior, is_recovery: bool, has_algorithm: bool
) -> tuple[Status, str]:
    problem, status, count = fit.problem, fit.result.status, fit.result.history.mse.size
    (m, n), unexplained = problem.matrix.shape, fit.residual_power / problem.power
    advice = _format_advice(fit, has_algorithm)
    if status is Status.diverged:
        return status, f"Diverged after {count} iterations; x is the best iterate.{advice}"
    if status is Status.max_iterations:
        opening = f"Did not converge by iteration {count}; x is the best iterate."
        return status, f"{opening} Increase max_iterations.{advice}"
    excess = problem.compute_excess_mse(fit.residual_power, posterior.noise_variance, posterior.mse)
    if status is Status.stalled or excess:
        opening = f"Stalled at an x that does not fit: ‖y − Ax‖/‖y‖ is {sqrt(unexplained):.2g}"
        return Status.stalled, f"{opening}, more than the noise explains.{advice}"
    mixture = fit.prior.mixture
    max_power = MAX_PRIOR_Z_SCORE**2 * (mixture.variances + abs_squared(mixture.means)).max()
    if problem.prior and abs_squared(posterior.mean).max() > max_power:
        opening = "Stalled at an x far larger than the prior allows, so its error is unknown."
        return Status.stalled, opening + advice
    if m > n and unexplained > 0.9 and not (is_recovery or problem.noise_variance):
        opening = f"Stalled: Ax explains only {max(1 - unexplained, 0):.0%} of the power of y."
        return Status.stalled, f"{opening} Check that A and y belong together."
    if not count:
        kind = "constant" if fit.preprocessor.model.has_intercept else "zero"
        return status, f"y is {kind}, and x is zero."
    # The Lasso's history counts penalties rather than iterations.
    steps = "" if fit.result.is_penalized else f" in {count} iteration{'s' * (count != 1)}"
    return status, f"Converged{steps}."


def _format_advice(fit: Fit, has_algorithm: bool) -> str:
    """Name the arguments that the user gave and that could be wrong."""
    if has_algorithm:
        return " Omit algorithm: the default tolerates more."
    names = [name for name in ("prior", "noise_variance", "denoiser") if getattr(fit.problem, name)]
    return f" Check {' and '.join(names)}, or leave that to be learnt." if names else ""


def _describe_error(
    fit: Fit, posterior: Posterior, full: Posterior, is_recovery: bool
) -> Iterator[str]:
    if not full.power:
        return
    z = posterior.rescale(fit.problem.matrix.scales)
    error, scaled_error = full.mse / full.power, z.mse / (z.power or 1)
    sentence = f"The estimated error is {to_db(error):.1f} dB relative to x"
    if (error > findings.MAX_RECOVERY_ERROR) != (scaled_error > findings.MAX_RECOVERY_ERROR):
        sentence += (
            f", and {to_db(scaled_error):.1f} dB with the columns of A scaled to equal norms"
        )
    yield f"{sentence}."
    if not is_recovery:
        yield f"{_NO_RECOVERY}: x needs more measurements, less noise or a sparser basis."


def _list_caveats(fit: Fit, full: Posterior) -> list[Diagnostic]:
    """Return the notable caveats, with the largest error first."""
    threshold = max(MIN_CAVEAT_RATIO * full.mse, variance.NEGLIGIBLE_ERROR * full.power)
    caveats = [
        Diagnostic(code, mse, sentence.format(f"{to_db(mse / full.power):z.0f} dB"))
        for code, (check, sentence) in CAVEATS.items()
        if full.power and (mse := check(fit.problem, fit.result, fit.residual_power)) > threshold
    ]
    return sorted(caveats, key=lambda caveat: -caveat.mse)
