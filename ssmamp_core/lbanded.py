r"""L-banded matrices, and the optimal damping that produces them (section III of the paper).

A matrix is L-banded if :math:`v_{ij} = v_{\max(i,j)}`, so its diagonal determines it. If estimates
with jointly Gaussian errors have an L-banded error covariance, each is a sufficient statistic of
those before it. Covariances follow (7): :math:`v_{ij} = \mathrm E[n_i^* n_j]`.
"""

import numpy as np
from numpy.typing import ArrayLike

from ssmamp_core import checks
from ssmamp_core.amp.damping import PIVOT_RTOL, compute_optimal_weights, damped_covariance
from ssmamp_core.arrays import Array

__all__ = [
    "cholesky",
    "damped_covariance",
    "damping_weights",
    "determinant",
    "deviation",
    "from_diagonal",
    "inverse",
    "sufficient_weights",
]


def from_diagonal(diagonal: ArrayLike) -> Array:
    r"""Build the L-banded matrix with a given diagonal.

    Parameters
    ----------
    diagonal : array_like of shape (t,)
        The diagonal :math:`v_1, \dots, v_t`, real or complex.

    Returns
    -------
    ndarray of shape (t, t)
        The matrix :math:`v_{ij} = v_{\max(i,j)}` of (25).

    Examples
    --------
    >>> from ssmamp_core import lbanded
    >>> lbanded.from_diagonal([3, 2, 1])
    array([[3., 2., 1.],
           [2., 2., 1.],
           [1., 1., 1.]])
    """
    values = checks.check_array("diagonal", diagonal)
    indices = np.arange(values.size)
    return np.asarray(values[np.maximum.outer(indices, indices)])


def inverse(diagonal: ArrayLike) -> Array:
    r"""Compute the inverse of an L-banded matrix, which is tridiagonal (Lemma 6).

    Parameters
    ----------
    diagonal : array_like of shape (t,)
        The diagonal :math:`v_1, \dots, v_t`, real or complex.

    Returns
    -------
    ndarray of shape (t, t)
        The inverse (27).

    Raises
    ------
    ValueError
        If the matrix is singular: two consecutive entries are equal, or the last is zero.

    Notes
    -----
    With :math:`\delta_i = v_i - v_{i+1}`, :math:`v_{t+1} = 0` and :math:`\delta_0^{-1} = 0`,

    .. math::

        (V^{-1})_{ii} = \delta_{i-1}^{-1} + \delta_i^{-1}, \qquad
        (V^{-1})_{i,i+1} = (V^{-1})_{i+1,i} = -\delta_i^{-1}.

    Examples
    --------
    >>> from ssmamp_core import lbanded
    >>> lbanded.inverse([3, 2, 1])
    array([[ 1., -1.,  0.],
           [-1.,  2., -1.],
           [ 0., -1.,  2.]])
    """
    decrements = _compute_decrements(diagonal)
    if not decrements.all():
        index = np.flatnonzero(decrements == 0)[0]
        raise ValueError(
            f"diagonal[{index}] equals the next entry (0 after the last), so the matrix is singular"
        )
    off_diagonal = 1 / decrements[:-1]
    main_diagonal = 1 / decrements + np.concatenate([[0], off_diagonal])
    return np.asarray(np.diag(main_diagonal) - np.diag(off_diagonal, 1) - np.diag(off_diagonal, -1))


def determinant(diagonal: ArrayLike) -> float:
    r"""Compute the determinant of an L-banded matrix (Lemma 6).

    Parameters
    ----------
    diagonal : array_like of shape (t,)
        The diagonal :math:`v_1, \dots, v_t`.

    Returns
    -------
    float
        The product :math:`\prod_i (v_i - v_{i+1})` of (28c), with :math:`v_{t+1} = 0`. It is
        complex if `diagonal` is.

    Examples
    --------
    >>> from ssmamp_core import lbanded
    >>> lbanded.determinant([6, 3, 1])
    6.0
    """
    product: float = _compute_decrements(diagonal).prod().item()
    return product


def cholesky(diagonal: ArrayLike) -> Array:
    r"""Compute the Cholesky factor of an L-banded covariance matrix, which may be singular.

    Parameters
    ----------
    diagonal : array_like of shape (t,)
        The variances :math:`v_1 \ge \dots \ge v_t \ge 0`.

    Returns
    -------
    ndarray of shape (t, t)
        The lower triangular C with :math:`C C^T = V`. Its entries are
        :math:`c_{ij} = v_i \sqrt{1/v_j - 1/v_{j-1}}` for :math:`j \le i`, with :math:`1/v_0 = 0`.

    Raises
    ------
    ValueError
        If `diagonal` increases or is negative, so that V is not positive semi-definite (Lemma 7).

    Examples
    --------
    >>> from ssmamp_core import lbanded
    >>> lbanded.cholesky([4, 2])
    array([[2., 0.],
           [1., 1.]])
    """
    variances = checks.check_array("diagonal", diagonal, signed=False)
    if (np.diff(variances) > 0).any():
        raise ValueError(
            f"diagonal must be non-increasing for a covariance matrix (Lemma 7), got {variances}"
        )
    # Conditioned on the preceding errors, error j has the variance v_j (1 − v_j / v_{j−1}).
    precision_increments = np.diff(1 / variances[variances > 0], prepend=0)
    zero_count = variances.size - precision_increments.size
    column_scales = np.sqrt(np.pad(precision_increments, (0, zero_count)))
    return np.tril(np.outer(variances, column_scales))


