"""The control of each setting: its label, its hint and its allowed values."""

from dataclasses import replace
from typing import Any

from ssmamp_core.model.quantiser import MAX_BITS
from ssmamp_widgets.controls import Choice, Controls, Field, Slider, Toggles
from ssmamp_widgets.controls import format_caption as format_field_caption
from ssmamp_widgets.explorer.settings import DISPLAY_SETTINGS, ONSAGER_DAMPING_MODES, Settings

_MAX_ITERATIONS = 300
_PRIORS = {
    "sparse": "Sparse Gaussian",
    "sparse-complex": "Sparse Gaussian, complex",
    "positive": "Sparse, positive mean",
    "ternary": "Sparse, three levels",
    "gaussian": "Gaussian",
    "bpsk": "BPSK",
    "qpsk": "QPSK",
    "16qam": "16-QAM",
    "64qam": "64-QAM",
}
_ALGORITHMS = {
    "mamp": "Memory AMP",
    "oamp": "OAMP/VAMP",
    "krylov": "Krylov MAMP",
    "amp": "AMP",
    "camp": "CAMP",
    "utamp": "UTAMP",
}
_AMP_VARIANTS = {"ss-amp": "SS-AMP", "camp": "CAMP", "ss-camp": "SS-CAMP", "utamp": "UTAMP"}
_COMPARISON_ALGORITHMS = {
    "oamp": "OAMP",
    "ss-bo-mamp": "SS-BO-MAMP",
    "bo-mamp": "BO-MAMP",
    "undamped": "No damping",
    "krylov": "Krylov MAMP",
    "amp": "AMP",
    "swapped": "MLE ↔ NLE",
    **_AMP_VARIANTS,
}
_VIEWS = {
    "curves": "Curves",
    "damping": "L bands",
    "iterations": "Step by step",
    "transfer": "Transfer chart",
    "phase": "Phase map",
    "sweep": "Sweep",
    "seeds": "Many seeds",
    "data": "Your data",
}
_COLOURS = {"db": "Decibels", "bands": "By band"}
MATRICES = {"geometric": "Geometric, set by κ", "iid": "As for IID entries"}


def _define(field_type: type[Field], name: str, label: str, *args: Any, **options: Any) -> Field:
    """Create the control for the setting `name`, with its default from `Settings`."""
    return field_type(name, label, getattr(Settings(), name), *args, **options)


