"""The explorer in a browser, driven by mouse events, compared with FigureWidget baselines."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import nbformat
from playwright.sync_api import Browser, Page

from benchmarks.browser_driver import (
    CANCEL_LATENCY_LABEL,
    EXPLORER,
    REPEATS,
    DragMetrics,
    PageSelectors,
    compute_median_metrics,
    measure_cancel_latency_ms,
    measure_drag,
    measure_load_time_s,
    open_idle_page,
    wait_until_idle,
)
from benchmarks.drag import iter_drag_rows
from benchmarks.report import Row
from tests.browser import harness

BASELINE = PageSelectors(
    slider=".noUi-base",
    handle=".noUi-handle",
    slider_value_js="Math.round(document.querySelector('.noUi-handle')?.ariaValueNow)",
    plotted_value_js="((trace) => trace?.z?.[0][0] ?? trace?.y?.[0])"
    "([...document.querySelectorAll('.js-plotly-plot')].at(-1)?._fullData?.[0])",
)


def iter_rows() -> Iterator[Row]:
    with harness.launch_chromium() as browser:
        with _serve_baseline(heatmap_count=2) as server:
            baseline_drags = _measure_baseline_drags(browser, server)
        with _serve_baseline(heatmap_count=0) as server:
            baseline_load = median(
                measure_load_time_s(browser, server, BASELINE) for _ in range(REPEATS)
            )
        with harness.run_server(harness.SSMAMP_EXECUTABLE, "dashboard") as server:
            drags = [measure_drag(browser, server, EXPLORER) for _ in range(REPEATS)]
            yield from _format_drag_rows(
                compute_median_metrics(drags), compute_median_metrics(baseline_drags)
            )
            yield from iter_drag_rows(browser, server)
            load = median(measure_load_time_s(browser, server, EXPLORER) for _ in range(REPEATS))
            target = f"{baseline_load / 2:.1f} s, half of one FigureWidget's {baseline_load:.1f} s"
            label = "page request to a plot that responds"
            yield Row(label, f"{load:.1f} s", target, load <= baseline_load / 2)
            # voila does not use a preheated kernel when the URL specifies a theme.
            cold_load = median(
                measure_load_time_s(browser, server, EXPLORER, "?theme=dark")
                for _ in range(REPEATS)
            )
            yield Row("the same with no preheated kernel", f"{cold_load:.1f} s", "", None)
            yield from _measure_views(browser, server)
            yield _measure_memory(browser, server)


def _measure_baseline_drags(browser: Browser, server: harness.Server) -> list[DragMetrics]:
    """Measure baseline drags, skipping slow loads after which FigureWidgets ignore all updates."""
    attempts = (measure_drag(browser, server, BASELINE) for _ in range(4 * REPEATS))
    drags = list(islice((drag for drag in attempts if drag.frames_per_second > 1), REPEATS))
    if not drags:
        raise RuntimeError("the FigureWidgets did not update in any attempt")
    return drags


def _format_drag_rows(explorer: DragMetrics, baseline: DragMetrics) -> Iterator[Row]:
    yield Row(
        "slider to repaint while dragging κ, p50 (p95)",
        f"{explorer.latency_ms:.0f} ms ({explorer.p95_latency_ms:.0f})",
        f"half of three FigureWidgets' {baseline.latency_ms:.0f} ms "
        f"({baseline.p95_latency_ms:.0f})",
        explorer.latency_ms <= baseline.latency_ms / 2,
    )
    yield Row(
        "frames a second while dragging κ",
        f"{explorer.frames_per_second:.0f}",
        f"three times three FigureWidgets' {baseline.frames_per_second:.1f}",
        explorer.frames_per_second >= 3 * baseline.frames_per_second,
    )
    label = "slider release to the simulation on screen"
    yield Row(label, f"{explorer.simulation_ms:.0f} ms", "400 ms", explorer.simulation_ms <= 400)


def _measure_views(browser: Browser, server: harness.Server) -> Iterator[Row]:
    with open_idle_page(browser, server, EXPLORER) as page:
        start = time.perf_counter()
        page.locator("[data-field=view] input[value=phase]").click()
        rows = "document.querySelector('.ssm-phase .ssm-graph')?.data?.[0].z?.length"
        page.wait_for_function(f"{rows} === 60")
        seconds = time.perf_counter() - start
        yield Row("click to a 60 × 60 phase map on screen", f"{seconds:.2f} s", "1 s", seconds <= 1)
    for axis in ("snr_db", "kappa"):
        with open_idle_page(browser, server, EXPLORER, f"?iterations=70&sweep_axis={axis}") as page:
            yield _measure_sweep(page, axis)
    latency_ms = measure_cancel_latency_ms(browser, server)
    yield Row(CANCEL_LATENCY_LABEL, f"{latency_ms:.0f} ms", "400 ms", latency_ms <= 400)


def _measure_sweep(page: Page, axis: str) -> Row:
    start = time.perf_counter()
    page.locator("[data-field=view] input[value=sweep]").click()
    # The summary is sent after the curves, and changes once they have all 25 values.
    summary = "document.querySelector('.ssm-sweep-view .ssm-note')?.textContent"
    is_drawn = "document.querySelector('.ssm-sweep:not([data-state=loading])')"
    page.wait_for_function(f"{summary}?.includes('In theory') && {is_drawn}")
    seconds = time.perf_counter() - start
    label = f"click to a 25-point sweep of {axis}, three algorithms, T = 70"
    return Row(label, f"{seconds:.2f} s", "1 s", seconds <= 1)


def _measure_memory(browser: Browser, server: harness.Server) -> Row:
    with browser.new_context(viewport=harness.LAPTOP_VIEWPORT) as context:
        for _ in range(5):
            page = context.new_page()
            page.goto(server.url)
            for view, expected_text in ("iterations", "After iteration"), ("phase", "The dot"):
                page.locator(f"[data-field=view] input[value={view}]").click()
                page.get_by_text(expected_text).wait_for()
        wait_until_idle(server)
        rss_gb = (
            sum(process.memory_info().rss for process in [server.process, *server.get_kernels()])
            / 1e9
        )
    label = "memory of the server and all kernels, five visitors"
    return Row(label, f"{rss_gb:.2f} GB", "1.5 GB", rss_gb <= 1.5)


@contextmanager
def _serve_baseline(heatmap_count: int) -> Iterator[harness.Server]:
    source = Path(__file__).with_name("page_baselines.py").read_text("utf-8")
    cell = nbformat.v4.new_code_cell(f"{source}\nbuild_figure_widgets({heatmap_count})")
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    with TemporaryDirectory() as directory:
        path = Path(directory, "baseline.ipynb")
        nbformat.write(
            nbformat.v4.new_notebook(cells=[cell], metadata={"kernelspec": kernel}), path
        )
        with harness.run_server(sys.executable, "-m", "voila", str(path)) as server:
            yield server
