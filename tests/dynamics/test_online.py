"""Recursive least squares and hybrid learning."""

import jax
import numpy as np
import pytest
from helpers import make_random_data

import fuzzy_jax as fz
from fuzzy_jax.dynamics import grid_rules, online


@jax.jit
def fit_kalman_weights(design, y, variance, forgetting):
    def learn_sample(state, sample):
        return online.kalman_step(state, *sample, forgetting)

    initial_state = online.kalman_start(np.zeros(design.shape[1]), variance)
    final_state, _ = jax.lax.scan(learn_sample, initial_state, (design, y))
    return final_state.weights[:, 0]


@pytest.mark.parametrize(("forgetting", "variance"), [(1.0, 0.5), (0.95, 1e4)])
def test_recursive_least_squares_matches_weighted_ridge_regression(forgetting, variance, rng):
    design = rng.normal(size=(60, 5))
    y = rng.normal(size=60)
    weights = forgetting ** np.arange(60)[::-1]
    expected = np.linalg.solve(design.T * weights @ design + np.eye(5) / variance, design.T @ (weights * y))
    np.testing.assert_allclose(fit_kalman_weights(design, y, variance, forgetting), expected, atol=1e-4)


def test_forgetting_in_float32_recovers_after_constant_inputs_and_nan(rng):
    design = np.r_[np.ones((50_000, 3)), rng.normal(size=(200, 3))]
    y = np.r_[np.ones(50_000), design[50_000:] @ [1, 2, 3]]
    y[7] = np.nan
    np.testing.assert_allclose(fit_kalman_weights(design, y, 1e4, 0.9), [1, 2, 3], atol=1e-3)


def test_hybrid_learning_has_lower_error_than_kalman_learning_alone(rng):
    x, y = make_random_data(rng, 4000)

    @jax.jit
    def compute_final_mse(rate):
        initial_state = online.hybrid_start(grid_rules([(0, 1)] * 2, 2, order=1))
        final_state, _ = online.learn(initial_state, x, y, rate, 0.995)
        return fz.mse(final_state.rules, x, y)

    assert float(compute_final_mse(0.1)) < 0.7 * float(compute_final_mse(0.0))
