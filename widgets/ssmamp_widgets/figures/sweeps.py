"""Figures of parameter sweeps, and of error rates against SNR."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

import ssmamp_core as ssm
from ssmamp_core import checks
from ssmamp_core.arrays import Array
from ssmamp_widgets import theme
from ssmamp_widgets.figures.curves import Curve, assign_distinct_styles, compute_decibel_limits
from ssmamp_widgets.figures.specs import (
    FIXED_SCALES,
    Spec,
    build_axis,
    build_layout,
    build_line_trace,
    build_marker_trace,
    figure,
)

Quantity = Literal["mse", "iterations", "products", "ber", "ser", "mutual_information"]

QUANTITY_TITLES = {
    "mse": "Final MSE (dB)",
    "iterations": "Iterations to converge",
    "products": "Products with A or Aᴴ to converge",
    "ber": "Bit error rate",
    "ser": "Symbol error rate",
    "mutual_information": "Mutual information (bits per entry of x)",
}
_SUBTITLE = "lines: state evolution · circles: simulation"
_UPPER_BOUND_NOTE = " · triangles: no error seen, so below this"
_CURSOR_NOTE = " · vertical line: the current setting"
_REPLICA_SUBTITLE = "line: replica prediction of I(x; y)/N"
_COINCIDENCE_DB = 0.2
_MIN_RATE_EXPONENT = -6  # An error-rate axis reaches 1e-6, or lower to fit a measured rate.


@figure
def sweep(
    result: ssm.Sweep,
    quantity: Quantity = "mse",
    *,
    x: ArrayLike | None = None,
    x_title: str = "",
    log: bool = False,
    styles: Sequence[Curve] = (),
    title: str = "",
    cursor: float | None = None,
    baseline: ssm.Sweep | None = None,
    baseline_label: str = "Baseline",
) -> Spec:
    """Plot one metric of a parameter sweep: predictions as lines, simulations as circles.

    A count has a gap where the algorithm did not converge. An error rate without observed errors
    is drawn as a triangle at its upper confidence limit. Lines that coincide are dashed.

    Parameters
    ----------
    result : Sweep
        The result of ``ssmamp_core.sweep``.
    quantity : {"mse", "iterations", "products", "ber", "ser", "mutual_information"}, default "mse"
        The final MSE, the iterations or matrix-vector products to converge, the bit or symbol
        error rate, or the replica prediction of the mutual information.
    x : array_like, optional
        The x coordinate of each swept value. The default is the values if they are numbers, and
        otherwise 1, 2, 3, ...
    x_title : str, optional
        The title of the x axis. The default is the name of the swept setting.
    log : bool, default False
        Use a logarithmic x axis.
    styles : sequence of Curve, optional
        One per algorithm, for its label, colour and emphasis.
    title : str, optional
        The title. The default names ``quantity``.
    cursor : float, optional
        Draw a vertical line at this x coordinate.
    baseline : Sweep, optional
        Draw a horizontal line at the prediction for its first algorithm and value.
    baseline_label : str, default "Baseline"
        The legend entry of that line.

    Returns
    -------
    plotly.graph_objects.Figure
        The figure. ``sweep.spec`` takes the same arguments and returns it as a dict.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> from ssmamp_widgets import figures
    >>> scenario = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> result = ssm.sweep(scenario, ssm.OAMP(), "snr_db", [10, 20, 30], progress=False)
    >>> figures.sweep(result, x_title="SNR (dB)").data[0].x.tolist()
    [10.0, 20.0, 30.0]
    """
    checks.check_choice("quantity", quantity, get_args(Quantity))
    is_numeric = all(isinstance(value, Real) for value in result.values)
    default_x = result.values if is_numeric else range(1, len(result.values) + 1)
    x_values = np.asarray(default_x if x is None else x, dtype=float)
    is_rate, is_replica = quantity in ("ber", "ser"), quantity == "mutual_information"
    if is_replica:
        name = "Mutual information (replica prediction)"
        traces = [build_line_trace(x_values, result.mutual_information, name, theme.BLUE, 3.5)]
    else:
        curves = styles or [Curve(algorithm) for algorithm in result.algorithms]
        traces = [*_iter_algorithm_traces(result, quantity, x_values, curves)]
        if baseline:
            level = np.full(x_values.size, _get_metric(baseline.predicted, quantity)[0, 0])
            level_xy = _mask_non_finite(x_values, level)
            traces.append(build_line_trace(*level_xy, baseline_label, theme.GREY, 1.5, "dash"))
    if is_rate:
        y = _build_rate_axis(quantity, traces)
    elif quantity == "mse":
        y = build_axis(QUANTITY_TITLES[quantity], compute_decibel_limits(traces), hoverformat=".2f")
    elif is_replica:
        max_bits = np.nanmax(np.append(result.mutual_information, 0))
        y = build_axis(
            QUANTITY_TITLES[quantity], (0, float(max_bits // 0.5 + 1) / 2), hoverformat=".3f"
        )
    else:
        max_count = np.nanmax(np.concatenate([[1], *(trace["y"] for trace in traces)]))
        y = build_axis(
            QUANTITY_TITLES[quantity], (0, 10 * float(max_count // 10 + 1)), tickformat="d"
        )
    if cursor is not None:
        limits = 10.0 ** np.array(y["range"]) if is_rate else y["range"]
        cursor_line = build_line_trace(
            [cursor] * 2, limits, "", theme.GREY, 1.5, showlegend=False, hoverinfo="skip"
        )
        traces.append(cursor_line)
    subtitle = _REPLICA_SUBTITLE if is_replica else _SUBTITLE + _UPPER_BOUND_NOTE * is_rate
    subtitle += _CURSOR_NOTE * (cursor is not None)
    x_axis = _build_x_axis(x_title or result.setting, x_values, log)
    figure_layout = build_layout(
        title or QUANTITY_TITLES[quantity],
        subtitle,
        x=x_axis,
        y=y,
        showlegend=True,
        meta=FIXED_SCALES,
    )
    return {"data": traces, "layout": figure_layout}


def find_coinciding_rows(result: ssm.Sweep, quantity: Quantity) -> dict[int, int]:
    """Map each row to the first earlier row whose prediction it matches at most swept values."""
    values = getattr(result.predicted, quantity)
    tolerance_db = 0 if quantity in ("iterations", "products") else _COINCIDENCE_DB
    values_db = ssm.to_db(np.where(np.isfinite(values), values, np.nan))
    match_counts = (abs(values_db[:, None] - values_db) <= tolerance_db).sum(axis=-1)
    is_coinciding = np.tril(match_counts > np.diag(match_counts)[:, None] / 2, -1)
    return {
        row: int(matches.argmax()) for row, matches in enumerate(is_coinciding) if matches.any()
    }


def _get_metric(metrics: Any, quantity: Quantity) -> Array:
    """Return the plotted values of `quantity`, with one row per algorithm. The MSE is in dB."""
    return ssm.to_db(metrics.mse) if quantity == "mse" else np.asarray(getattr(metrics, quantity))


def _iter_algorithm_traces(
    result: ssm.Sweep, quantity: Quantity, x: Array, curves: Sequence[Curve]
) -> Iterator[Spec]:
    """Yield each algorithm's traces. The thick line is drawn first, so that it hides no other."""
    predicted, measured = (
        _get_metric(result.predicted, quantity),
        _get_metric(result.measured, quantity),
    )
    dashes = dict(zip(find_coinciding_rows(result, quantity), cycle(["dash", "dot"])))
    styled_curves = enumerate(assign_distinct_styles(curves))
    for row, curve in sorted(styled_curves, key=lambda pair: not pair[1].emphasis):
        name, colour, width = curve.name, curve.line_colour, 4.5 if curve.emphasis else 1.75
        is_computed = ~np.isnan(result.predicted.mse[row])
        predicted_xy = _mask_non_finite(x[is_computed], predicted[row, is_computed])
        dash = dashes.get(row, "solid")
        yield build_line_trace(*predicted_xy, name, colour, width, dash, legendgroup=name)
        if quantity in ("ber", "ser"):
            intervals = getattr(result, f"{quantity}_interval")[row]
            yield from _iter_rate_traces(
                x, measured[row], intervals, name, colour, show_intervals=False
            )
        else:
            yield _build_measured_trace(x, measured[row], name, colour)


