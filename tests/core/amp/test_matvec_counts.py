"""The reported matvec counts, and Krylov MAMP's two matvecs per iteration."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_array_equal

import ssmamp_core as ssm
from ssmamp_core.amp.compose import build_run_pipeline
from ssmamp_core.amp.loop import iterate
from ssmamp_core.arrays import sample_gaussian
from ssmamp_core.model.dense import Dense
from ssmamp_core.model.operators import FastTransform, Measurements
from tests.core.shared_cases import (
    ALGORITHMS,
    ONSAGER_ALGORITHMS,
    SCENARIOS,
    build_paper_scenario,
    parametrize_cases,
)


class SecondOrder(ssm.MAMP):
    def messages(self, space):
        message = space.residual()
        while True:
            yield message
            first_order = space.gram(message, space.centre)
            message = space.best(
                space.gram(first_order, space.centre), first_order, space.residual()
            )


class KrylovWithResiduals(ssm.KrylovMAMP):
    has_residuals = True


@parametrize_cases(
    "algorithm",
    ALGORITHMS
    | ONSAGER_ALGORITHMS
    | {"amp": ssm.AMP(), "utamp": ssm.UTAMP(), "custom": SecondOrder()},
)
@pytest.mark.parametrize("problem", ["sparse", "mixture"])
def test_matvec_count_equals_operator_calls(algorithm, problem, monkeypatch):
    calls, call_counts = [], []
    for name in ("forward", "adjoint"):
        matvec = getattr(FastTransform, name)
        monkeypatch.setattr(FastTransform, name, lambda *a, f=matvec: calls.append(1) or f(*a))
    scenario = replace(SCENARIOS[problem], spectrum=ssm.MarchenkoPastur())
    run = ssm.simulate(
        scenario, algorithm, 512, 6, on_iteration=lambda _: call_counts.append(len(calls))
    )
    assert_array_equal(run.products, np.array(call_counts) - 1)  # Generating y takes one matvec.
    if algorithm.has_state_evolution(scenario):
        assert_array_equal(ssm.predict(scenario, algorithm, 6).products, run.products)


@pytest.mark.parametrize(
    ("algorithm", "matvecs_per_iteration"),
    [(ssm.OAMP(), 2), (ssm.MAMP(), 3), (ssm.KrylovMAMP(), 2), (SecondOrder(), 5)],
)
def test_matvecs_per_iteration(algorithm, matvecs_per_iteration):
    products = ssm.predict(build_paper_scenario(10), algorithm, 6).products
    assert_array_equal(products, 1 + matvecs_per_iteration * np.arange(6))


def test_krylov_mamp_needs_a_third_of_the_matvecs_at_kappa_1000():
    optimum = ssm.fixed_points(build_paper_scenario(1000)).bayes_optimal_mse
    krylov_count, ss_bo_mamp_count = (
        theory.products[theory.iterations_to(optimum) - 1]
        for theory in (
            ssm.predict(build_paper_scenario(1000), ssm.KrylovMAMP(), 110),
            ssm.predict(build_paper_scenario(1000), ssm.MAMP(), 225),
        )
    )
    assert 3 * krylov_count <= ss_bo_mamp_count


def test_second_order_prediction_matches_simulation_for_any_iteration_count():
    curves = [
        ssm.predict(build_paper_scenario(30), SecondOrder(), iterations).mse_db
        for iterations in (6, 12, 40)
    ]
    for curve in curves[1:]:
        np.testing.assert_allclose(curve[:6], curves[0], atol=1e-6)
    run = ssm.simulate(build_paper_scenario(30), SecondOrder(), 2**16, 6)
    np.testing.assert_allclose(run.mse_db, curves[0], atol=0.6)


@pytest.mark.slow
def test_shared_matvec_adds_no_failures_on_small_correlated_channel():
    prior, noise_variance = ssm.QAM(16), 1e-3
    correlation_root = scipy.linalg.sqrtm(scipy.linalg.toeplitz(0.6 ** np.arange(64))).real

    def has_failed(algorithm, seed):
        rng = np.random.default_rng(seed)
        channel, x = (
            correlation_root @ sample_gaussian((64, 64), True, rng) @ correlation_root / 8,
            prior.sample(64, rng),
        )
        data = Measurements(
            Dense(channel), channel @ x + noise_variance**0.5 * sample_gaussian(64, True, rng)
        )
        states = iterate(build_run_pipeline(algorithm, data, prior, noise_variance, 80), 80)
        return not any(np.abs(state.estimate - x).max() < 0.3 for state in states)

    shared_failure_count, separate_failure_count = (
        sum(has_failed(algorithm, seed) for seed in range(30))
        for algorithm in (ssm.KrylovMAMP(), KrylovWithResiduals())
    )
    assert shared_failure_count <= separate_failure_count


@pytest.mark.parametrize("iterations", [20, 140])  # 140 exceeds the basis size limit.
def test_banded_and_dense_polynomial_products_agree(iterations, monkeypatch):
    curves = []
    for max_dense_terms in (1, 1000):
        monkeypatch.setattr("ssmamp_core.quadrature.polynomials.MAX_DENSE_TERMS", max_dense_terms)
        curves.append(ssm.predict(build_paper_scenario(100), ssm.MAMP(), iterations).mse_db)
    np.testing.assert_allclose(*curves, atol=1e-6)
