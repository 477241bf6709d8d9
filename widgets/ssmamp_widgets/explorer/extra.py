"""Custom algorithms, passed to the explorer as `extra`."""

from collections.abc import Iterable
from dataclasses import replace

import ssmamp_core as ssm
from ssmamp_widgets import theme
from ssmamp_widgets.explorer.settings import Settings


def build_default_settings(extra: Iterable[ssm.Algorithm]) -> Settings:
    """Return the default settings, with each of `extra` in the menus and in the comparison."""
    settings = Settings(extra=_validate_algorithms(extra))
    return replace(settings, compare=(*settings.compare, *settings.extra_curves))


def _validate_algorithms(extra: Iterable[ssm.Algorithm]) -> tuple[ssm.Algorithm, ...]:
    algorithms = tuple(extra) if isinstance(extra, Iterable) else (None,)
    valid_algorithms = tuple(
        algorithm for algorithm in algorithms if isinstance(algorithm, ssm.Algorithm)
    )
    if valid_algorithms != algorithms:
        raise TypeError(f"extra must be a list of algorithms like [MyMAMP()], not {extra!r:.60}")
    if len(valid_algorithms) > len(theme.FALLBACK_COLOURS):
        raise ValueError(
            f"extra can contain at most {len(theme.FALLBACK_COLOURS)} algorithms, "
            f"got {len(valid_algorithms)}"
        )
    try:
        distinct_count = len(set(valid_algorithms))
    except TypeError as error:
        raise TypeError(f"the fields of an extra algorithm must be hashable: {error}") from None
    if distinct_count < len(valid_algorithms):
        raise ValueError(
            "two algorithms in extra are equal: declare what differs as a dataclass field"
        )
    return valid_algorithms
