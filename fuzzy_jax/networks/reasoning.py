"""Keller and Tahani's networks, which reason on fuzzy sets sampled at a few points."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fuzzy_jax.core import checks, mlp
from fuzzy_jax.core.losses import SQUARED_LOSS
from fuzzy_jax.core.options import validate_choice
from fuzzy_jax.core.types import Table
from fuzzy_jax.networks.backpropagation import Config, run_backpropagation
from fuzzy_jax.networks.network import Network
from fuzzy_jax.tables import RegressionTarget, Schema
from fuzzy_jax.training.batches import make_shuffled_batches
from fuzzy_jax.training.optax_loop import TrainingResult

_MISMATCH_FUNCTIONS = {
    "product": lambda antecedents, observations: (1 - antecedents) * observations,
    "min": lambda antecedents, observations: jnp.minimum(1 - antecedents, observations),
    "difference": lambda antecedents, observations: abs(antecedents - observations),
}


def conclude(
    antecedents: Table,
    consequent: Table,
    observations: Table,
    mismatch: str = "product",
    importance: Table = 1.0,
) -> Array:
    """Apply one rule with the fixed-weight network of Keller, Yager and Tahani.

    Args:
        antecedents: (clauses, points) or (points,): the rule's fuzzy set for each clause.
        consequent: (points,): the rule's output set.
        observations: the observed sets, shaped like `antecedents`.
        mismatch: the pointwise measure of disagreement: "product", "min" or "difference".
        importance: a factor on the mismatch, or (clauses,) for one on each clause's.

    Returns:
        (points,): `consequent` for a mismatch of 0, rising to all ones ("unknown") for a mismatch of 1.

    Raises:
        ValueError: `mismatch` is unknown, or the shapes of `antecedents` and `observations` differ.
    """
    validate_choice(mismatch, "mismatch", tuple(_MISMATCH_FUNCTIONS))
    antecedents = jnp.atleast_2d(jnp.asarray(antecedents))
    observations = jnp.atleast_2d(jnp.asarray(observations))
    consequent = jnp.asarray(consequent)
    checks.require(
        antecedents.shape == observations.shape,
        f"observations must have shape {antecedents.shape}, not {observations.shape}.",
    )
    clause_mismatches = _MISMATCH_FUNCTIONS[mismatch](antecedents, observations).max(axis=1)
    rule_mismatch = jnp.max(jnp.asarray(importance) * clause_mismatches)
    return consequent + rule_mismatch - consequent * rule_mismatch


def variations(antecedents: Table, consequent: Table) -> tuple[np.ndarray, np.ndarray]:
    """Build the training pairs of one rule.

    The antecedents as given, with "very" and with "more or less" each imply `consequent`. With any one
    clause negated they imply "unknown", which is all ones.

    Args:
        antecedents: (clauses, points) or (points,).
        consequent: (points,).

    Returns:
        `(antecedents, consequents)`, of shapes (pairs, clauses, points) and (pairs, points). There are
        3 + clauses pairs.

    Example:
        >>> inputs, outputs = variations([1.0, 0.25], [0.0, 1.0])
        >>> inputs[:, 0].tolist()
        [[1.0, 0.25], [1.0, 0.0625], [1.0, 0.5], [0.0, 0.75]]
        >>> outputs[-1].tolist()
        [1.0, 1.0]
    """
    sets = np.atleast_2d(np.asarray(antecedents, float))
    hedged_sets = [sets, sets**2, sets**0.5]
    negated_sets = [
        np.where(is_negated[:, None], 1 - sets, sets) for is_negated in np.eye(len(sets), dtype=bool)
    ]
    unknown = np.ones(len(consequent))
    consequents = [consequent] * len(hedged_sets) + [unknown] * len(negated_sets)
    return np.array(hedged_sets + negated_sets), np.array(consequents, float)


def _compute_batch_loss(layers: mlp.Layers, batch: tuple[Array, Array], _inside_weight: Array) -> Array:
    x, y = batch
    return SQUARED_LOSS.compute_loss(mlp.apply_layers(layers, x), y).sum(axis=1).mean()


@partial(jax.jit, static_argnames="point_count")
def _train_layers(key: Array, x: Array, y: Array, config: Config, point_count: int) -> TrainingResult:
    clause_count = x.shape[1] // point_count
    connection_mask = np.kron(np.eye(clause_count), np.ones((point_count, config.hidden)))

    def mask_connections(layers: mlp.Layers) -> mlp.Layers:
        hidden_layer, output_layer = layers
        return hidden_layer._replace(weights=hidden_layer.weights * connection_mask), output_layer

    init_key, shuffle_key = jax.random.split(key)
    start = mask_connections(mlp.init_layers(init_key, (*connection_mask.shape, y.shape[1]), max_weight=1.0))
    batches = make_shuffled_batches(shuffle_key, (x, y), config.batch_size)
    return run_backpropagation(_compute_batch_loss, start, batches, config, project=mask_connections)


def learn(key: Array, antecedents: Table, consequents: Table, config: Config | None = None) -> TrainingResult:
    """Train a network on pairs of sampled fuzzy sets. Each clause has a separate group of hidden units.

    Args:
        key: the source of the initial weights and of the order of the pairs.
        antecedents: (pairs, clauses, points), or (pairs, points) for one clause.
        consequents: (pairs, points).
        config: its `hidden` counts the units of one clause. The default is `Config(hidden=8, epochs=3000)`.

    Returns:
        A result whose `parameters` are logistic layers, which take a pair's clauses concatenated.

    Raises:
        ValueError: the shapes disagree, concrete data are not finite, or a concrete option is out of range.
    """
    config, _ = (config or Config(hidden=8, epochs=3000)).validate()
    shape = np.shape(antecedents)
    checks.require(
        len(shape) in (2, 3),
        f"antecedents must have shape (pairs, points) or (pairs, clauses, points), not {shape}.",
    )
    x, y = checks.to_training_matrices(jnp.reshape(jnp.asarray(antecedents), (shape[0], -1)), consequents)
    return _train_layers(key, x, y, config, shape[-1])


def fit(antecedents: Table, consequents: Table, config: Config | None = None, seed: int = 0) -> Network:
    """Run `learn`, and return a model that `fz.save` takes.

    Args:
        antecedents, consequents, config: as for `learn`.
        seed: of the random key.

    Returns:
        A network whose `predict` takes (rows, clauses * points): each row's clauses concatenated.

    Raises:
        ValueError: as for `learn`.
    """
    layers = mlp.to_host(learn(jax.random.key(seed), antecedents, consequents, config).parameters)
    schema = Schema.from_table(np.reshape(antecedents, (len(antecedents), -1)))
    target = RegressionTarget.from_table(consequents)
    return Network(layers, "logistic", "logistic", np.empty(0), schema, target)
