from datetime import date, datetime

import numpy as np
import plotly.graph_objects as go
import pytest
from ssmamp_widgets import Choice, Controls, Frame, LivePanel, Plot, Slider, Toggles, figures

GAIN_SLIDER = Slider("gain", "Gain", 1, 0, 10, 1)


def draw_ramp(gain):
    if gain == 7:
        raise ValueError("gain=7 is unsupported")
    trace = figures.build_line_trace([0, 1], [0, gain], "ramp", "#000000")
    return {"data": [trace], "layout": figures.build_layout(f"Gain {gain}")}


def test_panel_updates_on_control_change_and_recovers_from_error():
    panel = LivePanel(lambda gain: Frame([draw_ramp(gain)], f"{gain} times"), GAIN_SLIDER)
    (plot,) = panel.plots
    panel.controls.set(gain=7)
    panel.wait()
    assert plot.stale and panel.note.warning and "gain=7 is unsupported" in panel.note.text
    panel.controls.set(gain=3)
    panel.wait()
    assert plot.spec["data"][0]["y"].tolist() == [0, 3]
    assert (plot.stale, panel.note.text, panel.error) == (False, "3 times", None)


def test_shared_controls_update_every_panel_to_its_final_frame():
    def draw_two_frames(gain):
        yield draw_ramp(gain)
        yield draw_ramp(2 * gain)

    controls = Controls(GAIN_SLIDER)
    panels = LivePanel(draw_ramp, controls), LivePanel(draw_two_frames, controls)
    controls.set(gain=4)
    for panel in panels:
        panel.wait()
    assert [panel.plots[0].heading[0] for panel in panels] == ["Gain 4", "Gain 8"]


def test_plot_data_change_sends_only_arrays_and_heading():
    plot, changed_traits = Plot(draw_ramp(1)), []
    plot.observe(
        lambda change: changed_traits.append(change.name), ["heading", "structure", "arrays"]
    )
    plot.show(draw_ramp(1))
    plot.show(draw_ramp(2))
    assert changed_traits == ["heading", "arrays"]
    assert np.frombuffer(plot.arrays[1]).tolist() == [0, 2]


def test_plot_sends_plotly_figure_arrays_as_binary():
    z = np.arange(6.0).reshape(2, 3)
    plot = Plot(go.Figure(go.Heatmap(z=z, x=[1, float("nan"), 3]), {"title": "Cells"}))
    (trace,) = plot.structure["data"]
    assert np.frombuffer(plot.arrays[0], "<f4").reshape(-1, trace["z"]["columns"]) == pytest.approx(
        z
    )
    assert trace["x"] == [1, None, 3]
    assert plot.heading == ["Cells", ""]


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        (GAIN_SLIDER, 2.5, "gain must be an integer from 0 to 10, not 2.5"),
        (GAIN_SLIDER, None, "not None"),
        (Choice("n", "N", 64, {64: "small", 128: "large"}), 65, "one of 64, 128"),
        (Toggles("shown", "Shown", (), {"a": "A"}), ["a", "b"], "a subset of a"),
    ],
)
def test_controls_reject_invalid_value(field, value, message):
    with pytest.raises(ValueError, match=message):
        Controls(field).set(**{field.name: value})


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([date(2024, 1, 1), datetime(2024, 1, 2, 3)], ["2024-01-01", "2024-01-02T03:00:00"]),
        (np.array(["2024-01-01"], "datetime64[ns]"), ["2024-01-01T00:00:00.000000000"]),
        (np.array([date(2024, 1, 1)]), ["2024-01-01"]),
        (range(2), {"$array": 0, "columns": None}),
    ],
)
def test_plot_serialises_dates_and_ranges(x, expected):
    assert Plot({"data": [{"x": x, "y": [1, 2]}]}).structure["data"][0]["x"] == expected


def test_plot_accepts_string_titles_and_graph_objects_in_dict():
    trace = go.Scatter(y=np.array([1.0, 2.0]))
    plot = Plot({"data": [trace], "layout": {"title": "Top", "xaxis": {"title": "Across"}}})
    assert (plot.heading, np.frombuffer(plot.arrays[0]).tolist()) == (["Top", ""], [1, 2])
    assert plot.structure["layout"]["xaxis"]["title"] == {"text": "Across"}
    plot.show({"data": [trace], "layout": go.Layout(title="Other")})
    assert plot.heading[0] == "Other"
    with pytest.raises(TypeError, match="cannot serialise figure value 1j"):
        plot.show({"data": [{"y": np.array([1j])}]})


def test_caption_lists_settings_with_html_escaped():
    file_choice = Choice("file", "Picture", "own", {"own": "<a href=x>.png"})
    panel = LivePanel(lambda gain, file: draw_ramp(gain), GAIN_SLIDER, file_choice)
    assert panel.plots[0].caption == "gain: 1 · picture: &lt;a href=x&gt;.png"
