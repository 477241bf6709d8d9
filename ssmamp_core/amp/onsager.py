"""The algorithms that feed back the denoiser's estimate, and correct it by an Onsager term."""

from dataclasses import dataclass, field

from ssmamp_core.amp.algorithms import Algorithm, DampingMode
from ssmamp_core.amp.linear import OnsagerStep, StepConfig, UnitaryTransformStep
from ssmamp_core.amp.memory import MemoryStep
from ssmamp_core.amp.onsager_messages import generate_amp_messages, generate_camp_messages
from ssmamp_core.amp.state import LinearStep
from ssmamp_core.model.scenario import Scenario
from ssmamp_core.model.spectra import MarchenkoPastur


@dataclass(frozen=True)
class _OnsagerAlgorithm(Algorithm):
    """The settings and covariance assumptions that AMP and CAMP share."""

    damping_factor: float | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.damping not in ("none", "mle"):
            raise ValueError(
                f"{type(self).__name__} takes damping='none' or 'mle', not {self.damping!r}: its "
                "Onsager correction is derived for the denoiser's undamped estimate"
            )

    def _get_name_parts(self) -> tuple[str, list[str]]:
        if self.damping == "none":
            return type(self).__name__, []
        if type(self) in (AMP, CAMP) and self.length is None and self.denoiser is None:
            return f"SS-{type(self).__name__}", []
        return super()._get_name_parts()

    @property
    def is_sufficient(self) -> bool:
        is_fully_damped = self.get_damping_length("mle") is None
        return self.denoiser is None and (is_fully_damped or not self.is_orthogonal)

    @property
    def is_nearly_sufficient(self) -> bool:
        return self.is_sufficient or (self.denoiser is None and self.get_damping_length("mle") != 1)

    @property
    def has_residuals(self) -> bool:
        """Whether a run computes y − A x̃_t. A message needs only y − A x̂_t otherwise."""
        return self.denoiser is not None or not self.is_orthogonal


@dataclass(frozen=True)
class AMP(_OnsagerAlgorithm):
    r"""Approximate message passing: a matched filter with the Onsager correction.

    ``AMP()`` is the baseline. Its state evolution holds only for IID matrices, which have the
    spectrum `MarchenkoPastur`, and it can diverge on other matrices. ``AMP(damping="mle")`` is
    sufficient-statistic AMP (SS-AMP), which converges for any spectrum, with the same two matvecs
    per iteration.

    Parameters
    ----------
    damping : {"none", "mle"}, default "none"
        With "mle", the matched filter's output is orthogonalised (Lemma 3) and optimally damped.
    length : int or None, default None
        The damping length L. None combines all outputs so far, and 1 gives plain AMP.
    denoiser : Prior, callable or None, default None
        A prior or a function ``f(r, variance)``, which with damping costs a third matvec per
        iteration. None is the posterior mean under the true prior.

    See Also
    --------
    CAMP, UTAMP, OAMP, MAMP : Other algorithms for matrices that are not IID.

    Notes
    -----
    With the denoiser :math:`\hat\phi`, its divergence :math:`\hat\phi'` at the previous iteration,
    and :math:`\operatorname{tr}(A^H A) = N`:

    .. math::

        z_t = y - A x_t + \frac{\hat\phi'}{\delta} z_{t-1}, \qquad
        r_t = x_t + A^H z_t, \qquad
        x_{t+1} = \hat\phi(r_t).

    With damping, the matched filter of :math:`z_t` is orthogonalised, and combined with the earlier
    outputs by the weights that minimise the variance. On an IID matrix that gives AMP's state
    evolution, and on any matrix full damping gives an L-banded covariance (Theorem 1).

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> scenario = ssm.Scenario(ssm.Geometric(100), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> print(ssm.simulate(scenario, ssm.AMP(), n=4096).status)
    diverged
    >>> ssm.predict(scenario, ssm.AMP(damping="mle"))
    <Trajectory, predicted, converged: SS-AMP converged to an MSE of -34.0 dB.>
    """

    @property
    def is_orthogonal(self) -> bool:
        return self.get_damping_length("mle") != 1

    def linear_step(self, config: StepConfig) -> LinearStep:
        if self.is_orthogonal:
            return MemoryStep(config, generate_amp_messages, self.has_residuals)
        return OnsagerStep(config)

    def why_unpredictable(self, scenario: Scenario) -> str:
        if self.is_orthogonal or isinstance(scenario.spectrum, MarchenkoPastur):
            return super().why_unpredictable(scenario)
        return (
            f"{self.name} has a state evolution only for IID matrices, which have the "
            "spectrum MarchenkoPastur()"
        )


