"""Lesson 9: quantised compressed sensing, and the L bands of the output step."""

from collections.abc import Mapping
from dataclasses import replace
from math import erfc, sqrt

import numpy as np

import ssmamp_core as ssm
from ssmamp_core.arrays import Array
from ssmamp_widgets import figures, theme
from ssmamp_widgets.controls import Choice, Slider
from ssmamp_widgets.figures import (
    Spec,
    build_axis,
    build_layout,
    build_line_trace,
    build_marker_trace,
    figure,
)
from ssmamp_widgets.figures.heatmaps import OUTPUT_SIDES, SIDES
from ssmamp_widgets.lessons.common import (
    DELTA_SLIDER,
    HEIGHT_PX,
    SEED_SLIDER,
    apply_square_layout,
    build_size_slider,
    predict_curves,
)
from ssmamp_widgets.lessons.experiments import SS_BO_MAMP, scenario
from ssmamp_widgets.panel import Frame, LivePanel
from ssmamp_widgets.theme import format_db
from ssmamp_widgets.worker import checkpoint

SIGN_QUANTISER = ssm.Quantiser([0.0])
SIGN_NOISE_VARIANCE = 0.001
BIT_BUDGETS = np.arange(1, 17) / 4
"""Total bits per unknown at which the quantisers are compared."""

_SIGNAL_LENGTH = 8192
_BITS_SLIDER = Slider("bits", "Bits", 1, 1, 6, step=1, hint="Bits per measurement")
_COLOURS = {1: theme.BLUE, 2: theme.GREEN, 3: theme.ORANGE, 4: theme.PINK}


def build_quantised_scenario(bits: int, delta: float = 2, sparsity: float = 0.1) -> ssm.Scenario:
    """Return the lessons' scenario at κ = 10, with a uniform quantiser of `bits` bits."""
    linear = replace(scenario(10, delta), prior=ssm.BernoulliGaussian(sparsity))
    return replace(linear, output=ssm.Quantiser.uniform(bits, power=linear.z_power))


def bits_panel() -> LivePanel:
    """Compare SS-BO-MAMP with and without a quantiser, and show its final estimate.

    Returns
    -------
    LivePanel
        A panel with the controls ``bits`` and ``delta``.
    """
    iterations = 30

    def draw(bits: int, delta: float) -> Frame:
        problem = build_quantised_scenario(bits, delta)
        (quantised_curve,) = predict_curves(problem, [SS_BO_MAMP], iterations)
        (linear_curve,) = predict_curves(replace(problem, output=None), [SS_BO_MAMP], iterations)
        run = ssm.simulate(
            problem,
            SS_BO_MAMP,
            _SIGNAL_LENGTH,
            iterations,
            keep_vectors=True,
            on_iteration=checkpoint,
        )
        curves = [
            replace(quantised_curve, measured=run, label=_format_bit_count(bits), emphasis=True),
            replace(linear_curve, label="not quantised", colour=theme.GREY),
        ]
        quantised_mse, linear_mse = (
            format_db(curve.predicted.mse[-1]) for curve in curves if curve.predicted
        )
        return Frame(
            [figures.mse.spec(curves, limits=(-42, 5)), figures.estimate.spec(run, iterations)],
            f"In theory the error ends at {quantised_mse} with {_format_bit_count(bits)}, "
            f"and at {linear_mse} with no quantiser. "
            f"This run, with {_SIGNAL_LENGTH} unknowns, ends at {format_db(run.mse[-1])}.",
        )

    return LivePanel(
        draw, _BITS_SLIDER, replace(DELTA_SLIDER, value=2, high=2), height=HEIGHT_PX, prefetch=True
    )


def sign_panel() -> LivePanel:
    """Show the posterior of one entry of z = Ax given its sign.

    Returns
    -------
    LivePanel
        A panel with the controls ``p`` and ``spread``, the prior's mean and standard deviation.
    """

    def draw(p: float, spread: float) -> Frame:
        variance = spread**2
        means, variances = SIGN_QUANTISER.posterior(
            np.ones(1), np.full(1, p), variance, SIGN_NOISE_VARIANCE
        )
        mean = f"{means[0]:.2f}".replace("-", "−")
        return Frame(
            [plot_sign_posterior.spec(p, variance, float(means[0]))],
            f"The sign moves the estimate to {mean}, and removes "
            f"{100 * (1 - variances[0] / variance):.0f} % of its variance.",
        )

    mean_slider = Slider("p", "Estimate", 0, -2, 2, step=0.05, symbol="p", hint="Prior mean of z")
    hint = "The standard deviation of z − p"
    spread = Slider("spread", "Uncertainty", 1, 0.2, 1, step=0.05, hint=hint)
    return LivePanel(draw, mean_slider, spread, height=HEIGHT_PX - 40, prefetch=True)


