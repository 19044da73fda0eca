"""One seeded fit of every model kind and pure learner, written with documented names only."""

from functools import partial

import jax
import numpy as np
import pandas

import fuzzy_jax as fz
from fuzzy_jax.estimators import FuzzyRegressor

WORDS = ["low", "medium", "high"]


def make_table(seed, row_count):
    rng = np.random.default_rng(seed)
    X = pandas.DataFrame(rng.random((row_count, 3)), columns=["a", "b", "c"])
    y = np.sin(2.5 * X["a"]) + X["b"] ** 2 + 0.05 * rng.normal(size=row_count)
    return X, y.rename("y")


def make_record(seed, row_count):
    rng = np.random.default_rng(seed)
    u = rng.uniform(-2, 2, row_count)
    y = np.zeros(row_count)
    for step in range(2, row_count):
        y[step] = 0.9 * y[step - 1] - 0.3 * y[step - 2] + np.tanh(2 * u[step - 1])
    return u, y + 0.03 * rng.normal(size=row_count)


X, Y = make_table(0, 120)
BINARY_LABELS = np.where(Y > 1, "yes", "no")
LABELS = np.array(WORDS)[np.digitize(Y, [0.9, 1.3])]
RECORD = make_record(0, 400)
TEST_X = make_table(1, 24)[0]
TEST_X.iloc[:2, 2] = np.nan
TEST_RECORD = make_record(1, 30)
FACTS = dict(zip("abcd", np.random.default_rng(0).random((4, 100)) < 0.5, strict=True))


def fit_mixed_table():
    table = X.assign(c=np.array(["gas", "oil", "coal"])[(3 * X["c"]).astype(int)])
    table.iloc[::17, 1] = np.nan
    targets = pandas.DataFrame({"y": Y + (table["c"] == "gas"), "z": X["a"] + 0.1 * Y})
    return fz.fit_regressor(table, targets, n_rules=2, effort=0.3)


def define_system():
    inputs = [fz.linguistic.variable(name, (0, 1), WORDS) for name in "ab"]
    rules = [f"if {name} is {word} then y is {word}" for name in "ab" for word in WORDS]
    return fz.linguistic.define(inputs, fz.linguistic.variable("y", (0, 2), WORDS), rules)


def fit_paper_estimator():
    algorithm = fz.vq.ALGORITHMS["d"].replace(attempts=1, epochs=300, gas_steps=500)
    return FuzzyRegressor(4, algorithm=algorithm).fit(X, Y).model_


identify = partial(fz.dynamics.identify, *RECORD, input_lags=1, output_lags=2, progress=False)
MODEL_FITS = {
    "regressor": partial(fz.fit_regressor, X, Y, effort=0.3, max_rules=4),
    "mixed_regressor": fit_mixed_table,
    "rotated_regressor": partial(fz.fit_regressor, X, Y, n_rules=2, rotated=True, effort=0.3),
    "binary_classifier": partial(fz.fit_classifier, X, BINARY_LABELS, effort=0.3, max_rules=4),
    "classifier": partial(fz.fit_classifier, X, LABELS, n_rules=3, effort=0.3),
    "paper_estimator": fit_paper_estimator,
    "system": define_system,
    "tuned_system": lambda: fz.linguistic.tune(define_system(), X, Y, effort=0.3),
    "interval_network": partial(fz.networks.fit_interval, X, Y, effort=0.1),
    "interval_rules": partial(fz.networks.fit_interval, X, Y, model="rules", n_rules=2, effort=0.3),
    "possibility": partial(fz.networks.fit_possibility, X, BINARY_LABELS, effort=0.5),
    "fuzzy_network": partial(fz.networks.fit_fuzzy, X, Y),
    "tree": partial(fz.dynamics.fit_tree, X, Y, 3),
    "wavelets": partial(fz.dynamics.fit_wavelets, X, Y, 4),
    "fuzzy_mlp": partial(fz.expert.fit_fuzzy_mlp, X, LABELS),
    "boolean_network": partial(fz.expert.fit_boolean, FACTS, FACTS["a"] & (FACTS["b"] != FACTS["c"])),
    "identified_rules": partial(identify, n_rules=4),
    "identified_linear": partial(identify, model="linear"),
    "rule_base": partial(fz.expert.parse_rules, "if a and not b then e\nif e or c then f with 0.9"),
}


def compute_predictions(name, model):
    """Every numeric result that the model of scenario `name` gives on the test inputs, as one vector."""
    if name.startswith("identified"):
        u, y = TEST_RECORD
        results = [model.simulate(u, y[:2]), model.predict(u, y)]
    elif name == "rule_base":
        results = [model.infer_many({fact: FACTS[fact] for fact in "abc"}).degrees]
    elif name == "boolean_network":
        results = [model.predict(FACTS)]
    else:
        table = TEST_X.assign(c=["gas", "oil", "wood"] * 8) if name == "mixed_regressor" else TEST_X
        results = [model.predict_proba(table) if hasattr(model, "classes") else model.predict(table)]
        for method in "predict_interval", "possibility", "necessity", "coverage":
            if hasattr(model, method):
                results.append(getattr(model, method)(table))
    return np.concatenate([np.ravel(np.asarray(result, float)) for result in results])


def run_paper_learner(algorithm):
    x = fz.datasets.random_points(jax.random.key(0))
    config = fz.vq.ALGORITHMS[algorithm].replace(capacity=3, attempts=2, epochs=20, gas_steps=500)
    return fz.vq.learn(jax.random.key(1), x, fz.datasets.f26(x), config).predict(x[:24])


def run_baseline(name):
    x = fz.datasets.random_points(jax.random.key(0))
    config = fz.baselines.Config(capacity=3, epochs=20)
    return getattr(fz.baselines, name)(jax.random.key(1), x, fz.datasets.f26(x), config).predict(x[:24])


LEARNER_RUNS = {
    "learn_c": partial(run_paper_learner, "c"),
    "learn_d_prime": partial(run_paper_learner, "d'"),
    "generation": partial(run_baseline, "generation"),
    "sirms": partial(run_baseline, "sirms"),
}


def run_checkpointed_sweep(directory, **options):
    def run_trial(key, rate):
        x = fz.datasets.random_points(jax.random.key(0), 30)
        config = fz.vq.ALGORITHMS["a"].replace(capacity=2, epochs=5, consequent_rate=rate)
        return fz.vq.learn(key, x, fz.datasets.f25(x), config)

    options = {"trials": 3, "rate": [0.05, 0.1], "chunk_size": 2, "progress": False} | options
    return fz.sweep(run_trial, jax.random.key(0), checkpoint=directory, **options)
