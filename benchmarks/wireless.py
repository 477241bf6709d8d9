"""Error rates: the published multipath channel at 10 dB, and 32 × 32 antennas at 22 dB."""

from collections.abc import Iterator
from functools import partial
from statistics import mean

import numpy as np

import ssmamp_core as ssm
from benchmarks.report import Row, build_timing_row, measure_seconds, measure_time_unit
from ssmamp_core.arrays import sample_gaussian
from ssmamp_core.study.symbols import Constellation
from ssmamp_core.wireless.detection import detect_frame
from ssmamp_core.wireless.link import Link

FRAME_COUNT = 200
MIMO_CHANNEL, SYMBOL_PRIOR, SNR_DB = ssm.Kronecker(32, 32), ssm.QAM(16), 22

measure_error_rates = partial(
    ssm.error_rates, max_frames=FRAME_COUNT, target_errors=None, progress=False
)


def _measure_detection_time(link: Link, frame_index: int) -> float:
    """Return the minimum of 3 detection times, each on a new frame with no cached spectrum."""
    frames = (link.send_frame(frame_index, 10) for _ in range(3))
    return min(
        measure_seconds(partial(detect_frame, frame, link.prior, ssm.KrylovMAMP(), 50), 1)
        for frame in frames
    )


def _compute_ber_with_solve(algorithm: ssm.Algorithm | None) -> float:
    """Return the BER of a plain loop over `solve`, on the frames that `error_rates` draws."""
    constellation = Constellation(SYMBOL_PRIOR)
    noise_variance = 10 ** (-SNR_DB / 10)
    error_count = 0
    for frame_index in range(FRAME_COUNT):
        rng = np.random.default_rng([0, frame_index])
        matrix, x = MIMO_CHANNEL(rng), constellation.sample_symbols(32, rng)
        y = matrix @ x + noise_variance**0.5 * sample_gaussian(32, True, rng)
        result = ssm.solve(
            matrix, y, prior=SYMBOL_PRIOR, noise_variance=noise_variance, algorithm=algorithm
        )
        error_count += constellation.count_errors(x, result.x)[0]
    return error_count / (FRAME_COUNT * 32 * constellation.bits_per_symbol)


def iter_rows() -> Iterator[Row]:
    link = Link(ssm.Multipath(), ssm.QPSK(), "random", 0)
    duration_s = mean(_measure_detection_time(link, frame_index) for frame_index in range(50))
    yield build_timing_row("a multipath frame detected by Krylov MAMP", duration_s, 85)
    run_pipeline = partial(
        measure_error_rates, link.channel, link.prior, ssm.KrylovMAMP(), 10, precoder="random"
    )
    yield build_timing_row(
        "drawn, sent, detected and predicted", measure_seconds(run_pipeline) / FRAME_COUNT, 130
    )
    run_lmmse = partial(
        measure_error_rates, link.channel, SYMBOL_PRIOR, "lmmse", 25, precoder="ofdm", max_frames=20
    )
    yield Row(
        "16-QAM with OFDM, by LMMSE",
        f"{measure_seconds(run_lmmse) / 20 / measure_time_unit():.0f} units",
    )

    for algorithm, baseline_algorithm in (ssm.OAMP(), None), (ssm.KrylovMAMP(),) * 2:
        run = partial(measure_error_rates, MIMO_CHANNEL, SYMBOL_PRIOR, algorithm, SNR_DB)
        run_baseline = partial(_compute_ber_with_solve, baseline_algorithm)
        duration_s, baseline_s = measure_seconds(run), measure_seconds(run_baseline, 2)
        baseline_label = "the same" if baseline_algorithm else "its default"
        yield Row(
            f"16-QAM, {algorithm.name}, against a loop over `solve` with {baseline_label}",
            f"{FRAME_COUNT / duration_s:.0f} frames a second against "
            f"{FRAME_COUNT / baseline_s:.0f}: {baseline_s / duration_s:.1f} ×, "
            f"at a BER of {run().ber[0]:.1e} against {run_baseline():.1e}",
            "" if baseline_algorithm else "3 ×",
            None if baseline_algorithm else baseline_s >= 3 * duration_s,
        )
