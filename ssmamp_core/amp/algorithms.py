"""The algorithms. Each one specifies a linear step, a damping scheme and a denoiser."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, get_args

from ssmamp_core import checks
from ssmamp_core.amp import denoisers
from ssmamp_core.amp.denoisers import Denoiser
from ssmamp_core.amp.linear import LmmseStep, StepConfig
from ssmamp_core.amp.memory import MemoryStep
from ssmamp_core.amp.messages import Message, MessageSpace
from ssmamp_core.amp.state import LinearStep
from ssmamp_core.model.outputs import Output
from ssmamp_core.model.priors import Prior
from ssmamp_core.model.scenario import Scenario

DampingMode = Literal["none", "mle", "nle", "both"]
CovarianceEstimate = Literal["observed", "printed"]


@dataclass(frozen=True)
class Algorithm(ABC):
    r"""Abstract base class of the algorithms, with the settings that they share.

    An instance is an immutable specification with no iteration state. Pass it to `predict`,
    `simulate` or `solve`.

    Parameters
    ----------
    damping : {"none", "mle", "nle", "both"}, default "none"
        Which outputs are damped: those of the linear step ("mle"), of the denoiser ("nle"),
        of both, or of neither.
    length : int or None, default None
        The damping length L: the new output is combined with the L − 1 previous damped outputs.
        None combines all outputs so far.
    denoiser : Prior, callable or None, default None
        A prior, for its posterior mean, or a function ``f(r, variance)``. It is orthogonalised
        as in Lemma 3. None is the posterior mean under the true prior.
    damping_factor : float or None, default None
        A fixed weight from 0.01 to 1 for the new output, in place of the optimal weights. The
        previous damped output gets the remainder. It requires `damping`, and excludes `length`.

    See Also
    --------
    AMP, CAMP, UTAMP, OAMP, MAMP, KrylovMAMP

    Notes
    -----
    Every algorithm runs the iteration (62), which damps the outputs :math:`\tilde R_t` of the
    linear step and :math:`\tilde X_{t+1}` of the denoiser:

    .. math::

        r_t = \tilde R_t \zeta_t^\gamma, \qquad
        x_{t+1} = \tilde X_{t+1} \zeta_{t+1}^\phi, \qquad
        \zeta = \frac{\tilde V^{-1} \mathbf 1}{\mathbf 1^T \tilde V^{-1} \mathbf 1},

    where :math:`\tilde V` is the error covariance of the outputs being combined.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> isinstance(ssm.OAMP(), ssm.Algorithm)
    True
    >>> ssm.OAMP("both", 3, ssm.SoftThreshold(2)).name
    'OAMP (MLE and NLE damping, L = 3, soft threshold 2)'
    """

    damping: DampingMode = "none"
    length: int | None = None
    denoiser: Denoiser | None = None
    damping_factor: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        checks.check_choice("damping", self.damping, get_args(DampingMode))
        if self.length is not None:
            checks.check_integer("length", self.length, 1, checks.MAX_ITERATIONS)
        if not (self.denoiser is None or callable(self.denoiser)):
            example = "SoftThreshold(), a prior or a function f(r, variance)"
            checks.check_instance("denoiser", self.denoiser, Prior, example)
        if self.damping_factor is not None:
            checks.check_real("damping_factor", self.damping_factor, 0.01, 1)
            if self.damping == "none" or self.length is not None:
                raise ValueError(
                    f"damping_factor={self.damping_factor} requires damping='mle', 'nle' or 'both' "
                    f"and length=None, got damping={self.damping!r} and length={self.length}"
                )

    @abstractmethod
    def linear_step(self, config: StepConfig) -> LinearStep:
        """Create the linear step for one run or state evolution.

        Parameters
        ----------
        config : StepConfig
            The matrix, the measurements and the number of iterations.

        Returns
        -------
        LinearStep
            A new stateful object with a ``send`` method and a ``matvec_count``.
        """

    @property
    def name(self) -> str:
        """The display name: the paper's name, or the class name with any non-default settings."""
        base_name, details = self._get_name_parts()
        if self.denoiser is not None:
            details.append(denoisers.format_denoiser(self.denoiser))
        return f"{base_name} ({', '.join(details)})" if details else base_name

    def _get_name_parts(self) -> tuple[str, list[str]]:
        """Return the base name and the settings to list after it in parentheses."""
        is_default = (self.damping, self.length) == (type(self).damping, type(self).length)
        details = [] if is_default and not self.damping_factor else [self._format_damping()]
        return type(self).__name__, details

    def _format_damping(self) -> str:
        if self.damping == "none":
            return "no damping"
        damped_steps = "MLE and NLE" if self.damping == "both" else self.damping.upper()
        if self.damping_factor:
            return f"{damped_steps} damping, factor {self.damping_factor:g}"
        return f"{damped_steps} damping, L = {self.length or 't'}"

    def has_state_evolution(self, scenario: Scenario) -> bool:
        """Return whether `predict` supports this algorithm on `scenario`.

        Parameters
        ----------
        scenario : Scenario
            The spectrum, prior and output channel to check.

        Returns
        -------
        bool
            True if `why_unsupported` and `why_unpredictable` both return an empty string.
        """
        return not (self.why_unsupported(scenario.output) or self.why_unpredictable(scenario))

    def why_unsupported(self, output: Output | None) -> str:
        """Return the reason why this algorithm cannot run with an output channel.

        Parameters
        ----------
        output : Output or None
            The non-linear output channel, or None for y = Ax + n.

        Returns
        -------
        str
            The reason, or an empty string if `output` is supported.
        """
        return f"{self.name} needs a linear output: use OAMP, MAMP or KrylovMAMP" if output else ""

    def why_unpredictable(self, scenario: Scenario) -> str:
        """Return the reason why this algorithm has no state evolution on `scenario`.

        Parameters
        ----------
        scenario : Scenario
            The spectrum and prior to check.

        Returns
        -------
        str
            The reason, or an empty string if state evolution applies.
        """
        if denoisers.is_separable(self.denoiser, scenario.prior):
            return ""
        return (
            f"{self.name} has a state evolution only if its denoiser is separable, "
            "acting on each entry alone"
        )

    def get_damping_length(self, side: Literal["mle", "nle"]) -> int | None:
        """Return the damping length applied after one of the two steps.

        Parameters
        ----------
        side : {"mle", "nle"}
            The linear step or the denoiser.

        Returns
        -------
        int or None
            1 if that step is not damped, 2 with a `damping_factor`, and otherwise `length`.
        """
        if self.damping not in (side, "both") or self.damping_factor == 1:
            return 1
        return 2 if self.damping_factor else self.length

    @property
    def is_orthogonal(self) -> bool:
        """Whether the loop passes on the denoiser's extrinsic output rather than its estimate."""
        return True

    @property
    def is_sufficient(self) -> bool:
        """Whether V^φ is L-banded by Lemma 22, so that its diagonal determines it."""
        return self.denoiser is None and self.damping_factor in (None, 1)

    @property
    def is_nearly_sufficient(self) -> bool:
        """Whether a run may treat x_t as a sufficient statistic of x_1 … x_t."""
        return self.is_sufficient

    @property
    def assumes_band(self) -> bool:
        """Whether a run builds an L-banded V^φ from its diagonal, as printed in the paper."""
        return False

    @property
    def has_residuals(self) -> bool:
        """Whether a run computes y − A x̃_t, with one matvec, before the linear step."""
        return True


