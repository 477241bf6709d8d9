"""One column of y after preprocessing: the data and the model that every method receives."""

from dataclasses import dataclass
from math import sqrt

from ssmamp_core.amp.denoisers import Denoiser
from ssmamp_core.arrays import MSE_FLOOR, Array, mean_square
from ssmamp_core.model.priors import Prior
from ssmamp_core.solver.matrix import Matrix
from ssmamp_core.solver.output_channel import OutputChannel
from ssmamp_core.solver.posterior import Posterior, get_slab_mask
from ssmamp_core.solver.thresholds import SINGLE_PRECISION_RTOL


@dataclass(frozen=True)
class Problem:
    """y = Ax + n with white noise, in the field of x, or y = channel(Ax, n).

    y and `noise_variance` are on the scale of `matrix`, and x is in the user's units. A `prior`
    or `noise_variance` of None is to be learnt.
    """

    matrix: Matrix
    y: Array
    prior: Prior | None = None
    noise_variance: float | None = None
    denoiser: Denoiser | None = None
    channel: OutputChannel | None = None

    @property
    def is_complex(self) -> bool:
        return self.y.dtype.kind == "c"

    @property
    def has_spike(self) -> bool:
        """Whether entries of x can be exactly zero."""
        return self.prior is None or not get_slab_mask(self.prior.mixture).all()

    @property
    def is_gaussian(self) -> bool:
        return self.prior is not None and self.prior.mixture.weights.size == 1

    @property
    def power(self) -> float:
        """The mean of |y_i|², or a positive substitute if y is zero."""
        return mean_square(self.y) or (self.prior.power if self.prior else 1.0)

    @property
    def min_noise_variance(self) -> float:
        """The variance that represents noiseless data."""
        return MSE_FLOOR * self.power

    def select_rows(self, rows: Array) -> "Problem":
        """Return the linear problem of the rows in the mask `rows`. It may have fewer columns."""
        matrix = self.matrix.select_rows(rows, normalize=not self.denoiser)
        noise_variance = self.noise_variance and self.noise_variance / matrix.norm**2
        return Problem(
            matrix, self.y[rows] / matrix.norm, self.prior, noise_variance, self.denoiser
        )

    def compute_residual_power(self, x: Array) -> float:
        """Return the mean of |y − ŷ|², where ŷ is the noiseless measurement of x."""
        z = self.matrix.measure(x)
        return mean_square(self.y - (self.channel.measure(z) if self.channel else z))

    def is_exact_fit(self, residual_power: float) -> bool:
        return residual_power < SINGLE_PRECISION_RTOL**2 * self.power

    def is_consistent(self, posterior: Posterior) -> bool:
        """Whether the output channel, if there is one, could have given y from this x."""
        m, n = self.matrix.shape
        return not self.channel or self.channel.is_consistent(
            self.matrix.measure(posterior.mean), posterior.mse * n / m, posterior.noise_variance
        )

    def compute_excess_mse(self, residual_power: float, noise_variance: float, mse: float) -> float:
        """Return the MSE of x that explains any residual power above the noise.

        The tolerance is 25 % of σ² plus five standard deviations. A custom denoiser fits y less
        closely than a posterior mean, so its `mse` adds to the noise. The test does not apply to
        an output channel, where one flipped bit is a large residual.
        """
        m, n = self.matrix.shape
        expected = noise_variance + bool(self.denoiser) * mse * n / m
        limit = expected * (1.25 + 5 * sqrt(2 / m)) + SINGLE_PRECISION_RTOL**2 * self.power
        return 0.0 if self.channel else max(residual_power - limit, 0) * m / n
