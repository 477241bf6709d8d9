"""A matrix known only through matvecs: Lanczos gives its spectrum, and CG its LMMSE filter."""

from collections.abc import Callable
from math import sqrt

import numpy as np

from ssmamp_core.arrays import Array, mean_square, sample_gaussian
from ssmamp_core.model.operators import Operator
from ssmamp_core.quadrature.spectral import Lanczos, Quadrature

MAX_STEPS = 400
"""The limit on Lanczos steps in total, and on conjugate-gradient steps in each solve."""
GAIN_RTOL = 0.01
"""Lanczos stops when more steps change the LMMSE gain g by under this fraction of g(1 − g)."""
FILTER_RTOL = 0.4
"""The error allowed in CG, relative to its own step and to the noise in the exact solution."""


class MatrixFree(Operator):
    """The operator with the matvec `forward` and its adjoint `adjoint`."""

    def __init__(
        self,
        forward: Callable[[Array], Array],
        adjoint: Callable[[Array], Array],
        shape: tuple[int, int],
        is_complex: bool,
    ) -> None:
        self.shape, self.is_complex = shape, is_complex
        self._forward, self._adjoint = forward, adjoint
        first, second = (adjoint, forward) if shape[0] <= shape[1] else (forward, adjoint)
        # A probe's sampling error falls as 1/√rank, so a small matrix averages up to 8 probes.
        rank, rng = min(shape), np.random.default_rng(0)
        count = min(max(2048 // rank, 1), 8)
        probes = np.sign(sample_gaussian((count, rank), is_complex, rng)) / sqrt(count * shape[1])
        self._probes = [Lanczos(lambda u: second(first(u)), probe) for probe in probes]
        self._step_count = 1
        self._coarse = self._fine = self.compute_quadrature(1)

    def forward(self, x: Array) -> Array:
        return self._forward(x)

    def adjoint(self, u: Array) -> Array:
        return self._adjoint(u)

    @property
    def spectrum(self) -> Quadrature:
        """A quadrature that is accurate for every shift that has been solved for."""
        return self._fine

    def compute_quadrature(self, size: int) -> Quadrature:
        nodes, fractions = np.hstack([probe.compute_gauss_rule(size) for probe in self._probes])
        return Quadrature(
            nodes, nodes * fractions, Quadrature.from_eigenvalues(nodes, self.shape).centre
        )

    def _refine_gain(self, shift: float) -> float:
        """Take more Lanczos steps until the LMMSE gain has converged, and return it."""
        while True:
            gain = self._fine.compute_lmmse_gain(shift)
            has_converged = abs(
                gain - self._coarse.compute_lmmse_gain(shift)
            ) <= GAIN_RTOL * gain * (1 - gain)
            if self._step_count >= MAX_STEPS or (has_converged and self._step_count > 1):
                return gain
            self._step_count += 3 + self._step_count // 4
            self._coarse, self._fine = self._fine, self.compute_quadrature(self._step_count)

    def solve_regularized(self, u: Array, shift: float, initial_guess: Array | None) -> Array:
        """Run conjugate gradients on (AᴴA + shift·I) d = Aᴴu, which stay in the range of Aᴴ."""
        noise_fraction = max(1 - self._refine_gain(shift), 1e-12)
        min_eigenvalue = shift + self._fine.nodes.min()

        def apply_hessian(direction: Array) -> Array:
            return self.adjoint(self.forward(direction)) + shift * direction

        gradient = self.adjoint(u)
        start, update = np.zeros_like(gradient), np.zeros_like(gradient)
        if initial_guess is not None and initial_guess.any():
            hessian_direction = apply_hessian(initial_guess)
            step = (
                np.vdot(initial_guess, gradient).real
                / np.vdot(initial_guess, hessian_direction).real
            )
            start, gradient = step * initial_guess, gradient - step * hessian_direction
        direction, power, start_power = gradient, mean_square(gradient), mean_square(start)
        for _ in range(MAX_STEPS):
            if not power:
                break
            hessian_direction = apply_hessian(direction)
            step = power * direction.size / np.vdot(direction, hessian_direction).real
            update += step * direction
            gradient = gradient - step * hessian_direction
            previous_power, power = power, mean_square(gradient)
            direction = gradient + (power / previous_power) * direction
            update_power = mean_square(update)
            noise_power = noise_fraction * (start_power + update_power)
            tolerance = FILTER_RTOL**2 * min(noise_power, update_power)
            # The Gauss–Radau bound on the error is ‖gradient‖² / (min_eigenvalue · ‖direction‖).
            if power / min_eigenvalue <= sqrt(tolerance) * sqrt(mean_square(direction)):
                break
        return start + update
