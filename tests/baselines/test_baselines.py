import itertools
from functools import cache

import jax
import numpy as np
import pytest
from helpers import assert_close, get_lane, make_random_data

import fuzzy_jax as fz
from fuzzy_jax.baselines import LEARNERS, Config, Modules, dirms, generation, sirms
from fuzzy_jax.baselines.modules import update_modules

TARGET_MSE = 3e-4
SMALL_CONFIG = Config(
    epochs=1000, generations=100, capacity=8, n_rules=4, population=16, target_mse=TARGET_MSE
)
X, Y = make_random_data(np.random.default_rng(0), 70)
MASK = np.arange(70) < 60


@cache
def sweep_learner(name):
    """Two valid and two invalid trials, with huge targets in the rows outside the mask."""

    def run_trial(key, center_rate):
        config = SMALL_CONFIG.replace(center_rate=center_rate)
        return LEARNERS[name](key, X, np.where(MASK, Y, 1e9), config, mask=MASK)

    return fz.sweep(run_trial, jax.random.key(0), trials=2, center_rate=[0.01, -1.0])


def list_valid_results(name):
    frame = sweep_learner(name)
    return [cell.get() for cell in frame["fitted"][frame["center_rate"] > 0]]


def compute_mse(result, x, y):
    return np.mean((np.asarray(result.predict(x))[:, 0] - y) ** 2)


@pytest.mark.integration
@pytest.mark.parametrize("name", LEARNERS)
def test_learner_runs_under_sweep_and_ignores_unselected_rows(name):
    frame = sweep_learner(name)
    assert (frame["status"] == fz.Status.INVALID).tolist() == (frame["center_rate"] < 0).tolist()
    for result in list_valid_results(name):
        assert compute_mse(result, X[MASK], Y[MASK]) == pytest.approx(float(result.mse), rel=1e-3)
        assert result.mse < np.var(Y[MASK]) / 3
        assert (result.status == fz.Status.CONVERGED) == (result.mse <= TARGET_MSE)
        assert result.n_parameters == {"sirms": 20, "dirms": 46}.get(name, 5 * result.n_rules)
        if name in ("ga", "pso"):
            best_errors = result.history[SMALL_CONFIG.n_rules]
            assert (np.diff(best_errors[np.isfinite(best_errors)]) <= 0).all()


@pytest.mark.integration
@pytest.mark.parametrize("name", ["generation", "reduction"])
def test_stepwise_learner_changes_rule_count_by_one(name):
    for result in list_valid_results(name):
        errors = dict(result.list_errors())
        n_rules = int(result.n_rules)
        expected_counts = range(2, n_rules + 1) if name == "generation" else range(n_rules - 1, 9)
        assert result.status == fz.Status.CONVERGED
        assert list(errors) == list(expected_counts)
        assert all((error <= TARGET_MSE) == (rule_count >= n_rules) for rule_count, error in errors.items())
        assert fz.Model.from_rules(result, X[MASK], Y[MASK]).n_rules == n_rules


def run_two_trials(learner, key, *arguments):
    run_trials = jax.jit(jax.vmap(lambda key: learner(key, *arguments)))
    return jax.device_get(run_trials(jax.random.split(key)))


@pytest.mark.integration
@pytest.mark.parametrize(
    ("learner", "bit_count", "min_mse"), [(sirms, 2, 0.25), (dirms, 2, 0), (dirms, 3, 0.25)]
)
def test_parity_needs_modules_that_take_every_bit(key, learner, bit_count, min_mse):
    x = np.array(list(itertools.product([0.0, 1.0], repeat=bit_count)))
    results = run_two_trials(learner, key, x, x.sum(axis=1) % 2)
    assert min_mse - 1e-5 <= results.mse[0] < min_mse + 0.01


@pytest.mark.integration
def test_many_modules_learn_under_vmap(key, rng):
    x, y = make_random_data(rng, 40, 17)
    results = run_two_trials(dirms, key, x, y, Config(epochs=50))
    assert compute_mse(get_lane(results, 1), x, y) == pytest.approx(float(results.mse[1]), rel=1e-3)
    assert results.mse.max() < np.var(y) / 10


def test_module_update_matches_autodiff(rng):
    rules = fz.Rules(rng.random((4, 2, 3)), rng.uniform(0.3, 0.6, (4, 2, 3)), rng.random((4, 1, 3)))
    modules = Modules(rules, rng.random((1, 3)))

    def compute_loss(modules, x, y):
        return (modules.predict(x[None])[0, 0] - y[0]) ** 2 / 2

    @jax.jit
    def update_both_ways(modules, x, y):
        gradients = jax.grad(compute_loss)(modules, x, y)
        expected = jax.tree.map(lambda value, gradient: value - 0.1 * gradient, modules, gradients)
        # The importance rate is divided among the 3 modules.
        return update_modules(modules, x, y, (0.1, 0.1, 0.1, 0.3)), expected

    assert_close(*update_both_ways(modules, rng.random(3), np.array([0.2])))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"max_rules": 9}, "max_rules exceeds capacity=8"),
        ({"n_rules": 9}, "n_rules exceeds capacity=8"),
        ({"min_rules": 5, "max_rules": 4}, "min_rules exceeds max_rules"),
    ],
)
def test_invalid_rule_count_error_messages(key, changes, message):
    with pytest.raises(ValueError, match=message):
        generation(key, X, Y, SMALL_CONFIG.replace(**changes))


def test_dirms_rejects_single_input(key):
    with pytest.raises(ValueError, match="at least two inputs"):
        dirms(key, X[:, 0], Y)
