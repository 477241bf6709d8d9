"""Lesson 1: the denoiser, and why AMP fails where OAMP does not."""

import numpy as np

import ssmamp_core as ssm
from ssmamp_widgets import figures
from ssmamp_widgets.controls import Slider
from ssmamp_widgets.lessons import charts
from ssmamp_widgets.lessons.common import (
    DELTA_SLIDER,
    HEIGHT_PX,
    apply_square_layout,
    build_kappa_slider,
)
from ssmamp_widgets.lessons.experiments import compute_filter_gains, scenario
from ssmamp_widgets.panel import Frame, LivePanel
from ssmamp_widgets.theme import format_db

_ALGORITHMS: tuple[ssm.Algorithm, ...] = ssm.AMP(), ssm.OAMP()
_SIGNAL_LENGTH = 8192


def amp_panel() -> LivePanel:
    """Compare AMP and OAMP on one instance: their MSE, and the gains of their linear steps.

    Returns
    -------
    LivePanel
        A panel with the controls ``kappa`` and ``delta``.
    """

    def draw(kappa: float, delta: float) -> Frame:
        problem = scenario(kappa, delta)
        runs = {
            algorithm: ssm.simulate(problem, algorithm, _SIGNAL_LENGTH, 30)
            for algorithm in _ALGORITHMS
        }
        curves = [
            figures.Curve(algorithm, measured=run, emphasis=True) for algorithm, run in runs.items()
        ]
        mse_plot = figures.mse.spec(
            curves,
            ssm.fixed_points(problem),
            subtitle=f"one simulated problem with {_SIGNAL_LENGTH} unknowns · lower is better",
            limits=(-42, 15),
        )
        filters = {algorithm: compute_filter_gains(problem, algorithm) for algorithm in _ALGORITHMS}
        amp_mse, oamp_mse = (format_db(run.mse[-1]) for run in runs.values())
        return Frame(
            [mse_plot, charts.plot_gains.spec(filters, "The first iteration's filter", 12)],
            f"After 30 iterations AMP is at {amp_mse} and OAMP at {oamp_mse}. "
            "The zero estimate has 0 dB.",
        )

    return LivePanel(draw, build_kappa_slider(10), DELTA_SLIDER, height=HEIGHT_PX, prefetch=True)


def denoiser_panel() -> LivePanel:
    """Show the MMSE denoiser of a spike-and-slab prior, as a curve and applied to a sample.

    Returns
    -------
    LivePanel
        A panel with the control ``variance``, the noise variance of the denoiser's input.
    """
    prior = scenario(1).prior
    rng = np.random.default_rng(0)
    signal, noise = prior.sample(_SIGNAL_LENGTH, rng), rng.standard_normal(_SIGNAL_LENGTH)

    def draw(variance: float) -> Frame:
        noisy = signal + np.sqrt(variance) * noise
        estimate = prior.posterior(noisy, variance)[0]
        input_mse, output_mse = (
            format_db(np.mean((values - signal) ** 2)) for values in (noisy, estimate)
        )
        sample_plot = charts.plot_denoised_sample.spec(signal[:70], noisy[:70], estimate[:70])
        return Frame(
            [charts.plot_denoiser.spec(prior, variance), sample_plot],
            f"The denoiser reduces the MSE from {input_mse} to {output_mse}.",
        )

    hint = "Variance of the error in r; the signal has power 1"
    variance_slider = Slider("variance", "Noise variance", 0.5, 0.003, 3, log=True, hint=hint)
    return LivePanel(draw, variance_slider, height=HEIGHT_PX, prefetch=True)


def overshoot_panel() -> LivePanel:
    """Plot the entrywise errors of two successive iterations, for AMP and for OAMP.

    Returns
    -------
    LivePanel
        A panel with the control ``kappa``.
    """

    def draw(kappa: float) -> list[figures.Spec]:
        runs = [
            ssm.simulate(scenario(kappa), algorithm, _SIGNAL_LENGTH, 3, keep_vectors=True)
            for algorithm in _ALGORITHMS
        ]
        return [
            charts.plot_successive_errors.spec(run, algorithm, 2)
            for run, algorithm in zip(runs, _ALGORITHMS, strict=True)
        ]

    return apply_square_layout(
        LivePanel(draw, build_kappa_slider(10, 20), height=HEIGHT_PX + 40, prefetch=True)
    )
