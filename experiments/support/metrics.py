"""Prediction errors, in NumPy."""

import numpy as np
from numpy.typing import ArrayLike


def compute_mse(predictions: ArrayLike, targets: ArrayLike) -> float:
    return float(np.mean((np.asarray(predictions) - np.asarray(targets)) ** 2))


def compute_rmse(predictions: ArrayLike, targets: ArrayLike) -> float:
    return compute_mse(predictions, targets) ** 0.5
