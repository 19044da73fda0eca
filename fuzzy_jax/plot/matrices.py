"""Matrices as images with a number in each cell."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from jaxtyping import Shaped
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.image import AxesImage

from fuzzy_jax.core.formatting import format_number
from fuzzy_jax.core.options import validate_choice
from fuzzy_jax.core.types import Table
from fuzzy_jax.plot.style import format_label, get_or_create_axes, needs_log_scale

_MAX_ANNOTATED_CELLS = 225
_LUMINANCE_WEIGHTS = (0.3, 0.6, 0.1)  # Of red, green and blue.
_MIN_LIGHT_LUMINANCE = 0.55


def _format_tick(value: object) -> str:
    return format_number(value) if isinstance(value, float) else format_label(value)


def _annotate_cells(ax: Axes, image: AxesImage, matrix: Shaped[np.ndarray, "rows columns"]) -> None:
    for (row, column), value in np.ndenumerate(matrix):
        if np.isfinite(value):
            luminance = np.dot(image.to_rgba(value)[:3], _LUMINANCE_WEIGHTS)
            color = "white" if luminance < _MIN_LIGHT_LUMINANCE else "black"
            text = str(value) if matrix.dtype.kind == "i" else format_number(value, digits=2)
            ax.text(column, row, text, ha="center", va="center", size=8, color=color)


def draw_matrix(
    ax: Axes,
    matrix: Shaped[np.ndarray, "rows columns"],
    row_labels: Collection,
    column_labels: Collection,
    **image_options: Any,
) -> AxesImage:
    """Draw `matrix` with labelled ticks. `image_options` are passed to `imshow`."""
    image = ax.imshow(matrix, aspect="auto", **image_options)
    ax.set_xticks(range(len(column_labels)), list(map(_format_tick, column_labels)))
    ax.set_yticks(range(len(row_labels)), list(map(_format_tick, row_labels)))
    if matrix.size <= _MAX_ANNOTATED_CELLS:
        _annotate_cells(ax, image, matrix)
    return image


def heatmap(
    frame: Table,
    value: str,
    rows: str,
    columns: str,
    *,
    statistic: str | Callable = "median",
    ax: Axes | None = None,
) -> Axes:
    """Plot a sweep's results over two of its axes.

    Args:
        frame: a pandas data frame with one row for each trial.
        value: the column to aggregate.
        rows: the column on the vertical axis.
        columns: the column on the horizontal axis.
        statistic: a pandas aggregation. The default is the median, since one failed trial dominates a mean.
        ax: the axes to draw on. The default is a new figure's.

    Returns:
        The axes.

    Raises:
        ValueError: `frame` lacks one of the three columns.
    """
    for argument_name, name in {"value": value, "rows": rows, "columns": columns}.items():
        validate_choice(name, argument_name, tuple(frame.columns))
    groups = frame[value].astype(float).groupby([frame[rows], frame[columns]])
    table = groups.agg(statistic).unstack()
    matrix = table.to_numpy(float)
    norm = LogNorm() if needs_log_scale(matrix[np.isfinite(matrix)]) else Normalize()

    ax = get_or_create_axes(ax)
    image = draw_matrix(ax, matrix, table.index, table.columns, norm=norm, origin="lower", cmap="viridis_r")
    statistic_name = getattr(statistic, "__name__", statistic)
    ax.figure.colorbar(image, ax=ax, label=format_label(f"{statistic_name} {value}"))
    ax.set(xlabel=format_label(columns), ylabel=format_label(rows))
    return ax
