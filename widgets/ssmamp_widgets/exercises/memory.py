"""Lesson 12: checks for optimal damping, conjugate gradients and a linear step with memory."""

from collections.abc import Callable
from itertools import count

import numpy as np
from numpy.random import Generator

import ssmamp_core as ssm
from ssmamp_core.arrays import Array
from ssmamp_widgets import figures
from ssmamp_widgets.controls import Choice, Slider
from ssmamp_widgets.exercises.feedback import (
    Feedback,
    Solution,
    build_panel_if_passed,
    check,
    require,
    require_array,
)
from ssmamp_widgets.exercises.problems import (
    PRIOR,
    build_diagnosis_frame,
    draw_problem,
    require_close,
)
from ssmamp_widgets.lessons.common import (
    HEIGHT_PX,
    build_kappa_slider,
    format_convergence_iterations,
    predict_curves,
)
from ssmamp_widgets.lessons.experiments import scenario
from ssmamp_widgets.panel import Frame, LivePanel
from ssmamp_widgets.theme import format_db

_RACE_ITERATIONS = 60


def _draw_covariance(size: int, rng: Generator) -> Array:
    """Draw the covariance of `size` estimates whose errors are correlated and decreasing."""
    errors = rng.standard_normal((size, 4 * size)) + rng.standard_normal(4 * size)
    errors *= 0.8 ** np.arange(size)[:, None]
    return np.asarray(errors @ errors.T / errors.shape[1])


@check
def check_weights(compute_weights: Solution, rng: Generator) -> str:
    """Check `compute_weights(V)`: the weights must sum to 1 and minimise the variance."""
    for size in 2, 1, int(rng.integers(4, 8)):
        covariance = _draw_covariance(size, rng)
        weights = require_array("The weights", compute_weights(covariance.copy()), (size,))
        advice = "Otherwise the combination contains a multiple of x other than 1."
        require_close("The sum of the weights", weights.sum(), 1, 1e-6, advice)
        optimal = ssm.lbanded.damping_weights(covariance)
        require_close(
            f"For {size} estimates, the variance of your combination",
            weights @ covariance @ weights,
            float(optimal @ covariance @ optimal),
            1e-6,
            "Use all of V, not only its diagonal, and allow negative weights.",
        )
    return "The weights sum to 1, and no others give a smaller variance."


@check
def check_damping(compute_damping_matrix: Solution, rng: Generator) -> str:
    """Check `compute_damping_matrix(V)`: Z must be causal, and make Z V Zᵀ L-banded."""
    size = int(rng.integers(5, 9))
    covariance = _draw_covariance(size, rng)
    weights = require_array("Z", compute_damping_matrix(covariance.copy()), (size, size))
    require(
        np.allclose(np.triu(weights, 1), 0),
        "Z must be lower triangular: row t may combine only the estimates up to t.",
    )
    damped = weights @ covariance @ weights.T
    optimal = ssm.lbanded.damped_covariance(covariance, ssm.lbanded.sufficient_weights(covariance))
    for t in range(size):
        advice = f"Row {t} has the optimal weights for the block V[:{t + 1}, :{t + 1}]."
        require_close(f"The sum of row {t}", weights[t].sum(), 1, 1e-6, advice)
        require_close(
            f"The variance of damped estimate {t}", damped[t, t], optimal[t, t], 1e-6, advice
        )
    return (
        f"The deviation from L-banded is {ssm.lbanded.deviation(covariance):.2f} for V, and "
        f"{ssm.lbanded.deviation(damped):.0e} for Z V Zᵀ. That is Lemma 8."
    )


@check
def check_conjugate_gradients(solve_cg: Solution, rng: Generator) -> str:
    """Check `solve_cg(multiply, b, u, steps)`: each result must be optimal in its Krylov space."""
    eigenvalues, b = 10 ** rng.uniform(0, 1.5, 100), rng.standard_normal(100)
    solution, calls = b / eigenvalues, count()

    def multiply(vector: Array) -> Array:
        next(calls)
        return np.asarray(eigenvalues * vector)

    line_search = "The step length is (residual · residual) / (direction · multiply(direction))."
    conjugacy = "One step is right. Each later direction adds a multiple of the previous one."
    warm_start = "A start from zero is right. From any other u, the residual is b − multiply(u)."
    for start, steps, advice in (
        (np.zeros_like(b), 1, line_search),
        (np.zeros_like(b), 5, conjugacy),
        (solution + 0.1 * rng.standard_normal(b.size), 3, warm_start),
    ):
        calls = count()
        u = require_array("u", solve_cg(multiply, b.copy(), start.copy(), steps), b.shape)
        residual = b - eigenvalues * start
        basis = np.linalg.qr(residual[:, None] * eigenvalues[:, None] ** np.arange(steps))[0]
        optimum = start + basis @ np.linalg.solve(basis.T * eigenvalues @ basis, basis.T @ residual)
        energy, min_energy = (
            float(eigenvalues @ (vector - solution) ** 2) for vector in (u, optimum)
        )
        require_close(f"With steps={steps}, the error's energy", energy, min_energy, 1e-4, advice)
        call_count = next(calls)
        require(
            call_count <= steps + 1,
            f"The result is right, but steps={steps} called multiply {call_count} times. "
            "One call for the first residual and one per step are enough: update the residual.",
        )
    return "Each result is the best in its Krylov space, from a cold start and from a warm one."


