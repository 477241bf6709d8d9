"""The measured errors of a custom loop, from `diagnose_iterates`."""

import numpy as np

import ssmamp_core as ssm
from ssmamp_widgets import theme
from ssmamp_widgets.figures.curves import compute_decibel_limits
from ssmamp_widgets.figures.heatmaps import COVARIANCE_TITLES, matrix
from ssmamp_widgets.figures.specs import (
    Spec,
    build_axis,
    build_layout,
    build_line_trace,
    build_marker_trace,
    figure,
)

_SUBPLOT_GAP = 0.14  # As a fraction of the figure's width: room for a colour bar and an axis.


@figure
def diagnosis(report: ssm.Diagnosis) -> Spec:
    """Plot the MSE curves of a custom loop, beside heatmaps of its error covariances.

    Parameters
    ----------
    report : Diagnosis
        The result of ``diagnose_iterates``. The denoiser's covariance is drawn only if that
        received ``linear_inputs``.

    Returns
    -------
    plotly.graph_objects.Figure
        The figure. ``diagnosis.spec`` takes the same argument and returns it as a dict.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> from ssmamp_widgets import figures
    >>> scenario = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> run = ssm.simulate(scenario, ssm.OAMP(), n=4096, iterations=10, keep_vectors=True)
    >>> figure = figures.diagnosis(ssm.diagnose_iterates(run.signal, run.observations))
    >>> figure.layout.title.subtitle.text
    'measured · no findings'
    """
    curves, *heatmaps = build_diagnosis_specs(report)
    traces, layout = curves["data"], curves["layout"] | {"annotations": []}
    stride = (1 + _SUBPLOT_GAP / 2) / (1 + len(heatmaps))
    width = stride - _SUBPLOT_GAP
    layout["xaxis"]["domain"] = [0, width + _SUBPLOT_GAP / 2]
    for index, heatmap in enumerate(heatmaps, start=1):
        x_name, y_name, left = f"x{index + 1}", f"y{index + 1}", index * stride
        traces += [trace | {"xaxis": x_name, "yaxis": y_name} for trace in heatmap["data"]]
        heatmap["data"][0]["colorbar"] |= {"x": left + width, "len": 0.7}
        x_axis, y_axis, title = (heatmap["layout"][key] for key in ("xaxis", "yaxis", "title"))
        layout[f"xaxis{index + 1}"] = x_axis | {"domain": [left, left + width], "anchor": y_name}
        layout[f"yaxis{index + 1}"] = y_axis | {"anchor": x_name, "scaleanchor": x_name}
        position = {"x": 0.5, "xref": f"{x_name} domain", "y": 1, "yref": f"{y_name} domain"}
        text = f"{title['text']}<br>{title['subtitle']['text']}"
        layout["annotations"].append(
            position | {"text": text, "yanchor": "bottom", "showarrow": False}
        )
    return {"data": traces, "layout": layout}


def build_diagnosis_specs(report: ssm.Diagnosis) -> list[Spec]:
    """Return the MSE curves of `report` and a heatmap of each covariance, as separate figures."""
    if not report.cov_gamma.size:
        raise ValueError(f"report has no finite iteration to draw. {report.message}")
    heatmaps = [
        matrix.spec(
            values,
            COVARIANCE_TITLES[side],
            f"deviation from L-banded <b>{ssm.lbanded.deviation(values):.3f}</b>",
        )
        for side, values in (("gamma", report.cov_gamma), ("phi", report.cov_phi))
        if values is not None
    ]
    return [_build_variance_spec(report), *heatmaps]


def _build_variance_spec(report: ssm.Diagnosis) -> Spec:
    iterations = np.arange(1, len(report.cov_gamma) + 1)
    curves = [
        ("r<sub>t</sub>", report.cov_gamma, theme.BLUE),
        ("x<sub>t</sub>", report.cov_phi, theme.ORANGE),
    ]
    traces = [
        build_marker_trace(iterations, ssm.to_db(values.diagonal()), name, colour, 7)
        for name, values, colour in curves
        if values is not None
    ]
    if report.claimed_variances is not None:
        claimed_db = ssm.to_db(report.claimed_variances)
        traces.append(
            build_line_trace(iterations, claimed_db, "claimed for r<sub>t</sub>", theme.BLUE, 1.5)
        )
    verdict = "no findings"
    if report.findings:
        first = report.findings[0]
        verdict = f"the {first.step} violates {first.equation} in iteration {first.iteration}"
    layout = build_layout(
        "Mean squared error",
        f"measured · {verdict}",
        x=build_axis("Iteration t", (0, iterations.size + 0.5), tickformat="d"),
        y=build_axis("MSE (dB)", compute_decibel_limits(traces)),
        showlegend=True,
    )
    return {"data": traces, "layout": layout}