@dataclass(frozen=True)
class OAMP(Algorithm):
    r"""Bayes-optimal orthogonal AMP, also known as vector AMP (BO-OAMP/VAMP).

    The linear step is the LMMSE filter, which needs an SVD of A. With a non-linear output channel
    this algorithm is GVAMP.

    Parameters
    ----------
    damping : {"none", "mle", "nle", "both"}, default "none"
        Which outputs are damped. With the default denoiser, damping does not lower the predicted
        MSE (Corollary 3).
    length : int or None, default None
        The damping length L. None combines all outputs so far.
    denoiser : Prior, callable or None, default None
        A prior or a function ``f(r, variance)``. None is the posterior mean under the true prior.
    damping_factor : float or None, default None
        A fixed weight from 0.01 to 1 for the new output, in place of the optimal weights. The
        previous damped output gets the remainder. It requires `damping`, and excludes `length`.

    See Also
    --------
    MAMP : Reaches the same fixed point without an SVD.

    Notes
    -----
    The iteration (75) alternates the LMMSE estimator and the denoiser :math:`\hat\phi`, and passes
    on the extrinsic output of each:

    .. math::

        \hat\gamma(x_t) &= (I + s_t A^H A)^{-1} (s_t A^H y + x_t),
            \qquad s_t = v_t^\phi / \sigma^2, \\
        r_t &= \frac{\hat\gamma(x_t) - \hat\gamma' x_t}{1 - \hat\gamma'}, \qquad
        x_{t+1} = \frac{\hat\phi(r_t) - \hat\phi' r_t}{1 - \hat\phi'},

    where a prime denotes the divergence, that is, the mean derivative.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> scenario = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> print(f"{ssm.predict(scenario, ssm.OAMP(), 15).mse_db[-1]:.1f} dB")
    -37.3 dB
    """

    def linear_step(self, config: StepConfig) -> LinearStep:
        return LmmseStep(config)

    def why_unsupported(self, output: Output | None) -> str:
        if output is None or self.is_sufficient or self.get_damping_length("nle") is None:
            return ""
        return (
            f"{self.name} has no L-banded V^φ, which it needs with a non-linear output: "
            "use full NLE damping with optimal weights, or MAMP"
        )


