"""Linguistic rules from a fuzzified network, by evaluating it on each short combination of terms."""

import itertools
import math
import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np

from fuzzy_jax.core import checks
from fuzzy_jax.core.formatting import make_unique_names
from fuzzy_jax.core.intervals import Fuzzy
from fuzzy_jax.core.options import make_integer_range, validate_static_options
from fuzzy_jax.core.types import Scalar
from fuzzy_jax.linguistic import System
from fuzzy_jax.linguistic.spec import (
    Clause,
    Conclusion,
    DefuzzifierConfig,
    Rule,
    SystemSpec,
    Term,
    Variable,
    combine_conditions,
)
from fuzzy_jax.networks.fuzzified import FuzzyConfig
from fuzzy_jax.networks.fuzzy_model import FuzzyNetwork, ScaledCorners
from fuzzy_jax.networks.terms import FULL_RANGE_CORNERS, TERM_CORNERS, WORDS
from fuzzy_jax.tables import ClassificationTarget, Schema

MAX_CANDIDATES = 100_000
_MIN_CERTAINTY_GAIN = 0.1  # What a rule must add to a shorter rule that has the same conclusion.

# Clauses joined by "and". A clause's variable is an index into the numeric features.
_Condition = tuple[Clause, ...]


class _Candidate(NamedTuple):
    condition: _Condition
    conclusion: Conclusion
    certainty: float


def _make_term_variable(name: str, offset: Scalar, scale: Scalar) -> Variable:
    """A variable with the terms `WORDS` on offset +- scale. The outer two are shoulders."""
    triangles = (offset + scale * TERM_CORNERS[:, [0, 1, 3]]).tolist()
    terms = [Term(word, "trimf", tuple(corners)) for word, corners in zip(WORDS, triangles, strict=True)]
    terms[0] = Term(terms[0].name, "linzmf", terms[0].parameters[1:])
    terms[-1] = Term(terms[-1].name, "linsmf", terms[-1].parameters[:2])
    return Variable(name, float(offset - scale), float(offset + scale), tuple(terms))


def _make_input_variables(schema: Schema) -> tuple[Variable, ...]:
    return tuple(
        _make_term_variable(schema.feature_columns[index].name, schema.offsets[index], schema.scales[index])
        for index in np.flatnonzero(schema.is_numeric)
    )


def _make_output_variables(network: FuzzyNetwork) -> tuple[Variable, ...]:
    """One variable for each numeric target, or one for each class, which sums its rules' strengths."""
    target = network.target
    if isinstance(target, ClassificationTarget):
        terms = (Term("likely", "constant", (1.0,)),)
        defuzzifier = DefuzzifierConfig("wtsum", "sum", 0.0)
        names = make_unique_names(map(str, target.values), network.schema.names)
        return tuple(Variable(name, 0.0, 1.0, terms, defuzzifier_config=defuzzifier) for name in names)
    names = make_unique_names(target.names, network.schema.names)
    variables = map(_make_term_variable, names, target.offsets, target.scales)
    return tuple(
        variable._replace(defuzzifier_config=DefuzzifierConfig(default=variable.midpoint))
        for variable in variables
    )


def _list_conditions(n_inputs: int, max_clauses: int) -> list[_Condition]:
    clause_counts = range(1, min(max_clauses, n_inputs) + 1)
    condition_count = sum(math.comb(n_inputs, count) * len(WORDS) ** count for count in clause_counts)
    checks.require(
        condition_count <= MAX_CANDIDATES,
        f"max_clauses={max_clauses} exceeds the limit of {MAX_CANDIDATES:,} candidate rules; lower it.",
    )
    clauses_by_input = [[Clause(index, term) for term in range(len(WORDS))] for index in range(n_inputs)]
    return [
        condition
        for count in clause_counts
        for clause_lists in itertools.combinations(clauses_by_input, count)
        for condition in itertools.product(*clause_lists)
    ]


def _encode_conditions(conditions: list[_Condition], schema: Schema) -> ScaledCorners:
    """A row for each condition, in which the features without a clause cover their whole range."""
    feature_indices = np.flatnonzero(schema.is_numeric)
    corners = np.tile(FULL_RANGE_CORNERS[:, None, None], (1, len(schema.offsets), len(conditions)))
    for row_index, condition in enumerate(conditions):
        for clause in condition:
            corners[:, feature_indices[clause.variable_index], row_index] = TERM_CORNERS[clause.term_index]
    return corners


def _find_nearest_terms(
    network: FuzzyNetwork, corners: ScaledCorners, pieces: int
) -> tuple[np.ndarray, np.ndarray]:
    """The index of the term that is nearest by the training cost, and its certainty; each (outputs, rows).

    The certainty is 1 minus the distance, in units of the spacing between terms.
    """
    terms = Fuzzy._make(TERM_CORNERS.T)
    levels = FuzzyConfig().levels

    def compute_squared_distances(level: float) -> np.ndarray:
        output_ends = np.array(network.compute_cut(corners, level, pieces))  # (2, outputs, rows)
        term_ends = np.array(terms.cut(level))  # (2, terms)
        return np.mean((output_ends[..., None] - term_ends[:, None, None]) ** 2, axis=0)

    costs = sum(level * compute_squared_distances(level) for level in levels) / sum(levels)
    distances = 2 * np.sqrt(np.min(costs, axis=-1))
    return np.argmin(costs, axis=-1), np.maximum(1 - distances, 0)


