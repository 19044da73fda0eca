"""Forward chaining as chapter 3's threshold network, with a neuron for each literal and each rule.

A rule's neuron has unit weights and a threshold just below their count, which on degrees becomes a minimum.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Int, Shaped

from fuzzy_jax.core.padding import compute_capacity, pad_axis
from fuzzy_jax.core.types import AnyArray
from fuzzy_jax.expert.rules import Rule
from fuzzy_jax.runtime.chunking import map_row_chunks

MAX_CONNECTIONS = 2**22
NO_RULE = -1  # The reason of a literal that is given, or not established.
_CHUNK_ELEMENTS = 2**20
_MIN_CHUNK_SIZE = 16


class RuleArrays(NamedTuple):
    """Rules as arrays of literals. The padding refers to two extra literals, which are constant."""

    premises: AnyArray  # (rules, max premises), padded with the literal that is always 1
    blockers: AnyArray  # (rules, max blockers), padded with the literal that is always 0
    conclusions: AnyArray  # (rules,)
    strengths: AnyArray  # (rules,)
    rule_indices: AnyArray  # (rules,), into the whole rule base


class Wiring(NamedTuple):
    """A rule base as the pytree that `chain` takes."""

    strict: RuleArrays
    defaults: RuleArrays  # In order of priority.


class Closure(NamedTuple):
    """The result of `chain`.

    Attributes:
        degrees: (cases, literals).
        conflicts: (cases, defaults): whether the default rule fired and a blocker was derived later.
        reasons: (cases, literals): the index of the rule that established the literal, or -1. None without
            `proofs`.
        rounds: (cases, literals): the iteration that established it, or 0. None without `proofs`.
    """

    degrees: AnyArray
    conflicts: AnyArray
    reasons: AnyArray | None
    rounds: AnyArray | None


def _pad_literal_rows(rows: list[tuple[int, ...]], fill: int) -> Int[np.ndarray, "rules width"]:
    width = max([1, *map(len, rows)])
    if len(rows) * width > MAX_CONNECTIONS:
        raise ValueError(
            f"{len(rows):,} rules of up to {width:,} literals exceed the limit of {MAX_CONNECTIONS:,} "
            "connections."
        )
    padded_rows = [row + (fill,) * (width - len(row)) for row in rows]
    return np.array(padded_rows, np.int32).reshape(len(rows), width)


def _build_rule_arrays(all_rules: Sequence[Rule], literal_count: int, is_default: bool) -> RuleArrays:
    rule_indices = [index for index, rule in enumerate(all_rules) if rule.is_default == is_default]
    rules = [all_rules[index] for index in rule_indices]
    return RuleArrays(
        premises=_pad_literal_rows([rule.premises for rule in rules], fill=literal_count),
        blockers=_pad_literal_rows([rule.blocking_literals for rule in rules], fill=literal_count + 1),
        conclusions=np.array([rule.conclusion for rule in rules], np.int32),
        strengths=np.array([rule.strength for rule in rules], float),
        rule_indices=np.array(rule_indices, np.int32),
    )


def build_wiring(rules: Sequence[Rule], literal_count: int) -> Wiring:
    return Wiring(
        strict=_build_rule_arrays(rules, literal_count, is_default=False),
        defaults=_build_rule_arrays(rules, literal_count, is_default=True),
    )


class _ChainState(NamedTuple):
    degrees: Array  # (literals + 2, cases)
    has_fired: Array  # (defaults, cases)
    reasons: Array | None  # (literals + 2, cases)
    rounds: Array | None  # (literals + 2, cases)
    round_number: Array  # Of the next round, from 1.
    has_changed: Array


def _reduce_literals(
    degrees: Shaped[Array, "literals cases"], literals: Int[Array, "rules width"], combine: Callable
) -> Shaped[Array, "rules cases"]:
    """Reduce the degrees of each row of `literals`, a column at a time so that memory is (rules, cases)."""

    def combine_column(column: Array, result: Array) -> Array:
        return combine(result, degrees[literals[:, column]])

    return lax.fori_loop(1, literals.shape[1], combine_column, degrees[literals[:, 0]], unroll=4)


def _compute_firing(
    rules: RuleArrays, degrees: Shaped[Array, "literals cases"]
) -> Shaped[Array, "rules cases"]:
    strengths = rules.strengths.astype(degrees.dtype)[:, None]
    return _reduce_literals(degrees, rules.premises, jnp.minimum) * strengths


def _find_blocked_rules(
    defaults: RuleArrays, degrees: Shaped[Array, "literals cases"]
) -> Bool[Array, "defaults cases"]:
    return _reduce_literals(degrees, defaults.blockers, jnp.maximum) > 0


def _find_reasons(
    firings: list[tuple[RuleArrays, Array]], degrees: Shaped[Array, "literals cases"]
) -> Int[Array, "literals cases"]:
    """The lowest index of a rule whose firing equals its conclusion's degree."""
    max_index = jnp.iinfo(jnp.int32).max
    reasons = jnp.full(degrees.shape, max_index, jnp.int32)
    for rules, firing in firings:
        candidates = jnp.where(firing == degrees[rules.conclusions], rules.rule_indices[:, None], max_index)
        reasons = reasons.at[rules.conclusions].min(candidates)
    return reasons


