"""Expectation propagation (Minka, 2001): GVAMP with a variance for each row and each entry.

It assumes nothing about A, and costs one Cholesky factorisation per iteration. A Gaussian site
replaces each row's likelihood and each entry's prior. A site's cavity is the marginal under all
other sites. Each iteration updates the sites so that site times cavity has the mean and variance of
the true factor times the cavity. An array of sites has two rows: precision, and precision · mean.
"""

from math import ceil, sqrt
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from ssmamp_core.amp.generalised.stage import MIN_Z_VARIANCE_RATIO
from ssmamp_core.arrays import MSE_FLOOR, Array, abs_squared, as_real, mean_square
from ssmamp_core.model.matrix_checks import ZERO_RTOL
from ssmamp_core.model.mixture import Mixture
from ssmamp_core.solver.methods.interface import (
    Callback,
    HistoryRecorder,
    MethodResult,
    Options,
    require,
)
from ssmamp_core.solver.methods.prior_estimation import build_spike_and_slab, guess_prior
from ssmamp_core.solver.output_channel import AdditiveNoise, OutputChannel, ScaledOutput
from ssmamp_core.solver.posterior import (
    Posterior,
    build_prior,
    compute_denoiser_posterior,
    get_half_dimension,
    mix_posteriors,
)
from ssmamp_core.solver.problem import Problem
from ssmamp_core.status import Status

MAX_FLOPS, MAX_ENTRY_COUNT = 2**31, 2**22
"""The limits on (M + N)·N² and M·N, in real numbers, within which a run takes a few seconds."""
DAMPING_FACTOR = 0.5
"""The weight of a site's update. All sites update in parallel, so a larger one overshoots."""
MAX_PRECISION_RATIO = 1e4
"""A site's precision over its cavity's. Beyond this, rounding errors dominate the next cavity."""


class _Gaussians(NamedTuple):
    mean: Array
    variance: Array


def is_ep_affordable(problem: Problem) -> bool:
    m, n = (size * (1 + problem.is_complex) for size in problem.matrix.shape)
    return (m + n) * n * n <= MAX_FLOPS and m * n <= MAX_ENTRY_COUNT


