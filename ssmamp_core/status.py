"""The termination status of an iteration."""

from enum import StrEnum


class Status(StrEnum):
    """How a prediction, a simulation or `solve` ended. Each member equals its name as a string.

    Attributes
    ----------
    converged
        The iteration reached a fixed point that is consistent with the model.
    max_iterations
        The iteration limit was reached before convergence.
    stalled
        The iteration stopped improving, away from the expected fixed point.
    diverged
        The error or the residual grew.
    """

    converged = "converged"
    max_iterations = "max_iterations"
    stalled = "stalled"
    diverged = "diverged"
