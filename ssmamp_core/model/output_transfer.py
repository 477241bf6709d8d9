"""An output channel's transfer function, from the prior variance v^p of z to the noise v^n."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from math import asinh, ceil, log, sqrt
from typing import NamedTuple, Protocol, Self

import numpy as np

from ssmamp_core.arrays import Array
from ssmamp_core.model.clipping import Clipping
from ssmamp_core.model.output_integration import MAX_VARIANCE_RATIO
from ssmamp_core.model.outputs import Output
from ssmamp_core.model.quantiser import Quantiser

MIN_EXPLAINED_FRACTION = 1e-6
"""A table treats an estimate of z that explains a smaller fraction of its power as exactly zero.

Otherwise rounding error would move the state evolution off an unstable fixed point there.
"""
TABLE_STEP, TABLE_REFINEMENT_COUNT, TABLE_TOLERANCE = 3.0, 8, 0.02
"""A table's initial spacing, its most bisections, and the error in log v^n that causes one."""


class OutputTransfer(Protocol):
    """The extrinsic variance v^n = 1/(1/v̂ − 1/v^p), with v̂ the mean posterior variance of z.

    State evolution and the fixed-point search evaluate it hundreds of times, so it is computed
    once and interpolated.
    """

    def __call__(self, v_p: Array | float) -> Array:
        """Return v^n at `v_p`."""


class ChebyshevTransfer(NamedTuple):
    """An `OutputTransfer` whose log v^n is smooth in the coordinate asinh(√(v^p/variance_scale)).

    Attributes
    ----------
    variance_scale : float or ndarray
        The v^p around which the coordinate changes from a square root to a logarithm.
    max_coordinate : float or ndarray
        The coordinate of the largest v^p. The interpolant covers 0 to this value.
    coefficients : ndarray
        Chebyshev coefficients of log v^n.
    """

    variance_scale: Array | float
    max_coordinate: Array | float
    coefficients: Array

    @classmethod
    def from_output(
        cls, output: Output, power: float, noise_variance: float, part_count: int
    ) -> Self:
        """Fit the transfer function of `output` at Chebyshev nodes.

        `power` is the mean squared magnitude of z, and therefore the largest v^p. `part_count` is
        1 for a real z and 2 for a complex z, whose parts each have half of every variance.
        """
        variance_scale = noise_variance / 4
        max_coordinate = asinh(sqrt(power / variance_scale))
        degrees = np.arange(8 + ceil(2.5 * max_coordinate))
        angles = np.pi * (degrees + 0.5) / degrees.size
        variances = variance_scale * np.sinh(max_coordinate * (1 + np.cos(angles)) / 2) ** 2
        log_noise = _compute_log_noise(output, power, noise_variance, part_count, variances)
        coefficients = np.cos(np.outer(degrees, angles)) @ log_noise * (2 / angles.size)
        coefficients[0] /= 2
        return cls(variance_scale, max_coordinate, coefficients)

    @classmethod
    def stack(cls, transfers: Sequence["ChebyshevTransfer"]) -> Self:
        """Combine `transfers` into one vectorised function, with one row of v^p for each."""
        variance_scales, max_coordinates, series = zip(*transfers, strict=True)
        padded = np.array(list(zip_longest(*series, fillvalue=0.0))).T
        return cls(
            np.array(variance_scales)[:, None], np.array(max_coordinates)[:, None], padded[:, None]
        )

    def __call__(self, v_p: Array | float) -> Array:
        """Return v^n at `v_p`, evaluating the Chebyshev series as a sum of cosines."""
        position = np.arcsinh(np.sqrt(v_p / self.variance_scale)) * (2 / self.max_coordinate) - 1
        degrees = np.arange(self.coefficients.shape[-1])
        angles = np.arccos(np.minimum(position, 1))[..., None] * degrees
        return np.asarray(np.exp(np.vecdot(np.cos(angles), self.coefficients)))


class TabulatedTransfer(NamedTuple):
    """An `OutputTransfer` that is piecewise linear in log v^n against log(v^p/(power − v^p)).

    It can represent a pole at v^p = `power`, as for y = |z + n|, and steep transitions.
    """

    power: float
    logits: Array
    log_noise: Array

    @classmethod
    def from_output(
        cls, output: Output, power: float, noise_variance: float, part_count: int
    ) -> Self:
        """Tabulate `output` by adaptive bisection, with the arguments of `ChebyshevTransfer`."""
        min_logit, max_logit = (
            log(1e-4 * min(noise_variance / power, 1)),
            -log(MIN_EXPLAINED_FRACTION),
        )

        def evaluate(logits: Array) -> Array:
            variances = np.where(logits < max_logit, power / (1 + np.exp(-logits)), power)
            return _compute_log_noise(output, power, noise_variance, part_count, variances)

        logits = np.linspace(min_logit, max_logit, ceil((max_logit - min_logit) / TABLE_STEP) + 1)
        log_noise, intervals = evaluate(logits), np.arange(logits.size - 1)
        for _ in range(TABLE_REFINEMENT_COUNT):
            midpoints = (logits[intervals] + logits[intervals + 1]) / 2
            values = evaluate(midpoints)
            is_inaccurate = abs(values - np.interp(midpoints, logits, log_noise)) > TABLE_TOLERANCE
            logits = np.insert(logits, intervals + 1, midpoints)
            log_noise = np.insert(log_noise, intervals + 1, values)
            indices = np.searchsorted(logits, midpoints[is_inaccurate])
            intervals = np.union1d(indices - 1, indices)
            if not intervals.size:
                break
        return cls(power, logits, log_noise)

    def __call__(self, v_p: Array | float) -> Array:
        """Return v^n at `v_p`. It is constant beyond both ends of the table."""
        odds = np.maximum(v_p, 1e-300) / np.maximum(self.power - v_p, 1e-16 * self.power)
        return np.asarray(np.exp(np.interp(np.log(odds), self.logits, self.log_noise)))


def _compute_log_noise(
    output: Output, power: float, noise_variance: float, part_count: int, variances: Array
) -> Array:
    """Return log v^n at each v^p in `variances`, from `output.resolved`."""
    variance_reduction, posterior_variance = output.resolved(
        variances / part_count, power / part_count, noise_variance / part_count
    )
    numerator = variances * posterior_variance
    min_reduction = numerator / (MAX_VARIANCE_RATIO * power)
    equivalent_noise = numerator / np.maximum(variance_reduction, min_reduction)
    return np.asarray(np.log(np.maximum(equivalent_noise, 1e-12 * noise_variance)))


def stack_transfers(transfers: Sequence[OutputTransfer]) -> OutputTransfer:
    """Combine `transfers` into one function, with one row of v^p for each."""
    series = [transfer for transfer in transfers if isinstance(transfer, ChebyshevTransfer)]
    if len(series) == len(transfers):
        return ChebyshevTransfer.stack(series)
    return lambda v_p: np.array([f(row) for f, row in zip(transfers, np.asarray(v_p), strict=True)])


_build_cached_transfer = lru_cache(maxsize=256)(ChebyshevTransfer.from_output)


def get_output_transfer(
    output: Output, power: float, noise_variance: float, part_count: int
) -> OutputTransfer:
    """Return the transfer function of `output`.

    Only built-in outputs are cached, because a custom output may be mutable.
    """
    if type(output) in (Clipping, Quantiser):
        return _build_cached_transfer(output, power, noise_variance, part_count)
    interpolant = ChebyshevTransfer if output.has_smooth_transfer else TabulatedTransfer
    return interpolant.from_output(output, power, noise_variance, part_count)
