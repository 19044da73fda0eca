"""Production rules over integer literals.

Literal 2 p asserts that proposition p is true, and 2 p + 1 that it is false. So `literal // 2` is the
proposition's index and `literal ^ 1` is the negation. A proposition with neither literal set is unknown.
"""

from typing import NamedTuple

MAX_TERMS = 10_000  # Of any expansion to disjunctive normal form.

Term = tuple[int, ...]  # A conjunction of literals.


class Rule(NamedTuple):
    """IF every premise holds THEN the conclusion holds.

    Attributes:
        premises: literals.
        conclusion: a literal.
        strength: above 0 and at most 1. It multiplies the smallest degree of the premises.
        blockers: None for a strict rule. For a default rule, the literals that disable it, if any.
    """

    premises: Term
    conclusion: int
    strength: float = 1.0
    blockers: tuple[int, ...] | None = None

    @property
    def is_default(self) -> bool:
        return self.blockers is not None

    @property
    def is_boolean(self) -> bool:
        """Whether the rule is a plain implication: strict, with strength 1."""
        return self.strength == 1 and self.blockers is None

    @property
    def blocking_literals(self) -> tuple[int, ...]:
        """The literals that disable a default rule: `blockers`, and the negated conclusion."""
        return *(self.blockers or ()), self.conclusion ^ 1


def check_strength(strength: float) -> None:
    if not 0 < strength <= 1:
        raise ValueError(f"A rule's strength must be above 0 and at most 1, not {strength}.")


def check_term_count(term_count: int, subject: str, remedy: str) -> None:
    """Raise if `subject`, such as "The condition", expands to more than `MAX_TERMS` terms."""
    if term_count > MAX_TERMS:
        raise ValueError(f"{subject} exceeds the limit of {MAX_TERMS:,} terms; {remedy}.")
