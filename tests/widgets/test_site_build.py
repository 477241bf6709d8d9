"""Input validation, output directory and preview of `ssmamp site`. Browser tests build a site."""

import json
import re
import subprocess
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path
from socket import create_server
from urllib.request import urlopen

import nbformat
import psutil
import pytest
from ssmamp_widgets.cli import EXIT_BAD_INPUT, main
from ssmamp_widgets.site import build, downloads, markdown, notebooks, pages
from ssmamp_widgets.site.output_directory import MANIFEST, add_hashed_assets, write_site

EMPTY_SNAPSHOT = {"outputs": {}, "messages": []}


def read_tree(root):
    files = (path for path in root.rglob("*") if path.is_file() and path.name != MANIFEST)
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in files}


def get_error_output(capsys, *arguments):
    assert main(["site", *map(str, arguments)]) == EXIT_BAD_INPUT
    return capsys.readouterr().err


@pytest.mark.parametrize("name", ["index.html", ".hidden"])
def test_existing_non_site_path_is_not_modified(tmp_path, capsys, name):
    (tmp_path / name).write_bytes(b"user data")
    assert "was not modified" in get_error_output(capsys, tmp_path)
    assert "was not modified" in get_error_output(capsys, tmp_path / name)
    assert read_tree(tmp_path) == {name: b"user data"}


def test_rebuild_replaces_generated_files_and_keeps_user_files(tmp_path):
    write_site(tmp_path, {"index.html": b"1", "assets/old/fonts/a": b"1", "removed.html": b"1"})
    (tmp_path / "CNAME").write_bytes(b"user data")
    write_site(tmp_path, site := {"index.html": b"2", "assets/new/a": b"2"})
    assert read_tree(tmp_path) == site | {"CNAME": b"user data"}
    assert not (tmp_path / "assets/old").exists()
    with pytest.raises(FileExistsError, match="CNAME is not from an earlier build"):
        write_site(tmp_path, {"index.html": b"3", "CNAME": b"3"})
    assert read_tree(tmp_path) == site | {"CNAME": b"user data"}


@pytest.mark.parametrize("successful_write_count", range(6))
def test_failed_write_truncates_no_file_and_can_be_retried(
    tmp_path, monkeypatch, successful_write_count
):
    old_site = {"index.html": b"old page", "assets/old/a": b"old asset"}
    new_site = {"index.html": b"new page", "assets/new/a": b"new asset", "assets/new/b": b"b"}
    write_site(tmp_path, old_site)
    write_counter, open_path = count(1), Path.open

    def open_on_full_disk(path, mode="r", *arguments, **options):
        file = open_path(path, mode, *arguments, **options)
        if "w" in mode and next(write_counter) > successful_write_count:
            file.close()
            raise OSError("No space left on device")
        return file

    with monkeypatch.context() as patch, suppress(OSError):
        patch.setattr(Path, "open", open_on_full_disk)
        write_site(tmp_path, new_site)
    files = read_tree(tmp_path).items()
    assert old_site.items() <= files or new_site.items() <= files
    write_site(tmp_path, new_site)
    assert read_tree(tmp_path) == new_site


@pytest.fixture
def build_with_markdown(tmp_path, monkeypatch):
    """A function that builds tmp_path/"site" without Pyodide, and returns its messages.

    Its keywords are the Markdown of custom notebooks. Each build has a different asset.
    """
    build_counter = count()

    def generate_files(lessons, kept_titles, build_directory, on_progress):
        site = {"licences.txt": b""}
        frontend = add_hashed_assets(site, "page", {"page.js": b"%d" % next(build_counter)})
        assets = {"frontend": frontend, "katex": "", "plotly": ""}
        for lesson in lessons:
            html = markdown.render_markdown_cells(lesson, lambda formulas, path: [])
            site[lesson.page_name] = pages.render_page(lesson, html, EMPTY_SNAPSHOT, assets)
        return site | {"index.html": json.dumps(kept_titles).encode()}

    def build_site(removed_pages=(), **sources):
        for name, source in sources.items():
            notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(source)])
            nbformat.write(notebook, tmp_path / f"{name}.ipynb")
        paths, messages = [tmp_path / f"{name}.ipynb" for name in sources], []
        build.build_site(tmp_path / "site", paths, messages.append, removed_pages)
        return messages

    monkeypatch.setattr(notebooks, "NOTEBOOK_DIRECTORY", tmp_path / "no lessons")
    monkeypatch.setattr(downloads, "check_tools", lambda: None)
    monkeypatch.setattr(build, "_generate_files", generate_files)
    return build_site


