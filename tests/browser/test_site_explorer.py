"""The explorer on the static site, built by the installed wheel and served under a sub-path."""

import csv
import io
import re
import runpy

import numpy as np
import pytest
from playwright.sync_api import expect
from ssmamp_widgets import Explorer
from ssmamp_widgets.explorer import PRESETS, Settings
from ssmamp_widgets.explorer.link import parse_query

import ssmamp_core as ssm
from tests.browser import explorer_page, harness

SMALL_QUERY = "?n=1024&iterations=8&seeds=2"
SLOW_QUERY = "?prior=64qam&damping=both&compare=bo-mamp,undamped,krylov,swapped&n=256&iterations=2"


def assert_curves_match_core(page, kappa=20, snr_db=30, delta=0.5, damping="mle"):
    scenario = ssm.Scenario(ssm.Geometric(kappa), delta, snr_db, ssm.BernoulliGaussian(0.1))
    curves = {}
    for algorithm in ssm.MAMP(damping), ssm.OAMP(), ssm.MAMP("nle", 3):
        curves[algorithm.name] = ssm.predict(scenario, algorithm, 30).mse_db
        curves[f"{algorithm.name}, simulated"] = ssm.simulate(scenario, algorithm, 16384, 30).mse_db
    explorer_page.wait_for_plot_data(page, {"mse": curves}, tolerance=1e-6)


def assert_plots_match_dashboard(page, query):
    explorer = Explorer(query)
    explorer.wait()
    expected = {
        name: {
            trace["name"]: trace.get("z", trace.get("y"))
            for trace in plot.spec["data"]
            if "name" in trace
        }
        for name, plot in zip(explorer.view.plot_names, explorer.view.plots, strict=True)
    }
    assert any(expected.values())
    explorer_page.wait_for_plot_data(page, expected)


def open_and_wait_for_kernel(page, url):
    page.goto(url)
    page.locator("body[data-site=live]").wait_for()


def assert_main_sliders_work_without_python(page):
    resources = page.evaluate("performance.getEntriesByType('resource').map(({ name }) => name)")
    assert not [url for url in resources if "frames-" in url]
    for name, fraction in ("kappa", 0.7), ("snr_db", 0.4), ("delta", 0.6), ("damping", 0):
        explorer_page.drag_slider(page, name, fraction)
        page.mouse.up()
        value = "none" if name == "damping" else explorer_page.get_number(page, name)
        settings = Settings(**{name: value})
        algorithm = settings.algorithms[0]
        expected = {algorithm.name: ssm.predict(settings.scenario, algorithm, 30).mse_db}
        explorer_page.wait_for_plot_data(page, {"mse": expected}, tolerance=1e-6)
        expect(page.locator(".ssm-mse")).to_have_css("opacity", "1")
        if name == "damping":
            explorer_page.get_control(page, name).press("ArrowRight")
        else:
            explorer_page.type_number(page, name, getattr(Settings, name))


def test_drags_match_core_including_one_started_before_python_loads(page, site):
    resume_loading = harness.pause_python_download(page)
    explorer_page.open_explorer(page, site.url)
    scenario = ssm.Scenario(ssm.Geometric(20), 0.5, 30, ssm.BernoulliGaussian(0.1))
    prerendered = {"SS-BO-MAMP": ssm.predict(scenario, ssm.MAMP(), 30).mse_db}
    explorer_page.wait_for_plot_data(page, {"mse": prerendered}, tolerance=1e-6)
    expect(page.get_by_role("progressbar", name="Loading Python")).to_be_visible()

    assert_main_sliders_work_without_python(page)

    # With two settings changed, no frame exists. The drag continues after Python has loaded.
    explorer_page.type_number(page, "seed", 1)
    explorer_page.drag_slider(page, "kappa", 0.3)
    expect(page.locator(".ssm-mse")).to_have_css("opacity", "0.25")
    kappa_before_load = explorer_page.get_number(page, "kappa")
    resume_loading()
    expect(page.locator(".ssm-mse .ssm-title")).to_contain_text(f"κ = {kappa_before_load:g},")
    expect(page.locator(".ssm-status")).to_be_hidden()
    track = explorer_page.get_control(page, "kappa").bounding_box()
    page.mouse.move(track["x"] + 0.6 * track["width"], track["y"] + 8, steps=8)
    page.mouse.up()
    explorer_page.type_number(page, "seed", 0)
    values = {"kappa": explorer_page.get_number(page, "kappa")}
    assert values["kappa"] > kappa_before_load
    assert_curves_match_core(page, **values)

    for name, fraction in ("snr_db", 0.8), ("delta", 0.4), ("damping", 1):
        explorer_page.drag_slider(page, name, fraction)
        page.mouse.up()
        values[name] = "both" if name == "damping" else explorer_page.get_number(page, name)
    assert_curves_match_core(page, **values)


