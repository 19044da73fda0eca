"""Trees, wavelet networks, column selection, shared consequents and shrinkage."""

from dataclasses import replace
from functools import cache

import jax
import numpy as np
import pandas
import pytest
from helpers import (
    ROOT,
    assert_matches_model,
    compute_rmse,
    make_edge_case_rows,
    make_mixed_table,
    make_random_data,
    make_random_rules,
)
from matplotlib.figure import Figure

import fuzzy_jax as fz
from fuzzy_jax.dynamics import (
    fit_tree,
    fit_wavelets,
    grid_rules,
    or_layer,
    plants,
    selection,
    share_consequents,
    shrink,
)
from fuzzy_jax.formats.json_format import dump_model, parse_model
from fuzzy_jax.linguistic import define, variable

MACKEY_GLASS_PATH = ROOT.parent / "shared" / "data" / "series" / "mackey_glass_jang.csv"
VERTICAL_EDGE = 0.01  # Scaling and unscaling the loaded network's input rounds this value down.


def compute_ndei(predictions, expected):
    """The non-dimensional error index: RMSE over the standard deviation."""
    return compute_rmse(np.ravel(predictions), expected) / expected.std()


@cache
def load_mackey_glass():
    """Training inputs and targets, then test inputs and targets."""
    if MACKEY_GLASS_PATH.exists():
        table = pandas.read_csv(MACKEY_GLASS_PATH).to_numpy()
    else:
        table = plants.mackey_glass(1124)[np.arange(118, 1118)[:, None] + [-18, -12, -6, 0, 6]]
    return table[:500, :4], table[:500, 4], table[500:, :4], table[500:, 4]


@cache
def fit_mixed_table(kind):
    X, y, _ = make_mixed_table()
    return fit_tree(X, y, 3) if kind == "tree" else fit_wavelets(X, y, 4)


def load_static_model(kind):
    """A fitted model of three regressors, which costs no compilation."""
    return fz.load(ROOT / "tests" / "formats" / "files" / f"1_identified_{kind}.json").static


def make_network_with_prior():
    """The prior's first rule has a vertical edge, and its second fires on every row of these tests."""
    network = load_static_model("wavelets")
    terms = {"edge": ("trimf", VERTICAL_EDGE, VERTICAL_EDGE, 2), "wide": ("trimf", -9, 0, 9)}
    inputs = [variable(name, (-9, 9), terms) for name in ("u[t-1]", "y[t-1]")]
    output = variable("y", (0, 9), {"high": 5, "low": 1})
    rules = ['if "u[t-1]" is edge then y is high', 'if "y[t-1]" is wide then y is low']
    return replace(network, prior=define(inputs, output, rules))


@pytest.mark.integration
def test_tree_predicts_mackey_glass_and_its_gates_sum_to_one(rng):
    x, y, test_x, test_y = load_mackey_glass()
    tree = fit_tree(x, y, 8)
    assert compute_ndei(tree.predict(test_x), test_y) < 0.02
    gates = tree.architecture.compute_gates(tree.splits, 50 * rng.normal(size=(40, 4)))
    np.testing.assert_allclose(gates.sum(axis=1), 1)
    assert str(tree).count("THEN y = ") == tree.n_rules == 8


@pytest.mark.integration
def test_refined_wavelets_predict_mackey_glass():
    x, y, test_x, test_y = load_mackey_glass()
    assert compute_ndei(fit_wavelets(x, y).predict(test_x), test_y) < 0.015


@pytest.mark.integration
def test_tuned_grid_of_16_rules_predicts_mackey_glass():
    x, y, test_x, test_y = load_mackey_glass()
    spans = list(zip(x.min(axis=0), x.max(axis=0), strict=True))
    rules = jax.jit(fz.training.least_squares)(grid_rules(spans, 2, order=1), x, y)
    model = fz.fit_regressor(x, y, init=fz.Model.from_rules(rules, x, y), progress=False)
    assert compute_ndei(model.predict(test_x), test_y) < 0.008


