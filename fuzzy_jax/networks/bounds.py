"""Two networks that bound the data from below and above, as the chapter trains them. All pure.

On targets of 0 and 1 the lower bound is the necessity, Eq. (19), and the upper the possibility, Eq. (15).
"""

from operator import itemgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from fuzzy_jax.core import checks, mlp
from fuzzy_jax.core.intervals import Interval
from fuzzy_jax.core.losses import SQUARED_LOSS
from fuzzy_jax.core.types import Table
from fuzzy_jax.networks.backpropagation import Config, discount_satisfied_costs, run_backpropagation
from fuzzy_jax.training.batches import make_shuffled_batches


class Bounds(NamedTuple):
    """The result of `learn_bounds`.

    Attributes:
        lower: the layers of the network for the lower bound.
        upper: the layers of the network for the upper bound.
        history: (epochs,): the mean cost of the two networks together.
        status: FINISHED, NON_FINITE, or INVALID if a traced option is out of range.
    """

    lower: mlp.Layers
    upper: mlp.Layers
    history: Array
    status: Array

    def predict(self, x: Table) -> Interval:
        """Evaluate both networks.

        Args:
            x: (rows, inputs), or (rows,) for one input.

        Returns:
            Two arrays of shape (rows, outputs). The networks are independent, so the bounds may cross.

        Raises:
            ValueError: `x` is not a vector or a matrix of numbers.
        """
        x = checks.to_matrix(x, "x")
        return Interval(mlp.apply_layers(self.lower, x), mlp.apply_layers(self.upper, x))


def learn_bounds(key: Array, x: Table, y: Table, config: Config | None = None) -> Bounds:
    """Train a network for the lower bound of `y` and one for its upper bound.

    Args:
        key: the source of the initial weights and of the row order.
        x: (rows, inputs) or (rows,), in [0, 1].
        y: (rows, outputs) or (rows,): class indicators, values in [0, 1], or an `Interval` of such values.
        config: the default is `Config()`.

    Returns:
        Both networks, their cost history and a status.

    Raises:
        ValueError: the row counts differ, concrete data are not finite, or a concrete option is out of range.
    """
    endpoints = y if isinstance(y, Interval) else Interval(y, y)
    x, lower_targets = checks.to_training_matrices(x, endpoints.lower)
    x, upper_targets = checks.to_training_matrices(x, endpoints.upper)
    config, _ = (config or Config()).validate()
    return _train_pair(key, x, jnp.stack([lower_targets, upper_targets], axis=1), config)


def _compute_pair_loss(pair: mlp.Layers, batch: tuple[Array, Array], inside_weight: Array) -> Array:
    """Each leaf of `pair` has a first axis of length 2: the lower network, then the upper."""
    x, targets = batch
    outputs = jax.vmap(mlp.apply_layers, in_axes=(0, None), out_axes=1)(pair, x)
    directions = jnp.array([-1.0, 1.0])[None, :, None]
    is_violated = directions * (targets - outputs) > 0
    costs = discount_satisfied_costs(SQUARED_LOSS.compute_loss(outputs, targets), is_violated, inside_weight)
    return costs.sum(axis=(1, 2)).mean()


@jax.jit
def _train_pair(
    key: Array, x: Float[Array, "rows inputs"], targets: Float[Array, "rows 2 outputs"], config: Config
) -> Bounds:
    init_key, shuffle_key = jax.random.split(key)
    sizes = x.shape[1], config.hidden, targets.shape[2]
    start = jax.vmap(lambda key: mlp.init_layers(key, sizes, max_weight=1.0))(jax.random.split(init_key))
    batches = make_shuffled_batches(shuffle_key, (x, targets), config.batch_size)
    pair, history, status = run_backpropagation(_compute_pair_loss, start, batches, config)
    return Bounds(jax.tree.map(itemgetter(0), pair), jax.tree.map(itemgetter(1), pair), history, status)
