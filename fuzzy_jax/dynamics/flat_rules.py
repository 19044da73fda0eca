"""Gaussian rules as a `FlatModel`."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from jax import Array
from jax.tree_util import Partial

from fuzzy_jax.core.inference import run_inference
from fuzzy_jax.core.padding import compute_capacity
from fuzzy_jax.core.rules import Rules, make_active_mask
from fuzzy_jax.dynamics.flat_model import FlatModel
from fuzzy_jax.models import Model
from fuzzy_jax.tables import TrainingData
from fuzzy_jax.training.layout import RuleLayout
from fuzzy_jax.training.marquardt import GaussianPrior

_MIN_SHARPNESS = 1e-9  # At 0 the width is infinite, and its derivative is not finite.


class RulePrecisions(NamedTuple):
    """The prior precision of each kind of parameter."""

    centers: float
    sharpness: float
    consequents: float


@cache
def _get_rule_function(layout: RuleLayout) -> Callable[[Array, Array, Array], Array]:
    """Cached, because `jit` compares the function of a `Partial` by identity."""

    def apply_rules(n_rules: Array, vector: Array, x: Array) -> Array:
        rules = layout.to_traced_rules(vector, _MIN_SHARPNESS)
        return run_inference(rules, x, make_active_mask(n_rules, layout.capacity)).output

    return apply_rules


def _pad_rules(layout: RuleLayout, vector: np.ndarray) -> tuple[RuleLayout, Partial, np.ndarray]:
    """The layout of the next shared capacity, and the function and the vector of the same rules in it."""
    n_rules = layout.capacity
    padded_layout = replace(layout, capacity=compute_capacity(n_rules))
    padded_vector = np.zeros(padded_layout.size)
    padded_vector[padded_layout.get_indices(n_rules)] = vector
    return padded_layout, Partial(_get_rule_function(padded_layout), np.int32(n_rules)), padded_vector


def make_rule_function(rules: Rules) -> tuple[Partial, np.ndarray]:
    """The `function` and the `vector` of fitted `rules`, which are all that simulation needs."""
    n_rules, n_inputs = rules.centers.shape
    rotated_inputs = tuple(range(n_inputs)) if rules.is_rotated else ()
    n_outputs = rules.consequents.shape[-1]
    layout = RuleLayout(n_rules, n_inputs, n_outputs, rules.order, rotated_inputs=rotated_inputs)
    _, function, vector = _pad_rules(layout, layout.to_vector(rules))
    return function, vector


def make_flat_rules(
    centers: np.ndarray,
    sharpness: float,
    consequents: np.ndarray,
    precisions: RulePrecisions,
    data: TrainingData,
) -> FlatModel:
    """Initial linear rules for `data`. The prior's mean is their initial value, except 0 for the centres.

    Args:
        centers: (rules, features).
        sharpness: of every clause.
        consequents: (1 + features, outputs), of every rule.
        precisions: of the prior.
        data: the rows that the fitted model summarises.
    """
    n_rules, n_inputs = centers.shape
    layout = RuleLayout(n_rules, n_inputs, consequents.shape[1], order=1)

    def make_vector(*section_values: np.ndarray | float) -> np.ndarray:
        vector = np.zeros(layout.size)
        views = layout.get_views(vector)
        views.centers[:], views.sharpness[:], views.consequents[:] = section_values
        return vector

    padded_layout, function, vector = _pad_rules(layout, make_vector(centers, sharpness, consequents))
    active_indices = padded_layout.get_indices(n_rules)
    prior = GaussianPrior(np.zeros(len(vector), bool), np.zeros(len(vector)), np.ones(len(vector)))
    has_antecedents = n_rules > 1  # A single rule's antecedent does not affect the output.
    prior.free[active_indices] = make_vector(has_antecedents, has_antecedents, True)
    prior.mean[active_indices] = make_vector(0, sharpness, consequents)
    prior.precision[active_indices] = make_vector(*precisions)

    def build_model(vector: np.ndarray) -> Model:
        return Model.from_training(layout.to_rules(vector[active_indices]), data)

    return FlatModel(function, vector, prior, build_model)
