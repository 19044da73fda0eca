"""Interval arithmetic, and fuzzy numbers as nested intervals. `xp` is `jax.numpy` or NumPy."""

import itertools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from fuzzy_jax.core import checks
from fuzzy_jax.core.mlp import ACTIVATIONS
from fuzzy_jax.core.options import make_integer_range, validate_static_options
from fuzzy_jax.core.types import AnyArray, Scalar

MAX_BOXES = 4096
# For a fuzzy number given by 1 to 4 corners, the index of the corner that a, b, c and d each take.
_CORNER_INDICES = {1: (0, 0, 0, 0), 2: (0, 0, 1, 1), 3: (0, 1, 1, 2), 4: (0, 1, 2, 3)}


class Interval(NamedTuple):
    """Closed intervals, as two arrays or tables of one shape.

    Attributes:
        lower: the lower endpoints.
        upper: the upper endpoints.
    """

    lower: AnyArray
    upper: AnyArray


class Fuzzy(NamedTuple):
    """Trapezoidal fuzzy numbers, as four arrays of one shape.

    Attributes:
        a: where the membership starts to rise from 0.
        b: where it reaches 1.
        c: where it starts to fall.
        d: where it returns to 0.
    """

    a: AnyArray
    b: AnyArray
    c: AnyArray
    d: AnyArray

    @staticmethod
    def of(*corners: AnyArray) -> "Fuzzy":
        """Build fuzzy numbers from their distinct corners.

        Args:
            *corners: one array for crisp numbers, two for intervals, three for triangles or four for
                trapezoids.

        Returns:
            The trapezoids with those corners.

        Raises:
            ValueError: there are not 1 to 4 corners.

        Example:
            >>> Fuzzy.of(1, 2, 4)
            Fuzzy(a=1, b=2, c=2, d=4)
        """
        if len(corners) not in _CORNER_INDICES:
            raise ValueError(f"A fuzzy number has 1 to 4 corners, not {len(corners)}.")
        return Fuzzy._make(corners[index] for index in _CORNER_INDICES[len(corners)])

    def cut(self, level: Scalar) -> Interval:
        """Compute the alpha-cut.

        Args:
            level: from 0 to 1.

        Returns:
            The intervals on which the membership is at least `level`.
        """
        return Interval(self.a + level * (self.b - self.a), self.d + level * (self.c - self.d))


def add_intervals(x: Interval, y: Interval) -> Interval:
    return Interval(x.lower + y.lower, x.upper + y.upper)


def multiply_intervals(x: Interval, y: Interval, xp: ModuleType = jnp) -> Interval:
    products = [x_end * y_end for x_end in x for y_end in y]
    lower = xp.minimum(xp.minimum(*products[:2]), xp.minimum(*products[2:]))
    upper = xp.maximum(xp.maximum(*products[:2]), xp.maximum(*products[2:]))
    return Interval(lower, upper)


def _multiply_matrices(x: Interval, weights: Interval | AnyArray, xp: ModuleType) -> Interval:
    if isinstance(weights, Interval):
        expanded_x = Interval._make(end[:, :, None] for end in x)
        expanded_weights = Interval._make(end[None] for end in weights)
        products = multiply_intervals(expanded_x, expanded_weights, xp)
        return Interval._make(end.sum(axis=1) for end in products)
    midpoint = (x.lower + x.upper) / 2 @ weights
    radius = (x.upper - x.lower) / 2 @ abs(weights)
    return Interval(midpoint - radius, midpoint + radius)


def apply_layers(
    layers: Sequence[tuple],
    x: Interval,
    hidden: str = "logistic",
    output: str = "logistic",
    xp: ModuleType = jnp,
) -> Interval:
    """`mlp.apply_layers` on boxes, (rows, inputs). A layer's weights and biases are arrays or intervals."""
    for depth, (weights, biases) in enumerate(layers, 1):
        bias_interval = biases if isinstance(biases, Interval) else Interval(biases, biases)
        row_biases = Interval._make(end[None] for end in bias_interval)
        net_input = add_intervals(_multiply_matrices(x, weights, xp), row_biases)
        activation = ACTIVATIONS[output if depth == len(layers) else hidden]
        x = Interval._make(activation(end, xp) for end in net_input)
    return x


def enclose_by_subdivision(function: Callable[[Interval], Interval], box: Interval, pieces: int) -> Interval:
    """The hull of `function` over `pieces` slices of each uncertain input, which is a tighter enclosure."""
    validate_static_options({"pieces": pieces}, {"pieces": make_integer_range(1)})
    lower, upper = map(np.asarray, box)
    uncertain_inputs = np.flatnonzero((upper > lower).any(axis=0))
    checks.require(
        int(pieces) ** len(uncertain_inputs) <= MAX_BOXES,
        f"pieces={pieces} with {len(uncertain_inputs)} uncertain inputs exceeds the limit of "
        f"{MAX_BOXES:,} boxes per row.",
    )
    hull = Interval(np.inf, -np.inf)
    slice_indices = np.zeros((1, lower.shape[1]))
    for combination in itertools.product(range(pieces), repeat=len(uncertain_inputs)):
        slice_indices[0, uncertain_inputs] = combination
        sub_box = Interval._make(lower + (upper - lower) * (slice_indices + end) / pieces for end in (0, 1))
        image = function(sub_box)
        hull = Interval(np.minimum(hull.lower, image.lower), np.maximum(hull.upper, image.upper))
    return hull
