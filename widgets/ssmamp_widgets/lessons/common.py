"""Controls, layout and curve helpers shared by several lessons."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files

from IPython.display import display_html

import ssmamp_core as ssm
from ssmamp_widgets.controls import Choice, Slider
from ssmamp_widgets.figures import Curve
from ssmamp_widgets.panel import LivePanel
from ssmamp_widgets.theme import format_db
from ssmamp_widgets.worker import checkpoint

_NO_KERNEL_MESSAGE = (
    "The figures of this lesson need a running Python kernel, which a saved page lacks. "
    "Open it with “ssmamp dashboard” or “ssmamp lab”."
)

HEIGHT_PX = 300
SEED_SLIDER = Slider("seed", "Seed", 0, 0, 20, step=1, hint="Picks the random x, A and noise")
DELTA_SLIDER = Slider(
    "delta",
    "Measurements",
    0.5,
    0.15,
    1,
    step=0.01,
    symbol="δ",
    hint="Measurements per unknown, M / N",
)


def build_kappa_slider(value: float, maximum: float = 100) -> Slider:
    """Return a logarithmic slider for the condition number, from 1 to `maximum`."""
    hint = "Largest singular value of A ÷ smallest"
    return Slider("kappa", "Condition number", value, 1, maximum, log=True, symbol="κ", hint=hint)


def build_size_slider(value: int, maximum: int) -> Choice:
    """Return a slider for the signal length N, over the powers of two from 256 to `maximum`."""
    sizes = {2**power: str(2**power) for power in range(8, maximum.bit_length())}
    return Choice("n", "Size", value, sizes, "slider", symbol="N", hint="The number of unknowns")


def style_page() -> None:
    """Apply the lessons' stylesheet to the current notebook.

    It sets the prose in a centred column and frames the panels. In an HTML export, it also shows a
    notice that the figures need a kernel.
    """
    stylesheet = (files(__package__) / "lessons.css").read_text("utf-8")
    style = f'<style class="ssm-lesson">{stylesheet}</style>'
    display_html(f'{style}<p class="ssm-needs-kernel" hidden>{_NO_KERNEL_MESSAGE}</p>', raw=True)  # type: ignore[no-untyped-call]


def apply_square_layout(panel: LivePanel) -> LivePanel:
    """Limit the width of the square plots of `panel`, to keep them aligned with their titles."""
    panel.add_class("ssm-squares")
    return panel


def predict_curves(
    problem: ssm.Scenario, algorithms: Sequence[ssm.Algorithm], iterations: int
) -> list[Curve]:
    """Return the state-evolution curve of each of `algorithms`."""
    return [
        Curve(algorithm, ssm.predict(problem, algorithm, iterations, on_iteration=checkpoint))
        for algorithm in algorithms
    ]


def simulate_curves(
    problem: ssm.Scenario, curves: Sequence[Curve], n: int, seed: int = 0
) -> list[Curve]:
    """Return `curves` with a simulation added to each, all on the same instance."""
    return [
        replace(
            curve,
            measured=ssm.simulate(
                problem, curve.algorithm, n, curve.iterations, seed, on_iteration=checkpoint
            ),
        )
        for curve in curves
    ]


def format_convergence_iterations(curves: Sequence[Curve], fixed_points: ssm.FixedPoints) -> str:
    """Format each curve's iterations to within 0.2 dB of the fixed point, or its final MSE."""

    def format_curve(name: str, prediction: ssm.Trajectory) -> str:
        if count := prediction.iterations_to(fixed_points.reached.mse):
            return f"{count} for {name}"
        return f"over {prediction.mse.size} for {name}, which is at {format_db(prediction.mse[-1])}"

    counts = "; ".join(
        format_curve(curve.name, curve.predicted) for curve in curves if curve.predicted
    )
    return f"Iterations to come within 0.2 dB of the dashed line: {counts}."
