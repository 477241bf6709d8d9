"""Iterated local search for a support that no addition, deletion or swap improves."""

from typing import NamedTuple

import numpy as np

from ssmamp_core.arrays import abs_squared
from ssmamp_core.solver.methods.interface import HistoryRecorder
from ssmamp_core.solver.methods.support.posterior import (
    NormalEquations,
    SlabParameters,
    SupportPosterior,
    SweepTable,
)
from ssmamp_core.solver.methods.support.priors import MIN_SLAB_SNR, compute_log_size_priors
from ssmamp_core.solver.problem import Problem

PERTURBATION_SIZES = 2, 6, 18
"""The numbers of entries to force in. Some entries help only together, not one at a time."""
MIN_LOG_GAIN = 0.1
"""A smaller gain in log probability may be rounding error, on which the search could cycle."""


class LocalOptimum(NamedTuple):
    """A support with a slab fitted to it, and their log posterior probability."""

    posterior: SupportPosterior
    score: float

    @property
    def size(self) -> int:
        return len(self.posterior.active)

    def is_close_to(self, other: "LocalOptimum") -> bool:
        """Whether the two estimates differ by less than the other's posterior deviation."""
        distance = abs_squared(self.posterior.z - other.posterior.z).sum()
        return bool(distance <= other.posterior.variances.sum())


class LocalSearch:
    """Optimises supports of up to `max_size` entries under a wide slab, whatever the prior."""

    def __init__(self, problem: Problem, max_size: int, recorder: HistoryRecorder) -> None:
        self._problem, self._max_size, self._recorder = problem, max_size, recorder
        self._equations = NormalEquations(problem.matrix, problem.y)
        self._log_priors = compute_log_size_priors(self._equations.size, max_size)

    def optimize(self, active: list[int]) -> LocalOptimum:
        """Alternate between greedy moves and refitting the slab, while the score rises."""
        current = self._score(active)
        while True:
            table = SweepTable(current.posterior, self._log_priors)
            self._apply_flips(table)
            self._apply_swaps(table)
            candidate = self._score(table.active) if table.flip_count else current
            if candidate.score < current.score + MIN_LOG_GAIN:
                return current
            current = candidate
            if current.size == self._max_size:
                return current

    def perturb(self, optimum: LocalOptimum) -> LocalOptimum:
        """Force in the best few entries and optimise again, for as long as that helps."""
        for count in PERTURBATION_SIZES:
            table = SweepTable(optimum.posterior, self._log_priors)
            for _ in range(min(count, self._max_size - optimum.size)):
                gains = np.where(table.is_active, -np.inf, table.compute_flip_gains())
                table.flip(int(gains.argmax()))
            if (candidate := self.optimize(table.active)).score > optimum.score + MIN_LOG_GAIN:
                return self.perturb(candidate)
        return optimum

    def _apply_flips(self, table: SweepTable) -> None:
        for _ in range(2 * self._max_size):
            gains = table.compute_flip_gains()
            if gains.max() < MIN_LOG_GAIN:
                return
            table.flip(int(gains.argmax()))

    def _apply_swaps(self, table: SweepTable) -> None:
        active = table.active.copy()
        for i in np.compress(table.compute_swap_gains(active).max(axis=1) > MIN_LOG_GAIN, active):
            # Earlier swaps have changed the gains.
            if (j := int(table.compute_swap_gains([i]).argmax())) != i:
                table.flip(i)
                table.flip(j)

    def _score(self, active: list[int]) -> LocalOptimum:
        """Take σ² from least squares, and each slab variance as |z_j|² or at least the median."""
        problem, equations = self._problem, self._equations
        m, n = problem.matrix.shape
        flat = SlabParameters(0.0, np.full(n, equations.y_energy or 1), problem.min_noise_variance)
        least_squares = SupportPosterior(equations, active, flat)
        active, powers = least_squares.active, abs_squared(least_squares.z)
        k = len(active)
        noise_variance = least_squares.residual_energy / max(m - k, 1)
        noise_variance = max(noise_variance, problem.noise_variance or problem.min_noise_variance)
        median = np.sort(powers[active])[k // 2] if k else equations.y_energy / MIN_SLAB_SNR
        median = max(median, MIN_SLAB_SNR * noise_variance)
        variances = np.maximum(powers, median)
        posterior = SupportPosterior(
            equations, active, SlabParameters(0.0, variances, noise_variance)
        )
        # Each fitted variance has an Occam penalty, or many entries that only fit noise would win.
        penalty = np.log1p(np.log(variances / median) / 2).sum()
        scales = np.asarray(problem.matrix.scales)
        mse = (posterior.variances / scales[posterior.active] ** 2).sum() / n
        self._recorder.record(posterior.z / scales, mse, posterior.residual_energy / m)
        return LocalOptimum(posterior, posterior.log_likelihood + self._log_priors[k] - penalty)
