"""Rules from neurons and networks, and their flattening, simplification and verification."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzzy_jax.expert import fit_boolean, flatten, network_rules, neuron_rules, parse_rules, simplify, verify
from fuzzy_jax.formats.json_format import dump_model, parse_model
from fuzzy_jax.tables import DataError


def get_terms(base, conclusion):
    """The premises of each rule for `conclusion`, by name."""
    rules = [rule for rule in base.rules if rule.conclusion == base.get_literal(conclusion)]
    return {frozenset(map(base.format_literal, rule.premises)) for rule in rules}


def make_terms(*terms):
    return set(map(frozenset, terms))


def evaluate_term(term, cases):
    holds = np.ones(len(cases), bool)
    for literal in term:
        holds &= cases[:, literal // 2] != literal % 2
    return holds


def evaluate_flat_rules(base, conclusion, cases):
    """Whether a rule for `conclusion` fires. The columns of `cases` are the first propositions of `base`."""
    fires = np.zeros(len(cases), bool)
    for rule in base.rules:
        if rule.conclusion == base.get_literal(conclusion):
            fires |= evaluate_term(rule.premises, cases)
    return fires


def enumerate_cases(input_count):
    return np.array(list(itertools.product([0, 1], repeat=input_count)))


def evaluate_alarm(x):
    return (x["smoke"] & ~x["testing"]) | (x["armed"] & (x["door"] != x["key"]))


def test_example_neuron_has_three_terms():
    base = neuron_rules([3, 2, 1, -2], 2.5, "abcd")
    assert get_terms(base, "y") == make_terms(("a", "b"), ("a", "not d"), ("b", "c", "not d"))
    verification = verify(base, lambda x: 3 * x["a"] + 2 * x["b"] + x["c"] - 2 * x["d"] > 2.5)
    assert verification.exhaustive
    assert verification.cases == 16
    assert verification.fidelity == {"specification": 1}
    assert verify(base, lambda x: x["a"], "not y").fidelity == {"specification": 3 / 16}


@given(
    weights=st.lists(st.integers(-4, 4), min_size=1, max_size=12),
    threshold=st.integers(-6, 6),
    bipolar=st.booleans(),
)
def test_neuron_rules_are_the_prime_implicants_of_its_truth_table(weights, threshold, bipolar):
    base = neuron_rules(weights, threshold, bipolar=bipolar)
    cases = enumerate_cases(len(weights))
    fires = (2 * cases - 1 if bipolar else cases) @ weights > threshold
    for conclusion, expected in ("y", fires), ("not y", ~fires):
        terms = [rule.premises for rule in base.rules if rule.conclusion == base.get_literal(conclusion)]
        assert (evaluate_flat_rules(base, conclusion, cases) == expected).all()
        for term in terms[:20]:
            for literal in term:
                assert not expected[evaluate_term(set(term) - {literal}, cases)].all()


@settings(max_examples=8)
@given(seed=st.integers(0, 10**6))
def test_flatten_and_simplify_preserve_the_truth_table(seed):
    rng = np.random.default_rng(seed)
    literals = [prefix + name for prefix in ("", "not ") for name in "abcde"]
    lines = [f"if {' and '.join(rng.choice(literals, 2))} then {unit}" for unit in "ggghhh"]
    base = parse_rules([*lines, "if g and h or g and a and b and c and d and e then y"])
    cases = enumerate_cases(5)
    degrees = base.infer_many(dict(zip(base.inputs, cases.T, strict=True))).degrees
    for flat_base in flatten(base), simplify(base):
        assert flat_base.inputs == base.inputs
        assert (evaluate_flat_rules(flat_base, "y", cases) == degrees[:, base.get_literal("y")]).all()


def test_simplify_merges_terms():
    base = parse_rules("if a and b or a and not b or a and c then y")
    assert get_terms(simplify(base), "y") == make_terms(("a",))


@pytest.mark.parametrize("dtype", [bool, int, float])
def test_simplify_uses_impossible_cases(dtype):
    simplified = simplify(parse_rules("if a and not b then y"), lambda x: (x["a"] & x["b"]).astype(dtype))
    assert get_terms(simplified, "y") == make_terms(("a",))


def test_xor_network_flattens_to_two_terms():
    x = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 8)
    x = np.pad(x, ((0, 0), (0, 4)))  # With constant columns, it shares the next test's compilation.
    network = parse_model(dump_model(fit_boolean(x, x.sum(axis=1) == 1, effort=0.3)))
    assert get_terms(flatten(network_rules(network)), "y") == make_terms(("x0", "not x1"), ("not x0", "x1"))


def test_learned_rules_match_the_specification_and_refute_a_wrong_one(rng):
    names = ["smoke", "testing", "armed", "door", "key", "cat"]
    x = dict(zip(names, rng.random((6, 200)) < 0.5, strict=True))
    network = fit_boolean(x, evaluate_alarm(x), effort=0.3)
    base = simplify(network_rules(network))
    assert verify(base, network).fidelity == {"thresholded network": 1, "smooth network": 1}
    assert verify(base, evaluate_alarm).fidelity == {"specification": 1}
    assert "cat" not in str(base)

    counterexamples = verify(base, lambda x: x["smoke"]).counterexamples["specification"]
    assert counterexamples
    for case in counterexamples:
        assert base.infer(case).facts["y"] != case["smoke"]


def test_neuron_term_count_is_limited():
    with pytest.raises(ValueError, match="limit of 10,000 terms"):
        neuron_rules(np.ones(21), 10.5)


def test_above_20_inputs_verify_samples_and_simplify_raises():
    base = neuron_rules(np.ones(30), 0.5)
    assert not verify(base, lambda x: np.any(list(x.values()), axis=0)).exhaustive
    with pytest.raises(ValueError, match="limit is 20"):
        simplify(base)


def test_non_boolean_cell_raises_data_error():
    with pytest.raises(DataError, match="'x0', row 2 is 2; it must be yes or no"):
        fit_boolean([0, 1, 2], [0, 1, 1])
