"""The search over supports: local search from several starts, then a chain from each optimum."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ssmamp_core.arrays import Array
from ssmamp_core.solver.fista import build_soft_threshold, iter_fista_path
from ssmamp_core.solver.methods.interface import (
    Callback,
    HistoryRecorder,
    MethodResult,
    Options,
    require,
    require_linear_prior_model,
)
from ssmamp_core.solver.methods.support.gibbs import Chain, GibbsSampler
from ssmamp_core.solver.methods.support.local_search import LocalOptimum, LocalSearch
from ssmamp_core.solver.posterior import Posterior, mix_posteriors
from ssmamp_core.solver.problem import Problem
from ssmamp_core.solver.thresholds import Z_THRESHOLD

MAX_SUPPORT_SIZE, MAX_TABLE_ENTRIES = 400, 2**23
"""The limits on k and on k·N. A sweep takes k²N operations, so they keep it under a second."""
MAX_SUPPORT_ROW_RATIO = 0.8
"""In an underdetermined system, a support larger than this fraction of M fits any y."""
PRUNING_LOG_MARGIN = 15
"""An optimum is dropped if its score trails the best by this, plus one for each active entry."""
MAX_AMBIGUOUS_SUPPORT_SIZE, MAX_AMBIGUOUS_FRACTION = 60, 0.3
"""Beyond this size and this fraction of uncertain entries, x counts as compressible."""
TRIMMED_DENSITY_FRACTION = 0.2
"""An inclusion probability below this fraction of the mean is evidence against the entry."""


def solve_support_search(
    problem: Problem, options: Options, callback: Callback, initial: Posterior | None = None
) -> MethodResult:
    """Return the spike-and-slab posterior. Raise NotApplicableError if x has too many entries."""
    require_linear_prior_model(problem, "support_search")
    require(
        problem.has_spike,
        "support_search",
        f"a prior with a point mass at zero, got {problem.prior}",
    )
    # The columns are visited in order of their correlation with y, so that the random numbers,
    # and with them the result, do not depend on the order of the rows or columns of A.
    order = np.argsort(-np.abs(problem.matrix.adjoint(problem.y)), kind="stable")
    inverse = np.argsort(order)
    hints = [(initial.mean * initial.support * problem.matrix.scales)[order]] if initial else []
    problem = replace(problem, matrix=problem.matrix.permute_columns(order))
    recorder = HistoryRecorder(problem, lambda iteration, x: callback(iteration, x[inverse]))

    max_size = get_size_limits(problem)[0]
    search, optima = LocalSearch(problem, max_size, recorder), list[LocalOptimum]()
    for start in _iter_starts(problem, hints, optima):
        # Leave the local search room to add entries.
        count = min(np.count_nonzero(start), 2 * max_size // 3)
        optimum = search.optimize(np.argsort(-np.abs(start), kind="stable")[:count].tolist())
        _require_searchable(problem, _select_best([*optima, optimum]))
        if not any(optimum.is_close_to(other) for other in optima):
            optima.append(search.perturb(optimum))

    optima, sampler = _select_best(optima), GibbsSampler(problem, max_size, recorder)
    budget = options.sampling_budget / len(optima)
    chains = [sampler.run_chain(each.posterior, budget) for each in optima]
    posterior, error = _mix_chains(chains)
    if problem.prior is None:
        posterior = _trim_weak_columns(posterior, np.asarray(problem.matrix.scales))
    mean, variance, inclusion = (values[inverse] for values in posterior[:3])
    posterior = posterior._replace(mean=mean, variance=variance, inclusion=inclusion)
    return MethodResult("search over supports", posterior, recorder.history, sampling_error=error)


def get_size_limits(problem: Problem) -> tuple[int, int]:
    """Return the largest support that is affordable, and the largest that y can determine."""
    m, n = problem.matrix.shape
    max_useful_size = n if m > n else max(int(MAX_SUPPORT_ROW_RATIO * m), 1)
    return min(max_useful_size, MAX_SUPPORT_SIZE, max(MAX_TABLE_ENTRIES // n, 1)), max_useful_size


def _iter_starts(
    problem: Problem, hints: list[Array], optima: list[LocalOptimum]
) -> Iterator[Array]:
    """Yield estimates of z: the hints, zero, a Lasso, and the union of the `optima` so far."""
    yield from hints
    yield np.zeros(problem.matrix.shape[1])
    # The penalty ends low, since the search drops a false entry more easily than it finds one.
    penalties = np.geomspace(0.1, 1e-3, 4)
    *_, lasso = iter_fista_path(problem.matrix, problem.y, build_soft_threshold(), penalties)
    yield lasso
    if len(optima) > 1:  # Each may be right in a different part of x.
        yield np.sum([np.abs(each.posterior.z) for each in optima], axis=0)


def _select_best(optima: list[LocalOptimum]) -> list[LocalOptimum]:
    """Return the best optimum, followed by the distinct ones that do not trail it by much."""
    best, *others = sorted(optima, key=lambda optimum: -optimum.score)
    min_score = best.score - PRUNING_LOG_MARGIN - best.size
    return [
        best,
        *(each for each in others if each.score > min_score and not each.is_close_to(best)),
    ]


def _require_searchable(problem: Problem, optima: list[LocalOptimum]) -> None:
    """Give up if the best support is at the size limit, or is one arbitrary choice among many."""
    best, size = optima[0].posterior, optima[0].size
    max_size, max_useful_size = get_size_limits(problem)
    is_disputed = np.any([~np.isin(best.active, each.posterior.active) for each in optima], axis=0)
    uncertain_count = np.count_nonzero(is_disputed | (best.z_scores < Z_THRESHOLD))
    require(
        size < max_size or max_size == max_useful_size,
        "support_search",
        f"an x with fewer than {max_size} non-zero entries, but it found more",
    )
    # Where the entries interfere with each other, as in an image, any uncertain one implies more.
    matrix = problem.matrix
    is_clustered = not (matrix.is_small or matrix.has_uniform_interference(best.z / matrix.scales))
    require(
        size <= MAX_AMBIGUOUS_SUPPORT_SIZE // (1 + is_clustered)
        or uncertain_count <= (0 if is_clustered else MAX_AMBIGUOUS_FRACTION * size),
        "support_search",
        f"a sparse x, but {uncertain_count} of the {size} entries that it found are uncertain",
    )


def _trim_weak_columns(posterior: Posterior, scales: Array) -> Posterior:
    """Keep improbable entries on very weak columns from dominating the mean and variance of x.

    Such an entry is almost surely zero, and otherwise huge. So each inclusion probability, up to a
    low level, is counted as if its column were no weaker than those of the support.
    """
    inclusion = np.maximum(posterior.inclusion, np.finfo(float).tiny)
    trimmed = np.minimum(TRIMMED_DENSITY_FRACTION * inclusion.mean() / inclusion, 1)
    ratios = np.minimum(scales / scales[posterior.support].min(initial=1), 1)
    return posterior._replace(
        mean=posterior.mean * (1 - trimmed * (1 - ratios)),
        variance=posterior.variance * (1 - trimmed * (1 - ratios**2)),
    )


def _mix_chains(chains: list[Chain]) -> Chain:
    """Mix the chains by tempered evidence.

    A mode far from the best represents many others that were not found, so its gap in log evidence
    is divided among the entries in which the two differ.
    """
    posteriors = [chain.posterior for chain in chains]
    best = max(posteriors, key=lambda each: each.log_evidence)
    gaps = np.array([best.log_evidence - each.log_evidence for each in posteriors])
    inclusion = np.array([each.inclusion for each in posteriors])
    weights = np.exp(-gaps / (1 + 2 * np.maximum(best.inclusion - inclusion, 0).sum(axis=1)))
    weights /= weights.sum()
    mixture = mix_posteriors(posteriors, weights)._replace(log_evidence=best.log_evidence)
    within = np.linalg.norm(weights * [chain.standard_error for chain in chains])
    between = np.linalg.norm(weights[:, None] * (inclusion - mixture.inclusion), axis=0).max()
    return Chain(mixture, float(max(within, between)))
