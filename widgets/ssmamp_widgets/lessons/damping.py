"""Lesson 4: the damping mode and length, SS-AMP, and a denoiser that is not Bayes-optimal."""

from collections.abc import Sequence
from dataclasses import replace

import ssmamp_core as ssm
from ssmamp_core.amp.algorithms import DampingMode
from ssmamp_widgets import figures
from ssmamp_widgets.controls import Choice, Slider
from ssmamp_widgets.figures import Curve, Spec
from ssmamp_widgets.lessons import charts
from ssmamp_widgets.lessons.common import (
    HEIGHT_PX,
    build_kappa_slider,
    format_convergence_iterations,
    predict_curves,
)
from ssmamp_widgets.lessons.experiments import scenario
from ssmamp_widgets.panel import Frame, LivePanel
from ssmamp_widgets.theme import format_db
from ssmamp_widgets.worker import checkpoint

_DAMPING_MODE_LABELS = {"none": "None", "mle": "Linear step", "nle": "Denoiser", "both": "Both"}
_LENGTHS = {"2": 2, "3": 3, "5": 5, "10": 10, "t": None}


def damping_panel() -> LivePanel:
    """Show MAMP's state evolution and covariances for a damping mode and length.

    Returns
    -------
    LivePanel
        A panel with the controls ``damping``, ``length`` and ``kappa``.
    """

    def draw(damping: DampingMode, length: str, kappa: float) -> Frame:
        problem = scenario(kappa)
        curves = _predict_with_baseline(problem, ssm.MAMP(damping, _LENGTHS[length]), 40)
        fixed_points = ssm.fixed_points(problem)
        return Frame(
            _plot_mse_and_covariances(curves, fixed_points),
            format_convergence_iterations(curves[:1], fixed_points),
        )

    hint = "Estimates combined; t is all so far"
    options = {name: name for name in _LENGTHS}
    length = Choice("length", "Damping length", "t", options, symbol="L", hint=hint)
    return LivePanel(
        draw,
        _build_damping_choice("none"),
        length,
        build_kappa_slider(30),
        height=HEIGHT_PX,
        prefetch=True,
    )


def length_panel() -> LivePanel:
    """Show MAMP's iterations to convergence for each damping mode and length.

    Returns
    -------
    LivePanel
        A panel with the control ``kappa``.
    """
    modes: tuple[DampingMode, ...] = "mle", "nle"

    def draw(kappa: float) -> Spec:
        problem = scenario(kappa)
        target_mse = ssm.fixed_points(problem).reached.mse
        counts: dict[str, list[int | None]] = {}
        for mode in modes:
            algorithms = [ssm.MAMP(mode, length) for length in _LENGTHS.values()]
            curves = predict_curves(problem, algorithms, round(25 + 0.65 * kappa))
            counts[mode] = [
                curve.predicted.iterations_to(target_mse) for curve in curves if curve.predicted
            ]
        return charts.plot_damping_lengths.spec(list(_LENGTHS), counts)

    return LivePanel(draw, build_kappa_slider(100), height=HEIGHT_PX, prefetch=True)


def threshold_panel() -> LivePanel:
    """Illustrate Theorem 1 with a soft-threshold denoiser instead of the posterior mean.

    Returns
    -------
    LivePanel
        A panel with the controls ``damping``, ``family`` and ``threshold``.
    """
    problem = scenario(10)
    fixed_points = ssm.fixed_points(problem)
    families = {"MAMP": ssm.MAMP, "OAMP": ssm.OAMP}

    def draw(damping: DampingMode, family: str, threshold: float) -> Frame:
        algorithm = families[family](damping, denoiser=ssm.SoftThreshold(threshold))
        curves = _predict_with_baseline(problem, algorithm, 30)
        final_mses = [format_db(curve.predicted.mse[-1]) for curve in curves if curve.predicted]
        summary = f"After 30 iterations at κ = 10: {', against '.join(final_mses)} with no damping."
        return Frame(_plot_mse_and_covariances(curves, fixed_points), summary)

    family = Choice("family", "Linear step", "MAMP", {name: name for name in families})
    hint = "In standard deviations of the noise"
    threshold = Slider("threshold", "Threshold", 1.5, 0.5, 2.5, step=0.1, hint=hint)
    return LivePanel(
        draw, _build_damping_choice("mle"), family, threshold, height=HEIGHT_PX, prefetch=True
    )


def ss_amp_panel() -> LivePanel:
    """Compare AMP with its sufficient-statistic form on one instance: the MSE, and the covariances.

    Returns
    -------
    LivePanel
        A panel with the control ``kappa``.
    """
    amp, ss_amp, n, iterations = ssm.AMP(), ssm.AMP(damping="mle"), 8192, 40

    def draw(kappa: float) -> Frame:
        problem = scenario(kappa)
        amp_run, ss_amp_run = (
            ssm.simulate(problem, algorithm, n, iterations, on_iteration=checkpoint)
            for algorithm in (amp, ss_amp)
        )
        prediction = ssm.predict(problem, ss_amp, iterations, on_iteration=checkpoint)
        curves = [Curve(amp, measured=amp_run), Curve(ss_amp, prediction, ss_amp_run)]
        return Frame(
            [
                figures.mse.spec(curves, ssm.fixed_points(problem), limits=(-42, 15)),
                figures.covariance.spec(amp_run, "gamma", name=amp.name),
                figures.covariance.spec(ss_amp_run, "gamma", name=ss_amp.name),
            ],
            f"After {iterations} iterations AMP is at {format_db(amp_run.mse[-1])}, "
            f"and SS-AMP at {format_db(ss_amp_run.mse[-1])}.",
        )

    return LivePanel(draw, build_kappa_slider(10, 50), height=HEIGHT_PX, prefetch=True)


def _build_damping_choice(value: DampingMode) -> Choice:
    return Choice(
        "damping",
        "Where to damp",
        value,
        _DAMPING_MODE_LABELS,
        hint="Which step's outputs are combined",
    )


def _predict_with_baseline(
    problem: ssm.Scenario, algorithm: ssm.Algorithm, iterations: int
) -> list[Curve]:
    """Return the predicted curve of `algorithm` and, if it is damped, the undamped one."""
    selected, undamped = predict_curves(
        problem, [algorithm, replace(algorithm, damping="none")], iterations
    )
    baseline = (
        [] if algorithm.damping == "none" else [replace(undamped, label="no damping", faded=True)]
    )
    return [replace(selected, label="your choice", emphasis=True), *baseline]


def _plot_mse_and_covariances(curves: Sequence[Curve], fixed_points: ssm.FixedPoints) -> list[Spec]:
    """Plot the MSE of `curves`, and both covariances of the first."""
    prediction = curves[0].predicted
    assert prediction
    return [
        figures.mse.spec(curves, fixed_points, limits=(-42, 5)),
        figures.covariance.spec(prediction, "gamma"),
        figures.covariance.spec(prediction, "phi"),
    ]
