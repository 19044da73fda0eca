"""Intervals beside conformal boosting, rejection beside logistic regression, and rotated rules."""

import argparse
import itertools
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import options
from support.figures import create_figure
from support.markdown_table import format_table
from support.metrics import compute_rmse
from support.numpy_baselines import IntervalPredictor, fit_conformal_boosting
from support.problems import FUNCTIONS, REGRESSION_TABLES, read_regression_table

import fuzzy_jax as fz

# The fraction of each table's rows that a threshold on the confidence rejects.
REJECTION_RATES = {"bcw": 0.1, "sonar": 0.4}
MAX_PLOTTED_REJECTION_RATE = 0.6


class Split(NamedTuple):
    x_train: np.ndarray
    x_test: np.ndarray
    y_train: np.ndarray
    y_test: np.ndarray


class RejectionCurve(NamedTuple):
    """A classifier's cross-validated errors when it rejects rows.

    Attributes:
        error_rates: at index k, the error rate without the k least confident rows.
        default_point: the rejection rate and error rate of `predict_set`, if the classifier has it.
    """

    error_rates: Float[np.ndarray, " rows"]
    default_point: tuple[float, float] | None = None


def make_splits(data_directory: Path, table_name: str, split_count: int) -> list[Split]:
    x, y = read_regression_table(data_directory, table_name)
    return [
        Split._make(train_test_split(x, y, test_size=0.2, random_state=seed)) for seed in range(split_count)
    ]


