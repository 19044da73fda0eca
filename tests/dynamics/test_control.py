"""Closed loops, controller tuning, adaptive control, and the rule structures that they start from."""

from functools import partial

import control
import jax
import numpy as np
import pytest
from support import numpy_baselines

import fuzzy_jax as fz
from fuzzy_jax.dynamics import (
    closed_loop,
    grid_rules,
    mean_value_rules,
    merge_similar,
    plants,
    tune_controller,
)


def test_mean_value_rules_are_a_linear_law_on_saturated_inputs(rng):
    x = rng.uniform(-3, 3, (50, 2))
    centers = np.linspace(-1, 1, 5)
    grades = np.exp(np.log(0.5) * 4**2 * (x[..., None] - centers) ** 2)
    expected = grades @ centers / grades.sum(axis=2) @ [2, -1] + 0.5
    rules = mean_value_rules(control.GRID_RULES, [2, -1], 0.5)
    np.testing.assert_allclose(np.ravel(fz.predict(rules, x)), expected, atol=1e-5)
    assert np.abs(fz.predict(control.SATELLITE_RULES, 100 * x)).max() <= 2.5 + 1e-6


def test_satellite_loop_matches_numpy_and_settles():
    trajectory = jax.device_get(control.simulate_satellite(control.SATELLITE_RULES, [0.8, 0]))
    numpy_rules = list(map(np.asarray, control.SATELLITE_RULES))
    expected_states = numpy_baselines.simulate_satellites(numpy_rules, np.array([[0.8, 0]]), 1000)[:, 0]
    np.testing.assert_allclose(trajectory.states, expected_states, atol=1e-4)
    assert abs(trajectory.last[0]) < 0.01


def test_robot_tracks_speed_and_heading():
    speed, heading, *_ = np.asarray(jax.jit(control.simulate_robot)()[1].body)
    assert abs(speed - 0.25) < 0.001
    assert abs(heading - 4) < 0.01


@pytest.mark.integration
def test_adaptive_control_learns_sensitivity_and_tracks_reference(key):
    reference = control.make_reference_signal()
    tracking = jax.device_get(jax.jit(control.track_reference)(key))
    assert np.sqrt(np.mean((reference - tracking.y)[-500:] ** 2)) < 0.1
    np.testing.assert_allclose(tracking.sensitivity[-500:], 1, atol=0.25)


def test_tune_controller_finds_optimal_gain():
    result = tune_controller(
        plant=lambda x, u: x + u,
        cost=lambda x, u: x**2 + u**2,
        parameters=0.2,
        starts=[1, -2],
        steps=30,
        controller=lambda gain, x: -gain * x,
    )
    riccati_gain = (5**0.5 - 1) / 2
    assert float(result.parameters) == pytest.approx(riccati_gain, abs=1e-3)


@pytest.mark.integration
def test_learned_controller_has_lower_cost_than_teacher_within_its_control_range(key):
    @jax.jit
    def compute_mean_cost(rules):
        states, controls, _ = control.simulate_satellite(rules, [0.7, -0.2])
        return jax.vmap(control.compute_satellite_cost)(states, controls).mean()

    rules = jax.device_get(control.learn_satellite_controllers(key, epochs=60)["those 4, tuned"])
    assert float(compute_mean_cost(rules)) < 0.9 * float(compute_mean_cost(control.SATELLITE_RULES))
    assert rules.consequents.shape == (4, 1)
    assert abs(rules.consequents).max() <= 2.5


def step_thermal_plant(temperature, power):
    return temperature + 0.1 * (power - 0.1 * (temperature - 10))


@jax.jit
def compute_final_temperature_error(system):
    trajectory = closed_loop(step_thermal_plant, partial(fz.linguistic.infer, system), [12.0], 300)
    return abs(trajectory.last[0] - 20)


@pytest.mark.integration
def test_tuned_linguistic_controller_improves_and_stays_valid(tmp_path):
    terms = ["low", "medium", "high"]
    temperature = fz.linguistic.variable("T", (10, 30), terms)
    power = fz.linguistic.variable("u", (-5, 5), terms)
    rules = ["if T is low then u is high", "if T is medium then u is medium", "if T is high then u is low"]
    system = fz.linguistic.define(temperature, power, rules)

    def compute_cost(state, u):
        return (state[0] - 20) ** 2

    @jax.jit
    def tune_system():
        return tune_controller(step_thermal_plant, compute_cost, system, [[12.0], [25.0]], 100, epochs=30)

    path = tmp_path / "model.json"
    fz.save(tune_system().parameters, path)
    initial_error = float(compute_final_temperature_error(system))
    assert float(compute_final_temperature_error(fz.load(path))) < initial_error / 2
    with pytest.raises(ValueError, match="knots must be in ascending order"):
        fz.save(jax.tree.map(np.negative, system), path)


def test_merge_similar_merges_only_similar_rules():
    rules = fz.Rules(
        centers=np.array([[0, 0], [3, 0], [0.1, 0.0]]),
        widths=np.array([[1, np.inf]] * 3),
        consequents=np.array([[1.0], [5], [2]]),
    )
    merged = jax.device_get(merge_similar(rules))
    np.testing.assert_allclose(np.c_[merged.centers[:, 0], merged.consequents], [[0.05, 1.5], [3, 5]])


def test_oversized_grid_raises():
    with pytest.raises(ValueError, match=r"2\^108 rules exceed the limit"):
        grid_rules([(0, 1)] * 108, 2)


def test_mackey_glass_decays_until_delay_then_spans_its_attractor():
    series = plants.mackey_glass(600)
    np.testing.assert_allclose(series[:18], 1.2 * np.exp(-0.1 * np.arange(18)))
    assert (series[100:].min(), series[100:].max()) == pytest.approx((0.42, 1.32), abs=0.03)
