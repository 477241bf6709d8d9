"""Sphinx configuration. Neither the build nor the built pages use the network."""

import sys
import tomllib
from pathlib import Path

DOCS_DIRECTORY = Path(__file__).parent
sys.path.append(str(DOCS_DIRECTORY / "extensions"))

project = "ssmamp"
pyproject = tomllib.loads((DOCS_DIRECTORY.parent / "pyproject.toml").read_text("utf-8"))
release = pyproject["project"]["version"]

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.viewcode",
    "myst_parser",
    "numpydoc",
    "api_reference",
    "mathml",
]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
smartquotes = False  # It would turn the "--" of an option into a dash.
default_role = "py:obj"

api_modules = [
    "ssmamp_core",
    "ssmamp_core.lbanded",
    "ssmamp_widgets",
    "ssmamp_widgets.explorer",
    "ssmamp_widgets.figures",
]
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # The docstrings give the types.
autosummary_generate = False
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"ssmamp {release}"
html_math_renderer = "mathml"
html_show_copyright = False
html_show_search_summary = False  # Summaries are fetched, which fails on a file:// URL.
html_static_path = ["static"]
html_css_files = ["math.css"]
