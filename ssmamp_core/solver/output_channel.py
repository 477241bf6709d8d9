"""The likelihood of z = Ax under a non-linear output, and what y alone says about z."""

from dataclasses import dataclass
from functools import cached_property
from math import sqrt, tanh

import numpy as np
from scipy.special import chdtri

from ssmamp_core.amp.generalised.stage import compute_pseudo_measurement
from ssmamp_core.amp.state import DenoiserResult
from ssmamp_core.arrays import Array, as_real, mean_square
from ssmamp_core.model.clipping import Clipping
from ssmamp_core.model.outputs import Output
from ssmamp_core.model.quantiser import Quantiser
from ssmamp_core.solver.thresholds import SINGLE_PRECISION_RTOL

INITIAL_NOISE_FRACTION = 0.01
"""The initial σ² as a fraction of the power. From zero, the noise would be learnt as signal."""
MAX_NOISE_STEP = 3
"""The factor by which the learnt σ² may change in one iteration."""
MIN_NOISE_FRACTION = 0.01
"""Below this fraction of the variance of z, noise is not identifiable, so σ² stops there."""
MAX_SCALE_FACTOR = 10
"""Where y does not bound x, x is assumed to be at most this many times its estimate."""
MIN_ROWS_PER_ENTRY = 2
"""The unsaturated rows per non-zero entry that determine x without the saturated ones."""
VAGUE_PRIOR_RATIO = 100
"""The variance of the prior under which single rows are examined, over the power of z."""


class AdditiveNoise(Output):
    """y = z + n, for running a method for non-linear outputs on linear measurements."""

    def measure(self, z: Array, noise: Array) -> Array:
        return np.asarray(z + noise)

    def posterior(
        self, y: Array, mean: Array, variance: float, noise_variance: float
    ) -> tuple[Array, Array]:
        gain = variance / (variance + noise_variance)
        return mean + gain * (y - mean), np.full(y.size, gain * noise_variance)


@dataclass(frozen=True)
class ScaledOutput(Output):
    """The output `original`, for z and y that have been divided by `unit`."""

    original: Output
    unit: float

    def measure(self, z: Array, noise: Array) -> Array:
        return self.original.measure(self.unit * z, self.unit * noise) / self.unit

    def posterior(
        self, y: Array, mean: Array, variance: float, noise_variance: float
    ) -> tuple[Array, Array]:
        unit = self.unit
        mean, variances = self.original.posterior(
            unit * y, unit * mean, unit**2 * variance, unit**2 * noise_variance
        )
        return mean / unit, np.broadcast_to(variances / unit**2, y.shape)


