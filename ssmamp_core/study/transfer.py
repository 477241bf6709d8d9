"""The transfer functions of BO-OAMP/VAMP, whose fixed points SS-BO-MAMP shares (Lemma 26)."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ssmamp_core import checks
from ssmamp_core.amp.denoising import compute_extrinsic_variance
from ssmamp_core.arrays import Array
from ssmamp_core.model.priors import Prior
from ssmamp_core.model.scenario import Scenario
from ssmamp_core.model.spectra import SingularValues
from ssmamp_core.study.fixed_point_search import (
    BATCH_SIZE,
    FixedPointSearch,
    compute_mmse_in_chunks,
    refine_root,
)


@dataclass(frozen=True)
class FixedPoint:
    r"""One fixed point of the state evolution.

    Attributes
    ----------
    v_gamma : float
        Extrinsic variance :math:`v^\gamma` of the linear step's output.
    v_phi : float
        Extrinsic variance :math:`v^\phi` of the denoiser's output.
    mse : float
        MSE of the posterior mean, :math:`\operatorname{mmse}(v^\gamma)`.
    stable : bool
        Whether the fixed point attracts the iteration. Stable and unstable ones alternate.
        The reached one is unstable only if the iteration starts exactly on it.
    replica_potential : float or None
        The replica-symmetric potential, in bits per entry of x. The fixed point that minimises it
        is the Bayes-optimal one. None with a non-linear output channel.
    """

    v_gamma: float
    v_phi: float
    mse: float
    stable: bool
    replica_potential: float | None = None


@dataclass(frozen=True)
class FixedPoints:
    """The fixed points of a scenario's state evolution, as returned by `fixed_points`.

    Attributes
    ----------
    points : tuple of FixedPoint
        The fixed points, in order of decreasing MSE.
    """

    points: tuple[FixedPoint, ...]

    @property
    def unique(self) -> bool:
        """Whether there is exactly one fixed point."""
        return len(self.points) == 1

    @property
    def reached(self) -> FixedPoint:
        """The fixed point with the largest MSE, reached from an initialisation at the prior."""
        return self.points[0]

    @property
    def bayes_optimal_mse(self) -> float | None:
        """MSE of a unique fixed point, which is replica Bayes-optimal (Lemma 26), or else None."""
        return self.reached.mse if self.unique else None

    @property
    def replica_optimum(self) -> FixedPoint | None:
        """The stable fixed point of least potential, or None with a non-linear output channel."""
        candidates = [
            (point.replica_potential, index)
            for index, point in enumerate(self.points)
            if point.stable and point.replica_potential is not None
        ]
        return self.points[min(candidates)[1]] if candidates else None

    @property
    def replica_mmse(self) -> float | None:
        """Replica prediction of the least MSE of any estimator: that of `replica_optimum`."""
        optimum = self.replica_optimum
        return optimum.mse if optimum else None

    @property
    def mutual_information(self) -> float | None:
        """Replica prediction of I(x; y)/N in bits: the potential of `replica_optimum`."""
        optimum = self.replica_optimum
        return optimum.replica_potential if optimum else None


def linear_transfer(scenario: Scenario, v_phi: ArrayLike) -> Array:
    r"""Evaluate the variance transfer function of OAMP's LMMSE step.

    Parameters
    ----------
    scenario : Scenario
        The measurement model.
    v_phi : array_like
        Positive error variances :math:`v^\phi` of the step's input.

    Returns
    -------
    ndarray
        The extrinsic variances :math:`v^\gamma` of its output, with the shape of `v_phi`.

    See Also
    --------
    denoiser_transfer : The other half of the state evolution.

    Notes
    -----
    These are equations (75e) and (75f) of the paper, with their misprints corrected:

    .. math::

        \gamma' = \frac{1}{N} \operatorname{tr}
        \left(I + \frac{v^\phi}{\sigma^2} A^\mathrm{H} A\right)^{-1}, \qquad
        v^\gamma = \frac{v^\phi}{1/\gamma' - 1}.

    With a non-linear output channel, :math:`\sigma^2` is replaced by the equivalent noise variance
    :math:`v^n` at the fixed point between the output stage and the LMMSE step.

    Examples
    --------
    A unitary matrix gives the noise variance, for any input variance:

    >>> import ssmamp_core as ssm
    >>> scenario = ssm.Scenario(ssm.Geometric(1), 1, 20, ssm.Gaussian())
    >>> ssm.linear_transfer(scenario, [1, 0.1]).round(6)
    array([0.01, 0.01])
    """
    variances = _validate_variances("v_phi", v_phi)
    search = FixedPointSearch([validate_scenario(scenario)], rule_size=128)
    return search.apply_linear_transfer(variances.reshape(1, -1)).reshape(variances.shape)


def denoiser_transfer(prior: Prior, v_gamma: ArrayLike) -> Array:
    r"""Evaluate the variance transfer function of the orthogonal posterior-mean denoiser.

    Parameters
    ----------
    prior : Prior
        The distribution of the entries of x.
    v_gamma : array_like
        Positive variances :math:`v^\gamma` of the Gaussian noise in the denoiser's input.

    Returns
    -------
    ndarray
        The extrinsic variances :math:`v^\phi` of its output, with the shape of `v_gamma`.

    See Also
    --------
    linear_transfer : The other half of the state evolution.

    Notes
    -----
    These are equations (75g) and (75h) of the paper, with their misprints corrected:

    .. math::

        \phi' = \frac{\operatorname{mmse}(v^\gamma)}{v^\gamma}, \qquad
        v^\phi = \frac{v^\gamma}{1/\phi' - 1}.

    Examples
    --------
    A Gaussian prior gives its own variance, for any input variance:

    >>> import ssmamp_core as ssm
    >>> ssm.denoiser_transfer(ssm.Gaussian(variance=2), [1, 0.1]).round(6)
    array([2., 2.])
    """
    variances = _validate_variances("v_gamma", v_gamma)
    mmse = compute_mmse_in_chunks(prior, variances)
    return compute_extrinsic_variance(mmse, variances, prior.mixture.variance)


def fixed_points(scenario: Scenario) -> FixedPoints:
    r"""Find the fixed points of the state evolution of OAMP/VAMP and SS-BO-MAMP.

    Parameters
    ----------
    scenario : Scenario
        The measurement model.

    Returns
    -------
    FixedPoints
        The stable and unstable fixed points, in order of decreasing MSE.

    See Also
    --------
    final_mse : A faster search for the reached fixed point of many scenarios.
    predict_replica : The same for the replica MMSE and the mutual information.

    Notes
    -----
    A fixed point is an intersection of `linear_transfer` (75f) and `denoiser_transfer` (75h):

    .. math::

        v^\gamma = \gamma^\mathrm{SE}(v^\phi), \qquad v^\phi = \phi^\mathrm{SE}(v^\gamma).

    By Lemma 26 of the paper, SS-BO-MAMP converges to the same fixed point as OAMP/VAMP, and is
    replica Bayes-optimal if that fixed point is unique. Otherwise the replica method selects the
    fixed point that minimises the potential

    .. math::

        I(x; x + \sqrt{v^\gamma} z) + h\, E \log(1 + \lambda v^\phi / \sigma^2)
        - h \log(1 + v^\phi / v^\gamma),

    where h is 1/2 for a real x and 1 for a complex x, and E averages over the N eigenvalues of
    :math:`A^H A`. The minimum is the mutual information per entry of x.

    The search brackets the roots on a grid of :math:`v^\gamma` with a spacing of 0.1 dB, so it may
    miss two fixed points that are closer than that.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> prior = ssm.BernoulliGaussian(0.1)
    >>> fixed = ssm.fixed_points(ssm.Scenario(ssm.Geometric(10), 0.5, 30, prior))
    >>> print(fixed.unique, f"{ssm.to_db(fixed.bayes_optimal_mse):.1f} dB")
    True -37.3 dB

    With fewer measurements the state evolution is bistable:

    >>> fixed = ssm.fixed_points(ssm.Scenario(ssm.MarchenkoPastur(), 0.17, 50, prior))
    >>> [point.stable for point in fixed.points]
    [True, False, True]
    >>> ssm.to_db([fixed.reached.mse, fixed.replica_mmse]).round().tolist()
    [-3.0, -56.0]
    """
    search, step_db = FixedPointSearch([validate_scenario(scenario)]), 0.1
    max_db = search.compute_initial_v_gamma_db().item()
    min_db = search.compute_min_v_gamma_db().item()
    grid_db = np.arange(max_db + step_db, min_db - 2 * step_db, -step_db)
    is_increasing = search.compute_residual_db(grid_db[None])[0] > 0
    upper_bounds_db = grid_db[:-1][is_increasing[1:] != is_increasing[:-1]]
    points = []
    for index, upper_db in enumerate(upper_bounds_db):
        root = refine_root(
            search.compute_residual_db, np.array([[upper_db]]), step_db, refinement_count=3
        )
        v_gamma = root.item()
        mse = float(scenario.prior.mmse(v_gamma))
        v_phi = float(compute_extrinsic_variance(mse, v_gamma, scenario.prior.mixture.variance))
        potential = None
        if scenario.output is None:
            potential = search.compute_replica_potential(root, np.array([[mse]])).item()
        points.append(FixedPoint(v_gamma, v_phi, mse, index % 2 == 0, potential))
    if len(points) > 1 and points[1].mse > (1 - 1e-4) * scenario.prior.mixture.variance:
        # MIN_EXPLAINED_FRACTION splits an unstable fixed point at the prior into this pair.
        points[:2] = [replace(points[0], stable=False)]
    return FixedPoints(tuple(points))


def final_mse(scenarios: Iterable[Scenario]) -> Array:
    r"""Compute the MSE at the fixed point that the state evolution reaches, for many scenarios.

    Scenarios with the same prior are searched in vectorised batches, which is much faster than
    calling `fixed_points` for each.

    Parameters
    ----------
    scenarios : iterable of Scenario
        The measurement models.

    Returns
    -------
    ndarray
        One MSE per scenario, on a linear scale.

    Notes
    -----
    Each entry approximates ``fixed_points(scenario).reached.mse``. The roots are bracketed on a
    coarser grid, so two fixed points within 0.5 dB in :math:`v^\gamma` may be missed.

    Examples
    --------
    >>> import ssmamp_core as ssm
    >>> prior = ssm.BernoulliGaussian(0.1)
    >>> scenarios = [ssm.Scenario(ssm.Geometric(kappa), 0.5, 30, prior) for kappa in (1, 10)]
    >>> ssm.to_db(ssm.final_mse(scenarios)).round(1)
    array([-38.8, -37.3])
    """
    scenario_list = [validate_scenario(scenario) for scenario in scenarios]
    mse = np.empty(len(scenario_list))
    for indices, batch in iter_batches(scenario_list):
        v_gamma = FixedPointSearch(batch).find_largest_fixed_point()
        mse[indices] = compute_mmse_in_chunks(batch[0].prior, v_gamma[:, 0])
    return mse


def iter_batches(scenarios: Sequence[Scenario]) -> Iterator[tuple[list[int], list[Scenario]]]:
    """Partition `scenarios` for `FixedPointSearch`, yielding each batch's indices and scenarios."""
    groups: defaultdict[Hashable, list[int]] = defaultdict(list)
    for index, scenario in enumerate(scenarios):
        groups[_get_batch_key(scenario)].append(index)
    for indices in groups.values():
        for start in range(0, len(indices), BATCH_SIZE):
            batch_indices = indices[start : start + BATCH_SIZE]
            yield batch_indices, [scenarios[index] for index in batch_indices]


def _get_batch_key(scenario: Scenario) -> Hashable:
    """Return a key that is equal only for scenarios that one `FixedPointSearch` can batch."""
    spectrum, prior = scenario.spectrum, scenario.prior
    spectrum_key = spectrum if isinstance(spectrum, SingularValues) else type(spectrum)
    prior_key = prior if isinstance(prior, Hashable) else id(prior)
    return spectrum_key, prior_key, scenario.output is None


def validate_scenario(scenario: Scenario) -> Scenario:
    """Return `scenario`, after checking its type and that its spectrum is accurate at its SNR."""
    checks.check_instance(
        "scenario", scenario, Scenario, "Scenario(spectrum, delta, snr_db, prior)"
    )
    scenario.check_spectrum_accuracy()
    return scenario


def _validate_variances(name: str, values: ArrayLike) -> Array:
    """Return the argument `name` as an array, checking that its `values` are finite and > 0."""
    variances = checks.check_array(name, np.ravel(values), signed=False)
    if not variances.all():
        raise ValueError(f"{name} must be positive, but contains 0")
    return variances.reshape(np.shape(values))
