"""Runs each measurement of a benchmark case in a new process."""

import compileall
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from support.features import CASES
from support.features.case import Case
from support.features.measurement import Measurement
from support.features.models import get_model_file_name
from support.processes import make_python_path


class CaseRunner:
    """Starts worker processes for one version of fuzzy_jax.

    Attributes:
        working_directory: holds the saved models and the files that the cases write.
        checkout: the directory from which the workers must import fuzzy_jax, or None for the installed one.
    """

    def __init__(self, working_directory: Path, checkout: Path | None) -> None:
        self.working_directory = working_directory
        self.checkout = checkout

    def measure_case(self, case: Case, size: int, includes_peer: bool) -> Measurement:
        """Raises `subprocess.CalledProcessError` if the case fails."""
        if case.saved_model and not (self.working_directory / get_model_file_name(case.saved_model)).exists():
            self._run_task("save_model", name=case.saved_model)
        fields = self._run_task(
            "measure_case", case_index=CASES.index(case), size=size, includes_peer=includes_peer
        )
        return Measurement(*fields)

    def verify_command_package(self) -> None:
        self._verify_package_file(self._run_task("locate_command_package"))

    def _verify_package_file(self, package_file: str) -> None:
        if self.checkout and Path(package_file).resolve().parent != (self.checkout / "fuzzy_jax").resolve():
            raise RuntimeError(f"A subprocess imported {package_file}, which is not in {self.checkout}.")

    def _run_task(self, task_name: str, **task_arguments: Any) -> Any:
        command = [sys.executable, "-m", "support.features.worker", task_name, json.dumps(task_arguments)]
        python_path = make_python_path(self.checkout) if self.checkout else make_python_path()
        # A cold call must compile, so neither JAX's cache nor that of the command line may have entries.
        with tempfile.TemporaryDirectory() as cache_directory:
            environment = os.environ | {"PYTHONPATH": python_path, "XDG_CACHE_HOME": cache_directory}
            environment.pop("JAX_COMPILATION_CACHE_DIR", None)
            process = subprocess.run(
                command, cwd=self.working_directory, env=environment, check=True, stdout=subprocess.PIPE
            )
        response = json.loads(process.stdout.splitlines()[-1])
        self._verify_package_file(response["package_file"])
        return response["result"]


@contextmanager
def open_case_runner(checkout: Path | None = None) -> Iterator[CaseRunner]:
    """A runner with a temporary working directory."""
    with tempfile.TemporaryDirectory() as working_directory:
        runner = CaseRunner(Path(working_directory), checkout)
        if checkout:
            # Otherwise the first case to import a module would also time its compilation to bytecode.
            compileall.compile_dir(checkout / "fuzzy_jax", quiet=2)
            runner.verify_command_package()
        yield runner
