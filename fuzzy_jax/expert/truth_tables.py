"""Chapter 4's simplification and verification of rules, by truth table."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool
from numpy.typing import ArrayLike

from fuzzy_jax.core import checks, mlp
from fuzzy_jax.expert import extraction
from fuzzy_jax.expert.backward_chaining import find_relevant_rules
from fuzzy_jax.expert.boolean_network import apply_threshold_layers
from fuzzy_jax.expert.rule_base import RuleBase
from fuzzy_jax.expert.rules import Term, check_term_count
from fuzzy_jax.networks import Network

MAX_INPUTS = 20
_SAMPLE_COUNT = 2**16
_MAX_CASES_PER_CALL = 2**16
_MAX_COUNTEREXAMPLES = 10

# From a Boolean array for each input, by name, to one Boolean array.
Specification = Callable[[dict[str, np.ndarray]], ArrayLike]
# An index into a truth table that has one axis for each input: 0 or 1 for a literal, or a whole slice.
_Cube = tuple[int | slice, ...]


def _enumerate_cases(input_count: int) -> Bool[np.ndarray, "cases inputs"]:
    """Every assignment, in the order of a flattened truth table."""
    return np.indices((2,) * input_count, np.uint8).reshape(input_count, 2**input_count).T > 0


def _name_columns(names: list[str], cases: Bool[np.ndarray, "cases inputs"]) -> dict[str, np.ndarray]:
    return dict(zip(names, cases.T, strict=True))


def _infer_literals(
    base: RuleBase, names: list[str], cases: Bool[np.ndarray, "cases inputs"], literals: list[int]
) -> Bool[np.ndarray, "cases literals"]:
    """Whether each of `literals` follows from each assignment of the inputs `names`."""
    results = []
    for chunk in np.array_split(cases, 1 + len(cases) // _MAX_CASES_PER_CALL):
        # Without any input, a column that no rule mentions supplies the case count.
        table = _name_columns(names, chunk) or {"": np.zeros(len(chunk), bool)}
        results.append(base.infer_many(table).degrees[:, literals])
    return np.concatenate(results) > 0


def _expand_cube(flat_index: int, is_allowed: np.ndarray) -> _Cube:
    """A maximal cube within `is_allowed` that contains the case `flat_index`."""
    coordinates = [int(value) for value in np.unravel_index(flat_index, is_allowed.shape)]
    cube: list[int | slice] = list(coordinates)
    for axis, value in enumerate(coordinates):
        cube[axis] = 1 - value  # The literal can be dropped if this adjacent cube is allowed too.
        cube[axis] = slice(None) if is_allowed[*cube].all() else value
    return tuple(cube)


def _find_irredundant_cover(is_required: np.ndarray, is_allowed: np.ndarray) -> list[_Cube]:
    """Cubes within `is_allowed` that cover `is_required`, with no redundant literal or cube."""
    cubes = []
    cover_counts = np.zeros(is_required.shape, np.int16)
    is_uncovered = is_required.copy()
    flat_index = int(is_uncovered.argmax())
    while is_uncovered.flat[flat_index]:
        cube = _expand_cube(flat_index, is_allowed)
        cubes.append(cube)
        check_term_count(len(cubes), "The cover of the truth table", "keep the intermediate propositions")
        cover_counts[cube] += 1
        is_uncovered[cube] = False
        flat_index = int(is_uncovered.argmax())

    irredundant_cubes = []
    for cube in sorted(cubes, key=lambda cube: cover_counts[cube].size):
        is_redundant = ((cover_counts[cube] > 1) | ~is_required[cube]).all()
        if is_redundant:
            cover_counts[cube] -= 1
        else:
            irredundant_cubes.append(cube)
    return irredundant_cubes[::-1]


def _convert_cube_to_term(cube: _Cube, input_literals: list[int]) -> Term:
    pairs = zip(input_literals, cube, strict=False)  # A table without inputs has one extra axis.
    return tuple(literal if value else literal + 1 for literal, value in pairs if isinstance(value, int))


def _list_relevant_inputs(base: RuleBase, conclusions: list[int]) -> list[str]:
    proposition_indices = {
        literal // 2
        for conclusion in conclusions
        for literal in find_relevant_rules(base.rules, conclusion).unknown_inputs
    }
    return [base.propositions[index] for index in sorted(proposition_indices)]


def simplify(base: RuleBase, impossible: Specification | None = None) -> RuleBase:
    """Replace rules by few, short ones with the same truth table.

    No literal and no rule of the result is redundant, but a smaller cover may exist. While some inputs are
    unknown, its conclusions may differ from those of `base`.

    Args:
        base: strict rules of strength 1.
        impossible: takes a Boolean array for each input, by name, and marks the cases that cannot occur,
            such as two categories at once. Their conclusions are unconstrained.

    Returns:
        Rules directly from the inputs to the outputs.

    Raises:
        ValueError: `base` has a default or graded rule or more than 20 inputs, or the result has more than
            10,000 terms.
    """
    extraction.check_boolean_rules(base)
    conclusions = extraction.list_literals(base, base.outputs)
    names = base.inputs if impossible else _list_relevant_inputs(base, conclusions)
    checks.require(
        len(names) <= MAX_INPUTS,
        f"base depends on {len(names)} inputs, and the limit is {MAX_INPUTS}; see flatten.",
    )
    cases = _enumerate_cases(len(names))
    is_impossible = np.zeros(len(cases), bool)
    if impossible:
        is_impossible = is_impossible | np.asarray(impossible(_name_columns(names, cases)), bool)

    table_shape = (2,) * len(names) or (1,)
    input_literals = [base.get_literal(name) for name in names]
    terms_by_conclusion = {}
    for conclusion, holds in zip(
        conclusions, _infer_literals(base, names, cases, conclusions).T, strict=True
    ):
        is_required = (holds & ~is_impossible).reshape(table_shape)
        is_allowed = (holds | is_impossible).reshape(table_shape)
        cubes = _find_irredundant_cover(is_required, is_allowed)
        terms_by_conclusion[conclusion] = [_convert_cube_to_term(cube, input_literals) for cube in cubes]
    return extraction.build_flat_rule_base(base, terms_by_conclusion)


class Verification(NamedTuple):
    """The result of `verify`. Both dicts are keyed by the name of the reference.

    Attributes:
        exhaustive: whether every case was compared. Otherwise the cases were a random sample.
        cases: how many were compared.
        fidelity: the fraction of the cases on which the rules agree with the reference.
        counterexamples: up to ten cases on which they disagree.
    """

    exhaustive: bool
    cases: int
    fidelity: dict[str, float]
    counterexamples: dict[str, list[dict[str, bool]]]


def _evaluate_network(network: Network, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The network's decisions, with steps and with sigmoids."""
    missing_names = [name for name in network.features if name not in columns]
    checks.require(not missing_names, f"base lacks the network's inputs {missing_names}.")
    layers = extraction.compute_unscaled_layers(network)
    x = np.array([columns[name] for name in network.features]).T
    return {
        "thresholded network": apply_threshold_layers(layers, x)[:, 0],
        "smooth network": mlp.apply_layers(layers, x, xp=np)[:, 0] > 0.5,
    }


