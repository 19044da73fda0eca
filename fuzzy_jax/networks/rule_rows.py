"""Converts if-then rules to training rows for a fuzzified network."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
from jaxtyping import Float

from fuzzy_jax.core import checks
from fuzzy_jax.linguistic.grammar import RuleParser
from fuzzy_jax.linguistic.spec import LogicalExpression, Rule, Term, Variable, list_clauses, walk_condition
from fuzzy_jax.networks.fuzzy_tables import scale_crisp_values
from fuzzy_jax.networks.terms import TERM_CORNERS, WORDS
from fuzzy_jax.tables import ClassificationTarget, Schema, Target

RuleText = str | Sequence[str]


def _make_variable(name: str, term_names: Iterable[object]) -> Variable:
    """A variable for the parser, which reads only the names."""
    return Variable(name, 0, 1, tuple(Term(str(term_name), "", ()) for term_name in term_names))


def find_output_names(rules: RuleText, names: list[str]) -> set[str]:
    """Those of the variables `names` that some rule concludes."""
    parser = RuleParser(tuple(_make_variable(name, WORDS) for name in names))
    parsed_rules = parser.parse_lines(rules, lambda rule: rule)
    return {names[conclusion.variable_index] for rule in parsed_rules for conclusion in rule.conclusions}


def encode_class_corners(
    target: ClassificationTarget, codes: np.ndarray
) -> Float[np.ndarray, "4 outputs rows"]:
    """The crisp targets of the class `codes`, (1, rows), as corners."""
    return np.array([target.encode_targets(codes)] * 4, float)


def _check_rule_is_supported(rule: Rule, n_inputs: int, n_outputs: int) -> None:
    nodes = list(walk_condition(rule.condition))
    checks.require(rule.weight == 1, f"fit_fuzzy does not support rule weights; got {rule.weight}.")
    has_hedges = any(node.hedges for node in [*nodes, *rule.conclusions])
    checks.require(not has_hedges, "fit_fuzzy does not support hedges.")
    has_disjunction = any(isinstance(node, LogicalExpression) and node.operator == "or" for node in nodes)
    checks.require(not has_disjunction, "fit_fuzzy does not support 'or'; write a rule for each alternative.")
    variables = [clause.variable_index for clause in list_clauses(rule.condition)]
    checks.require(max(variables) < n_inputs, "The condition must not name an output.")
    checks.require(len(set(variables)) == len(variables), "The condition must not name an input twice.")
    concluded = {conclusion.variable_index for conclusion in rule.conclusions}
    checks.require(
        concluded == set(range(n_inputs, n_inputs + n_outputs)),
        "The conclusions must name every output, and no input.",
    )


def _encode_condition(rule: Rule, schema: Schema) -> Float[np.ndarray, "4 features 1"]:
    """An input that the condition does not restrict is missing, and so covers its whole range."""
    terms = {
        clause.variable_index: clause.term_index
        for clause in list_clauses(rule.condition)
        if clause.term_index is not None
    }
    codes = np.full((len(schema.columns), 1), np.nan)
    for column_index, term_index in terms.items():
        if schema.columns[column_index].categories:
            codes[column_index] = term_index
    corners = scale_crisp_values(schema, schema.expand_categories(codes))
    for column_index, term_index in terms.items():
        if not schema.columns[column_index].categories:
            corners[:, schema.column_indices == column_index] = TERM_CORNERS[term_index, :, None, None]
    return corners


def _encode_conclusions(rule: Rule, target: Target) -> Float[np.ndarray, "4 outputs 1"]:
    terms = {conclusion.variable_index: conclusion.term_index for conclusion in rule.conclusions}
    term_indices = [terms[variable] for variable in sorted(terms)]
    if isinstance(target, ClassificationTarget):
        return encode_class_corners(target, np.array([term_indices]))
    return TERM_CORNERS[term_indices].T[..., None]


def _encode_rule(schema: Schema, target: Target, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
    _check_rule_is_supported(rule, len(schema.columns), len(target.names))
    return _encode_condition(rule, schema), _encode_conclusions(rule, target)


def encode_rules(
    rules: RuleText, schema: Schema, target: Target
) -> tuple[Float[np.ndarray, "4 features rules"], Float[np.ndarray, "4 outputs rules"]]:
    """The scaled corners of the inputs and of the targets, with one row for each rule."""
    output_terms = target.values if isinstance(target, ClassificationTarget) else WORDS
    inputs = [_make_variable(column.name, column.categories or WORDS) for column in schema.columns]
    outputs = [_make_variable(name, output_terms) for name in target.names]
    rows = RuleParser((*inputs, *outputs)).parse_lines(rules, partial(_encode_rule, schema, target))
    checks.require(bool(rows), "rules must hold at least one rule.")
    input_corners, target_corners = zip(*rows, strict=True)
    return np.concatenate(input_corners, axis=2), np.concatenate(target_corners, axis=2)
