"""The results of forward and backward chaining, in the user's names."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Shaped

from fuzzy_jax.core.formatting import escape_control_characters
from fuzzy_jax.core.types import Table
from fuzzy_jax.expert.chaining import NO_RULE, Closure
from fuzzy_jax.expert.rule_set import RuleSet
from fuzzy_jax.expert.rules import Rule


@dataclass(frozen=True, eq=False, repr=False)
class Inference:
    """What follows from the facts of one case.

    Attributes:
        base: the rules.
        closure: the result of `chain` with proofs, without the case axis.
        unused: the given facts that no rule mentions.
    """

    base: RuleSet
    closure: Closure
    unused: dict[str, bool]

    def _iterate_truth_pairs(self) -> Iterator[tuple[str, list[bool]]]:
        """Each proposition's name, with whether it is established as true and as false."""
        pairs = (self.closure.degrees > 0).reshape(-1, 2).tolist()
        return zip(self.base.propositions, pairs, strict=True)

    @cached_property
    def _reasons(self) -> list[int]:
        return np.asarray(self.closure.reasons).tolist()

    @property
    def facts(self) -> dict[str, bool]:
        """Each known proposition's truth value, except for those in `contradictions`."""
        pairs = self._iterate_truth_pairs()
        return {name: is_true for name, (is_true, is_false) in pairs if is_true != is_false} | self.unused

    @property
    def contradictions(self) -> list[str]:
        """The propositions that are established as both true and false."""
        return [name for name, (is_true, is_false) in self._iterate_truth_pairs() if is_true and is_false]

    @property
    def degrees(self) -> dict[str, float]:
        """The certainty of each "p" or "not p" whose certainty is above 0."""
        degrees = enumerate(self.closure.degrees.tolist())
        return {self.base.format_literal(literal): float(degree) for literal, degree in degrees if degree}

    @property
    def conflicts(self) -> list[int]:
        """The numbers, from 1, of the default rules that fired before one of their blockers was derived."""
        return (1 + self.base.wiring.defaults.rule_indices[self.closure.conflicts]).tolist()

    def trace_derivation(self, literal: int) -> dict[int, Rule | None]:
        """List the steps that established a literal.

        Args:
            literal: from the rule base's `get_literal`.

        Returns:
            The rule of each literal in the derivation, or None for a given one. Premises come first.

        Raises:
            ValueError: `literal` is not established.
        """
        if not self.closure.degrees[literal] > 0:
            raise ValueError(f"{self.base.format_literal(literal)!r} has not been established; see prove.")
        steps: dict[int, Rule | None] = {}
        stack = [literal]
        while stack:
            rule_index = self._reasons[stack[-1]]
            rule = None if rule_index == NO_RULE else self.base.rules[rule_index]
            pending = [premise for premise in rule.premises if premise not in steps] if rule else []
            if pending:
                stack.extend(reversed(pending))
            else:
                steps[stack.pop()] = rule
        return steps

    def _format_step(self, literal: int, rule: Rule | None) -> str:
        name = self.base.format_literal(literal)
        if rule is None:
            return f"{name}: given"
        kind = "default rule" if rule.is_default else "rule"
        line = f"{name}: by {kind} {1 + self._reasons[literal]}"
        premises = " and ".join(map(self.base.format_literal, rule.premises))
        return f"{line}, from {premises}" if premises else line

    def proof(self, name: str) -> str:
        """Explain why a fact holds.

        Args:
            name: "p" or "not p", for a proposition p.

        Returns:
            One line for each step of the derivation.

        Raises:
            ValueError: `name` is unknown, or is not established.
        """
        steps = self.trace_derivation(self.base.get_literal(name))
        lines = [self._format_step(literal, rule) for literal, rule in steps.items()]
        return "\n".join(map(escape_control_characters, lines))

    def __repr__(self) -> str:
        notes = {
            "contradictions": self.contradictions,
            "conflicts": self.conflicts,
            "unused": list(self.unused),
        }
        parts = [str(self.facts), *(f"{name} {items}" for name, items in notes.items() if items)]
        return f"<Inference: {'; '.join(parts)}>"


@dataclass(frozen=True, eq=False)
class BatchInference:
    """What follows from each row of a table of facts.

    Attributes:
        propositions: the rule base's.
        degrees: (cases, literals).
        conflicted: (cases,): whether a default rule fired before one of its blockers was derived.
    """

    propositions: tuple[str, ...]
    degrees: Shaped[np.ndarray, "cases literals"]
    conflicted: Bool[np.ndarray, " cases"]

    @property
    def _is_true(self) -> np.ndarray:
        return self.degrees[:, 0::2] > 0

    @property
    def _is_false(self) -> np.ndarray:
        return self.degrees[:, 1::2] > 0

    @property
    def facts(self) -> Table:
        """A data frame of truth values, with NA where a proposition is unknown or contradicted."""
        import pandas

        is_true = self._is_true.T
        is_undetermined = is_true == self._is_false.T
        columns = map(pandas.arrays.BooleanArray, is_true, is_undetermined)
        return pandas.DataFrame(dict(zip(self.propositions, columns, strict=True)), copy=False)

    @property
    def contradictions(self) -> Bool[np.ndarray, "cases propositions"]:
        """(cases, propositions): whether the proposition is established as both true and false."""
        return self._is_true & self._is_false


@dataclass(frozen=True)
class Goal:
    """The result of backward chaining.

    Attributes:
        proved: whether the goal follows from the facts.
        needed: the unknown inputs that could establish it, the nearest to the goal first.
        ways: computes the minimal sets of those inputs that suffice. Their count can be exponential.
    """

    proved: bool
    needed: list[str]
    ways: Callable[[], list[tuple[str, ...]]] = field(repr=False)
