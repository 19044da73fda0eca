"""Selects a dynamic model's size by its simulation error on held-out blocks of time."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from fuzzy_jax.dynamics.flat_model import FlatModel
from fuzzy_jax.dynamics.flat_rules import RulePrecisions
from fuzzy_jax.dynamics.problem import IdentificationProblem
from fuzzy_jax.runtime.progress import ProgressReporter
from fuzzy_jax.runtime.threads import map_on_threads
from fuzzy_jax.selection.size_search import SelectionResult, SizeCriterion, select_model_size
from fuzzy_jax.selection.splits import assign_block_folds

BLOCK_COUNT = 12
MIN_LONG_RECORD_ROWS = 4000  # A record this long needs only one fold, and no distillation.
_FOLD_COUNT = 4
_SIZE_CRITERION = SizeCriterion(min_gain=0.05, max_failures=2, negligible_loss=1e-9)
_RULE_PRIORS = (
    RulePrecisions(centers=10, sharpness=100, consequents=20),  # For nearly linear plants.
    RulePrecisions(centers=1, sharpness=3, consequents=3),  # For strongly nonlinear plants.
)


class Fold(NamedTuple):
    training_mask: np.ndarray  # (rows,)
    linear_model: FlatModel  # Fitted to those rows.


class FoldFit(NamedTuple):
    """A model that was fitted to one fold, with its scaled simulation errors."""

    model: FlatModel
    size: int
    prior_index: int
    record_mse: float  # On the whole record, the held-out rows included.
    validation_mse: np.ndarray  # (outputs,)


def _make_folds(problem: IdentificationProblem) -> list[Fold]:
    rows = problem.segment_rows
    fold_indices = np.zeros(len(problem.data.weights), int)
    fold_indices[rows] = assign_block_folds(rows.size, BLOCK_COUNT, _FOLD_COUNT).reshape(rows.shape)

    def make_fold(fold_index: int) -> Fold:
        training_mask = fold_indices != fold_index
        linear_model = problem.refine_model(problem.solve_linear_model(training_mask), training_mask)
        return Fold(training_mask, linear_model)

    return map_on_threads(make_fold, range(_FOLD_COUNT if rows.size < MIN_LONG_RECORD_ROWS else 1))


def compute_validation_mse(fits: list[FoldFit]) -> Float[np.ndarray, " outputs"]:
    """The held-out error of one size's `fits`, under the better prior.

    The mean over folds and restarts is geometric, or a fold that holds out a whole regime would dominate.
    """
    prior_count = 1 + max(fit.prior_index for fit in fits)
    log_errors = [
        np.log([fit.validation_mse for fit in fits if fit.prior_index == prior_index]).mean(axis=0)
        for prior_index in range(prior_count)
    ]
    return min(np.exp(log_errors), key=np.mean)


def cross_validate_sizes(
    problem: IdentificationProblem,
    sizes: Sequence[int],
    restart_count: int,
    seed: int,
    report_stage: ProgressReporter,
) -> SelectionResult[FoldFit]:
    """Fit increasing `sizes` to every fold, until larger ones stop being clearly better."""

    def fit_size(size: int, folds: Sequence[Fold], _: list[FoldFit]) -> list[FoldFit]:
        def fit_fold(indices: tuple[int, int, int]) -> FoldFit:
            prior_index, fold_index, _ = indices
            training_mask, linear_model = folds[fold_index]
            precisions = _RULE_PRIORS[prior_index]
            model = problem.fit_model(size, training_mask, linear_model, precisions, (seed, size, *indices))
            record_mse = float(problem.compute_mse(model, problem.all_rows).mean())
            return FoldFit(model, size, prior_index, record_mse, problem.compute_mse(model, ~training_mask))

        report_stage(f"size {size}")
        is_randomized = problem.model_kind == "rules" and size > 1
        prior_indices = range(len(_RULE_PRIORS) if is_randomized else 1)
        restart_indices = range(restart_count if is_randomized else 1)
        return map_on_threads(fit_fold, product(prior_indices, range(len(folds)), restart_indices))

    return select_model_size(fit_size, compute_validation_mse, sizes, _make_folds(problem), _SIZE_CRITERION)