def get_repeat_count(arguments: argparse.Namespace) -> int:
    """The repeats of the slower comparisons: a quarter of --trials."""
    return max(1, arguments.trials // 4)


def evaluate_intervals(
    fit: Callable[[np.ndarray, np.ndarray], IntervalPredictor], splits: Sequence[Split]
) -> list[str]:
    """Table cells: the mean coverage and width, and the seconds of the first and the median split."""
    coverages = []
    widths = []
    durations = []
    for split in splits:
        start = time.perf_counter()
        lower, upper = fit(split.x_train, split.y_train)(split.x_test)
        durations.append(time.perf_counter() - start)
        coverages.append(np.mean((lower <= split.y_test) & (split.y_test <= upper)))
        widths.append(np.mean(upper - lower))
    return [
        f"{np.mean(coverages):.1%}",
        f"{np.mean(widths):.2f}",
        f"{durations[0]:.1f}",
        f"{np.median(durations):.2f}",
    ]


def compare_intervals(arguments: argparse.Namespace) -> None:
    def fit_interval(x: np.ndarray, y: np.ndarray, **settings: Any) -> IntervalPredictor:
        return fz.networks.fit_interval(x, y, **settings).predict_interval

    fits = {
        "networks": fit_interval,
        "8 rules": partial(fit_interval, model="rules", n_rules=8),
        "gradient boosting": fit_conformal_boosting,
    }
    rows = [["table", "method", "coverage", "mean width", "cold s", "warm s"]]
    for table_name in REGRESSION_TABLES:
        splits = make_splits(arguments.data, table_name, arguments.trials)
        rows += [[table_name, method, *evaluate_intervals(fit, splits)] for method, fit in fits.items()]
    print(format_table(rows))


def compute_rejection_errors(
    confidences: Float[np.ndarray, " rows"], is_error: Bool[np.ndarray, " rows"]
) -> Float[np.ndarray, " rows"]:
    """`RejectionCurve.error_rates`."""
    error_counts = np.cumsum(is_error[np.argsort(-confidences)])
    return (error_counts / np.arange(1, len(is_error) + 1))[::-1]


def measure_rejection_curve(fit: Callable[..., Any], table_name: str, repeat_count: int) -> RejectionCurve:
    x, labels, *_ = fz.datasets.load(table_name)
    confidences = []
    is_error = []
    is_accepted = []
    for train, test in RepeatedStratifiedKFold(n_repeats=repeat_count, random_state=0).split(x, labels):
        model = fit(x[train], labels[train])
        confidences.extend(model.predict_proba(x[test]).max(axis=1))
        is_error.extend(model.predict(x[test]) != labels[test])
        if hasattr(model, "predict_set"):
            is_accepted.extend(model.predict_set(x[test]).sum(axis=1) == 1)
    error_rates = compute_rejection_errors(np.array(confidences), np.array(is_error))
    if not is_accepted:
        return RejectionCurve(error_rates)
    rejection_rate = float(1 - np.mean(is_accepted))
    return RejectionCurve(error_rates, (rejection_rate, float(np.mean(is_error, where=is_accepted))))


def format_rejection_rows(table_name: str, method: str, curve: RejectionCurve) -> list[list[str]]:
    points = {}
    if curve.default_point:
        points[f"{method}, by default"] = curve.default_point
    rejection_rate = REJECTION_RATES[table_name]
    rejected_count = int(rejection_rate * len(curve.error_rates))
    points[f"{method}, thresholded"] = (rejection_rate, curve.error_rates[rejected_count])
    return [
        [table_name, label, *(f"{rate:.1%}" for rate in (curve.error_rates[0], *point))]
        for label, point in points.items()
    ]


def save_rejection_figure(curves: dict[str, dict[str, RejectionCurve]], path: Path) -> None:
    figure = create_figure(9, 3.4)
    for ax, (table_name, table_curves) in zip(figure.subplots(1, len(curves)), curves.items(), strict=True):
        for method, curve in table_curves.items():
            rejection_rates = np.arange(len(curve.error_rates)) / len(curve.error_rates)
            is_plotted = rejection_rates < MAX_PLOTTED_REJECTION_RATE
            ax.plot(100 * rejection_rates[is_plotted], 100 * curve.error_rates[is_plotted], label=method)
            if curve.default_point:
                rejection_rate, error_rate = curve.default_point
                ax.plot(100 * rejection_rate, 100 * error_rate, "ko", label="its default")
        ax.set(title=table_name, xlabel="rejected, %", ylabel="error of the rest, %")
        ax.legend()
    figure.savefig(path, dpi=100)


def compare_rejection(arguments: argparse.Namespace) -> None:
    def fit_logistic_regression(x: np.ndarray, labels: np.ndarray) -> Any:
        return make_pipeline(StandardScaler(), LogisticRegression()).fit(x, labels)

    fits = {"fit_possibility": fz.networks.fit_possibility, "logistic regression": fit_logistic_regression}
    rows = [["table", "method", "error", "rejected", "error of the rest"]]
    curves = {table_name: {} for table_name in REJECTION_RATES}
    for table_name, (method, fit) in itertools.product(REJECTION_RATES, fits.items()):
        curve = measure_rejection_curve(fit, table_name, get_repeat_count(arguments))
        curves[table_name][method] = curve
        rows += format_rejection_rows(table_name, method, curve)
    print(format_table(rows))
    if arguments.figure:
        save_rejection_figure(curves, arguments.figure)


def compute_mean_rule_count(function_name: str, seed_count: int, **settings: Any) -> float:
    """The rules needed for a training MSE of 1e-4."""
    rule_counts = []
    for seed in range(seed_count):
        x = fz.datasets.random_points(jax.random.key(seed))
        model = fz.fit_regressor(x, FUNCTIONS[function_name](x), target_mse=1e-4, progress=False, **settings)
        rule_counts.append(model.n_rules)
    return float(np.mean(rule_counts))


def compute_mean_test_rmse(splits: Sequence[Split], **settings: Any) -> float:
    errors = []
    for split in splits:
        model = fz.fit_regressor(split.x_train, split.y_train, progress=False, **settings)
        errors.append(compute_rmse(model.predict(split.x_test), split.y_test))
    return float(np.mean(errors))


def compare_rotation(arguments: argparse.Namespace) -> None:
    seed_count = get_repeat_count(arguments)
    rows = [["mean rules for MSE 1e-4", *FUNCTIONS]]
    for order, rotated in itertools.product((0, 1), (False, True)):
        counts = [
            compute_mean_rule_count(name, seed_count, order=order, rotated=rotated) for name in FUNCTIONS
        ]
        rows.append([f"order={order}, rotated={rotated}", *(f"{count:.1f}" for count in counts)])
    print(format_table(rows))

    table_splits = [make_splits(arguments.data, name, 3) for name in REGRESSION_TABLES]
    rows = [["test RMSE", *REGRESSION_TABLES]]
    for n_rules, rotated in itertools.product((4, 8), (False, True)):
        errors = [compute_mean_test_rmse(splits, n_rules=n_rules, rotated=rotated) for splits in table_splits]
        rows.append([f"n_rules={n_rules}, rotated={rotated}", *(f"{error:.2f}" for error in errors)])
    print(f"\n{format_table(rows)}")


PARTS = {"intervals": compare_intervals, "rejection": compare_rejection, "rotation": compare_rotation}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    options.add_subset_option(parser, "--parts", PARTS)
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help=f"with {', '.join(REGRESSION_TABLES)} as CSV"
    )
    parser.add_argument("--trials", type=options.parse_positive_integer, default=20)
    options.add_figure_option(parser, "the rejection curves")
    arguments = parser.parse_args(argv)
    if not arguments.data and {"intervals", "rotation"} & set(arguments.parts):
        parser.error("intervals and rotation need --data")
    for name in arguments.parts:
        print(f"\n{name}:\n", flush=True)
        PARTS[name](arguments)


if __name__ == "__main__":
    main()
