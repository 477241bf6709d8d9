"""The spectrum of a user's matrix: exact where that is affordable, and otherwise by Lanczos."""

from collections.abc import Callable, Sequence
from math import ceil, inf, prod, sqrt
from typing import Any

import numpy as np

from ssmamp_core.arrays import Array, sample_gaussian
from ssmamp_core.model.column_norms import compute_column_norms
from ssmamp_core.model.dense import Dense
from ssmamp_core.model.linear_maps import LinearMap, is_complex, is_operator, matvec, rmatvec
from ssmamp_core.model.matrix_checks import check_matrix
from ssmamp_core.model.spectra import SingularValues
from ssmamp_core.quadrature.spectral import Lanczos

MAX_EXACT_RANK = {"dense": 8192, "sparse": 4096, "operator": 2048}
"""Up to this min(M, N), computing all singular values costs no more than a good estimate."""
MAX_EXACT_OPERATOR_ENTRIES = 2**27
"""An operator with more entries is estimated too, since each exact value takes two matvecs."""
QUANTILE_COUNT = 2048
"""The number of values that represent an estimated spectrum."""
PROBE_ENTRY_COUNT = 16384
"""Probes with this many entries in total give the spectral distribution to about 0.5 %."""
LANCZOS_STEP_COUNTS = (64, 128, 256, 512, 1024, 2048, 4096)
"""The successive numbers of Lanczos steps that are tried."""
DEFAULT_MAX_STEP_COUNT = 1024
"""More Lanczos steps are taken only if a given noise level requires them."""
NEGLIGIBLE_EIGENVALUE_RATIO = 1e-12
"""An eigenvalue below this fraction of the mean is below the noise at every allowed SNR."""
LMMSE_RTOL = 0.1
"""The largest accepted relative underestimate of the LMMSE error by an estimated spectrum."""
CHECKED_SNRS_DB = np.arange(-40.0, 121)
"""The SNRs at which an estimated spectrum is checked against `LMMSE_RTOL`."""


def singular_values(A: Any) -> SingularValues:
    """Return the spectrum of a matrix, for use in a `Scenario`.

    Parameters
    ----------
    A : array_like, sparse matrix or LinearOperator of shape (M, N)
        The matrix. The operator of `draw` is accepted too.

    Returns
    -------
    SingularValues
        The singular values, zeros included, scaled so that their squares have the mean N/min(M, N).
        For a large A they are quantiles from a Lanczos estimate, and ``max_snr_db`` is the SNR up
        to which that estimate is accurate.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> values = ssm.singular_values([[3.0, 0.0], [0.0, 1.0]]).values
    >>> round(values[0] / values[1], 6)
    3.0
    """
    return estimate_spectrum(check_matrix(A))[0]


def estimate_spectrum(A: LinearMap, noise_ratio: float = inf) -> tuple[SingularValues, float]:
    """Return `singular_values(A)`, and the w_0 = tr(AᴴA)/N by which they were normalised.

    An estimate is refined further if it is not accurate at `noise_ratio`, which is σ²/E|x|².
    """
    rank, n = min(A.shape), A.shape[1]
    scale = float(compute_column_norms(A).max())  # Dividing by it prevents overflow.
    first, second = (rmatvec, matvec) if rank == A.shape[0] else (matvec, rmatvec)

    def apply_gram(vector: Array) -> Array:
        """Multiply by the smaller of AAᴴ and AᴴA."""
        return second(A, first(A, vector) / scale) / scale

    max_snr_db = inf
    kind = "operator" if is_operator(A) else "dense" if isinstance(A, np.ndarray) else "sparse"
    if rank > MAX_EXACT_RANK[kind] or (
        is_operator(A) and prod(A.shape) > MAX_EXACT_OPERATOR_ENTRIES
    ):
        eigenvalues, max_snr_db = _estimate_quantiles(apply_gram, A, noise_ratio / scale**2)
    elif is_operator(A):
        identity = np.eye(rank, dtype=complex if is_complex(A) else float)
        eigenvalues = np.linalg.eigvalsh([apply_gram(row) for row in identity])
    else:
        eigenvalues = Dense(A, 1 / scale).spectrum.nodes
        eigenvalues = np.pad(eigenvalues, (rank - eigenvalues.size, 0))
    eigenvalues = np.where(eigenvalues > 1e-14 * eigenvalues.max(), eigenvalues, 0)
    mean = float(eigenvalues.mean()) * rank / n
    return SingularValues(np.sqrt(eigenvalues[::-1] / mean), max_snr_db=max_snr_db), mean * scale**2