def test_link_copied_before_python_loads_has_the_current_settings(page, site):
    def copy_link():
        explorer_page.click_menu_item(page, "Export", "Copy a link")
        return page.evaluate("navigator.clipboard.readText()")

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    harness.pause_python_download(page)
    explorer_page.open_explorer(page, site.url)
    explorer_page.type_number(page, "kappa", 7)
    explorer_page.type_number(page, "snr_db", 12)
    assert parse_query(copy_link()) == (Settings(kappa=7, snr_db=12), "")
    page.goto(site.url + "?delta=0.3&code=print(1)")
    assert parse_query(copy_link()) == (Settings(delta=0.3), "")


def test_every_view_matches_dashboard_and_updates(page, site):
    page.goto(site.url + SMALL_QUERY)
    tabs = explorer_page.get_control(page, "view", "input")
    expect(tabs.first).to_be_attached()
    views = [tab.get_attribute("value") for tab in tabs.all()]
    assert len(views) >= 7
    snr_db = 30
    for view in views:
        explorer_page.click_option(page, "view", view)
        if view == "data":
            expect(page.get_by_text("run “ssmamp dashboard”")).to_be_visible()
            continue
        assert_plots_match_dashboard(page, f"{SMALL_QUERY}&view={view}&snr_db={snr_db}")
        snr_db = 20 if snr_db == 30 else 30
        explorer_page.type_number(page, "snr_db", snr_db)
        assert_plots_match_dashboard(page, f"{SMALL_QUERY}&view={view}&snr_db={snr_db}")
        if (run := page.get_by_role("button", name="Run", exact=True)).count():
            before = explorer_page.get_plot_data(page)
            run.click()
            explorer_page.wait_for_plots_to_change(page, before)


def test_long_monte_carlo_run_can_be_cancelled(page, site):
    page.goto(site.url + "?view=seeds&seeds=200")
    page.get_by_role("button", name="Run", exact=True).click()
    expect(explorer_page.get_summary(page)).to_contain_text("Running")
    page.get_by_role("button", name="Cancel").click()
    expect(explorer_page.get_summary(page)).to_contain_text(
        re.compile("Press Run|Stopped after [1-4] ")
    )


