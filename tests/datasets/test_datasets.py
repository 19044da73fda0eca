import jax
import numpy as np
import pytest

import fuzzy_jax as fz


@pytest.mark.parametrize(
    ("name", "expected"), [("f25", 0.059305), ("f26", 0.450381), ("f27", 0.201843), ("f28", 0.858678)]
)
def test_function_has_known_value_and_spans_unit_interval(name, expected):
    function = fz.datasets.FUNCTIONS[name]

    @jax.jit
    def evaluate_function(point):
        return function(point), function(fz.datasets.grid_points(200))

    value, grid_values = map(np.asarray, evaluate_function(np.array([0.3, 0.7])))
    assert value == pytest.approx(expected, abs=1e-6)
    assert -1e-6 <= grid_values.min() < 0.01
    assert 0.93 < grid_values.max() <= 1


@pytest.mark.parametrize(
    ("name", "n_inputs", "class_sizes"),
    [("iris", 4, [50, 50, 50]), ("wine", 13, [59, 71, 48]), ("bcw", 9, [444, 239]), ("sonar", 60, [111, 97])],
)
def test_table_sizes_match_table_2_of_paper(name, n_inputs, class_sizes):
    table = fz.datasets.load(name)
    assert table.x.shape == (sum(class_sizes), n_inputs) == (len(table.labels), len(table.inputs))
    assert np.bincount(table.labels).tolist() == class_sizes
    assert len(table.classes) == len(class_sizes)


def test_unknown_table_error_lists_valid_names():
    with pytest.raises(ValueError, match="'iris', 'wine'"):
        fz.datasets.load("mnist")