# fmt: off
MAIN = (
    _define(Slider, "kappa", "Condition number", 1, 10_000, log=True, symbol="κ",
            hint="Largest singular value of A over the smallest"),
    _define(Slider, "snr_db", "Signal-to-noise ratio", -10, 60, 0.5, symbol="SNR", unit="dB",
            hint="Power of x over the power of the noise n"),
    _define(Slider, "delta", "Measurement ratio", 0.05, 2, 0.01, symbol="δ = M/N",
            hint="Measurements for each unknown"),
    _define(Choice, "damping", "Damping",
            {"none": "None", "mle": "MLE", "nle": "NLE", "both": "Both"}, "slider",
            hint="Of the linear step (MLE) or denoiser (NLE)"),
    _define(Choice, "length", "Damping length",
            {**{length: str(length) for length in range(1, 11)}, 0: "all"}, "slider", symbol="L",
            hint="How many past outputs a damping mixes"),
    _define(Choice, "prior", "Prior", _PRIORS, "menu", hint="How each entry of x is drawn"),
    _define(Slider, "sparsity", "Sparsity", 0.01, 1, log=True, symbol="μ",
            hint="Fraction of the entries of x that are not zero"),
    _define(Choice, "n", "Unknowns", {2**power: str(2**power) for power in range(6, 17)}, "slider",
            symbol="N", hint="Length of x in the simulation"),
    _define(Slider, "iterations", "Iterations", 2, _MAX_ITERATIONS, 1, symbol="T",
            hint="Each is a linear step and a denoiser step"),
    _define(Slider, "seed", "Seed", 0, 999, 1, hint="Picks the simulation's A, x and noise"),
)
MORE = (
    _define(Choice, "output", "Output",
            {"linear": "Linear", "clipped": "Clipped", "quantised": "Quantised"},
            hint="Our extension: how Ax is recorded"),
    _define(Slider, "clip_level", "Clipping level", 0.1, 4, 0.05, unit="× RMS",
            hint="Entries of Ax are cut off at ± this level"),
    _define(Slider, "bits", "Bits", 1, MAX_BITS, 1, hint="Per measurement; one keeps its sign"),
    _define(Choice, "matrix", "Spectrum", MATRICES, "menu", hint="The singular values of A"),
    _define(Choice, "denoiser", "Denoiser",
            {"bayes": "Bayes-optimal", "soft": "Soft threshold", "mismatched": "Mismatched prior"},
            "menu", hint="Every built-in algorithm uses it"),
    _define(Slider, "threshold", "Soft threshold", 0.2, 4, 0.05,
            hint="In standard deviations of the input's error"),
    _define(Slider, "assumed_sparsity", "Assumed sparsity", 0.01, 1, log=True,
            hint="The μ that the mismatched denoiser assumes"),
    _define(Choice, "damping_factor", "Damping weights",
            {**{step / 20: f"fixed, {step / 20}" for step in range(1, 20)}, 0: "optimal"}, "slider",
            hint="A fixed factor is the new output's weight"),
    _define(Choice, "estimate", "Covariance estimate",
            {"observed": "Observed", "printed": "As printed"},
            hint="The paper's printed one is unstable at small N"),
    _define(Choice, "colours", "Heatmap colours", _COLOURS,
            hint="By band keeps them apart after convergence"),
)
ALGORITHMS = (
    _define(Choice, "algorithm", "Algorithm", _ALGORITHMS, "menu"),
    _define(Toggles, "compare", "Compare with", _COMPARISON_ALGORITHMS),
)
VIEW = _define(Choice, "view", "View", _VIEWS, "tabs")
X_AXIS = _define(Choice, "x_axis", "Against",
                 {"iterations": "Iterations", "products": "Products with A"})
COVARIANCES = _define(Choice, "covariances", "Covariances",
                      {"predicted": "Predicted", "measured": "Measured"})
HEATMAPS = _define(Choice, "heatmaps", "Errors in", {"x": "x", "z": "z = Ax"})
STEP = _define(Slider, "step", "Iteration", 1, _MAX_ITERATIONS, 1, play=True, symbol="t")
SIDE = _define(Choice, "side", "Step", {"gamma": "Linear step", "phi": "Denoiser"})
DAMPING_COLOURS = _define(Choice, "damping_colours", "Colours", _COLOURS)
MAP_AXIS = _define(Choice, "map_axis", "δ against",
                   {"sparsity": "Sparsity μ", "snr_db": "SNR", "kappa": "Condition number κ"})
SEEDS = _define(Choice, "seeds", "Seeds", {count: str(count) for count in (5, 20, 50, 200)})
SWEEP_AXIS = _define(Choice, "sweep_axis", "Against",
                     {"snr_db": "SNR", "kappa": "κ", "delta": "δ", "sparsity": "μ",
                      "clip_level": "Clipping", "bits": "Bits"})
SWEEP_QUANTITY = _define(Choice, "sweep_quantity", "Show",
                         {"mse": "Final MSE", "iterations": "Iterations to converge",
                          "products": "Products to converge", "ber": "Bit error rate",
                          "ser": "Symbol error rate", "mutual_information": "Mutual information"},
                         "menu")
# fmt: on

_VIEW_FIELDS = (
    X_AXIS,
    COVARIANCES,
    HEATMAPS,
    STEP,
    SIDE,
    DAMPING_COLOURS,
    MAP_AXIS,
    SEEDS,
    SWEEP_AXIS,
    SWEEP_QUANTITY,
)
FIELDS = {field.name: field for field in (*MAIN, *MORE, *ALGORITHMS, VIEW, *_VIEW_FIELDS)}


def get_slider(name: str) -> Slider:
    field = FIELDS[name]
    assert isinstance(field, Slider)
    return field


