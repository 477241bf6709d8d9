"""Helpers that operate the explorer's controls and read its plotted data."""

import json
import re

import numpy as np
from playwright.sync_api import expect

import ssmamp_core as ssm
from tests.browser import harness

# Returns a JSON string, because Playwright serialises large arrays many times more slowly.
_GET_PLOT_DATA_JS = """() => JSON.stringify(Object.fromEntries([
...document.querySelectorAll(".ssm-grid > *")].filter((plot) => plot.checkVisibility())
.map((plot) => [
  [...plot.classList]
    .find((name) => /^ssm-(?!plot|stale|watched|square|enlarged|zoomed)/.test(name)).slice(4),
  plot.matches("[data-state=drawn]:not(.ssm-stale)") &&
    Object.fromEntries(plot.querySelector(".ssm-graph").data.map(({ name, y, z }) =>
      [name, z ? z.map((row) => [...row]) : [...y]])),
])), (_, value) => typeof value === "number" && !isFinite(value) ? `<${value}>` : value)"""


def get_control(page, name, selector="input[type=range]"):
    """Locate `selector` in the field `name`, ignoring the hidden controls of inactive views."""
    return page.locator(f".ssm-controls-holder:visible [data-field={name}] {selector}")


def get_number(page, name):
    return float(get_control(page, name, "input[type=number]").input_value())


def type_number(page, name, value):
    box = get_control(page, name, "input[type=number]")
    box.fill(str(value))
    box.press("Enter")


def click_option(page, name, value):
    get_control(page, name, f"input[value='{value}']").click()


def click_menu_item(page, title, item):
    page.locator("summary", has_text=title).click()
    # locator.click() would scroll a clipped menu into view, which a user cannot do.
    box = page.get_by_role("button", name=item).bounding_box()
    page.mouse.click(box["x"] + 20, box["y"] + 10)


def get_summary(page):
    return page.locator(".ssm-view:visible > div > .ssm-note").first


def drag_slider(page, name, fraction):
    """Drag the slider `name` to `fraction` of its track, and keep the mouse button down."""
    slider = get_control(page, name)
    slider.scroll_into_view_if_needed()
    box, start = slider.bounding_box(), slider.evaluate("s => (s.value - s.min) / (s.max - s.min)")
    left, length, centre_y = box["x"] + 7, box["width"] - 14, box["y"] + box["height"] / 2
    page.mouse.move(left + start * length, centre_y)
    page.mouse.down()
    page.mouse.move(left + fraction * length, centre_y, steps=8)


def zoom_plot(page, plot):
    box = plot.locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 50, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 200, steps=4)
    page.mouse.up()
    expect(plot.get_by_text("Reset zoom")).to_be_visible()


def get_plot_data(page):
    """Return {plot: {trace: y or z}}, with False for a plot that is stale or not fully drawn."""
    return json.loads(re.sub('"<(NaN|-?Infinity)>"', r"\1", page.evaluate(_GET_PLOT_DATA_JS)))


def wait_for_plot_data(page, expected, tolerance=1e-3):
    """Wait until the plots show `expected`, {plot: {trace: values}}, within `tolerance`."""

    def is_close(actual, values):
        is_same_shape = np.shape(actual) == np.shape(values)
        return is_same_shape and np.allclose(actual, values, rtol=0, atol=tolerance, equal_nan=True)

    def is_shown():
        plots = get_plot_data(page)
        return all(
            plots.get(plot) and is_close(plots[plot].get(name), values)
            for plot, traces in expected.items()
            for name, values in traces.items()
        )

    harness.wait_until(is_shown, f"the page shows {[[*traces] for traces in expected.values()]}")


def wait_for_plots_to_change(page, before):
    """Wait until every plot is drawn with data other than `before`, and return the new data."""

    def has_changed():
        plots = get_plot_data(page)
        return plots and all(
            data and str(data) != str(before.get(name)) for name, data in plots.items()
        )

    harness.wait_until(has_changed, "every plot changes")
    return get_plot_data(page)


def compute_default_view(kappa=20, snr_db=30, delta=0.5, damping="mle"):
    """Return the expected plot data of the default view for these parameters."""
    scenario = ssm.Scenario(ssm.Geometric(kappa), delta, snr_db, ssm.BernoulliGaussian(0.1))
    algorithm = ssm.MAMP(damping)
    theory = ssm.predict(scenario, algorithm, 30)
    curves = {
        algorithm.name: theory.mse_db,
        f"{algorithm.name}, simulated": ssm.simulate(scenario, algorithm, 16384, 30).mse_db,
        "OAMP": ssm.predict(scenario, ssm.OAMP(), 30).mse_db,
    }
    return {
        "mse": curves,
        "gamma": {"predicted": 10 * np.log10(np.abs(theory.cov_gamma))},
        "phi": {"predicted": 10 * np.log10(np.abs(theory.cov_phi))},
    }


def open_explorer(page, url):
    page.goto(url)
    # Until the kernel has parsed the URL, the default view is transparent but accepts key presses.
    expect(page.locator(".ssm-body")).to_have_css("opacity", "1")
    expect(page.locator(".ssm-view:visible .ssm-plot[data-state=drawn]").first).to_be_visible()
