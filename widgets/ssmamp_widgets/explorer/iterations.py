"""The Step by step view: one simulation of the selected algorithm, an iteration at a time."""

from collections.abc import Iterator
from dataclasses import replace

import ssmamp_core as ssm
from ssmamp_widgets import figures
from ssmamp_widgets.explorer import covariances, fields, summaries
from ssmamp_widgets.explorer.calls import FigurePlan, record_call
from ssmamp_widgets.explorer.results import Results
from ssmamp_widgets.explorer.view import View, ViewFrame
from ssmamp_widgets.figures import Curve


class IterationsView(View):
    """The MSE, covariances, estimate, errors and damping weights after iteration ``step``.

    Parameters
    ----------
    settings : Settings, optional
        The initial settings. The default is ``Settings()``.
    on_change_request : callable, optional
        Receives changed settings as keywords, and must then call ``activate``. By default,
        the view applies changes itself.
    """

    name = "iterations"
    plot_names = "mse", "gamma", "phi", "estimate", "errors", "weights"
    view_fields = fields.STEP, fields.COVARIANCES, fields.HEATMAPS
    prefetch = True

    def iter_frames(self, results: Results) -> Iterator[ViewFrame]:
        yield _build_frame(results, results.settings.step)

    def iter_animation_frames(self) -> Iterator[ViewFrame]:
        """Yield the frame of each completed iteration. The view must have finished."""
        results = self.results
        run = results.simulate(results.settings.algorithms[0])
        return (_build_frame(results, step) for step in range(1, run.completed + 1))

    def plan_figures(self, results: Results) -> FigurePlan:
        return _plan_figures(results, results.settings.step)


def _build_frame(results: Results, step: int) -> ViewFrame:
    specs = _plan_figures(results, step).build_specs()
    settings = replace(results.settings, step=step)
    return ViewFrame(specs, _summarize_iteration(results, step), settings=settings)


def _plan_figures(results: Results, step: int) -> FigurePlan:
    settings = results.settings
    curve, run, prediction, t = _select_iteration(results, step)
    curves, colour = [curve], curve.line_colour
    weights_source = covariances.select_trajectory(curve, settings) or run
    calls = [
        record_call(figures.mse, curves, results.fixed_points, cursor=t),
        *covariances.record_heatmaps(curve, settings, t),
        record_call(figures.estimate, run, t, colour=colour),
        record_call(figures.error_histogram, run, t, prediction, colour=colour),
        record_call(figures.weights, weights_source, t, colour=colour),
    ]
    return FigurePlan(calls, {"curves": curves})


def _select_iteration(
    results: Results, step: int
) -> tuple[Curve, ssm.Trajectory, ssm.Trajectory | None, int]:
    """Return the curve, its simulation, its prediction if that reaches t, and the iteration t.

    t is `step`, or the last iteration of a simulation that diverged earlier.
    """
    algorithm = results.settings.algorithms[0]
    run = results.simulate(algorithm)
    curve, t = results.build_curve(algorithm), min(step, run.completed)
    prediction = curve.predicted if curve.predicted and t <= curve.predicted.completed else None
    return curve, run, prediction, t


def _summarize_iteration(results: Results, step: int) -> str:
    curve, run, prediction, t = _select_iteration(results, step)
    summary = f"After iteration {t}, {curve.name} has {summaries.format_mse(run.mse[t - 1])}"
    if prediction:
        summary += f"; the state evolution predicts {summaries.format_mse(prediction.mse[t - 1])}"
    if t < step:
        summary += ". The run diverged, and was stopped there"
    elif t == results.settings.iterations and "phi" in results.settings.sides:
        summary += (
            f". Vᵠ ends at t = {t - 1}: it starts from the first guess at t = 0, and the last "
            "denoiser output is not fed back"
        )
    return f"{summary}. {summaries.summarize_rounding_errors([curve])}".strip()
