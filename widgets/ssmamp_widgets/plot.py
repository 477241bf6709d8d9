"""A plotly widget that supports many updates per second."""

import json
from collections.abc import Callable
from datetime import date
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import numpy as np
import traitlets

from ssmamp_core.arrays import Array
from ssmamp_widgets import theme
from ssmamp_widgets.figures.specs import Spec, to_spec
from ssmamp_widgets.figures.view_state import ViewState
from ssmamp_widgets.page import PageWidget, bundle_scripts

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class Plot(PageWidget):
    """Widget that displays a plotly figure and updates it in place.

    Parameters
    ----------
    figure : plotly.graph_objects.Figure or dict, optional
        Initial figure.
    height : int or None, default 340
        Height in pixels. With None, the container determines it.

    Attributes
    ----------
    spec : dict
        The current figure, with the keys ``"data"`` and ``"layout"``.
    stale : bool
        Whether the figure is dimmed because it was computed for earlier settings.

    Notes
    -----
    A figure is sent in three parts, each only when it has changed: the heading, the numeric
    arrays as binary buffers, and the remaining JSON structure. While that structure is unchanged,
    the browser paints the arrays on a canvas over plotly's axes, and plotly's own redraw is
    debounced.

    Examples
    --------
    >>> import numpy as np
    >>> from ssmamp_widgets import Plot
    >>> plot = Plot(height=300)
    >>> plot.show({"data": [{"y": np.array([0.0, -10.0])}], "layout": {"title": "MSE"}})
    >>> plot.spec["data"][0]["y"].tolist()
    [0.0, -10.0]
    """

    _esm = bundle_scripts(
        "library.js", "canvas.js", "bands.js", "view_state.js", "image.js", "plot.js"
    )
    heading = traitlets.List(traitlets.Unicode(), ["", ""]).tag(sync=True)
    caption = traitlets.Unicode(help="Added to an exported image's heading.").tag(sync=True)
    structure = traitlets.Dict().tag(sync=True)
    arrays = traitlets.List(traitlets.Bytes()).tag(sync=True)
    stale = traitlets.Bool(help="Dims a figure computed for earlier settings.").tag(sync=True)
    height = traitlets.Int(None, allow_none=True).tag(sync=True)

    def __init__(self, figure: "Figure | Spec | None" = None, height: int | None = 340) -> None:
        super().__init__(height=height)
        self.spec: Spec = {"data": [], "layout": {}}
        self.view_state = ViewState()
        self._click_callbacks: list[Callable[[float, float], object]] = []
        self._hover_callbacks: list[Callable[[int | None], object]] = []
        if figure is not None:
            self.show(figure)

    def show(self, figure: "Figure | Spec", caption: str = "") -> None:
        """Replace the displayed figure.

        Parameters
        ----------
        figure : plotly.graph_objects.Figure or dict
            The new figure.
        caption : str, optional
            Description of the settings, added to the heading of exported images.
        """
        self.spec = to_spec(figure)
        self.update(**encode_figure(self.spec, caption))

    def clear(self) -> None:
        """Remove the figure and display the loading placeholder."""
        self.update(heading=["", ""], structure={}, arrays=[])

    def reset_zoom(self) -> None:
        """Restore the figure's own axis ranges."""
        self.send({"resetZoom": True})

    def shrink(self) -> None:
        """Restore the normal size of a plot that the user has enlarged."""
        self.send({"shrink": True})

    def on_band_hover(self, callback: Callable[[int | None], object]) -> None:
        """Register a callback for the band of a heatmap that is hovered over or has focus.

        Parameters
        ----------
        callback : callable
            Called with the band's 1-based index, and with None when no band is selected.
        """
        self._hover_callbacks.append(callback)

    def on_click(self, callback: Callable[[float, float], object]) -> None:
        """Register a callback for clicks on data points.

        Parameters
        ----------
        callback : callable
            Called as ``callback(x, y)``, with the point's data coordinates.
        """
        self._click_callbacks.append(callback)

    def _on_click(self, x: float, y: float) -> None:
        for callback in self._click_callbacks:
            callback(x, y)

    def _on_band_hover(self, band: int | None) -> None:
        for callback in self._hover_callbacks:
            callback(band)

    def _on_rendered(self) -> None:
        self.view_state = ViewState()  # A reloaded page starts without zoom or hidden traces.
        super()._on_rendered()

    def _on_view_state(self, ranges: dict[str, list[float]], hidden: list[str]) -> None:
        self.view_state = ViewState(ranges, hidden)

    def _on_plotly_request(self) -> None:
        """Send plotly.js. One plot requests it for all the plots of a page."""
        self.send({"plotly": True}, [read_plotly_js()])


def encode_figure(figure: "Figure | Spec", caption: str) -> dict[str, Any]:
    """Return the traits with which a `Plot` displays `figure`."""
    structure, arrays = _extract_arrays(to_spec(figure))
    structure["layout"]["template"] = theme.TEMPLATE
    title = structure["layout"].pop("title", None) or {}
    return {
        "heading": [title.get("text", ""), title.get("subtitle", {}).get("text", "")],
        "caption": caption,
        "structure": structure,
        "arrays": arrays,
        "stale": False,
    }


def read_plotly_js() -> bytes:
    """Read the minified plotly.js that the installed plotly package bundles."""
    return (files("plotly") / "package_data/plotly.min.js").read_bytes()


def to_json(spec: Spec) -> str:
    """Serialise `spec` as JSON for plotly.js, with its arrays as nested lists."""
    return json.dumps(_to_json_compatible(spec, np.ndarray.tolist))


def _extract_arrays(spec: Spec) -> tuple[Spec, list[bytes]]:
    """Return `spec` with references in place of its numeric arrays, and their binary buffers."""
    arrays: list[bytes] = []

    def store_array(array: Array) -> object:
        # float32 halves a heatmap's size, and still exceeds the colour scale's resolution.
        arrays.append(array.astype("<f4" if array.ndim == 2 else "<f8").tobytes())
        return {"$array": len(arrays) - 1, "columns": array.shape[1] if array.ndim == 2 else None}

    return _to_json_compatible(spec, store_array), arrays


def _to_json_compatible(spec: Spec, convert: Callable[[Array], object]) -> Spec:
    """Return a JSON-compatible copy of `spec`, with `convert` applied to numeric arrays."""

    def encode_value(value: Any) -> object:
        if isinstance(value, date):
            return value.isoformat()
        if hasattr(value, "to_plotly_json"):
            return value.to_plotly_json()
        array = np.asarray(value)
        if array.dtype.kind == "M":
            return array.astype(str).tolist()
        if array.ndim == 0 and array.dtype.kind in "Oc":
            raise TypeError(f"cannot serialise figure value {value!r:.40} ({type(value).__name__})")
        if array.ndim not in (1, 2) or array.dtype.kind not in "biuf":
            return array.tolist()
        return convert(array)

    text = json.dumps(spec, default=encode_value)
    copy: Spec = json.loads(text, object_hook=_normalise_title, parse_constant=lambda _: None)
    return copy


def _normalise_title(node: Spec) -> Spec:
    """Wrap a string title as {"text": title}. plotly.py accepts a string; plotly.js does not."""
    return node | {"title": {"text": node["title"]}} if isinstance(node.get("title"), str) else node
