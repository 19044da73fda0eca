"""The subprocess of linguistic_speed.py. It times pyfuzzylite and scikit-fuzzy, and prints seconds as JSON.

They need NumPy 1, so this file runs in another environment and imports nothing from the project.
Its arguments are an .fll file, an .npy file of inputs, and a directory for each library's outputs.
"""

import json
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import and_, or_
from pathlib import Path
from typing import Any

import fuzzylite
import numpy as np
from skfuzzy import control

# scikit-fuzzy's time is linear in the rows, and 100,000 would take minutes. So its time is extrapolated.
MAX_SKFUZZY_ROWS = 2000
MAX_CALL_COUNT = 7
MAX_TOTAL_SECONDS = 3


def predict_with_pyfuzzylite(engine: fuzzylite.Engine, x: np.ndarray) -> np.ndarray:
    engine.input_values = x
    engine.process()
    return engine.output_values[:, 0]


def convert_to_skfuzzy(engine: fuzzylite.Engine) -> control.ControlSystem:
    """For rules that each use only AND or only OR, with min and max."""
    variables: dict[str, Any] = {}
    for source in engine.variables:
        variable_class = control.Consequent if source in engine.output_variables else control.Antecedent
        variable = variable_class(np.linspace(source.minimum, source.maximum, 101), source.name)
        for term in source.terms:
            variable[term.name] = term.membership(variable.universe)
        variables[source.name] = variable
    rules = []
    for rule in engine.rule_blocks[0].rules:
        # Each clause is four tokens: a keyword, the variable, "is" and the term.
        tokens = rule.text.split()
        *clauses, conclusion = (
            variables[name][term] for name, term in zip(tokens[1::4], tokens[3::4], strict=True)
        )
        rules.append(control.Rule(reduce(or_ if "or" in tokens else and_, clauses), conclusion))
    return control.ControlSystem(rules)


def predict_with_skfuzzy(system: control.ControlSystem, input_names: list[str], x: np.ndarray) -> np.ndarray:
    simulation = control.ControlSystemSimulation(system, cache=False)
    simulation.inputs(dict(zip(input_names, x.T, strict=True)))
    simulation.compute()
    return next(iter(simulation.output.values()))


def time_predictor(predict: Callable[[np.ndarray], np.ndarray], x: np.ndarray, output_path: Path) -> float:
    """Save `predict(x)`, and return the median seconds of a call."""
    durations = []
    outputs = np.empty(0)
    while len(durations) < MAX_CALL_COUNT and sum(durations) < MAX_TOTAL_SECONDS:
        start = time.perf_counter()
        outputs = predict(x)
        durations.append(time.perf_counter() - start)
    np.save(output_path, outputs)
    return float(np.median(durations))


def main(argv: Sequence[str] | None = None) -> None:
    system_path, input_path, output_directory = map(Path, sys.argv[1:] if argv is None else argv)
    engine = fuzzylite.FllImporter().from_file(system_path)
    x = np.load(input_path)
    predict = partial(predict_with_pyfuzzylite, engine)
    seconds = {"pyfuzzylite": time_predictor(predict, x, output_directory / "pyfuzzylite.npy")}
    # scikit-fuzzy has no Sugeno systems.
    if isinstance(engine.output_variables[0].defuzzifier, fuzzylite.Centroid):
        input_names = [variable.name for variable in engine.input_variables]
        predict = partial(predict_with_skfuzzy, convert_to_skfuzzy(engine), input_names)
        x_subset = x[:MAX_SKFUZZY_ROWS]
        subset_seconds = time_predictor(predict, x_subset, output_directory / "scikit-fuzzy.npy")
        seconds["scikit-fuzzy"] = subset_seconds * len(x) / len(x_subset)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