@figure
def error_rates(
    results: ssm.ErrorRates | Sequence[ssm.ErrorRates],
    quantity: Literal["ber", "ser"] = "ber",
    *,
    labels: Sequence[str] = (),
    title: str = "",
) -> Spec:
    """Plot measured error rates against SNR, with 95 % confidence intervals.

    State evolution predictions, where available, are dashed lines. A point without observed
    errors is drawn as a triangle at its upper confidence limit.

    Parameters
    ----------
    results : ErrorRates or sequence of ErrorRates
        Results of ``ssmamp_core.error_rates``.
    quantity : {"ber", "ser"}, default "ber"
        The bit or the symbol error rate.
    labels : sequence of str, optional
        One legend entry per result. The default names the detector and the precoder.
    title : str, optional
        The title. The default names ``quantity``.

    Returns
    -------
    plotly.graph_objects.Figure
        The figure. ``error_rates.spec`` takes the same arguments and returns it as a dict.
    """
    checks.check_choice("quantity", quantity, ("ber", "ser"))
    results = [results] if isinstance(results, ssm.ErrorRates) else results
    labels = labels or [f"{result.name}, precoder {result.precoder}" for result in results]
    traces, colours = [], cycle([*theme.TEMPLATE["layout"]["colorway"], *theme.FALLBACK_COLOURS])
    for result, name in zip(results, labels, strict=True):
        order, colour = np.argsort(result.snr_db), next(colours)
        x, rates, intervals, predicted = (
            getattr(result, attribute)[order]
            for attribute in ("snr_db", quantity, f"{quantity}_interval", f"predicted_{quantity}")
        )
        no_legend: Spec = {"legendgroup": name, "showlegend": False}
        predicted_trace = build_line_trace(
            *_mask_non_finite(x, predicted), f"{name}, predicted", colour, 1.5, "dash", **no_legend
        )
        circles, *other_traces = _iter_rate_traces(
            x, rates, intervals, name, colour, show_intervals=True
        )
        line_style = {"name": name, "mode": "lines+markers", "line": {"color": colour, "width": 2}}
        traces += [predicted_trace, circles | line_style | {"showlegend": True}, *other_traces]
    subtitle = "bars: 95 % intervals · dashed: state evolution" + _UPPER_BOUND_NOTE
    x_axis = _build_x_axis(
        "SNR (dB)", np.concatenate([result.snr_db for result in results]), log=False
    )
    y = _build_rate_axis(quantity, traces)
    figure_layout = build_layout(
        title or QUANTITY_TITLES[quantity], subtitle, x=x_axis, y=y, showlegend=True
    )
    return {"data": traces, "layout": figure_layout}


