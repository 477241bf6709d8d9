"""The lessons' layout at a phone's width."""

import pytest
from playwright.sync_api import expect
from ssmamp_widgets.server import NOTEBOOK_DIRECTORY

PHONE_VIEWPORT = {"width": 390, "height": 800}
GET_CLIPPED_TEXTS_JS = """blocks => blocks.filter(
  (block) => block.scrollWidth > block.clientWidth + 2).map((block) => block.textContent)"""


def test_formulas_and_tables_fit(browser, site):
    clipped = {}
    with browser.new_context(java_script_enabled=False, viewport=PHONE_VIEWPORT) as context:
        page = context.new_page()
        for path in NOTEBOOK_DIRECTORY.glob("[0-9]*.ipynb"):
            page.goto(f"{site.url}{path.stem}.html")
            blocks = page.locator(".jp-RenderedMarkdown :is(.katex-display, table)")
            clipped[path.stem] = blocks.evaluate_all(GET_CLIPPED_TEXTS_JS)
    assert {lesson: texts for lesson, texts in clipped.items() if texts} == {}


@pytest.mark.parametrize("lesson", ["02_l_banded_matrices", "04_sufficient_statistics"])
def test_each_plot_is_on_screen_with_its_controls_and_summary(page, site, lesson):
    page.set_viewport_size(PHONE_VIEWPORT)
    page.goto(f"{site.url}{lesson}.html")
    panel = page.locator(".ssm-panel").first
    expect(panel.locator(".ssm-plot[data-state=drawn]").first).to_be_visible()
    for plot in panel.locator(".ssm-plot").all():
        plot.evaluate("plot => plot.scrollIntoView({ block: 'center' })")
        for part in panel.locator(".ssm-controls"), plot, panel.locator(".ssm-note"):
            expect(part).to_be_in_viewport(ratio=0.99, timeout=5000)


def test_claims_use_the_full_width(page, site):
    page.set_viewport_size(PHONE_VIEWPORT)
    page.goto(f"{site.url}06_the_papers_figures.html")
    for cell in page.locator(".ssm-claims td").first, page.locator(".ssm-claims td").nth(1):
        assert cell.bounding_box()["width"] > 280
