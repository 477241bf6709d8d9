"""The column norms of a matrix: exact for an array, and estimated by probing for an operator."""

from math import sqrt

import numpy as np
from scipy.special import polygamma

from ssmamp_core import checks
from ssmamp_core.arrays import Array, abs_squared, sample_gaussian
from ssmamp_core.model.linear_maps import LinearMap, is_complex, is_operator, rmatvec
from ssmamp_core.model.matrix_checks import SCALE_RANGE, ZERO_RTOL

PROBE_COUNTS = 8, 128
"""The random probes that show equal norms, and those that estimate unequal ones."""


def compute_column_norms(A: LinearMap) -> Array:
    """Return the norms, with zero for negligible ones. Raise ValueError outside SCALE_RANGE."""
    if is_operator(A):
        powers = _estimate_squared_norms(A)
    elif isinstance(A, np.ndarray):
        powers = np.einsum("ij,ij->j", A, A.conj()).real
    else:
        powers = (A * A.conj()).real.sum(axis=0)
    checks.check_real("the largest column norm of A", sqrt(powers.max()), *SCALE_RANGE)
    return np.asarray(np.sqrt(np.where(powers > SCALE_RANGE[0] * powers.max(), powers, 0)))


def _estimate_squared_norms(A: LinearMap) -> Array:
    """Average |Aᴴg|² over Gaussian g, and shrink the logarithms to remove the sampling variance."""
    rng, total, count = np.random.default_rng(0), np.zeros(A.shape[1]), 0
    for target_count in PROBE_COUNTS:
        while count < target_count:
            total += abs_squared(rmatvec(A, sample_gaussian(A.shape[0], is_complex(A), rng)))
            count += 1
        is_nonzero = total > ZERO_RTOL**2 * total.max()
        if not is_nonzero.any():
            return total
        logs = np.log(total[is_nonzero] / count)
        sampling_variance = float(polygamma(1, count if is_complex(A) else count / 2))
        looks_equal = logs.var() < 1.2 * sampling_variance and logs.max() < logs.mean() + 4
        if count == PROBE_COUNTS[0] and looks_equal:
            return np.asarray(is_nonzero * total[is_nonzero].mean() / count)
    shrinkage = max(1 - sampling_variance / max(logs.var(), sampling_variance), 0.5)
    total[is_nonzero] = np.exp(logs.mean() + shrinkage * (logs - logs.mean()))
    return np.asarray(is_nonzero * total)