def solve_ep(
    problem: Problem, options: Options, callback: Callback, initial: Posterior | None = None
) -> MethodResult:
    """Run a third of `max_iterations`. Without convergence, average the later half of them."""
    require(not problem.denoiser, "ep", "denoiser=None: only 'oamp' and 'lasso' take a denoiser")
    limits = f"(M + N)·N² ≤ {MAX_FLOPS} and M·N ≤ {MAX_ENTRY_COUNT}"
    require(is_ep_affordable(problem), "ep", f"{limits}, but A has shape {problem.matrix.shape}")
    state, recorder = _Sites(problem), HistoryRecorder(problem, callback)
    iterates: list[Posterior] = []
    name, tolerance = "expectation propagation", options.tolerance * DAMPING_FACTOR**2
    for _ in range(ceil(options.max_iterations / 3)):
        new = state.update()
        recorder.record(new.mean, new.mse, problem.compute_residual_power(new.mean))
        if iterates and _compute_distance(iterates[-1], new) <= tolerance * new.mse:
            status = Status.converged if problem.is_consistent(new) else Status.stalled
            return MethodResult(name, new, recorder.history, status)
        iterates.append(new)
    average = mix_posteriors(iterates[len(iterates) // 2 :])
    return MethodResult(name, average, recorder.history, Status.max_iterations)


def _compute_distance(old: Posterior, new: Posterior) -> float:
    return mean_square(new.mean - old.mean) + (sqrt(new.mse) - sqrt(old.mse)) ** 2


class _Sites:
    """The state of EP on z. It is real, since one part of a complex row can saturate alone."""

    def __init__(self, problem: Problem) -> None:
        matrix, (m, n) = problem.matrix, problem.matrix.shape
        self._problem, array = problem, matrix.to_array()
        self._channel = channel = problem.channel or OutputChannel(
            ScaledOutput(AdditiveNoise(), 1.0), problem.y, problem.noise_variance
        )
        self._noise_variance = channel.guess_noise_variance(channel.z_power)
        self._column_powers = abs_squared(array).sum(axis=0) / m
        if problem.is_complex:
            array = np.kron(array.real, np.eye(2)) + np.kron(array.imag, [[0, -1], [1, 0]])
        self._array = np.asfortranarray(array)
        # z/units has IID entries, where units = 1 (z is IID) or units = scales (x is IID).
        choices = matrix.unit_choices[-1 if problem.prior else 0 :]
        self._units = [np.broadcast_to(matrix.scales / each.scales, n) for each in choices]
        guess = guess_prior(m / n, channel.z_power * m / n, problem.is_complex)
        mixture = problem.prior.mixture if problem.prior else guess
        self._mixtures = [mixture] * len(choices)
        units = self._units[0]
        precision = 1 / (mixture.variance * units**2)
        self._entry_sites = self._stack(precision, precision * mixture.mean * units)
        flat_sites = np.zeros((2, len(self._array)))
        self._row_sites = self._fit_row_sites(self._compute_cavities(flat_sites)[1])[0]

    def update(self) -> Posterior:
        """Make one damped parallel update, and return the posterior of x."""
        entry_cavities, row_cavities = self._compute_cavities(self._row_sites)
        row_sites, innovation_ratio = self._fit_row_sites(row_cavities)
        self._noise_variance = self._channel.update_noise_variance(
            self._noise_variance,
            self._noise_variance * innovation_ratio,
            row_cavities.variance.min(),
        )
        entry_sites, posterior = self._fit_entry_sites(entry_cavities)
        self._row_sites += DAMPING_FACTOR * (row_sites - self._row_sites)
        self._entry_sites += DAMPING_FACTOR * (entry_sites - self._entry_sites)
        return posterior

    def _stack(self, precision: Array, shift: Array) -> Array:
        """Return the real sites for entries of z with these natural parameters."""
        count, shift = self._channel.part_count, shift.astype(self._problem.y.dtype)
        return np.array([count * precision.repeat(count), count * as_real(shift)])

    def _fit_row_sites(self, cavity: _Gaussians) -> tuple[Array, float]:
        """Return the sites, and the power by which y moves Az over its expected value."""
        channel = self._channel
        score, curvature = _compute_scores(
            channel, cavity, self._noise_variance / channel.part_count
        )
        precision = curvature / np.maximum(1 - curvature * cavity.variance, 1 / MAX_PRECISION_RATIO)
        shift = score + precision * (cavity.mean + cavity.variance * score)
        return np.array([precision, shift]), float(score @ score / (curvature.sum() or np.inf))

    def _fit_entry_sites(self, cavity: _Gaussians) -> tuple[Array, Posterior]:
        r = cavity.mean.view(self._problem.y.dtype)
        variance = cavity.variance.reshape(-1, self._channel.part_count).sum(axis=1)
        index = 0 if self._problem.prior else self._update_priors(r, variance)
        units, mixture = self._units[index], self._mixtures[index]
        z = compute_denoiser_posterior(
            build_prior(mixture), r / units, variance / units**2, self._noise_variance
        ).rescale(units)
        precision = 1 / np.maximum(z.variance, variance / MAX_PRECISION_RATIO) - 1 / variance
        # Where moment matching gives no positive precision, the site is far wider than the prior.
        max_power = (mixture.variances + abs_squared(mixture.means)).max() * units**2
        precision = np.maximum(precision, 0.01 / max_power)
        sites = self._stack(precision, precision * z.mean + (z.mean - r) / variance)
        return sites, z.rescale(1 / self._problem.matrix.scales)

    def _update_priors(self, r: Array, variance: Array) -> int:
        """Refit the prior for each choice of units, and return the index of the most likely."""
        log_likelihoods = []
        for index, units in enumerate(self._units):
            inputs = r / units, variance / units**2
            for _ in range(5):  # With one EM step, the slow drift would pass for convergence.
                self._mixtures[index] = self._refit(self._mixtures[index], units, *inputs)
            log_jacobian = 2 * get_half_dimension(r) * np.log(units).sum()
            log_likelihoods.append(
                self._mixtures[index].compute_responsibilities(*inputs)[1].sum() - log_jacobian
            )
        return int(np.argmax(log_likelihoods))

    def _refit(self, mixture: Mixture, units: Array, r: Array, variance: Array) -> Mixture:
        """Make one EM step for a zero-mean spike-and-slab prior. A richer one would overfit.

        The slab stays wide enough to give Az its power, since signs alone would let it collapse.
        """
        inclusion, means, variances = (
            each[-1] for each in mixture.compute_component_posteriors(r, variance)
        )
        density, powers = (inclusion.sum() + 1) / (r.size + 2), self._column_powers * units**2
        min_slab = self._channel.z_power / max(inclusion @ powers, powers.min())
        slab = np.average(abs_squared(means) + variances, weights=inclusion)
        slab = min_slab if self._channel.is_scale_invariant else max(slab, min_slab)
        return build_spike_and_slab(density, density * slab, mixture.is_complex)

    def _compute_cavities(self, row_sites: Array) -> tuple[_Gaussians, _Gaussians]:
        """Return the cavities of the entries of z and of the rows of Bz."""
        (entry_precisions, entry_shifts), (precisions, shifts) = self._entry_sites, row_sites
        center, deviation = entry_shifts / entry_precisions, entry_precisions**-0.5
        # In units of its own site's deviation, z has the covariance (I + gram)⁻¹ = root · rootᵀ.
        scaled = self._array * deviation
        gram = blas.dsyrk(1, scaled * np.sqrt(precisions)[:, None], trans=1)
        np.fill_diagonal(gram, 1 + (1 + ZERO_RTOL) * gram.diagonal())
        root = lapack.dtrtri(lapack.dpotrf(gram, overwrite_a=1)[0], overwrite_c=1)[0]
        whitened, image = blas.dtrmm(1, root, scaled, side=1), self._array @ center
        update = (shifts - precisions * image) @ whitened

        remaining = np.einsum("ij,ij->i", root, root)
        removed = np.maximum(1 - remaining, ZERO_RTOL)
        entries = _Gaussians(
            center + deviation * (root @ update) / removed, deviation**2 * remaining / removed
        )
        variance = np.einsum("ij,ij->i", whitened, whitened)
        variance = np.maximum(variance, MSE_FLOOR * variance.max())  # For a zero row
        fraction = np.maximum(1 - precisions * variance, ZERO_RTOL)
        mean = image + whitened @ update - variance * shifts
        return entries, _Gaussians(mean / fraction, variance / fraction)


def _compute_scores(channel: OutputChannel, cavity: _Gaussians, noise_variance: float) -> Array:
    """Return each row's first derivative of log p(y) by its cavity mean, and minus the second."""
    y, variances = (
        as_real(channel.y),
        np.maximum(cavity.variance, MIN_Z_VARIANCE_RATIO * noise_variance),
    )
    # An output takes one variance per call, so rows within a factor of e share one.
    bins, scores = np.floor(np.log(variances)), np.empty((2, y.size))
    for value in np.unique(bins):
        rows = bins == value
        shared = float(variances[rows].mean())
        mean, remaining = channel.output.posterior(
            y[rows], cavity.mean[rows], shared, noise_variance
        )
        score, curvature = (
            (mean - cavity.mean[rows]) / shared,
            (shared - remaining).clip(0) / shared**2,
        )
        # Convert to the row's own variance, as if y were z plus Gaussian noise.
        scores[:, rows] = [score, curvature] / (1 + curvature * (variances[rows] - shared))
    return scores
