"""Panels of plots and summary text that display the results of a background computation."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import chain
from typing import Any

import ipywidgets

from ssmamp_widgets.controls import Controls, Field, format_caption
from ssmamp_widgets.page import Note, add_classes, box
from ssmamp_widgets.plot import Plot
from ssmamp_widgets.prefetch import Prefetcher, Values
from ssmamp_widgets.worker import Worker


@dataclass(frozen=True)
class Frame:
    """One update of a panel: a figure for each plot, and a line of summary text.

    Parameters
    ----------
    figures : sequence of plotly.graph_objects.Figure or dict
        One figure for each plot of the panel.
    summary : str, optional
        Plain text that summarises the result.
    caption : str, optional
        Description of the settings, added to exported images. `LivePanel` defaults it to the
        values of its controls. Keyword-only.

    Examples
    --------
    >>> from ssmamp_widgets import Frame, LivePanel, Slider
    >>> def draw(slope):
    ...     return Frame([{"data": [{"y": [0, slope]}]}], f"The slope is {slope}.")
    >>> panel = LivePanel(draw, Slider("slope", "Slope", 2, 0, 10, step=1))
    >>> panel.note.text
    'The slope is 2.'
    """

    figures: Sequence[Any]
    summary: str = ""
    _: KW_ONLY
    caption: str = ""


class Panel(ipywidgets.Box):  # type: ignore[misc]
    """Container that displays the newest job's frames, and dims its plots while they are stale.

    Parameters
    ----------
    plots : sequence of Plot
        One plot for each figure of a frame.
    """

    children: Sequence[ipywidgets.Widget]

    def __init__(self, plots: Sequence[Plot]) -> None:
        super().__init__()
        add_classes(self, "ssm-box ssm-column ssm-panel")
        self.plots = list(plots)
        self.note = Note()
        self.error: Exception | None = None
        self.worker = Worker(self._show_job_frame, self._show_progress, self._show_error)
        self.prefetcher: Prefetcher | None = None
        self._job_values: Values | None = None

    def show(self, frame: Frame) -> None:
        """Display a frame and clear any error.

        Parameters
        ----------
        frame : Frame
            The summary text, and exactly one figure for each plot.
        """
        self.error = None
        # The first plot's heading states the settings. Update it last, so no plot lags behind it.
        for plot, figure in reversed(list(zip(self.plots, frame.figures, strict=True))):
            plot.show(figure, frame.caption)
        self.note.set_text(frame.summary)

    def wait(self, timeout: float = 120) -> None:
        """Block until the plots display the final frame for the current settings.

        Parameters
        ----------
        timeout : float, default 120
            Maximum time to wait, in seconds.

        Raises
        ------
        TimeoutError
            If the computation is still running after `timeout`.
        """
        self.worker.wait(timeout)

    def _enable_prefetch(
        self, compute_frame: Callable[[Values], Frame], controls: Controls
    ) -> None:
        """Prefetch `compute_frame(values)` for the sliders of `controls`. Set `children` first."""
        self.prefetcher = Prefetcher(compute_frame, self.worker.call_when_idle)
        self.prefetcher.link_controls(controls)
        self.children = [*self.children, self.prefetcher]

    def _submit(self, compute_frames: Callable[[], Iterable[Frame]], values: Values) -> None:
        """Compute and display the frames for the controls' `values`, ahead of any prefetch."""

        def start_job() -> Iterable[Frame]:
            self._job_values = values
            return compute_frames()

        self.worker.submit(start_job)
        if self.prefetcher:
            self.prefetcher.cancel()

    def _set_displayed_values(self, values: Values | None) -> None:
        """Tell the browser which `values` the plots and the note show. None means stale."""
        if self.prefetcher:
            self.prefetcher.update(displayed_values=values)

    def _show_job_frame(self, frame: Frame) -> None:
        self.show(frame)
        self._set_displayed_values(self._job_values)

    def _show_progress(self) -> None:
        self._mark_stale("Computing for these settings…", warning=False)
        self._set_displayed_values(None)

    def _show_error(self, error: Exception) -> None:
        self.error = error
        self._mark_stale(f"Nothing to show for these settings: {error}", warning=True)
        self._set_displayed_values(self._job_values)

    def _mark_stale(self, message: str, warning: bool) -> None:
        for plot in self.plots:
            plot.update(stale=True)
        self.note.set_text(message, warning)


