"""Lesson 11: checks for OAMP's two steps, its loop, and the measurement of its L bands."""

import numpy as np
from numpy.random import Generator

import ssmamp_core as ssm
from ssmamp_core.arrays import Array, mean_square
from ssmamp_widgets import figures
from ssmamp_widgets.exercises.feedback import (
    Feedback,
    Solution,
    build_panel_if_passed,
    check,
    require,
    require_array,
    require_arrays,
)
from ssmamp_widgets.exercises.problems import (
    ITERATIONS,
    PRIOR,
    Problem,
    build_diagnosis_frame,
    compute_gain,
    draw_estimate,
    draw_problem,
    draw_seed,
    require_close,
    require_optimal_loop,
)
from ssmamp_widgets.lessons.common import (
    HEIGHT_PX,
    SEED_SLIDER,
    apply_square_layout,
    build_kappa_slider,
    build_size_slider,
)
from ssmamp_widgets.panel import Frame, LivePanel


@check
def check_lmmse_step(apply_lmmse_step: Solution, rng: Generator) -> str:
    """Check `apply_lmmse_step(A, y, x, v_x, noise_variance)`, which returns r and its variance."""
    # With the smaller variance, the filter's noise term matters.
    for v_x in rng.uniform([0.2, 0.001], [0.8, 0.003]):
        problem = draw_problem(rng.uniform(30, 60), rng.uniform(0.4, 0.7), seed=draw_seed(rng))
        x, noise_variance = draw_estimate(problem.x, v_x, rng), problem.scenario.noise_variance
        result = apply_lmmse_step(problem.A, problem.y.copy(), x.copy(), v_x, noise_variance)
        r, v_r = require_arrays(result, r=x.shape, v_r=())
        require_close(
            "The fraction of the input's error that r corrects",
            compute_gain(r - x, problem.x - x),
            1,
            0.08,
            "That violates (9b). Divide the correction by the gain: the sum of λ / (λ + σ²/v_x) "
            "over the M eigenvalues, divided by N. Then add x.",
        )
        measured = mean_square(r - problem.x)
        optimum = float(ssm.linear_transfer(problem.scenario, v_x))
        advice = "r is orthogonal, but the filter is not the LMMSE one: its shift is σ²/v_x."
        require_close("The error variance of r", measured, optimum, 0.12, advice)
        advice = "r is right. Return its own variance, not that of the LMMSE estimate."
        require_close("v_r", v_r, measured, 0.12, advice)
    return "The error of r is orthogonal to that of x, is the least possible, and matches v_r."


@check
def check_extrinsic_step(apply_extrinsic_step: Solution, rng: Generator) -> str:
    """Check `apply_extrinsic_step(r, v_r)`, which returns the next x and its variance."""
    for v_r in rng.uniform([0.8, 0.05], [1.5, 0.2]):
        signal = PRIOR.sample(2**16, rng)
        r = draw_estimate(signal, v_r, rng)
        x, v_x = require_arrays(apply_extrinsic_step(r.copy(), v_r), x=r.shape, v_x=())
        leakage = compute_gain(x - signal, r - signal)
        require(
            abs(leakage) < 0.03,
            f"The error of x contains {leakage:.2f} times the error of r, which violates (9c). "
            "Subtract α r from the posterior mean, where α is the mean posterior variance / v_r.",
        )
        require(x.any(), "x is zero. That is orthogonal, but it has no information.")
        advice = "x is orthogonal. Subtracting α r also removed some of the signal: rescale it."
        require_close("The factor that best scales x", compute_gain(signal, x), 1, 0.03, advice)
        measured = mean_square(x - signal)
        optimum = float(ssm.denoiser_transfer(PRIOR, v_r))
        advice = "Start from the posterior mean, prior.posterior(r, v_r)."
        require_close("The error variance of x", measured, optimum, 0.12, advice)
        advice = "x is right. Its variance is larger than the posterior variance."
        require_close("v_x", v_x, measured, 0.1, advice)
    return "The error of x is orthogonal to that of r, is the least possible, and matches v_x."


def _run_oamp(run_oamp: Solution, problem: Problem, iterations: int = ITERATIONS) -> list[Array]:
    result = run_oamp(problem.A, problem.y.copy(), problem.scenario.noise_variance, iterations)
    shape = iterations, problem.x.size
    return require_arrays(result, finite=False, rs=shape, xs=shape, vs=(iterations,))


@check
def check_oamp(run_oamp: Solution, rng: Generator) -> str:
    """Check `run_oamp(A, y, noise_variance, iterations)`, which returns every r, x and v_r."""
    problem = draw_problem(rng.uniform(10, 30), rng.uniform(0.5, 0.7), seed=draw_seed(rng))
    rs, xs, vs = _run_oamp(run_oamp, problem)
    require(
        not xs[0].any(),
        "xs[0] must be the initial estimate, which is zero. Store each x before the linear step "
        "uses it, and do not modify a stored array in place.",
    )
    return require_optimal_loop(problem, ssm.diagnose_iterates(problem.x, rs, xs, vs))


