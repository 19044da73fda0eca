"""The subprocess of `runner.CaseRunner`. It runs one task, and prints the result as JSON.

Its arguments are the name of a task in TASKS, and that task's keyword arguments as JSON.
"""

import json
import sys
from collections.abc import Sequence

import pandas  # noqa: F401 (as with JAX, no cold time counts its import)

import fuzzy_jax as fz
from support.features import CASES, models
from support.features.command_cases import make_python_call
from support.features.measurement import Measurement, measure_case


def measure_indexed_case(case_index: int, size: int, includes_peer: bool) -> Measurement:
    return measure_case(CASES[case_index], size, includes_peer)


def locate_command_package() -> str:
    """The `fuzzy_jax.__file__` of a process that a command case starts."""
    process = make_python_call("-c", "import fuzzy_jax; print(fuzzy_jax.__file__)")()
    return process.stdout.decode().strip()


TASKS = {
    "measure_case": measure_indexed_case,
    "save_model": models.fit_and_save_model,
    "locate_command_package": locate_command_package,
}


def main(argv: Sequence[str] | None = None) -> None:
    task_name, task_arguments = sys.argv[1:] if argv is None else argv
    result = TASKS[task_name](**json.loads(task_arguments))
    print(json.dumps({"package_file": fz.__file__, "result": result}))


if __name__ == "__main__":
    main()
