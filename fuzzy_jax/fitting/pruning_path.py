"""Optimal brain surgeon: the sequence of parameter removals that raises a quadratic loss least."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fuzzy_jax.fitting.candidate import Candidate
from fuzzy_jax.fitting.parameter_groups import (
    ParameterKind,
    ParameterMask,
    ParameterVector,
    get_parameter_groups,
)

_MIN_VARIANCE = 1e-30
_MIN_DEVIATION = 1e-15


class PruningStep(NamedTuple):
    """The state after one removal."""

    vector: ParameterVector  # In float32, since a path holds one for each removal.
    free: ParameterMask


def compute_pruning_path(
    candidate: Candidate, find_removable: Callable[[np.ndarray], np.ndarray], max_cost: float
) -> list[PruningStep]:
    """Repeatedly remove the cheapest parameter, and adjust the others to compensate.

    Args:
        candidate: a fitted one. If its posterior is diagonal, the other parameters are not adjusted.
        find_removable: maps the current mask of free parameters to the mask of those that may be removed.
        max_cost: the path ends before a removal that costs this many nats.
    """
    free = candidate.free.copy()
    free_indices = np.flatnonzero(free)
    values = candidate.vector[free_indices]
    prior_mean = candidate.prior_mean[free_indices]
    prior_precision = candidate.prior.precision[free_indices]
    # Log firing is quadratic in a sharpness, so to first order a step of half its value removes its effect.
    is_sharpness = get_parameter_groups(candidate.layout).kinds[free_indices] == ParameterKind.SHARPNESS
    step_fractions = np.where(is_sharpness, 0.5, 1)

    variances, covariance_factor = candidate.require_statistics().posterior
    covariance = None
    if covariance_factor is not None:
        covariance = covariance_factor.T @ covariance_factor
        variances = np.diagonal(covariance)
    # Given the removals so far, the covariance is `covariance - downdates.T @ downdates`.
    downdates = np.zeros((0, len(free_indices)))

    path = []
    while True:
        cost_increases = (step_fractions * values) ** 2 / (2 * np.maximum(variances, _MIN_VARIANCE))
        # A removed parameter has no prior penalty.
        saved_penalties = prior_precision * (values * (1 - step_fractions) - prior_mean) ** 2 / 2
        costs = np.where(find_removable(free)[free_indices], cost_increases - saved_penalties, np.inf)
        index = np.argmin(costs)
        if not costs[index] < max_cost:  # Also true of NaN.
            return path
        if covariance is not None:
            downdate = covariance[index] - downdates[:, index] @ downdates
            downdate /= np.sqrt(max(downdate[index], _MIN_VARIANCE))
            step = step_fractions[index] * values[index]
            values = values - step * downdate / max(downdate[index], _MIN_DEVIATION)
            variances = variances - downdate**2
            downdates = np.vstack([downdates, downdate])
        free[free_indices[index]] = False
        vector = candidate.vector.astype(np.float32)
        vector[free_indices] = values
        path.append(PruningStep(vector, free.copy()))


def apply_pruning_step(candidate: Candidate, step: PruningStep) -> Candidate:
    """The unfitted candidate at `step` of the pruning path of `candidate`."""
    return replace(candidate, vector=step.vector.astype(np.float64)).keep_parameters(step.free)
