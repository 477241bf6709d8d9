"""Each lesson's first figure renders, and updates when its first slider moves."""

import nbformat
import pytest
from nbclient import NotebookClient
from nbconvert import HTMLExporter
from nbformat.sign import NotebookNotary
from playwright.sync_api import expect

from tests.browser import harness

FIRST_SLIDERS = {
    "01_why_amp_fails.ipynb": "kappa",
    "02_l_banded_matrices.ipynb": "v1",
    "03_memory.ipynb": "kappa",
    "04_sufficient_statistics.ipynb": "kappa",
    "05_finite_size.ipynb": "kappa",
    "06_the_papers_figures.ipynb": "seed",
    "08_detection.ipynb": "snr_db",
    "09_one_bit.ipynb": "delta",
}
GET_PLOT_DATA_JS = "graph => JSON.stringify(graph.data.map(trace => trace.z ?? trace.y))"


def assert_first_figure_updates(page, field):
    panel = page.locator(".ssm-panel").first
    graph = panel.locator('.ssm-plot[data-state="drawn"] .js-plotly-plot').first
    expect(graph).to_be_visible()
    # Lesson 5 redraws as each seed finishes, which must not be mistaken for an update.
    expect(panel.locator(".ssm-note")).not_to_contain_text("…")
    before = graph.evaluate(GET_PLOT_DATA_JS)
    panel.locator(f'[data-field="{field}"] input[type=range]').click(position={"x": 30, "y": 8})
    harness.wait_until(lambda: graph.evaluate(GET_PLOT_DATA_JS) != before, "the figure changes")
    return graph


@pytest.mark.parametrize("notebook", FIRST_SLIDERS)
def test_lesson_renders_in_stored_theme_and_updates_in_voila(page, dashboard, notebook):
    page.add_init_script("localStorage.setItem('ssmamp-theme', 'dark')")
    page.goto(dashboard.url + notebook)
    graph = assert_first_figure_updates(page, FIRST_SLIDERS[notebook])
    expect(graph).to_be_in_viewport(ratio=0.99)
    expect(page.locator('.ssm-plot[data-state="loading"]')).to_have_count(0)
    expect(page.locator("body")).not_to_contain_text("$", use_inner_text=True)
    expect(page.locator("mjx-merror")).to_have_count(0)
    expect(page.locator(".xtick text").first).to_have_css("fill", "rgb(230, 233, 238)")
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 17, 17)")
    expect(page.locator(".jp-RenderedMarkdown p").first).to_have_css("color", "rgb(230, 233, 238)")
    expect(page.locator(".ssm-needs-kernel")).to_be_hidden()


def test_lesson_updates_in_jupyterlab(page, lab):
    harness.run_in_lab(page, lab, "02_l_banded_matrices.ipynb")
    page.locator(".ssm-panel").first.scroll_into_view_if_needed()
    assert_first_figure_updates(page, "v1")


def test_saved_lesson_reports_missing_kernel(page, lab, tmp_path):
    notebook = nbformat.read(lab.home / "ssmamp-notebooks/02_l_banded_matrices.ipynb", 4)
    del notebook.cells[2:]
    NotebookClient(notebook).execute(cwd=tmp_path)

    nbformat.write(notebook, lab.home / "ssmamp-notebooks/saved.ipynb")
    NotebookNotary(data_dir=str(lab.home / "JUPYTER_DATA_DIR")).sign(notebook)
    page.goto(f"{lab.url}lab/workspaces/saved/tree/saved.ipynb?token={lab.token}")
    expect(page.get_by_text("This figure needs a running kernel").first).to_be_visible()

    # JupyterLab itself saves no widget state.
    stateless = nbformat.from_dict(
        notebook | {"metadata": {"kernelspec": notebook.metadata.kernelspec}}
    )
    nbformat.write(stateless, lab.home / "ssmamp-notebooks/stateless.ipynb")
    NotebookNotary(data_dir=str(lab.home / "JUPYTER_DATA_DIR")).sign(stateless)
    page.goto(f"{lab.url}lab/workspaces/stateless/tree/stateless.ipynb")
    output = page.get_by_text("model not found")
    expect(output).to_have_css("font-size", "0px")
    assert "Run All Cells" in output.evaluate("node => getComputedStyle(node, '::after').content")
    page.error_log.errors = [
        error for error in page.error_log.errors if "model not found" not in error
    ]

    # The exported page loads its widgets from a CDN, so JavaScript is disabled here.
    with page.context.browser.new_context(java_script_enabled=False, offline=True) as context:
        exported = context.new_page()
        exported.set_content(HTMLExporter().from_notebook_node(notebook)[0])
        expect(exported.get_by_text("need a running Python kernel")).to_be_visible()
