"""The explorer with a non-linear output channel."""

from playwright.sync_api import expect

import ssmamp_core as ssm
from tests.browser import explorer_page


def test_output_channel_updates_curves_and_disables_unsupported_options(page, dashboard):
    explorer_page.open_explorer(
        page, f"{dashboard.url}?v=1&n=512&iterations=8&delta=1&compare=oamp,amp"
    )
    amp_checkbox = explorer_page.get_control(page, "compare", "input[value=amp]")
    heatmap_selector = explorer_page.get_control(page, "heatmaps", ".ssm-label")
    expect(amp_checkbox).to_be_enabled()
    expect(heatmap_selector).to_be_hidden()

    page.get_by_text("More settings", exact=True).click()
    explorer_page.click_option(page, "output", "quantised")
    expect(amp_checkbox).to_be_disabled()
    expect(explorer_page.get_control(page, "algorithm", "option[value=amp]")).to_be_disabled()
    expect(explorer_page.get_control(page, "clip_level")).to_be_disabled()
    explorer_page.get_control(page, "bits").press("Home")
    explorer_page.click_option(page, "heatmaps", "z")
    one_bit = ssm.Scenario(
        ssm.Geometric(20), 1, 30, ssm.BernoulliGaussian(0.1), ssm.Quantiser([0.0])
    )
    mamp, gvamp = (ssm.predict(one_bit, algorithm, 8) for algorithm in (ssm.MAMP(), ssm.OAMP()))
    explorer_page.wait_for_plot_data(
        page,
        {
            "mse": {"SS-BO-MAMP": mamp.mse_db, "GVAMP": gvamp.mse_db},
            "gamma": {"predicted": ssm.to_db(mamp.cov_p)},
            "phi": {"predicted": ssm.to_db(mamp.cov_n)},
        },
    )
    page.wait_for_url("**output=quantised*bits=1*heatmaps=z*")

    explorer_page.click_option(page, "output", "linear")
    expect(amp_checkbox).to_be_enabled()
    expect(amp_checkbox).to_be_checked()
    expect(heatmap_selector).to_be_hidden()
