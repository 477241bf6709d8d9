"""Predictions and runs against reference values from independent implementations."""

from dataclasses import replace

import numpy as np
import pytest

import ssmamp_core as ssm
from tests.core.shared_cases import build_paper_scenario, compute_mean_mse_db

COMPLEX_SCENARIO = replace(build_paper_scenario(10), prior=ssm.BernoulliGaussian(0.1, complex=True))
BPSK_SCENARIO = ssm.Scenario(ssm.Geometric(10), 2, 6, ssm.BPSK())

# {iteration: MSE in dB}, from a separate prototype of the state evolution with finer quadratures.
REFERENCE_CURVES = [
    (build_paper_scenario(10), ssm.OAMP(), {2: -12.876, 7: -36.278, 15: -37.252, 30: -37.252}),
    (build_paper_scenario(10), ssm.KrylovMAMP(), {2: -4.692, 5: -12.142, 10: -28.479, 20: -37.25}),
    (build_paper_scenario(10), ssm.MAMP("mle"), {2: -4.566, 5: -11.648, 10: -27.059, 20: -37.249}),
    (
        build_paper_scenario(10),
        ssm.MAMP("mle", 2),
        {2: -4.566, 5: -11.062, 10: -24.608, 20: -37.234},
    ),
    (
        build_paper_scenario(10),
        ssm.MAMP("mle", 3),
        {2: -4.566, 5: -11.529, 10: -26.503, 20: -37.247},
    ),
    (
        build_paper_scenario(10),
        ssm.MAMP("nle", 2),
        {2: -4.485, 5: -10.388, 10: -22.738, 20: -37.215},
    ),
    (
        build_paper_scenario(10),
        ssm.MAMP("nle", 3),
        {2: -4.485, 5: -10.923, 10: -25.145, 20: -37.243},
    ),
    (build_paper_scenario(10), ssm.MAMP("nle"), {2: -4.485, 5: -10.995, 10: -25.694, 20: -37.246}),
    (build_paper_scenario(10), ssm.MAMP("none"), {2: -4.485, 5: -9.341, 10: -14.265, 20: -30.86}),
    (build_paper_scenario(100), ssm.OAMP(), {2: -11.449, 7: -29.171, 15: -33.869, 30: -33.961}),
    (
        build_paper_scenario(100),
        ssm.KrylovMAMP(),
        {2: -1.747, 17: -13.823, 35: -32.97, 70: -33.961},
    ),
    (
        build_paper_scenario(100),
        ssm.MAMP("mle"),
        {2: -1.716, 17: -10.173, 35: -25.577, 70: -33.961},
    ),
    (
        build_paper_scenario(100),
        ssm.MAMP("mle", 2),
        {2: -1.716, 17: -7.764, 35: -15.028, 70: -33.698},
    ),
    (
        build_paper_scenario(100),
        ssm.MAMP("mle", 3),
        {2: -1.716, 17: -9.159, 35: -21.03, 70: -33.958},
    ),
    (
        build_paper_scenario(100),
        ssm.MAMP("nle", 2),
        {2: -1.709, 17: -6.997, 35: -12.735, 70: -32.568},
    ),
    (
        build_paper_scenario(100),
        ssm.MAMP("nle", 3),
        {2: -1.709, 17: -8.49, 35: -18.914, 70: -33.953},
    ),
    (build_paper_scenario(100), ssm.MAMP("nle"), {2: -1.709, 17: -9.426, 35: -23.513, 70: -33.96}),
    (build_paper_scenario(100), ssm.MAMP("none"), {2: -1.709, 17: -2.403, 35: -2.186, 70: -2.154}),
    (build_paper_scenario(500), ssm.OAMP(), {2: -8.763, 7: -21.706, 15: -29.935, 30: -30.93}),
    (
        build_paper_scenario(500),
        ssm.KrylovMAMP(),
        {2: -1.088, 37: -14.484, 75: -30.683, 150: -30.937},
    ),
    (
        build_paper_scenario(500),
        ssm.MAMP("mle"),
        {2: -1.076, 37: -7.572, 75: -14.787, 150: -30.923},
    ),
    (
        build_paper_scenario(500),
        ssm.MAMP("mle", 2),
        {2: -1.076, 37: -5.843, 75: -9.266, 150: -20.877},
    ),
    (
        build_paper_scenario(500),
        ssm.MAMP("mle", 3),
        {2: -1.076, 37: -6.586, 75: -11.415, 150: -30.12},
    ),
    (
        build_paper_scenario(500),
        ssm.MAMP("nle", 2),
        {2: -1.074, 37: -5.319, 75: -8.146, 150: -16.326},
    ),
    (
        build_paper_scenario(500),
        ssm.MAMP("nle", 3),
        {2: -1.074, 37: -6.143, 75: -10.354, 150: -28.465},
    ),
    (
        build_paper_scenario(500),
        ssm.MAMP("nle"),
        {2: -1.074, 37: -7.128, 75: -13.756, 150: -30.903},
    ),
    (build_paper_scenario(500), ssm.MAMP("none"), {2: -1.074, 37: -1.46, 75: -1.427, 150: -1.418}),
    (COMPLEX_SCENARIO, ssm.OAMP(), {2: -15.545, 5: -35.265, 10: -38.173, 20: -38.181}),
    (COMPLEX_SCENARIO, ssm.MAMP("mle"), {2: -5.471, 6: -20.166, 12: -37.811, 25: -38.181}),
    (COMPLEX_SCENARIO, ssm.KrylovMAMP(), {2: -5.62, 6: -20.896, 12: -37.903, 25: -38.181}),
    (BPSK_SCENARIO, ssm.OAMP(), {2: -5.813, 5: -6.227, 10: -6.259, 20: -6.26}),
    (BPSK_SCENARIO, ssm.MAMP("mle"), {2: -3.747, 6: -5.885, 12: -6.24, 25: -6.26}),
    (BPSK_SCENARIO, ssm.KrylovMAMP(), {2: -3.814, 6: -5.992, 12: -6.251, 25: -6.26}),
]


