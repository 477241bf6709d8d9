"""Vectorised root finding for the fixed points of OAMP's state evolution."""

from collections.abc import Callable, Sequence

import numpy as np

from ssmamp_core.amp.denoising import compute_extrinsic_variance
from ssmamp_core.amp.generalised.output_estimators import compute_lmmse_z_variance
from ssmamp_core.arrays import Array, to_db
from ssmamp_core.model.output_transfer import OutputTransfer, stack_transfers
from ssmamp_core.model.priors import Prior
from ssmamp_core.model.scenario import Scenario

BATCH_SIZE = 64
"""Number of scenarios, or of values of v^γ for one scenario, evaluated per NumPy call."""

BOUND_MARGIN_DB = 0.01
"""Margin in dB added to an upper bound on v^γ, which rounding may put below the fixed point."""

COARSE_STEP_DB = 0.5
"""Spacing in dB of the grid of v^γ on which a batched search brackets the fixed points."""

NODE_CHUNK_SIZE = 256
"""Number of quadrature nodes summed at once, which bounds the memory for a long spectrum."""


def _compute_mmse_chunk_size(prior: Prior) -> int:
    """Return the number of variances per `prior.mmse` call, fewer for more mixture components."""
    return max(2048 // int(prior.scalar_equivalent.mixture.weights.size) ** 2, 16)


def compute_mmse_in_chunks(prior: Prior, v_gamma: Array) -> Array:
    """Return ``prior.mmse(v_gamma)``, evaluated in chunks to bound the memory use."""
    return _evaluate_in_chunks(prior.mmse, v_gamma, _compute_mmse_chunk_size(prior))


def _evaluate_in_chunks(
    function: Callable[[Array], Array], v_gamma: Array, chunk_size: int
) -> Array:
    """Apply the elementwise `function` to `v_gamma`, `chunk_size` entries at a time."""
    variances = v_gamma.ravel()
    starts = range(0, variances.size, chunk_size)
    chunks = [function(variances[start : start + chunk_size]) for start in starts]
    return np.concatenate(chunks).reshape(v_gamma.shape)


def refine_root(
    function: Callable[[Array], Array], upper_db: Array, width_db: float, refinement_count: int = 1
) -> Array:
    """Return the v^γ at which `function` of v^γ in dB is zero, within `width_db` below `upper_db`.

    The bracket shrinks 16-fold `refinement_count` times, before a linear interpolation.
    """
    for _ in range(refinement_count):
        width_db /= 16
        values = function(upper_db - width_db * np.arange(17))
        has_sign_changed = (values[:, 1:] < 0) != (values[:, :1] < 0)
        index = has_sign_changed.argmax(axis=1)[:, None]
        upper_db = upper_db - index * width_db
    at_upper, at_lower = (np.take_along_axis(values, index + k, axis=1) for k in (0, 1))
    return np.asarray(10 ** ((upper_db - width_db * at_upper / (at_upper - at_lower)) / 10))


class FixedPointSearch:
    """OAMP's state evolution for a batch of scenarios. Every array has one row per scenario.

    Parameters
    ----------
    scenarios : sequence of Scenario
        They must have the same prior and the same number of quadrature nodes, and either all or
        none must have a non-linear output channel.
    rule_size : int, default 64
        Requested size of the quadrature rule for each spectrum.
    """

    def __init__(self, scenarios: Sequence[Scenario], rule_size: int = 64) -> None:
        rules = [
            scenario.spectrum.compute_quadrature(scenario.delta, rule_size)
            for scenario in scenarios
        ]
        self._nodes = np.array([[rule.nodes] for rule in rules])
        self._weights = np.array([rule.weights for rule in rules])[..., None]
        self._delta = np.array([[scenario.delta] for scenario in scenarios])
        self._noise_variance = np.array([[scenario.noise_variance] for scenario in scenarios])
        self._prior = scenarios[0].prior
        self._v_phi_cache: dict[float, float] = {}  # Keyed by v^γ in dB
        transfers = [scenario.output_transfer for scenario in scenarios if scenario.output_transfer]
        self._output_transfer = stack_transfers(transfers) if transfers else None

    def apply_linear_transfer(self, v_phi: Array) -> Array:
        """Return the LMMSE step's extrinsic variance v^γ for the input variance `v_phi` (75f)."""
        noise_variance = self._noise_variance
        if self._output_transfer:
            noise_variance = self._solve_equivalent_noise(self._output_transfer, v_phi)
        return self._compute_v_gamma(v_phi, noise_variance)

    def compute_min_v_gamma_db(self) -> Array:
        """Return the matched-filter lower bound on v^γ in dB, the least equivalent noise."""
        noise_variance = self._noise_variance
        if self._output_transfer:
            v_p = self._prior.power / self._delta * np.logspace(-20, 0, 100)
            min_v_n = self._output_transfer(v_p).min(axis=1, keepdims=True)
            noise_variance = np.minimum(noise_variance, min_v_n)
        return to_db(noise_variance)

    def compute_initial_v_gamma_db(self) -> Array:
        """Return v^γ at the first iteration, in dB."""
        v_phi = np.full_like(self._noise_variance, self._prior.mixture.variance)
        return to_db(self.apply_linear_transfer(v_phi))

    def compute_increment_db(self, v_gamma_db: Array) -> Array:
        """Return the change of `v_gamma_db` in one iteration, which is zero at a fixed point."""
        if len(v_gamma_db) == 1:
            v_phi = self._apply_denoiser_transfer(v_gamma_db)
        else:
            v_phi = self._apply_cached_denoiser_transfer(v_gamma_db)
        return np.asarray(to_db(self.apply_linear_transfer(v_phi)) - v_gamma_db)

    def compute_residual_db(self, v_gamma_db: Array) -> Array:
        """Return a function of `v_gamma_db` whose roots are all of the fixed points.

        With an output channel, one v^φ can have several self-consistent v^n, of which
        `compute_increment_db` follows the largest. This uses the one v^n that yields `v_gamma_db`.
        """
        if not self._output_transfer:
            return self.compute_increment_db(v_gamma_db)
        v_gamma, v_phi = 10 ** (v_gamma_db / 10), self._apply_denoiser_transfer(v_gamma_db)
        # Bisect in log v^n, on which v^γ depends monotonically, starting from the bound v^n ≤ v^γ.
        v_n = v_gamma
        for log_step in 32 * 0.5 ** np.arange(30):
            candidate = v_n * np.exp(-log_step)
            v_n = np.where(self._compute_v_gamma(v_phi, candidate) >= v_gamma, candidate, v_n)
        updated_v_n = self._output_transfer(self._compute_v_p(v_phi, v_n))
        return np.asarray(to_db(self._compute_v_gamma(v_phi, updated_v_n)) - v_gamma_db)

    def find_largest_fixed_point(self) -> Array:
        """Return the largest fixed point v^γ. Two fixed points within 0.5 dB may be missed."""
        step_db, upper_db = COARSE_STEP_DB, self.compute_initial_v_gamma_db() + BOUND_MARGIN_DB
        batch_size = min(_compute_mmse_chunk_size(self._prior), BATCH_SIZE)
        grid_size = max(batch_size // len(upper_db), 1)
        while True:
            # Aligning all rows to one grid lets them share the cached denoiser transfer.
            upper_db = step_db * np.ceil(upper_db / step_db)
            grid_db = upper_db - step_db * np.arange(1, grid_size + 1)
            increment_db = self.compute_increment_db(grid_db)
            is_decreasing = increment_db < 0
            is_unbracketed = is_decreasing.all(axis=1, keepdims=True)
            if not is_unbracketed.any():
                upper_db = upper_db - step_db * is_decreasing.argmin(axis=1)[:, None]
                return refine_root(self.compute_increment_db, upper_db, step_db)
            # The recursion is monotone, so the next iterate also bounds the fixed point from above.
            next_db = grid_db[:, -1:] + np.minimum(increment_db[:, -1:] + BOUND_MARGIN_DB, 0)
            upper_db = np.where(is_unbracketed, next_db, upper_db)

    def find_stable_fixed_points(self) -> Array:
        """Return each row's stable fixed points v^γ in decreasing order, padded with its last."""
        step_db = COARSE_STEP_DB
        max_db = step_db * np.ceil((self.compute_initial_v_gamma_db() + BOUND_MARGIN_DB) / step_db)
        min_db = step_db * np.floor((self.compute_min_v_gamma_db() - BOUND_MARGIN_DB) / step_db)
        offsets_db = np.arange(0, (max_db - min_db).max() + step_db / 2, step_db)
        grid_db = np.maximum(max_db - offsets_db, min_db)
        is_decreasing = self.compute_increment_db(grid_db) < 0
        root_counts = np.cumsum(is_decreasing[:, :-1] & ~is_decreasing[:, 1:], axis=1)
        roots = []
        for count in range(1, root_counts.max() + 1):
            index = (root_counts == np.minimum(count, root_counts[:, -1:])).argmax(axis=1)
            upper_db = np.take_along_axis(grid_db, index[:, None], axis=1)
            roots.append(refine_root(self.compute_increment_db, upper_db, step_db))
        return np.hstack(roots)

    def compute_replica_potential(self, v_gamma: Array, mse: Array) -> Array:
        """Return a linear model's potential in bits, at the fixed points `v_gamma` with `mse`."""
        prior, scalar_mixture = self._prior, self._prior.scalar_equivalent.mixture
        v_phi = compute_extrinsic_variance(mse, v_gamma, prior.mixture.variance)
        information = _evaluate_in_chunks(
            scalar_mixture.compute_mutual_information, v_gamma, _compute_mmse_chunk_size(prior)
        )
        snr = (v_phi / self._noise_variance)[..., None]
        log_determinant = (np.log1p(snr * self._nodes) / self._nodes @ self._weights)[..., 0]
        coupling = log_determinant - np.log1p(v_phi / v_gamma)
        potential = information / scalar_mixture.half_dimensions + coupling
        return np.asarray(potential * prior.mixture.half_dimensions / np.log(2))

    def _compute_v_gamma(self, v_phi: Array, noise_variance: Array) -> Array:
        """Return the LMMSE step's extrinsic variance of x (75f)."""
        return np.asarray(v_phi * (1 / self._compute_gains(noise_variance / v_phi) - 1))

    def _compute_v_p(self, v_phi: Array, v_n: Array) -> Array:
        """Return the LMMSE step's extrinsic variance of z."""
        z_gain = self._compute_gains(v_n / v_phi) / self._delta
        return compute_lmmse_z_variance(z_gain, v_n, v_phi / self._delta)

    def _apply_denoiser_transfer(self, v_gamma_db: Array) -> Array:
        """Return the denoiser's extrinsic variance v^φ for the input `v_gamma_db` (75h)."""
        v_gamma = 10 ** (v_gamma_db / 10)
        mmse = compute_mmse_in_chunks(self._prior, v_gamma)
        return compute_extrinsic_variance(mmse, v_gamma, self._prior.mixture.variance)

    def _apply_cached_denoiser_transfer(self, v_gamma_db: Array) -> Array:
        """Memoise `_apply_denoiser_transfer` for each distinct entry of `v_gamma_db`."""
        keys, cache = v_gamma_db.ravel().tolist(), self._v_phi_cache
        if missing_keys := list(set(keys) - cache.keys()):
            v_phi = self._apply_denoiser_transfer(np.array(missing_keys))
            cache.update(zip(missing_keys, v_phi.tolist(), strict=True))
        return np.reshape([cache[key] for key in keys], v_gamma_db.shape)

    def _compute_gains(self, shifts: Array) -> Array:
        """Return E[λ/(λ + shift)] over the eigenvalues λ of AᴴA, for each of `shifts`."""
        gains = np.zeros((*shifts.shape, 1))
        for start in range(0, self._nodes.shape[-1], NODE_CHUNK_SIZE):
            chunk = slice(start, start + NODE_CHUNK_SIZE)
            shifted_nodes = self._nodes[..., chunk] + shifts[..., None]
            gains += np.reciprocal(shifted_nodes, out=shifted_nodes) @ self._weights[:, chunk]
        return gains[..., 0]

    def _solve_equivalent_noise(self, transfer: OutputTransfer, v_phi: Array) -> Array:
        """Return v^n at the fixed point between the output stage and the LMMSE step."""

        def update_log_v_n(log_v_n: Array) -> Array:
            return np.asarray(np.log(transfer(self._compute_v_p(v_phi, np.exp(log_v_n)))))

        log_v_n = np.log(transfer(v_phi / self._delta))
        updated = update_log_v_n(log_v_n)
        slope = np.zeros_like(log_v_n)
        for _ in range(100):
            if np.abs(updated - log_v_n).max() < 1e-6:
                break
            # Secant step: extrapolate to the fixed point of the linearised update.
            step = (updated - log_v_n) / (1 - slope)
            log_v_n, previous = log_v_n + step, updated
            updated = update_log_v_n(log_v_n)
            slope = ((updated - previous) / np.where(step == 0, 1, step)).clip(0, 0.9)
        return np.asarray(np.exp(updated))
