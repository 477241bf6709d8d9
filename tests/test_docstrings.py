"""Every export has a numpydoc docstring and an entry in the built reference, and examples run."""

import doctest
import inspect
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from numpydoc.docscrape import NumpyDocString

ROOT = Path(__file__).parents[1]
PUBLIC_MODULES = ["ssmamp_core", "ssmamp_core.lbanded", "ssmamp_widgets", "ssmamp_widgets.figures"]
EXPORTS = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in map(import_module, PUBLIC_MODULES)
    for name in module.__all__
}
CALLABLE_NAMES = [
    name
    for name, value in EXPORTS.items()
    if inspect.isclass(value) or inspect.isfunction(inspect.unwrap(value))
]
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__")
    for package in (ROOT / "ssmamp_core", ROOT / "widgets/ssmamp_widgets")
    for path in sorted(package.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def get_parameter_names(value):
    """Return the named parameters of a function, or of a constructor that ssmamp defines."""
    function = value.__init__ if inspect.isclass(value) else value
    if not getattr(function, "__module__", "").startswith("ssmamp_"):
        return set()
    return {
        name
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and name != "self"
        and not name.startswith("_")
    }


@pytest.mark.parametrize("name", CALLABLE_NAMES)
def test_export_has_numpydoc_docstring(name):
    value = EXPORTS[name]
    # A dataclass without a docstring gets its signature as one.
    assert value.__doc__ and not value.__doc__.startswith(f"{value.__name__}(")
    sections = NumpyDocString(inspect.getdoc(value))
    entries = sections["Parameters"] + sections["Other Parameters"] + sections["Attributes"]
    documented_names = {word for entry in entries for word in re.findall(r"\w+", entry.name)}
    assert get_parameter_names(value) <= documented_names
    if not inspect.isclass(value) and inspect.signature(value).return_annotation is not None:
        assert sections["Returns"] or sections["Yields"]


@pytest.mark.parametrize("module_name", MODULES_WITH_EXAMPLES)
def test_docstring_examples_pass(module_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    results = doctest.testmod(import_module(module_name), optionflags=flags, verbose=False)
    assert results.attempted > 0
    assert results.failed == 0


@pytest.fixture(scope="module")
def html_pages(tmp_path_factory):
    """Build a copy of the manual with warnings as errors, and return the text of each page."""
    directory = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "docs", directory / "docs")
    for name in ("README.md", "CHANGELOG.md", "pyproject.toml"):
        shutil.copy(ROOT / name, directory)
    command = [sys.executable, "-m", "sphinx", "--fail-on-warning", "--quiet", "docs", "html"]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=600)
    assert process.returncode == 0, process.stderr
    return [path.read_text(encoding="utf-8") for path in directory.glob("html/**/*.html")]


@pytest.mark.slow
def test_built_reference_lists_every_export_and_loads_no_remote_asset(html_pages):
    html = "".join(html_pages)
    anchors = set(re.findall(r'\bid="(?:module-)?(ssmamp_[\w.]+)"', html))
    assert set(EXPORTS) <= anchors
    assert "<math" in html
    assert not re.findall(r'<(?:script|link|img)\b[^>]*\b(?:src|href)="(?:https?:)?//[^"]*', html)
