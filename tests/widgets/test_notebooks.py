"""Every notebook runs in a real kernel, and is stored without output."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOK_DIRECTORY = Path(__file__).parents[2] / "notebooks"
NOTEBOOKS = sorted(NOTEBOOK_DIRECTORY.glob("*.ipynb"))
WIDGET_MIME_TYPE = "application/vnd.jupyter.widget-view+json"

# A panel computes asynchronously, and displays its errors instead of raising them.
WAIT_FOR_PANELS = """
import gc
from ssmamp_widgets.panel import Panel

for panel in [item for item in gc.get_objects() if issubclass(type(item), Panel)]:
    panel.wait()
    assert panel.error is None, panel.error
"""

parametrize_notebooks = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def get_code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


@parametrize_notebooks
@pytest.mark.slow
def test_notebook_runs_and_first_cell_displays_widget(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(WAIT_FOR_PANELS))
    NotebookClient(notebook, timeout=300, store_widget_state=False).execute(cwd=tmp_path)

    cells = get_code_cells(notebook)
    assert any(WIDGET_MIME_TYPE in output.get("data", {}) for output in cells[0].outputs)
    assert [out.text for cell in cells for out in cell.outputs if out.get("name") == "stderr"] == []


@parametrize_notebooks
def test_notebook_stores_no_output(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert "widgets" not in notebook.metadata
    assert notebook.metadata.kernelspec.name == "python3"
    for cell in get_code_cells(notebook):
        assert (cell.outputs, cell.execution_count) == ([], None)


@parametrize_notebooks
def test_notebook_link_targets_exist(path):
    targets = re.findall(r"\]\((\w+\.ipynb)\)", path.read_text("utf-8"))
    assert [target for target in targets if not (NOTEBOOK_DIRECTORY / target).exists()] == []


@pytest.mark.parametrize("number", [1, 2, 3, 4, 5, 9])
def test_lesson_starts_with_figure_and_ends_with_collapsed_answers(number):
    (path,) = NOTEBOOK_DIRECTORY.glob(f"0{number}_*.ipynb")
    cells = nbformat.read(path, as_version=4).cells
    assert cells[1].cell_type == "code"
    assert len(cells[0].source.split()) < 60
    assert sum("<summary>Answer</summary>" in cell.source for cell in cells[-4:]) in (2, 3)
