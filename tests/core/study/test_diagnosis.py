"""`diagnose_iterates` accepts correct loops, and attributes each mistake to its step."""

import numpy as np
import pytest

import ssmamp_core as ssm
from tests.core.study import custom_loops
from tests.core.study.custom_loops import AMP_MISTAKES, OAMP_MISTAKES

SCENARIO = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))
IID_SCENARIO = ssm.Scenario(ssm.MarchenkoPastur(), 0.5, 30, ssm.BernoulliGaussian(0.1))


def get_first_finding(*iterates):
    finding = ssm.diagnose_iterates(*iterates).findings[0]
    return finding.code, finding.step, finding.iteration


@pytest.mark.parametrize("seed", range(20))
def test_correct_loop_has_no_findings(seed):
    settings, iterates = custom_loops.run_correct_loop(seed)
    assert ssm.diagnose_iterates(*iterates).findings == [], settings


@pytest.mark.parametrize("seed", [0, 1], ids=["real", "complex"])
@pytest.mark.parametrize(("mistake", "expected"), (OAMP_MISTAKES | AMP_MISTAKES).items())
def test_mistake_is_attributed_to_its_step(mistake, expected, seed):
    finding = ssm.diagnose_iterates(*custom_loops.run_wrong_loop(mistake, seed)).findings[0]
    assert (finding.code, finding.step) == expected
    for part in finding.step, finding.equation, f"iteration {finding.iteration}", "Usual cause":
        assert part in finding.message


def test_non_orthogonal_estimates_are_a_finding_only_without_the_onsager_term():
    assert not ssm.diagnose_iterates(*custom_loops.run_amp(IID_SCENARIO, 4096, 0)).findings
    iterates = custom_loops.run_amp(IID_SCENARIO, 4096, 0, mistake="no Onsager term")
    assert get_first_finding(*iterates) == ("denoiser_not_orthogonal", "denoiser", 1)


def test_violation_in_one_iteration_is_located():
    x, r, inputs, variances = custom_loops.run_oamp(SCENARIO, 8192, 0)
    is_fifth = (np.arange(len(r)) == 4)[:, None]
    leaked = r + 0.5 * is_fifth * (inputs - x)
    assert get_first_finding(x, leaked, inputs) == ("linear_step_not_orthogonal", "linear step", 5)
    uneven = x + (r - x) * (1 + 2 * is_fifth * (np.arange(x.size) % 2))
    assert get_first_finding(x, uneven, inputs) == ("not_gaussian", "linear step", 5)
    variances[4] = -1
    assert get_first_finding(x, r, inputs, variances)[::2] == ("variance_mismatch", 5)


def test_phase_error_is_a_bias():
    scenario = ssm.Scenario(ssm.Geometric(3), 1, 20, ssm.QPSK())
    x, r, *_ = custom_loops.run_oamp(scenario, 4096, 0, iterations=3)
    assert get_first_finding(x, r + 0.2j * x) == ("biased", "linear step", 1)


def test_non_finite_iterate_is_a_finding_and_ends_the_covariances():
    x, r, inputs, variances = custom_loops.run_oamp(SCENARIO, 4096, 0)
    inputs[3:, 7], r[3:], variances[3:] = np.inf, np.nan, np.nan
    assert get_first_finding(x, r, inputs, variances) == ("not_gaussian", "denoiser", 3)
    assert ssm.diagnose_iterates(x, r).cov_gamma.shape == (3, 3)
    assert get_first_finding(x, r[3:], inputs[3:], variances[3:])[1:] == ("linear step", 1)


def test_exact_recovery_has_no_findings():
    x = np.random.default_rng(0).normal(size=4096)
    assert not ssm.diagnose_iterates(x, [x * (1 + 1e-15), x], [0 * x, x], [1e-30, 0]).findings


@pytest.mark.parametrize("prior", [ssm.BernoulliGaussian(0.1), ssm.QPSK()])
def test_covariance_equals_that_of_simulate(prior):
    scenario = ssm.Scenario(ssm.Geometric(10), 0.8, 10, prior)
    run = ssm.simulate(scenario, ssm.MAMP(), 512, 6, keep_vectors=True)
    report = ssm.diagnose_iterates(run.signal, run.observations, run.observations[::-1])
    np.testing.assert_allclose(report.cov_gamma, run.cov_gamma)
    np.testing.assert_allclose(report.cov_phi, run.cov_gamma[::-1, ::-1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([np.ones((8, 3))], r"denoiser_inputs must have one row per .* \(T, 8\), not \(8, 3\)"),
        ([np.ones(8)], r"not \(8,\)"),
        ([[]], r"not \(0,\)"),
        ([[np.ones(8), np.ones(7)]], "differ in length"),
        ([np.ones((3, 8)), np.ones((4, 8))], r"linear_inputs .* \(3, 8\), not \(4, 8\)"),
        ([np.ones((3, 8)), None, 0.1], r"claimed_variances .* \(3,\), not \(\)"),
    ],
)
def test_wrong_shape_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        ssm.diagnose_iterates(np.ones(8), *arguments)
