"""The paper's algorithms as single-threaded Numba `fastmath` loops in float32, for speed.py to compare with.

An `alias_table` is the result of `fz.lanes.build_alias_table`, and `rng_state` is a 64-bit integer.
"""

from collections.abc import Iterable

import numba
import numpy as np
from numpy import float32, uint64

compile_loop = numba.njit(fastmath=True, error_model="numpy")
compile_inline = numba.njit(fastmath=True, error_model="numpy", inline="always")


@compile_loop
def draw_row(rng_state: uint64, alias_table: np.ndarray) -> tuple[uint64, uint64]:
    """Advance a linear congruential generator, and look up a row. Returns the new state and the row."""
    rng_state = uint64(rng_state) * uint64(6364136223846793005) + uint64(1442695040888963407)
    bits = rng_state >> uint64(32)
    index_mask = uint64(len(alias_table) - 1)
    entry = uint64(alias_table[bits & index_mask])
    return rng_state, (bits & index_mask) if (bits | index_mask) < entry else (entry & index_mask)


@compile_inline
def combine_rules(firing: np.ndarray, consequents: np.ndarray) -> tuple[float32, float32]:
    """Overwrite the logarithms in `firing` with firing strengths. Returns the output and 1 / sum(firing)."""
    max_log_firing = firing[0]
    for rule in range(1, len(firing)):
        max_log_firing = max(max_log_firing, firing[rule])
    firing_sum = float32(0)
    weighted_sum = float32(0)
    for rule in range(len(firing)):
        firing[rule] = np.exp(firing[rule] - max_log_firing)
        firing_sum += firing[rule]
        weighted_sum += firing[rule] * consequents[rule]
    return weighted_sum / firing_sum, float32(1) / firing_sum


@compile_loop
def compute_mse(
    centers: np.ndarray, widths: np.ndarray, consequents: np.ndarray, columns: np.ndarray, y: np.ndarray
) -> float:
    """The MSE on `columns`, (inputs, rows). The innermost loop is over rows, so that it vectorises."""
    log_firing = np.zeros((len(consequents), len(y)), float32)
    firing = np.empty(len(consequents), float32)
    for rule in range(len(consequents)):
        for column in range(len(columns)):
            center = centers[rule, column]
            scale = float32(1) / widths[rule, column]
            for row in range(len(y)):
                log_firing[rule, row] -= float32(0.5) * ((columns[column, row] - center) * scale) ** 2
    squared_error = float32(0)
    for row in range(len(y)):
        for rule in range(len(consequents)):
            firing[rule] = log_firing[rule, row]
        squared_error += (combine_rules(firing, consequents)[0] - y[row]) ** 2
    return squared_error / len(y)  # pyright: ignore[reportReturnType]


@compile_loop
def run_descent(
    seed: int,
    centers: np.ndarray,
    widths: np.ndarray,
    consequents: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    alias_table: np.ndarray,
    epochs: int,
    stop_mse: float,
) -> float:
    """Steepest descent in place, at the paper's rates. Returns the minimum MSE at the end of any epoch."""
    n_rules, n_inputs = centers.shape
    firing = np.empty(n_rules, float32)
    columns = np.ascontiguousarray(x.T)
    rng_state = uint64(seed)
    best_mse = compute_mse(centers, widths, consequents, columns, y)
    for _ in range(epochs):
        if best_mse <= stop_mse:
            break
        for _ in range(len(y)):
            rng_state, row = draw_row(rng_state, alias_table)
            for rule in range(n_rules):
                squared_distance = float32(0)
                for column in range(n_inputs):
                    squared_distance += ((x[row, column] - centers[rule, column]) / widths[rule, column]) ** 2
                firing[rule] = float32(-0.5) * squared_distance
            output, normalizer = combine_rules(firing, consequents)
            error = (output - y[row]) * normalizer
            for rule in range(n_rules):
                log_firing_step = float32(0.01) * error * firing[rule] * (consequents[rule] - output)
                consequents[rule] -= float32(0.1) * error * firing[rule]
                for column in range(n_inputs):
                    scale = float32(1) / widths[rule, column]
                    offset = (x[row, column] - centers[rule, column]) * scale
                    center_step = log_firing_step * offset * scale
                    centers[rule, column] -= center_step
                    new_width = abs(widths[rule, column] - center_step * offset)
                    widths[rule, column] = max(new_width, float32(1e-3))
        best_mse = min(best_mse, compute_mse(centers, widths, consequents, columns, y))
    return best_mse


@compile_loop
def run_neural_gas(
    seed: int, centers: np.ndarray, x: np.ndarray, alias_table: np.ndarray, step_count: int
) -> None:
    """Neural gas in place, with the paper's constants."""
    n_centers, n_inputs = centers.shape
    distances = np.empty(n_centers, float32)
    rank_weights = np.exp(-np.arange(n_centers) / 0.7).astype(float32)
    rng_state = uint64(seed)
    rate = 0.1
    rate_decay = 0.1 ** (1 / step_count)
    for _ in range(step_count):
        rng_state, row = draw_row(rng_state, alias_table)
        for center in range(n_centers):
            distances[center] = 0
            for column in range(n_inputs):
                distances[center] += (x[row, column] - centers[center, column]) ** 2
        for center in range(n_centers):
            rank = 0
            for other in range(n_centers):
                is_earlier_tie = (distances[other] == distances[center]) & (other < center)
                rank += (distances[other] < distances[center]) | is_earlier_tie
            for column in range(n_inputs):
                offset = x[row, column] - centers[center, column]
                centers[center, column] += float32(rate) * rank_weights[rank] * offset
        rate *= rate_decay


def init_widths_and_consequents(
    centers: np.ndarray, x: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Widths from the Voronoi cells of `centers`, and consequents by least squares."""
    squared_offsets = (x[:, None] - centers) ** 2
    assignments = np.eye(len(centers), dtype=float32)[squared_offsets.sum(2).argmin(1)]
    cell_sizes = np.maximum(assignments.sum(0), 1)
    variances = np.einsum("pi,pij->ij", assignments, squared_offsets) / cell_sizes[:, None]
    widths = np.ascontiguousarray(np.where(variances > 0, np.sqrt(variances), x.std(0) / 4))
    log_firing = -0.5 * (squared_offsets / widths**2).sum(2)
    firing = np.exp(log_firing - log_firing.max(1, keepdims=True))
    return widths, np.linalg.lstsq(firing / firing.sum(1, keepdims=True), y)[0]


def run_algorithm_d(
    seed: int,
    x: np.ndarray,
    y: np.ndarray,
    gas_alias_tables: Iterable[np.ndarray],
    uniform_alias_table: np.ndarray,
    rule_counts: Iterable[int] = range(2, 65),
    epochs: int = 5000,
    stop_mse: float = 1e-5,
) -> int:
    """The rule count that algorithm d needs under the paper's protocol, given an alias table for each M."""
    rng = np.random.default_rng(seed)

    def run_attempt(n_rules: int, gas_alias_table: np.ndarray) -> float:
        centers = x[rng.choice(len(x), n_rules, replace=False)]
        run_neural_gas(int(rng.integers(2**62)), centers, x, gas_alias_table, 10_000)
        widths, consequents = init_widths_and_consequents(centers, x, y)
        descent_seed = int(rng.integers(2**62))
        return run_descent(
            descent_seed, centers, widths, consequents, x, y, uniform_alias_table, epochs, stop_mse
        )

    n_rules = 0
    for n_rules in rule_counts:
        if min(run_attempt(n_rules, table) for table in gas_alias_tables) <= 1e-4:
            break
    return n_rules
