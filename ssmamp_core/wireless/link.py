"""Transmission of one frame: the channel draw, the symbols, the precoder and the noise."""

from dataclasses import dataclass
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from ssmamp_core.arrays import Array, as_real, mean_square, sample_gaussian
from ssmamp_core.model.matrix_free import MatrixFree
from ssmamp_core.model.operators import Measurements, Operator
from ssmamp_core.model.outputs import Output
from ssmamp_core.model.priors import Prior
from ssmamp_core.quadrature.spectral import Quadrature
from ssmamp_core.study.symbols import get_constellation
from ssmamp_core.wireless.banded import Banded
from ssmamp_core.wireless.channels import Channel, Kronecker
from ssmamp_core.wireless.precoders import Precoder, PrecoderName, draw_precoder


class Frame(NamedTuple):
    """One frame y = Ax + n. A is the channel times the precoder, normalised to tr(AᴴA) = N.

    For real symbols, the real and imaginary parts of each sample are two real measurements.
    """

    x: Array
    data: Measurements
    noise_variance: float
    matrix: Any  # A if the channel is a dense array, and otherwise H without normalisation
    output: Output | None  # Rescaled to match the normalisation of A


@dataclass(frozen=True)
class Link:
    """The transmission parameters other than the SNR. `error_rates` documents the fields."""

    channel: Channel
    prior: Prior
    precoder: PrecoderName
    seed: int
    output: Output | None = None

    def send_frame(self, index: int, snr_db: float) -> Frame:
        """Generate frame number `index` at `snr_db`.

        Its channel, symbols and unscaled noise do not depend on `snr_db` or on the precoder.
        """
        rng, symbols = np.random.default_rng([self.seed, index]), get_constellation(self.prior)
        assert symbols
        raw_matrix, channel, column_norm = _draw_channel(self.channel, rng, index)
        m, n = channel.shape
        x, noise = symbols.sample_symbols(n, rng), sample_gaussian(m, True, rng)
        precoder = draw_precoder(self.precoder, n, self.channel, rng)
        noise_variance = 10 ** (-snr_db / 10) / column_norm**2
        noise *= sqrt(noise_variance)
        if not self.prior.is_complex:
            noise, noise_variance = as_real(noise), noise_variance / 2
        operator, dense_matrix = _build_operator(channel, precoder, self.prior.is_complex)
        output = self.output
        if output and column_norm != 1:
            output = _ScaledOutput(output, column_norm)
        z = operator.forward(x)
        y = output.measure_real_and_imag(z, noise) if output else z + noise
        matrix = raw_matrix if dense_matrix is None else dense_matrix
        return Frame(x, Measurements(operator, y), noise_variance, matrix, output)


def _draw_channel(
    channel: Channel, rng: np.random.Generator, frame_index: int
) -> tuple[Any, Array | Operator, float]:
    """Draw H from `channel`. Return H, H divided by its RMS column norm, and that norm."""
    matrix = channel(rng)
    if type(channel) is Kronecker:  # Skip validation, which is slow relative to a small frame.
        norm = sqrt(mean_square(matrix) * len(matrix))
        return matrix, matrix * (1 / norm), norm
    if isinstance(matrix, Banded):
        operator = MatrixFree(matrix.forward, matrix.adjoint, matrix.shape, is_complex=True)
        return matrix, operator, 1.0
    # Deferred: `Multipath` must run without SciPy.
    from ssmamp_core.model.column_norms import compute_column_norms
    from ssmamp_core.model.matrix_checks import check_matrix
    from ssmamp_core.model.operator_selection import select_operator

    try:
        checked = check_matrix(matrix)
        norm = sqrt(mean_square(compute_column_norms(checked)))
    except (TypeError, ValueError) as error:
        message = f"channel returned an invalid matrix A in frame {frame_index}: {error}"
        raise type(error)(message) from error
    if isinstance(checked, np.ndarray):
        return matrix, checked * (1 / norm), norm
    return checked, select_operator(checked, 1 / norm), norm


def _build_operator(
    channel: Array | Operator, precoder: Precoder, is_complex: bool
) -> tuple[Operator, Array | None]:
    """Return `channel` times `precoder` as an operator, and as an array if `channel` is one."""
    if isinstance(channel, np.ndarray):
        from ssmamp_core.model.dense import Dense  # Deferred: it imports SciPy.

        matrix = precoder.adjoint(channel.conj()).conj()
        if not is_complex:
            matrix = np.stack([matrix.real, matrix.imag], axis=1).reshape(-1, matrix.shape[1])
        return Dense(matrix), matrix
    precoded = PrecodedChannel(channel, precoder)
    if is_complex:
        return precoded, None
    return MatrixFree(
        lambda x: as_real(precoded.forward(x + 0j)),
        lambda u: precoded.adjoint(u.view(complex)).real.copy(),
        (2 * channel.shape[0], channel.shape[1]),
        is_complex=False,
    ), None


class PrecodedChannel(Operator):
    """A = HU for a unitary precoder U. As AAᴴ = HHᴴ, it reuses the spectrum and solver of H."""

    # Each node costs two matvecs, and few frames need more iterations.
    initial_quadrature_size = 13

    def __init__(self, channel: Operator, precoder: Precoder) -> None:
        self.shape, self.is_complex = channel.shape, True
        self.channel, self.precoder = channel, precoder

    def forward(self, x: Array) -> Array:
        return self.channel.forward(self.precoder.forward(x))

    def adjoint(self, u: Array) -> Array:
        return self.precoder.adjoint(self.channel.adjoint(u))

    def solve_regularized(self, u: Array, shift: float, initial_guess: Array | None) -> Array:
        precoded_guess = None if initial_guess is None else self.precoder.forward(initial_guess)
        return self.precoder.adjoint(self.channel.solve_regularized(u, shift, precoded_guess))

    @property
    def spectrum(self) -> Quadrature:
        return self.channel.spectrum

    def compute_quadrature(self, size: int) -> Quadrature:
        return self.channel.compute_quadrature(size)


@dataclass(frozen=True)
class _ScaledOutput(Output):
    """Applies `output` to z and the noise times `gain`, which undoes the normalisation of H."""

    output: Output
    gain: float

    @property
    def has_smooth_transfer(self) -> bool:
        return self.output.has_smooth_transfer

    def measure(self, z: Array, noise: Array) -> Array:
        return self.output.measure(self.gain * z, self.gain * noise)

    def posterior(
        self, y: Array, mean: Array, variance: float, noise_variance: float
    ) -> tuple[Array, Array]:
        power_gain = self.gain**2
        posterior_mean, posterior_variance = self.output.posterior(
            y, self.gain * mean, power_gain * variance, power_gain * noise_variance
        )
        return posterior_mean / self.gain, posterior_variance / power_gain

    def resolved(
        self, variances: Array, power: float, noise_variance: float
    ) -> tuple[Array, Array]:
        power_gain = self.gain**2
        explained_variance, posterior_variance = self.output.resolved(
            power_gain * variances, power_gain * power, power_gain * noise_variance
        )
        return explained_variance / power_gain, posterior_variance / power_gain
