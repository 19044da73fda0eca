"""The rule viewer: a grid with a row for each rule and a column for each input, evaluated at one case."""

from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib import patheffects
from matplotlib.axes import Axes

from fuzzy_jax.core.formatting import escape_control_characters, format_number
from fuzzy_jax.core.types import Table
from fuzzy_jax.models import TermModel
from fuzzy_jax.plot.arguments import get_column, make_axis_points, require_term_model
from fuzzy_jax.plot.style import format_label, get_or_create_axes, get_rule_colors
from fuzzy_jax.plot.terms import list_clause_inputs

_MAX_RULES = 12
_POINT_COUNT = 100
_MAX_HORIZONTAL_LABELS = 4
# Of a grid cell, which is 1 by 1. The vertical axis points down.
_CELL_MARGIN = 0.05
_CELL_WIDTH = 0.9
_CELL_HEIGHT = 0.8
_TEXT_OUTLINE = [patheffects.withStroke(linewidth=2.5, foreground="white")]
_ROTATED_LABEL_STYLE: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}


def _draw_input_column(
    ax: Axes,
    model: TermModel,
    name: str,
    grid_column: int,
    row: Float[np.ndarray, " columns"],
    rule_colors: dict[int, str],
) -> str:
    """Draw the clauses on the input `name` of the rules in `rule_colors`, and return its value as text."""
    column = get_column(model, name)
    value = row[model.schema.columns.index(column)]
    points = make_axis_points(model, column, _POINT_COUNT, included_value=value)
    positions = points
    if column.categories:  # A step of width 1 for each category.
        positions = np.repeat(np.arange(len(points) + 1) - 0.5, 2)[1:-1]
        points = np.repeat(points, 2)
    span = float(positions[-1] - positions[0])
    x = grid_column + _CELL_MARGIN + _CELL_WIDTH * (np.append(positions, value) - positions[0]) / span
    curve_x = x[:-1]

    features = model.schema.expand_categories(row[:, None])[:, 0]
    clause_grades = model.compute_clause_grades(name, np.append(points, value), features)
    for grid_row, (rule_index, color) in enumerate(rule_colors.items()):
        if rule_index not in clause_grades:
            continue
        curve = clause_grades[rule_index][:-1]
        value_grade = clause_grades[rule_index][-1]
        baseline = grid_row + _CELL_HEIGHT / 2
        ax.plot(curve_x, baseline - _CELL_HEIGHT * curve, color=color, linewidth=1)
        if not np.isnan(value):
            clipped_curve = baseline - _CELL_HEIGHT * np.minimum(curve, value_grade)
            ax.fill_between(curve_x, baseline, clipped_curve, color=color, alpha=0.35, linewidth=0)

    if np.isnan(value):
        return "missing"
    ax.axvline(x[-1], color="black", linewidth=0.8)
    return str(column.categories[int(value)]) if column.categories else format_number(value, span)


def _draw_strength_column(
    ax: Axes, grid_column: int, strengths: Float[np.ndarray, " rules"], colors: list[str]
) -> None:
    left = grid_column + 2 * _CELL_MARGIN
    ax.barh(range(len(strengths)), _CELL_WIDTH * strengths, height=0.5, left=left, color=colors)
    for grid_row, strength in enumerate(strengths):
        ax.text(left + 0.03, grid_row, f"{strength:.0%}", va="center", size=8, path_effects=_TEXT_OUTLINE)


def rules(model: object, row: Table, *, ax: Axes | None = None) -> Axes:
    """Plot each rule's terms, shaded up to the grade of one row's value, beside the rule's strength.

    It shows the 12 strongest rules and the 16 most important inputs.

    Args:
        model: a fitted model or estimator with fuzzy terms.
        row: one row of inputs, as for `explain`.
        ax: the axes to draw on. The default is a new figure's.

    Returns:
        The axes, with the prediction as their title.

    Raises:
        ValueError: `model` has no terms, or `row` holds several rows.
    """
    model = require_term_model(model)
    explanation = model.explain(row)
    (numbers,) = model.to_numbers([row] if np.isscalar(row) else row)
    names = sorted(list_clause_inputs(model), key=model.schema.names.index)
    rule_indices = sorted(np.argsort(-explanation.strengths, kind="stable")[:_MAX_RULES].tolist())
    all_colors = get_rule_colors(model)
    rule_colors = {rule_index: all_colors[rule_index] for rule_index in rule_indices}

    ax = get_or_create_axes(ax, max(7, 3.5 + 0.8 * len(names)), 2 + 0.55 * len(rule_indices))
    column_labels = []
    for grid_column, name in enumerate(names):
        value_text = _draw_input_column(ax, model, name, grid_column, numbers, rule_colors)
        column_labels.append(f"{format_label(name)}\n= {format_label(value_text)}")
    _draw_strength_column(ax, len(names), explanation.strengths[rule_indices], list(rule_colors.values()))
    column_labels.append("strength")

    label_style = _ROTATED_LABEL_STYLE if len(names) > _MAX_HORIZONTAL_LABELS else {}
    ax.set_xticks(np.arange(len(column_labels)) + 0.5, column_labels, size=8, **label_style)
    ax.set_yticks(range(len(rule_indices)), [f"rule {rule_index + 1}" for rule_index in rule_indices])
    ax.set_xlim(0, len(column_labels) + _CELL_MARGIN)
    ax.set_ylim(max(1, len(rule_indices)) - 0.5, -0.5)
    ax.set_title(escape_control_characters(explanation.format_heading()), size=10, parse_math=False)
    ax.tick_params(length=0)
    return ax
