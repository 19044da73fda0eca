"""Interval and fuzzified networks: interval arithmetic at each alpha-cut. All pure.

The weights and biases of their layers have an extra last axis, which holds 1 to 4 sorted corners.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fuzzy_jax.core import checks, intervals, mlp
from fuzzy_jax.core.config import static_field
from fuzzy_jax.core.intervals import Fuzzy, Interval
from fuzzy_jax.core.losses import SQUARED_LOSS
from fuzzy_jax.core.types import AnyArray, Scalar, Table
from fuzzy_jax.networks.backpropagation import Config, discount_satisfied_costs, run_backpropagation
from fuzzy_jax.training.batches import make_shuffled_batches
from fuzzy_jax.training.optax_loop import GradientTransformation, TrainingResult

# The trained corners of each kind of weight. A symmetric triangle's peak is derived from its two ends.
_CORNER_COUNTS = {"real": 1, "interval": 2, "symmetric": 2, "triangular": 3, "trapezoidal": 4}
_INITIAL_CORNER_SPACING = 0.02


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class FuzzyConfig(Config):
    """`Config`, with the structure and the cost of a fuzzified network.

    Attributes:
        weights: the kind of number in the output layer: "real", "interval", "symmetric", "triangular" or
            "trapezoidal".
        hidden_weights: the kind in the hidden layer, if it differs.
        levels: the alpha-cuts, whose costs are weighted by their levels. One is enough for intervals.
        goal: whether the outputs are to "fit" the targets, "contain" them, or lie "inside" them. "classify"
            fits targets of 0 and 1 with only the endpoint that has the larger error.
        output: the output layer's activation: "logistic" or "linear".
    """

    weights: str = static_field("real", tuple(_CORNER_COUNTS))
    hidden_weights: str | None = static_field(None, (None, *_CORNER_COUNTS))
    levels: tuple[float, ...] = static_field((0.2, 0.4, 0.6, 0.8, 1.0))
    goal: str = static_field("fit", ("fit", "contain", "inside", "classify"))
    output: str = static_field("logistic", ("logistic", "linear"))


class FuzzyRows(NamedTuple):
    x: Fuzzy  # Each corner is (rows, inputs).
    y: Fuzzy  # Each corner is (rows, outputs).
    weights: AnyArray  # (rows,)


def _split_corners(corners: AnyArray) -> list[AnyArray]:
    return [corners[..., index] for index in range(corners.shape[-1])]


def _cut_corners(corners: AnyArray, level: Scalar) -> Interval | AnyArray:
    """A real weight stays an array, whose product with an interval is cheaper."""
    arrays = _split_corners(corners)
    return arrays[0] if len(arrays) == 1 else Fuzzy.of(*arrays).cut(level)


def cut_layers(layers: mlp.Layers, level: Scalar) -> list[tuple]:
    """The alpha-cuts of the weights and biases, as `intervals.apply_layers` takes them."""
    return [(_cut_corners(weights, level), _cut_corners(biases, level)) for weights, biases in layers]


def output_cut(
    layers: mlp.Layers, x: Fuzzy, level: Scalar, output: str = "logistic", xp: ModuleType = jnp
) -> Interval:
    """Compute an alpha-cut of a fuzzified network's outputs.

    Args:
        layers: from `learn_fuzzy`. The last axis of each weight and bias holds its 1 to 4 corners.
        x: corners of shape (rows, inputs).
        level: from 0 to 1.
        output: the output layer's activation, as in `FuzzyConfig`.
        xp: `jax.numpy` or NumPy.

    Returns:
        Two arrays of shape (rows, outputs), which enclose the exact cut.
    """
    return intervals.apply_layers(cut_layers(layers, level), x.cut(level), "logistic", output, xp)


def compute_cut_costs(outputs: Interval, targets: Interval, goal: str, inside_weight: Scalar) -> AnyArray:
    """(rows, outputs). `inside_weight` is omega, which discounts an endpoint that meets an inclusion goal."""
    lower_costs = SQUARED_LOSS.compute_loss(outputs.lower, targets.lower)
    upper_costs = SQUARED_LOSS.compute_loss(outputs.upper, targets.upper)
    if goal == "classify":
        return jnp.maximum(lower_costs, upper_costs)
    if goal != "fit":
        outer, inner = (outputs, targets) if goal == "contain" else (targets, outputs)
        lower_costs = discount_satisfied_costs(lower_costs, inner.lower < outer.lower, inside_weight)
        upper_costs = discount_satisfied_costs(upper_costs, inner.upper > outer.upper, inside_weight)
    return lower_costs + upper_costs


def _map_weight_kinds(
    function: Callable[[AnyArray, str], AnyArray], layers: mlp.Layers, config: FuzzyConfig
) -> mlp.Layers:
    """Apply `function(array, kind)` to the weights and the biases of the hidden and the output layer."""
    kinds = config.hidden_weights or config.weights, config.weights
    return tuple(
        mlp.Layer(function(layer.weights, kind), function(layer.biases, kind))
        for layer, kind in zip(layers, kinds, strict=True)
    )


def init_real_layers(
    key_or_rng: Array | np.random.Generator, n_inputs: int, n_outputs: int, config: FuzzyConfig
) -> mlp.Layers:
    """Random layers without the corner axis. With many inputs, smaller weights prevent saturation."""
    max_weight = min(1.0, 3 / n_inputs**0.5)
    return mlp.init_layers(key_or_rng, (n_inputs, config.hidden, n_outputs), max_weight)


def fuzzify_layers(real_layers: mlp.Layers, config: FuzzyConfig, xp: ModuleType) -> mlp.Layers:
    """Replace each real weight by the trainable corners of a narrow fuzzy number around it."""

    def spread_corners(array: AnyArray, kind: str) -> AnyArray:
        count = _CORNER_COUNTS[kind]
        offsets = [_INITIAL_CORNER_SPACING * (index - (count - 1) / 2) for index in range(count)]
        return xp.stack([array + offset for offset in offsets], axis=-1)

    return _map_weight_kinds(spread_corners, real_layers, config)


def add_symmetric_peaks(layers: mlp.Layers, config: FuzzyConfig) -> mlp.Layers:
    """Convert trainable corners to those that `output_cut` takes."""

    def add_peak(corners: Array, kind: str) -> Array:
        if kind != "symmetric":
            return corners
        return jnp.stack([corners[..., 0], corners.mean(axis=-1), corners[..., 1]], axis=-1)

    return _map_weight_kinds(add_peak, layers, config)


def _sort_last_axis(corners: Array) -> Array:
    """An odd-even transposition sort, which XLA fuses, unlike `jnp.sort`."""
    arrays = _split_corners(corners)
    for pass_index in range(len(arrays)):
        for index in range(pass_index % 2, len(arrays) - 1, 2):
            pair = arrays[index : index + 2]
            arrays[index : index + 2] = jnp.minimum(*pair), jnp.maximum(*pair)
    return jnp.stack(arrays, axis=-1)


def sort_corners(layers: mlp.Layers) -> mlp.Layers:
    """Restore the order of each weight's corners after a gradient step."""
    return jax.tree.map(_sort_last_axis, layers)


