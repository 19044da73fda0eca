"""The paper in plain float64 NumPy, with loops and no shared code, as a reference for the tests.

The notation is the paper's: `c` holds the centres, `b` the widths and `w` the consequents of one output.
"""

from typing import NamedTuple

import numpy as np

MIN_WIDTH = 1e-3


class Iterate(NamedTuple):
    mse: float
    c: np.ndarray
    b: np.ndarray
    w: np.ndarray


def compute_strengths(c, b, x):
    """Eqs. (2), (4) and (20)."""
    mu = np.prod(np.exp(-0.5 * ((x - c) / b) ** 2), axis=1)
    return mu / mu.sum()


def compute_mse(c, b, w, xs, ys):
    """Eq. (5)."""
    return np.mean([(compute_strengths(c, b, x) @ w - y) ** 2 for x, y in zip(xs, ys, strict=True)])


def compute_gradients(c, b, w, x, target):
    """Eqs. (7), (8) and (6)."""
    phi = compute_strengths(c, b, x)
    y = phi @ w
    common_factor = (phi * (y - target) * (w - y))[:, None]
    return common_factor * (x - c) / b**2, common_factor * (x - c) ** 2 / b**3, phi * (y - target)


def run_descent(c, b, w, xs, ys, rows_by_epoch, rates=(0.01, 0.01, 0.1)):
    """Algorithm SDM on the given row indices. Returns the iterate at the start and after each epoch."""
    center_rate, width_rate, consequent_rate = rates
    trajectory = [Iterate(compute_mse(c, b, w, xs, ys), c, b, w)]
    for rows in rows_by_epoch:
        for row in rows:
            dc, db, dw = compute_gradients(c, b, w, xs[row], ys[row])
            c = c - center_rate * dc
            b = np.maximum(abs(b - width_rate * db), MIN_WIDTH)
            w = w - consequent_rate * dw
        trajectory.append(Iterate(compute_mse(c, b, w, xs, ys), c, b, w))
    return trajectory


def select_best(iterates):
    """The first of those with the lowest error."""
    return min(iterates, key=lambda iterate: iterate.mse)


def run_neural_gas(c, xs, rows, rate_start=0.1, rate_end=0.01, reach=0.7):
    """Eqs. (12)-(14) on the given row indices."""
    c = np.array(c, float)
    for t, row in enumerate(rows):
        rate = rate_start * (rate_end / rate_start) ** (t / len(rows))
        for rank, i in enumerate(np.argsort(np.linalg.norm(xs[row] - c, axis=1), kind="stable")):
            c[i] += rate * np.exp(-rank / reach) * (xs[row] - c[i])
    return c


def assign_cells(c, xs):
    """Eqs. (9) and (10)."""
    return np.array([np.argmin(np.linalg.norm(x - c, axis=1)) for x in xs])


def compute_variances(c, xs):
    """Eq. (15)."""
    cells = assign_cells(c, xs)
    return np.array([np.mean((xs[cells == i] - c[i]) ** 2, axis=0) for i in range(len(c))])


def compute_probabilities(xs, ys, neighbor_count):
    """Eqs. (16) and (17)."""
    changes = np.zeros(len(xs))
    for i in range(len(xs)):
        distances = np.linalg.norm(xs - xs[i], axis=1)
        neighbors = [j for j in np.argsort(distances, kind="stable") if j != i][:neighbor_count]
        changes[i] = sum(abs(ys[i] - ys[j]) / distances[j] for j in neighbors if distances[j] > 0)
    return changes / changes.sum()


def solve_consequents(c, b, xs, ys):
    """Eq. (24)."""
    return np.linalg.pinv(np.array([compute_strengths(c, b, x) for x in xs])) @ ys