def _estimate_quantiles(
    apply_gram: Callable[[Array], Array], A: LinearMap, noise_ratio: float
) -> tuple[Array, float]:
    """Return eigenvalue quantiles by stochastic Lanczos quadrature, and their `max_snr_db`."""
    rank = min(A.shape)
    rank_fraction, count = rank / A.shape[1], min(ceil(PROBE_ENTRY_COUNT / rank), 8)
    signs = np.sign(sample_gaussian((count, rank), is_complex(A), np.random.default_rng(0)))
    probes = [Lanczos(apply_gram, probe / sqrt(signs.size)) for probe in signs]
    lowest = np.inf
    for step_count in LANCZOS_STEP_COUNTS:
        nodes, masses = np.hstack([probe.compute_gauss_rule(step_count) for probe in probes])
        # The smallest node falls until it reaches the bottom of the spectrum, which may be zero.
        previous, lowest = lowest, nodes.min() if masses.sum() > 1 - 1e-9 else 0
        quantiles = _compute_bin_means(nodes, masses, min(rank, QUANTILE_COUNT))
        max_snr_db = _find_max_snr_db(quantiles, probes, step_count, rank_fraction)
        if step_count >= DEFAULT_MAX_STEP_COUNT:
            if noise_ratio >= rank_fraction * quantiles.mean() * 10 ** (-max_snr_db / 10):
                break
        elif max_snr_db == inf and (
            lowest > 0.9 * previous or previous < NEGLIGIBLE_EIGENVALUE_RATIO * (nodes @ masses)
        ):
            break
    return quantiles, max_snr_db


def _compute_bin_means(nodes: Array, masses: Array, bin_count: int) -> Array:
    """Return the mean eigenvalue of each of `bin_count` bins of equal mass."""
    order = np.argsort(nodes)
    # The rules omit zero eigenvalues, which therefore have the missing mass.
    cumulative_masses = np.cumsum(np.r_[max(1 - masses.sum(), 0), masses[order]])
    cumulative_sums = np.cumsum(np.r_[0, (nodes * masses)[order]])
    edges = np.linspace(0, 1, bin_count + 1)
    return np.sort(np.diff(np.interp(edges, cumulative_masses, cumulative_sums)) / np.diff(edges))


def _find_max_snr_db(
    quantiles: Array, probes: Sequence[Lanczos], step_count: int, rank_fraction: float
) -> float:
    """Return the SNR up to which `quantiles` give the LMMSE error within `LMMSE_RTOL`.

    That error is E[s/(λ + s)] for s = E[λ]/SNR. `rank_fraction` is min(M, N)/N.
    """
    shifts = rank_fraction * quantiles.mean() * 10 ** (-CHECKED_SNRS_DB / 10)
    errors = shifts / (quantiles[:, None] + shifts)
    estimate = errors.mean(axis=0)
    sampling_std = np.sqrt(2 * errors.var(axis=0) / PROBE_ENTRY_COUNT)
    tolerance = LMMSE_RTOL * (1 - rank_fraction + rank_fraction * estimate)
    upper_bound = sum(probe.bound_resolvent(step_count, shifts) for probe in probes) + sampling_std
    return float(CHECKED_SNRS_DB[upper_bound - estimate > tolerance].min(initial=inf) - 1)
