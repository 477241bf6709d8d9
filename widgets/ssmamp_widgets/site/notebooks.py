"""Load the notebooks from which the site's pages are built."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

from ssmamp_widgets.server import DASHBOARD_NOTEBOOK, NOTEBOOK_DIRECTORY, is_exercise

EXPLORER_PAGE = "index.html"

_EXPLORER_SOURCE = """from ssmamp_widgets import Explorer

explorer = Explorer()
explorer.header.lessons = {menu!r}
explorer"""


@dataclass(frozen=True)
class Notebook:
    """The source of one page.

    Attributes
    ----------
    path : pathlib.Path
        The notebook file.
    default_title : str
        The page's title if it has no level-1 heading.
    cells : list of nbformat.NotebookNode
        All cells, in order.
    is_custom : bool
        Whether the notebook was passed with ``--notebook``.
    """

    path: Path
    default_title: str
    cells: list[NotebookNode]
    is_custom: bool = False

    @property
    def page_name(self) -> str:
        """The file name of the HTML page."""
        return get_page_name(self.path.name)

    @property
    def has_exercises(self) -> bool:
        """Whether any cell is editable."""
        return any(map(is_exercise, self.cells))

    @property
    def code_cells(self) -> list[dict[str, Any]]:
        """The code cells as the page and the prerenderer read them.

        Each has its ``index`` in `cells`, its ``source``, its ``name`` in tracebacks, and an
        ``exerciseId`` or None. ``mayFail`` is true from the first exercise on, because a stub may
        raise, and so may any later cell that calls it.
        """
        code_cells, exercise_count = [], 0
        for index, cell in enumerate(self.cells):
            if cell.cell_type == "code":
                exercise_count += (is_editable := is_exercise(cell))
                code_cells.append(
                    {
                        "index": index,
                        "source": cell.source,
                        "name": f"exercise {exercise_count}"
                        if is_editable
                        else f"cell {index + 1}",
                        "exerciseId": cell.id if is_editable else None,
                        "mayFail": exercise_count > 0,
                    }
                )
        return code_cells

    def format_menu_label(self, title: str) -> str:
        """Return `title`, after the number of a built-in lesson."""
        number = None if self.is_custom else re.match(r"\d+", self.path.name)
        return f"{int(number[0])}. {title}" if number else title

    def export_document(self) -> dict[str, Any]:
        """Return the notebook that students download: the cells on the page, without outputs."""
        cleared_fields: dict[str, dict[str, Any]] = {
            "code": {"outputs": [], "execution_count": None},
            "markdown": {},
        }
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        return {
            "nbformat": 4,
            "nbformat_minor": 5,
            "metadata": {"kernelspec": kernel},
            "cells": [
                cell | cleared_fields[cell.cell_type]
                for cell in self.cells
                if cell.cell_type in cleared_fields
            ],
        }


def get_page_name(file_name: str) -> str:
    """Return the name of the HTML page for the notebook `file_name`."""
    return EXPLORER_PAGE if file_name == DASHBOARD_NOTEBOOK else f"{Path(file_name).stem}.html"


def load_lessons(custom_paths: Iterable[Path]) -> list[Notebook]:
    """Return the built-in lessons and the notebooks at `custom_paths`, in order."""
    paths = sorted(
        path for path in NOTEBOOK_DIRECTORY.glob("*.ipynb") if path.name != DASHBOARD_NOTEBOOK
    )
    lessons = [_read_notebook(path) for path in paths]
    lessons += [_read_notebook(path, is_custom=True) for path in custom_paths]
    page_names = {EXPLORER_PAGE}
    for lesson in lessons:
        if lesson.page_name.lower() in page_names:
            raise ValueError(
                f"the site already has a page {lesson.page_name}: rename {lesson.path}"
            )
        page_names.add(lesson.page_name.lower())
    return lessons


def create_explorer(menu: Mapping[str, str]) -> Notebook:
    """Return the explorer's page. `menu` has the label of each lesson, by page name."""
    source = _EXPLORER_SOURCE.format(menu={quote(name): label for name, label in menu.items()})
    title = "Sufficient-Statistic Memory AMP"
    return Notebook(NOTEBOOK_DIRECTORY / DASHBOARD_NOTEBOOK, title, [new_code_cell(source)])


def _read_notebook(path: Path, is_custom: bool = False) -> Notebook:
    try:
        cells = nbformat.read(path, as_version=4).cells
    except (AttributeError, ValueError, nbformat.ValidationError) as error:
        raise ValueError(f"{path} is not a Jupyter notebook: {error}") from None
    # nbformat replaces a missing or duplicate ID with a random one, which each build would change.
    stored_ids = [cell.get("id") for cell in json.loads(path.read_bytes()).get("cells", [])]
    for index, cell in enumerate(cells):
        if is_exercise(cell) and ("id" not in cell or stored_ids.count(cell.id) != 1):
            raise ValueError(
                f"cell {index + 1} of {path} is an exercise, and needs a unique id under which "
                'students\' edits are stored. Set "nbformat_minor" to 5 in the file, and save it '
                "in JupyterLab"
            )
    return Notebook(path, path.stem, cells, is_custom)
