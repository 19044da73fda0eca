"""Accuracy, rules, time and memory beside highfis, neuro-fuzzy-toolbox, gradient boosting and ridge.

Each method runs on each table in a separate process. The fuzzy peers are skipped unless they are installed:
pip install highfis==0.36.0 neuro-fuzzy-toolbox==0.3.0
"""

import argparse
import importlib.util
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.model_selection import StratifiedKFold, train_test_split
from support import options
from support.markdown_table import format_table
from support.peer_worker import PeerResult
from support.problems import REGRESSION_TABLES, read_regression_table
from support.processes import make_python_path

import fuzzy_jax as fz

FUZZY_PEERS = ("highfis", "neuro_fuzzy_toolbox")
EFFORTS = (0.05, 0.1, 0.2, 0.35, 0.5, 1, 2)
PRINTED_SETTINGS = ("n_rules", "max_clauses", "width")


def save_table(name: str, data_directory: Path, path: Path) -> None:
    """Write the table, with a mask of the test rows for each split, as `support.peer_worker` reads it."""
    if name in fz.datasets.TABLES:
        x, y, *_ = fz.datasets.load(name)
        splitters = [StratifiedKFold(5, shuffle=True, random_state=seed) for seed in range(5)]
        test_indices = [indices for splitter in splitters for _, indices in splitter.split(x, y)]
    elif name == "friedman":
        x, y = make_friedman1(110_000, noise=1, random_state=0)
        test_indices = [np.arange(100_000, 110_000)]
    else:
        x, y = read_regression_table(data_directory, name)
        test_indices = [
            train_test_split(np.arange(len(y)), test_size=0.2, random_state=seed)[1] for seed in range(3)
        ]
    test_masks = np.array([np.isin(np.arange(len(y)), indices) for indices in test_indices])
    np.savez(path, x=np.ascontiguousarray(x), y=y, test_masks=test_masks)


def generate_methods(table_name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each method to run on the table, with its settings."""
    fixed_size = {}
    if table_name not in fz.datasets.TABLES:
        fixed_size = {"n_rules": 16 if table_name == "friedman" else 8}
        yield "fuzzy_jax", fixed_size
    yield "fuzzy_jax", {}
    if table_name == "wine":
        yield "fuzzy_jax", {"max_clauses": 4}
    if importlib.util.find_spec("highfis"):
        minibatch_settings = {"epochs": 20, "batch_size": "auto"} if table_name == "friedman" else {}
        yield "highfis", fixed_size | minibatch_settings
    if table_name in REGRESSION_TABLES and importlib.util.find_spec("neuro_fuzzy_toolbox"):
        for width in 1, 2:
            yield "neuro_fuzzy_toolbox", fixed_size | {"width": width}
    yield "gradient_boosting", {}
    yield "ridge", {}


def measure_method(method: str, settings: dict[str, Any], table_path: Path) -> PeerResult:
    # -P keeps the working directory off the worker's import path.
    command = [sys.executable, "-P", "-m", "support.peer_worker", method, json.dumps(settings), table_path]
    environment = os.environ | {"PYTHONPATH": make_python_path()}
    process = subprocess.run(
        [*command, str(time.time())], env=environment, capture_output=True, text=True, check=False
    )
    if process.returncode:
        sys.exit(f"{method} failed:\n{process.stderr}")
    return PeerResult(*json.loads(process.stdout.splitlines()[-1]))


def describe_matching_effort(peer_label: str, peer: PeerResult, table_path: Path) -> str:
    """Find the lowest effort at which fuzzy_jax reaches the peer's error with as many rules."""
    for effort in EFFORTS:
        result = measure_method("fuzzy_jax", {"n_rules": round(peer.n_rules), "effort": effort}, table_path)
        if result.error <= peer.error:
            return (
                f"effort={effort} reaches the error of {peer_label} ({result.error:.3f}) "
                f"in {result.warm_seconds:.2f} s, {peer.warm_seconds / result.warm_seconds:.0f}x sooner."
            )
    return f"No effort up to {EFFORTS[-1]} reaches the error of {peer_label}."


def format_method_label(method: str, settings: dict[str, Any]) -> str:
    printed = ", ".join(f"{name}={value}" for name, value in settings.items() if name in PRINTED_SETTINGS)
    return f"{method} {printed}".strip()


def print_comparison(table_name: str, table_path: Path) -> None:
    rows = [[table_name, "test error", "rules", "warm s", "cold s", "peak MB"]]
    fuzzy_peer_results = {}
    for method, settings in generate_methods(table_name):
        result = measure_method(method, settings, table_path)
        label = format_method_label(method, settings)
        rows.append(
            [
                label,
                f"{result.error:.3f}",
                "" if math.isnan(result.n_rules) else f"{result.n_rules:.1f}",
                f"{result.warm_seconds:.2f}",
                f"{result.cold_seconds:.1f}",
                f"{result.peak_megabytes:.0f}",
            ]
        )
        if method in FUZZY_PEERS and table_name in REGRESSION_TABLES:
            fuzzy_peer_results[label] = result
    print(f"\n{format_table(rows)}", flush=True)
    if fuzzy_peer_results:
        best_label = min(fuzzy_peer_results, key=lambda label: fuzzy_peer_results[label].error)
        print(
            f"\n{describe_matching_effort(best_label, fuzzy_peer_results[best_label], table_path)}",
            flush=True,
        )


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help=f"with {', '.join(REGRESSION_TABLES)} as CSV"
    )
    options.add_subset_option(parser, "--problems", [*REGRESSION_TABLES, *fz.datasets.TABLES, "friedman"])
    arguments = parser.parse_args(argv)
    print(
        "Errors are RMSE, or percent misclassified. Cold is a first fit in a new process, with its imports."
    )
    for name in arguments.problems:
        has_file = arguments.data and (arguments.data / f"{name}.csv").is_file()
        if name in REGRESSION_TABLES and not has_file:
            print(f"\nLeft out {name}: --data must be a directory with {name}.csv, with the target last.")
            continue
        with tempfile.TemporaryDirectory() as directory:
            table_path = Path(directory) / "table.npz"
            save_table(name, arguments.data, table_path)
            print_comparison(name, table_path)


if __name__ == "__main__":
    main()
