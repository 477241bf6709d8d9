"""JupyterLab server for the user's copy of the notebooks."""

import shutil
from pathlib import Path
from typing import Any

from jupyterlab.handlers.announcements import NeverCheckForUpdate
from jupyterlab.labapp import LabApp

from ssmamp_widgets.server import DASHBOARD_NOTEBOOK, LOOPBACK_ADDRESS, NOTEBOOK_DIRECTORY
from ssmamp_widgets.server.kernels import NO_PING_SETTINGS, NoDelayConnection, build_kernel_config


def copy_notebooks(directory: Path) -> None:
    """Copy the bundled notebooks into `directory`, without overwriting existing files."""
    directory.mkdir(parents=True, exist_ok=True)
    for notebook in NOTEBOOK_DIRECTORY.glob("*.ipynb"):
        if not (directory / notebook.name).exists():
            shutil.copyfile(notebook, directory / notebook.name)


def _disable_external_requests(_handler: object, page_config: dict[str, Any]) -> dict[str, Any]:
    """Disable the news feed, and voila's preview pane, which loads its icons from a CDN."""
    extensions = [
        "@jupyterlab/apputils-extension:announcements",
        "@voila-dashboards/jupyterlab-preview",
    ]
    disabled = page_config["disabledExtensions"] + extensions
    return page_config | {"disabledExtensions": disabled, "buildCheck": False}


def serve_lab(
    directory: Path, *, port: int | None, open_browser: bool, kernel_timeout: int
) -> None:
    """Run JupyterLab on the loopback interface until interrupted.

    Parameters
    ----------
    directory : Path
        Root directory of the server. Missing notebooks are copied into it.
    port : int or None
        TCP port. With None, the first free port from 8888.
    open_browser : bool
        Whether to open the dashboard notebook in the default browser.
    kernel_timeout : int
        Seconds after which an idle, disconnected kernel is shut down. 0 disables the timeout.
    """
    copy_notebooks(directory)
    config = build_kernel_config()
    if kernel_timeout:
        config.MappingKernelManager.update(cull_idle_timeout=kernel_timeout, cull_interval=1)
    config.ServerApp.update(
        ip=LOOPBACK_ADDRESS,
        root_dir=str(directory.resolve()),
        open_browser=open_browser,
        allow_root=True,
        kernel_websocket_connection_class=NoDelayConnection,
        tornado_settings={
            "page_config_hook": _disable_external_requests,
            "static_custom_path": [str(Path(__file__).with_name("static"))],
            **NO_PING_SETTINGS,
        },
    )
    if port is not None:
        config.ServerApp.update(port=port, port_retries=0)
    # The news feed, the update check and the extension catalogue contact external hosts.
    config.LabApp.update(
        default_url=f"/lab/tree/{DASHBOARD_NOTEBOOK}",
        open_browser=open_browser,
        news_url=None,
        check_for_updates_class=NeverCheckForUpdate,
        extension_manager="readonly",
        custom_css=True,
    )
    LabApp.initialize_server(config=config).start()
