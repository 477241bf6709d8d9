"""What `solve` returns."""

from dataclasses import dataclass
from typing import NamedTuple

from ssmamp_core.arrays import Array
from ssmamp_core.model.priors import Prior
from ssmamp_core.status import Status


@dataclass(frozen=True, eq=False)
class History:
    """The progress of the method that gave x.

    Attributes
    ----------
    mse : ndarray
        The method's estimate of its MSE after each step, or NaN if it has none.
    residual : ndarray
        ‖y − Ax‖/‖y‖ after each step.
    """

    mse: Array
    residual: Array


class Diagnostic(NamedTuple):
    """A finding about how well the model fits the data.

    Attributes
    ----------
    code : str
        A stable identifier, such as ``"saturation"``. The manual lists them.
    mse : float
        The MSE of x if the finding applies, in the units of x. If `Solution.mse` already accounts
        for the finding, the two are equal.
    message : str
        The finding as a sentence.
    """

    code: str
    mse: float
    message: str


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The estimate of x, with its uncertainty and diagnostics.

    For a 2-D y, the arrays and `intercept` have a last axis with an entry for each column; `mse`,
    `noise_variance` and `fit` are means; and `status`, `algorithm`, `prior`, `history` and
    `diagnostics` are those of the column at the index `worst`.

    Attributes
    ----------
    x : ndarray
        The estimate: the posterior mean, for the Bayesian methods.
    variance : ndarray
        The expected squared error of each entry of x.
    nonzero_probability : ndarray
        The posterior inclusion probability of each entry.
    intercept : float, complex or ndarray
        The constant in y, or 0 without ``intercept=True``.
    intercept_variance : float or ndarray
        The expected squared error of `intercept`.
    status : Status
        How the method ended.
    is_recovery : bool
        False if the expected error is over a quarter of the power of x, with the columns of A
        scaled to equal norms.
    message : str
        The status, the estimated error and the diagnostics in words.
    diagnostics : tuple of Diagnostic
        The findings about the fit of the model.
    iterations : int
        The number of steps in `history`.
    algorithm : str
        The method that gave x.
    mse : float
        The mean of `variance`.
    noise_variance : float
        The mean power of the noise in one measurement, as given or learnt.
    fit : float
        The relative residual ‖y − c − Ax‖/‖y‖.
    prior : Prior
        The prior, as given or learnt.
    history : History
        The estimated MSE and the residual after each step.
    columns : tuple of Solution
        The solution for each finished column of a 2-D y.
    worst : int
        The index of the column with the worst status, and then the largest MSE.
    is_complete : bool
        False if `solve` was interrupted, so that only the first columns of y were solved.
    """

    x: Array
    variance: Array
    nonzero_probability: Array
    intercept: complex | Array
    intercept_variance: float | Array
    status: Status
    is_recovery: bool
    message: str
    diagnostics: tuple[Diagnostic, ...]
    iterations: int
    algorithm: str
    mse: float
    noise_variance: float
    fit: float
    prior: Prior
    history: History
    columns: tuple["Solution", ...] = ()
    worst: int = 0
    is_complete: bool = True

    def __repr__(self) -> str:
        return f"<Solution, {self.status}: {self.message}>"
