"""The scalar quantiser output channel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from math import sqrt

import numpy as np

from ssmamp_core import checks
from ssmamp_core.arrays import Array
from ssmamp_core.model.outputs import Output
from ssmamp_core.quadrature.truncated import (
    FINITE_INFINITY,
    compute_truncated_moments,
    normal_logpdf,
)

MAX_BITS = 12
TAIL_CUTOFF_STDS = 7
"""Distance from the mean, in standard deviations, at which Gaussian integrals are truncated."""


@dataclass(frozen=True)
class Quantiser(Output):
    r"""Output channel that quantises after the noise is added, like an ADC.

    .. math:: y = Q(z + n), \qquad z = Ax

    Only the cell that contains y matters, so any value in a cell represents it. The real and
    imaginary parts of complex data are quantised independently.

    Parameters
    ----------
    thresholds : sequence of float
        From 1 to 4095 strictly increasing cell boundaries, in the units of z. A value equal to
        a threshold belongs to the cell below. ``[0.0]`` gives one-bit compressed sensing.

    Examples
    --------
    >>> import numpy as np
    >>> import ssmamp_core as ssm
    >>> one_bit = ssm.Quantiser([0.0])
    >>> one_bit.measure(np.array([-0.3, 0.0, 2.5]), noise=np.zeros(3)).tolist()
    [-1.0, -1.0, 1.0]
    """

    thresholds: Sequence[float]

    def __post_init__(self) -> None:
        values = checks.check_array("thresholds", np.atleast_1d(self.thresholds))
        checks.check_integer("the number of thresholds", values.size, 1, 2**MAX_BITS - 1)
        if values.dtype.kind == "c" or (np.diff(values) <= 0).any():
            raise ValueError(f"thresholds must be real and strictly increasing, not {values}")
        object.__setattr__(self, "thresholds", tuple(values.tolist()))

    @classmethod
    def uniform(cls, bits: int, step: float | None = None, *, power: float = 1.0) -> "Quantiser":
        """Build a uniform mid-rise quantiser, which has a threshold at zero.

        Parameters
        ----------
        bits : int
            Resolution, from 1 to 12. There are ``2**bits`` cells.
        step : float, optional
            Cell width. The default minimises the mean squared quantisation error of a real,
            zero-mean Gaussian input of variance ``power``.
        power : float, default 1.0
            Input variance for the default ``step``, such as :attr:`Scenario.z_power`.

        Returns
        -------
        Quantiser
            A quantiser with ``2**bits - 1`` equally spaced thresholds.

        Examples
        --------
        >>> import ssmamp_core as ssm
        >>> ssm.Quantiser.uniform(2).thresholds
        (-0.9957, 0.0, 0.9957)
        """
        checks.check_integer("bits", bits, 1, MAX_BITS)
        checks.check_real("power", power, 1e-90, 1e90)
        step = _find_optimal_step(bits) * sqrt(power) if step is None else step
        checks.check_real("step", step, 1e-45, 1e45)
        return cls((step * _build_unit_thresholds(bits)).tolist())

    @property
    def has_smooth_transfer(self) -> bool:
        """True: a low-degree polynomial can interpolate :meth:`resolved`."""
        return True

    @cached_property
    def _edges(self) -> Array:
        return np.array([-FINITE_INFINITY, *self.thresholds, FINITE_INFINITY])

    @cached_property
    def levels(self) -> Array:
        """The value that :meth:`measure` returns for each cell, which is the cell's midpoint.

        Each of the two unbounded cells is given the width of its neighbour. With a single
        threshold, their width is its magnitude, or 2 if it is zero.
        """
        thresholds = self._edges[1:-1]
        first_width, last_width = (
            np.diff(thresholds)[[0, -1]] if thresholds.size > 1 else (abs(thresholds[0]) or 2,) * 2
        )
        edges = np.r_[thresholds[0] - first_width, thresholds, thresholds[-1] + last_width]
        return np.asarray((edges[1:] + edges[:-1]) / 2)

    def measure(self, z: Array, noise: Array) -> Array:
        """Return the entry of :attr:`levels` for the cell that contains ``z + noise``.

        Parameters
        ----------
        z : ndarray
            Real noiseless measurements, Ax.
        noise : ndarray
            Noise samples, with the shape of ``z``.

        Returns
        -------
        ndarray
            The measurements y, with the shape of ``z``.
        """
        return np.asarray(self.levels[self._find_cell_indices(z + noise)])

    def posterior(
        self, y: Array, mean: Array, variance: float, noise_variance: float
    ) -> tuple[Array, Array]:
        """Compute the posterior moments of z, given that z + n is in the cell of ``y``.

        Parameters
        ----------
        y : ndarray
            Real measurements.
        mean : ndarray
            Mean of the Gaussian prior of each entry of z.
        variance : float
            Variance of that prior, common to all entries.
        noise_variance : float
            Variance of the noise.

        Returns
        -------
        posterior_mean, posterior_variance : ndarray
            The moments of each entry of z given its measurement.
        """
        std = sqrt(variance + noise_variance)
        _, unit_mean, unit_variance = self._compute_cell_moments(
            self._find_cell_indices(y), mean, std
        )
        gain = variance / std**2
        return mean + gain * std * unit_mean, gain * (noise_variance + variance * unit_variance)

    def _find_cell_indices(self, y: Array) -> Array:
        return np.asarray(np.searchsorted(self._edges[1:-1], y))

    def _compute_cell_moments(
        self, cell_indices: Array, mean: Array, std: Array | float
    ) -> tuple[Array, Array, Array]:
        """Return each cell's log probability, and the moments of (z + n − mean)/std in it."""
        return compute_truncated_moments(
            (self._edges[cell_indices] - mean) / std, (self._edges[cell_indices + 1] - mean) / std
        )

    def resolved(
        self, variances: Array, power: float, noise_variance: float
    ) -> tuple[Array, Array]:
        """Compute the expected variance reduction and posterior variance of z.

        The quadrature covers only prior means near a threshold, and the cells near each mean.

        Parameters
        ----------
        variances : ndarray
            Prior variances of z at which to evaluate, as a vector.
        power : float
            Mean square of z. The prior mean is Gaussian with variance ``power - variances``.
        noise_variance : float
            Variance of the noise.

        Returns
        -------
        variance_reduction, posterior_variance : ndarray
            Expected values for each entry of ``variances``, to which they sum. Both are returned
            because either can be too small to recover by subtraction.
        """
        stds = np.sqrt(variances + noise_variance)
        grids = [
            self._build_grid(*std_pair)
            for std_pair in zip(stds, np.sqrt(power - variances), strict=True)
        ]
        variance_indices = np.repeat(np.arange(variances.size), [grid[0].size for grid in grids])
        cell_indices, mean, weights = (np.concatenate(part) for part in zip(*grids, strict=True))
        log_mass, unit_mean, _ = self._compute_cell_moments(
            cell_indices, mean, stds[variance_indices]
        )
        explained_fractions = np.bincount(
            variance_indices, weights * np.exp(log_mass) * unit_mean**2, variances.size
        )
        variance_reduction = explained_fractions * (variances / stds) ** 2
        return variance_reduction, variances - variance_reduction

    def _build_grid(self, std: float, mean_std: float) -> tuple[Array, Array, Array]:
        """Return the cell index, prior mean and trapezoid weight of each quadrature node."""
        step = 0.7 * std * mean_std / np.hypot(std, mean_std)
        thresholds = self._edges[1:-1]
        bounds = (thresholds + TAIL_CUTOFF_STDS * std * np.array([[-1], [1]])).clip(
            -TAIL_CUTOFF_STDS * mean_std, TAIL_CUTOFF_STDS * mean_std
        )
        window_starts, window_stops = np.ceil(bounds / step).astype(int)
        # Cell k needs the means near its lower threshold k − 1 and near its upper threshold k.
        starts = np.r_[
            window_starts[0], window_starts, np.maximum(window_starts[1:], window_stops[:-1])
        ]
        stops = np.r_[window_stops[0], window_stops, window_stops[1:]]
        range_cells = np.r_[0, 1 : thresholds.size + 1, 1 : thresholds.size]
        counts = stops - starts
        mean = step * (np.arange(counts.sum()) + np.repeat(stops - np.cumsum(counts), counts))
        weights = np.exp(normal_logpdf(mean / mean_std)) * (step / mean_std)
        return np.repeat(range_cells, counts), mean, weights


def _build_unit_thresholds(bits: int) -> Array:
    """Return the thresholds of a uniform quantiser with a step of 1."""
    return np.asarray(np.arange(1.0, 2**bits) - 2 ** (bits - 1))


@cache
def _find_optimal_step(bits: int) -> float:
    """Return the step that minimises the quantisation MSE of N(0, 1), found by bisection."""
    unit_thresholds, low, high = _build_unit_thresholds(bits), 1 / 2**bits, 12 / 2**bits
    midpoints = np.r_[unit_thresholds, unit_thresholds[-1] + 1] - 0.5
    for _ in range(20):
        step = (low + high) / 2
        log_mass, mean, _ = compute_truncated_moments(
            np.r_[-FINITE_INFINITY, step * unit_thresholds],
            np.r_[step * unit_thresholds, FINITE_INFINITY],
        )
        is_too_wide = np.exp(log_mass) @ (midpoints * (step * midpoints - mean)) > 0
        low, high = (low, step) if is_too_wide else (step, high)
    return float(f"{step:.4g}")
