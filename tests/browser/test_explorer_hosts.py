"""Keyboard input in JupyterLab, touch input, small viewports, and browser history."""

import pytest
from playwright.sync_api import expect
from ssmamp_widgets.explorer import PRESETS

from tests.browser import explorer_page, harness


def assert_heatmap_visible_during_drag(page):
    explorer_page.drag_slider(page, "kappa", 0.3)
    expect(page.locator(".ssm-gamma .nsewdrag")).to_be_in_viewport(ratio=0.99)
    page.mouse.up()


def assert_only_modified_shortcuts_reach_jupyterlab(page):
    cell_count = page.locator(".jp-Cell").count()
    for target in (
        explorer_page.get_control(page, "delta"),
        explorer_page.get_control(page, "delta", "input[type=number]"),
        page.locator(".ssm-gamma .ssm-stage"),
    ):
        target.press("b")  # JupyterLab's shortcut that inserts a cell.
        with page.expect_response(
            lambda response: response.request.method == "PUT" and "/contents/" in response.url
        ):
            target.press("Control+s")
    assert page.locator(".jp-Cell").count() == cell_count


def test_jupyterlab_handles_input_fits_charts_and_binds_to_loopback(page, lab):
    harness.run_in_lab(page, lab)
    chart = page.locator(".ssm-mse[data-state=drawn]")
    expect(page.locator(".ssm-plot[data-state=drawn]:visible")).to_have_count(3)
    assert_heatmap_visible_during_drag(page)
    kappa = explorer_page.get_number(page, "kappa")
    assert kappa < 20
    explorer_page.wait_for_plot_data(page, explorer_page.compute_default_view(kappa))
    explorer_page.type_number(page, "kappa", 100)
    expect(chart).to_contain_text("κ = 100,")
    for _ in range(2):
        explorer_page.get_control(page, "delta").press("ArrowLeft")
    expect(chart).to_contain_text("δ = 0.48,")
    assert_only_modified_shortcuts_reach_jupyterlab(page)

    expect(chart).to_be_in_viewport(ratio=0.99)
    explorer_page.click_option(page, "view", "sweep")
    expect(page.locator(".ssm-sweep .xtitle")).to_be_in_viewport(ratio=0.99)
    explorer_page.click_option(page, "view", "curves")  # Cancels the sweep.
    tabs = explorer_page.get_control(page, "view", "label").all()
    assert len({tab.bounding_box()["y"] for tab in tabs}) == 1

    assert lab.get_ip_addresses() == {"127.0.0.1"}
    expect(page.get_by_text("Jupyter news")).to_have_count(0)


def test_small_viewport_shows_heatmap_during_drag(page, dashboard):
    page.set_viewport_size({"width": 1024, "height": 768})
    explorer_page.open_explorer(page, dashboard.url)
    assert_heatmap_visible_during_drag(page)
    explorer_page.get_control(page, "damping", ".ssm-ticks").get_by_text("NLE").click()
    expect(page.locator(".ssm-gamma")).to_contain_text("NLE damping")


_IS_FOCUS_UNCOVERED_JS = """() => {
  const { x, y, width, height } = document.activeElement.getBoundingClientRect();
  const top = document.elementFromPoint(x + width / 2, y + height / 2);
  return document.activeElement.contains(top) || !document.activeElement.closest(".ssm-content");
}"""


def test_play_stays_visible_and_focus_is_never_covered(page, dashboard):
    explorer_page.open_explorer(page, dashboard.url + "?view=iterations&n=128&iterations=12")
    play = page.get_by_role("button", name="Play")
    for width in 1024, 390:
        page.set_viewport_size({"width": width, "height": 740})
        page.locator(".ssm-errors").scroll_into_view_if_needed()
        expect(play).to_be_in_viewport(ratio=0.99)
        explorer_page.get_control(page, "view", ":checked").focus()
        focused_labels = []
        for _ in range(28):
            page.keyboard.press("Tab")
            focused_labels.append(page.evaluate("document.activeElement.textContent"))
            assert page.evaluate(_IS_FOCUS_UNCOVERED_JS), (width, focused_labels)
        assert "Play" in focused_labels[:5]


@pytest.fixture
def phone(browser):
    size = {"width": 390, "height": 844}
    with browser.new_context(viewport=size, has_touch=True, is_mobile=True) as context:
        yield (page := context.new_page())
        page.goto("about:blank")


