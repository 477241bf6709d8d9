"""A local HTTP server for previewing a built site."""

import webbrowser
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from ssmamp_widgets.mime_types import register_mime_types
from ssmamp_widgets.server import LOOPBACK_ADDRESS


def serve_preview(directory: Path, port: int | None = None, open_browser: bool = True) -> None:
    """Serve `directory` on 127.0.0.1 until the process is interrupted.

    Unlike ``python -m http.server``, the MIME types do not depend on the Windows registry.

    Parameters
    ----------
    directory : pathlib.Path
        The site's output directory.
    port : int, optional
        The TCP port. Defaults to a free one.
    open_browser : bool
        Whether to open the site in the default browser.

    Raises
    ------
    OSError
        If `port` cannot be bound.
    """
    register_mime_types()
    handler = partial(SimpleHTTPRequestHandler, directory=directory)
    try:
        server = ThreadingHTTPServer((LOOPBACK_ADDRESS, port or 0), handler)
    except OSError as error:
        raise OSError(f"cannot serve on port {port}: {error.strerror}") from error
    with server:
        url = f"http://{LOOPBACK_ADDRESS}:{server.server_port}/"
        print(f"Serving the site at {url} (press Ctrl+C to stop)", flush=True)
        if open_browser:
            # webbrowser.open blocks until the browser exits if BROWSER names a plain command.
            Thread(target=webbrowser.open, args=[url], daemon=True).start()
        server.serve_forever()
