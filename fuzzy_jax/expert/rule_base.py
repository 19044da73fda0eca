"""Inference with production rules, the one rule type of chapters 3 and 4."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import jax
import numpy as np
from jaxtyping import Shaped

from fuzzy_jax.core.options import make_integer_range, validate_static_options
from fuzzy_jax.core.precision import get_float_dtype
from fuzzy_jax.core.types import Table
from fuzzy_jax.expert.backward_chaining import find_minimal_supports, find_relevant_rules
from fuzzy_jax.expert.chaining import chain, chain_in_chunks
from fuzzy_jax.expert.facts import read_truth_matrix, read_truth_values, split_facts
from fuzzy_jax.expert.results import BatchInference, Goal, Inference
from fuzzy_jax.expert.rule_set import RuleSet
from fuzzy_jax.expert.rules import Rule
from fuzzy_jax.tables.columns import series_to_dict


@dataclass(frozen=True, repr=False)
class RuleBase(RuleSet):
    """Production rules over named propositions, with forward and backward chaining.

    Facts are given by name, each as True, False, "yes", "no", None for unknown, or a degree of certainty
    above 0.

    Attributes:
        propositions: the names.
        rules: each with `premises`, `conclusion`, `strength` and `blockers`, as literals: see `get_literal`.
        inputs: the propositions that no rule concludes.
        outputs: the propositions that some rule concludes, and that are no rule's premise.
        wiring: the rules as the pytree that `chain` takes.
    """

    @cached_property
    def _names_by_casefold(self) -> dict[str, str]:
        return {name.casefold().strip(): name for name in self.literals_by_name}

    @cached_property
    def _has_graded_rules(self) -> bool:
        return any(rule.strength < 1 for rule in self.rules)

    def _encode_columns(self, columns: dict[str, Table]) -> Shaped[np.ndarray, "cases literals"]:
        literals_by_name = self.literals_by_name
        for name in columns.keys() - literals_by_name.keys():
            suggestion = self._names_by_casefold.get(name.casefold().strip())
            if suggestion:
                warnings.warn(f"No rule mentions {name!r}; did you mean {suggestion!r}?", stacklevel=3)

        names = [name for name in columns if name in literals_by_name]
        values = read_truth_matrix(columns, names)
        is_graded = self._has_graded_rules or ((values > 0) & (values < 1)).any()
        degrees = np.zeros(
            (self.literal_count, values.shape[1]), get_float_dtype() if is_graded else np.uint8
        )
        literals = np.array([literals_by_name[name] for name in names], int)
        negations = literals ^ 1
        degrees[literals] = np.fmax(values, 0)
        degrees[negations] = np.maximum(degrees[negations], values == 0)
        return degrees.T

    def encode(self, facts: Table) -> Shaped[np.ndarray, "cases literals"]:
        """Convert facts to the array that `chain` takes.

        Args:
            facts: a data frame, or a dict of columns or single values. Other names are ignored.

        Returns:
            (cases, literals): uint8 if every fact and strength is Boolean, and otherwise floats.

        Raises:
            TypeError: `facts` has no column names.
            DataError: a cell is not a truth value.
        """
        return self._encode_columns(split_facts(facts))

    def infer(self, facts: Table) -> Inference:
        """Chain forward from the facts of one case, and record proofs.

        Args:
            facts: a dict, a series, or a data frame of one row.

        Returns:
            The derived `facts` and `degrees`, with `proof(name)`, `contradictions` and `conflicts`.

        Raises:
            ValueError: `facts` holds several cases.
            DataError: a value is not a truth value.

        Example:
            >>> from fuzzy_jax.expert import parse_rules
            >>> parse_rules("if hums and not turns then seized").infer({"hums": True, "turns": False}).facts
            {'hums': True, 'turns': False, 'seized': True}
        """
        columns = split_facts(series_to_dict(facts))
        encoded = self._encode_columns(columns)
        if len(encoded) != 1:
            raise ValueError(f"infer takes one case, not {len(encoded)}; see infer_many.")

        unused = {}
        for name in [name for name in columns if name not in self.literals_by_name]:
            value = read_truth_values(columns[name], name)[0]
            if not np.isnan(value):
                unused[name] = bool(value)
        closure = jax.tree.map(lambda leaf: np.asarray(leaf)[0], chain(self.wiring, encoded, proofs=True))
        return Inference(self, closure, unused)

    def infer_many(self, table: Table) -> BatchInference:
        """Chain forward from each row of a table, without proofs.

        Args:
            table: a data frame or a dict of columns.

        Returns:
            Each case's `facts`, `degrees` and `contradictions`.

        Raises:
            TypeError: `table` has no column names.
            DataError: a cell is not a truth value.
        """
        degrees, conflicted = chain_in_chunks(self.wiring, self._encode_columns(split_facts(table)))
        return BatchInference(self.propositions, degrees, conflicted)

    def prove(self, goal: str, facts: Mapping[str, object] | None = None) -> Goal:
        """Chain backward from a goal.

        Args:
            goal: "p" or "not p", for a proposition p.
            facts: the facts of one case that are known so far.

        Returns:
            Whether the goal is `proved`, the inputs still `needed`, and `ways()`, their minimal sufficient
            sets.

        Raises:
            ValueError: no rule mentions `goal`.
        """
        literal = self.get_literal(goal)
        known = set(np.flatnonzero(self.infer(facts or {}).closure.degrees).tolist())
        unknown_inputs = find_relevant_rules(self.rules, literal, known).unknown_inputs

        def list_supports() -> list[tuple[str, ...]]:
            supports = find_minimal_supports(self.rules, literal, known)
            return [tuple(map(self.format_literal, support)) for support in supports]

        return Goal(literal in known, list(map(self.format_literal, unknown_inputs)), list_supports)

    def chunked(self, cases: Iterable[Mapping[str, object]], count: int = 2) -> "RuleBase":
        """Add a direct rule for each repeated derivation of two rounds or more: chapter 3's chunking.

        Derivations through default or graded rules are skipped.

        Args:
            cases: the facts of each case.
            count: how many of the cases must share a derivation.

        Returns:
            A rule base with the new rules appended.

        Raises:
            ValueError: `count` is below 1.
        """
        validate_static_options({"count": count}, {"count": make_integer_range(1)})
        occurrences = Counter(rule for case in cases for rule in _list_direct_rules(self.infer(case)))
        existing = {rule._replace(premises=tuple(sorted(rule.premises))) for rule in self.rules}
        new_rules = [rule for rule in occurrences if occurrences[rule] >= count and rule not in existing]
        return replace(self, rules=(*self.rules, *new_rules))


def _list_direct_rules(inference: Inference) -> list[Rule]:
    """A rule from the given facts to each literal that Boolean rules derived in round 2 or later."""
    direct_rules = []
    for conclusion in np.flatnonzero(np.asarray(inference.closure.rounds) >= 2).tolist():
        steps = inference.trace_derivation(conclusion)
        if all(rule is None or rule.is_boolean for rule in steps.values()):
            given_literals = sorted(literal for literal, rule in steps.items() if rule is None)
            direct_rules.append(Rule(tuple(given_literals), conclusion))
    return direct_rules
