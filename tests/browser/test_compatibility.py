"""The dashboard under simulated platform differences: Windows' MIME types and Safari 16."""

import sys

from playwright.sync_api import expect

from tests.browser import harness

RUN_WITH_WRONG_MIME_TYPES = f"""
import mimetypes, runpy
for extension in ".js", ".css":
    mimetypes.add_type("text/plain", extension)
runpy.run_path({harness.SSMAMP_EXECUTABLE!r}, run_name="__main__")
"""
REMOVE_RECENT_APIS = """
delete Element.prototype.checkVisibility;
delete globalThis.OffscreenCanvas;
delete Object.getPrototypeOf(Uint32Array.prototype).toReversed;
"""
DRAWN_PLOTS = ".ssm-plot[data-state=drawn]:visible"


def test_dashboard_overrides_system_mime_types(page):
    with harness.run_server(sys.executable, "-c", RUN_WITH_WRONG_MIME_TYPES, "dashboard") as server:
        response = page.request.get(server.url + "plotly.min.js")
        assert response.headers["content-type"].startswith("text/javascript")
        page.goto(server.url)
        expect(page.locator(DRAWN_PLOTS)).to_have_count(3)
        page.goto("about:blank")


def test_explorer_works_without_recent_browser_apis(page, dashboard):
    page.add_init_script(REMOVE_RECENT_APIS)
    page.goto(dashboard.url)
    expect(page.locator(DRAWN_PLOTS)).to_have_count(3)

    # The heatmaps are painted on the canvas while a slider is held.
    slider = page.locator("[data-field=kappa] input[type=range]")
    slider.dispatch_event("pointerdown")
    slider.press("PageDown")
    expect(page.locator(".ssm-gamma:visible")).to_have_attribute("data-state", "painted")
    slider.dispatch_event("pointerup")

    page.locator("summary", has_text="Export").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Figures as SVG").click()
    assert download.value.suggested_filename.endswith(".svg")

    page.get_by_label("Step by step").click()
    step_input = page.locator("[data-field=step] input[type=number]:visible")
    initial_step = step_input.input_value()
    page.get_by_role("button", name="Play").click()
    expect(step_input).not_to_have_value(initial_step)