class LivePanel(Panel):
    """Widget that recomputes its plots in the background whenever a control changes.

    Parameters
    ----------
    draw : callable
        Called with each control's value as a keyword argument. It returns a plotly figure or
        dict, a list of them, or a `Frame`. It may instead yield several such results, the
        fastest first. Every result must have the same number of figures.
    *fields : Slider, Choice, Toggles or Controls
        The panel's controls. Alternatively one `Controls` widget, which several panels can share
        and which the caller displays.
    height : int, default 340
        Height of each plot in pixels.
    columns : int, optional
        Number of plots per row. By default, as many as fit.
    prefetch : bool, default False
        Whether to compute the first result for each stop of a slider that is hovered over or has
        the focus, so that a drag repaints from the browser's cache. `draw` must then depend only
        on its arguments and have no side effects, and two threads may call it at once.

    Attributes
    ----------
    controls : Controls
        The widget that stores the current values.
    plots : list of Plot
        One plot for each figure.
    note : Note
        The summary, progress or error text.
    error : Exception or None
        The exception that `draw` raised in the background, until the next frame is displayed.

    See Also
    --------
    checkpoint : Cancel a computation that newer settings have superseded.

    Examples
    --------
    >>> import numpy as np
    >>> from ssmamp_widgets import LivePanel, Slider
    >>> def draw(slope):
    ...     x = np.arange(3)
    ...     return {"data": [{"x": x, "y": slope * x}]}
    >>> panel = LivePanel(draw, Slider("slope", "Slope", 1, 0, 10, step=1))
    >>> panel.controls.set(slope=4)
    >>> panel.wait()
    >>> panel.plots[0].spec["data"][0]["y"].tolist()
    [0, 4, 8]
    """

    def __init__(
        self,
        draw: Callable[..., Any],
        *fields: Field | Controls,
        height: int = 340,
        columns: int | None = None,
        prefetch: bool = False,
    ) -> None:
        shared_controls = [field for field in fields if isinstance(field, Controls)]
        own_fields = [field for field in fields if isinstance(field, Field)]
        self.controls = shared_controls[0] if shared_controls else Controls(*own_fields)
        self._draw = draw
        frames = self._compute_frames(self.controls.values)
        first_frame = next(frames)
        super().__init__([Plot(height=height) for _ in first_frame.figures])
        grid = box(*self.plots, classes="ssm-plots")
        if columns:
            grid.layout.grid_template_columns = f"repeat({columns}, minmax(0, 1fr))"
        self.children = [*([self.controls] if own_fields else []), grid, self.note]
        if prefetch:
            self._enable_prefetch(self._compute_first_frame, self.controls)
        self.show(first_frame)
        # Repeat the first frame, or a slow second one would make the worker dim current plots.
        self._submit(lambda: chain([first_frame], frames), self.controls.values)
        self.controls.on_change(
            lambda values: self._submit(lambda: self._compute_frames(values), values),
            debounce=prefetch,
        )

    def _compute_first_frame(self, values: Values) -> Frame:
        fields = self.controls.fields
        return next(
            self._compute_frames({name: fields[name].validate(values[name]) for name in fields})
        )

    def _compute_frames(self, values: dict[str, Any]) -> Iterator[Frame]:
        """Call `draw` with `values`, and yield each result as a captioned `Frame`."""
        result = self._draw(**values)
        default_caption = format_caption(self.controls.fields.values(), values)
        for frame in result if isinstance(result, Iterator) else [result]:
            if not isinstance(frame, Frame):
                frame = Frame(frame if isinstance(frame, list | tuple) else [frame])
            yield replace(frame, caption=frame.caption or default_caption)
