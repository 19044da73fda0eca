"""Finds the fewest rules whose training MSE reaches a target."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from fuzzy_jax.fitting.candidate import Candidate, sort_by_score
from fuzzy_jax.fitting.initialization import add_rules, list_rule_removals
from fuzzy_jax.fitting.search import RestartBudget, RuleSearch


class _HalvingStage(NamedTuple):
    reduction_factor: int  # One in this many of all the candidates continues.
    max_steps: int
    error_threshold: float  # The stage runs only if the best error is below this multiple of the target.


_FIRST_STAGE_STEPS = 15
_LATER_STAGES = (
    _HalvingStage(reduction_factor=3, max_steps=30, error_threshold=300),
    _HalvingStage(reduction_factor=8, max_steps=60, error_threshold=10),
)
_ROUNDS_PER_STAGE = 2
_MIN_SURVIVORS = 2
# Within this multiple of the target, the prior may be all that prevents reaching it.
_WEAK_PRIOR_ERROR_THRESHOLD = 3
_WEAK_PRIOR_PRECISION_FACTOR = 30
_WEAK_PRIOR_STEPS = 150

_GROWTH_BUDGET = RestartBudget(step_cost=3e8, max_count=96)
_REMOVAL_BUDGET = RestartBudget(step_cost=1e7, max_count=4)
_MAX_LOG_SHARPNESS_FACTOR = 1.5
_MAX_PARENTS = 3  # How many of the previous count's best fits receive new rules.


@dataclass(frozen=True, eq=False)
class ErrorTarget:
    """A training MSE to reach.

    Attributes:
        mse: in the user's units.
        output_variances: the factors that convert each scaled output's MSE to those units.
    """

    mse: float
    output_variances: Float[np.ndarray, " outputs"]

    def compute_mse(self, candidate: Candidate) -> float:
        """The training MSE of `candidate`, in the user's units."""
        return float(np.mean(candidate.require_statistics().mse * self.output_variances))

    def compute_error_ratio(self, candidate: Candidate) -> float:
        return self.compute_mse(candidate) / self.mse

    def is_reached_by(self, candidate: Candidate) -> bool:
        return self.compute_error_ratio(candidate) <= 1

    def sort_by_error(self, candidates: list[Candidate]) -> list[Candidate]:
        return sorted(candidates, key=self.compute_error_ratio)


def _record_lowest_error(search: RuleSearch, fit: Candidate) -> None:
    mse = fit.require_statistics().mse
    recorded_mse = search.error_history.get(fit.n_rules)
    if recorded_mse is None or mse.mean() < recorded_mse.mean():
        search.error_history[fit.n_rules] = mse


def _weaken_prior(fit: Candidate) -> Candidate:
    """A higher noise precision lowers the prior's weight relative to the data's."""
    return replace(fit, noise_precision=_WEAK_PRIOR_PRECISION_FACTOR * fit.noise_precision, damping=None)


def run_successive_halving(
    search: RuleSearch, candidates: list[Candidate], target: ErrorTarget
) -> list[Candidate]:
    """Fit all `candidates` for a few steps, and the best of them for more. The lowest error comes first."""
    trainer = search.trainer
    ranked = target.sort_by_error(search.fit_candidates(candidates, _ROUNDS_PER_STAGE, _FIRST_STAGE_STEPS))
    for stage in _LATER_STAGES:
        if target.compute_error_ratio(ranked[0]) < stage.error_threshold:
            survivor_count = max(_MIN_SURVIVORS, len(ranked) // stage.reduction_factor)
            survivors = trainer.fit_candidates(ranked[:survivor_count], _ROUNDS_PER_STAGE, stage.max_steps)
            ranked[:survivor_count] = target.sort_by_error(survivors)
    if 1 < target.compute_error_ratio(ranked[0]) < _WEAK_PRIOR_ERROR_THRESHOLD:
        starts = [_weaken_prior(fit) for fit in ranked[:_MIN_SURVIVORS]]
        refits = trainer.fit_candidates(
            starts, round_count=1, max_steps=_WEAK_PRIOR_STEPS, update_prior=False
        )
        ranked = target.sort_by_error(refits + ranked)
    _record_lowest_error(search, ranked[0])
    return ranked


def _create_candidates(search: RuleSearch, n_rules: int, previous_fits: list[Candidate]) -> list[Candidate]:
    """Random starts of varying sharpness, and half as many extensions of the best `previous_fits`."""
    restart_count = search.compute_restart_count(n_rules, _GROWTH_BUDGET)
    sharpness_factors = np.exp(search.trainer.rng.uniform(0, _MAX_LOG_SHARPNESS_FACTOR, restart_count))
    candidates = [search.create_candidate(n_rules, sharpness_factor=factor) for factor in sharpness_factors]
    parents = previous_fits[:_MAX_PARENTS]
    if parents:
        for index in range(restart_count // 2):
            candidates.append(add_rules(search.trainer, parents[index % len(parents)], n_rules))
    return candidates


def _remove_redundant_rules(search: RuleSearch, ranked: list[Candidate], target: ErrorTarget) -> Candidate:
    """Remove one rule at a time while `target` is reached. Returns the best-scoring fit that reaches it."""
    while ranked[0].n_rules > 2:
        parents = ranked[: search.compute_restart_count(ranked[0].n_rules, _REMOVAL_BUDGET)]
        children = [child for parent in parents for child in list_rule_removals(parent)]
        ranked_children = run_successive_halving(search, children, target)
        if not target.is_reached_by(ranked_children[0]):
            break
        ranked = ranked_children
    return sort_by_score([fit for fit in ranked if target.is_reached_by(fit)])[0]


def find_fewest_rules(search: RuleSearch, target: ErrorTarget, max_rules: int) -> Candidate:
    """A fit of the fewest rules that reach `target` or, if `max_rules` do not, the fit of lowest error."""
    ranked = []
    best_per_count = []
    n_rules = 0
    while n_rules < max_rules:
        count_increment = 1 + 3 * (n_rules // 12)  # Rule removal later covers the skipped counts.
        n_rules = min(max_rules, n_rules + count_increment)
        ranked = run_successive_halving(search, _create_candidates(search, n_rules, ranked), target)
        if target.is_reached_by(ranked[0]):
            return _remove_redundant_rules(search, ranked, target)
        best_per_count.append(ranked[0])
    return target.sort_by_error(best_per_count)[0]
