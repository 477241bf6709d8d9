"""A minimal static host, for `harness.run_server`: `static_host.py ROOT --port N --no-browser`.

It sends MIME types only for HTML, JavaScript and CSS, and no special headers.
"""

import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class Handler(SimpleHTTPRequestHandler):
    def guess_type(self, path):
        is_known = path.endswith((".html", ".js", ".css"))
        return super().guess_type(path) if is_known else "application/octet-stream"


if __name__ == "__main__":
    root, _, port, _ = sys.argv[1:]
    ThreadingHTTPServer(("127.0.0.1", int(port)), partial(Handler, directory=root)).serve_forever()
