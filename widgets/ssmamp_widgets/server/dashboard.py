"""voila server with the explorer at / and each lesson at /NAME.ipynb."""

import os
import re
import webbrowser
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from threading import Thread
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from tornado.web import HTTPError, StaticFileHandler
from traitlets import Bool, default
from voila.app import Voila
from voila.tornado.handler import TornadoVoilaHandler
from voila.tornado.treehandler import TornadoVoilaTreeHandler

from ssmamp_widgets.mime_types import register_mime_types
from ssmamp_widgets.server import DASHBOARD_NOTEBOOK, LOOPBACK_ADDRESS, NOTEBOOK_DIRECTORY
from ssmamp_widgets.server.exercises import ReadOnlyExercises
from ssmamp_widgets.server.kernels import NO_PING_SETTINGS, NoDelayConnection, build_kernel_config
from ssmamp_widgets.server.sessions import SessionKernelManager

# voila's template links icon fonts on a CDN, although its bundle also contains them.
_REMOTE_STYLESHEET_PATTERN = re.compile(r'<link rel="stylesheet" href="https://[^>]*>')

# The page needs no other extension, and would download them all; plotly's alone is 5 MB.
_ALLOWED_EXTENSIONS = [
    "@jupyter-widgets/jupyterlab-manager",
    "@voila-dashboards/widgets-manager8",
    "anywidget",
]

# As a static file, plotly.js compiles while voila starts. Tornado sends long-lived cache headers
# for a URL with the query parameter v.
_HEAD_WITH_PLOTLY = f"""<head><script>
globalThis.ssmampPlotly = import("/plotly.min.js?v={version("plotly")}").then(() => Plotly);
</script>"""

_REPLACED_HANDLERS = (TornadoVoilaHandler, TornadoVoilaTreeHandler)
_KERNEL_ID_PATTERN = re.compile(r'"kernelId": "([\w-]+)"')

_ERROR_PAGE_TEMPLATE = """<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width">
<link rel="icon" href="data:,">
<title>ssmamp</title>
<p style="max-width: 32rem; margin: 20vh auto; font: 1.2rem/1.5 system-ui, sans-serif">{}</p>
</html>
"""
_SESSION_LIMIT_MESSAGE = (
    "This dashboard already has the maximum of {} pages open. This one will open automatically "
    "when another closes. Whoever runs the dashboard can raise the limit with "
    "<code>--max-visitors</code>."
)
_CROSS_SITE_MESSAGE = 'Another site asked for this page. <a href="">Open the ssmamp dashboard</a>'
_RETRY_INTERVAL_S = 3  # Rejecting a request is cheap, and a reload may be rejected once.


class _NotebookHandler(TornadoVoilaHandler):  # type: ignore[misc]
    """Renders a notebook, subject to the session limit and the cross-site check."""

    _is_disconnected = False
    _kernel_id: str | None = None

    async def get(self, path: str) -> None:
        notebook, manager = path or DASHBOARD_NOTEBOOK, self.kernel_manager
        if not self.contents_manager.file_exists(notebook):
            raise HTTPError(404)
        if self._is_cross_site():
            return self._send_error_page(403, _CROSS_SITE_MESSAGE)
        if not await manager.reserve_slot():
            self.set_header("Refresh", _RETRY_INTERVAL_S)
            return self._send_error_page(503, _SESSION_LIMIT_MESSAGE.format(manager.max_visitors))
        try:
            async with manager.startup_semaphore:
                if not self._is_disconnected:
                    await self._send_notebook(notebook)
        finally:
            manager.assign_slot(self._kernel_id)
        if self._is_disconnected and self._kernel_id in manager:
            await manager.shutdown_kernel(self._kernel_id)

    def on_connection_close(self) -> None:
        self._is_disconnected = True

    def _is_cross_site(self) -> bool:
        """Return whether the request is cross-site, other than a user-activated navigation."""
        headers = self.request.headers
        is_same_origin = headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        is_click = "Sec-Fetch-User" in headers and headers.get("Sec-Fetch-Dest") == "document"
        return not (self.check_origin() and (is_same_origin or is_click))

    def _send_error_page(self, status: int, message: str) -> None:
        self.set_status(status)
        self.finish(_ERROR_PAGE_TEMPLATE.format(message))

    async def _send_notebook(self, notebook: str) -> None:
        # Reading the token sets the XSRF cookie, which a closing page needs to stop its kernel.
        _ = self.xsrf_token
        async for html in self.get_generator(notebook):
            # voila exposes the new kernel's ID only in the HTML.
            if match := _KERNEL_ID_PATTERN.search(html):
                self._kernel_id = match[1]
            self.write(
                _REMOTE_STYLESHEET_PATTERN.sub("", html).replace("<head>", _HEAD_WITH_PLOTLY, 1)
            )
            self.flush()


