"""Real servers and a real browser, for the browser tests and the page benchmarks."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from playwright.sync_api import Error, expect, sync_playwright

TIMEOUT_S = 90  # Timeout of every wait, in seconds.
SSMAMP_EXECUTABLE = str(Path(sys.executable).with_name("ssmamp"))
LAPTOP_VIEWPORT = {"width": 1366, "height": 768}
CHROMIUM_EXECUTABLE = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)


def wait_until(condition, description):
    """Poll `condition()`, and return its first truthy value. `description` is for the timeout."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out after {TIMEOUT_S} s waiting until {description}")
        time.sleep(0.1)
    return value


@dataclass
class Server:
    """A server process on 127.0.0.1, started by `run_server`."""

    process: psutil.Popen
    port: int
    home: Path  # Contains the log, the Jupyter configuration and JupyterLab's notebooks.
    token: str
    prefix: str = ""

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/{self.prefix}"

    def read_log(self):
        return (self.home / "log").read_text()

    def get_kernels(self):
        """Return the running kernel processes, including preheated ones."""
        kernels = []
        for child in self.process.children():
            with suppress(psutil.Error):
                if "ipykernel_launcher" in child.cmdline():
                    kernels.append(child)
        return kernels

    def get_kernel(self, kernel_id):
        [kernel] = [
            process for process in self.get_kernels() if kernel_id in " ".join(process.cmdline())
        ]
        return kernel

    def get_page_kernel(self, page):
        """Return the kernel process of the dashboard tab `page`."""
        settings = json.loads(page.locator("#jupyter-config-data").text_content())
        return self.get_kernel(settings["kernelId"])

    def get_ip_addresses(self):
        """Return every IP address that the server or a kernel listens on or is connected to."""
        connections = [
            connection
            for process in [self.process, *self.get_kernels()]
            for connection in process.net_connections()
        ]
        return {
            endpoint.ip
            for process in connections
            for endpoint in (process.laddr, process.raddr)
            if endpoint
        }

    def get_listening_addresses(self):
        assert self.process.poll() is None, f"the server stopped:\n{self.read_log()}"
        return [
            connection.laddr
            for connection in self.process.net_connections()
            if connection.status == "LISTEN"
        ]


@contextmanager
def run_server(*command, port=0, **environment):
    """Run `command --port N --no-browser` in a temporary directory, with isolated settings."""
    with socket.create_server(("127.0.0.1", port)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as directory, Path(directory, "log").open("w") as log:
        token = secrets.token_hex()
        settings = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
        environment |= {name: f"{directory}/{name}" for name in settings} | {"JUPYTER_TOKEN": token}
        process = psutil.Popen(
            [*command, "--port", str(port), "--no-browser"],
            cwd=directory,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        server = Server(process, port, Path(directory), token)
        try:
            wait_until(server.get_listening_addresses, "the server listens")
            yield server
        finally:
            if process.poll() is None:
                process.terminate()
                process.wait(TIMEOUT_S)


@contextmanager
def serve_site(directory):
    """Serve `directory` from a minimal static host, two path segments below the root."""
    with run_server(
        sys.executable, Path(__file__).with_name("static_host.py"), directory.parents[1]
    ) as host:
        host.prefix = f"{directory.parent.name}/{directory.name}/"
        yield host


def pause_python_download(page):
    """Hold back the static site's Python. Return a function that lets it load."""
    routes = []
    page.context.route("**/pyodide.asm.wasm", lambda route: routes.append(route))

    def resume_download():
        wait_until(lambda: page.wait_for_timeout(10) or routes, "the wasm is requested")
        routes[-1].continue_()

    return resume_download


def install_wheel(directory):
    """Build the wheel and install it under `directory`; return the path to put on PYTHONPATH."""
    python, target = [sys.executable, "-m"], directory / "installed"
    build = [*python, "hatchling", "build", "-t", "wheel", "-d", directory]
    subprocess.run(build, cwd=Path(__file__).parents[2], check=True)
    [wheel] = directory.glob("*.whl")
    install = [*python, "pip", "install", "--no-deps", "--no-index", "--target", target, wheel]
    subprocess.run(install, check=True)
    return target


@contextmanager
def launch_chromium(*options):
    with sync_playwright() as playwright:
        expect.set_options(timeout=1000 * TIMEOUT_S)
        arguments = ["--disable-gpu", *options]
        yield playwright.chromium.launch(executable_path=CHROMIUM_EXECUTABLE, args=arguments)


@dataclass
class PageErrorLog:
    """A page's console errors, uncaught exceptions and requests to hosts other than 127.0.0.1."""

    errors: list = field(default_factory=list)
    external_requests: list = field(default_factory=list)

    def on_console(self, message):
        if message.type == "error":
            self.errors.append(f"{message.text} ({message.location['url']})")

    def on_request(self, url):
        parts = urlsplit(url)
        if parts.scheme not in ("blob", "data", "file") and parts.hostname != "127.0.0.1":
            self.external_requests.append(url)


@contextmanager
def open_fresh_tab(browser, viewport=LAPTOP_VIEWPORT):
    """Open a tab in a new context with an empty cache. `page.error_log` is its `PageErrorLog`."""
    with browser.new_context(viewport=viewport) as context, _open_tab(context) as page:
        yield page


class WarmCacheBrowser:
    """A browser context with a warm code cache, which about halves the CPU time of a page load.

    Compiled scripts last as long as the renderer process, which one blank tab keeps alive if
    Chromium runs with --process-per-site. All other state is reset after each tab.
    """

    def __init__(self, browser):
        self._context = browser.new_context(viewport=LAPTOP_VIEWPORT)
        blank_tab = self._context.new_page()
        blank_tab.route("**", lambda route: route.fulfill(body=""))
        blank_tab.goto("http://127.0.0.1/")
        self._session = self._context.new_cdp_session(blank_tab)

    @contextmanager
    def open_tab(self):
        context, hosts = self._context, set()
        try:
            with _open_tab(context) as page:
                page.on("framenavigated", lambda frame: hosts.add(urlsplit(frame.url).netloc))
                yield page
        finally:
            context.unroute_all(behavior="ignoreErrors")
            context.set_offline(False)
            context.clear_permissions()
            context.clear_cookies()
            for host in filter(None, hosts):
                parameters = {"origin": f"http://{host}", "storageTypes": "local_storage"}
                self._session.send("Storage.clearDataForOrigin", parameters)


@contextmanager
def _open_tab(context):
    context.set_default_timeout(1000 * TIMEOUT_S)
    with context.new_page() as page:
        page.error_log = error_log = PageErrorLog()
        page.on("console", lambda message: error_log.on_console(message))
        page.on("pageerror", lambda error: error_log.errors.append(str(error)))
        context.on("request", on_request := lambda request: error_log.on_request(request.url))
        try:
            yield page
        finally:
            context.remove_listener("request", on_request)
            # Navigate away before closing, so that the unload handler shuts down the kernel.
            page.on("dialog", lambda dialog: dialog.accept())
            with suppress(Error):
                page.goto("about:blank")


def run_in_lab(page, lab, notebook="dashboard.ipynb"):
    """Open a fresh copy of a notebook in JupyterLab, with its own kernel, and run every cell."""
    directory = lab.home / "ssmamp-notebooks"
    name = secrets.token_hex(4)
    shutil.copyfile(directory / notebook, directory / f"{name}.ipynb")
    page.goto(f"{lab.url}lab/workspaces/{name}/tree/{name}.ipynb?token={lab.token}")
    page.get_by_text("| Idle").wait_for()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()
