"""The live panel of the photograph lesson (lesson 7)."""

import io
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ssmamp_core.arrays import Array
from ssmamp_widgets import theme
from ssmamp_widgets.controls import Choice, Controls, Slider
from ssmamp_widgets.data.camera import (
    MID_GREY,
    ImagingProblem,
    Reconstruction,
    load_sample_photograph,
    open_photograph,
)
from ssmamp_widgets.data.upload import Upload
from ssmamp_widgets.figures.specs import Spec, build_axis, build_layout, build_line_trace, figure
from ssmamp_widgets.page import box
from ssmamp_widgets.panel import Frame, LivePanel

_COLOURS = {"Least squares": theme.GREY, "Lasso": theme.GREEN, "ssm.solve": theme.ORANGE}
_CAPTION_SUFFIXES = {"Least squares": "", "Lasso": " · best α", "ssm.solve": " · no tuning"}
_LEAST_SQUARES_MAX_MATVECS = 2000
_LASSO_MIN_MATVECS = 600


class Photograph(LivePanel):
    """Compressed sensing of a photograph by least squares, Lasso and ``ssm.solve``.

    The measurements are simulated. The panel has controls for the measurement ratio, the condition
    number, the SNR and the image size, and accepts an uploaded image.
    """

    def __init__(self) -> None:
        self._photographs, self._names = [load_sample_photograph()], ["Cameraman"]
        self._described_index = 0
        controls = Controls(
            Slider("delta", "Measurements", 0.5, 0.1, 0.9, 0.05, symbol="δ", hint="per pixel"),
            Slider(
                "kappa",
                "Condition number",
                10,
                1,
                100,
                log=True,
                symbol="κ",
                hint="largest ÷ smallest singular value",
            ),
            Slider(
                "snr_db",
                "Signal/noise",
                40,
                10,
                60,
                1,
                unit="dB",
                hint="SNR of the measurements",
            ),
            Choice(
                "side",
                "Size",
                128,
                {128: "128", 256: "256"},
                hint="pixels per side; 256 is slower",
            ),
            self._build_photograph_menu(),
        )
        super().__init__(self._draw, controls, height=220)
        self.add_class("ssm-photograph")
        suffixes = [".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp"]
        self.upload = Upload("Your own photograph", suffixes, self._on_upload)
        images = box(*self.plots[:4], classes="ssm-pictures")
        charts = box(*self.plots[4:], classes="ssm-plots")
        self.children = [controls, images, charts, self.note, self.upload]
        controls.on_change(self._describe_selection)

    def _build_photograph_menu(self) -> Choice:
        """Return a menu of the sample and every upload, with the newest selected."""
        options = dict(enumerate(self._names))
        return Choice("photograph", "Photograph", len(options) - 1, options, "menu")

    def _describe_selection(self, values: dict[str, Any]) -> None:
        """Make the drop zone describe the selected photograph, if the selection has changed."""
        if (index := values["photograph"]) != self._described_index:
            self._described_index = index
            description = f"{self._names[index]}: its central square, in grey"
            self.upload.accept_file(description if index else "")

    def _on_upload(self, name: str, file: io.BytesIO) -> None:
        try:
            photograph = open_photograph(file)
        except ValueError as error:
            self.upload.reject(f"Cannot read {name}: {error}")
            return
        self._photographs.append(photograph)
        self._names.append(f"{name} ({len(self._names)})" if name in self._names else name)
        self.controls.define_fields(self._build_photograph_menu())

    def _draw(self, photograph: int, **settings: Any) -> Iterator[Frame]:
        problem = ImagingProblem(self._photographs[photograph], **settings)
        results = {"Least squares": problem.solve_least_squares(_LEAST_SQUARES_MAX_MATVECS)}
        yield _build_frame(problem, results, "Running ssm.solve…")
        results["ssm.solve"], solution = problem.solve()
        yield _build_frame(problem, results, "Tuning Lasso…")

        max_matvecs = max([_LASSO_MIN_MATVECS, *results["ssm.solve"].matvec_counts])
        results["Lasso"] = problem.tune_lasso(max_matvecs)
        psnr_gain_db = problem.compute_psnr(results["ssm.solve"].image) - problem.compute_psnr(
            results["Lasso"].image
        )
        yield _build_frame(
            problem,
            results,
            f"From {problem.y.size:,} measurements of {problem.photograph.size:,} pixels, "
            f"ssm.solve is {abs(psnr_gain_db):.1f} dB {'above' if psnr_gain_db >= 0 else 'below'} "
            f"Lasso at its best α. Its status: {solution.status.replace('_', ' ')}"
            f"{'' if solution.is_recovery else ', with no recovery'}.",
        )


def _build_frame(
    problem: ImagingProblem, results: Mapping[str, Reconstruction], summary: str
) -> Frame:
    """Build the frame of four images and two PSNR charts from the finished `results`."""
    images = [plot_image.spec(problem.photograph, "Original", "never seen by the solvers")]
    for name, suffix in _CAPTION_SUFFIXES.items():
        if name in results:
            levels = results[name].image
            caption = f"PSNR <b>{problem.compute_psnr(levels):.1f} dB</b>{suffix}"
        else:
            levels, caption = np.full_like(problem.photograph, MID_GREY), "computing…"
        images.append(plot_image.spec(levels, name, caption))
    charts = [plot_psnr.spec(results), plot_psnr.spec(results, by_matvecs=True)]
    return Frame(images + charts, summary)


@figure
def plot_image(levels: Array, title: str, subtitle: str = "") -> Spec:
    """Plot a square array of grey `levels` from 0 to 1."""
    limits = [-0.5, len(levels) - 0.5]
    hidden_axis = {"visible": False, "constrain": "domain"}
    pixels = {
        "type": "heatmap",
        "z": levels,
        "zmin": 0,
        "zmax": 1,
        "colorscale": [[0, "#000"], [1, "#fff"]],
        "showscale": False,
        "hoverinfo": "skip",
    }
    return {
        "data": [pixels],
        "layout": build_layout(
            title,
            subtitle,
            x=hidden_axis | {"range": limits, "constraintoward": "left"},
            y=hidden_axis | {"range": limits[::-1], "scaleanchor": "x"},
            margin={"l": 0, "r": 0, "t": 4, "b": 0},
        ),
    }


@figure
def plot_psnr(methods: Mapping[str, Reconstruction], by_matvecs: bool = False) -> Spec:
    """Plot each method's PSNR against the iteration, or against matvecs if `by_matvecs`."""
    traces = []
    for name, method in methods.items():
        counts = method.matvec_counts if by_matvecs else np.arange(1, len(method.psnr) + 1)
        trace = build_line_trace(counts, method.psnr, name, _COLOURS[name])
        # Mark the last iterate: a method that converges in one iteration has no line to draw.
        sizes = [0] * (len(method.psnr) - 1) + [8]
        marker = {"color": _COLOURS[name], "size": sizes, "opacity": 1, "line": {"width": 0}}
        traces.append(trace | {"mode": "lines+markers", "marker": marker})
    if by_matvecs:
        title, x = "PSNR against cost", build_axis("Matrix-vector products with A or Aᵀ")
    else:
        title, x = "PSNR against iteration", build_axis("Iteration", type="log", dtick=1)
    y = build_axis("PSNR (dB)")
    return {
        "data": traces,
        "layout": build_layout(title, "higher is better", x=x, y=y, showlegend=True),
    }
