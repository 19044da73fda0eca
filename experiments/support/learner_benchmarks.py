"""Benchmarks of the paper's learner beside Numba loops. Each returns its report as Markdown."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas
from jaxtyping import Float

import fuzzy_jax as fz
from fuzzy_jax.runtime.threads import get_core_count
from support import numba_baselines
from support.markdown_table import format_table
from support.processes import EXPERIMENTS_DIRECTORY, read_peak_megabytes

# (rules, inputs)
SHAPES = ((4, 2), (8, 2), (16, 2), (3, 13), (4, 60))
ROW_COUNT = 200
LANE_COUNT = 200
WARM_CALL_COUNT = 3
SINGLE_LANE_EPOCHS = 2000
MULTI_LANE_EPOCHS = 500

# A function of a random key.
Trial = Callable[[jax.Array], Any]


class DescentProblem(NamedTuple):
    rules: fz.Rules
    x: Float[np.ndarray, "rows inputs"]
    y: Float[np.ndarray, " rows"]
    probabilities: Float[np.ndarray, " rows"]


class Timing(NamedTuple):
    compile_seconds: float
    run_seconds: float


def make_descent_problem(n_rules: int, n_inputs: int) -> DescentProblem:
    draw_uniform = partial(np.random.default_rng(0).random, dtype=np.float32)
    centers = draw_uniform((n_rules, n_inputs))
    widths = np.full((n_rules, n_inputs), 0.3 * (n_inputs / 2) ** 0.5, np.float32)
    consequents = draw_uniform((n_rules, 1))
    x = draw_uniform((ROW_COUNT, n_inputs))
    y = draw_uniform(ROW_COUNT)
    rules = fz.Rules(*map(jnp.asarray, (centers, widths, consequents)))
    return DescentProblem(rules, x, y, np.asarray(fz.training.sampling_probability(x, y, 100)))


def make_descent_trial(problem: DescentProblem, epochs: int, backend: str = "auto") -> Trial:
    """Weighted draws, updates, and the training error after every epoch. It never stops early."""
    config = fz.training.DescentConfig(epochs=epochs, stop_mse=0, backend=backend)
    return lambda key: fz.training.descend(
        key, problem.rules, problem.x, problem.y, config, probabilities=problem.probabilities
    )


def make_scan_trial(problem: DescentProblem, step_count: int, unroll: int) -> Trial:
    """A direct `lax.scan`. It draws uniformly and computes no error, so it does less work than `descend`."""
    x = jnp.asarray(problem.x)
    y = jnp.asarray(problem.y)[:, None]

    def update_rules(rules: fz.Rules, row: jax.Array) -> tuple[fz.Rules, None]:
        return fz.training.descent_step(rules, x[row], y[row], (0.01, 0.01, 0.1)), None

    def run_trial(key: jax.Array) -> fz.Rules:
        rows = jax.random.randint(key, (step_count,), 0, ROW_COUNT)
        return jax.lax.scan(update_rules, problem.rules, rows, unroll=unroll)[0]

    return run_trial


def make_batched_call(trial: Trial, **jit_options: Any) -> Callable[[], Any]:
    """`jit(vmap(trial))`, bound to LANE_COUNT keys."""
    keys = jax.random.split(jax.random.key(0), LANE_COUNT)
    return partial(jax.jit(jax.vmap(trial), **jit_options), keys)


def measure_seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - start


def time_compiled_call(call: Callable[[], Any]) -> Timing:
    """The first call's extra seconds, and the minimum seconds of a later call."""
    cold_seconds = measure_seconds(call)
    warm_seconds = min(measure_seconds(call) for _ in range(WARM_CALL_COUNT))
    return Timing(cold_seconds - warm_seconds, warm_seconds)


def time_sweep(trial: Trial, trial_count: int) -> Timing:
    """A sweep's seconds before its first chunk starts, and from then until its last chunk ends."""
    chunk_starts = []
    chunk_ends = []

    def record_chunk(rows: pandas.DataFrame) -> None:
        chunk_starts.append(time.perf_counter() - rows["seconds"].sum())
        chunk_ends.append(time.perf_counter())

    start = time.perf_counter()
    fz.sweep(trial, jax.random.key(0), trials=trial_count, timed=True, on_rows=record_chunk, progress=False)
    return Timing(min(chunk_starts) - start, max(chunk_ends) - min(chunk_starts))


