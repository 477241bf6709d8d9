"""The "Your data" view, which solves an uploaded A and y."""

import html
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import ipywidgets
import numpy as np

import ssmamp_core as ssm
from ssmamp_widgets import files
from ssmamp_widgets.controls import Choice, Controls, Slider
from ssmamp_widgets.data import entry_table, figures
from ssmamp_widgets.data.array_input import ArrayInput
from ssmamp_widgets.page import Download, Note, add_classes, box, create_button
from ssmamp_widgets.plot import Plot
from ssmamp_widgets.worker import Worker, checkpoint

_WELCOME_MESSAGE = (
    "Recover x from your own y = Ax + n, with no tuning. Files can be .npy, .npz, .mat, .mtx, "
    ".xlsx or CSV, up to 200 MB each. One table of predictors and a response goes into A."
)
_INTERCEPT_HINT = "To fit an intercept, set Intercept to Fitted."
_FIGURE_NAMES = "spectrum", "x", "fit"
_PROGRESS_INTERVAL_S = 0.25
_INTERCEPT = Choice(
    "intercept",
    "Intercept",
    "none",
    {"none": "None", "fitted": "Fitted"},
    hint="A constant c in y = Ax + c + n",
)


@dataclass(frozen=True)
class _SolveResult:
    """A solved problem, with the selected arrays and the names of their files."""

    problem: files.Problem
    solution: ssm.Solution
    A: files.LabelledArray
    y: files.LabelledArray
    file_names: str

    def format_file_name(self, stem: str, suffix: str) -> str:
        """Return the name of a download, which says so if the solver was stopped."""
        return stem + ("" if self.solution.is_complete else ".incomplete") + suffix


@dataclass(frozen=True)
class _ViewState:
    """What the view shows for the current files: status text, spectrum and result."""

    message: str
    warning: bool = False
    is_busy: bool = False
    needs_confirmation: bool = False
    A: files.Matrix | None = None
    spectrum: ssm.SingularValues | None = None
    result: _SolveResult | None = None


