"""The explorer's state, from which every view is computed."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal

import ssmamp_core as ssm
from ssmamp_core.amp.algorithms import CovarianceEstimate, DampingMode
from ssmamp_widgets import theme
from ssmamp_widgets.explorer.calls import Call, Origin, record_call
from ssmamp_widgets.figures.curves import Curve, XAxis, assign_distinct_styles
from ssmamp_widgets.figures.heatmaps import OUTPUT_SIDES, SIDES, AnySide, ColourMode, Side
from ssmamp_widgets.figures.sweeps import Quantity

DISPLAY_SETTINGS = (
    "view", "x_axis", "covariances", "colours", "step", "side", "damping_colours", "map_axis",
    "seeds", "heatmaps", "sweep_axis", "sweep_quantity",
)  # fmt: skip
"""Names of the settings that affect only the display, not the experiment."""

ONSAGER_DAMPING_MODES = "none", "mle"
"""The values of `damping` that AMP and CAMP support."""

_SPARSE_PRIORS = "sparse", "sparse-complex", "positive", "ternary"
_IGNORED_BY_VIEW = {
    "damping": "compare colours",
    "iterations": "compare",
    "transfer": "n seed colours",
    "seeds": "colours",
    "sweep": "colours",
    "phase": "algorithm compare damping length damping_factor estimate denoiser threshold "
    "assumed_sparsity iterations n seed colours",
}


@dataclass(frozen=True)
class Settings:
    """The value of every control of the explorer.

    The field names are the keywords of ``Explorer`` and the keys of a link. The manual's page on
    the explorer gives their ranges.

    Parameters
    ----------
    kappa : float, default 20
        The condition number of A, for ``matrix="geometric"``.
    snr_db : float, default 30
        The signal-to-noise ratio in dB.
    delta : float, default 0.5
        The measurement ratio M/N.
    damping : {"none", "mle", "nle", "both"}, optional
        The step that the selected algorithm damps: the linear step (MLE) or the denoiser (NLE).
        The default is "mle", except for AMP and CAMP, for which any other value means "none".
    length : int, default 0
        The damping length L. 0 means all iterations so far.
    prior : str, default "sparse"
        The key of the signal's prior. ``"sparse"`` is Bernoulli-Gaussian (spike-and-slab).
    sparsity : float, default 0.1
        The fraction of non-zero entries, for a sparse prior.
    n, iterations, seed : int
        The signal length N, the number of iterations T and the random seed of a simulation.
    output : {"linear", "clipped", "quantised"}, default "linear"
        The output channel.
    clip_level : float, default 1.5
        The clipping level, in units of the RMS of Ax.
    bits : int, default 3
        The resolution of the quantiser.
    matrix : {"geometric", "iid", "file"}, default "geometric"
        The spectrum of A. ``"file"`` uses ``file_spectrum``.
    denoiser : {"bayes", "soft", "mismatched"}, default "bayes"
        The denoiser of every built-in algorithm.
    threshold : float, default 1.5
        The soft threshold, in standard deviations of the denoiser's input error.
    assumed_sparsity : float, default 0.3
        The sparsity that the mismatched denoiser assumes.
    estimate : {"observed", "printed"}, default "observed"
        The covariance estimator of the selected MAMP in a simulation.
    algorithm : str, default "mamp"
        The key of the selected algorithm.
    compare : tuple of str
        The keys of the comparison algorithms.
    view : str, default "curves"
        The key of the active view.
    x_axis, covariances, heatmaps, colours : str
        The x axis of the MSE plot, and the source, variable and colour scale of the heatmaps.
    step : int, default 12
        The iteration that the Step by step view shows.
    side, damping_colours : str
        The step and the colour scale of the L bands view.
    map_axis : str, default "sparsity"
        The setting on the y axis of the phase map.
    seeds : int, default 20
        The number of Monte Carlo runs in the Many seeds view.
    sweep_axis, sweep_quantity : str
        The swept setting and the plotted metric of the Sweep view.
    file_spectrum : SingularValues, optional
        The singular values of a user's matrix. Links do not store them.
    extra : tuple of Algorithm
        Custom algorithms. Links do not store them.
    damping_factor : float, default 0
        A fixed weight of the new output in the selected OAMP or MAMP. 0 means optimal weights.
    """

    kappa: float = 20
    snr_db: float = 30
    delta: float = 0.5
    damping: DampingMode | None = None
    length: int = 0
    prior: str = "sparse"
    sparsity: float = 0.1
    n: int = 16384
    iterations: int = 30
    seed: int = 0
    output: Literal["linear", "clipped", "quantised"] = "linear"
    clip_level: float = 1.5
    bits: int = 3
    matrix: str = "geometric"
    denoiser: str = "bayes"
    threshold: float = 1.5
    assumed_sparsity: float = 0.3
    estimate: CovarianceEstimate = "observed"
    algorithm: str = "mamp"
    compare: tuple[str, ...] = ("oamp", "ss-bo-mamp", "bo-mamp")
    view: str = "curves"
    x_axis: XAxis = "iterations"
    covariances: Literal["predicted", "measured"] = "predicted"
    heatmaps: Literal["x", "z"] = "x"
    colours: ColourMode = "db"
    step: int = 12
    side: Side = "gamma"
    damping_colours: ColourMode = "bands"
    map_axis: Literal["sparsity", "snr_db", "kappa"] = "sparsity"
    seeds: int = 20
    sweep_axis: str = "snr_db"
    sweep_quantity: Quantity = "mse"
    file_spectrum: ssm.SingularValues | None = None
    extra: tuple[ssm.Algorithm, ...] = ()
    damping_factor: float = 0

    def __post_init__(self) -> None:
        if self.is_onsager and self.damping not in ONSAGER_DAMPING_MODES:
            object.__setattr__(self, "damping", "none")
        elif self.damping is None:
            object.__setattr__(self, "damping", "mle")

    @property
    def is_onsager(self) -> bool:
        """Whether AMP or CAMP is selected, with the linear output that they require."""
        return self.algorithm in ("amp", "camp") and self.output == "linear"

    @cached_property
    def scenario(self) -> ssm.Scenario:
        """The measurement model."""
        linear = ssm.Scenario(self._build_spectrum(), self.delta, self.snr_db, self._build_prior())
        return self.apply_output(linear)

    def apply_output(self, scenario: ssm.Scenario) -> ssm.Scenario:
        """Return `scenario` with the selected output channel, scaled to its power of Ax."""
        if self.output == "linear":
            return scenario
        return replace(scenario, output=self._record_output(scenario.z_power).evaluate())

    def iter_origins(self) -> Iterator[Origin]:
        """Yield the scenario's output channel, if any, with the call that constructs it."""
        if self.scenario.output:
            yield self.scenario.output, self._record_output(self.scenario.z_power)

    def _record_output(self, z_power: float) -> Call[ssm.Output]:
        if self.output == "clipped":
            return record_call(ssm.Clipping, self.clip_level * z_power**0.5)
        return record_call(ssm.Quantiser.uniform, self.bits, power=z_power)

    @cached_property
    def algorithms(self) -> tuple[ssm.Algorithm, ...]:
        """The selected algorithm, then the supported comparison algorithms, without duplicates."""
        selected = (
            self.estimate == "printed" and self._build_printed_variant()
        ) or self._get_selected_algorithm()
        comparisons = [self._comparison_algorithms[name] for name in self.compare]
        return tuple(
            dict.fromkeys(
                algorithm
                for algorithm in [selected, *comparisons]
                if not self._get_unsupported_reason(algorithm)
            )
        )

    @property
    def unsupported_reason(self) -> str:
        """Why the selected algorithm does not support the output channel, or "" if it does."""
        return re.sub(
            r"\bOAMP\b",
            "GVAMP",
            self._get_unsupported_reason(self._selectable_algorithms[self.algorithm]),
        )

    @property
    def unpredictable_reason(self) -> str:
        """Why the selected algorithm has no state evolution, or "" if it has one."""
        reason = self.algorithms[0].why_unpredictable(self.scenario)
        return reason.removesuffix(", which have the spectrum MarchenkoPastur()")

    @property
    def effective_algorithm_key(self) -> str:
        """The key of the selected algorithm, or the fallback "mamp" if that is unsupported."""
        return "mamp" if self.unsupported_reason else self.algorithm

    @cached_property
    def unsupported_options(self) -> list[str]:
        """The options that do not support the output channel, such as "compare=amp"."""
        menus = {"algorithm": self._selectable_algorithms, "compare": self._comparison_algorithms}
        return [
            f"{name}={key}"
            for name, menu in menus.items()
            for key, algorithm in menu.items()
            if self._get_unsupported_reason(algorithm)
        ]

    @property
    def sides(self) -> tuple[AnySide, ...]:
        """The keys of the two covariances that the heatmaps show."""
        return OUTPUT_SIDES if self.scenario.output and self.heatmaps == "z" else SIDES

    @cached_property
    def _comparison_algorithms(self) -> dict[str, ssm.Algorithm]:
        denoiser = self._build_denoiser()
        return {
            "oamp": ssm.OAMP(denoiser=denoiser),
            "ss-bo-mamp": ssm.MAMP(denoiser=denoiser),
            "bo-mamp": ssm.MAMP("nle", 3, denoiser),
            "undamped": ssm.MAMP("none", denoiser=denoiser),
            "krylov": ssm.KrylovMAMP(denoiser=denoiser),
            "amp": ssm.AMP(denoiser=denoiser),
            "ss-amp": ssm.AMP("mle", denoiser=denoiser),
            "camp": ssm.CAMP(denoiser=denoiser),
            "ss-camp": ssm.CAMP("mle", denoiser=denoiser),
            "utamp": ssm.UTAMP(denoiser=denoiser),
            "swapped": _swap_damping_side(self._get_selected_algorithm()),
        } | {name: curve.algorithm for name, curve in self.extra_curves.items()}

    @cached_property
    def extra_curves(self) -> dict[str, Curve]:
        """The label and colour of each custom algorithm, by its key in the menus."""
        pairs = zip(self.extra, theme.FALLBACK_COLOURS, strict=False)
        curves = assign_distinct_styles(
            [Curve(algorithm, colour=colour) for algorithm, colour in pairs]
        )
        return {f"extra{number}": curve for number, curve in enumerate(curves, start=1)}

    @cached_property
    def unused_names(self) -> list[str]:
        """The names of the settings that have no effect, given the others."""
        if self.view == "data":
            return [field.name for field in fields(self) if field.name != "view"]
        has_damping = self.effective_algorithm_key in ("mamp", "oamp", "amp", "camp")
        is_damped = has_damping and self.damping != "none"
        accepts_factor = is_damped and not self.is_onsager
        usage = {
            "kappa": self.matrix == "geometric",
            "damping": has_damping,
            "length": is_damped and not (accepts_factor and self.damping_factor),
            "damping_factor": accepts_factor,
            "sparsity": self.prior in _SPARSE_PRIORS,
            "threshold": self.denoiser == "soft",
            "assumed_sparsity": self.denoiser == "mismatched",
            "estimate": self._build_printed_variant() is not None,
            "clip_level": self.output == "clipped",
            "bits": self.output == "quantised",
            "heatmaps": self.output != "linear",
        }
        ignored = _IGNORED_BY_VIEW.get(self.view, "").split()
        return [name for name, is_used in usage.items() if not is_used] + ignored

    @property
    def summary(self) -> str:
        """The spectrum, measurement ratio, SNR and output channel, as text for titles."""
        names = {"geometric": f"κ = {self.kappa:g}", "iid": "IID spectrum", "file": "your spectrum"}
        linear = f"{names[self.matrix]}, δ = {self.delta:g}, SNR {self.snr_db:g} dB"
        return ", ".join(filter(None, [linear, self.output_summary]))

    @property
    def output_summary(self) -> str:
        """The output channel as text for titles, or "" if it is linear."""
        clipped = f"clipped at {self.clip_level:g} × RMS"
        quantised = f"{self.bits} bit{'s' * (self.bits > 1)}"
        return {"linear": "", "clipped": clipped, "quantised": quantised}[self.output]

    def copy_custom_inputs(self, other: "Settings") -> "Settings":
        """Return these settings with the ``file_spectrum`` and ``extra`` of `other`."""
        return replace(self, file_spectrum=other.file_spectrum, extra=other.extra)

    def _get_selected_algorithm(self) -> ssm.Algorithm:
        """Return the selected algorithm or its fallback, ignoring `estimate`."""
        return self._selectable_algorithms[self.effective_algorithm_key]

    def _get_unsupported_reason(self, algorithm: ssm.Algorithm) -> str:
        return algorithm.why_unsupported(self.scenario.output)

    @cached_property
    def _selectable_algorithms(self) -> dict[str, ssm.Algorithm]:
        denoiser = self._build_denoiser()
        optimal: dict[str, Any] = {"damping": self.damping, "length": self.length or None}
        fixed: dict[str, Any] = {"damping": self.damping, "damping_factor": self.damping_factor}
        onsager = optimal if self.damping == "mle" else {}
        damping = fixed if self.damping_factor else optimal
        if self.damping == "none":
            damping = {"damping": "none"}
        return {
            "mamp": ssm.MAMP(**damping, denoiser=denoiser),
            "oamp": ssm.OAMP(**damping, denoiser=denoiser),
            "krylov": ssm.KrylovMAMP(denoiser=denoiser),
            "amp": ssm.AMP(**onsager, denoiser=denoiser),
            "camp": ssm.CAMP(**onsager, denoiser=denoiser),
            "utamp": ssm.UTAMP(denoiser=denoiser),
        } | {name: curve.algorithm for name, curve in self.extra_curves.items()}

    def _build_printed_variant(self) -> ssm.Algorithm | None:
        """Return the selected algorithm with covariance="printed", or None if unsupported."""
        selected = self._get_selected_algorithm()
        if isinstance(selected, ssm.MAMP) and self.effective_algorithm_key not in self.extra_curves:
            with suppress(ValueError):
                printed = replace(selected, covariance="printed")
                return None if self._get_unsupported_reason(printed) else printed
        return None

    def _build_spectrum(self) -> ssm.Spectrum:
        if self.matrix == "file" and self.file_spectrum:
            return self.file_spectrum
        return ssm.MarchenkoPastur() if self.matrix == "iid" else ssm.Geometric(self.kappa)

    def _build_prior(self) -> ssm.Prior:
        """Return the selected prior, normalized to unit power."""
        sparsity = self.sparsity
        match self.prior:
            case "sparse" | "sparse-complex":
                return ssm.BernoulliGaussian(sparsity, complex=self.prior == "sparse-complex")
            case "positive":
                mean, variance = (0.9 / sparsity) ** 0.5, 0.1 / sparsity
                return ssm.GaussianMixture([1 - sparsity, sparsity], [0, mean], [0, variance])
            case "ternary":
                amplitude = sparsity**-0.5
                return ssm.Alphabet(
                    [-amplitude, 0, amplitude], [sparsity / 2, 1 - sparsity, sparsity / 2]
                )
            case "16qam" | "64qam":
                return ssm.QAM(int(self.prior[:2]))
        return {"gaussian": ssm.Gaussian(), "bpsk": ssm.BPSK(), "qpsk": ssm.QPSK()}[self.prior]

    def _build_denoiser(self) -> ssm.Denoiser | None:
        if self.denoiser == "mismatched":
            is_complex = self.scenario.prior.is_complex
            return ssm.BernoulliGaussian(self.assumed_sparsity, complex=is_complex)
        return ssm.SoftThreshold(self.threshold) if self.denoiser == "soft" else None


def _swap_damping_side(algorithm: ssm.Algorithm) -> ssm.Algorithm:
    if algorithm.damping not in ("mle", "nle") or isinstance(algorithm, ssm.AMP | ssm.CAMP):
        return algorithm
    return replace(algorithm, damping="nle" if algorithm.damping == "mle" else "mle")
