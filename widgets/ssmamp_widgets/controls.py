"""Labelled input controls. A `Field` describes one control and validates its values."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, asdict, dataclass
from html import escape
from itertools import count
from typing import Any, Literal

import numpy as np
import traitlets

from ssmamp_widgets.page import PageWidget, bundle_scripts

_MAX_CAPTION_LINE_LENGTH = 90  # characters
_LOG_STEP_COUNT = 100
_MAX_STOP_COUNT = 150


@dataclass(frozen=True)
class Field:
    """Base class for the description of one control.

    Parameters
    ----------
    name : str
        Keyword under which the value is passed to callbacks.
    label : str
        Text displayed beside the control.
    value : object
        Initial value.
    symbol : str, optional
        Mathematical symbol displayed after `label`.
    unit : str, optional
        Unit displayed after the value.
    hint : str, optional
        One line of help text.
    """

    name: str
    label: str
    value: Any
    _: KW_ONLY
    symbol: str = ""
    unit: str = ""
    hint: str = ""

    def validate(self, value: Any) -> Any:
        """Validate a value and convert it to this field's type.

        Parameters
        ----------
        value : object
            A value, or its string form from a URL query.

        Returns
        -------
        object
            The converted value.

        Raises
        ------
        ValueError
            If the field does not allow `value`.
        """
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON-serialisable description from which the browser builds the control."""
        description: dict[str, Any] = asdict(self) | {"kind": type(self).__name__}
        if "options" in description:  # As pairs, because JSON converts integer keys to strings.
            description["options"] = list(description["options"].items())
        return description

    def format_value(self, value: Any) -> str:
        """Return `value` formatted for display."""
        raise NotImplementedError

    def format_setting(self, value: Any) -> str:
        """Return the symbol or label with `value`, such as "κ = 20" or "prior: BPSK"."""
        if symbol := self.symbol.partition(" = ")[0]:
            return f"{symbol} = {self.format_value(value)}"
        return f"{self.label.lower()}: {self.format_value(value)}"

    def _build_error(self, expected: str, value: object) -> ValueError:
        return ValueError(f"{self.name} must be {expected}, not {value!r:.40}")


@dataclass(frozen=True)
class Slider(Field):
    """Description of a slider with a numeric input box.

    Parameters
    ----------
    name : str
        Keyword under which the value is passed to callbacks.
    label : str
        Text displayed beside the slider.
    value : float
        Initial value.
    low, high : float
        Inclusive bounds.
    step : int or float, optional
        Increment of a linear slider, by default 1/200 of the range. An ``int`` restricts the
        values to integers.
    log : bool, default False
        Whether the scale is logarithmic.
    play : bool, default False
        Whether to add buttons that step and play through the range in increments of 1.
    symbol, unit, hint : str, optional
        Mathematical symbol, unit and one line of help text. Keyword-only.

    Examples
    --------
    >>> from ssmamp_widgets import Controls, Slider
    >>> kappa = Slider("kappa", "Condition number", 10, 1, 1000, log=True, symbol="κ")
    >>> iterations = Slider("iterations", "Iterations", 30, 2, 300, step=1)
    >>> Controls(kappa, iterations).values
    {'kappa': 10.0, 'iterations': 30}
    """

    low: float
    high: float
    step: float | None = None
    log: bool = False
    play: bool = False

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"isInteger": isinstance(self.step, int), "stops": self.stops}

    @property
    def stops(self) -> list[float]:
        """The values at which a drag stops: both bounds, and at most 150 round ones between."""
        if self.log:
            values = self.build_grid(_LOG_STEP_COUNT + 1)
        else:
            span = self.high - self.low
            step = self.step or span / 200 or 1
            strides = (factor * 10**power for power in count() for factor in (1, 2, 5))
            stride = next(stride for stride in strides if span / step / stride <= _MAX_STOP_COUNT)
            indices = range(-round(self.low / step) % stride, round(span / step) + 1, stride)
            decimals = 9 - int(np.log10(step))
            values = [round(self.low + step * index, decimals) for index in indices]
        if isinstance(self.step, int):
            values = [round(value) for value in values]
        inner_values = (value for value in values if self.low < value < self.high)
        return sorted({self.low, *inner_values, self.high})

    def format_value(self, value: Any) -> str:
        return f"{value:g} {self.unit}".strip().replace("-", "−")

    def round_to_step(self, value: float) -> float:
        """Round `value` to `step`, or to three significant digits with `log` or no `step`."""
        if self.log or not self.step:
            return float(f"{value:.3g}")
        return round(self.low + self.step * round((value - self.low) / self.step), 10)

    def build_grid(self, point_count: int) -> list[float]:
        """Return `point_count` rounded values, evenly spaced along the slider's whole scale."""
        values = (np.geomspace if self.log else np.linspace)(self.low, self.high, point_count)
        return [self.round_to_step(value) for value in values.tolist()]

    @property
    def axis_title(self) -> str:
        """Label, symbol and unit, formatted as an axis title."""
        return f"{self.label} {self.symbol}".strip() + (f" ({self.unit})" if self.unit else "")

    def validate(self, value: Any) -> float:
        is_integer = isinstance(self.step, int)
        kind = "an integer" if is_integer else "a number"
        expected = f"{kind} from {self.low:g} to {self.high:g}"
        try:
            number = float(value)
        except (TypeError, ValueError):
            raise self._build_error(expected, value) from None
        if not self.low <= number <= self.high or (is_integer and not number.is_integer()):
            raise self._build_error(expected, value)
        return int(number) if is_integer else number


