"""Export of a view as a Python script.

The script is a transcript of the calls behind the view's figures, so it has no logic of its own.
"""

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

import ssmamp_core as ssm
from ssmamp_widgets.explorer.calls import Call, FigurePlan, Origin
from ssmamp_widgets.explorer.fields import format_caption
from ssmamp_widgets.explorer.settings import Settings
from ssmamp_widgets.figures import Curve

_MAX_LINE_LENGTH = 100
_INDENT = "    "
_PACKAGE_ALIASES = {
    "ssmamp_core": "ssm",
    "ssmamp_widgets.explorer": "explorer",
    "ssmamp_widgets.figures": "figures",
}
_IMPORTS = {
    "np": "import numpy as np",
    "ssm": "import ssmamp_core as ssm",
    "explorer": "from ssmamp_widgets import explorer",
    "figures": "from ssmamp_widgets import figures",
}


def format_script(settings: Settings, plan: FigurePlan, origins: Iterable[Origin]) -> str:
    """Return a script that builds the figures of `plan` as the list `plots`, and shows them.

    `origins` must give the call behind each computed argument, such as a trajectory.
    """
    inputs = {
        name: getattr(settings, name)
        for name in ("scenario", "algorithms", "n", "iterations", "seed")
    }
    writer = _ScriptWriter(origins)
    input_definitions = {name: writer.define(name, value) for name, value in inputs.items()}
    steps = [writer.define(name, value) for name, value in plan.variables.items()]
    steps.append(writer.define("plots", plan.calls))
    used_inputs = [text for name, text in input_definitions.items() if name in writer.used_names]
    body = "\n\n".join(filter(None, ["\n".join(used_inputs), *steps]))
    header = "\n".join(line for alias, line in _IMPORTS.items() if f"{alias}." in body)
    if settings.extra:
        header += "\n\n# Define or import your custom classes and functions here."
    return f"""{header}

{body}
caption = {format_caption(settings)!r}
plots = [figures.captioned(plot, caption) for plot in plots]

if __name__ == "__main__":
    for plot in plots:
        plot.show()
"""


@dataclass(frozen=True)
class _Expression:
    """Source text: `head`, then comma-separated `items`, then `tail`."""

    head: str
    items: Sequence["_Expression"] = ()
    tail: str = ""

    def __str__(self) -> str:
        return f"{self.head}{', '.join(map(str, self.items))}{self.tail}"

    def add_prefix(self, prefix: str) -> "_Expression":
        return _Expression(prefix + self.head, self.items, self.tail)

    def wrap(self, indent: str = "") -> str:
        """Return the text at `indent`, with one item per line unless they fit or are numbers."""
        if not self.items or len(f"{indent}{self},") <= _MAX_LINE_LENGTH:
            return f"{indent}{self}"
        inner = indent + _INDENT
        joined, width = ", ".join(map(str, self.items)), _MAX_LINE_LENGTH - len(inner) - 1
        if len(joined) <= width or re.fullmatch(r"[\d.e+\-, ]+", joined):
            items = textwrap.indent(textwrap.fill(joined, width), inner)
        else:
            items = ",\n".join(item.wrap(inner) for item in self.items)
        return f"{indent}{self.head}\n{items},\n{indent}{self.tail}"


class _ScriptWriter:
    """Converts values to source: a variable if one is defined, else their origin or a literal.

    Values are looked up by identity, because results contain arrays and are not hashable.
    """

    def __init__(self, origins: Iterable[Origin]) -> None:
        self.used_names: set[str] = set()
        self._origins = {id(origin[0]): origin for origin in origins}
        self._variables: dict[str, object] = {}
        self._references: dict[int, tuple[str, str]] = {}

    def define(self, name: str, value: object) -> str:
        """Return the assignment of `value` to `name`, which later expressions refer to."""
        statement = self._convert(value).add_prefix(f"{name} = ").wrap()
        self._variables[name] = value
        self._register(value, name)
        return statement

    def _register(self, value: object, name: str, path: str = "") -> None:
        """Make `value` and the results inside it available as the variable `name` plus `path`."""
        if value is None or isinstance(value, int | float | str):
            return  # Equal scalars can share an identity by accident.
        self._references.setdefault(id(value), (name, path))
        if isinstance(value, list | tuple):
            for index, item in enumerate(value):
                self._register(item, name, f"{path}[{index}]")
        elif isinstance(value, Curve):
            for field in fields(value):
                self._register(getattr(value, field.name), name, f"{path}.{field.name}")

    def _convert(self, value: Any) -> _Expression:
        if id(value) in self._references:
            return self._refer_to(*self._references[id(value)])
        if id(value) in self._origins:
            return self._convert(self._origins[id(value)][1])
        match value:
            case Call():
                arguments = [self._convert(argument) for argument in value.args]
                arguments += [self._convert_keyword(*item) for item in value.keyword_items]
                return _Expression(f"{_format_function(value.function)}(", arguments, ")")
            case Curve() | ssm.Scenario():
                items = [(field, getattr(value, field.name)) for field in fields(value)]
                keywords = [
                    (field.name, item) for field, item in items if item is not field.default
                ]
                return self._convert(Call(type(value), (), tuple(keywords)))
            case np.ndarray() if np.isnan(value).all():
                return _Expression(f"np.full({value.shape}, np.nan)")
            case np.ndarray():
                return _Expression("np.array([", [*map(self._convert, value.tolist())], "])")
            case list() | tuple():
                return _Expression("[", [*map(self._convert, value)], "]")
            case str():
                return _Expression(repr(value))
        return _Expression(_format_literal(value))

    def _convert_keyword(self, name: str, value: object) -> _Expression:
        """Return `name=value`, or `name=name` if a variable of that name has an equal value."""
        is_variable = isinstance(value, int | list) and self._variables.get(name) == value
        expression = self._refer_to(name) if is_variable else self._convert(value)
        return expression.add_prefix(f"{name}=")

    def _refer_to(self, name: str, path: str = "") -> _Expression:
        self.used_names.add(name)
        return _Expression(name + path)


def _format_function(function: Any) -> str:
    """Return the name of `function` in the public package that exports it."""
    [alias] = (
        alias
        for package, alias in _PACKAGE_ALIASES.items()
        if function.__module__.startswith(package)
    )
    return f"{alias}.{function.__qualname__}"


def _format_literal(value: object) -> str:
    """Return `repr(value)` with the prefix "ssm." on core classes, and functions by their names."""
    text = re.sub(r"<function (\S+) at \w+>", r"\1", repr(value))
    text = re.sub(r"[\w.]+\.<locals>\.", "", text).replace("<lambda>", "your_function")
    return re.sub(rf"\b(?=({'|'.join(ssm.__all__)})\()", "ssm.", text)
