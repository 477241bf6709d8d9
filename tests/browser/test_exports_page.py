"""Exports against the page: zoom, hidden curves, legends, long captions and playback."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser import explorer_page, harness

_GET_RANGES_JS = "({ _fullLayout: { xaxis, yaxis } }) => [...xaxis.range, ...yaxis.range]"
_GET_LEGEND_JS = """(root) => [...root.querySelectorAll(".legend .traces")]
  .filter((entry) => entry.style.opacity === "1").map((entry) => entry.textContent)"""
_GET_PIXELS_JS = """(plot) => {
  const { _fullLayout: { xaxis, yaxis }, data: [{ z }] } = plot.querySelector(".ssm-graph");
  const context = plot.querySelector("canvas").getContext("2d");
  const getPixel = (column, row) =>
    context.getImageData(xaxis._offset + xaxis.c2p(column), yaxis._offset + yaxis.c2p(row), 1, 1);
  return z.map((_, index) => [1, index + 1].map((row) => [...getPixel(index + 1, row).data]));
}"""


def download_export(page, directory, item, prefix="ssmamp"):
    with page.expect_download(lambda file: file.suggested_filename.startswith(prefix)) as download:
        explorer_page.click_menu_item(page, "Export", item)
    download.value.save_as(path := directory / download.value.suggested_filename)
    return path


def test_exports_have_the_pages_zoom_legend_and_full_caption(page, dashboard, tmp_path):
    explorer_page.open_explorer(page, f"{dashboard.url}?n=256&iterations=9&compare=oamp,amp")
    plot, graph = page.locator(".ssm-mse"), page.locator(".ssm-mse .ssm-graph")
    page.get_by_role("button", name="Pin curves").click()
    expect(plot).to_contain_text("pinned at these same settings")
    for name, value in {
        "kappa": 33,
        "snr_db": 21,
        "delta": 0.7,
        "sparsity": 0.2,
        "seed": 8,
    }.items():
        explorer_page.type_number(page, name, value)
    explorer_page.get_control(page, "prior", "select").select_option("sparse-complex")
    expect(plot).to_contain_text(re.compile("pinned at .*prior"))
    expect(explorer_page.get_summary(page)).not_to_contain_text(re.compile("Simulating|Computing"))
    plot.locator(".traces", has_text=re.compile("^OAMP$")).locator(".legendtoggle").click()
    harness.wait_until(lambda: "OAMP" not in graph.evaluate(_GET_LEGEND_JS), "OAMP is hidden")
    explorer_page.zoom_plot(page, plot)
    harness.wait_until(
        lambda: graph.evaluate("graph => graph._fullLayout.xaxis.dtick") == 1, "ticks are integers"
    )
    legend, ranges = graph.evaluate(_GET_LEGEND_JS), graph.evaluate(_GET_RANGES_JS)
    ticks = graph.locator(".xtick").all_text_contents()
    assert "AMP" in legend and ranges[1] - ranges[0] < 5

    tex = download_export(page, tmp_path, "as pgfplots").read_text().split(r"\end{axis}")[0]
    assert re.findall(r"addlegendentry\{\{(.*)\}\}", tex) == legend
    assert [*map(float, re.findall(r"[xy]m(?:in|ax)=([^,]+)", tex))] == pytest.approx(ranges)
    assert "% OAMP, simulated" not in tex and "% AMP, simulated" in tex

    svg_path = download_export(page, tmp_path, "as SVG", "mean-squared-error")
    page.goto(download_export(page, tmp_path, "HTML").as_uri())
    graph = page.locator(".js-plotly-plot").first
    assert graph.evaluate(_GET_LEGEND_JS) == legend
    assert graph.evaluate(_GET_RANGES_JS) == pytest.approx(ranges)
    assert graph.locator(".xtick").all_text_contents() == ticks
    heading = page.locator("figure > p").first.bounding_box()
    assert heading["y"] + heading["height"] <= graph.locator(".legend").bounding_box()["y"] + 1

    page.set_content(svg_path.read_text("utf-8"))  # A PNG is this SVG, rasterised.
    image = page.locator("svg").first
    assert image.evaluate(_GET_LEGEND_JS) == legend
    assert image.locator(".xtick").all_text_contents() == ticks
    heading, axes = (page.locator(part).bounding_box() for part in (".g-gtitle", ".gridlayer"))
    assert heading["x"] + heading["width"] <= image.bounding_box()["width"]
    assert heading["y"] + heading["height"] <= axes["y"]


def test_dragged_band_colours_are_painted_and_exported_html_plays(page, dashboard, tmp_path):
    query = "view=iterations&n=256&iterations=6&step=6&colours=bands"
    explorer_page.open_explorer(page, f"{dashboard.url}?{query}")
    plot = page.locator(".ssm-iterations-grid .ssm-gamma")
    explorer_page.drag_slider(page, "kappa", 0.25)
    expect(plot).to_have_attribute("data-state", "painted")
    first_row, diagonal = zip(*plot.evaluate(_GET_PIXELS_JS), strict=True)
    page.mouse.up()
    assert first_row == diagonal and len(set(map(tuple, diagonal))) == 6
    assert all(blue > red for red, _, blue, _ in diagonal)

    kappa = explorer_page.get_number(page, "kappa")
    expect(plot).to_contain_text(f"κ = {kappa:g},")
    page.goto(download_export(page, tmp_path, "HTML").as_uri())
    heatmap = page.locator(".js-plotly-plot").nth(1)
    count_cells = "graph => graph.data[0].z.flat().filter((z) => z !== null).length"
    page.get_by_label("Iteration").fill("2")
    expect(page.locator("#summary")).to_contain_text("After iteration 2,")
    assert heatmap.evaluate(count_cells) == 4
    page.get_by_role("button", name="Play").click()
    expect(page.locator("#summary")).to_contain_text("After iteration 6,")
    expect(page.get_by_role("button", name="Play")).to_be_visible()
    assert heatmap.evaluate(count_cells) == 36