def deviation(covariance: ArrayLike) -> float:
    r"""Measure how far a covariance matrix is from being L-banded.

    Parameters
    ----------
    covariance : array_like of shape (t, t)
        The matrix V. Rows and columns with zero variance are ignored.

    Returns
    -------
    float
        The maximum of :math:`|v_{ij} - v_{\max(i,j)}| / \sqrt{v_{ii} v_{jj}}`, which is zero for
        an L-banded matrix.

    Examples
    --------
    >>> from ssmamp_core import lbanded
    >>> lbanded.deviation([[4, 1], [1, 1]])
    0.0
    >>> lbanded.deviation([[4, 2], [2, 1]])
    0.5
    """
    matrix = _as_square_matrix(covariance)
    stds = np.sqrt(np.abs(matrix.diagonal()))
    scale = np.outer(stds, stds)
    difference = np.abs(matrix - from_diagonal(matrix.diagonal()))
    return float((difference[scale > 0] / scale[scale > 0]).max(initial=0))


def damping_weights(covariance: ArrayLike) -> Array:
    r"""Compute the weights of the minimum-variance unbiased combination of estimates.

    Parameters
    ----------
    covariance : array_like of shape (t, t)
        The error covariance V of the estimates. It may be complex or singular.

    Returns
    -------
    ndarray of shape (t,)
        The weights :math:`\zeta = V^{-1} \mathbf 1 / (\mathbf 1^T V^{-1} \mathbf 1)` of (35b),
        which sum to one. They are the last row of `sufficient_weights`, which describes the
        singular case.

    Raises
    ------
    ValueError
        If `covariance` is not Hermitian positive semi-definite with a positive diagonal.

    Examples
    --------
    Uncorrelated estimates are weighted by their precisions:

    >>> from ssmamp_core import lbanded
    >>> lbanded.damping_weights([[3, 0], [0, 1]])
    array([0.25, 0.75])
    """
    return np.asarray(sufficient_weights(covariance)[-1])


def sufficient_weights(covariance: ArrayLike) -> Array:
    r"""Compute the damping weights that make a sequence of estimates L-banded (Lemmas 8 and 9).

    Parameters
    ----------
    covariance : array_like of shape (t, t)
        The error covariance of the undamped estimates. It may be complex or singular.

    Returns
    -------
    ndarray of shape (t, t)
        A lower triangular matrix. Row i contains the optimal weights :math:`\zeta_i` of (35b) for
        the estimates up to i.

    Raises
    ------
    ValueError
        If `covariance` is not Hermitian positive semi-definite with a positive diagonal.

    Notes
    -----
    An estimate whose error is a linear combination of earlier errors gets zero weight, as in (34).
    That is optimal if the coefficients of the combination sum to one. Otherwise the result is still
    L-banded, but other weights would cancel the errors exactly.

    Examples
    --------
    >>> from ssmamp_core import lbanded
    >>> covariance = [[3, 0], [0, 1]]
    >>> weights = lbanded.sufficient_weights(covariance)
    >>> weights
    array([[1.  , 0.  ],
           [0.25, 0.75]])
    >>> lbanded.damped_covariance(covariance, weights)
    array([[3.  , 0.75],
           [0.75, 0.75]])
    """
    matrix = _as_square_matrix(covariance)
    _check_covariance(matrix)
    weights = np.zeros_like(matrix)
    effective_indices: list[int] = []
    schur_complement = matrix.copy()
    for i in range(len(matrix)):
        pivot = schur_complement[i, i].real
        if pivot <= 100 * PIVOT_RTOL * matrix[i, i].real:
            weights[i] = weights[i - 1]
            continue
        effective_indices.append(i)
        schur_complement -= np.outer(schur_complement[:, i], schur_complement[i] / pivot)
        block = matrix[np.ix_(effective_indices, effective_indices)]
        weights[i, effective_indices] = compute_optimal_weights(block, np.ones(len(block)))
    return weights


def _compute_decrements(diagonal: ArrayLike) -> Array:
    """Return δ_i = v_i − v_{i+1} of Lemma 6, with v_{t+1} = 0."""
    return -np.diff(checks.check_array("diagonal", diagonal), append=0)


def _as_square_matrix(covariance: ArrayLike) -> Array:
    matrix = checks.check_array("covariance", covariance, dimensions=2)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"covariance must be square, got shape {matrix.shape}")
    return matrix


def _check_covariance(matrix: Array) -> None:
    variances = matrix.diagonal().real
    if variances.min() <= 0:
        raise ValueError(f"covariance must have a positive diagonal, got {variances}")
    correlation = matrix / np.sqrt(np.outer(variances, variances))
    if (asymmetry := np.abs(correlation - correlation.conj().T).max()) > 1e-8:
        raise ValueError(
            "covariance must be Hermitian, but its correlation matrix differs from its "
            f"conjugate transpose by {asymmetry:.3g}"
        )
    if (min_eigenvalue := np.linalg.eigvalsh(correlation)[0]) < -1e-8:
        raise ValueError(
            "covariance must be positive semi-definite, but its correlation matrix has "
            f"the eigenvalue {min_eigenvalue:.3g}"
        )
