"""The HTML of a page: its rendered Markdown and its prerendered cell outputs."""

import json
import re
from collections.abc import Mapping
from html import escape, unescape
from importlib.resources import files
from string import Template
from typing import Any

from ssmamp_widgets.site import markdown
from ssmamp_widgets.site.notebooks import EXPLORER_PAGE, Notebook

STATIC = files(__package__) / "static"

_SUPPORTED_MODELS = {"Any", "Box", "Button", "FloatProgress", "HBox", "HTML", "VBox"}
"""The widget models that views.js can render."""

_MISSING_PACKAGE_NOTICE = (
    '<p class="ssm-missing-package">This figure needs Python packages that do not run in a '
    "browser. To use it, install ssmamp and run <code>ssmamp dashboard</code>.</p>"
)
_FAILURE_HINTS = {
    "ModuleNotFoundError": "\nThe site's Python has NumPy, plotly, tqdm and ssmamp, but no SciPy.",
    "FileNotFoundError": "\nThe site's Python has none of your files.",
}
_EXPLORER_LINK = f'<hr><p><a href="{EXPLORER_PAGE}">The explorer</a></p>'


def render_page(
    notebook: Notebook,
    markdown_html: Mapping[int, str],
    snapshot: Mapping[str, Any],
    assets: Mapping[str, Any],
) -> bytes:
    """Render one page of the site.

    Parameters
    ----------
    notebook : Notebook
        The page's source.
    markdown_html : mapping of int to str
        The HTML of each Markdown cell, by cell index.
    snapshot : mapping
        The notebook's entry in the output of `prerender.prerender_pages`.
    assets : mapping
        The relative URLs of the files that the page loads, and their size in ``downloadBytes``.

    Returns
    -------
    bytes
        The HTML document in UTF-8.
    """
    outputs, messages = _get_cell_outputs(notebook, snapshot), snapshot.get("messages", [])
    cells = {index: _wrap_markdown(html) for index, html in markdown_html.items()}
    for cell in notebook.code_cells:
        index = cell["index"]
        items = "".join(f"<div>{html}</div>" for html in outputs.get(index, []))
        code = _render_code(cell) if notebook.has_exercises else ""
        cells[index] = f'{code}<div class="ssm-output" data-cell="{index}">{items}</div>'
    if notebook.is_custom:
        cells[len(notebook.cells)] = _wrap_markdown(_EXPLORER_LINK)
    config = {
        **assets,
        "cells": [] if "failure" in snapshot else notebook.code_cells,
        "messages": messages,
        "controlIds": snapshot.get("controlIds", {}),
    }
    if notebook.has_exercises:
        config |= {"notebook": notebook.export_document(), "notebookName": notebook.path.name}
    is_explorer = notebook.page_name == EXPLORER_PAGE
    lesson_template = Template((STATIC / "lesson.html").read_text("utf-8"))
    body = "\n".join(cells[index] for index in sorted(cells))
    return (
        Template((STATIC / "page.html").read_text("utf-8"))
        .substitute(
            assets,
            title=escape(markdown.get_title(notebook, markdown_html)),
            body=body if is_explorer else lesson_template.substitute(assets, cells=body),
            config=json.dumps(config).replace("<", "\\u003c"),  # Escapes </script>.
        )
        .encode()
    )


def read_title(page: bytes) -> str:
    """Return the title of a page that this or an earlier version has rendered."""
    match = re.search(r"<title>(.*?)</title>", page.decode(errors="replace"), re.DOTALL)
    return unescape(match[1]) if match else "Untitled"


def _wrap_markdown(html: str) -> str:
    return f'<div class="jp-RenderedMarkdown">{html}</div>'


def _render_code(cell: Mapping[str, Any]) -> str:
    """Return an exercise's stub, which exercises.js replaces with an editor, or folded code."""
    code = markdown.highlight_python(cell["source"])
    if cell["exerciseId"]:
        return f'<div class="ssm-exercise" data-exercise="{cell["index"]}">{code}</div>'
    summary = f"<summary>Code of {cell['name']}</summary>"
    return f'<div class="ssm-given-code"><details>{summary}{code}</details></div>'


def _get_cell_outputs(notebook: Notebook, snapshot: Mapping[str, Any]) -> dict[int, list[str]]:
    """Return the HTML of each output, by cell index.

    A built-in lesson with a missing module gets a notice. Any other failure raises ValueError.
    """
    if failure := snapshot.get("failure"):
        is_built_in_lesson = not notebook.is_custom and notebook.page_name != EXPLORER_PAGE
        if is_built_in_lesson and failure["type"] == "ModuleNotFoundError":
            return {failure["cell"]: [_MISSING_PACKAGE_NOTICE]}
        raise ValueError(
            f"cell {failure['cell'] + 1} of {notebook.path} fails under Pyodide:\n"
            + failure["reason"]
            + _FAILURE_HINTS.get(failure["type"], "")
        )
    for text, _ in snapshot["messages"]:
        state = json.loads(text).get("state", {})
        model_name = state.get("_model_name", "").removesuffix("Model")
        if "_dom_classes" in state and model_name and model_name not in _SUPPORTED_MODELS:
            raise ValueError(
                f"{notebook.path} has a widget of type {model_name}, which the site cannot "
                "render. Use a LivePanel with ssmamp's Slider, Choice and Toggles"
            )
    return {int(index): html for index, html in snapshot["outputs"].items()}
