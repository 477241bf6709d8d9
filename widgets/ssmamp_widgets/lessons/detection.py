"""Lesson 8: symbol detection on a multipath channel."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import zip_longest

import numpy as np

import ssmamp_core as ssm
from ssmamp_core.amp.compose import build_run_pipeline
from ssmamp_core.amp.loop import iterate
from ssmamp_core.arrays import Array, abs_squared, as_real
from ssmamp_core.study.symbols import Constellation
from ssmamp_core.wireless.link import Link
from ssmamp_core.wireless.precoders import PrecoderName, draw_precoder
from ssmamp_widgets import figures, theme
from ssmamp_widgets.controls import Choice, Slider
from ssmamp_widgets.figures import (
    Spec,
    build_axis,
    build_layout,
    build_line_trace,
    build_marker_trace,
)
from ssmamp_widgets.lessons.common import HEIGHT_PX, SEED_SLIDER, apply_square_layout
from ssmamp_widgets.panel import Frame, LivePanel
from ssmamp_widgets.worker import checkpoint

ITERATIONS = 14
SMALL_SAMPLE_COUNT = 64
"""Sample count of the channel whose matrix is drawn entry by entry."""
CURVE_SNRS_DB = 4, 6, 8, 10, 12, 14

_PRECODER_LABELS: dict[PrecoderName, str] = {
    "none": "None",
    "ofdm": "OFDM",
    "otfs": "OTFS",
    "afdm": "AFDM",
    "random": "Random",
}
_PRECODER = Choice(
    "precoder", "Precoder", "ofdm", _PRECODER_LABELS, hint="How symbols become samples"
)
_DETECTORS: dict[str, ssm.Algorithm] = {"krylov": ssm.KrylovMAMP(), "mamp": ssm.MAMP()}
_QPSK = Constellation(ssm.QPSK())


@lru_cache(maxsize=2)
def detect_frame(precoder: PrecoderName, snr_db: float) -> tuple[Array, Array]:
    """Detect one QPSK frame with SS-BO-MAMP. Return its symbols, and one row per input r_t."""
    frame, estimates = Link(ssm.Multipath(), ssm.QPSK(), precoder, seed=0).send_frame(0, snr_db), []
    pipeline = build_run_pipeline(
        ssm.MAMP(), frame.data, ssm.QPSK(), frame.noise_variance, ITERATIONS
    )
    for state in iterate(pipeline, ITERATIONS):
        checkpoint()
        estimates.append(state.r.vector)
    return frame.x, np.array(estimates)


def compute_error_covariance(symbols: Array, estimates: Array) -> Array:
    """Return the empirical covariance of the errors of the rows of `estimates`."""
    errors = as_real(estimates - symbols)
    return np.asarray(errors @ errors.T / symbols.size)


def detection_panel() -> LivePanel:
    """Show one frame's constellation at an iteration, and its error covariance up to then.

    Returns
    -------
    LivePanel
        A panel with the controls ``precoder``, ``snr_db`` and ``step``, the iteration.
    """

    def draw(precoder: PrecoderName, snr_db: float, step: int) -> Frame:
        symbols, estimates = detect_frame(precoder, snr_db)
        covariance = compute_error_covariance(symbols, estimates[:step])
        padded_covariance = np.full((ITERATIONS, ITERATIONS), np.nan)
        padded_covariance[:step, :step] = covariance
        subtitle = (
            f"measured · deviation from L-banded <b>{ssm.lbanded.deviation(covariance):.3f}</b>"
        )
        covariance_plot = figures.matrix.spec(
            padded_covariance, figures.COVARIANCE_TITLES["gamma"], subtitle
        )
        initial_errors, current_errors = (
            _QPSK.count_errors(symbols, estimates[t])[0] for t in (0, step - 1)
        )
        summary = (
            f"Bit errors in {2 * symbols.size} bits: {initial_errors} after the first iteration"
        )
        summary += f", and {current_errors} after {step}." if step > 1 else "."
        return Frame(
            [_plot_constellation(symbols, estimates[step - 1], step), covariance_plot], summary
        )

    snr = Slider("snr_db", "Signal-to-noise ratio", 10, 4, 20, 0.5, symbol="SNR", unit="dB")
    step = Slider("step", "Iteration", ITERATIONS, 1, ITERATIONS, 1, play=True, symbol="t")
    return apply_square_layout(
        LivePanel(draw, _PRECODER, snr, step, height=HEIGHT_PX, prefetch=True)
    )


def _plot_constellation(symbols: Array, estimates: Array, step: int) -> Spec:
    """Plot `estimates` in the complex plane, with the symbol errors in red."""
    is_error = (as_real(symbols) * as_real(estimates) < 0).reshape(-1, 2).any(axis=1)
    correct, incorrect = estimates[~is_error], estimates[is_error]
    axis_style: Spec = {
        "constrain": "domain",
        "zeroline": True,
        "zerolinecolor": theme.GREY,
        "dtick": 1,
    }
    return {
        "data": [
            build_marker_trace(
                correct.real, correct.imag, "Correct", theme.to_rgba(theme.BLUE, 0.55), 3
            ),
            build_marker_trace(incorrect.real, incorrect.imag, "Symbol error", theme.RED, 5),
        ],
        "layout": build_layout(
            f"The denoiser's input at t = {step}",
            "red: in the wrong quadrant",
            x=build_axis("Real part", (-2.2, 2.2), **axis_style),
            y=build_axis("Imaginary part", (-2.2, 2.2), scaleanchor="x", **axis_style),
            showlegend=False,
        ),
    }


def build_small_channel(
    precoder: PrecoderName, doppler_cycles: float, seed: int
) -> tuple[Array, Array]:
    """Return H and AᴴA of a single-antenna channel, with Doppler in cycles per frame."""
    rng = np.random.default_rng(seed)
    fading = ssm.Multipath(
        1,
        1,
        samples=SMALL_SAMPLE_COUNT,
        sampling_rate=1,
        delays=(0, 0.6, 1.5, 2.2),
        doppler=doppler_cycles / SMALL_SAMPLE_COUNT,
    )
    channel = fading(rng).toarray()
    identity = np.eye(SMALL_SAMPLE_COUNT) + 0j
    matrix = channel @ draw_precoder(precoder, SMALL_SAMPLE_COUNT, fading, rng).forward(identity).T
    return channel, matrix.conj().T @ matrix


def channel_panel() -> LivePanel:
    """Show a channel matrix H, the Gram matrix of A = HU, and its eigenvalues and diagonal.

    Returns
    -------
    LivePanel
        A panel with the controls ``precoder``, ``turns`` (the maximum Doppler shift, in cycles per
        frame) and ``seed``.
    """

    def draw(precoder: PrecoderName, turns: float, seed: int) -> Frame:
        channel, gram = build_small_channel(precoder, turns, seed)
        powers, ranks = gram.diagonal().real, np.arange(1, SMALL_SAMPLE_COUNT + 1)
        style: Spec = {"limits": (-40, 5), "bands": False}
        spectrum = {
            "data": [
                build_line_trace(
                    ranks, ssm.to_db(np.linalg.eigvalsh(gram)[::-1]), "Eigenvalues", theme.GREY
                ),
                build_line_trace(
                    ranks, ssm.to_db(np.sort(powers)[::-1]), "Each symbol's power", theme.BLUE
                ),
            ],
            "layout": build_layout(
                "The spectrum",
                "and the diagonal of AᴴA, both sorted",
                x=build_axis("Rank", (0, SMALL_SAMPLE_COUNT + 1)),
                y=build_axis("Power (dB)", (-30, 10)),
            ),
        }
        heatmaps = [
            figures.matrix.spec(
                abs_squared(channel),
                "The channel H",
                "from sample j to sample i",
                index="Sample",
                **style,
            ),
            figures.matrix.spec(
                abs_squared(gram), "AᴴA", "from symbol j to symbol i", index="Symbol", **style
            ),
        ]
        summary = f"The weakest symbol arrives with {powers.min():.0%} of the mean power."
        return Frame([*heatmaps, spectrum], summary)

    hint = "Maximum, in phase cycles per frame"
    turns = Slider("turns", "Doppler shift", 0.3, 0, 4, 0.05, hint=hint)
    return LivePanel(draw, _PRECODER, turns, SEED_SLIDER, height=HEIGHT_PX, prefetch=True)


def error_rates_panel() -> LivePanel:
    """Plot the bit error rate against the SNR for three precoders, updating as frames finish.

    Returns
    -------
    LivePanel
        A panel with the controls ``detector`` and ``correlation``.
    """
    precoders: tuple[PrecoderName, ...] = "ofdm", "otfs", "random"

    def draw(detector: str, correlation: float) -> Iterator[Frame]:
        streams = [
            ssm.iter_error_rates(
                ssm.Multipath(correlation=correlation),
                ssm.QPSK(),
                _DETECTORS.get(detector, "lmmse"),
                CURVE_SNRS_DB,
                precoder=precoder,
                max_frames=30,
                target_errors=100,
                iterations=20,
            )
            for precoder in precoders
        ]
        results = [next(stream) for stream in streams]
        for update_index, newest in enumerate(zip_longest(*streams)):
            checkpoint()
            results = [new or old for new, old in zip(newest, results, strict=True)]
            is_complete = all(item.is_complete for item in results)
            if is_complete or update_index % len(CURVE_SNRS_DB) == 0:
                frame_count = sum(item.frames.sum() for item in results)
                chart = figures.error_rates.spec(
                    results, labels=[_PRECODER_LABELS[name] for name in precoders]
                )
                yield Frame(
                    [chart],
                    f"{frame_count} frames of 4096 bits{'.' if is_complete else ' so far…'}",
                )

    names = {key: item.name for key, item in _DETECTORS.items()} | {"lmmse": "LMMSE"}
    hint = "Fading correlation of adjacent antennas"
    correlation = Slider("correlation", "Correlation", 0.3, 0, 0.9, 0.05, hint=hint)
    return LivePanel(draw, Choice("detector", "Detector", "krylov", names), correlation, height=380)
