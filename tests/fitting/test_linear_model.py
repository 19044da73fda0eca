"""The evidence updates and the pruning path on one linear rule, where both have closed forms."""

from dataclasses import replace

import numpy as np
import pytest

from fuzzy_jax.fitting import evidence
from fuzzy_jax.fitting.candidate import Candidate
from fuzzy_jax.fitting.parameter_groups import ParameterKind, get_parameter_groups
from fuzzy_jax.fitting.pruning_path import apply_pruning_step, compute_pruning_path
from fuzzy_jax.fitting.task_config import REGRESSION_CONFIG
from fuzzy_jax.training.layout import RuleLayout

ROW_COUNT = 60
TRUE_COEFFICIENTS = np.array([0.3, 2.0, 0.02, -1.0, 0.2])  # The intercept comes first.
LAYOUT = RuleLayout(capacity=1, n_inputs=4, n_outputs=1, order=1)
KINDS = get_parameter_groups(LAYOUT).kinds
IS_COEFFICIENT = np.isin(KINDS, [ParameterKind.INTERCEPT, ParameterKind.SLOPE])


@pytest.fixture
def table(rng):
    """The design matrix, whose inputs are correlated, and the targets."""
    x = rng.normal(size=(ROW_COUNT, 4)) + rng.normal(size=(ROW_COUNT, 1))
    design = np.column_stack([np.ones(ROW_COUNT), x])
    return design, design @ TRUE_COEFFICIENTS + 0.5 * rng.normal(size=ROW_COUNT)


def solve_ridge(design, y, penalties):
    return np.linalg.solve(design.T @ design + np.diag(penalties), design.T @ y)


def refit_exactly(candidate, design, y):
    """`candidate` at its posterior mode, with statistics."""
    (noise_precision,) = candidate.noise_precision
    coefficients = solve_ridge(design, y, candidate.prior.precision[IS_COEFFICIENT] / noise_precision)
    vector = np.zeros(LAYOUT.size)
    vector[IS_COEFFICIENT] = coefficients
    candidate = replace(candidate, vector=vector)
    residual_squares = noise_precision * np.sum((design @ coefficients - y) ** 2, keepdims=True)
    curvature = noise_precision * design.T @ design
    statistics = evidence.compute_fit_statistics(
        candidate, residual_squares.item() / 2, curvature, residual_squares, ROW_COUNT
    )
    return replace(candidate, statistics=statistics)


def fit_linear_rule(design, y, prior_precision, noise_precision):
    candidate = Candidate(
        layout=LAYOUT,
        vector=np.zeros(LAYOUT.size),
        free=IS_COEFFICIENT,
        prior_mean=np.zeros(LAYOUT.size),
        group_precisions=np.full((len(ParameterKind), 4), prior_precision),
        noise_precision=np.array([noise_precision]),
    )
    return refit_exactly(candidate, design, y)


def test_statistics_match_ridge_hat_matrix(table):
    design, y = table
    fit = fit_linear_rule(design, y, prior_precision=40.0, noise_precision=4.0)
    hat_matrix = design @ np.linalg.solve(design.T @ design + 10 * np.eye(5), design.T)
    mse = np.mean((hat_matrix @ y - y) ** 2)
    cross_validation_error = mse / (1 - np.trace(hat_matrix) / ROW_COUNT) ** 2
    assert fit.total_dof == pytest.approx(np.trace(hat_matrix), rel=1e-5)
    assert fit.statistics.mse == pytest.approx([mse])
    assert fit.score == pytest.approx(ROW_COUNT / 2 * np.log(cross_validation_error), rel=1e-5)


