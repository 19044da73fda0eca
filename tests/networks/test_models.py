"""The model classes, built from random parameters or loaded from files. Nothing is fitted."""

from dataclasses import replace

import jax
import numpy as np
import pandas
import pytest
from helpers import ROOT, assert_matches_model, make_random_rules

import fuzzy_jax as fz
from fuzzy_jax.core import mlp
from fuzzy_jax.networks import FuzzyNetwork, IntervalRegressor, Network, PossibilityClassifier
from fuzzy_jax.tables import ClassificationTarget, RegressionTarget, read_training_data

TABLE = {
    "load": [10, 40, np.nan, 25, 70, np.nan],
    "fuel": ["gas", "oil", "coal", None, "gas", None],
}
DATA = read_training_data(TABLE, [3.0, 50, 20, 10, 40, 30], RegressionTarget)
FEATURE_COUNT = len(DATA.x)
BINARY_TARGET = ClassificationTarget("grade", ("bad", "good"))


def make_network(rng):
    knots = np.sort(rng.normal(size=(3, FEATURE_COUNT)), axis=0)
    layers = mlp.init_layers(rng, (3 * FEATURE_COUNT, 5, 1), max_weight=1.0)
    return Network(layers, "tanh", "linear", knots, DATA.schema, DATA.target)


def make_rule_model(rng):
    return fz.Model.from_training(make_random_rules(rng, n_inputs=FEATURE_COUNT, order=1), DATA)


def make_fuzzy_network(rng):
    real_layers = mlp.init_layers(rng, (FEATURE_COUNT, 5, 1), max_weight=1.0)
    layers = jax.tree.map(lambda leaf: leaf[..., None] + np.sort(rng.random((*leaf.shape, 4))), real_layers)
    return FuzzyNetwork(layers, DATA.schema, DATA.target)


MODEL_FACTORIES = {
    "network": make_network,
    "fuzzy network": make_fuzzy_network,
    "interval rules": lambda rng: IntervalRegressor(
        make_rule_model(rng), make_rule_model(rng), DATA.target, 0.9
    ),
    "possibility networks": lambda rng: PossibilityClassifier(
        make_network(rng), make_network(rng), BINARY_TARGET, None
    ),
}


@pytest.mark.parametrize("kind", MODEL_FACTORIES)
def test_pure_function_matches_predict_with_missing_cells(kind, rng):
    model = MODEL_FACTORIES[kind](rng)
    function, parameters = model.pure()
    x = model.to_numbers(TABLE)
    assert np.isnan(x).any(axis=0).all()
    assert_matches_model(jax.jit(function)(parameters, x), model, pandas.DataFrame(TABLE))


def test_fuzzy_network_predicts_same_from_crisp_and_fuzzy_cells(rng):
    model = make_fuzzy_network(rng)
    degenerate_intervals = [(load, load) for load in TABLE["load"]]
    np.testing.assert_allclose(model.predict(TABLE | {"load": degenerate_intervals}), model.predict(TABLE))


def test_bounds_with_different_scaling_raise(rng):
    lower = make_network(rng)
    upper = replace(lower, schema=replace(DATA.schema, scales=2 * DATA.schema.scales))
    with pytest.raises(ValueError, match="scale their features identically"):
        IntervalRegressor(lower, upper, DATA.target, None)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("interval", pytest.approx([0.1, 0.9], abs=0.1)),
        ("possibility", ["low", "high"]),
        ("fuzzy", pytest.approx([0.1, 0.9], abs=0.1)),
    ],
    ids=["interval", "possibility", "fuzzy"],
)
def test_format_version_1_file_loads(kind, expected):
    model = fz.load(ROOT / "tests" / "formats" / "files" / f"1_{kind}.json")
    assert model.predict([0.1, 0.9]).tolist() == expected
