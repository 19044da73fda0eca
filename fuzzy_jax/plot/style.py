"""The figures, labels, colours and scales that all plots share."""

from typing import SupportsIndex

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure

from fuzzy_jax.core.formatting import escape_control_characters
from fuzzy_jax.models import Model, TermModel
from fuzzy_jax.tables import ClassificationTarget, Column

_MAX_LABEL_LENGTH = 40
_MAX_HORIZONTAL_TICK_CHARACTERS = 30
_COLOR_COUNT = 10
_LOG_SCALE_RATIO = 20


def create_figure(width: float, height: float) -> Figure:
    """A pyplot figure, with its size in inches."""
    from matplotlib import pyplot  # It selects a backend, which plots on the user's axes do not need.

    return pyplot.figure(figsize=(width, height), layout="constrained")


def get_or_create_axes(ax: Axes | None, width: float = 6.0, height: float = 4.4) -> Axes:
    return create_figure(width, height).subplots() if ax is None else ax


def format_label(value: object) -> str:
    """`value` as a short label that matplotlib shows literally."""
    text = escape_control_characters(value)
    if len(text) > _MAX_LABEL_LENGTH:
        half_length = _MAX_LABEL_LENGTH // 2
        text = f"{text[:half_length]}...{text[-half_length:]}"
    if text.startswith("_"):  # A legend would omit the entry.
        text = f" {text}"
    return text.replace("$", r"\$")  # Text between dollar signs would be typeset as mathematics.


def label_axis(axis: Axis, column: Column) -> None:
    """Set the label of `axis` and, for a categorical `column`, its ticks."""
    axis.set_label_text(format_label(column.name))
    if column.categories:
        axis.set_ticks(range(len(column.categories)), list(map(format_label, column.categories)))
        character_count = sum(len(str(category)) + 2 for category in column.categories)
        if isinstance(axis, XAxis) and character_count > _MAX_HORIZONTAL_TICK_CHARACTERS:
            axis.set_tick_params(labelrotation=90)


def get_color(index: SupportsIndex) -> str:
    """An entry of matplotlib's colour cycle."""
    return f"C{int(index) % _COLOR_COUNT}"


def get_rule_colors(model: TermModel) -> list[str]:
    """Each rule's colour. A rule that concludes a class has that class's colour."""
    if isinstance(model, Model) and isinstance(model.target, ClassificationTarget) and model.order == 0:
        class_scores = model.target.compute_scores(np.transpose(model.rules.consequents))
        return list(map(get_color, class_scores.argmax(axis=1)))
    return list(map(get_color, range(model.n_rules)))


def needs_log_scale(values: np.ndarray) -> bool:
    """Whether `values` are all positive, and span a wide ratio."""
    return bool(values.size and 0 < _LOG_SCALE_RATIO * values.min() < values.max())
