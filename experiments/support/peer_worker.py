"""The subprocess of peers.py. It evaluates one method on one table, and prints a `PeerResult` as JSON.

Its arguments are the method's name, its options as JSON, an .npz file with the arrays x, y and test_masks,
and the Unix time at which the process was started.
"""

import json
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from support.metrics import compute_rmse
from support.peer_methods import METHODS, FittedMethod
from support.processes import read_peak_megabytes


class PeerResult(NamedTuple):
    """One method on one table.

    Attributes:
        error: the mean test RMSE, or percentage misclassified.
        n_rules: the mean rule count, or NaN for a method without rules.
        warm_seconds: the median time of a fit after the first.
        cold_seconds: the time from the start of the process to the end of its first fit.
        peak_megabytes: the process's peak resident memory.
    """

    error: float
    n_rules: float
    warm_seconds: float
    cold_seconds: float
    peak_megabytes: float


def evaluate_method(method: str, options: dict, table_path: str, process_start_time: float) -> PeerResult:
    with np.load(table_path) as arrays:
        x, y, test_masks = (arrays[name] for name in ("x", "y", "test_masks"))
    is_classification = y.dtype.kind == "i"

    def fit_split(test_mask: np.ndarray) -> FittedMethod:
        return METHODS[method](x[~test_mask], y[~test_mask], is_classification, **options)

    def compute_test_error(fitted: FittedMethod, test_mask: np.ndarray) -> float:
        predictions = fitted.predict(x[test_mask])
        if is_classification:
            return float(100 * np.mean(predictions != y[test_mask]))
        return compute_rmse(predictions, y[test_mask])

    fitted = fit_split(test_masks[0])
    cold_seconds = time.time() - process_start_time
    fitted.predict(x[test_masks[0]])

    errors = []
    rule_counts = []
    durations = []
    for test_mask in test_masks:
        start = time.time()
        fitted = fit_split(test_mask)
        durations.append(time.time() - start)
        errors.append(compute_test_error(fitted, test_mask))
        rule_counts.append(fitted.n_rules)
    return PeerResult(
        error=float(np.mean(errors)),
        n_rules=float(np.mean(rule_counts)),
        warm_seconds=float(np.median(durations)),
        cold_seconds=cold_seconds,
        peak_megabytes=read_peak_megabytes(),
    )


def main(argv: Sequence[str] | None = None) -> None:
    method, options, table_path, process_start_time = sys.argv[1:] if argv is None else argv
    print(json.dumps(evaluate_method(method, json.loads(options), table_path, float(process_start_time))))


if __name__ == "__main__":
    main()
