"""Reads a user's facts as truth values: 0 for false, a degree up to 1 for true, and NaN for unknown."""

import numpy as np
from jaxtyping import Float

from fuzzy_jax.core.types import Table
from fuzzy_jax.tables import ColumnLabel, DataError, cells
from fuzzy_jax.tables.columns import is_frame, split_columns, stack_columns

_TRUTH_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_REMEDY = "it must be yes, no, True, False, a degree from 0 to 1, or empty"


def split_facts(facts: Table) -> dict[str, Table]:
    """Each fact's column or single value, by name."""
    if not is_frame(facts):
        raise TypeError(
            f"facts must be a dict or a data frame keyed by proposition name, not {type(facts).__name__}."
        )
    return split_columns(facts, "facts").columns


def read_truth_values(column: Table, name: str) -> Float[np.ndarray, "..."]:
    """(cases,): the truth values of the fact `name`. Any other cell raises `DataError`."""
    label = ColumnLabel(name, "Fact")
    values = cells.to_cell_array(column)
    if values.dtype == object:
        translated = [
            _TRUTH_WORDS.get(cell.strip().lower(), cell) if isinstance(cell, str) else cell for cell in values
        ]
        values = np.array(translated, object)
    values = cells.read_numbers(values, label, _REMEDY)
    is_out_of_range = (values < 0) | (values > 1)
    if is_out_of_range.any():
        row_index = is_out_of_range.argmax()
        raise DataError("out_of_range", label, f"is {values.flat[row_index]:g}", _REMEDY, row_index)
    return values


def read_truth_matrix(columns: dict[str, Table], names: list[str]) -> Float[np.ndarray, "..."]:
    """(names, cases): the truth values of the `names` among `columns`."""
    if not names:
        case_count = max((len(cells.to_cell_array(column)) for column in columns.values()), default=1)
        return np.empty((0, case_count))
    selected = [columns[name] for name in names]
    if all(type(value) is bool for value in selected):  # The common single case needs no validation.
        return np.array(selected, float)[:, None]
    return stack_columns([read_truth_values(columns[name], name) for name in names], "facts")
