"""The paper's problems, with the cross-validation of Table 3, and the UCI regression tables."""

from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas
from jaxtyping import Array, Bool, Float, Int

import fuzzy_jax as fz
from fuzzy_jax.core.types import AnyArray, Scalar

FUNCTIONS = {"f25": fz.datasets.f25, "f26": fz.datasets.f26, "f27": fz.datasets.f27, "f28": fz.datasets.f28}
FOLD_COUNT = 5
CLASSIFICATION_RATES = {"center_rate": 0.001, "width_rate": 0.001, "consequent_rate": 0.05}
# Not bundled: the scripts read them from the directory that --data names.
REGRESSION_TABLES = ("concrete", "airfoil", "power_plant")


class ClassificationProblem(NamedTuple):
    """A table, and the fields of `fz.vq.Config` that the paper sets for it."""

    x: Float[AnyArray, "rows inputs"]
    labels: Int[AnyArray, " rows"]
    settings: dict[str, Any]


def _load_classification_problem(name: str, **settings: Any) -> ClassificationProblem:
    dataset = fz.datasets.load(name)
    return ClassificationProblem(dataset.x, dataset.labels, settings)


CLASSIFICATION_PROBLEMS = {
    "iris": _load_classification_problem("iris", epochs=50_000, neighbors=100, target_mse=0.01),
    "wine": _load_classification_problem("wine", epochs=50_000, neighbors=100, target_mse=0.01),
    "bcw": _load_classification_problem("bcw", epochs=50_000, neighbors=200, target_mse=0.02),
    "sonar": _load_classification_problem("sonar", epochs=5000, neighbors=100, target_mse=0.05),
}


def assign_stratified_folds(key: jax.Array, labels: Int[AnyArray, " rows"]) -> Int[Array, " rows"]:
    """Each row's fold: the rows are shuffled within each class, and assigned round-robin."""
    order = jnp.lexsort((jax.random.uniform(key, labels.shape), labels))
    return jnp.argsort(order) % FOLD_COUNT


def make_training_mask(
    key: jax.Array, labels: Int[AnyArray, " rows"], trial_index: Scalar
) -> Bool[Array, " rows"]:
    """Each FOLD_COUNT consecutive trials share a shuffle, and hold out its folds in turn."""
    folds = assign_stratified_folds(jax.random.fold_in(key, trial_index // FOLD_COUNT), labels)
    return folds != trial_index % FOLD_COUNT


def scale_to_unit_range(
    x: Float[AnyArray, "rows inputs"], training_mask: Bool[Array, " rows"]
) -> Float[Array, "rows inputs"]:
    """Map each input's range over the training rows to [0, 1]."""
    low = jnp.min(x, axis=0, keepdims=True, where=training_mask[:, None], initial=jnp.inf)
    high = jnp.max(x, axis=0, keepdims=True, where=training_mask[:, None], initial=-jnp.inf)
    return (x - low) / jnp.where(high > low, high - low, 1)


def compute_friedman_1(x: Float[Array, "rows inputs"]) -> Float[Array, " rows"]:
    """Friedman's first function of the first five inputs, scaled to about [0, 1]."""
    interaction = 10 * jnp.sin(jnp.pi * x[:, 0] * x[:, 1])
    return (interaction + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]) / 30


def read_regression_table(data_directory: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The inputs and the target of NAME.csv, which has a header and the target in its last column."""
    table = pandas.read_csv(data_directory / f"{name}.csv", float_precision="round_trip").to_numpy(float)
    return table[:, :-1], table[:, -1]
