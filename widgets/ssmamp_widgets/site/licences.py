"""The site's licences.txt, which covers every package that the site distributes."""

import re
from collections.abc import Iterable
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path

from ssmamp_widgets.site.archives import read_zip
from ssmamp_widgets.site.downloads import EDITOR_PACKAGES, NPM_PACKAGES

_LICENCE_PATH = re.compile(r"\.dist-info/(licenses/|LICEN[CS]E|COPYING)")


def collect_licences(node_modules: Path, wheels: Iterable[Path]) -> bytes:
    """Concatenate the licences of ssmamp, Python, the shipped npm packages and `wheels`."""
    ssmamp = distribution("ssmamp")
    texts = {
        f"ssmamp {ssmamp.version}": ssmamp.read_text("licenses/LICENSE"),
        # Its npm package has no licence file.
        f"pyodide {NPM_PACKAGES['pyodide']}": _read_vendored_licence("pyodide.txt"),
        "Python": _read_vendored_licence("python.txt"),
    }
    for name in ("plotly.js-cartesian-dist-min", "katex", *EDITOR_PACKAGES):
        texts[f"{name} {NPM_PACKAGES[name]}"] = (node_modules / name / "LICENSE").read_text("utf-8")
    for wheel in wheels:
        texts |= {
            path: text.decode()
            for path, text in read_zip(wheel).items()
            if _LICENCE_PATH.search(path)
        }
    # The byte-order mark tells a browser the encoding, which a static host may not.
    sections = (f"{'=' * 79}\n{name}\n{'=' * 79}\n\n{text}" for name, text in texts.items())
    return "\n\n".join(sections).encode("utf-8-sig")


def _read_vendored_licence(name: str) -> str:
    return (files(__package__) / "static" / "licences" / name).read_text("utf-8")
