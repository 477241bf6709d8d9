"""Slider drags and exports in Firefox."""

import csv
import runpy
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import ssmamp_core as ssm
from tests.browser import explorer_page

KAPPA_INPUT = "[data-field=kappa] input"
IS_CANVAS_PAINTED_JS = """() => {
  const canvas = document.querySelector(".ssm-mse canvas");
  return canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean);
}"""


def test_drag_and_every_export_work_in_firefox(firefox_tab, dashboard):
    tab = firefox_tab
    tab.goto(dashboard.url + "?n=1024&compare=")
    tab.wait_for_element(".ssm-view .ssm-note", "The simulation")
    tab.wait_for_element(".ssm-mse[data-state=drawn]")
    with tab.drag(f"{KAPPA_INPUT}[type=range]", 0.43, 0.25):
        tab.wait_for_element(".ssm-mse[data-state=painted]")
        assert tab.evaluate(IS_CANVAS_PAINTED_JS)
    kappa = tab.evaluate("box => document.querySelector(box).value", f"{KAPPA_INPUT}[type=number]")
    assert float(kappa) < 10
    scenario = ssm.Scenario(ssm.Geometric(float(kappa)), 0.5, 30, ssm.BernoulliGaussian(0.1))
    curve = ssm.predict(scenario, ssm.MAMP(), 30).mse_db
    explorer_page.wait_for_plot_data(tab, {"mse": {"SS-BO-MAMP": curve}})
    tab.wait_for_element(".ssm-view .ssm-note", "The simulation")

    def download_export(item, pattern):
        tab.click("summary", "Export")
        tab.click(".ssm-dropdown button", item)
        return tab.wait_for_download(pattern)

    with download_export("CSV", "*.csv").open(encoding="utf-8-sig") as file:
        column = [float(row["y"]) for row in csv.DictReader(file) if row["series"] == "SS-BO-MAMP"]
    assert column == pytest.approx(curve)
    assert np.load(download_export("NPZ", "*.npz"))["mse/SS-BO-MAMP/y"] == pytest.approx(curve)
    script = runpy.run_path(download_export("Python", "*.py"))
    assert script["curves"][0].predicted.mse_db == pytest.approx(curve)
    svg = ElementTree.parse(download_export("as SVG", "mean-squared-error*.svg"))
    assert f"κ = {kappa}" in "".join(svg.getroot().itertext())
    with Image.open(download_export("as PNG", "mean-squared-error*.png")) as image:
        assert image.width == 1920
        assert image.convert("L").getextrema()[0] < 100
    tab.goto(download_export("HTML", "*.html").as_uri())
    tab.wait_for_element(".js-plotly-plot .scatterlayer .js-line")
