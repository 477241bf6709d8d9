"""Random instances for the exercises, and the tests of a loop that several checks share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import ssmamp_core as ssm
from ssmamp_core import checks
from ssmamp_core.arrays import Array
from ssmamp_core.model.operators import Operator
from ssmamp_widgets.exercises.feedback import require
from ssmamp_widgets.figures.iterates import build_diagnosis_specs
from ssmamp_widgets.panel import Frame
from ssmamp_widgets.theme import format_db

PRIOR = ssm.BernoulliGaussian(0.1)
ITERATIONS = 20
SIGNAL_LENGTH = 16384


class Matrix:
    """A real M × N matrix that is applied by a fast transform, and never stored.

    It supports ``A @ x`` and ``A.T @ u`` for vectors. Its rows are orthogonal, so ``A @ A.T`` is
    diagonal, as it is for any matrix after an SVD.

    Parameters
    ----------
    operator : Operator
        The operator of an instance from ``ssm.draw``.
    eigenvalues : ndarray of shape (M,)
        The diagonal of ``A @ A.T``.
    is_transposed : bool, default False
        Whether this is ``A.T``.

    Attributes
    ----------
    shape : tuple of int
        The numbers of rows and columns.
    """

    __array_ufunc__ = None  # Makes `vector @ A` a TypeError, instead of an object array.

    def __init__(self, operator: Operator, eigenvalues: Array, is_transposed: bool = False) -> None:
        self._operator, self._is_transposed = operator, is_transposed
        self.eigenvalues = eigenvalues
        self.shape = operator.shape[::-1] if is_transposed else operator.shape

    @property
    def T(self) -> "Matrix":
        """The transpose."""
        return Matrix(self._operator, self.eigenvalues.copy(), not self._is_transposed)

    def __matmul__(self, vector: Any) -> Array:
        if isinstance(vector, Matrix):
            raise TypeError("A multiplies only vectors: write A @ (A.T @ u), or use A.eigenvalues")
        if np.shape(vector) != self.shape[1:]:
            name = "A.T" if self._is_transposed else "A"
            raise ValueError(
                f"{name} @ vector needs a vector of shape {self.shape[1:]}, not {np.shape(vector)}"
            )
        apply = self._operator.adjoint if self._is_transposed else self._operator.forward
        return apply(np.asarray(vector, dtype=float))


@dataclass(frozen=True, eq=False)
class Problem:
    """One instance of y = Ax + n, as returned by `draw_problem`.

    Attributes
    ----------
    scenario : Scenario
        The model from which it was drawn.
    A : Matrix
        The measurement matrix.
    x, y : ndarray
        The true signal and the measurements.
    """

    scenario: ssm.Scenario
    A: Matrix
    x: Array
    y: Array


def draw_problem(
    kappa: float | None = None, delta: float = 0.5, n: int = SIGNAL_LENGTH, seed: int | None = None
) -> Problem:
    """Draw a compressed-sensing problem with a sparsity rate of 0.1 and an SNR of 30 dB.

    Parameters
    ----------
    kappa : float, optional
        The condition number of A. By default A has the spectrum of an IID matrix.
    delta : float, default 0.5
        The measurement ratio M/N, at most 1.
    n : int, default 16384
        The signal length N.
    seed : int, optional
        The random seed. By default each call draws a new instance.

    Returns
    -------
    Problem
        The instance.

    Examples
    --------
    >>> from ssmamp_widgets import exercises
    >>> problem = exercises.draw_problem(kappa=10, n=1024)
    >>> (problem.A.T @ problem.y).shape
    (1024,)
    """
    checks.check_real("delta", delta, 0.001, 1)
    spectrum = ssm.MarchenkoPastur() if kappa is None else ssm.Geometric(kappa)
    scenario = ssm.Scenario(spectrum, delta, 30, PRIOR)
    instance = ssm.draw(scenario, n, draw_seed(np.random.default_rng()) if seed is None else seed)
    eigenvalues = spectrum.singular_values(*instance.operator.shape) ** 2
    return Problem(scenario, Matrix(instance.operator, eigenvalues), instance.x, instance.y)


def draw_seed(rng: np.random.Generator) -> int:
    """Draw a seed for an instance."""
    return int(rng.integers(2**31))


def draw_estimate(x: Array, variance: float, rng: np.random.Generator) -> Array:
    """Return `x` plus independent Gaussian noise of the given `variance`."""
    return np.asarray(x + np.sqrt(variance) * rng.standard_normal(x.size))


def require_close(name: str, value: Any, expected: float, rtol: float, advice: str) -> None:
    """Require the number `value` to be within the fraction `rtol` of `expected`."""
    require(
        abs(value - expected) <= rtol * abs(expected),
        f"{name} is {value:.3g}, but it should be about {expected:.3g}. {advice}",
    )


def require_optimal_loop(problem: Problem, report: ssm.Diagnosis) -> str:
    """Require a loop to have no findings and to reach the fixed point. Return a summary."""
    require(not report.findings, report.findings[0].message if report.findings else "")
    final, optimum = report.cov_gamma[-1, -1], ssm.fixed_points(problem.scenario).reached.v_gamma
    summary = f"the error of r falls to {format_db(final)}, and theory gives {format_db(optimum)}."
    require(
        ssm.to_db(final / optimum) < 1.5,
        f"The errors are unbiased and Gaussian, but {summary} Does each iteration use the "
        "previous one's estimate, and the denoiser a sparsity rate of 0.1?",
    )
    return f"Every r is x plus Gaussian noise of the variance that you claim; {summary}"


def build_diagnosis_frame(report: ssm.Diagnosis) -> Frame:
    """Return the figures of `report`, with its first finding as the summary."""
    summary = report.findings[0].message if report.findings else report.message
    return Frame(build_diagnosis_specs(report), summary)


def compute_gain(estimate: Array, x: Array) -> float:
    """Return the coefficient of `x` in the least-squares fit to `estimate`."""
    return float(estimate @ x / (x @ x))
