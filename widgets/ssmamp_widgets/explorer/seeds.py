"""The Many seeds view: a Monte Carlo run of the current settings, plotted after each seed."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace

import ipywidgets
import numpy as np

import ssmamp_core as ssm
from ssmamp_core.study.failure import predict_reference_mse
from ssmamp_widgets import figures, theme
from ssmamp_widgets.explorer import fields, summaries
from ssmamp_widgets.explorer.calls import FigurePlan, Origin, record_call
from ssmamp_widgets.explorer.results import Results
from ssmamp_widgets.explorer.settings import Settings
from ssmamp_widgets.explorer.view import View, ViewFrame
from ssmamp_widgets.figures import Curve
from ssmamp_widgets.page import Note, create_button
from ssmamp_widgets.panel import Frame
from ssmamp_widgets.worker import checkpoint

_OUTLIER_MARGIN_DB = 3  # Twice the MSE, which exceeds the usual fluctuation at large N.
_MIN_DECREASE_DB = 0.1  # Over the last fifth of a run. Less is not visible in the plot.
_SUBTITLE = "Lines: state evolution. Dots: median of the seeds. Bands: from 10 to 90 % of them."
_OUTLIER_NOTE = (
    "Slow: still falling. Stuck: no longer falling. Broken: "
    f"{_OUTLIER_MARGIN_DB} dB above its own best."
)


@dataclass
class _MonteCarloRun:
    """The state of one Monte Carlo run: its settings, and each algorithm's ensemble so far."""

    settings: Settings
    ensembles: dict[ssm.Algorithm, ssm.Ensemble] = field(default_factory=dict)
    expected_mse: dict[ssm.Algorithm, float | None] = field(default_factory=dict)
    is_active: bool = True

    def matches_settings(self, settings: Settings) -> bool:
        """Return whether `settings` have this run's problem, and one of its algorithms."""
        has_common_algorithm = not set(settings.algorithms).isdisjoint(self.settings.algorithms)
        return has_common_algorithm and _get_problem_key(self.settings) == _get_problem_key(
            settings
        )

    @property
    def seed_count(self) -> int:
        return max((len(ensemble.seeds) for ensemble in self.ensembles.values()), default=0)


class SeedsView(View):
    """The median and spread of the MSE over many seeds.

    A run starts on request, and continues in the background until the experiment changes. Its
    results are kept until the next run, and shown whenever the settings match.

    Parameters
    ----------
    settings : Settings, optional
        The initial settings. The default is ``Settings()``.
    on_change_request : callable, optional
        Receives changed settings as keywords, and must then call ``activate``. By default,
        the view applies changes itself.
    """

    name = "seeds"
    plot_names = ("mse",)
    view_fields = (fields.SEEDS,)

    _run: _MonteCarloRun | None = None

    def build_toolbar(self) -> list[ipywidgets.Widget]:
        self.progress = ipywidgets.FloatProgress(max=1)
        return [create_button("Run", self.run), create_button("Cancel", self.cancel), self.progress]

    def build_footer(self) -> list[ipywidgets.Widget]:
        return [Note(_OUTLIER_NOTE).add_class("ssm-aside")]

    def run(self) -> None:
        """Start simulating ``settings.seeds`` consecutive seeds in the background."""
        results = self.results
        self._run = run = _MonteCarloRun(results.settings)
        self.worker.submit(lambda: self._iter_run_frames(results, run))

    def cancel(self) -> None:
        """Stop the run, and keep the seeds that have finished."""
        if self._run:
            self._run.is_active = False
        self.refresh()

    def _submit_results(self) -> None:
        self._stop_outdated_run(self.results.settings)
        if not self._is_running:
            super()._submit_results()

    def deactivate(self, results: Results) -> None:
        self._stop_outdated_run(results.settings)
        if not self._is_running:
            super().deactivate(results)

    def iter_frames(self, results: Results) -> Iterator[ViewFrame]:
        yield self._build_frame(results)

    def show(self, frame: Frame) -> None:
        super().show(frame)
        run = self._get_matching_run(self.results.settings)
        requested_count = (run.settings if run and run.is_active else self.results.settings).seeds
        self.progress.value = min(run.seed_count / requested_count, 1) if run else 0

    def plan_figures(self, results: Results) -> FigurePlan:
        settings, curves = results.settings, self._build_curves(results)
        title = f"Mean squared error at {settings.summary}, N = {settings.n}"
        chart = record_call(
            figures.mse, curves, results.fixed_points, title=title, subtitle=_SUBTITLE
        )
        return FigurePlan([chart], {"curves": curves})

    def iter_origins(self, results: Results) -> Iterator[Origin]:
        yield from results.iter_origins()
        settings = results.settings
        for curve in self._build_curves(results):
            if curve.ensemble:
                call = record_call(
                    ssm.monte_carlo,
                    settings.scenario,
                    curve.algorithm,
                    range(settings.seed, settings.seed + len(curve.ensemble.seeds)),
                    n=settings.n,
                    iterations=settings.iterations,
                )
                yield curve.ensemble, call

    def _build_curves(self, results: Results) -> list[Curve]:
        """Return the predictions, with the ensembles of the run if it has the same settings."""
        run = self._get_matching_run(results.settings)
        ensembles = run.ensembles if run else {}
        return [
            replace(curve, measured=None, ensemble=ensembles.get(curve.algorithm))
            for curve in results.build_curves()
        ]

    def _get_matching_run(self, settings: Settings) -> _MonteCarloRun | None:
        return self._run if self._run and self._run.matches_settings(settings) else None

    def _stop_outdated_run(self, settings: Settings) -> None:
        """Mark the run as inactive unless it simulates every algorithm of `settings`."""
        if run := self._run:
            has_all_algorithms = set(settings.algorithms) <= set(run.settings.algorithms)
            run.is_active &= has_all_algorithms and run.matches_settings(settings)

    @property
    def _is_running(self) -> bool:
        return bool(self._run and self._run.is_active)

    def _iter_run_frames(self, results: Results, run: _MonteCarloRun) -> Iterator[ViewFrame]:
        settings = results.settings
        try:
            if results.size_limit_message:
                raise ValueError(results.size_limit_message)
            yield replace(self._build_frame(results), summary="Running the first seed…")
            run.expected_mse = {
                algorithm: _predict_final_mse(results, algorithm)
                for algorithm in settings.algorithms
            }
            iterators = [_iter_ensembles(settings, algorithm) for algorithm in settings.algorithms]
            for ensembles in zip(*iterators, strict=True):
                run.ensembles = dict(zip(settings.algorithms, ensembles, strict=True))
                yield self._build_frame(self.results)
        finally:
            run.is_active = False

    def _build_frame(self, results: Results) -> ViewFrame:
        settings, run = results.settings, self._get_matching_run(results.settings)
        curves = self._build_curves(results)
        summary = f"Press Run to simulate {settings.seeds} seeds at N = {settings.n}."
        if run and run.ensembles:
            summary = _summarize_run(run, settings, curves)
        summary = f"{summary} {summaries.summarize_rounding_errors(curves)}".strip()
        specs = self.plan_figures(results).build_specs()
        return ViewFrame(specs, results.size_limit_message or summary, settings=settings)


