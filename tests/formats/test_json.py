import json
from pathlib import Path

import numpy as np
import pandas
import pytest
from helpers import (
    MODEL_KINDS,
    assert_matches_model,
    disable_type_checks,
    fit_mixed_model,
    make_edge_case_rows,
    predict_matrix,
    run_python,
)
from systems import make_tipper

import fuzzy_jax as fz
from fuzzy_jax.formats.json_format import dump_model, parse_model

FILES = Path(__file__).parent / "files"
REPLACEMENT_VALUES = [None, "x", -1, [], {}, "nan", [[1]]]


@pytest.mark.integration
@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_round_trip_is_bitwise_exact(kind, tmp_path):
    model = fit_mixed_model(kind)
    X = make_edge_case_rows()
    path = tmp_path / "m.json"
    fz.save(model, path)
    loaded = fz.load(path)
    assert (loaded.predict(X) == model.predict(X)).all()
    assert loaded.to_frame().equals(model.to_frame())
    assert dump_model(loaded) == path.read_text("utf-8")
    json.loads(dump_model(model), parse_constant=pytest.fail)


@pytest.mark.integration
def test_new_process_with_x64_has_the_same_predictions(tmp_path, monkeypatch):
    model = fit_mixed_model("linear")
    X = make_edge_case_rows()
    monkeypatch.chdir(tmp_path)
    fz.save(model, "m.json")
    X.to_pickle("x.pickle")
    script = """
import fuzzy_jax as fz, pandas
print(fz.load('m.json').predict(pandas.read_pickle('x.pickle')).tolist())
"""
    predictions = json.loads(run_python("-c", script, JAX_ENABLE_X64="1"))
    assert_matches_model(predictions, model, X)


@pytest.mark.parametrize("kind", ["linear", "classes"])
def test_version_1_model_loads(kind):
    model = fz.load(FILES / f"1_{kind}.json")
    rows = pandas.read_csv(FILES / f"1_{kind}.csv")
    assert_matches_model(rows.filter(like="answer").to_numpy(), model, rows)


def test_version_1_system_loads():
    assert fz.load(FILES / "1_system.json").spec == make_tipper().spec


@pytest.mark.integration
def test_constant_column_and_target_round_trip(tmp_path):
    x = np.c_[np.ones(20), np.arange(20) % 2]
    fz.save(fz.fit_regressor(x, np.full(20, 3.0), n_rules=2, progress=False), tmp_path / "m.json")
    np.testing.assert_allclose(fz.load(tmp_path / "m.json").predict(x), 3, atol=1e-5)


@pytest.mark.parametrize(
    ("corrupt_text", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged.*line"),
        (lambda text: "", "damaged"),
        (lambda text: "[1]", "not a model"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "newer fuzzy_jax.*version 99"),
        (lambda text: text.replace('"shares"', '"chairs"'), "model.chairs is not expected"),
        (lambda text: text.replace('"Model"', '"os.system"'), "model cannot be"),
        (lambda text: text.replace('"scales": [', '"scales": [1, '), "damaged: in model.schema"),
    ],
)
def test_invalid_file_error_messages(corrupt_text, message, tmp_path):
    path = tmp_path / "m.json"
    path.write_text(corrupt_text((FILES / "1_linear.json").read_text("utf-8")), "utf-8")
    with pytest.raises(ValueError, match=f"m.json: .*{message}"):
        fz.load(path)


def mutate_document(rng, document):
    """Replace one value at a random depth under "model"."""
    parent = document
    key = "model"
    while isinstance(parent[key], list | dict) and parent[key] and rng.random() < 0.85:
        parent = parent[key]
        keys = list(parent) if isinstance(parent, dict) else range(len(parent))
        key = keys[rng.integers(len(keys))]
    parent[key] = REPLACEMENT_VALUES[rng.integers(len(REPLACEMENT_VALUES))]


@disable_type_checks()
def test_mutated_file_is_rejected_or_predicts_finite_values(rng):
    text = (FILES / "1_classes.json").read_text("utf-8")
    rejected_count = 0
    for _ in range(300):
        document = json.loads(text)
        mutate_document(rng, document)
        try:
            model = parse_model(json.dumps(document))
        except ValueError:
            rejected_count += 1
        else:
            assert np.isfinite(predict_matrix(model, np.full((1, 5), np.nan))).all()
    assert rejected_count > 200
