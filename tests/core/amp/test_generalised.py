"""The iteration with a non-linear output channel."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ssmamp_core as ssm
from tests.core.amp.test_prediction_bounds import (
    assert_prediction_feasible,
    parametrize_seeds,
    sample_case,
)
from tests.core.shared_cases import (
    CONVERGENT_ALGORITHMS,
    PRIORS,
    SOFT_THRESHOLD,
    SPARSE_PRIOR,
    build_paper_scenario,
    compute_covariance_error,
    compute_mean_mse_db,
    parametrize_cases,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
COVARIANCE_FIELDS = ("cov_gamma", "cov_phi", "cov_p", "cov_n")


def build_sparse_scenario(kappa, delta, snr_db, output):
    return ssm.Scenario(ssm.Geometric(kappa), delta, snr_db, SPARSE_PRIOR, output)


# From a separate prototype: GVAMP's {iteration: MSE in dB}, its fixed point, and the iterations
# that SS-BO-MAMP and Krylov MAMP took to come within 0.2 dB of that.
REFERENCE_CASES = [
    (
        build_sparse_scenario(30, 0.5, 40, ssm.Clipping(2.0)),
        {1: -5.064, 3: -13.096, 8: -35.99, 30: -45.599},
        -45.599,
        (32, 29),
    ),
    (
        build_sparse_scenario(10, 0.75, 30, ssm.Clipping(1.0)),
        {1: -7.902, 3: -16.516, 8: -32.904, 30: -35.338},
        -35.338,
        (15, 14),
    ),
    (
        build_sparse_scenario(10, 2, 30, ssm.Quantiser([0.0])),
        {1: -8.33, 3: -13.153, 8: -16.528, 30: -17.124},
        -17.124,
        (13, 13),
    ),
    (
        build_sparse_scenario(30, 1, 30, ssm.Quantiser([0.0])),
        {1: -4.819, 3: -7.535, 8: -9.114, 30: -9.348},
        -9.348,
        (11, 11),
    ),
    (
        build_sparse_scenario(30, 0.5, 30, ssm.Quantiser([-2.4, -1.6, -0.8, 0, 0.8, 1.6, 2.4])),
        {1: -4.741, 3: -9.3, 8: -13.273, 30: -14.27},
        -14.271,
        (29, 26),
    ),
]


@pytest.mark.parametrize(
    ("scenario", "expected_db", "fixed_point_db", "iteration_counts"), REFERENCE_CASES
)
def test_prediction_matches_reference(scenario, expected_db, fixed_point_db, iteration_counts):
    gvamp_db = ssm.predict(scenario, ssm.OAMP(), 30).mse_db
    assert_allclose([gvamp_db[t - 1] for t in expected_db], list(expected_db.values()), atol=0.02)
    fixed_point_mse = ssm.fixed_points(scenario).reached.mse
    assert ssm.to_db(fixed_point_mse) == pytest.approx(fixed_point_db, abs=0.005)
    for algorithm, max_iterations in zip(
        (ssm.MAMP(), ssm.KrylovMAMP()), iteration_counts, strict=True
    ):
        theory = ssm.predict(scenario, algorithm, 50)
        assert theory.iterations_to(fixed_point_mse) <= max_iterations
        assert theory.mse_db[-1] == pytest.approx(fixed_point_db, abs=0.02)


@parametrize_cases(
    "algorithm", CONVERGENT_ALGORITHMS | {"soft": ssm.MAMP("both", denoiser=SOFT_THRESHOLD)}
)
@pytest.mark.parametrize("prior", ["sparse", "complex sparse", "mixture"])
def test_clipping_at_large_level_equals_linear_output(algorithm, prior):
    linear_scenario = replace(build_paper_scenario(10), prior=PRIORS[prior])
    unclipped, clipped = (
        ssm.predict(replace(linear_scenario, output=output), algorithm, 15)
        for output in (None, ssm.Clipping(1e9))
    )
    assert unclipped.cov_p is unclipped.cov_n is None
    assert_allclose(clipped.mse_db, unclipped.mse_db, atol=1e-3)
    assert_allclose(clipped.cov_n, linear_scenario.noise_variance, rtol=1e-6)


def build_scenario(kappa, delta, snr_db, prior, output):
    return ssm.Scenario(ssm.Geometric(kappa), delta, snr_db, PRIORS[prior], output)


CLIPPED_SCENARIO = build_scenario(5, 1, 15, "sparse", ssm.Clipping(1))
SIMULATION_CASES = [
    (CLIPPED_SCENARIO, algorithm)
    for algorithm in [
        *CONVERGENT_ALGORITHMS.values(),
        ssm.MAMP("none"),
        ssm.OAMP("both", denoiser=SOFT_THRESHOLD),
        ssm.MAMP("both", denoiser=SOFT_THRESHOLD),
    ]
] + [
    (scenario, algorithm)
    for scenario in [
        build_scenario(5, 2, 10, "qpsk", ssm.Quantiser([0])),
        build_scenario(1, 2, 20, "gaussian", ssm.Quantiser([0.2])),
        build_scenario(1, 0.7, 15, "complex sparse", ssm.Clipping(0.7)),
        build_scenario(5, 1, 20, "mixture", ssm.Quantiser.uniform(3)),
    ]
    for algorithm in (ssm.OAMP(), ssm.MAMP())
]


@pytest.mark.parametrize(("scenario", "algorithm"), SIMULATION_CASES)
def test_simulation_matches_predicted_mse_and_covariances(scenario, algorithm):
    theory = ssm.predict(scenario, algorithm, 7)
    runs = [ssm.simulate(scenario, algorithm, 2**14, 7, seed) for seed in range(3)]
    assert_allclose(compute_mean_mse_db(runs), theory.mse_db, rtol=0, atol=0.6)
    assert_array_equal(runs[0].products, theory.products)
    for name in COVARIANCE_FIELDS:
        measured = np.mean([getattr(run, name) for run in runs], axis=0)
        assert compute_covariance_error(measured, getattr(theory, name)) < 0.15, name


def test_output_stage_adds_no_matvec_to_ss_bo_mamp():
    expected = ssm.predict(build_paper_scenario(5), ssm.MAMP(), 5).products
    assert_array_equal(ssm.predict(CLIPPED_SCENARIO, ssm.MAMP(), 5).products, expected)


@parametrize_seeds(60)
def test_random_settings_give_bounded_finite_results(seed):
    scenario, algorithm = sample_case(seed)
    rng = np.random.default_rng(seed)
    clipping = ssm.Clipping(10 ** rng.uniform(-1.3, 1))
    quantiser = ssm.Quantiser.uniform(rng.integers(1, 9), power=scenario.z_power)
    scenario = replace(scenario, output=quantiser if seed % 2 else clipping)
    if algorithm.why_unsupported(scenario.output):
        algorithm = replace(algorithm, damping="both", length=None)
    assert_prediction_feasible(scenario, ssm.predict(scenario, algorithm, 40))
    run = ssm.simulate(scenario, algorithm, 128, 40)
    assert all(np.isfinite(getattr(run, name)).all() for name in ("mse", *COVARIANCE_FIELDS))


@pytest.mark.parametrize("function", [ssm.predict, ssm.simulate, ssm.monte_carlo])
@pytest.mark.parametrize(
    ("algorithm", "message"),
    [
        (ssm.AMP(), "needs a linear output"),
        (ssm.OAMP(denoiser=SOFT_THRESHOLD), "full NLE damping"),
        (ssm.MAMP(covariance="printed"), "omit covariance"),
    ],
)
def test_unsupported_algorithm_raises(function, algorithm, message):
    assert not algorithm.has_state_evolution(CLIPPED_SCENARIO)
    with pytest.raises(ValueError, match=message):
        function(CLIPPED_SCENARIO, algorithm)


@pytest.mark.slow
def test_ss_bo_mamp_matches_gvamp_at_small_n():
    scenario = REFERENCE_CASES[0][0]
    runs = ssm.monte_carlo(scenario, ssm.MAMP(), 6, n=1024, iterations=60, progress=False)
    assert runs.failures == 0


@pytest.mark.parametrize("algorithm", [ssm.KrylovMAMP(), ssm.MAMP(), ssm.OAMP()], ids=str)
@pytest.mark.parametrize(
    ("kappa", "delta", "threshold", "is_complex"),
    [(1, 4, 1.0, False), (10, 2, -1.5, False), (5, 3, 0.75, True)],
)
def test_run_stays_at_fixed_point_with_off_centre_threshold(
    algorithm, kappa, delta, threshold, is_complex
):
    prior = ssm.BernoulliGaussian(0.1, complex=is_complex)
    scenario = ssm.Scenario(ssm.Geometric(kappa), delta, 30, prior, ssm.Quantiser([threshold]))
    mse_db = ssm.simulate(scenario, algorithm, 3000, 25, seed=4).mse_db
    assert mse_db[-5:].max() < mse_db.min() + 0.5
    assert mse_db[-1] < ssm.to_db(ssm.fixed_points(scenario).reached.mse) + 2
