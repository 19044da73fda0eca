"""Plots of predictions against the true values."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from fuzzy_jax.core import checks
from fuzzy_jax.core.formatting import format_number
from fuzzy_jax.core.types import Table
from fuzzy_jax.models import FittedModel
from fuzzy_jax.plot.arguments import NameOrIndex, get_column, get_output_index, require_fitted_model
from fuzzy_jax.plot.matrices import draw_matrix
from fuzzy_jax.plot.style import format_label, get_or_create_axes, label_axis
from fuzzy_jax.tables import ClassificationTarget


class _Comparison(NamedTuple):
    """One output's values in the user's units, or class codes."""

    actual: np.ndarray  # (rows,)
    predicted: np.ndarray  # (rows,)
    label: str


def _compare_predictions(model: FittedModel, X: Table, y: Table, output: NameOrIndex) -> _Comparison:
    target = model.target
    output_index = get_output_index(target, output)
    outputs = model.compute_outputs(model.read_features(X))
    actual = target.read_targets(y)[output_index]
    row_count = outputs.shape[1]
    checks.require(len(actual) == row_count, f"X has {row_count} rows but y has {len(actual)}.")
    if isinstance(target, ClassificationTarget):
        predicted = target.compute_scores(outputs).argmax(axis=1)
    else:
        predicted = target.decode_outputs(outputs).reshape(row_count, -1)[:, output_index]
    return _Comparison(actual, predicted, format_label(target.names[output_index]))


def _compute_rmse(errors: np.ndarray) -> float:
    return float(np.mean(errors**2) ** 0.5)


def _draw_points(ax: Axes, x: np.ndarray, y: np.ndarray) -> None:
    """A scatter plot whose opacity decreases with the point count."""
    alpha = np.clip(20 / len(y) ** 0.5, 0.05, 0.8)
    ax.plot(x, y, ".", markersize=4, alpha=alpha, rasterized=True)


def fit(model: object, X: Table, y: Table, *, output: NameOrIndex = 0, ax: Axes | None = None) -> Axes:
    """Plot predictions against the true values or, for a classifier, the confusion matrix.

    Args:
        model: a fitted model or estimator.
        X: the inputs.
        y: the true values or labels.
        output: the name or index of the output, if there are several.
        ax: the axes to draw on. The default is a new figure's.

    Returns:
        The axes, with the RMSE or the accuracy as their title.

    Raises:
        ValueError: `model` is not fitted, `output` is unknown, or the row counts differ.
    """
    model = require_fitted_model(model)
    actual, predicted, label = _compare_predictions(model, X, y, output)
    ax = get_or_create_axes(ax, 5, 4.6)
    if isinstance(model.target, ClassificationTarget):
        classes = model.target.values
        counts = np.bincount(actual * len(classes) + predicted, minlength=len(classes) ** 2)
        draw_matrix(ax, counts.reshape(len(classes), -1), classes, classes, cmap="Blues")
        title = f"accuracy {np.mean(actual == predicted):.1%}"
        ax.set(xlabel=f"predicted {label}", ylabel=f"true {label}", title=title)
    else:
        _draw_points(ax, actual, predicted)
        ax.axline((actual[0], actual[0]), slope=1, color="black", linewidth=0.8)
        title = f"RMSE {format_number(_compute_rmse(actual - predicted))}"
        ax.set(xlabel=f"true {label}", ylabel=f"predicted {label}", title=title)
    return ax


def residuals(
    model: object,
    X: Table,
    y: Table,
    *,
    against: NameOrIndex | None = None,
    output: NameOrIndex = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the true values minus the predictions.

    Args:
        model: a fitted regressor or estimator.
        X: the inputs.
        y: the true values.
        against: the name or index of the input on the horizontal axis. The default is the prediction.
        output: the name or index of the output, if there are several.
        ax: the axes to draw on. The default is a new figure's.

    Returns:
        The axes.

    Raises:
        ValueError: `model` is not a fitted regressor, a name is unknown, or the row counts differ.
    """
    model = require_fitted_model(model)
    if isinstance(model.target, ClassificationTarget):
        raise ValueError("A classifier has no residuals; see plot.fit.")
    actual, predicted, label = _compare_predictions(model, X, y, output)
    ax = get_or_create_axes(ax)
    ax.set(xlabel=f"predicted {label}", ylabel=f"true - predicted {label}")
    x = predicted
    if against is not None:
        column = get_column(model, against)
        x = model.schema.read_columns(X)[model.schema.columns.index(column)]
        label_axis(ax.xaxis, column)
    _draw_points(ax, x, actual - predicted)
    ax.axhline(0, color="black", linewidth=0.8)
    return ax


def simulation(
    model: Any,
    u: Table | None,
    y: Table,
    *,
    start: int | None = None,
    output: NameOrIndex = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot a measured output beside an identified model's free-run simulation.

    Args:
        model: from `fz.dynamics.identify`.
        u: (rows,) or (rows, inputs), or None if the model has no inputs.
        y: (rows,) or (rows, outputs), the measured outputs.
        start: how many rows of `y` initialise the simulation. The default is the model's largest lag.
        output: the name or index of the output, if there are several.
        ax: the axes to draw on. The default is a new figure's.

    Returns:
        The axes. The legend gives the RMSE of the simulated rows.

    Raises:
        ValueError: `output` is unknown, or the signals do not match the model.
    """
    output_index = get_output_index(model.target, output)
    outputs = model.target.read_targets(y).T
    start = model.lags.depth if start is None else start
    simulated = model.simulate(u, outputs[:start], len(outputs)).reshape(outputs.shape)[:, output_index]
    measured = outputs[:, output_index]
    rmse = _compute_rmse(simulated[start:] - measured[start:])

    ax = get_or_create_axes(ax, 9, 3.4)
    ax.plot(measured, color="0.5", label="measured")
    ax.plot(simulated, label=f"simulated, RMSE {format_number(rmse, digits=3)}")
    ax.set(xlabel="row", ylabel=format_label(model.target.names[output_index]))
    ax.legend(fontsize=8)
    return ax
