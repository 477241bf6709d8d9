"""Every view, preset and export format, and share links."""

import csv
import runpy
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import expect
from ssmamp_widgets.explorer import PRESETS
from ssmamp_widgets.explorer.results import Results

import ssmamp_core as ssm
from tests.browser import explorer_page, harness

SCENARIO = ssm.Scenario(ssm.Geometric(20), 0.5, 30, ssm.BernoulliGaussian(0.1))


def test_every_preset_loads_with_its_description(page, dashboard):
    explorer_page.open_explorer(page, dashboard.url)
    for name, preset in reversed(PRESETS.items()):
        explorer_page.click_menu_item(page, "Presets", name)
        expect(page.locator(".ssm-header")).to_contain_text(preset.description)
        settings = preset.settings
        if settings.view != "curves":
            explorer_page.click_option(page, "view", "curves")
        *_, (algorithm, style) = (
            pair
            for pair in zip(settings.algorithms, Results(settings).build_styles(), strict=True)
            if not pair[0].why_unpredictable(settings.scenario)
        )
        theory = ssm.predict(settings.scenario, algorithm, settings.iterations)
        explorer_page.wait_for_plot_data(page, {"mse": {style.name: theory.mse_db}})
        assert explorer_page.get_number(page, "kappa") == settings.kappa


def test_every_view_opens_and_updates(page, dashboard):
    page.goto(dashboard.url + "?n=2048&view=transfer&damping_colours=db")
    expect(page.locator(".ssm-transfer[data-state=drawn]")).to_be_visible()
    views = "damping", "iterations", "transfer", "phase", "seeds", "curves"
    for kappa, view in enumerate(views, start=3):
        explorer_page.click_option(page, "view", view)
        expect(page.locator(f".ssm-{view}-grid")).to_be_visible()
        before = explorer_page.wait_for_plots_to_change(page, {})
        explorer_page.type_number(page, "kappa", kappa)
        explorer_page.wait_for_plots_to_change(page, before)

    page.get_by_role("button", name="Pin curves").click()
    pinned = explorer_page.get_plot_data(page)["mse"]["OAMP"]
    explorer_page.type_number(page, "kappa", 20)
    theory = ssm.predict(SCENARIO, ssm.MAMP(), 30)
    explorer_page.wait_for_plot_data(
        page, {"mse": {"OAMP, pinned": pinned, "SS-BO-MAMP": theory.mse_db}}
    )

    explorer_page.click_option(page, "view", "iterations")
    run = ssm.simulate(SCENARIO, ssm.MAMP(), 2048, 30, keep_vectors=True)
    page.get_by_role("button", name="Step forward").click()
    step = {"weights": {"linear step": theory.weights_gamma[12, :13]}}
    explorer_page.wait_for_plot_data(
        page, step | {"estimate": {"estimate": run.estimates[12, :80]}}
    )
    explorer_page.type_number(page, "step", 27)
    page.get_by_role("button", name="Play").click()
    explorer_page.wait_for_plot_data(page, {"gamma": {"predicted": ssm.to_db(theory.cov_gamma)}})

    explorer_page.click_option(page, "view", "seeds")
    explorer_page.click_option(page, "seeds", 200)
    page.get_by_role("button", name="Run").click()
    expect(explorer_page.get_summary(page)).to_contain_text("Running: ")
    page.get_by_role("button", name="Cancel").click()
    expect(explorer_page.get_summary(page)).to_contain_text("Stopped after")
    seed_count = int(explorer_page.get_summary(page).text_content().split()[2])
    ensemble = ssm.monte_carlo(
        SCENARIO, ssm.OAMP(), seed_count, n=2048, iterations=30, progress=False
    )
    explorer_page.wait_for_plot_data(page, {"mse": {"OAMP, median": ssm.to_db(ensemble.median)}})

    explorer_page.click_option(page, "view", "phase")
    row_count_js = "document.querySelector('.ssm-phase .ssm-graph')?.data?.[0].z?.length"
    page.wait_for_function(f"{row_count_js} === 60")
    cells = page.locator(".ssm-phase .nsewdrag").bounding_box()
    page.mouse.move(cells["x"] + cells["width"] / 2, cells["y"] + cells["height"] / 4, steps=2)
    expect(page.locator(".hovertext")).to_be_visible()
    page.mouse.down()
    page.mouse.up()
    expect(explorer_page.get_summary(page)).not_to_contain_text("δ = 0.5,")
    harness.wait_until(lambda: explorer_page.get_number(page, "delta") != 0.5, "the slider moves")
    assert explorer_page.get_number(page, "delta") == pytest.approx(1.025, abs=0.03)
    assert explorer_page.get_number(page, "sparsity") == pytest.approx(10**-0.5, rel=0.06)

    explorer_page.click_option(page, "view", "data")
    expect(page.locator(".ssm-own-data")).to_be_visible()