@dataclass(frozen=True)
class MAMP(Algorithm):
    r"""Memory AMP: a long-memory matched filter in place of OAMP's LMMSE filter.

    It needs three matvecs per iteration and no SVD. ``MAMP()`` is the paper's SS-BO-MAMP, and
    ``MAMP("nle", 3)`` is BO-MAMP. Override `messages` to define a custom linear step.

    Parameters
    ----------
    damping : {"none", "mle", "nle", "both"}, default "mle"
        Which outputs are damped: those of the linear step ("mle"), of the denoiser ("nle"),
        of both, or of neither.
    length : int or None, default None
        The damping length L. None combines all outputs so far.
    denoiser : Prior, callable or None, default None
        A prior or a function ``f(r, variance)``. None is the posterior mean under the true prior.
    covariance : {"observed", "printed"}, default "observed"
        How a run estimates V^φ. "observed" uses the differences between its residuals. "printed"
        assumes an L-banded V^φ as the paper does, is unstable at small N, and requires the default
        denoiser and MLE damping.
    damping_factor : float or None, default None
        A fixed weight from 0.01 to 1 for the new output, in place of the optimal weights. The
        previous damped output gets the remainder. It requires `damping`, and excludes `length`.

    See Also
    --------
    KrylovMAMP : Needs fewer iterations and matvecs at large condition numbers.

    Notes
    -----
    The linear step is (88), with :math:`B = \lambda^\dagger I - A A^H`:

    .. math::

        z_t = \theta_t B z_{t-1} + \xi_t (y - A x_t), \qquad
        \tilde r_t = \frac{1}{\varepsilon_t} (A^H z_t - X_t p_t).

    The weight :math:`\xi_t` minimises the variance of :math:`\tilde r_t` (89). The coefficients
    :math:`p_t` and :math:`\varepsilon_t` make it unbiased, with an error orthogonal to the errors
    of all inputs (Lemma 3).

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> scenario = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> for algorithm in ssm.MAMP(), ssm.MAMP("nle", 3):
    ...     print(f"{algorithm.name}: {ssm.predict(scenario, algorithm, 10).mse_db[-1]:.0f} dB")
    SS-BO-MAMP: -27 dB
    BO-MAMP: -25 dB
    """

    damping: DampingMode = "mle"
    covariance: CovarianceEstimate = "observed"

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.check_choice("covariance", self.covariance, get_args(CovarianceEstimate))
        if self.assumes_band and not self.is_nearly_sufficient:
            raise ValueError(
                f"covariance='printed' assumes an L-banded V^φ, which {self.name} does not have: "
                "it needs the default denoiser and optimal MLE damping"
            )

    def _get_name_parts(self) -> tuple[str, list[str]]:
        if type(self) is not MAMP:
            return super()._get_name_parts()
        is_bayes_optimal = self.denoiser is None and self.damping_factor is None
        if is_bayes_optimal and (self.damping, self.length) in _PAPER_NAMES:
            return _PAPER_NAMES[self.damping, self.length], []
        return "MAMP", [self._format_damping()]

    def messages(self, space: MessageSpace) -> Iterator[Message]:
        """Generate the linear step's message for each iteration.

        Override this generator to define a custom linear step. Its orthogonalisation, damping and
        state evolution are derived from the messages.

        Parameters
        ----------
        space : MessageSpace
            The operations on messages. It advances by one iteration after each ``yield``.

        Yields
        ------
        Message
            The paper's z_t of (88a): the optimal combination of y − A x_t and B z_{t−1}.
        """
        message = space.residual()
        while True:
            yield message
            message = space.best(space.gram(message, shift=space.centre), space.residual())

    def linear_step(self, config: StepConfig) -> LinearStep:
        return MemoryStep(config, self.messages, self.has_residuals)

    def why_unsupported(self, output: Output | None) -> str:
        if output and self.assumes_band:
            return (
                "the paper defines no algorithm for a non-linear output: omit covariance='printed'"
            )
        return ""

    @property
    def is_sufficient(self) -> bool:
        return self.denoiser is None and self.get_damping_length("mle") is None

    @property
    def is_nearly_sufficient(self) -> bool:
        is_damped = self.damping == "mle" and self.length != 1 and self.damping_factor is None
        return self.is_sufficient or (self.denoiser is None and is_damped)

    @property
    def assumes_band(self) -> bool:
        return self.covariance == "printed"