def test_orthogonal_and_backward_steps_match_refitting(rng):
    design = rng.normal(size=(30, 8)) @ rng.normal(size=(8, 8))
    y = rng.normal(size=30)

    def compute_squared_error(indices):
        columns = design[:, list(indices)]
        return np.sum((columns @ np.linalg.lstsq(columns, y)[0] - y) ** 2)

    forward = selection.orthogonal(design, y, 8).tolist()
    backward = selection.backward(design, y, 8).tolist()
    for count in range(1, 8):
        errors_with = {index: compute_squared_error([*forward[:count], index]) for index in forward[count:]}
        assert forward[count] == min(errors_with, key=errors_with.get)
        remaining = set(backward[: count + 1])
        errors_without = {index: compute_squared_error(remaining - {index}) for index in remaining}
        assert backward[count] == min(errors_without, key=errors_without.get)
    assert selection.residual(design, y, 1) == forward[:1]
    assert len(selection.orthogonal(np.c_[design, design], y, 16)) == 8


@pytest.mark.integration
@pytest.mark.parametrize("selector", selection.SELECTORS)
def test_ten_refined_wavelets_fit_piecewise_function(selector):
    x = np.linspace(-10, 10, 200)
    oscillation = 10 * np.exp(-0.05 * x - 0.5) * np.sin((0.03 * x + 0.7) * x)
    y = np.select([x < -2, x < 0], [-2.186 * x - 12.864, 4.246 * x], oscillation)
    assert compute_ndei(fit_wavelets(x, y, 10, levels=5, selector=selector).predict(x), y) < 0.03


@pytest.mark.integration
def test_prior_determines_predictions_outside_training_range(rng):
    terms = ["low", "medium", "high"]
    prior = define(
        variable("x0", (0, 10), terms),
        variable("y", (0, 9), {"low": 0, "medium": 5, "high": 1}),
        [f"if x0 is {term} then y is {term}" for term in terms],
    )
    x = rng.uniform(0, 5, 200)
    y = x + np.exp(-8 * (x - 2) ** 2) + 0.02 * rng.normal(size=200)
    network = parse_model(dump_model(fit_wavelets(x, y, 10, prior=prior)))
    np.testing.assert_allclose(network.predict([2, 4]), [3, 4], atol=0.1)
    assert network.predict([10]) == pytest.approx([1], abs=1)


def test_prior_reads_exact_and_missing_inputs():
    network = make_network_with_prior()
    rows = pandas.DataFrame({"y[t-1]": 0.5, "y[t-2]": 0.0, "u[t-1]": [VERTICAL_EDGE, 1.0, np.nan]})
    expected = network.without_prior.predict(rows) + network.prior.predict(rows) - network.target.offsets
    np.testing.assert_allclose(network.predict(rows), expected)


@pytest.mark.parametrize("kind", ["tree", "wavelets", "wavelets with prior"])
def test_pure_function_matches_predict(kind, rng):
    model = make_network_with_prior() if kind == "wavelets with prior" else load_static_model(kind)
    x = rng.uniform(-2, 2, (20, 3))
    x[np.arange(3), np.arange(3)] = np.nan
    function, parameters = model.pure()
    assert_matches_model(jax.jit(function)(parameters, x), model, x)

    scaled_x = model.schema.scale_features(x[3:].T).T
    numpy_outputs = model.architecture.apply_rows(model.parameters, scaled_x, np)
    np.testing.assert_allclose(model.target.decode_outputs(numpy_outputs.T), model.predict(x[3:]))


