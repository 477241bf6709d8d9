"""Parameter sweeps: the final MSE, cost and error rates of algorithms against one setting."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from operator import attrgetter
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from ssmamp_core import checks
from ssmamp_core.amp.algorithms import Algorithm
from ssmamp_core.arrays import Array
from ssmamp_core.model.scenario import Scenario
from ssmamp_core.status import Status
from ssmamp_core.study.ensemble import validate_seeds
from ssmamp_core.study.error_counter import ErrorCounter
from ssmamp_core.study.jobs import collect_result, create_progress_bar, map_jobs
from ssmamp_core.study.prediction import check_run_arguments, run_state_evolution
from ssmamp_core.study.replica import ReplicaPrediction, predict_replica
from ssmamp_core.study.results import Trajectory
from ssmamp_core.study.simulation import MatrixKind, check_simulation_arguments, simulate
from ssmamp_core.study.sweep_settings import Experiment, build_experiments
from ssmamp_core.study.symbols import get_constellation
from ssmamp_core.study.transfer import final_mse

MAX_VALUE_COUNT = 10_000
MAX_JOB_COUNT = 10**6

EARLY_STOPPING_RTOL = 1e-3
"""Relative tolerance on v^γ, equal to 0.004 dB, for stopping a state evolution early."""

EXACT_RECOVERY_NMSE = 1e-10
"""Ratio of the MSE to the signal power below which a run counts as converged."""

MIN_DRY_RUN_ITERATIONS = 200
"""Iteration count below which a sufficient-statistic algorithm's tables are too small to check."""

_BIT_ERRORS, _SYMBOL_ERRORS = range(2)
"""Indices into `_SimulationResult.error_counts`."""


class SweepMetrics(NamedTuple):
    """Arrays with a row for each algorithm and a column for each value. `Sweep` defines them."""

    mse: Array
    iterations: Array
    products: Array
    ber: Array
    ser: Array


class _Job(NamedTuple):
    """One simulation of the cell at `row` and `column`, or its prediction if `seed` is None."""

    row: int
    column: int
    experiment: Experiment
    seed: int | None


class _SimulationResult(NamedTuple):
    """One simulation's (MSE, iterations, matvecs), and its (errors, trials) in bits and symbols."""

    metrics: tuple[float, float, float]
    error_counts: tuple[tuple[int, int], ...]


@dataclass(eq=False)
class _LazyReplica:
    """The replica predictions of `scenarios`, computed once for all partial results."""

    scenarios: list[Scenario]

    @cached_property
    def prediction(self) -> ReplicaPrediction:
        return predict_replica(self.scenarios)


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """Metrics of K algorithms at V values of one setting, as returned by `sweep`.

    Attributes
    ----------
    setting : str
        Name of the swept field.
    values : tuple
        The V values of that field.
    algorithms : tuple of Algorithm
        The K algorithms.
    predicted : SweepMetrics
        Metrics from state evolution; see Notes. They are NaN for an algorithm that has none.
    job_count, completed_job_count : int
        Total and completed numbers of jobs. Each prediction and each simulation is one job.
    runs : ndarray of int, shape (K, V)
        Number of completed simulations for each entry of `measured`.
    message : str
        The cause if `sweep` was interrupted, and otherwise empty.

    Notes
    -----
    `predicted` and `measured` are named tuples of five arrays with shape (K, V):

    ``mse``
        MSE after the last iteration.
    ``iterations``, ``products``
        Numbers of iterations and of matrix-vector products until the MSE stays within 0.2 dB of
        the fixed point, or 100 dB below the signal power. They are infinite if the iteration limit
        comes first. For a converged simulation or custom denoiser, the final MSE replaces the
        fixed point.
    ``ber``, ``ser``
        Bit and symbol error rates for Gray-coded BPSK, QPSK and QAM, and NaN for other priors.
    """

    setting: str
    values: tuple[Any, ...]
    algorithms: tuple[Algorithm, ...]
    predicted: SweepMetrics
    job_count: int
    completed_job_count: int
    runs: Array
    # One list per cell, shared with later partial results. Only the first `runs` entries are valid.
    _simulations: list[list[_SimulationResult]]
    _replica: _LazyReplica
    message: str = ""

    def __repr__(self) -> str:
        names = ", ".join(algorithm.name for algorithm in self.algorithms)
        state = "" if self.is_complete else ", not finished"
        return f"<Sweep of {self.setting} over {len(self.values)} values{state}: {names}>"

    @property
    def is_complete(self) -> bool:
        """Whether every job has finished."""
        return self.completed_job_count == self.job_count

    @property
    def mutual_information(self) -> Array:
        """Replica prediction of the mutual information in bits per entry of x, with shape (V,).

        It does not depend on the algorithm, and is NaN with a non-linear output channel.
        """
        return self._replica.prediction.mutual_information

    @property
    def replica_mmse(self) -> Array:
        """Replica prediction of the MMSE, with shape (V,). NaN with a non-linear output channel."""
        return self._replica.prediction.replica_mmse

    @cached_property
    def measured(self) -> SweepMetrics:
        """Simulated metrics: medians over the seeds, but mean error rates. NaN without seeds."""
        return SweepMetrics(*np.moveaxis(self._map_cells(_aggregate_metrics), -1, 0))

    @property
    def ber_interval(self) -> Array:
        """95 % confidence intervals of the measured BER, with shape (K, V, 2).

        Where no error was observed, report the upper limit.
        """
        return self._map_cells(lambda cell: _count_errors(cell, _BIT_ERRORS).confidence_interval)

    @property
    def ser_interval(self) -> Array:
        """95 % confidence intervals of the measured SER, with shape (K, V, 2)."""
        return self._map_cells(lambda cell: _count_errors(cell, _SYMBOL_ERRORS).confidence_interval)

    def _map_cells(self, function: Callable[[list[_SimulationResult]], Any]) -> Array:
        """Apply `function` to the simulations of each cell. Its results form the last axis."""
        cells = zip(self._simulations, self.runs.flat, strict=True)
        results = [function(simulations[:run_count]) for simulations, run_count in cells]
        return np.reshape(results, (*self.runs.shape, -1))


