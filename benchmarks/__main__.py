"""`python -m benchmarks [SECTION ...]` prints Markdown tables, by default of all timings."""

import argparse
from importlib import import_module

from threadpoolctl import threadpool_limits

TIMING_SECTIONS = ("core", "page", "site", "peers", "wide", "wireless")
SECTIONS = (
    *TIMING_SECTIONS,
    "outputs",
    "recovery",
    "calibration",
    "diagnosis",
    "structured",
    "stability",
)
TABLE_HEADER = "| workload | measured | target | |\n| --- | --- | --- | --- |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    sections = parser.parse_args().sections or TIMING_SECTIONS
    if unknown := set(sections) - set(SECTIONS):
        parser.error(f"SECTION must be one of {', '.join(SECTIONS)}, not {unknown.pop()!r}")
    for name in sections:
        section = import_module(f"benchmarks.{name}")
        print(f"\n## {section.__doc__}\n\n{TABLE_HEADER}")
        with threadpool_limits(1):
            for row in section.iter_rows():
                print(row, flush=True)


if __name__ == "__main__":
    main()
