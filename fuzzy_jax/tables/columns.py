"""Splits any table into named columns. Every reader of inputs, targets and signals starts here."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fuzzy_jax.core.types import Table


@dataclass(frozen=True)
class ColumnTable:
    """A table as its columns. A reader that rewrites some cells passes this on in place of the table.

    Attributes:
        columns: the cells of each column, in order.
        has_names: whether the names are the user's. Otherwise they are generated, and only the order counts.
    """

    columns: dict[str, Table]
    has_names: bool


def is_frame(table: Table) -> bool:
    """Whether `table` is a data frame or a dict of columns."""
    if isinstance(table, ColumnTable):
        return table.has_names
    return hasattr(table, "columns") or (isinstance(table, Mapping) and not hasattr(table, "toarray"))


def series_to_dict(table: Table) -> Table:
    """A pandas series, taken as one row of a frame, as a dict. Any other value is returned unchanged."""
    return table.to_dict() if hasattr(table, "to_dict") and not is_frame(table) else table


def to_cell_matrix(table: Table, argument_name: str, column_count: int | None = None) -> np.ndarray:
    """`table` as (rows, columns). A vector is one column or, if `column_count` is above 1, one row."""
    if hasattr(table, "toarray"):
        raise TypeError(f"{argument_name} is sparse, which is not supported; pass {argument_name}.toarray().")
    try:
        array = np.asarray(table)
    except ValueError:
        raise ValueError(f"The rows of {argument_name} differ in length.") from None
    if array.dtype.kind in "US":  # NumPy has converted the numbers of a mixed list to text.
        array = np.asarray(table, object)
    if isinstance(table, np.ma.MaskedArray):
        missing_value = np.nan if array.dtype.kind in "biuf" else np.array(None)
        array = np.where(np.ma.getmaskarray(table), missing_value, array)
    if array.ndim not in (1, 2):
        raise ValueError(f"{argument_name} must have shape (rows,) or (rows, columns), not {array.shape}.")
    if array.ndim == 2:
        return array
    return array[None] if column_count and column_count > 1 else array[:, None]


def _get_frame_columns(frame: Table, argument_name: str) -> dict[str, Table]:
    keys = list(frame) if isinstance(frame, Mapping) else list(frame.columns)
    names = [str(key) for key in keys]
    if len(set(names)) < len(names):
        repeated_name = max(names, key=names.count)
        raise ValueError(f"{argument_name} has two columns called {repeated_name!r}; rename one.")
    return {name: frame[key] for name, key in zip(names, keys, strict=True)}


def split_columns(table: Table, argument_name: str = "X", column_count: int | None = None) -> ColumnTable:
    """Split `table` into named columns.

    An array's columns are named after the argument: x0, x1, ... for "X". The only column of any other
    argument takes the series' name, or else the argument's. `column_count` is as for `to_cell_matrix`.
    """
    if isinstance(table, ColumnTable):
        return table
    if is_frame(table):
        return ColumnTable(_get_frame_columns(table, argument_name), True)
    columns = to_cell_matrix(table, argument_name, column_count).T
    if len(columns) == 1 and argument_name != "X":
        names = [str(getattr(table, "name", None) or argument_name)]
    else:
        names = [f"{argument_name.lower()}{index}" for index in range(len(columns))]
    return ColumnTable(dict(zip(names, columns, strict=True)), False)


def match_columns(
    table: ColumnTable, expected_names: list[str] | tuple[str, ...], by_name: bool, argument_name: str = "X"
) -> list[str]:
    """For each of a model's `expected_names`, the name of the column of `table` that supplies it.

    Columns are matched by name if `by_name` and the table has names, and otherwise by position.
    """
    if by_name and table.has_names:
        for name in expected_names:
            if name not in table.columns:
                raise ValueError(f"{argument_name} has no column {name!r}, which the model was fitted with.")
        return list(expected_names)
    if len(table.columns) != len(expected_names):
        raise ValueError(
            f"{argument_name} has {len(table.columns)} columns, but the model was fitted with "
            f"{len(expected_names)}."
        )
    return list(table.columns)


def stack_columns(columns: list[np.ndarray], argument_name: str) -> np.ndarray:
    """(columns, rows) from columns that must have equal lengths."""
    if len(set(map(len, columns))) > 1:
        raise ValueError(f"The columns of {argument_name} differ in length.")
    return np.stack(columns)
