"""`solve` with default arguments: medians of 5 instances, 512 × 1024, μ = 0.1, 30 dB."""

import warnings
from collections.abc import Iterator

import numpy as np

import ssmamp_core as ssm
from benchmarks.report import Row
from tests.core.matrix_families import (
    FAMILIES,
    SPARSE_PRIOR,
    build_problem,
    compute_error_db,
    compute_oracle_lasso_db,
)


def _compare_instance(family: str, seed: int) -> tuple[float, float, float]:
    matrix, x, y, noise = build_problem(family, seed, shape=(512, 1024))
    learnt = compute_error_db(ssm.solve(matrix, y).x, x)
    informed = compute_error_db(ssm.solve(matrix, y, prior=SPARSE_PRIOR, noise_variance=noise).x, x)
    return learnt, compute_oracle_lasso_db(matrix, x, y, noise) - learnt, learnt - informed


def iter_rows() -> Iterator[Row]:
    warnings.filterwarnings("ignore", message="Objective did not converge")
    for family in FAMILIES:
        error, lead, gap = np.median(
            [_compare_instance(family, seed) for seed in range(50, 55)], axis=0
        )
        yield Row(
            family,
            f"{error:.1f} dB; {lead:.1f} dB ahead of Lasso; {gap:+.1f} dB from the true prior",
            "6; 1.5",
            bool(lead >= 6 and gap <= 1.5),
        )
