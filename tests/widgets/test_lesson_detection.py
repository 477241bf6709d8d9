"""The statements of lesson 8, checked against its panels and the core."""

import numpy as np
import pytest
from ssmamp_widgets import lessons
from ssmamp_widgets.lessons import detection

import ssmamp_core as ssm
from tests.widgets.test_lesson_prose import assert_lesson_contains


def test_covariance_is_banded_only_with_random_precoder():
    runs = {name: detection.detect_frame(name, 10) for name in ("ofdm", "random")}
    deviations = {
        k: ssm.lbanded.deviation(detection.compute_error_covariance(*v)) for k, v in runs.items()
    }
    assert deviations["random"] < 3 / 2048**0.5 < deviations["ofdm"] / 4

    symbols, estimates = runs["ofdm"]
    bit_error_count = np.sum(np.sign(symbols.view(float)) != np.sign(estimates[-1].view(float)))
    assert (
        bit_error_count > 100
        and f"and {bit_error_count} after 14" in lessons.detection_panel().note.text
    )


def test_precoders_preserve_eigenvalues_and_spread_symbol_power():
    channel, gram = detection.build_small_channel("ofdm", 0, 0)
    eigenvalues = np.linalg.svd(channel, compute_uv=False)[::-1] ** 2
    np.testing.assert_allclose(gram, np.diag(gram.diagonal()), atol=1e-12)
    np.testing.assert_allclose(np.sort(gram.diagonal().real), eigenvalues, atol=1e-12)
    for precoder in ("otfs", "afdm", "random"):
        gram = detection.build_small_channel(precoder, 0, 0)[1]
        np.testing.assert_allclose(np.linalg.eigvalsh(gram), eigenvalues, atol=1e-12)
        assert gram.diagonal().real.min() > 0.7 > 10 * eigenvalues[0]


@pytest.mark.slow
def test_quoted_lmmse_ber_is_within_a_factor_of_three_of_the_figure():
    def measure_ber(detector, precoder):
        options = {"max_frames": 30, "target_errors": 100, "iterations": 20, "progress": False}
        channel = ssm.Multipath(correlation=0.3)
        return ssm.error_rates(channel, ssm.QPSK(), detector, 12, precoder=precoder, **options).ber[
            0
        ]

    linear = measure_ber("lmmse", "random")
    assert_lesson_contains(8, f"is then {linear:.2f}", "about a thousand times")
    assert 1000 / 3 < linear / measure_ber(ssm.KrylovMAMP(), "random") < 3000
    assert 1 < measure_ber("lmmse", "ofdm") / linear < 1.5


def test_zero_error_ber_bound_matches_exercise():
    rates = ssm.error_rates(
        ssm.Multipath(), ssm.QPSK(), ssm.MAMP(), 30, precoder="random", max_frames=30
    )
    assert rates.bits[0] == 122880 and rates.ber_interval[0] == pytest.approx([0, 3e-5], rel=0.01)
