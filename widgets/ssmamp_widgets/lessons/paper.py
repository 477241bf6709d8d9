"""Lesson 6: the paper's Figures 4 to 7, each with numerical checks of its claims."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from html import escape

import ipywidgets

import ssmamp_core as ssm
from ssmamp_core.amp.algorithms import DampingMode
from ssmamp_widgets import figures
from ssmamp_widgets.controls import Field
from ssmamp_widgets.figures import Curve
from ssmamp_widgets.figures.heatmaps import SIDES
from ssmamp_widgets.lessons import charts, claims, common, experiments
from ssmamp_widgets.lessons.claims import MAX_NEGLIGIBLE_SAVING, MIN_LARGE_SAVING, Claim
from ssmamp_widgets.lessons.experiments import BO_MAMP, PAPER_N, PRINTED_MAMP, SS_BO_MAMP, scenario
from ssmamp_widgets.panel import Frame, LivePanel
from ssmamp_widgets.worker import checkpoint


@dataclass(frozen=True)
class ClaimsFrame(Frame):
    """A frame with the claims that were checked on its data."""

    claims: Sequence[Claim] = ()


class ClaimsPanel(LivePanel):
    """A live panel with a table of checked claims.

    Parameters
    ----------
    draw : callable
        Takes the controls' values as keywords, and yields `ClaimsFrame` objects.
    *fields : Field
        The controls.

    Attributes
    ----------
    claims : sequence of Claim
        The claims of the current frame.
    """

    def __init__(self, draw: Callable[..., Iterator[ClaimsFrame]], *fields: Field) -> None:
        self.claims: Sequence[Claim] = ()
        self._table = table = ipywidgets.HTML().add_class("ssm-claims")
        super().__init__(draw, *fields, height=common.HEIGHT_PX + 20)
        self.children = [*self.children, table]
        self.plots[0].observe(self._dim_table, "stale")

    def show(self, frame: Frame) -> None:
        assert isinstance(frame, ClaimsFrame)
        super().show(frame)
        self.claims = frame.claims
        self._table.value = f"<table>{''.join(map(_format_table_row, frame.claims))}</table>"

    def _dim_table(self, change: dict[str, bool]) -> None:
        (self._table.add_class if change["new"] else self._table.remove_class)("ssm-outdated")


def _format_table_row(claim: Claim) -> str:
    status_cell = (
        '<th class="ssm-holds">✓ Holds' if claim.holds else '<th class="ssm-fails">✗ Fails'
    )
    evidence = escape(claim.evidence).replace(" -", " −")
    return f"<tr>{status_cell}</th><td>{escape(claim.statement)}</td><td>{evidence}</td></tr>"


def paper_panel(number: int) -> ClaimsPanel:
    """Reproduce a figure of the paper, and check its claims.

    Parameters
    ----------
    number : {4, 5, 6, 7}
        The figure's number in the paper.

    Returns
    -------
    ClaimsPanel
        A panel with the control ``seed``.
    """
    builders: dict[int, Callable[[], _DrawCallback]] = {
        4: partial(_build_covariance_draw, ssm.OAMP(), 10),
        5: partial(_build_mse_draw, 100, 80, _FIGURE_5_ALGORITHMS, _check_figure_5),
        6: partial(_build_covariance_draw, SS_BO_MAMP, 16),
        7: partial(_build_mse_draw, 500, 280, _FIGURE_7_ALGORITHMS, _check_figure_7),
    }
    if number not in builders:
        raise ValueError(f"number must be 4, 5, 6 or 7, not {number!r}")
    panel = ClaimsPanel(builders[number](), common.SEED_SLIDER)
    if len(panel.plots) == 2:
        common.apply_square_layout(panel)
    return panel


_DrawCallback = Callable[[int], Iterator[ClaimsFrame]]


def _build_covariance_draw(algorithm: ssm.Algorithm, iterations: int) -> _DrawCallback:
    """Return the `draw` callback of Figure 4 or 6: the two covariances of `algorithm`."""
    problem, name = scenario(10), f"{algorithm.name} at κ = 10"
    # With an explicit denoiser, `predict` computes every covariance instead of assuming the band.
    general = ssm.predict(problem, replace(algorithm, denoiser=problem.prior), iterations)

    def draw(seed: int) -> Iterator[ClaimsFrame]:
        run, undamped = (
            ssm.simulate(problem, variant, PAPER_N, iterations, seed, on_iteration=checkpoint)
            for variant in (algorithm, ssm.MAMP(damping="none"))
        )
        yield ClaimsFrame(
            [figures.covariance.spec(run, side, name=name) for side in SIDES],
            f"{name}, for {iterations} iterations.",
            [
                claims.check_banded(algorithm.name, run, undamped),
                claims.check_banded_in_theory(general),
            ],
        )

    return draw


_FIGURE_5_ALGORITHMS = {
    "SS-BO-MAMP": SS_BO_MAMP,
    "BO-MAMP, L = t": ssm.MAMP(damping="nle"),
    "BO-MAMP, L = 3": BO_MAMP,
}
_FIGURE_7_ALGORITHMS = {"MLE damping": ssm.MAMP("mle", 2), "NLE damping": ssm.MAMP("nle", 2)}


def _check_figure_5(problem: ssm.Scenario, predictions: Sequence[ssm.Trajectory]) -> list[Claim]:
    ss_bo_mamp, full_length, length_3 = predictions
    fixed_points = ssm.fixed_points(problem)
    target_mse = fixed_points.reached.mse
    modes: tuple[DampingMode, ...] = "mle", "nle", "both"
    algorithms = [ssm.MAMP(mode, length) for mode in modes for length in (2, 5)]
    damped = [
        ssm.predict(problem, variant, ss_bo_mamp.mse.size, on_iteration=checkpoint)
        for variant in algorithms
    ]
    negligible_range = -MAX_NEGLIGIBLE_SAVING, MAX_NEGLIGIBLE_SAVING
    bound_statement = (
        "It is the limit for damped MAMP (we try L = 2 and 5, at either step and at both)."
    )
    negligible = "Against BO-MAMP with L = 3, the gain of {} is negligible."
    return [
        claims.check_never_worse(
            "SS-BO-MAMP is never worse than BO-MAMP.", ss_bo_mamp, [full_length, length_3]
        ),
        claims.check_never_worse(bound_statement, ss_bo_mamp, damped),
        claims.check_bayes_optimal(predictions, fixed_points),
        claims.check_iteration_saving(
            negligible.format("SS-BO-MAMP"), ss_bo_mamp, length_3, target_mse, negligible_range
        ),
        claims.check_iteration_saving(
            negligible.format("L = t"), full_length, length_3, target_mse, negligible_range
        ),
    ]


def _check_figure_7(problem: ssm.Scenario, predictions: Sequence[ssm.Trajectory]) -> list[Claim]:
    mle, nle = predictions
    target_mse = ssm.fixed_points(problem).reached.mse
    return [
        claims.check_never_worse("MLE damping is never worse than NLE damping.", mle, [nle]),
        claims.check_iteration_saving(
            "It converges much faster.", mle, nle, target_mse, (MIN_LARGE_SAVING, 1)
        ),
        claims.check_equal_cost(mle, nle),
    ]


def _build_mse_draw(
    kappa: float,
    iterations: int,
    algorithms: Mapping[str, ssm.Algorithm],
    check_claims: Callable[[ssm.Scenario, Sequence[ssm.Trajectory]], list[Claim]],
) -> _DrawCallback:
    """Return the `draw` callback of Figure 5 or 7: MSE curves, predicted and then simulated."""
    problem = scenario(kappa)
    fixed_points = ssm.fixed_points(problem)
    title = f"Mean squared error at κ = {kappa}"
    plot = partial(figures.mse.spec, fixed_points=fixed_points, title=title, limits=(-37, 2))

    @cache
    def predict_cached() -> tuple[list[Curve], list[Claim]]:
        predictions = {
            name: ssm.predict(problem, variant, iterations, on_iteration=checkpoint)
            for name, variant in algorithms.items()
        }
        predicted_curves = [
            Curve(algorithms[name], prediction, label=name)
            for name, prediction in predictions.items()
        ]
        return predicted_curves, check_claims(problem, list(predictions.values()))

    def draw(seed: int) -> Iterator[ClaimsFrame]:
        if not predict_cached.cache_info().currsize:  # The first frame blocks the page load.
            yield ClaimsFrame([plot([])], "Computing the state evolution…")
        predicted_curves, predicted_claims = predict_cached()
        yield ClaimsFrame(
            [plot(predicted_curves)],
            "These checks use state evolution. Simulating…",
            predicted_claims,
        )
        curves = common.simulate_curves(problem, predicted_curves, PAPER_N, seed)
        pairs = [
            (curve.predicted, curve.measured)
            for curve in curves
            if curve.predicted and curve.measured
        ]
        statement = f"In simulation too, {predicted_curves[0].name} is ahead."
        measured_claims = [
            claims.check_fastest_in_simulation(statement, [run for _, run in pairs]),
            claims.check_matches_prediction(pairs),
        ]
        summary = "The last two checks use simulation, and the rest use state evolution."
        yield ClaimsFrame([plot(curves)], summary, predicted_claims + measured_claims)

    return draw


def instability_claims_panel() -> ClaimsPanel:
    """Check section VIII-C's claim that full damping is unstable, on the algorithm as printed.

    Returns
    -------
    ClaimsPanel
        A panel without controls.
    """
    trials = {
        "As printed, N = 1024, κ = 100": (PRINTED_MAMP, 1024, 100, 8),
        "BO-MAMP, N = 1024, κ = 100": (BO_MAMP, 1024, 100, 8),
        "As printed, N = 16384, κ = 1000": (PRINTED_MAMP, PAPER_N, 1000, 4),
    }
    unstable = "Full damping is unstable {}."

    def draw() -> Iterator[ClaimsFrame]:
        placeholders = [{"data": [], "layout": figures.build_layout(title)} for title in trials]
        yield ClaimsFrame(placeholders, "Running the simulations…")
        small_n, short_damping, large_kappa = ensembles = [
            experiments.run_stability_trials(scenario(kappa), variant, seed_count, n, iterations=70)
            for variant, n, kappa, seed_count in trials.values()
        ]
        yield ClaimsFrame(
            [charts.runs.spec(runs, title) for runs, title in zip(ensembles, trials, strict=True)],
            "Here a run fails if it ends over 1 dB above its minimum MSE.",
            [
                claims.check_unstable(unstable.format("on small systems"), small_n, "N = 1024"),
                claims.check_more_stable(
                    "BO-MAMP with L = 3 is more stable.", short_damping, small_n
                ),
                claims.check_unstable(
                    unstable.format("when κ is very large"), large_kappa, "κ = 1000"
                ),
            ],
        )

    return ClaimsPanel(draw)