def _run_round(wiring: Wiring, state: _ChainState) -> _ChainState:
    """Fire every strict rule or, in a case where those add nothing, the first applicable default rule."""
    strict, defaults = wiring
    strict_firing = _compute_firing(strict, state.degrees)
    degrees = state.degrees.at[strict.conclusions].max(strict_firing)
    firings = [(strict, strict_firing)]

    has_fired = state.has_fired
    if len(defaults.rule_indices):
        default_firing = _compute_firing(defaults, state.degrees)
        is_fixed_point = (degrees == state.degrees).all(axis=0)[None]
        raises_degree = default_firing > state.degrees[defaults.conclusions]
        is_applicable = is_fixed_point & raises_degree & ~_find_blocked_rules(defaults, state.degrees)
        is_first = jnp.arange(len(is_applicable))[:, None] == is_applicable.argmax(axis=0)[None]
        is_selected = is_applicable & is_first
        selected_firing = default_firing * is_selected
        degrees = degrees.at[defaults.conclusions].max(selected_firing)
        firings.append((defaults, selected_firing))
        has_fired |= is_selected

    has_increased = degrees > state.degrees
    reasons = None
    rounds = None
    if state.reasons is not None and state.rounds is not None:
        reasons = jnp.where(has_increased, _find_reasons(firings, degrees), state.reasons)
        rounds = jnp.where(has_increased, state.round_number, state.rounds)
    return _ChainState(degrees, has_fired, reasons, rounds, state.round_number + 1, has_increased.any())


def _compute_closure(wiring: Wiring, facts: Shaped[Array, "literals cases"], proofs: bool) -> Closure:
    """`chain`, with the case axis last in `facts` and in the result."""
    degrees = jnp.concatenate([facts, jnp.ones_like(facts[:1]), jnp.zeros_like(facts[:1])])
    start = _ChainState(
        degrees=degrees,
        has_fired=jnp.zeros((len(wiring.defaults.rule_indices), facts.shape[1]), bool),
        reasons=jnp.full(degrees.shape, NO_RULE, jnp.int32) if proofs else None,
        rounds=jnp.zeros(degrees.shape, jnp.int32) if proofs else None,
        round_number=jnp.int32(1),
        has_changed=jnp.bool_(True),
    )
    end = lax.while_loop(lambda state: state.has_changed, partial(_run_round, wiring), start)
    conflicts = end.has_fired & _find_blocked_rules(wiring.defaults, end.degrees)
    degrees, reasons, rounds = jax.tree.map(
        lambda array: array[: len(facts)], (end.degrees, end.reasons, end.rounds)
    )
    return Closure(degrees, conflicts, reasons, rounds)


@partial(jax.jit, static_argnames="proofs")
def chain(wiring: Wiring, facts: Shaped[AnyArray, "cases literals"], proofs: bool = False) -> Closure:
    """Derive everything that follows from `facts`. It is a pure function.

    Whenever the strict rules have nothing to add, the first applicable default rule fires.

    Args:
        wiring: a rule base's `wiring`.
        facts: (cases, literals), as `RuleBase.encode` returns them: degrees in [0, 1] or, if every strength
            is 1, integers that are 0 or 1, which is faster.
        proofs: whether to record which rule established each literal, and in which round.

    Returns:
        The `Closure`, whose `degrees` have the shape of `facts`.
    """
    facts = facts.astype(jnp.uint8) if facts.dtype == bool else facts
    return jax.tree.map(jnp.transpose, _compute_closure(wiring, facts.T, proofs))


@jax.jit
def _chain_packed(wiring: Wiring, facts: Shaped[Array, "literals cases"]) -> Shaped[Array, "results cases"]:
    """The degrees, then one row that is 1 for a case with any conflict."""
    closure = _compute_closure(wiring, facts, proofs=False)
    has_conflict = closure.conflicts.any(axis=0, keepdims=True)
    return jnp.concatenate([closure.degrees, has_conflict.astype(facts.dtype)])


def chain_in_chunks(
    wiring: Wiring, facts: Shaped[np.ndarray, "cases literals"]
) -> tuple[Shaped[np.ndarray, "cases literals"], Bool[np.ndarray, " cases"]]:
    """The degrees, and whether each case has a conflict. It uses bounded memory and every core."""
    case_count, literal_count = facts.shape
    rule_count = len(wiring.strict.rule_indices) + len(wiring.defaults.rule_indices)
    max_chunk_size = compute_capacity(_CHUNK_ELEMENTS // (literal_count + rule_count)) // 2
    chunk_size = max(_MIN_CHUNK_SIZE, min(max_chunk_size, compute_capacity(case_count)))
    device_wiring = jax.device_put(wiring)

    def chain_chunk(chunk: np.ndarray) -> np.ndarray:
        padded_results = _chain_packed(device_wiring, pad_axis(chunk, chunk_size, axis=1))
        return np.asarray(padded_results)[:, : chunk.shape[1]]

    results = map_row_chunks(chain_chunk, facts.T, chunk_size, literal_count + 1, facts.dtype)
    results = np.require(results, requirements="W")  # A single chunk is a read-only view of a JAX array.
    return results[:-1].T, results[-1] > 0
