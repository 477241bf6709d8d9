"""The L bands view: the undamped covariance, the damping weights, and the damped covariance."""

from collections.abc import Iterator
from dataclasses import dataclass

import ipywidgets
import numpy as np

import ssmamp_core as ssm
from ssmamp_widgets import figures
from ssmamp_widgets.explorer import covariances, fields, summaries
from ssmamp_widgets.explorer.calls import FigurePlan, record_call
from ssmamp_widgets.explorer.results import Results
from ssmamp_widgets.explorer.view import View, ViewFrame
from ssmamp_widgets.figures import Curve
from ssmamp_widgets.figures.bands import (
    MAX_CONCLUSIVE_TOLERANCE,
    PREDICTED_TOLERANCE,
    compute_tolerance,
)
from ssmamp_widgets.figures.damping import DAMPING_PARTS, get_damping_matrices
from ssmamp_widgets.figures.heatmaps import Side
from ssmamp_widgets.page import Note
from ssmamp_widgets.panel import Frame
from ssmamp_widgets.theme import format_db

_MAX_LISTED_TERMS = 3  # A band's description lists only the largest weights.
_STEP_NAMES = {"gamma": "the linear step", "phi": "the denoiser"}
_COLOUR_NOTES = {
    "bands": "Blue stripes: on the band, within the key's tolerance. Yellow: above it. Red: below.",
    "db": "The colour is the size of each entry, in decibels.",
}


@dataclass(frozen=True, kw_only=True)
class _DampingFrame(ViewFrame):
    trajectory: ssm.Trajectory | None


class DampingView(View):
    """How damping makes the error covariance of the selected algorithm L-banded.

    Parameters
    ----------
    settings : Settings, optional
        The initial settings. The default is ``Settings()``.
    on_change_request : callable, optional
        Receives changed settings as keywords, and must then call ``activate``. By default,
        the view applies changes itself.
    """

    name = "damping"
    plot_names = DAMPING_PARTS
    view_fields = fields.SIDE, fields.COVARIANCES, fields.DAMPING_COLOURS
    prefetch = True

    _selected_band: int | None = None

    def build_footer(self) -> list[ipywidgets.Widget]:
        self.band_note = Note().add_class("ssm-band-note")
        for plot in self.plots:
            plot.on_band_hover(self.select_band)
        return [self.band_note]

    def select_band(self, band: int | None) -> None:
        """Describe the damping weights of `band`, counted from 1, or show a hint if it is None."""
        self._selected_band, frame = band, self.current_frame
        if not isinstance(frame, _DampingFrame):
            return
        settings = frame.settings
        if band and frame.trajectory and band <= frame.trajectory.completed:
            self.band_note.set_text(_describe_band(frame.trajectory, settings.side, band))
        else:
            self.band_note.set_text(
                f"{_COLOUR_NOTES[settings.damping_colours]} Point at a band to see its mix."
            )

    def show(self, frame: Frame) -> None:
        super().show(frame)
        self.select_band(self._selected_band)

    def iter_frames(self, results: Results) -> Iterator[ViewFrame]:
        algorithm = results.settings.algorithms[0]
        needs_run = results.settings.covariances == "measured" or not results.predict(algorithm)
        if needs_run and algorithm in results.get_pending_algorithms():
            yield self._build_frame(results, "Simulating…")
            results.simulate(algorithm)
        yield self._build_frame(results, results.size_limit_message if needs_run else "")

    def plan_figures(self, results: Results) -> FigurePlan:
        settings = results.settings
        curve = results.build_curve(settings.algorithms[0])
        trajectory = covariances.select_trajectory(curve, settings)
        if not trajectory:
            titles = "Before damping", "Weights", "After damping"
            return FigurePlan([covariances.record_placeholder(title, settings) for title in titles])
        name = covariances.format_label(curve, settings, settings.side)
        calls = [
            record_call(
                figures.damping,
                trajectory,
                settings.side,
                part,
                name=name,
                colours=settings.damping_colours,
            )
            for part in DAMPING_PARTS
        ]
        return FigurePlan(calls, {"trajectory": trajectory})

    def _build_frame(self, results: Results, status: str) -> _DampingFrame:
        settings = results.settings
        curve = results.build_curve(settings.algorithms[0])
        trajectory = covariances.select_trajectory(curve, settings)
        effect = _describe_damping(curve, trajectory, settings.side) if trajectory else ""
        summary = " ".join(
            filter(None, [effect, summaries.summarize_rounding_errors([curve]), status])
        )
        specs = self.plan_figures(results).build_specs()
        return _DampingFrame(specs, summary, settings=settings, trajectory=trajectory)


