"""Fault diagnosis by chaining; verified rules extracted from a network; and feature acquisition on Wine."""

import argparse
import itertools
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from support import options
from support.figures import create_figure
from support.markdown_table import format_table

import fuzzy_jax as fz
from fuzzy_jax import expert

PUMP_RULES = """
if not hums then no power
if hums and not turns then seized
if turns and not flow then normally air lock unless valve shut
if seized and hot then replace bearing
if air lock then prime pump
"""
PUMP_SYMPTOMS_BY_CAUSE = {
    "worn bearing": ["noise", "heat"],
    "cavitation": ["noise", "low flow"],
    "clogged filter": ["low flow"],
}
ALARM_INPUTS = ["smoke", "testing", "armed", "door", "key", "night", "rain", "cat"]
CONFIDENCE_LEVELS = (0.7, 0.9, 0.97, 0.99, 1.0)
FOLD_COUNT = 5
WINE_INPUT_COUNT = 13


class AcquisitionCurve(NamedTuple):
    """Means over the test rows: for each of CONFIDENCE_LEVELS, and with all inputs known."""

    question_counts: Float[np.ndarray, " levels"]
    accuracies: Float[np.ndarray, " levels"]
    full_accuracy: float


def run_diagnosis(arguments: argparse.Namespace) -> None:
    rule_base = expert.parse_rules(PUMP_RULES)
    facts = {"hums": True, "turns": False}
    print("To conclude 'replace bearing', still needed:", rule_base.prove("replace bearing", facts).needed)
    print(rule_base.infer(facts | {"hot": True}).proof("replace bearing"))
    print(rule_base.infer({"turns": True, "flow": False}))
    print("Noise and low flow could be:", expert.abduce(PUMP_SYMPTOMS_BY_CAUSE, ["noise", "low flow"]).covers)


def compute_alarm(x: dict[str, np.ndarray]) -> np.ndarray:
    return (x["smoke"] & ~x["testing"]) | (x["armed"] & (x["door"] != x["key"]))


def run_extraction(arguments: argparse.Namespace) -> None:
    columns = np.random.default_rng(arguments.seed).random((len(ALARM_INPUTS), 200)) < 0.5
    x = dict(zip(ALARM_INPUTS, columns, strict=True))
    network = expert.fit_boolean(x, compute_alarm(x), seed=arguments.seed)
    rules = expert.simplify(expert.network_rules(network))
    print(network, rules, expert.verify(rules, network), expert.verify(rules, compute_alarm), sep="\n")


def measure_acquisition_curve(fit: Callable[..., Any], shuffle_count: int, seed: int) -> AcquisitionCurve:
    """Cross-validate an `Interview` of the classifier that `fit` returns."""
    X, labels = fz.datasets.load("wine").frames()
    question_counts = []
    is_correct = []
    is_correct_with_all_inputs = []
    for shuffle_index, fold in itertools.product(range(shuffle_count), range(FOLD_COUNT)):
        is_test = np.random.default_rng(seed + shuffle_index).permutation(len(X)) % FOLD_COUNT == fold
        model = fit(X[~is_test], labels[~is_test])
        is_correct_with_all_inputs.extend(model.predict(X[is_test]) == labels[is_test])
        interviews = [expert.Interview(model, X[~is_test], level) for level in CONFIDENCE_LEVELS]
        for row, label in zip(X[is_test].to_dict("records"), labels[is_test], strict=True):
            results = [interview.run(row.get) for interview in interviews]
            question_counts.append([len(result.known) for result in results])
            is_correct.append([result.label == label for result in results])
    return AcquisitionCurve(
        np.mean(question_counts, axis=0),
        np.mean(is_correct, axis=0),
        float(np.mean(is_correct_with_all_inputs)),
    )


def save_figure(curves: dict[str, AcquisitionCurve], path: Path) -> None:
    figure = create_figure(5.5, 3.4)
    ax = figure.subplots()
    for name, curve in curves.items():
        percentages = 100 * np.append(curve.accuracies, curve.full_accuracy)
        ax.plot([*curve.question_counts, WINE_INPUT_COUNT], percentages, "o-", label=name)
    ax.set(xlabel="questions asked, on average", ylabel="accuracy, %", title="Wine")
    ax.legend()
    figure.savefig(path, dpi=100)


def run_acquisition(arguments: argparse.Namespace) -> None:
    fits = {"fuzzy MLP": expert.fit_fuzzy_mlp, "rule base": partial(fz.fit_classifier, progress=False)}
    curves = {
        name: measure_acquisition_curve(fit, arguments.trials, arguments.seed) for name, fit in fits.items()
    }
    level_headers = [f"confidence={level}" for level in CONFIDENCE_LEVELS]
    rows = [["classifier", f"all {WINE_INPUT_COUNT} inputs", *level_headers]]
    for name, curve in curves.items():
        cells = [
            f"{accuracy:.1%} with {question_count:.1f}"
            for accuracy, question_count in zip(curve.accuracies, curve.question_counts, strict=True)
        ]
        rows.append([name, f"{curve.full_accuracy:.1%}", *cells])
    print(format_table(rows))
    if arguments.figure:
        save_figure(curves, arguments.figure)


PARTS = {"diagnosis": run_diagnosis, "extraction": run_extraction, "asking": run_acquisition}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    options.add_subset_option(parser, "--parts", PARTS)
    parser.add_argument(
        "--trials", type=options.parse_positive_integer, default=3, help="shuffles of five folds"
    )
    options.add_seed_option(parser)
    options.add_figure_option(parser, "the curves of accuracy against questions")
    arguments = parser.parse_args(argv)
    for name in arguments.parts:
        print(f"\n{name}:\n", flush=True)
        PARTS[name](arguments)


if __name__ == "__main__":
    main()
