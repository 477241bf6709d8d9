"""A Sphinx math renderer that converts LaTeX to MathML, which browsers draw without a script."""

import re

from docutils import nodes
from docutils.utils.math import MathError
from docutils.utils.math.latex2mathml import tex2mathml
from sphinx.application import Sphinx
from sphinx.util import logging
from sphinx.writers.html5 import HTML5Translator

logger = logging.getLogger(__name__)

ACCENTED_SYMBOL = re.compile(r"\\(?:tilde|hat|bar)\b\s*(?:\{[^{}]*\}|\\[A-Za-z]+|[A-Za-z])")


def normalise_latex(latex: str) -> str:
    """Rewrite the two constructs that docutils' converter gets wrong.

    It lacks the generic ellipsis, and sets a subscript underneath an accented symbol unless the
    symbol is in a group of several elements.
    """
    latex = re.sub(r"\\dots\b", r"\\ldots", latex)
    return ACCENTED_SYMBOL.sub(r"{\g<0>{}}", latex)


def visit_math(translator: HTML5Translator, node: nodes.Element) -> None:
    """Write the MathML of `node`, or warn if its LaTeX cannot be converted."""
    is_block = isinstance(node, nodes.math_block)
    # In a math directive, a blank line separates two equations.
    equations = normalise_latex(node.astext()).strip().split("\n\n")
    try:
        markup = "".join(tex2mathml(latex, as_block=is_block) for latex in equations)
    except MathError as error:
        logger.warning("cannot convert %r to MathML: %s", node.astext(), error, location=node)
    else:
        translator.body.append(f'<div class="math">{markup}</div>' if is_block else markup)
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (visit_math, None), (visit_math, None))
