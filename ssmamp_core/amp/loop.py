"""The iteration loop shared by `predict`, `simulate`, `solve` and `error_rates`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ssmamp_core.amp.damping import Damping
from ssmamp_core.amp.generalised.stage import OutputStage, ZEstimate
from ssmamp_core.amp.state import Context, DampedOutput, DenoisingStep, LinearStep
from ssmamp_core.arrays import Array


class Pipeline(NamedTuple):
    """The stateful components of one run or state evolution: γ and φ, each with its damping."""

    linear: LinearStep
    gamma_damping: Damping
    denoising: DenoisingStep
    phi_damping: Damping
    noise_variance: float
    output_stage: OutputStage | None = None  # None if the output channel is linear


class Iterate(NamedTuple):
    """The state after iteration t.

    Attributes
    ----------
    x, r : DampedOutput
        The linear step's damped input x_t and damped output r_t.
    estimate : ndarray or None
        The denoiser's estimate of x from r_t. None in state evolution.
    mse : float
        The estimated MSE of `estimate`.
    matvec_count : int
        The cumulative number of matvecs.
    p : ZEstimate or None
        The output stage's input p_t. None if the output channel is linear.
    z : DampedOutput or None
        The output stage's pseudo-measurements z̃_t. None if the output channel is linear.
    """

    x: DampedOutput
    r: DampedOutput
    estimate: Array | None
    mse: float
    matvec_count: int
    p: ZEstimate | None
    z: DampedOutput | None


def iterate(pipeline: Pipeline, iterations: int) -> Iterator[Iterate]:
    """Run (62) and yield the state after each iteration. Stop early if v^γ_t is not finite."""
    linear, gamma_damping, denoising, phi_damping, noise_variance, stage = pipeline
    denoised = denoising.initialise()
    for _ in range(iterations):
        x = phi_damping.damp(denoising.send(denoised))  # (62b)
        context = Context(noise_variance, denoised)
        p, linear_input, context = stage.send(x, context) if stage else (None, x, context)
        r = gamma_damping.damp(linear.send(linear_input, context))  # (62a)
        if not r.variance < np.inf:
            return
        denoised = denoising.denoise(r)
        matvec_count = denoising.matvec_count + linear.matvec_count
        if stage:
            matvec_count += stage.matvec_count
        yield Iterate(x, r, denoised.estimate, denoised.mse, matvec_count, p, context.measurements)
