"""The By band colour scale: blue stripes where a covariance is L-banded, warm colours elsewhere.

One heatmap trace carries both, so a slider drag changes only its array. Its z runs from −1 to 1:
departures below the band, then the stripes, then departures above the band.
"""

from math import ceil, sqrt

import numpy as np

import ssmamp_core as ssm
from ssmamp_core.arrays import Array
from ssmamp_widgets.figures.specs import Spec

PREDICTED_TOLERANCE = 1e-3
"""The largest departure from its band at which a predicted entry counts as on the band."""

MAX_CONCLUSIVE_TOLERANCE = 0.2
"""A larger tolerance would hide the departures that a short damping length leaves."""

_MIN_NOISE_FACTOR = 6  # The tolerance of a measured entry in units of 1/√N, for a dense signal.
_KURTOSIS_NOISE_FACTOR = 2.5  # The same in units of √(kurtosis/N), for a sparse signal.
_MAX_STRIPE_COUNT = 80  # More stripes would be too thin to see.
_SHADE_COUNT = 15
_STRIPES_END = 1 / 3  # The stripes take |z| below this value.
_DEPARTURES_START = 0.35  # The gap keeps departures apart from stripes in a 256-colour palette.


def compute_tolerance(trajectory: ssm.Trajectory) -> float:
    """Return the largest departure from L-banded that rounding or sampling noise explains."""
    if trajectory.n is None or trajectory.signal_kurtosis is None:
        return PREDICTED_TOLERANCE
    # A sparse x has few non-zero entries, so its effective sample size is N / kurtosis.
    factor = max(_MIN_NOISE_FACTOR, _KURTOSIS_NOISE_FACTOR * sqrt(trajectory.signal_kurtosis))
    return float(f"{factor / sqrt(trajectory.n):.2g}")  # Rounded, so that the key is exact.


def apply_band_colours(heatmap: Spec, values: Array, tolerance: float) -> None:
    """Colour `heatmap` by the departures (v_ij − v_max(i,j)) / √(v_ii v_jj) of `values`.

    An entry within `tolerance` takes its band's stripe. Others follow the square root of their
    departure. NaN entries stay blank. `heatmap` must have the colour limits −1 and 1.
    """
    size, variances = len(values), values.diagonal()
    bands = np.maximum.outer(np.arange(size), np.arange(size))
    stds = np.sqrt(np.abs(variances))
    scale = np.outer(stds, stds)
    # As in lbanded.deviation, a row with zero variance has no departure.
    departures = (values - variances[bands]) / np.where(scale == 0, np.inf, scale)
    max_departure = max(1, 2 * tolerance)
    fractions = np.sqrt(((np.abs(departures) - tolerance) / (max_departure - tolerance)).clip(0, 1))
    off_band_z = np.sign(departures) * (_DEPARTURES_START + (1 - _DEPARTURES_START) * fractions)
    is_on_band = np.abs(departures) <= tolerance
    heatmap["z"] = np.where(is_on_band, _compute_stripe_levels(size)[bands], off_band_z)
    heatmap["colorscale"] = _COLOUR_SCALE
    labels = [f"−{max_departure:g}", f"on band<br>±{tolerance:g}", f"+{max_departure:g}"]
    heatmap["colorbar"] |= {"tickvals": [-1, 0, 1], "ticktext": labels}


def _compute_stripe_levels(band_count: int) -> Array:
    """Return the z of each band: shades darken along the diagonal, and alternate in lightness."""
    stripes = np.arange(band_count) // ceil(band_count / _MAX_STRIPE_COUNT)
    colour_indices = 2 * (stripes * _SHADE_COUNT // (stripes[-1] + 1)) + stripes % 2
    return np.asarray(_STRIPES_END * ((colour_indices + 0.5) / _SHADE_COUNT - 1))


def _build_colour_scale() -> list[tuple[float, str]]:
    """Return brown to vermilion, the blue stripes, then pale yellow to amber.

    Blue against warm colours survives every type of colour blindness, and lightness gives the sign.
    """
    shades = np.linspace([125, 195, 235], [10, 75, 155], _SHADE_COUNT)
    stripes = np.stack([shades, shades + 0.25 * (255 - shades)], axis=1).reshape(-1, 3)
    edges = np.linspace(1 - _STRIPES_END, 1 + _STRIPES_END, len(stripes) + 1) / 2
    colours = [f"#{bytes(stripe).hex()}" for stripe in stripes.round().astype(int).tolist()]
    positions = [0, *edges.round(4).repeat(2).tolist(), 1]
    stops = ["#5c1f00", "#d9601a", *np.repeat(colours, 2).tolist(), "#fdeea8", "#f2c200"]
    return list(zip(positions, stops, strict=True))


_COLOUR_SCALE = _build_colour_scale()
