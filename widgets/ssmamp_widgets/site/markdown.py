"""Render a notebook's Markdown cells to HTML, typesetting formulas with KaTeX at build time."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from bs4 import BeautifulSoup, Tag
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath

from ssmamp_widgets.site import downloads
from ssmamp_widgets.site.notebooks import Notebook

Formula = tuple[str, bool]
"""A formula's TeX source, and whether it is displayed as a block."""

_SUBSCRIPTS = str.maketrans("0123456789+−", "₀₁₂₃₄₅₆₇₈₉₊₋")
_SUPERSCRIPTS = str.maketrans("0123456789+−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻")


class _Renderer(IPythonRenderer):
    """Jupyter's renderer, with placeholders for formulas."""

    def __init__(self, notebook: Notebook) -> None:
        directory = str(notebook.path.parent)
        super().__init__(escape=False, embed_images=True, exclude_anchor_links=True, path=directory)
        self.formulas: list[Formula] = []

    def inline_math(self, body: str) -> str:
        return self._defer_formula(body, display_mode=False)

    def block_math(self, body: str) -> str:
        return self._defer_formula(body, display_mode=True)

    def latex_environment(self, name: str, body: str) -> str:
        return self.block_math(f"\\begin{{{name}}}{body}\\end{{{name}}}")

    def block_html(self, html: str) -> str:
        # Embedding images also closes every open tag, and would put an answer outside <details>.
        return super().block_html(html) if "<img" in html else f"{html}\n"

    def inline_html(self, html: str) -> str:
        return super().inline_html(html) if "<img" in html else html

    def _defer_formula(self, formula: str, display_mode: bool) -> str:
        """Append `formula` to `formulas`, and return a placeholder with its index."""
        self.formulas.append((formula, display_mode))
        return f"<!--formula {len(self.formulas) - 1}-->"


def render_markdown_cells(
    notebook: Notebook, typeset: Callable[[list[Formula], Path], list[str]]
) -> dict[int, str]:
    """Return the HTML of each Markdown cell of `notebook`, by cell index.

    `typeset` is `typeset_formulas` with its first argument bound.
    """
    renderer, cells = _Renderer(notebook), {}
    for index, cell in enumerate(notebook.cells):
        if cell.cell_type == "markdown":
            renderer.attachments = cell.get("attachments", {})
            cells[index] = MarkdownWithMath(renderer).render(cell.source)
    formulas = typeset(renderer.formulas, notebook.path)
    return {
        index: re.sub(r"<!--formula (\d+)-->", lambda match: formulas[int(match[1])], html)
        for index, html in cells.items()
    }


def typeset_formulas(katex_script: Path, formulas: list[Formula], path: Path) -> list[str]:
    """Return the HTML of the `formulas` in the notebook `path`, using a copy of formulas.mjs."""
    message = f"KaTeX cannot typeset a formula in {path}"
    stdin = json.dumps(formulas)
    return list(
        json.loads(downloads.run_program("node", katex_script, stdin=stdin, error_message=message))
    )


def highlight_python(source: str) -> str:
    """Return `source` as HTML, in the same form as a fenced code block."""
    return IPythonRenderer().block_code(source, "python")


def get_title(notebook: Notebook, markdown_html: Mapping[int, str]) -> str:
    """Return the first level-1 heading as plain text, or else the notebook's default title."""
    heading = BeautifulSoup("".join(markdown_html.values()), "html.parser").h1
    if heading is None:
        return notebook.default_title
    for formula in heading.select(".katex"):
        formula.replace_with(_format_mathml(formula.select("semantics")[0]))
    return " ".join(heading.get_text().split()) or notebook.default_title


def _format_mathml(element: Tag) -> str:
    """Return a MathML element as one line of Unicode text, such as "ℓ₁" or "1/√N"."""
    parts = [_format_mathml(child) for child in element.find_all(recursive=False)]
    match element.name, parts:
        case "annotation", _:
            return ""
        case "msub" | "msup" | "msubsup" as name, [base, *scripts]:
            tables = {"msub": [_SUBSCRIPTS], "msup": [_SUPERSCRIPTS]}.get(
                name, [_SUBSCRIPTS, _SUPERSCRIPTS]
            )
            return base + "".join(map(str.translate, scripts, tables))
        case "mfrac", _:
            return "/".join(map(_parenthesize, parts))
        case "msqrt", _:
            return "√" + _parenthesize("".join(parts))
    return "".join(parts) if parts else element.get_text()


def _parenthesize(text: str) -> str:
    return f"({text})" if re.search("[+−/]", text) else text
