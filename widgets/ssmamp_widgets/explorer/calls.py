"""Function calls as data, which the page evaluates and the script export prints."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, ParamSpec, TypeVar

from ssmamp_widgets.figures import Spec

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Call(Generic[_Result]):
    """A public function with its arguments. It is hashable if the arguments are."""

    function: Callable[..., _Result]
    args: tuple[Any, ...]
    keyword_items: tuple[tuple[str, Any], ...]

    @property
    def kwargs(self) -> dict[str, Any]:
        return dict(self.keyword_items)

    def evaluate(self, **options: Any) -> _Result:
        """Call the function, with further keywords `options` that do not affect the result."""
        return self.function(*self.args, **self.kwargs, **options)


def record_call(
    function: Callable[_Arguments, _Result], /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
) -> Call[_Result]:
    """Return the call `function(*args, **kwargs)` without evaluating it."""
    return Call(function, args, tuple(kwargs.items()))


Origin = tuple[object, Call[Any]]
"""A computed value, and the call that reproduces it in a script."""


@dataclass(frozen=True)
class FigurePlan:
    """One call of a `figures` function per plot of a view.

    `variables` names arguments that a script defines before the calls, in this order.
    """

    calls: Sequence[Call[Any]]
    variables: Mapping[str, object] = field(default_factory=dict)

    def build_specs(self) -> list[Spec]:
        """Evaluate each call through the function's `spec`, which is faster than plotly."""
        return [
            call.function.spec(*call.args, **call.kwargs)  # type: ignore[attr-defined]
            for call in self.calls
        ]