def test_evidence_updates_converge_to_stationary_marginal_likelihood(table):
    design, y = table
    fit = fit_linear_rule(design, y, prior_precision=1.0, noise_precision=1.0)
    for _ in range(30):
        fit = refit_exactly(evidence.update_hyperparameters(fit, ROW_COUNT), design, y)

    def compute_log_evidence(log_precisions):
        """The log density of `y` with the coefficients integrated out. The noise precision comes last."""
        variances = np.exp(-log_precisions)
        covariance = (design * variances[:-1]) @ design.T + variances[-1] * np.eye(ROW_COUNT)
        return -(np.linalg.slogdet(covariance)[1] + y @ np.linalg.solve(covariance, y)) / 2

    precisions = np.append(fit.prior.precision[IS_COEFFICIENT], fit.noise_precision)
    log_precisions = np.log(precisions)
    gradient = np.array(
        [
            (compute_log_evidence(log_precisions + step) - compute_log_evidence(log_precisions - step)) / 2e-4
            for step in 1e-4 * np.eye(6)
        ]
    )
    assert gradient[-1] == pytest.approx(0, abs=1e-3)

    # Each slope's precision has a gamma hyperprior, whose mean is the estimate that pools all the slopes.
    hyperprior = REGRESSION_CONFIG.hyperprior
    is_slope = KINDS == ParameterKind.SLOPE
    pooled_dof = fit.statistics.effective_dof[is_slope].sum() + hyperprior.kind_pseudocount
    prior_squares = hyperprior.kind_pseudocount / hyperprior.initial_precisions[ParameterKind.SLOPE]
    pooled_precision = pooled_dof / (np.sum(fit.vector[is_slope] ** 2) + prior_squares)
    hyperprior_gradient = hyperprior.input_pseudocount / 2 * (1 - precisions[1:-1] / pooled_precision)
    np.testing.assert_allclose(gradient[1:-1] + hyperprior_gradient, 0, atol=1e-3)


@pytest.mark.parametrize(
    ("curvature", "is_factorized"), [([[1, 1.00001], [1.00001, 1]], True), ([[1.0, 5], [5, 1]], False)]
)
def test_indefinite_curvature_gives_positive_variances(curvature, is_factorized):
    posterior = evidence.compute_posterior(np.array(curvature), np.full(2, 1e-9))
    assert (posterior.covariance_factor is not None) == is_factorized
    assert (posterior.variances > 0).all()
    assert np.isfinite(posterior.variances).all()


def find_free_slopes(free):
    return free & (KINDS == ParameterKind.SLOPE)


def test_pruning_path_matches_backward_elimination(table):
    design, y = table
    fit = fit_linear_rule(design, y, prior_precision=1e-9, noise_precision=4.0)
    path = compute_pruning_path(fit, find_free_slopes, np.inf)
    assert len(path) == 4

    def solve_without(removed_columns):
        coefficients = np.zeros(5)
        columns = np.delete(np.arange(5), removed_columns)
        coefficients[columns] = np.linalg.lstsq(design[:, columns], y)[0]
        return coefficients

    removed_columns = []
    for step in path:
        errors = {
            column: np.sum((design @ solve_without([*removed_columns, column]) - y) ** 2)
            for column in {1, 2, 3, 4} - set(removed_columns)
        }
        removed_columns.append(min(errors, key=errors.get))
        pruned = apply_pruning_step(fit, step)
        assert np.flatnonzero(~pruned.free[IS_COEFFICIENT]).tolist() == sorted(removed_columns)
        np.testing.assert_allclose(pruned.vector[IS_COEFFICIENT], solve_without(removed_columns), atol=1e-5)


def test_pruning_path_stops_at_max_cost(table):
    design, y = table
    fit = fit_linear_rule(design, y, prior_precision=1e-9, noise_precision=4.0)
    pruned = apply_pruning_step(fit, compute_pruning_path(fit, find_free_slopes, np.inf)[0])

    def compute_loss(candidate):
        return 4.0 * np.sum((design @ candidate.vector[IS_COEFFICIENT] - y) ** 2) / 2

    first_cost = compute_loss(pruned) - compute_loss(fit)
    assert len(compute_pruning_path(fit, find_free_slopes, 0.99 * first_cost)) == 0
    assert len(compute_pruning_path(fit, find_free_slopes, 1.01 * first_cost)) == 1
