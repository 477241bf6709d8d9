"""Chunked file upload. Jupyter's websocket drops any message over 10 MB."""

import io
from collections.abc import Callable, Iterable
from importlib.resources import files
from typing import Any

import traitlets

from ssmamp_widgets.page import PageWidget, bundle_scripts

MAX_BYTES = 200 * 2**20
CHUNK_BYTES = 4 * 2**20

_PACKAGE_DIRECTORY = files("ssmamp_widgets.data")


class Upload(PageWidget):
    """A drop zone and file picker that uploads one file to the kernel.

    The kernel requests one chunk at a time, and keeps the content in memory only.

    Parameters
    ----------
    label : str
        The title of the drop zone.
    suffixes : iterable of str
        The file extensions that the picker offers.
    on_file : callable
        Called as ``on_file(name, file)`` when the upload is complete. It must call `accept_file` or
        `reject`, immediately or later.
    size_limit_hint : str, optional
        Appended to the error for a file over `MAX_BYTES`, which is rejected before any transfer.
    """

    _esm = bundle_scripts() + (_PACKAGE_DIRECTORY / "upload.js").read_text("utf-8")
    _css = PageWidget._css + (_PACKAGE_DIRECTORY / "data.css").read_text("utf-8")
    label = traitlets.Unicode().tag(sync=True)
    accept = traitlets.Unicode().tag(sync=True)
    status = traitlets.Unicode().tag(sync=True)
    warning = traitlets.Bool().tag(sync=True)
    is_loading = traitlets.Bool(help="True until `accept_file` or `reject` is called.")

    def __init__(
        self,
        label: str,
        suffixes: Iterable[str],
        on_file: Callable[[str, io.BytesIO], object],
        size_limit_hint: str = "",
    ) -> None:
        super().__init__(label=label, accept=",".join(suffixes))
        self._on_file, self._size_limit_hint = on_file, size_limit_hint
        self._transfer_id, self._name, self._size = "", "", 0
        self._file = io.BytesIO()
        self._current_description = ""

    def accept_file(self, description: str) -> None:
        """Show `description` as the current file, until the next call."""
        self._current_description = description
        self.update(status=description, warning=False, is_loading=False)

    def reject(self, reason: str) -> None:
        """Show `reason` as a warning. The previously accepted file remains current."""
        current_file_text = (
            f" Still in use: {self._current_description}." if self._current_description else ""
        )
        self.update(
            status=f"{reason.rstrip('.')}.{current_file_text}", warning=True, is_loading=False
        )

    def _handle_message(self, widget: object, message: dict[str, Any], buffers: Any) -> None:
        if message["call"] == "chunk":
            message["chunk"] = b"".join(buffers)
        super()._handle_message(widget, message, buffers)

    def _on_offer(self, transfer_id: str, name: str, size: int) -> None:
        """Start a transfer. `transfer_id` distinguishes its chunks from a superseded transfer's."""
        self._transfer_id, self._name, self._size, self._file = (
            transfer_id,
            name,
            size,
            io.BytesIO(),
        )
        if size > MAX_BYTES:
            self._end_transfer()
            limit_text = (
                f"{size / 2**20:,.1f} MB, and the page takes {MAX_BYTES // 2**20} MB at most"
            )
            self.reject(f"{name} has {limit_text}. {self._size_limit_hint}".strip())
        else:
            self._continue_transfer()

    def _on_chunk(self, transfer_id: str, chunk: bytes) -> None:
        if transfer_id != self._transfer_id:
            return
        if chunk:
            self._file.write(chunk)
            self._continue_transfer()
        else:
            self._end_transfer()
            self.reject(f"The browser could not read {self._name}. Choose it again")

    def _continue_transfer(self) -> None:
        """Request the next chunk, or pass the complete file to `on_file`."""
        start = self._file.tell()
        if start < self._size:
            self._show_progress(f"Uploading {self._name}: {start / self._size:.0%}")
            self.send(
                {"transfer_id": self._transfer_id, "start": start, "end": start + CHUNK_BYTES}
            )
        else:
            self._show_progress(f"Reading {self._name}…")
            self._on_file(self._name, self._end_transfer())

    def _show_progress(self, status: str) -> None:
        self.update(status=status, warning=False, is_loading=True)

    def _end_transfer(self) -> io.BytesIO:
        """End the transfer, and return the bytes received."""
        self.send({"transfer_id": self._transfer_id, "isFinished": True})
        file, self._file, self._transfer_id = self._file, io.BytesIO(), ""
        file.seek(0)
        return file