@dataclass(frozen=True)
class Choice(Field):
    """Description of a control that selects exactly one option.

    Parameters
    ----------
    name : str
        Keyword under which the value is passed to callbacks.
    label : str
        Text displayed beside the control.
    value : object
        Initially selected key of `options`.
    options : mapping
        Label for each allowed value. The keys must be JSON scalars.
    style : {"buttons", "menu", "slider", "tabs"}, default "buttons"
        Appearance of the control.
    symbol, unit, hint : str, optional
        Mathematical symbol, unit and one line of help text. Keyword-only.

    Examples
    --------
    >>> from ssmamp_widgets import Choice, Controls
    >>> size = Choice("n", "Signal length", 256, {256: "Small", 4096: "Large"}, style="menu")
    >>> Controls(size).values
    {'n': 256}
    """

    options: Mapping[Any, str]
    style: Literal["buttons", "menu", "slider", "tabs"] = "buttons"

    def format_value(self, value: Any) -> str:
        return f"{self.options[value]} {self.unit}".strip()

    def validate(self, value: Any) -> Any:
        for option in self.options:
            if value in (option, str(option)):
                return option
        raise self._build_error(f"one of {', '.join(map(str, self.options))}", value)


@dataclass(frozen=True)
class Toggles(Field):
    """Description of a control that selects any subset of its options.

    Its value is a tuple of the selected keys, in the order of `options`.

    Parameters
    ----------
    name : str
        Keyword under which the value is passed to callbacks.
    label : str
        Text displayed beside the control.
    value : iterable of str
        Initially selected keys of `options`.
    options : mapping of str to str
        Label for each key.
    symbol, unit, hint : str, optional
        Mathematical symbol, unit and one line of help text. Keyword-only.

    Examples
    --------
    >>> from ssmamp_widgets import Controls, Toggles
    >>> options = {"amp": "AMP", "oamp": "OAMP", "mamp": "MAMP"}
    >>> Controls(Toggles("compare", "Compare with", ["mamp", "amp"], options)).values
    {'compare': ('amp', 'mamp')}
    """

    options: Mapping[str, str]

    def format_value(self, value: Any) -> str:
        return ", ".join(self.options[key] for key in value) or "none"

    def validate(self, value: Any) -> tuple[str, ...]:
        selected = set(filter(None, value.split(",")) if isinstance(value, str) else value)
        if not selected <= self.options.keys():
            raise self._build_error(f"a subset of {', '.join(self.options)}", value)
        return tuple(option for option in self.options if option in selected)