def test_rebuild_keeps_earlier_page_and_its_assets_until_removal(tmp_path, build_with_markdown):
    build_with_markdown(week1="```\n# A comment\n```\n\nWeek *1* & 2\n===")
    first_build = read_tree(tmp_path / "site")
    del first_build["index.html"], first_build["licences.txt"]
    for _ in range(2):
        assert "Keeping week1.html" in build_with_markdown(week2="No heading")[0]
        site = read_tree(tmp_path / "site")
        assert first_build.items() <= site.items()
        assert json.loads(site["index.html"]) == {"week1.html": "Week 1 & 2"}
        assert len(site) == 6

    for page_name in "week3", "index.html", "week2.html":
        with pytest.raises(ValueError, match=r"cannot remove .*\(week1.html\)"):
            build_with_markdown([page_name], week2="")
    build_with_markdown(["week1.ipynb"])
    site = read_tree(tmp_path / "site")
    assert first_build.keys().isdisjoint(site)
    assert json.loads(site["index.html"]) == {"week2.html": "week2"}


def test_notebook_links_lead_to_pages_and_broken_links_are_reported(tmp_path, build_with_markdown):
    build_with_markdown(**{"week 1": ""})
    (tmp_path / "site/slides.pdf").write_bytes(b"user data")
    messages = build_with_markdown(
        week2="[a](./week%201.ipynb#Top) [b](../notes/week2.ipynb)"
        " <a href='./dashboard.ipynb'>c</a>"
        " [d](slides.pdf) [e](https://example.org/week2.ipynb) [f](#Top) `<a href='code.txt'>`"
        " [g](week3.ipynb) [h](data/A.csv) ![i](figure.png)"
    )
    page = (tmp_path / "site/week2.html").read_text("utf-8")
    for url in (
        '"week%201.html#Top"',
        '"week2.html"',
        "'index.html'",
        '"https://example.org/week2.ipynb"',
    ):
        assert f"<a href={url}>" in page
    broken_links = re.findall("week2.html links to (.*?),", "\n".join(messages))
    assert broken_links == ["data/A.csv", "figure.png", "week3.ipynb"]


@pytest.mark.filterwarnings("ignore:.*id")
@pytest.mark.parametrize(("minor_version", "ids"), [(4, [None]), (5, [None]), (5, ["a", "a"])])
def test_exercise_without_a_stable_id_is_rejected(tmp_path, minor_version, ids):
    cell = nbformat.v4.new_code_cell(metadata={"tags": ["exercise"]})
    del cell["id"]
    cells = [cell | ({"id": cell_id} if cell_id else {}) for cell_id in ids]
    document = {"nbformat": 4, "nbformat_minor": minor_version, "metadata": {}, "cells": cells}
    (path := tmp_path / "custom.ipynb").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="needs a unique id"):
        notebooks.load_lessons([path])


def test_asset_path_changes_only_with_content():
    variants = [{"a": b"1", "b": b"2"}, {"b": b"2", "a": b"1"}, {"a": b"1", "b": b"3"}]
    first, same, changed = (add_hashed_assets({}, "page", contents) for contents in variants)
    assert first == same != changed


@pytest.fixture
def skip_build(monkeypatch):
    monkeypatch.setattr(build, "build_site", lambda *arguments, **options: None)


