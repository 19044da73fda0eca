"""A multilayer perceptron as a model of a user's table."""

from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from fuzzy_jax.core import checks, mlp
from fuzzy_jax.core.architectures import BatchedArchitecture
from fuzzy_jax.core.options import validate_choice
from fuzzy_jax.core.types import AnyArray
from fuzzy_jax.models import FittedModel
from fuzzy_jax.tables import Schema, Target


def count_network_inputs(feature_count: int, knots: AnyArray) -> int:
    """The features and their ramps."""
    return feature_count * max(1, len(knots))


def _append_ramps(
    x: Float[AnyArray, "rows features"], knots: AnyArray, xp: ModuleType
) -> Float[AnyArray, "rows inputs"]:
    """`x`, then a ramp from -0.5 to 0.5 between each feature's consecutive `knots`.

    The ramps let a small network follow sharp bends in single inputs, as a tree can.
    """
    if len(knots) < 2:
        return x
    spacings = (knots[1:] - knots[:-1])[None]
    has_width = spacings > 0
    ramps = xp.clip((x[:, None] - knots[None, :-1]) / xp.where(has_width, spacings, 1), 0, 1) - 0.5
    return xp.concatenate([x, xp.where(has_width, ramps, 0).reshape(len(x), spacings.size)], axis=1)


class NetworkParameters(NamedTuple):
    layers: mlp.Layers
    knots: AnyArray  # (knots, features), scaled; or (0,) for no ramps


@dataclass(frozen=True)
class NetworkArchitecture(BatchedArchitecture[NetworkParameters]):
    """A multilayer perceptron on the features and their ramps.

    Attributes:
        hidden: the name of the hidden layers' activation.
        output: the name of the last layer's activation.
    """

    hidden: str
    output: str

    def apply_rows(self, parameters: NetworkParameters, x: AnyArray, xp: ModuleType) -> AnyArray:
        inputs = _append_ramps(x, parameters.knots, xp)
        return mlp.apply_layers(parameters.layers, inputs, self.hidden, self.output, xp)

    def count_elements_per_row(self, parameters: NetworkParameters) -> int:
        return max(len(layer.weights) for layer in parameters.layers)


@dataclass(frozen=True, eq=False, repr=False)
class Network(FittedModel):
    """A fitted multilayer perceptron. A missing input takes its training mean.

    Attributes:
        layers: the weights and biases, on scaled features and outputs.
        hidden: the hidden layers' activation: "logistic", "tanh", "relu" or "linear".
        output: the last layer's activation.
        knots: (knots, features), scaled, between which each feature has ramps as extra inputs; or empty.
        schema: the input columns and their scaling.
        target: the output names and scaling, or the classes.
    """

    layers: mlp.Layers
    hidden: str
    output: str
    knots: np.ndarray
    schema: Schema
    target: Target

    def __post_init__(self) -> None:
        validate_choice(self.hidden, "hidden", tuple(mlp.ACTIVATIONS))
        validate_choice(self.output, "output", tuple(mlp.ACTIVATIONS))
        feature_count = len(self.schema.offsets)
        checks.require(
            self.knots.shape[1:] == (feature_count,) or self.knots.shape == (0,),
            f"knots must have shape (knots, {feature_count}) or (0,); got {self.knots.shape}.",
        )
        n_inputs = count_network_inputs(feature_count, self.knots)
        mlp.check_layers(self.layers, n_inputs, len(self.target.output_names))

    @cached_property
    def architecture(self) -> NetworkArchitecture:
        """The perceptron with these activations."""
        return NetworkArchitecture(self.hidden, self.output)

    @cached_property
    def parameters(self) -> NetworkParameters:
        """`layers` and `knots`."""
        return NetworkParameters(self.layers, self.knots)

    def format_heading(self) -> str:
        sizes = mlp.format_layer_sizes(len(self.schema.columns), self.layers)
        return f"A {sizes} network for {', '.join(self.target.names)}"
