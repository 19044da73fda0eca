from functools import partial

import numpy as np
import pytest
from scipy import special
from sklearn.datasets import make_moons
from sklearn.model_selection import StratifiedKFold

import fuzzy_jax as fz

fit_classifier = partial(fz.fit_classifier, effort=0.3, progress=False)
OVERLAPPING_MEANS = [[0, 0], [2, 0]]
SEPARATED_MEANS = [[0, 0], [9, 9]]


def sample_gaussian_classes(rng, row_count, means):
    """Inputs and class indices from equally likely classes of unit variance."""
    labels = rng.integers(len(means), size=row_count)
    return np.array(means)[labels] + rng.normal(size=(row_count, 2)), labels


@pytest.mark.integration
@pytest.mark.parametrize(
    ("means", "order"), [(OVERLAPPING_MEANS, 0), ([*OVERLAPPING_MEANS, [1, 2]], 0), (OVERLAPPING_MEANS, 1)]
)
def test_probabilities_match_bayes_posterior(rng, means, order):
    x, labels = sample_gaussian_classes(rng, 2000, means)
    expected = special.softmax(-np.sum((x[:, None] - means) ** 2, axis=2) / 2, axis=1)
    model = fit_classifier(x, labels, order=order)
    probabilities = model.predict_proba(x)
    assert model.n_rules == len(means)
    assert np.mean(abs(probabilities - expected)) < 0.03
    assert (model.predict(x) == probabilities.argmax(axis=1)).all()


@pytest.mark.integration
def test_nonconvex_classes_get_several_rules_each():
    x, labels = make_moons(1400, noise=0.15, random_state=1)
    model = fit_classifier(x[:400], labels[:400])
    assert model.n_rules > 2
    assert np.mean(model.predict(x[400:]) != labels[400:]) < 0.03


@pytest.mark.integration
def test_max_clauses_keeps_wine_accuracy():
    x, labels = fz.datasets.load("wine")[:2]
    error_count = 0
    for train_rows, test_rows in StratifiedKFold(5, shuffle=True, random_state=7).split(x, labels):
        model = fit_classifier(x[train_rows], labels[train_rows], max_clauses=4, max_rules=4)
        assert np.isfinite(model.rules.widths).sum(axis=1).max() <= 4
        error_count += np.sum(model.predict(x[test_rows]) != labels[test_rows])
    assert error_count / len(x) <= 0.06


@pytest.mark.parametrize("classes", [["benign", "malignant"], [False, True], [2, 4], [0.5, 1.5]], ids=str)
def test_predictions_keep_label_values_and_type(rng, classes):
    x, class_indices = sample_gaussian_classes(rng, 100, SEPARATED_MEANS)
    labels = [classes[index] for index in class_indices]
    model = fit_classifier(x, labels, n_rules=2)
    predictions = model.predict(x).tolist()
    assert model.classes.tolist() == classes
    assert predictions == labels
    assert type(predictions[0]) is type(classes[0])


def test_distant_rare_class_is_not_excluded_as_outliers(rng):
    x = rng.random((1000, 2))
    is_rare = np.arange(1000) < 6
    x[is_rare, 0] += 1000
    assert (fit_classifier(x, is_rare, n_rules=2).predict(x) == is_rare).all()


@pytest.mark.parametrize(("class_weight", "expected"), [(None, 1 / 11), ("balanced", 0.5), ({1: 10}, 0.5)])
def test_class_weight_shifts_midpoint_probability(rng, class_weight, expected):
    x, labels = sample_gaussian_classes(rng, 3000, OVERLAPPING_MEANS)
    is_kept = (labels == 0) | (rng.random(3000) < 0.1)
    model = fit_classifier(x[is_kept], labels[is_kept], n_rules=2, class_weight=class_weight)
    assert model.predict_proba([[1, 0]])[0, 1] == pytest.approx(expected, abs=0.09)


@pytest.mark.integration
@pytest.mark.parametrize("n_rules", [None, 1, 2, 14])
def test_single_row_class_fits_at_any_rule_count(rng, n_rules):
    x, labels = sample_gaussian_classes(rng, 40, SEPARATED_MEANS)
    labels[0] = 2
    model = fit_classifier(x, labels, n_rules=n_rules)
    distant_probabilities = model.predict_proba([[50, 50], [1e6, -1e6], [1e30, 0], [1e300, 1e300]])
    np.testing.assert_allclose(distant_probabilities.sum(axis=1), 1)
    assert np.mean(model.predict(x) == labels) > (0.45 if n_rules == 1 else 0.9)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["a"] * 20, {}, "only one class"),
        (["a", None] * 10, {}, "row 1 is empty"),
        (["a", 1] * 10, {}, "mixes text and numbers"),
        (np.linspace(0, 1, 20), {}, "use fit_regressor"),
        (["a", "b"] * 10, {"class_weight": {"c": 2}}, "class_weight names 'c'"),
    ],
)
def test_invalid_label_error_messages(rng, labels, options, message):
    with pytest.raises(ValueError, match=message):
        fit_classifier(rng.random((20, 2)), labels, **options)
