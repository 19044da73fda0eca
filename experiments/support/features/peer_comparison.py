"""The table of every benchmark case beside its peer."""

import sys
from collections.abc import Iterable, Sequence

from support.features.case import Case
from support.features.measurement import Measurement, combine_repeats, format_duration, format_significant
from support.features.runner import open_case_runner
from support.markdown_table import format_table

HEADER = [
    "feature",
    "interface",
    "size",
    "cold",
    "warm",
    "compilations",
    "peak MB",
    "plain way",
    "speed-up",
    "errors",
]


def format_case_row(case: Case, sizes: Sequence[int], measurements: Sequence[Measurement]) -> list[str]:
    """The cells under HEADER. Most have a line for each size."""

    def format_speedup(result: Measurement) -> str:
        if result.peer_seconds is None:
            return ""
        return f"{format_significant(result.peer_seconds / result.warm_seconds, 2)}x"

    def format_errors(result: Measurement) -> str:
        return "" if result.error is None else f"{result.error:.3g} / {result.peer_error:.3g}"

    def join_lines(lines: Iterable[str]) -> str:
        return "<br>".join(filter(None, lines))

    return [
        case.feature,
        case.interface,
        f"{join_lines(f'{size:,}' for size in sizes)} {case.unit}",
        join_lines(format_duration(result.cold_seconds) for result in measurements),
        join_lines(format_duration(result.warm_seconds) for result in measurements),
        join_lines(
            f"{result.cold_compilation_count}, {result.warm_compilation_count}" for result in measurements
        ),
        join_lines(f"{result.peak_megabytes:.0f}" for result in measurements),
        case.peer,
        join_lines(map(format_speedup, measurements)),
        join_lines(map(format_errors, measurements)),
    ]


def compare_with_peers(cases: Sequence[Case], size_indices: Sequence[int], repeat_count: int) -> str:
    """Returns the table as Markdown, and prints each row to the standard error as it finishes."""
    rows = [HEADER]
    with open_case_runner() as runner:
        for case in cases:
            sizes = [case.sizes[index] for index in size_indices]
            measurements = [
                combine_repeats(
                    [runner.measure_case(case, size, includes_peer=True) for _ in range(repeat_count)]
                )
                for size in sizes
            ]
            row = format_case_row(case, sizes, measurements)
            print(" | ".join(row).replace("<br>", "; "), file=sys.stderr, flush=True)
            rows.append(row)
    return format_table(rows, is_aligned=False)
