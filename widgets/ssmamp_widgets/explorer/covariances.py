"""The covariance heatmaps of the selected algorithm, which several views share."""

from typing import Any

import numpy as np

import ssmamp_core as ssm
from ssmamp_widgets import figures
from ssmamp_widgets.explorer.calls import Call, record_call
from ssmamp_widgets.explorer.settings import Settings
from ssmamp_widgets.figures import Curve
from ssmamp_widgets.figures.heatmaps import AnySide


def select_trajectory(curve: Curve, settings: Settings) -> ssm.Trajectory | None:
    """Return the result that `settings.covariances` selects, or the other if it is missing."""
    if settings.covariances == "measured":
        return curve.measured or curve.predicted
    return curve.predicted or curve.measured


def format_label(curve: Curve, settings: Settings, side: AnySide, t: int | None = None) -> str:
    """Return a heatmap's label: the algorithm, its iterations if `t` is given, and `settings`."""
    algorithm, trajectory = curve.algorithm, select_trajectory(curve, settings)
    assumes_bands = isinstance(algorithm, ssm.KrylovMAMP) and algorithm.is_sufficient
    label = curve.name
    if assumes_bands and side == "phi" and trajectory is curve.predicted:
        label += " (bands assumed)"
    if t and trajectory:
        first_iteration = 0 if side == "phi" else 1
        row_count = min(_count_rows(side, t) or t, trajectory.completed)
        label += f", t = {first_iteration}–{first_iteration + row_count - 1},"
    return f"{label} at {settings.summary}"


def record_heatmaps(curve: Curve, settings: Settings, t: int | None = None) -> list[Call[Any]]:
    """Return the calls that draw V^γ and V^φ, or V^p and V^n, up to iteration `t` if given."""
    trajectory = select_trajectory(curve, settings)
    if not trajectory:
        titles = [figures.COVARIANCE_TITLES[side] for side in settings.sides]
        return [record_placeholder(title, settings) for title in titles]
    return [
        record_call(
            figures.covariance,
            trajectory,
            side,
            max_rows=_count_rows(side, t),
            name=format_label(curve, settings, side, t),
            colours=settings.colours,
        )
        for side in settings.sides
    ]


def record_placeholder(title: str, settings: Settings) -> Call[Any]:
    """Return the call that draws an empty heatmap, for an algorithm without results."""
    blank = np.full((settings.iterations,) * 2, np.nan)
    subtitle = "no prediction<br>waiting for a simulation"
    return record_call(figures.matrix, blank, title, subtitle, limits=(-40, 0))


def _count_rows(side: AnySide, t: int | None) -> int | None:
    """Return the rows known after iteration `t`. V^φ has one more: its first is the prior mean."""
    return t and t + (side == "phi")
