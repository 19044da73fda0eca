"""The paper's Table 3: the rules that each algorithm needs to classify four UCI tables.

A trial is one held-out fold of a stratified five-fold split, so 20 trials are four shuffles.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from support import problems
from support.published_results import TABLE_3
from support.table_experiment import TableExperiment, collect_metrics, run_table_experiment
from support.table_report import PaperTable

import fuzzy_jax as fz
from fuzzy_jax.core.types import Scalar

ALGORITHMS = {
    name: config.replace(**problems.CLASSIFICATION_RATES, attempts=1)
    for name, config in fz.vq.ALGORITHMS.items()
}


def run_trial(
    key: jax.Array,
    algorithm: fz.vq.Config,
    problem: problems.ClassificationProblem,
    trial_index: Scalar,
    overrides: dict[str, Any],
) -> dict[str, jax.Array]:
    """Learn one output, whose target for class k of K is k / (K - 1). The nearest target is predicted."""
    shuffle_key, learning_key = jax.random.split(key)
    training_mask = problems.make_training_mask(shuffle_key, problem.labels, trial_index)
    x = problems.scale_to_unit_range(problem.x, training_mask)
    max_label = jnp.max(problem.labels)
    settings = problem.settings | overrides
    settings.setdefault("stop_mse", settings["target_mse"])
    result = fz.vq.learn(
        jax.random.fold_in(learning_key, trial_index),
        x,
        problem.labels / max_label,
        algorithm.replace(**settings),
        mask=training_mask,
    )
    predicted_labels = jnp.clip(jnp.round(result.predict(x)[:, 0] * max_label), 0, max_label)
    is_misclassified = predicted_labels != problem.labels
    train_error = 100 * jnp.mean(is_misclassified, where=training_mask)
    test_error = 100 * jnp.mean(is_misclassified, where=~training_mask)
    return collect_metrics(result, train_error, test_error)


EXPERIMENT = TableExperiment(
    PaperTable("Table 3, classification", TABLE_3, "percent misclassified", error_scale=1, error_decimals=1),
    run_trial,
    problems.CLASSIFICATION_PROBLEMS,
    ALGORITHMS,
    quick_trial_count=5,
    quick_overrides={"epochs": 2000, "capacity": 6},
)


def main(argv: Sequence[str] | None = None) -> None:
    run_table_experiment(EXPERIMENT, __doc__, argv)


if __name__ == "__main__":
    main()
