"""The ```python blocks of each page run, in order, as one script. Fragments are marked ```py."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)
SCRIPTS = {
    page.name: script
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (script := "\n".join(BLOCK.findall(page.read_text(encoding="utf-8"))))
}


@pytest.mark.slow
@pytest.mark.parametrize("page", SCRIPTS)
def test_page_examples_run_without_error(page, tmp_path):
    command = [sys.executable, "-c", SCRIPTS[page]]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stderr