_PAPER_NAMES: dict[tuple[str, int | None], str] = {
    ("mle", None): "SS-BO-MAMP",
    ("nle", 3): "BO-MAMP",
}


@dataclass(frozen=True)
class KrylovMAMP(MAMP):
    r"""Memory AMP that optimises each message over seven candidates instead of two.

    This extension is not in the paper. It needs no damping, and two matvecs per iteration.

    Parameters
    ----------
    denoiser : Prior, callable or None, default None
        A prior or a function ``f(r, variance)``, which costs a third matvec per iteration.
        None is the posterior mean under the true prior.
    covariance : {"observed", "printed"}, default "observed"
        How a run estimates V^φ. See `MAMP`.

    Notes
    -----
    With the residuals :math:`e_t = y - A x_t`, the message :math:`u_t` replaces :math:`z_t` in
    (88b). It is the minimum-variance combination of

    .. math::

        e_t,\ e_{t-1}, \qquad A A^H u_{t-1},\ A A^H u_{t-2}, \qquad u_{t-1},\ u_{t-2},\ u_{t-3}.

    Runs and predictions treat V^φ as L-banded. That is a measured approximation, not a theorem.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> scenario = ssm.Scenario(ssm.Geometric(100), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> for algorithm in ssm.KrylovMAMP(), ssm.MAMP():
    ...     theory = ssm.predict(scenario, algorithm, 35)
    ...     print(f"{algorithm.name}: {theory.mse_db[-1]:.0f} dB, {theory.products[-1]} matvecs")
    Krylov MAMP: -33 dB, 69 matvecs
    SS-BO-MAMP: -26 dB, 103 matvecs
    """

    damping: DampingMode = field(default="none", init=False, repr=False)
    length: int | None = field(default=None, init=False, repr=False)
    damping_factor: float | None = field(default=None, init=False, repr=False)

    def _get_name_parts(self) -> tuple[str, list[str]]:
        return ("Krylov MAMP", []) if type(self) is KrylovMAMP else super()._get_name_parts()

    def messages(self, space: MessageSpace) -> Iterator[Message]:
        """Generate the optimal combination of the seven candidates. See `MAMP.messages`."""
        # Each list is ordered from the latest iteration to the earliest.
        residuals: list[Message] = []
        gram_images: list[Message] = []
        messages: list[Message] = []
        while True:
            residuals = [space.residual(), *residuals[:1]]
            messages = [space.best(*messages, *gram_images, *residuals), *messages[:2]]
            yield messages[0]
            gram_images = [space.gram(messages[0]), *gram_images[:1]]

    @property
    def is_sufficient(self) -> bool:
        """Whether V^φ is treated as L-banded, which is approximate for this algorithm."""
        return self.denoiser is None

    @property
    def has_residuals(self) -> bool:
        """False by default, so that A x_t and AAᴴu_{t−1} share one matvec."""
        return not self.is_sufficient or self.assumes_band