def test_link_round_trips_and_invalid_value_is_escaped(page, dashboard):
    explorer_page.open_explorer(page, dashboard.url + "?v=1&kappa=<img src=x>&seed=7&n=1024")
    expect(page.locator(".ssm-header .ssm-warning")).to_contain_text("not '<img src=x>'")
    assert (explorer_page.get_number(page, "kappa"), explorer_page.get_number(page, "seed")) == (
        20,
        7,
    )

    explorer_page.get_control(page, "prior", "select").select_option("qpsk")
    explorer_page.get_control(page, "delta").press("End")
    explorer_page.get_control(page, "snr_db").press("Home")
    explorer_page.click_option(page, "compare", "krylov")
    explorer_page.click_option(page, "covariances", "measured")
    run = ssm.simulate(ssm.Scenario(ssm.Geometric(20), 2, -10, ssm.QPSK()), ssm.MAMP(), 1024, 30, 7)
    expected = {"phi": {"measured": ssm.to_db(np.abs(run.cov_phi))}}
    explorer_page.wait_for_plot_data(page, expected)
    page.wait_for_url("**covariances=measured**")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    explorer_page.click_menu_item(page, "Export", "Copy a link")
    assert page.evaluate("navigator.clipboard.readText()") == page.url

    page.get_by_role("button", name="Dark").click()
    page.reload()
    explorer_page.wait_for_plot_data(page, expected)
    expect(explorer_page.get_control(page, "compare", "input[value=krylov]")).to_be_checked()
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 17, 17)")
    expect(page.locator(".xtick text").first).to_have_css("fill", "rgb(230, 233, 238)")


def test_every_export_contains_the_plotted_data(page, dashboard, tmp_path):
    explorer_page.open_explorer(page, dashboard.url + "?n=1024&compare=")
    expect(explorer_page.get_summary(page)).to_contain_text("The simulation")
    curve = ssm.predict(SCENARIO, ssm.MAMP(), 30).mse_db
    explorer_page.wait_for_plot_data(page, {"mse": {"SS-BO-MAMP": curve}})

    def download_export(item, prefix):
        with page.expect_download(
            lambda file: file.suggested_filename.startswith(prefix)
        ) as download:
            explorer_page.click_menu_item(page, "Export", item)
        path = tmp_path / download.value.suggested_filename
        download.value.save_as(path)
        return path

    with download_export("CSV", "ssmamp").open(encoding="utf-8-sig") as file:
        column = [float(row["y"]) for row in csv.DictReader(file) if row["series"] == "SS-BO-MAMP"]
    assert column == pytest.approx(curve)
    assert np.load(download_export("NPZ", "ssmamp"))["mse/SS-BO-MAMP/y"] == pytest.approx(curve)
    script = runpy.run_path(download_export("Python", "ssmamp"))
    assert script["curves"][0].predicted.mse_db == pytest.approx(curve)

    svg = ElementTree.parse(download_export("as SVG", "mean-squared-error"))
    assert "κ = 20" in "".join(svg.getroot().itertext())
    *_, line = svg.iterfind(".//{*}g[@class='scatterlayer mlayer']//{*}path[@class='js-line']")
    x, y = np.array([point.split(",") for point in line.get("d")[1:].split("L")], float).T
    on_curve = np.interp(x, np.linspace(x[0], x[-1], 30), curve)
    assert np.corrcoef(y, on_curve)[0, 1] < -0.99999  # Pixel y is an affine function of dB.

    png_path, html_path = (
        download_export("as PNG", "mean-squared-error"),
        download_export("HTML", "ssmamp"),
    )
    page.goto(png_path.as_uri())
    assert page.locator("img").evaluate("image => image.naturalWidth") == 1920
    page.context.set_offline(True)
    page.goto(html_path.as_uri())
    expect(page.locator(".js-plotly-plot")).to_have_count(3)
    values = "[...document.querySelectorAll('.js-plotly-plot')[0]._fullData[1].y]"
    assert page.evaluate(values) == pytest.approx(curve)


def test_layout_fits_laptop_scrolls_on_tablet_and_supports_keyboard(page, dashboard):
    explorer_page.open_explorer(page, dashboard.url)
    for element in page.locator(".ssm-plot, .ssm-field:visible, summary").all():
        expect(element).to_be_in_viewport(ratio=1)

    def tab_to(control):
        for _ in range(80):
            page.keyboard.press("Tab")
            if control.evaluate("control => control === document.activeElement"):
                return
        pytest.fail(f"the Tab key never reaches {control}")

    tab_to(page.locator("summary", has_text="Presets"))
    page.keyboard.press("Enter")
    tab_to(page.get_by_role("button", name="Figure 6"))
    page.keyboard.press("Enter")
    expect(page.locator(".ssm-mse")).to_contain_text("κ = 10,")
    tab_to(explorer_page.get_control(page, "delta"))
    page.keyboard.press("ArrowRight")
    expect(page.locator(".ssm-mse")).to_contain_text("δ = 0.51,")

    page.set_viewport_size({"width": 768, "height": 640})
    page.mouse.move(400, 300)
    expect(page.locator(".ssm-phi")).not_to_be_in_viewport(ratio=1)
    page.mouse.wheel(0, 2000)
    expect(page.locator(".ssm-phi")).to_be_in_viewport(ratio=1)

    tab_to(explorer_page.get_control(page, "view", "input:checked"))
    page.keyboard.press("ArrowRight")
    expect(explorer_page.get_summary(page)).to_contain_text("Damping takes the deviation")
