"""The servers of the command line: voila for the dashboard, and JupyterLab."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

LOOPBACK_ADDRESS = "127.0.0.1"
DASHBOARD_NOTEBOOK = "dashboard.ipynb"

# The notebooks are inside the package in a wheel, and at the repository root in a checkout.
_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
_IS_WHEEL = (_PACKAGE_DIRECTORY / "notebooks").is_dir()
NOTEBOOK_DIRECTORY = (
    _PACKAGE_DIRECTORY if _IS_WHEEL else _PACKAGE_DIRECTORY.parents[1]
) / "notebooks"


def is_exercise(cell: Mapping[str, Any]) -> bool:
    """Return whether the notebook cell `cell` is code with the tag ``exercise``."""
    return cell["cell_type"] == "code" and "exercise" in cell["metadata"].get("tags", ())
