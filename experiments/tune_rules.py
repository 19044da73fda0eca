"""Tune four hand-written rules for a wine's flavanoids on the UCI Wine table, and draw the terms."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from support import options
from support.figures import create_figure
from support.metrics import compute_rmse

import fuzzy_jax as fz
from fuzzy_jax.linguistic import System, define, tune, variable

TARGET = "flavanoids"
TERM_NAMES = ["low", "medium", "high"]
INITIAL_SYSTEM = define(
    [variable("total_phenols", (0.9, 4), TERM_NAMES), variable("hue", (0.4, 1.8), ["brown", "bright"])],
    variable(TARGET, (0, 5.5), TERM_NAMES),
    """
    if total_phenols is low then flavanoids is low
    if total_phenols is medium and hue is brown then flavanoids is low
    if total_phenols is medium and hue is bright then flavanoids is medium
    if total_phenols is high then flavanoids is high
    """,
)


def save_figure(tuned_system: System, path: Path) -> None:
    variable_names = [*INITIAL_SYSTEM.features, TARGET]
    figure = create_figure(10, 2.8)
    panels = figure.subplots(1, len(variable_names))
    fz.plot.memberships(INITIAL_SYSTEM, variable_names, ax=panels, linestyle="--", alpha=0.5)
    fz.plot.memberships(tuned_system, variable_names, ax=panels)
    figure.suptitle("The terms as written (dashed) and tuned (solid)")
    figure.savefig(path, dpi=100)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    options.add_seed_option(parser)
    options.add_figure_option(parser)
    arguments = parser.parse_args(argv)
    table, _ = fz.datasets.load("wine").frames()
    is_test = np.random.default_rng(arguments.seed).permutation(len(table)) % 3 == 0
    train = table[~is_test]
    test = table[is_test]
    tuned_system = tune(INITIAL_SYSTEM, train, train[TARGET])
    print(tuned_system)
    for name, system in {"as written": INITIAL_SYSTEM, "tuned": tuned_system}.items():
        print(f"Held-out RMSE, {name}: {compute_rmse(system.predict(test), test[TARGET]):.3f}")
    if arguments.figure:
        save_figure(tuned_system, arguments.figure)


if __name__ == "__main__":
    main()
