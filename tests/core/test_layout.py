"""The core's packages are layered: each imports only from itself and from lower layers."""

import re
from pathlib import Path

import pytest

import ssmamp_core

CORE_DIRECTORY = Path(ssmamp_core.__file__).parent
LAYER_ORDER = [
    "arrays",
    "checks",
    "routines",
    "status",
    "quadrature",
    "model",
    "amp",
    "lbanded",
    "study",
    "solver",
    "wireless",
]


@pytest.mark.parametrize(
    "package", [path.parent.name for path in CORE_DIRECTORY.glob("*/__init__.py")]
)
def test_package_imports_only_from_lower_layers(package):
    source = "".join(
        path.read_text(encoding="utf-8") for path in (CORE_DIRECTORY / package).rglob("*.py")
    )
    imported = set(re.findall(r"from ssmamp_core(?:\.| import )(\w+)", source))
    assert imported
    assert imported <= set(LAYER_ORDER[: LAYER_ORDER.index(package) + 1])
