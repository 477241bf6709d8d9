"""Sufficient-Statistic Memory AMP: solvers for y = Ax + n, and their state evolution.

Equation numbers are those of Liu, Huang, Yang, Zhang and Kurkoski, arXiv:2112.15327.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ssmamp_core import lbanded
from ssmamp_core.amp.algorithms import MAMP, OAMP, Algorithm, KrylovMAMP
from ssmamp_core.amp.denoisers import Denoiser, SoftThreshold
from ssmamp_core.amp.messages import Message, MessageSpace
from ssmamp_core.amp.onsager import AMP, CAMP, UTAMP
from ssmamp_core.arrays import MSE_FLOOR, to_db
from ssmamp_core.model.clipping import Clipping
from ssmamp_core.model.outputs import Output
from ssmamp_core.model.priors import (
    BPSK,
    QAM,
    QPSK,
    Alphabet,
    BernoulliGaussian,
    Gaussian,
    GaussianMixture,
    Prior,
)
from ssmamp_core.model.quantiser import Quantiser
from ssmamp_core.model.scenario import Scenario
from ssmamp_core.model.spectra import Geometric, MarchenkoPastur, SingularValues, Spectrum
from ssmamp_core.status import Status
from ssmamp_core.study.diagnosis import Diagnosis, Finding, diagnose_iterates
from ssmamp_core.study.ensemble import Ensemble, iter_monte_carlo, monte_carlo
from ssmamp_core.study.prediction import predict
from ssmamp_core.study.replica import ReplicaPrediction, predict_replica
from ssmamp_core.study.results import Trajectory
from ssmamp_core.study.simulation import Instance, draw, simulate
from ssmamp_core.study.sweep import Sweep, iter_sweep, sweep
from ssmamp_core.study.transfer import (
    FixedPoint,
    FixedPoints,
    denoiser_transfer,
    final_mse,
    fixed_points,
    linear_transfer,
)
from ssmamp_core.wireless.channels import Kronecker, Multipath
from ssmamp_core.wireless.rates import error_rates, iter_error_rates
from ssmamp_core.wireless.results import ErrorRates

if TYPE_CHECKING:
    from ssmamp_core.model.matrix_checks import check_adjoint
    from ssmamp_core.model.spectrum_estimation import singular_values
    from ssmamp_core.solver.api import solve
    from ssmamp_core.solver.result import Diagnostic, Solution

__all__ = [
    "AMP",
    "BPSK",
    "CAMP",
    "MAMP",
    "MSE_FLOOR",
    "OAMP",
    "QAM",
    "QPSK",
    "UTAMP",
    "Algorithm",
    "Alphabet",
    "BernoulliGaussian",
    "Clipping",
    "Denoiser",
    "Diagnosis",
    "Diagnostic",
    "Ensemble",
    "ErrorRates",
    "Finding",
    "FixedPoint",
    "FixedPoints",
    "Gaussian",
    "GaussianMixture",
    "Geometric",
    "Instance",
    "Kronecker",
    "KrylovMAMP",
    "MarchenkoPastur",
    "Message",
    "MessageSpace",
    "Multipath",
    "Output",
    "Prior",
    "Quantiser",
    "ReplicaPrediction",
    "Scenario",
    "SingularValues",
    "SoftThreshold",
    "Solution",
    "Spectrum",
    "Status",
    "Sweep",
    "Trajectory",
    "check_adjoint",
    "denoiser_transfer",
    "diagnose_iterates",
    "draw",
    "error_rates",
    "final_mse",
    "fixed_points",
    "iter_error_rates",
    "iter_monte_carlo",
    "iter_sweep",
    "lbanded",
    "linear_transfer",
    "monte_carlo",
    "predict",
    "predict_replica",
    "simulate",
    "singular_values",
    "solve",
    "sweep",
    "to_db",
]

# These exports need SciPy. They are imported on first access, so the rest runs in a browser.
_LAZY_EXPORTS = {
    "Diagnostic": "solver.result",
    "Solution": "solver.result",
    "check_adjoint": "model.matrix_checks",
    "singular_values": "model.spectrum_estimation",
    "solve": "solver.api",
}

if not TYPE_CHECKING:  # A visible __getattr__ would make type checkers accept misspelt names.

    def __getattr__(name):
        if name not in _LAZY_EXPORTS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY_EXPORTS[name]}"), name)

    def __dir__():
        return [*globals(), *_LAZY_EXPORTS]