def measure_numba_update_nanoseconds(problem: DescentProblem) -> float:
    alias_table = np.asarray(fz.lanes.build_alias_table(jnp.asarray(problem.probabilities)))

    def run_descent() -> float:
        centers, widths, consequents = map(np.array, problem.rules)
        return numba_baselines.run_descent(
            1,
            centers,
            widths,
            consequents.ravel(),
            problem.x,
            problem.y,
            alias_table,
            SINGLE_LANE_EPOCHS,
            0.0,
        )

    return time_compiled_call(run_descent).run_seconds / (SINGLE_LANE_EPOCHS * ROW_COUNT) * 1e9


def benchmark_cpu_descent() -> str:
    """Each way to run the descent, beside Numba."""

    def time_single_lane(trial: Trial) -> Timing:
        return time_compiled_call(partial(trial, jax.random.key(0)))

    def time_batch(trial: Trial, **jit_options: Any) -> Timing:
        return time_compiled_call(make_batched_call(trial, **jit_options))

    time_tuned_batch = partial(time_batch, compiler_options=fz.lanes.CPU_COMPILER_OPTIONS)
    # The timer, epoch count and lane count of each column.
    executors = {
        "1 lane": (time_single_lane, SINGLE_LANE_EPOCHS, 1),
        "jit(vmap)": (time_batch, MULTI_LANE_EPOCHS, LANE_COUNT),
        "with options": (time_tuned_batch, MULTI_LANE_EPOCHS, LANE_COUNT),
        "sweep": (partial(time_sweep, trial_count=LANE_COUNT), MULTI_LANE_EPOCHS, LANE_COUNT),
    }
    rows = [["rules x inputs", "Numba", *executors]]
    speedups = {name: [] for name in executors}
    for n_rules, n_inputs in SHAPES:
        problem = make_descent_problem(n_rules, n_inputs)
        numba_nanoseconds = measure_numba_update_nanoseconds(problem)
        row = [f"{n_rules} x {n_inputs}", f"{numba_nanoseconds:.0f}"]
        for name, (time_trial, epochs, lane_count) in executors.items():
            timing = time_trial(make_descent_trial(problem, epochs))
            nanoseconds = timing.run_seconds / (epochs * lane_count * ROW_COUNT) * 1e9
            speedup = numba_nanoseconds / nanoseconds
            speedups[name].append(speedup)
            row.append(f"{nanoseconds:.1f} ({speedup:.1f}x, {timing.compile_seconds:.1f} s)")
        rows.append(row)
    mean_speedups = [f"{statistics.geometric_mean(column):.1f}x" for column in speedups.values()]
    rows.append(["geometric mean", "", *mean_speedups])
    title = (
        f"Nanoseconds per update and lane (speed-up over Numba, seconds to compile), at {LANE_COUNT} lanes. "
        f"Only sweep uses more than one core; it has {get_core_count()}."
    )
    return f"{title}\n\n{format_table(rows)}"


def compute_max_backend_difference(problem: DescentProblem) -> float:
    """The maximum difference between the parameters of the kernel and the portable path after two epochs."""
    kernel_rules, portable_rules = (
        make_batched_call(make_descent_trial(problem, 2, backend))().rules
        for backend in ("kernel", "portable")
    )
    return max(
        float(jnp.max(jnp.abs(kernel_leaf - portable_leaf)))
        for kernel_leaf, portable_leaf in zip(kernel_rules, portable_rules, strict=True)
    )


