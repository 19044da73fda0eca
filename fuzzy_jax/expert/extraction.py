"""Chapter 4: the exact Boolean rules of threshold neurons, and of networks of them."""

import operator
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import accumulate

import numpy as np

from fuzzy_jax.core import checks, mlp
from fuzzy_jax.core.formatting import make_unique_names
from fuzzy_jax.core.types import Scalar, Table
from fuzzy_jax.expert.backward_chaining import find_minimal_supports
from fuzzy_jax.expert.rule_base import RuleBase
from fuzzy_jax.expert.rules import Rule, Term, check_term_count
from fuzzy_jax.networks import Network
from fuzzy_jax.tables import ClassificationTarget


def _find_prime_implicants(weights: Sequence[Fraction], threshold: Fraction, fires: bool) -> list[Term]:
    """The minimal sets of literals that imply w . x > `threshold` if `fires`, and otherwise its negation."""
    nonzero_inputs = [index for index, weight in enumerate(weights) if weight]
    ranked_inputs = sorted(nonzero_inputs, key=lambda index: -abs(weights[index]))
    # Negating inputs makes every weight positive, so that each literal adds its magnitude to the total.
    magnitudes = [abs(weights[index]) for index in ranked_inputs]
    literals = [2 * index + ((weights[index] < 0) == fires) for index in ranked_inputs]
    firing_total = threshold - sum(weight for weight in weights if weight < 0)
    required_total = firing_total if fires else sum(magnitudes) - firing_total
    is_sufficient = operator.gt if fires else operator.ge
    suffix_sums = list(accumulate(reversed(magnitudes), initial=0))[::-1]

    # Depth-first search in order of decreasing magnitude, so the first sufficient set is minimal.
    terms = []
    stack: list[tuple[int, Fraction, Term]] = [(0, Fraction(0), ())]
    while stack:
        rank, total, term = stack.pop()
        if is_sufficient(total, required_total):
            terms.append(tuple(sorted(term)))
            check_term_count(len(terms), "A neuron", "prune its weights first")
        elif is_sufficient(total + suffix_sums[rank], required_total):
            stack.append((rank + 1, total, term))
            stack.append((rank + 1, total + magnitudes[rank], (*term, literals[rank])))
    return terms


def _extract_unit_rules(
    weights: Sequence[Fraction], threshold: Fraction, first_input_index: int, unit_index: int
) -> list[Rule]:
    """The rules for a unit and for its negation. Both indices are of propositions."""
    rules = []
    for fires, conclusion in (True, 2 * unit_index), (False, 2 * unit_index + 1):
        for term in _find_prime_implicants(weights, threshold, fires):
            rules.append(Rule(tuple(2 * first_input_index + literal for literal in term), conclusion))
    return rules


def neuron_rules(
    weights: Table,
    threshold: Scalar,
    names: Sequence[str] | None = None,
    output: str = "y",
    *,
    bipolar: bool = False,
) -> RuleBase:
    """Extract the prime implicants of a threshold neuron, which fires if w . x > `threshold`.

    The arithmetic is exact on the numbers' decimal representations, so 0.1 + 0.2 does not exceed 0.3.

    Args:
        weights: (inputs,).
        threshold: a number.
        names: of the inputs. The default is x0, x1, ...
        output: the neuron's name.
        bipolar: whether false is -1. Otherwise it is 0. True is 1.

    Returns:
        The rules that conclude `output`, then those that conclude its negation.

    Raises:
        ValueError: a number is not finite, the lengths differ, or there are more than 10,000 terms.

    Example:
        >>> neuron_rules([1, 1], 1.5, ["a", "b"])
        <RuleBase: 3 rules over 3 propositions>
    """
    checks.require(np.ndim(weights) == 1, f"weights must have shape (inputs,), not {np.shape(weights)}.")
    values = np.append(weights, threshold).astype(float)
    checks.require(np.isfinite(values[:-1]).all(), "weights must be finite.")
    checks.require(np.isfinite(values[-1]), f"threshold must be finite, not {threshold}.")
    *exact_weights, exact_threshold = (Fraction(repr(value)) for value in values.tolist())
    input_count = len(exact_weights)
    names = [f"x{index}" for index in range(input_count)] if names is None else list(names)
    checks.require(len(names) == input_count, f"There are {input_count} weights but {len(names)} names.")
    if bipolar:  # w . (2 x - 1) > T is equivalent to 2 w . x > T + sum(w).
        exact_threshold += sum(exact_weights)
        exact_weights = [2 * weight for weight in exact_weights]
    rules = _extract_unit_rules(exact_weights, exact_threshold, first_input_index=0, unit_index=input_count)
    return RuleBase((*names, output), tuple(rules))


