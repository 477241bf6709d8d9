"""The Sweep view: a final metric of each algorithm, over the range of one setting."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from time import monotonic
from typing import Any

import numpy as np

import ssmamp_core as ssm
from ssmamp_core.study.sweep_settings import Experiment, build_experiments
from ssmamp_core.study.symbols import get_constellation
from ssmamp_widgets import figures
from ssmamp_widgets.controls import Slider
from ssmamp_widgets.explorer import fields
from ssmamp_widgets.explorer.calls import Call, FigurePlan, Origin, record_call
from ssmamp_widgets.explorer.results import Results
from ssmamp_widgets.explorer.settings import Settings
from ssmamp_widgets.explorer.view import View, ViewFrame
from ssmamp_widgets.figures.sweeps import QUANTITY_TITLES, Quantity, find_coinciding_rows
from ssmamp_widgets.worker import FIRST_FRAME_TIMEOUT_S, checkpoint

POINT_COUNT = 25
_PREVIEW_SIZES = 4, 7, 13
"""Numbers of computed values at which they are evenly spaced, and so give a preview."""

_BASELINE_LABELS = {"bits": "no quantiser", "clip_level": "no clipping"}

_MAX_FRAME_INTERVAL_S = 1.0
"""The longest time between frames, in seconds, even if the values are unevenly spaced."""


class SweepView(View):
    """The metric ``sweep_quantity`` of each algorithm against the setting ``sweep_axis``.

    A coarse preview is shown first, then the full predictions, then one simulation per value.

    Parameters
    ----------
    settings : Settings, optional
        The initial settings. The default is ``Settings()``.
    on_change_request : callable, optional
        Receives changed settings as keywords, and must then call ``activate``. By default,
        the view applies changes itself.
    """

    name = "sweep"
    plot_names = ("sweep",)
    view_fields = (fields.SWEEP_AXIS, fields.SWEEP_QUANTITY)

    _cache: tuple[Hashable, ssm.Sweep] | None = None

    def iter_frames(self, results: Results) -> Iterator[ViewFrame]:
        # The key omits the swept setting and the quantity, which need no new computation.
        settings, start_time, cached_job_count = results.settings, monotonic(), 0
        scenarios = tuple(point.scenario for point in _build_point_settings(settings))
        key = scenarios, settings.algorithms, settings.iterations, settings.n, settings.seed
        if self._cache and self._cache[0] == key:
            cached_sweep = self._cache[1]
            yield _build_frame(results, cached_sweep)
            if cached_sweep.is_complete:
                return
            cached_job_count = cached_sweep.completed_job_count
        call, frame_time = _record_sweep(results, scenarios), start_time
        for sweep in ssm.iter_sweep(*call.args, **call.kwargs, on_iteration=checkpoint):
            value_count, remainder = divmod(sweep.completed_job_count, len(settings.algorithms))
            # Skip the coarsest preview if the next one will arrive in time for a drag.
            preview_sizes = _PREVIEW_SIZES[monotonic() - start_time < FIRST_FRAME_TIMEOUT_S / 3 :]
            is_overdue = value_count > 1 and monotonic() - frame_time > _MAX_FRAME_INTERVAL_S
            is_due = value_count in preview_sizes or value_count >= len(scenarios) or is_overdue
            if is_due and not remainder and sweep.completed_job_count > cached_job_count:
                self._cache, frame_time = (key, sweep), monotonic()
                yield _build_frame(results, sweep)

    def plan_figures(self, results: Results) -> FigurePlan:
        assert self._cache
        return _plan_figures(results, self._cache[1])

    def iter_origins(self, results: Results) -> Iterator[Origin]:
        assert self._cache
        points = _build_point_settings(results.settings)
        for settings in results.settings, *points:
            yield from settings.iter_origins()
        if call := _record_baseline(results.settings):
            yield _compute_baseline(call), call
        yield self._cache[1], _record_sweep(results, [point.scenario for point in points])


def _get_swept_slider(settings: Settings) -> Slider:
    slider = fields.get_slider(settings.sweep_axis)
    if slider.name == "snr_db":  # Error rates fall so steeply that they need finer steps.
        return replace(slider, low=0, high=36 if get_constellation(settings.scenario.prior) else 60)
    return slider


def _build_grid(settings: Settings) -> list[float]:
    return list(dict.fromkeys(_get_swept_slider(settings).build_grid(POINT_COUNT)))


def _build_point_settings(settings: Settings) -> list[Settings]:
    """Return `settings` at each value of the swept slider."""
    changes: list[dict[str, Any]] = [
        {settings.sweep_axis: value} for value in _build_grid(settings)
    ]
    return [replace(settings, **change) for change in changes]


def _select_swept_values(
    settings: Settings, scenarios: Sequence[ssm.Scenario]
) -> tuple[str, list[Any]]:
    """Return the slider's name and values if the core builds `scenarios` from them.

    Otherwise the slider changes several of the core's fields, and whole scenarios are swept.
    """
    grid = _build_grid(settings)
    with suppress(ValueError, TypeError):
        base = Experiment(settings.scenario, ssm.OAMP(), settings.iterations, settings.n)
        experiments = build_experiments([base], settings.sweep_axis, grid)[0]
        if [experiment.scenario for experiment in experiments] == list(scenarios):
            return settings.sweep_axis, grid
    return "scenario", list(scenarios)


def _record_sweep(results: Results, scenarios: Sequence[ssm.Scenario]) -> Call[ssm.Sweep]:
    settings = results.settings
    setting, values = _select_swept_values(settings, scenarios)
    return record_call(
        ssm.sweep,
        settings.scenario,
        settings.algorithms,
        setting,
        values=values,
        iterations=settings.iterations,
        seeds=0 if results.size_limit_message else [settings.seed],
        n=settings.n,
    )


def _record_baseline(settings: Settings) -> Call[ssm.Sweep] | None:
    """Return the prediction with a linear output, if a setting of the output channel is swept."""
    if settings.sweep_axis not in _BASELINE_LABELS or settings.sweep_axis in settings.unused_names:
        return None
    return record_call(
        ssm.sweep,
        replace(settings.scenario, output=None),
        settings.algorithms[0],
        "snr_db",
        values=(settings.snr_db,),
        iterations=settings.iterations,
        progress=False,
    )


@lru_cache(maxsize=32)
def _compute_baseline(call: Call[ssm.Sweep]) -> ssm.Sweep:
    return call.evaluate()


def _get_unavailable_reason(settings: Settings) -> str:
    """Return why the scenario has no `sweep_quantity`, or "" if it has."""
    if settings.sweep_quantity in ("ber", "ser") and not get_constellation(settings.scenario.prior):
        return "Error rates need symbols: choose BPSK, QPSK or QAM."
    if settings.sweep_quantity == "mutual_information" and settings.scenario.output:
        return "The replica prediction of the mutual information needs a linear output."
    return ""


def _select_quantity(settings: Settings) -> Quantity:
    """Return `settings.sweep_quantity`, or "mse" if that is unavailable."""
    return "mse" if _get_unavailable_reason(settings) else settings.sweep_quantity


def _format_title(settings: Settings) -> str:
    symbol = _get_swept_slider(settings).symbol.partition(" = ")[0]
    if not symbol:  # The output's settings have no symbol.
        settings = replace(settings, output="linear")
    fixed_settings = [
        part for part in settings.summary.split(", ") if not part.startswith(f"{symbol} ")
    ]
    if (quantity := _select_quantity(settings)) != "mutual_information":
        fixed_settings.append(f"T = {settings.iterations}")
    return f"{QUANTITY_TITLES[quantity].partition(' (')[0]} at {', '.join(fixed_settings)}"


def _plan_figures(results: Results, sweep: ssm.Sweep) -> FigurePlan:
    settings = results.settings
    slider, grid = _get_swept_slider(settings), _build_grid(settings)
    styles, baseline_options = results.build_styles(), dict[str, Any]()
    if call := _record_baseline(settings):
        label = f"{styles[0].name}, {_BASELINE_LABELS[slider.name]}"
        baseline_options = {"baseline": _compute_baseline(call), "baseline_label": label}
    chart = record_call(
        figures.sweep,
        sweep,
        _select_quantity(settings),
        x=grid,
        x_title=slider.axis_title,
        log=slider.log,
        styles=styles,
        title=_format_title(settings),
        cursor=getattr(settings, slider.name),
        **baseline_options,
    )
    return FigurePlan([chart], {"values": grid, "result": sweep})


def _build_frame(results: Results, sweep: ssm.Sweep) -> ViewFrame:
    specs = _plan_figures(results, sweep).build_specs()
    return ViewFrame(specs, _summarize_sweep(results, sweep), settings=results.settings)


def _summarize_sweep(results: Results, sweep: ssm.Sweep) -> str:
    settings, slider, sentences = results.settings, _get_swept_slider(results.settings), []
    if reason := _get_unavailable_reason(settings):
        sentences.append(f"{reason} This is the MSE.")
    if slider.name in settings.unused_names:
        sentences.append(f"{slider.label} has no effect with the other settings.")
    if _select_quantity(settings) == "mutual_information":
        sentences.append("This is a replica prediction, for N → ∞. It depends on no algorithm.")
        return " ".join(sentences)
    if sweep.completed_job_count < sweep.runs.size:
        predicted_text = (
            f"{sweep.completed_job_count // len(sweep.algorithms)} of {len(sweep.values)}"
        )
        return " ".join([*sentences, f"A rough sketch, with {predicted_text} values predicted…"])
    iteration_counts, name = sweep.predicted.iterations[0], results.build_styles()[0].name
    if settings.unpredictable_reason:
        sentences.append(f"{settings.unpredictable_reason}.")
    else:
        unconverged_count = int(np.isinf(iteration_counts).sum())
        subset = (
            f"{iteration_counts.size - unconverged_count} of the" if unconverged_count else "all"
        )
        sentences.append(
            f"In theory, {name} converges within {settings.iterations} iterations "
            f"at {subset} {iteration_counts.size} values."
        )
    sentences += _describe_coinciding_curves(results, sweep)
    simulated_count = int(sweep.runs.min(axis=0).sum())
    progress = (
        f"Simulating at N = {settings.n}: {simulated_count} of {iteration_counts.size} values…"
    )
    finished = results.size_limit_message or f"Each circle is one run at N = {settings.n}."
    return " ".join([*sentences, finished if sweep.is_complete else progress])


def _describe_coinciding_curves(results: Results, sweep: ssm.Sweep) -> Iterator[str]:
    """Yield a sentence for each group of predictions that are drawn on top of each other."""
    names = [style.name for style in results.build_styles()]
    first_rows = find_coinciding_rows(sweep, _select_quantity(results.settings))
    for first_row in dict.fromkeys(first_rows.values()):
        others = [names[row] for row in first_rows if first_rows[row] == first_row]
        listing = ", ".join([names[first_row], *others[:-1]])
        yield f"{listing} and {others[-1]} coincide at most values."