def build_field(name: str, settings: Settings) -> Field:
    """Return the control for the setting `name`, with its range and value under `settings`."""
    if name not in FIELDS:
        raise ValueError(f"{name!r:.40} is not a setting")
    changes: dict[str, Any] = {"value": getattr(settings, name)}
    if name == "step":
        changes["high"] = settings.iterations
    if name == "matrix" and settings.file_spectrum:
        changes["options"] = MATRICES | {"file": "From your file"}
    if name in ("algorithm", "compare"):
        extra = {key: curve.name for key, curve in settings.extra_curves.items()}
        renamed = {"oamp": "GVAMP"} if settings.scenario.output else {}
        changes["options"] = (
            (_ALGORITHMS if name == "algorithm" else _COMPARISON_ALGORITHMS) | renamed | extra
        )
    return replace(FIELDS[name], **changes)


def _build_visible_field(name: str, settings: Settings) -> Field:
    """Return the control for `name`, without the options that the page hides under `settings`."""
    field = build_field(name, settings)
    if isinstance(field, Choice) and name == "damping" and settings.is_onsager:
        options = {mode: field.options[mode] for mode in ONSAGER_DAMPING_MODES}
        return replace(field, options=options, hint="AMP and CAMP damp only the linear step")
    is_amp_shown = {"amp", *_AMP_VARIANTS} & {settings.algorithm, *settings.compare}
    if isinstance(field, Toggles) and not is_amp_shown:
        options = {key: text for key, text in field.options.items() if key not in _AMP_VARIANTS}
        return replace(field, options=options)
    return field


def get_experiment_fields(settings: Settings) -> list[Field]:
    """Return the controls that affect the computed results, each with its current value."""
    if settings.unsupported_reason:
        settings = replace(settings, algorithm=settings.effective_algorithm_key)
    excluded = {*settings.unused_names, *DISPLAY_SETTINGS, "compare"}
    if settings.view == "sweep":
        excluded.add(settings.sweep_axis)
    return [build_field(name, settings) for name in FIELDS if name not in excluded]


def format_caption(settings: Settings) -> str:
    """Return a figure caption that lists every setting that affects the results."""
    experiment_fields = get_experiment_fields(settings)
    return format_field_caption(
        experiment_fields, {field.name: field.value for field in experiment_fields}
    )


def describe_changes(previous: Settings, current: Settings) -> list[str]:
    """Describe each setting that differs from `previous`, such as "μ = 0.1 (now 0.2)"."""
    current = replace(current, algorithm=current.effective_algorithm_key)
    pairs = [(field, build_field(field.name, current)) for field in get_experiment_fields(previous)]
    changes = [
        f"{old.format_setting(old.value)} (now {new.format_value(new.value)})"
        for old, new in pairs
        if old.value != new.value
    ]
    if (
        previous.matrix == current.matrix == "file"
        and previous.file_spectrum != current.file_spectrum
    ):
        changes.append("an earlier file's spectrum")
    return changes


def apply_changes(settings: Settings, /, **values: Any) -> Settings:
    """Validate `values` and return updated `settings`. `step` is clamped to `iterations`.

    A change to or from AMP or CAMP resets `damping` to its default, unless `values` has it.
    """
    for name, value in values.items():
        field = STEP if name == "step" else build_field(name, settings)
        values[name] = field.validate(value)
    if replace(settings, **values).is_onsager != settings.is_onsager:
        values.setdefault("damping", None)
    settings = replace(settings, **values)
    return replace(settings, step=min(settings.step, settings.iterations))


def sync_controls(settings: Settings, controls: Controls) -> None:
    """Update `controls` to `settings`. Unchanged controls are skipped, as one may be in a drag."""
    values = controls.values
    for name, field in list(controls.fields.items()):
        target = _build_visible_field(name, settings)
        if replace(field, value=target.value) != target:
            controls.define_fields(target)
    target_values = {name: getattr(settings, name) for name in values}
    if target_values != controls.values:
        controls.set(**target_values)
    unused_axes = [
        f"sweep_axis={name}" for name in settings.unused_names if name != settings.sweep_axis
    ]
    disabled = [*settings.unused_names, *settings.unsupported_options, *unused_axes]
    controls.disabled = [key for key in disabled if key.partition("=")[0] in values]
