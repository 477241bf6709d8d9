"""Frames of the default view, which let its main sliders work before Python has loaded."""

from ssmamp_widgets.controls import Choice, Slider
from ssmamp_widgets.explorer import Explorer, fields
from ssmamp_widgets.explorer.view import View

SLIDER_NAMES = "kappa", "snr_db", "delta", "damping"


def pack_default_frames() -> dict[str, bytes]:
    """Return the packed frames for all stops of each slider, with the others at their defaults."""
    view = Explorer().view
    assert isinstance(view, View)
    assert view.prefetcher
    view.wait()
    defaults, packed_frames = view.prefetcher.displayed_values, {}
    for name in SLIDER_NAMES:
        field = fields.FIELDS[name]
        assert isinstance(field, Slider | Choice)
        stops = field.stops if isinstance(field, Slider) else field.options
        packed_frames[name] = view.prefetcher.pack_frames(defaults | {name: stop} for stop in stops)
    return packed_frames
