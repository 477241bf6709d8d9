"""Test the iterates of a custom loop against the conditions that define a memory AMP."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ssmamp_core import checks
from ssmamp_core.arrays import Array, abs_squared, mean_square, to_db

FindingCode = Literal[
    "biased",
    "linear_step_not_orthogonal",
    "denoiser_not_orthogonal",
    "not_gaussian",
    "variance_mismatch",
]
Step = Literal["linear step", "denoiser", "variance estimate"]

MAX_Z_SCORE = 10
"""Largest accepted correlation or excess kurtosis, in standard errors for independent entries."""

MAX_VARIANCE_Z_SCORE = 4.5
"""Largest accepted log ratio of a claimed variance to the measured one, in standard errors."""

ERROR_KURTOSIS = 12
"""Allowance for the sampling noise that A and n add to a variance, as an equivalent kurtosis."""

MAX_SCALE_CORRECTION = 1.1
"""An orthogonal estimate is shrunk if the multiple of it that is closest to x exceeds this."""

MIN_RELATIVE_VARIANCE = 1e-12
"""An error below this fraction of the power of x is rounding error, and is not tested."""

MAX_MAGNITUDE = 1e60
"""An iterate with a larger entry counts as infinite, because its fourth power may overflow."""


@dataclass(frozen=True)
class Finding:
    """One violated condition, as reported by `diagnose_iterates`.

    Attributes
    ----------
    code : str
        ``"biased"``, ``"linear_step_not_orthogonal"``, ``"denoiser_not_orthogonal"``,
        ``"not_gaussian"`` or ``"variance_mismatch"``.
    iteration : int
        The first iteration that violates the condition, counted from 1. Iteration t computes
        :math:`r_t` and then :math:`x_{t+1}`.
    step : {"linear step", "denoiser", "variance estimate"}
        The part of the loop to inspect.
    equation : str
        The paper's number for the violated equation, such as ``"(9a)"``.
    evidence : str
        The measurement that violates it.
    cause : str
        The mistakes that usually cause this finding.
    """

    code: FindingCode
    iteration: int
    step: Step
    equation: str
    evidence: str
    cause: str

    @property
    def message(self) -> str:
        """The step, the iteration, the equation, the evidence and the usual cause, as text."""
        return (
            f"The {self.step} violates {self.equation} in iteration {self.iteration}: "
            f"{self.evidence}. Usual cause: {self.cause}."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    r"""The measured statistics of a loop and its findings, as returned by `diagnose_iterates`.

    The arrays end before the first iterate that is not finite.

    Attributes
    ----------
    cov_gamma : ndarray of shape (T, T)
        The error covariance :math:`V^\gamma` of the denoiser's inputs, equation (7a).
    cov_phi : ndarray of shape (T, T) or None
        The error covariance :math:`V^\phi` of the linear step's inputs, (7b), if they were given.
    claimed_variances : ndarray of shape (T,) or None
        The loop's own values for the diagonal of `cov_gamma`, if they were given.
    findings : list of Finding
        The first violation of each condition, in the order of the loop. The later ones usually
        follow from the first. The list is empty if every test passed.
    """

    cov_gamma: Array
    cov_phi: Array | None
    claimed_variances: Array | None
    findings: list[Finding]

    @property
    def message(self) -> str:
        """The first finding in full and the codes of the others, or that there are none."""
        if not self.findings:
            return f"No findings in {len(self.cov_gamma)} iterations."
        first, *others = self.findings
        codes = ", ".join(f"{other.code} (iteration {other.iteration})" for other in others)
        return first.message + (f" Probable consequences: {codes}." if others else "")

    def __repr__(self) -> str:
        return f"<Diagnosis: {self.message}>"


def diagnose_iterates(
    x: ArrayLike,
    denoiser_inputs: ArrayLike,
    linear_inputs: ArrayLike | None = None,
    claimed_variances: ArrayLike | None = None,
) -> Diagnosis:
    r"""Test whether the iterates of a custom loop have the error statistics of a memory AMP.

    Parameters
    ----------
    x : array_like of shape (N,)
        The true signal, real or complex.
    denoiser_inputs : array_like of shape (T, N)
        The outputs :math:`r_1, \ldots, r_T` of the linear step, one row per iteration.
    linear_inputs : array_like of shape (T, N), optional
        The estimates :math:`x_1, \ldots, x_T` from which the linear step computed those rows.
        :math:`x_1` is the initial estimate. Without them, a denoiser's mistake is reported as a
        bias of the next linear step.
    claimed_variances : array_like of shape (T,), optional
        The error variance that the loop passed to the denoiser with each :math:`r_t`.

    Returns
    -------
    Diagnosis
        The measured covariances and the findings.

    Notes
    -----
    With the errors :math:`g_t = r_t - x` and :math:`f_t = x_t - x`, equation (9) requires

    .. math::

        \langle g_t | x \rangle = 0, \qquad \langle g_t | F_t \rangle = 0, \qquad
        \langle f_{t+1} | G_t \rangle = 0,

    and then :math:`g_t` is Gaussian (11b), with the variance (7a).

    AMP's :math:`x_{t+1}` violates (9c) by design, and its Onsager term cancels the effect. So (9b)
    is tested on the part of each :math:`f_t` that is orthogonal to the earlier :math:`g_i`, and a
    violation of (9c) is a finding only if a later :math:`r_t` is affected.

    The tolerances shrink as :math:`1 / \sqrt N`, and are calibrated for :math:`N \ge 4096`.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> scenario = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> run = ssm.simulate(scenario, ssm.OAMP(), n=4096, iterations=10, keep_vectors=True)
    >>> ssm.diagnose_iterates(run.signal, run.observations)
    <Diagnosis: No findings in 10 iterations.>
    >>> finding = ssm.diagnose_iterates(run.signal, 0.5 * run.observations).findings[0]
    >>> finding.code, finding.step, finding.iteration
    ('biased', 'linear step', 1)
    """
    x = checks.check_array("x", x)
    if not x.any():
        raise ValueError("x must have a non-zero entry")
    outputs = _check_rows("denoiser_inputs", denoiser_inputs, (None, x.size))
    inputs = claims = None
    if linear_inputs is not None:
        inputs = _check_rows("linear_inputs", linear_inputs, outputs.shape)
    if claimed_variances is not None:
        claims = _check_rows("claimed_variances", claimed_variances, (len(outputs),)).real

    count = min(_count_finite_rows(rows) for rows in (outputs, inputs) if rows is not None)
    g = outputs[:count] - x
    f = None if inputs is None else inputs[:count] - x
    claims = None if claims is None else claims[:count]
    violations = list(_iter_violations(x, g, f, claims))
    if count < len(outputs):
        violations.append(_describe_non_finite(count, inputs))
    first_by_code: dict[FindingCode, Finding] = {}
    for violation in violations:
        first_by_code.setdefault(violation.code, violation)
    return Diagnosis(
        _compute_covariance(g),
        None if f is None else _compute_covariance(f),
        claims,
        list(first_by_code.values()),
    )


def _check_rows(name: str, values: ArrayLike, shape: tuple[int | None, ...]) -> Array:
    """Return `values` as a float array of `shape`, where None is any length. NaN is allowed."""
    expected = f"{name} must have one row per iteration, and the shape {shape}".replace("None", "T")
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{expected}, but its rows differ in length") from None
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{name} must contain numbers, not values of type {array.dtype}")
    if not array.size or array.shape != (shape[0] or len(np.atleast_1d(array)), *shape[1:]):
        raise ValueError(f"{expected}, not {array.shape}")
    return array.astype(np.result_type(array, float), copy=False)


def _count_finite_rows(rows: Array) -> int:
    """Return the number of leading rows with no NaN and no entry above `MAX_MAGNITUDE`."""
    return int(np.cumprod((np.abs(rows) < MAX_MAGNITUDE).all(axis=1)).sum())


def _compute_covariance(errors: Array) -> Array:
    return np.asarray((errors.conj() @ errors.T).real / errors.shape[1])


def _iter_violations(
    x: Array, g: Array, f: Array | None, claims: Array | None
) -> Iterator[Finding]:
    """Yield every violation by the errors `g` of r_t and `f` of x_t, in the order of the loop."""
    min_variance = MIN_RELATIVE_VARIANCE * mean_square(x)
    max_correlation = MAX_Z_SCORE / np.sqrt(x.size)
    unit_g = _normalize_rows(g, min_variance)
    if f is not None:
        unit_f = _normalize_rows(f, min_variance)
        # Element [i, j] of each matrix is the correlation of g_{i+1} with f_{j+1}.
        denoiser_correlations = np.triu(np.abs(unit_g.conj() @ unit_f.T), 1)
        linear_correlations = _correlate_with_extrinsic_parts(unit_g, unit_f)
    variances = abs_squared(g).mean(axis=1)
    if claims is not None:
        is_mismatch = _find_variance_mismatches(x, variances, claims)
    for t, error in enumerate(g):
        if variances[t] < min_variance:
            continue
        violations = []
        if abs(np.vdot(x, unit_g[t])) > max_correlation * np.linalg.norm(x):
            violations.append(_describe_bias(x, error, t + 1, has_inputs=f is not None))
        if f is not None and linear_correlations[t].max() > max_correlation:
            violations.append(_describe_linear_correlation(linear_correlations[t], t + 1))
        kurtosis = _compute_excess_kurtosis(error, min_variance)
        if abs(kurtosis) > MAX_Z_SCORE * np.sqrt(24 / x.size):
            violations.append(_describe_kurtosis(kurtosis, t + 1))
        if violations and f is not None:
            correlations = denoiser_correlations[:, 1 : t + 1].max(axis=0)
            for index in np.flatnonzero(correlations > max_correlation)[:1]:
                yield _describe_denoiser_correlation(correlations[index], int(index) + 1)
        yield from violations
        if claims is not None and is_mismatch[t]:
            has_estimate = f is not None and t and denoiser_correlations[0, 1] <= max_correlation
            estimate = x + f[1] if f is not None and has_estimate else None
            yield _describe_variance(x, estimate, claims[t], variances[t], t + 1)


def _normalize_rows(errors: Array, min_variance: float) -> Array:
    """Scale each row to unit norm, or to less if its variance is below `min_variance`."""
    variances = np.maximum(abs_squared(errors).mean(axis=1, keepdims=True), min_variance)
    return np.asarray(errors / np.sqrt(variances * errors.shape[1]))


def _correlate_with_extrinsic_parts(unit_g: Array, unit_f: Array) -> Array:
    """Return the correlations of each g_t with f_1 … f_t, less their projections on earlier g_i."""
    basis, coordinates = np.linalg.qr(unit_g.T)
    # f_j was computed from g_1 … g_{j−1}, which the first j − 1 basis vectors span.
    return np.asarray(np.abs(coordinates.conj().T @ np.tril(basis.conj().T @ unit_f.T)))


def _compute_excess_kurtosis(error: Array, min_variance: float) -> float:
    """Return the excess kurtosis of the real or imaginary part, whichever is less Gaussian."""
    squares = [part**2 for part in (error.real, error.imag)]
    kurtoses = [
        float(mean_square(part) / part.mean() ** 2 - 3)
        for part in squares
        if part.mean() >= min_variance / 2
    ]
    return max(kurtoses, key=abs, default=0.0)


def _find_variance_mismatches(x: Array, measured: Array, claimed: Array) -> Array:
    """Return whether each `claimed` variance differs from `measured` by more than sampling error.

    The relative standard error is that of the powers of x and of the error. A finite run
    also leads or lags its state evolution by about that fraction of its iterations, which adds an
    error in proportion to the slope of the claimed curve.
    """
    kurtosis = mean_square(abs_squared(x)) / mean_square(x) ** 2
    standard_error = np.sqrt((kurtosis + ERROR_KURTOSIS) / x.size)
    levels = np.log(np.maximum([measured, claimed], MIN_RELATIVE_VARIANCE * mean_square(x)))
    slopes = np.abs(np.diff(levels[1], prepend=levels[1, :1]))
    tolerances = MAX_VARIANCE_Z_SCORE * standard_error * (1 + np.arange(slopes.size) * slopes)
    is_valid = (claimed > 0) & np.isfinite(claimed)
    return np.asarray(~is_valid | (np.abs(levels[0] - levels[1]) > tolerances))


def _describe_bias(x: Array, error: Array, iteration: int, has_inputs: bool) -> Finding:
    gain = np.real_if_close(1 + np.vdot(x, error) / np.vdot(x, x), tol=0.005)
    cause = (
        "the filter W is not scaled to tr(WA) = N: its gain is omitted, or averaged over M "
        "eigenvalues instead of N; or the adjoint of A is wrong"
    )
    if iteration > 1:
        cause = (
            "a missing or wrong Onsager term; a gain that is not updated with the filter; or "
            "weights of earlier estimates that do not sum to 1"
        )
        if not has_inputs:
            cause += "; or a denoiser that is not orthogonal, which linear_inputs would show"
    evidence = f"r_{iteration} is biased: it contains {gain:.2f} times x, not 1"
    return Finding("biased", iteration, "linear step", "(9a)", evidence, cause)


def _describe_linear_correlation(correlations: Array, iteration: int) -> Finding:
    evidence = (
        f"the errors of r_{iteration} and of its input x_{correlations.argmax() + 1} have a "
        f"correlation of {correlations.max():.2f}, not 0"
    )
    cause = (
        "the gain is not that of the filter in use; or the step has memory, such as a warm start "
        "or an old residual, without a correction for each earlier input"
    )
    return Finding("linear_step_not_orthogonal", iteration, "linear step", "(9b)", evidence, cause)


def _describe_denoiser_correlation(correlation: float, iteration: int) -> Finding:
    evidence = (
        f"the error of x_{iteration + 1} has a correlation of {correlation:.2f} with that of the "
        "denoiser's input, and the linear step does not cancel it"
    )
    cause = (
        "in OAMP or MAMP, the posterior mean is fed back instead of (mean − α r) / (1 − α), or α "
        "is not the denoiser's mean derivative; in AMP, the Onsager term is missing or wrong, or A "
        "is not IID"
    )
    return Finding("denoiser_not_orthogonal", iteration, "denoiser", "(9c)", evidence, cause)


def _describe_kurtosis(kurtosis: float, iteration: int) -> Finding:
    evidence = f"the error of r_{iteration} is not Gaussian: its excess kurtosis is {kurtosis:.2f}"
    cause = (
        "A is not right-unitarily invariant: it is sparse, its columns differ in norm, or it is a "
        "transform without random signs"
    )
    return Finding("not_gaussian", iteration, "linear step", "(11b)", evidence, cause)


def _describe_non_finite(index: int, inputs: Array | None) -> Finding:
    """Return the finding for row `index`, the first with a non-finite x_t or r_t."""
    cause = "a division by a variance or by 1 − α that is 0, an overflow in exp, or divergence"
    if index and inputs is not None and _count_finite_rows(inputs) == index:
        evidence = f"x_{index + 1} contains NaN or infinity"
        return Finding("not_gaussian", index, "denoiser", "(11a)", evidence, cause)
    evidence = f"r_{index + 1} or its input contains NaN or infinity"
    return Finding("not_gaussian", index + 1, "linear step", "(11b)", evidence, cause)


def _describe_variance(
    x: Array, estimate: Array | None, claimed: float, measured: float, iteration: int
) -> Finding:
    """Return the finding for a wrong variance. `estimate` is an earlier, orthogonal x_2."""
    evidence = f"the claimed variance of r_{iteration} is {claimed:.3g}, not {measured:.3g}"
    if 0 < claimed < np.inf:
        evidence += f" ({to_db(claimed / measured):+.1f} dB)"
    # A Bayes estimate is orthogonal to its own error, so no other multiple of it is closer to x.
    if estimate is not None and estimate.any():
        best_scale = np.vdot(estimate, x).real / np.vdot(estimate, estimate).real
        if best_scale > MAX_SCALE_CORRECTION:
            evidence += f", and x_2 would be closer to x if scaled by {best_scale:.2f}"
            cause = "the output is not divided by 1 − α, or the denoiser assumes the wrong prior"
            return Finding("variance_mismatch", 1, "denoiser", "(7a)", evidence, cause)
    cause = (
        "a standard deviation in place of a variance; a posterior variance in place of the "
        "extrinsic one; a missing noise term; a factor of M/N, or of 2 for complex x; or AMP's "
        "formula on a matrix that is not IID"
    )
    return Finding("variance_mismatch", iteration, "variance estimate", "(7a)", evidence, cause)
