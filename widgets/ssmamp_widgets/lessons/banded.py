"""Lesson 2: L-banded matrices, and the optimal damping that produces them."""

import ipywidgets
import numpy as np

import ssmamp_core as ssm
from ssmamp_core import lbanded
from ssmamp_core.arrays import Array
from ssmamp_widgets import figures, theme
from ssmamp_widgets.controls import Slider
from ssmamp_widgets.lessons import charts
from ssmamp_widgets.lessons.common import HEIGHT_PX, apply_square_layout
from ssmamp_widgets.lessons.experiments import damp_leading_estimates, scenario
from ssmamp_widgets.panel import Frame, LivePanel

EXAMPLE_COVARIANCE = np.array([[12.0, 4, 4], [4, 6, 0], [4, 0, 4]])
"""Error covariance of three estimates, whose optimal weights are (−0.25, 0.5, 0.75)."""


def diagonal_panel() -> LivePanel:
    """Show an L-banded matrix and its tridiagonal inverse.

    Returns
    -------
    LivePanel
        A panel with the controls ``v1`` to ``v6``, the entries of the diagonal.
    """

    def draw(**values: float) -> Frame:
        diagonal = np.array(list(values.values()), dtype=float)
        banded, determinant = lbanded.from_diagonal(diagonal), lbanded.determinant(diagonal)
        inverse = lbanded.inverse(diagonal) if determinant else np.full_like(banded, np.nan)
        matrix_plot = charts.plot_annotated_matrix.spec(banded, "The matrix V", "L-banded", 20)
        inverse_plot = charts.plot_annotated_matrix.spec(
            inverse, "Its inverse", "tridiagonal", 1.5, bands=False
        )
        if not determinant:
            singular_message = "V has two equal rows,<br>and so no inverse."
            inverse_plot["layout"]["annotations"] = [
                {"text": singular_message, "x": 3.5, "y": 3.5, "showarrow": False}
            ]
        return Frame([matrix_plot, inverse_plot], _describe_diagonal(diagonal, determinant))

    sliders = [
        Slider(f"v{band}", f"Band {band}", value, 1, 20, step=1, symbol=f"v{'₁₂₃₄₅₆'[band - 1]}")
        for band, value in enumerate([20, 15, 11, 6, 4, 2], 1)
    ]
    panel = apply_square_layout(LivePanel(draw, *sliders, height=HEIGHT_PX + 60, prefetch=True))
    panel.add_class("ssm-compact")
    return panel


def _describe_diagonal(diagonal: Array, determinant: float) -> str:
    """State whether `diagonal` defines a valid, non-singular L-banded covariance."""
    differences = np.diff(diagonal)
    if (differences > 0).any():
        band = np.argmax(differences > 0) + 2
        return f"Band {band} is above band {band - 1}: no errors can have this covariance."
    if not determinant:
        band = np.argmax(differences == 0) + 2
        return f"Bands {band - 1} and {band} are equal, so the determinant is 0."
    return f"The diagonal decreases, so this is a covariance. Its determinant is {determinant:g}."


def weights_panel() -> LivePanel:
    """Compare manually chosen damping weights for three estimates with the optimal ones.

    Returns
    -------
    LivePanel
        A panel with the controls ``s2_z1``, ``s3_z1`` and ``s3_z2``, where ``si_zj`` is the weight
        of estimate j in damped estimate i.
    """
    optimal_weights = lbanded.sufficient_weights(EXAMPLE_COVARIANCE)
    min_variances = lbanded.damped_covariance(EXAMPLE_COVARIANCE, optimal_weights).diagonal()

    def draw(s2_z1: float, s3_z1: float, s3_z2: float) -> Frame:
        weights = np.array([[1, 0, 0], [s2_z1, 1 - s2_z1, 0], [s3_z1, s3_z2, 1 - s3_z1 - s3_z2]])
        damped = lbanded.damped_covariance(EXAMPLE_COVARIANCE, weights)
        sentences = [
            f"s{index} has the variance {variance:.4g}, "
            + ("the minimum." if np.isclose(variance, minimum) else f"and {minimum:g} is optimal.")
            for index, variance, minimum in zip(
                "₂₃", damped.diagonal()[1:], min_variances[1:], strict=True
            )
        ]
        subtitle = "<b>L-banded</b>" if lbanded.deviation(damped) < 1e-9 else "not L-banded yet"
        covariance = charts.plot_annotated_matrix.spec(
            damped.round(9), "The covariance of s₁, s₂, s₃", subtitle, 12
        )
        contours = charts.plot_variance_contours.spec(EXAMPLE_COVARIANCE, weights[2])
        return Frame([covariance, contours], " ".join(sentences))

    weight_indices = {"s2_z1": (1, 0), "s3_z1": (2, 0), "s3_z2": (2, 1)}
    sliders = [
        Slider(name, f"Weight of z{'₁₂'[column]} in s{'₁₂₃'[row]}", 0, -1, 1, step=0.05)
        for name, (row, column) in weight_indices.items()
    ]
    panel = apply_square_layout(LivePanel(draw, *sliders, height=HEIGHT_PX, prefetch=True))
    optimal_values = {
        name: round(float(optimal_weights[index]), 9) for name, index in weight_indices.items()
    }
    optimum_button = ipywidgets.Button(
        description="Show the optimum", layout={"align_self": "flex-start"}
    )
    optimum_button.on_click(lambda _: panel.controls.set(**optimal_values))
    panel.children = [*panel.children, optimum_button.add_class("ssm-button")]
    return panel


def banding_panel() -> LivePanel:
    """Apply Lemma 8's optimal damping to undamped MAMP's covariance, one estimate at a time.

    Returns
    -------
    LivePanel
        A panel with the control ``count``, the number of damped estimates.
    """
    iterations = 12
    undamped = ssm.predict(scenario(30), ssm.MAMP(damping="none"), iterations).cov_gamma
    t = np.arange(1, iterations + 1)

    def draw(count: int) -> Frame:
        damped = damp_leading_estimates(undamped, count)
        subtitle = f"predicted · deviation from L-banded <b>{lbanded.deviation(damped):.3f}</b>"
        diagonals = [
            figures.build_line_trace(t, undamped.diagonal(), "before damping", theme.PINK),
            figures.build_marker_trace(
                t[:count], damped.diagonal()[:count], "damped", theme.BLUE, 9
            ),
        ]
        axes = (
            figures.build_axis("Iteration t", (0.5, 12.5), tickformat="d"),
            figures.build_axis("Error variance", (0, 6.2)),
        )
        plots = [
            figures.matrix.spec(damped, "Covariance of the errors", subtitle, "db", (-5, 8)),
            {
                "data": diagonals,
                "layout": figures.build_layout("Its diagonal", x=axes[0], y=axes[1]),
            },
        ]
        damped_deviation = lbanded.deviation(damped[:count, :count])
        return Frame(
            plots, f"Among the damped estimates alone, the deviation is {damped_deviation:.3f}."
        )

    slider = Slider("count", "Estimates damped", 1, 1, iterations, step=1, play=True)
    return apply_square_layout(LivePanel(draw, slider, height=HEIGHT_PX + 20, prefetch=True))
