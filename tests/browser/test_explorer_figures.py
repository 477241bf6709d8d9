"""L-band highlighting, enlarged plots, and the labels of exported images."""

from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import expect

import ssmamp_core as ssm
from tests.browser import explorer_page, harness

_GET_HIGHLIGHTED_ROWS_JS = """(plot) => {
  const { xaxis, yaxis } = plot.querySelector(".ssm-graph")._fullLayout;
  const context = plot.querySelector("canvas").getContext("2d");
  const left = xaxis._offset + xaxis.c2p(3);
  const isPainted = (row) =>
    context.getImageData(left, yaxis._offset + yaxis.c2p(row), 1, 1).data[3];
  return Array.from({ length: 28 }, (_, index) => index + 1.5).filter(isPainted);
}"""

_DELETE_AXIS_FIELD_JS = """(graph, field) => {
  const hide = () => delete graph._fullLayout.xaxis[field];
  hide();
  graph.on("plotly_react", () => setTimeout(hide));
}"""


def predict_mamp(kappa):
    scenario = ssm.Scenario(ssm.Geometric(kappa), 0.5, 30, ssm.BernoulliGaussian(0.1))
    return ssm.predict(scenario, ssm.MAMP(), 30)


def test_band_hover_highlights_all_heatmaps_and_enlarged_plot_updates(page, dashboard):
    explorer_page.open_explorer(page, dashboard.url + "?view=damping&damping_colours=db")
    explorer_page.wait_for_plot_data(
        page, {"after": {"predicted": ssm.to_db(predict_mamp(20).cov_gamma)}}
    )
    undamped_plot, note = page.locator(".ssm-before"), page.locator(".ssm-band-note")
    cells = undamped_plot.locator(".nsewdrag")
    side_length = cells.bounding_box()["width"]
    assert side_length > 300
    cells.hover(position={"x": side_length * 11.5 / 30, "y": side_length * 4 / 30})
    expect(note).to_contain_text(
        f"output 12 = {predict_mamp(20).weights_gamma[11, 11]:.2f} × output 12"
    )
    for plot in page.locator(".ssm-damping-grid > *").all():
        assert plot.evaluate(_GET_HIGHLIGHTED_ROWS_JS) == [11.5, 12.5]
    undamped_plot.locator(".ssm-stage").press("ArrowDown")
    expect(note).to_contain_text("output 13 =")

    undamped_plot.get_by_role("button", name="Enlarge").click()
    expect(page.locator(".ssm-after")).to_be_hidden()
    harness.wait_until(lambda: cells.bounding_box()["width"] > 1.2 * side_length, "the plot grows")
    explorer_page.drag_slider(page, "kappa", 0.25)
    expect(undamped_plot).to_have_attribute("data-state", "painted")
    page.mouse.up()
    undamped = predict_mamp(explorer_page.get_number(page, "kappa")).undamped_cov_gamma
    explorer_page.wait_for_plot_data(page, {"before": {"predicted": ssm.to_db(np.abs(undamped))}})
    undamped_plot.get_by_role("button", name="Shrink").click()
    expect(page.locator(".ssm-after")).to_be_visible()


def test_export_waits_for_figures_and_labels_pinned_curves(page, dashboard):
    comparisons = "oamp,bo-mamp,undamped,krylov,amp,swapped"
    explorer_page.open_explorer(page, f"{dashboard.url}?n=1024&iterations=8&compare={comparisons}")
    page.get_by_role("button", name="Pin curves").click()
    expect(page.locator(".ssm-mse")).to_contain_text("pinned at these same settings")
    explorer_page.get_control(page, "n").press("End")
    explorer_page.type_number(page, "sparsity", 0.2)
    # ipywidgets throttles updates until the last is acknowledged, so a click could arrive first.
    page.wait_for_function("document.querySelector('.ssm-mse').textContent.includes('now 0.2')")
    with page.expect_download(lambda file: file.suggested_filename.startswith("mean")) as download:
        explorer_page.click_menu_item(page, "Export", "as SVG")
    svg = ElementTree.parse(download.value.path())
    text = " ".join(svg.getroot().itertext())
    assert "pinned at μ = 0.1 (now 0.2), N = 1024 (now 65536)" in text
    assert "prior: Sparse Gaussian" in text
    runs = svg.iterfind(".//{*}g[@class='scatterlayer mlayer']//{*}g[@class='points']")
    assert sum(len(points) > 1 for points in runs) == 14


def test_stale_figure_cannot_be_exported(page, dashboard):
    explorer_page.open_explorer(page, dashboard.url + "?view=iterations&n=65536&iterations=2")
    explorer_page.get_control(page, "iterations").press("End")
    expect(explorer_page.get_summary(page)).to_contain_text("lower N or T")
    expect(page.get_by_role("button", name="SVG", exact=True).first).to_be_disabled()
    explorer_page.click_menu_item(page, "Export", "as PNG")
    expect(page.locator(".ssm-header")).to_contain_text("Nothing was saved")


@pytest.mark.parametrize("field", ["c2p", "_offset"])
def test_drag_falls_back_to_plotly_if_private_field_is_missing(page, dashboard, field):
    explorer_page.open_explorer(page, dashboard.url + "?n=64&compare=")
    expect(explorer_page.get_summary(page)).to_contain_text("The simulation")
    explorer_page.wait_for_plot_data(page, {"mse": {"SS-BO-MAMP": predict_mamp(20).mse_db}})
    page.locator(".ssm-mse .ssm-graph").evaluate(_DELETE_AXIS_FIELD_JS, field)
    explorer_page.drag_slider(page, "kappa", 0.25)
    explorer_page.wait_for_plot_data(
        page, {"mse": {"SS-BO-MAMP": predict_mamp(explorer_page.get_number(page, "kappa")).mse_db}}
    )