def compute_unscaled_layers(network: Network) -> mlp.Layers:
    """The layers of a Boolean network, with the schema's scaling folded in, so that they take 0 and 1."""
    remedy = "fit it with fit_boolean"
    checks.require(
        isinstance(network, Network), f"network must be a Network, not {type(network).__name__}; {remedy}."
    )
    is_binary = isinstance(network.target, ClassificationTarget) and network.target.is_binary
    checks.require(is_binary, f"network must be a classifier of two classes; {remedy}.")
    checks.require(
        network.hidden == "logistic", f"network must have logistic units, not {network.hidden!r}; {remedy}."
    )
    checks.require(not len(network.knots), f"network must not encode its inputs with knots; {remedy}.")
    first_layer, *other_layers = mlp.to_host(network.layers)
    weights = first_layer.weights / network.schema.scales[:, None]
    return mlp.Layer(weights, first_layer.biases - network.schema.offsets @ weights), *other_layers


def network_rules(network: Network) -> RuleBase:
    """Extract the rules of each unit of a network, with its sigmoid replaced by a step.

    Args:
        network: a two-class network of logistic units, as `fit_boolean` returns.

    Returns:
        Rules over the network's features, its hidden units h1, h2, ... and its target.

    Raises:
        ValueError: `network` is of another kind, or a unit has more than 10,000 terms.
    """
    layers = compute_unscaled_layers(network)
    rules = []
    first_input_index = 0
    for weights, biases in layers:
        first_unit_index = first_input_index + len(weights)
        for index, bias in enumerate(biases.tolist()):
            unit_weights = [Fraction(weight) for weight in weights[:, index].tolist()]
            rules += _extract_unit_rules(
                unit_weights, -Fraction(bias), first_input_index, first_unit_index + index
            )
        first_input_index = first_unit_index

    target = network.classification_target
    output_name = target.name if target.values == (0, 1) else f"{target.name}={target.values[1]}"
    *input_names, output_name = make_unique_names([*network.features, output_name])
    hidden_count = sum(len(layer.biases) for layer in layers[:-1])
    hidden_names = make_unique_names(
        [f"h{index + 1}" for index in range(hidden_count)], reserved=[*input_names, output_name]
    )
    return RuleBase((*input_names, *hidden_names, output_name), tuple(rules))


def check_boolean_rules(base: RuleBase) -> None:
    for number, rule in enumerate(base.rules, 1):
        if not rule.is_boolean:
            raise ValueError(f"base must have no default rule and no strength below 1; see rule {number}.")


def list_literals(base: RuleBase, names: Iterable[str]) -> list[int]:
    """Each named proposition's literal, followed by its negation."""
    return [base.get_literal(name) + is_negated for name in names for is_negated in (0, 1)]


def build_flat_rule_base(base: RuleBase, terms_by_conclusion: dict[int, list[Term]]) -> RuleBase:
    """A rule for each term, renumbered so that only the inputs and the conclusions of `base` remain."""
    conclusion_names = [base.propositions[conclusion // 2] for conclusion in terms_by_conclusion]
    names = tuple(dict.fromkeys([*base.inputs, *conclusion_names]))
    new_literals = {literal: index for index, literal in enumerate(list_literals(base, names))}
    rules = [
        Rule(tuple(new_literals[literal] for literal in term), new_literals[conclusion])
        for conclusion, terms in terms_by_conclusion.items()
        for term in terms
    ]
    return RuleBase(names, tuple(rules))


def flatten(base: RuleBase) -> RuleBase:
    """Eliminate the intermediate propositions, by substituting and distributing.

    Args:
        base: strict rules of strength 1.

    Returns:
        Rules directly from the inputs to the outputs.

    Raises:
        ValueError: `base` has a default or graded rule, or the expansion exceeds 10,000 terms.
    """
    check_boolean_rules(base)
    conclusions = list_literals(base, base.outputs)
    return build_flat_rule_base(
        base, {conclusion: find_minimal_supports(base.rules, conclusion) for conclusion in conclusions}
    )