class YourData(ipywidgets.Box):  # type: ignore[misc]
    """A widget to upload A and y, plot the spectrum, the solution and the fit, and download x.

    Parameters
    ----------
    on_spectrum : callable, optional
        If given, the view has a button that calls ``on_spectrum(singular_values, delta,
        file_name)`` for the uploaded A.
    """

    def __init__(
        self, on_spectrum: Callable[[ssm.SingularValues, float, str], object] | None = None
    ) -> None:
        super().__init__()
        add_classes(self, "ssm-box ssm-column ssm-panel ssm-your-data")
        self._on_spectrum = on_spectrum
        self._state = _ViewState(_WELCOME_MESSAGE)
        self._last_result: _SolveResult | None = None
        self._is_stopped = False
        self._draw_lock = threading.RLock()  # Each file is read on a separate thread.
        self.worker = Worker(self._set_state, on_error=self._show_error)
        self.matrix = ArrayInput("A", "Matrix A (M × N)", self._on_matrix_change)
        self.measurements = ArrayInput(
            "y", "Measurements y (M, or several sets of M)", self._restart
        )
        for source in self.matrix, self.measurements:
            source.upload.observe(lambda _: self._draw(), "is_loading")
        self.note, self.estimates_note = Note(), Note()
        self.plots = [Plot(height=240) for _ in range(3)]
        self.plots[1].add_class("ssm-recovery")
        self.download = Download("Download x", self._encode_download)
        self.entry_table = entry_table.EntryTable()
        self.entries_download = Download("Download the table", self._encode_entries)
        formats = {suffix: suffix for suffix in files.WRITERS}
        self.format_controls = Controls(
            Choice("format", "Format of x", ".npy", formats, hint=files.FULL_RESULT_FORMATS_HINT)
        )
        self.model_controls = Controls(_INTERCEPT)
        self.model_controls.on_change(lambda _: self._restart())
        self.column_controls = Controls()
        self.column_controls.on_change(lambda _: self._draw())
        self.example_button = create_button("Try a simulated example", self._load_example)
        self.explore_button = create_button(
            "Use this spectrum under the sliders", self._export_spectrum
        )
        self.stop_button = create_button("Stop", self._stop)
        self.restart_button = create_button("Solve again", lambda: self._restart(is_confirmed=True))
        self.confirm_button = create_button(
            "Solve with this y", lambda: self._restart(is_confirmed=True)
        )
        self._grid, self._actions = box(classes="ssm-plots"), box(classes="ssm-row ssm-actions")
        sources = box(self.matrix, self.measurements, classes="ssm-row ssm-sources")
        self.children = [sources, self.note, self._actions, self._grid, self.estimates_note]
        self._set_state(self._state)

    def wait(self, timeout: float = 120) -> None:
        """Block until the current files are read and solved.

        Parameters
        ----------
        timeout : float, default 120
            The maximum wait, in seconds, for each of the two files and for the solver.
        """
        for widget in self.matrix, self.measurements, self:
            widget.worker.wait(timeout)

    def get_finished_plots(self) -> tuple[dict[str, Plot], str]:
        """Return the plots of the current files by name, and the names of those files."""
        with self._draw_lock:
            plots = {
                name: plot
                for name, plot in zip(_FIGURE_NAMES, self.plots, strict=True)
                if plot in self._grid.children and not plot.stale
            }
            result = self._state.result
            return plots, result.file_names if result else self.matrix.file.name

    def _on_matrix_change(self) -> None:
        self.measurements.offer_columns(self.matrix.array)
        self._restart()

    def _restart(self, is_confirmed: bool = False) -> None:
        """Solve for the selected arrays. A new A with the last result's y needs confirmation."""
        self._is_stopped = False
        self._set_state(replace(self._state, message="", warning=False, result=None))
        self.worker.submit(
            lambda: self._iter_states(self.matrix.array, self.measurements.array, is_confirmed)
        )

    def _iter_states(
        self, A: files.LabelledArray | None, y: files.LabelledArray | None, is_confirmed: bool
    ) -> Iterator[_ViewState]:
        """Yield the view's state after each step: the singular values, then the solution."""
        if A is None:
            yield _ViewState(_WELCOME_MESSAGE)
            return
        problem, state = self._pair_arrays(A.check(), y, is_confirmed)
        matrix, spectrum = problem.A if problem else A.to_matrix(), self._state.spectrum
        if matrix is not self._state.A or spectrum is None:
            yield _ViewState("Computing the singular values of A…", is_busy=True)
            spectrum = ssm.singular_values(matrix)
        yield (state := replace(state, A=matrix, spectrum=spectrum))
        if problem is None or y is None:
            return
        state = replace(state, is_busy=False)
        try:
            solution = ssm.solve(
                problem.A,
                problem.y,
                intercept=self.model_controls.values["intercept"] == "fitted",
                progress=False,
                on_iteration=self._build_progress_callback(problem),
            )
        except StopIteration:
            yield replace(state, message="Stopped before any x was ready.")
            return
        has_failed = solution.status is not ssm.Status.converged or not solution.is_recovery
        needs_intercept = files.needs_intercept(solution)
        message = f"{problem.describe()} {problem.format_status(solution)}"
        file_names = " and ".join(dict.fromkeys([A.source, y.source]))
        yield replace(
            state,
            message=f"{message} {_INTERCEPT_HINT}" if needs_intercept else message,
            warning=has_failed or needs_intercept,
            result=_SolveResult(problem, solution, A, y, file_names),
        )

    def _pair_arrays(
        self, A: files.LabelledArray, y: files.LabelledArray | None, is_confirmed: bool
    ) -> tuple[files.Problem | None, _ViewState]:
        """Return the problem to solve, or None, and a state that says why not."""
        if y is None:
            choice = ", or choose its column," if len(A.column_names) > 1 else ""
            return None, _ViewState(f"Add y{choice} to recover x.")
        try:
            problem = files.Problem.from_arrays(A, y)
        except ValueError as error:
            return None, _ViewState(str(error), warning=True)
        previous = self._last_result
        if previous and previous.y is y and previous.A is not A and not is_confirmed:
            message = "A has changed, but y has not. Add the new y, or solve with this one."
            return None, _ViewState(message, needs_confirmation=True)
        return problem, _ViewState("Solving…", is_busy=True)

    def _build_progress_callback(
        self, problem: files.Problem
    ) -> Callable[[int, int, object], None]:
        """Return the `on_iteration` callback, which reports progress and handles Stop."""
        last_report_time = time.monotonic()

        def on_iteration(column: int, iteration: int, _: object) -> None:
            nonlocal last_report_time
            checkpoint()
            if self._is_stopped:
                raise StopIteration  # `solve` then returns the sets that it has finished.
            if time.monotonic() - last_report_time > _PROGRESS_INTERVAL_S:
                last_report_time = time.monotonic()
                set_text = (
                    f" set {column + 1} of {problem.y.shape[1]}" if problem.y.ndim > 1 else ""
                )
                self.note.set_text(f"Solving{set_text}: iteration {iteration}…")

        return on_iteration

    def _set_state(self, state: _ViewState) -> None:
        self._state, self._last_result = state, state.result or self._last_result
        if state.result and (set_count := len(state.result.solution.columns)) > 1:
            self.column_controls.define_fields(Slider("set", "Set shown", 1, 1, set_count, 1))
        self._draw()

    def _draw(self) -> None:
        """Update the widgets. The last result stays visible and downloadable until replaced."""
        with self._draw_lock:
            state, last_result = self._state, self._last_result
            is_loading = self.matrix.upload.is_loading or self.measurements.upload.is_loading
            is_current = state.result is not None and not is_loading
            visible_widgets: list[ipywidgets.Widget] = []
            if state.spectrum and state.A is not None:
                self.plots[0].show(figures.plot_spectrum.spec(state.spectrum, state.A.shape))
                self.plots[0].update(stale=self.matrix.upload.is_loading)
                visible_widgets.append(self.plots[0])
            if last_result:
                self._draw_result(last_result, is_stale=not is_current)
                visible_widgets += [*self.plots[1:], self.entry_table]
            self._grid.children = visible_widgets
            self._actions.children = list(self._iter_actions())
            if is_loading:
                self.note.set_text("Waiting for the new file…")
            else:
                self.note.set_text(state.message, state.warning)
            if last_result:
                stale_message = f"The dimmed x is the earlier one, from {last_result.file_names}."
                self.estimates_note.set_text(
                    files.format_estimates(last_result.solution) if is_current else stale_message
                )

    def _draw_result(self, result: _SolveResult, is_stale: bool) -> None:
        """Show the selected set of `result` in the plots of x and of the fit, and in the table."""
        problem, y, solution, set_text = result.problem, result.problem.y, result.solution, ""
        if solution.columns:
            index = min(self.column_controls.values.get("set", 1), len(solution.columns)) - 1
            y, solution = y[:, index], solution.columns[index]
            set_text = f"In {problem.format_set(index)}, "
        specs = (
            figures.plot_solution.spec(solution, problem.entry_names),
            figures.plot_fit.spec(y, problem.A @ solution.x + solution.intercept, solution),
        )
        for plot, spec in zip(self.plots[1:], specs, strict=True):
            plot.show(spec, html.escape(result.file_names, quote=False))
            plot.update(stale=is_stale)
        listing = files.list_entries(solution, problem.entry_names, entry_table.MAX_ROWS)
        self.entry_table.show(listing._replace(caption=set_text + listing.caption), is_stale)

    def _iter_actions(self) -> Iterator[ipywidgets.Widget]:
        yield self.model_controls
        if self._state.is_busy:
            yield self.stop_button
        elif self._state.needs_confirmation:
            yield self.confirm_button
        elif self._is_stopped:
            yield self.restart_button
        elif self._state.spectrum is None and not self._last_result:
            yield self.example_button
        if self._last_result:
            if len(self._last_result.solution.columns) > 1:
                yield self.column_controls
            yield from (self.format_controls, self.download, self.entries_download)
        if self._state.spectrum and self._on_spectrum and not self._state.is_busy:
            yield self.explore_button

    def _show_error(self, error: Exception) -> None:
        self._set_state(
            replace(self._state, message=str(error), warning=True, is_busy=False, result=None)
        )

    def _stop(self) -> None:
        self._is_stopped = True
        self.note.set_text("Stopping…")

    def _encode_download(self) -> tuple[str, bytes]:
        result = self._last_result
        assert result
        suffix = self.format_controls.values["format"]
        content = files.encode_solution(suffix, result.problem, result.solution)
        return result.format_file_name("x", suffix), content

    def _encode_entries(self) -> tuple[str, bytes]:
        result = self._last_result
        assert result
        content = files.encode_entries(result.problem, result.solution)
        return result.format_file_name("entries", ".csv"), content

    def _export_spectrum(self) -> None:
        state = self._state
        if self._on_spectrum and state.spectrum and state.A is not None:
            row_count, column_count = state.A.shape
            self._on_spectrum(state.spectrum, row_count / column_count, self.matrix.file.name)

    def _load_example(self) -> None:
        scenario = ssm.Scenario(ssm.Geometric(30), 0.5, 18, ssm.BernoulliGaussian(0.1))
        instance = ssm.draw(scenario, 512)
        A = np.column_stack(
            [instance.operator.forward(basis_vector) for basis_vector in np.eye(512)]
        )
        name = "simulated example"
        for source, array in (self.matrix, A), (self.measurements, instance.y):
            source.set_file(files.ArrayFile(name, {"": files.LabelledArray(array, name)}))
