"""Production rules with named propositions: validation, name lookup and printing."""

from dataclasses import dataclass
from functools import cached_property

from fuzzy_jax.core import checks
from fuzzy_jax.core.formatting import format_count, format_suggestion
from fuzzy_jax.expert.chaining import Wiring, build_wiring
from fuzzy_jax.expert.rules import Rule, check_strength
from fuzzy_jax.models.rule_printing import FormattedRule, render_html, render_text


def format_conjunction(clauses: list[str]) -> list[tuple[str, str]]:
    """The `conditions` of a `FormattedRule` that requires all of `clauses`."""
    return [("AND" if index else "IF", clause) for index, clause in enumerate(clauses)]


@dataclass(frozen=True, repr=False)
class RuleSet:
    """The part of a `RuleBase` that its inference results refer to."""

    propositions: tuple[str, ...]
    rules: tuple[Rule, ...]

    def __post_init__(self) -> None:
        checks.require(bool(self.propositions), "propositions must not be empty.")
        checks.require(len(set(self.propositions)) == len(self.propositions), "propositions must be unique.")
        literal_count = self.literal_count
        for premises, conclusion, strength, blockers in self.rules:
            literals = *premises, conclusion, *(blockers or ())
            if min(literals) < 0 or max(literals) >= literal_count:
                raise ValueError(f"A rule's literals must be from 0 to {literal_count - 1}; got {literals}.")
            check_strength(strength)

    @property
    def literal_count(self) -> int:
        return 2 * len(self.propositions)

    @cached_property
    def wiring(self) -> Wiring:
        """The rules as the pytree that `chain` takes."""
        return build_wiring(self.rules, self.literal_count)

    @cached_property
    def literals_by_name(self) -> dict[str, int]:
        """The literal of each "p" and "not p". A proposition that is itself named "not p" has priority."""
        negations = {f"not {name}": 2 * index + 1 for index, name in enumerate(self.propositions)}
        return negations | {name: 2 * index for index, name in enumerate(self.propositions)}

    @property
    def inputs(self) -> list[str]:
        """The propositions that no rule concludes."""
        concluded = {rule.conclusion // 2 for rule in self.rules}
        return [name for index, name in enumerate(self.propositions) if index not in concluded]

    @property
    def outputs(self) -> list[str]:
        """The propositions that some rule concludes, and that are no rule's premise."""
        concluded = {rule.conclusion // 2 for rule in self.rules}
        in_premises = {premise // 2 for rule in self.rules for premise in rule.premises}
        return [self.propositions[index] for index in sorted(concluded - in_premises)]

    def get_literal(self, name: str) -> int:
        """Look up a literal, which is a column index of encoded facts and of `degrees`.

        Args:
            name: "p" or "not p", for a proposition p.

        Returns:
            Twice the proposition's index, plus 1 for a negation.

        Raises:
            ValueError: there is no such proposition.
        """
        if name not in self.literals_by_name:
            raise ValueError(f"No rule mentions {name!r}; {format_suggestion(name, self.propositions)}")
        return self.literals_by_name[name]

    def format_literal(self, literal: int) -> str:
        """Invert `get_literal`.

        Args:
            literal: from 0 to `literal_count` - 1.

        Returns:
            "p" or "not p".
        """
        name = self.propositions[literal // 2]
        return f"not {name}" if literal % 2 else name

    def format_heading(self) -> str:
        """Summarise the rules.

        Returns:
            One line with the counts of rules and propositions.
        """
        rule_count = format_count(len(self.rules), "rule")
        return f"{rule_count} over {format_count(len(self.propositions), 'proposition')}"

    def _format_rule(self, number: int, rule: Rule) -> FormattedRule:
        conclusion = [self.format_literal(rule.conclusion)]
        if rule.is_default:
            conclusion.insert(0, "normally")
        if rule.blockers:
            conclusion.append(f"unless {' or '.join(map(self.format_literal, rule.blockers))}")
        note = f"strength {rule.strength:g}" if rule.strength < 1 else ""
        conditions = format_conjunction([self.format_literal(premise) for premise in rule.premises])
        return FormattedRule(number, note, conditions, [conclusion])

    def _format_rules(self) -> list[FormattedRule]:
        return [self._format_rule(number, rule) for number, rule in enumerate(self.rules, 1)]

    def __str__(self) -> str:
        return render_text(self.format_heading(), self._format_rules())

    def _repr_html_(self) -> str:
        return render_html(self.format_heading(), self._format_rules())

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.format_heading()}>"
