"""Exercise cells on the dashboard, which has no password and must not run a visitor's code."""

from typing import Any

from nbconvert.preprocessors import Preprocessor
from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell

from ssmamp_widgets.server import is_exercise

_READ_ONLY_TEMPLATE = """~~~~~~python
{source}
~~~~~~

This exercise is read-only here. To edit it, run `ssmamp lab` and open `{name}.ipynb`."""


class ReadOnlyExercises(Preprocessor):
    """Inserts each exercise's code as Markdown, because voila hides the source of code cells."""

    def preprocess(
        self, nb: NotebookNode, resources: dict[str, Any]
    ) -> tuple[NotebookNode, dict[str, Any]]:
        cells, may_fail = [], False
        for cell in nb.cells:
            if is_exercise(cell):
                name = resources["metadata"]["name"]
                cells.append(
                    new_markdown_cell(_READ_ONLY_TEMPLATE.format(source=cell.source, name=name))
                )
            # A stub may raise, and so may a cell that calls it. voila would end the page there.
            if may_fail := may_fail or is_exercise(cell):
                cell.metadata.tags = [*cell.metadata.get("tags", ()), "raises-exception"]
            cells.append(cell)
        nb.cells = cells
        return nb, resources
