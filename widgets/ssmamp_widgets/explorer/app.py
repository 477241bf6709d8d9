"""The explorer's top-level widget."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import ipywidgets

import ssmamp_core as ssm
from ssmamp_widgets.controls import Controls
from ssmamp_widgets.explorer import exports, fields, presets
from ssmamp_widgets.explorer.curves import CurvesView
from ssmamp_widgets.explorer.damping import DampingView
from ssmamp_widgets.explorer.data_export import export_data_view
from ssmamp_widgets.explorer.extra import build_default_settings
from ssmamp_widgets.explorer.header import Header
from ssmamp_widgets.explorer.iterations import IterationsView
from ssmamp_widgets.explorer.link import format_query, parse_query
from ssmamp_widgets.explorer.presets import PRESETS, Preset, find_preset
from ssmamp_widgets.explorer.results import Results
from ssmamp_widgets.explorer.seeds import SeedsView
from ssmamp_widgets.explorer.settings import Settings
from ssmamp_widgets.explorer.standalone import to_html
from ssmamp_widgets.explorer.sweep import SweepView
from ssmamp_widgets.explorer.theory import PhaseView, TransferView
from ssmamp_widgets.explorer.view import View, ViewFrame
from ssmamp_widgets.figures import to_pgfplots
from ssmamp_widgets.figures.heatmaps import SIDES
from ssmamp_widgets.page import add_classes, box
from ssmamp_widgets.panel import Panel

_VIEWS = {
    view.name: view
    for view in (
        CurvesView,
        DampingView,
        IterationsView,
        TransferView,
        PhaseView,
        SweepView,
        SeedsView,
    )
}
_NO_FIGURES_ERROR = "there are no finished figures in this view to export"
_DATA_VIEW_UNAVAILABLE = (
    "Solving your own A and y needs SciPy, which does not run in a browser. "
    "Install ssmamp, run “ssmamp dashboard”, and open this view there."
)


class Explorer(ipywidgets.Box):  # type: ignore[misc]
    """An interactive page of memory AMP experiments, with controls, views and exports.

    Display it as the last expression of a notebook cell. Results are computed in the background.

    Parameters
    ----------
    link : str, optional
        A URL of the dashboard, or its query string. An invalid value in it gives a warning on the
        page and keeps its default.
    extra : iterable of Algorithm, optional
        Up to eight custom algorithms, which are added to the menus and to the comparison under
        the keys ``"extra1"``, ``"extra2"`` and so on.
    **values
        Fields of ``Settings``, such as ``kappa=100``. They take precedence over ``link``.

    Raises
    ------
    ValueError
        If a keyword is not a setting or its value is out of range, or if ``extra`` has duplicates
        or too many algorithms.
    TypeError
        If ``extra`` is not an iterable of hashable algorithms.

    Examples
    --------
    >>> from ssmamp_widgets import Explorer
    >>> explorer = Explorer(kappa=100, n=256, iterations=5)
    >>> explorer.set(snr_db=20)
    >>> explorer.settings.summary
    'κ = 100, δ = 0.5, SNR 20 dB'
    >>> explorer.export("csv").decode("utf-8-sig").split(",")[:2]
    ['figure', 'series']
    """

    def __init__(
        self, link: str = "", *, extra: Iterable[ssm.Algorithm] = (), **values: Any
    ) -> None:
        settings, warning_message = parse_query(link, build_default_settings(extra))
        self._initial_settings = fields.apply_changes(settings, **values)
        self._results = Results(self._initial_settings)
        self._views: dict[str, ipywidgets.Widget] = {}
        self._is_syncing_controls = False
        self._preset = find_preset(self.settings)
        self.header = Header(
            {
                "first link": self._open_initial_link,
                "link": self._open_link,
                "preset": self._select_preset,
                "export": self._save_when_finished,
            }
        )
        self._controls = tabs, main_controls, more_controls, algorithm_controls = (
            Controls(fields.VIEW).add_class("ssm-tab-bar"),
            Controls(*fields.MAIN),
            Controls(*fields.MORE, summary="More settings"),
            Controls(*fields.ALGORITHMS).add_class("ssm-inline"),
        )
        for controls in self._controls:
            controls.on_change(
                lambda values: None if self._is_syncing_controls else self.set(**values),
                debounce=True,
            )
        self._view_container = box()
        self._sidebar = box(main_controls, more_controls, classes="ssm-column ssm-sidebar")
        content = box(
            tabs, algorithm_controls, self._view_container, classes="ssm-column ssm-content"
        )
        body = box(self._sidebar, content, classes="ssm-body")
        super().__init__([self.header, body])
        add_classes(self, "ssm-box ssm-column ssm-explorer")
        self.show(self.settings, warning_message)

    @property
    def settings(self) -> Settings:
        """The current, immutable ``Settings``."""
        return self._results.settings

    @property
    def view(self) -> ipywidgets.Widget:
        """The widget of the active view. Each view is built on first use."""
        name = self.settings.view
        if name not in self._views:
            is_data = name == "data"
            view = self._build_data_view() if is_data else _VIEWS[name](on_change_request=self.set)
            if isinstance(view, View) and view.prefetcher:
                view.prefetcher.link_controls(*self._controls)
            self._views[name] = view
        return self._views[name]

    def set(self, **values: Any) -> None:
        """Change settings by name, as if through the controls, without waiting for the results.

        Parameters
        ----------
        **values
            Fields of ``Settings``, such as ``snr_db=20`` or ``view="sweep"``.

        Raises
        ------
        ValueError
            If a keyword is not a setting, or its value is out of range.
        """
        settings = fields.apply_changes(self.settings, **values)
        self.show(settings, push_history=settings.view != self.settings.view)

    def show(self, settings: Settings, warning: str = "", push_history: bool = False) -> None:
        """Replace all settings, and update the controls, the view and the page's URL.

        Parameters
        ----------
        settings : Settings
            The new settings.
        warning : str, optional
            A warning for the header, instead of the preset's description.
        push_history : bool, default False
            Add a browser history entry, so that the Back button undoes the change.
        """
        self._results = Results(settings, self._results)
        self._open_view()
        self._is_syncing_controls = True
        for controls in self._controls:
            fields.sync_controls(settings, controls)
        self._is_syncing_controls = False
        self._show_description(
            warning,
            query=format_query(settings),
            history_entry_count=self.header.history_entry_count + push_history,
        )

    def wait(self) -> None:
        """Block until the active view shows its final frame for the current settings.

        Raises
        ------
        TimeoutError
            If the computation takes longer than 120 seconds.
        """
        self.view.wait()

    def export(self, kind: str) -> bytes:
        """Wait for the active view to finish, and return it as the contents of a file.

        Parameters
        ----------
        kind : {"csv", "npz", "html", "tex", "py"}
            The plotted numbers as CSV or NPZ, a stand-alone HTML page, a pgfplots document, or a
            Python script that reproduces the figures.

        Returns
        -------
        bytes
            The file's contents.

        Raises
        ------
        ValueError
            If ``kind`` is unknown, or the view has no figures that can be exported in that format.
        """
        self.wait()
        view = self.view
        if not isinstance(view, Panel):
            return export_data_view(view, kind, self.settings)
        if not isinstance(view, View) or not (frame := view.current_frame) or view.error:
            raise ValueError(_NO_FIGURES_ERROR)
        sides: dict[str, str] = dict(zip(SIDES, frame.settings.sides, strict=True))
        names = [sides.get(name, name) for name in view.plot_names]
        specs = dict(zip(names, frame.figures, strict=True))
        displayed_frame = _apply_view_states(view, frame)
        match kind:
            case "csv":
                return exports.to_csv(specs)
            case "npz":
                return exports.to_npz(specs, frame.settings)
            case "html":
                animation = view.iter_animation_frames() if isinstance(view, IterationsView) else ()
                return to_html(displayed_frame, map(partial(_apply_view_states, view), animation))
            case "tex":
                return to_pgfplots(
                    *displayed_frame.figures, caption=fields.format_caption(frame.settings)
                ).encode()
            case "py":
                return view.format_script().encode()
        raise ValueError(f"kind must be 'csv', 'npz', 'html', 'tex' or 'py', not {kind!r}")

    def _open_view(self) -> None:
        """Show the active view. The others are only hidden, so uploads and long runs continue."""
        active_view = self.view
        # Show the active view last: two visible views would resize each other's plots.
        for view in sorted(self._views.values(), key=lambda view: view is active_view):
            view.layout.display = None if view is active_view else "none"
            if isinstance(view, View):
                (view.activate if view is active_view else view.deactivate)(self._results)
        self._view_container.children = list(self._views.values())
        uses_settings = isinstance(active_view, View)
        self._controls[-1].layout.display = None if uses_settings else "none"
        (self._sidebar.remove_class if uses_settings else self._sidebar.add_class)("ssm-idle")

    def _set_status(self, text: str, warning: bool, **traits: object) -> None:
        self.header.update(status_text=text, warning=warning, **traits)

    def _show_description(self, warning: str = "", **traits: object) -> None:
        """Show `warning` and any algorithm fallback, or else the preset's description."""
        if unsupported_reason := self.settings.unsupported_reason:
            warning = f"{warning} Memory AMP runs instead, since {unsupported_reason}.".strip()
        self._set_status(
            warning or presets.describe_preset(self._preset, self.settings), bool(warning), **traits
        )

    def _open_initial_link(self, query: str) -> None:
        """Apply the initial `query` before revealing the page, so the defaults never show."""
        if self._parse_link(query)[0] != self.settings and isinstance(self.view, View):
            self.view.clear()
        self._open_link(query)
        self.header.send({"opened": True})

    def _open_link(self, query: str) -> None:
        settings, warning_message = self._parse_link(query)
        self._reset_to_preset(find_preset(settings))
        self.show(settings, warning_message)

    def _select_preset(self, name: str) -> None:
        self._reset_to_preset(PRESETS[name])
        self.show(self._preset.settings.copy_custom_inputs(self.settings), push_history=True)

    def _parse_link(self, query: str) -> tuple[Settings, str]:
        """Return the settings and warning of `query`. An empty one gives the initial settings."""
        defaults = build_default_settings(self.settings.extra).copy_custom_inputs(self.settings)
        return parse_query(query, defaults if query else self._initial_settings)

    def _reset_to_preset(self, preset: Preset) -> None:
        self._preset = preset
        for view in self._views.values():
            for plot in view.plots:
                plot.reset_zoom()
                plot.shrink()

    def _save_when_finished(self, kind: str) -> None:
        settings = self.settings
        self._set_status(
            "The file will be saved as soon as the figures are finished…", warning=False
        )
        self.view.worker.call_when_idle(lambda: self._save_export(kind, settings))

    def _save_export(self, kind: str, settings: Settings) -> None:
        """Download the view as `kind`, unless the current settings differ from `settings`."""
        try:
            if settings != self.settings:
                raise ValueError("the settings changed before the figures were finished")
            if kind not in ("svg", "png"):
                self.header.send_download(f"ssmamp_{settings.view}.{kind}", self.export(kind))
            elif any(plot.structure and not plot.stale for plot in self.view.plots):
                self.header.send({"images": kind})
            else:
                raise ValueError(_NO_FIGURES_ERROR)
            self._show_description()
        except ValueError as error:
            self._set_status(f"Nothing was saved: {error}.", warning=True)

    def _build_data_view(self) -> ipywidgets.Widget:
        if sys.platform == "emscripten":
            fallback = Panel([])
            fallback.note.set_text(_DATA_VIEW_UNAVAILABLE)
            fallback.children = [fallback.note]
            return fallback
        from ssmamp_widgets.data import YourData  # Lazy: its file readers are slow to import.

        return YourData(on_spectrum=self.use_spectrum).add_class("ssm-own-data")

    def use_spectrum(self, spectrum: ssm.SingularValues, delta: float, file_name: str) -> None:
        """Open the Curves view with the singular values and the shape of a given matrix.

        Parameters
        ----------
        spectrum : SingularValues
            The singular values of the matrix.
        delta : float
            Its measurement ratio M/N. A value outside the slider's range gives a warning on the
            page and leaves the current ratio.
        file_name : str
            The name of the matrix's file, for the status message.
        """
        settings = replace(self.settings, file_spectrum=spectrum, matrix="file", view="curves")
        try:
            self.show(fields.apply_changes(settings, delta=round(delta, 4)), push_history=True)
            self._set_status(
                f"The curves use the spectrum and the δ of {file_name}.", warning=False
            )
        except ValueError as error:
            warning = f"The curves use the spectrum of {file_name} but not its δ: {error}."
            self.show(settings, warning, push_history=True)


def _apply_view_states(view: View, frame: ViewFrame) -> ViewFrame:
    """Return `frame` with the zoom and the hidden traces of the plots of `view`."""
    pairs = zip(view.plots, frame.figures, strict=True)
    return replace(frame, figures=[plot.view_state.apply(spec) for plot, spec in pairs])
