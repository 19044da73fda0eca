"""The fuzzy MLP, its justifications, and feature acquisition."""

from functools import cache, partial

import jax
import numpy as np
import pytest
from helpers import ROOT, assert_matches_model, fit_mixed_model, make_edge_case_rows, make_mixed_table

import fuzzy_jax as fz
from fuzzy_jax.expert import Interview, fit_fuzzy_mlp, justify
from fuzzy_jax.expert.fuzzification import compute_input_grades, compute_pi_grade
from fuzzy_jax.formats.json_format import dump_model, parse_model

X, LABELS = fz.datasets.load("iris").frames()
# One hidden size for every fit of Iris, so that they share a compilation.
fit_iris_model = partial(fit_fuzzy_mlp, hidden=8)


@pytest.fixture(scope="module")
def model():
    return parse_model(dump_model(fit_iris_model(X, LABELS)))


@cache
def fit_mixed_binary_model():
    table, _, labels = make_mixed_table()
    return fit_fuzzy_mlp(table, labels == "=low", effort=0.2)


def test_pi_membership_values():
    distances = np.array([0, 0.25, -0.5, 0.75, 1, 3])
    assert compute_pi_grade(distances).tolist() == [1, 0.875, 0.5, 0.125, 0, 0]


@pytest.mark.parametrize("targets", ["crisp", "fuzzy", "sharpened"])
def test_cross_validated_iris_accuracy_and_belief(targets):
    fold_indices = np.random.default_rng(0).permutation(150) % 3
    accuracies = []
    recognized_fractions = []
    for fold_index in range(3):
        is_test = fold_indices == fold_index
        fold_model = fit_iris_model(X[~is_test], LABELS[~is_test], targets=targets)
        accuracies.append(np.mean(fold_model.predict(X[is_test]) == LABELS[is_test]))
        recognized_fractions.append(np.mean(fold_model.belief(X[is_test]) >= 0.1))
    assert np.mean(accuracies) >= 0.9
    assert np.mean(recognized_fractions) >= 0.9


def test_prediction_accepts_words_and_missing_cells(model):
    rows = [[None, None, "low", "LOW"], [None, None, "high", 2.4], [None] * 4]
    assert model.predict(rows)[:2].tolist() == ["setosa", "virginica"]
    assert model.certainty(rows)[0] == "very likely"
    assert model.belief(rows)[2] < model.belief(rows)[1]
    grades = compute_input_grades(model.schema, model.read_features(rows))
    assert grades[0, 2, 0] == pytest.approx(0.95)
    assert grades[0, 0] == pytest.approx([0.5, 0.5, 0.5])


def test_words_are_matched_to_columns_by_name(model):
    row = dict(zip(X.columns, [None, "medium", "low", 0.2], strict=True))
    expected = model.to_numbers(list(row.values()))
    np.testing.assert_array_equal(model.to_numbers(dict(reversed(row.items())) | {"extra": "high"}), expected)


def test_training_accepts_words():
    table = X.astype(object)
    table.iloc[:30, 2] = "low"
    assert np.mean(fit_iris_model(table, LABELS).predict(X) == LABELS) > 0.9


def test_probabilities_are_normalized_memberships(model):
    for classifier, table in (model, X), (fit_mixed_binary_model(), make_edge_case_rows()):
        memberships = classifier.memberships(table)
        expected = memberships / memberships.sum(axis=1, keepdims=True)
        np.testing.assert_allclose(classifier.predict_proba(table), expected)


def test_pure_function_matches_predict_proba_with_missing_cells(model, rng):
    table = X.mask(rng.random(X.shape) < 0.3)
    function, parameters = model.pure()
    x = model.to_numbers(table)

    def compute_first_class_total(parameters, x):
        probabilities = function(parameters, x)
        return probabilities[:, 0].sum(), probabilities

    differentiate = jax.jit(jax.grad(compute_first_class_total, argnums=(0, 1), has_aux=True))
    gradients, probabilities = differentiate(parameters, x)
    assert_matches_model(probabilities, model, table)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))


def test_pure_function_of_a_binary_model_with_categories():
    model = fit_mixed_binary_model()
    table = make_edge_case_rows()
    with jax.enable_x64(True):  # The table has Unix seconds.
        function, parameters = model.pure()
        assert_matches_model(jax.jit(function)(parameters, model.to_numbers(table)), model, table)


def test_decision_holds_for_every_completion(model, rng):
    decisions = model.decide(X.assign(sepal_width_cm=None))
    is_decided = np.array([label is not None for label in decisions])
    assert 0.3 < is_decided.mean() < 1
    for _ in range(20):
        predictions = model.predict(X.assign(sepal_width_cm=rng.uniform(0, 6, 150)))
        assert (predictions == decisions)[is_decided].all()


def test_justification_describes_its_row_and_is_scored(model):
    justification = justify(model, X.iloc[0], X, LABELS)
    assert justification.label == "setosa"
    assert justification.certainty == "very likely"
    assert justification.precision == 1
    assert 0.1 < justification.coverage <= 1 / 3
    assert "THEN class is setosa (very likely)" in str(justification)
    clauses = justify(model, [None, None, 6.5, None]).clauses
    assert all(clause.startswith("petal_length") for clause in clauses)


def test_edge_case_rows_have_finite_memberships_and_a_justification():
    model = fit_mixed_binary_model()
    assert np.isfinite(model.memberships(make_edge_case_rows())).all()
    assert justify(model, make_mixed_table()[0].iloc[0]).clauses


def run_recorded_interview(interview, row, known):
    """The predicted label, and the names that were asked for."""
    questions = []

    def answer_question(name):
        questions.append(name)
        return row[name]

    return interview.run(answer_question, known).label, questions


@pytest.mark.integration
@pytest.mark.parametrize(
    "fit",
    [fit_fuzzy_mlp, partial(fz.fit_classifier, n_rules=3, effort=0.3, progress=False)],
    ids=["fuzzy_mlp", "rules"],
)
def test_few_questions_nearly_match_full_accuracy_on_wine(fit):
    wines, labels = fz.datasets.load("wine").frames()
    model = fit(wines[1::2], labels[1::2])
    interview = Interview(model, wines[1::2])
    predictions = []
    answer_counts = []
    for row in wines[::2].to_dict("records"):
        label, questions = run_recorded_interview(interview, row, {"hue": row["hue"]})
        assert len({*questions, "hue"}) == len(questions) + 1
        predictions.append(label)
        answer_counts.append(len(questions) + 1)
    assert np.mean(answer_counts) <= 6
    full_accuracy = np.mean(model.predict(wines[::2]) == labels[::2])
    assert np.mean(labels[::2] == predictions) >= full_accuracy - 0.03


@pytest.mark.integration
def test_unavailable_inputs_are_asked_for_once():
    interview = Interview(fit_mixed_model("classes"), make_mixed_table()[0])
    assert len(interview.run(lambda name: None).known) == 5


def test_format_1_file_loads():
    model = fz.load(ROOT / "tests" / "formats" / "files" / "1_fuzzy_mlp.json")
    assert np.mean(model.predict(X) == LABELS) > 0.9
