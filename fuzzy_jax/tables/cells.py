"""Reads one column's cells as numbers or as categories."""

import datetime
from typing import Any

import numpy as np

from fuzzy_jax.core.types import Table
from fuzzy_jax.tables.errors import ColumnLabel, DataError

_TIME_TYPES = datetime.date | datetime.time | datetime.timedelta


def is_missing(cell: object) -> bool:
    """Whether `cell` is None, NaN, pandas' NA or NaT, or blank text."""
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or type(cell).__name__ in ("NAType", "NaTType") or bool(cell != cell)


def to_cell_array(column: Table) -> np.ndarray:
    """`column` as an array. Text gets the object dtype, so that numbers in a mixed list stay numbers."""
    array = np.atleast_1d(np.asarray(column))
    return np.atleast_1d(np.asarray(column, object)) if array.dtype.kind in "US" else array


def factorize_cells(column: Table) -> tuple[np.ndarray | slice, list[object]]:
    """(indices, values) such that `values[indices]` is `column`. A pandas column gives distinct values."""
    if hasattr(column, "factorize"):
        indices, values = column.factorize(use_na_sentinel=False)
        return indices, values.tolist()
    return slice(None), to_cell_array(column).tolist()


def parse_number(cell: Any) -> float | None:
    """NaN for a missing cell, and None for one that is not a number."""
    if is_missing(cell):
        return np.nan
    try:
        return float(cell)
    except (TypeError, ValueError):
        return None


def check_supported_dtype(cells: np.ndarray, label: ColumnLabel) -> None:
    """Raise `DataError` for dates, times and complex numbers."""
    has_time_objects = cells.dtype == object and any(isinstance(cell, _TIME_TYPES) for cell in cells)
    if cells.dtype.kind in "mM" or has_time_objects:
        remedy = "turn them into numbers, such as days since a start, or drop it"
        raise DataError("dates", label, "holds dates or times", remedy)
    if cells.dtype.kind == "c":
        raise DataError("complex_numbers", label, "holds complex numbers", "split it into real columns")


def read_numbers(
    column: Table, label: ColumnLabel, remedy: str = "correct it or leave it empty"
) -> np.ndarray:
    """`column` in float64, with NaN for missing cells. A cell that is not a number raises `DataError`."""
    cells = to_cell_array(column)
    check_supported_dtype(cells, label)
    if cells.dtype.kind in "biuf":
        return cells.astype(np.float64, copy=False)
    values = [parse_number(cell) for cell in cells]
    if None in values:
        row_index = values.index(None)
        description = f"is {cells[row_index]!r}, which is not a number"
        raise DataError("not_a_number", label, description, remedy, row_index)
    return np.array(values, np.float64)


def check_no_infinity(values: np.ndarray, label: ColumnLabel) -> None:
    row_indices = np.flatnonzero(np.isinf(values))
    if row_indices.size:
        raise DataError("infinite", label, "is infinite", "correct it or drop the row", row_indices[0])
