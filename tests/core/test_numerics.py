"""Scalers, losses and ridge regression, against SciPy and scikit-learn."""

import jax
import numpy as np
import pytest
from helpers import make_random_rules
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn.linear_model import Ridge
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from fuzzy_jax.core.inference import infer_rows
from fuzzy_jax.core.linear import solve_ridge
from fuzzy_jax.core.losses import LOGISTIC_LOSS, SOFTMAX_LOSS, SQUARED_LOSS
from fuzzy_jax.core.ops import NUMPY_OPS
from fuzzy_jax.core.rules import Rules, rescale_rules
from fuzzy_jax.core.scaling import Scaler, fit_min_max_scaler, fit_standard_scaler, make_symmetric_scaler

seeds = st.integers(0, 2**32)


@given(seeds)
def test_scalers_match_scikit_learn_and_invert(seed):
    values = np.random.default_rng(seed).normal([0, 1e6, 3], [1, 10, 0], (20, 3))
    for scaler, reference in [
        (fit_standard_scaler(values.T), StandardScaler()),
        (fit_min_max_scaler(values.T), MinMaxScaler()),
    ]:
        scaled = scaler.transform(values.T)
        np.testing.assert_allclose(scaled.T, reference.fit_transform(values), atol=1e-8)
        np.testing.assert_allclose(scaler.inverse_transform(scaled).T, values, atol=1e-8)
        np.testing.assert_allclose(scaler.invert_map().transform(scaled).T, values, atol=1e-8)


def test_symmetric_scaler_does_not_overflow():
    limits = np.array([[-1e308, 1.5e308], [2, 2]])
    np.testing.assert_allclose(make_symmetric_scaler(*limits.T).transform(limits), [[-1, 1], [0, 0]])


@given(seeds, st.sampled_from([0, 1]), st.booleans())
def test_rescaled_rules_are_the_same_function(seed, order, is_rotated):
    rng = np.random.default_rng(seed)
    rules = Rules._make(np.asarray(leaf, float) for leaf in make_random_rules(rng, 4, 3, 2, order))
    if is_rotated:
        rules = rules._replace(
            widths=rules.widths[:, :, None] * np.eye(3) + np.tril(rng.random((4, 3, 3)), -1)
        )
    input_scaler = Scaler(rng.normal(0, 100, 3), rng.uniform(0.01, 50, 3))
    output_scaler = Scaler(rng.normal(0, 100, 2), rng.uniform(0.01, 50, 2))
    x = rng.random((3, 5))
    rescaled = rescale_rules(rules, input_scaler, output_scaler)
    np.testing.assert_allclose(
        infer_rows(rescaled, input_scaler.inverse_transform(x), ops=NUMPY_OPS).output,
        output_scaler.inverse_transform(infer_rows(rules, x, ops=NUMPY_OPS).output),
        atol=1e-6,
    )


@pytest.mark.parametrize("magnitude", [1, 1e4])
def test_losses_are_negative_log_likelihoods(rng, magnitude):
    scores = magnitude * rng.normal(size=(3, 10))
    indicators = np.eye(3)[rng.integers(3, size=10)].T
    np.testing.assert_allclose(SQUARED_LOSS.compute_errors(scores, indicators), (scores - indicators) ** 2)
    expected = -np.sum(indicators * special.log_softmax(scores, axis=0), axis=0)
    np.testing.assert_allclose(SOFTMAX_LOSS.compute_errors(scores, indicators)[0], expected, atol=1e-12)
    expected = -special.log_expit(np.where(indicators[0], scores[0], -scores[0]))
    np.testing.assert_allclose(
        LOGISTIC_LOSS.compute_errors(scores[:1], indicators[:1])[0], expected, atol=1e-9
    )
    np.testing.assert_allclose(LOGISTIC_LOSS.compute_probabilities(scores[:1])[1], special.expit(scores[0]))


@pytest.mark.parametrize("solve", [solve_ridge, jax.jit(solve_ridge)], ids=["host", "traced"])
def test_ridge_matches_scikit_learn(rng, solve):
    design = rng.normal(size=(30, 4))
    targets = rng.normal(size=(30, 2))
    expected = Ridge(2.0, fit_intercept=False).fit(design, targets).coef_.T
    np.testing.assert_allclose(solve(design, targets, 2.0), expected, atol=1e-5)
