"""Kernel settings of both servers, which prevent delayed or dropped messages."""

from typing import Any

from jupyter_server.services.kernels.connection.channels import ZMQChannelsWebsocketConnection
from traitlets.config import Config

# A websocket ping timeout would disconnect a busy page. connection.js monitors the connection.
NO_PING_SETTINGS = {"ws_ping_interval": 0, "ws_ping_timeout": 0}


class NoDelayConnection(ZMQChannelsWebsocketConnection):
    """Websocket connection with TCP_NODELAY. Nagle's algorithm delays small messages by 40 ms."""

    def connect(self) -> Any:
        self.websocket_handler.set_nodelay(True)
        return super().connect()


def build_kernel_config() -> Config:
    """Return a configuration with no IOPub message rate limit, and encryption if available."""
    config = Config()
    # Jupyter drops messages above the rate limit, which would leave a stale figure on the page.
    config.ZMQChannelsWebsocketConnection.iopub_msg_rate_limit = 0
    config.KernelManager.transport_encryption = "auto"
    return config
