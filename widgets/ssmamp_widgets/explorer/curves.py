"""The Curves view, the default: MSE curves and two covariance heatmaps."""

from collections.abc import Iterator
from dataclasses import replace

import ipywidgets

from ssmamp_widgets import figures
from ssmamp_widgets.explorer import covariances, fields, summaries
from ssmamp_widgets.explorer.calls import FigurePlan, Origin, record_call
from ssmamp_widgets.explorer.results import Results
from ssmamp_widgets.explorer.view import View, ViewFrame
from ssmamp_widgets.page import Note, create_button

_SUBTITLE = "Lines: state evolution, the theory for N → ∞. Circles: one simulation."
_L_BANDED_NOTE = "L-banded: entry (i, j) depends only on max(i, j)."


class CurvesView(View):
    """The MSE of each algorithm, and the error covariances of the selected one.

    Parameters
    ----------
    settings : Settings, optional
        The initial settings. The default is ``Settings()``.
    on_change_request : callable, optional
        Receives changed settings as keywords, and must then call ``activate``. By default,
        the view applies changes itself.

    Examples
    --------
    >>> from ssmamp_widgets.explorer import CurvesView, Settings
    >>> view = CurvesView(Settings(kappa=100, n=256, iterations=5))
    >>> view.set(snr_db=20)
    >>> view.wait()
    >>> view.plots[0].spec["layout"]["title"]["text"]
    'Mean squared error at κ = 100, δ = 0.5, SNR 20 dB'
    """

    name = "curves"
    plot_names = "mse", "gamma", "phi"
    view_fields = fields.X_AXIS, fields.COVARIANCES, fields.HEATMAPS
    prefetch = True

    _pinned: Results | None = None

    def build_toolbar(self) -> list[ipywidgets.Widget]:
        self._unpin_button = create_button("Unpin", self.unpin, disabled=True)
        note = Note(_L_BANDED_NOTE).add_class("ssm-aside")
        return [create_button("Pin curves", self.pin), self._unpin_button, note]

    def pin(self) -> None:
        """Keep the current curves as a dotted reference, replacing any pinned before."""
        self._pinned, self._unpin_button.disabled = self.results, False
        self.refresh()

    def unpin(self) -> None:
        """Remove the pinned curves."""
        self._pinned, self._unpin_button.disabled = None, True
        self.refresh()

    def iter_frames(self, results: Results) -> Iterator[ViewFrame]:
        pinned = self._pinned
        yield _build_frame(results, pinned)
        for source in [results, pinned] if pinned else [results]:
            for algorithm in source.get_pending_algorithms():
                source.simulate(algorithm)
                yield _build_frame(results, pinned)

    def plan_figures(self, results: Results) -> FigurePlan:
        return _plan_figures(results, self._pinned)

    def iter_origins(self, results: Results) -> Iterator[Origin]:
        if self._pinned:
            yield from self._pinned.iter_origins()
        yield from results.iter_origins()


def _plan_figures(results: Results, pinned: Results | None) -> FigurePlan:
    settings, curves, subtitle = results.settings, results.build_curves(), _SUBTITLE
    variables: dict[str, object] = {}
    if pinned:
        variables["pinned_scenario"] = pinned.settings.scenario
        variables["pinned_algorithms"] = pinned.settings.algorithms
        curves += [
            replace(curve, label=f"{curve.name}, pinned", emphasis=False, faded=True)
            for curve in pinned.build_curves()
        ]
        changes = ", ".join(fields.describe_changes(pinned.settings, settings))
        subtitle += f"<br>Dotted: pinned at {changes or 'these same settings'}."
    chart = record_call(
        figures.mse,
        curves,
        results.fixed_points,
        x_axis=settings.x_axis,
        title=f"Mean squared error at {settings.summary}",
        subtitle=subtitle,
    )
    heatmaps = covariances.record_heatmaps(curves[0], settings)
    return FigurePlan([chart, *heatmaps], variables | {"curves": curves})


def _build_frame(results: Results, pinned: Results | None) -> ViewFrame:
    specs = _plan_figures(results, pinned).build_specs()
    is_busy = results.get_pending_algorithms() or (pinned and pinned.get_pending_algorithms())
    status = "Simulating…" if is_busy else results.size_limit_message
    summary = summaries.summarize_curves(
        results.build_curves(), results.fixed_points, results.settings.unpredictable_reason
    )
    return ViewFrame(specs, f"{summary} {status}".strip(), settings=results.settings)
