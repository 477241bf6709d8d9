"""The channels and precoders, compared with their explicit matrix definitions."""

import numpy as np
import pytest
from numpy.random import default_rng

import ssmamp_core as ssm
from ssmamp_core.arrays import sample_gaussian
from ssmamp_core.wireless.banded import Banded
from ssmamp_core.wireless.link import Link
from ssmamp_core.wireless.precoders import draw_precoder


@pytest.mark.parametrize("shape", [(8, 2, 7, 2), (9, 3, 9, 1), (10, 1, 4, 3), (32, 2, 7, 2)])
def test_banded_operator_matches_dense_convolution_matrix(shape):
    taps = sample_gaussian(shape, True, default_rng(0))
    samples, receive, length, transmit = shape
    dense = np.zeros((samples, receive, samples, transmit), dtype=complex)
    for n, lag in np.ndindex(samples, length):
        dense[n, :, (n - lag) % samples] = taps[n, :, lag]
    dense, banded = dense.reshape(samples * receive, -1), Banded(taps)
    u = sample_gaussian(len(dense), True, default_rng(1))
    np.testing.assert_allclose(banded.toarray(), dense, atol=1e-14)
    np.testing.assert_allclose(banded.adjoint(u), dense.conj().T @ u, atol=1e-13)


def test_single_path_is_delayed_raised_cosine_with_constant_doppler_shift():
    channel = ssm.Multipath(1, 1, samples=50, sampling_rate=1, delays=[1.3], doppler=0.01)
    matrix = channel(default_rng(0)).toarray()
    time = np.arange(8) - 3 - 1.3
    pulse = np.sinc(time) * np.cos(0.4 * np.pi * time) / (1 - (0.8 * time) ** 2)
    column = matrix[:, 5]  # Every entry has the Doppler phase of input sample 5.
    np.testing.assert_allclose(column[5:13] / column[9], pulse / pulse[4], atol=1e-13)
    assert np.count_nonzero(column) == 8
    phase_steps = matrix.diagonal(-4)[1:] / matrix.diagonal(-4)[:-1]
    np.testing.assert_allclose(phase_steps, phase_steps[0])
    assert 0 < abs(np.angle(phase_steps[0])) <= 2 * np.pi * 0.01
    assert np.linalg.norm(matrix) ** 2 == pytest.approx(50)


def test_zero_power_path_is_absent_and_pulse_has_no_singularity():
    channel = ssm.Multipath(
        1, 1, samples=16, sampling_rate=1, delays=[0, 2], powers=[0, 5], roll_off=0.5, doppler=0
    )
    expected = np.roll(np.eye(16), 5, axis=0)
    np.testing.assert_allclose(abs(channel(default_rng(0)).toarray()), expected, atol=1e-14)


def test_kronecker_covariance_matches_exponential_model():
    generator = default_rng(0)
    draws = np.array([ssm.Kronecker(3, 2, 0.6)(generator).ravel() for _ in range(8000)])
    receive_correlation, transmit_correlation = (
        0.6 ** abs(np.subtract.outer(range(k), range(k))) for k in (3, 2)
    )
    measured = draws.T @ draws.conj() / len(draws)
    np.testing.assert_allclose(
        measured, np.kron(receive_correlation, transmit_correlation) / 3, atol=0.015
    )


def test_precoders_match_published_matrices():
    n = np.arange(1024)
    inverse_dft = np.exp(2j * np.pi * np.outer(n, n) / 1024) / 32
    post_chirp, pre_chirp = (np.exp(2j * np.pi * c * n**2) for c in (67 / 2048, 1e-5))
    matrices = {
        "none": np.eye(1024),
        "ofdm": inverse_dft,
        "otfs": np.kron(inverse_dft[:32, ::32] * 32**0.5, np.eye(32)),
        "afdm": post_chirp[:, None] * inverse_dft * pre_chirp,
    }
    symbols = sample_gaussian((1024, 2), True, default_rng(0))
    for name, matrix in matrices.items():
        samples = draw_precoder(name, 2048, ssm.Multipath(), default_rng(0)).forward(
            symbols.ravel()
        )
        np.testing.assert_allclose(samples, (matrix @ symbols).ravel(), atol=1e-9, err_msg=name)


@pytest.mark.parametrize(
    ("samples", "max_shift", "max_delay"), [(256, 2, 0), (256, 14, 0), (512, 25, 2), (256, 1, 40)]
)
def test_afdm_separates_every_delay_and_doppler_shift(samples, max_shift, max_delay):
    channel = ssm.Multipath(
        1,
        1,
        samples=samples,
        sampling_rate=samples,
        delays=[max_delay / samples],
        doppler=max_shift,
    )
    precoder, n = draw_precoder("afdm", samples, channel, default_rng(0)), np.arange(samples)
    transmitted = precoder.forward((n == 0) + 0j)
    peak_indices = [
        abs(
            precoder.adjoint(np.exp(2j * np.pi * shift * n / samples) * np.roll(transmitted, tap))
        ).argmax()
        for tap in range(channel.tap_count)
        for shift in range(-max_shift, max_shift + 1)
    ]
    assert len(set(peak_indices)) == len(peak_indices)


@pytest.mark.parametrize("name", ["none", "ofdm", "otfs", "afdm", "random"])
def test_precoder_is_unitary_and_does_not_modify_input(name):
    channel = ssm.Multipath(3, 3, samples=12)
    precoder, identity = draw_precoder(name, 36, channel, default_rng(0)), np.eye(36, dtype=complex)
    matrix = precoder.forward(identity).T
    np.testing.assert_allclose(matrix @ matrix.conj().T, np.eye(36), atol=1e-13)
    np.testing.assert_allclose(precoder.adjoint(identity).T, matrix.conj().T, atol=1e-13)
    assert np.array_equal(identity, np.eye(36))


def test_random_precoder_spreads_every_symbol_over_spectral_null():
    dc_notch_channel = np.eye(256) - np.roll(np.eye(256), 1, axis=0)
    frame = Link(lambda rng: dc_notch_channel, ssm.QPSK(), "random", 0).send_frame(0, 10)
    assert np.linalg.norm(frame.matrix, axis=0).min() > 0.85


@pytest.mark.parametrize("prior", [ssm.BPSK(), ssm.QAM(16)])
def test_frame_is_equal_for_banded_and_dense_channel(prior):
    channel = ssm.Multipath(samples=16)
    banded = Link(channel, prior, "random", 3).send_frame(1, 10)
    dense = Link(lambda rng: channel(rng).toarray(), prior, "random", 3).send_frame(1, 10)
    np.testing.assert_allclose(banded.data.y, dense.data.y, atol=1e-13)
    matched_filter_output = banded.data.operator.adjoint(banded.data.y)
    np.testing.assert_allclose(
        matched_filter_output, dense.matrix.conj().T @ dense.data.y, atol=1e-13
    )


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (lambda: ssm.Kronecker(0, 4), "receive"),
        (lambda: ssm.Kronecker(4, 4, 1.5), "correlation"),
        (lambda: ssm.Multipath(delays=[0, 0.3]), "in seconds"),
        (lambda: ssm.Multipath(delays=[-1e-6]), "non-negative"),
        (lambda: ssm.Multipath(powers=[1, 2]), "each of the 5 delays"),
        (lambda: ssm.Multipath(64, 64, samples=2**20), "GiB"),
        (
            lambda: draw_precoder("otfs", 31, ssm.Kronecker(31, 31), default_rng(0)),
            "composite number.*samples=31",
        ),
    ],
)
def test_invalid_channel_parameters_raise(construct, message):
    with pytest.raises(ValueError, match=message):
        construct()
