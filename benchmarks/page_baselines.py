"""The explorer's performance baseline: plotly FigureWidgets served by an unmodified voila."""

import time

import ipywidgets
import numpy as np
import plotly.graph_objects as go

SIMULATED_COMPUTE_S = 0.005


def build_figure_widgets(heatmap_count: int) -> ipywidgets.VBox:
    """Return a slider that batch-updates eight curves and `heatmap_count` 30 × 30 heatmaps.

    Every figure's first value equals the slider's, so that the probe can identify the frame.
    """
    t = np.arange(1, 31)
    layout = {"width": 420, "height": 380}
    curves = go.FigureWidget([go.Scatter(x=t, y=-t) for _ in range(8)], layout)
    heatmaps = [go.FigureWidget(go.Heatmap(z=np.outer(t, t)), layout) for _ in range(heatmap_count)]
    slider = ipywidgets.IntSlider(0, 0, 400, layout={"width": "350px"})

    def update_figures(_: object) -> None:
        time.sleep(SIMULATED_COMPUTE_S)
        decay = slider.value * np.exp((1 - t) / (1 + slider.value / 20))
        with curves.batch_update():
            for index, trace in enumerate(curves.data):
                trace.y = decay / (1 + index)
        for heatmap in heatmaps:
            with heatmap.batch_update():
                heatmap.data[0].z = np.minimum.outer(decay, decay)

    slider.observe(update_figures, "value")
    return ipywidgets.VBox([slider, ipywidgets.HBox([curves, *heatmaps])])