def _aggregate_metrics(simulations: list[_SimulationResult]) -> list[float]:
    """Return one cell's entries of `Sweep.measured`."""
    if not simulations:
        return [np.nan] * len(SweepMetrics._fields)
    medians = map(median, zip(*(simulation.metrics for simulation in simulations), strict=True))
    rates = (_count_errors(simulations, kind).rate for kind in (_BIT_ERRORS, _SYMBOL_ERRORS))
    return [*medians, *rates]


def _count_errors(simulations: list[_SimulationResult], error_kind: int) -> ErrorCounter:
    """Accumulate the errors of `error_kind`, treating each of `simulations` as one frame."""
    counter = ErrorCounter()
    for simulation in simulations:
        if simulation.error_counts:
            counter = counter.with_frame(*simulation.error_counts[error_kind])
    return counter


def sweep(
    scenario: Scenario,
    algorithms: Algorithm | Iterable[Algorithm],
    setting: str,
    values: Iterable[Any],
    *,
    iterations: int = 70,
    seeds: int | Iterable[int] = 0,
    n: int = 16384,
    matrix: MatrixKind = "fast",
    executor: Executor | None = None,
    progress: bool = True,
) -> Sweep:
    r"""Predict, and optionally simulate, each algorithm at each value of one setting.

    Every combination is validated, memory limits included, before the first job starts. After
    Ctrl-C or the death of a worker, it warns and returns the finished jobs, with ``is_complete``
    False.

    Parameters
    ----------
    scenario : Scenario
        The base measurement model, which supplies all other settings.
    algorithms : Algorithm or iterable of Algorithm
        The algorithms to compare. One without the field `setting` is used unchanged.
    setting : str
        Name of a field of the scenario, of an algorithm or of one of their components, such as
        ``"snr_db"``, ``"kappa"``, ``"prior"`` or ``"length"``; or ``"iterations"`` or ``"n"``. If
        two fields have the same name, the scenario's takes precedence, and a dotted path such as
        ``"denoiser.sparsity"`` selects the other. ``"bits"`` sets the output channel to a uniform
        quantiser with the optimal step.
    values : iterable
        The values of that field, at most 10,000.
    iterations : int, default 70
        Number of iterations T.
    seeds : int or iterable of int, default 0
        Distinct seeds to simulate at each value, or a count S for the seeds 0 to S - 1. The
        default runs no simulation.
    n : int, default 16384
        Signal length N of the simulations.
    matrix : {"fast", "haar", "iid"}, default "fast"
        The random matrix ensemble of the simulations; see `draw`.
    executor : concurrent.futures.Executor, optional
        Runs the jobs in parallel. The result does not depend on it.
    progress : bool, default True
        Whether to show a progress bar.

    Returns
    -------
    Sweep
        The predicted and measured metrics, with a row per algorithm and a column per value.

    See Also
    --------
    iter_sweep : Yield the partial result after each job.

    Notes
    -----
    A state evolution stops early once the remaining iterations, extrapolated linearly, would
    change :math:`v^\gamma` by less than 0.004 dB. A sweep is limited to a million jobs.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> scenario = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> result = ssm.sweep(scenario, [ssm.OAMP(), ssm.MAMP()], "kappa", [1, 10], progress=False)
    >>> ssm.to_db(result.predicted.mse).round(1)
    array([[-38.8, -37.3],
           [-38.8, -37.3]])
    >>> result.predicted.iterations
    array([[ 7.,  9.],
           [ 7., 16.]])
    """
    partial_results = iter_sweep(
        scenario,
        algorithms,
        setting,
        values,
        iterations=iterations,
        seeds=seeds,
        n=n,
        matrix=matrix,
        executor=executor,
    )
    empty_result = next(partial_results)
    bar = create_progress_bar(empty_result.job_count, setting, "run", progress)
    return collect_result(partial_results, empty_result, attrgetter("completed_job_count"), bar)


