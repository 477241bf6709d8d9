"""Lesson 3: the effect of memory, and state evolution against simulation."""

from functools import lru_cache

import ssmamp_core as ssm
from ssmamp_widgets import figures
from ssmamp_widgets.controls import Slider
from ssmamp_widgets.lessons import charts, common
from ssmamp_widgets.lessons.common import (
    DELTA_SLIDER,
    HEIGHT_PX,
    SEED_SLIDER,
    build_kappa_slider,
    build_size_slider,
)
from ssmamp_widgets.lessons.experiments import (
    PRINTED_MAMP,
    SS_BO_MAMP,
    MemorylessMAMP,
    compute_filter_gains,
    scenario,
)
from ssmamp_widgets.panel import Frame, LivePanel
from ssmamp_widgets.theme import format_db
from ssmamp_widgets.worker import checkpoint


def memory_panel() -> LivePanel:
    """Compare MAMP with and without memory, and show the polynomial filter of its first terms.

    Returns
    -------
    LivePanel
        A panel with the controls ``terms`` and ``kappa``.
    """
    iterations = 60

    @lru_cache(maxsize=1)
    def predict_cached(kappa: float) -> list[figures.Curve]:
        return common.predict_curves(
            scenario(kappa), [SS_BO_MAMP, ssm.OAMP(), MemorylessMAMP()], iterations
        )

    def draw(terms: int, kappa: float) -> Frame:
        problem, curves = scenario(kappa), predict_cached(kappa)
        fixed_points = ssm.fixed_points(problem)
        filters = {
            ssm.OAMP(): compute_filter_gains(problem, ssm.OAMP()),
            # With a Gaussian prior the band is exact; finite-size stabilisation would only slow it.
            SS_BO_MAMP: compute_filter_gains(problem, PRINTED_MAMP, terms),
        }
        return Frame(
            [
                figures.mse.spec(curves, fixed_points, limits=(-42, 5), cursor=terms),
                charts.plot_gains.spec(
                    filters, f"The filter after {terms} term{'s' * (terms > 1)}", 8
                ),
            ],
            common.format_convergence_iterations(curves, fixed_points),
        )

    hint = "One per iteration; t is the vertical line"
    terms = Slider("terms", "Terms", 6, 1, iterations, step=1, symbol="t", hint=hint, play=True)
    return LivePanel(draw, terms, build_kappa_slider(30), height=HEIGHT_PX, prefetch=True)


def staircase_panel() -> LivePanel:
    """Show OAMP's state evolution as a staircase between the two steps' transfer functions.

    Returns
    -------
    LivePanel
        A panel with the controls ``delta`` and ``kappa``.
    """

    def draw(delta: float, kappa: float) -> Frame:
        problem = scenario(kappa, delta)
        curves = [figures.Curve(ssm.OAMP(), ssm.predict(problem, ssm.OAMP(), 40), emphasis=True)]
        fixed_points = ssm.fixed_points(problem)
        mse_text = ", ".join(format_db(point.mse) for point in fixed_points.points)
        count_text = "One fixed point" if fixed_points.unique else "Several fixed points"
        return Frame(
            [figures.transfer.spec(problem, curves), figures.mse.spec(curves, fixed_points)],
            f"{count_text}, where the MSE is {mse_text}.",
        )

    return LivePanel(
        draw, DELTA_SLIDER, build_kappa_slider(10), height=HEIGHT_PX + 80, prefetch=True
    )


def evolution_panel() -> LivePanel:
    """Compare a run of SS-BO-MAMP with its state evolution: the MSE and the error distribution.

    Returns
    -------
    LivePanel
        A panel with the controls ``n``, ``seed`` and ``t``, the iteration of the histogram.
    """
    problem, iterations = scenario(30), 40
    fixed_points = ssm.fixed_points(problem)
    prediction = ssm.predict(problem, SS_BO_MAMP, iterations)

    @lru_cache(maxsize=1)
    def simulate_cached(n: int, seed: int) -> ssm.Trajectory:
        return ssm.simulate(
            problem, SS_BO_MAMP, n, iterations, seed, keep_vectors=True, on_iteration=checkpoint
        )

    def draw(n: int, seed: int, t: int) -> Frame:
        run = simulate_cached(n, seed)
        curves = [figures.Curve(SS_BO_MAMP, prediction, run, emphasis=True)]
        return Frame(
            [
                figures.mse.spec(curves, fixed_points, limits=(-42, 5), cursor=t),
                figures.error_histogram.spec(run, t, prediction),
            ],
            f"At κ = 30, the prediction ends at {format_db(prediction.mse[-1])}, "
            f"and this run at {format_db(run.mse[-1])}.",
        )

    hint = "The histogram shows this iteration's errors"
    iteration = Slider("t", "Iteration", 10, 1, iterations, step=1, symbol="t", hint=hint)
    return LivePanel(
        draw,
        build_size_slider(16384, 65536),
        SEED_SLIDER,
        iteration,
        height=HEIGHT_PX,
        prefetch=True,
    )
