"""The linear step with memory, which converts each message to an estimate of x by (88b)."""

from collections.abc import Callable, Iterator
from math import sqrt

import numpy as np

from ssmamp_core.amp.linear import StepConfig
from ssmamp_core.amp.message_covariance import MessageCovariance
from ssmamp_core.amp.messages import Message, MessageSpace
from ssmamp_core.amp.state import Context, DampedOutput, UndampedOutputs, combine_rows
from ssmamp_core.arrays import Array, mean_square


class MemoryStep:
    """The `LinearStep` defined by a generator of messages.

    Parameters
    ----------
    config : StepConfig
        The matrix, the measurements and the number of iterations.
    generate_messages : callable
        A generator function that yields one message per iteration, such as `MAMP.messages`.
    has_residuals : bool
        Whether each input x_t comes with its residual y − A x_t.

    Attributes
    ----------
    space : MessageSpace
        Created by the first call to `send`.
    message : Message
        The latest message.
    """

    def __init__(
        self,
        config: StepConfig,
        generate_messages: Callable[[MessageSpace], Iterator[Message]],
        has_residuals: bool,
    ) -> None:
        self._config, self._generate_messages = config, generate_messages
        self._has_residuals = has_residuals
        self._vectors = config.create_buffer()
        self._polynomial_sums = np.zeros((config.iterations, config.iterations))
        self.space: MessageSpace

    @property
    def matvec_count(self) -> int:
        return self.space.matvec_count

    def send(self, x: DampedOutput, context: Context) -> UndampedOutputs:
        if len(x.weights) == 1:
            self._initialise(x, context)
        else:
            self.space.advance_iteration(x, context)
        space, message = self.space, next(self._messages, None)
        if not isinstance(message, Message):
            raise TypeError(
                f"messages must yield a Message at every iteration, got {message!r} "
                f"at iteration {len(x.weights)}"
            )
        gains, w_0 = message.polynomials[:, 0], space.basis.mean_eigenvalue
        gain = sum(gains.tolist()) or np.nan  # ε_t / w_0, from (87c)
        vectors = None
        if (adjoint_image := space.apply_adjoint(message)) is not None:
            assert x.undamped.vectors is not None
            r = combine_rows(gains / gain, x.undamped.vectors)
            r += adjoint_image * (1 / (w_0 * gain))
            vectors = self._vectors.append(r)
        polynomials = message.polynomials * (1 / (gain * sqrt(w_0)))
        if self._config.keeps_history:
            covariance = self._update_covariance(polynomials, x.undamped, context)
        else:
            if vectors is not None and x.undamped.residuals is None:
                space.correct_input_variance(polynomials, mean_square(vectors[-1] - x.vector))
            polynomial_sum = space.sum_polynomials(polynomials)
            covariance = space.compute_covariance(polynomials, polynomial_sum).reshape(1, 1)
        self.message = message
        return UndampedOutputs(covariance, vectors=vectors, min_variance=self._config.min_variance)

    def _initialise(self, x: DampedOutput, context: Context) -> None:
        self.space = MessageSpace(self._config, x, context, self._has_residuals)
        self._messages = self._generate_messages(self.space)
        if self._config.keeps_history:
            basis, iterations = self.space.basis, self._config.iterations
            self._input_term = MessageCovariance(
                basis, iterations, basis.compute_covariance_factors
            )
            if context.measurements:
                self._noise_term = MessageCovariance(basis, iterations, np.asarray)

    def _update_covariance(
        self, polynomials: Array, inputs: UndampedOutputs, context: Context
    ) -> Array:
        """Append the latest message's row to the noise and input terms of (93). Return Ṽ^γ."""
        if z := context.measurements:
            noise_term = self._noise_term.append(polynomials, z.undamped)
            return np.asarray(self._input_term.append(polynomials, inputs) + noise_term)
        t, term_count = len(inputs.gram), polynomials.shape[1]
        if term_count > self._polynomial_sums.shape[1]:
            self._polynomial_sums = np.pad(self._polynomial_sums, ((0, 0), (0, term_count)))
        sums = self._polynomial_sums[:t, :term_count]
        sums[-1] = latest_sum = self.space.sum_polynomials(polynomials)
        noise_row = sums @ (context.noise_variance * latest_sum)
        return self._input_term.append(polynomials, inputs, noise_row)
