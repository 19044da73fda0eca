"""The automatic learner by itself: the fewest rules, small noisy tables, long tables and prediction speed."""

import argparse
import itertools
import time
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.datasets import make_friedman1, make_regression
from sklearn.linear_model import LinearRegression
from support import options
from support.markdown_table import format_table
from support.metrics import compute_mse, compute_rmse
from support.numpy_baselines import compute_log_firing
from support.peer_methods import fit_ridge
from support.problems import FUNCTIONS
from support.processes import read_peak_megabytes
from support.published_results import TABLE_1

import fuzzy_jax as fz

fit_regressor = partial(fz.fit_regressor, progress=False)


def benchmark_rule_counts(trial_count: int = 20) -> str:
    """The rules needed for the training error of the paper's Table 1."""
    x_test = np.asarray(fz.datasets.grid_points())
    rows = [["function", "order", "mean rules", "paper's best", "median test MSE x 1e4", "median seconds"]]
    for order, (name, function) in itertools.product((0, 1), FUNCTIONS.items()):
        rule_counts = []
        durations = []
        errors = []
        for seed in range(trial_count):
            x = np.random.default_rng(seed).random((200, 2))
            start = time.perf_counter()
            model = fit_regressor(x, np.asarray(function(x)), target_mse=1e-4, order=order, seed=seed)
            durations.append(time.perf_counter() - start)
            rule_counts.append(model.n_rules)
            errors.append(compute_mse(model.predict(x_test), function(x_test)))
        min_published_count = min(results[name].n_rules for results in TABLE_1.values())
        rows.append(
            [
                name,
                str(order),
                f"{np.mean(rule_counts):.2f}",
                str(min_published_count) if order == 0 else "",  # The paper has only constant consequents.
                f"{np.median(errors) * 1e4:.2f}",
                f"{np.median(durations):.2f}",
            ]
        )
    return f"target_mse=1e-4 on 200 random points, {trial_count} trials:\n\n{format_table(rows)}"


def compute_rmse_ratio_to_ridge(make_data: Callable[..., Any], row_count: int, seed_count: int) -> float:
    rule_errors = []
    ridge_errors = []
    for seed in range(seed_count):
        x, y = make_data(row_count + 2000, n_features=10, random_state=seed)
        y = y + np.random.default_rng(seed).normal(0, y.std(), len(y))
        x_train, x_test = np.split(x, [row_count])
        y_train, y_test = np.split(y, [row_count])
        rule_errors.append(compute_rmse(fit_regressor(x_train, y_train).predict(x_test), y_test))
        ridge = fit_ridge(x_train, y_train, is_classification=False)
        ridge_errors.append(compute_rmse(ridge.predict(x_test), y_test))
    return float(np.mean(rule_errors) / np.mean(ridge_errors))


def benchmark_noisy_tables(seed_count: int = 10, row_counts: Sequence[int] = (50, 100, 200, 400)) -> str:
    rows = [["table", *(f"{row_count} rows" for row_count in row_counts)]]
    for make_data in make_regression, make_friedman1:
        ratios = [compute_rmse_ratio_to_ridge(make_data, row_count, seed_count) for row_count in row_counts]
        rows.append([make_data.__name__, *(f"{ratio:.3f}" for ratio in ratios)])
    title = "Our test RMSE over cross-validated ridge's, with noise as large as the signal:"
    return f"{title}\n\n{format_table(rows)}"


def benchmark_long_tables(row_counts: Sequence[int] = (100_000, 1_000_000)) -> str:
    x_test, y_test = make_friedman1(10_000, noise=1, random_state=1)
    rows = [["rows", "cold s", "warm s", "test RMSE", "inputs used", "peak MB so far"]]

    def time_fit(x: np.ndarray, y: np.ndarray) -> tuple[float, fz.Model]:
        start = time.perf_counter()
        model = fit_regressor(x, y, n_rules=16)
        return time.perf_counter() - start, model

    for row_count in row_counts:
        x, y = make_friedman1(row_count, noise=1, random_state=0)
        cold_seconds, _ = time_fit(x, y)
        warm_seconds, model = time_fit(x, y)
        rows.append(
            [
                f"{row_count:,}",
                f"{cold_seconds:.1f}",
                f"{warm_seconds:.1f}",
                f"{compute_rmse(model.predict(x_test), y_test):.3f}",
                " ".join(model.used_features),
                f"{read_peak_megabytes():.0f}",
            ]
        )
    x, y = make_friedman1(row_counts[-1], noise=1, random_state=0)
    model = fit_regressor(x[: row_counts[0]], y[: row_counts[0]])
    return (
        f"Friedman #1 with 10 inputs and 16 rules:\n\n{format_table(rows)}\n\n"
        f"With a free count, {row_counts[0]:,} rows give {model.n_rules} rules "
        f"on {' '.join(model.used_features)}."
    )


def measure_microseconds(call: Callable[[], Any], call_count: int) -> float:
    return min(timeit.repeat(call, number=call_count, repeat=5)) / call_count * 1e6


def benchmark_prediction(row_count: int = 1_000_000) -> str:
    x, y = make_friedman1(row_count, noise=1, random_state=0)
    model = fit_regressor(x[:20_000], y[:20_000], n_rules=16)
    linear_model = LinearRegression().fit(x[:100], y[:100])
    centers, widths, consequents = map(np.asarray, model.rules)

    def combine_rules(log_firing: np.ndarray) -> np.ndarray:
        firing = np.exp(log_firing - log_firing.max(axis=1, keepdims=True))
        weighted_outputs = firing * (x @ consequents[:, 1:, 0].T + consequents[:, 0, 0])
        return weighted_outputs.sum(axis=1) / firing.sum(axis=1)

    def predict_by_broadcasting() -> np.ndarray:
        return combine_rules(-np.sum(((x[:, None] - centers) / widths) ** 2, axis=2) / 2)

    def predict_by_matrix_products() -> np.ndarray:
        return combine_rules(compute_log_firing(centers, widths, x))

    np.testing.assert_allclose(model.predict(x), predict_by_matrix_products(), atol=1e-3)
    rows = [["rows", "baseline", "its microseconds", "ours", "speed-up"]]
    for batch_size, name, predict_baseline in (
        (row_count, "NumPy, broadcast", predict_by_broadcasting),
        (row_count, "NumPy, matrix products", predict_by_matrix_products),
        (1, "LinearRegression.predict", partial(linear_model.predict, x[:1])),
    ):
        call_count = 1000 if batch_size == 1 else 1
        baseline_time = measure_microseconds(predict_baseline, call_count)
        model_time = measure_microseconds(partial(model.predict, x[:batch_size]), call_count)
        speedup = baseline_time / model_time
        rows.append(
            [f"{batch_size:,}", name, f"{baseline_time:,.0f}", f"{model_time:,.0f}", f"{speedup:.1f}x"]
        )
    return f"model.predict with 16 linear rules and 10 inputs:\n\n{format_table(rows)}"


PARTS = {
    "long": benchmark_long_tables,
    "predict": benchmark_prediction,
    "fewest": benchmark_rule_counts,
    "noisy": benchmark_noisy_tables,
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    options.add_subset_option(parser, "--parts", PARTS)
    for name in parser.parse_args(argv).parts:
        print(f"\n{PARTS[name]()}", flush=True)


if __name__ == "__main__":
    main()
