"""The default view updates on mouse and keyboard input."""

import random

import numpy as np
import pytest
from playwright.sync_api import expect
from ssmamp_widgets import theme
from ssmamp_widgets.explorer import Settings

import ssmamp_core as ssm
from tests.browser import explorer_page, harness
from tests.browser.explorer_page import compute_default_view


def test_dragging_each_control_redraws_curves_and_heatmaps(page, dashboard):
    page.goto(dashboard.url)
    values = {}
    explorer_page.wait_for_plot_data(page, compute_default_view())
    for name, fraction in ("kappa", 0.2), ("snr_db", 0.8), ("delta", 0.4), ("damping", 0):
        before = explorer_page.get_plot_data(page)
        explorer_page.drag_slider(page, name, fraction)
        page.mouse.up()
        values[name] = "none" if name == "damping" else explorer_page.get_number(page, name)
        explorer_page.wait_for_plot_data(page, compute_default_view(**values))
        explorer_page.wait_for_plots_to_change(page, before)


def test_consecutive_page_loads_all_respond(page, dashboard):
    expected = compute_default_view(snr_db=60)
    for _ in range(5):  # More than the pool of preheated kernels.
        page.goto(dashboard.url)
        explorer_page.get_control(page, "snr_db").press("End")
        explorer_page.wait_for_plot_data(page, expected)


_GET_PIXEL_JS = """(plot, [x, y]) => {
  const { xaxis, yaxis } = plot.querySelector(".ssm-graph")._fullLayout;
  const [left, top] = [xaxis._offset + xaxis.c2p(x), yaxis._offset + yaxis.c2p(y)];
  return [...plot.querySelector("canvas").getContext("2d").getImageData(left, top, 1, 1).data];
}"""
_GET_Y_RANGE_JS = "plot => plot.querySelector('.ssm-graph')._fullLayout.yaxis.range"


def test_axes_are_fixed_during_drag_and_zoom_survives_updates(page, dashboard):
    explorer_page.open_explorer(page, dashboard.url)
    chart, heatmap = page.locator(".ssm-mse"), page.locator(".ssm-phi")
    initial_range, old_corner = (
        chart.evaluate(_GET_Y_RANGE_JS),
        explorer_page.get_plot_data(page)["phi"]["predicted"][-1][-1],
    )

    explorer_page.drag_slider(page, "snr_db", 1)
    expect(chart).to_contain_text("SNR 60 dB")
    expected = compute_default_view(snr_db=60)
    point = [10, expected["mse"]["SS-BO-MAMP"][9]]
    assert chart.evaluate(_GET_PIXEL_JS, point)[:3] == pytest.approx([0x0B, 0x7B, 0xC1], abs=30)
    assert expected["phi"]["predicted"][-1, -1] < old_corner - 10
    assert heatmap.evaluate(_GET_PIXEL_JS, [30, 30]) == pytest.approx(
        [68, 1, 84, 255], abs=3
    )  # darkest
    assert chart.evaluate(_GET_Y_RANGE_JS) == initial_range
    page.mouse.up()
    harness.wait_until(lambda: chart.evaluate(_GET_Y_RANGE_JS)[0] < -60, "the y axis rescales")
    explorer_page.wait_for_plot_data(page, expected)

    explorer_page.zoom_plot(page, chart)
    zoomed_range = chart.evaluate(_GET_Y_RANGE_JS)
    explorer_page.type_number(page, "snr_db", 30)
    explorer_page.wait_for_plot_data(page, compute_default_view())
    assert chart.evaluate(_GET_Y_RANGE_JS) == zoomed_range != initial_range
    chart.get_by_text("Reset zoom").click()
    assert chart.evaluate(_GET_Y_RANGE_JS) == initial_range

    heatmap.locator(".nsewdrag").hover(position={"x": 30, "y": 90})
    expect(heatmap.locator(".hovertext")).to_contain_text("row")
    row = int(heatmap.locator(".hovertext").text_content().split()[1].strip(","))
    on_band, off_band = ([column + 0.5, 3] for column in (row, row + 5))
    assert (
        heatmap.evaluate(_GET_PIXEL_JS, on_band)[3]
        > 0
        == heatmap.evaluate(_GET_PIXEL_JS, off_band)[3]
    )


