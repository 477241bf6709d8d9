"""Named example settings. Figure numbers refer to the paper."""

from dataclasses import dataclass, replace

from ssmamp_widgets.explorer.settings import DISPLAY_SETTINGS, Settings


@dataclass(frozen=True)
class Preset:
    """Example settings, and a description of what they demonstrate."""

    settings: Settings
    description: str

    def matches_settings(self, settings: Settings) -> bool:
        """Return whether `settings` equal the preset's, ignoring display settings."""
        display_values = {name: getattr(self.settings, name) for name in DISPLAY_SETTINGS}
        return (
            replace(settings, **display_values).copy_custom_inputs(self.settings) == self.settings
        )


PRESETS = {
    "Start": Preset(
        Settings(),
        "Each algorithm recovers x from y = Ax + n, step by step. Drag a slider to see how fast "
        "its error falls, and how the errors of its iterations covary.",
    ),
    "How damping makes L bands": Preset(
        Settings(view="damping", iterations=20, compare=()),
        "Mixing each output with the older ones turns the chequered covariance into L bands. "
        "Shorten the damping length, and the chequers come back.",
    ),
    "Figure 4: OAMP is L-banded": Preset(
        Settings(
            kappa=10,
            iterations=10,
            step=10,
            algorithm="oamp",
            damping="none",
            compare=(),
            covariances="measured",
        ),
        "Even undamped, OAMP's measured covariances have one colour along each L. "
        "Hover to mark a band. Far corners drown in sampling noise.",
    ),
    "Figure 5: SS-BO-MAMP against BO-MAMP": Preset(
        Settings(kappa=100, iterations=70, compare=("bo-mamp", "swapped")),
        "All three reach the same optimum. SS-BO-MAMP gets there first, but only a few "
        "iterations before BO-MAMP, which damps the denoiser instead.",
    ),
    "Figure 6: SS-BO-MAMP is L-banded": Preset(
        Settings(kappa=10, iterations=16, compare=(), covariances="measured"),
        "Full damping of the linear step makes both measured covariances L-banded. "
        "Set the damping to None and the bands dissolve.",
    ),
    "Figure 7: where to damp": Preset(
        Settings(kappa=500, iterations=260, length=2, compare=("swapped",)),
        "Both curves mix just two outputs, at the same cost. Damping the linear step (MLE) "
        "reaches the optimum before damping the denoiser (NLE).",
    ),
    "AMP diverges": Preset(
        Settings(algorithm="amp", compare=("oamp", "ss-bo-mamp")),
        "AMP is built for matrices with IID entries, and fails on this one. Set κ to 3, or pick "
        "the IID spectrum under More settings, and it recovers.",
    ),
    "Damping makes AMP converge": Preset(
        Settings(kappa=100, iterations=50, algorithm="amp", damping="mle", compare=("oamp", "amp")),
        "AMP diverges at κ = 100. With its linear step damped it is SS-AMP, which converges with "
        "L bands, at the same two products per iteration. Move Damping to None and back.",
    ),
    "No damping stalls": Preset(
        Settings(kappa=100, iterations=70, damping="none", compare=("ss-bo-mamp",)),
        "Without damping, memory AMP sticks near −2 dB and its covariances have no bands. "
        "Move the damping to MLE to free it.",
    ),
    "Small N breaks the printed algorithm": Preset(
        Settings(kappa=100, iterations=100, n=1024, estimate="printed", compare=("ss-bo-mamp",)),
        "The two share one state evolution, yet the run as printed leaves it, while the run with "
        "observed covariances holds. Many seeds shows how often.",
    ),
    "Krylov MAMP at κ = 1000": Preset(
        Settings(kappa=1000, iterations=240, algorithm="krylov", compare=("oamp", "ss-bo-mamp")),
        "Krylov MAMP, our extension, needs about half the iterations of SS-BO-MAMP, and two "
        "products for each, not three. OAMP is faster still, but needs an SVD of A.",
    ),
    "One bit for each measurement": Preset(
        Settings(
            kappa=10,
            delta=2,
            iterations=14,
            output="quantised",
            bits=1,
            compare=("oamp",),
            heatmaps="z",
        ),
        "Only the sign of each measurement is kept (our extension). The errors in z = Ax "
        "form L bands too. Add bits, or clip instead, under More settings.",
    ),
}
_START_WITH_OUTPUT = (
    "Each algorithm recovers x from {} measurements of z = Ax. An output step, our extension, "
    "turns them into linear ones with more noise."
)


def describe_preset(preset: Preset, settings: Settings) -> str:
    """Return the description of `preset`, with a prefix if `settings` have since changed."""
    if preset is PRESETS["Start"]:
        is_linear = settings.output == "linear"
        return preset.description if is_linear else _START_WITH_OUTPUT.format(settings.output)
    return (
        "" if preset.matches_settings(settings) else "Preset, since changed: "
    ) + preset.description


def find_preset(settings: Settings) -> Preset:
    """Return the preset that matches `settings`, or else "Start", whose description is generic."""
    return next(
        (preset for preset in PRESETS.values() if preset.matches_settings(settings)),
        PRESETS["Start"],
    )
