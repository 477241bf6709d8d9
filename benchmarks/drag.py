"""A drag of κ with and without prefetched frames. `python -m benchmarks.drag` runs it alone.

The baseline is this version with prefetching disabled, or else the checkout in the directory that
the environment variable SSMAMP_BASELINE names.
"""

import os
import sys
import tomllib
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import count
from pathlib import Path

from playwright.sync_api import Browser

from benchmarks import browser_driver
from benchmarks.browser_driver import EXPLORER, REPEATS, DragMetrics
from benchmarks.report import Row
from tests.browser import explorer_page, harness

ROUND_TRIP, COLD, HOVER, FULL = (
    "prefetching disabled",
    "no hovering",
    "after 2 s of hovering",
    "with a full cache",
)
MODES_BY_ITERATIONS = {30: (ROUND_TRIP, COLD, HOVER), 70: (ROUND_TRIP, COLD, FULL)}
MAX_LATENCY_RATIOS = {COLD: 0.5, HOVER: 0.25, FULL: 0.25}
MIN_PAINTED_FRACTION = 0.9

_SET_ENABLED_JS = """(isEnabled) => {
  const { prefetcher } = document.querySelector(".ssm-prefetcher") ?? {};
  if (prefetcher && isEnabled) delete prefetcher.isLinked;
  else if (prefetcher) prefetcher.isLinked = () => false;
}"""


def iter_drag_rows(browser: Browser, server: harness.Server) -> Iterator[Row]:
    baselines = {}
    if checkout := os.environ.get("SSMAMP_BASELINE"):
        with _serve_checkout(Path(checkout).resolve()) as baseline_server:
            for iterations in MODES_BY_ITERATIONS:
                [drag] = _measure_modes(browser, baseline_server, iterations, (COLD,)).values()
                baselines[iterations] = drag
                yield Row(_format_label(iterations, "SSMAMP_BASELINE"), _format(drag), "", None)
    for iterations, modes in MODES_BY_ITERATIONS.items():
        drags = _measure_modes(browser, server, iterations, modes)
        baseline_ms = baselines.get(iterations, drags[ROUND_TRIP]).latency_ms
        for mode, drag in drags.items():
            target, is_met = "", None
            if mode in MAX_LATENCY_RATIOS:
                limit_ms = MAX_LATENCY_RATIOS[mode] * baseline_ms
                target, is_met = f"{limit_ms:.0f} ms", drag.latency_ms <= limit_ms
            if mode in (HOVER, FULL):
                target += f", {MIN_PAINTED_FRACTION:.0%} of stops"
                is_met = is_met and drag.painted_fraction >= MIN_PAINTED_FRACTION
            yield Row(_format_label(iterations, mode), _format(drag), target, is_met)


def _measure_modes(
    browser: Browser, server: harness.Server, iterations: int, modes: tuple[str, ...]
) -> dict[str, DragMetrics]:
    """Interleave drags in `modes`. Each has a different δ, so that no cache of the core helps."""
    drags: dict[str, list[DragMetrics]] = {mode: [] for mode in modes}
    query = f"?iterations={iterations}&snr_db=27&sparsity=0.12"
    with browser_driver.open_idle_page(browser, server, EXPLORER, query) as page:
        for mode, delta_percent in zip(modes * REPEATS, count(55), strict=False):
            page.evaluate(_SET_ENABLED_JS, False)
            explorer_page.type_number(page, "delta", delta_percent / 100)
            explorer_page.type_number(page, "kappa", 1)
            page.wait_for_function(f"{EXPLORER.plotted_value_js} === 1")
            explorer_page.get_summary(page).filter(has_text="The simulation").wait_for()
            page.mouse.move(0, 0)
            page.wait_for_timeout(400)  # Plotly's debounced redraw.
            page.evaluate(_SET_ENABLED_JS, mode != ROUND_TRIP)
            if mode in (HOVER, FULL):
                page.locator(EXPLORER.slider).hover(position={"x": 2, "y": 8})
            if mode == HOVER:
                page.wait_for_timeout(2000)
            if mode == FULL:
                page.wait_for_function(f"{browser_driver.PREFETCHER_JS}.pending.size === 0")
            drags[mode].append(browser_driver.sweep_slider(page, EXPLORER))
    return {mode: browser_driver.compute_median_metrics(drags[mode]) for mode in modes}


def _serve_checkout(directory: Path) -> AbstractContextManager[harness.Server]:
    project = tomllib.loads((directory / "pyproject.toml").read_text("utf-8"))["project"]
    module, function = project["scripts"]["ssmamp"].split(":")
    return harness.run_server(
        *(sys.executable, "-c", f"from {module} import {function}; {function}()", "dashboard"),
        PYTHONPATH=os.pathsep.join([str(directory), str(directory / "widgets")]),
    )


def _format_label(iterations: int, mode: str) -> str:
    return f"slider to repaint, p50 (p95), T = {iterations}, {mode}"


def _format(drag: DragMetrics) -> str:
    return (
        f"{drag.latency_ms:.0f} ms ({drag.p95_latency_ms:.0f}), {drag.painted_fraction:.0%} of "
        f"stops, {drag.frames_per_second:.0f} frames a second"
    )


def main() -> None:
    with (
        harness.launch_chromium() as browser,
        harness.run_server(harness.SSMAMP_EXECUTABLE, "dashboard") as server,
    ):
        for row in iter_drag_rows(browser, server):
            print(row, flush=True)


if __name__ == "__main__":
    main()
