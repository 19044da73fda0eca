"""Chapter 6's satellite and robot, chapter 7's adaptive control, and a small controller initialised by d'."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from support import options
from support.figures import create_figure

import fuzzy_jax as fz
from fuzzy_jax.core.types import AnyArray, Scalar
from fuzzy_jax.dynamics import adaptive, closed_loop, grid_rules, learn_controller, mean_value_rules, plants

GRID_RULES = grid_rules([(-1, 1)] * 2, 5)
SATELLITE_RULES = mean_value_rules(GRID_RULES, [-1, -1.5])
SATELLITE_STEP_COUNT = 1000
ROBOT_STEP_COUNT = 2000
ROBOT_SPEED = 0.25  # m/s
ROBOT_TURN_RATE = 0.2  # rad/s
TRACKING_STEP_COUNT = 5000
REFERENCE_PERIOD = 25  # steps


class RobotState(NamedTuple):
    body: Float[AnyArray, "*steps 5"]  # Speed, heading, turn rate, x and y.
    seconds: Scalar
    speed_error_integral: Scalar


def compute_satellite_cost(state: Float[Array, " 2"], u: Float[Array, " 1"]) -> Float[Array, ""]:
    return state[0] ** 2 + 0.01 * u[0] ** 2


def simulate_satellite(rules: fz.Rules, start: AnyArray) -> tuple[Array, Array, Array]:
    """The states, the controls and the final state."""
    return closed_loop(plants.satellite, partial(fz.infer, rules), start, SATELLITE_STEP_COUNT)


def learn_satellite_controllers(key: jax.Array, epochs: int = 200) -> dict[str, fz.Rules]:
    """The 25 mean-value rules, four rules that imitate them, and those four after tuning."""
    starts, x = np.split(np.random.default_rng(0).uniform(-1, 1, (232, 2)), [32])
    u = fz.predict(SATELLITE_RULES, x)
    controller = learn_controller(
        key, plants.satellite, compute_satellite_cost, x, u, starts, 500, epochs=epochs
    )
    return {
        "25 mean-value rules": SATELLITE_RULES,
        "4 rules by d'": controller.imitation,
        "those 4, tuned": controller.rules,
    }


def simulate_robot() -> tuple[RobotState, RobotState]:
    """Hold ROBOT_SPEED and ROBOT_TURN_RATE. Returns the states before each step, and the final state."""
    speed_rules = mean_value_rules(GRID_RULES, [4, 8])
    heading_rules = mean_value_rules(GRID_RULES, [4, 3])

    def update_state(state: RobotState, drives: jax.Array) -> RobotState:
        speed_error = ROBOT_SPEED - state.body[0]
        return RobotState(
            plants.robot(state.body, drives),
            state.seconds + plants.TIME_STEP,
            state.speed_error_integral + plants.TIME_STEP * speed_error,
        )

    def compute_drives(state: RobotState) -> jax.Array:
        speed, heading, turn_rate, *_ = state.body
        heading_error = ROBOT_TURN_RATE * state.seconds - heading
        total = fz.infer(speed_rules, [state.speed_error_integral, ROBOT_SPEED - speed])
        difference = fz.infer(heading_rules, [heading_error, ROBOT_TURN_RATE - turn_rate])
        return jnp.concatenate([total + difference, total - difference]) / 2

    start = RobotState(np.zeros(5), 0.0, 0.0)
    states, _, final_state = closed_loop(update_state, compute_drives, start, ROBOT_STEP_COUNT)
    return states, final_state


def make_reference_signal() -> Float[np.ndarray, " steps"]:
    """The response of the reference model to a sine."""
    y = np.zeros(TRACKING_STEP_COUNT + 2)
    for step in range(TRACKING_STEP_COUNT):
        y[step + 2] = 0.6 * y[step + 1] + 0.2 * y[step] + np.sin(2 * np.pi * step / REFERENCE_PERIOD)
    return y[2:]


def track_reference(key: jax.Array) -> adaptive.Tracking:
    """Pretrain the identifier on random inputs to Narendra's plant, then track the reference adaptively."""

    def step_plant(state: jax.Array, u: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        next_state = plants.narendra(state, u)
        return next_state, (state, next_state[0])

    u = jax.random.uniform(key, (3000,), minval=-2, maxval=2)
    _, (states, y) = jax.lax.scan(step_plant, jnp.zeros(2), u)
    initial_rules = grid_rules([(-4, 6), (-4, 6), None], 7, width=1, order=1)
    identifier = adaptive.pretrain(initial_rules, jnp.c_[states, u], y)
    networks = adaptive.Adaptive(identifier, initial_rules)
    _, tracking = adaptive.track(plants.narendra, [0, 0], networks, make_reference_signal(), limit=5)
    return tracking


def save_figure(
    controllers: dict[str, fz.Rules], robot_states: RobotState, squared_errors: AnyArray, path: Path
) -> None:
    figure = create_figure(12, 3.2)
    satellite_ax, robot_ax, tracking_ax = figure.subplots(1, 3)
    for name, rules in controllers.items():
        states, _, _ = simulate_satellite(rules, [0.8, 0])
        satellite_ax.plot(np.arange(SATELLITE_STEP_COUNT) * plants.TIME_STEP, states[:, 0], label=name)
    satellite_ax.set(title="Satellite", xlabel="seconds", ylabel="angle")
    satellite_ax.legend()
    robot_ax.plot(robot_states.body[:, 3], robot_states.body[:, 4])
    robot_ax.set(title="Robot", xlabel="x, m", ylabel="y, m", aspect="equal")
    rms_by_period = squared_errors.reshape(-1, REFERENCE_PERIOD).mean(axis=1) ** 0.5
    tracking_ax.semilogy(np.arange(0, TRACKING_STEP_COUNT, REFERENCE_PERIOD), rms_by_period)
    tracking_ax.set(title="Adaptive control", xlabel="step", ylabel="tracking RMS")
    figure.savefig(path, dpi=90)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    options.add_seed_option(parser)
    options.add_figure_option(parser)
    arguments = parser.parse_args(argv)
    key = jax.random.key(arguments.seed)

    controllers = learn_satellite_controllers(key)
    test_starts = np.random.default_rng(1).uniform(-1, 1, (100, 2))
    for name, rules in controllers.items():
        states, controls, _ = jax.vmap(partial(simulate_satellite, rules))(test_starts)
        mean_cost = jax.vmap(jax.vmap(compute_satellite_cost))(states, controls).mean()
        print(f"Satellite, {name}: cost {mean_cost:.4f} from new starts.")

    robot_states, final_state = simulate_robot()
    seconds = ROBOT_STEP_COUNT * plants.TIME_STEP
    speed_error = ROBOT_SPEED - final_state.body[0]
    heading_error = ROBOT_TURN_RATE * seconds - final_state.body[1]
    print(f"Robot after {seconds:.0f} s: speed error {speed_error:.4f}, heading error {heading_error:.4f}.")

    squared_errors = (make_reference_signal() - track_reference(key).y) ** 2
    initial_rms = squared_errors[:100].mean() ** 0.5
    final_rms = squared_errors[-500:].mean() ** 0.5
    print(f"Adaptive tracking RMS: {initial_rms:.3f} at first, {final_rms:.3f} at last.")
    if arguments.figure:
        save_figure(controllers, robot_states, squared_errors, arguments.figure)


if __name__ == "__main__":
    main()
