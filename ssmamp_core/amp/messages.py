"""Messages u = Σ_i q_i(AAᴴ) e_i, from which every linear step with memory is built.

Here e_i = y − A x̃_i, and the q_i are polynomials. The paper's z_t of (88a) is a message. With the
gains p_i = E[λ q_i(λ)] scaled to sum to one, r = Aᴴu + Σ_i p_i x̃_i is orthogonal (Lemma 3).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ssmamp_core.amp.damping import compute_optimal_weights
from ssmamp_core.amp.linear import MIN_FILTER_SHIFT, StepConfig
from ssmamp_core.amp.state import Context, DampedOutput
from ssmamp_core.arrays import Array
from ssmamp_core.quadrature.polynomials import PolynomialBasis
from ssmamp_core.routines import matmul

INPUT_CHANGE_RTOL = 1e-9
"""Two inputs are equal if their mean squared difference is below this fraction of the variance."""


@dataclass(eq=False, slots=True)
class Message:
    r"""A vector of length M that is a polynomial combination of the residuals.

    Obtain messages from a `MessageSpace` rather than constructing them. They support ``u + v``,
    ``u - v``, ``-u``, and multiplication and division by a real scalar, none of which costs a
    matvec.

    Attributes
    ----------
    polynomials : ndarray of shape (input_count, term_count)
        Row i contains the coefficients of :math:`q_i` in the spectrum's orthonormal basis.
    pending_matvecs : int
        The number of matvecs still needed for Aᴴu: 2 if a part is deferred, 1 if none is, and 0
        once Aᴴu is cached.
    evaluated, deferred : ndarray or None
        A run stores u as ``evaluated + A @ deferred``, so that all terms of a sum share one matvec
        with A. Both are None in state evolution.
    adjoint_image : ndarray or None
        The cached Aᴴu.
    gram_image : Message or None
        The cached AAᴴu, if the output stage has evaluated it.

    Notes
    -----
    With the residuals :math:`e_i = y - A x_i`, a message and its estimate of x are

    .. math::

        u = \sum_i q_i(A A^H)\, e_i, \qquad
        r = \frac{A^H u + \sum_i p_i x_i}{\sum_i p_i}, \qquad
        p_i = \mathrm E[\lambda\, q_i(\lambda)],

    where the mean is over the eigenvalues of :math:`A^H A`. This generalises (88). The estimate
    does not depend on the scale of u, and its error is orthogonal to the errors of all
    :math:`x_i` (Lemma 3).

    Examples
    --------
    A linear step with a fixed momentum coefficient:

    >>> import ssmamp_core as ssm
    >>> class FixedMomentum(ssm.MAMP):
    ...     def messages(self, space):
    ...         message = space.residual()
    ...         while True:
    ...             yield message
    ...             memory = space.gram(message, shift=space.centre)
    ...             message = space.residual() - 0.9 / space.centre * memory
    >>> scenario = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> print(f"{ssm.predict(scenario, FixedMomentum(), 40).mse_db[-1]:.0f} dB")
    -36 dB
    """

    polynomials: Array
    pending_matvecs: int
    evaluated: Array | None = None
    deferred: Array | None = None
    adjoint_image: Array | None = None
    gram_image: "Message | None" = None

    __array_ufunc__ = None  # Makes NumPy scalars delegate multiplication to `__rmul__`.

    def __mul__(self, factor: float) -> "Message":
        return _combine_messages(np.array([factor], dtype=float), [self], self.polynomials[None])

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Message":
        return self * (1 / divisor)

    def __neg__(self) -> "Message":
        return self * -1

    def __add__(self, other: "Message") -> "Message":
        return _combine_messages(np.array([1.0, 1.0]), [self, other])

    def __sub__(self, other: "Message") -> "Message":
        return _combine_messages(np.array([1.0, -1.0]), [self, other])


class MessageSpace:
    r"""The operations from which a linear step builds its next message.

    `MAMP.messages` receives an instance. A custom linear step uses `residual`, `gram`, `best` and
    `centre`; the other methods are called by the iteration itself. The same operations drive a run
    and its state evolution, which tracks only the polynomials.

    Parameters
    ----------
    config : StepConfig
        The matrix, the measurements and the number of iterations.
    x : DampedOutput
        The first input x_1.
    context : Context
        The noise variance and any pseudo-measurements at the first iteration.
    has_residuals : bool
        Whether each input x_t comes with its residual y − A x_t.

    Attributes
    ----------
    config : StepConfig
        The settings of the linear step.
    context : Context
        The inputs of the current iteration other than x_t.
    basis : PolynomialBasis
        The polynomials that are orthonormal for the spectrum.
    matvec_count : int
        The number of matvecs with A or Aᴴ so far.

    Notes
    -----
    For two messages scaled to :math:`\sum_i p_i = 1` (see `Message`), the error covariance of
    their estimates is (93), generalised to any :math:`V^\phi`:

    .. math::

        \sigma^2\, \mathrm E[\lambda Q Q']
        + \sum_{i,j} V^\phi_{ij} \left(\mathrm E[\lambda^2 q_i q'_j] - p_i p'_j\right),
        \qquad Q = \sum_i q_i.

    Examples
    --------
    A linear step that raises the polynomial degree by two per iteration, for five matvecs:

    >>> import ssmamp_core as ssm
    >>> class SecondOrder(ssm.MAMP):
    ...     def messages(self, space):
    ...         message = space.residual()
    ...         while True:
    ...             yield message
    ...             first = space.gram(message, space.centre)
    ...             second = space.gram(first, space.centre)
    ...             message = space.best(space.residual(), first, second)
    >>> scenario = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> ssm.predict(scenario, SecondOrder(), 4).products.tolist()
    [1, 6, 11, 16]
    """

    def __init__(
        self, config: StepConfig, x: DampedOutput, context: Context, has_residuals: bool
    ) -> None:
        min_shift = max(context.noise_variance / x.variance, MIN_FILTER_SHIFT)
        basis_size = min(config.iterations + 1, config.matrix.initial_quadrature_size)
        self.basis = PolynomialBasis(config.matrix.compute_quadrature, basis_size, min_shift)
        self.matvec_count = 0
        self.config, self._data, self._has_residuals = config, config.data, has_residuals
        self._ones = np.ones(config.iterations)
        self._residual: Message
        self._input_variance: float
        self._excess_variance = 0.0
        self._set_input(x, context)

    @property
    def centre(self) -> float:
        """The paper's λ†: the mean of the smallest and the largest eigenvalue of AAᴴ."""
        return self.basis.centre

    def residual(self) -> Message:
        """Return the residual of the latest damped input.

        Returns
        -------
        Message
            The residual e_t = y − A x_t.
        """
        return self._residual

    def gram(self, message: Message, shift: float = 0.0) -> Message:
        """Multiply a message by the shifted Gram matrix.

        This needs Aᴴu, which costs no further matvec if `message` has been yielded. The matvec
        with A is deferred, and shared by all terms of a sum.

        Parameters
        ----------
        message : Message
            The message u.
        shift : float, default 0
            The shift. With `centre`, the result is −Bu for the matrix B of (88a).

        Returns
        -------
        Message
            The product (AAᴴ − shift·I) u.
        """
        if self.basis.is_spectrum_constant(shift):
            return 0.0 * message  # An exact zero: `best` would treat rounding error as a candidate.
        if message.gram_image:
            return message.gram_image - shift * message if shift else message.gram_image
        adjoint_image = self.apply_adjoint(message)
        evaluated = -shift * message.evaluated if shift and message.evaluated is not None else None
        return Message(
            self.basis.multiply_shifted(message.polynomials, shift), 2, evaluated, adjoint_image
        )

    def best(self, *candidates: Message) -> Message:
        r"""Return the linear combination of messages whose estimate has the minimum variance.

        Parameters
        ----------
        *candidates : Message
            The messages to combine. Linearly dependent ones get zero weight (Lemma 9).

        Returns
        -------
        Message
            The combination with the weights :math:`G^{-1} g / (g^T G^{-1} g)`, where G is the
            candidates' error covariance and g contains their gains :math:`\sum_i p_i`. For the two
            candidates of (88a), this gives the optimal :math:`\xi_t` of (89).
        """
        candidates = tuple(dict.fromkeys(candidates))  # The residual repeats once x has converged.
        stack = _stack_polynomials(candidates)
        sums = self.sum_polynomials(stack)
        weights = compute_optimal_weights(self.compute_covariance(stack, sums), sums[:, 0])
        return _combine_messages(weights, candidates, stack)

    def advance_iteration(self, x: DampedOutput, context: Context) -> None:
        """Start the next iteration, with the input `x` and its `context`."""
        previous_residual, previous_variance = self._residual, self._input_variance
        self._set_input(x, context)
        # If x is unchanged, reuse the previous residual. Two equal inputs could otherwise get large
        # polynomials of opposite sign, whose sum suffers catastrophic cancellation.
        if abs(x.variance - previous_variance) < INPUT_CHANGE_RTOL**0.5 * previous_variance:
            change = x.weights[-1].copy()
            change[: len(previous_residual.polynomials)] -= previous_residual.polynomials[:, 0]
            covariances = [self._v_phi] if self._v_n is None else [self._v_phi, self._v_n]
            if all(
                abs(change.dot(covariance).dot(change)) < INPUT_CHANGE_RTOL * covariance[-1, -1]
                for covariance in covariances
            ):
                self._residual = previous_residual

    def _set_input(self, x: DampedOutput, context: Context) -> None:
        self._v_phi, self._noise_variance = x.undamped.covariance, context.noise_variance
        self.context, z = context, context.measurements
        self._v_n = z.undamped.covariance if z else None
        if self._excess_variance:
            self._v_phi = self._v_phi + self._excess_variance
        self._input_variance, polynomials = x.variance, x.weights[-1][:, None]
        is_evaluated = self._has_residuals or z or len(polynomials) == 1
        if not self._data:
            self._residual = Message(polynomials, 1 if is_evaluated else 2)
        elif is_evaluated:
            self._residual = Message(polynomials, 1, x.residual)
        else:
            self._residual = Message(polynomials, 2, self._data.y, -x.vector)

    def apply_adjoint(self, message: Message) -> Array | None:
        """Return Aᴴu, or None in state evolution. It is computed and counted once per message."""
        self._apply_deferred_matvec(message)
        if self._data and message.pending_matvecs:
            assert message.evaluated is not None
            message.adjoint_image = self._data.operator.adjoint(message.evaluated)
        self.matvec_count += message.pending_matvecs
        message.pending_matvecs = 0
        return message.adjoint_image

    def evaluate_gram_image(self, message: Message) -> Message:
        """Return AAᴴu with no deferred part, and cache it for later calls to `gram`."""
        message.gram_image = self.gram(message)
        self._apply_deferred_matvec(message.gram_image)
        return message.gram_image

    def _apply_deferred_matvec(self, message: Message) -> None:
        """Add ``A @ message.deferred``, if there is a deferred part, to `message.evaluated`."""
        if self._data and message.deferred is not None:
            image = self._data.operator.forward(message.deferred)
            message.evaluated = image if message.evaluated is None else image + message.evaluated
            message.deferred = None
        if message.pending_matvecs == 2:
            message.pending_matvecs = 1
            self.matvec_count += 1

    def correct_input_variance(self, polynomials: Array, squared_distance: float) -> None:
        """Correct V^φ for an overconfident denoiser, in a run that computes no residuals.

        The errors of r and x_t are orthogonal, so `squared_distance`, which is ‖r − x_t‖²/N, equals
        v^γ + v^φ. Any excess over the reported v^φ is added to every entry of V^φ until the next
        correction. `polynomials` are those of the normalised message that gave r.
        """
        polynomial_sum = self.sum_polynomials(polynomials)
        expected = self.compute_covariance(polynomials, polynomial_sum) + self._v_phi[-1, -1]
        # v^γ increases by ‖centred‖² × the excess.
        centred = self.basis.compute_covariance_factors(polynomial_sum)
        change = (squared_distance - expected) / (1 + centred @ centred)
        change = max(change, -self._excess_variance)
        self._excess_variance += change
        self._v_phi = self._v_phi + change

    def sum_polynomials(self, polynomials: Array) -> Array:
        """Return Q = Σ_i q_i for one message or a stack. Its first term is Σ_i p_i / w_0."""
        polynomial_sum: Array = self._ones[: polynomials.shape[-2]] @ polynomials
        return polynomial_sum

    def compute_covariance(self, polynomials: Array, sums: Array) -> Array:
        """Return (93) divided by w_0, for one message or for each pair in a stack.

        `sums` is the result of `sum_polynomials`. With a non-linear output channel, the noise term
        σ² E[λ Q Q′] becomes Σ_ij V^n_ij E[λ q_i q′_j].
        """
        inputs, centred = (
            slice(polynomials.shape[-2]),
            self.basis.compute_covariance_factors(polynomials),
        )
        covariance = _propagate_covariance(self._v_phi[inputs, inputs], centred)
        if self._v_n is None:
            covariance += sums.dot(self._noise_variance * sums.T)
        else:
            covariance += _propagate_covariance(self._v_n[inputs, inputs], polynomials)
        return covariance


def _propagate_covariance(covariance: Array, rows: Array) -> Array:
    """Return Σ_ij covariance_ij rows_i · rows_j, for one message or for each pair in a stack.

    Row i contains the coefficients of input error i in the message.
    """
    flat_shape = *rows.shape[:-2], -1
    result: Array = rows.reshape(flat_shape).dot(matmul(covariance, rows).reshape(flat_shape).T)
    return result


def _stack_polynomials(messages: Sequence[Message]) -> Array:
    """Stack the messages' polynomials, zero-padded to a common input count and degree."""
    shapes = [message.polynomials.shape for message in messages]
    stack = np.zeros((len(shapes), *map(max, zip(*shapes, strict=True))))
    for k, (input_count, term_count) in enumerate(shapes):
        stack[k, :input_count, :term_count] = messages[k].polynomials
    return stack


def _combine_messages(
    weights: Array, messages: Sequence[Message], stack: Array | None = None
) -> Message:
    """Return Σ_k weights[k] · messages[k]. `stack` is their stacked polynomials, if available."""
    stack = _stack_polynomials(messages) if stack is None else stack
    polynomials = weights.dot(stack.reshape(len(stack), -1)).reshape(stack.shape[1:])
    result = Message(polynomials, max([message.pending_matvecs for message in messages]) or 1)
    if messages[0].evaluated is not None or messages[0].deferred is not None:
        result.evaluated = _combine_vectors(weights, [message.evaluated for message in messages])
        result.deferred = _combine_vectors(weights, [message.deferred for message in messages])
    return result


def _combine_vectors(weights: Array, vectors: list[Array | None]) -> Array | None:
    """Return the weighted sum of the `vectors` that are not None, or None if all are."""
    terms = (w * v for w, v in zip(weights.tolist(), vectors, strict=True) if v is not None)
    total = next(terms, None)
    for term in terms:
        total += term
    return total
