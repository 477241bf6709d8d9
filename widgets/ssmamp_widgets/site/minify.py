"""Minifies the code that a page downloads before its first figure."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ssmamp_widgets.site import downloads
from ssmamp_widgets.site.archives import Files


def minify_files(script: Path, files: Files) -> Files:
    """Return the .js and .css `files`, minified by the Node.js `script`."""
    sources = [(data.decode(), name.rpartition(".")[2]) for name, data in files.items()]
    return dict(zip(files, map(str.encode, _run_minifier(script, sources)), strict=True))


def minify_widget_sources(script: Path, snapshot: dict[str, Any]) -> None:
    """Minify, in place, the widgets' scripts and stylesheets in the messages of `snapshot`."""
    entries = [entry for entry in snapshot.get("messages", []) if "source" in json.loads(entry[0])]
    messages = [json.loads(text) for text, _ in entries]
    texts = [message["source"] for message in messages]
    sources = [(text, "js" if "export default" in text else "css") for text in texts]
    for entry, message, code in zip(entries, messages, _run_minifier(script, sources), strict=True):
        entry[0] = json.dumps(message | {"source": code})


def _run_minifier(script: Path, sources: Sequence[tuple[str, str]]) -> list[str]:
    output = downloads.run_program(
        "node", script, error_message="esbuild could not minify", stdin=json.dumps(sources)
    )
    return list(json.loads(output))
