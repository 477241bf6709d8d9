"""The base class of the explorer's views."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import ipywidgets

from ssmamp_widgets.controls import Controls, Field
from ssmamp_widgets.explorer import fields, scripts
from ssmamp_widgets.explorer.calls import FigurePlan, Origin
from ssmamp_widgets.explorer.results import Results
from ssmamp_widgets.explorer.settings import Settings
from ssmamp_widgets.page import box
from ssmamp_widgets.panel import Frame, Panel
from ssmamp_widgets.plot import Plot
from ssmamp_widgets.prefetch import Values


@dataclass(frozen=True, kw_only=True)
class ViewFrame(Frame):
    """A frame with the settings that it was computed for, which exports record."""

    settings: Settings


class View(Panel):
    """Base class of a view: a summary line, plots, and the view's controls.

    A subclass sets the class attributes and implements ``iter_frames`` and ``plan_figures``. It
    sets ``prefetch`` if ``iter_frames`` has no side effects, and then calls ``refresh`` whenever
    its frames change for another reason than the settings.

    Parameters
    ----------
    settings : Settings, optional
        The initial settings. The default is ``Settings()``.
    on_change_request : callable, optional
        Receives changed settings as keywords, and must then call ``activate``. By default,
        the view applies changes itself.
    """

    name: ClassVar[str]
    plot_names: ClassVar[tuple[str, ...]]
    view_fields: ClassVar[tuple[Field, ...]] = ()
    prefetch: ClassVar[bool] = False

    def __init__(
        self, settings: Settings | None = None, on_change_request: Callable[..., None] | None = None
    ) -> None:
        super().__init__([Plot(height=None).add_class(f"ssm-{name}") for name in self.plot_names])
        self.results = Results(fields.apply_changes(settings or Settings(), view=self.name))
        self.controls = Controls(*self.view_fields)
        self.current_frame: ViewFrame | None = None
        self._on_change_request = on_change_request or self._apply_changes
        self._is_syncing_controls = False
        toolbar = box(
            self.controls, *self.build_toolbar(), classes="ssm-row ssm-inline ssm-view-toolbar"
        )
        grid = box(*self.plots, classes=f"ssm-grid ssm-{self.name}-grid")
        # The toolbar precedes the plots in the Tab order. CSS decides where it is displayed.
        self.children = [self.note, toolbar, grid, *self.build_footer()]
        self.add_class("ssm-view").add_class(f"ssm-{self.name}-view")
        self.controls.on_change(
            lambda values: None if self._is_syncing_controls else self.set(**values), debounce=True
        )
        self._unlinked_settings: dict[str, Any] = {}
        if self.prefetch:
            self._enable_prefetch(self._compute_first_frame, self.controls)
        if on_change_request is None:
            self.activate(self.results)

    def build_toolbar(self) -> list[ipywidgets.Widget]:
        """Return the widgets to put beside the view's controls."""
        return []

    def build_footer(self) -> list[ipywidgets.Widget]:
        """Return the widgets to put below the plots."""
        return []

    def iter_frames(self, results: Results) -> Iterator[ViewFrame]:
        """Yield frames for `results`, the fastest first. This runs on the worker thread."""
        raise NotImplementedError

    def plan_figures(self, results: Results) -> FigurePlan:
        """Return the calls that draw the final frame of `results`, once it is computed."""
        raise NotImplementedError

    def iter_origins(self, results: Results) -> Iterator[Origin]:
        """Yield each computed argument of the figures with the call that reproduces it."""
        return results.iter_origins()

    def format_script(self) -> str:
        """Return a Python script that reproduces the figures. The view must have finished."""
        results = self.results
        plan = self.plan_figures(results)
        return scripts.format_script(results.settings, plan, self.iter_origins(results))

    def set(self, **values: Any) -> None:
        """Change settings by name, such as ``kappa=100``, without waiting for the results."""
        self._on_change_request(**values)

    def activate(self, results: Results) -> None:
        """Update the controls to `results`, and start computing its frames."""
        self.results = results
        self._is_syncing_controls = True
        fields.sync_controls(results.settings, self.controls)
        self._is_syncing_controls = False
        linked_values, previous = self._get_linked_values(), self._unlinked_settings
        self._unlinked_settings = {
            field.name: getattr(results.settings, field.name)
            for field in dataclasses.fields(Settings)
            if field.name not in linked_values
        }
        if self._unlinked_settings == previous:
            self._submit_results()
        else:
            self.refresh()

    def refresh(self) -> None:
        """Discard the prefetched frames, and recompute those of the current results."""
        if self.prefetcher:
            self.prefetcher.invalidate()
        self._submit_results()

    def deactivate(self, results: Results) -> None:
        """Cancel the computation and mark the plots as stale, while another view is active."""
        self.worker.cancel()
        self.results = results
        for plot in self.plots:
            plot.update(stale=True)
        self._set_displayed_values(None)

    def clear(self) -> None:
        """Remove the summary and the figures."""
        self.note.set_text("")
        for plot in self.plots:
            plot.clear()

    def show(self, frame: Frame) -> None:
        """Display `frame`, with a caption that lists its settings."""
        assert isinstance(frame, ViewFrame)
        super().show(_add_caption(frame))
        self.current_frame = frame

    def _get_linked_values(self) -> Values:
        """Return the settings that have a control, by which the browser looks up a frame."""
        linked_controls = self.prefetcher.linked_controls if self.prefetcher else []
        names = (name for controls in linked_controls for name in controls.fields)
        return {name: getattr(self.results.settings, name) for name in names}

    def _submit_results(self) -> None:
        results = self.results
        self._submit(lambda: self.iter_frames(results), self._get_linked_values())

    def _compute_first_frame(self, values: Values) -> Frame:
        results = Results(fields.apply_changes(self.results.settings, **values), self.results)
        return _add_caption(next(self.iter_frames(results)))

    def _apply_changes(self, **values: Any) -> None:
        self.activate(Results(fields.apply_changes(self.results.settings, **values), self.results))


def _add_caption(frame: ViewFrame) -> ViewFrame:
    return replace(frame, caption=fields.format_caption(frame.settings))
