"""The lessons on the static site, and a custom notebook."""

import pytest
from playwright.sync_api import expect
from ssmamp_widgets.server import NOTEBOOK_DIRECTORY

from tests.browser import custom_notebooks, explorer_page, harness
from tests.widgets.coding_lessons import CODING_LESSONS

PHOTOGRAPH_LESSON = "07_photograph"
LESSONS = sorted(path.stem for path in NOTEBOOK_DIRECTORY.glob("[0-9]*.ipynb"))
GET_PLOT_DATA_JS = """panel => JSON.stringify([...panel.querySelectorAll(".ssm-graph")].map(
  (graph) => graph.data?.map((trace) => trace.z ?? trace.y ?? trace.r)))"""
# A caption lists a figure's settings, so a new one distinguishes an update from a late simulation.
COUNT_CAPTIONS_JS = """window.captions = 0;
window.Worker = class extends Worker {
  constructor(...values) {
    super(...values);
    this.addEventListener("message", ({ data }) => (captions += /"caption"/.test(data.text)));
  }
}"""


def assert_panel_updates(page, panel):
    panel.scroll_into_view_if_needed()
    expect(panel.locator(".ssm-plot[data-state=loading]")).to_have_count(0)
    before, captions = panel.evaluate(GET_PLOT_DATA_JS), page.evaluate("captions")
    control = panel.locator("input[type=range], input[type=radio]:checked").first
    if not control.count():  # A panel without controls only runs its simulations.
        return expect(panel.locator(".ssm-claims tr").first).to_be_visible()
    is_lowest = control.evaluate("input => input.value === input.min")
    control.press("ArrowRight" if is_lowest else "ArrowLeft")
    page.wait_for_function("count => captions > count", arg=captions)
    harness.wait_until(lambda: panel.evaluate(GET_PLOT_DATA_JS) != before, "the figure changes")
    if panel.locator(".ssm-claims").count():  # The paper's figures have the longest runs of all.
        expect(panel.locator(".ssm-note")).not_to_contain_text("…")
    expect(panel).not_to_contain_text("Nothing to show")


@pytest.mark.parametrize("lesson", sorted({*LESSONS} - {PHOTOGRAPH_LESSON, *CODING_LESSONS}))
def test_every_panel_renders_and_updates(page, site, lesson):
    page.add_init_script(COUNT_CAPTIONS_JS)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{site.url}{lesson}.html")
    page.locator("body[data-site=live]").wait_for()
    panels = page.locator(".ssm-panel").all()
    assert panels
    for panel in panels:
        assert_panel_updates(page, panel)
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_lesson_text_and_links_work_without_javascript(browser, site):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(f"{site.url}{LESSONS[0]}.html")
        assert "need JavaScript" in page.locator(".ssm-status").inner_text()
        expect(page.get_by_text("It only postpones the failure")).to_be_hidden()
        for lesson in LESSONS:
            assert page.url == f"{site.url}{lesson}.html"
            assert page.locator(".katex").count()
            assert "$" not in page.locator("main").inner_text()
            notices = page.locator(".ssm-missing-package", has_text="ssmamp dashboard")
            assert notices.count() == (lesson == PHOTOGRAPH_LESSON)
            for link in page.locator("a:not([href^=http])").all():
                assert context.request.get(site.url + link.get_attribute("href")).ok
            if lesson != LESSONS[-1]:
                page.goto(site.url + page.get_by_role("link", name="→").get_attribute("href"))


def test_licences_cover_shipped_packages(page, site):
    text = page.request.get(site.url + "licences.txt").text()
    expected_texts = (
        "Mozilla Public License",
        "PYTHON SOFTWARE",
        "NumPy Developers",
        "Plotly",
        "Khan",
        "ssmamp",
    )
    assert [expected for expected in expected_texts if expected not in text] == []
    assert "None" not in text.splitlines()


def test_custom_notebook_has_menu_entry_live_text_and_error_reports(page, site):
    page.add_init_script(COUNT_CAPTIONS_JS)
    page.goto(site.url)
    links = page.locator(".ssm-dropdown a")
    expect(links).to_have_count(len(LESSONS) + 2)
    assert links.last.text_content() == custom_notebooks.NOTES_TITLE
    url = site.url + links.last.get_attribute("href")
    page.goto("about:blank")
    resume_loading = harness.pause_python_download(page)
    page.goto(url)
    expect(page).to_have_title(custom_notebooks.NOTES_TITLE)
    expect(page.locator(".ssm-output pre").first).to_have_text("</script> stays text")
    expect(page.locator(".polarlayer .scatterlayer .trace")).to_have_count(1)
    assert page.get_by_text("lesson 1").get_attribute("href") == "01_why_amp_fails.html"
    assert not page.evaluate("performance.getEntries().some(({ name }) => /editor/.test(name))")

    # The slider and its panel are in different cells.
    random_cell, shared_cell = (page.locator(f"[data-cell='{index}']") for index in (2, 4))
    explorer_page.type_number(page, "slope", 4)
    expect(shared_cell.locator(".ssm-plot")).to_have_css("opacity", "0.25")
    expect(random_cell.locator(".ssm-plot")).to_have_css("opacity", "1")
    resume_loading()
    page.locator("body[data-site=live]").wait_for()
    expect(shared_cell.locator("pre")).to_have_text("The slope is 4.")
    expect(shared_cell.locator(".ssm-plot")).to_have_css("opacity", "1")
    printed_heights = random_cell.locator("> :last-child pre").inner_text().split()
    page.wait_for_function(
        "([graph, text]) => graph._fullData[0].y.join() === text",
        arg=[random_cell.locator(".ssm-graph").element_handle(), ",".join(printed_heights)],
    )
    assert_panel_updates(page, page.locator(".ssm-panel").first)

    page.get_by_role("button", name="Fail").click()
    expect(page.locator(".ssm-status")).to_contain_text("ZeroDivisionError")
    assert "Traceback" in page.error_log.errors.pop()
