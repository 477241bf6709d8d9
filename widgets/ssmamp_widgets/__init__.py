"""The interactive explorer, and the widgets for building custom panels."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ssmamp_widgets.controls import Choice, Controls, Slider, Toggles
    from ssmamp_widgets.explorer import Explorer
    from ssmamp_widgets.page import Download, Note, box
    from ssmamp_widgets.panel import Frame, LivePanel
    from ssmamp_widgets.plot import Plot
    from ssmamp_widgets.worker import checkpoint

__all__ = [
    "Choice",
    "Controls",
    "Download",
    "Explorer",
    "Frame",
    "LivePanel",
    "Note",
    "Plot",
    "Slider",
    "Toggles",
    "box",
    "checkpoint",
]


def __getattr__(name: str) -> object:
    """Import exports lazily, so that the command line starts without loading ipywidgets."""
    if name in __all__:
        for module in ("worker", "page", "controls", "plot", "panel", "explorer"):
            if export := getattr(import_module(f"{__name__}.{module}"), name, None):
                return export
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
