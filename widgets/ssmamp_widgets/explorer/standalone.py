"""Export of a view as one HTML file, which needs neither Python nor a network."""

import html
from collections.abc import Iterable
from itertools import chain, pairwise
from typing import Any

import numpy as np

from ssmamp_widgets import theme
from ssmamp_widgets.explorer import fields
from ssmamp_widgets.explorer.exports import FORMAT_VERSION
from ssmamp_widgets.explorer.view import ViewFrame
from ssmamp_widgets.page import bundle_scripts
from ssmamp_widgets.panel import Frame
from ssmamp_widgets.plot import read_plotly_js, to_json

_STYLE = """
body { max-width: 60rem; margin: 1rem auto; padding: 0 1rem; font-family: system-ui, sans-serif }
h1 { font-size: 22px }
main { display: flex; flex-wrap: wrap; gap: 16px }
figure { display: flex; flex: 1 1 100%; flex-direction: column; min-width: 0; height: 540px; margin: 0 }
figure.square { flex-basis: 290px; height: 460px }
figure > div { flex: 1; min-height: 0 }
figure > h2 { margin: 0; font-size: 15px }
figure > p { margin: 0; color: #555; font-size: 12px }
nav { position: sticky; top: 0; z-index: 1100; display: flex; gap: 12px; padding: 8px 0; background: #fff }
nav > * { min-width: 4.5em }
nav > input { flex: 1 }
.animated { max-width: 80rem }
.animated #summary { min-height: 2.6em; margin: 0 }
.animated figure { flex-basis: max(30%, 290px); height: max(50vh - 90px, 290px) }
"""  # noqa: E501


def to_html(frame: ViewFrame, animation: Iterable[ViewFrame] = ()) -> bytes:
    """Return a page that shows `frame`, with a player if `animation` has a frame per iteration.

    The frames are stored as differences, so the size of growing heatmaps is O(T²), not O(T³).
    """
    settings = frame.settings
    settings_text = " · ".join(
        field.format_setting(field.value) for field in fields.get_experiment_fields(settings)
    )
    return format_page(
        frame, f"Memory AMP at {settings.summary}", settings_text, animation, settings.step
    )


def format_page(
    frame: Frame, title: str, footnote: str = "", animation: Iterable[Frame] = (), step: int = 1
) -> bytes:
    """Return the page of `to_html` with the given texts, and its player at iteration `step`."""
    contents = map(_get_content, chain([frame], animation))
    view = {
        "frame": _get_content(frame),
        "patches": [_compute_patch(*pair) for pair in pairwise(contents)],
        "step": step,
        "template": theme.TEMPLATE,
    }
    view_json = to_json(view).replace("<", "\\u003c")  # A label must not close the script element.
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta name="ssmamp-format-version" content="{FORMAT_VERSION}">
<title>{html.escape(title)}</title>
<style>{_STYLE}</style>
<body>
<h1>{html.escape(title)}</h1>
<p id="summary">{html.escape(frame.summary)}</p>
<main></main>
<p><small>{html.escape(footnote)}</small></p>
<script id="view" type="application/json">{view_json}</script>
<script>{read_plotly_js().decode()}</script>
<script type="module">{bundle_scripts("standalone.js")}</script>
</body>
</html>
""".encode()


def _get_content(frame: Frame) -> dict[str, Any]:
    return {"figures": list(frame.figures), "summary": frame.summary}


def _compute_patch(old: Any, new: Any) -> Any:
    """Return the change from `old` to `new`: [replacement], or a dict of patches by key."""
    if isinstance(old, np.ndarray) and isinstance(new, np.ndarray) and old.shape == new.shape:
        is_changed = (old != new) & ~(np.isnan(old) & np.isnan(new))
        keys = np.flatnonzero(is_changed.reshape(len(new), -1).any(axis=1)).tolist()
    elif isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        keys = list(new)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        keys = list(range(len(new)))
    else:
        return {} if np.isscalar(old) and np.isscalar(new) and old == new else [new]
    return {key: patch for key in keys if (patch := _compute_patch(old[key], new[key]))}
