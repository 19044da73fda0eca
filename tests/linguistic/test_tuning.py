import numpy as np
import optax
import pytest
from helpers import compute_rmse
from systems import CONSTANTS, TRIANGLES, make_random_system, make_tipper

from fuzzy_jax.linguistic import define, tune, variable

X = np.random.default_rng(0).uniform(0, 10, (300, 2))
FIXED = ["service", ("food", "rancid"), ("tip", "generous")]


@pytest.mark.integration
@pytest.mark.parametrize(
    ("initial_tips", "true_tips"),
    [
        pytest.param(
            TRIANGLES,
            {"average": ("trimf", 8, 12, 20), "cheap": ("trimf", 0, 3, 8)},
            id="mamdani",
        ),
        pytest.param(CONSTANTS, {"cheap": 2, "average": ("linear", 2, -0.5, 6)}, id="sugeno"),
    ],
)
def test_tuning_recovers_generating_terms_and_keeps_fixed_ones(initial_tips, true_tips):
    initial = make_tipper(initial_tips)
    y = make_tipper(initial_tips | true_tips).predict(X)
    tuned = tune(initial, X[:200], y[:200], fixed=FIXED)
    initial_rmse = compute_rmse(initial.predict(X[200:]), y[200:])
    assert compute_rmse(tuned.predict(X[200:]), y[200:]) < 0.05 * initial_rmse

    initial_terms = initial.to_frame().sort_index()
    tuned_terms = tuned.to_frame().sort_index()
    for key in FIXED:
        assert tuned_terms.loc[key].equals(initial_terms.loc[key])


def test_new_table_and_options_reuse_the_compilation(compilations):
    tune(make_tipper(CONSTANTS), X, X[:, 0], fixed=FIXED, effort=0.1)
    assert len(compilations) <= 1
    compilations.clear()
    tune(make_tipper(CONSTANTS), X[:77], X[:77, 1], fixed=FIXED, firmness=3, effort=0.2)
    assert compilations == []


@pytest.mark.integration
def test_partition_is_preserved_in_any_units_and_firmness_limits_changes(rng):
    origin = 1.8e9
    constants = {"low": 0, "medium": 5e-7, "high": 1e-6}
    system = define(
        variable("t", (origin, origin + 100), list(constants)),
        variable("y", (0, 1e-6), constants),
        [f"if t is {name} then y is {name}" for name in constants],
    )
    x = origin + rng.uniform(0, 100, 100)
    y = np.interp(x - origin, [0, 20, 100], [0, 5e-7, 1e-6]) + 1e-8 * rng.normal(size=100)
    weak_prior = tune(system, x, y, firmness=1)
    strong_prior = tune(system, x, y, firmness=1e5)
    for tuned, expected_peak in (weak_prior, 20), (strong_prior, 50):
        _, peak, _ = tuned.spec.inputs[0].terms[1].parameters
        assert peak - origin == pytest.approx(expected_peak, abs=2)
    np.testing.assert_allclose(sum(weak_prior.compute_term_grades("t", x).values()), 1)


def get_center_order(variable):
    """The order of the terms whose second parameter is a peak or a centre."""
    shapes = ("trimf", "gaussmf", "gauss2mf", "sigmf")
    return np.argsort([term.parameters[1] for term in variable.terms if term.shape in shapes]).tolist()


@pytest.mark.integration
@pytest.mark.filterwarnings("ignore:No rule fires")
def test_terms_stay_valid_and_ordered_with_excessive_learning_rate(rng):
    system = make_random_system(2)
    x = rng.uniform(0, 10, (50, 3))
    y = rng.normal(size=(50, 2))
    tuned = tune(system, x, y, firmness=0, rule_weights=True, effort=0.03, optimizer=optax.adam(5.0))
    assert (tuned.parameters.terms != system.parameters.terms).any()
    assert tuned.parameters.weights.max() <= 1 + 1e-12
    for before, after in zip(system.spec.variables, tuned.spec.variables, strict=True):
        assert get_center_order(before) == get_center_order(after)


def test_unknown_fixed_term_is_rejected():
    with pytest.raises(ValueError, match="did you mean 'poor'"):
        tune(make_tipper(), X, X[:, 0], fixed=[("service", "por")])
