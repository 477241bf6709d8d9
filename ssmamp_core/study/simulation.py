"""Simulation on random instances, with the errors measured against the true signal."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import sqrt
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from ssmamp_core import checks
from ssmamp_core.amp.algorithms import Algorithm
from ssmamp_core.amp.compose import build_run_pipeline
from ssmamp_core.amp.damping import damped_covariance
from ssmamp_core.amp.loop import iterate
from ssmamp_core.amp.state import DampedOutput, VectorBuffer
from ssmamp_core.arrays import MSE_FLOOR, Array, as_real, mean_square, sample_gaussian
from ssmamp_core.model.operators import FastTransform, Measurements, Operator, RotatedOperator
from ssmamp_core.model.scenario import Scenario
from ssmamp_core.model.spectra import MarchenkoPastur
from ssmamp_core.routines import matmul
from ssmamp_core.study.custom_instance import check_signal, normalise_matrix, resolve_size
from ssmamp_core.study.prediction import check_run_arguments
from ssmamp_core.study.results import DIVERGENCE_RATIO, StepStatistics, Trajectory, build_trajectory

MatrixKind = Literal["fast", "haar", "iid"]

SCRATCH_VECTOR_COUNT = 28
"""Approximate number of temporary vectors of length N, and of length M, in a simulation."""


@dataclass(frozen=True, eq=False)
class Instance:
    """One random realisation of A, x and y, as returned by `draw`.

    Attributes
    ----------
    operator : Operator
        The measurement matrix A. It has a ``shape`` of (M, N), and the methods ``forward(x)`` and
        ``adjoint(u)`` for matrix-vector products.
    x : ndarray of shape (N,)
        The true signal.
    y : ndarray of shape (M,)
        The noisy measurements.
    """

    operator: Operator
    x: Array
    y: Array


def draw(scenario: Scenario, n: int, seed: int = 0, matrix: MatrixKind = "fast") -> Instance:
    r"""Draw the random instance that `simulate` uses for the same arguments.

    Parameters
    ----------
    scenario : Scenario
        The measurement model: spectrum, measurement ratio, SNR, prior and output channel.
    n : int
        Signal length N, at least 8. The number of measurements M is ``scenario.delta * n``,
        rounded, and at least 1.
    seed : int, default 0
        Random seed. It gives the same signal and noise for every `matrix`.
    matrix : {"fast", "haar", "iid"}, default "fast"
        The random matrix ensemble.

        - ``"fast"``: the matrix-free transform of the paper's section VIII.
        - ``"haar"``: a dense matrix with the same singular values and Haar-distributed right
          singular vectors.
        - ``"iid"``: a dense matrix with IID Gaussian entries. It requires the spectrum
          ``MarchenkoPastur()``.

    Returns
    -------
    Instance
        The operator A, the signal x and the measurements y.

    Raises
    ------
    ValueError
        If the instance would need more than 8 GiB of memory.

    Notes
    -----
    The model is :math:`y = Ax + n`, with white Gaussian noise n. The fast transform is
    :math:`A = \Sigma \Pi F D`, where :math:`\Sigma` contains the singular values, :math:`\Pi` is a
    random permutation, F is the DCT for a real signal or the DFT for a complex one, and D is a
    diagonal matrix of random signs or phases.

    With a non-linear output channel, a ``"fast"`` or ``"haar"`` matrix is also multiplied from the
    left by a random rotation, so that the entries of Ax are asymptotically Gaussian.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> scenario = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> instance = ssm.draw(scenario, n=1024, seed=1)
    >>> instance.operator.shape
    (512, 1024)
    >>> noise = instance.y - instance.operator.forward(instance.x)
    >>> print(f"{noise.var():.3f}")
    0.001
    """
    return _draw_instance(
        scenario, _validate_instance_shape(scenario, n, seed, matrix), seed, matrix
    )


def _draw_instance(
    scenario: Scenario,
    shape: tuple[int, int],
    seed: int,
    matrix: MatrixKind | Operator,
    signal: Array | None = None,
) -> Instance:
    """Draw the noise, A unless `matrix` is an operator, and x unless `signal` is given."""
    signal_rng, noise_rng, matrix_rng, rotation_rng = np.random.default_rng(seed).spawn(4)
    is_complex = scenario.prior.is_complex
    if isinstance(matrix, Operator):
        operator = matrix
    else:
        singular_values = scenario.spectrum.singular_values(*shape)
        if matrix == "fast":
            operator = FastTransform(singular_values, shape, is_complex, matrix_rng)
        else:
            operator = _draw_dense_operator(matrix, singular_values, shape, is_complex, matrix_rng)
        if scenario.output and matrix != "iid":
            operator = RotatedOperator(operator, is_complex, rotation_rng)
    x = scenario.prior.sample(shape[1], signal_rng) if signal is None else signal
    noise = sqrt(scenario.noise_variance) * sample_gaussian(shape[0], is_complex, noise_rng)
    if scenario.output is None:
        return Instance(operator, x, operator.forward(x) + noise)
    return Instance(operator, x, scenario.output.measure_real_and_imag(operator.forward(x), noise))


def _draw_dense_operator(
    matrix: str,
    singular_values: Array,
    shape: tuple[int, int],
    is_complex: bool,
    rng: np.random.Generator,
) -> Operator:
    """Draw an "iid" or a "haar" matrix. Unlike the fast transform, these require SciPy."""
    import scipy.linalg

    from ssmamp_core.model.dense import Dense

    if matrix == "iid":
        return Dense(sample_gaussian(shape, is_complex, rng) / sqrt(shape[0]))
    columns = sample_gaussian((shape[1], singular_values.size), is_complex, rng)
    q_factor, r_factor = scipy.linalg.qr(columns, mode="economic")
    rows = (q_factor * np.sign(r_factor.diagonal()) * singular_values).T
    return Dense(np.pad(rows, ((0, shape[0] - singular_values.size), (0, 0))))


def simulate(
    scenario: Scenario,
    algorithm: Algorithm,
    n: int | None = None,
    iterations: int = 70,
    seed: int = 0,
    *,
    matrix: MatrixKind | Any = "fast",
    signal: ArrayLike | None = None,
    keep_vectors: bool = False,
    on_iteration: Callable[[int], object] | None = None,
) -> Trajectory:
    r"""Run an algorithm on one instance, and measure its errors against the true signal.

    Parameters
    ----------
    scenario : Scenario
        The measurement model from which the instance is drawn.
    algorithm : Algorithm
        The algorithm to run, such as ``MAMP()``.
    n : int, optional
        Signal length N, at least 8. The default is that of a custom `matrix` or `signal`, and
        otherwise 16384.
    iterations : int, default 70
        Number of iterations T, at most 1000. All are run unless the iteration diverges.
    seed : int, default 0
        Random seed. It gives the same instance for every `algorithm`.
    matrix : {"fast", "haar", "iid"}, array_like, sparse matrix or LinearOperator, default "fast"
        A random matrix ensemble (see `draw`), or a custom A at any scale. A custom A is
        normalised to tr(AᴴA)/N = 1, and replaces the scenario's spectrum and ``delta``. With a
        real prior, each complex row counts as two real measurements.
    signal : array_like of shape (N,), optional
        The true x, in the units of the scenario's prior. By default it is drawn from that prior.
        The prior still defines the default denoiser and, with ``snr_db``, the noise variance.
    keep_vectors : bool, default False
        Whether to store ``signal``, ``observations`` and ``estimates`` in the result.
    on_iteration : callable, optional
        Callback that receives the number of completed iterations. An exception raised by it
        cancels the run.

    Returns
    -------
    Trajectory
        The empirical MSE and covariances and the damping weights, with ``measured=True``.

    Raises
    ------
    ValueError
        If `algorithm` does not support the scenario's output channel, `n`, `matrix` and `signal`
        disagree on N, or the run would need more than 8 GiB of memory.

    See Also
    --------
    predict : Compute the large-system limit of the same quantities.
    monte_carlo : Simulate many seeds.
    draw : Get the instance itself.

    Notes
    -----
    The iteration is equation (62) of the paper. It damps the outputs :math:`\tilde r_i` of the
    linear step and :math:`\tilde x_i` of the orthogonal denoiser:

    .. math::

        r_t = \tilde R_t \zeta_t^\gamma, \qquad x_{t+1} = \tilde X_{t+1} \zeta_{t+1}^\phi.

    The algorithm receives A, y and the model's parameters. The true x is used only to measure the
    MSE and the covariances (7).

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> scenario = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> run = ssm.simulate(scenario, ssm.MAMP(), n=8192, iterations=30, keep_vectors=True)
    >>> run.estimates.shape
    (30, 8192)

    The final MSE is within 1 dB of the state evolution's:

    >>> prediction = ssm.predict(scenario, ssm.MAMP(), iterations=30)
    >>> print(abs(run.mse_db[-1] - prediction.mse_db[-1]) < 1)
    True

    A custom matrix and signal:

    >>> import numpy as np
    >>> A = np.random.default_rng(0).normal(size=(200, 400))
    >>> x = np.where(np.arange(400) % 10, 0, 3.0)
    >>> print(ssm.simulate(scenario, ssm.MAMP(), iterations=30, matrix=A, signal=x).status)
    converged
    """
    check_run_arguments(scenario, algorithm, iterations)
    custom_x = None if signal is None else check_signal(signal, scenario.prior)
    operator = None
    if not isinstance(matrix, str):
        scenario, operator = normalise_matrix(scenario, matrix)
    n = resolve_size(n, operator, custom_x)
    kind: Any = "fast" if operator else matrix  # A custom matrix needs no further memory.
    shape = check_simulation_arguments(scenario, algorithm, n, iterations, seed, kind, keep_vectors)
    instance = _draw_instance(scenario, shape, seed, operator or kind, custom_x)
    x, prior, data = instance.x, scenario.prior, Measurements(instance.operator, instance.y)
    pipeline = build_run_pipeline(
        algorithm, data, prior, scenario.noise_variance, iterations, scenario.output
    )
    r_errors, estimates, p_vectors = (
        VectorBuffer(iterations),
        VectorBuffer(iterations),
        VectorBuffer(iterations),
    )
    mse: list[float] = []
    matvec_counts: list[int] = []
    for state in iterate(pipeline, iterations):
        assert state.estimate is not None
        if not np.isfinite(estimate_mse := mean_square(state.estimate - x)):
            break
        final_state = state
        mse.append(max(estimate_mse, MSE_FLOOR))
        matvec_counts.append(state.matvec_count)
        r_mse = mean_square(r_errors.append(state.r.vector - x)[-1])
        if state.p and state.p.vector is not None:
            p_vectors.append(state.p.vector)
        if keep_vectors:
            estimates.append(state.estimate)
        if on_iteration:
            on_iteration(len(mse))
        # r_t can diverge while a bounded denoiser keeps the MSE small.
        if max(estimate_mse, r_mse / DIVERGENCE_RATIO**2) > DIVERGENCE_RATIO * prior.power:
            break
    if not mse:
        raise ValueError(
            f"the first estimate of {algorithm.name} contains NaN or infinity: check the denoiser"
        )
    undamped = cov_gamma = _compute_covariance(r_errors.rows)
    if algorithm.get_damping_length("mle") != 1:
        undamped = _compute_undamped_covariance(final_state.r, x)
    gamma = StepStatistics(undamped, final_state.r.weights, cov_gamma)
    undamped, weights = _compute_undamped_covariance(final_state.x, x), final_state.x.weights
    phi = StepStatistics(undamped, weights, damped_covariance(undamped, weights))
    output_covariances = None
    if final_state.z:
        z = instance.operator.forward(x)
        cov_p = _compute_covariance(p_vectors.rows - z)
        output_covariances = cov_p, _compute_undamped_covariance(final_state.z, z)
    run = build_trajectory(
        scenario,
        algorithm,
        iterations,
        mse,
        matvec_counts,
        gamma,
        phi,
        output_covariances,
        measured=True,
    )
    relative_powers = np.abs(x) ** 2 / (mean_square(x) or 1)
    run = replace(run, n=x.size, signal_kurtosis=mean_square(relative_powers))
    if not keep_vectors:
        return run
    row_indices = np.minimum(np.arange(iterations), len(mse) - 1)
    observations = r_errors.rows[row_indices] + x
    return replace(run, signal=x, observations=observations, estimates=estimates.rows[row_indices])


def _compute_undamped_covariance(damped: DampedOutput, ground_truth: Array) -> Array:
    """Return the error covariance of the undamped outputs in `damped`, overwriting them."""
    errors = damped.undamped.vectors
    assert errors is not None
    errors -= ground_truth  # The run has finished, so its buffer can be reused.
    return _compute_covariance(errors)


def _compute_covariance(errors: Array) -> Array:
    """Return the real part of the empirical covariance (7) of the rows of `errors`."""
    rows = as_real(errors)
    return np.asarray(matmul(rows, rows.T) / errors.shape[1] + MSE_FLOOR)


def check_simulation_arguments(
    scenario: Scenario,
    algorithm: Algorithm,
    n: int,
    iterations: int,
    seed: int,
    matrix: MatrixKind,
    keep_vectors: bool = False,
) -> tuple[int, int]:
    """Validate the arguments of `simulate` and its estimated memory use. Return the shape of A."""
    check_run_arguments(scenario, algorithm, iterations)
    m, n = _validate_instance_shape(scenario, n, seed, matrix)
    # Each iteration stores x̃_t, its residual and the error of r_t, and optionally more vectors.
    buffer_count = 2 + (algorithm.get_damping_length("mle") != 1) + 4 * keep_vectors
    entry_count = iterations * (buffer_count * n + m) + SCRATCH_VECTOR_COUNT * (n + m)
    if scenario.output:  # The output stage stores A x̃_t, z̃_t, p_t and each message's estimate of z.
        entry_count += iterations * (n + 4 * m) + 2 * SCRATCH_VECTOR_COUNT * m
    byte_count = entry_count * (16 if scenario.prior.is_complex else 8)
    checks.check_memory(
        f"n = {n} with {iterations} iterations", byte_count, "reduce n or iterations"
    )
    return m, n


def _validate_instance_shape(
    scenario: Scenario, n: int, seed: int, matrix: MatrixKind
) -> tuple[int, int]:
    """Validate the arguments of `draw`, and return the shape (M, N) of A."""
    checks.check_integer("n", n, 8, 2**26)
    checks.check_integer("seed", seed, 0, checks.MAX_SEED)
    checks.check_choice("matrix", matrix, get_args(MatrixKind))
    if matrix == "iid" and not isinstance(scenario.spectrum, MarchenkoPastur):
        raise ValueError(
            "matrix='iid' needs the spectrum MarchenkoPastur(), "
            f"not {type(scenario.spectrum).__name__}; use matrix='haar' for other spectra"
        )
    m = max(round(scenario.delta * n), 1)
    item_size = 16 if scenario.prior.is_complex else 8
    checks.check_memory(f"n = {n} with M = {m}", 8 * (m + n) * item_size, "reduce n or delta")
    if matrix != "fast":
        byte_count = 4 * m * n * item_size
        checks.check_memory(
            f"a dense {m} × {n} matrix", byte_count, "reduce n or use matrix='fast'"
        )
    return m, int(n)
