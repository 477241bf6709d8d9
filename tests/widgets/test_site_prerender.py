"""The site's kernel and prerenderer, run under CPython."""

import json
import re
import subprocess
import sys

import pytest
from nbformat.v4 import new_code_cell
from ssmamp_widgets.site.notebooks import Notebook

pytestmark = pytest.mark.slow

# The kernel replaces sys.stdout and parts of IPython, so it needs its own process.
PRERENDER_CODE = """import sys
from ssmamp_widgets.site import prerender
prerender._compile_imported_modules = list
prerender.LATER_FRAMES_TIMEOUT_S = 1
prerender.prerender_pages(sys.argv[1])"""

PANEL_CODE = """from ssmamp_widgets import LivePanel, box
def draw():
    for count in {counts}:
        yield {{"data": [{{"y": [1 / count]}}]}}
box(LivePanel(draw))"""


def create_exercise(source):
    return new_code_cell(source, metadata={"tags": ["exercise"]})


PAGES = {
    "ordered": [new_code_cell("print('a'); display([1]); print('<b>', end=''); 2")],
    "failing frame": [new_code_cell(PANEL_CODE.format(counts="[2, 1, 0]"))],
    "endless frames": [new_code_cell(PANEL_CODE.format(counts="range(1, 10**18)"))],
    "flood": [
        create_exercise("for i in range(10**4): print(i)\nfor i in range(10**4): display(i)\n1 / 0")
    ],
    "mistakes": [
        create_exercise("import numpy as np\ndef f(x):\n    return np.stack([x, [1, 2]])"),
        new_code_cell("\nf([1])"),
        create_exercise("x = 1\nif x\n    pass"),
        create_exercise("raise SystemExit"),
    ],
    "missing module": [create_exercise("import no_such_module")],
}


@pytest.fixture(scope="module")
def snapshots(tmp_path_factory):
    directory = tmp_path_factory.mktemp("prerender")
    pages = [
        {"cells": Notebook(directory, name, cells).code_cells, "is_custom": True}
        for name, cells in PAGES.items()
    ]
    (directory / "pages.json").write_text(json.dumps(pages))
    subprocess.run([sys.executable, "-c", PRERENDER_CODE, directory], check=True)
    return dict(zip(PAGES, json.loads((directory / "snapshots.json").read_text()), strict=True))


def test_printed_and_displayed_values_keep_their_order(snapshots):
    texts = "a\n", "[1]", "&lt;b&gt;", "2"
    assert snapshots["ordered"]["outputs"]["0"] == [f"<pre>{text}</pre>" for text in texts]


def test_error_in_a_later_frame_fails_the_page(snapshots):
    assert re.search(
        "(?s)line 4, in draw.*ZeroDivisionError", snapshots["failing frame"]["failure"]["reason"]
    )
    assert "failure" not in snapshots["endless frames"]


def test_excessive_output_is_truncated_but_keeps_the_traceback(snapshots):
    printed, *displayed, traceback = snapshots["flood"]["outputs"]["0"]
    assert printed.count("\n") < 1000
    assert len(displayed) < 1000
    assert "not shown" in printed
    assert "not shown" in displayed[-1]
    assert "ZeroDivisionError" in traceback


def test_traceback_has_only_the_notebook_lines(snapshots):
    _, [value_error], [syntax_error], [system_exit] = snapshots["mistakes"]["outputs"].values()
    assert re.findall(r"File &quot;(.*)&quot;, line (\d+)", value_error) == [
        ("cell 2", "2"),
        ("exercise 1", "3"),
    ]
    assert "return np.stack" in value_error
    assert 'data-lines="1:2 0:3"' in value_error
    assert 'data-lines="2:2"' in syntax_error
    assert "SystemExit" in system_exit


def test_missing_module_fails_the_page_even_in_an_exercise(snapshots):
    assert snapshots["missing module"]["failure"]["type"] == "ModuleNotFoundError"