@dataclass(frozen=True, eq=False)
class OutputChannel:
    """The measurements y of `output`. `prior_power` is what a given prior expects of |z|²."""

    output: ScaledOutput
    y: Array
    noise_variance: float | None
    prior_power: float | None = None

    @property
    def part_count(self) -> int:
        """The number of real values in an entry of y."""
        return 1 + (self.y.dtype.kind == "c")

    @property
    def is_scale_invariant(self) -> bool:
        """Whether y has only the signs of z + n."""
        return self.output.original == Quantiser([0.0])

    @property
    def clipping_level(self) -> float:
        """The level on the scale of y, or infinity for another output."""
        original = self.output.original
        return original.level / self.output.unit if isinstance(original, Clipping) else np.inf

    @cached_property
    def overshoots(self) -> Array:
        """How far the saturated values exceed the clipping level, which is pure noise."""
        magnitudes, level = np.abs(as_real(self.y)), self.clipping_level
        return np.asarray(magnitudes[magnitudes >= (1 - SINGLE_PRECISION_RTOL) * level] - level)

    @cached_property
    def overshoot_variance(self) -> float:
        """σ² from `overshoots`. The two pseudo-counts discount a single large value."""
        return (
            self.part_count * float(self.overshoots @ self.overshoots) / (self.overshoots.size + 2)
        )

    @property
    def max_noise_variance(self) -> float:
        """The upper 95 % confidence limit of σ² from `overshoots`."""
        count, energy = self.overshoots.size, float(self.overshoots @ self.overshoots)
        return self.part_count * energy / float(chdtri(count, 0.95)) if count else np.inf

    def measure(self, z: Array) -> Array:
        """Return the noiseless measurements of z."""
        return self.output.measure_real_and_imag(z, np.zeros_like(z))

    def is_consistent(self, z: Array, z_variance: float, noise_variance: float) -> bool:
        """Whether z is within about two noise deviations of a vector that gives y."""
        slack = noise_variance + MIN_NOISE_FRACTION * z_variance
        # Under a prior as wide as the noise, the posterior mean moves half of the distance.
        moved = compute_pseudo_measurement(self.output, self.y, z, slack, slack).estimate
        return bool(mean_square(moved - z) <= slack and self.overshoot_variance <= 4 * slack)

    @cached_property
    def z_power(self) -> float:
        """The most probable power of a Gaussian z, by bisection over 24 decades.

        A weak prior around the power of y decides where y does not, as when all rows saturate.
        """
        low, high = -12.0, 12.0
        while high - low > 0.02:
            decades = (low + high) / 2
            is_low = self._compute_score(self._reference_power * 10**decades) > tanh(decades) / 4
            low, high = (decades, high) if is_low else (low, decades)
        return float(self._reference_power * 10**high)

    @cached_property
    def scale_uncertainty(self) -> float:
        """The factor by which z can be scaled up until the log-likelihood has fallen by one."""
        logs = np.linspace(0, 1, 20) ** 2 * np.log(MAX_SCALE_FACTOR**2)
        powers = self.z_power * np.exp((logs[1:] + logs[:-1]) / 2)
        losses = -np.cumsum(np.diff(logs) * [self._compute_score(power) for power in powers])
        losses = np.maximum.accumulate(np.r_[0, losses])
        return float(np.interp(1, losses, np.exp(logs / 2), right=MAX_SCALE_FACTOR))

    @cached_property
    def initial_z(self) -> Array:
        """The mean of z given y alone, scaled to `z_power`."""
        z = np.asarray(self._estimate_z(self.z_power).estimate)
        return np.asarray(z * sqrt(self.z_power / (mean_square(z) or self.z_power)))

    def guess_noise_variance(self, z_power: float) -> float:
        return self.noise_variance or INITIAL_NOISE_FRACTION * min(z_power, self._reference_power)

    def update_noise_variance(self, current: float, target: float, z_variance: float) -> float:
        """Return a bounded step from `current` towards `target`, or the given σ²."""
        power = self._reference_power
        floor = max(
            current / MAX_NOISE_STEP,
            MIN_NOISE_FRACTION * min(z_variance, power),
            self.overshoot_variance,
            SINGLE_PRECISION_RTOL**2 * min(power, self.z_power),
        )
        return self.noise_variance or min(max(target, floor), MAX_NOISE_STEP * current, power)

    def compute_row_posteriors(self, noise_variance: float) -> tuple[Array, Array]:
        """Return each z given only its own y, and the variance of each part over its power."""
        y, power = as_real(self.y), self.z_power / self.part_count
        mean, variance = self.output.posterior(
            y, np.zeros(y.size), VAGUE_PRIOR_RATIO * power, noise_variance / self.part_count
        )
        z = np.ascontiguousarray(mean).view(self.y.dtype)
        return z, variance.reshape(-1, self.part_count) / power

    def count_informative_rows(self, noise_variance: float) -> float:
        """Count the rows that alone determine their z to less than its power."""
        return float((self.compute_row_posteriors(noise_variance)[1] < 1).mean(axis=1).sum())

    def find_bounded_rows(self, noise_variance: float) -> Array:
        """Return the mask of the rows in which y bounds some part of z on both sides."""
        variances = self.compute_row_posteriors(noise_variance)[1]
        return np.asarray((variances < VAGUE_PRIOR_RATIO / 10).any(axis=1))

    @property
    def _reference_power(self) -> float:
        """The power of y. Signs have no unit, so for them it is `prior_power` if that is given."""
        return (self.is_scale_invariant and self.prior_power) or mean_square(self.y) or 1.0

    def _compute_score(self, power: float) -> float:
        """Return the derivative of log p(y) with respect to the log of the power of z."""
        z = self._estimate_z(power)
        assert z.estimate is not None
        return self.part_count * self.y.size * ((mean_square(z.estimate) + z.mse) / power - 1) / 2

    def _estimate_z(self, power: float) -> DenoiserResult:
        noise_variance = self.guess_noise_variance(power)
        return compute_pseudo_measurement(
            self.output, self.y, np.zeros_like(self.y), power, noise_variance
        )
