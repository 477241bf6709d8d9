"""The detectors' stopping rule, and the explanation of unexpectedly high error rates."""

from collections import deque
from functools import partial

import pytest

import ssmamp_core as ssm
from ssmamp_core.amp.compose import build_run_pipeline
from ssmamp_core.amp.loop import iterate
from ssmamp_core.study.symbols import get_constellation
from ssmamp_core.wireless.link import Link

measure_rates = partial(ssm.error_rates, target_errors=None, progress=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("channel", "prior", "algorithm", "precoder", "snr_db"),
    [
        (ssm.Multipath(samples=128), ssm.QAM(16), ssm.KrylovMAMP(), "ofdm", 45),
        (ssm.Kronecker(96, 96, 0.9), ssm.QPSK(), ssm.MAMP(), "random", 28),
    ],
    ids=["overconfident denoiser", "slow progress"],
)
def test_early_stopping_matches_running_every_iteration(
    channel, prior, algorithm, precoder, snr_db
):
    link, expected_errors = Link(channel, prior, precoder, seed=11), 0
    for frame in (link.send_frame(index, snr_db) for index in range(6)):
        pipeline = build_run_pipeline(algorithm, frame.data, prior, frame.noise_variance, 120)
        [state] = deque(iterate(pipeline, 120), maxlen=1)
        expected_errors += get_constellation(prior).count_errors(frame.x, state.r.vector)[0]
    options = {"precoder": precoder, "seed": 11, "max_frames": 6, "iterations": 120}
    rates = measure_rates(channel, prior, algorithm, snr_db, **options)
    assert rates.errors[0] == pytest.approx(expected_errors, rel=0.05, abs=2)


def test_rate_far_above_lmmse_is_explained():
    rates, lmmse = (
        measure_rates(ssm.Kronecker(3, 3), ssm.QAM(16), detector, [5, 50], max_frames=30)
        for detector in (ssm.MAMP(), "lmmse")
    )
    assert rates.errors[1] > 10 * max(lmmse.errors[1], 1)
    assert rates.why_degraded.startswith("At 50 dB: Detection failed")
    assert f"of the {rates.errors[1]} bit errors; LMMSE makes" in repr(rates)
    assert not lmmse.why_degraded


def test_rate_far_above_prediction_is_explained():
    run = partial(measure_rates, ssm.Kronecker(64, 64), ssm.QAM(16), snr_db=24, max_frames=20)
    rates = run(ssm.MAMP())
    assert rates.ber[0] > 100 * rates.predicted_ber[0]
    assert "10 times the predicted" in rates.why_degraded and "short frames" in rates.why_degraded
    assert not run(ssm.OAMP()).why_degraded
