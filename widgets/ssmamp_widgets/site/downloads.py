"""The site's pinned third-party dependencies, downloaded with the user's npm and pip."""

import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

# Pyodide's version starts with its Python version, and determines the wheels' platform tag.
PYTHON_VERSION, PLATFORM_TAG = "3.14", "pyemscripten_2026_0_wasm32"
EDITOR_PACKAGES = {
    "@codemirror/autocomplete": "6.20.4",
    "@codemirror/commands": "6.11.2",
    "@codemirror/lang-python": "6.2.1",
    "@codemirror/language": "6.13.2",
    "@codemirror/state": "6.7.6",
    "@codemirror/streamparser": "6.0.0",
    "@codemirror/view": "6.45.0",
    "@lezer/common": "1.5.7",
    "@lezer/highlight": "1.2.5",
    "@lezer/lr": "1.4.15",
    "@lezer/python": "1.1.22",
    "@marijn/find-cluster-break": "1.0.4",
    "crelt": "1.0.7",
    "style-mod": "4.1.5",
    "w3c-keyname": "2.2.8",
}
"""CodeMirror and all its dependencies, loaded only by pages with exercises."""
NPM_PACKAGES = {
    "pyodide": "314.0.8",
    "plotly.js-cartesian-dist-min": "4.1.1",  # A third of the full bundle; has all our trace types.
    "katex": "0.19.9",
    "ws": "8.23.4",  # Pyodide imports it under Node.js. It is not shipped.
    "esbuild": "0.28.2",  # Bundles the editor, and minifies. It is not shipped.
    **EDITOR_PACKAGES,
}
WHEELS = {
    "numpy": "2.6.0",
    "anywidget": "0.11.0",
    "comm": "0.2.3",
    "ipywidgets": "8.1.9",
    "psygnal": "0.17.0",
    "traitlets": "5.16.1",
    "typing_extensions": "4.16.0",
}
CUSTOM_NOTEBOOK_WHEELS = {
    "narwhals": "2.31.0",
    "packaging": "26.4",
    "plotly": "7.3.0",
    "tqdm": "4.70.2",
}
"""Loaded only by custom notebooks, for plotly's graph objects and for `monte_carlo`."""


def check_tools() -> None:
    """Raise OSError if npm, Node.js or pip is not installed."""
    for tool in ("npm", "node"):
        if not shutil.which(tool):
            raise OSError(f"the build needs {tool}, which is not on PATH. It comes with Node.js")
    if not find_spec("pip"):
        raise OSError(f"the build needs pip. Install it with: {sys.executable} -m ensurepip")


def install_npm_packages(directory: Path) -> Path:
    """Install `NPM_PACKAGES` under `directory`, and return the path of node_modules."""
    pins = [f"{name}@{version}" for name, version in NPM_PACKAGES.items()]
    options = "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline", "--loglevel=error"
    message = f"npm could not install {', '.join(pins)}"
    run_program("npm", "install", "--prefix", directory, *options, *pins, error_message=message)
    return directory / "node_modules"


def download_wheels(versions: dict[str, str], directory: Path) -> list[Path]:
    """Download Pyodide wheels of the pinned `versions` to `directory`, and return their paths."""
    pins = [f"{name}=={version}" for name, version in versions.items()]
    target = "--python-version", PYTHON_VERSION, "--platform", PLATFORM_TAG, "--only-binary=:all:"
    options = "--no-deps", "--quiet", "--disable-pip-version-check", "--dest", directory
    pip = sys.executable, "-m", "pip", "download"
    message = f"pip could not download {', '.join(pins)}"
    run_program(*pip, *target, *options, *pins, error_message=message)
    return sorted(directory.glob("*.whl"))


def run_program(program: str, *arguments: str | Path, error_message: str, stdin: str = "") -> str:
    """Run `program` with `arguments` and the input `stdin`, and return its stdout.

    Raises
    ------
    OSError
        If the exit status is nonzero. The message is `error_message` and the end of stderr.
    """
    command = [shutil.which(program) or program, *arguments]  # On Windows npm is npm.cmd.
    result = subprocess.run(
        command, input=stdin, capture_output=True, encoding="utf-8", errors="replace"
    )
    if result.returncode:
        raise OSError(f"{error_message}:\n{result.stderr[-1500:].strip()}")
    return result.stdout
