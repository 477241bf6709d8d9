"""Drive a page with real mouse events, and measure its rendering latency."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import psutil
from playwright.sync_api import Browser, Page

from tests.browser import harness

REPEATS = 3
DRAG_DURATION_S = 3
SLOW_QUERY = "?prior=64qam&damping=both&compare=bo-mamp,undamped,krylov,swapped"
PREFETCHER_JS = "document.querySelector('.ssm-prefetcher')?.prefetcher"
CANCEL_LATENCY_LABEL = "slider to a new picture during a slow setting (64-QAM, T = 300)"


@dataclass(frozen=True)
class PageSelectors:
    """CSS selectors of a slider, and JavaScript expressions for its value and the plotted one."""

    slider: str
    handle: str
    slider_value_js: str
    plotted_value_js: str


EXPLORER = PageSelectors(
    slider="[data-field=kappa] input[type=range]",
    handle="[data-field=kappa] input[type=range]",
    slider_value_js="document.querySelector('[data-field=kappa] input[type=number]')"
    "?.valueAsNumber",
    # The curves are sent after both heatmaps, and their title changes in the frame that draws them.
    plotted_value_js="+document.querySelector('.ssm-mse:not([data-state=loading]) .ssm-title')"
    "?.textContent.match(/κ = ([\\d.]+)/)?.[1]",
)

_PROBE_JS = """() => {
  const probe = (window.probe = { moved: {}, painted: {} });
  addEventListener("pointermove", (event) => (probe.lastMove = event.timeStamp), true);
  addEventListener("pointerup", (event) => (probe.released = event.timeStamp), true);
  const initialValue = SLIDER_VALUE;
  const afterPaint = new MessageChannel();
  afterPaint.port1.onmessage = () => {
    probe.painted[PLOTTED_VALUE] ??= performance.now();
    const summary = document.querySelector(".ssm-view .ssm-note")?.textContent;
    const isCurrent = PLOTTED_VALUE === SLIDER_VALUE;
    if (probe.released && isCurrent && summary?.includes("The simulation")) {
      probe.simulated ??= performance.now();
    }
  };
  (function onFrame() {
    if (SLIDER_VALUE !== initialValue) probe.moved[SLIDER_VALUE] ??= probe.lastMove;
    afterPaint.port2.postMessage(null);
    if (!probe.isStopped) requestAnimationFrame(onFrame);
  })();
}"""


@dataclass(frozen=True)
class DragMetrics:
    latency_ms: float
    p95_latency_ms: float
    frames_per_second: float
    painted_fraction: float
    simulation_ms: float


@contextmanager
def open_idle_page(
    browser: Browser, server: harness.Server, selectors: PageSelectors, query: str = ""
) -> Iterator[Page]:
    """Open a page, update its plot once, and wait until `server` is idle again."""
    wait_until_idle(server)
    with harness.open_fresh_tab(browser) as page:
        _load_page(page, server.url + query, selectors)
        wait_until_idle(server)
        yield page


def _load_page(page: Page, url: str, selectors: PageSelectors) -> None:
    # Plain voila loads icons from a CDN. Block the request, which is not part of the measurement.
    cdp_session = page.context.new_cdp_session(page)
    cdp_session.send("Network.enable")
    cdp_session.send("Network.setBlockedURLs", {"urls": ["https://*"]})
    page.goto(url, wait_until="commit")
    # Both hosts hide their first figure until they have parsed the URL's settings.
    handle = f"document.querySelector({selectors.handle!r})"
    is_visible = f"{handle}?.checkVisibility({{ visibilityProperty: true, opacityProperty: true }})"
    page.wait_for_function(f"Number.isFinite({selectors.plotted_value_js}) && {is_visible}")
    page.locator(selectors.handle).press("ArrowRight")
    page.wait_for_function(f"{selectors.plotted_value_js} === {selectors.slider_value_js}")


def measure_load_time_s(
    browser: Browser, server: harness.Server, selectors: PageSelectors, query: str = ""
) -> float:
    wait_until_idle(server)
    with harness.open_fresh_tab(browser) as page:
        start = time.perf_counter()
        _load_page(page, server.url + query, selectors)
        return time.perf_counter() - start


def measure_drag(browser: Browser, server: harness.Server, selectors: PageSelectors) -> DragMetrics:
    """Measure a drag on a new page, with no prefetched frame."""
    with open_idle_page(browser, server, selectors) as page:
        page.evaluate(f"document.activeElement.blur(), {PREFETCHER_JS}?.invalidate()")
        return sweep_slider(page, selectors)


def sweep_slider(page: Page, selectors: PageSelectors) -> DragMetrics:
    """Drag once from left to right, so that no value repeats."""
    track = page.locator(selectors.slider).bounding_box()
    assert track
    centre_y = track["y"] + track["height"] / 2
    script = _PROBE_JS.replace("PLOTTED_VALUE", selectors.plotted_value_js)
    page.evaluate(script.replace("SLIDER_VALUE", selectors.slider_value_js))
    page.mouse.move(track["x"] + 2, centre_y)
    page.mouse.down()
    start = time.perf_counter()
    while (fraction := (time.perf_counter() - start) / DRAG_DURATION_S) < 1:
        page.mouse.move(track["x"] + 2 + 0.95 * fraction * track["width"], centre_y)
    page.mouse.up()
    page.wait_for_function("probe.simulated" if selectors is EXPLORER else "probe.released")
    probe = page.evaluate("(probe.isStopped = true), probe")
    moved, painted = probe["moved"], probe["painted"]
    shown = [value for value in painted if moved.get(value) and painted[value] <= probe["released"]]
    latencies = [painted[value] - moved[value] for value in shown]
    p50, p95 = np.percentile(latencies or [np.inf], [50, 95])
    simulation_ms = probe.get("simulated", np.nan) - probe["released"]
    return DragMetrics(
        p50, p95, len(shown) / DRAG_DURATION_S, len(shown) / len(moved), simulation_ms
    )


def measure_cancel_latency_ms(browser: Browser, server: harness.Server) -> float:
    with open_idle_page(browser, server, EXPLORER, SLOW_QUERY) as page:
        iterations = page.locator("[data-field=iterations] input[type=range]")
        iterations.press("End")
        page.get_by_text("Computing for these settings").wait_for()
        start = time.perf_counter()
        iterations.press("Home")
        page.wait_for_function("document.querySelector('.ssm-graph').layout.xaxis.range[1] < 3")
        return 1000 * (time.perf_counter() - start)


def compute_median_metrics(drags: list[DragMetrics]) -> DragMetrics:
    return DragMetrics(*np.median([list(vars(drag).values()) for drag in drags], axis=0).tolist())


def wait_until_idle(server: harness.Server) -> None:
    """Wait until `server` uses no CPU, so that kernel preheating is not part of a measurement."""

    def get_cpu_seconds() -> float:
        try:
            return sum(
                sum(process.cpu_times()[:2]) for process in [server.process, *server.get_kernels()]
            )
        except psutil.NoSuchProcess:
            return np.nan

    def is_idle() -> bool:
        before = get_cpu_seconds()
        time.sleep(1)
        return abs(get_cpu_seconds() - before) < 0.03

    harness.wait_until(is_idle, "the server is idle")
