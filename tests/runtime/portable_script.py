"""Runs every feature that has a fast path through JAX's internals. test_portability.py compares the runs."""

import json
import sys
from pathlib import Path

import jax
import numpy as np

import fuzzy_jax as fz

MODEL_DIRECTORY = Path(__file__).parents[1] / "compatibility" / "ea0e57a" / "models"
X = np.random.default_rng(0).random((24, 3))
INITIAL_RULES = fz.Rules(X[:2, :1], np.full((2, 1), 0.3), np.zeros((2, 1)))


def run_trial(key, rate):
    """The least squares call LAPACK, and the descent runs on an executor."""
    x = X[:, :1]
    rules = fz.training.least_squares(INITIAL_RULES, x, x**2)
    return fz.training.descend(key, rules, x, x**2, fz.training.DescentConfig(center_rate=rate, epochs=3)).mse


def run_workloads(directory):
    results = {}
    for name, x in ("regressor", X), ("system", X[:, :2]):
        results[name] = fz.load(MODEL_DIRECTORY / f"{name}.json").predict(x).tolist()
    options = {"trials": 2, "rate": [0.01, 0.1], "chunk_size": 2, "progress": False}
    frame = fz.sweep(run_trial, jax.random.key(0), checkpoint=directory / "checkpoint", **options)
    results["sweep"] = frame["value"].tolist()
    return results


if __name__ == "__main__":
    sys.modules["fuzzy_jax.runtime.internals"] = None  # Importing any of its modules then raises.
    fz.lanes.keep_compilations(Path(sys.argv[1]) / "cache")
    print(json.dumps(run_workloads(Path(sys.argv[1]))))
