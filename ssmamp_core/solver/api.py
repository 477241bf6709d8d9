"""`solve`: validate the arguments, and take each column of y from preprocessing to a solution."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ssmamp_core import checks
from ssmamp_core.amp.algorithms import Algorithm
from ssmamp_core.amp.denoisers import Denoiser, check_denoiser_field
from ssmamp_core.arrays import Array, as_real
from ssmamp_core.model import linear_maps
from ssmamp_core.model.matrix_checks import (
    SCALE_RANGE,
    check_matrix,
    check_numeric_array,
    is_real_linear,
)
from ssmamp_core.model.outputs import Output
from ssmamp_core.model.priors import Prior
from ssmamp_core.model.quantiser import Quantiser
from ssmamp_core.solver.diagnostics import findings, report
from ssmamp_core.solver.dispatch import METHODS, dispatch
from ssmamp_core.solver.fit import Fit
from ssmamp_core.solver.methods.interface import Callback, HistoryRecorder, MethodResult, Options
from ssmamp_core.solver.posterior import Posterior
from ssmamp_core.solver.preprocessing import Model, Preprocessor
from ssmamp_core.solver.result import Solution

MAX_DENSIFIED_ENTRIES = 2**20
"""A sparse matrix or an operator with at most this many entries is converted to an array."""
MAX_REWEIGHTING_PASSES = 4
"""The limit on refits with row weights from the previous residual."""


def solve(
    A: Any,
    y: ArrayLike,
    *,
    prior: Prior | None = None,
    noise_variance: float | None = None,
    intercept: bool = False,
    output: Output | None = None,
    denoiser: Denoiser | None = None,
    method: str = "auto",
    algorithm: Algorithm | None = None,
    max_iterations: int = 300,
    tolerance: float = 1e-3,
    progress: bool | None = None,
    on_iteration: Callable[[int, int, Array], object] | None = None,
) -> Solution:
    """Recover x from y = Ax + n, and estimate the error of each entry.

    Parameters
    ----------
    A : array_like, sparse matrix or LinearOperator of shape (M, N)
        The measurement matrix. The operator of `draw` is accepted too.
    y : array_like of shape (M,) or (M, K)
        The measurements, with a column for each problem. Rows masked in A or y are left out.
    prior : Prior, optional
        The distribution of an entry of x. By default it is learnt for each column.
    noise_variance : float, optional
        The power of the noise in one measurement. By default it is learnt for each column.
    intercept : bool, default False
        Whether y also contains an unknown constant.
    output : Output, optional
        The non-linear output channel, such as ``Clipping(2.0)``.
    denoiser : callable, optional
        A function ``f(r, variance)`` that estimates x from x plus white noise. It replaces
        the prior.
    method : {"auto", "oamp", "support_search", "ridge", "lasso", "ep"}, default "auto"
        The method. "auto" chooses one that suits A and y.
    algorithm : Algorithm, optional
        An algorithm to run as the paper defines it, instead of a `method`.
    max_iterations : int, default 300
        The iteration limit of message passing.
    tolerance : float, default 1e-3
        Message passing stops when the mean squared step is below this fraction of its MSE.
    progress : bool, optional
        Whether to show a progress bar. By default one appears after two seconds.
    on_iteration : callable, optional
        Called with ``(column, iteration, x)``. Raise from it to cancel. ``StopIteration``, like
        Ctrl-C, returns the finished columns if there are any, with ``is_complete`` false.

    Returns
    -------
    Solution
        The estimate, its variances and inclusion probabilities, the status and the diagnostics.

    Raises
    ------
    ValueError
        If the data or an argument is invalid, or `method` does not apply to the problem.

    Examples
    --------
    >>> import numpy as np
    >>> import ssmamp_core as ssm
    >>> rng = np.random.default_rng(0)
    >>> A = rng.normal(size=(40, 100))
    >>> y = A[:, [3, 70]] @ [2.0, -1.0] + 0.01 * rng.normal(size=40)
    >>> result = ssm.solve(A, y)
    >>> np.flatnonzero(result.nonzero_probability > 0.5).tolist()
    [3, 70]
    """
    from tqdm import tqdm

    _check_model(prior, noise_variance, intercept, output, denoiser)
    _check_method(method, algorithm, output, denoiser)
    checks.check_integer("max_iterations", max_iterations, 1, checks.MAX_ITERATIONS)
    checks.check_real("tolerance", tolerance, 0, 1)
    matrix = check_matrix(A)
    data, is_measured = _check_measurements(A, y, matrix.shape)
    if isinstance(output, Quantiser):
        _check_quantiser_codes(output, data[is_measured])
    if prod(matrix.shape) <= MAX_DENSIFIED_ENTRIES:
        matrix = linear_maps.to_array(matrix)

    has_complex_matrix = linear_maps.is_complex(matrix)
    has_complex_data = has_complex_matrix or data.dtype.kind == "c"
    is_complex = prior.is_complex if prior else has_complex_data and not is_real_linear(A)
    if is_complex and is_real_linear(A):
        raise ValueError("A acts on a real x (clinear=False), so the prior must be real")
    any_denoiser, count = algorithm.denoiser if algorithm else denoiser, data.shape[1]
    check_denoiser_field(any_denoiser, is_complex)
    model = Model(
        prior,
        noise_variance,
        output,
        denoiser,
        has_intercept=intercept,
        is_complex=is_complex,
        is_stacked=has_complex_data and not is_complex,
        may_rotate=is_complex and not (has_complex_matrix or any_denoiser or output),
        column_count=count,
    )
    bar = tqdm(
        desc="solve",
        total=count if count > 1 else None,
        unit=" columns" if count > 1 else " iterations",
        disable=progress is False,
        delay=0 if progress else 2,
        leave=False,
    )

    def report_progress(index: int, iteration: int, x: Array) -> None:
        bar.update(count == 1)
        if on_iteration:
            on_iteration(index, iteration, x)

    solutions, preprocessor = list[Solution](), None
    settings = algorithm or method, Options(max_iterations, tolerance)
    try:
        with bar, np.errstate(over="ignore", invalid="ignore"):
            for index, (column, rows) in enumerate(zip(data.T, is_measured.T, strict=True)):
                if preprocessor is None or (preprocessor.weights != rows).any():
                    preprocessor = Preprocessor(matrix, 1.0 * rows, model)
                callback = partial(report_progress, index)
                solutions.append(_solve_column(preprocessor, column, *settings, callback))
                bar.update(count > 1)
    except (StopIteration, KeyboardInterrupt):
        if not solutions:
            raise
    return solutions[0] if np.ndim(y) == 1 else report.merge_solutions(solutions, count)


def _solve_column(
    preprocessor: Preprocessor,
    y: Array,
    method: str | Algorithm,
    options: Options,
    callback: Callback,
) -> Solution:
    """Fit y. If the residual shows unequal noise, refit by feasible weighted least squares."""
    fit, rows = _fit(preprocessor, y, method, options, callback), preprocessor.weights > 0
    for _ in range(MAX_REWEIGHTING_PASSES):
        variances = findings.estimate_row_variances(fit)
        if variances is None or np.allclose(fit.weights, variances**-0.5, rtol=0.5, atol=0):
            break
        weights = np.zeros(y.size)
        weights[rows] = variances**-0.5
        fit = _fit(
            Preprocessor(preprocessor.A, weights, preprocessor.model), y, method, options, callback
        )
    return report.build_solution(fit, has_algorithm=isinstance(method, Algorithm))


def _fit(
    preprocessor: Preprocessor,
    y: Array,
    method: str | Algorithm,
    options: Options,
    callback: Callback,
) -> Fit:
    reduction = preprocessor.reduce(y)
    problem = reduction.problem
    if problem.y.any() or problem.prior:
        result = dispatch(
            problem,
            method,
            options,
            lambda t, x: callback(t, reduction.restore_x(x, problem.prior)),
        )
    else:  # There is no scale to learn.
        zeros = np.zeros(problem.matrix.shape[1])
        posterior = Posterior(
            zeros.astype(problem.y.dtype), zeros, zeros, problem.noise_variance or 0.0
        )
        result = MethodResult("none", posterior, HistoryRecorder(problem, callback).history)
    return Fit(preprocessor, reduction, result, y[preprocessor.weights > 0])


def _check_model(
    prior: object, noise_variance: object, intercept: object, output: object, denoiser: object
) -> None:
    if prior is not None:
        checks.check_instance("prior", prior, Prior, "BernoulliGaussian(0.1)")
    if noise_variance is not None:
        checks.check_real("noise_variance", noise_variance, 0, SCALE_RANGE[1] ** 2)
    if output is not None:
        checks.check_instance("output", output, Output, "Clipping(2.0) or Quantiser([0.0])")
    if not (denoiser is None or callable(denoiser) or isinstance(denoiser, Prior)):
        raise TypeError(f"denoiser must be a function of (r, variance), got {denoiser!r}")
    checks.check_choice("intercept", intercept, (False, True))
    if intercept and output:
        raise ValueError("output and intercept cannot be combined: add a column of ones to A")


def _check_method(
    method: str, algorithm: Algorithm | None, output: Output | None, denoiser: Denoiser | None
) -> None:
    checks.check_choice("method", method, ("auto", *METHODS))
    if algorithm is None:
        return
    checks.check_instance("algorithm", algorithm, Algorithm, "MAMP()")
    if method != "auto":
        raise ValueError(f"give either algorithm or method={method!r}, not both")
    if denoiser is not None:
        raise ValueError("give the denoiser to the algorithm, as in OAMP(denoiser=f)")
    if reason := algorithm.why_unsupported(output):
        raise ValueError(reason)


def _check_measurements(A: Any, y: Any, shape: tuple[int, int]) -> tuple[Array, Array]:
    """Return y with a column for each problem, and the mask of its entries that are not masked."""
    data = check_numeric_array("y", y, 2 if np.ndim(y) == 2 else 1)
    if len(data) != shape[0]:
        hint = "; try its transpose" * (shape[0] in data.shape[1:])
        raise ValueError(
            f"y must have one row for each row of A, but A has the shape {shape} "
            f"and y has the shape {data.shape}{hint}"
        )
    data = data.reshape(len(data), -1)
    checks.check_memory(
        f"x of shape {shape[1], data.shape[1]}", 64 * shape[1] * data.shape[1], "split y"
    )
    is_masked = np.zeros(data.shape, dtype=bool)
    if np.ma.isMaskedArray(y):
        is_masked |= np.ma.getmaskarray(y).reshape(data.shape)
    if np.ma.isMaskedArray(A):
        is_masked[np.ma.getmaskarray(A).any(axis=1)] = True
    return data, ~is_masked


def _check_quantiser_codes(quantiser: Quantiser, y: Array) -> None:
    """Refuse a y that is already quantised if two of its levels fall into one cell."""
    values, counts = np.unique(as_real(y), return_counts=True)
    cells = np.searchsorted(quantiser.thresholds, values)
    is_discrete = counts.mean() >= 2 or (values == values.round()).all()
    collisions = np.flatnonzero(np.diff(cells) == 0)
    if is_discrete and values.size <= quantiser.levels.size and collisions.size:
        low, high = values[collisions[0] :][:2]
        raise ValueError(
            f"y has {values.size} levels, but the quantiser's thresholds put them into "
            f"{np.unique(cells).size} cells: {low:g} and {high:g} share one. Give y in the "
            "units of the thresholds: for codes that count from 0, quantiser.levels[codes]"
        )
