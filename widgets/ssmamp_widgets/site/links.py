"""The relative links of a rendered page: rewrite those to notebooks, and find broken ones."""

import posixpath
import re
from collections.abc import Collection
from html import unescape
from pathlib import Path
from urllib.parse import quote, unquote

from ssmamp_widgets.site.notebooks import get_page_name

# Group 3 is the path of a URL that has no scheme and does not start with "/". Code and the
# embedded JSON do not match, because "<" is escaped there.
_RELATIVE_URL_PATTERN = re.compile(
    r"""(<(?:a|img)\b[^<>]*?\s(?:href|src)=(["']))(?![a-z][a-z\d+.-]*:|/)((?:(?!\2)[^?#])+)""",
    re.IGNORECASE,
)


def rewrite_notebook_links(page: bytes, file_names: Collection[str]) -> bytes:
    """Redirect each link to a notebook, in any directory, to its page if `file_names` has one."""

    def rewrite_link(match: re.Match[str]) -> str:
        name = posixpath.basename(_decode_path(match))
        has_page = name.endswith(".ipynb") and get_page_name(name) in file_names
        return match[1] + quote(get_page_name(name)) if has_page else match[0]

    return _RELATIVE_URL_PATTERN.sub(rewrite_link, page.decode()).encode()


def find_broken_links(page: Path) -> list[str]:
    """Return the relative paths that the file `page` links to or embeds, and that do not exist."""
    paths = map(_decode_path, _RELATIVE_URL_PATTERN.finditer(page.read_text("utf-8")))
    return sorted({path for path in paths if not (page.parent / path).exists()})


def _decode_path(match: re.Match[str]) -> str:
    return unquote(unescape(match[3]))
