"""Reads and validates a user's time series, and detects where its outputs saturate."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from fuzzy_jax.core import checks
from fuzzy_jax.core.types import Table
from fuzzy_jax.tables import ColumnLabel, DataError, cells
from fuzzy_jax.tables.columns import ColumnTable, match_columns, split_columns, stack_columns

_GAP_REMEDY = "interpolate across the gap, or cut the record there"
_MIN_HALF_PLATEAU_ROWS = 5
_MIN_PLATEAU_COUNT = 2
_MIN_INPUT_RANGE = 0.1  # On a plateau, in standard deviations of the input.


class Signals(NamedTuple):
    names: tuple[str, ...]
    values: np.ndarray  # (rows, signals), finite


def get_timestamps(table: Table) -> np.ndarray:
    """The index of `table` in nanoseconds. It is empty unless the index holds times."""
    index: Any = getattr(table, "index", None)
    return index.as_unit("ns").asi8 if hasattr(index, "as_unit") else np.empty(0)


def _check_even_sampling(table: Table, argument_name: str) -> None:
    intervals = np.diff(get_timestamps(table))
    if not len(intervals):
        return
    median_interval = np.median(intervals)
    is_uneven = (intervals <= 0) | (abs(intervals - median_interval) > median_interval / 2)
    if is_uneven.any():
        label = ColumnLabel(argument_name, "The time index of")
        remedy = f"sort the rows, {_GAP_REMEDY}"
        raise DataError("uneven_times", label, "has a gap or goes back", remedy, is_uneven.argmax() + 1)


def _read_signal(column: Table, name: str) -> np.ndarray:
    label = ColumnLabel(name, "Signal")
    values = cells.read_numbers(column, label, "give each signal as numbers")
    cells.check_no_infinity(values, label)
    is_missing = np.isnan(values)
    if is_missing.any():
        raise DataError("missing_signal", label, "is empty or NaN", _GAP_REMEDY, is_missing.argmax())
    return values


def _match_signals(table: ColumnTable, expected_names: tuple[str, ...], argument_name: str) -> list[str]:
    """Generated names, such as "u0", match by position unless the table has them all."""
    are_generated = all(name.rstrip("0123456789") == argument_name for name in expected_names)
    by_name = not are_generated or set(expected_names) <= set(table.columns)
    return match_columns(table, expected_names, by_name, argument_name)


def read_signals(table: Table, argument_name: str, expected_names: tuple[str, ...] | None = None) -> Signals:
    """Read every column of `table`, or those that supply a fitted model's `expected_names`."""
    split_table = split_columns(table, argument_name)
    if expected_names is None:
        names = list(split_table.columns)
    else:
        names = _match_signals(split_table, expected_names, argument_name)
    checks.require(bool(names), f"{argument_name} has no columns.")
    values = stack_columns([_read_signal(split_table.columns[name], name) for name in names], argument_name)
    _check_even_sampling(table, argument_name)
    return Signals(tuple(names), values.T)


def _count_saturated_plateaus(is_at_extreme: np.ndarray, u: np.ndarray, depth: int) -> int:
    """Count the long runs of `is_at_extreme`, (rows,), during which some input varies."""
    run_bounds = np.flatnonzero(np.diff(is_at_extreme, prepend=False, append=False)).reshape(-1, 2)
    min_length = 2 * max(depth, _MIN_HALF_PLATEAU_ROWS)
    plateau_count = 0
    for start, end in run_bounds:
        if start > 0 and end - start >= min_length:
            # Only the first half counts: near the end, a delay also explains a constant output.
            input_ranges = np.ptp(u[start : (start + end) // 2], axis=0)
            plateau_count += int((input_ranges > _MIN_INPUT_RANGE * u.std(axis=0)).any())
    return plateau_count


def detect_saturation_limits(
    u: Float[np.ndarray, "rows inputs"], y: Float[np.ndarray, "rows outputs"], depth: int
) -> Float[np.ndarray, "2 outputs"]:
    """The low and high limit of each output, or infinity.

    A limit is an extreme at which the output was twice exactly constant while an input varied.
    """
    limits = np.array([[-np.inf], [np.inf]]).repeat(y.shape[1], axis=1)
    for output_index, output in enumerate(y.T):
        for side_index, extreme in enumerate((output.min(), output.max())):
            if _count_saturated_plateaus(output == extreme, u, depth) >= _MIN_PLATEAU_COUNT:
                limits[side_index, output_index] = extreme
    return limits