def iter_sweep(
    scenario: Scenario,
    algorithms: Algorithm | Iterable[Algorithm],
    setting: str,
    values: Iterable[Any],
    *,
    iterations: int = 70,
    seeds: int | Iterable[int] = 0,
    n: int = 16384,
    matrix: MatrixKind = "fast",
    executor: Executor | None = None,
    on_iteration: Callable[[int], object] | None = None,
) -> Generator[Sweep, None, None]:
    """Run `sweep` incrementally, yielding the partial result after each job.

    The predictions come first, followed by one pass per seed. Each pass visits the values in
    coarse-to-fine order. Closing the generator cancels the jobs that have not started.

    Parameters
    ----------
    scenario, algorithms, setting, values, iterations, seeds, n, matrix, executor
        See `sweep`.
    on_iteration : callable, optional
        Callback passed to every prediction and simulation. An exception raised by it cancels the
        sweep in the middle of a job.

    Yields
    ------
    Sweep
        The jobs completed so far, starting with none. Pending metrics are NaN.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> scenario = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> results = ssm.iter_sweep(scenario, ssm.OAMP(), "snr_db", [10, 20])
    >>> [result.is_complete for result in results]
    [False, False, True]
    """
    algorithms = tuple(algorithms) if isinstance(algorithms, Iterable) else (algorithms,)
    checks.check_integer("the number of algorithms", len(algorithms), 1, MAX_VALUE_COUNT)
    for algorithm in algorithms:
        check_run_arguments(scenario, algorithm, iterations)
    checks.check_instance("values", values, Iterable, "[10, 20, 30]")
    values = tuple(
        value.item() if isinstance(value, np.generic) else value
        for value in islice(values, MAX_JOB_COUNT)
    )
    checks.check_integer("the number of values", len(values), 1, MAX_VALUE_COUNT)
    seed_list = [] if isinstance(seeds, int) and not seeds else validate_seeds(seeds)
    job_count = len(algorithms) * len(values) * (1 + len(seed_list))
    checks.check_integer("the number of runs", job_count, 1, MAX_JOB_COUNT)
    bases = [Experiment(scenario, algorithm, iterations, n) for algorithm in algorithms]
    experiments = build_experiments(bases, setting, values)
    for row in experiments:
        for value, experiment in zip(values, row, strict=True):
            try:
                _check_experiment(experiment, matrix, is_simulated=bool(seed_list))
            except ValueError as error:
                raise ValueError(f"at {setting}={value!r:.60}: {error}") from error

    shape = len(algorithms), len(values)
    empty_result = Sweep(
        setting,
        values,
        algorithms,
        predicted=SweepMetrics(*np.full((len(SweepMetrics._fields), *shape), np.nan)),
        job_count=job_count,
        completed_job_count=0,
        runs=np.zeros(shape, dtype=int),
        _simulations=[[] for _ in np.ndindex(shape)],
        _replica=_LazyReplica([experiment.scenario for experiment in experiments[0]]),
    )
    # Sorting by the lowest set bit gives the coarse-to-fine order 0, 16, 8, 24, 4, 12, ….
    columns = sorted(range(len(values)), key=lambda column: -(column & -column or MAX_JOB_COUNT))
    jobs = (
        _Job(row, column, experiments[row][column], seed)
        for seed in [None, *seed_list]
        for column in columns
        for row in range(len(algorithms))
    )
    job_results = map_jobs(partial(_run_job, matrix, on_iteration), jobs, executor)
    return _iter_partial_results(empty_result, job_results)


