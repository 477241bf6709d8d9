"""Run a check on a student's code, and report the outcome as rich output."""

import linecache
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from html import escape
from typing import Any, Literal

import numpy as np

from ssmamp_core.arrays import Array
from ssmamp_widgets import theme
from ssmamp_widgets.panel import LivePanel

Solution = Callable[..., Any]
"""A student's function or class."""

_LIBRARY_PACKAGES = "ssmamp_core", "ssmamp_widgets", "numpy"
_MAX_TRACEBACK_FRAMES = 5
_STYLES = {
    "passed": ("✓ Passed.", theme.GREEN),
    "failed": ("✗ Not yet.", theme.RED),
    "pending": ("To do.", theme.GREY),
}


@dataclass(frozen=True)
class Feedback:
    """The outcome of a check. A notebook displays it as a coloured note.

    Attributes
    ----------
    status : {"passed", "failed", "pending"}
        ``"pending"`` means that the code raised ``NotImplementedError``.
    message : str
        What is right or wrong, as plain text.
    location : str
        The lines of the student's code that raised an exception, if there was one.
    """

    status: Literal["passed", "failed", "pending"]
    message: str
    location: str = ""

    @property
    def passed(self) -> bool:
        """Whether the solution is correct."""
        return self.status == "passed"

    def __repr__(self) -> str:
        return f"{_STYLES[self.status][0]} {self.message}\n{self.location}".strip()

    def _repr_html_(self) -> str:
        heading, colour = _STYLES[self.status]
        style = (
            f"padding: 8px 12px; border-left: 4px solid {colour}; overflow-wrap: anywhere; "
            f"margin-bottom: 16px; background: {theme.to_rgba(colour, 0.1)}"
        )
        location = f'<pre style="white-space: pre-wrap">{escape(self.location)}</pre>'
        return (
            f'<div class="ssm-feedback" data-status="{self.status}" role="status" style="{style}">'
            f"<b>{heading}</b> {escape(self.message)}{location if self.location else ''}</div>"
        )


class _WrongAnswerError(Exception):
    """Raised by `require`. The message is the feedback."""


def require(condition: object, message: str) -> None:
    """End the current check as failed, unless a condition is true.

    Parameters
    ----------
    condition : bool
        The property that a correct solution has.
    message : str
        What is wrong if it is false, as plain text.
    """
    if not condition:
        raise _WrongAnswerError(message)


def require_array(name: str, value: Any, shape: tuple[int, ...], finite: bool = True) -> Array:
    """End the current check as failed, unless a value is an array of real numbers with a shape.

    Parameters
    ----------
    name : str
        The name of the value in the feedback.
    value : array_like
        The value that the student's code returned.
    shape : tuple of int
        The expected shape. ``()`` is a single number.
    finite : bool, default True
        Whether to reject NaN and infinity.

    Returns
    -------
    ndarray
        The value as a float array.
    """
    expected = f"{name} must be " + (f"an array of shape {shape}" if shape else "a single number")
    try:
        array = np.asarray(value)
    except ValueError:
        raise _WrongAnswerError(f"{expected}, but its parts differ in length.") from None
    require(value is not None, f"{expected}, not None. Is a return statement missing?")
    require(array.dtype.kind in "biuf", f"{expected} of a real type, not {value!r:.60}.")
    require(array.shape == shape, f"{expected}, but it has the shape {array.shape}.")
    require(
        not finite or np.isfinite(array).all(),
        f"{name} contains NaN or infinity. Look for an overflow in exp, or a division by zero.",
    )
    return array.astype(float)


def require_arrays(result: Any, finite: bool = True, **shapes: tuple[int, ...]) -> list[Array]:
    """Unpack the tuple `result`, and apply `require_array` with each name and shape in `shapes`."""
    require(
        isinstance(result, tuple | list) and len(result) == len(shapes),
        f"The function must return {len(shapes)} values: return {', '.join(shapes)}",
    )
    return [
        require_array(name, value, shape, finite)
        for (name, shape), value in zip(shapes.items(), result, strict=True)
    ]


def check(test: Callable[[Solution, np.random.Generator], str]) -> Callable[..., Feedback]:
    """Make a check from a function that tests a solution. Use it as a decorator.

    Parameters
    ----------
    test : callable
        Called as ``test(solution, rng)``. It calls `require` for each property, and returns the
        message for a correct solution.

    Returns
    -------
    callable
        Called as ``check(solution, seed=None)``, it returns a `Feedback`, also if the solution
        raises an exception. Without a seed, each call tests new random inputs.

    Examples
    --------
    >>> from ssmamp_widgets import exercises
    >>> @exercises.check
    ... def check_square(square, rng):
    ...     value = rng.uniform(3, 4)
    ...     exercises.require(square(-value) == square(value), "A square is even.")
    ...     return "It is even."
    >>> check_square(lambda value: 2 * value)
    ✗ Not yet. A square is even.
    """

    @wraps(test, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
    def run_check(solution: Solution, seed: int | None = None) -> Feedback:
        try:
            with np.errstate(all="ignore"):
                return Feedback("passed", test(solution, np.random.default_rng(seed)))
        except _WrongAnswerError as error:
            return Feedback("failed", str(error))
        except Exception as error:
            return _describe_exception(error)

    del run_check.__wrapped__  # help() must show the signature of the check, not of `test`.
    return run_check


def build_panel_if_passed(
    build_panel: Callable[[], LivePanel], **feedback: Feedback
) -> LivePanel | Feedback:
    """Return `build_panel()`, or a note with the name of each `feedback` that has not passed."""
    names = ", ".join(name for name, outcome in feedback.items() if not outcome.passed)
    if not names:
        return build_panel()
    message = f"This figure runs your code. Pass the check of {names}, then run this cell again."
    return Feedback("pending", message)


def _describe_exception(error: Exception) -> Feedback:
    """Return feedback that quotes `error` and its last frames outside the library packages."""
    frames = [
        (frame.f_code, line_number)
        for frame, line_number in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARY_PACKAGES
    ][-_MAX_TRACEBACK_FRAMES:]
    if isinstance(error, NotImplementedError) and frames:
        message = f"{frames[-1][0].co_name} is not written yet: replace its raise statement."
        return Feedback("pending", f"{message} {error}".strip())
    location = "\n".join(
        f"{code.co_name}, line {line_number}: "
        + linecache.getline(code.co_filename, line_number).strip()
        for code, line_number in frames
    )
    return Feedback("failed", f"Your code raised {type(error).__name__}: {error}", location)
