"""Sentences that summarize results, shown above the plots."""

from collections.abc import Sequence

import ssmamp_core as ssm
from ssmamp_widgets.figures import Curve
from ssmamp_widgets.theme import EXACT_RECOVERY_DB, format_db, is_exact_recovery, label

_MIN_GAP_DB = 1  # A smaller gap to the fixed point needs no advice.


def summarize_curves(
    curves: Sequence[Curve], fixed_points: ssm.FixedPoints, unpredictable_reason: str = ""
) -> str:
    """Summarize the first curve's prediction and simulation, and any other that diverged."""
    selected, *others = curves
    sentences = [summarize_prediction(selected, fixed_points, unpredictable_reason)]
    if run := selected.measured:
        sentences.append(f"The simulation {_describe_divergence(run) or _describe_final_mse(run)}.")
    for curve in others:
        if curve.measured and (divergence := _describe_divergence(curve.measured)):
            sentences.append(f"{curve.name} {divergence}.")
    return " ".join([*sentences, summarize_rounding_errors(curves)]).strip()


def summarize_prediction(
    curve: Curve, fixed_points: ssm.FixedPoints, unpredictable_reason: str = ""
) -> str:
    """Summarize how the state evolution of `curve` converges, or why it has none."""
    if curve.predicted:
        outcome = _describe_convergence(curve.predicted, fixed_points, curve.is_generalised)
        return f"In theory, {curve.name} {outcome}. {suggest_remedy(curve, fixed_points)}".strip()
    reason = unpredictable_reason or f"{curve.name} has no state evolution for these settings"
    return f"{reason}."


def suggest_remedy(curve: Curve, fixed_points: ssm.FixedPoints) -> str:
    """Return advice if `curve`'s prediction ran out of iterations above the fixed point."""
    prediction = curve.predicted
    if not prediction or prediction.status is not ssm.Status.max_iterations:
        return ""
    target_db = max(float(ssm.to_db(fixed_points.reached.mse)), EXACT_RECOVERY_DB)
    if curve.algorithm.denoiser or prediction.mse_db[-1] < target_db + _MIN_GAP_DB:
        return ""
    if isinstance(curve.algorithm, ssm.OAMP):
        return "Raise Iterations."
    return (
        f"Raise Iterations, or choose {label(ssm.OAMP(), curve.is_generalised)}, which needs fewer."
    )


def summarize_rounding_errors(curves: Sequence[Curve]) -> str:
    """Name the curves whose prediction lost precision, or return "" if there are none."""
    names = [curve.name for curve in curves if curve.predicted and curve.predicted.lost_digits]
    return f"Rounding errors limit the prediction for {' and '.join(names)}." if names else ""


def summarize_fixed_points(fixed_points: ssm.FixedPoints, is_generalised: bool = False) -> str:
    """Summarize the intersections of the transfer functions."""
    reached_mse, best_mse = fixed_points.reached.mse, fixed_points.points[-1].mse
    if fixed_points.unique and is_exact_recovery(reached_mse):
        return "The grey curves meet only at exact recovery."
    if fixed_points.unique and is_generalised:
        return f"The grey curves cross once, with {format_mse(reached_mse)}."
    if fixed_points.unique:
        return (
            "The grey curves cross once, so that point is Bayes-optimal, "
            f"with {format_mse(reached_mse)}."
        )
    return (
        f"The grey curves cross {len(fixed_points.points)} times. No iteration passes the first "
        f"crossing, with {format_mse(reached_mse)}; the last would give {format_mse(best_mse)}."
    )


def summarize_replica_optimum(fixed_points: ssm.FixedPoints) -> str:
    """Name the optimal one of several fixed points, or return "" if there is no such choice."""
    optimum = fixed_points.replica_optimum
    if not optimum or fixed_points.unique:
        return ""
    verdict = "it is reached" if optimum == fixed_points.reached else "this is the hard phase"
    return f"The replica method predicts that the ringed one is optimal: {verdict}."


def _describe_convergence(
    prediction: ssm.Trajectory, fixed_points: ssm.FixedPoints, is_generalised: bool
) -> str:
    fixed_point_mse = fixed_points.reached.mse
    if divergence := _describe_divergence(prediction):
        return divergence
    if is_exact_recovery(fixed_point_mse):
        if iteration_count := prediction.iterations_to(10 ** (EXACT_RECOVERY_DB / 10), within_db=0):
            return f"recovers x exactly after {_format_iteration_count(iteration_count)}"
        return f"{_describe_final_mse(prediction)}, where exact recovery is possible"
    unique_name = "fixed point" if is_generalised else "optimum"
    name = unique_name if fixed_points.unique else "worst fixed point"
    target = f"the {name}, {format_db(fixed_point_mse)}"
    if iteration_count := prediction.iterations_to(fixed_point_mse):
        return f"is within 0.2 dB of {target}, after {_format_iteration_count(iteration_count)}"
    gap_db = prediction.mse_db[-1] - ssm.to_db(fixed_point_mse)
    verb = "is still" if prediction.status is ssm.Status.max_iterations else "has stalled"
    duration = _format_iteration_count(prediction.mse.size)
    return f"{verb} {gap_db:.1f} dB above {target}, after {duration}"


def _describe_divergence(trajectory: ssm.Trajectory) -> str:
    """Return a verb phrase for the divergence of `trajectory`, or "" if it did not diverge."""
    if trajectory.status is not ssm.Status.diverged:
        return ""
    if trajectory.completed < trajectory.mse.size:
        return f"diverges, and is stopped after {_format_iteration_count(trajectory.completed)}"
    return "diverges"


def _describe_final_mse(trajectory: ssm.Trajectory) -> str:
    return f"ends with {format_mse(trajectory.mse[-1])}"


def format_mse(mse: float) -> str:
    return "exact recovery" if is_exact_recovery(mse) else f"an MSE of {format_db(mse)}"


def _format_iteration_count(iteration_count: int) -> str:
    return f"{iteration_count} iteration{'s' * (iteration_count != 1)}"
