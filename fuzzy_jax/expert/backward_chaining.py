"""Backward chaining: which inputs could still establish a literal. It runs on the host, as sizes vary."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from fuzzy_jax.expert.rules import Rule, Term, check_term_count

_MAX_COMPARISONS = 5_000_000  # Subset tests between two terms.
_COMPARISONS_PER_UNION = 10  # The relative cost of joining two terms.

_TermSet = set[frozenset[int]]  # A disjunction of conjunctions of literals.


class RelevantRules(NamedTuple):
    """The part of a rule base that can still lead to a goal. Both lists have the nearest to it first."""

    rules: list[Rule]
    unknown_inputs: list[int]  # Literals.


def _remove_refuted_rules(rules: Sequence[Rule], known: Collection[int]) -> list[Rule]:
    """The rules with no premise that is known to be false, and no blocker that is known to be true."""
    return [
        rule
        for rule in rules
        if not any(premise ^ 1 in known and premise not in known for premise in rule.premises)
        and not (rule.is_default and any(blocker in known for blocker in rule.blocking_literals))
    ]


def _select_reachable_rules(
    rules: list[Rule], known: Collection[int], concluded_propositions: set[int]
) -> list[Rule]:
    """The rules that forward chaining would fire if every input literal held, besides the `known` ones."""
    unmet_premises = [set(rule.premises) for rule in rules]
    rule_indices_by_premise = defaultdict(list)
    for rule_index, premises in enumerate(unmet_premises):
        for premise in premises:
            rule_indices_by_premise[premise].append(rule_index)

    queue = list(known)
    queue += [premise for premise in rule_indices_by_premise if premise // 2 not in concluded_propositions]
    queue += [rule.conclusion for rule in rules if not rule.premises]
    for literal in queue:
        for rule_index in rule_indices_by_premise.pop(literal, ()):
            unmet_premises[rule_index].discard(literal)
            if not unmet_premises[rule_index]:
                queue.append(rules[rule_index].conclusion)
    return [rule for rule, premises in zip(rules, unmet_premises, strict=True) if not premises]


def find_relevant_rules(rules: Sequence[Rule], goal: int, known: Collection[int] = ()) -> RelevantRules:
    """Search breadth-first from the literal `goal` through the rules that can still fire."""
    concluded_propositions = {rule.conclusion // 2 for rule in rules}
    rules_by_conclusion = defaultdict(list)
    for rule in _select_reachable_rules(_remove_refuted_rules(rules, known), known, concluded_propositions):
        rules_by_conclusion[rule.conclusion].append(rule)

    relevant_rules = []
    queue = [goal]
    visited = {goal}
    for literal in queue:
        if literal in known:
            continue
        for rule in rules_by_conclusion[literal]:
            relevant_rules.append(rule)
            queue += [premise for premise in dict.fromkeys(rule.premises) if premise not in visited]
            visited.update(rule.premises)

    unknown_inputs = [
        literal
        for literal in queue
        if literal // 2 not in concluded_propositions and literal not in known and literal ^ 1 not in known
    ]
    return RelevantRules(relevant_rules, unknown_inputs)


class _TermExpander:
    """Operations on sets of terms, with a limit on their total cost, which can be exponential."""

    def __init__(self) -> None:
        self.comparison_count = 0

    def _count_comparisons(self, comparison_count: int) -> None:
        self.comparison_count += comparison_count
        if self.comparison_count > _MAX_COMPARISONS:
            raise ValueError(
                f"Expanding the rules exceeds the limit of {_MAX_COMPARISONS:,} comparisons of terms."
            )

    def remove_subsumed_terms(self, terms: _TermSet) -> _TermSet:
        """The terms that have no proper subset among `terms`."""
        terms_by_length = defaultdict(list)
        for term in terms:
            terms_by_length[len(term)].append(term)
        minimal_terms = []
        for length in sorted(terms_by_length):
            candidates = terms_by_length[length]
            self._count_comparisons(len(candidates) * len(minimal_terms))
            minimal_terms += [
                term for term in candidates if not any(shorter <= term for shorter in minimal_terms)
            ]
        check_term_count(len(minimal_terms), "The expansion of the rules", "give more facts or fewer rules")
        return set(minimal_terms)

    def distribute_conjunction(self, factors: list[_TermSet]) -> _TermSet:
        """The minimal consistent terms of the conjunction of `factors`."""
        terms: _TermSet = {frozenset()}
        for factor in factors:
            self._count_comparisons(_COMPARISONS_PER_UNION * len(terms) * len(factor))
            products = {
                left | right
                for left in terms
                for right in factor
                if not any(literal ^ 1 in left for literal in right)
            }
            terms = self.remove_subsumed_terms(products)
        return terms


def find_minimal_supports(rules: Sequence[Rule], goal: int, known: Collection[int] = ()) -> list[Term]:
    """The minimal sets of input literals that would establish `goal`, smallest first.

    It substitutes and distributes until a fixed point, since the rules may be cyclic.
    """
    rules, unknown_inputs = find_relevant_rules(rules, goal, known)
    supports: dict[int, _TermSet] = defaultdict(set)
    supports.update({literal: {frozenset([literal])} for literal in unknown_inputs})
    supports.update({literal: {frozenset()} for literal in known})
    expander = _TermExpander()

    has_changed = True
    while has_changed:
        derived_terms: dict[int, _TermSet] = defaultdict(set)
        for rule in reversed(rules):
            factors = [supports[premise] for premise in rule.premises]
            derived_terms[rule.conclusion] |= expander.distribute_conjunction(factors)
        new_supports = {
            literal: expander.remove_subsumed_terms(terms | supports[literal])
            for literal, terms in derived_terms.items()
        }
        has_changed = any(supports[literal] != terms for literal, terms in new_supports.items())
        supports.update(new_supports)
    return sorted((tuple(sorted(term)) for term in supports[goal]), key=lambda term: (len(term), term))
