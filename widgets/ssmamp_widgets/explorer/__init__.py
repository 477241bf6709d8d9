"""The explorer application: its settings, presets and views."""

from ssmamp_widgets.explorer.app import Explorer
from ssmamp_widgets.explorer.curves import CurvesView
from ssmamp_widgets.explorer.damping import DampingView
from ssmamp_widgets.explorer.iterations import IterationsView
from ssmamp_widgets.explorer.presets import PRESETS
from ssmamp_widgets.explorer.seeds import SeedsView
from ssmamp_widgets.explorer.settings import Settings
from ssmamp_widgets.explorer.sweep import SweepView
from ssmamp_widgets.explorer.theory import PhaseView, TransferView, compute_phase_map

__all__ = [
    "PRESETS",
    "CurvesView",
    "DampingView",
    "Explorer",
    "IterationsView",
    "PhaseView",
    "SeedsView",
    "Settings",
    "SweepView",
    "TransferView",
    "compute_phase_map",
]
