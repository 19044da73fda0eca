"""`fit_interval`, `fit_possibility` and their calibration."""

import io

import numpy as np
import pandas
import pytest
from helpers import SPECIAL_NAMES, make_edge_case_rows, make_mixed_table

import fuzzy_jax as fz
from fuzzy_jax import cli
from fuzzy_jax.formats.json_format import dump_model, parse_model
from fuzzy_jax.networks import Interval, fit_interval, fit_possibility
from fuzzy_jax.selection.calibration import compute_conformal_margins
from fuzzy_jax.tables import DataError

every_model_kind = pytest.mark.parametrize(
    "options", [{"model": "network"}, {"model": "rules", "n_rules": 3}], ids=["network", "rules"]
)


def make_heteroscedastic_data(rng, row_count):
    x = rng.random(row_count)
    noise = (0.05 + 0.4 * x) * rng.normal(size=row_count)
    return x, 400 + 50 * (np.sin(5 * x) + noise)


def make_blobs(rng, row_count):
    codes = rng.integers(3, size=row_count)
    centers = np.array([[0, 0], [4, 0], [2, 3.5]])
    return centers[codes] + rng.normal(size=(row_count, 2)), np.array(["a", "b", "c"])[codes]


def plot_and_reload(model):
    fz.plot.overview(model).savefig(io.BytesIO(), dpi=20)
    assert repr(model).startswith(f"<{type(model).__name__}: ")
    return parse_model(dump_model(model))


@pytest.mark.integration
@every_model_kind
def test_intervals_reach_coverage_and_widen_with_noise(options, rng):
    model = fit_interval(*make_heteroscedastic_data(rng, 3000), coverage=0.8, effort=0.3, **options)
    model = plot_and_reload(model)
    x, y = make_heteroscedastic_data(rng, 5000)
    lower, upper = model.predict_interval(x)
    assert np.mean((lower <= y) & (y <= upper)) == pytest.approx(0.8, abs=0.04)
    widths = upper - lower
    assert np.mean(widths[x > 0.8]) > 2 * np.mean(widths[x < 0.2])
    for peak in None, y:
        np.testing.assert_allclose(model.predict_fuzzy(x, 0.3, peak).cut(0.3), [lower, upper])
    if options["model"] == "rules":
        np.testing.assert_allclose(np.median(model.upper.predict(x) - upper), 0)
        assert str(model).count("THEN y = ") == 6


@pytest.mark.integration
@every_model_kind
def test_class_sets_grow_in_overlaps_and_far_from_data(options, rng):
    model = plot_and_reload(fit_possibility(*make_blobs(rng, 600), **options))
    rows = [[-1, -1], [2, 4.5], [2, -0.5], [2, 1.2], [1e30, 0]]
    expected_sets = [[1, 0, 0], [0, 0, 1], [1, 1, 0], [1, 1, 1], [1, 1, 1]]
    assert model.predict_set(rows).astype(int).tolist() == expected_sets
    assert model.decide(rows).tolist() == ["a", "c", None, None, None]
    assert model.in_fuzzy_boundary(rows).tolist() == [False, False, True, True, True]
    assert model.necessary_set(rows).sum(axis=1).tolist() == [1, 1, 0, 0, 0]


@pytest.mark.integration
@pytest.mark.parametrize("is_binary", [False, True])
def test_calibrated_class_sets_reach_coverage(is_binary, rng):
    x, labels = make_blobs(rng, 3000)
    test_x, test_labels = make_blobs(rng, 3000)
    if is_binary:
        labels = labels == "a"
        test_labels = test_labels == "a"
    model = fit_possibility(x, labels, coverage=0.9, effort=0.1)
    is_covered = model.predict_set(test_x)[test_labels[:, None] == model.classes]
    assert is_covered.mean() == pytest.approx(0.9, abs=0.035)


@pytest.mark.integration
def test_interval_targets_on_mixed_table_predict_in_python_and_command_line(tmp_path, monkeypatch, capsys):
    X, y, _ = make_mixed_table()
    model = fit_interval(X, Interval(y - 0.1, y + 0.1), effort=0.1)
    lower, upper = model.predict_interval(make_edge_case_rows())
    assert np.isfinite([lower, upper]).all()
    assert np.mean((lower[:400] <= y - 0.1) & (y + 0.1 <= upper[:400])) > 0.85
    assert model.coverage(X.assign(**{SPECIAL_NAMES[2]: 50})).max() < 1e-6

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fz.lanes, "keep_compilations", lambda directory: None)
    fz.save(model, "model.json")
    X.to_csv("data.csv", index=False)
    assert cli.main(["predict", "model.json", "data.csv"]) == 0
    output = pandas.read_csv(io.StringIO(capsys.readouterr().out))
    np.testing.assert_allclose(output["upper wear"], upper[:400, 1], atol=1e-4)


@pytest.mark.integration
def test_small_tables_of_noise_or_constants_give_narrow_intervals(rng):
    x = rng.normal(size=(1060, 10))
    noise = rng.normal(size=1060)
    lower, upper = fit_interval(x[:60], noise[:60]).predict_interval(x[60:])
    assert np.mean(upper - lower) < 6
    constant_model = fit_interval(x[:60], np.full(60, 3.0), effort=0.3)
    np.testing.assert_allclose(constant_model.predict_interval(x[:60]), 3, atol=0.2)


def test_invalid_or_unreachable_coverage_raises():
    with pytest.raises(ValueError, match=r"coverage of 0\.99 needs 198 rows, not 50"):
        fit_interval(np.arange(50), np.arange(50), coverage=0.99)
    with pytest.raises(ValueError, match="coverage must be between 0 and 1, not 90"):
        fit_interval(np.arange(50), np.arange(50), coverage=90)


def test_unordered_interval_target_names_row():
    with pytest.raises(DataError, match=r"Target 'y', row 1 has y\.lower above y\.upper"):
        fit_interval([1, 2, 3], Interval([0, 5, 0], [1, 1, 1]))


def test_conformal_margin_is_weighted_quantile():
    scores = np.array([[3.0, 1, 4, 2], [-1, -2, -3, -4]])
    assert compute_conformal_margins(scores, np.ones(4), 0.6) == pytest.approx([3, -2], abs=1e-5)
    weights = np.array([1.0, 9, 1, 1])
    assert compute_conformal_margins(scores, weights, 0.6) == pytest.approx([1, -2], abs=1e-5)
    assert np.isinf(compute_conformal_margins(scores, np.ones(4), 0.9)).all()
