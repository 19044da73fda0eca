"""The multilayer perceptron. `xp` is `jax.numpy` or NumPy."""

from collections.abc import Sequence
from itertools import pairwise
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Shaped

from fuzzy_jax.core.types import AnyArray


class Layer(NamedTuple):
    weights: AnyArray  # (inputs, outputs)
    biases: AnyArray  # (outputs,)


Layers = tuple[Layer, ...]


def apply_logistic(x: AnyArray, xp: ModuleType = jnp) -> AnyArray:
    """1 / (1 + exp(-x)), in a form that cannot overflow."""
    return (1 + xp.tanh(x / 2)) / 2


# Each is monotonic, which interval arithmetic relies on.
ACTIVATIONS = {
    "logistic": apply_logistic,
    "tanh": lambda x, xp: xp.tanh(x),
    "relu": lambda x, xp: xp.where(x > 0, x, 0),
    "linear": lambda x, xp: x,
}


def init_layers(
    key_or_rng: Array | np.random.Generator, sizes: Sequence[int], max_weight: float | None = None
) -> Layers:
    """Layers of these `sizes`, uniform within `max_weight` of 0. The default is 1 / sqrt(fan-in)."""
    layers = []
    for index, (n_inputs, n_outputs) in enumerate(pairwise(sizes)):
        shape = 1 + n_inputs, n_outputs
        if isinstance(key_or_rng, np.random.Generator):
            uniform = key_or_rng.random(shape)
        else:
            uniform = jax.random.uniform(jax.random.fold_in(key_or_rng, index), shape)
        values = (max_weight or n_inputs**-0.5) * (2 * uniform - 1)
        layers.append(Layer(values[1:], values[0]))
    return tuple(layers)


def to_host(layers: Layers) -> Layers:
    """A writable NumPy copy in float64."""
    return jax.tree.map(lambda leaf: np.array(leaf, float), layers)


def format_layer_sizes(n_inputs: int, layers: Layers) -> str:
    """For example "4-64-3"."""
    return "-".join(map(str, [n_inputs, *(len(layer.biases) for layer in layers)]))


def apply_layers(
    layers: Layers,
    x: Shaped[AnyArray, "rows inputs"],
    hidden: str = "logistic",
    output: str = "logistic",
    xp: ModuleType = jnp,
) -> Shaped[AnyArray, "rows outputs"]:
    """The forward pass. `hidden` and `output` name the activations."""
    for depth, (weights, biases) in enumerate(layers, 1):
        activation = ACTIVATIONS[output if depth == len(layers) else hidden]
        x = activation(x @ weights + biases[None], xp)
    return x


def check_layers(layers: Layers, n_inputs: int, n_outputs: int) -> None:
    """Raise unless the shapes of `layers` chain from `n_inputs` to `n_outputs`, and the values are finite."""
    hidden_sizes = [layer.biases.shape[0] if layer.biases.ndim else 0 for layer in layers[:-1]]
    sizes = [n_inputs, *hidden_sizes, n_outputs]
    expected_shapes = [((fan_in, fan_out), (fan_out,)) for fan_in, fan_out in pairwise(sizes)]
    shapes = [(layer.weights.shape, layer.biases.shape) for layer in layers]
    if shapes != expected_shapes:
        raise ValueError(f"layers must have the shapes {expected_shapes}; got {shapes}.")
    if not all(np.isfinite(leaf).all() for layer in layers for leaf in layer):
        raise ValueError("The weights and biases of layers must be finite.")
