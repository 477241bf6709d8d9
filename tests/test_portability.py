"""The packages and the tests import only modules that also exist on Windows."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
UNIX_ONLY_IMPORT = re.compile(
    r"^\s*(import|from) (fcntl|grp|posix|pty|pwd|resource|syslog|termios|tty)\b", re.MULTILINE
)


def test_no_unix_only_module_is_imported():
    directories = "ssmamp_core", "widgets", "tests"
    paths = [path for directory in directories for path in (ROOT / directory).rglob("*.py")]
    assert paths
    assert [path for path in paths if UNIX_ONLY_IMPORT.search(path.read_text("utf-8"))] == []
