"""Benchmark cases for the command line. Each call is a process, and its time includes the start-up."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import fuzzy_jax as fz
from support.features.case import RULE_COUNTS, Calls, Case
from support.features.models import get_model_file_name, load_model, make_grid_model
from support.workloads import make_borehole_data

_PEER_PREAMBLE = """
import numpy, pandas
from support import numpy_baselines
table = pandas.read_csv("table.csv").to_numpy()
x, y = table[:, :-1], table[:, -1]
"""
_PEER_FIT_SCRIPT = """
numpy_baselines.fit_mlp(x, y)
test_count = len(x) // 5
numpy_baselines.fit_mlp(x[test_count:], y[test_count:])(x[:test_count])
"""
_PEER_PREDICT_SCRIPT = """
predictions = numpy_baselines.predict_sugeno(list(numpy.load("rules.npz").values()), x)
pandas.Series(predictions).to_csv("output.csv", index=False)
"""


def make_python_call(*arguments: str) -> Callable[[], Any]:
    """A call that runs a new interpreter, in this process's environment and working directory."""
    return partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)


def make_command_call(*arguments: str) -> Callable[[], Any]:
    return make_python_call("-m", "fuzzy_jax", *arguments)


def write_table(row_count: int, seed: int) -> None:
    x, y = make_borehole_data(row_count - seed, seed)
    header = ",".join([*(f"x{index}" for index in range(x.shape[1])), "y"])
    np.savetxt("table.csv", np.column_stack([x, y]), "%.6g", ",", header=header, comments="")


def make_fit_calls(row_count: int, seed: int) -> Calls:
    write_table(row_count, seed)
    return Calls(
        make_command_call("fit", "table.csv", "--target", "y"),
        make_python_call("-c", _PEER_PREAMBLE + _PEER_FIT_SCRIPT),
    )


def make_predict_calls(row_count: int, seed: int) -> Calls:
    write_table(row_count, seed)
    np.savez("rules.npz", *load_model("rules").rules)
    return Calls(
        make_command_call("predict", get_model_file_name("rules"), "table.csv", "-o", "output.csv"),
        make_python_call("-c", _PEER_PREAMBLE + _PEER_PREDICT_SCRIPT),
    )


def make_model_file_case(feature: str, *arguments: str) -> Case:
    """A case for a command whose `arguments` name the file model.json."""

    def make_calls(rule_count: int, seed: int) -> Calls:
        fz.save(make_grid_model(rule_count), "model.json")
        return Calls(make_command_call(*arguments))

    return Case(feature, "command", make_calls, sizes=RULE_COUNTS, unit="rules")


TABLE_CASES = [
    Case("fit, and a held-out score", "command", make_fit_calls, "sklearn MLP, as a script"),
    Case(
        "predict, 8 rules",
        "command",
        make_predict_calls,
        "pandas and NumPy, as a script",
        (10, 100_000, 1_000_000),
        saved_model="rules",
    ),
]
MODEL_FILE_CASES = [
    make_model_file_case("show", "show", "model.json"),
    make_model_file_case("convert to .fis", "convert", "model.json", "model.fis"),
]
