"""Validation and normalisation of the matrix and the signal that a user passes to `simulate`."""

from dataclasses import replace
from math import sqrt
from typing import Any

from numpy.typing import ArrayLike

from ssmamp_core import checks
from ssmamp_core.arrays import Array, mean_square
from ssmamp_core.model.operators import Operator
from ssmamp_core.model.priors import Prior
from ssmamp_core.model.scenario import DELTA_RANGE, Scenario

DEFAULT_SIZE = 16384

MAX_SIGNAL_POWER_RATIO = 1e3
"""Ratio of the signal's power to the prior's above which the two must be in different units."""


def check_signal(signal: ArrayLike, prior: Prior) -> Array:
    """Return a copy of `signal` in the field of `prior`, or raise if they are incompatible."""
    x = checks.check_array("signal", signal)
    if not prior.is_complex and x.imag.any():
        raise ValueError(f"signal is complex, so the prior must be complex too, got {prior!r}")
    x = x.astype(complex) if prior.is_complex else x.real.copy()
    if not mean_square(x) <= MAX_SIGNAL_POWER_RATIO * prior.power:
        raise ValueError(
            f"signal has the power {mean_square(x):.3g}, over {MAX_SIGNAL_POWER_RATIO:g} times the "
            f"prior's {prior.power:.3g}: rescale the signal, or use a prior in its units"
        )
    return x


def normalise_matrix(scenario: Scenario, matrix: Any) -> tuple[Scenario, Operator]:
    """Return `scenario` with the spectrum and δ of `matrix`, and `matrix` with tr(AᴴA)/N = 1."""
    # Deferred: these modules need SciPy.
    from ssmamp_core.model.linear_maps import is_complex, stack_real_imag
    from ssmamp_core.model.matrix_checks import check_matrix
    from ssmamp_core.model.operator_selection import select_operator
    from ssmamp_core.model.spectrum_estimation import estimate_spectrum

    A = check_matrix(matrix)
    if is_complex(A) and not scenario.prior.is_complex:
        A = stack_real_imag(A)
    delta = A.shape[0] / A.shape[1]
    checks.check_real("delta = M/N of matrix", delta, *DELTA_RANGE)
    spectrum, mean_eigenvalue = estimate_spectrum(A)
    operator = select_operator(A, 1 / sqrt(mean_eigenvalue))
    return replace(scenario, spectrum=spectrum, delta=delta), operator


def resolve_size(n: int | None, operator: Operator | None, signal: Array | None) -> int:
    """Return the signal length N, on which all arguments that are not None must agree."""
    candidates = {
        "n": n,
        "the column count of matrix": None if operator is None else operator.shape[1],
        "the length of signal": None if signal is None else signal.size,
    }
    sizes = {name: size for name, size in candidates.items() if size is not None}
    first_size, *other_sizes = sizes.values() or [DEFAULT_SIZE]
    if any(size != first_size for size in other_sizes):
        description = " and ".join(f"{name} is {size}" for name, size in sizes.items())
        raise ValueError(f"the signal length is ambiguous: {description}")
    return first_size
