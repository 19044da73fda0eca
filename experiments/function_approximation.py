"""The paper's Table 1: the rules that each algorithm needs to approximate four functions."""

from collections.abc import Sequence
from typing import Any

import jax
from jaxtyping import Array, Float
from support.problems import FUNCTIONS
from support.published_results import TABLE_1
from support.table_experiment import TableExperiment, collect_metrics, run_table_experiment
from support.table_report import PaperTable

import fuzzy_jax as fz
from fuzzy_jax.core.types import Scalar

FUNCTION_INDICES = {name: index for index, name in enumerate(FUNCTIONS)}


def evaluate_function(function_index: Scalar, x: Float[Array, "rows 2"]) -> Float[Array, " rows"]:
    """`function_index` is traced, so that all four functions share a compilation."""
    return jax.lax.switch(function_index, list(FUNCTIONS.values()), x)


def run_trial(
    key: jax.Array, algorithm: fz.vq.Config, problem: Scalar, trial_index: Scalar, overrides: dict[str, Any]
) -> dict[str, jax.Array]:
    """Learn the function with index `problem` from 200 random points, and test on a 50 by 50 grid."""
    points_key, learning_key = jax.random.split(jax.random.fold_in(key, trial_index))
    x_train = fz.datasets.random_points(points_key)
    x_test = fz.datasets.grid_points()
    config = algorithm.replace(**overrides)
    result = fz.vq.learn(learning_key, x_train, evaluate_function(problem, x_train), config)
    test_mse = fz.mse(result.rules, x_test, evaluate_function(problem, x_test))
    return collect_metrics(result, result.mse, test_mse)


EXPERIMENT = TableExperiment(
    PaperTable("Table 1, function approximation", TABLE_1, "MSE x 1e4", error_scale=1e4, error_decimals=2),
    run_trial,
    FUNCTION_INDICES,
    dict(fz.vq.ALGORITHMS),
    quick_trial_count=3,
    quick_overrides={"epochs": 5000, "capacity": 16},
)


def main(argv: Sequence[str] | None = None) -> None:
    run_table_experiment(EXPERIMENT, __doc__, argv)


if __name__ == "__main__":
    main()
