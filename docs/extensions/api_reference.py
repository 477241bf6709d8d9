"""A Sphinx extension that writes `api/`: a page for each name in `__all__` of `api_modules`.

autosummary's own generator finds no docstring for a re-exported constant, and gives `Sweep` and
`sweep` the same file on a case-insensitive file system.
"""

import inspect
import shutil
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx
from sphinx.pycode import ModuleAnalyzer
from sphinx.util.inspect import signature, stringify_signature

SECTION_TITLES = {"function": "Functions", "class": "Classes", "data": "Constants and type aliases"}
MEMBER_OVERRIDES = {"MessageSpace": "residual, gram, best, centre"}
"""The members to document, for classes whose other members are internal."""


def get_kind(value: object) -> str:
    """Return the key of `SECTION_TITLES` under which `value` is documented."""
    if inspect.isclass(value):
        return "class"
    return "function" if inspect.isfunction(inspect.unwrap(value)) else "data"


def get_autodoc_options(value: object) -> list[str]:
    """Return the options that list a class's members, except those from third-party bases."""
    if not inspect.isclass(value):
        return []
    if value.__name__ in MEMBER_OVERRIDES:
        return [f":members: {MEMBER_OVERRIDES[value.__name__]}"]
    bases = [base.__name__ for base in value.__mro__ if not base.__module__.startswith("ssmamp_")]
    return [":members:", ":special-members: __call__", f":inherited-members: {', '.join(bases)}"]


def format_constructor_signature(
    app: Sphinx, kind: str, name: str, value: Any, *_: object
) -> tuple[str, None] | None:
    """Use `__init__` for a class's signature. autodoc prefers `__new__`, a widget's `*args`."""
    if kind != "class" or not inspect.isfunction(value.__init__):
        return None
    parameters = signature(value.__init__, bound_method=True)
    return stringify_signature(parameters, show_annotation=False), None


def find_constant_docstring(name: str, value: object) -> list[str]:
    """Return the lines of the docstring that follows the assignment of `value` to `name`."""
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("ssmamp_") and vars(module).get(name) is value:
            docstrings = ModuleAnalyzer.for_module(module_name).find_attr_docs()
            if ("", name) in docstrings:
                return docstrings["", name]
    return []


def format_directive(header: str, options: list[str], content: list[str]) -> str:
    return "\n   ".join([f".. {header}", *options, "", *content]) + "\n"


def write_page(path: Path, title: str, blocks: list[str]) -> None:
    path.write_text("\n".join([title, "=" * len(title), "", *blocks]), encoding="utf-8")


def write_module_pages(module_name: str, output_directory: Path) -> None:
    """Write a page for each export of the module, and an overview that links to them."""
    module = import_module(module_name)
    parent = import_module(module_name.partition(".")[0])
    # A name that the top-level package exports too is documented there.
    duplicate_names = {
        name
        for name in set(module.__all__) & set(parent.__all__)
        if module is not parent and getattr(module, name) is getattr(parent, name)
    }
    exports: dict[str, dict[str, Any]] = {kind: {} for kind in SECTION_TITLES}
    for name in sorted(
        set(module.__all__) - duplicate_names, key=lambda name: (name.lower(), name)
    ):
        if not inspect.ismodule(value := getattr(module, name)):
            exports[get_kind(value)][name] = value

    overview = [f".. automodule:: {module_name}\n"]
    page_names = []
    for kind, title in SECTION_TITLES.items():
        if exports[kind]:
            overview.append(f"{title}\n{'-' * len(title)}\n")
        if kind == "data":
            overview += [
                format_directive(f"py:data:: {name}", [], find_constant_docstring(name, value))
                for name, value in exports[kind].items()
            ]
        elif exports[kind]:
            overview.append(
                format_directive("autosummary::", [":signatures: none"], list(exports[kind]))
            )
            for name, value in exports[kind].items():
                page_names.append(f"{module_name}.{name}-{kind}")
                blocks = [
                    f".. currentmodule:: {module_name}\n",
                    format_directive(f"auto{kind}:: {name}", get_autodoc_options(value), []),
                ]
                write_page(output_directory / f"{page_names[-1]}.rst", name, blocks)
    overview.append(format_directive("toctree::", [":hidden:"], page_names))
    write_page(output_directory / f"{module_name}.rst", module_name, overview)


def write_reference(app: Sphinx) -> None:
    output_directory = Path(app.srcdir, "api")
    shutil.rmtree(output_directory, ignore_errors=True)
    output_directory.mkdir()
    for module_name in app.config.api_modules:
        write_module_pages(module_name, output_directory)


def setup(app: Sphinx) -> None:
    app.add_config_value("api_modules", [], "env")
    app.connect("builder-inited", write_reference)
    app.connect("autodoc-process-signature", format_constructor_signature, priority=100)
