"""Each algorithm's colour and label, and the plotly template of every figure.

The main colours follow the Okabe–Ito palette for colour-blind readers. All colours, including
the translucent greys, are legible on light and dark backgrounds.
"""

from typing import Any

import ssmamp_core as ssm

BLUE = "#0b7bc1"
ORANGE = "#e69f00"
GREEN = "#009e73"
PINK = "#cc79a7"
SKY = "#56b4e9"
RED = "#d55e00"
GREY = "#858c96"
SCARLET = "#e0243a"
_VIOLET, _OLIVE, _BROWN, _WINE = "#7a68c9", "#999933", "#96604a", "#a83279"
_PURPLE, _LEAF, _TEAL, _SLATE, _MAGENTA = "#9440b8", "#4d8f1f", "#0f8b99", "#64749b", "#e04fb4"

FALLBACK_COLOURS = (
    "#c13ee0",
    "#00b3b3",
    "#6fb52c",
    "#ff7f8e",
    "#4a55f0",
    "#5c7f78",
    "#b79cf0",
    "#c9a27e",
)
"""Colours for custom algorithms, and for those whose default colour is already in the figure."""

EXACT_RECOVERY_DB = -100
"""MSE threshold in dB below which recovery is reported as exact; the lower limit of MSE axes."""

_AXIS_STYLE = {
    "gridcolor": "rgba(133,140,150,0.18)",
    "linecolor": "rgba(133,140,150,0.6)",
    "tickcolor": "rgba(133,140,150,0.6)",
    "showline": True,
    "zeroline": False,
    "ticks": "outside",
    "ticklen": 3,
    "automargin": True,
    "title": {"standoff": 6, "font": {"size": 13}},
}

TEMPLATE: dict[str, Any] = {
    "layout": {
        "font": {
            "family": "system-ui, 'Segoe UI', Helvetica, Arial, sans-serif",
            "size": 12,
            "color": "#1f2630",
        },
        "colorway": [BLUE, ORANGE, GREEN, PINK, SKY, RED],
        "title": {"x": 0.02, "y": 1, "yanchor": "top", "pad": {"t": 22}, "font": {"size": 15}},
        "xaxis": _AXIS_STYLE,
        "yaxis": _AXIS_STYLE,
        "legend": {"traceorder": "normal"},
        "hoverlabel": {"namelength": -1},
    }
}


def label(algorithm: ssm.Algorithm, is_generalised: bool = False) -> str:
    """Return an algorithm's legend label.

    Parameters
    ----------
    algorithm : Algorithm
        The algorithm to label.
    is_generalised : bool, default False
        Whether the output channel is non-linear, in which case OAMP is labelled GVAMP.

    Returns
    -------
    str
        The algorithm's name, followed by "as printed" if it uses the paper's L-banded estimator
        of the denoiser's error covariance.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> from ssmamp_widgets import theme
    >>> theme.label(ssm.OAMP(), is_generalised=True)
    'GVAMP'
    """
    if is_generalised and type(algorithm) is ssm.OAMP:
        return algorithm.name.replace("OAMP", "GVAMP", 1)
    return f"{algorithm.name} as printed" if algorithm.assumes_band else algorithm.name


def colour(algorithm: ssm.Algorithm) -> str:
    """Return an algorithm's default line colour.

    Parameters
    ----------
    algorithm : Algorithm
        The algorithm. Its type and damping settings determine the colour.

    Returns
    -------
    str
        The colour as ``"#rrggbb"``.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> from ssmamp_widgets import theme
    >>> theme.colour(ssm.OAMP()) == theme.ORANGE
    True
    """
    if type(algorithm) is not ssm.MAMP:
        colours: dict[tuple[type, str], str] = {
            (ssm.AMP, "none"): SCARLET,
            (ssm.AMP, "mle"): _PURPLE,
            (ssm.CAMP, "none"): _LEAF,
            (ssm.CAMP, "mle"): _TEAL,
            (ssm.UTAMP, "none"): _SLATE,
            (ssm.OAMP, "none"): ORANGE,
            (ssm.KrylovMAMP, "none"): SKY,
        }
        return colours.get((type(algorithm), algorithm.damping), FALLBACK_COLOURS[0])
    if algorithm.damping_factor:
        return _MAGENTA
    if algorithm.assumes_band:
        return _WINE
    return {
        "none": PINK,
        "mle": BLUE if algorithm.length is None else _VIOLET,
        "nle": GREEN if algorithm.length == 3 else _OLIVE,
        "both": _BROWN,
    }[algorithm.damping]


def to_rgba(hex_colour: str, opacity: float) -> str:
    """Convert `hex_colour` to a CSS ``rgba()`` colour with the given `opacity`, from 0 to 1."""
    red, green, blue = bytes.fromhex(hex_colour.removeprefix("#"))
    return f"rgba({red},{green},{blue},{opacity})"


def is_exact_recovery(mse: float) -> bool:
    """Return whether `mse`, on a linear scale, is below `EXACT_RECOVERY_DB` in dB."""
    return bool(ssm.to_db(mse) < EXACT_RECOVERY_DB)


def format_db(mse: float) -> str:
    """Format `mse`, given on a linear scale, in dB with one decimal, such as "−30.0 dB"."""
    return f"{ssm.to_db(mse):.1f} dB".replace("-0.0", "0.0").replace("-", "−")
