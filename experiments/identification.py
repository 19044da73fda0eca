"""Identification beside linear ARX, SysIdentPy, and kernel and nearest-neighbour regression.

Every method's settings are chosen on the training part alone. Without --data, Mackey-Glass is simulated.
SysIdentPy is included if it is installed.
"""

import argparse
import importlib.util
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from support import identification_methods as methods
from support import options
from support.figures import create_figure
from support.identification_methods import IdentificationProblem, Signals, compute_rmse_or_infinity
from support.markdown_table import format_table
from support.numpy_baselines import Predictor

import fuzzy_jax as fz

# (x, y) -> predictor
Fit = Callable[[np.ndarray, np.ndarray], Predictor]
# (problem, seed) -> simulated outputs
Simulator = Callable[[IdentificationProblem, int], np.ndarray]


def read_table(data_directory: Path, name: str) -> np.ndarray:
    return pandas.read_csv(data_directory / f"{name}.csv").to_numpy()


def load_problems(data_directory: Path) -> dict[str, IdentificationProblem]:
    def make_problem(train: np.ndarray, test: np.ndarray, **settings: int) -> IdentificationProblem:
        return IdentificationProblem(Signals._make(train.T), Signals._make(test.T), **settings)

    actuator = np.split(read_table(data_directory, "hydraulic_actuator"), [512])
    tanks = np.split(read_table(data_directory, "cascaded_tanks"), [2], axis=1)
    furnace = np.split(read_table(data_directory, "gas_furnace"), [148])
    return {
        "actuator": make_problem(*actuator, input_lags=2, output_lags=3, initial_step_count=3),
        "tanks": make_problem(*tanks, input_lags=3, output_lags=3, initial_step_count=50),
        "furnace": make_problem(*furnace, input_lags=3, output_lags=3, initial_step_count=3),
    }


def load_mackey_glass(data_directory: Path | None) -> np.ndarray:
    """Jang's 1,000 rows: the series at lags 18, 12, 6 and 0, and the target six steps ahead."""
    if data_directory:
        return read_table(data_directory, "mackey_glass_jang")
    series = fz.dynamics.plants.mackey_glass(1124)
    return series[np.arange(118, 1118)[:, None] + [-18, -12, -6, 0, 6]]


def list_mackey_glass_fits(seed_count: int) -> dict[str, list[Fit]]:
    """The fits of each method: one per seed if it is randomised."""

    def fit_rules(x: np.ndarray, y: np.ndarray, **settings: Any) -> Predictor:
        return fz.fit_regressor(x, y, n_rules=10, progress=False, **settings).predict

    def list_rule_fits(**settings: Any) -> list[Fit]:
        return [partial(fit_rules, seed=seed, **settings) for seed in range(seed_count)]

    return {
        "10 rules": list_rule_fits(),
        "10 rules, effort=4": list_rule_fits(effort=4),
        "10 rules, rotated": list_rule_fits(rotated=True),
        "a tree of 8 leaves": [lambda x, y: fz.dynamics.fit_tree(x, y, 8).predict],
        "wavelets": [lambda x, y: fz.dynamics.fit_wavelets(x, y).predict],
        **{name: [partial(methods.fit_sklearn_regressor, name)] for name in methods.SKLEARN_REGRESSORS},
    }


def compare_on_mackey_glass(table: np.ndarray, seed_count: int) -> str:
    """The median NDEI, which is the RMSE over the deviation of the test targets."""
    x_train, x_test = np.split(table[:, :4], 2)
    y_train, y_test = np.split(table[:, 4], 2)

    def compute_errors(fit: Fit) -> tuple[float, float]:
        validation_predictions = fit(x_train[:400], y_train[:400])(x_train[400:])
        test_predictions = fit(x_train, y_train)(x_test)
        return (
            compute_rmse_or_infinity(validation_predictions, y_train[400:]),
            compute_rmse_or_infinity(test_predictions, y_test),
        )

    rows = [["Mackey-Glass NDEI", "last 100 training rows, held out", "test"]]
    for name, fits in list_mackey_glass_fits(seed_count).items():
        median_errors = np.median([compute_errors(fit) for fit in fits], axis=0)
        rows.append([name, *(f"{error:.4f}" for error in median_errors / y_test.std())])
    return format_table(rows)


def evaluate_free_runs(simulate: Simulator, problem: IdentificationProblem, seed_count: int) -> str:
    """A table cell: the median RMSE, its range over the seeds, and the mean seconds."""
    scored_steps = slice(problem.initial_step_count, None)
    start = time.perf_counter()
    errors = [
        compute_rmse_or_infinity(simulate(problem, seed)[scored_steps], problem.test.y[scored_steps])
        for seed in range(seed_count)
    ]
    mean_seconds = (time.perf_counter() - start) / seed_count
    error_range = f", {min(errors):.2f} to {max(errors):.2f}" if seed_count > 1 else ""
    return f"{np.median(errors):.3f}{error_range} ({mean_seconds:.1f})"


def compare_free_runs(problems: dict[str, IdentificationProblem], seed_count: int) -> str:
    simulators: dict[str, Simulator] = {}
    for model in "rules", "tree", "wavelets", "linear":
        simulators[model] = partial(methods.simulate_with_fuzzy_jax, model)
    for name in methods.SKLEARN_REGRESSORS:
        simulators[name] = partial(methods.simulate_with_sklearn, name)
    if importlib.util.find_spec("sysidentpy"):
        simulators["SysIdentPy"] = methods.simulate_with_sysidentpy
    rows = [["free-run RMSE (seconds)", *problems]]
    for name, simulate in simulators.items():
        run_count = seed_count if name == "rules" else 1  # The other methods are deterministic.
        rows.append(
            [name, *(evaluate_free_runs(simulate, problem, run_count) for problem in problems.values())]
        )
    return format_table(rows)


def save_free_run_figure(problems: dict[str, IdentificationProblem], path: Path) -> None:
    figure = create_figure(10, 7)
    for ax, (name, problem) in zip(figure.subplots(len(problems)), problems.items(), strict=True):
        model = methods.identify_plant(problem, seed=0)
        fz.plot.simulation(model, problem.test.u, problem.test.y, start=problem.initial_step_count, ax=ax)
        ax.set_title(name)
    figure.savefig(path, dpi=90)


def save_mackey_glass_figure(path: Path) -> None:
    series = fz.dynamics.plants.mackey_glass(1600)
    model = fz.dynamics.identify(None, series[100:1100], output_lags=[1, 2, 17, 18], n_rules=4)
    figure = create_figure(10, 3)
    ax = figure.subplots()
    fz.plot.simulation(model, None, series[1100:], ax=ax)
    ax.set_title("Mackey-Glass")
    figure.savefig(path, dpi=90)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", help="with the four benchmark series as CSV")
    parser.add_argument(
        "--trials", type=options.parse_positive_integer, default=5, help="seeds for the rule bases"
    )
    options.add_figure_option(parser, "the simulations")
    arguments = parser.parse_args(argv)
    print(compare_on_mackey_glass(load_mackey_glass(arguments.data), arguments.trials), flush=True)
    if arguments.data:
        problems = load_problems(arguments.data)
        print(f"\n{compare_free_runs(problems, arguments.trials)}")
        if arguments.figure:
            save_free_run_figure(problems, arguments.figure)
    elif arguments.figure:
        save_mackey_glass_figure(arguments.figure)


if __name__ == "__main__":
    main()
