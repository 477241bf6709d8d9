"""Lesson 10: checks for a denoiser, a matched filter, AMP and its state evolution."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

import ssmamp_core as ssm
from ssmamp_core.arrays import Array, mean_square
from ssmamp_widgets.controls import Slider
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
from ssmamp_widgets.lessons.common import HEIGHT_PX, build_kappa_slider
from ssmamp_widgets.panel import Frame, LivePanel
from ssmamp_widgets.theme import format_db


@check
def check_denoiser(denoise: Solution, rng: Generator) -> str:
    """Check `denoise(r, v, sparsity)`, the posterior mean and variance of a sparse signal."""
    # The last variance makes a naive Gaussian density underflow.
    for v in rng.uniform([0.2, 0.02, 1e-4], [0.5, 0.05, 1e-3]):
        sparsity = rng.uniform(0.05, 0.3)
        prior, settings = ssm.BernoulliGaussian(sparsity), f"v = {v:.2g} and μ = {sparsity:.2g}"
        r = draw_estimate(prior.sample(4096, rng), v, rng)
        mean, variance = require_arrays(
            denoise(r.copy(), v, sparsity), mean=r.shape, variance=r.shape
        )
        expected_mean, expected_variance = prior.posterior(r, v)
        largest = np.abs(r).argmax()
        require_close(
            f"With {settings}, the mean at r = {r[largest]:.3g}",
            mean[largest],
            expected_mean[largest],
            1e-3,
            "So large an entry is surely non-zero: its mean is r s / (s + v), with s = 1/μ.",
        )
        worst = np.abs(mean - expected_mean).argmax()
        require(
            np.allclose(mean, expected_mean, atol=1e-4),
            f"With {settings}, the mean at r = {r[worst]:.3g} is {mean[worst]:.3g}, not "
            f"{expected_mean[worst]:.3g}. Large entries are right, so check the probability p: "
            "each density has a factor 1/√variance, and the prior odds are μ : (1 − μ).",
        )
        worst = np.abs(variance - expected_variance).argmax()
        require(
            np.allclose(variance, expected_variance, atol=1e-3 * v),
            f"The mean is right. With {settings}, the variance at r = {r[worst]:.3g} is "
            f"{variance[worst]:.3g}, not {expected_variance[worst]:.3g}. It is E[x² | r] − mean², "
            "which includes the uncertainty about whether the entry is zero.",
        )
    return "The posterior mean and variance are right, for three random noise levels and priors."


@check
def check_divergence(estimate_divergence: Solution, rng: Generator) -> str:
    """Check `estimate_divergence(function, r)`, the mean derivative of an entrywise function."""
    r, slope, v = rng.standard_normal(16384), rng.uniform(0.2, 0.8), rng.uniform(0.05, 0.2)
    cases: dict[str, tuple[Callable[[Array], Array], float]] = {
        f"{slope:.2f} r + 1": (lambda r: slope * r + 1, slope),
        "tanh(3r)": (lambda r: np.tanh(3 * r), np.mean(3 / np.cosh(3 * r) ** 2)),
        "the posterior mean": (
            lambda r: PRIOR.posterior(r, v)[0],
            PRIOR.posterior(r, v)[1].mean() / v,
        ),
    }
    for name, (function, expected) in cases.items():
        value = require_array("The divergence", estimate_divergence(function, r.copy()), ())
        advice = "Divide the change in the function by a small step, and average over the entries."
        require_close(f"The divergence of {name}", value, expected, 0.15, advice)
    return (
        f"For the posterior mean you measured {value:.3f}, and its mean posterior variance divided "
        f"by v is {expected:.3f}. These are always equal, so that denoiser needs no second call."
    )


@check
def check_matched_filter(apply_matched_filter: Solution, rng: Generator) -> str:
    """Check `apply_matched_filter(A, x, z)`, which returns r and its error variance."""
    problem = draw_problem(delta=rng.uniform(0.3, 0.6), seed=draw_seed(rng))
    for estimate in np.zeros_like(problem.x), draw_estimate(problem.x, 0.1, rng):
        residual = problem.y - problem.A @ estimate
        result = apply_matched_filter(problem.A, estimate.copy(), residual)
        r, v = require_arrays(result, r=estimate.shape, v=())
        gain = compute_gain(r - estimate, problem.x - estimate)
        advice = "The columns of A have unit norm, so Aᵀz needs no scaling. Add it to the estimate."
        require_close("The fraction of the estimate's error that r corrects", gain, 1, 0.1, advice)
        advice = "r is right. v is a variance, and z has M entries, not N."
        require_close("v", v, mean_square(r - problem.x), 0.15, advice)
    return "r is unbiased, and v matches its error, for estimates that do not depend on A."


def onsager_panel() -> LivePanel:
    """Diagnose AMP with an adjustable factor on its Onsager term.

    Returns
    -------
    LivePanel
        A panel with the controls ``factor`` and ``delta``.
    """

    def draw(factor: float, delta: float) -> Frame:
        problem = draw_problem(delta=delta, seed=0)
        x, memory, rows = np.zeros_like(problem.x), np.zeros_like(problem.y), []
        for _ in range(12):
            z = problem.y - problem.A @ x + memory
            r, v = x + problem.A.T @ z, mean_square(z)
            rows.append((r, v))
            x, variances = PRIOR.posterior(r, v)
            memory = factor * variances.mean() / v * z
        inputs, claims = zip(*rows, strict=True)
        report = ssm.diagnose_iterates(problem.x, inputs, claimed_variances=claims)
        summary = f"r₂ contains {compute_gain(inputs[1], problem.x):.2f} times x. Unbiased is 1.00."
        return Frame(build_diagnosis_frame(report).figures, summary)

    return LivePanel(
        draw,
        Slider("factor", "Factor", 0, 0, 4, step=0.05, symbol="c", hint="Multiplies α z"),
        Slider("delta", "Measurements", 0.5, 0.3, 1, step=0.05, symbol="δ", hint="M / N"),
        height=HEIGHT_PX,
        prefetch=True,
    )


def _diagnose_amp(run_amp: Solution, problem: Problem) -> ssm.Diagnosis:
    rs, vs = require_arrays(
        run_amp(problem.A, problem.y.copy(), ITERATIONS),
        finite=False,
        rs=(ITERATIONS, problem.x.size),
        vs=(ITERATIONS,),
    )
    return ssm.diagnose_iterates(problem.x, rs, claimed_variances=vs)


@check
def check_amp(run_amp: Solution, rng: Generator) -> str:
    """Check `run_amp(A, y, iterations)`, which returns every r and its error variance."""
    for delta in rng.uniform([0.38, 0.7], [0.42, 0.9]):
        problem = draw_problem(delta=delta, seed=draw_seed(rng))
        summary = require_optimal_loop(problem, _diagnose_amp(run_amp, problem))
    return summary


def amp_panel(run_amp: Solution) -> LivePanel | Feedback:
    """Diagnose a student's AMP on matrices that are not IID.

    Parameters
    ----------
    run_amp : callable
        A solution for `check_amp`.

    Returns
    -------
    LivePanel or Feedback
        A panel with the control ``kappa``, or a note if the check fails.
    """

    def draw(kappa: float) -> Frame:
        with np.errstate(all="ignore"):
            return build_diagnosis_frame(_diagnose_amp(run_amp, draw_problem(kappa, seed=0)))

    return build_panel_if_passed(
        lambda: LivePanel(draw, build_kappa_slider(10, 20), height=HEIGHT_PX),
        run_amp=check_amp(run_amp),
    )


@check
def check_state_evolution(predict_amp: Solution, rng: Generator) -> str:
    """Check `predict_amp(mmse, delta, noise_variance, iterations)` against the core's."""
    scenario = ssm.Scenario(
        ssm.MarchenkoPastur(), rng.uniform(0.4, 0.7), rng.uniform(15, 30), PRIOR
    )
    result = predict_amp(
        lambda v: float(PRIOR.mmse(v)), scenario.delta, scenario.noise_variance, ITERATIONS
    )
    variances = require_array("The result", result, (ITERATIONS,))
    expected = ssm.predict(scenario, ssm.AMP(), ITERATIONS).cov_gamma.diagonal()
    advice = "The first estimate is zero, so its MSE is the power of x, which is 1."
    for index in range(ITERATIONS):
        require_close(
            f"v in iteration {index + 1}", variances[index], expected[index], 0.02, advice
        )
        advice = "The next v is the noise variance plus mmse(v) / δ."
    return f"Your recursion predicts every iteration, down to {format_db(variances[-1])}."
