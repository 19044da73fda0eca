"""The book's example plants, as pure functions from a state and a control to the next state."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from fuzzy_jax.core.types import AnyArray

TIME_STEP = 0.01  # The time step of the satellite and the robot, in seconds.

_ROBOT_MASS = 200
_BODY_INERTIA = 10
_WHEEL_INERTIA = 0.005
_HALF_TRACK = 0.3
_WHEEL_RADIUS = 0.1
_FRICTION = 0.05
_DRIVE_GAIN = 5

_MACKEY_GLASS_DELAY = 17
_MACKEY_GLASS_STEPS_PER_UNIT = 10


def satellite(state: AnyArray, torque: AnyArray) -> Float[Array, " 2"]:
    """Advance a satellite's attitude by 0.01 s.

    It is a double integrator, because the equations of chapter 6's plant were not available.

    Args:
        state: (angle, angular velocity).
        torque: a number, or shape (1,).

    Returns:
        The next state.
    """
    return state + TIME_STEP * jnp.stack([state[1], jnp.squeeze(torque)])


def robot(state: AnyArray, drives: AnyArray) -> Float[Array, " 5"]:
    """Advance chapter 6's two-wheeled robot by 0.01 s.

    Args:
        state: (speed, heading, turn rate, x, y).
        drives: the inputs of the right and the left wheel.

    Returns:
        The next state.
    """
    speed, heading, turn_rate, *_ = state
    right, left = drives
    forward_torque = -2 * _FRICTION * speed + _DRIVE_GAIN * _WHEEL_RADIUS * (right + left)
    forward_inertia = _ROBOT_MASS * _WHEEL_RADIUS**2 + 2 * _WHEEL_INERTIA
    turning_drive = _DRIVE_GAIN * _WHEEL_RADIUS * _HALF_TRACK * (right - left)
    turning_torque = -2 * _FRICTION * _HALF_TRACK**2 * turn_rate + turning_drive
    turning_inertia = _BODY_INERTIA * _WHEEL_RADIUS**2 + 2 * _WHEEL_INERTIA * _HALF_TRACK**2
    derivatives = [
        forward_torque / forward_inertia,
        turn_rate,
        turning_torque / turning_inertia,
        speed * jnp.cos(heading),
        speed * jnp.sin(heading),
    ]
    return state + TIME_STEP * jnp.stack(derivatives)


def narendra(state: AnyArray, u: AnyArray) -> Float[Array, " 2"]:
    """Advance Narendra and Parthasarathy's nonlinear plant by one step.

    Args:
        state: (y(k), y(k - 1)).
        u: a number, or shape (1,).

    Returns:
        (y(k + 1), y(k)).
    """
    y, previous_y = state
    next_y = y * previous_y * (y + 2.5) / (1 + y**2 + previous_y**2) + jnp.squeeze(u)
    return jnp.stack([next_y, y])


def mackey_glass(length: int) -> Float[np.ndarray, " length"]:
    """Integrate dx/dt = 0.2 x(t - 17) / (1 + x(t - 17)^10) - 0.1 x, with x(0) = 1.2 and zero before.

    Args:
        length: the number of values.

    Returns:
        x(0), x(1), ..., x(length - 1).
    """
    delay_steps = _MACKEY_GLASS_DELAY * _MACKEY_GLASS_STEPS_PER_UNIT
    decay = np.exp(-0.1 / _MACKEY_GLASS_STEPS_PER_UNIT)
    x = np.zeros(delay_steps + _MACKEY_GLASS_STEPS_PER_UNIT * length + 1)
    x[delay_steps] = 1.2
    # Each step integrates the decay exactly, and takes the delayed term at its midpoint.
    for index in range(delay_steps, len(x) - 1):
        delayed_index = index - delay_steps
        delayed = (x[delayed_index] + x[delayed_index + 1]) / 2 if delayed_index >= delay_steps else 0.0
        x[index + 1] = decay * x[index] + (1 - decay) * 2 * delayed / (1 + delayed**10)
    return x[delay_steps:-1:_MACKEY_GLASS_STEPS_PER_UNIT]