def oamp_panel(run_oamp: Solution) -> LivePanel | Feedback:
    """Diagnose a student's OAMP.

    Parameters
    ----------
    run_oamp : callable
        A solution for `check_oamp`.

    Returns
    -------
    LivePanel or Feedback
        A panel with the control ``kappa``, or a note if the check fails.
    """

    def draw(kappa: float) -> Frame:
        problem = draw_problem(kappa, seed=0)
        return build_diagnosis_frame(
            ssm.diagnose_iterates(problem.x, *_run_oamp(run_oamp, problem))
        )

    return build_panel_if_passed(
        lambda: LivePanel(draw, build_kappa_slider(10), height=HEIGHT_PX),
        run_oamp=check_oamp(run_oamp),
    )


@check
def check_covariance(measure_covariance: Solution, rng: Generator) -> str:
    """Check `measure_covariance(estimates, x)` against the definition (7)."""
    count, x = int(rng.integers(4, 8)), rng.standard_normal(50)
    estimates = x + rng.normal(1, 1, (count, x.size))
    result = measure_covariance(estimates.copy(), x.copy())
    covariance = require_array("V", result, (count, count))
    for i, j in np.ndindex(count, count):
        expected = float(np.mean((estimates[i] - x) * (estimates[j] - x)))
        advice = (
            "Subtract x, and divide by N. np.cov subtracts each row's mean, which (7) does not."
        )
        require_close(f"V[{i}, {j}]", covariance[i, j], expected, 1e-6, advice)
    return "That is the error covariance of equation (7)."


@check
def check_band_deviation(measure_band_deviation: Solution, rng: Generator) -> str:
    """Check `measure_band_deviation(V)` on an L-banded matrix and on perturbations of it."""
    banded = ssm.lbanded.from_diagonal(np.sort(10 ** rng.uniform(-3, 0, 6))[::-1])
    value = require_array("The deviation", measure_band_deviation(banded.copy()), ())
    require(
        abs(value) < 1e-9,
        f"An L-banded matrix has a deviation of 0, not {value:.3g}. Compare V[i, j] with the "
        "variance of the later estimate, V[k, k] for k = max(i, j).",
    )
    for change in rng.uniform([0.1, -0.5], [0.5, -0.1]):
        covariance, (i, j) = banded.copy(), rng.choice(6, 2, replace=False)
        covariance[i, j] = covariance[j, i] = banded[i, j] * (1 + change)
        value = require_array("The deviation", measure_band_deviation(covariance.copy()), ())
        require_close(
            f"With V[{i}, {j}] changed by {change:+.0%}, the deviation",
            value,
            ssm.lbanded.deviation(covariance),
            1e-6,
            "Take the largest absolute difference, after dividing each by √(V[i, i] V[j, j]).",
        )
    return "It is 0 for an L-banded matrix, and measures a single changed entry."


def bands_panel(
    run_oamp: Solution, measure_covariance: Solution, measure_band_deviation: Solution
) -> LivePanel | Feedback:
    """Show the covariances of a student's OAMP, as the student's own functions measure them.

    Parameters
    ----------
    run_oamp, measure_covariance, measure_band_deviation : callable
        Solutions for `check_oamp`, `check_covariance` and `check_band_deviation`.

    Returns
    -------
    LivePanel or Feedback
        A panel with the controls ``n`` and ``seed``, or a note if a check fails.
    """

    def draw(n: int, seed: int) -> list[figures.Spec]:
        problem = draw_problem(10, n=n, seed=seed)
        rs, xs, _ = _run_oamp(run_oamp, problem, 10)
        covariances = [measure_covariance(rows, problem.x.copy()) for rows in (rs, xs)]
        return [
            figures.matrix.spec(
                values,
                figures.COVARIANCE_TITLES[side],
                f"measured · your deviation <b>{measure_band_deviation(values.copy()):.3f}</b>",
            )
            for side, values in zip(("gamma", "phi"), map(np.asarray, covariances), strict=True)
        ]

    def build_panel() -> LivePanel:
        size = build_size_slider(1024, 65536)
        return apply_square_layout(LivePanel(draw, size, SEED_SLIDER, height=HEIGHT_PX))

    return build_panel_if_passed(
        build_panel,
        run_oamp=check_oamp(run_oamp),
        measure_covariance=check_covariance(measure_covariance),
        measure_band_deviation=check_band_deviation(measure_band_deviation),
    )
