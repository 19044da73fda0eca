"""Hand-written systems beside pyfuzzylite and scikit-fuzzy, on the same .fll file and rows."""

import argparse
import itertools
import json
import subprocess
import tempfile
import timeit
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from support import options
from support.markdown_table import format_table
from support.processes import EXPERIMENTS_DIRECTORY

import fuzzy_jax as fz
from fuzzy_jax.linguistic import System, define, variable

WORKER_SCRIPT = EXPERIMENTS_DIRECTORY / "support" / "linguistic_peer_worker.py"
HEADER = ["system", "cold ms", "warm ms", "pyfuzzylite", "scikit-fuzzy", "speed-up", "largest difference"]
TIPPER_RULES = """
if service is poor or food is rancid then tip is cheap
if service is good then tip is average
if service is excellent or food is delicious then tip is generous
"""


class Workload(NamedTuple):
    system: System
    input_range: tuple[float, float]  # The same for every input.


def make_tipper_workload(tip_terms: dict[str, Any]) -> Workload:
    input_range = (0, 10)
    service_terms = {
        "poor": ("gaussmf", 1.5, 0),
        "good": ("gaussmf", 1.5, 5),
        "excellent": ("gaussmf", 1.5, 10),
    }
    food_terms = {"rancid": ("trapmf", -2, 0, 1, 3), "delicious": ("trapmf", 7, 9, 10, 12)}
    inputs = [variable("service", input_range, service_terms), variable("food", input_range, food_terms)]
    return Workload(define(inputs, variable("tip", (0, 30), tip_terms), TIPPER_RULES), input_range)


def make_grid_workload(n_inputs: int, term_count: int, is_sugeno: bool) -> Workload:
    """A rule for every combination of terms: triangles for Mamdani, bells and linear outputs for Sugeno."""
    rng = np.random.default_rng(0)
    input_range = (0, 1)
    term_names = [f"t{index}" for index in range(term_count)]
    combinations = list(itertools.product(term_names, repeat=n_inputs))
    bell_terms = {
        name: ("gbellmf", 0.5 / (term_count - 1), rng.uniform(1.5, 2.5), index / (term_count - 1))
        for index, name in enumerate(term_names)
    }
    linear_terms = {
        f"r{index}": ("linear", *rng.normal(size=n_inputs + 1)) for index in range(len(combinations))
    }
    rules = []
    for combination, linear_term in zip(combinations, linear_terms, strict=True):
        condition = " and ".join(f"x{index} is {name}" for index, name in enumerate(combination))
        conclusion = linear_term if is_sugeno else rng.choice(term_names)
        rules.append(f"if {condition} then y is {conclusion}")
    input_terms = bell_terms if is_sugeno else term_names
    inputs = [variable(f"x{index}", input_range, input_terms) for index in range(n_inputs)]
    output = variable("y", (0, 1), linear_terms if is_sugeno else term_names)
    return Workload(define(inputs, output, rules), input_range)


def make_workloads() -> dict[str, Workload]:
    triangles = {
        "cheap": ("trimf", 0, 5, 10),
        "average": ("trimf", 10, 15, 20),
        "generous": ("trimf", 20, 25, 30),
    }
    return {
        "Mamdani, 3 rules": make_tipper_workload(triangles),
        "Mamdani, 49 rules": make_grid_workload(2, 7, is_sugeno=False),
        "Sugeno, 3 rules": make_tipper_workload({"cheap": 5, "average": 15, "generous": 25}),
        "Sugeno, 49 rules": make_grid_workload(2, 7, is_sugeno=True),
        "Sugeno, 256 rules": make_grid_workload(4, 4, is_sugeno=True),
    }


def save_without_comments(system: System, path: Path) -> None:
    """Without the comments that `fz.save` writes, `fz.load` samples the output exactly as fuzzylite does."""
    fz.save(system, path)
    lines = path.read_text().splitlines()
    path.write_text("\n".join(line for line in lines if not line.startswith("#")))


def format_milliseconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{1000 * seconds:,.1f}"


def compare_with_peers(workload: Workload, row_count: int, peer_python: str, directory: Path) -> list[str]:
    """The cells under HEADER, after the first. The speed-up and the difference are from the fastest peer."""
    system_path = directory / "system.fll"
    input_path = directory / "x.npy"
    low, high = workload.input_range
    x = np.random.default_rng(1).uniform(low, high, (row_count, len(workload.system.features)))
    np.save(input_path, x)
    save_without_comments(workload.system, system_path)
    system = fz.load(system_path)

    cold_seconds, *warm_durations = timeit.repeat(lambda: system.predict(x), number=1, repeat=16)
    warm_seconds = float(np.median(warm_durations))
    command = [peer_python, WORKER_SCRIPT, system_path, input_path, directory]
    peer_seconds = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    fastest_peer = min(peer_seconds, key=peer_seconds.get)
    peer_outputs = np.load(directory / f"{fastest_peer}.npy")
    max_difference = abs(system.predict(x[: len(peer_outputs)]) - peer_outputs).max()
    return [
        format_milliseconds(cold_seconds),
        format_milliseconds(warm_seconds),
        format_milliseconds(peer_seconds["pyfuzzylite"]),
        format_milliseconds(peer_seconds.get("scikit-fuzzy")),
        f"{peer_seconds[fastest_peer] / warm_seconds:.0f}x",
        f"{max_difference:.0e}",
    ]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "python", help="an interpreter after: pip install pyfuzzylite scikit-fuzzy scipy networkx"
    )
    parser.add_argument("--rows", type=options.parse_positive_integer, default=100_000)
    arguments = parser.parse_args(argv)
    rows = [HEADER]
    with tempfile.TemporaryDirectory() as directory:
        for name, workload in make_workloads().items():
            rows.append(
                [name, *compare_with_peers(workload, arguments.rows, arguments.python, Path(directory))]
            )
    print(format_table(rows))


if __name__ == "__main__":
    main()
