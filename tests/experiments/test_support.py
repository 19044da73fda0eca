"""The option parsers, the cross-validation and the benchmark reports."""

import importlib

import function_approximation
import jax
import jax.numpy as jnp
import numpy as np
import pandas
import pytest
import speed
from helpers import ROOT
from support import problems
from support.features import CASES, checkout_comparison
from support.features.measurement import Measurement
from support.features.runner import CaseRunner

SCRIPT_NAMES = sorted(path.stem for path in (ROOT / "experiments").glob("*.py"))


def run_until_exit(main, argv):
    """The exit code."""
    with pytest.raises(SystemExit) as exit_info:
        main(argv=argv)
    return exit_info.value.code


@pytest.mark.parametrize("script_name", SCRIPT_NAMES)
def test_script_imports_and_prints_help(script_name, capsys):
    assert run_until_exit(importlib.import_module(script_name).main, ["--help"]) == 0
    assert capsys.readouterr().out.startswith("usage:")


@pytest.mark.parametrize(
    ("script", "argv", "message"),
    [
        (function_approximation, ["--algorithms", "e"], "takes some of a b c d"),
        (function_approximation, ["--trials", "0"], "at least 1"),
        (function_approximation, ["--csv", "no/such/directory.csv"], "existing directory"),
        (function_approximation, ["--set", "neighbors=0"], "neighbors must be a whole number"),
        (speed, ["--against", str(ROOT)], "--against needs --parts features"),
        (speed, ["--parts", "features", "--against", str(ROOT / "docs")], "does not contain the package"),
        (speed, ["--only", "no such feature"], "matches no feature"),
    ],
)
def test_invalid_options_are_rejected_before_any_work(script, argv, message, capsys):
    assert run_until_exit(script.main, argv) == 2
    assert message in capsys.readouterr().err


def test_folds_are_stratified(key):
    labels = np.repeat([0, 1, 2], [59, 71, 48])
    folds = jax.jit(problems.assign_stratified_folds)(key, labels)
    counts = pandas.crosstab(labels, np.asarray(folds))
    assert counts.shape == (3, 5)
    assert (counts.max(axis=1) - counts.min(axis=1) <= 1).all()


def test_scaling_uses_only_training_rows():
    x = jnp.array([[2.0], [4.0], [10.0]])
    training_mask = jnp.array([True, True, False])
    assert jax.jit(problems.scale_to_unit_range)(x, training_mask)[:, 0].tolist() == [0, 1, 4]


class FakeRunner:
    """Returns the given (cold, warm) seconds in turn, and logs its name at each call."""

    def __init__(self, name, durations, call_log):
        self.name = name
        self.durations = iter(durations)
        self.call_log = call_log

    def measure_case(self, case, size, includes_peer):
        assert not includes_peer
        self.call_log.append(self.name)
        return Measurement(*next(self.durations), 1, 0, 100.0)


def test_checkout_comparison_alternates_order_and_divides_minimum_times():
    call_log = []
    this_runner = FakeRunner("this", [(2.0, 0.6), (3.0, 0.4)], call_log)
    other_runner = FakeRunner("other", [(5.0, 0.1), (4.0, 0.2)], call_log)
    slower = checkout_comparison.compare_case(CASES[0], 7, this_runner, other_runner, range(2))
    assert call_log == ["this", "other", "other", "this"]
    assert slower.cold_ratio == 0.5
    assert slower.warm_ratio == 4

    unchanged = slower._replace(size=9, this=slower.other)
    summary = checkout_comparison.format_summary([slower, unchanged])
    assert "cold 0.707, warm 2.000" in summary
    assert "| 7 rows |" in summary
    assert "| 9 rows |" not in summary


@pytest.mark.integration
def test_runner_rejects_a_package_from_outside_its_checkout(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    runner = CaseRunner(tmp_path, checkout=tmp_path)
    abduction_case = next(case for case in CASES if case.feature == "abduce")
    with pytest.raises(RuntimeError, match="which is not in"):
        runner.measure_case(abduction_case, 4, includes_peer=False)
