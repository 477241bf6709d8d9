"""Construction of a sweep's experiments, by replacing a nested dataclass field given by name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

from ssmamp_core.amp.algorithms import Algorithm
from ssmamp_core.model.quantiser import Quantiser
from ssmamp_core.model.scenario import Scenario

FieldPath = tuple[str, ...]


@dataclass(frozen=True)
class Experiment:
    """The arguments of `predict` and `simulate` for one cell of a sweep."""

    scenario: Scenario
    algorithm: Algorithm
    iterations: int
    n: int


def build_experiments(
    bases: Sequence[Experiment], setting: str, values: Sequence[Any]
) -> list[list[Experiment]]:
    """Return a row for each of `bases`, in which the field `setting` takes each of `values`.

    A base without that field, such as a Krylov MAMP experiment for "length", is repeated unchanged.
    """
    if setting == "bits":  # Not a field: a quantiser stores only its thresholds.
        power = bases[0].scenario.z_power
        return build_experiments(
            bases, "output", [Quantiser.uniform(bits, power=power) for bits in values]
        )
    path_suffix = tuple(str(setting).split("."))
    paths_by_base = [list(_iter_field_paths(base)) for base in bases]
    # The scenario's fields come first, so "sparsity" matches the prior before the denoiser.
    matched_paths = [
        next((path for path in paths if path[-len(path_suffix) :] == path_suffix), None)
        for paths in paths_by_base
    ]
    if not any(matched_paths):
        names = dict.fromkeys([*(path[-1] for paths in paths_by_base for path in paths), "bits"])
        raise ValueError(f"setting must be one of {', '.join(map(repr, names))}, not {setting!r}")
    return [
        [_replace_nested(base, path, value) if path else base for value in values]
        for base, path in zip(bases, matched_paths, strict=True)
    ]


def _iter_field_paths(instance: object) -> Iterator[FieldPath]:
    """Yield the path of every init field of the dataclass `instance`, depth first."""
    if is_dataclass(instance):
        for name in (field.name for field in fields(instance) if field.init):
            yield (name,)
            yield from ((name, *subpath) for subpath in _iter_field_paths(getattr(instance, name)))


def _replace_nested(instance: Any, path: FieldPath, value: object) -> Any:
    """Return a copy of the dataclass `instance` with the field at `path` set to `value`."""
    name, subpath = path[0], path[1:]
    if subpath:
        value = _replace_nested(getattr(instance, name), subpath, value)
    return replace(instance, **{name: value})
