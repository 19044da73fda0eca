"""The table of every benchmark case in this checkout beside the same case in another."""

import itertools
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from support.features.case import Case
from support.features.measurement import Measurement, combine_repeats, format_duration
from support.features.runner import CaseRunner, open_case_runner
from support.markdown_table import format_row, format_table
from support.processes import EXPERIMENTS_DIRECTORY

THIS_CHECKOUT = EXPERIMENTS_DIRECTORY.parent
MAX_ACCEPTED_RATIO = 1.1
HEADER = [
    "feature",
    "interface",
    "size",
    "cold",
    "other cold",
    "cold ratio",
    "warm",
    "other warm",
    "warm ratio",
    "compilations",
    "other compilations",
]


class Comparison(NamedTuple):
    """One case at one size, in this checkout and in the other. A ratio above 1 means that this is slower."""

    case: Case
    size: int
    this: Measurement
    other: Measurement

    @property
    def cold_ratio(self) -> float:
        return self.this.cold_seconds / self.other.cold_seconds

    @property
    def warm_ratio(self) -> float:
        return self.this.warm_seconds / self.other.warm_seconds

    def format_cells(self) -> list[str]:
        """The cells under HEADER."""
        measurements = (self.this, self.other)
        return [
            self.case.feature,
            self.case.interface,
            f"{self.size:,} {self.case.unit}",
            *(format_duration(result.cold_seconds, 3) for result in measurements),
            f"{self.cold_ratio:.2f}",
            *(format_duration(result.warm_seconds, 3) for result in measurements),
            f"{self.warm_ratio:.2f}",
            *(f"{result.cold_compilation_count}, {result.warm_compilation_count}" for result in measurements),
        ]


def compare_case(
    case: Case, size: int, this_runner: CaseRunner, other_runner: CaseRunner, round_indices: range
) -> Comparison:
    """Measure both checkouts once per round. The order alternates, so that drift favours neither."""
    repeats = {this_runner: [], other_runner: []}
    for round_index in round_indices:
        order = (other_runner, this_runner) if round_index % 2 else (this_runner, other_runner)
        for runner in order:
            repeats[runner].append(runner.measure_case(case, size, includes_peer=False))
    return Comparison(
        case, size, combine_repeats(repeats[this_runner]), combine_repeats(repeats[other_runner])
    )


def format_summary(comparisons: Sequence[Comparison]) -> str:
    """The geometric means of the ratios, and the rows in which a ratio exceeds MAX_ACCEPTED_RATIO."""
    cold_mean = statistics.geometric_mean(comparison.cold_ratio for comparison in comparisons)
    warm_mean = statistics.geometric_mean(comparison.warm_ratio for comparison in comparisons)
    means = f"Geometric mean of the ratios: cold {cold_mean:.3f}, warm {warm_mean:.3f}."
    slower_rows = [
        comparison.format_cells()
        for comparison in comparisons
        if max(comparison.cold_ratio, comparison.warm_ratio) > MAX_ACCEPTED_RATIO
    ]
    if not slower_rows:
        return f"{means}\n\nNo ratio is above {MAX_ACCEPTED_RATIO}."
    table = format_table([HEADER, *slower_rows], is_aligned=False)
    return f"{means}\n\nRows with a ratio above {MAX_ACCEPTED_RATIO}:\n\n{table}"


def print_comparison(
    other_checkout: Path, cases: Sequence[Case], size_indices: Sequence[int], repeat_count: int
) -> None:
    """Print each row as it finishes, and then the summary. If cases failed, exit with their names."""
    print(
        f"\nThis checkout: {THIS_CHECKOUT}. Other: {other_checkout}. A ratio is this time over the other.\n"
    )
    print(format_table([HEADER], is_aligned=False), flush=True)
    comparisons = []
    failures = []
    with open_case_runner(THIS_CHECKOUT) as this_runner, open_case_runner(other_checkout) as other_runner:
        for row_index, (case, size_index) in enumerate(itertools.product(cases, size_indices)):
            size = case.sizes[size_index]
            round_indices = range(row_index, row_index + repeat_count)
            try:
                comparison = compare_case(case, size, this_runner, other_runner, round_indices)
            except subprocess.CalledProcessError:  # The worker has printed its traceback.
                failures.append(f"{case.name}, {size:,} {case.unit}")
                continue
            comparisons.append(comparison)
            print(format_row(comparison.format_cells()), flush=True)
    if comparisons:
        print(f"\n{format_summary(comparisons)}", flush=True)
    if failures:
        sys.exit(f"error: these cases failed: {'; '.join(failures)}")