def _mask_non_finite(x: Array, y: Array) -> tuple[Array, Array]:
    """Replace infinite `y` by NaN. Empty data becomes one NaN point, to keep its legend entry."""
    return (x, np.where(np.isfinite(y), y, np.nan)) if x.size else (np.ones(1), np.full(1, np.nan))


def _build_measured_trace(
    x: Array, y: Array, name: str, colour: str, symbol: str = "circle-open"
) -> Spec:
    marker = {"color": colour, "size": 7, "symbol": symbol, "line": {"width": 1.3, "color": colour}}
    style: Spec = {"marker": marker, "legendgroup": name, "showlegend": False}
    return build_marker_trace(*_mask_non_finite(x, y), f"{name}, simulated", colour, **style)


def _iter_rate_traces(
    x: Array, rates: Array, intervals: Array, name: str, colour: str, show_intervals: bool
) -> Iterator[Spec]:
    """Yield the traces of measured `rates`. A zero rate is drawn at its upper confidence limit."""
    yield _build_measured_trace(x, np.where(rates > 0, rates, np.nan), name, colour)
    if (is_bound := rates == 0).any():
        bounds = _build_measured_trace(
            x[is_bound], intervals[is_bound, 1], name, colour, "triangle-down"
        )
        yield bounds | {"name": f"{name}, upper bound"}
    if show_intervals:
        bar_ends = np.column_stack([np.maximum(intervals, 1e-30), np.full(x.size, np.nan)])
        bar_ends[~(rates > 0)] = np.nan
        style: Spec = {"legendgroup": name, "showlegend": False, "hoverinfo": "skip"}
        yield build_line_trace(
            x.repeat(3), bar_ends.ravel(), f"{name}, 95 % interval", colour, 1.2, **style
        )


def _build_rate_axis(quantity: str, traces: list[Spec]) -> Spec:
    measured_rates = [trace["y"] for trace in traces if "markers" in trace["mode"]]
    min_exponent = float(np.floor(np.log10(np.nanmin(np.concatenate([[1], *measured_rates])))))
    limits = min(min_exponent, _MIN_RATE_EXPONENT), 0
    style: Spec = {"type": "log", "dtick": 1, "exponentformat": "power", "minexponent": 0}
    return build_axis(QUANTITY_TITLES[quantity], limits, hoverformat=".2e", **style)


def _build_x_axis(title: str, x_values: Array, log: bool) -> Spec:
    low, high = (
        float(reduce(np.log10(x_values) if log else x_values)) for reduce in (np.min, np.max)
    )
    margin = 0.02 * (high - low) or 0.5
    ticks: Spec = {"type": "log", "dtick": 1 if high - low > 2.5 else "D2"} if log else {}
    if not log and (x_values % 1 == 0).all():
        ticks["tickformat"] = "d"
    return build_axis(title, (low - margin, high + margin), **ticks)