def _check_experiment(experiment: Experiment, matrix: MatrixKind, is_simulated: bool) -> None:
    """Raise the argument and memory errors that the jobs of `experiment` would raise."""
    scenario, algorithm, n = experiment.scenario, experiment.algorithm, experiment.n
    iterations = experiment.iterations
    check_run_arguments(scenario, algorithm, iterations)
    if is_simulated:
        keep_vectors = bool(get_constellation(scenario.prior))
        check_simulation_arguments(scenario, algorithm, n, iterations, 0, matrix, keep_vectors)
    if algorithm.is_sufficient and iterations < MIN_DRY_RUN_ITERATIONS:
        return
    # The size of a step's tables depends on its quadrature, so the first iteration checks it.
    with suppress(_DryRunFinished):
        if algorithm.has_state_evolution(scenario):
            run_state_evolution(scenario, algorithm, iterations, _finish_dry_run)
        elif is_simulated:
            simulate(scenario, algorithm, n, iterations, on_iteration=_finish_dry_run)


class _DryRunFinished(Exception):
    """Cancels a computation that was started only to validate it."""


def _finish_dry_run(iteration: int) -> None:
    raise _DryRunFinished


def _iter_partial_results(
    result: Sweep, job_results: Generator[tuple[_Job, Any], None, None]
) -> Generator[Sweep, None, None]:
    """Yield `result`, then a copy after each of `job_results`."""
    yield result
    with closing(job_results):
        for job_index, ((row, column, _, _), job_result) in enumerate(job_results):
            if isinstance(job_result, _SimulationResult):
                result._simulations[row * len(result.values) + column].append(job_result)
                run_counts = result.runs.copy()
                run_counts[row, column] += 1
                result = replace(result, runs=run_counts, completed_job_count=job_index + 1)
            else:
                metrics = np.array(result.predicted)
                metrics[:, row, column] = job_result
                result = replace(
                    result, predicted=SweepMetrics(*metrics), completed_job_count=job_index + 1
                )
            yield result


def _run_job(
    matrix: MatrixKind,
    on_iteration: Callable[[int], object] | None,
    job: _Job,
) -> tuple[float, ...] | _SimulationResult:
    """Simulate the experiment of `job`, or predict its `SweepMetrics` if its seed is None."""
    experiment, seed = job.experiment, job.seed
    scenario, algorithm = experiment.scenario, experiment.algorithm
    symbols = get_constellation(scenario.prior)
    if seed is None:
        if not algorithm.has_state_evolution(scenario):
            return (np.nan,) * len(SweepMetrics._fields)
        run = run_state_evolution(
            scenario, algorithm, experiment.iterations, on_iteration, EARLY_STOPPING_RTOL
        )
        rates = symbols.compute_error_rates(run.cov_gamma[-1, -1]) if symbols else (np.nan, np.nan)
        return *_compute_convergence_metrics(experiment, run), *rates
    options: Any = {"matrix": matrix, "keep_vectors": bool(symbols), "on_iteration": on_iteration}
    run = simulate(scenario, algorithm, experiment.n, experiment.iterations, seed, **options)
    error_counts: tuple[tuple[int, int], ...] = ()
    if symbols and run.signal is not None and run.observations is not None:
        bit_errors, symbol_errors = symbols.count_errors(run.signal, run.observations[-1])
        error_counts = (
            (bit_errors, experiment.n * symbols.bits_per_symbol),
            (symbol_errors, experiment.n),
        )
    return _SimulationResult(_compute_convergence_metrics(experiment, run), error_counts)


def _compute_convergence_metrics(
    experiment: Experiment, run: Trajectory
) -> tuple[float, float, float]:
    """Return the final MSE of `run`, and its numbers of iterations and matvecs to convergence."""
    has_fixed_point, target_mse = experiment.algorithm.denoiser is None, 0.0
    has_converged = run.status is Status.converged or (
        run.status is Status.max_iterations and run.mse.size < experiment.iterations
    )
    if has_converged and (run.measured or not has_fixed_point):
        target_mse = run.mse[-1]
    elif has_fixed_point:
        target_mse = final_mse([experiment.scenario])[0]
    exact_recovery_mse = EXACT_RECOVERY_NMSE * experiment.scenario.prior.power
    iteration = run.iterations_to(max(target_mse, exact_recovery_mse))
    cost = (iteration, run.products[iteration - 1]) if iteration else (np.inf, np.inf)
    return float(run.mse[-1]), float(cost[0]), float(cost[1])
