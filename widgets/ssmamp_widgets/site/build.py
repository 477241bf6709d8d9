"""`ssmamp site`: download the dependencies, prerender the pages, and write the output directory."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ssmamp_widgets.site import (
    archives,
    downloads,
    frames,
    licences,
    links,
    markdown,
    minify,
    notebooks,
    pages,
)
from ssmamp_widgets.site.archives import Files
from ssmamp_widgets.site.notebooks import Notebook
from ssmamp_widgets.site.output_directory import (
    add_hashed_assets,
    check_output_directory,
    list_pages,
    read_pages,
    write_site,
)

_PACKAGE_ROOT = files("ssmamp_widgets")


def build_site(
    output_directory: Path,
    custom_notebooks: Iterable[Path] = (),
    on_progress: Callable[[str], object] = print,
    removed_pages: Iterable[str] = (),
) -> None:
    """Build the explorer and the lessons as a static site.

    Parameters
    ----------
    output_directory : pathlib.Path
        A new or empty directory, or an earlier build. It is modified only after every page has
        been rendered.
    custom_notebooks : iterable of pathlib.Path
        Notebooks to add as further lessons. Other pages of an earlier build are kept unchanged.
    on_progress : callable
        Called with a status message before each build step, and with each warning.
    removed_pages : iterable of str
        Pages of an earlier build to delete, such as ``"week3.html"``. The suffix is optional.

    Raises
    ------
    OSError
        If npm, Node.js or pip is missing or fails, or if the build would overwrite a user's file.
    ValueError
        If a custom notebook is invalid or cannot run under Pyodide, or if a page in
        `removed_pages` does not exist or is being built.
    """
    check_output_directory(output_directory)
    lessons = notebooks.load_lessons(custom_notebooks)
    kept_names = _select_kept_pages(output_directory, lessons, removed_pages)
    kept_files = read_pages(output_directory, kept_names)
    kept_titles = {name: pages.read_title(kept_files[name]) for name in kept_names}
    for name in kept_names:
        on_progress(f"Keeping {name} from an earlier build. Pass --remove-page to delete it.")
    downloads.check_tools()
    with TemporaryDirectory() as build_directory:
        site = kept_files | _generate_files(
            lessons, kept_titles, Path(build_directory), on_progress
        )
    for name in (*kept_names, *(lesson.page_name for lesson in lessons)):
        site[name] = links.rewrite_notebook_links(site[name], site)
    write_site(output_directory, site)
    for name in list_pages(output_directory):
        for url in links.find_broken_links(output_directory / name):
            on_progress(
                f"Warning: {name} links to {url}, which is not in {output_directory}. Copy the "
                "file there, add it with --notebook, or correct the link."
            )


def _select_kept_pages(
    output_directory: Path, lessons: Sequence[Notebook], removed_pages: Iterable[str]
) -> list[str]:
    """Return the pages in `output_directory` that this build neither replaces nor removes."""
    built_names = {notebooks.EXPLORER_PAGE, *(lesson.page_name for lesson in lessons)}
    candidates = [name for name in list_pages(output_directory) if name not in built_names]
    removed_names = {
        f"{Path(page).name.removesuffix('.html').removesuffix('.ipynb')}.html"
        for page in removed_pages
    }
    if unknown_names := sorted(removed_names.difference(candidates)):
        raise ValueError(
            f"cannot remove {unknown_names[0]}: only a page of an earlier build that this build "
            f"does not write can be removed ({', '.join(candidates) or 'there is none'})"
        )
    return [name for name in candidates if name not in removed_names]


def _generate_files(
    lessons: Sequence[Notebook],
    kept_titles: Mapping[str, str],
    build_directory: Path,
    on_progress: Callable[[str], object],
) -> Files:
    """Return every file of the site, using `build_directory` for intermediate files."""
    on_progress("Downloading Pyodide, NumPy and the other dependencies with npm and pip…")
    node_modules = downloads.install_npm_packages(build_directory)
    wheels = downloads.download_wheels(downloads.WHEELS, build_directory / "wheels")
    packages = {"packages": archives.read_wheels(wheels), "ssmamp": archives.read_ssmamp_packages()}
    has_custom_lessons = any(lesson.is_custom for lesson in lessons)
    extra_wheels = []
    if kept_titles or has_custom_lessons:  # A kept page's wheels are only needed for licences.txt.
        extra_wheels = downloads.download_wheels(
            downloads.CUSTOM_NOTEBOOK_WHEELS, build_directory / "extras"
        )
    if has_custom_lessons:
        packages["extras"] = archives.read_wheels(extra_wheels)

    typeset_formulas = partial(
        markdown.typeset_formulas, _copy_node_script("formulas.mjs", build_directory)
    )
    markdown_html = {
        lesson.page_name: markdown.render_markdown_cells(lesson, typeset_formulas)
        for lesson in lessons
    }
    explorer = notebooks.create_explorer(_build_menu(lessons, markdown_html, kept_titles))
    markdown_html[explorer.page_name] = {}
    sources = [explorer, *lessons]

    on_progress(f"Prerendering {len(sources)} pages…")
    snapshots, bytecode = _run_prerenderer(sources, packages, build_directory)

    minify_script = _copy_node_script("minify.mjs", build_directory)
    minify.minify_widget_sources(minify_script, snapshots[sources.index(explorer)])
    frontend = minify.minify_files(minify_script, _bundle_frontend())

    site = {"licences.txt": licences.collect_licences(node_modules, wheels + extra_wheels)}

    def add_asset(name: str, suffix: str, data: bytes) -> str:
        return f"{add_hashed_assets(site, name, {name + suffix: data})}/{name}{suffix}"

    packages["library"] = archives.read_zip(node_modules / "pyodide/python_stdlib.zip")
    zip_urls = {
        name: add_asset(
            name, ".zip", archives.create_zip(archives.substitute_bytecode(contents, bytecode))
        )
        for name, contents in packages.items()
    }
    plotly_bundle = node_modules / "plotly.js-cartesian-dist-min/plotly-cartesian.min.js"
    assets: dict[str, Any] = {
        "frontend": add_hashed_assets(site, "page", frontend),
        "editor": add_asset("editor", ".js", _bundle_editor(build_directory)),
        "katex": add_hashed_assets(site, "katex", _read_katex(node_modules / "katex/dist")),
        "pyodide": add_hashed_assets(site, "pyodide", _read_pyodide(node_modules / "pyodide")),
        "plotly": add_asset("plotly", ".js", plotly_bundle.read_bytes()),
        "stdlib": zip_urls["library"],
        "archives": [zip_urls["packages"], zip_urls["ssmamp"]],
    }
    custom_assets: dict[str, Any] = {}
    # A custom notebook may use any trace type, so it needs the full plotly.js.
    if has_custom_lessons:
        [plotly_wheel] = (wheel for wheel in extra_wheels if wheel.name.startswith("plotly"))
        full_bundle = archives.read_zip(plotly_wheel)["plotly/package_data/plotly.min.js"]
        custom_assets = {
            "plotly": add_asset("plotly", ".js", full_bundle),
            "archives": [*assets["archives"], zip_urls["extras"]],
        }

    on_progress("Computing the frames of the main sliders…")
    frame_urls = {
        name: add_asset(f"frames-{name}", ".bin", packed_frames)
        for name, packed_frames in frames.pack_default_frames().items()
    }

    for notebook, snapshot in zip(sources, snapshots, strict=True):
        urls = assets | custom_assets if notebook.is_custom else assets
        worker_urls = [f"{urls['pyodide']}/pyodide.asm.wasm", urls["stdlib"], *urls["archives"]]
        page_assets = urls | {"downloadBytes": sum(len(site[url]) for url in worker_urls)}
        if notebook is explorer:
            page_assets["frames"] = frame_urls
        site[notebook.page_name] = pages.render_page(
            notebook, markdown_html[notebook.page_name], snapshot, page_assets
        )
    return site


def _build_menu(
    lessons: Sequence[Notebook],
    markdown_html: Mapping[str, Mapping[int, str]],
    kept_titles: Mapping[str, str],
) -> dict[str, str]:
    """Return the label of each page by name: built-in lessons, kept pages, then custom ones."""
    labels = {
        lesson.page_name: lesson.format_menu_label(
            markdown.get_title(lesson, markdown_html[lesson.page_name])
        )
        for lesson in lessons
    }
    built_in_names = (lesson.page_name for lesson in lessons if not lesson.is_custom)
    return {name: labels[name] for name in built_in_names} | dict(kept_titles) | labels


def _run_prerenderer(
    sources: Sequence[Notebook], packages: dict[str, Files], build_directory: Path
) -> tuple[list[dict[str, Any]], Files]:
    """Run `prerender.prerender_pages` under Node.js; return the page snapshots and the bytecode."""
    for contents in packages.values():
        for name, data in contents.items():
            (path := build_directory / "python" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
    inputs = [{"cells": source.code_cells, "is_custom": source.is_custom} for source in sources]
    (build_directory / "pages.json").write_text(json.dumps(inputs))
    downloads.run_program(
        "node",
        _copy_node_script("prerender.mjs", build_directory),
        error_message="Pyodide failed under Node.js, which must be version 18 or later",
    )
    snapshots = json.loads((build_directory / "snapshots.json").read_text())
    return snapshots, archives.read_zip(build_directory / "bytecode.zip")


def _copy_node_script(name: str, build_directory: Path) -> Path:
    """Copy the script `name` next to node_modules, so that its imports resolve; return its path."""
    (build_directory / name).write_bytes((pages.STATIC / name).read_bytes())
    return build_directory / name


def _bundle_editor(build_directory: Path) -> bytes:
    """Return editor.js and the parts of CodeMirror that it imports, as one minified module."""
    _copy_node_script("editor.js", build_directory)
    script = _copy_node_script("bundle_editor.mjs", build_directory)
    message = "esbuild could not bundle the editor"
    return downloads.run_program("node", script, error_message=message).encode()


def _bundle_frontend() -> Files:
    """Return the site's script, stylesheet and web worker, concatenated from their sources."""

    def concatenate_files(*names: str) -> bytes:
        return b"\n".join(_PACKAGE_ROOT.joinpath(name).read_bytes() for name in names)

    scripts = (
        f"site/static/{name}.js"
        for name in ("models", "views", "cells", "exercises", "frames", "page")
    )
    stylesheets = (
        "site/static/page.css",
        "site/static/exercises.css",
        "static/widgets.css",
        "lessons/lessons.css",
    )
    return {
        "page.js": concatenate_files("static/shared.js", *scripts),
        "page.css": concatenate_files(*stylesheets),
        "kernel.js": concatenate_files("site/static/kernel.js"),
    }


def _read_katex(package: Path) -> Files:
    """Return KaTeX's stylesheet and WOFF2 fonts. Every browser that runs Pyodide supports WOFF2."""
    paths = [package / "katex.min.css", *package.glob("fonts/*.woff2")]
    return {path.relative_to(package).as_posix(): path.read_bytes() for path in paths}


def _read_pyodide(package: Path) -> Files:
    """Return Pyodide's runtime, renaming .mjs to .js: some hosts have no MIME type for .mjs."""
    names = "pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm"
    return {name.replace(".mjs", ".js"): (package / name).read_bytes() for name in names}
