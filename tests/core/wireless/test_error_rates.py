"""`error_rates`, compared with closed forms and published results."""

import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator
from scipy.stats import norm

import ssmamp_core as ssm
from ssmamp_core.study.error_counter import ErrorCounter
from ssmamp_core.study.symbols import Constellation, get_constellation

measure_rates = partial(ssm.error_rates, progress=False)
SHORT_CHANNEL = ssm.Multipath(samples=64)
Q = norm.sf


def compute_awgn_rates(prior, snr_db):
    """Return the closed-form BER and SER of `prior` in complex AWGN at `snr_db`."""
    snr = 10 ** (np.asarray(snr_db) / 10)
    if prior == ssm.BPSK():
        return (Q(np.sqrt(2 * snr)),) * 2
    level_count = int(prior.order**0.5)
    distance, bits = np.sqrt(3 * snr / (prior.order - 1)), level_count.bit_length() - 1
    # Cho and Yoon's sum over the bits of one axis.
    ber = sum(
        (-1) ** (i * 2**k // level_count)
        * (2**k - int(i * 2**k / level_count + 0.5))
        * Q((2 * i + 1) * distance)
        for k in range(bits)
        for i in range(level_count - level_count // 2 ** (k + 1))
    )
    return 2 * ber / (level_count * bits), 1 - (1 - 2 * (1 - 1 / level_count) * Q(distance)) ** 2


def is_within_intervals(intervals, values):
    """Return whether the 95 % `intervals`, widened to three standard errors, contain `values`."""
    return bool(np.all(abs(values - intervals.mean(axis=1)) <= 0.75 * np.ptp(intervals, axis=1)))


def test_confidence_interval_has_nominal_coverage():
    run = partial(measure_rates, lambda rng: np.eye(8), ssm.QPSK(), "lmmse", 0, target_errors=50)
    lower, upper = np.array([run(seed=seed).ber_interval[0] for seed in range(100)]).T
    assert np.mean((lower <= Q(1)) & (Q(1) <= upper)) >= 0.92


@pytest.mark.parametrize(
    ("prior", "snr_db"),
    [
        (ssm.BPSK(), [-5, 4]),
        (ssm.QPSK(), [0, 7]),
        (ssm.QAM(16), [0, 14]),
        (ssm.QAM(64), [5, 20]),
        (ssm.QAM(256), [5, 26]),
    ],
)
def test_identity_channel_matches_awgn_closed_form(prior, snr_db):
    rates = measure_rates(
        lambda rng: np.eye(64), prior, ssm.KrylovMAMP(), snr_db, target_errors=1500
    )
    ber, ser = compute_awgn_rates(prior, snr_db)
    assert is_within_intervals(rates.ber_interval, ber)
    assert is_within_intervals(rates.ser_interval, ser)
    assert np.all(rates.ber_interval[:, 1] < 1.2 * rates.ber_interval[:, 0])
    np.testing.assert_allclose([rates.predicted_ber, rates.predicted_ser], [ber, ser], rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["lmmse", ssm.KrylovMAMP()])
def test_qpsk_in_rayleigh_fading_matches_closed_form(algorithm):
    snr = np.array([1, 4])
    rates = measure_rates(
        ssm.Kronecker(1, 1), ssm.QPSK(), algorithm, 10 * np.log10(snr), target_errors=None
    )
    expected_ber = (1 - np.sqrt(snr / (2 + snr))) / 2
    assert is_within_intervals(rates.ber_interval, expected_ber)
    np.testing.assert_allclose(rates.predicted_ber, expected_ber, rtol=0.1)


@pytest.mark.parametrize(
    ("precoder", "published_ber"),
    [("ofdm", 4.06e-2), ("otfs", 2.74e-2), ("afdm", 2.68e-2), ("random", 1.20e-2)],
)
def test_ber_matches_liu_chi_huang_at_8_db(precoder, published_ber):
    algorithm, iterations = (ssm.MAMP("nle", 3), 30) if precoder == "random" else (ssm.OAMP(), 10)
    options = {
        "precoder": precoder,
        "iterations": iterations,
        "max_frames": 30,
        "target_errors": None,
    }
    rates = measure_rates(ssm.Multipath(), ssm.QPSK(), algorithm, [8], **options)
    assert rates.ber[0] == pytest.approx(published_ber, rel=0.25)
    if precoder == "random":
        assert rates.predicted_ber[0] == pytest.approx(1.23e-2, rel=0.15)
    else:
        assert np.isnan(rates.predicted_ber[0]) and "'random'" in rates.why_unpredictable


@pytest.mark.parametrize(
    ("channel", "prior", "algorithm", "precoder", "snr_db"),
    [
        (ssm.Multipath(samples=256), ssm.BPSK(), ssm.KrylovMAMP(), "random", 2),
        (ssm.Multipath(3, 2, samples=256), ssm.QAM(16), "lmmse", "random", 14),
        (ssm.Multipath(1, 2, samples=256), ssm.QPSK(), ssm.MAMP(), "random", 8),
        (ssm.Kronecker(192, 128), ssm.QPSK(), ssm.AMP(), "none", 6),
        (ssm.Kronecker(128, 128, 0.5), ssm.QPSK(), ssm.OAMP(), "random", 6),
    ],
)
def test_predicted_rates_match_measured_rates(channel, prior, algorithm, precoder, snr_db):
    rates = measure_rates(channel, prior, algorithm, snr_db, precoder=precoder, target_errors=600)
    assert rates.predicted_ber == pytest.approx(rates.ber, rel=0.15)
    assert rates.predicted_ser == pytest.approx(rates.ser, rel=0.15)


@pytest.mark.parametrize(
    ("channel", "algorithm", "precoder", "reason"),
    [
        (ssm.Kronecker(64, 64, 0.6), ssm.OAMP(), "none", "right-unitarily invariant"),
        (ssm.Kronecker(4, 4), ssm.OAMP(), "random", "at least 64 symbols per frame, got 4"),
        (SHORT_CHANNEL, ssm.AMP(), "random", "IID"),
        (
            SHORT_CHANNEL,
            ssm.OAMP(denoiser=lambda r, v: r / abs(r).max()),
            "random",
            "each entry alone",
        ),
    ],
)
def test_missing_prediction_reports_reason(channel, algorithm, precoder, reason):
    rates = measure_rates(channel, ssm.QPSK(), algorithm, [8], precoder=precoder, max_frames=2)
    assert np.isnan(rates.predicted_ber[0]) and reason in rates.why_unpredictable
    assert reason in repr(rates)


def test_custom_channel_scale_is_preserved_for_every_matrix_type():
    def draw_bidiagonal(rng):
        return scipy.sparse.diags_array([rng.normal(size=40), 0.5], offsets=[0, 1], shape=(40, 40))

    def count_errors(channel, snr_db):
        return measure_rates(channel, ssm.QPSK(), "lmmse", snr_db, max_frames=20).errors[0]

    expected = count_errors(lambda rng: draw_bidiagonal(rng).toarray(), 8)
    assert expected > 50
    assert count_errors(lambda rng: 1e-7 * draw_bidiagonal(rng).toarray(), 148) == expected
    assert count_errors(lambda rng: 10 * draw_bidiagonal(rng), -12) == expected
    operator_errors = count_errors(lambda rng: aslinearoperator(draw_bidiagonal(rng)), 8)
    assert operator_errors == pytest.approx(expected, abs=2)


@pytest.mark.parametrize("algorithm", ["lmmse", ssm.OAMP(), ssm.KrylovMAMP()])
def test_two_bit_receiver_matches_state_evolution(algorithm):
    output = ssm.Quantiser.uniform(2, power=0.25)
    rates = measure_rates(
        ssm.Kronecker(128, 64), ssm.QPSK(), algorithm, 4, output=output, max_frames=30
    )
    assert rates.predicted_ber == pytest.approx(rates.ber, rel=0.15)
    assert rates.ber > 1.3 * Q(10**0.2)


def test_output_is_applied_at_channel_scale():
    def measure_at_gain(gain):
        output, snr_db = ssm.Clipping(0.6 * gain), 14 - 20 * np.log10(gain)
        options = {"precoder": "random", "output": output, "max_frames": 5}
        return measure_rates(
            lambda rng: gain * np.eye(256), ssm.QAM(16), ssm.OAMP(), snr_db, **options
        )

    unit_gain, amplified = measure_at_gain(1), measure_at_gain(100)
    assert unit_gain.errors == amplified.errors
    assert unit_gain.ber > 2 * compute_awgn_rates(ssm.QAM(16), 14)[0]
    assert "non-linear output" in unit_gain.why_unpredictable


def test_custom_algorithm_works_as_detector():
    class MatchedFilter(ssm.MAMP):
        def messages(self, space):
            while True:
                yield space.residual()

    options = {"precoder": "random", "max_frames": 20, "iterations": 12}
    custom, builtin = (
        measure_rates(SHORT_CHANNEL, ssm.QPSK(), algorithm, 8, **options)
        for algorithm in (MatchedFilter(), ssm.MAMP())
    )
    assert custom.name == "MatchedFilter" and 2 * builtin.ber < custom.ber < 0.3


def test_stopping_rule_and_zero_error_upper_bound():
    arguments = ssm.Kronecker(8, 4), ssm.QPSK(), "lmmse"
    rates = measure_rates(*arguments, [-10, 4, 60], max_frames=300, target_errors=40)
    assert rates.frames[0] == 20 < rates.frames[1] < rates.frames[2] == 300 and rates.is_complete
    truncated = measure_rates(
        *arguments, 4, max_frames=int(rates.frames[1]) - 1, target_errors=None
    )
    assert truncated.errors[0] < 40 <= rates.errors[1]
    assert rates.errors[2] == 0
    assert rates.ber_interval[2] == pytest.approx([0, -np.log(0.025) / 2400], rel=0.01)
    assert "< 1.5e-03" in repr(rates)
    assert np.array_equal(pickle.loads(pickle.dumps(rates)).ber, rates.ber)


def test_unconverged_frames_are_counted():
    rates = measure_rates(SHORT_CHANNEL, ssm.QPSK(), ssm.MAMP(), 8, iterations=2, max_frames=5)
    assert rates.unsettled[0] == 5 and rates.iterations[0] == 2


@pytest.mark.parametrize(("burst_probability", "burst_size"), [(1, 2), (0.3, 30), (0.02, 200)])
def test_confidence_interval_covers_burst_errors(burst_probability, burst_size):
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        counter = ErrorCounter()
        error_counts = rng.poisson(burst_size, 200) * (rng.random(200) < burst_probability)
        for error_count in error_counts.tolist():
            counter = counter.with_frame(error_count, 1000)
        lower, upper = counter.confidence_interval
        covered.append(lower <= burst_probability * burst_size / 1000 <= upper)
    assert np.mean(covered) >= 0.92


def test_constellation_accepts_float_order():
    expected = Constellation(ssm.QAM(16)).compute_error_rates(0.1)
    assert Constellation(ssm.QAM(16.0)).compute_error_rates(0.1) == expected


def test_adjacent_symbols_differ_in_one_bit():
    points = ssm.QAM(64).mixture.means
    first, second = np.nonzero(np.isclose(abs(points - points[:, None]), 2 / 42**0.5))
    assert get_constellation(ssm.QAM(64)).count_errors(points[first], points[second]) == (224, 224)


def measure_two_points(executor):
    options = {"precoder": "random", "target_errors": 400, "iterations": 6, "executor": executor}
    return measure_rates(SHORT_CHANNEL, ssm.QPSK(), ssm.KrylovMAMP(), [4, 6], **options).points


@pytest.fixture(scope="module")
def serial_points():
    return measure_two_points(None)


def create_dask_executor(request):
    client = pytest.importorskip("distributed").Client(processes=False, dashboard_address=None)
    request.addfinalizer(client.close)
    return client.get_executor()


@pytest.mark.slow
@pytest.mark.parametrize(
    "create_executor",
    [
        lambda _: ThreadPoolExecutor(3),
        lambda _: ProcessPoolExecutor(2, get_context("spawn")),
        create_dask_executor,
    ],
    ids=["threads", "processes", "dask"],
)
def test_result_is_independent_of_executor(create_executor, request, serial_points):
    with create_executor(request) as executor:
        assert measure_two_points(executor) == serial_points


def test_keyboard_interrupt_returns_partial_result_at_every_snr():
    remaining_calls = iter(range(50))

    def draw_channel(rng):
        if next(remaining_calls, None) is None:
            raise KeyboardInterrupt
        return np.eye(4)

    with pytest.warns(RuntimeWarning, match="Interrupted"):
        rates = measure_rates(draw_channel, ssm.QPSK(), ssm.OAMP(), [0, 3, 6], target_errors=None)
    assert rates.frames.sum() == 50 and rates.frames.min() >= 16
    assert not rates.is_complete and "not finished" in repr(rates) and rates.message in repr(rates)


def test_progress_bar_reaches_100_percent(capsys):
    ssm.error_rates(ssm.Kronecker(2, 2), ssm.QPSK(), "lmmse", [0, 5], target_errors=30)
    assert "LMMSE: 100%" in capsys.readouterr().err


@pytest.mark.slow
def test_multipath_runs_without_scipy():
    program = """
import sys; sys.modules["scipy"] = None
import ssmamp_core as ssm
for algorithm in (ssm.KrylovMAMP(), ssm.OAMP(), "lmmse"):
    channel = ssm.Multipath(samples=64)
    rates = ssm.error_rates(channel, ssm.QPSK(), algorithm, 6, precoder="random", max_frames=3)
    print(rates.errors[0])
"""
    stdout = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout
    expected = [
        measure_rates(
            SHORT_CHANNEL, ssm.QPSK(), algorithm, 6, precoder="random", max_frames=3
        ).errors[0]
        for algorithm in (ssm.KrylovMAMP(), ssm.OAMP(), "lmmse")
    ]
    assert list(map(int, stdout.split())) == expected


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"channel": np.eye(4)}, "lambda rng: H"),
        ({"channel": ssm.Multipath}, "channel must be"),
        ({"channel": lambda rng: np.ones(4)}, "channel returned.*2-D"),
        ({"channel": lambda rng: np.full((2, 2), np.nan)}, "channel returned.*finite"),
        ({"channel": lambda rng: np.zeros((2, 2))}, "channel returned.*norm"),
        ({"prior": ssm.BernoulliGaussian(0.1)}, "prior must be BPSK"),
        ({"algorithm": "zf"}, "'lmmse'"),
        ({"snr_db": []}, "snr_db"),
        ({"snr_db": [np.inf]}, "snr_db"),
        ({"precoder": "OFDM"}, "precoder must be one of"),
        ({"max_frames": 0}, "max_frames"),
        ({"target_errors": 0}, "target_errors"),
        ({"output": 3}, "output must be"),
        ({"output": ssm.Clipping(1), "algorithm": ssm.AMP()}, "linear output"),
        ({"executor": 4}, "executor"),
        ({"channel": ssm.Multipath(doppler=4e4), "precoder": "afdm"}, "doppler below.*7 taps"),
        ({"channel": ssm.Multipath(1, 1, samples=2**19), "iterations": 600}, "GiB"),
        ({"channel": lambda rng: scipy.sparse.eye_array(300_000), "iterations": 999}, "GiB"),
    ],
)
def test_invalid_arguments_raise(overrides, message):
    valid_arguments = {
        "channel": SHORT_CHANNEL,
        "prior": ssm.QPSK(),
        "algorithm": ssm.OAMP(),
        "snr_db": [5],
    }
    with pytest.raises((TypeError, ValueError), match=message):
        measure_rates(**valid_arguments | overrides)