def _diagnose_truncated_oamp(solve_cg: Solution, steps: int, is_warm: bool) -> ssm.Diagnosis:
    """Diagnose OAMP with `steps` of `solve_cg` as its inverse, and the exact filter's gain."""
    problem = draw_problem(10, n=8192, seed=0)
    eigenvalues = problem.A.eigenvalues
    x, v_x, u, rows = np.zeros_like(problem.x), 1.0, np.zeros_like(problem.y), []
    for _ in range(12):
        shifted = eigenvalues + problem.scenario.noise_variance / v_x
        u = solve_cg(shifted.__mul__, problem.y - problem.A @ x, is_warm * u, steps)
        gain = np.sum(eigenvalues / shifted) / x.size
        r, v_r = x + problem.A.T @ u / gain, v_x * (1 / gain - 1)
        rows.append((r, x, v_r))
        mean, variances = PRIOR.posterior(r, v_r)
        alpha = variances.mean() / v_r
        x, v_x = (mean - alpha * r) / (1 - alpha), v_r * alpha / (1 - alpha)
    return ssm.diagnose_iterates(problem.x, *zip(*rows, strict=True))


def conjugate_gradients_panel(solve_cg: Solution) -> LivePanel | Feedback:
    """Diagnose OAMP with a student's conjugate gradients in place of the matrix inverse.

    Parameters
    ----------
    solve_cg : callable
        A solution for `check_conjugate_gradients`.

    Returns
    -------
    LivePanel or Feedback
        A panel with the controls ``steps`` and ``start``, or a note if the check fails.
    """

    def draw(steps: int, start: str) -> Frame:
        return build_diagnosis_frame(_diagnose_truncated_oamp(solve_cg, steps, start == "warm"))

    steps = Slider("steps", "Steps per iteration", 2, 1, 30, step=1)
    start = Choice("start", "Start from", "warm", {"cold": "Zero", "warm": "The last u"})
    return build_panel_if_passed(
        lambda: LivePanel(draw, steps, start, height=HEIGHT_PX),
        solve_cg=check_conjugate_gradients(solve_cg),
    )


@check
def check_memory(algorithm_class: Callable[[], ssm.MAMP], rng: Generator) -> str:
    """Check a subclass of `MAMP`: it must converge in fewer matvecs than SS-BO-MAMP."""
    require(
        isinstance(algorithm_class, type) and issubclass(algorithm_class, ssm.MAMP),
        f"Pass a subclass of ssm.MAMP, not {algorithm_class!r:.60}.",
    )
    kappa = round(rng.uniform(30, 50))
    problem = scenario(kappa)
    target = ssm.fixed_points(problem).reached.mse

    def count_matvecs(algorithm: ssm.MAMP) -> int:
        prediction = ssm.predict(problem, algorithm, _RACE_ITERATIONS)
        iteration = prediction.iterations_to(target)
        require(
            iteration,
            f"At κ = {kappa}, the MSE after {_RACE_ITERATIONS} iterations is "
            f"{format_db(prediction.mse[-1])}, and the optimum is {format_db(target)}. "
            "Give space.best the residual, the previous message u, and space.gram(u).",
        )
        return int(prediction.products[(iteration or 0) - 1])

    actual, baseline = count_matvecs(algorithm_class()), count_matvecs(ssm.MAMP())
    summary = f"At κ = {kappa} it converges in {actual} matvecs, and SS-BO-MAMP in {baseline}."
    require(
        actual < baseline,
        f"{summary} To win, give space.best earlier messages too, which cost no matvec.",
    )
    return summary


def race_panel(algorithm_class: Callable[[], ssm.MAMP]) -> LivePanel | Feedback:
    """Compare the state evolution of a student's linear step with the built-in ones.

    Parameters
    ----------
    algorithm_class : type
        A solution for `check_memory`.

    Returns
    -------
    LivePanel or Feedback
        A panel with the control ``kappa``, or a note if the check fails.
    """

    def draw(kappa: float) -> Frame:
        problem = scenario(kappa)
        algorithms = algorithm_class(), ssm.MAMP(), ssm.KrylovMAMP()
        curves = predict_curves(problem, algorithms, _RACE_ITERATIONS)
        fixed_points = ssm.fixed_points(problem)
        return Frame(
            [
                figures.mse.spec(curves, fixed_points, x_axis, limits=(-42, 5))
                for x_axis in ("iterations", "products")
            ],
            format_convergence_iterations(curves, fixed_points),
        )

    return build_panel_if_passed(
        lambda: LivePanel(draw, build_kappa_slider(40), height=HEIGHT_PX),
        MyMAMP=check_memory(algorithm_class),
    )
