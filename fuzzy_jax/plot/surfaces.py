"""Plots of a model's predictions over one or two of its inputs."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from fuzzy_jax.core import checks
from fuzzy_jax.core.types import Table
from fuzzy_jax.models import FittedModel, TermModel
from fuzzy_jax.plot.arguments import (
    NameOrIndex,
    get_column,
    get_output_index,
    require_fitted_model,
    to_name_list,
)
from fuzzy_jax.plot.style import format_label, get_color, get_or_create_axes, get_rule_colors, label_axis
from fuzzy_jax.plot.surface_grid import AXIS_POINT_COUNT, SurfaceGrid, decode_predictions, evaluate_grid
from fuzzy_jax.tables import ClassificationTarget, Column

_MAX_SAMPLES = 3000
_MAX_OUTLINED_RULES = 16
_OUTLINE_LEVEL = 0.6  # A fraction of the rule's largest grade on the plane.
_CLAUSE_HEIGHT = 0.15  # A fraction of the axes' height.
_REJECTED_COLOR = "0.8"
_SAMPLE_STYLE: dict[str, Any] = {"s": 12, "edgecolors": "white", "linewidths": 0.4}
_RULE_NUMBER_BOX = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "linewidth": 0.7}


class _Samples(NamedTuple):
    """The data rows that are drawn over the predictions."""

    coordinates: np.ndarray  # (plotted columns, rows)
    targets: np.ndarray  # (rows,): values or class codes


def _read_samples(
    model: FittedModel, X: Table | None, y: Table | None, columns: list[Column], output_index: int
) -> _Samples:
    if X is None:
        return _Samples(np.empty((len(columns), 0)), np.empty(0, int))
    column_indices = [model.schema.columns.index(column) for column in columns]
    coordinates = model.to_numbers(X).T[column_indices]
    targets = model.target.read_targets(model.predict(X) if y is None else y)[output_index]
    row_indices = np.random.default_rng(0).permutation(len(targets))[:_MAX_SAMPLES]
    return _Samples(coordinates[:, row_indices], targets[row_indices])


def _get_curve_format(column: Column) -> str:
    return "o" if column.categories else "-"


def _draw_response_curve(
    ax: Axes, model: FittedModel, grid: SurfaceGrid, samples: _Samples, output_index: int
) -> None:
    (points,) = grid.axis_points
    ax.scatter(samples.coordinates[0], samples.targets, c="0.6", **_SAMPLE_STYLE)
    ax.plot(points, grid.predictions[:, output_index], _get_curve_format(grid.columns[0]))
    bounds = model.compute_output_bounds(grid.features)
    if bounds is not None:
        lower, upper = (decode_predictions(model.target, bound)[:, output_index] for bound in bounds)
        ax.fill_between(points, lower, upper, alpha=0.25)
    ax.set_ylabel(format_label(model.target.names[output_index]))


def _draw_probability_curves(ax: Axes, grid: SurfaceGrid, samples: _Samples) -> None:
    (points,) = grid.axis_points
    is_binary = grid.predictions.shape[1] == 2
    heights = samples.targets if is_binary else np.zeros(len(samples.targets))
    ax.scatter(samples.coordinates[0], heights, c=list(map(get_color, samples.targets)), **_SAMPLE_STYLE)
    ax.plot(points, grid.predictions, _get_curve_format(grid.columns[0]))
    if grid.is_rejected.any():
        ax.fill_between(points, 0, 1, where=grid.is_rejected.tolist(), color=_REJECTED_COLOR, zorder=0)
    ax.set_ylabel("probability")


def _draw_response_surface(
    ax: Axes, model: FittedModel, grid: SurfaceGrid, samples: _Samples, output_index: int
) -> None:
    x, y = grid.axis_points
    mesh = ax.pcolormesh(x, y, grid.predictions[:, output_index].reshape(len(y), len(x)), rasterized=True)
    sample_points = ax.scatter(*samples.coordinates, c=samples.targets, **_SAMPLE_STYLE)
    sample_points.set_norm(mesh.norm)
    ax.figure.colorbar(mesh, ax=ax, label=format_label(model.target.names[output_index]))


def _draw_decision_regions(ax: Axes, grid: SurfaceGrid, samples: _Samples) -> None:
    """Colour each point by its most probable class, with a saturation that rises with the probability."""
    x, y = grid.axis_points
    class_count = grid.predictions.shape[1]
    class_colors = np.array([to_rgb(get_color(index)) for index in range(class_count)])
    saturations = 0.5 * (grid.predictions.max(axis=1, keepdims=True) - 0.8 / class_count)
    colors = 1 - saturations * (1 - class_colors[grid.predictions.argmax(axis=1)])
    colors[grid.is_rejected] = to_rgb(_REJECTED_COLOR)
    ax.pcolormesh(x, y, colors.reshape(len(y), len(x), 3), rasterized=True)
    ax.scatter(*samples.coordinates, c=list(map(get_color, samples.targets)), **_SAMPLE_STYLE)


def _draw_class_legend(ax: Axes, target: ClassificationTarget, has_rejections: bool) -> None:
    patches = [
        Patch(color=get_color(index), label=format_label(label)) for index, label in enumerate(target.values)
    ]
    if has_rejections:
        patches.append(Patch(color=_REJECTED_COLOR, label="not sure"))
    title = format_label(target.name)
    ax.legend(
        handles=patches, title=title, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1), frameon=False
    )


def _draw_clause_grades(ax: Axes, model: TermModel, grid: SurfaceGrid) -> None:
    """Draw each rule's clause on the only plotted input, along the bottom of the axes."""
    (points,) = grid.axis_points
    colors = get_rule_colors(model)
    transform = ax.get_xaxis_transform()
    for rule_index, grades in model.compute_clause_grades(grid.columns[0].name, points).items():
        heights = _CLAUSE_HEIGHT * grades
        ax.fill_between(points, 0, heights, transform=transform, alpha=0.25, color=colors[rule_index])


