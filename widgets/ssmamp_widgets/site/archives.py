"""ZIP archives of the site's Python packages, without the files that a browser never loads."""

import re
from collections.abc import Iterable, Mapping
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

Files = dict[str, bytes]
"""File contents, keyed by relative POSIX path."""

_EXCLUDED_PATHS = re.compile(
    r"""
    /(tests|testing|f2py|include|_examples|__pycache__|labextension|nbextension)/
    | \.(pyi|pxd|a|h|c)$ | \.data/ | \.dist-info/(?!METADATA$)
    | ^plotly/package_data/.*\.js$
    | ^ssmamp_widgets/(notebooks|server|site/static)/
    """,
    re.VERBOSE,
)


def read_zip(archive: Path) -> Files:
    """Return every file in the ZIP file `archive`."""
    with ZipFile(archive) as zip_file:
        return {name: zip_file.read(name) for name in zip_file.namelist() if not name.endswith("/")}


def create_zip(contents: Files) -> bytes:
    """Return `contents` as a ZIP file without timestamps, so that its hash is reproducible."""
    buffer = BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name in sorted(contents):
            archive.writestr(ZipInfo(name), contents[name], ZIP_DEFLATED)
    return buffer.getvalue()


def read_wheels(wheels: Iterable[Path]) -> Files:
    """Return the runtime files of `wheels`."""
    return _drop_excluded_files(
        {name: data for wheel in wheels for name, data in read_zip(wheel).items()}
    )


def read_ssmamp_packages() -> Files:
    """Return the runtime files of the installed ssmamp_core and ssmamp_widgets."""
    packages = [Path(str(files(name))) for name in ("ssmamp_core", "ssmamp_widgets")]
    return _drop_excluded_files(
        {
            path.relative_to(package.parent).as_posix(): path.read_bytes()
            for package in packages
            for path in package.rglob("*")
            if path.is_file()
        }
    )


def substitute_bytecode(contents: Files, bytecode: Mapping[str, bytes]) -> Files:
    """Replace each source file that is in `bytecode` with its .pyc, to shorten Python's startup."""
    return dict(
        (f"{name}c", bytecode[name]) if name in bytecode else (name, data)
        for name, data in contents.items()
    )


def _drop_excluded_files(contents: Files) -> Files:
    return {name: data for name, data in contents.items() if not _EXCLUDED_PATHS.search(name)}
