"""A drag repaints from the browser's cache, and only with frames for the page's settings."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect

import ssmamp_core as ssm
from tests.browser import explorer_page, harness

PREFETCHER_JS = "document.querySelector('.ssm-prefetcher').prefetcher"
STOP_COUNT = 101


@contextmanager
def suspend_process(process):
    process.suspend()
    try:
        yield
    finally:
        process.resume()


def wait_for_paint(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def test_drag_paints_cached_frames_only_for_their_own_settings(page, dashboard):
    explorer_page.open_explorer(page, dashboard.url + "?iterations=5&n=128&compare=&delta=0.7")
    title, summary = page.locator(".ssm-mse .ssm-title"), explorer_page.get_summary(page)
    kernel = dashboard.get_page_kernel(page)
    expect(summary).to_contain_text("The simulation")
    assert page.evaluate(f"{PREFETCHER_JS}.cache.size + {PREFETCHER_JS}.pending.size") == 0

    explorer_page.get_control(page, "kappa").hover()
    page.wait_for_function(f"{PREFETCHER_JS}.cache.size === {STOP_COUNT}", polling=100)
    assert page.evaluate(f"{PREFETCHER_JS}.pending.size") == 0
    with suspend_process(kernel):
        explorer_page.drag_slider(page, "kappa", 0.6)
        page.mouse.up()
        kappa = explorer_page.get_number(page, "kappa")
        expect(title).to_contain_text(f"κ = {kappa:g},")
        scenario = ssm.Scenario(ssm.Geometric(kappa), 0.7, 30, ssm.BernoulliGaussian(0.1))
        theory = ssm.predict(scenario, ssm.MAMP(), 5)
        gamma = {"predicted": ssm.to_db(abs(theory.cov_gamma))}
        explorer_page.wait_for_plot_data(
            page, {"mse": {"SS-BO-MAMP": theory.mse_db}, "gamma": gamma}
        )
        expect(summary).to_contain_text("Simulating")

        # No frame is cached for this SNR, so none may replace the one on screen.
        explorer_page.type_number(page, "snr_db", 11)
        explorer_page.drag_slider(page, "kappa", 0.2)
        page.mouse.up()
        wait_for_paint(page)
        assert f"κ = {kappa:g}, δ = 0.7, SNR 30 dB" in title.text_content()
    expect(title).to_contain_text(
        f"κ = {explorer_page.get_number(page, 'kappa'):g}, δ = 0.7, SNR 11"
    )
    expect(summary).to_contain_text("The simulation")

    explorer_page.type_number(page, "snr_db", 30)
    page.get_by_role("button", name="Pin curves").click()
    subtitle = page.locator(".ssm-mse .ssm-subtitle")
    expect(subtitle).to_contain_text("pinned at these same settings")
    with suspend_process(kernel):
        explorer_page.drag_slider(page, "kappa", 0.8)
        wait_for_paint(page)
        assert "pinned at these same settings" in subtitle.text_content()
        page.mouse.up()
    expect(subtitle).to_contain_text(re.compile(r"pinned at κ = .* \(now"))

    # With a limit of a few frames, the cache evicts, and the requests still end.
    page.evaluate(f"{PREFETCHER_JS}.model.set('max_bytes', 50_000)")
    explorer_page.get_control(page, "length").hover()
    is_finished = f"{PREFETCHER_JS}.slider.name === 'length' && !{PREFETCHER_JS}.pending.size"
    harness.wait_until(lambda: page.evaluate(is_finished), "every stop has been requested")
    assert 25_000 < page.evaluate(f"{PREFETCHER_JS}.cache.byteCount") <= 50_000
