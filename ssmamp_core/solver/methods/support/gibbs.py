"""A collapsed Gibbs sampler for the support, with flip and swap moves.

The model is that of stochastic search variable selection (George and McCulloch, 1997). The chain
stops on its Monte Carlo error, within a budget of operations, so the result never depends on time.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from ssmamp_core.arrays import Array
from ssmamp_core.solver.methods.interface import HistoryRecorder
from ssmamp_core.solver.methods.support.posterior import SupportPosterior, SweepTable
from ssmamp_core.solver.methods.support.priors import (
    compute_log_size_priors,
    sample_slab,
)
from ssmamp_core.solver.posterior import Posterior, get_half_dimension, mix_posteriors
from ssmamp_core.solver.problem import Problem

TARGET_STANDARD_ERROR = 0.015
"""The Monte Carlo standard error of every inclusion probability at which a chain stops."""
BATCH_COUNT = 8
"""The number of batches that estimate this error, and so the least number of sweeps."""
CHECK_INTERVAL = 32
"""The number of sweeps between tests of the error."""
CALL_OVERHEAD = 20_000
"""The interpreter's cost for one operation on the sweep table, in entries of that table."""


class _Sample(NamedTuple):
    x: Array  # The posterior mean given the support
    conditionals: Posterior


class Chain(NamedTuple):
    posterior: Posterior
    standard_error: float  # The largest among the inclusion probabilities


class GibbsSampler:
    """Samples supports of up to `max_size` entries, with σ² and the slab unless they are given."""

    def __init__(self, problem: Problem, max_size: int, recorder: HistoryRecorder) -> None:
        self._problem, self._recorder = problem, recorder
        self._rng, prior = np.random.default_rng(0), problem.prior
        self._log_priors = compute_log_size_priors(problem.matrix.shape[1], max_size, prior)

    def run_chain(self, state: SupportPosterior, budget: float) -> Chain:
        """Sweep from `state` until the error is small or `budget` table entries are updated."""
        samples: list[_Sample] = []
        while budget > 0 or len(samples) < BATCH_COUNT:
            state, sample, cost = self._sweep(state)
            samples.append(sample)
            budget -= cost
            if (
                len(samples) % CHECK_INTERVAL == 0
                and _estimate_error(samples) < TARGET_STANDARD_ERROR
            ):
                break
        return Chain(_summarize(samples), _estimate_error(samples))

    def _sweep(self, state: SupportPosterior) -> tuple[SupportPosterior, _Sample, int]:
        """Sample z, σ², the slab and then the support. Also return the cost."""
        problem, scales = self._problem, self._problem.matrix.scales
        z, residual_energy = state.sample(self._rng)
        noise_variance, expected_noise_variance = self._sample_noise_variance(residual_energy)
        slab, log_correction = sample_slab(problem, z, state.active, noise_variance, self._rng)
        state = SupportPosterior(state.equations, state.active, slab)
        table, k = SweepTable(state, self._log_priors), len(state.active)
        conditionals = table.compute_conditionals(expected_noise_variance).rescale(1 / scales)
        log_joint = state.log_likelihood + log_correction + self._log_priors[k]
        sample = _Sample(state.z / scales, conditionals._replace(log_evidence=log_joint))
        self._recorder.record(sample.x, conditionals.mse, state.residual_energy / problem.y.size)
        self._sample_flips(table)
        self._sample_swaps(table)
        if table.flip_count:
            state = SupportPosterior(state.equations, table.active, slab)
        # Building the table and its swap gains costs about as much as ten flips.
        return state, sample, (10 + table.flip_count) * (CALL_OVERHEAD + k * z.size)

    def _sample_noise_variance(self, residual_energy: float) -> tuple[float, float]:
        """Return a draw of σ² under Jeffreys' prior, and its conditional mean."""
        problem, half = self._problem, get_half_dimension(self._problem.y)
        shape, floor = half * problem.y.size, problem.min_noise_variance
        divisors = self._rng.standard_gamma(shape), max(shape - 1, half)
        draw, mean = (max(half * residual_energy / divisor, floor) for divisor in divisors)
        return problem.noise_variance or draw, problem.noise_variance or mean

    def _sample_flips(self, table: SweepTable) -> None:
        """Update each entry in turn, skipping ahead to the next one that flips."""
        thresholds, start = self._rng.logistic(size=table.is_active.size), 0
        while (is_flipped := (table.compute_flip_gains() > thresholds)[start:]).any():
            start += int(is_flipped.argmax()) + 1
            table.flip(start - 1)

    def _sample_swaps(self, table: SweepTable) -> None:
        """Resample the index of each active entry in turn, skipping to the next that moves."""
        pending = self._rng.permutation(sorted(table.active)).tolist()
        block_size = max(CALL_OVERHEAD // (4 * table.is_active.size), 1)
        while block := pending[:block_size]:
            gains = table.compute_swap_gains(block)
            # exp is slow where it underflows.
            totals = np.exp(np.maximum(gains - gains.max(axis=1)[:, None], -200)).cumsum(axis=1)
            targets = (totals < totals[:, -1:] * self._rng.random((len(block), 1))).sum(axis=1)
            has_moved = targets != block
            last = int(has_moved.argmax()) if has_moved.any() else len(block) - 1
            del pending[: last + 1]
            if has_moved[last]:
                table.flip(block[last])
                table.flip(int(targets[last]))


def _discard_burn_in(samples: list[_Sample]) -> list[_Sample]:
    """Drop about the first quarter, leaving a multiple of BATCH_COUNT."""
    return samples[-BATCH_COUNT * max(3 * len(samples) // (4 * BATCH_COUNT), 1) :]


def _estimate_error(samples: list[_Sample]) -> float:
    """Return the largest standard error of an inclusion probability, by batch means."""
    inclusion = np.array([each.conditionals.inclusion for each in _discard_burn_in(samples)])
    batch_means = inclusion.reshape(BATCH_COUNT, -1, inclusion.shape[1]).mean(axis=1)
    return float(batch_means.std(axis=0, ddof=1).max()) / sqrt(BATCH_COUNT)


def _summarize(samples: list[_Sample]) -> Posterior:
    """Average the samples. log p(y) is the mean of log p(y, S) plus the entropy of S."""
    estimates, conditionals = zip(*_discard_burn_in(samples), strict=True)
    # The mean of the conditionals would not fit y, since each ignores the changes of the others.
    posterior = mix_posteriors(conditionals).recenter(np.mean(estimates, axis=0))
    # The entropy lies between the sums of the conditional and of the marginal entropies. Their
    # mean is exact for entries that depend on each other in pairs.
    lower_bound = np.mean([_compute_entropy(each.inclusion) for each in conditionals])
    entropy = (float(lower_bound) + _compute_entropy(posterior.inclusion.clip(0, 1))) / 2
    return posterior._replace(log_evidence=posterior.log_evidence + entropy)


def _compute_entropy(inclusion: Array) -> float:
    return float((entr(inclusion) + entr(1 - inclusion)).sum())