_CHANGE_CONTROL_JS = """([fieldFraction, valueFraction]) => {
  const fields = [...document.querySelectorAll(".ssm-field:enabled")]
    .filter((field) => field.closest(".ssm-controls-holder").checkVisibility());
  const field = fields[Math.floor(fieldFraction * fields.length)];
  const pick = (items) => items[Math.floor(valueFraction * items.length)];
  const [slider, menu] = ["[type=range]", "select"].map((kind) => field.querySelector(kind));
  const maxFraction = { iterations: 0.1, n: 0.6 }[field.dataset.field] ?? 1; // limits the run time
  if (slider) slider.value = +slider.min + maxFraction * valueFraction * (slider.max - slider.min);
  else if (menu) menu.value = pick(menu.options).value;
  else return pick(field.querySelectorAll("input:not([value=data])")).click();
  (slider ?? menu).dispatchEvent(new Event(slider ? "input" : "change"));
}"""


def read_settings(page):
    """Return the `Settings` that the page's controls show."""
    float_fields = (
        "kappa",
        "snr_db",
        "delta",
        "sparsity",
        "threshold",
        "assumed_sparsity",
        "clip_level",
    )
    values = {name: explorer_page.get_number(page, name) for name in float_fields}
    values |= {
        name: int(explorer_page.get_number(page, name)) for name in ("iterations", "seed", "bits")
    }
    for name in "prior", "matrix", "denoiser", "algorithm":
        values[name] = explorer_page.get_control(page, name, "select").input_value()
    for name in "damping", "length", "n":
        label = explorer_page.get_control(page, name, ".ssm-value").text_content()
        text = label.lower().replace("all", "0")
        values[name] = int(text) if text.isdigit() else text
    label = explorer_page.get_control(page, "damping_factor", ".ssm-value").text_content()
    values["damping_factor"] = 0 if label == "optimal" else float(label.removeprefix("fixed, "))
    for name in "estimate", "output":
        option = explorer_page.get_control(page, name, ":checked")
        values[name] = option.evaluate("input => input.value")
    return Settings(**values)


@pytest.fixture
def memory_test_server():
    """A dashboard whose RSS tracks live memory: by default glibc retains freed arrays for reuse."""
    with harness.run_server(
        harness.SSMAMP_EXECUTABLE, "dashboard", MALLOC_MMAP_THRESHOLD_="131072"
    ) as server:
        yield server


def test_random_changes_end_on_latest_settings_without_memory_growth(memory_test_server, page):
    explorer_page.open_explorer(page, memory_test_server.url + "?n=1024")
    rng, rss_by_round = random.Random(0), []
    for view in "damping", "iterations", "transfer", "phase", "seeds":
        explorer_page.click_option(page, "view", view)
        expect(page.locator(f".ssm-{view}-grid > [data-state=drawn]").first).to_be_visible()
    for _ in range(2):  # The first round fills the caches.
        cpu_seconds = {
            kernel: sum(kernel.cpu_times()[:2]) for kernel in memory_test_server.get_kernels()
        }
        for _ in range(200):
            page.evaluate(_CHANGE_CONTROL_JS, [rng.random(), rng.random()])
            page.wait_for_timeout(rng.choice([0, 0, 0, 10, 30, 120]))
        explorer_page.click_option(page, "view", "curves")
        # Wait for the switch, or the previous view's control receives the next click.
        expect(page.locator(".ssm-curves-grid")).to_be_visible()
        explorer_page.click_option(page, "covariances", "measured")
        explorer_page.get_control(page, "colours", "input[value=db]").dispatch_event("click")
        explorer_page.get_control(page, "heatmaps", "input[value=x]").dispatch_event("click")
        settings = read_settings(page)
        algorithm = settings.algorithms[0]
        run = ssm.simulate(
            settings.scenario, algorithm, settings.n, settings.iterations, settings.seed
        )
        name, end = theme.label(algorithm, bool(settings.scenario.output)), run.completed
        cells = ssm.to_db(np.abs(run.cov_phi))
        cells[end:] = cells[:, end:] = np.nan  # A diverged run is drawn only until it stops.
        curve = {f"{name}, simulated": run.mse_db[:end]}
        explorer_page.wait_for_plot_data(page, {"mse": curve, "phi": {"measured": cells}})
        rss_by_round.append(
            {kernel: kernel.memory_info().rss for kernel in cpu_seconds if kernel.is_running()}
        )
    page_kernel = max(
        rss_by_round[1], key=lambda kernel: sum(kernel.cpu_times()[:2]) - cpu_seconds[kernel]
    )
    # The comparison curves may still be simulating.
    harness.wait_until(
        lambda: page_kernel.memory_info().rss - rss_by_round[0][page_kernel] < 10e6,
        "the kernel's memory is within 10 MB of that after the first round",
    )
