"""`solve` on many kinds of problem: its error and its estimate of that error, as medians."""

from collections.abc import Iterator

import numpy as np

from benchmarks.report import Row
from tests.core.solver.problem_kinds import (
    AMBIGUOUS_CASES,
    IDENTIFIABLE_CASES,
    Score,
    compute_score,
)

SEEDS = range(8000, 8020)
"""None of these seeds was used in development."""


def iter_rows() -> Iterator[Row]:
    all_scores = []
    for kind in IDENTIFIABLE_CASES | AMBIGUOUS_CASES:
        scores = [compute_score(kind, seed) for seed in SEEDS]
        all_scores += scores
        yield Row(kind, _summarize(Score(*np.array(scores, dtype=float).T)))
    total = Score(*np.array(all_scores, dtype=float).T)
    shortfalls = total.error - total.estimated_error
    fraction = np.mean(shortfalls > 10)
    workload = f"`mse` 10 dB too low, of {shortfalls.size}"
    yield Row(workload, f"{fraction:.2%}", "0.5 %", bool(fraction < 0.005))
    yield Row("`mse` 20 dB too low", str(np.sum(shortfalls > 20)))
    yield Row("10 dB above every diagnostic", str(np.sum(total.error - total.reported_error > 10)))


def _summarize(scores: Score) -> str:
    """Format the scores of one kind, whose fields are arrays over the seeds."""
    excess = scores.estimated_error - scores.error
    loss = np.median(scores.error - scores.reference_error)
    summary = f"{np.median(scores.error):.0f} dB; {loss:+.1f} from the reference; "
    summary += f"`mse` {np.median(excess):+.1f}, at its lowest {excess.min():+.1f}"
    oracle_ratio = np.median(scores.oracle_mse - scores.reference_error)
    if np.isnan(oracle_ratio):
        return summary
    coverage = np.sum(scores.covered_count) / np.sum(scores.nonzero_count)
    return f"{summary}; oracle ratio {oracle_ratio:+.1f}; coverage {coverage:.0%}"
