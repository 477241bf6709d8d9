"""A cost model that chooses how the LMMSE filter is applied: factorised, or matrix-free."""

import numpy as np

from ssmamp_core.arrays import Array
from ssmamp_core.model.dense import Dense
from ssmamp_core.model.linear_maps import (
    LinearMap,
    is_complex,
    is_operator,
    matvec,
    rmatvec,
    select_columns,
)
from ssmamp_core.model.matrix_free import MatrixFree
from ssmamp_core.model.operators import Operator

FACTORIZED_RANK_RANGE = 512, 8192
"""min(M, N) up to which an array is always factorised, and above which it never is."""
MATVECS_PER_SOLVE = 180, 1000
"""The matvecs of one matrix-free solve, for a well-conditioned and an ill-conditioned A."""
MAX_EIGENVALUE_RATIO = 70
"""A is well-conditioned if eight Lanczos steps find eigenvalues that span less than this."""


def select_operator(A: LinearMap, factors: Array | float, solve_count: int = 1) -> Operator:
    """Return A · diag(factors) in the form that is cheaper for `solve_count` right-hand sides."""
    few_matvecs, many_matvecs = (solve_count * count for count in MATVECS_PER_SOLVE)
    if not _is_factorization_cheaper(A, few_matvecs):
        operator = build_matrix_free(A, factors)
        nodes = operator.compute_quadrature(8).nodes
        is_well_conditioned = nodes.max() < MAX_EIGENVALUE_RATIO * nodes.min()
        if is_well_conditioned or not _is_factorization_cheaper(A, many_matvecs):
            return operator
    if isinstance(factors, float):
        return Dense(A, factors)
    return Dense(select_columns(A, slice(None), factors))


def build_matrix_free(A: LinearMap, factors: Array | float) -> MatrixFree:
    """Return A · diag(factors) as a matrix-free operator, without copying A."""
    return MatrixFree(
        lambda z: matvec(A, factors * z), lambda u: factors * rmatvec(A, u), A.shape, is_complex(A)
    )


def _is_factorization_cheaper(A: LinearMap, matvec_count: int) -> bool:
    """Compare both costs in units of one entry of a dense matvec."""
    if is_operator(A):
        return False
    rank = min(A.shape)
    if isinstance(A, np.ndarray):
        matvec_cost, gram_cost = float(A.size), 0.1 * A.size * rank
    else:
        matvec_cost, gram_cost = 5.0 * A.nnz, 5.0 * A.nnz**2 / max(A.shape)
    iterative_cost = matvec_count * (matvec_cost + 30 * sum(A.shape))
    low, high = FACTORIZED_RANK_RANGE
    return bool(rank <= low or (rank <= high and gram_cost + 0.3 * rank**3 < iterative_cost))
