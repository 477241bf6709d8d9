"""MIME types of the static files that the dashboard and the site's preview server send."""

import mimetypes

MIME_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".json": "application/json",
    ".mjs": "text/javascript",
    ".png": "image/png",
    ".svg": "image/svg+xml",
    ".wasm": "application/wasm",
    ".woff": "font/woff",
    ".woff2": "font/woff2",
}
"""MIME type by file extension."""


def register_mime_types() -> None:
    """Override the operating system's entries in `mimetypes` with `MIME_TYPES`.

    On Windows, `mimetypes` reads the registry, which may map ``.js`` to ``text/plain``. Browsers
    reject modules, stylesheets and WebAssembly that are served with the wrong type.
    """
    for extension, mime_type in MIME_TYPES.items():
        mimetypes.add_type(mime_type, extension)
