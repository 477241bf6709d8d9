"""Shared benchmark helpers: table rows, timing, and a machine-relative unit of time."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.fft

import ssmamp_core as ssm


class Row(NamedTuple):
    """One row of a Markdown results table. `is_target_met` is None if there is no target."""

    workload: str
    measured: str
    target: str = ""
    is_target_met: bool | None = None

    def __str__(self) -> str:
        status = {True: "met", False: "**missed**", None: ""}[self.is_target_met]
        return f"| {self.workload} | {self.measured} | {self.target} | {status} |"


def measure_seconds(function: Callable[[], object], repeat_count: int = 3) -> float:
    """Return the minimum wall-clock time of `repeat_count` calls, to exclude background load."""
    durations = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return min(durations)


def measure_time_unit() -> float:
    """Return the current duration, in seconds, of one DCT of 16384 values."""
    values = np.random.default_rng(0).standard_normal(16384)
    return measure_seconds(lambda: scipy.fft.dct(values), 500)


def format_milliseconds(duration_s: float) -> str:
    return f"{1e3 * duration_s:,.{int(duration_s < 0.02)}f} ms"


def build_timing_row(workload: str, duration_s: float, target_units: int) -> Row:
    """Return a row that compares `duration_s` with a target in units of `measure_time_unit`."""
    units = duration_s / measure_time_unit()
    return Row(
        workload,
        f"{units:,.0f} units ({format_milliseconds(duration_s)})",
        f"{target_units:,}",
        units <= target_units,
    )


def build_scenario(kappa: float = 100, prior: ssm.Prior | None = None) -> ssm.Scenario:
    """Return the scenario of the paper's section VIII, optionally with another `prior`."""
    return ssm.Scenario(ssm.Geometric(kappa), 0.5, 30, prior or ssm.BernoulliGaussian(0.1))