def _summarize_run(run: _MonteCarloRun, settings: Settings, curves: list[Curve]) -> str:
    """Report the progress of `run` and its outliers, and whether `settings` need another run."""
    unfinished = "Running:" if run.is_active else "Stopped after"
    state = "Finished" if run.seed_count == run.settings.seeds else unfinished
    progress = f"{state} {run.seed_count} of {run.settings.seeds} seeds."
    if settings.seeds != run.settings.seeds or not all(curve.ensemble for curve in curves):
        progress = (
            f"Showing {run.seed_count} seeds of the last run. "
            f"Press Run to simulate {settings.seeds}."
        )
    level = "the theory" if all(curve.predicted for curve in curves) else "the expected level"
    counts = ", ".join(
        _describe_outliers(curve, run.expected_mse.get(curve.algorithm)) for curve in curves
    )
    return f"{progress} Runs that end over {_OUTLIER_MARGIN_DB} dB above {level}: {counts}."


def _iter_ensembles(settings: Settings, algorithm: ssm.Algorithm) -> Iterator[ssm.Ensemble]:
    """Yield the ensemble so far after each seed.

    `iter_monte_carlo` would also run OAMP on each seed to detect failures. That is not needed,
    because `_describe_outliers` compares with the state evolution.
    """
    seeds = range(settings.seed, settings.seed + settings.seeds)
    mse, failed = np.empty((len(seeds), settings.iterations)), np.empty(len(seeds), dtype=bool)
    sizes = settings.n, settings.iterations
    for seed_count, seed in enumerate(seeds, start=1):
        run = ssm.simulate(settings.scenario, algorithm, *sizes, seed, on_iteration=checkpoint)
        mse[seed_count - 1], failed[seed_count - 1] = run.mse, run.status is ssm.Status.diverged
        yield ssm.Ensemble(seeds[:seed_count], mse[:seed_count], failed[:seed_count])


def _predict_final_mse(results: Results, algorithm: ssm.Algorithm) -> float | None:
    """Return the final MSE expected of a successful run, or None if the theory gives none."""
    if prediction := results.predict(algorithm):
        return float(prediction.mse[-1])
    return predict_reference_mse(results.settings.scenario, algorithm, results.settings.iterations)


def _get_problem_key(settings: Settings) -> Hashable:
    return settings.scenario, settings.n, settings.iterations, settings.seed


def _describe_outliers(curve: Curve, expected_mse: float | None) -> str:
    """Count, by category, the runs that end well above `expected_mse`, or else that diverged."""
    if not curve.ensemble:
        return f"{curve.name} not simulated"
    if expected_mse is None:
        return f"{curve.name} unknown, with {curve.ensemble.failed.sum()} diverged"
    mse_db = np.maximum(ssm.to_db(curve.ensemble.mse), theme.EXACT_RECOVERY_DB)
    final_db = mse_db[:, -1]
    is_outlier = (
        final_db > max(float(ssm.to_db(expected_mse)), theme.EXACT_RECOVERY_DB) + _OUTLIER_MARGIN_DB
    )
    is_broken = final_db > mse_db.min(axis=1) + _OUTLIER_MARGIN_DB
    is_decreasing = final_db < mse_db[:, -2 - curve.iterations // 5] - _MIN_DECREASE_DB
    categories = np.select([is_broken, is_decreasing], ["broken", "slow"], "stuck")[
        is_outlier
    ].tolist()
    counts = [
        f"{categories.count(category)} {category}"
        for category in ("slow", "stuck", "broken")
        if category in categories
    ]
    return f"{curve.name} {' and '.join(counts) or 'none'}"
