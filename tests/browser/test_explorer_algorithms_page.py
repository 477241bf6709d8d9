"""SS-AMP and the replica predictions in a browser."""

from playwright.sync_api import expect

from tests.browser import explorer_page


def test_damping_slider_makes_amp_converge(page, dashboard):
    explorer_page.open_explorer(page, dashboard.url + "?kappa=100&n=1024&iterations=50&compare=")
    camp_checkbox = explorer_page.get_control(page, "compare", "input[value=camp]")
    expect(camp_checkbox).to_have_count(0)
    menu = explorer_page.get_control(page, "algorithm", "select")
    menu.focus()
    menu.select_option("amp")
    summary = explorer_page.get_summary(page)
    expect(summary).to_contain_text("The simulation diverges")
    expect(camp_checkbox).to_be_visible()
    expect(menu).to_be_focused()
    explorer_page.get_control(page, "damping").press("ArrowRight")
    expect(summary).to_contain_text("SS-AMP is within 0.2 dB of the optimum")


def test_transfer_legend_fits_on_phone(page, dashboard):
    page.set_viewport_size({"width": 390, "height": 844})
    query = "?view=transfer&matrix=iid&delta=0.17&snr_db=50&iterations=5"
    explorer_page.open_explorer(page, dashboard.url + query)
    legend = page.locator(".ssm-transfer .legend")
    expect(legend.locator(".traces")).to_have_count(8)
    box = legend.locator(".bg").bounding_box()
    for entry in legend.locator(".legendtext").all():
        entry_box = entry.bounding_box()
        assert entry_box["y"] + entry_box["height"] <= box["y"] + box["height"] + 1
        assert entry_box["x"] + entry_box["width"] <= 390
    expect(page.locator(".ssm-transfer .textpoint").first).to_contain_text("MSE -2.9 dB")
