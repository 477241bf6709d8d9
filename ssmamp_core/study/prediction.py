"""State evolution: the covariance recursion of an algorithm in the large-system limit."""

from collections.abc import Callable

from ssmamp_core import checks, lbanded
from ssmamp_core.amp import denoisers
from ssmamp_core.amp.algorithms import Algorithm
from ssmamp_core.amp.compose import build_evolution_pipeline
from ssmamp_core.amp.damping import compute_rounding_fraction
from ssmamp_core.amp.loop import iterate
from ssmamp_core.amp.state import DampedOutput
from ssmamp_core.model.scenario import Scenario
from ssmamp_core.study.results import DIVERGENCE_RATIO, StepStatistics, Trajectory, build_trajectory
from ssmamp_core.study.transfer import validate_scenario

MAX_ROUNDING_FRACTION = 2e-4
"""Fraction of a variance due to rounding error above which `Trajectory.lost_digits` is set.

Beyond it, the damping weights are smaller than those of exact arithmetic.
"""


def predict(
    scenario: Scenario,
    algorithm: Algorithm,
    iterations: int = 70,
    *,
    on_iteration: Callable[[int], object] | None = None,
) -> Trajectory:
    r"""Compute the state evolution of an algorithm: its MSE and error covariances as N → ∞.

    The result is deterministic. Expectations are evaluated by quadrature, without sampling.

    Parameters
    ----------
    scenario : Scenario
        The measurement model: spectrum, measurement ratio, SNR, prior and output channel.
    algorithm : Algorithm
        The algorithm to analyse, such as ``MAMP()``.
    iterations : int, default 70
        Number of iterations T, at most 1000. All are computed unless the MSE diverges.
    on_iteration : callable, optional
        Callback that receives the number of completed iterations. An exception raised by it
        cancels the computation.

    Returns
    -------
    Trajectory
        The predicted MSE, covariances and damping weights, with ``measured=False``.

    Raises
    ------
    ValueError
        If `algorithm` has no state evolution for `scenario`, such as AMP on a non-IID matrix.

    See Also
    --------
    simulate : Measure the same quantities on a finite random instance.
    fixed_points : Find the limit of the state evolution directly.

    Notes
    -----
    State evolution, equation (12) of the paper, alternates between the covariance transfer
    functions of the linear step and of the denoiser:

    .. math::

        V_t^\gamma = \gamma_t^\mathrm{SE}(V_t^\phi), \qquad
        V_{t+1}^\phi = \phi_t^\mathrm{SE}(V_t^\gamma).

    Each step is followed by the algorithm's damping, as in (62). The recursion assumes that A is
    right-unitarily invariant and that x has IID entries.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> scenario = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> prediction = ssm.predict(scenario, ssm.MAMP(), iterations=30)
    >>> print(f"{prediction.status}, {prediction.mse_db[-1]:.1f} dB")
    converged, -37.3 dB
    >>> prediction.cov_gamma.shape
    (30, 30)
    """
    check_run_arguments(scenario, algorithm, iterations)
    if reason := algorithm.why_unpredictable(scenario):
        raise ValueError(f"{reason}; use simulate to measure the MSE instead")
    return run_state_evolution(scenario, algorithm, iterations, on_iteration)


def run_state_evolution(
    scenario: Scenario,
    algorithm: Algorithm,
    iterations: int,
    on_iteration: Callable[[int], object] | None = None,
    rtol: float = 0.0,
) -> Trajectory:
    """Run `predict` without argument validation, and with early stopping if `rtol` is positive.

    It stops once the remaining iterations, extrapolated linearly from the last three, would change
    v^γ by less than the relative tolerance `rtol`.
    """
    mse, matvec_counts, v_p, v_gamma = [], [], [], []
    max_mse = DIVERGENCE_RATIO * scenario.prior.power
    for state in iterate(build_evolution_pipeline(algorithm, scenario, iterations), iterations):
        mse.append(state.mse)
        matvec_counts.append(state.matvec_count)
        v_p.append(state.p.variance if state.p else 0)
        if on_iteration:
            on_iteration(len(mse))
        if state.mse > max_mse:
            break
        v_gamma.append(state.r.variance)
        if rtol and len(window := v_gamma[-4:]) == 4:
            change_per_iteration = (max(window) - min(window)) / 3
            if change_per_iteration * max(iterations - len(mse), 3) < rtol * window[-1]:
                iterations = len(mse)
                break
    if not mse:
        raise ValueError(
            f"the first message of {algorithm.name} has zero gain, so it gives no estimate of x"
        )
    rounding_fraction = max(compute_rounding_fraction(state.r), compute_rounding_fraction(state.x))
    output_covariances = (lbanded.from_diagonal(v_p), state.z.undamped.gram) if state.z else None
    return build_trajectory(
        scenario,
        algorithm,
        iterations,
        mse,
        matvec_counts,
        _get_step_statistics(state.r),
        _get_step_statistics(state.x),
        output_covariances,
        measured=False,
        lost_digits=rounding_fraction > MAX_ROUNDING_FRACTION,
    )


def _get_step_statistics(damped: DampedOutput) -> StepStatistics:
    assert damped.covariance is not None
    return StepStatistics(damped.undamped.covariance, damped.weights, damped.covariance)


def check_run_arguments(scenario: Scenario, algorithm: Algorithm, iterations: int) -> None:
    """Validate the arguments common to `predict` and `simulate`."""
    validate_scenario(scenario)
    checks.check_instance("algorithm", algorithm, Algorithm, "MAMP()")
    checks.check_integer("iterations", iterations, 1, checks.MAX_ITERATIONS)
    denoisers.check_denoiser_field(algorithm.denoiser, scenario.prior.is_complex)
    if reason := algorithm.why_unsupported(scenario.output):
        raise ValueError(reason)
