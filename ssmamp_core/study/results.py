"""The result of `predict` and `simulate`, and the rules for its termination status."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ssmamp_core.amp.algorithms import Algorithm
from ssmamp_core.arrays import Array, to_db
from ssmamp_core.model.output_integration import OutputIntegrationError
from ssmamp_core.model.scenario import Scenario
from ssmamp_core.status import Status
from ssmamp_core.study.transfer import final_mse, fixed_points

DIVERGENCE_RATIO = 1e6
"""Ratio of the MSE to the signal power above which an iteration is stopped as divergent."""


@dataclass(frozen=True, eq=False, repr=False)
class Trajectory:
    r"""Statistics of T iterations of an algorithm, as returned by `predict` and `simulate`.

    If the iteration diverges, it stops early and the remaining entries repeat the last one.

    Attributes
    ----------
    mse : ndarray of shape (T,)
        MSE per entry of the denoiser's estimate, after each iteration.
    cov_gamma, cov_phi : ndarray of shape (T, T)
        Error covariances :math:`V^\gamma` of the linear step's outputs :math:`r_1, \ldots, r_T`,
        and :math:`V^\phi` of its inputs :math:`x_1, \ldots, x_T`.
    undamped_cov_gamma, undamped_cov_phi : ndarray of shape (T, T)
        The same covariances before damping, equations (62e) and (62f).
    weights_gamma, weights_phi : ndarray of shape (T, T)
        Lower-triangular damping weights. Row t is :math:`\zeta_t` of (62), which combines the
        undamped outputs into damped output t.
    products : ndarray of shape (T,)
        Cumulative number of matrix-vector products (matvecs) with A or its adjoint.
    completed : int
        Number of iterations that were run. It is less than T only after divergence.
    measured : bool
        True for a simulation, and False for a state evolution.
    status : Status
        The termination status.
    message : str
        A description of `status`, with the final MSE.
    lost_digits : bool
        Whether float64 rounding slowed a state evolution, compared with exact arithmetic.
    cov_p, cov_n : ndarray of shape (T, T) or None
        Error covariances :math:`V^p` and :math:`V^n` of the estimates of :math:`z = Ax` that enter
        and leave a non-linear output stage. None for a linear output.
    n : int or None
        The length N of x. None for a state evolution.
    signal_kurtosis : float or None
        The mean of :math:`|x_i|^4` over the squared mean of :math:`|x_i|^2`. With `n`, it sets
        the sampling noise of the covariances. None for a state evolution.
    signal : ndarray of shape (N,) or None
        The true x. None unless `simulate` was called with ``keep_vectors=True``.
    observations, estimates : ndarray of shape (T, N) or None
        The denoiser's inputs :math:`r_t` and its estimates of x. None if `signal` is None.

    Notes
    -----
    The covariances are those of equation (7) of the paper. For complex signals they are the real
    part:

    .. math::

        V^\gamma_{ij} = \frac{1}{N} \operatorname{Re}\, (r_i - x)^\mathrm{H} (r_j - x), \qquad
        V^\phi_{ij} = \frac{1}{N} \operatorname{Re}\, (x_i - x)^\mathrm{H} (x_j - x).
    """

    mse: Array
    cov_gamma: Array
    cov_phi: Array
    undamped_cov_gamma: Array
    undamped_cov_phi: Array
    weights_gamma: Array
    weights_phi: Array
    products: Array
    completed: int
    measured: bool
    status: Status
    message: str
    lost_digits: bool = False
    cov_p: Array | None = None
    cov_n: Array | None = None
    signal: Array | None = None
    observations: Array | None = None
    estimates: Array | None = None
    n: int | None = None
    signal_kurtosis: float | None = None

    def __repr__(self) -> str:
        kind = "measured" if self.measured else "predicted"
        return f"<Trajectory, {kind}, {self.status}: {self.message}>"

    @property
    def mse_db(self) -> Array:
        """MSE after each iteration in dB, with shape (T,)."""
        return to_db(self.mse)

    def iterations_to(self, mse: float, within_db: float = 0.2) -> int | None:
        """Count the iterations needed to reach a target MSE and stay there.

        Parameters
        ----------
        mse : float
            The target MSE, on a linear scale.
        within_db : float, default 0.2
            Tolerance above the target, in dB.

        Returns
        -------
        int or None
            The first iteration, counted from 1, from which the MSE never exceeds the target by
            more than `within_db`. None if the last iteration exceeds it.

        Examples
        --------
        >>> import ssmamp_core as ssm
        >>> scenario = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))
        >>> prediction = ssm.predict(scenario, ssm.OAMP(), iterations=20)
        >>> prediction.iterations_to(ssm.fixed_points(scenario).reached.mse)
        9
        >>> print(prediction.iterations_to(1e-6))
        None
        """
        indices_above = np.flatnonzero(self.mse_db > to_db(mse) + within_db)
        iteration = int(indices_above[-1]) + 2 if indices_above.size else 1
        return iteration if iteration <= self.mse.size else None


class StepStatistics(NamedTuple):
    """Error covariances and damping weights of the linear step γ or of the denoiser φ."""

    undamped_covariance: Array
    weights: Array
    covariance: Array


def build_trajectory(
    scenario: Scenario,
    algorithm: Algorithm,
    iterations: int,
    mse: list[float],
    matvec_counts: list[int],
    gamma: StepStatistics,
    phi: StepStatistics,
    output_covariances: tuple[Array, Array] | None,
    *,
    measured: bool,
    lost_digits: bool = False,
) -> Trajectory:
    """Determine the status of the completed iterations, and pad every array to `iterations`."""
    pad_width = iterations - len(mse)

    def pad_with_last(values: ArrayLike) -> Array:
        return np.pad(values, (0, pad_width), "edge") if pad_width else np.array(values)

    def pad_weights(weights: Array) -> Array:
        if not pad_width:
            return weights
        return np.pad(pad_with_last(weights)[:, : len(mse)], ((0, 0), (0, pad_width)))

    v_gamma = float(gamma.covariance[-1, -1])
    status, message = _determine_status(
        scenario, algorithm, iterations, to_db(mse), v_gamma, measured
    )
    if lost_digits:
        message += (
            " Its damping weights are limited by float64 precision, so it converges more slowly"
            " than in exact arithmetic. Krylov MAMP and OAMP need no such weights."
        )
    return Trajectory(
        mse=pad_with_last(mse),
        cov_gamma=pad_with_last(gamma.covariance),
        cov_phi=pad_with_last(phi.covariance),
        undamped_cov_gamma=pad_with_last(gamma.undamped_covariance),
        undamped_cov_phi=pad_with_last(phi.undamped_covariance),
        weights_gamma=pad_weights(gamma.weights),
        weights_phi=pad_weights(phi.weights),
        products=pad_with_last(matvec_counts),
        completed=len(mse),
        measured=measured,
        status=status,
        message=message,
        lost_digits=lost_digits,
        cov_p=pad_with_last(output_covariances[0]) if output_covariances else None,
        cov_n=pad_with_last(output_covariances[1]) if output_covariances else None,
    )


def _determine_status(
    scenario: Scenario,
    algorithm: Algorithm,
    iterations: int,
    mse_db: Array,
    v_gamma: float,
    measured: bool,
) -> tuple[Status, str]:
    """Return the status and message for the curve `mse_db`, whose last v^γ is `v_gamma`."""
    final_db, name = mse_db[-1], algorithm.name
    if mse_db.size < iterations or final_db > max(to_db(scenario.prior.power), mse_db[0]) + 3:
        suggestion = "a larger N" if measured else "full damping"
        return Status.diverged, (
            f"{name} diverged: its MSE is {final_db:.1f} dB after {mse_db.size} iterations. "
            f"Try {suggestion}, or OAMP with the default denoiser, which is the most robust."
        )
    if final_db > mse_db[0] - 3 and scenario.has_uninformative_start:
        return Status.stalled, (
            f"{name} stalled at an MSE of {final_db:.1f} dB: with this output and a zero-mean "
            "prior, the posterior mean of Ax is zero for every y. A prior with a non-zero mean "
            "breaks the symmetry."
        )
    # A custom denoiser has no known fixed point, so slow progress is excluded by a longer window.
    window_size = 4 if algorithm.denoiser is None else max(4, mse_db.size // 5)
    is_stationary = mse_db.size >= 4 and np.ptp(mse_db[-window_size:]) <= (
        0.03 if measured else 0.01
    )
    has_regressed = mse_db.size >= 20 and final_db > mse_db[: mse_db.size // 2].min()
    if (is_stationary or has_regressed) and algorithm.denoiser is None:
        gap_db = 0.0
        with suppress(OutputIntegrationError):  # Such an output has no known fixed point either.
            gap_db = final_db - to_db(final_mse([scenario])[0])
        exceeds_fixed_point = gap_db > (3 if measured else 0.2)
        if exceeds_fixed_point and not (measured and _is_finite_size_outlier(scenario, v_gamma)):
            return Status.stalled, (
                f"{name} stalled at an MSE of {final_db:.1f} dB, "
                f"{gap_db:.1f} dB above the state-evolution fixed point."
            )
    if is_stationary:
        return Status.converged, f"{name} converged to an MSE of {final_db:.1f} dB."
    return Status.max_iterations, (
        f"{name} did not converge within iterations={iterations}: its MSE is {final_db:.1f} dB."
    )


def _is_finite_size_outlier(scenario: Scenario, v_gamma: float) -> bool:
    """Return whether the denoiser's input variance `v_gamma` is close to its fixed-point value.

    An excess MSE is then a finite-size fluctuation, which a few entries of x can dominate.
    """
    return v_gamma < 1.5 * fixed_points(scenario).reached.v_gamma
