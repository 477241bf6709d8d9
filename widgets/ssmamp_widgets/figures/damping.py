"""Heatmaps of damping: the weights W turn a covariance Ṽ into the L-banded W Ṽ Wᵀ."""

from typing import Literal

import numpy as np

import ssmamp_core as ssm
from ssmamp_core.arrays import Array
from ssmamp_widgets import theme
from ssmamp_widgets.figures.heatmaps import (
    ColourMode,
    Side,
    build_covariance_spec,
    get_source_label,
    matrix,
)
from ssmamp_widgets.figures.specs import Spec, figure

DampingPart = Literal["before", "weights", "after"]
DAMPING_PARTS: tuple[DampingPart, ...] = "before", "weights", "after"

_SUPERSCRIPTS = {"gamma": "<sup>γ</sup>", "phi": "<sup>φ</sup>"}
_WEIGHT_COLOURS = [[0, theme.RED], [0.5, theme.to_rgba(theme.GREY, 0.12)], [1, theme.BLUE]]
_COLOUR_BAR_BELOW: Spec = {
    "orientation": "h",
    "yref": "container",
    "y": 0,
    "yanchor": "bottom",
    "ypad": 6,
}


def get_damping_matrices(trajectory: ssm.Trajectory, side: Side) -> tuple[Array, Array, Array]:
    """Return the undamped covariance Ṽ, the weights W and the damped covariance V of `side`."""
    names = "undamped_cov", "weights", "cov"
    before, weights, after = (getattr(trajectory, f"{name}_{side}") for name in names)
    return before, weights, after


@figure
def damping(
    trajectory: ssm.Trajectory,
    side: Side,
    part: DampingPart,
    name: str = "",
    colours: ColourMode = "bands",
) -> Spec:
    r"""Plot the error covariance before or after damping, or the damping weights.

    The three matrices satisfy :math:`V = W \tilde V W^T`. Row t of :math:`W` holds the
    damping vector :math:`\zeta_t` of the paper's equations (62c) and (62d).

    Parameters
    ----------
    trajectory : Trajectory
        A state evolution or a simulation.
    side : {"gamma", "phi"}
        The linear step (``"gamma"``) or the denoiser (``"phi"``).
    part : {"before", "weights", "after"}
        The matrix to draw. Both covariances have the same colour scale.
    name : str, optional
        The first line of a covariance's subtitle, such as the algorithm's name.
    colours : {"bands", "db"}, default "bands"
        The colour scale of the covariances, as in :func:`covariance`.

    Returns
    -------
    plotly.graph_objects.Figure
        The figure. ``damping.spec`` takes the same arguments and returns it as a dict.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> from ssmamp_widgets import figures
    >>> scenario = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> prediction = ssm.predict(scenario, ssm.MAMP(), 10)
    >>> figures.damping(prediction, "gamma", "weights").layout.title.text
    'Weights: W'
    """
    before, weights, after = get_damping_matrices(trajectory, side)
    superscript = _SUPERSCRIPTS[side]
    if part == "weights":
        spec = _build_weights_spec(weights, trajectory, name)
    else:
        values, title = {
            "before": (before, f"Before damping: Ṽ{superscript}"),
            "after": (after, f"After damping: V{superscript}"),
        }[part]
        spec = build_covariance_spec(after, values, trajectory, title, name, colours)
    colour_bar = spec["data"][0]["colorbar"]
    colour_bar |= _COLOUR_BAR_BELOW | {"tickangle": 0, "nticks": 5}
    if "ticktext" in colour_bar:
        colour_bar["ticktext"] = [label.replace("<br>", ": ") for label in colour_bar["ticktext"]]
    spec["layout"]["xaxis"]["constraintoward"] = "center"
    return spec


def _build_weights_spec(weights: Array, trajectory: ssm.Trajectory, name: str) -> Spec:
    """Return a heatmap of the lower triangle of `weights`, for the completed iterations."""
    visible_weights = np.where(np.tri(len(weights), dtype=bool), weights, np.nan)
    visible_weights[trajectory.completed :] = np.nan
    # Use as many subtitle lines as the covariance plots, so that the three plots align.
    subtitle = f"V = W Ṽ W<sup>T</sup>{'<br>' if name else ' · '}{get_source_label(trajectory)}"
    spec = matrix.spec(visible_weights, "Weights: W", subtitle, "signed", (-1, 1))
    heatmap = spec["data"][0]
    # A square-root colour scale keeps the small weights of early outputs visible.
    heatmap["z"] = np.sign(visible_weights) * np.sqrt(np.abs(visible_weights))
    tick_labels = {-1: "−1", -0.5: "−¼", 0: "0", 0.5: "¼", 1: "1"}
    heatmap["colorbar"] |= {"tickvals": list(tick_labels), "ticktext": list(tick_labels.values())}
    heatmap |= {"name": get_source_label(trajectory), "colorscale": _WEIGHT_COLOURS, "meta": "rows"}
    spec["layout"]["xaxis"]["title"]["text"] = "Undamped output j"
    spec["layout"]["yaxis"] |= {"title": {"text": "Damped output i"}, "scaleratio": 2}
    return spec
