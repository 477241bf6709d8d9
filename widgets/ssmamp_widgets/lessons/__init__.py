"""The lessons' live panels. Each is a widget that works in any notebook or layout.

Their figures are plain functions in ``lessons.charts`` and ``ssmamp_widgets.figures``.
"""

from ssmamp_widgets.lessons import charts, claims, experiments
from ssmamp_widgets.lessons.amp import amp_panel, denoiser_panel, overshoot_panel
from ssmamp_widgets.lessons.banded import banding_panel, diagonal_panel, weights_panel
from ssmamp_widgets.lessons.common import style_page
from ssmamp_widgets.lessons.damping import (
    damping_panel,
    length_panel,
    ss_amp_panel,
    threshold_panel,
)
from ssmamp_widgets.lessons.detection import channel_panel, detection_panel, error_rates_panel
from ssmamp_widgets.lessons.finite_size import krylov_panel, stability_panel, steps_panel
from ssmamp_widgets.lessons.memory import evolution_panel, memory_panel, staircase_panel
from ssmamp_widgets.lessons.one_bit import bits_panel, budget_panel, four_bands_panel, sign_panel
from ssmamp_widgets.lessons.paper import instability_claims_panel, paper_panel

__all__ = [
    "amp_panel",
    "banding_panel",
    "bits_panel",
    "budget_panel",
    "channel_panel",
    "charts",
    "claims",
    "damping_panel",
    "denoiser_panel",
    "detection_panel",
    "diagonal_panel",
    "error_rates_panel",
    "evolution_panel",
    "experiments",
    "four_bands_panel",
    "instability_claims_panel",
    "krylov_panel",
    "length_panel",
    "memory_panel",
    "overshoot_panel",
    "paper_panel",
    "sign_panel",
    "ss_amp_panel",
    "stability_panel",
    "staircase_panel",
    "steps_panel",
    "style_page",
    "threshold_panel",
    "weights_panel",
]
