"""The interface that all methods share."""

from collections.abc import Callable
from math import sqrt
from typing import NamedTuple, Protocol

import numpy as np

from ssmamp_core.arrays import Array
from ssmamp_core.model.priors import Prior
from ssmamp_core.solver.posterior import Posterior
from ssmamp_core.solver.problem import Problem
from ssmamp_core.solver.result import History
from ssmamp_core.status import Status

TRIAL_ITERATIONS = 100
"""Message passing that suits a problem converges within this many iterations."""
SAMPLING_BUDGET = 1e8
"""The updates of table entries that all Gibbs chains share: about a third of a second."""

Callback = Callable[[int, Array], object]
"""Receives the iteration number and the current x. It may raise to cancel."""


class MethodResult(NamedTuple):
    """A method's posterior, with what the dispatcher and the diagnostics need to assess it."""

    name: str
    posterior: Posterior
    history: History
    status: Status = Status.converged
    prior: Prior | None = None  # The mixture that message passing used last
    is_sparse: bool = True  # False if a Gaussian prior explains the data as well
    is_stable: bool = True  # False if message passing converged only with stronger damping
    input_variance: float = np.nan  # v^γ of message passing
    sampling_error: float = 0.0  # The Monte Carlo standard error of the inclusion probabilities
    holdout_error: float = np.nan  # The Lasso's error on the rows that chose its penalty
    alternative: Posterior | None = None  # A dense model that the data do not rule out

    @property
    def is_penalized(self) -> bool:
        """Whether x minimises a penalised loss, rather than being a posterior mean."""
        return not np.isnan(self.holdout_error)


class Options(NamedTuple):
    """The stopping rules of message passing and of the sampler."""

    max_iterations: int
    tolerance: float
    sampling_budget: float = SAMPLING_BUDGET

    def shorten(self) -> "Options":
        """Return the options of a run that another method replaces if it does not converge."""
        return self._replace(max_iterations=min(self.max_iterations, TRIAL_ITERATIONS))

    def was_cut_short(self, result: MethodResult) -> bool:
        """Whether the user's low iteration limit ended the run, and so asks for no other method."""
        return result.status is Status.max_iterations and self.max_iterations < TRIAL_ITERATIONS


class Method(Protocol):
    def __call__(
        self,
        problem: Problem,
        options: Options,
        callback: Callback,
        initial: Posterior | None = None,
    ) -> MethodResult:
        """Solve `problem`. A method that has a starting point takes it from `initial`."""


class NotApplicableError(ValueError):
    """The method cannot solve this problem. The message gives the reason."""


def require(is_satisfied: object, method: str, requirement: str) -> None:
    """Raise NotApplicableError, naming the method and its requirement, unless it is satisfied."""
    if not is_satisfied:
        raise NotApplicableError(f"method={method!r} requires {requirement}")


def require_linear_prior_model(problem: Problem, method: str) -> None:
    require(not problem.channel, method, "linear measurements: omit output, or use 'oamp' or 'ep'")
    require(not problem.denoiser, method, "denoiser=None: only 'oamp' and 'lasso' take a denoiser")


def hide_iterates(callback: Callback, x: Array) -> Callback:
    """Return a callback for auxiliary runs, which can still cancel but always reports x."""
    return lambda iteration, _: callback(iteration, x)


class HistoryRecorder:
    """Collects a method's history, and passes each iterate to the callback."""

    def __init__(self, problem: Problem, callback: Callback) -> None:
        self._power, self._callback = problem.power, callback
        self._rows: list[tuple[float, float]] = []

    def record(self, x: Array, mse: float, residual_power: float) -> None:
        self._rows.append((mse, sqrt(residual_power / self._power)))
        self._callback(len(self._rows), x)

    @property
    def history(self) -> History:
        return History(*np.reshape(self._rows, (-1, 2)).T)
