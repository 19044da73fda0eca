"""Chapter 8's three ways to select columns of any design matrix: wavelets, rule strengths or lags.

Each returns the most useful column first, and a smaller `count` gives a prefix of the same result.
"""

import numpy as np
from jaxtyping import Int

from fuzzy_jax.core import checks
from fuzzy_jax.core.linear import compute_ridge_gram
from fuzzy_jax.core.precision import enable_widest_floats
from fuzzy_jax.core.types import Table

_MIN_SQUARED_NORM = 1e-10  # Below this, a unit column lies in the span of the selected ones.
_RIDGE = 1e-9


def _normalize_columns(design: Table, y: Table) -> tuple[np.ndarray, np.ndarray]:
    """`design` with columns of unit length, and `y` as a matrix."""
    with enable_widest_floats():
        design, y = checks.to_training_matrices(design, y)
    norms = np.linalg.norm(design, axis=0)
    return design / np.where(norms > 0, norms, 1), y.astype(float)


def _select_forward(design: Table, y: Table, count: int, orthogonalize: bool) -> np.ndarray:
    columns, residuals = _normalize_columns(design, y)
    selected_indices = []
    while len(selected_indices) < count:
        squared_norms = np.sum(columns**2, axis=0)
        gains = np.sum((columns.T @ residuals) ** 2, axis=1) / np.maximum(squared_norms, _MIN_SQUARED_NORM)
        gains[squared_norms <= _MIN_SQUARED_NORM] = -1
        gains[selected_indices] = -1
        best_index = int(gains.argmax())
        if gains[best_index] < 0:
            break
        selected_indices.append(best_index)
        direction = columns[:, best_index, None] / np.sqrt(squared_norms[best_index])
        residuals = residuals - direction @ (direction.T @ residuals)
        if orthogonalize:
            columns = columns - direction @ (direction.T @ columns)
    return np.array(selected_indices, int)


def residual(design: Table, y: Table, count: int) -> Int[np.ndarray, " selected"]:
    """Matching pursuit: select the column most correlated with the residual, and subtract its projection.

    Args:
        design: (rows, columns).
        y: (rows,) or (rows, outputs).
        count: the most columns to select.

    Returns:
        Column indices, the most useful first. A column of zeros is never selected.

    Raises:
        ValueError: the row counts differ, or a value is not finite.
    """
    return _select_forward(design, y, count, orthogonalize=False)


def orthogonal(design: Table, y: Table, count: int) -> Int[np.ndarray, " selected"]:
    """Orthogonal least squares: select the column that lowers the least-squares error most.

    Args:
        design: (rows, columns).
        y: (rows,) or (rows, outputs).
        count: the most columns to select.

    Returns:
        Linearly independent columns' indices, the most useful first.

    Raises:
        ValueError: the row counts differ, or a value is not finite.

    Example:
        >>> orthogonal(np.eye(3), [1, 5, 2], count=2).tolist()
        [1, 2]
    """
    return _select_forward(design, y, count, orthogonalize=True)


def backward(design: Table, y: Table, count: int) -> Int[np.ndarray, " selected"]:
    """Backward elimination: from all columns, remove the one that raises the least-squares error least.

    Args:
        design: (rows, columns).
        y: (rows,) or (rows, outputs).
        count: the most columns to select.

    Returns:
        Column indices, the last to be removed first.

    Raises:
        ValueError: the row counts differ, or a value is not finite.
    """
    columns, y = _normalize_columns(design, y)
    inverse_gram = np.linalg.inv(compute_ridge_gram(columns, _RIDGE))
    weights = inverse_gram @ (columns.T @ y)
    removed_indices = []
    for _ in range(columns.shape[1]):
        costs = np.sum(weights**2, axis=1) / np.maximum(np.diagonal(inverse_gram), 1e-300)
        costs[removed_indices] = np.inf
        index = int(costs.argmin())
        removed_indices.append(index)
        # A rank-one update gives the solution with that column's weight fixed at zero.
        factors = inverse_gram[:, index, None] / inverse_gram[index, index]
        weights = weights - factors * weights[index]
        inverse_gram = inverse_gram - factors * inverse_gram[index]
    return np.array(removed_indices[::-1][:count], int)


SELECTORS = {"residual": residual, "orthogonal": orthogonal, "backward": backward}
