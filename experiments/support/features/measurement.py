"""Times one benchmark case in the current process, which should be a new one."""

import os
import resource
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax

from support.features.case import Case
from support.processes import read_peak_megabytes

COLD_SEED = 0
WARM_SEED = 1
# A warm call is repeated until the calls total this long.
MIN_TOTAL_SECONDS = 0.5
# A smaller file in the command line's cache holds no executable.
MIN_EXECUTABLE_BYTES = 1000


class Measurement(NamedTuple):
    cold_seconds: float
    warm_seconds: float
    cold_compilation_count: int
    warm_compilation_count: int
    peak_megabytes: float
    peer_seconds: float | None = None
    error: float | None = None
    peer_error: float | None = None


def combine_repeats(repeats: Sequence[Measurement]) -> Measurement:
    """The first of `repeats`, with the minimum of each time."""
    peer_seconds = [repeat.peer_seconds for repeat in repeats if repeat.peer_seconds is not None]
    return repeats[0]._replace(
        cold_seconds=min(repeat.cold_seconds for repeat in repeats),
        warm_seconds=min(repeat.warm_seconds for repeat in repeats),
        peer_seconds=min(peer_seconds, default=None),
    )


def format_significant(value: float, digit_count: int) -> str:
    """`value` to `digit_count` significant digits, without an exponent."""
    rounded = float(f"{value:.{digit_count}g}")
    return f"{rounded:g}"


def format_duration(seconds: float, digit_count: int = 2) -> str:
    if seconds >= 0.1:
        return f"{format_significant(seconds, digit_count)} s"
    if seconds >= 1e-4:
        return f"{format_significant(seconds * 1e3, digit_count)} ms"
    return f"{format_significant(seconds * 1e6, digit_count)} us"


def time_one_call(call: Callable[[], Any]) -> tuple[float, Any]:
    """The seconds that `call` takes, and its result."""
    start = time.perf_counter()
    result = call()
    jax.block_until_ready(result if isinstance(result, tuple | jax.Array) else None)
    return time.perf_counter() - start, result


def time_repeated_calls(call: Callable[[], Any]) -> tuple[float, Any]:
    """The lower median of the seconds that `call` takes, and its first result."""
    first_seconds, result = time_one_call(call)
    durations = [first_seconds]
    while sum(durations) < MIN_TOTAL_SECONDS:
        durations.append(time_one_call(call)[0])
    return sorted(durations)[(len(durations) - 1) // 2], result


class CompilationCounter:
    """Counts this process's compilations, and the executables that commands write under XDG_CACHE_HOME."""

    def __init__(self) -> None:
        self._event_count = 0
        jax.monitoring.register_event_duration_secs_listener(self._record_event)

    def _record_event(self, event: str, duration_secs: float, **details: Any) -> None:
        if event.endswith("backend_compile_duration"):
            self._event_count += 1

    def get_count(self) -> int:
        cache_paths = Path(os.environ["XDG_CACHE_HOME"]).glob("fuzzy*/**/*")
        file_count = sum(
            path.is_file() and path.stat().st_size > MIN_EXECUTABLE_BYTES for path in cache_paths
        )
        return self._event_count + file_count


def read_case_peak_megabytes(case: Case) -> float:
    if case.interface == "command":
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    return read_peak_megabytes()


def measure_case(case: Case, size: int, includes_peer: bool) -> Measurement:
    counter = CompilationCounter()

    calls = case.make_calls(size, COLD_SEED)
    initial_count = counter.get_count()
    cold_seconds, result = time_one_call(calls.run)
    cold_compilation_count = counter.get_count() - initial_count

    calls = case.make_calls(size, WARM_SEED)
    initial_count = counter.get_count()
    warm_seconds, result = time_repeated_calls(calls.run)
    warm_compilation_count = counter.get_count() - initial_count

    measurement = Measurement(
        cold_seconds,
        warm_seconds,
        cold_compilation_count,
        warm_compilation_count,
        read_case_peak_megabytes(case),
    )
    if not includes_peer or calls.run_peer is None:
        return measurement

    warnings.simplefilter("ignore")  # scikit-learn warns that its MLP has not converged.
    calls.run_peer()  # The peer's imports and Numba's compilation are not timed.
    peer_seconds, peer_result = time_repeated_calls(calls.run_peer)
    measurement = measurement._replace(peer_seconds=peer_seconds)
    if calls.compute_error is None:
        return measurement
    return measurement._replace(
        error=calls.compute_error(result), peer_error=calls.compute_error(peer_result)
    )