@dataclass(frozen=True)
class CAMP(_OnsagerAlgorithm):
    r"""Convolutional AMP: AMP with an Onsager correction over all earlier iterations.

    Its state evolution holds for any spectrum, and it needs two matvecs per iteration. Without
    damping, it does not converge at large condition numbers.

    Parameters
    ----------
    damping : {"none", "mle"}, default "none"
        Whether the linear step's output is optimally damped. Fully damped CAMP (SS-CAMP) has the
        state evolution of SS-AMP.
    length : int or None, default None
        The damping length L. None combines all outputs so far.
    denoiser : Prior, callable or None, default None
        A prior or a function ``f(r, variance)``, which costs a third matvec per iteration.
        None is the posterior mean under the true prior.

    See Also
    --------
    AMP : The special case for IID matrices.

    Notes
    -----
    With the divergence :math:`\alpha_t` of the denoiser :math:`\hat\phi` at iteration t:

    .. math::

        z_t = y - A x_t - \sum_{\tau < t} \alpha_\tau \cdots \alpha_{t-1}\, g_{t-\tau} z_\tau,
        \qquad r_t = x_t + A^H z_t, \qquad x_{t+1} = \hat\phi(r_t).

    The taps :math:`g_t` make the error of :math:`r_t` orthogonal to the errors of all inputs. They
    are computed from that condition, so the spectrum needs no closed form. This is Takeuchi's
    "Bayes-optimal convolutional AMP" (arXiv:2003.12245) with :math:`\theta = 0`.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> scenario = ssm.Scenario(ssm.Geometric(20), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> for algorithm in ssm.CAMP(), ssm.CAMP(damping="mle"):
    ...     print(f"{algorithm.name}: {ssm.predict(scenario, algorithm, 25).mse_db[-1]:.0f} dB")
    CAMP: -6 dB
    SS-CAMP: -36 dB
    """

    def linear_step(self, config: StepConfig) -> LinearStep:
        return MemoryStep(config, generate_camp_messages, self.has_residuals)


@dataclass(frozen=True)
class UTAMP(Algorithm):
    r"""AMP with a unitary transformation, also known as UAMP. It needs an SVD of A.

    Its steps are not orthogonal, so it has no exact state evolution, and `predict` rejects it.

    Parameters
    ----------
    denoiser : Prior, callable or None, default None
        A prior or a function ``f(r, variance)``. None is the posterior mean under the true prior.

    See Also
    --------
    OAMP : Uses the same filter, and has a state evolution.

    Notes
    -----
    With :math:`A = U \Phi`, where :math:`\Phi \Phi^H` is the diagonal matrix of the eigenvalues
    :math:`\lambda` of :math:`A A^H`, Guo and Xi's iteration (arXiv:1504.04799) is

    .. math::

        p = \Phi x - \tau_x \lambda s, \qquad
        \tau_s = 1 / (\tau_x \lambda + \sigma^2), \qquad s = \tau_s (U^H y - p),

    .. math::

        \tau_r = \frac{N}{\sum \lambda \tau_s}, \qquad r = x + \tau_r \Phi^H s.

    The next x is the denoiser's estimate from r, and :math:`\tau_x` is :math:`\tau_r` times its
    divergence. For the posterior mean, that is the mean posterior variance.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> scenario = ssm.Scenario(ssm.Geometric(100), 0.5, 30, ssm.BernoulliGaussian(0.1))
    >>> print(ssm.simulate(scenario, ssm.UTAMP(), n=4096, iterations=40).status)
    converged
    """

    damping: DampingMode = field(default="none", init=False, repr=False)
    length: int | None = field(default=None, init=False, repr=False)
    damping_factor: float | None = field(default=None, init=False, repr=False)

    @property
    def is_orthogonal(self) -> bool:
        return False

    @property
    def has_residuals(self) -> bool:
        """False, because the linear step computes its own Onsager-corrected residual."""
        return False

    def linear_step(self, config: StepConfig) -> LinearStep:
        return UnitaryTransformStep(config)

    def why_unpredictable(self, scenario: Scenario) -> str:
        return f"{self.name} has no exact state evolution, because its steps are not orthogonal"