def compute_fuzzy_loss(
    config: FuzzyConfig, layers: mlp.Layers, batch: FuzzyRows, inside_weight: Scalar
) -> Array:
    """The level-weighted mean cost of the alpha-cuts. As a mean, it suits one rate for any level count."""

    def compute_level_loss(level: Array) -> Array:
        outputs = output_cut(add_symmetric_peaks(layers, config), batch.x, level, config.output)
        costs = compute_cut_costs(outputs, batch.y.cut(level), config.goal, inside_weight)
        return level * jnp.mean(batch.weights * costs.sum(axis=1))

    return jax.vmap(compute_level_loss)(jnp.array(config.levels)).sum() / sum(config.levels)


def _to_fuzzy_matrix(values: Table, name: str) -> Fuzzy:
    corners = values if isinstance(values, Fuzzy | Interval) else [values]
    fuzzy = Fuzzy.of(*(checks.to_training_matrix(corner, name) for corner in corners))
    shapes = [corner.shape for corner in fuzzy]
    checks.require(len(set(shapes)) == 1, f"The corners of {name} must have one shape; got {shapes}.")
    is_sorted = (fuzzy.a <= fuzzy.b) & (fuzzy.b <= fuzzy.c) & (fuzzy.c <= fuzzy.d)
    checks.require(is_sorted.all(), f"The corners of {name} must be in increasing order.")
    return fuzzy


def learn_fuzzy(
    key: Array,
    x: Table,
    y: Table,
    config: FuzzyConfig | None = None,
    optimizer: GradientTransformation | None = None,
) -> TrainingResult:
    """Train a fuzzified network with one hidden layer.

    Args:
        key: the source of the initial weights and of the row order.
        x: (rows, inputs) or (rows,): an array, an `Interval` or a `Fuzzy`, in about [0, 1].
        y: (rows, outputs) or (rows,), likewise.
        config: the default is `FuzzyConfig()`.
        optimizer: an optax transformation that replaces gradient descent with momentum.

    Returns:
        A result whose `parameters` are the layers for `output_cut`.

    Raises:
        ValueError: the shapes disagree, concrete corners are not finite and sorted, or a concrete option is
            out of range.
    """
    fuzzy_x = _to_fuzzy_matrix(x, "x")
    fuzzy_y = _to_fuzzy_matrix(y, "y")
    checks.to_training_matrices(fuzzy_x.a, fuzzy_y.a)
    config, _ = (config or FuzzyConfig()).validate()
    checks.require(len(config.levels) > 0, "levels must not be empty.")
    checks.require(
        all(0 < level <= 1 for level in config.levels),
        f"levels must be above 0 and at most 1, not {config.levels}.",
    )
    return _train_layers(key, fuzzy_x, fuzzy_y, config, optimizer)


@partial(jax.jit, static_argnames="optimizer")
def _train_layers(
    key: Array, x: Fuzzy, y: Fuzzy, config: FuzzyConfig, optimizer: GradientTransformation | None
) -> TrainingResult:
    init_key, shuffle_key = jax.random.split(key)
    row_count, n_inputs = x.a.shape
    start = fuzzify_layers(init_real_layers(init_key, n_inputs, y.a.shape[1], config), config, jnp)
    batches = make_shuffled_batches(shuffle_key, FuzzyRows(x, y, jnp.ones(row_count)), config.batch_size)
    compute_loss = partial(compute_fuzzy_loss, config)
    result = run_backpropagation(compute_loss, start, batches, config, optimizer, project=sort_corners)
    return result._replace(parameters=add_symmetric_peaks(result.parameters, config))
