"""Checks and live panels for the coding lessons, and the tools to write a check."""

from ssmamp_widgets.exercises.amp import (
    amp_panel,
    check_amp,
    check_denoiser,
    check_divergence,
    check_matched_filter,
    check_state_evolution,
    onsager_panel,
)
from ssmamp_widgets.exercises.feedback import Feedback, check, require, require_array
from ssmamp_widgets.exercises.memory import (
    check_conjugate_gradients,
    check_damping,
    check_memory,
    check_weights,
    conjugate_gradients_panel,
    race_panel,
)
from ssmamp_widgets.exercises.oamp import (
    bands_panel,
    check_band_deviation,
    check_covariance,
    check_extrinsic_step,
    check_lmmse_step,
    check_oamp,
    oamp_panel,
)
from ssmamp_widgets.exercises.problems import Matrix, Problem, draw_problem

__all__ = [
    "Feedback",
    "Matrix",
    "Problem",
    "amp_panel",
    "bands_panel",
    "check",
    "check_amp",
    "check_band_deviation",
    "check_conjugate_gradients",
    "check_covariance",
    "check_damping",
    "check_denoiser",
    "check_divergence",
    "check_extrinsic_step",
    "check_lmmse_step",
    "check_matched_filter",
    "check_memory",
    "check_oamp",
    "check_state_evolution",
    "check_weights",
    "conjugate_gradients_panel",
    "draw_problem",
    "oamp_panel",
    "onsager_panel",
    "race_panel",
    "require",
    "require_array",
]
