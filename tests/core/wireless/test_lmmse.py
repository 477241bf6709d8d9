"""The LMMSE equaliser, compared with the unbiased LMMSE filter of the dense matrix."""

from typing import get_args

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator

import ssmamp_core as ssm
from ssmamp_core.wireless.detection import detect_frame
from ssmamp_core.wireless.link import Link
from ssmamp_core.wireless.precoders import PrecoderName


def draw_permuted_band_matrix(rng):
    taps = [rng.normal(size=100), 1j * rng.normal(size=99), 0.5]
    band = scipy.sparse.diags_array(taps, offsets=[0, 1, -90], shape=(100, 100))
    return band.tocsr()[:, rng.permutation(100)]


CHANNELS = {
    "overdetermined array": ssm.Kronecker(6, 4, 0.7),
    "underdetermined array": ssm.Kronecker(3, 8),
    "multipath": ssm.Multipath(samples=100),
    "underdetermined multipath": ssm.Multipath(1, 3, samples=50),
    "shortest multipath": ssm.Multipath(3, 1, samples=8),
    "sparse": draw_permuted_band_matrix,
    "operator": lambda rng: aslinearoperator(draw_permuted_band_matrix(rng)),
}


def compute_estimates(channel, prior, precoder, snr_db):
    """Return the transmitted symbols, the dense reference and the estimate of `detect_frame`."""
    frame = Link(channel, prior, precoder, 0).send_frame(0, snr_db)
    operator, y = frame.data
    A = np.array(
        [operator.forward(basis_vector) for basis_vector in np.eye(frame.x.size, dtype=y.dtype)]
    ).T
    W = A.conj().T @ np.linalg.inv(A @ A.conj().T + frame.noise_variance * np.eye(len(y)))
    return frame.x, W @ y / (W @ A).diagonal(), detect_frame(frame, prior, "lmmse", 1).observation


@pytest.mark.parametrize("precoder", get_args(PrecoderName))
@pytest.mark.parametrize("channel", CHANNELS)
def test_qam_estimate_matches_unbiased_lmmse(channel, precoder):
    for snr_db in -20, 25:
        x, expected, actual = compute_estimates(CHANNELS[channel], ssm.QAM(16), precoder, snr_db)
        assert np.linalg.norm(actual - expected) < 1e-3 * np.linalg.norm(expected - x)


def test_estimate_is_accurate_for_singular_gram_matrix_at_100_db():
    x, expected, actual = compute_estimates(
        CHANNELS["underdetermined multipath"], ssm.QAM(16), "ofdm", 100
    )
    assert np.linalg.norm(actual - expected) < 0.01 * np.linalg.norm(expected - x)


@pytest.mark.parametrize("prior", [ssm.BPSK(), ssm.QPSK()], ids=repr)
@pytest.mark.parametrize("channel", ["underdetermined array", "multipath", "operator"])
def test_bpsk_and_qpsk_decisions_match_unbiased_lmmse(channel, prior):
    _, expected, actual = compute_estimates(CHANNELS[channel], prior, "ofdm", 5)
    assert np.array_equal(actual.view(float) > 0, expected.view(float) > 0)


def test_excessive_bandwidth_raises():
    operator = aslinearoperator(scipy.sparse.eye_array(5000))
    with pytest.raises(ValueError, match=r"bandwidth of at most 4096, got 5000.*iterations=1"):
        ssm.error_rates(lambda rng: operator, ssm.QAM(16), "lmmse", 10, progress=False)
