"""Benchmark cases for prediction, simulation and forward chaining."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import numpy as np

import fuzzy_jax as fz
from support import numpy_baselines, workloads
from support.features.case import PREDICTION_ROW_COUNTS, Calls, Case
from support.features.models import load_model, make_estimator, make_satellite_rules
from support.workloads import make_borehole_classes, make_borehole_data, make_ripple_data

CLOSED_LOOP_STEP_COUNT = 1000

get_mamdani_system = cache(workloads.make_mamdani_system)


@cache
def get_batched_closed_loop() -> Callable[[np.ndarray], Any]:
    controller = partial(fz.infer, make_satellite_rules())
    simulate = partial(
        fz.dynamics.closed_loop, fz.dynamics.plants.satellite, controller, steps=CLOSED_LOOP_STEP_COUNT
    )
    return jax.jit(jax.vmap(simulate))


def make_closed_loop_calls(start_count: int, seed: int) -> Calls:
    starts, _ = make_ripple_data(start_count, seed)
    numpy_rules = [np.asarray(leaf, float) for leaf in make_satellite_rules()]
    return Calls(
        partial(get_batched_closed_loop(), starts),
        partial(numpy_baselines.simulate_satellites, numpy_rules, starts, CLOSED_LOOP_STEP_COUNT),
    )


@cache
def get_device_rules() -> fz.Rules:
    return jax.device_put(load_model("rules").rules)


@cache
def get_fitted_estimator() -> Any:
    """An estimator in the state in which `fit` would leave it, without the cost of a fit."""
    estimator = make_estimator("FuzzyRegressor")
    estimator.model_ = load_model("rules")
    estimator.n_features_in_ = 8
    return estimator


def make_sugeno_case(
    feature: str, interface: str, predict: Callable[[np.ndarray], Any], peer: str = "NumPy"
) -> Case:
    def make_calls(row_count: int, seed: int) -> Calls:
        x, _ = make_borehole_data(row_count, seed)
        rules = load_model("rules").rules
        return Calls(partial(predict, x), partial(numpy_baselines.predict_sugeno, rules, x))

    return Case(feature, interface, make_calls, peer, PREDICTION_ROW_COUNTS, saved_model="rules")


def make_mamdani_case(interface: str, predict: Callable[[np.ndarray], Any]) -> Case:
    def make_calls(row_count: int, seed: int) -> Calls:
        x, _ = make_ripple_data(row_count, seed)
        return Calls(
            partial(predict, x),
            partial(
                numpy_baselines.predict_mamdani, workloads.MAMDANI_PEAKS, workloads.MAMDANI_RULE_TABLE, x
            ),
        )

    return Case("Mamdani, 25 rules", interface, make_calls, "NumPy", PREDICTION_ROW_COUNTS)


@cache
def get_boosting_predictor() -> numpy_baselines.IntervalPredictor:
    return numpy_baselines.fit_conformal_boosting(*make_borehole_data(2000, 9))


def make_interval_calls(row_count: int, seed: int) -> Calls:
    x, _ = make_borehole_data(row_count, seed)
    return Calls(partial(load_model("interval").predict_interval, x), lambda: get_boosting_predictor()(x))


@cache
def get_mlp_predictor() -> numpy_baselines.Predictor:
    return numpy_baselines.fit_mlp(*make_borehole_classes(2000, 9))


def make_fuzzy_mlp_calls(row_count: int, seed: int) -> Calls:
    x, _ = make_borehole_data(row_count, seed)
    return Calls(partial(load_model("mlp").predict, x), lambda: get_mlp_predictor()(x))


def make_simulation_calls(step_count: int, seed: int) -> Calls:
    u, y = workloads.make_spring_signals(step_count - seed, seed)
    model = load_model("spring")
    rules = model.static.rules
    finite_rules = rules._replace(widths=np.minimum(rules.widths, 1e9))
    predict = partial(numpy_baselines.predict_sugeno, finite_rules)
    return Calls(
        partial(model.simulate, u, y[:2]), partial(numpy_baselines.simulate_free_run, predict, u, y[:2])
    )


def draw_facts(rule_base: fz.expert.RuleBase, case_count: int, seed: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(seed)
    return {name: rng.random(case_count) < 0.6 for name in rule_base.inputs}


def make_set_chaining(rule_base: fz.expert.RuleBase, facts: dict[str, np.ndarray]) -> Callable[[], list]:
    """The peer of forward chaining. It converts the rules and `facts` to sets once, which is not timed."""
    encoded_facts = rule_base.encode(facts)

    @cache
    def convert_to_sets() -> tuple[list[tuple[frozenset[int], int]], list[set[int]]]:
        rules = [(frozenset(rule.premises), rule.conclusion) for rule in rule_base.rules]
        return rules, [set(np.flatnonzero(row).tolist()) for row in encoded_facts]

    def chain_all_cases() -> list[set[int]]:
        rules, fact_sets = convert_to_sets()
        return [numpy_baselines.chain_forward(rules, fact_set) for fact_set in fact_sets]

    return chain_all_cases


def make_batch_chaining_calls(case_count: int, seed: int) -> Calls:
    rule_base = workloads.make_production_rules(1000)
    facts = draw_facts(rule_base, case_count, seed)
    return Calls(partial(rule_base.infer_many, facts), make_set_chaining(rule_base, facts))


def make_proof_chaining_calls(rule_count: int, seed: int) -> Calls:
    rule_base = workloads.make_production_rules(rule_count)
    facts = draw_facts(rule_base, 1, seed)
    scalar_facts = {name: bool(column[0]) for name, column in facts.items()}
    return Calls(partial(rule_base.infer, scalar_facts), make_set_chaining(rule_base, facts))


CASES = [
    Case("closed_loop, 1,000 steps", "pure", make_closed_loop_calls, "NumPy", (1, 100, 1000), "starts"),
    make_sugeno_case("predict, 8 rules", "pure", lambda x: fz.predict(get_device_rules(), x)),
    make_sugeno_case("predict, 8 rules", "Model", lambda x: load_model("rules").predict(x)),
    make_sugeno_case("predict, 8 rules", "estimator", lambda x: get_fitted_estimator().predict(x)),
    make_sugeno_case("coverage", "Model", lambda x: load_model("rules").coverage(x), "NumPy, predicting"),
    make_mamdani_case("pure", lambda x: fz.linguistic.infer(get_mamdani_system(), x)),
    make_mamdani_case("Model", lambda x: get_mamdani_system().predict(x)),
    Case(
        "predict_interval",
        "Model",
        make_interval_calls,
        "conformal boosting",
        PREDICTION_ROW_COUNTS,
        saved_model="interval",
    ),
    Case(
        "FuzzyMLP.predict",
        "Model",
        make_fuzzy_mlp_calls,
        "sklearn MLP",
        PREDICTION_ROW_COUNTS,
        saved_model="mlp",
    ),
    Case(
        "simulate, 4 rules",
        "Model",
        make_simulation_calls,
        "NumPy",
        (100, 10_000, 100_000),
        saved_model="spring",
    ),
    Case(
        "infer_many, 1,000 rules",
        "Model",
        make_batch_chaining_calls,
        "Python sets",
        (10, 1000, 10_000),
        "cases",
    ),
    Case(
        "infer, with proofs",
        "Model",
        make_proof_chaining_calls,
        "Python sets, without",
        (50, 1000, 10_000),
        "rules",
    ),
]
