"""Benchmark cases for features without a peer. They show how the time grows with the size."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import numpy as np

import fuzzy_jax as fz
from support.features.case import PREDICTION_ROW_COUNTS, RULE_COUNTS, SMALL_ROW_COUNTS, Calls, Case
from support.features.models import load_model, make_grid_model, make_satellite_rules
from support.workloads import make_borehole_data, make_ripple_data


def make_fuzzy_learning_calls(row_count: int, seed: int) -> Calls:
    config = fz.networks.FuzzyConfig(epochs=100, weights="triangular")
    x, y = make_ripple_data(row_count, seed)
    return Calls(partial(fz.networks.learn_fuzzy, jax.random.key(0), x, y, config))


@cache
def get_controller_tuner() -> Callable[[np.ndarray], Any]:
    def compute_cost(state: jax.Array, u: jax.Array) -> jax.Array:
        return state[0] ** 2 + 0.1 * u[0] ** 2

    rules = fz.Rules._make(np.asarray(leaf, float) for leaf in make_satellite_rules())
    plant = fz.dynamics.plants.satellite
    return jax.jit(partial(fz.dynamics.tune_controller, plant, compute_cost, rules, steps=100, epochs=50))


def make_controller_tuning_calls(start_count: int, seed: int) -> Calls:
    starts, _ = make_ripple_data(start_count, seed)
    return Calls(partial(get_controller_tuner(), starts))


@cache
def get_adaptive_tracker() -> Callable[[np.ndarray], Any]:
    rules = fz.dynamics.grid_rules([(-4, 6), (-4, 6), None], 5, order=1)
    networks = fz.dynamics.adaptive.Adaptive(rules, rules)
    return jax.jit(partial(fz.dynamics.adaptive.track, fz.dynamics.plants.narendra, [0, 0], networks))


def make_tracking_calls(step_count: int, seed: int) -> Calls:
    _, reference = make_ripple_data(step_count, seed)
    return Calls(partial(get_adaptive_tracker(), reference))


def make_prediction_case(
    feature: str, saved_model: str, method_name: str, sizes: tuple[int, int, int] = PREDICTION_ROW_COUNTS
) -> Case:
    def make_calls(row_count: int, seed: int) -> Calls:
        x, _ = make_borehole_data(row_count, seed)
        return Calls(partial(getattr(load_model(saved_model), method_name), x))

    return Case(feature, "Model", make_calls, sizes=sizes, saved_model=saved_model)


def make_grid_model_case(
    feature: str,
    use_model: Callable[[fz.Model], Any],
    interface: str = "Model",
    sizes: tuple[int, int, int] = RULE_COUNTS,
) -> Case:
    def make_calls(rule_count: int, seed: int) -> Calls:
        return Calls(partial(use_model, make_grid_model(rule_count)))

    return Case(feature, interface, make_calls, sizes=sizes, unit="rules")


def save_and_load_all_formats(model: fz.Model) -> None:
    for file_name in "model.json", "model.fis", "model.fll":
        fz.save(model, file_name)
        fz.load(file_name)
    fz.save(model, "model.c")


def share_two_consequents(model: fz.Model) -> Any:
    return fz.dynamics.share_consequents(model, *make_ripple_data(2000, 0), 2)


def make_rule_extraction_calls(max_clauses: int, seed: int) -> Calls:
    return Calls(lambda: fz.networks.extract_rules(load_model("fuzzy"), max_clauses=max_clauses))


def make_shrinkage_calls(row_count: int, seed: int) -> Calls:
    _, y = make_ripple_data(row_count, seed)
    return Calls(partial(fz.dynamics.shrink, range(row_count), y))


def make_interview_calls(row_count: int, seed: int) -> Calls:
    x, _ = make_borehole_data(row_count, seed)

    def read_first_row(feature_name: str) -> float:
        return x[0, int(feature_name.removeprefix("x"))]

    return Calls(lambda: fz.expert.Interview(load_model("mlp"), x).run(read_first_row))


def make_neuron_rules_calls(input_count: int, seed: int) -> Calls:
    weights = np.random.default_rng(0).normal(size=input_count).round(2)
    return Calls(lambda: fz.expert.simplify(fz.expert.neuron_rules(weights, 0.5)))


def make_abduction_calls(cause_count: int, seed: int) -> Calls:
    symptoms = [f"s{index}" for index in range(cause_count)]
    causes = {
        f"c{index}": np.random.default_rng(index).choice(symptoms, 3).tolist() for index in range(cause_count)
    }
    return Calls(partial(fz.expert.abduce, causes, symptoms))


CASES = [
    Case("learn_fuzzy", "pure", make_fuzzy_learning_calls, sizes=SMALL_ROW_COUNTS),
    Case("tune_controller", "pure", make_controller_tuning_calls, sizes=(1, 16, 160), unit="starts"),
    Case("adaptive.track", "pure", make_tracking_calls, unit="steps"),
    make_prediction_case("ModelTree.predict", "tree", "predict"),
    make_prediction_case("WaveletNetwork.predict", "wavelets", "predict"),
    make_prediction_case("FuzzyNetwork.classify", "fuzzy", "classify", (1, 10_000, 100_000)),
    make_grid_model_case("explain and print", lambda model: str(model.explain([0.5, 0.5]))),
    make_grid_model_case("save and load, every format", save_and_load_all_formats),
    make_grid_model_case("plot.overview", lambda model: fz.plot.overview(model).savefig("model.png")),
    make_grid_model_case("share_consequents", share_two_consequents, "function", (4, 16, 144)),
    Case(
        "extract_rules",
        "function",
        make_rule_extraction_calls,
        sizes=(1, 2, 3),
        unit="clauses",
        saved_model="fuzzy",
    ),
    Case("shrink", "function", make_shrinkage_calls),
    Case("Interview", "function", make_interview_calls, saved_model="mlp"),
    Case("neuron_rules and simplify", "function", make_neuron_rules_calls, sizes=(4, 12, 15), unit="inputs"),
    Case("abduce", "function", make_abduction_calls, sizes=(4, 16, 20), unit="causes"),
]
