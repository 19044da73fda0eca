"""Resolves the arguments that several plots take: models, input names and output names."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from fuzzy_jax.core.formatting import format_count, format_suggestion
from fuzzy_jax.core.options import validate_choice
from fuzzy_jax.models import FittedModel, TermModel
from fuzzy_jax.tables import Column, Target

NameOrIndex = str | int | np.integer


def unwrap_estimator(model: object) -> object:
    """A fitted scikit-learn estimator's model. Any other value is returned unchanged."""
    return getattr(model, "model_", model)


def unwrap_model(model: object) -> object:
    """`unwrap_estimator` that also gives an identified system's one-step model."""
    model = unwrap_estimator(model)
    return getattr(model, "static", model)


def require_fitted_model(model: object) -> FittedModel:
    model = unwrap_model(model)
    if not isinstance(model, FittedModel):
        raise ValueError(
            f"model must be a fitted model of a table, not {type(model).__name__}. Model.from_rules converts "
            "a pure learner's result."
        )
    return model


def require_term_model(model: object) -> TermModel:
    model = require_fitted_model(model)
    if not isinstance(model, TermModel):
        raise ValueError(
            f"model must have fuzzy terms of single inputs, and {type(model).__name__} has none; see "
            "plot.surface."
        )
    return model


def to_name_list(names: NameOrIndex | Sequence[NameOrIndex]) -> list[NameOrIndex]:
    return [names] if isinstance(names, NameOrIndex) else list(names)


def _check_index(index: int | np.integer, count: int, noun: str) -> int:
    if not -count <= index < count:
        raise ValueError(
            f"The {noun} index {index} is out of range: the model has {format_count(count, noun)}."
        )
    return int(index)


def get_column(model: FittedModel, name: NameOrIndex) -> Column:
    names = model.schema.names
    if not isinstance(name, str):
        return model.schema.columns[_check_index(name, len(names), "input")]
    if name not in names:
        raise ValueError(f"The model has no input {name!r}; {format_suggestion(name, names)}")
    return model.schema.columns[names.index(name)]


def get_output_index(target: Target, output: NameOrIndex) -> int:
    if not isinstance(output, str):
        return _check_index(output, len(target.names), "output")
    validate_choice(output, "output", target.names)
    return target.names.index(output)


def make_axis_points(
    model: FittedModel, column: Column, point_count: int, included_value: float = np.nan
) -> Float[np.ndarray, " points"]:
    """The category codes, or evenly spaced values over the column's range, extended to `included_value`."""
    if column.categories:
        return np.arange(len(column.categories), dtype=float)
    low, high = model.get_range(column.name)
    low = np.fmin(low, included_value)
    high = np.fmax(high, included_value)
    margin = 0 if high > low else max(1, abs(low)) / 2
    return np.linspace(low - margin, high + margin, point_count)
