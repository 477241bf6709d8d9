"""Monte Carlo simulation over many seeds."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from ssmamp_core import checks
from ssmamp_core.amp.algorithms import Algorithm
from ssmamp_core.arrays import Array
from ssmamp_core.model.scenario import Scenario
from ssmamp_core.study.failure import FailureCriterion, build_failure_criterion
from ssmamp_core.study.jobs import collect_result, create_progress_bar, map_jobs
from ssmamp_core.study.results import Trajectory
from ssmamp_core.study.simulation import MatrixKind, check_simulation_arguments, simulate

MAX_SEED_COUNT = 100_000


@dataclass(frozen=True, eq=False)
class Ensemble:
    """MSE curves of S independent runs of T iterations, as returned by `monte_carlo`.

    Failed runs are included in every statistic.

    Attributes
    ----------
    mse : ndarray of shape (S, T)
        MSE of each run after each iteration. The rows are in the order of `seeds`.
    failed : ndarray of bool, shape (S,)
        Whether each run diverged, or ended above OAMP with the same denoiser: by more than 3 dB on
        the same instance, or by more than 10 dB in state evolution. For AMP, CAMP and UTAMP with
        a custom denoiser and no damping, both levels are raised to their higher fixed point. A run
        that a symmetric output channel keeps at the prior's MSE has failed too.
    is_complete : bool
        Whether every requested seed has finished.
    message : str
        The cause if `monte_carlo` was interrupted, and otherwise empty.
    """

    _seeds: ArrayLike
    mse: Array
    failed: Array
    is_complete: bool = True
    message: str = ""

    @cached_property
    def seeds(self) -> tuple[int, ...]:
        """Seed of each run."""
        return tuple(np.asarray(self._seeds).tolist())

    @property
    def failures(self) -> int:
        """Number of failed runs."""
        return int(self.failed.sum())

    @property
    def mean(self) -> Array:
        """Mean MSE over the runs, with shape (T,)."""
        return np.asarray(self.mse.mean(axis=0))

    @property
    def median(self) -> Array:
        """Median MSE over the runs, with shape (T,)."""
        return self.quantile(0.5)

    def quantile(self, q: float | Sequence[float]) -> Array:
        """Compute quantiles of the MSE over the runs, at each iteration.

        Parameters
        ----------
        q : float or sequence of float
            Probabilities, from 0 to 1.

        Returns
        -------
        ndarray
            The quantiles, with shape (T,) for a scalar `q` and (len(q), T) for a sequence.
        """
        return np.asarray(np.quantile(self.mse, q, axis=0))


def monte_carlo(
    scenario: Scenario,
    algorithm: Algorithm,
    seeds: int | Iterable[int] = 20,
    *,
    n: int = 16384,
    iterations: int = 70,
    matrix: MatrixKind = "fast",
    executor: Executor | None = None,
    progress: bool = True,
) -> Ensemble:
    """Simulate an algorithm on many independent instances.

    Each instance is also solved by OAMP with the same denoiser, as the baseline for
    `Ensemble.failed`. After Ctrl-C or the death of a worker, it warns and returns the finished
    seeds, with ``is_complete`` False. If there are none, the exception propagates.

    Parameters
    ----------
    scenario : Scenario
        The measurement model from which the instances are drawn.
    algorithm : Algorithm
        The algorithm to run, such as ``MAMP()``.
    seeds : int or iterable of int, default 20
        Distinct seeds, or a count S for the seeds 0 to S - 1. At most 100,000.
    n : int, default 16384
        Signal length N.
    iterations : int, default 70
        Number of iterations T.
    matrix : {"fast", "haar", "iid"}, default "fast"
        The random matrix ensemble; see `draw`.
    executor : concurrent.futures.Executor, optional
        Runs the seeds in parallel. The result does not depend on it. A process pool requires a
        picklable `algorithm`.
    progress : bool, default True
        Whether to show a progress bar.

    Returns
    -------
    Ensemble
        The MSE curve of each run, and which runs failed.

    See Also
    --------
    simulate : Run a single instance.
    iter_monte_carlo : Yield the partial result after each seed.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> scenario = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> ensemble = ssm.monte_carlo(scenario, ssm.MAMP(), 4, n=1024, iterations=30, progress=False)
    >>> ensemble.mse.shape, ensemble.failures
    ((4, 30), 0)
    >>> ensemble.quantile([0.1, 0.9]).shape
    (2, 30)
    """
    seed_list = validate_seeds(seeds)
    partial_results = iter_monte_carlo(
        scenario, algorithm, seed_list, n=n, iterations=iterations, matrix=matrix, executor=executor
    )
    bar = create_progress_bar(len(seed_list), algorithm.name, "seed", progress)
    return collect_result(partial_results, None, lambda ensemble: len(ensemble.mse), bar)


def iter_monte_carlo(
    scenario: Scenario,
    algorithm: Algorithm,
    seeds: int | Iterable[int] = 20,
    *,
    n: int = 16384,
    iterations: int = 70,
    matrix: MatrixKind = "fast",
    executor: Executor | None = None,
    on_iteration: Callable[[int], object] | None = None,
) -> Generator[Ensemble, None, None]:
    """Run `monte_carlo` incrementally, yielding the partial result after each seed.

    Closing the generator cancels the runs that have not started.

    Parameters
    ----------
    scenario, algorithm, seeds, n, iterations, matrix, executor
        See `monte_carlo`.
    on_iteration : callable, optional
        Callback passed to every `simulate` call, in the thread or process that runs it. An
        exception raised by it cancels the computation in the middle of a run.

    Yields
    ------
    Ensemble
        The runs completed so far, in the order of `seeds`.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> scenario = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> ensembles = ssm.iter_monte_carlo(scenario, ssm.OAMP(), [7, 3], n=256, iterations=10)
    >>> [ensemble.seeds for ensemble in ensembles]
    [(7,), (7, 3)]
    """
    seed_list = validate_seeds(seeds)
    check_simulation_arguments(scenario, algorithm, n, iterations, seed_list[0], matrix)
    run_simulation = partial(
        simulate, scenario, n=n, iterations=iterations, matrix=matrix, on_iteration=on_iteration
    )
    criterion = build_failure_criterion(scenario, algorithm, iterations)
    runs = map_jobs(partial(_run_seed, run_simulation, algorithm, criterion), seed_list, executor)
    return _iter_partial_results(len(seed_list), iterations, runs)


def _iter_partial_results(
    seed_count: int, iterations: int, runs: Generator[tuple[int, tuple[Array, bool]], None, None]
) -> Generator[Ensemble, None, None]:
    """Yield an ensemble after each of `runs`. All are views of one buffer, so none is copied."""
    seeds, failed = np.empty(seed_count, dtype=np.int64), np.empty(seed_count, dtype=bool)
    mse = np.empty((seed_count, iterations))
    with closing(runs):
        for index, (seed, (mse_curve, has_failed)) in enumerate(runs):
            seeds[index], mse[index], failed[index] = seed, mse_curve, has_failed
            end = index + 1
            yield Ensemble(seeds[:end], mse[:end], failed[:end], is_complete=end == seed_count)


def validate_seeds(seeds: int | Iterable[int]) -> list[int]:
    """Return `seeds` as a list of distinct, valid seeds. A count S gives 0 to S - 1."""
    if not isinstance(seeds, Iterable):
        checks.check_integer("seeds", seeds, 1, MAX_SEED_COUNT)
        return list(range(seeds))
    seed_list = list(islice(seeds, MAX_SEED_COUNT + 1))
    checks.check_integer("the number of seeds", len(seed_list), 1, MAX_SEED_COUNT)
    for seed in seed_list:
        checks.check_integer("seed", seed, 0, checks.MAX_SEED)
    [(seed, occurrence_count)] = Counter(seed_list).most_common(1)
    if occurrence_count > 1:
        raise ValueError(f"seeds must be distinct, but seed {seed} occurs {occurrence_count} times")
    return seed_list


def _run_seed(
    run_simulation: Callable[..., Trajectory],
    algorithm: Algorithm,
    criterion: FailureCriterion,
    seed: int,
) -> tuple[Array, bool]:
    """Return the MSE curve of `algorithm` for `seed`, and whether the run failed."""
    run = baseline_run = run_simulation(algorithm, seed=seed)
    if algorithm != criterion.baseline:
        baseline_run = run_simulation(criterion.baseline, seed=seed)
    return run.mse, criterion.has_failed(run, baseline_run)