@pytest.mark.parametrize(("scenario", "algorithm", "expected_db"), REFERENCE_CURVES)
def test_prediction_matches_reference(scenario, algorithm, expected_db):
    curve = ssm.predict(scenario, algorithm, max(expected_db)).mse_db
    np.testing.assert_allclose(
        [curve[t - 1] for t in expected_db], list(expected_db.values()), atol=0.02
    )


# Tree-AMP (sphinxteam/tramp) gives the same values.
@pytest.mark.parametrize(("kappa", "mse_db"), [(1, -38.813), (10, -37.252), (100, -33.961)])
def test_fixed_point_matches_tree_amp(kappa, mse_db):
    optimum = ssm.fixed_points(build_paper_scenario(kappa)).bayes_optimal_mse
    assert ssm.to_db(optimum) == pytest.approx(mse_db, abs=0.002)


def test_bo_mamp_simulation_matches_authors_code():
    # Lei-IT/MAMP under Octave, κ = 10, N = 16384, 30 seeds: {iteration: (mean, standard error)}.
    reference = {
        1: (-2.306, 0.043),
        5: (-10.839, 0.084),
        10: (-25.062, 0.171),
        20: (-37.289, 0.046),
    }
    runs = np.array(
        [
            ssm.simulate(build_paper_scenario(10), ssm.MAMP("nle", 3), 16384, 20, seed).mse
            for seed in range(12)
        ]
    )
    for t, (mean, standard_error) in reference.items():
        actual = ssm.to_db(runs[:, t - 1].mean())
        assert abs(actual - mean) < 3 * standard_error * np.sqrt(1 + 30 / len(runs))


@pytest.mark.slow
def test_krylov_mamp_needs_half_the_iterations_at_kappa_1000():
    optimum = ssm.fixed_points(build_paper_scenario(1000)).bayes_optimal_mse
    krylov_iterations = ssm.predict(
        build_paper_scenario(1000), ssm.KrylovMAMP(), 130
    ).iterations_to(optimum)
    ss_bo_mamp_iterations = ssm.predict(build_paper_scenario(1000), ssm.MAMP(), 230).iterations_to(
        optimum
    )
    assert 2 * krylov_iterations <= ss_bo_mamp_iterations
    runs = [
        ssm.simulate(build_paper_scenario(1000), ssm.KrylovMAMP(), 16384, krylov_iterations, seed)
        for seed in range(4)
    ]
    assert compute_mean_mse_db(runs)[-1] == pytest.approx(ssm.to_db(optimum), abs=1)
