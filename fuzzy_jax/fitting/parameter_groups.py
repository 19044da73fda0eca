"""Classifies the entries of a `RuleLayout`'s vector by their kind and their input."""

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from fuzzy_jax.training.layout import RuleLayout

ParameterVector = Float[np.ndarray, " parameters"]
ParameterMask = Bool[np.ndarray, " parameters"]


class ParameterKind(IntEnum):
    CENTER = 0
    SHARPNESS = 1
    INTERCEPT = 2
    SLOPE = 3
    TILT = 4


class ParameterGroups(NamedTuple):
    """Each parameter's group. The parameters of one kind and one input share a prior precision."""

    kinds: Int[np.ndarray, " parameters"]
    inputs: Int[np.ndarray, " parameters"]  # A tilt belongs to its clause's input, and an intercept to 0.


@lru_cache(maxsize=8)
def get_parameter_groups(layout: RuleLayout) -> ParameterGroups:
    """The arrays are cached, since every round of a fit reads them, and therefore read-only."""
    kinds = np.empty(layout.size, int)
    kind_views = layout.get_views(kinds)
    kind_views.tilts[:] = ParameterKind.TILT
    kind_views.centers[:] = ParameterKind.CENTER
    kind_views.sharpness[:] = ParameterKind.SHARPNESS
    kind_views.consequents[:, 0] = ParameterKind.INTERCEPT
    kind_views.consequents[:, 1:] = ParameterKind.SLOPE

    inputs = np.zeros(layout.size, int)
    input_indices = np.arange(layout.n_inputs)
    tilted_inputs, _ = layout.tilt_pairs
    input_views = layout.get_views(inputs)
    input_views.tilts[:] = tilted_inputs
    input_views.centers[:] = input_indices
    input_views.sharpness[:] = input_indices
    if layout.order:
        input_views.consequents[:, 1:] = input_indices[:, None]

    kinds.setflags(write=False)
    inputs.setflags(write=False)
    return ParameterGroups(kinds, inputs)


def make_input_mask(layout: RuleLayout, input_indices: Int[np.ndarray, " selected"]) -> ParameterMask:
    """The parameters through which the rules read the inputs `input_indices`."""
    mask = np.zeros(layout.size, bool)
    _, read_inputs = layout.tilt_pairs
    views = layout.get_views(mask)
    views.tilts[:] = np.isin(read_inputs, input_indices)
    views.centers[:, input_indices] = True
    views.sharpness[:, input_indices] = True
    if layout.order:
        views.consequents[:, 1 + input_indices] = True
    return mask
