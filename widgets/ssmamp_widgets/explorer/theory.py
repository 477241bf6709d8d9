"""The two views of the fixed points: the transfer chart and the phase map."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import astuple, dataclass, replace
from functools import cache
from typing import Any

import numpy as np

import ssmamp_core as ssm
from ssmamp_core.arrays import Array
from ssmamp_widgets import figures, theme
from ssmamp_widgets.explorer import fields, summaries
from ssmamp_widgets.explorer.calls import FigurePlan, Origin, record_call
from ssmamp_widgets.explorer.results import Results
from ssmamp_widgets.explorer.settings import Settings
from ssmamp_widgets.explorer.view import View, ViewFrame
from ssmamp_widgets.worker import checkpoint

MAP_SIZE = 60
"""The number of cells along each axis of the phase map."""

_PREVIEW_SIZE = 12
_OUTPUT_PREVIEW_SIZE = 7  # A non-linear output makes each cell about five times as slow.
_OUTPUT_SNR_SIZE = 30  # Against the SNR, each cell also needs a separate output transfer curve.


class TransferView(View):
    """The transfer functions of both steps, and each algorithm's path to the fixed point.

    Parameters
    ----------
    settings : Settings, optional
        The initial settings. The default is ``Settings()``.
    on_change_request : callable, optional
        Receives changed settings as keywords, and must then call ``activate``. By default,
        the view applies changes itself.
    """

    name = "transfer"
    plot_names = ("transfer",)
    prefetch = True

    def iter_frames(self, results: Results) -> Iterator[ViewFrame]:
        curves, fixed_points = results.build_curves(), results.fixed_points
        sentences = (
            summaries.summarize_fixed_points(fixed_points, curves[0].is_generalised),
            summaries.summarize_replica_optimum(fixed_points),
            summaries.summarize_prediction(
                curves[0], fixed_points, results.settings.unpredictable_reason
            ),
            summaries.summarize_rounding_errors(curves),
        )
        specs = self.plan_figures(results).build_specs()
        yield ViewFrame(specs, " ".join(filter(None, sentences)), settings=results.settings)

    def plan_figures(self, results: Results) -> FigurePlan:
        settings = results.settings
        curves = [replace(curve, measured=None) for curve in results.build_curves()]
        title = f"Transfer chart at {settings.summary}"
        chart = record_call(figures.transfer, settings.scenario, curves, title=title)
        return FigurePlan([chart], {"curves": curves})


def compute_phase_map(settings: Settings, deltas: Array, values: Array) -> ssm.ReplicaPrediction:
    """Compute the final MSE and the replica predictions over δ and another setting.

    Parameters
    ----------
    settings : Settings
        The scenario. ``settings.map_axis`` names the setting that takes ``values``.
    deltas : ndarray of shape (column_count,)
        The measurement ratios M/N.
    values : ndarray of shape (row_count,)
        The values of the other setting.

    Returns
    -------
    ReplicaPrediction
        The result of ``ssmamp_core.predict_replica``, in arrays of shape (row_count, column_count).
    """

    @cache  # Along an axis with no effect, such as μ for QAM, all rows are equal.
    def compute_row(scenario: ssm.Scenario) -> ssm.ReplicaPrediction:
        checkpoint()
        return ssm.predict_replica(
            settings.apply_output(replace(scenario, delta=delta)) for delta in deltas.tolist()
        )

    rows = [astuple(compute_row(scenario)) for scenario in _build_row_scenarios(settings, values)]
    return ssm.ReplicaPrediction(*np.stack(rows, axis=1))


@dataclass(frozen=True)
class _PhaseMap:
    deltas: Array
    values: Array
    prediction: ssm.ReplicaPrediction


class PhaseView(View):
    """The final MSE over the measurement ratio and the setting ``map_axis``.

    A coarse preview is shown first. A click on a cell moves the sliders to it.

    Parameters
    ----------
    settings : Settings, optional
        The initial settings. The default is ``Settings()``.
    on_change_request : callable, optional
        Receives changed settings as keywords, and must then call ``activate``. By default,
        the view applies changes itself.
    """

    name = "phase"
    plot_names = ("phase",)
    view_fields = (fields.MAP_AXIS,)

    _cache: tuple[Hashable, _PhaseMap] | None = None

    def __init__(
        self, settings: Settings | None = None, on_change_request: Callable[..., None] | None = None
    ) -> None:
        super().__init__(settings, on_change_request)
        self.plots[0].on_click(self._select_cell)

    def iter_frames(self, results: Results) -> Iterator[ViewFrame]:
        # The key omits the settings on the map's axes, which only move the marker.
        settings = results.settings
        edge_rows = _build_row_scenarios(settings, _build_grid(settings.map_axis, 2))
        key = settings.map_axis, settings.output_summary, edge_rows
        if not self._cache or self._cache[0] != key:
            preview_size, full_size = _get_map_sizes(settings)
            yield _build_map_frame(results, _compute_square_map(settings, preview_size))
            self._cache = key, _compute_square_map(settings, full_size)
        yield (frame := _build_map_frame(results, self._cache[1]))
        curve = results.build_curve(settings.algorithms[0])
        if summaries.suggest_remedy(curve, results.fixed_points):
            shortfall = summaries.summarize_prediction(curve, results.fixed_points)
            yield replace(frame, summary=f"{frame.summary} Under Curves: {shortfall}")

    def plan_figures(self, results: Results) -> FigurePlan:
        assert self._cache
        return _plan_map(results.settings, self._cache[1])

    def iter_origins(self, results: Results) -> Iterator[Origin]:
        assert self._cache
        settings, phase_map = results.settings, self._cache[1]
        names = [field.name for field in fields.get_experiment_fields(settings)] + ["map_axis"]
        names += ["file_spectrum"] if settings.matrix == "file" else []
        yield settings, record_call(Settings, **{name: getattr(settings, name) for name in names})
        call = record_call(compute_phase_map, settings, phase_map.deltas, phase_map.values)
        yield phase_map.prediction, call

    def _select_cell(self, delta: float, value: float) -> None:
        """Move the sliders to a cell, unless the click was on the map of another `map_axis`."""
        settings = self.results.settings
        row_values = [_build_grid(settings.map_axis, size) for size in _get_map_sizes(settings)]
        shown_axis = self.current_frame and self.current_frame.settings.map_axis
        if shown_axis != settings.map_axis or not np.isclose(np.hstack(row_values), value).any():
            return
        clicked = {"delta": delta, settings.map_axis: value}
        self.set(**{name: fields.get_slider(name).round_to_step(clicked[name]) for name in clicked})


def _plan_map(settings: Settings, phase_map: _PhaseMap) -> FigurePlan:
    slider = fields.get_slider(settings.map_axis)
    oamp_name = theme.label(ssm.OAMP(), bool(settings.scenario.output))
    title = f"Final MSE of {oamp_name} and SS-BO-MAMP"
    if settings.output_summary:
        title += f", {settings.output_summary}"
    if phase_map.deltas.size < _get_map_sizes(settings)[1]:
        title += ": a coarse sketch, until the full map is ready"
    chart = record_call(
        figures.phase_map,
        phase_map.deltas,
        phase_map.values,
        phase_map.prediction,
        slider.axis_title,
        log=slider.log,
        current_point=(settings.delta, getattr(settings, slider.name)),
        title=title,
    )
    return FigurePlan([chart], {"settings": settings, **vars(phase_map)})


def _build_map_frame(results: Results, phase_map: _PhaseMap) -> ViewFrame:
    settings, mse_text = results.settings, summaries.format_mse(results.fixed_points.reached.mse)
    summary = f"The dot, at {settings.summary}, ends with {mse_text}. Click to move the sliders."
    if settings.denoiser != "bayes":
        summary += " The map uses the Bayes-optimal denoiser, not the one that you chose."
    if settings.map_axis in settings.unused_names:
        symbol = fields.get_slider(settings.map_axis).symbol
        summary += f" {symbol} has no effect with this prior and spectrum."
    return ViewFrame(_plan_map(settings, phase_map).build_specs(), summary, settings=settings)


def _compute_square_map(settings: Settings, size: int) -> _PhaseMap:
    deltas, values = _build_grid("delta", size), _build_grid(settings.map_axis, size)
    return _PhaseMap(deltas, values, compute_phase_map(settings, deltas, values))


def _get_map_sizes(settings: Settings) -> tuple[int, int]:
    """Return the number of cells along each axis of the preview, and of the full map."""
    if not settings.scenario.output:
        return _PREVIEW_SIZE, MAP_SIZE
    return _OUTPUT_PREVIEW_SIZE, _OUTPUT_SNR_SIZE if settings.map_axis == "snr_db" else MAP_SIZE


def _build_grid(name: str, size: int) -> Array:
    """Return `size` valid values of the slider `name`, so that a click selects a cell exactly."""
    return np.array(fields.get_slider(name).build_grid(size))


def _build_row_scenarios(settings: Settings, values: Array) -> tuple[ssm.Scenario, ...]:
    """Return the scenario at each of `values` of the map's y axis, with δ = 1 and linear output."""
    changes: list[dict[str, Any]] = [{settings.map_axis: value} for value in values.tolist()]
    return tuple(
        replace(settings, output="linear", delta=1, **change).scenario for change in changes
    )
