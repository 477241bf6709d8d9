"""The measurement model y = Ax + n, independent of the problem size."""

from dataclasses import dataclass
from functools import cached_property
from math import log10
from typing import Any

import numpy as np

from ssmamp_core import checks
from ssmamp_core.model.output_transfer import (
    MIN_EXPLAINED_FRACTION,
    OutputTransfer,
    get_output_transfer,
)
from ssmamp_core.model.outputs import Output
from ssmamp_core.model.priors import Prior
from ssmamp_core.model.spectra import SingularValues, Spectrum

DELTA_RANGE = (0.001, 100)
SNR_RANGE_DB = (-40, 120)


@dataclass(frozen=True)
class Scenario:
    r"""A measurement model, independent of the problem size.

    .. math:: y = Ax + n

    A is an :math:`M \times N` right-unitarily invariant matrix, normalised to
    :math:`\operatorname{tr}(A^H A)/N = 1`. The entries of x are independent draws from a prior,
    and n is white Gaussian noise of variance :math:`\sigma^2`.

    Parameters
    ----------
    spectrum : Spectrum
        Distribution of the singular values of A, such as ``Geometric(kappa=10)``.
    delta : float
        Measurement ratio :math:`\delta = M/N`, from 0.001 to 100.
    snr_db : float
        Signal-to-noise ratio :math:`E|x|^2/\sigma^2` in dB, from −40 to 120.
    prior : Prior
        Distribution of each entry of x. Its power must be from 1e-4 to 1e6.
    output : Output, optional
        Non-linear output channel that maps Ax and n to y, such as ``Clipping(2.0)``. By default
        the model is linear.

    Examples
    --------
    The compressed sensing problem of the paper's section VIII:

    >>> import ssmamp_core as ssm
    >>> scenario = ssm.Scenario(
    ...     ssm.Geometric(kappa=10), delta=0.5, snr_db=30, prior=ssm.BernoulliGaussian(0.1)
    ... )
    >>> round(scenario.noise_variance, 6)
    0.001
    >>> print(f"{ssm.predict(scenario, ssm.MAMP(), 30).mse_db[-1]:.0f} dB")
    -37 dB
    """

    spectrum: Spectrum
    delta: float
    snr_db: float
    prior: Prior
    output: Output | None = None

    def __post_init__(self) -> None:
        checks.check_instance("spectrum", self.spectrum, Spectrum, "Geometric(kappa=10)")
        checks.check_real("delta", self.delta, *DELTA_RANGE)
        checks.check_real("snr_db", self.snr_db, *SNR_RANGE_DB)
        checks.check_instance("prior", self.prior, Prior, "BernoulliGaussian(0.1)")
        if self.output is not None:
            checks.check_instance(
                "output", self.output, Output, "Clipping(2.0) or Quantiser([0.0])"
            )
        # MSE_FLOOR is absolute, so bound the power to keep the noise variance far above it.
        checks.check_real("prior.power", self.prior.power, 1e-4, 1e6)

    def check_spectrum_accuracy(self) -> None:
        """Raise ValueError if the spectrum is an estimate that is not accurate at this SNR."""
        if isinstance(self.spectrum, SingularValues) and self.snr_db > self.spectrum.max_snr_db:
            raise ValueError(
                f"snr_db must be at most {self.spectrum.max_snr_db:g} for this spectrum, not "
                f"{self.snr_db:g}: it is an estimate that does not resolve the smallest singular "
                "values of A. Pass exact values to SingularValues instead"
            )

    @classmethod
    def from_matrix(cls, A: Any, noise_variance: float, prior: Prior) -> "Scenario":
        r"""Build the scenario with the shape, scale and singular values of a given matrix.

        The model is :math:`y = Ax + n` divided by :math:`\sqrt{w_0}`, where
        :math:`w_0 = \operatorname{tr}(A^H A)/N`, so the MSE stays in the units of x.

        Parameters
        ----------
        A : array_like, sparse matrix or LinearOperator
            The :math:`M \times N` measurement matrix, at any scale.
        noise_variance : float
            :math:`E|n_i|^2`, in the units of y squared.
        prior : Prior
            Distribution of each entry of x. With a real prior and a complex ``A``, each row
            counts as two real measurements.

        Returns
        -------
        Scenario
            A linear scenario with a :class:`SingularValues` spectrum.

        Raises
        ------
        ValueError
            If ``A`` is too large for an exact spectrum, and the estimate of
            :func:`singular_values` does not resolve the values that matter at this SNR.

        Examples
        --------
        >>> import numpy as np
        >>> import ssmamp_core as ssm
        >>> A = 10 * np.eye(20, 40)
        >>> scenario = ssm.Scenario.from_matrix(A, 0.5, ssm.BernoulliGaussian(0.1))
        >>> scenario.delta, round(scenario.snr_db, 1)
        (0.5, 20.0)
        """
        # Deferred: these modules need SciPy.
        from ssmamp_core.model.linear_maps import is_complex, stack_real_imag
        from ssmamp_core.model.matrix_checks import check_matrix
        from ssmamp_core.model.spectrum_estimation import estimate_spectrum

        checks.check_instance("prior", prior, Prior, "BernoulliGaussian(0.1)")
        checks.check_real("noise_variance", noise_variance, 1e-200, 1e200)
        matrix = check_matrix(A)
        if is_complex(matrix) and not prior.is_complex:
            matrix, noise_variance = stack_real_imag(matrix), noise_variance / 2
        delta = matrix.shape[0] / matrix.shape[1]
        checks.check_real("delta = M/N of A", delta, *DELTA_RANGE)
        spectrum, mean_eigenvalue = estimate_spectrum(matrix, noise_variance / prior.power)
        snr_db = 10 * (log10(prior.power * mean_eigenvalue) - log10(noise_variance))
        checks.check_real("snr_db implied by A, noise_variance and prior", snr_db, *SNR_RANGE_DB)
        scenario = cls(spectrum, delta, snr_db, prior)
        scenario.check_spectrum_accuracy()
        return scenario

    @property
    def noise_variance(self) -> float:
        r"""The noise variance :math:`\sigma^2` of one measurement."""
        return float(self.prior.power * 10 ** (-self.snr_db / 10))

    @property
    def z_power(self) -> float:
        """The mean square of an entry of z = Ax; of its real part alone if z is complex."""
        return self.prior.power / self.delta / self._part_count

    @cached_property
    def output_transfer(self) -> OutputTransfer | None:
        """The output's map from prior to extrinsic variance of z, or None for a linear model."""
        if self.output is None:
            return None
        power = self.prior.power / self.delta
        return get_output_transfer(self.output, power, self.noise_variance, self._part_count)

    @cached_property
    def has_uninformative_start(self) -> bool:
        """Whether y leaves the initial estimate of z = Ax at zero, so that no iteration moves.

        This is the case for an even channel such as ``y = abs(z + n)`` with a zero-mean prior.
        """
        if self.output is None or abs(self.prior.mixture.mean) ** 2 > (
            MIN_EXPLAINED_FRACTION * self.prior.power
        ):
            return False
        variance, noise_variance = self.z_power, self.noise_variance / self._part_count
        z, noise = np.random.default_rng(0).normal(size=(2, 4096))
        y = self.output.measure(variance**0.5 * z, noise_variance**0.5 * noise)
        estimate, _ = self.output.posterior(y, np.zeros_like(z), variance, noise_variance)
        return bool(np.mean(estimate**2) < 1e-20 * variance)  # Zero, up to rounding error

    @property
    def _part_count(self) -> int:
        """The number of real values in each entry of z."""
        return 2 if self.prior.is_complex else 1
