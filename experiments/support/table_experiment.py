"""The command that reproduces a table of the paper: every algorithm on every problem, for several trials."""

import itertools
import math
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax
import pandas

import fuzzy_jax as fz
from fuzzy_jax.runtime.threads import get_core_count
from support import options, table_report

RESULT_COLUMNS = ["algorithm", "problem", "trial", "n_rules", "train", "test", "neighbors", "epochs"]
CSV_COLUMNS = [*RESULT_COLUMNS, "seconds", "status"]


@dataclass(frozen=True)
class TableExperiment:
    """The protocol of one table.

    Attributes:
        table: the table in the paper.
        run_trial: (key, algorithm, problem, trial_index, overrides) -> the result of `collect_metrics`.
            All trials get the same key, and derive theirs from `trial_index`.
        problems: the `problem` arguments, by name.
        algorithms: the `algorithm` arguments, by name.
        quick_trial_count: the trials per cell under --quick.
        quick_overrides: the fields of `fz.vq.Config` that --quick changes.
    """

    table: table_report.PaperTable
    run_trial: Callable[..., dict[str, jax.Array]]
    problems: dict[str, Any]
    algorithms: dict[str, fz.vq.Config]
    quick_trial_count: int
    quick_overrides: dict[str, Any]


def collect_metrics(
    result: fz.training.Result, train_error: jax.Array, test_error: jax.Array
) -> dict[str, jax.Array]:
    """The columns of a trial's row."""
    fields = {name: getattr(result, name) for name in ("n_rules", "neighbors", "epochs", "status")}
    return {"train": train_error, "test": test_error, **fields}


def _format_overrides(overrides: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in overrides.items())


def _select_columns(rows: pandas.DataFrame) -> pandas.DataFrame:
    return rows.assign(trial=rows["trial_index"])[CSV_COLUMNS]


def _make_csv_writer(path: Path) -> Callable[[pandas.DataFrame], None]:
    """A function that overwrites `path` with the first rows that it is given, and appends later ones."""
    chunk_indices = itertools.count()

    def write_rows(rows: pandas.DataFrame) -> None:
        is_first = next(chunk_indices) == 0
        _select_columns(rows).to_csv(path, mode="w" if is_first else "a", header=is_first, index=False)

    return write_rows


def _compute_cell_chunk_size(trial_count: int, cell_count: int) -> int | None:
    """A chunk size that times and saves each cell separately. Accelerators need all cells at once."""
    if jax.device_count() > 1 or jax.default_backend() != "cpu":
        return None
    chunks_per_cell = math.ceil(get_core_count() / cell_count)
    return math.ceil(trial_count / chunks_per_cell)


def run_table_experiment(
    experiment: TableExperiment, description: str | None, argv: Sequence[str] | None
) -> None:
    """Parse `argv`, run the trials, print the report and write the requested files."""
    quick_protocol = f"{experiment.quick_trial_count} trials, {_format_overrides(experiment.quick_overrides)}"
    parser = options.make_sweep_parser(description, quick_protocol)
    options.add_subset_option(parser, "--algorithms", experiment.algorithms)
    options.add_subset_option(parser, "--problems", experiment.problems)
    options.add_overrides_option(parser, "fz.vq.Config")
    arguments = parser.parse_args(argv)

    overrides = options.get_overrides(arguments, experiment.quick_overrides)
    try:
        fz.vq.Config().replace(**overrides).validate()
    except (TypeError, ValueError) as error:
        parser.error(f"--set: {error}")
    trial_count = options.get_trial_count(arguments, experiment.quick_trial_count)
    algorithms = {name: experiment.algorithms[name] for name in arguments.algorithms}
    problems = {name: experiment.problems[name] for name in arguments.problems}
    cell_count = len(algorithms) * len(problems)
    chunk_size = None if arguments.quick else _compute_cell_chunk_size(trial_count, cell_count)
    protocol = "the paper's full protocol"
    if overrides:
        protocol = f"the paper's protocol but for {_format_overrides(overrides)}"
    print(
        f"{experiment.table.title}: {protocol}; {trial_count} trials a cell, seed {arguments.seed}.",
        flush=True,
    )

    start = time.perf_counter()
    try:
        rows = fz.sweep(
            partial(experiment.run_trial, overrides=overrides),
            jax.random.key(arguments.seed),
            algorithm=algorithms,
            problem=problems,
            trial_index=range(trial_count),
            chunk_size=chunk_size,
            checkpoint=arguments.checkpoint,
            timed=True,
            on_rows=_make_csv_writer(arguments.csv) if arguments.csv else None,
        )
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    frame = _select_columns(rows)
    print(table_report.format_report(frame, experiment.table, includes_seconds=chunk_size is not None))
    print(f"Took {time.perf_counter() - start:.0f} s, compilation included.")
    if arguments.figure:
        table_report.save_figure(frame, experiment.table, arguments.figure)
