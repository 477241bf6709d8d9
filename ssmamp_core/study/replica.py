"""The replica MMSE and mutual information of many scenarios, for phase diagrams and sweeps."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ssmamp_core.arrays import Array
from ssmamp_core.model.scenario import Scenario
from ssmamp_core.study.fixed_point_search import FixedPointSearch, compute_mmse_in_chunks
from ssmamp_core.study.transfer import final_mse, iter_batches, validate_scenario


@dataclass(frozen=True, eq=False)
class ReplicaPrediction:
    """The result of `predict_replica`. Each array has one entry per scenario.

    Attributes
    ----------
    final_mse : ndarray
        MSE at the fixed point that the state evolution reaches, as from the function `final_mse`.
    replica_mmse : ndarray
        Replica prediction of the least MSE of any estimator. NaN with a non-linear output channel.
    mutual_information : ndarray
        Replica prediction of I(x; y)/N, in bits. NaN with a non-linear output channel.
    """

    final_mse: Array
    replica_mmse: Array
    mutual_information: Array

    @property
    def is_hard(self) -> Array:
        """Boolean mask of the hard phase, where the reached fixed point is not the optimal one."""
        return self.replica_mmse < (1 - 1e-6) * self.final_mse  # The margin covers rounding.


def predict_replica(scenarios: Iterable[Scenario]) -> ReplicaPrediction:
    r"""Compute the reached MSE, the replica MMSE and the mutual information of many scenarios.

    Scenarios with the same prior are searched in vectorised batches, which is much faster than
    calling `fixed_points` for each.

    Parameters
    ----------
    scenarios : iterable of Scenario
        The measurement models.

    Returns
    -------
    ReplicaPrediction
        Arrays with one entry per scenario.

    See Also
    --------
    fixed_points : Every fixed point of one scenario, and the formula of the potential.

    Notes
    -----
    As in `final_mse`, two fixed points within 0.5 dB in :math:`v^\gamma` may be missed.

    Examples
    --------
    The impossible, hard and easy phases of compressed sensing:

    >>> import ssmamp_core as ssm
    >>> spectrum, prior = ssm.MarchenkoPastur(), ssm.BernoulliGaussian(0.1)
    >>> scenarios = [ssm.Scenario(spectrum, delta, 50, prior) for delta in (0.13, 0.17, 0.25)]
    >>> ssm.predict_replica(scenarios).is_hard.tolist()
    [False, True, False]
    """
    scenario_list = [validate_scenario(scenario) for scenario in scenarios]
    reached_mse, mmse, information = np.full((3, len(scenario_list)), np.nan)
    for indices, batch in iter_batches(scenario_list):
        if batch[0].output is not None:
            reached_mse[indices] = final_mse(batch)
            continue
        search = FixedPointSearch(batch)
        v_gamma = search.find_stable_fixed_points()
        mse = compute_mmse_in_chunks(batch[0].prior, v_gamma)
        potentials = search.compute_replica_potential(v_gamma, mse)
        mmse[indices] = mse[np.arange(len(batch)), potentials.argmin(axis=1)]
        reached_mse[indices], information[indices] = mse[:, 0], potentials.min(axis=1)
    return ReplicaPrediction(reached_mse, mmse, information)
