"""Functions that turn results into plotly figures.

Each figure function ``f`` also has ``f.spec(...)``, which returns the figure as a plain dict
and is much faster.
"""

from ssmamp_widgets.figures.curves import Curve, mse
from ssmamp_widgets.figures.damping import damping
from ssmamp_widgets.figures.heatmaps import COVARIANCE_TITLES, covariance, matrix
from ssmamp_widgets.figures.iterates import diagnosis
from ssmamp_widgets.figures.iteration import error_histogram, estimate, weights
from ssmamp_widgets.figures.pgfplots import to_pgfplots
from ssmamp_widgets.figures.specs import (
    Spec,
    build_axis,
    build_layout,
    build_line_trace,
    build_marker_trace,
    captioned,
    figure,
)
from ssmamp_widgets.figures.sweeps import error_rates, sweep
from ssmamp_widgets.figures.theory import phase_map, transfer

__all__ = [
    "COVARIANCE_TITLES",
    "Curve",
    "Spec",
    "build_axis",
    "build_layout",
    "build_line_trace",
    "build_marker_trace",
    "captioned",
    "covariance",
    "damping",
    "diagnosis",
    "error_histogram",
    "error_rates",
    "estimate",
    "figure",
    "matrix",
    "mse",
    "phase_map",
    "sweep",
    "to_pgfplots",
    "transfer",
    "weights",
]