def _evaluate_candidates(
    network: FuzzyNetwork, conditions: list[_Condition], n_inputs: int, pieces: int
) -> list[list[_Candidate]]:
    """The candidate rules: one list for each numeric target, or a single list for all the classes."""
    corners = _encode_conditions(conditions, network.schema)
    if isinstance(network.target, ClassificationTarget):
        class_indices, grades = network.compute_certainty(corners, pieces)
        conclusions = [Conclusion(n_inputs + index, 0) for index in class_indices.tolist()]
        return [list(map(_Candidate, conditions, conclusions, grades.tolist()))]
    candidate_lists = []
    term_indices, grades = _find_nearest_terms(network, corners, pieces)
    for output_index in range(len(grades)):
        conclusions = [
            Conclusion(n_inputs + output_index, term) for term in term_indices[output_index].tolist()
        ]
        candidate_lists.append(list(map(_Candidate, conditions, conclusions, grades[output_index].tolist())))
    return candidate_lists


def _remove_redundant_candidates(candidates: list[_Candidate]) -> list[_Candidate]:
    """Keep those with a positive certainty that clearly exceeds that of each more general rule."""
    certainties = {(condition, conclusion): certainty for condition, conclusion, certainty in candidates}

    def compute_threshold(candidate: _Candidate) -> float:
        general_certainties = (
            certainties.get((clauses, candidate.conclusion), 0)
            for count in range(1, len(candidate.condition))
            for clauses in itertools.combinations(candidate.condition, count)
        )
        best_certainty = max(general_certainties, default=0)
        return best_certainty + _MIN_CERTAINTY_GAIN if best_certainty else 0

    return [candidate for candidate in candidates if candidate.certainty > compute_threshold(candidate)]


def _select_candidates(candidates: list[_Candidate], max_rules: int) -> list[_Candidate]:
    """Take the most certain candidate of each conclusion in turn. The result is grouped by conclusion."""
    counts = Counter()
    candidates_by_rank = {}
    for candidate in sorted(candidates, key=lambda candidate: -candidate.certainty):
        counts[candidate.conclusion] += 1
        candidates_by_rank[counts[candidate.conclusion], candidate.conclusion] = candidate
    selected = [candidates_by_rank[key] for key in sorted(candidates_by_rank)[:max_rules]]
    return sorted(selected, key=lambda candidate: candidate.conclusion)


def _make_rule(candidate: _Candidate) -> Rule:
    condition = combine_conditions("and", list(candidate.condition))
    return Rule(condition, (candidate.conclusion,), min(1.0, candidate.certainty), "prod")


def _warn_of_outputs_without_rules(spec: SystemSpec) -> None:
    concluded = {rule.conclusions[0].variable_index for rule in spec.rules}
    names = [
        output.name for index, output in enumerate(spec.outputs, len(spec.inputs)) if index not in concluded
    ]
    if names:
        warnings.warn(
            f"No short rule holds for {', '.join(map(repr, names))} over all values of the other inputs. Fit "
            "fewer inputs, raise max_clauses, or use the rules of fit_classifier.",
            stacklevel=3,
        )


def extract_rules(
    network: FuzzyNetwork, *, max_clauses: int = 2, max_rules: int = 25, pieces: int = 1
) -> System:
    """Extract a network's most certain short rules.

    The inputs that a rule does not name range over all their values, so a network that needs many inputs at
    once gives few short rules. Rules name numeric inputs only. An output without a rule causes a warning.

    Args:
        network: from `fit_fuzzy`.
        max_clauses: the maximum number of clauses in a rule.
        max_rules: the maximum number of rules; in a regression, for each output.
        pieces: as for `FuzzyNetwork.predict_interval`.

    Returns:
        A system whose rule weights are the certainty grades. A classifier's system has an output for each
        class, and the largest output gives the label.

    Raises:
        ValueError: the network has no numeric input, or `max_clauses` gives over 100,000 candidate rules.
    """
    limits = {"max_clauses": max_clauses, "max_rules": max_rules}
    validate_static_options(limits, dict.fromkeys(limits, make_integer_range(1)))
    inputs = _make_input_variables(network.schema)
    checks.require(bool(inputs), "network must have a numeric input, since rules name only those.")
    conditions = _list_conditions(len(inputs), max_clauses)
    rules = tuple(
        _make_rule(candidate)
        for candidates in _evaluate_candidates(network, conditions, len(inputs), pieces)
        for candidate in _select_candidates(_remove_redundant_candidates(candidates), max_rules)
    )
    spec = SystemSpec("extracted", inputs, _make_output_variables(network), rules)
    _warn_of_outputs_without_rules(spec)
    return System(spec)
