"""What initialises a rule base: p_M, cells and widths, and the generalised inverse."""

import sys

import jax
import numpy as np
import paper
import pytest
from helpers import assert_close, make_random_data, make_random_rules, run_python, to_paper_arrays
from hypothesis import given
from hypothesis import strategies as st

import fuzzy_jax as fz
from fuzzy_jax.training import (
    cluster_widths,
    design_matrix,
    least_squares,
    quantization_error,
    sampling_probability,
    voronoi_cells,
)

compute_probabilities_with_traced_m = jax.jit(sampling_probability, static_argnames="max_neighbors")


def test_probabilities_match_hand_calculation():
    assert_close(sampling_probability([0, 1, 3], [0, 1, 1], 2), np.array([1 / 2, 3 / 8, 1 / 8]))


@given(st.integers(0, 2**32), st.integers(4, 40))
def test_probabilities_match_reference_with_ties_duplicates_and_m_above_row_count(seed, neighbors):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 4, (25, 2)).astype(float)
    y = rng.random(25)
    actual = compute_probabilities_with_traced_m(x, y, neighbors)
    assert_close(actual, paper.compute_probabilities(x, y, neighbors))


# Over 12 inputs the search is by brute force, and 1,501 such rows need several blocks.
@pytest.mark.parametrize(("n_rows", "n_inputs"), [(1501, 13), (9001, 3)], ids=["blocks", "tree"])
def test_probabilities_of_long_table_match_brute_force(rng, n_rows, n_inputs):
    x, y = (values.astype(np.float32) for values in make_random_data(rng, n_rows, n_inputs))
    changes = []
    for row, target in zip(x[::100], y[::100], strict=True):
        distances = np.linalg.norm(x - row, axis=1)
        neighbors = np.argsort(distances)[1:21]
        changes.append(np.sum(abs(target - y[neighbors]) / distances[neighbors]))
    with_concrete_m = sampling_probability(x, y, 20)
    with_traced_m = compute_probabilities_with_traced_m(x, y, 20, max_neighbors=50)
    for probabilities in with_concrete_m, with_traced_m:
        subset = np.asarray(probabilities)[::100]
        np.testing.assert_allclose(subset / subset.sum(), changes / np.sum(changes), rtol=1e-4)


def test_probabilities_are_uniform_for_constant_output(rng):
    assert_close(sampling_probability(rng.random(3), np.ones(3), 2), np.full(3, 1 / 3))


def test_m_out_of_range_raises_or_gives_nan(rng):
    x, y = make_random_data(rng)
    with pytest.raises(ValueError, match="neighbors must be a whole number from 1"):
        sampling_probability(x, y, 0)
    assert np.isnan(compute_probabilities_with_traced_m(x, y, 20, max_neighbors=10)).all()


@pytest.mark.integration
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_probabilities_of_100_000_rows_need_under_one_gigabyte():
    script = """
import re, numpy as np, fuzzy_jax as fz
x = np.random.default_rng(0).random((100_000, 2))
print(np.asarray(fz.training.sampling_probability(x, x[:, 0], 100)).sum())
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    total, peak_kilobytes = map(float, run_python("-c", script, JAX_PLATFORMS="cpu").split())
    assert total == pytest.approx(1, abs=1e-4)
    assert peak_kilobytes < 1e6


def test_cells_quantization_error_and_widths_match_reference(rng):
    x = rng.random((80, 3))
    centers = rng.random((4, 3))

    @jax.jit
    def compute_cell_statistics(centers, x):
        return (
            voronoi_cells(centers, x),
            quantization_error(centers, x),
            cluster_widths(centers, x),
            cluster_widths(centers, x, literal=True),
        )

    cells, error, widths, literal_widths = compute_cell_statistics(centers, x)
    variances = paper.compute_variances(centers, x)
    assert cells.tolist() == paper.assign_cells(centers, x).tolist()
    assert_close(error, variances.sum())
    assert_close(widths, np.sqrt(variances))
    assert_close(literal_widths, variances)


def test_cells_with_zero_variance_get_fallback_widths():
    x = np.array([[0.0, 7], [0, 7], [1, 7], [1, 7]])
    centers = np.array([[0.0, 7], [1, 7], [50, 7]])
    assert_close(jax.jit(cluster_widths)(centers, x), np.tile([0.25 * 0.5, 1], (3, 1)))


@pytest.mark.parametrize(("n_outputs", "order"), [(1, 0), (2, 1)])
def test_least_squares_residuals_are_orthogonal_to_design(rng, n_outputs, order):
    rules = make_random_rules(rng, 5, 2, n_outputs, order)
    x = rng.random((90, 2))
    y = rng.random((90, n_outputs))

    @jax.jit
    def compute_design_and_predictions(rules, x, y):
        return design_matrix(rules, x), fz.predict(least_squares(rules, x, y), x)

    design, predictions = jax.device_get(compute_design_and_predictions(rules, x, y))
    assert abs(design.T @ (predictions - y)).max() < 1e-4


def test_least_squares_matches_pseudoinverse_on_active_rules_and_selected_rows(rng):
    rules = make_random_rules(rng, 6)
    x, y = make_random_data(rng)
    fitted = least_squares(rules, x, y, np.arange(6) < 4, mask=np.arange(40) < 30)
    c, b, _ = to_paper_arrays(rules)
    expected = np.pad(paper.solve_consequents(c[:4], b[:4], x[:30], y[:30]), (0, 2))
    assert_close(np.asarray(fitted.consequents)[:, 0], expected, 1e-4)


def test_least_squares_interpolates_with_duplicate_rules_and_fewer_rows_than_rules(rng):
    rules = jax.tree.map(lambda leaf: np.concatenate([leaf, leaf]), make_random_rules(rng))
    x, y = make_random_data(rng, 3)
    fitted = jax.jit(least_squares)(rules, x, y)
    assert paper.compute_mse(*to_paper_arrays(fitted), x, y) < 1e-6
