"""The certainty grade of a classification from fuzzy class scores."""

import numpy as np

from fuzzy_jax.core.intervals import Interval
from fuzzy_jax.core.types import Table


def compute_class_margins(scores: Interval) -> np.ndarray:
    """Each class's lower end minus the highest upper end of the other classes. Classes are the last axis."""
    lower, upper = map(np.asarray, scores)
    sorted_upper = np.sort(upper, axis=-1)
    highest = sorted_upper[..., -1:]
    second_highest = sorted_upper[..., -2:-1]
    return lower - np.where(upper == highest, second_highest, highest)


def certainty(cuts: Interval, levels: Table) -> tuple[np.ndarray, np.ndarray]:
    """Find each row's class and its certainty grade.

    Args:
        cuts: (levels, rows, classes): the alpha-cuts of the class scores, interpolated linearly.
        levels: (levels,), increasing from 0 to 1.

    Returns:
        `(class_indices, grades)`, each (rows,). A grade is 1 minus the lowest level from which the class's
        cut lies entirely above all the others, or 0 if there is no such level.

    Example:
        >>> lower, upper = np.array([[[[2, 0]], [[4, 1]]], [[[5, 3]], [[4, 1]]]])
        >>> certainty(Interval(lower, upper), [0, 1])
        (array([0]), array([0.75]))
    """
    class_margins = compute_class_margins(cuts)
    class_indices = class_margins[-1].argmax(axis=1)
    margins = class_margins[:, np.arange(len(class_indices)), class_indices]
    # For each step between two levels, the fraction of it on which the margin is positive.
    increases = np.diff(margins, axis=0)
    crossing_fractions = np.clip(margins[1:] / np.where(increases > 0, increases, np.inf), 0, 1)
    positive_fractions = np.where(margins[:-1] > 0, 1, crossing_fractions)
    return class_indices, np.diff(np.asarray(levels)) @ positive_fractions
