"""Prefetched frames equal fresh ones, and yield to the panel's own computation."""

import json
import queue
import threading
import zlib
from io import BytesIO

import numpy as np
import pytest
from ssmamp_widgets import Explorer, LivePanel, Slider, checkpoint

import ssmamp_core as ssm
from tests.widgets.test_panel import GAIN_SLIDER, draw_ramp

PLOT_TRAITS = "heading", "caption", "structure", "arrays", "stale"


def unpack_frames(packed_frames):
    stream, frames = BytesIO(zlib.decompress(packed_frames)), []
    while length := int.from_bytes(stream.read(4), "little"):
        frames.append(frame := json.loads(stream.read(length)))
        for plot in frame["plots"]:
            plot["arrays"] = [stream.read(size) for size in plot["arrays"]]
    return frames


def record_messages(panel):
    messages = queue.Queue()
    panel.prefetcher.send = lambda content, buffers=None: messages.put((content, buffers))
    return messages


@pytest.mark.parametrize(
    ("view", "changes"),
    [
        ("curves", {"kappa": 7.59}),
        ("curves", {"damping": "both"}),
        ("damping", {"snr_db": 12.5}),
        ("iterations", {"step": 2}),
        ("transfer", {"delta": 0.72}),
    ],
)
def test_prefetched_frame_equals_first_fresh_frame(view, changes):
    explorer = Explorer(view=view, n=128, iterations=6, sparsity=0.2)
    panel = explorer.view
    if view == "curves":
        panel.pin()
    explorer.wait()
    values = json.loads(json.dumps(panel.prefetcher.displayed_values | changes))
    [cached] = unpack_frames(panel.prefetcher.pack_frames([values]))

    fresh_frames = []

    def record_frame(_):
        plots = [{name: getattr(plot, name) for name in PLOT_TRAITS} for plot in panel.plots]
        fresh_frames.append((plots, panel.note.text))

    panel.prefetcher.observe(record_frame, "displayed_values")
    explorer.set(**changes)
    explorer.wait()
    first_fresh_frame = next(frame for frame in fresh_frames if not frame[0][0]["stale"])
    assert (cached["plots"], cached["note"]["text"]) == first_fresh_frame
    assert cached["generation"] == panel.prefetcher.generation
    assert cached["values"] == json.loads(json.dumps(panel.prefetcher.displayed_values))


def test_changes_outside_the_controls_invalidate_the_cache():
    explorer = Explorer(n=128, iterations=4)
    view = explorer.view
    for change in (
        view.pin,
        view.pin,
        view.unpin,
        lambda: explorer.set(side="phi"),
        lambda: explorer.use_spectrum(ssm.SingularValues([1, 2, 3]), 0.5, "a.npy"),
        lambda: explorer.use_spectrum(ssm.SingularValues([1, 2, 9]), 0.5, "a.npy"),
    ):
        generation = view.prefetcher.generation
        change()
        assert view.prefetcher.generation > generation
    explorer.wait()


def test_live_panel_prefetches_only_on_request_and_survives_failures():
    assert LivePanel(draw_ramp, GAIN_SLIDER).prefetcher is None
    panel = LivePanel(draw_ramp, GAIN_SLIDER, prefetch=True)
    messages = record_messages(panel)
    for gain in 7, 99, 3:  # `draw_ramp` raises for 7, and 99 is out of range.
        panel.prefetcher._on_prefetch({"gain": gain}, is_urgent=False)
    replies = [unpack_frames(messages.get(timeout=60)[1][0]) for _ in range(3)]
    assert [[frame["plots"][0]["heading"][0] for frame in reply] for reply in replies] == [
        [],
        [],
        ["Gain 3"],
    ]
    assert (panel.plots[0].heading[0], panel.error) == ("Gain 1", None)


def test_control_change_cancels_endless_prefetch():
    has_started, has_ended = threading.Event(), threading.Event()

    def draw(gain):
        try:
            while gain == 9:
                has_started.set()
                has_ended.wait(0.01)
                checkpoint()
        except BaseException:
            has_ended.set()
            raise
        return draw_ramp(gain)

    panel = LivePanel(draw, GAIN_SLIDER, prefetch=True)
    messages = record_messages(panel)
    panel.prefetcher._on_prefetch({"gain": 9}, is_urgent=False)
    assert has_started.wait(60)
    panel.controls.set(gain=2)
    panel.wait()
    assert has_ended.wait(60)
    assert messages.get_nowait() == ({"cancelled": True}, None)
    assert panel.prefetcher.displayed_values == {"gain": 2}


def test_drag_is_debounced_only_if_every_listener_prefetches():
    controls = LivePanel(draw_ramp, GAIN_SLIDER, prefetch=True).controls
    assert not controls.needs_every_change
    LivePanel(draw_ramp, controls)
    assert controls.needs_every_change


@pytest.mark.parametrize(
    "slider",
    [
        Slider("x", "", 1, 1, 10_000, log=True),
        Slider("x", "", 2, 2, 40, 1, log=True),
        Slider("x", "", 1, 0.05, 2, 0.01),
        Slider("x", "", 0, -3, 3),
        Slider("x", "", 0, 0, 1e-12),
        Slider("x", "", 0, 0, 999, 1),
        Slider("x", "", 3, 3, 10**9, 1),
    ],
)
def test_stops_are_valid_and_cover_the_range_evenly(slider):
    stops = slider.stops
    assert [slider.validate(stop) for stop in stops] == stops
    assert (stops[0], stops[-1]) == (slider.low, slider.high)
    assert 30 < len(stops) <= 152
    assert np.diff(stops).max() < (slider.high - slider.low) / (10 if slider.log else 50)
