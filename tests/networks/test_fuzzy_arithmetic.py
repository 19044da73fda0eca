"""Interval arithmetic in fuzzified networks, their costs and their certainty grades."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzzy_jax.core import intervals, mlp
from fuzzy_jax.networks import Fuzzy, Interval, certainty, output_cut
from fuzzy_jax.networks.certainty_grades import compute_class_margins
from fuzzy_jax.networks.fuzzified import compute_cut_costs


def make_random_layers(rng, corner_count):
    def make_corners(*shape):
        return np.sort(rng.normal(size=(*shape, 1)) + 0.3 * rng.random((*shape, corner_count)))

    return (
        mlp.Layer(make_corners(3, 4), make_corners(4)),
        mlp.Layer(make_corners(4, 2), make_corners(2)),
    )


def make_random_inputs(rng):
    return Fuzzy(*np.sort(rng.normal(size=(4, 5, 3)), axis=0))


def assert_encloses(outer, inner):
    assert (outer.lower <= inner.lower + 1e-12).all()
    assert (inner.lower <= inner.upper + 1e-12).all()
    assert (inner.upper <= outer.upper + 1e-12).all()


def test_interval_arithmetic_matches_worked_examples():
    box = Interval(np.array([[0.2, 0]]), np.array([[0.4, 1]]))
    output = intervals.apply_layers([(np.array([[2.0], [-1]]), np.array([0.5]))], box, xp=np)
    np.testing.assert_allclose(np.ravel(output), [0.4750, 0.7858], atol=1e-4)
    product = intervals.multiply_intervals(Fuzzy.of(1, 2, 3).cut(0.5), Fuzzy.of(2, 3, 4).cut(0.5), np)
    assert product == (3.75, 8.75)


@given(seed=st.integers(0, 10**6), corner_count=st.integers(1, 4))
def test_cuts_are_nested_and_enclose_every_point(seed, corner_count):
    rng = np.random.default_rng(seed)
    layers = make_random_layers(rng, corner_count)
    x = make_random_inputs(rng)
    cuts = [output_cut(layers, x, level, xp=np) for level in (0, 0.3, 0.7, 1)]
    for outer, inner in itertools.pairwise(cuts):
        assert_encloses(outer, inner)

    def enclose_box(box):
        return output_cut(layers, Fuzzy.of(*box), 0, xp=np)

    subdivided = intervals.enclose_by_subdivision(enclose_box, x.cut(0), 3)
    assert_encloses(cuts[0], subdivided)
    for _ in range(10):
        real_layers = jax.tree.map(lambda corners: rng.uniform(corners[..., 0], corners[..., -1]), layers)
        point = rng.uniform(x.a, x.d)
        outputs = mlp.apply_layers(real_layers, point, xp=np)
        assert_encloses(subdivided, Interval(outputs, outputs))
        if corner_count == 1:
            np.testing.assert_allclose(enclose_box([point]), [outputs, outputs])


def test_gradients_of_every_goal_match_finite_differences(rng):
    layers = make_random_layers(rng, 4)
    x = make_random_inputs(rng)
    direction = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape), layers)

    def compute_costs(step):
        perturbed = jax.tree.map(lambda leaf, change: leaf + step * change, layers, direction)
        outputs = output_cut(perturbed, x, 0.4)
        goals = "fit", "contain", "inside", "classify"
        costs = jnp.stack([compute_cut_costs(outputs, Interval(0.4, 0.6), goal, 0.1).sum() for goal in goals])
        return costs, costs

    with jax.enable_x64():
        differentiate = jax.jit(jax.jacrev(compute_costs, has_aux=True))
        gradients, _ = jax.device_get(differentiate(0.0))
        _, costs_above = jax.device_get(differentiate(1e-6))
        _, costs_below = jax.device_get(differentiate(-1e-6))
    assert gradients == pytest.approx((costs_above - costs_below) / 2e-6, rel=1e-5)


def test_inclusion_costs_discount_satisfied_endpoints():
    wide = Interval(np.zeros(1), np.full(1, 3.0))
    narrow = Interval(np.ones(1), np.full(1, 2.0))
    assert compute_cut_costs(wide, narrow, "contain", 0.25).item() == 0.25
    assert compute_cut_costs(wide, narrow, "inside", 0.25).item() == 1
    assert compute_cut_costs(narrow, wide, "contain", 0.25).item() == 1
    assert compute_cut_costs(narrow, wide, "inside", 0.25).item() == 0.25


def test_certainty_grade_matches_worked_example():
    triangles = np.array([[0.5, 0.8, 1.0], [0.1, 0.3, 0.7]])
    scores = Fuzzy.of(*triangles.T[:, None])
    levels = np.linspace(0, 1, 6)
    class_indices, grades = certainty(scores.cut(levels[:, None, None]), levels)
    assert class_indices[0] == 0
    assert grades[0] == pytest.approx(5 / 7)
    assert compute_class_margins(scores.cut(0.5))[0, 0] == pytest.approx(0.15)
