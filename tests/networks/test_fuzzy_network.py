"""`fit_fuzzy`, its table reader and `extract_rules`."""

import io

import numpy as np
import pandas
import pytest

import fuzzy_jax as fz
from fuzzy_jax.formats.json_format import dump_model, parse_model
from fuzzy_jax.networks import Fuzzy, Interval, extract_rules, fit_fuzzy
from fuzzy_jax.networks.fuzzy_tables import read_fuzzy_table


def plot_and_reload(model):
    fz.plot.overview(model).savefig(io.BytesIO(), dpi=20)
    assert repr(model).startswith("<FuzzyNetwork: ")
    return parse_model(dump_model(model))


@pytest.mark.integration
def test_classifier_reads_fuzzy_cells_and_yields_rules():
    X, labels = fz.datasets.load("iris").frames()
    X = X.iloc[:, 2:].set_axis(["length", "width"], axis=1)
    model = plot_and_reload(fit_fuzzy(X, labels, classify=True))
    assert np.mean(model.predict(X) == labels) > 0.94
    rows = {
        "length": [(1, 2), "large", None, pandas.Interval(3, 6)],
        "width": ["small", (2, 2.2, 2.5), None, 1.5],
    }
    assert model.decide(rows).tolist() == ["setosa", "virginica", None, None]
    _, grades = model.classify(rows)
    assert grades[[0, 2]] == pytest.approx([1, 0])

    system = extract_rules(model)
    assert "length is small" in str(system)
    is_covered = system.coverage(X) > 0
    predicted_labels = model.classes[system.predict(X[is_covered]).argmax(axis=1)]
    assert np.mean(predicted_labels == labels[is_covered]) > 0.85


@pytest.mark.integration
def test_rules_determine_predictions_outside_data(rng):
    load = rng.uniform(0, 40, 30)
    model = fit_fuzzy(
        {"load": load},
        pandas.Series(2 * load, name="wear"),
        ranges={"load": (0, 100), "wear": (0, 100)},
        rules="if load is large then wear is small",
        weights="real",
    )
    np.testing.assert_allclose(model.predict({"load": [10, 30, 100]}), [20, 60, 0], atol=12)


@pytest.mark.optimized
@pytest.mark.integration
def test_extraction_recovers_and_interpolates_training_rules():
    rules = [
        "if heat is small then flow is large",
        "if heat is medium then flow is medium",
        "if heat is large then flow is small",
    ]
    model = plot_and_reload(fit_fuzzy(rules=rules, ranges={"heat": (20, 80), "flow": (0, 5)}))
    assert model.predict([50]) == pytest.approx([2.5], abs=0.2)
    term_pairs = [
        (rule.condition.term_index, rule.conclusions[0].term_index)
        for rule in extract_rules(model).spec.rules
    ]
    assert sorted(term_pairs) == [(0, 4), (1, 3), (2, 2), (3, 1), (4, 0)]


@pytest.mark.optimized
@pytest.mark.integration
def test_fuzzy_targets_select_fuzzy_weights(rng):
    x = rng.random(60)
    model = fit_fuzzy(x, Fuzzy.of(x - 0.1, x, x + 0.3))
    np.testing.assert_allclose(model.predict_interval([0.5], 0), [[0.4], [0.8]], atol=0.03)
    np.testing.assert_allclose(model.predict_interval([0.5], 1), [[0.5], [0.5]], atol=0.03)
    width = np.diff(model.predict_interval([(0.2, 0.8)]), axis=0)
    subdivided_width = np.diff(model.predict_interval([(0.2, 0.8)], pieces=8), axis=0)
    assert 0.95 < subdivided_width <= width


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ({"a": [(2, 1), 3]}, [1, 2], "'a', row 0 must run from low to high"),
        ({"a": [(1, 2), "smal"]}, [1, 2], "row 1 is 'smal'.*did you mean 'small'"),
        ({"a": [(1, np.inf), 3]}, [1, 2], "row 0 is infinite"),
        ({"a": [1, 2]}, [1, None], "row 1 is empty"),
        ({"a": [1, 2]}, ["cat", "dog"], "classify=True"),
        ({"a": [1, 2]}, [1, 2, 3], "2 rows but y has 3"),
        ([[(1, 2), 3], [4]], [1, 2], "rows of X differ in length"),
        (Interval({"a": [1, 2]}, {"b": [3, 4]}), [1, 2], r"same columns; got \['a'\] and \['b'\]"),
    ],
)
def test_invalid_table_error_names_problem(X, y, message):
    with pytest.raises(ValueError, match=message):
        fit_fuzzy(X, y)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("if a is very small then y is small", "hedges"),
        ("if a is small or a is large then y is small", "'or'"),
        ("if a is small and a is large then y is small", "an input twice"),
        ("if y is small then y is small", "must not name an output"),
        ("if a is small then a is small", "every output"),
    ],
)
def test_unsupported_rule_error_names_problem(rule, message):
    with pytest.raises(ValueError, match=f"line 1.*{message}"):
        fit_fuzzy({"a": [1, 2]}, [1, 2], rules=rule)


@pytest.mark.parametrize(
    "row",
    [
        {"extra": "text", "b": [(10, 15)], "a": ["Large"]},
        {"b": (10, 15), "a": "large"},
        pandas.Series({"b": pandas.Interval(10, 15), "a": "large"}),
        [["large", (10, 15)]],
        ["large", (10, 15)],
    ],
    ids=["columns", "cells", "series", "rows", "flat list"],
)
def test_every_table_layout_gives_same_corners(row):
    schema = read_fuzzy_table({"a": [0, 1], "b": [(10, 12), (15, 20)]}).fit_scaling({}).schema
    corners = read_fuzzy_table(row, schema).compute_scaled_corners()
    assert corners[..., 0].T.tolist() == [[0.5, 1, 1, 1], [-1, -1, 0, 0]]
