"""A stock Firefox, driven over WebDriver BiDi. Playwright needs its own patched build instead."""

import json
import shutil
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import websocket

from tests.browser import harness

FIREFOX_EXECUTABLE = shutil.which("firefox") or shutil.which("firefox-esr")

_POINTER_DOWN, _POINTER_UP = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
_GET_BOUNDING_BOX_JS = """([selector, text]) => {
  const node = [...document.querySelectorAll(selector)].find(
    (match) => match.checkVisibility() && match.textContent.includes(text));
  node?.scrollIntoView({ block: "nearest" });
  return node?.getBoundingClientRect();
}"""


class Tab:
    """A Firefox tab. Methods named like those of Playwright's `Page` behave the same way."""

    def __init__(self, connection, download_directory):
        self.error_log = harness.PageErrorLog()
        self._connection, self._download_directory = connection, download_directory
        self._send_command("session.new", capabilities={})
        self._send_command(
            "session.subscribe", events=["log.entryAdded", "network.beforeRequestSent"]
        )
        self._context = self._send_command("browsingContext.create", type="tab")["context"]
        self._send_command(
            "browsingContext.setViewport", context=self._context, viewport=harness.LAPTOP_VIEWPORT
        )

    def goto(self, url):
        self._send_command(
            "browsingContext.navigate", context=self._context, url=url, wait="complete"
        )

    def evaluate(self, function, argument=None):
        """Call the JavaScript `function` with `argument`, and return its JSON-decoded result."""
        call = f"({function})({json.dumps(argument)})"
        reply = self._send_command(
            "script.evaluate",
            expression=f"(async () => JSON.stringify((await {call}) ?? null))()",
            target={"context": self._context},
            awaitPromise=True,
        )
        assert reply["type"] == "success", reply["exceptionDetails"]["text"]
        return json.loads(reply["result"]["value"])

    def wait_for_element(self, selector, text=""):
        """Wait for a visible element that contains `text`, and return its bounding box."""
        return harness.wait_until(
            lambda: self.evaluate(_GET_BOUNDING_BOX_JS, [selector, text]),
            f"{selector} shows {text!r}",
        )

    def click(self, selector, text=""):
        self._perform_mouse_actions(
            _make_move_action(self.wait_for_element(selector, text), 0.5),
            _POINTER_DOWN,
            _POINTER_UP,
        )

    @contextmanager
    def drag(self, selector, start, end):
        """Drag from fraction `start` to `end` of an element's width; release after the block."""
        box = self.wait_for_element(selector)
        self._perform_mouse_actions(
            _make_move_action(box, start),
            _POINTER_DOWN,
            _make_move_action(box, end) | {"duration": 200},
        )
        yield
        self._perform_mouse_actions(_POINTER_UP)

    def wait_for_download(self, pattern):
        """Wait for a download matching `pattern`. Firefox keeps the file empty until complete."""
        return harness.wait_until(
            lambda: next(
                (f for f in self._download_directory.glob(pattern) if f.stat().st_size), None
            ),
            f"{pattern} is saved",
        )

    def _perform_mouse_actions(self, *actions):
        mouse = {"type": "pointer", "id": "mouse", "actions": actions}
        self._send_command("input.performActions", context=self._context, actions=[mouse])

    def _send_command(self, method, **params):
        """Send a command, and record the events that precede its reply."""
        self._connection.send(json.dumps({"id": 1, "method": method, "params": params}))
        while (message := json.loads(self._connection.recv()))["type"] == "event":
            event = message["params"]
            if "request" in event:
                self.error_log.on_request(event["request"]["url"])
            elif event["level"] == "error":
                self.error_log.errors.append(event["text"])
        assert message["type"] == "success", message
        return message["result"]


def _make_move_action(box, fraction):
    x, y = box["x"] + fraction * box["width"], box["y"] + box["height"] / 2
    return {"type": "pointerMove", "x": round(x), "y": round(y)}


@contextmanager
def open_tab():
    """Open a tab of 1366 × 768 in a new Firefox, with an empty profile."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        profile, download_directory = Path(directory), Path(directory, "downloads")
        download_directory.mkdir()
        settings = {
            "browser.download.folderList": 2,
            "browser.download.dir": str(download_directory),
        }
        lines = [f'user_pref("{key}", {json.dumps(value)});' for key, value in settings.items()]
        (profile / "user.js").write_text("\n".join(lines))
        options = (
            "--headless",
            "--no-remote",
            "--profile",
            directory,
            "--remote-debugging-port",
            "0",
        )
        with subprocess.Popen([FIREFOX_EXECUTABLE, *options], stderr=subprocess.DEVNULL) as process:
            try:
                with closing(_connect(profile / "WebDriverBiDiServer.json")) as connection:
                    yield Tab(connection, download_directory)
            finally:
                process.terminate()


def _connect(address_file):
    harness.wait_until(lambda: address_file.exists() and address_file.read_text(), "Firefox starts")
    url = "ws://{ws_host}:{ws_port}/session".format(**json.loads(address_file.read_text()))
    return websocket.create_connection(url, harness.TIMEOUT_S, suppress_origin=True)
