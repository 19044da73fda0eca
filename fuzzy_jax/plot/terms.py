"""Plots of the membership functions of a model's terms."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from fuzzy_jax.core import checks
from fuzzy_jax.models import TermModel
from fuzzy_jax.plot.arguments import (
    NameOrIndex,
    get_column,
    make_axis_points,
    require_term_model,
    to_name_list,
)
from fuzzy_jax.plot.style import create_figure, format_label, get_color, get_rule_colors, label_axis
from fuzzy_jax.tables import Column

MAX_PANEL_COLUMNS = 4
_MAX_PANELS = 16
_MAX_LABELED_TERMS = 16
_POINT_COUNT = 400
_POINTS_PER_CHARACTER = 12  # About how many of a curve's points one character of a label covers.
_RULE_PREFIX = "rule "  # A learned term's label is this and its rule's number.


def list_clause_inputs(model: TermModel) -> list[str]:
    """The most important inputs that some rule has a clause on, at most 16."""
    names = [name for name in model.used_columns if model.compute_clause_grades(name, np.zeros(1))]
    return names[:_MAX_PANELS]


def list_default_variables(model: TermModel) -> list[str]:
    """The variables that `memberships` draws by default. There is always at least one."""
    names = [*list_clause_inputs(model), *model.fuzzy_outputs]
    return names[:_MAX_PANELS] or model.schema.names[:1]


def create_panel_grid(figure: FigureBase, panel_count: int) -> np.ndarray:
    """(panel_count,): axes that fill `figure` row by row."""
    if panel_count == 4:
        column_count = 2
    elif panel_count <= 6:
        column_count = min(panel_count, 3)
    else:
        column_count = MAX_PANEL_COLUMNS
    panels = figure.subplots(math.ceil(panel_count / column_count), column_count, squeeze=False).ravel()
    for unused_panel in panels[panel_count:]:
        unused_panel.remove()
    return panels[:panel_count]


def _create_panels(panel_count: int) -> np.ndarray:
    row_count = 2 if panel_count == 4 else math.ceil(panel_count / MAX_PANEL_COLUMNS)
    figure = create_figure(1 + 2.8 * min(panel_count, MAX_PANEL_COLUMNS), 0.6 + 2.1 * row_count)
    return create_panel_grid(figure, panel_count)


def _get_label_alignment(point_index: int, point_count: int) -> str:
    """The horizontal alignment that keeps a label inside the panel."""
    if point_index < 0.05 * point_count:
        return "left"
    return "right" if point_index > 0.95 * point_count else "center"


def _label_peaks(
    ax: Axes, points: np.ndarray, curves: list[np.ndarray], labels: list[str], colors: list[str]
) -> None:
    """Write each label above its curve's peak, one line higher for each earlier label that is close."""
    min_distance = _POINTS_PER_CHARACTER * max(map(len, labels), default=0)
    peak_indices = []
    for grades, label, color in zip(curves, labels, colors, strict=True):
        plateau = np.flatnonzero(grades >= grades.max() - 1e-9)
        peak_index = int(plateau[len(plateau) // 2])
        overlap_count = sum(abs(peak_index - other_index) < min_distance for other_index in peak_indices)
        peak_indices.append(peak_index)
        ax.annotate(
            format_label(label),
            (points[peak_index], grades[peak_index]),
            xytext=(0, 2 + 8 * overlap_count),
            textcoords="offset points",
            color=color,
            ha=_get_label_alignment(peak_index, len(points)),
            size=8,
        )


def _draw_terms(
    ax: Axes, model: TermModel, name: NameOrIndex, rule_colors: dict[str, str], line_style: dict[str, Any]
) -> None:
    """Draw one variable's panel. `rule_colors` is keyed by the labels of learned terms."""
    is_output = isinstance(name, str) and name in model.fuzzy_outputs
    column = Column(str(name)) if is_output else get_column(model, name)
    points = make_axis_points(model, column, _POINT_COUNT)
    curves = model.compute_term_grades(column.name, points)
    colors = [rule_colors.get(term, get_color(index)) for index, term in enumerate(curves)]
    for grades, color in zip(curves.values(), colors, strict=True):
        default_style = {"color": color, "marker": "o" if column.categories else None}
        ax.plot(points, grades, **default_style | line_style)

    is_opaque = line_style.get("alpha", 1) == 1  # A translucent plot is the background of another.
    if is_opaque and len(curves) <= _MAX_LABELED_TERMS:
        labels = [term.removeprefix(_RULE_PREFIX) if term in rule_colors else term for term in curves]
        _label_peaks(ax, points, list(curves.values()), labels, colors)
    label_axis(ax.xaxis, column)
    ax.set(ylim=(-0.03, 1.22), yticks=[0, 0.5, 1])
    if not column.categories:
        ax.locator_params(axis="x", nbins=5)


def memberships(
    model: object,
    inputs: NameOrIndex | Sequence[NameOrIndex] | None = None,
    *,
    ax: Axes | Sequence[Axes] | np.ndarray | None = None,
    **style: Any,
) -> Axes | np.ndarray:
    """Plot the terms of each variable in a separate panel. A learned term is labelled with its rule's number.

    Args:
        model: a fitted model or estimator with fuzzy terms.
        inputs: names or indices of inputs, or names of outputs that have terms. The default is the 16 most
            important, or as many as `ax` holds.
        ax: one axes, or one for each of `inputs`. The default is a new figure's.
        **style: properties of the lines. With an `alpha` below 1, the terms are not labelled.

    Returns:
        One axes if `inputs` or `ax` is a single value, and otherwise an array of them.

    Raises:
        ValueError: `model` has no terms, a name is unknown, or `ax` holds too few axes.
    """
    model = require_term_model(model)
    given_panels = None if ax is None else np.array(ax, object).ravel()
    if inputs is not None:
        names = to_name_list(inputs)
    elif given_panels is not None:
        names = list_default_variables(model)[: len(given_panels)]
    else:
        names = list_default_variables(model)
    panels = _create_panels(len(names)) if given_panels is None else given_panels
    checks.require(
        len(panels) >= len(names), f"ax must hold {len(names)} axes, one for each name; got {len(panels)}."
    )

    rule_colors = {f"{_RULE_PREFIX}{number}": color for number, color in enumerate(get_rule_colors(model), 1)}
    for name, panel in zip(names, panels, strict=False):
        _draw_terms(panel, model, name, rule_colors, style)
    panels[0].set_ylabel("membership")
    return panels[0] if isinstance(inputs, NameOrIndex) or isinstance(ax, Axes) else panels
