"""The widgets' base class, and the basic widgets: status text, buttons and containers."""

import threading
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import anywidget
import ipywidgets
import traitlets

_STATIC_DIRECTORY = files("ssmamp_widgets") / "static"


def _read_static_files(*file_names: str) -> str:
    return "\n".join((_STATIC_DIRECTORY / name).read_text("utf-8") for name in file_names)


def bundle_scripts(*file_names: str) -> str:
    """Concatenate the shared scripts and the named static files into one ES module.

    anywidget loads a module from a blob URL, where relative imports do not resolve.
    """
    return _read_static_files("shared.js", "connection.js", *file_names)


class PageWidget(anywidget.AnyWidget):
    """Base class that provides the shared stylesheet and dispatches browser messages.

    The message ``{"call": "x", ...}`` calls the method ``_on_x``, with its other entries as
    keyword arguments.
    """

    _css = _read_static_files("widgets.css", "explorer.css", "connection.css")

    def __init__(self, **traits: Any) -> None:
        super().__init__(**traits)
        self._send_lock = threading.RLock()
        self.on_msg(self._handle_message)

    def update(self, **traits: Any) -> None:
        """Set `traits` and send them to the browser in one message. Thread-safe."""
        with self._send_lock, self.hold_sync():
            for name, value in traits.items():
                setattr(self, name, value)

    def _handle_message(self, _: object, message: dict[str, Any], buffers: object) -> None:
        getattr(self, f"_on_{message.pop('call')}")(**message)

    def _on_rendered(self) -> None:
        """Resend the state, because the browser drops updates while it creates its widgets."""
        with self._send_lock:
            self.send_state([key for key in self.keys if not key.startswith("_")])

    def send_download(self, file_name: str, content: bytes) -> None:
        """Make the browser download `content` as a file named `file_name`."""
        self.send({"save": file_name}, [content])


class Note(PageWidget):
    """Widget that displays one line of plain text, which screen readers announce.

    Parameters
    ----------
    text : str, optional
        Initial text. Markup is not interpreted.

    Attributes
    ----------
    text : str
        The displayed text.
    warning : bool
        Whether the text has the warning colour.

    Examples
    --------
    >>> from ssmamp_widgets import Note
    >>> note = Note("Running…")
    >>> note.text = "Converged after 12 iterations."
    """

    _esm = bundle_scripts("note.js")
    text = traitlets.Unicode().tag(sync=True)
    warning = traitlets.Bool().tag(sync=True)

    def __init__(self, text: str = "") -> None:
        super().__init__(text=text)

    def set_text(self, text: str, warning: bool = False) -> None:
        """Replace the text and its style in one message.

        Parameters
        ----------
        text : str
            The new text.
        warning : bool, default False
            Whether to use the warning colour.
        """
        self.update(text=text, warning=warning)


class Download(PageWidget):
    """Button that generates a file when clicked and downloads it in the browser.

    Parameters
    ----------
    label : str
        Text of the button.
    create_file : callable
        Called without arguments on each click. Returns the file name and the content as bytes.

    Attributes
    ----------
    disabled : bool
        Whether the button is disabled.

    Examples
    --------
    >>> from ssmamp_widgets import Download
    >>> download = Download("Save the MSE", lambda: ("mse.csv", b"1.0,0.1,0.01"))
    """

    _esm = bundle_scripts("download.js")
    label = traitlets.Unicode().tag(sync=True)
    disabled = traitlets.Bool().tag(sync=True)

    def __init__(self, label: str, create_file: Callable[[], tuple[str, bytes]]) -> None:
        super().__init__(label=label)
        self._create_file = create_file

    def _on_click(self) -> None:
        self.send_download(*self._create_file())


def box(*children: ipywidgets.Widget, classes: str = "ssm-column") -> ipywidgets.Box:
    """Arrange widgets in a row or a column.

    Parameters
    ----------
    *children : ipywidgets.Widget
        The widgets, in display order.
    classes : str, default "ssm-column"
        Space-separated CSS classes that set the layout, such as ``"ssm-row"``.

    Returns
    -------
    ipywidgets.Box
        The container.

    Examples
    --------
    >>> from ssmamp_widgets import Note, box
    >>> row = box(Note("Left"), Note("Right"), classes="ssm-row")
    >>> [child.text for child in row.children]
    ['Left', 'Right']
    """
    container = ipywidgets.Box(children)
    add_classes(container, f"ssm-box {classes}")
    return container


def add_classes(widget: ipywidgets.DOMWidget, classes: str) -> None:
    """Add the space-separated CSS `classes` to `widget` in one message."""
    with widget.hold_sync():
        for name in classes.split():
            widget.add_class(name)


def create_button(
    label: str, on_click: Callable[[], object], disabled: bool = False
) -> ipywidgets.Button:
    """Create a styled button that calls `on_click` without arguments."""
    widget = ipywidgets.Button(description=label, disabled=disabled).add_class("ssm-button")
    widget.on_click(lambda _: on_click())
    return widget