def _describe_damping(curve: Curve, trajectory: ssm.Trajectory, side: Side) -> str:
    """Describe how damping changes the deviation from L-banded at `side`, and give a verdict."""
    step_name = _STEP_NAMES[side]
    before, after = _compute_deviations(trajectory, side)
    if curve.algorithm.get_damping_length("mle" if side == "gamma" else "nle") == 1:
        effect = f"{curve.name} does not damp {step_name}, so the two covariances are the same."
    elif before <= PREDICTED_TOLERANCE:
        effect = f"Damping {step_name} of {curve.name} has nothing to gain."
    else:
        effect = f"Damping takes the deviation from {before:.3f} to {after:.3f}."
    if trajectory.completed < trajectory.mse.size:
        effect += f" The run diverges, and is stopped after iteration {trajectory.completed}."
    elif trajectory.status is ssm.Status.diverged:
        effect += " The run diverges."
    if trajectory.measured:
        predicted = _compute_deviations(curve.predicted, side)[1] if curve.predicted else None
        return f"{effect} {_format_measured_verdict(trajectory, after, predicted)}"
    if after <= PREDICTED_TOLERANCE:
        return f"{effect} Each L holds one value: no older output can improve the newest."
    return f"{effect} The result is not L-banded."


def _compute_deviations(trajectory: ssm.Trajectory, side: Side) -> tuple[float, float]:
    """Return the deviation from L-banded before and after damping, over the completed rows."""
    undamped, _, damped = get_damping_matrices(trajectory, side)
    completed = np.s_[: trajectory.completed, : trajectory.completed]
    return ssm.lbanded.deviation(undamped[completed]), ssm.lbanded.deviation(damped[completed])


def _format_measured_verdict(
    run: ssm.Trajectory, deviation: float, predicted_deviation: float | None
) -> str:
    """Compare the measured `deviation` with the sampling noise of `run`, and with the theory."""
    tolerance = compute_tolerance(run)
    is_banded_in_theory = (
        predicted_deviation is not None and predicted_deviation <= PREDICTED_TOLERANCE
    )
    if deviation > tolerance:
        return (
            f"The result is not L-banded: sampling noise explains up to {tolerance:g} of its "
            f"deviation of {deviation:.3f}."
            + " The theory predicts bands as N → ∞."
            * is_banded_in_theory
        )
    too_small = f"N = {run.n} is too small to tell: sampling noise of up to {tolerance:g}"
    if predicted_deviation is not None and not is_banded_in_theory:
        return f"{too_small} blurs the predicted deviation of {predicted_deviation:.3f}."
    if tolerance > MAX_CONCLUSIVE_TOLERANCE:
        return f"{too_small} can hide a departure from the bands."
    return f"The result is L-banded within sampling noise, which reaches {tolerance:g} here."


def _describe_band(trajectory: ssm.Trajectory, side: Side, band: int) -> str:
    """Write the damped output `band` as a weighted sum of the undamped outputs."""
    before, weights, after = (
        matrix[band - 1, :band] for matrix in get_damping_matrices(trajectory, side)
    )
    largest_indices = np.argsort(-np.abs(weights))[
        : min(_MAX_LISTED_TERMS, np.count_nonzero(weights))
    ]
    combination = " ".join(
        f"{weights[j]:+.2f} × output {j + 1}" for j in sorted(largest_indices, reverse=True)
    )
    combination = combination.replace("+", "+ ").replace("-", "− ").removeprefix("+ ")
    ending = " + …" if np.count_nonzero(weights) > _MAX_LISTED_TERMS else "."
    return (
        f"Damped output {band} = {combination}{ending} Variance: {format_db(before[-1])} → "
        f"{format_db(after[-1])}."
    )