class _NativeKernelSpecManager(KernelSpecManager):
    """Searches no directories, so the only kernel is this interpreter, which has ssmamp."""

    @default("kernel_dirs")
    def _get_default_kernel_dirs(self) -> list[str]:
        return []


class _DashboardApp(Voila):  # type: ignore[misc]
    should_open_page = Bool()

    def init_handlers(self) -> list[Any]:
        handler_options = {
            "template_paths": self.template_paths,
            "config": self.config,
            "voila_configuration": self.voila_configuration,
        }
        routes = [route for route in super().init_handlers() if route[1] not in _REPLACED_HANDLERS]
        plotly_options = {"path": str(files("plotly") / "package_data")}
        return [
            (r"/([\w-]+\.ipynb|)", _NotebookHandler, handler_options),
            (r"/(plotly\.min\.js)", StaticFileHandler, plotly_options),
            *routes,
        ]

    def launch_browser(self) -> None:
        """Print and open the URL once listening. voila's version leaves a temporary file behind."""
        print(f"The explorer is at {self.connection_url} (Ctrl+C stops it)", flush=True)
        if self.should_open_page:
            Thread(target=webbrowser.open, args=[self.connection_url], daemon=True).start()


def serve_dashboard(
    *,
    port: int | None,
    open_browser: bool,
    kernel_timeout: int,
    max_visitors: int,
    notebook_directory: Path = NOTEBOOK_DIRECTORY,
) -> None:
    """Run the dashboard on the loopback interface until interrupted.

    Parameters
    ----------
    port : int or None
        TCP port. With None, the first free port from 8866.
    open_browser : bool
        Whether to open the explorer in the default browser.
    kernel_timeout : int
        Seconds after which a disconnected page's kernel is shut down. 0 disables the timeout.
    max_visitors : int
        Maximum number of concurrent pages.
    notebook_directory : Path, optional
        Directory to serve, by default the bundled notebooks.
    """
    # OpenBLAS's idle threads would spin for tens of milliseconds, on the core that the browser
    # needs. With this setting, the kernels' threads sleep after 2¹⁸ cycles.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    register_mime_types()
    config = build_kernel_config()
    config.SessionKernelManager.update(
        cull_idle_timeout=kernel_timeout, cull_interval=1, max_visitors=max_visitors
    )
    # Disable automatic restarts, because a restarted kernel has none of the page's widgets.
    config.KernelRestarter.restart_limit = 0
    config.Voila.update(
        ip=LOOPBACK_ADDRESS,
        root_dir=str(notebook_directory),
        log_level="ERROR",
        # voila would otherwise run any voila.py in the working directory as its configuration.
        config_file_paths=[],
        kernel_websocket_connection_class=NoDelayConnection,
        # There is no authentication, so check the Host header to prevent DNS rebinding.
        tornado_settings={"allow_remote_access": False, **NO_PING_SETTINGS},
    )
    if port is not None:
        config.Voila.update(port=port, port_retries=0)
    config.VoilaConfiguration.update(
        multi_kernel_manager_class=SessionKernelManager,
        kernel_spec_manager_class=_NativeKernelSpecManager,
        extension_allowlist=_ALLOWED_EXTENSIONS,
        allow_template_override="NO",
        preheat_kernel=True,
    )
    config.VoilaExecutor.cell_error_instruction = "Run “ssmamp lab” to see its traceback."
    config.VoilaExporter.preprocessors = [ReadOnlyExercises]
    # Preheat two kernels with the explorer rendered. Delay refills until the page has loaded.
    config.VoilaKernelManager.update(
        kernel_pools_config={DASHBOARD_NOTEBOOK: {"pool_size": 2}, "default": {"pool_size": 0}},
        fill_delay=2,
    )

    server = _DashboardApp(config=config, should_open_page=open_browser)
    server.initialize([])
    server.start()
