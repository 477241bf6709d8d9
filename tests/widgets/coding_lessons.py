"""Read the coding lessons, and run their cells with the stubs or with the folded solutions."""

import ast
import re

import nbformat
from ssmamp_widgets.server import NOTEBOOK_DIRECTORY

CODING_LESSONS = [path.stem for path in sorted(NOTEBOOK_DIRECTORY.glob("*_write_*.ipynb"))]


def read_cells(lesson):
    """Return the cells of `lesson` by id."""
    notebook = nbformat.read(NOTEBOOK_DIRECTORY / f"{lesson}.ipynb", as_version=4)
    return {cell.id: cell for cell in notebook.cells}


def read_solutions(lesson):
    """Return the source of each exercise cell by id, with the folded solution for its stub."""
    cells, pattern = read_cells(lesson), r"<summary>Solution</summary>\s+```python\n(.*?)```"
    return {
        name: re.search(pattern, cells[f"{name}-help"].source, re.DOTALL)[1]
        + cell.source.splitlines()[-1]
        for name, cell in cells.items()
        if "exercise" in cell.metadata.get("tags", [])
    }


def run_cell(source, namespace):
    """Run `source`, and return the value of its last line."""
    module = ast.parse(source)
    last_line = ast.Expression(module.body.pop().value)
    exec(compile(module, "cell", "exec"), namespace)
    return eval(compile(last_line, "cell", "eval"), namespace)


def run_lesson(lesson, replacements):
    """Run the code cells, with the sources in `replacements`. Return their values and globals."""
    namespace = {"__name__": "__main__"}
    values = {
        name: run_cell(replacements.get(name, cell.source), namespace)
        for name, cell in read_cells(lesson).items()
        if cell.cell_type == "code"
    }
    return values, namespace
