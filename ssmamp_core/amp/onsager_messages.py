"""The messages of damped AMP and of CAMP, which feed back the denoiser's estimate x̂ itself.

x̂_t is a linear combination of r_{t−1}, x̃_t and x̃_1, so its residual d_t = y − A x̂_t is a message.
See "Onsager-type algorithms" in docs/notation.md.
"""

from collections.abc import Iterator

import numpy as np

from ssmamp_core.amp.message_covariance import PolynomialBuffer, check_polynomial_memory
from ssmamp_core.amp.messages import Message, MessageSpace
from ssmamp_core.amp.state import VectorBuffer, combine_rows
from ssmamp_core.arrays import Array


def generate_amp_messages(space: MessageSpace) -> Iterator[Message]:
    """Generate the optimal combination of u_{t−1} and AMP's z_t = d_t + (α/δ) z_{t−1}.

    AMP's own message is α u_{t−1} + z_t. Damping would correct that coefficient too, but a run
    regularises its weights towards the latest output, which must be a good estimate by itself.
    """
    history, delta = _MessageHistory(space), space.config.matrix.delta
    message = corrected_residual = space.residual()
    while True:
        yield message
        history.append(message)
        previous, _, residual = history.expand_estimate()
        input_weight, _ = space.context.denoised.estimate_weights
        corrected_residual = residual + input_weight / delta * corrected_residual
        message = space.best(previous, corrected_residual)


def generate_camp_messages(space: MessageSpace) -> Iterator[Message]:
    """Generate d_t plus the combination of earlier messages that makes x̂_t + Aᴴz_t orthogonal.

    That holds if the message's gain p_i equals the coefficient of x̃_i in x̂_t for every i. These
    conditions are a triangular system, whose solution is CAMP's convolution for any spectrum.
    """
    history, message = _MessageHistory(space), space.residual()
    # Row i combines the messages so far into one with the gain 1 for x̃_i, and 0 for the others.
    inverse_gains = np.eye(space.config.iterations)
    for t in range(space.config.iterations):
        yield message
        gains = history.append(message)
        inverse_gains[t, :t] = -gains[:t] @ inverse_gains[:t, :t]
        inverse_gains[t] /= gains[t]
        _, coefficients, residual = history.expand_estimate()
        gain_deficits = (coefficients - residual.polynomials[:, 0])[:-1]
        message = residual + history.combine(gain_deficits @ inverse_gains[: t + 1, : t + 1])


class _MessageHistory:
    """The messages yielded so far, each scaled so that the constant terms of its q_i sum to 1."""

    def __init__(self, space: MessageSpace) -> None:
        check_polynomial_memory(space.basis, space.config.iterations)
        self._space = space
        self._polynomials = PolynomialBuffer()
        self._vectors = VectorBuffer(space.config.iterations)

    def append(self, message: Message) -> Array:
        """Scale and store a message that has been yielded, and return its gains."""
        self._latest = message = message / message.polynomials[:, 0].sum()
        self._polynomials.append(message.polynomials, self._space.basis.size)
        if message.evaluated is not None:
            self._vectors.append(message.evaluated)
        return np.asarray(message.polynomials[:, 0])

    def combine(self, weights: Array) -> Message:
        """Return Σ_i weights[i] · message i."""
        vector = combine_rows(weights, self._vectors.rows) if self._space.config.data else None
        return Message(self._polynomials.combine(weights), 1, vector)

    def expand_estimate(self) -> tuple[Message, Array, Message]:
        """Write x̂_t as α Aᴴu_{t−1}/w_0 + Σ_i c_i x̃_i. Return the damped u_{t−1}, c and d_t."""
        space, denoised = self._space, self._space.context.denoised
        r, (input_weight, extrinsic_weight) = denoised.source, denoised.estimate_weights
        assert r is not None
        damped = self.combine(r.weights[-1]) if r.is_combined else self._latest
        coefficients = np.append(input_weight * damped.polynomials[:, 0], extrinsic_weight)
        coefficients[0] += 1 - input_weight - extrinsic_weight
        # y − A x̂_t = Σ_i c_i e_i − α AAᴴu_{t−1}/w_0
        gram_image = space.basis.multiply_shifted(damped.polynomials, 0)
        polynomials = np.zeros((coefficients.size, gram_image.shape[1]))
        polynomials[:-1] = -input_weight / space.basis.mean_eigenvalue * gram_image
        polynomials[:, 0] += coefficients
        residual = Message(polynomials, 2)
        if space.config.data:
            assert denoised.estimate is not None
            residual.evaluated, residual.deferred = space.config.data.y, -denoised.estimate
        return damped, coefficients, residual
