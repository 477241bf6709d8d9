"""Lesson 5: the finite-size instability of full damping, its fix, and Krylov MAMP."""

from collections.abc import Iterator
from functools import lru_cache, partial
from math import sqrt

import numpy as np

import ssmamp_core as ssm
from ssmamp_widgets import figures
from ssmamp_widgets.lessons import charts, common
from ssmamp_widgets.lessons.common import (
    HEIGHT_PX,
    SEED_SLIDER,
    build_kappa_slider,
    build_size_slider,
)
from ssmamp_widgets.lessons.experiments import (
    PRINTED_MAMP,
    SS_BO_MAMP,
    compute_step_sizes,
    scenario,
)
from ssmamp_widgets.panel import Frame, LivePanel
from ssmamp_widgets.worker import checkpoint

SEED_COUNT = 8


def get_iteration_count(kappa: float) -> int:
    """Return an iteration count at which even slow runs have converged for this `kappa`."""
    return round(20 + 8 * sqrt(kappa))


def stability_panel() -> LivePanel:
    """Compare the printed and the stabilised SS-BO-MAMP on the same instances, seed by seed.

    Returns
    -------
    LivePanel
        A panel with the controls ``n`` and ``kappa``.
    """

    def draw(n: int, kappa: float) -> Iterator[Frame]:
        problem, iterations = scenario(kappa), get_iteration_count(kappa)
        streams = [
            ssm.iter_monte_carlo(
                problem, algorithm, SEED_COUNT, n=n, iterations=iterations, on_iteration=checkpoint
            )
            for algorithm in (PRINTED_MAMP, SS_BO_MAMP)
        ]
        for printed, stabilised in zip(*streams, strict=True):
            run_count = len(stabilised.seeds)
            summary = f"Of {run_count} runs, {printed.failures} fail as printed, "
            summary += f"and {stabilised.failures} when stabilised."
            yield Frame(
                [
                    charts.runs.spec(printed, "As printed"),
                    charts.runs.spec(stabilised, "Stabilised"),
                ],
                summary if run_count == SEED_COUNT else f"Run {run_count} of {SEED_COUNT}…",
            )

    return LivePanel(
        draw, build_size_slider(1024, 16384), build_kappa_slider(100, 300), height=HEIGHT_PX
    )


def steps_panel() -> LivePanel:
    """Compare a run's step sizes with those that an L-banded covariance implies.

    Returns
    -------
    LivePanel
        A panel with the controls ``n`` and ``seed``.
    """

    def draw(n: int, seed: int) -> Frame:
        run = ssm.simulate(scenario(100), SS_BO_MAMP, n, 40, seed, on_iteration=checkpoint)
        actual, implied = compute_step_sizes(run.cov_phi)
        median_error = np.median(np.abs(implied / actual - 1))
        return Frame(
            [charts.plot_step_sizes.spec(run)],
            f"The band's median error in the step size is {median_error:.0%}.",
        )

    return LivePanel(
        draw, build_size_slider(512, 65536), SEED_SLIDER, height=HEIGHT_PX, prefetch=True
    )


def krylov_panel() -> LivePanel:
    """Compare Krylov MAMP, SS-BO-MAMP and OAMP, by state evolution and then by simulation.

    Returns
    -------
    LivePanel
        A panel with the controls ``kappa`` and ``seed``.
    """

    @lru_cache(maxsize=1)
    def predict_cached(kappa: float) -> list[figures.Curve]:
        algorithms = ssm.KrylovMAMP(), SS_BO_MAMP, ssm.OAMP()
        return common.predict_curves(scenario(kappa), algorithms, get_iteration_count(kappa))

    def draw(kappa: float, seed: int) -> Iterator[Frame]:
        problem, curves = scenario(kappa), predict_cached(kappa)
        fixed_points = ssm.fixed_points(problem)
        summary = common.format_convergence_iterations(curves, fixed_points)
        plot = partial(figures.mse.spec, fixed_points=fixed_points, limits=(-42, 5))
        yield Frame([plot(curves)], summary)
        yield Frame([plot(common.simulate_curves(problem, curves, 8192, seed))], summary)

    return LivePanel(
        draw, build_kappa_slider(300, 1000), SEED_SLIDER, height=HEIGHT_PX, prefetch=True
    )
