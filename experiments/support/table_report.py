"""Means and confidence intervals beside a table of the paper, as Markdown and as a figure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas

import fuzzy_jax as fz
from support.figures import create_figure
from support.markdown_table import format_table
from support.published_results import PublishedTable


@dataclass(frozen=True)
class PaperTable:
    """A table of the paper.

    Attributes:
        title: its number and subject.
        published: its figures.
        error_unit: the unit of its errors.
        error_scale: the factor from the errors in the CSV file to `error_unit`.
        error_decimals: the decimals with which errors are printed.
    """

    title: str
    published: PublishedTable
    error_unit: str
    error_scale: float
    error_decimals: int


def format_interval(summary: pandas.Series, decimals: int, sign: str = "") -> str:
    """A row of `fz.summarize` as "mean +/- margin". One trial has no margin."""
    mean = f"{summary['mean']:{sign}.{decimals}f}"
    margin = summary["high"] - summary["mean"]
    return f"{mean} +/- {margin:.{decimals}f}" if math.isfinite(margin) else mean


def _scale_errors(frame: pandas.DataFrame, table: PaperTable) -> pandas.DataFrame:
    return frame.assign(train=frame["train"] * table.error_scale, test=frame["test"] * table.error_scale)


def _format_means(frame: pandas.DataFrame, table: PaperTable, includes_seconds: bool) -> str:
    decimals_by_column = {"n_rules": 1, "train": table.error_decimals, "test": table.error_decimals}
    header = ["algorithm", "problem", "rules", "paper", "train", "paper", "test", "paper", "unconverged"]
    rows = [[*header, "seconds"] if includes_seconds else header]
    for (algorithm, problem), trials in frame.groupby(["algorithm", "problem"], sort=False):
        row = [str(algorithm), str(problem)]
        published = table.published[str(algorithm)][str(problem)]
        for column, decimals in decimals_by_column.items():
            row.append(format_interval(fz.summarize(trials, column).iloc[0], decimals))
            row.append(f"{getattr(published, column):.{decimals}f}")
        row.append(f"{(trials['status'] != fz.Status.CONVERGED).sum()}/{len(trials)}")
        if includes_seconds:
            row.append(f"{trials['seconds'].mean():.2f}")
        rows.append(row)
    return format_table(rows)


def _format_paired_differences(frame: pandas.DataFrame, column: str, algorithms: Sequence[str]) -> str:
    """The difference in `column` between the primed form of each of `algorithms` and the algorithm."""
    rows = [["pair", *frame["problem"].unique()]]
    for algorithm in algorithms:
        primed = f"{algorithm}'"
        differences = fz.paired_difference(frame, column, "algorithm", primed, algorithm, by="problem")
        intervals = [format_interval(summary, 2, "+") for _, summary in differences.iterrows()]
        rows.append([f"{primed} - {algorithm}", *intervals])
    return format_table(rows)


def format_report(frame: pandas.DataFrame, table: PaperTable, includes_seconds: bool) -> str:
    frame = _scale_errors(frame, table)
    paragraphs = [
        f"Means +/- 95% intervals. Errors are {table.error_unit}.",
        _format_means(frame, table, includes_seconds),
    ]
    algorithms = set(frame["algorithm"])
    paired_algorithms = sorted(name for name in algorithms if f"{name}'" in algorithms)
    if paired_algorithms:
        paragraphs += [
            "Rules added by drawing with p_M in descent, in paired trials (negative: it saves rules):",
            _format_paired_differences(frame, "n_rules", paired_algorithms),
            "Test error added, likewise:",
            _format_paired_differences(frame, "test", paired_algorithms),
        ]
    return "\n" + "\n\n".join(paragraphs) + "\n"


def save_figure(frame: pandas.DataFrame, table: PaperTable, path: Path) -> None:
    """Draw the rule counts and the test errors, with a column of panels for each problem."""
    frame = _scale_errors(frame, table)
    problems = frame["problem"].unique()
    labels = {"n_rules": "rules", "test": f"test error, {table.error_unit}"}
    figure = create_figure(1.5 + 2.7 * len(problems), 5)
    axes_grid = figure.subplots(2, len(problems), squeeze=False, sharex=True)
    for axes_row, (column, label) in zip(axes_grid, labels.items(), strict=True):
        axes_row[0].set_ylabel(label)
        for ax, problem in zip(axes_row, problems, strict=True):
            summary = fz.summarize(frame[frame["problem"] == problem], column, "algorithm")
            algorithms = summary["algorithm"]
            margins = summary["high"] - summary["mean"]
            published = [getattr(table.published[algorithm][problem], column) for algorithm in algorithms]
            ax.errorbar(algorithms, summary["mean"], margins, fmt="o", label="ours, 95% interval")
            ax.plot(algorithms, published, "x", label="paper")
            ax.set_ylim(bottom=0)
    for ax, problem in zip(axes_grid[0], problems, strict=True):
        ax.set_title(problem)
    figure.suptitle(table.title)
    figure.legend(*axes_grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(path, dpi=120)
