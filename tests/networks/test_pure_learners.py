"""The examples of Ishibuchi and Nii's chapter, with the pure learners."""

import jax
import numpy as np
import pytest
from fuzzy_boundaries import FIGURE_9_INPUTS, FIGURE_9_LABELS, INPUT_GRID, make_figure_8_data

import fuzzy_jax as fz
from fuzzy_jax.core import mlp
from fuzzy_jax.networks import (
    WORDS,
    Config,
    Fuzzy,
    FuzzyConfig,
    learn_bounds,
    learn_fuzzy,
    output_cut,
    reasoning,
)

SMALL = np.array([1, 0.6, 0.2, *[0] * 8])
LARGE = SMALL[::-1]


def predict_bounds(bounds, x):
    """(2, rows). One compiled program replaces one for each operation."""
    return np.asarray(jax.jit(lambda bounds: bounds.predict(x))(bounds))[..., 0]


@pytest.mark.optimized
@pytest.mark.integration
def test_possibility_and_necessity_areas_match_published_values(key):
    grades = predict_bounds(
        learn_bounds(key, FIGURE_9_INPUTS, FIGURE_9_LABELS), np.r_[INPUT_GRID, 0.35, 0.5, 0.1]
    )
    necessity, possibility = grades[:, : len(INPUT_GRID)]
    np.testing.assert_allclose(INPUT_GRID[necessity >= 0.5][[0, -1]], [0.386, 0.607], atol=0.02)
    np.testing.assert_allclose(INPUT_GRID[possibility >= 0.5][[0, -1]], [0.268, 0.734], atol=0.02)
    boundary, inside, outside = grades[:, len(INPUT_GRID) :].mean(axis=0)
    assert outside <= 0.25 < boundary < 0.75 <= inside


@pytest.mark.optimized
@pytest.mark.integration
@pytest.mark.parametrize("method", ["two networks", "interval weights"])
def test_interval_regression_encloses_data_tightly(method, key, rng):
    x, y = make_figure_8_data(rng)
    if method == "two networks":
        lower, upper = predict_bounds(learn_bounds(key, x, y, Config(epochs=4000)), x)
    else:
        config = FuzzyConfig(weights="interval", goal="contain", levels=(1.0,), epochs=4000)
        layers = mlp.to_host(learn_fuzzy(key, x, y, config).parameters)
        lower, upper = np.squeeze(output_cut(layers, Fuzzy.of(x[:, None]), 1.0, xp=np))
    assert np.maximum(lower - y, y - upper).max() <= 0.03
    assert 0.1 <= np.mean(upper - lower) <= 0.17


@pytest.fixture(scope="module")
def one_step_results():
    """`learn_bounds` on one row for one epoch, under `vmap`, with a negligible, a normal and a bad rate."""

    def learn_one_step(rate):
        return learn_bounds(jax.random.key(0), [0.3], [0.0], Config(epochs=1, rate=rate))

    return jax.device_get(jax.jit(jax.vmap(learn_one_step))(np.array([1e-12, 0.25, -1])))


@pytest.mark.parametrize(("side", "cost_weight"), [("lower", 1), ("upper", 1 / 101)])
def test_one_step_backpropagates_discounted_cost(side, cost_weight, one_step_results):
    layers = getattr(one_step_results, side)
    initial_layers = jax.tree.map(lambda leaf: leaf[0], layers)
    output = mlp.apply_layers(initial_layers, np.array([[0.3]]), xp=np)[0]
    expected_biases = initial_layers[1].biases - 0.25 * cost_weight * output**2 * (1 - output)
    np.testing.assert_allclose(layers[1].biases[1], expected_biases, atol=1e-6)


def test_traced_negative_rate_gives_invalid_status(one_step_results):
    assert one_step_results.status.tolist() == [fz.Status.FINISHED, fz.Status.FINISHED, fz.Status.INVALID]


@pytest.mark.integration
@pytest.mark.parametrize("weights", ["real", "symmetric", "trapezoidal"])
def test_training_on_three_terms_interpolates_other_two(weights, key):
    terms = Fuzzy.of(*np.array(list(WORDS.values())).T[..., None])
    training_terms = Fuzzy._make(corner[::2] for corner in terms)
    config = FuzzyConfig(weights=weights, epochs=2000)
    layers = mlp.to_host(learn_fuzzy(key, training_terms, training_terms, config).parameters)

    def compute_squared_distances(level):
        """(input terms, output terms)."""
        output_ends = np.array(output_cut(layers, terms, level, xp=np))
        term_ends = np.swapaxes(terms.cut(level), 1, 2)
        return np.sum((output_ends - term_ends) ** 2, axis=0)

    costs = sum(level * compute_squared_distances(level) for level in config.levels)
    assert costs.argmin(axis=1).tolist() == [0, 1, 2, 3, 4]
    assert all((np.diff(corners) >= 0).all() for corners in jax.tree.leaves(layers))


@pytest.mark.integration
def test_keller_tahani_network_reproduces_training_pairs(tmp_path):
    antecedents, consequents = reasoning.variations([SMALL, LARGE], LARGE)
    fz.save(reasoning.fit(antecedents, consequents), tmp_path / "model.json")
    network = fz.load(tmp_path / "model.json")
    np.testing.assert_allclose(network.predict(antecedents.reshape(5, -1)), consequents, atol=0.1)
    weights_across_clauses = network.layers[0].weights[:11, 8:]
    assert not weights_across_clauses.any()


@pytest.mark.parametrize("mismatch", ["product", "min", "difference"])
def test_fixed_weight_network_ranges_from_consequent_to_unknown(mismatch, rng):
    def apply_rule(antecedent, observation):
        return np.asarray(reasoning.conclude(antecedent, LARGE, observation, mismatch))

    assert (apply_rule(SMALL, rng.random(11)) >= LARGE - 1e-6).all()
    np.testing.assert_allclose(apply_rule(SMALL, LARGE), 1, rtol=1e-6)
    # Only the difference is zero between two equal sets that are not crisp.
    antecedent = SMALL if mismatch == "difference" else (SMALL > 0).astype(float)
    np.testing.assert_allclose(apply_rule(antecedent, antecedent), LARGE, rtol=1e-6)
