"""Inputs for the feature benchmarks. No default of fuzzy_jax was chosen on them."""

import itertools
from functools import cache

import numpy as np

import fuzzy_jax as fz

# Inputs and targets.
Dataset = tuple[np.ndarray, np.ndarray]

_BOREHOLE_RANGES = {
    "well radius": (0.05, 0.15),
    "influence radius": (100, 50_000),
    "upper transmissivity": (63_070, 115_600),
    "upper head": (990, 1110),
    "lower transmissivity": (63.1, 116),
    "lower head": (700, 820),
    "length": (1120, 1680),
    "conductivity": (9855, 12_045),
}
# (variables, terms): the peaks of the triangles of two inputs and one output.
MAMDANI_PEAKS = np.tile(np.linspace(0, 1, 5), (3, 1))
# The index of the output term for each pair of input terms.
MAMDANI_RULE_TABLE = (np.add.outer(range(5), range(5)) + 1) // 2


def make_borehole_data(row_count: int, seed: int) -> Dataset:
    """The flow of water through a borehole, from eight inputs in physical units, with noise of 2."""
    rng = np.random.default_rng(seed)
    lows, highs = np.transpose(list(_BOREHOLE_RANGES.values()))
    x = rng.uniform(lows, highs, (row_count, len(lows)))
    well_radius, influence_radius, upper_transmissivity, upper_head = x.T[:4]
    lower_transmissivity, lower_head, length, conductivity = x.T[4:]
    log_ratio = np.log(influence_radius / well_radius)
    well_loss = 2 * length * upper_transmissivity / (log_ratio * well_radius**2 * conductivity)
    resistance = log_ratio * (1 + well_loss + upper_transmissivity / lower_transmissivity)
    flow = 2 * np.pi * upper_transmissivity * (upper_head - lower_head) / resistance
    return x, flow + rng.normal(0, 2, row_count)


def make_borehole_classes(row_count: int, seed: int) -> Dataset:
    """The borehole data, with the flow binned into three classes."""
    x, flow = make_borehole_data(row_count, seed)
    return x, np.digitize(flow, [50, 95])


def make_ripple_data(row_count: int, seed: int) -> Dataset:
    """Two inputs and a target, all in [0, 1]."""
    x = np.random.default_rng(seed).random((row_count, 2), np.float32)
    return x, 0.5 * x[:, 0] ** 2 + 0.4 * x[:, 1] ** 0.7 + 0.05 + 0.05 * np.sin(9 * x[:, 0] * x[:, 1])


def make_boolean_data(row_count: int, seed: int) -> Dataset:
    """Ten Boolean inputs, and a formula of six of them."""
    x = np.random.default_rng(seed).random((row_count, 10)) < 0.5
    return x, (x[:, 0] & ~x[:, 1] & x[:, 2]) | (x[:, 3] & (x[:, 4] | ~x[:, 5]))


def make_spring_signals(step_count: int, seed: int) -> Dataset:
    """The force on a damped, hardening spring, and its position with noise of 0.02."""
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(-2, 2, step_count), 6)[:step_count]
    y = np.zeros(step_count)
    for t in range(2, step_count):
        y[t] = 1.5 * y[t - 1] - 0.65 * y[t - 2] + 0.1 * (u[t - 1] - y[t - 1] ** 3)
    return u, y + rng.normal(0, 0.02, step_count)


def make_mamdani_system() -> fz.linguistic.System:
    """The 25 rules that MAMDANI_PEAKS and MAMDANI_RULE_TABLE describe."""
    term_names = [f"t{index}" for index in range(5)]
    a, b, y = (fz.linguistic.variable(name, (0, 1), term_names) for name in "aby")
    rules = [
        f"if a is t{a_index} and b is t{b_index} then y is t{MAMDANI_RULE_TABLE[a_index, b_index]}"
        for a_index, b_index in itertools.product(range(5), repeat=2)
    ]
    return fz.linguistic.define([a, b], y, rules)


@cache
def make_production_rules(rule_count: int) -> fz.expert.RuleBase:
    """Random rules of one to four premises, in random order."""
    rng = np.random.default_rng(rule_count)
    lines = []
    for conclusion in rng.integers(rule_count // 10, rule_count // 2, rule_count):
        premises = rng.choice(conclusion, rng.integers(1, 5), replace=False)
        condition = " and ".join(f"p{premise}" for premise in premises)
        lines.append(f"if {condition} then p{conclusion}")
    return fz.expert.parse_rules(lines)
