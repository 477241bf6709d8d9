"""The interfaces through which the algorithms use the matrix A, and its fast implementations."""

from abc import ABC, abstractmethod
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np

from ssmamp_core import routines
from ssmamp_core.arrays import Array
from ssmamp_core.model.spectra import Spectrum
from ssmamp_core.quadrature.spectral import Quadrature


class SpectralModel(ABC):
    """The spectrum and aspect ratio of A, which is all that a state evolution needs."""

    initial_quadrature_size = 128
    """Initial number of basis polynomials. Subclasses lower it if each one costs matvecs."""

    @property
    @abstractmethod
    def delta(self) -> float:
        """The measurement ratio M/N."""

    @property
    @abstractmethod
    def spectrum(self) -> Quadrature:
        """A quadrature rule that is accurate for any smooth function of the eigenvalues."""

    def compute_quadrature(self, size: int) -> Quadrature:
        """Return a quadrature rule that is accurate for polynomials of degree below 2·size."""
        return self.spectrum


class AsymptoticSpectrum(SpectralModel):
    """The large-system limit (N → ∞) of a matrix with the given `spectrum` and `delta` = M/N."""

    def __init__(self, spectrum: Spectrum, delta: float) -> None:
        self._spectrum, self._delta = spectrum, delta

    @property
    def delta(self) -> float:
        return self._delta

    @cached_property
    def spectrum(self) -> Quadrature:
        return self._spectrum.compute_quadrature(self._delta)

    def compute_quadrature(self, size: int) -> Quadrature:
        node_count = size * self._spectrum.nodes_per_polynomial + 48
        return self._spectrum.compute_quadrature(self._delta, 128 * ceil(node_count / 128))


class Operator(SpectralModel):
    """A linear operator with a known spectrum, which also provides matrix-vector products."""

    shape: tuple[int, int]
    is_complex: bool

    @abstractmethod
    def forward(self, x: Array) -> Array:
        """Return A x."""

    @abstractmethod
    def adjoint(self, u: Array) -> Array:
        """Return Aᴴ u."""

    @abstractmethod
    def solve_regularized(self, u: Array, shift: float, initial_guess: Array | None) -> Array:
        """Return Aᴴ (AAᴴ + shift·I)⁻¹ u, for the LMMSE step of OAMP.

        `initial_guess` is a previous solution, with which an iterative solver can warm-start.
        """

    @property
    def delta(self) -> float:
        return self.shape[0] / self.shape[1]


class Measurements(NamedTuple):
    """The inputs of a run: the operator A and the measurement vector y."""

    operator: Operator
    y: Array


class FastTransform(Operator):
    """A = ΣΠF of section VIII. F is the DCT for a real signal and the DFT for a complex one.

    Random signs or phases are applied before F. Without them, the mean of a signal would align
    with one singular vector, and the DFT of a real signal would be conjugate-symmetric.
    """

    def __init__(
        self,
        singular_values: Array,
        shape: tuple[int, int],
        is_complex: bool,
        rng: np.random.Generator,
    ) -> None:
        self.shape, self.is_complex = shape, is_complex
        self._singular_values = singular_values
        self._row_indices = rng.permutation(shape[1])[: singular_values.size]
        n = shape[1]
        self._phases = (
            np.exp(2j * np.pi * rng.random(n)) if is_complex else rng.choice([-1.0, 1], n)
        )
        self._transform = routines.fft if is_complex else routines.dct
        self._inverse_transform = routines.ifft if is_complex else routines.idct

    def forward(self, x: Array) -> Array:
        coefficients = self._transform(self._phases * x)
        u = np.zeros(self.shape[0], dtype=x.dtype)
        np.multiply(
            coefficients.take(self._row_indices),
            self._singular_values,
            out=u[: self._singular_values.size],
        )
        return u

    def adjoint(self, u: Array) -> Array:
        coefficients = np.zeros(self.shape[1], dtype=u.dtype)
        coefficients[self._row_indices] = self._singular_values * u[: self._singular_values.size]
        x = self._inverse_transform(coefficients)
        x *= self._phases.conj()
        return x

    @cached_property
    def spectrum(self) -> Quadrature:
        return Quadrature.from_eigenvalues(self._singular_values**2, self.shape)

    def solve_regularized(self, u: Array, shift: float, initial_guess: Array | None) -> Array:
        return self.adjoint(u[: self._singular_values.size] / (self._singular_values**2 + shift))


class RotatedOperator(Operator):
    """U A for a fast random unitary U. A non-linear output needs Ax to have Gaussian entries."""

    def __init__(self, operator: Operator, is_complex: bool, rng: np.random.Generator) -> None:
        self.shape, self.is_complex, self._operator = operator.shape, is_complex, operator
        m = operator.shape[0]
        self._inverse_rotation = FastTransform(np.ones(m), (m, m), is_complex, rng)

    def forward(self, x: Array) -> Array:
        return self._inverse_rotation.adjoint(self._operator.forward(x))

    def adjoint(self, u: Array) -> Array:
        return self._operator.adjoint(self._inverse_rotation.forward(u))

    @property
    def spectrum(self) -> Quadrature:
        return self._operator.spectrum

    def solve_regularized(self, u: Array, shift: float, initial_guess: Array | None) -> Array:
        return self._operator.solve_regularized(
            self._inverse_rotation.forward(u), shift, initial_guess
        )
