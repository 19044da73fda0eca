"""Subprocesses, and the memory that a process uses."""

import math
import os
from pathlib import Path

EXPERIMENTS_DIRECTORY = Path(__file__).resolve().parent.parent


def make_python_path(*directories: Path) -> str:
    """A PYTHONPATH that searches `directories`, then the parent of `support`, then the inherited entries."""
    entries = [*map(str, directories), str(EXPERIMENTS_DIRECTORY), os.environ.get("PYTHONPATH")]
    return os.pathsep.join(filter(None, entries))


def read_peak_megabytes() -> float:
    """This process's peak resident memory on Linux, else NaN. `getrusage` would report the parent's peak."""
    status_file = Path("/proc/self/status")
    if not status_file.exists():
        return math.nan
    kilobytes = status_file.read_text().split("VmHWM:")[1].split()[0]
    return float(kilobytes) / 1024
