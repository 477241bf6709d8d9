"""The Sweep view in a browser."""

from pathlib import Path

from playwright.sync_api import expect

import ssmamp_core as ssm
from tests.browser import explorer_page


def test_sweep_updates_and_exports_pgfplots(page, dashboard):
    explorer_page.open_explorer(page, dashboard.url + "?n=256&iterations=8&compare=")
    explorer_page.click_option(page, "view", "sweep")
    explorer_page.type_number(page, "kappa", 3)
    scenario = ssm.Scenario(ssm.Geometric(3), 0.5, 30, ssm.BernoulliGaussian(0.1))
    snr_values = [2.5 * k for k in range(25)]
    result = ssm.sweep(scenario, ssm.MAMP(), "snr_db", snr_values, iterations=8, seeds=1, n=256)
    theory, runs = ssm.to_db([result.predicted.mse[0], result.measured.mse[0]])
    explorer_page.wait_for_plot_data(
        page, {"sweep": {"SS-BO-MAMP": theory, "SS-BO-MAMP, simulated": runs}}
    )

    for axis in "snr_db", "kappa":
        explorer_page.get_control(page, "sweep_axis", f"input[value={axis}]").press("ArrowRight")
    expect(page.locator(".ssm-sweep .xtitle")).to_contain_text("δ = M/N")
    with page.expect_download() as download:
        explorer_page.click_menu_item(page, "Export", "as pgfplots")
    assert download.value.suggested_filename == "ssmamp_sweep.tex"
    assert r"xlabel={Measurement ratio $\delta$ = M/N}" in Path(download.value.path()).read_text()
