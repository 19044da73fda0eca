"""Labels synthetic inputs with an ensemble's median, for one readable model to be refitted to.

Fits that match the training rows equally well can differ widely between those rows. Their median rarely does.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

Fit = TypeVar("Fit")
STUDENT_COUNT = 2  # How many of the best fits are refitted to the labels.
_MIN_ENSEMBLE_SIZE = 3


class TeacherLabels(NamedTuple):
    """Both fields have the shape of one teacher's predictions."""

    median: np.ndarray
    teacher_variance: np.ndarray


def select_teachers(
    ranked_fits: Sequence[Fit], log_errors: Sequence[float], max_error_ratio: float, min_count: int = 0
) -> list[Fit]:
    """The first `min_count` fits, and those within `max_error_ratio` of the first one's error.

    The result is empty if there are too few for a median to be robust.
    """
    limit = log_errors[0] + np.log(max_error_ratio)
    teachers = [fit for rank, fit in enumerate(ranked_fits) if rank < min_count or log_errors[rank] <= limit]
    return teachers if len(teachers) >= _MIN_ENSEMBLE_SIZE else []


def compute_teacher_labels(teachers: Sequence[Fit], predict: Callable[[Fit], np.ndarray]) -> TeacherLabels:
    """Combine `predict(teacher)`, each teacher's predictions at the synthetic inputs."""
    predictions = np.array([predict(teacher) for teacher in teachers])
    return TeacherLabels(np.median(predictions, axis=0), predictions.var(axis=0))