def swipe(page, target, delta_x=0, delta_y=0):
    box, cdp_session = target.bounding_box(), page.context.new_cdp_session(page)
    x, y = box["x"] + 0.7 * box["width"], box["y"] + 0.5 * box["height"]
    for step in range(11):
        point = {"x": x + delta_x * step / 10, "y": y + delta_y * step / 10}
        event_type = "touchMove" if step else "touchStart"
        cdp_session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": [point]})
    cdp_session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_phone_opens_on_plot_and_vertical_swipe_scrolls(phone, dashboard):
    explorer_page.open_explorer(phone, dashboard.url)
    axes, delta = phone.locator(".ssm-mse .nsewdrag"), explorer_page.get_control(phone, "delta")
    expect(axes).to_be_in_viewport(ratio=0.99)
    expect(explorer_page.get_control(phone, "kappa")).to_be_in_viewport(ratio=0.99)

    delta.scroll_into_view_if_needed()
    swipe(phone, delta, delta_y=-40)
    assert (explorer_page.get_number(phone, "delta"), delta.input_value()) == (0.5, "0.5")
    delta.scroll_into_view_if_needed()
    swipe(phone, delta, delta_x=-60)
    harness.wait_until(lambda: explorer_page.get_number(phone, "delta") > 0.8, "the slider moves")

    top = axes.bounding_box()["y"]
    swipe(phone, axes, delta_y=-150)
    harness.wait_until(lambda: axes.bounding_box()["y"] < top - 100, "the page scrolls")
    expect(phone.get_by_text("Reset zoom").first).to_be_hidden()

    phone.locator("summary", has_text="Presets").click()
    controls = phone.locator(":is(button, select, summary, .ssm-options label):visible")
    assert controls.evaluate_all("all => all.every(x => x.getBoundingClientRect().right <= 390)")


_RECORD_SUMMARIES_JS = """window.summaries = new Set();
(function onFrame() {
  const note = document.querySelector(".ssm-view .ssm-note");
  if (note?.checkVisibility({ opacityProperty: true })) summaries.add(note.textContent);
  requestAnimationFrame(onFrame);
})();"""


def test_link_never_shows_default_results(page, dashboard):
    page.add_init_script(_RECORD_SUMMARIES_JS)
    page.goto(dashboard.url + "?snr_db=10&iterations=200&damping=both&length=3&n=64")
    expect(page.locator(".ssm-mse")).to_contain_text("SNR 10 dB")
    page.wait_for_function("[...summaries].some((text) => text.includes('In theory'))")
    assert "−36.4 dB" not in page.evaluate("[...summaries].join()")


def test_empty_zoom_resets_and_escape_and_copy_link_respond(page, dashboard):
    page.context.grant_permissions(["clipboard-write"])
    explorer_page.open_explorer(page, dashboard.url + "?n=256")
    chart = page.locator(".ssm-mse")
    chart.locator(".ssm-graph").evaluate(
        "graph => Plotly.relayout(graph, {'xaxis.range[0]': 20, 'yaxis.range[1]': -8})"
    )
    expect(chart.get_by_text("Reset zoom")).to_be_visible()
    explorer_page.type_number(page, "snr_db", 0)  # No curve falls below -8 dB.
    expect(chart.get_by_text("Reset zoom")).to_be_hidden()

    chart.get_by_text("Enlarge").click()
    expect(page.locator(".ssm-gamma")).to_be_hidden()
    explorer_page.get_control(page, "kappa").press("Escape")
    expect(page.locator(".ssm-gamma")).to_be_visible()

    explorer_page.click_menu_item(page, "Export", "Copy a link")
    expect(page.locator(".ssm-header [role=status]")).to_contain_text("link was copied")


def test_history_restores_presets_and_views_and_preset_resets_zoom(page, dashboard):
    explorer_page.open_explorer(page, dashboard.url)
    chart, header = page.locator(".ssm-mse"), page.locator(".ssm-header")
    explorer_page.type_number(page, "kappa", 7)
    expect(chart).to_contain_text("κ = 7,")
    explorer_page.zoom_plot(page, chart)
    chart.get_by_text("Enlarge").click()

    explorer_page.click_menu_item(page, "Presets", "AMP diverges")
    expect(page.locator(".ssm-gamma")).to_be_visible()
    expect(explorer_page.get_summary(page)).to_contain_text("only for IID matrices")
    expect(chart.get_by_text("Reset zoom")).to_be_hidden()
    explorer_page.type_number(page, "kappa", 3)
    expect(chart).to_contain_text("κ = 3,")
    expect(header).to_contain_text(PRESETS["AMP diverges"].description)

    explorer_page.click_option(page, "view", "transfer")
    page.wait_for_url("**view=transfer**")
    page.go_back()
    expect(chart).to_be_visible()
    expect(chart).to_contain_text("κ = 3,")
    page.go_back()
    expect(chart).to_contain_text("κ = 7,")
    expect(header).to_contain_text(PRESETS["Start"].description)
    page.go_forward()
    expect(chart).to_contain_text("κ = 3,")
