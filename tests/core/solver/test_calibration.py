"""Aggregates over one instance of every kind of problem: a sample of the calibration benchmark."""

import numpy as np
import pytest

from tests.core.solver import output_kinds
from tests.core.solver.problem_kinds import (
    AMBIGUOUS_CASES,
    IDENTIFIABLE_CASES,
    Score,
    compute_score,
)

pytestmark = pytest.mark.slow


def compute_scores(kinds):
    return Score(*np.array([compute_score(kind, seed) for seed, kind in enumerate(kinds)]).T)


def test_identifiable_problems_match_oracle_and_are_calibrated():
    scores = compute_scores(IDENTIFIABLE_CASES)
    is_noisy, losses = scores.error > -60, scores.error - scores.reference_error
    assert scores.is_converged.all()
    assert np.median(losses) < 0.5
    assert losses.max() < 6
    assert (scores.estimated_error > scores.error - 10).all()
    assert abs(np.median((scores.estimated_error - scores.error)[is_noisy])) < 2
    assert 0.92 < scores.covered_count[is_noisy].sum() / scores.nonzero_count[is_noisy].sum() < 0.99


def test_ambiguous_problems_match_oracle_lasso_and_are_calibrated():
    scores = compute_scores(AMBIGUOUS_CASES)
    excess, losses = scores.estimated_error - scores.error, scores.error - scores.reference_error
    assert np.median(losses) < 0
    assert np.mean(losses < 3) > 0.85
    assert np.sum(excess < -10) <= 1
    assert abs(np.median(excess)) < 3


def test_nonlinear_outputs_do_not_understate_mse():
    for kind in output_kinds.KINDS[::7]:
        result, error, estimated_error = output_kinds.compute_score(*kind, seed=0)
        codes = [diagnostic.code for diagnostic in result.diagnostics]
        assert estimated_error > error - 10 or "unbounded_scale" in codes, kind