@pytest.mark.integration
@pytest.mark.parametrize("kind", ["tree", "wavelets"])
def test_mixed_table_fits_and_saves(kind):
    model = fit_mixed_table(kind)
    rows = make_edge_case_rows()
    predictions = parse_model(dump_model(model)).predict(rows)
    assert np.isfinite(predictions).all()
    np.testing.assert_allclose(predictions, model.predict(rows))
    assert compute_ndei(predictions[:400, 0], make_mixed_table()[1].iloc[:, 0]) < 0.6


def assert_contributions_sum_to_prediction(tree, row):
    explanation = tree.explain(row)
    (prediction,) = tree.predict(row)
    np.testing.assert_allclose(explanation.prediction, prediction)
    np.testing.assert_allclose(explanation.contributions.sum(axis=0), prediction)
    np.testing.assert_allclose(explanation.strengths.sum(), 1)
    assert len(explanation.contributions) == len(tree.format_rules()) == tree.n_rules
    assert "is positive (sigmoid)" in repr(explanation)


@pytest.mark.parametrize("row", [[0.3, -0.2, 1.0], [0.3, np.nan, -1.0]])
def test_tree_contributions_sum_to_prediction(row):
    assert_contributions_sum_to_prediction(load_static_model("tree"), row)


@pytest.mark.integration
def test_tree_contributions_sum_to_prediction_with_categories_and_two_outputs():
    assert_contributions_sum_to_prediction(fit_mixed_table("tree"), make_mixed_table()[0][:1])


def test_tree_plots_as_surface_and_has_no_terms():
    tree = load_static_model("tree")
    assert str(tree).startswith(f"A tree of {tree.n_rules} linear models for y\nRule 1\n")
    assert fz.plot.surface(tree, ax=Figure().subplots()).collections
    with pytest.raises(ValueError, match="ModelTree"):
        fz.plot.rules(tree, [0, 0, 0])


@pytest.mark.parametrize("combine", ["sum", "max"])
def test_or_layer_combines_firing_of_rules_that_share_consequent(combine, rng):
    rules = jax.device_get(make_random_rules(rng, order=1))
    shared_rules = rules._replace(consequents=rules.consequents[:2])
    x = rng.random(2)

    @jax.jit
    def run_layers(x):
        unshared_output = or_layer(rules, np.arange(4), x, combine)
        shared_output = or_layer(shared_rules, [1, 0, 0, 0], x, combine)
        return unshared_output, shared_output, fz.infer(rules, x), fz.strengths(rules, x)

    unshared_output, shared_output, plain_output, strengths = jax.device_get(run_layers(x))
    np.testing.assert_allclose(unshared_output, plain_output, rtol=1e-5)
    consequent_values = shared_rules.consequents[:, :, 0] @ np.r_[1, x]
    expected = np.average(consequent_values, weights=[getattr(np, combine)(strengths[1:]), strengths[0]])
    np.testing.assert_allclose(shared_output, [expected], rtol=1e-5)


def test_share_consequents_groups_rules_with_equal_consequents(rng):
    x, _ = make_random_data(rng, 200)
    rules = grid_rules([(0, 1)] * 2, 2)._replace(consequents=np.array([[1.0], [3], [3], [1]]))
    y = np.ravel(fz.predict(rules, x)) + 0.01 * rng.normal(size=200)
    shared = share_consequents(fz.Model.from_rules(rules, x, y), x, y, 2)
    np.testing.assert_allclose(np.unique(shared.rules.consequents), [1, 3], atol=0.01)


@pytest.mark.parametrize("wavelet", ["haar", "db4"])
def test_shrink_denoises_and_zero_threshold_reconstructs(wavelet, rng):
    x = np.arange(1024.0)
    noiseless_y = 3.0 * (x > 300) - 2.0 * (x > 700)
    y = noiseless_y + 0.3 * rng.normal(size=1024)
    np.testing.assert_allclose(shrink(x, y, wavelet=wavelet, threshold=0), [x, y], atol=1e-9)
    assert compute_rmse(shrink(x, y, wavelet=wavelet)[1], noiseless_y) < 0.15