def test_preview_hint_does_not_depend_on_shell_quoting(skip_build, capsys):
    assert main(["site", "Tom's site"]) == 0
    stdout = capsys.readouterr().out
    assert "Tom's site" in stdout
    assert "add --serve" in stdout


MAIN_WITH_WINDOWS_MIME_TYPES = """
import mimetypes
from ssmamp_widgets.cli import main
from ssmamp_widgets.site import build

for extension in ".js", ".css", ".wasm":
    mimetypes.add_type("text/plain", extension)
build.build_site = lambda *arguments, **options: None
main()
"""


@pytest.mark.slow
def test_preview_overrides_system_mime_types_and_binds_to_loopback(tmp_path):
    expected_types = {"a.js": "text/javascript", "a.css": "text/css", "a.wasm": "application/wasm"}
    write_site(directory := tmp_path / "my site", dict.fromkeys(expected_types, b"content"))
    arguments = "site", directory, "--serve", "--no-browser"
    command = [sys.executable, "-c", MAIN_WITH_WINDOWS_MIME_TYPES, *arguments]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = next(word for line in process.stdout for word in line.split() if "://" in word)
            assert {socket.laddr.ip for socket in process.net_connections()} == {"127.0.0.1"}
            for name, mime_type in expected_types.items():
                with urlopen(url + name, timeout=60) as response:
                    assert response.headers.get_content_type() == mime_type
                    assert response.read() == b"content"
        finally:
            process.terminate()


def test_preview_port_in_use_is_reported(skip_build, tmp_path, capsys):
    with create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        message = get_error_output(capsys, tmp_path, "--serve", "--no-browser", "--port", port)
    assert f"cannot serve on port {port}" in message


def test_port_without_serve_is_rejected(skip_build, tmp_path, capsys):
    assert "--port 8000 requires --serve" in get_error_output(capsys, tmp_path, "--port", 8000)


def test_removal_of_an_unknown_page_is_rejected(tmp_path, capsys):
    assert "cannot remove week3.html" in get_error_output(capsys, tmp_path, "--remove-page=week3")


def test_missing_npm_is_reported(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "needs npm" in get_error_output(capsys, tmp_path / "site")
    assert not (tmp_path / "site").exists()


@pytest.mark.parametrize("text", [b"", b"print(1)", b"[]", b"{}", b'{"nbformat": 4}', b"\xff"])
def test_invalid_notebook_error_names_the_file(tmp_path, capsys, text):
    (path := tmp_path / "custom.ipynb").write_bytes(text)
    message = get_error_output(capsys, tmp_path / "site", "--notebook", path)
    assert "custom.ipynb is not a Jupyter notebook" in message


def test_duplicate_page_name_is_rejected(tmp_path, capsys):
    nbformat.write(nbformat.v4.new_notebook(), path := tmp_path / "Index.ipynb")
    assert "already has a page" in get_error_output(capsys, tmp_path / "site", "--notebook", path)


INT_SLIDER_MESSAGE = json.dumps({"state": {"_model_name": "IntSliderModel", "_dom_classes": []}})


@pytest.mark.parametrize(
    ("snapshot", "message"),
    [
        (
            {"failure": {"cell": 1, "reason": "No scipy", "type": "ModuleNotFoundError"}},
            "(?s)cell 2 .*No scipy.*no SciPy",
        ),
        ({"failure": {"cell": 0, "reason": "Typo", "type": "NameError"}}, "Pyodide:\nTypo$"),
        (
            {"outputs": {}, "messages": [[INT_SLIDER_MESSAGE, []]]},
            "IntSlider, which the site cannot render",
        ),
    ],
)
def test_unsupported_custom_notebook_fails_the_build(tmp_path, snapshot, message):
    notebook = notebooks.Notebook(tmp_path / "custom.ipynb", "Custom", [], is_custom=True)
    with pytest.raises(ValueError, match=message):
        pages.render_page(notebook, {}, snapshot, {})
