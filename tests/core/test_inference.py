import jax
import jax.numpy as jnp
import numpy as np
import paper
import pytest
from helpers import assert_close, make_random_data, make_random_rules, to_paper_arrays
from hypothesis import given
from hypothesis import strategies as st

import fuzzy_jax as fz
from fuzzy_jax.core.rules import make_active_mask, mask_inactive_rules


def test_membership_width_is_the_standard_deviation():
    assert fz.membership(7.0, center=5.0, width=2.0) == pytest.approx(0.60653066)


def test_inference_and_error_follow_the_paper(rng):
    rules = make_random_rules(rng, 5, 3)
    x, y = make_random_data(rng, n_inputs=3)
    c, b, w = to_paper_arrays(rules)
    assert_close(fz.strengths(rules, x[0]), paper.compute_strengths(c, b, x[0]))
    assert_close(fz.predict(rules, x)[:, 0], np.array([paper.compute_strengths(c, b, row) @ w for row in x]))
    assert_close(fz.mse(rules, x, y), paper.compute_mse(c, b, w, x, y))


def test_linear_consequents_with_several_outputs(rng):
    rules = make_random_rules(rng, 3, 2, n_outputs=4, order=1)
    x = rng.random(2)
    c, b, w = map(np.asarray, rules)
    assert_close(fz.infer(rules, x), np.einsum("r,t,rto->o", paper.compute_strengths(c, b, x), [1, *x], w))


@given(st.integers(0, 2**32), st.sampled_from([1, 50, 1e6, 1e30]))
def test_output_is_bounded_by_the_consequents_at_any_distance(seed, distance):
    rng = np.random.default_rng(seed)
    rules = make_random_rules(rng)
    x = distance * rng.normal(size=2)
    assert fz.strengths(rules, x).sum() == pytest.approx(1, abs=1e-6)
    assert rules.consequents.min() - 1e-6 <= fz.infer(rules, x)[0] <= rules.consequents.max() + 1e-6


def test_inactive_rules_change_neither_outputs_nor_gradients(rng):
    rules = make_random_rules(rng, 6)
    x, y = make_random_data(rng)
    active = make_active_mask(3, 6)
    compute_gradients = jax.jit(jax.grad(fz.mse))
    active_rules = fz.Rules(*(leaf[:3] for leaf in rules))
    expected_gradients = jax.tree.map(
        lambda leaf: jnp.pad(leaf, [(0, 3), (0, 0)]), compute_gradients(active_rules, x, y)
    )
    assert_close(compute_gradients(rules, x, y, active), expected_gradients)
    assert_close(compute_gradients(mask_inactive_rules(rules, active), x, y), expected_gradients)
    assert_close(fz.predict(mask_inactive_rules(rules, active), 1e4 * x), fz.predict(active_rules, 1e4 * x))


def test_a_prediction_does_not_depend_on_its_batch(rng):
    rules = make_random_rules(rng, 16, 10)
    x = rng.random((20_001, 10))
    assert_close(fz.predict(rules, x)[-33:], fz.predict(rules, x[-33:]))


def test_shape_error_messages(rng):
    rules = make_random_rules(rng)
    x, y = make_random_data(rng)
    with pytest.raises(ValueError, match="take 2 inputs"):
        fz.predict(rules, x[:, :1])
    with pytest.raises(ValueError, match=r"rules\.consequents must have shape \(4, 2\)"):
        fz.mse(rules, x, np.stack([y, y], axis=1))
