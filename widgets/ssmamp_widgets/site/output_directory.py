"""Write the site to its output directory, modifying only files that a build has created."""

import re
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from ssmamp_widgets.site.archives import Files

MANIFEST = ".ssmamp-site"
"""Name of the file that lists the last build's files, one relative POSIX path per line."""

_ASSET_DIRECTORY_PATTERN = re.compile(rb"assets/[\w-]+-[0-9a-f]{12}")


def add_hashed_assets(site: Files, name: str, contents: Files) -> str:
    """Add `contents` to `site` under ``assets/<name>-<content hash>``, and return that path.

    A changed file gets a new URL, so a browser's cache never mixes the files of two builds.
    """
    digest = sha256()
    for path in sorted(contents):
        digest.update(path.encode() + sha256(contents[path]).digest())
    asset_directory = f"assets/{name}-{digest.hexdigest()[:12]}"
    site |= {f"{asset_directory}/{path}": data for path, data in contents.items()}
    return asset_directory


def check_output_directory(directory: Path, file_names: Iterable[str] = ()) -> None:
    """Check that a build can write `file_names` to `directory` without overwriting user files.

    Raises
    ------
    FileExistsError
        If `directory` is neither new, empty nor an earlier build, or if one of `file_names`
        exists there and is not in the manifest.
    """
    has_content = directory.is_file() or any(directory.glob("*"))
    if has_content and not (directory / MANIFEST).is_file():
        raise FileExistsError(
            f"{directory} exists and is not a site built by ssmamp (it has no {MANIFEST}), so it "
            "was not modified. Specify a new or empty directory"
        )
    for name in set(file_names) - _list_generated_files(directory):
        if (directory / name).exists():
            raise FileExistsError(
                f"{directory / name} is not from an earlier build and would be overwritten. "
                "Move or rename it"
            )


def list_pages(directory: Path) -> list[str]:
    """Return the sorted file names of the pages that earlier builds wrote to `directory`."""
    return sorted(name for name in _list_generated_files(directory) if name.endswith(".html"))


def read_pages(directory: Path, page_names: Iterable[str]) -> Files:
    """Return the pages `page_names` of the build in `directory`, and the assets that they load."""
    pages = {name: (directory / name).read_bytes() for name in page_names}
    matches = _ASSET_DIRECTORY_PATTERN.findall(b"\n".join(pages.values()))
    prefixes = tuple({f"{match.decode()}/" for match in matches})
    asset_names = (name for name in _list_generated_files(directory) if name.startswith(prefixes))
    return pages | {name: (directory / name).read_bytes() for name in asset_names}


def write_site(directory: Path, site: Files) -> None:
    """Replace the build in `directory` with `site`, keeping user files such as .git or CNAME."""
    check_output_directory(directory, site)
    directory.mkdir(parents=True, exist_ok=True)
    previous_files = _list_generated_files(directory)
    # The manifest lists both builds while files are written, so an interrupted build can be rerun.
    _write_manifest(directory, previous_files | site.keys())
    # Pages are written last, so that after a failure each one still finds its assets.
    for name in sorted(site, key=lambda name: name.endswith(".html")):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        _replace_file(directory / name, site[name])
    for name in previous_files - site.keys():
        (directory / name).unlink()
        for parent in Path(name).parents[:-1]:
            if not any((directory / parent).iterdir()):
                (directory / parent).rmdir()
    _write_manifest(directory, site)


def _list_generated_files(directory: Path) -> set[str]:
    """Return the manifest's entries that exist in `directory`."""
    manifest = directory / MANIFEST
    entries = manifest.read_text("utf-8").splitlines() if manifest.is_file() else []
    return {path.relative_to(directory).as_posix() for path in directory.rglob("*")} & set(entries)


def _write_manifest(directory: Path, file_names: Iterable[str]) -> None:
    text = "".join(f"{name}\n" for name in sorted(file_names))
    _replace_file(directory / MANIFEST, text.encode())


def _replace_file(path: Path, data: bytes) -> None:
    """Write `data` to `path` atomically, so that a failure leaves the previous content."""
    with TemporaryDirectory(dir=path.parent, prefix=".ssmamp-") as temporary_directory:
        (temporary_path := Path(temporary_directory, path.name)).write_bytes(data)
        temporary_path.replace(path)
