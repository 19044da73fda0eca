"""Chooses a model's size by validation: sizes grow until larger ones stop being clearly better."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Generic, TypeVar

import numpy as np

Fit = TypeVar("Fit")
Split = TypeVar("Split")


@dataclass(frozen=True)
class SizeCriterion:
    """When a larger size is accepted, and when the search stops.

    Attributes:
        min_gain: the fraction of the selected size's loss that a larger size must remove.
        min_gain_per_unit: added to `min_gain` for each added rule, leaf or other unit.
        min_standard_errors: the gain must also exceed this many standard errors of the paired differences.
        max_failures: the search stops after this many rejected sizes in a row.
        max_exempt_size: rejecting a size up to this one does not count as a failure.
        min_costly_size: from this size on, one failure stops the search.
        negligible_loss: the search stops once the selected loss is below this.
    """

    min_gain: float = 0.0
    min_gain_per_unit: float = 0.0
    min_standard_errors: float = 0.0
    max_failures: int = 2
    max_exempt_size: int = 0
    min_costly_size: float = np.inf
    negligible_loss: float = 0.0


@dataclass(frozen=True)
class SelectionResult(Generic[Fit]):
    """The selected `size`, and the fits and mean validation loss of every size that was tried."""

    size: int
    fits: dict[int, list[Fit]]
    losses: dict[int, float]


def _is_clearly_lower(
    losses: np.ndarray, reference: np.ndarray, min_gain: float, min_standard_errors: float
) -> bool:
    gains = reference - losses
    standard_error = gains.std() / np.sqrt(len(gains))
    return bool(gains.mean() > max(min_gain * reference.mean(), min_standard_errors * standard_error))


def select_model_size(
    fit: Callable[[int, Sequence[Split], list[Fit]], list[Fit]],
    score: Callable[[list[Fit]], np.ndarray],
    sizes: Sequence[int],
    splits: Sequence[Split],
    criterion: SizeCriterion,
) -> SelectionResult[Fit]:
    """Try `sizes` in increasing order.

    Args:
        fit: `fit(size, splits, previous_fits)` returns that size's fits. It may grow the previous size's.
        score: the validation losses of one size's fits, as a vector that is paired across sizes.
        sizes: increasing.
        splits: passed to `fit`.
        criterion: the acceptance and stopping rule.
    """
    fits = {sizes[0]: fit(sizes[0], splits, [])}
    selected_size = sizes[0]
    selected_losses = score(fits[selected_size])
    mean_losses = {selected_size: float(selected_losses.mean())}
    failure_count = 0
    for previous_size, size in pairwise(sizes):
        max_failures = criterion.max_failures if previous_size < criterion.min_costly_size else 1
        if failure_count >= max_failures or selected_losses.mean() < criterion.negligible_loss:
            break
        fits[size] = fit(size, splits, fits[previous_size])
        losses = score(fits[size])
        min_gain = criterion.min_gain + criterion.min_gain_per_unit * (size - selected_size)
        # A rejected size with the lowest loss so far does not count as a failure: gains may accumulate.
        is_improving = losses.mean() <= (1 - min_gain) * min(mean_losses.values())
        if _is_clearly_lower(losses, selected_losses, min_gain, criterion.min_standard_errors):
            selected_size = size
            selected_losses = losses
            failure_count = 0
        elif size > criterion.max_exempt_size and not is_improving:
            failure_count += 1
        mean_losses[size] = float(losses.mean())
    return SelectionResult(selected_size, fits, mean_losses)