def four_bands_panel() -> LivePanel:
    """Show the four error covariances of one run with a quantised output.

    Returns
    -------
    LivePanel
        A panel with the controls ``bits``, ``name`` (the algorithm), ``n`` and ``seed``.
    """
    algorithms = {"SS-BO-MAMP": SS_BO_MAMP, "GVAMP": ssm.OAMP(), "Krylov": ssm.KrylovMAMP()}

    def draw(bits: int, name: str, n: int, seed: int) -> list[Spec]:
        run = ssm.simulate(
            build_quantised_scenario(bits), algorithms[name], n, 8, seed, on_iteration=checkpoint
        )
        return [figures.covariance.spec(run, side) for side in (*OUTPUT_SIDES, *SIDES)]

    choice = Choice("name", "Algorithm", "SS-BO-MAMP", {name: name for name in algorithms})
    controls = replace(_BITS_SLIDER, value=2), choice, build_size_slider(16384, 65536), SEED_SLIDER
    return apply_square_layout(LivePanel(draw, *controls, height=HEIGHT_PX - 30, prefetch=True))


def budget_panel() -> LivePanel:
    """Plot the fixed-point MSE against the total bit budget, for 1 to 4 bits per measurement.

    Returns
    -------
    LivePanel
        A panel with the control ``sparsity``, the fraction of non-zero entries.
    """

    def draw(sparsity: float) -> Frame:
        mse_by_bits = {}
        for bits in _COLOURS:
            checkpoint()
            mse_by_bits[bits] = ssm.final_mse(
                build_quantised_scenario(bits, total / bits, sparsity) for total in BIT_BUDGETS
            )
        one_bit_budgets = BIT_BUDGETS[np.argmin(list(mse_by_bits.values()), axis=0) == 0]
        summary = "Signs are never the best of the four here."
        if one_bit_budgets.size:
            summary = f"Signs are the best of the four up to a budget of {one_bit_budgets[-1]:g}."
        return Frame([plot_bit_budget.spec(BIT_BUDGETS, mse_by_bits)], summary)

    hint = "Fraction of non-zero entries in x"
    sparsity = Slider("sparsity", "Sparsity", 0.1, 0.02, 0.5, log=True, symbol="μ", hint=hint)
    return LivePanel(draw, sparsity, height=HEIGHT_PX, prefetch=True)


@figure
def plot_sign_posterior(p: float, variance: float, mean: float) -> Spec:
    """Plot the prior N(`p`, `variance`) of z, its posterior given a plus sign, and that `mean`."""
    z = np.linspace(-4, 4, 801)
    prior = np.exp(-((z - p) ** 2) / (2 * variance)) / sqrt(2 * np.pi * variance)
    posterior = prior * [_compute_positive_probability(value, SIGN_NOISE_VARIANCE) for value in z]
    posterior /= _compute_positive_probability(p, variance + SIGN_NOISE_VARIANCE)
    traces = [
        build_line_trace(z, prior, "prior", theme.GREY, 2, "dash"),
        build_line_trace(z, posterior, "posterior", theme.BLUE, 3),
        build_marker_trace([mean], [0], "posterior mean", theme.RED, 11, cliponaxis=False),
    ]
    x, y = (
        build_axis("An entry of z = Ax", (-4, 4)),
        build_axis("Density", (0, np.ceil(1.05 * posterior.max()))),
    )
    return {
        "data": traces,
        "layout": build_layout("What one sign tells", "the sign is +", x=x, y=y),
    }


@figure
def plot_bit_budget(budgets: Array, mse_by_bits: Mapping[int, Array]) -> Spec:
    """Plot the MSE against `budgets`, in bits per unknown, with one line per bit depth."""
    hover = "%{y:.1f} dB at %{x}"
    traces = [
        build_line_trace(
            budgets,
            ssm.to_db(mse),
            _format_bit_count(bits),
            _COLOURS[bits],
            2.5,
            hovertemplate=hover,
        )
        for bits, mse in mse_by_bits.items()
    ]
    return {
        "data": traces,
        "layout": build_layout(
            "Many coarse measurements, or a few fine ones?",
            "the fixed point of the state evolution",
            x=build_axis("Budget: bits per unknown, δ × bits", (0, budgets[-1])),
            y=build_axis("MSE (dB)", (-40, 2)),
        ),
    }


def _compute_positive_probability(mean: float, variance: float) -> float:
    """Return the probability that a Gaussian of this `mean` and `variance` is positive."""
    return erfc(-mean / sqrt(2 * variance)) / 2


def _format_bit_count(count: int) -> str:
    return f"{count} bit{'s' * (count > 1)}"