def _draw_rule_outlines(ax: Axes, model: TermModel, grid: SurfaceGrid) -> None:
    """Draw a contour of each rule's clauses on the two plotted inputs, with its number at their peak."""
    positions = []
    input_values = []
    for column, points in zip(grid.columns, grid.axis_points, strict=True):
        if column.categories:  # Many points for each category, so that its contour is a rectangle.
            points = np.linspace(-0.499, len(column.categories) - 0.501, AXIS_POINT_COUNT)
        positions.append(points)
        input_values.append(points.round() if column.categories else points)
    x, y = positions

    plane_grades = model.compute_plane_grades([column.name for column in grid.columns], input_values)
    for rule_index, grades in islice(plane_grades.items(), _MAX_OUTLINED_RULES):
        level = _OUTLINE_LEVEL * grades.max()
        if grades.min() < level:
            ax.contour(x, y, grades, [level], colors="black", linewidths=0.7, alpha=0.6)
        plateau = np.argwhere(grades >= grades.max() * (1 - 1e-9))
        y_index, x_index = plateau[abs(plateau - plateau.mean(axis=0)).sum(axis=1).argmin()]
        number = str(rule_index + 1)
        ax.text(x[x_index], y[y_index], number, ha="center", va="center", size=8, bbox=_RULE_NUMBER_BOX)


def _select_columns(model: FittedModel, inputs: NameOrIndex | Sequence[NameOrIndex] | None) -> list[Column]:
    if inputs is None:
        inputs = model.used_columns[:2] or 0
    columns = [get_column(model, name) for name in to_name_list(inputs)]
    checks.require(len(columns) in (1, 2), f"inputs must name one or two columns, not {len(columns)}.")
    checks.require(len(set(columns)) == len(columns), f"inputs names {columns[0].name!r} twice.")
    return columns


def surface(
    model: object,
    X: Table | None = None,
    y: Table | None = None,
    *,
    inputs: NameOrIndex | Sequence[NameOrIndex] | None = None,
    at: Mapping[NameOrIndex, object] | None = None,
    output: NameOrIndex = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the response surface or the decision regions over one or two inputs.

    If the model has fuzzy terms, its rules are outlined and numbered. Points that a classifier rejects are
    grey, and a regressor's bounds are shaded along a curve.

    Args:
        model: a fitted model or estimator.
        X: rows to draw on top. At most 3,000 of them are sampled.
        y: the true values or labels of `X`. The default is the model's predictions.
        inputs: two names or indices, or one for a curve. The default is the two most important inputs.
        at: values of the other inputs, by name. The default is each one's mean or most frequent category.
        output: the name or index of the output, if there are several.
        ax: the axes to draw on. The default is a new figure's.

    Returns:
        The axes.

    Raises:
        ValueError: `model` is not fitted, a name is unknown, or `inputs` is not one or two distinct inputs.
    """
    model = require_fitted_model(model)
    columns = _select_columns(model, inputs)
    output_index = get_output_index(model.target, output)
    grid = evaluate_grid(model, columns, at or {})
    samples = _read_samples(model, X, y, columns, output_index)

    ax = get_or_create_axes(ax)
    is_curve = len(columns) == 1
    if isinstance(model.target, ClassificationTarget):
        draw_classes = _draw_probability_curves if is_curve else _draw_decision_regions
        draw_classes(ax, grid, samples)
        _draw_class_legend(ax, model.target, has_rejections=bool(grid.is_rejected.any()))
    else:
        draw_response = _draw_response_curve if is_curve else _draw_response_surface
        draw_response(ax, model, grid, samples, output_index)
    if isinstance(model, TermModel):
        draw_rules = _draw_clause_grades if is_curve else _draw_rule_outlines
        draw_rules(ax, model, grid)

    if set(model.used_columns) - {column.name for column in columns}:
        setting = "as given, or at their usual values" if at else "at their usual values"
        ax.set_title(f"other inputs {setting}", size=9, color="0.4")
    for axis, column in zip((ax.xaxis, ax.yaxis), columns, strict=False):
        label_axis(axis, column)
    return ax
