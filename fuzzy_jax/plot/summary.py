"""A whole figure that summarises a model."""

import math

from matplotlib.figure import Figure

from fuzzy_jax.models import TermModel
from fuzzy_jax.plot.arguments import require_fitted_model
from fuzzy_jax.plot.surfaces import surface
from fuzzy_jax.plot.terms import MAX_PANEL_COLUMNS, create_panel_grid, list_default_variables, memberships

# In inches.
_SURFACE_WIDTH = 6
_PANEL_WIDTH = 2.3
_PANEL_HEIGHT = 1.9
_MIN_HEIGHT = 4.8


def overview(model: object) -> Figure:
    """Plot a model's `surface` and, if it has fuzzy terms, its `memberships`.

    Args:
        model: a fitted model or estimator.

    Returns:
        A figure that does not belong to pyplot, so it needs no display.

    Raises:
        ValueError: `model` is not fitted.
    """
    model = require_fitted_model(model)
    if not isinstance(model, TermModel):
        figure = Figure(layout="constrained")
        surface(model, ax=figure.subplots())
        return figure

    names = list_default_variables(model)
    terms_width = 1 + _PANEL_WIDTH * min(len(names), MAX_PANEL_COLUMNS)
    height = max(_MIN_HEIGHT, _PANEL_HEIGHT * math.ceil(len(names) / MAX_PANEL_COLUMNS))
    figure = Figure(figsize=(_SURFACE_WIDTH + terms_width, height), layout="constrained")
    width_ratios = [_SURFACE_WIDTH, terms_width]
    surface_figure, terms_figure = figure.subfigures(1, 2, squeeze=False, width_ratios=width_ratios)[0]
    surface(model, ax=surface_figure.subplots())
    panels = create_panel_grid(terms_figure, len(names))
    memberships(model, names, ax=panels)
    for panel in panels:
        panel.set_box_aspect(0.7)
    return figure
