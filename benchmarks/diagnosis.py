"""`diagnose_iterates` on correct loops, and on loops with one mistake."""

from collections.abc import Iterator

import ssmamp_core as ssm
from benchmarks.report import Row
from tests.core.study.custom_loops import (
    AMP_MISTAKES,
    OAMP_MISTAKES,
    run_correct_loop,
    run_wrong_loop,
)

FIRST_SEED = 5000  # The tolerances were chosen on lower seeds.


def iter_rows() -> Iterator[Row]:
    seeds = range(FIRST_SEED, FIRST_SEED + 1000)
    count = sum(bool(ssm.diagnose_iterates(*run_correct_loop(seed)[1]).findings) for seed in seeds)
    yield Row("correct loops", f"{count} of {len(seeds)} have a finding", "under 1 %", count < 10)
    for mistake, expected in (OAMP_MISTAKES | AMP_MISTAKES).items():
        reports = [ssm.diagnose_iterates(*run_wrong_loop(mistake, seed)) for seed in seeds[:20]]
        findings = [report.findings[0] for report in reports if report.findings]
        count = sum((finding.code, finding.step) == expected for finding in findings)
        yield Row(mistake, f"{count} of {len(reports)}: {', '.join(expected)}", "20", count == 20)