def format_caption(fields: Iterable[Field], values: Mapping[str, Any]) -> str:
    """Format settings as the caption of an exported figure.

    Parameters
    ----------
    fields : iterable of Field
        The fields to list.
    values : mapping
        Value of each field, by name.

    Returns
    -------
    str
        HTML-escaped lines, joined by ``<br>``.
    """
    lines: list[str] = []
    for item in (field.format_setting(values[field.name]) for field in fields):
        if lines and len(lines[-1] + item) < _MAX_CAPTION_LINE_LENGTH:
            lines[-1] += f" · {item}"
        else:
            lines.append(item)
    # An option's label may be the name of an uploaded file.
    return "<br>".join(escape(line, quote=False) for line in lines)


class Controls(PageWidget):
    """Widget that displays a group of controls and stores their values.

    Parameters
    ----------
    *fields : Slider, Choice or Toggles
        The controls, in display order.
    summary : str, optional
        If given, the controls are collapsed under this heading.

    Attributes
    ----------
    fields : dict
        The fields, by name.
    disabled : list of str
        Disabled inputs: ``"name"`` for a whole field, ``"name=value"`` for one option.

    Examples
    --------
    >>> from ssmamp_widgets import Controls, Slider
    >>> controls = Controls(Slider("snr_db", "SNR", 30, 0, 60, step=1, unit="dB"))
    >>> controls.on_change(print)
    >>> controls.set(snr_db=20)
    {'snr_db': 20}
    """

    _esm = bundle_scripts("controls.js")
    descriptions = traitlets.List(traitlets.Dict()).tag(sync=True)
    state = traitlets.Dict().tag(sync=True)
    disabled = traitlets.List(traitlets.Unicode()).tag(sync=True)
    summary = traitlets.Unicode().tag(sync=True)
    controls_id = traitlets.Unicode(help="The model ID, which a script cannot read.").tag(sync=True)
    needs_every_change = traitlets.Bool().tag(sync=True)

    def __init__(self, *fields: Field, summary: str = "") -> None:
        super().__init__(summary=summary)
        self.fields: dict[str, Field] = {}
        with self.hold_sync():
            self.controls_id = self.model_id
            self.define_fields(*fields)

    @property
    def values(self) -> dict[str, Any]:
        """Validated current value of each field, by name."""
        return {name: self.fields[name].validate(value) for name, value in self.state.items()}

    def set(self, **values: Any) -> None:
        """Set the values of one or more fields in a single change.

        Parameters
        ----------
        **values
            New values, by field name.

        Raises
        ------
        ValueError
            If a field does not allow its new value. No value is changed in that case.
        """
        self.state = self.state | {
            name: self.fields[name].validate(value) for name, value in values.items()
        }

    def define_fields(self, *fields: Field) -> None:
        """Add fields, or replace those with the same names, and set their initial values.

        Parameters
        ----------
        *fields : Slider, Choice or Toggles
            The new fields.
        """
        self.fields |= {field.name: field for field in fields}
        with self.hold_sync():
            self.descriptions = [field.to_dict() for field in self.fields.values()]
            self.set(**{field.name: field.value for field in fields})

    def on_change(
        self, callback: Callable[[dict[str, Any]], object], *, debounce: bool = False
    ) -> None:
        """Register a callback for changes of any value.

        Parameters
        ----------
        callback : callable
            Called as ``callback(values)``, with the values of all fields by name.
        debounce : bool, default False
            Whether the callback may miss the values that a drag passes while a panel displays
            prefetched frames for them. It always receives the value at which the drag rests.
        """
        self.needs_every_change |= not debounce
        self.observe(lambda _: callback(self.values), "state")
