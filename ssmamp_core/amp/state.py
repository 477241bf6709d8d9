"""The data types and interfaces that connect the components of the iteration."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from ssmamp_core.arrays import Array, as_real
from ssmamp_core.routines import matmul


class UndampedOutputs(NamedTuple):
    """A step's undamped outputs so far, R̃_t or X̃_t of (62), and their error covariance.

    A step may return only its latest output if no component reads the earlier ones.

    Attributes
    ----------
    gram : ndarray of shape (t, t)
        The error covariance without the offsets. For X̃_t it is append-only, so values computed
        from it stay valid in later iterations.
    offsets : ndarray of shape (t,) or None
        The covariance is ``gram[i, j] + offsets[i] + offsets[j]``. A run re-estimates the offsets
        at every iteration.
    vectors : ndarray of shape (t, N) or None
        One output per row. None in state evolution.
    residuals : ndarray of shape (t, M) or None
        The residuals y − A x̃_i, if the run computes them.
    min_variance : float
        Lower bound on the variance of the damped output.
    """

    gram: Array
    offsets: Array | None = None
    vectors: Array | None = None
    residuals: Array | None = None
    min_variance: float = 0.0

    @property
    def covariance(self) -> Array:
        """The error covariance, including the offsets."""
        if self.offsets is None:
            return self.gram
        return np.asarray(self.gram + self.offsets + self.offsets[:, None])


@dataclass(eq=False)
class DampedOutput:
    """The latest damped output, r_t or x_t.

    Attributes
    ----------
    undamped : UndampedOutputs
        The outputs that it combines.
    weights : ndarray of shape (t, t)
        Row i is ζ_i, the weights of damped output i. ``len(weights)`` is the iteration number t.
    variance : float
        The error variance, v^γ_t or v^φ_t.
    is_combined : bool
        False if damping is disabled, so that the output is the latest undamped one.
    covariance : ndarray of shape (t, t) or None
        V^γ or V^φ of all damped outputs. Set only in state evolution.
    """

    undamped: UndampedOutputs
    weights: Array
    variance: float
    is_combined: bool
    covariance: Array | None = None

    @cached_property
    def vector(self) -> Array:
        """The vector r_t or x_t."""
        return self._apply_weights(self.undamped.vectors)

    @cached_property
    def residual(self) -> Array:
        """The residual y − A x_t."""
        return self._apply_weights(self.undamped.residuals)

    def _apply_weights(self, rows: Array | None) -> Array:
        assert rows is not None, "state evolution has no vectors"
        return combine_rows(self.weights[-1], rows) if self.is_combined else np.asarray(rows[-1])


class DenoiserResult(NamedTuple):
    """The result of denoising r_t.

    Attributes
    ----------
    estimate : ndarray or None
        The denoiser's estimate x̂ of x. None in state evolution.
    mse : float
        The estimated MSE of `estimate`.
    orthogonal : ndarray or None
        The extrinsic output x̃_{t+1}. It equals `estimate` if the algorithm is not orthogonal.
    variance : float
        The estimated error variance of `orthogonal`.
    divergence : float
        The denoiser's mean derivative (15e). Zero for x̃_1 and in state evolution.
    estimate_weights : tuple of float
        The α and β for which x̂ = α r_t + β x̃_{t+1} + (1 − α − β) x̃_1.
    source : DampedOutput or None
        The denoiser's input r_t. None for x̃_1.
    """

    estimate: Array | None
    mse: float
    orthogonal: Array | None
    variance: float
    divergence: float = 0.0
    estimate_weights: tuple[float, float] = (0.0, 1.0)
    source: DampedOutput | None = None


class Context(NamedTuple):
    """The linear step's per-iteration inputs other than x_t.

    Attributes
    ----------
    noise_variance : float
        The measurement noise variance σ².
    denoised : DenoiserResult
        The result of the denoiser call that produced x̃_t.
    measurements : DampedOutput or None
        The pseudo-measurements z̃_t, which replace y if the output channel is non-linear.
    """

    noise_variance: float
    denoised: DenoiserResult
    measurements: DampedOutput | None = None

    @property
    def residual_noise_variance(self) -> float:
        """The variance of the noise in the residual: σ², or v^n with a non-linear output."""
        return self.measurements.variance if self.measurements else self.noise_variance


class MatvecCounter(Protocol):
    """A component that counts its own matvecs. State evolution counts those of a run."""

    @property
    def matvec_count(self) -> int:
        """The number of matvecs with A or Aᴴ over all iterations so far."""


class LinearStep(MatvecCounter, Protocol):
    """The memory linear estimator (MLE) γ."""

    def send(self, x: DampedOutput, context: Context) -> UndampedOutputs:
        """Compute r̃_t from x_t, and return R̃_t."""


class DenoisingStep(MatvecCounter, Protocol):
    """The non-linear estimator (NLE) φ."""

    def initialise(self) -> DenoiserResult:
        """Return x̃_1, the prior mean."""

    def denoise(self, r: DampedOutput) -> DenoiserResult:
        """Apply the denoiser to r_t."""

    def send(self, denoised: DenoiserResult) -> UndampedOutputs:
        """Append `denoised` and return X̃_t.

        This is separate from `denoise` because it can cost a matvec, which the last iteration
        does not need.
        """


class GramBuffer:
    """A preallocated symmetric matrix that grows by one row and column per iteration."""

    def __init__(self, capacity: int) -> None:
        self._buffer = np.zeros((capacity, capacity))
        self.matrix = self._buffer[:0, :0]

    def append(self, row: Array | float) -> Array:
        """Append `row` and return a view of the matrix. Scalar rows give an L-banded matrix."""
        index = len(self.matrix)
        self._buffer[index, : index + 1] = self._buffer[: index + 1, index] = row
        self.matrix = self._buffer[: index + 1, : index + 1]
        return self.matrix


class VectorBuffer:
    """A preallocated array of row vectors. With `capacity` 1, each append replaces the row."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.rows = np.empty((0, 0))

    def append(self, vector: Array) -> Array:
        """Append `vector` and return a view of the stored rows."""
        row_count = len(self.rows)
        if self._capacity == 1:
            self.rows = vector[None]
            return self.rows
        if not row_count:
            self._buffer = np.empty((self._capacity, vector.size), dtype=vector.dtype)
        self._buffer[row_count] = vector
        self.rows = self._buffer[: row_count + 1]
        return self.rows


def combine_rows(weights: Array, rows: Array) -> Array:
    """Return Σ_i weights[i] · rows[i], without casting the real `weights` to complex."""
    return np.asarray(matmul(weights, as_real(rows[: weights.size])).view(rows.dtype))
