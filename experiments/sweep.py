"""Heat maps of training error: against M and the rule count (the paper's Figure 4), and against the rates."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import pandas
from support import options
from support.figures import create_figure
from support.markdown_table import format_table
from support.problems import FUNCTIONS

import fuzzy_jax as fz
from fuzzy_jax.core.types import Scalar

# The two sweep axes of each heat map: its rows, then its columns.
HEAT_MAP_AXES: dict[str, dict[str, Any]] = {
    "neighbors": {"n_rules": range(2, 13), "neighbors": [5, 10, 25, 50, 100, 130, 160, 190]},
    "rates": {
        "consequent_rate": [0.003, 0.01, 0.03, 0.1, 0.3, 1],
        "antecedent_rate": [0.001, 0.003, 0.01, 0.03, 0.1, 0.3],
    },
}
AXIS_LABELS = {
    "n_rules": "rules, n",
    "neighbors": "M",
    "consequent_rate": "Kw",
    "antecedent_rate": "Kc and Kb",
}
ERROR_LABEL = "training MSE x 1e4"
QUICK_TRIAL_COUNT = 4
QUICK_EPOCHS = 500


def run_trial(
    key: jax.Array,
    problem: str,
    config: fz.vq.Config,
    n_rules: Scalar = 6,
    antecedent_rate: Scalar = 0.01,
    **overrides: Scalar,
) -> dict[str, jax.Array]:
    """One attempt, with no rule growth and no early stop."""
    points_key, learning_key = jax.random.split(key)
    x = fz.datasets.random_points(points_key)
    config = config.replace(
        min_rules=n_rules,
        max_rules=n_rules,
        capacity=12,
        attempts=1,
        stop_mse=0,
        center_rate=antecedent_rate,
        width_rate=antecedent_rate,
        **overrides,
    )
    result = fz.vq.learn(learning_key, x, FUNCTIONS[problem](x), config)
    return {"train": result.mse, "status": result.status}


def format_medians(frame: pandas.DataFrame, row_axis: str, column_axis: str) -> str:
    """Medians, since one trial in a poor local minimum would dominate a mean."""
    medians = frame.pivot_table("train", row_axis, column_axis, "median") * 1e4
    corner = f"{AXIS_LABELS[row_axis]} \\ {AXIS_LABELS[column_axis]}"
    rows = [[corner, *(f"{column_value:g}" for column_value in medians.columns)]]
    for row_value, errors in medians.iterrows():
        rows.append([f"{row_value:g}", *(f"{error:.2f}" for error in errors)])
    return format_table(rows)


def save_figure(frames: Sequence[pandas.DataFrame], title: str, path: Path) -> None:
    figure = create_figure(12, 4.5)
    panels = figure.subplots(1, len(frames))
    for ax, frame, (row_axis, column_axis) in zip(panels, frames, HEAT_MAP_AXES.values(), strict=True):
        labeled_frame = frame.assign(**{ERROR_LABEL: frame["train"] * 1e4}).rename(columns=AXIS_LABELS)
        fz.plot.heatmap(labeled_frame, ERROR_LABEL, AXIS_LABELS[row_axis], AXIS_LABELS[column_axis], ax=ax)
    figure.suptitle(title)
    figure.savefig(path, dpi=120)


def main(argv: Sequence[str] | None = None) -> None:
    parser = options.make_sweep_parser(__doc__, f"{QUICK_TRIAL_COUNT} trials, epochs={QUICK_EPOCHS}")
    parser.add_argument("--algorithm", choices=list(fz.vq.ALGORITHMS), default="d'")
    parser.add_argument("--problem", choices=list(FUNCTIONS), default="f26")
    arguments = parser.parse_args(argv)
    config = fz.vq.ALGORITHMS[arguments.algorithm]
    if arguments.quick:
        config = config.replace(epochs=QUICK_EPOCHS)
    trial_count = options.get_trial_count(arguments, QUICK_TRIAL_COUNT)
    protocol = f"{trial_count} trials of {config.epochs} epochs"
    title = f"Algorithm {arguments.algorithm} on {arguments.problem}: {protocol}"
    print(f"{title}. Median {ERROR_LABEL}; the rates are tried with 6 rules and M = 100.")

    trial = partial(run_trial, problem=arguments.problem, config=config)
    key = jax.random.key(arguments.seed)
    frames = []
    for name, axes in HEAT_MAP_AXES.items():
        checkpoint = options.get_checkpoint_directory(arguments, name)
        try:
            frame = fz.sweep(trial, key, trials=trial_count, checkpoint=checkpoint, **axes)
        except (OSError, ValueError) as error:
            sys.exit(f"error: {error}")
        frames.append(frame.assign(map=name))
        diverged_count = (frame["status"] == fz.Status.NON_FINITE).sum()
        print(f"\n{format_medians(frame, *axes)}")
        print(f"\n{diverged_count} of {len(frame)} trials diverged.", flush=True)
        if arguments.csv:
            pandas.concat(frames).to_csv(arguments.csv, index=False)
    if arguments.figure:
        save_figure(frames, title, arguments.figure)


if __name__ == "__main__":
    main()
