"""Reads tables whose cells may be ranges, fuzzy numbers or words. The shared reader does the rest."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

from fuzzy_jax.core import checks
from fuzzy_jax.core.formatting import format_suggestion
from fuzzy_jax.core.intervals import Fuzzy, Interval
from fuzzy_jax.core.scaling import make_symmetric_scaler
from fuzzy_jax.core.types import Table
from fuzzy_jax.networks.terms import CORNERS_BY_WORD, FULL_RANGE_CORNERS, WORDS
from fuzzy_jax.tables import ColumnLabel, DataError, Schema, cells
from fuzzy_jax.tables.columns import ColumnTable, split_columns

Ranges = Mapping[str, Sequence[float]]


class FuzzyColumn(NamedTuple):
    corners: np.ndarray  # (4, rows), in the user's units; but a word's are scaled
    is_word: np.ndarray  # (rows,)

    def get_unscaled_corner(self, index: int) -> np.ndarray:
        """(rows,), with NaN for words, which have no units."""
        return np.where(self.is_word, np.nan, self.corners[index])


def scale_crisp_values(
    schema: Schema, values: Shaped[np.ndarray, "features rows"]
) -> Float[np.ndarray, "4 features rows"]:
    """The scaled corners of `values`. A missing value becomes its feature's whole range."""
    schema.check_no_infinity(values)
    x = schema.scale_features(values)
    return np.where(np.isnan(x), FULL_RANGE_CORNERS[:, None, None], x)


class FuzzyTable(NamedTuple):
    """A user's table after reading."""

    schema: Schema
    values: np.ndarray  # (features, rows), unscaled. A fuzzy cell is its lowest corner, and a word is NaN.
    fuzzy_features: dict[int, FuzzyColumn]  # By feature index, for the columns that have fuzzy cells.

    def fit_scaling(self, ranges: Ranges, used_rows: np.ndarray | slice = slice(None)) -> "FuzzyTable":
        """A copy whose schema maps each feature's range to [-1, 1].

        The range is from `ranges` or else from the `used_rows`. A feature that has only words gets 0 to 1.
        """
        self.schema.check_no_infinity(self.values)
        highest_corners = self.values.copy()
        for feature_index, column in self.fuzzy_features.items():
            highest_corners[feature_index] = column.get_unscaled_corner(-1)
        lows = np.nan_to_num(np.fmin.reduce(self.values[:, used_rows], axis=1, initial=np.nan))
        highs = np.nan_to_num(np.fmax.reduce(highest_corners[:, used_rows], axis=1, initial=np.nan), nan=1)
        for feature_index, name in enumerate(self.schema.features):
            if name in ranges:
                limits = ranges[name]
                checks.require(
                    np.shape(limits) == (2,) and limits[0] < limits[1],
                    f"ranges[{name!r}] must be (low, high) with low < high, not {limits!r}.",
                )
                lows[feature_index], highs[feature_index] = limits
        schema = replace(self.schema, lows=lows, highs=highs)
        return self._replace(schema=schema.with_scaler(make_symmetric_scaler(lows, highs)))

    def compute_scaled_corners(self) -> Float[np.ndarray, "4 features rows"]:
        corners = scale_crisp_values(self.schema, self.values)
        for feature_index, column in self.fuzzy_features.items():
            scaler = self.schema.scaler.select_variables([feature_index])
            scaled = np.where(column.is_word, column.corners, scaler.transform(column.corners[None])[0])
            corners[:, feature_index] = np.where(np.isnan(scaled), corners[:, feature_index], scaled)
        return corners


def _has_numeric_dtype(table: Table) -> bool:
    return getattr(getattr(table, "dtype", None), "kind", "O") in "biuf"


def _is_pandas_interval(cell: object) -> bool:
    return hasattr(cell, "left")


def _has_corners(cell: object) -> bool:
    return isinstance(cell, tuple | list | np.ndarray) or _is_pandas_interval(cell)


def _normalize_word(cell: str) -> str:
    return cell.strip().lower()


def _is_word(cell: object) -> bool:
    return isinstance(cell, str) and _normalize_word(cell) in CORNERS_BY_WORD


def _pack_fuzzy_cells(table: Table, argument_name: str, column_count: int | None) -> Table:
    """Convert lists that hold fuzzy cells to an object matrix, since NumPy would read a tuple as a row."""
    if not isinstance(table, list | tuple):
        return table
    has_array_rows = column_count != 1 and all(isinstance(row, np.ndarray) for row in table)
    if all(isinstance(row, list) for row in table):
        rows = table
    elif isinstance(table, tuple) or has_array_rows:
        return table
    else:
        is_one_row = column_count is not None and column_count > 1
        rows = [table] if is_one_row else [[cell] for cell in table]
    flat_cells = [cell for row in rows for cell in row]
    if not any(map(_has_corners, flat_cells)):
        return table
    checks.require(len(set(map(len, rows))) == 1, f"The rows of {argument_name} differ in length.")
    return np.fromiter(flat_cells, object).reshape(len(rows), -1)


