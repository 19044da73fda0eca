"""Data, models and assertions that several test modules share."""

import os
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import jax
import jax.numpy as jnp
import jaxtyping
import numpy as np
import pandas

import fuzzy_jax as fz

ROOT = Path(__file__).parent.parent
SPECIAL_NAMES = ["a b", "a_b", "Größe */ $x$", '="q"\n<b>??/', "/* \\"]
MODEL_KINDS = ["linear", "constant", "rotated", "classes", "binary"]


def make_random_rules(rng, n_rules=4, n_inputs=2, n_outputs=1, order=0):
    consequent_shape = (n_rules, n_outputs) if order == 0 else (n_rules, 1 + n_inputs, n_outputs)
    widths = rng.uniform(0.2, 0.5, (n_rules, n_inputs)) * (n_inputs / 2) ** 0.5
    centers = rng.random((n_rules, n_inputs))
    return fz.Rules(*map(jnp.asarray, (centers, widths, rng.random(consequent_shape))))


def make_random_data(rng, n_rows=40, n_inputs=2):
    x = rng.random((n_rows, n_inputs))
    return x, np.sin(3 * x[:, 0]) * x[:, -1]


@cache
def make_mixed_table():
    """(X, two targets, labels), with special characters, Unix seconds, tiny numbers, categories and NaN."""
    rng = np.random.default_rng(0)
    uniform = rng.random((3, 400))
    fuel = rng.integers(3, size=400)
    is_on = rng.integers(2, size=400)
    columns = [
        1.8e9 + 100 * uniform[0],
        1e-6 * uniform[1],
        uniform[2],
        np.array(["<i>", "gas", "é */"])[fuel],
        np.array(["no", "yes"])[is_on],
    ]
    X = pandas.DataFrame(dict(zip(SPECIAL_NAMES, columns, strict=True))).mask(rng.random((400, 5)) < 0.03)
    signal = (
        np.sin(5 * uniform[0]) * (1 + fuel) + uniform[1] * is_on + uniform[2] + 0.05 * rng.normal(size=400)
    )
    y = pandas.DataFrame({"$cost$ */": 500 * signal + 400, "wear": uniform[0] * uniform[1]})
    labels = np.array(["=low", "mid <b>", "$hi$"])[np.digitize(signal, [0, 1.5])]
    return X, y, pandas.Series(labels, name="grade")


@cache
def fit_mixed_model(kind):
    """A model of the mixed table, for each of MODEL_KINDS."""
    X, y, labels = make_mixed_table()
    options = {"n_rules": 4, "effort": 0.3, "progress": False}
    if kind == "rotated":
        return fz.fit_regressor(X, y.iloc[:, 0], rotated=True, **options)
    if kind in ("classes", "binary"):
        return fz.fit_classifier(X, labels if kind == "classes" else labels == "=low", **options)
    if kind == "linear":
        return fz.fit_regressor(X, y, **options)
    return fz.fit_regressor(X, y["wear"], order=0, **options)


def make_edge_case_rows():
    """The mixed table, then rows with distant values, an unseen category, or only missing cells."""
    X = make_mixed_table()[0]
    distant = [X.iloc[:20].assign(**{SPECIAL_NAMES[2]: value}) for value in (50, -1e6, 1e30)]
    unseen = X.iloc[:20].assign(**{SPECIAL_NAMES[3]: "new"})
    return pandas.concat([X, *distant, unseen, X.iloc[:0].reindex([0])])


def predict_matrix(model, X):
    """(rows, outputs) or, for a classifier, (rows, classes)."""
    return model.predict_proba(X) if hasattr(model, "classes") else model.predict(X).reshape(len(X), -1)


def assert_matches_model(actual, model, X):
    expected = predict_matrix(model, X)
    scale = 1 if hasattr(model, "classes") else model.target.scales[None]
    errors = abs(np.reshape(actual, expected.shape) - expected)
    assert (errors <= 1e-4 * np.maximum(scale, abs(expected))).all()


def compute_rmse(actual, expected):
    return np.sqrt(np.mean((np.asarray(actual) - np.asarray(expected)) ** 2))


def to_paper_arrays(rules):
    """(c, b, w) in float64, as `paper.py` takes them."""
    centers, widths, consequents = (np.asarray(leaf, float) for leaf in rules)
    return centers, widths, consequents[:, 0]


def assert_close(actual, expected, tolerance=1e-5):
    for actual_leaf, expected_leaf in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(actual_leaf, expected_leaf, rtol=tolerance, atol=tolerance)


def get_lane(tree, index):
    return jax.tree.map(lambda leaf: leaf[index], tree)


@contextmanager
def disable_type_checks():
    """For loops over hundreds of files or rows: the run-time checks make small calls ten times slower."""
    was_disabled = jaxtyping.config.jaxtyping_disable
    jaxtyping.config.update("jaxtyping_disable", True)
    try:
        yield
    finally:
        jaxtyping.config.update("jaxtyping_disable", was_disabled)


def start_python(*arguments, **environment):
    environment = os.environ | {"PYTHONPATH": str(ROOT), **environment}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def wait_for_output(process, code=0):
    """The standard output or, if the expected exit `code` is not 0, the standard error."""
    try:
        stdout, stderr = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == code, stderr
    return stdout if code == 0 else stderr


def run_python(*arguments, code=0, **environment):
    """`wait_for_output` of a new interpreter."""
    return wait_for_output(start_python(*arguments, **environment), code)
