"""A cache of the core's results for one `Settings`, computed on demand."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import ssmamp_core as ssm
from ssmamp_widgets import theme
from ssmamp_widgets.explorer.calls import Call, Origin, record_call
from ssmamp_widgets.explorer.settings import Settings
from ssmamp_widgets.figures.curves import Curve, assign_distinct_styles
from ssmamp_widgets.worker import checkpoint

MAX_ENTRIES = 5_000_000
"""The largest N × T that the page simulates. A run allocates several arrays of that size."""
MAX_ENTRIES_WITH_OUTPUT = 2_000_000
"""The same limit with a non-linear output channel, which needs up to three times the memory."""


class Results:
    """Trajectories for `settings`. Those of `previous` that are still valid are reused."""

    def __init__(self, settings: Settings, previous: "Results | None" = None) -> None:
        self.settings = settings
        cache = previous._cache if previous else {}
        calls = [
            record(algorithm)
            for algorithm in settings.algorithms
            for record in (self._record_prediction, self._record_simulation)
        ]
        self._cache: dict[Call[ssm.Trajectory], ssm.Trajectory] = {
            call: cache[call] for call in calls if call in cache
        }

    @cached_property
    def fixed_points(self) -> ssm.FixedPoints:
        return self._record_fixed_points().evaluate()

    @property
    def size_limit_message(self) -> str:
        """An explanation if N × T exceeds the limit for simulations, or else ""."""
        limit = MAX_ENTRIES_WITH_OUTPUT if self.settings.scenario.output else MAX_ENTRIES
        if self.settings.n * self.settings.iterations <= limit:
            return ""
        return f"The page simulates only up to N × T = {limit:,}: lower N or T."

    def predict(self, algorithm: ssm.Algorithm) -> ssm.Trajectory | None:
        """Return the state evolution of `algorithm`, or None if it has none."""
        if not algorithm.has_state_evolution(self.settings.scenario):
            return None
        return self._evaluate(self._record_prediction(algorithm))

    def simulate(self, algorithm: ssm.Algorithm) -> ssm.Trajectory:
        """Return the simulation of `algorithm`. Raise ValueError above the size limit."""
        if self.size_limit_message:
            raise ValueError(self.size_limit_message)
        return self._evaluate(self._record_simulation(algorithm))

    def get_pending_algorithms(self) -> list[ssm.Algorithm]:
        """Return the algorithms that remain to be simulated."""
        algorithms = () if self.size_limit_message else self.settings.algorithms
        return [
            algorithm
            for algorithm in algorithms
            if self._record_simulation(algorithm) not in self._cache
        ]

    def build_curve(self, algorithm: ssm.Algorithm) -> Curve:
        """Return the curve of `algorithm`, with its simulation only if that is cached."""
        return replace(
            self._empty_curves[algorithm],
            predicted=self.predict(algorithm),
            measured=self._cache.get(self._record_simulation(algorithm)),
            emphasis=algorithm == self.settings.algorithms[0],
        )

    def build_curves(self) -> list[Curve]:
        return [self.build_curve(algorithm) for algorithm in self.settings.algorithms]

    def build_styles(self) -> list[Curve]:
        """Return curves with a label, a colour and emphasis, but without results."""
        has_output = bool(self.settings.scenario.output)
        return [
            replace(
                curve, label=curve.label or theme.label(algorithm, has_output), emphasis=index == 0
            )
            for index, (algorithm, curve) in enumerate(self._empty_curves.items())
        ]

    def iter_origins(self) -> Iterator[Origin]:
        """Yield each result with the call that computed it."""
        yield from self.settings.iter_origins()
        yield self.fixed_points, self._record_fixed_points()
        for call, trajectory in self._cache.items():
            yield trajectory, call

    @cached_property
    def _empty_curves(self) -> dict[ssm.Algorithm, Curve]:
        extra = {curve.algorithm: curve for curve in self.settings.extra_curves.values()}
        curves = [extra.get(algorithm, Curve(algorithm)) for algorithm in self.settings.algorithms]
        return {curve.algorithm: curve for curve in assign_distinct_styles(curves)}

    def _evaluate(self, call: Call[ssm.Trajectory]) -> ssm.Trajectory:
        if call not in self._cache:
            self._cache[call] = call.evaluate(on_iteration=checkpoint)
        return self._cache[call]

    def _record_fixed_points(self) -> Call[ssm.FixedPoints]:
        return record_call(ssm.fixed_points, self.settings.scenario)

    def _record_prediction(self, algorithm: ssm.Algorithm) -> Call[ssm.Trajectory]:
        settings = self.settings
        return record_call(
            ssm.predict, settings.scenario, algorithm, iterations=settings.iterations
        )

    def _record_simulation(self, algorithm: ssm.Algorithm) -> Call[ssm.Trajectory]:
        settings = self.settings
        options: dict[str, Any] = {
            "n": settings.n,
            "iterations": settings.iterations,
            "seed": settings.seed,
        }
        if settings.view == "iterations" and algorithm == settings.algorithms[0]:
            options["keep_vectors"] = True
        return record_call(ssm.simulate, settings.scenario, algorithm, **options)
