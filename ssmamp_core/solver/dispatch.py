"""The only module that chooses a method."""

from contextlib import suppress
from dataclasses import replace

from ssmamp_core.amp.algorithms import Algorithm
from ssmamp_core.solver import combination
from ssmamp_core.solver.diagnostics import validity, variance
from ssmamp_core.solver.methods.ep import is_ep_affordable, solve_ep
from ssmamp_core.solver.methods.interface import (
    Callback,
    Method,
    MethodResult,
    NotApplicableError,
    Options,
    hide_iterates,
)
from ssmamp_core.solver.methods.lasso import solve_lasso
from ssmamp_core.solver.methods.oamp import check_algorithm_memory, solve_oamp, solve_with_algorithm
from ssmamp_core.solver.methods.ridge import solve_ridge
from ssmamp_core.solver.methods.support.search import solve_support_search
from ssmamp_core.solver.problem import Problem
from ssmamp_core.status import Status

METHODS: dict[str, Method] = {
    "oamp": solve_oamp,
    "support_search": solve_support_search,
    "ridge": solve_ridge,
    "lasso": solve_lasso,
    "ep": solve_ep,
}


def dispatch(
    problem: Problem, method: str | Algorithm, options: Options, callback: Callback
) -> MethodResult:
    """Solve by the user's algorithm or method, or for "auto" by the model that the user gave."""
    arguments = problem, options, callback
    if isinstance(method, Algorithm):
        return _solve_named(method, *arguments)
    if method not in ("auto", "oamp"):
        return METHODS[method](*arguments)
    if method == "auto":
        if problem.channel:
            return _solve_nonlinear(*arguments)
        if problem.denoiser:
            return _solve_with_denoiser(*arguments)
        is_single_row = problem.y.size == 1 and not problem.prior  # All models fit it equally.
        if is_single_row or (problem.is_gaussian and problem.matrix.is_small):
            return solve_ridge(*arguments)
        if problem.has_spike:
            return _solve_sparse(*arguments)
    return variance.bootstrap_oamp(*arguments, solve_oamp(*arguments))


def _solve_sparse(problem: Problem, options: Options, callback: Callback) -> MethodResult:
    """The default: y is linear in x, and entries of x may be zero."""
    arguments, trial = (problem, options, callback), validity.limit_trial(problem, options)

    # 1. Adaptive OAMP, if it ran inside the theory. A small problem gets a brief search as a check.
    oamp = None if problem.matrix.has_coherent_columns else solve_oamp(problem, trial, callback)
    if oamp and (options.was_cut_short(oamp) or validity.is_oamp_confirmed(*arguments, oamp)):
        return oamp

    # 2. The search over supports, averaged with ridge regression, unless x has too many entries.
    if not (oamp and validity.exceeds_search_limit(problem, oamp)):
        with suppress(NotApplicableError):
            sparse = solve_support_search(*arguments, oamp.posterior if oamp else None)
            return combination.average_with_ridge(*arguments, sparse)

    # 3. If A is incoherent, OAMP for a sparse x and ridge for a dense one. Otherwise whichever of
    #    these and the Lasso best predicts held-out rows.
    oamp = oamp or solve_oamp(problem, trial, callback)
    if validity.is_incoherent_for(problem, oamp):
        best = oamp if oamp.is_sparse else solve_ridge(*arguments)
    else:
        best = combination.select_by_holdout(*arguments, oamp)
    if best is not oamp:
        return best
    return combination.add_dense_component(
        problem, options, variance.bootstrap_oamp(*arguments, oamp)
    )


def _solve_with_denoiser(problem: Problem, options: Options, callback: Callback) -> MethodResult:
    """OAMP if A is incoherent and the run converges, and otherwise plug-and-play FISTA."""
    if problem.matrix.is_incoherent:
        oamp = solve_oamp(problem, options, callback)
        is_valid = oamp.status is Status.converged and validity.is_incoherent_for(problem, oamp)
        if is_valid or options.was_cut_short(oamp):
            return oamp
    return solve_lasso(problem, options, callback)


def _solve_nonlinear(problem: Problem, options: Options, callback: Callback) -> MethodResult:
    can_run_ep, is_reliable = is_ep_affordable(problem) and not problem.denoiser, False

    # 1. Adaptive GVAMP, if it ran inside the theory.
    if not can_run_ep or validity.has_gaussian_rows(problem):
        result = solve_oamp(problem, options.shorten() if can_run_ep else options, callback)
        is_reliable = validity.is_gvamp_reliable(problem, result, is_strict=can_run_ep)

    # 2. Expectation propagation, if it is affordable.
    if can_run_ep and not is_reliable:
        result = solve_ep(problem, options, callback)
        is_reliable = result.status is Status.converged

    # 3. In doubt, the linear solver on the unsaturated rows gives a second estimate.
    hidden = hide_iterates(callback, result.posterior.mean)
    if not is_reliable or problem.matrix.has_coherent_columns:
        result = combination.cross_check(
            problem, result, is_reliable, lambda linear: dispatch(linear, "auto", options, hidden)
        )
    if problem.denoiser and is_ep_affordable(problem):  # It cannot estimate its own error here.
        default = _solve_nonlinear(replace(problem, denoiser=None), options, hidden)
        return variance.bound_by_reference(result, default)
    return result


def _solve_named(
    algorithm: Algorithm, problem: Problem, options: Options, callback: Callback
) -> MethodResult:
    """The default method runs first, unless the model is given and inside the theory."""
    check_algorithm_memory(problem, options, algorithm)
    is_known = problem.prior and problem.noise_variance and not problem.channel
    if is_known and problem.matrix.is_incoherent:
        return solve_with_algorithm(problem, options, callback, algorithm)
    default = dispatch(problem, "auto", options, callback)
    known = replace(
        problem,
        prior=problem.prior or default.prior or default.posterior.match_prior(),
        noise_variance=max(default.posterior.noise_variance, problem.min_noise_variance),
    )
    return variance.add_distance(solve_with_algorithm(known, options, callback, algorithm), default)
