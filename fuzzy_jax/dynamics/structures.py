"""Rule bases of a given structure: grids, chapter 6's three kinds of reasoning, and chapter 7's merging."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from fuzzy_jax.core import checks
from fuzzy_jax.core.options import FRACTION, make_integer_range, validate_options, validate_static_options
from fuzzy_jax.core.rules import Rules
from fuzzy_jax.core.scaling import MAX_SCALED_VALUE
from fuzzy_jax.core.types import Table

MAX_GRID_RULES = 100_000
_FULL_WIDTH_AT_HALF_MAXIMUM = math.sqrt(8 * math.log(2))  # Of a Gaussian, in standard deviations.
_GRID_OPTION_RANGES = {
    "count": make_integer_range(2),
    "order": make_integer_range(0, 1),
    "n_outputs": make_integer_range(1),
}


def grid_rules(
    spans: Sequence[Any], count: int, *, width: Table | None = None, order: int = 0, n_outputs: int = 1
) -> Rules:
    """Create a rule for every combination of evenly spaced terms, with consequents of zero.

    Args:
        spans: (low, high) for each input, or None for an input that only linear consequents read.
        count: the number of terms on each input that has a span.
        width: of every term, or one for each span. By default neighbouring terms cross at the grade 1/2.
        order: 0 for chapter 6's simplified reasoning, and 1 for its functional reasoning.
        n_outputs: the output count.

    Returns:
        `count` to the power of the number of spans rules. The last input varies fastest.

    Raises:
        ValueError: an option is out of range, a span is invalid, or there would be over 100,000 rules.

    Example:
        >>> grid_rules([(0, 1), (10, 20)], 2).centers.tolist()
        [[0.0, 10.0], [0.0, 20.0], [1.0, 10.0], [1.0, 20.0]]
    """
    validate_static_options({"count": count, "order": order, "n_outputs": n_outputs}, _GRID_OPTION_RANGES)
    input_indices = [index for index, span in enumerate(spans) if span is not None]
    checks.require(bool(input_indices), "spans must hold (low, high) for at least one input.")
    n_rules = int(count) ** len(input_indices)
    checks.require(
        n_rules <= MAX_GRID_RULES,
        f"{count}^{len(input_indices)} rules exceed the limit of {MAX_GRID_RULES:,}; use fit_regressor or "
        "fit_tree.",
    )
    axes = []
    for index in input_indices:
        span = spans[index]
        if np.shape(span) != (2,) or not span[0] < span[1]:
            raise ValueError(f"spans[{index}] must be (low, high) with low < high; got {span}.")
        axes.append(np.linspace(span[0], span[1], count))
    if width is None:
        width = [(axis[1] - axis[0]) / _FULL_WIDTH_AT_HALF_MAXIMUM for axis in axes]

    centers = np.zeros((n_rules, len(spans)))
    centers[:, input_indices] = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(n_rules, -1)
    widths = np.full(centers.shape, np.inf)
    widths[:, input_indices] = width
    consequents = np.zeros((n_rules, 1 + len(spans), n_outputs) if order else (n_rules, n_outputs))
    return Rules(jnp.asarray(centers), jnp.asarray(widths), jnp.asarray(consequents))


def mean_value_rules(rules: Rules, gains: Table, bias: Table = 0.0) -> Rules:
    """Chapter 6's mean-value reasoning: set each consequent to `gains` . the rule's centre + `bias`. Pure.

    The output is then a linear law on a smoothed input that saturates at the outermost centres.

    Args:
        rules: supply the centres and widths.
        gains: (inputs,) or (inputs, outputs).
        bias: a number, or (outputs,).

    Returns:
        Rules with constant consequents.

    Raises:
        ValueError: `gains` does not have a row for each input.
    """
    gains = checks.to_matrix(gains, "gains")
    n_inputs = rules.centers.shape[1]
    checks.require(
        len(gains) == n_inputs, f"gains needs a row for each of {n_inputs} inputs; got {len(gains)}."
    )
    consequents = jnp.matmul(rules.centers, gains, precision="highest") + jnp.reshape(bias, (1, -1))
    return rules._replace(consequents=consequents)


def _compute_similarities(rules: Rules, rule_index: int) -> np.ndarray:
    """(rules,): each rule's lowest Bhattacharyya coefficient with the terms of one rule; 0 for that rule."""
    widths = np.minimum(rules.widths, MAX_SCALED_VALUE)
    variance_sums = widths**2 + widths[rule_index] ** 2
    width_factors = np.sqrt(2 * widths * widths[rule_index] / variance_sums)
    center_factors = np.exp(-((rules.centers - rules.centers[rule_index]) ** 2) / (4 * variance_sums))
    similarities = (width_factors * center_factors).min(axis=1)
    similarities[rule_index] = 0
    return similarities


def merge_similar(rules: Rules, similarity: float = 0.9) -> Rules:
    """Chapter 7's merging: repeatedly replace the most similar pair of rules by their mean.

    The similarity of two rules is the lowest Bhattacharyya coefficient of their terms. The result's shape
    depends on the values, so call this outside `jit`.

    Args:
        rules: the rule base.
        similarity: the lowest at which a pair is merged, above 0 and at most 1.

    Returns:
        The remaining rules, each the mean of the original rules that it replaces.

    Raises:
        ValueError: `similarity` is out of range, or the shapes of `rules` disagree.
    """
    validate_options({"similarity": similarity}, {"similarity": FRACTION})
    n_rules, n_inputs = checks.require_rules(rules).centers.shape
    checks.check_rule_shapes(rules, n_inputs, rules.consequents.shape[-1])
    merged_rules = Rules._make(np.array(leaf, float) for leaf in rules)
    member_counts = np.ones(n_rules)
    similarities = np.array([_compute_similarities(merged_rules, index) for index in range(n_rules)])
    while similarities.max() >= similarity:
        kept_index, removed_index = divmod(int(similarities.argmax()), n_rules)
        pair = [kept_index, removed_index]
        for leaf in merged_rules:
            leaf[kept_index] = np.average(leaf[pair], axis=0, weights=member_counts[pair])
        member_counts[kept_index] += member_counts[removed_index]
        member_counts[removed_index] = 0
        kept_similarities = np.where(member_counts > 0, _compute_similarities(merged_rules, kept_index), 0)
        similarities[kept_index] = similarities[:, kept_index] = kept_similarities
        similarities[removed_index] = similarities[:, removed_index] = 0
    return Rules._make(jnp.asarray(leaf[member_counts > 0]) for leaf in merged_rules)