def test_presets_links_and_exports(page, site):
    open_and_wait_for_kernel(page, site.url + SMALL_QUERY)
    assert_plots_match_dashboard(page, SMALL_QUERY)
    curve = explorer_page.get_plot_data(page)["mse"]["SS-BO-MAMP"]

    def download_export(item, suffix):
        with page.expect_download(
            lambda file: file.suggested_filename.endswith(suffix)
        ) as download:
            explorer_page.click_menu_item(page, "Export", item)
        return download.value.path()

    table = csv.DictReader(io.StringIO(download_export("CSV", "csv").read_text("utf-8-sig")))
    assert [float(row["y"]) for row in table if row["series"] == "SS-BO-MAMP"] == curve
    assert np.load(download_export("NPZ", "npz"))["mse/SS-BO-MAMP/y"].tolist() == curve
    script = runpy.run_path(download_export("Python", "py"))
    assert script["curves"][0].predicted.mse_db == pytest.approx(curve, abs=1e-6)
    assert "<svg" in download_export("as SVG", "svg").read_text("utf-8")
    exported_html = download_export("HTML", "html").read_text("utf-8")

    name = list(PRESETS)[1]
    explorer_page.click_menu_item(page, "Presets", name)
    expect(page.locator(".ssm-header")).to_contain_text(PRESETS[name].description)
    assert_plots_match_dashboard(page, page.evaluate("location.search"))
    page.go_back()
    assert_plots_match_dashboard(page, SMALL_QUERY)

    page.goto("about:blank")
    page.set_content(exported_html)
    expect(page.locator(".js-plotly-plot")).to_have_count(3)


@pytest.mark.parametrize("has_jspi", [True, False])
def test_slow_computation_is_cancelled_by_new_settings(page, site, has_jspi):
    def serve_without_jspi(route):
        removal = "delete WebAssembly.Suspending; delete WebAssembly.promising;"
        route.fulfill(body=removal + route.fetch().text(), content_type="text/javascript")

    if not has_jspi:
        page.context.route("**/kernel.js", serve_without_jspi)
    open_and_wait_for_kernel(page, site.url + SLOW_QUERY)
    assert page.workers[0].evaluate("'Suspending' in WebAssembly") == has_jspi
    page.evaluate("""() => new MutationObserver(() => {
      window.reached ||= document.querySelector(".ssm-graph").layout?.xaxis.range[1] > 100;
    }).observe(document.body, { subtree: true, childList: true })""")
    explorer_page.get_control(page, "iterations").press("End")
    page.get_by_text("Computing for these settings").wait_for()
    explorer_page.type_number(page, "iterations", 3)
    assert_plots_match_dashboard(page, SLOW_QUERY + "&iterations=3")
    assert not page.evaluate("window.reached")
    # Without JSPI, pending messages are detected by a failing blob request, which is logged.
    page.error_log.errors[:] = [text for text in page.error_log.errors if "(blob:" not in text]


@pytest.mark.parametrize("file_pattern", ["page.js", "kernel.js", "*.wasm"])
def test_missing_asset_prompts_a_reload(warm_cache_browser, site, file_pattern):
    with warm_cache_browser.open_tab() as page:
        page.context.route(f"**/{file_pattern}", lambda route: route.fulfill(status=404))
        page.goto(site.url)
        expect(page.locator(".ssm-status")).to_contain_text("reload the page")


def test_missing_webassembly_shows_prerendered_figure_and_message(page, site):
    page.add_init_script("delete globalThis.WebAssembly")
    explorer_page.open_explorer(page, site.url)
    expect(page.locator(".ssm-status")).to_contain_text("This browser cannot run the live figures")


def test_explorer_and_lesson_work_in_firefox(firefox_tab, site):
    tab, kappa = firefox_tab, "[data-field=kappa] input"
    tab.goto(site.url)
    tab.wait_for_element("body[data-site=live] .ssm-mse[data-state=drawn]")
    with tab.drag(f"{kappa}[type=range]", 0.43, 0.25):
        tab.wait_for_element(".ssm-mse[data-state=painted]")
    value = float(tab.evaluate("box => document.querySelector(box).value", f"{kappa}[type=number]"))
    assert value < 10
    assert_curves_match_core(tab, kappa=value)

    tab.goto(site.url + "02_l_banded_matrices.html")
    tab.wait_for_element("body[data-site=live] .katex")
    matrix = "() => String(document.querySelector('.ssm-graph').data?.[0].z)"
    tab.wait_for_element(".ssm-plot[data-state=drawn]")
    before = tab.evaluate(matrix)
    tab.click("[data-field=v1] input[type=range]")
    harness.wait_until(lambda: tab.evaluate(matrix) != before, "the matrix changes")