def verify(
    base: RuleBase, against: Network | Specification, output: str | None = None, *, seed: int = 0
) -> Verification:
    """Compare the cases in which rules conclude `output` with a specification or a network.

    Args:
        base: the rules. With up to 20 inputs every case is compared, and otherwise 65,536 random ones.
        against: a function from a Boolean array for each input, by name, to one Boolean array; or a
            network from `fit_boolean`, which is compared both thresholded and smooth.
        output: "p" or "not p". The default is the only output or, against a network, the last.
        seed: of the random cases.

    Returns:
        The fidelity and the counterexamples for each reference.

    Raises:
        ValueError: `output` is needed, or `base` lacks an input of the network.
    """
    if output is None:
        outputs = base.outputs
        checks.require(bool(outputs), "base has no outputs; pass output.")
        checks.require(
            isinstance(against, Network) or len(outputs) == 1, f"output must name one of {outputs}."
        )
        output = outputs[-1]

    names = base.inputs
    is_exhaustive = len(names) <= MAX_INPUTS
    if is_exhaustive:
        cases = _enumerate_cases(len(names))
    else:
        cases = np.random.default_rng(seed).random((_SAMPLE_COUNT, len(names))) < 0.5
    columns = _name_columns(names, cases)
    if isinstance(against, Network):
        references = _evaluate_network(against, columns)
    else:
        references = {"specification": np.broadcast_to(np.asarray(against(columns), bool), len(cases))}

    actual = _infer_literals(base, names, cases, [base.get_literal(output)])[:, 0]
    fidelity = {}
    counterexamples = {}
    for reference_name, expected in references.items():
        fidelity[reference_name] = float(np.mean(actual == expected))
        failing_cases = cases[actual != expected][:_MAX_COUNTEREXAMPLES].tolist()
        counterexamples[reference_name] = [dict(zip(names, case, strict=True)) for case in failing_cases]
    return Verification(is_exhaustive, len(cases), fidelity, counterexamples)