def _parse_corners(cell: Any, label: ColumnLabel, row_index: int) -> Fuzzy | np.ndarray:
    if _is_word(cell):
        return CORNERS_BY_WORD[_normalize_word(cell)]
    if _is_pandas_interval(cell):
        parts = [cell.left, cell.right]
    elif _has_corners(cell):
        parts = cell
    else:
        parts = [cell]
    numbers = [cells.parse_number(part) for part in parts]
    if None not in numbers and 1 <= len(numbers) <= 4:
        return Fuzzy.of(*numbers)
    description = f"is {cell!r}, which is not a number, a range or a word"
    if isinstance(cell, str):
        description += f" ({format_suggestion(cell, list(WORDS)).removesuffix('.')})"
    raise DataError("not_a_fuzzy_number", label, description, "give 1 to 4 numbers or a word", row_index)


def _is_fuzzy_column(column_cells: list) -> bool:
    """Whether a training column has a cell with corners, or has words and no other text."""
    texts = [cell for cell in column_cells if isinstance(cell, str) and cells.parse_number(cell) is None]
    return any(map(_has_corners, column_cells)) or (bool(texts) and all(map(_is_word, texts)))


def _parse_fuzzy_columns(table: ColumnTable, schema: Schema | None, role: str) -> dict[str, FuzzyColumn]:
    """The columns of `table` that the shared reader cannot read, by name."""
    fuzzy_columns = {}
    for index, (name, column) in enumerate(table.columns.items()):
        if _has_numeric_dtype(column):
            continue
        is_one_cell = isinstance(column, tuple | str) or not np.iterable(column)
        column_cells = [column] if is_one_cell else list(column)
        is_fuzzy = _is_fuzzy_column(column_cells) if schema is None else not schema.columns[index].categories
        if is_fuzzy:
            label = ColumnLabel(name, role)
            corners = [_parse_corners(cell, label, row_index) for row_index, cell in enumerate(column_cells)]
            is_word = np.array([_is_word(cell) for cell in column_cells], bool)
            fuzzy_columns[name] = FuzzyColumn(np.array(corners, float).reshape(-1, 4).T, is_word)
    return fuzzy_columns


def _join_corner_tables(corner_tables: list[ColumnTable], role: str) -> dict[str, FuzzyColumn]:
    """The columns of four numeric tables, one for each corner, under the first table's names."""
    names = list(corner_tables[0].columns)
    corner_columns = []
    for table in corner_tables:
        source_names = names if table.has_names and corner_tables[0].has_names else list(table.columns)
        checks.require(
            len(source_names) == len(names) and set(source_names) == set(table.columns),
            f"All corners must have the same columns; got {names} and {list(table.columns)}.",
        )
        corner_columns.append([table.columns[name] for name in source_names])
    fuzzy_columns = {}
    for name, *columns in zip(names, *corner_columns, strict=True):
        corners = np.array([cells.read_numbers(column, ColumnLabel(name, role)) for column in columns])
        fuzzy_columns[name] = FuzzyColumn(corners, np.zeros(corners.shape[1], bool))
    return fuzzy_columns


def _check_corners(corners: Float[np.ndarray, "4 rows"], label: ColumnLabel) -> None:
    cells.check_no_infinity(np.fmax.reduce(abs(corners)), label)
    is_valid = (np.diff(corners, axis=0) >= 0).all(axis=0) | np.isnan(corners).all(axis=0)
    if not is_valid.all():
        description = "must run from low to high"
        raise DataError("unordered_corners", label, description, "sort its corners", is_valid.argmin())


def read_fuzzy_table(table: Table, schema: Schema | None = None, argument_name: str = "X") -> FuzzyTable:
    """Read `table`, which may also be a `Fuzzy` or an `Interval` of numeric tables.

    Args:
        table: the user's argument.
        schema: a fitted model's. If None, the columns are inferred, with identity scaling.
        argument_name: "X" or "y", for generated column names and messages.
    """
    if schema is not None and _has_numeric_dtype(table):  # The shared reader does not copy such an array.
        return FuzzyTable(schema, schema.read_features(table), {})
    role = "Target" if argument_name == "y" else "Column"
    split_table: Callable[[Table], ColumnTable] = (
        partial(split_columns, argument_name=argument_name) if schema is None else schema.split_table
    )
    if isinstance(table, Fuzzy | Interval):
        corner_tables = [split_table(corner) for corner in Fuzzy.of(*table)]
        column_table = corner_tables[0]
        fuzzy_columns = _join_corner_tables(corner_tables, role)
    else:
        column_count = None if schema is None else len(schema.columns)
        column_table = split_table(_pack_fuzzy_cells(table, argument_name, column_count))
        fuzzy_columns = _parse_fuzzy_columns(column_table, schema, role)

    crisp_columns = dict(column_table.columns)
    for name, column in fuzzy_columns.items():
        _check_corners(column.corners, ColumnLabel(name, role))
        crisp_columns[name] = column.get_unscaled_corner(0)
    crisp_table = ColumnTable(crisp_columns, column_table.has_names)
    schema = schema or Schema.from_table(crisp_table)
    fuzzy_features = {
        feature_index: fuzzy_columns[column.name]
        for feature_index, column in enumerate(schema.feature_columns)
        if column.name in fuzzy_columns
    }
    return FuzzyTable(schema, schema.read_features(crisp_table), fuzzy_features)