def benchmark_gpu_kernel(epochs: int = 100, sweep_trial_count: int = 16_384) -> str:
    """The GPU kernel beside the fastest direct scan, the portable path and Numba."""

    def measure_batch_seconds(trial: Trial) -> float:
        return time_compiled_call(make_batched_call(trial)).run_seconds

    rows = [
        [
            "rules x inputs",
            "best vmap(scan)",
            "kernel",
            "speed-up",
            "largest difference",
            "wide sweep / Numba",
        ]
    ]
    step_count = epochs * ROW_COUNT
    for n_rules, n_inputs in SHAPES:
        problem = make_descent_problem(n_rules, n_inputs)
        scan_trials = [make_scan_trial(problem, step_count, unroll) for unroll in (1, 8, 32)]
        scan_seconds = min(map(measure_batch_seconds, scan_trials))
        kernel_trial = make_descent_trial(problem, epochs, "kernel")
        kernel_seconds = measure_batch_seconds(kernel_trial)
        max_difference = compute_max_backend_difference(problem)
        sweep_seconds = time_sweep(kernel_trial, sweep_trial_count).run_seconds
        update_nanoseconds = sweep_seconds / (step_count * sweep_trial_count) * 1e9
        rows.append(
            [
                f"{n_rules} x {n_inputs}",
                f"{scan_seconds / step_count * 1e9:.0f}",
                f"{kernel_seconds / step_count * 1e9:.0f}",
                f"{scan_seconds / kernel_seconds:.1f}x",
                f"{max_difference:.0e}",
                f"{measure_numba_update_nanoseconds(problem) / update_nanoseconds:.0f}x",
            ]
        )
    title = f"Nanoseconds per step for all {LANE_COUNT} lanes; the wide sweep has {sweep_trial_count:,}."
    return f"{title}\n\n{format_table(rows)}"


def benchmark_descent() -> str:
    return benchmark_cpu_descent() if jax.default_backend() == "cpu" else benchmark_gpu_kernel()


def make_numba_trial(trial_index: int) -> Callable[[], int]:
    """Algorithm d in Numba, on the points of that trial of function_approximation.py. p_M is precomputed."""
    points_key, _ = jax.random.split(jax.random.fold_in(jax.random.key(0), trial_index))
    x = fz.datasets.random_points(points_key)
    y = fz.datasets.f26(x)
    gas_alias_tables = [
        fz.lanes.build_alias_table(fz.training.sampling_probability(x, y, neighbor_count))
        for neighbor_count in range(100, 200, 10)
    ]
    uniform_alias_table = fz.lanes.build_alias_table(jnp.ones(ROW_COUNT))
    x, y, gas_alias_tables, uniform_alias_table = map(np.array, (x, y, gas_alias_tables, uniform_alias_table))
    return partial(numba_baselines.run_algorithm_d, trial_index, x, y, gas_alias_tables, uniform_alias_table)


def benchmark_command(trial_count: int = 20) -> str:
    """One cell of Table 1 as a command, beside Numba."""
    script = EXPERIMENTS_DIRECTORY / "function_approximation.py"
    command = [sys.executable, script, "--algorithms", "d", "--problems", "f26", "--trials", str(trial_count)]
    command_seconds = measure_seconds(lambda: subprocess.run(command, check=True, capture_output=True))

    numba_trials = [make_numba_trial(trial_index) for trial_index in range(trial_count)]
    start = time.perf_counter()
    rule_counts = [run_trial() for run_trial in numba_trials]
    numba_seconds = time.perf_counter() - start
    return (
        f"Algorithm d on f26, {trial_count} trials: the whole command, compilation included, "
        f"{command_seconds:.1f} s; Numba {numba_seconds:.1f} s "
        f"({np.mean(rule_counts):.1f} rules on average); {numba_seconds / command_seconds:.1f}x."
    )


def benchmark_sweep_scaling(fit_counts: tuple[int, ...] = (1000, 10_000, 100_000)) -> str:
    config = fz.vq.ALGORITHMS["d'"].replace(
        attempts=1, capacity=4, min_rules=4, epochs=10, gas_steps=500, neighbors=10
    )

    def run_short_fit(key: jax.Array) -> fz.training.Result:
        points_key, learning_key = jax.random.split(key)
        x = fz.datasets.random_points(points_key, 50)
        return fz.vq.learn(learning_key, x, fz.datasets.f25(x), config)

    rows = [["fits", "seconds to compile", "seconds to run", "microseconds a fit", "peak MB so far"]]
    for fit_count in fit_counts:
        timing = time_sweep(run_short_fit, fit_count)
        rows.append(
            [
                f"{fit_count:,}",
                f"{timing.compile_seconds:.1f}",
                f"{timing.run_seconds:.2f}",
                f"{timing.run_seconds / fit_count * 1e6:.0f}",
                f"{read_peak_megabytes():.0f}",
            ]
        )
    return f"Sweeps of short fits of d' (50 rows, 4 rules, 500 gas steps, 10 epochs):\n\n{format_table(rows)}"
