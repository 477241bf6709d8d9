"""The static site, compared with `ssmamp dashboard` with a preheated kernel."""

import gzip
import re
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from playwright.sync_api import Browser
from ssmamp_widgets.site.build import build_site

from benchmarks import browser_driver
from benchmarks.browser_driver import EXPLORER, REPEATS
from benchmarks.report import Row
from tests.browser import harness


def iter_rows() -> Iterator[Row]:
    with TemporaryDirectory() as root:
        build_site(directory := Path(root, "course", "amp"), on_progress=lambda message: None)
        yield from measure_site(directory)


def measure_site(directory: Path) -> Iterator[Row]:
    with (
        harness.launch_chromium() as browser,
        harness.serve_site(directory) as site,
        harness.run_server(harness.SSMAMP_EXECUTABLE, "dashboard") as dashboard,
    ):
        yield from _measure_downloads(browser, site, directory)

        def measure_interleaved(measure):
            """Return the medians of `measure` for the site and the dashboard, run alternately."""
            pairs = [[measure(server) for server in (site, dashboard)] for _ in range(REPEATS)]
            return map(median, zip(*pairs, strict=True))

        site_median, dashboard_median = measure_interleaved(
            lambda server: _measure_first_figure_s(browser, server)
        )
        target = f"a third of the dashboard's {dashboard_median:.2f} s"
        yield Row(
            "page request to the first picture",
            f"{site_median:.2f} s",
            target,
            site_median <= dashboard_median / 3,
        )

        site_median, dashboard_median = measure_interleaved(
            lambda server: browser_driver.measure_load_time_s(browser, server, EXPLORER)
        )
        label = "page request to a plot that responds"
        target = f"twice its {dashboard_median:.1f} s"
        yield Row(label, f"{site_median:.1f} s", target, site_median <= 2 * dashboard_median)

        site_median, dashboard_median = measure_interleaved(
            lambda server: browser_driver.measure_drag(browser, server, EXPLORER).frames_per_second
        )
        label, target = "frames a second while dragging κ", f"half of its {dashboard_median:.0f}"
        yield Row(label, f"{site_median:.0f}", target, site_median >= dashboard_median / 2)

        latency_ms = browser_driver.measure_cancel_latency_ms(browser, site)
        yield Row(
            browser_driver.CANCEL_LATENCY_LABEL,
            f"{latency_ms:.0f} ms",
            "1,000 ms",
            latency_ms <= 1000,
        )


def _measure_first_figure_s(browser: Browser, server: harness.Server) -> float:
    browser_driver.wait_until_idle(server)
    with harness.open_fresh_tab(browser) as page:
        page.goto(server.url, wait_until="commit")
        timestamp = page.wait_for_function(
            f"Number.isFinite({EXPLORER.plotted_value_js}) && performance.now()"
        )
        seconds = timestamp.json_value() / 1000
    browser_driver.wait_until_idle(server)
    return seconds


def _measure_downloads(browser: Browser, site: harness.Server, directory: Path) -> Iterator[Row]:
    def get_downloaded_mb() -> float:
        """Return the gzipped size in MB of all files requested from `site` so far."""
        names = set(re.findall(rf"GET /{site.prefix}(\S*)", site.read_log()))
        files = [directory / (name or "index.html") for name in names]
        return sum(len(gzip.compress(file.read_bytes(), 6)) for file in files) / 1e6

    with harness.open_fresh_tab(browser) as page:
        page.route("**/kernel.js", lambda route: route.abort())
        page.goto(site.url)
        page.wait_for_function(f"Number.isFinite({EXPLORER.plotted_value_js})")
    size_mb = get_downloaded_mb()
    yield Row("download for the first picture, with gzip", f"{size_mb:.2f} MB", "2 MB", size_mb < 2)
    browser_driver.measure_load_time_s(browser, site, EXPLORER)
    size_mb = get_downloaded_mb()
    yield Row(
        "download for the live explorer, with gzip", f"{size_mb:.1f} MB", "12 MB", size_mb <= 12
    )
