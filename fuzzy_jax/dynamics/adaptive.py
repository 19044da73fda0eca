"""Chapter 7's model-reference adaptive control of one output by one input. Every function is pure.

The identifier predicts the next output from (state, u). The controller computes u from (state, next
reference), and its error gradient uses the identifier's dy/du. Stability is not guaranteed.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from fuzzy_jax.core import checks
from fuzzy_jax.core.inference import infer
from fuzzy_jax.core.options import ValueRange, validate_options
from fuzzy_jax.core.rules import Rules
from fuzzy_jax.core.types import AnyArray, PyTree, Scalar, Table
from fuzzy_jax.dynamics.control import Plant, convert_list_to_array

_DAMPING = 0.01  # Bounds the step where the gradient vanishes.
_RATE_RANGE = ValueRange("above 0 and below 2", lambda value: (value > 0) & (value < 2))


class Adaptive(NamedTuple):
    """The two rule bases that `track` adapts. Each has one output.

    Attributes:
        identifier: maps (observed state, u) to the next output.
        controller: maps (observed state, next reference) to u.
    """

    identifier: Rules
    controller: Rules


class Tracking(NamedTuple):
    """The signals of a run of `track`.

    Attributes:
        y: (steps,), the output after each step.
        u: (steps,), the applied control.
        sensitivity: (steps,), the identifier's dy/du.
    """

    y: Array
    u: Array
    sensitivity: Array


def _infer_scalar(rules: Rules, x: AnyArray) -> Array:
    return infer(rules, x)[0]


def normalised_step(
    rules: Rules, x: AnyArray, error: Scalar, rate: Scalar = 0.5, gain: Scalar = 1.0, premises: bool = False
) -> Rules:
    """Take the normalised gradient step that removes the fraction `rate` of `error`, to first order.

    Args:
        rules: with one output.
        x: (inputs,).
        error: the desired value minus the actual one.
        rate: above 0 and below 2.
        gain: the derivative of that actual value with respect to the output of `rules`.
        premises: whether centres and widths adapt, as well as consequents.

    Returns:
        The updated rules.
    """
    gradients = jax.tree.map(lambda leaf: gain * leaf, jax.grad(_infer_scalar)(rules, x))
    if not premises:
        gradients = gradients._replace(centers=0 * gradients.centers, widths=0 * gradients.widths)
    step_size = rate * error / (_DAMPING + sum(jnp.sum(leaf**2) for leaf in gradients))
    return jax.tree.map(lambda leaf, gradient: leaf + step_size * gradient, rules, gradients)


def _update_identifier(identifier: Rules, x: Array, y: Array, rate: Scalar, premises: bool) -> Rules:
    return normalised_step(identifier, x, y - _infer_scalar(identifier, x), rate, premises=premises)


def pretrain(identifier: Rules, x: Table, y: Table, rate: Scalar = 0.5, premises: bool = False) -> Rules:
    """Train the identifier by one pass of `normalised_step` over recorded rows.

    Args:
        identifier: the initial rules, with one output.
        x: (rows, inputs): the observed state, then u.
        y: (rows,), the output that followed.
        rate, premises: as for `normalised_step`.

    Returns:
        The trained rules.

    Raises:
        ValueError: `rate` is out of range, the shapes disagree, or concrete data are not finite.
    """
    validate_options({"rate": rate}, {"rate": _RATE_RANGE})
    x, y = checks.to_training_matrices(x, y)
    checks.check_rule_shapes(identifier, x.shape[1], 1)

    def learn_sample(rules: Rules, sample: tuple[Array, Array]) -> tuple[Rules, None]:
        sample_x, sample_y = sample
        return _update_identifier(rules, sample_x, sample_y[0], rate, premises), None

    return lax.scan(learn_sample, identifier, (x, y))[0]


def track(
    plant: Plant,
    start: PyTree,
    networks: Adaptive,
    reference: Table,
    *,
    limit: Scalar = jnp.inf,
    rate: Scalar = 0.5,
    premises: bool = False,
    observe: Callable[..., AnyArray] = jnp.asarray,
) -> tuple[Adaptive, Tracking]:
    """Control the plant's output to follow `reference`, and adapt both networks at every step.

    Args:
        plant: `plant(state, u)` returns the next state.
        start: the initial state.
        networks: the initial identifier and controller.
        reference: (steps,), the desired output after each step.
        limit: the largest magnitude of u.
        rate, premises: as for `normalised_step`.
        observe: maps a state to the vector that the networks read. Its first entry is the output.

    Returns:
        The adapted networks, and the signals of the run.

    Raises:
        ValueError: `rate` is out of range, or a concrete `reference` is empty or not finite.
    """
    validate_options({"rate": rate}, {"rate": _RATE_RANGE})
    setpoints = checks.to_training_matrix(reference, "reference")[:, 0]

    def run_step(carry: tuple[PyTree, Adaptive], setpoint: Array) -> tuple[tuple[PyTree, Adaptive], Tracking]:
        state, (identifier, controller) = carry
        observation = observe(state)
        controller_input = jnp.append(observation, setpoint)
        unclipped_u = _infer_scalar(controller, controller_input)
        u = jnp.clip(unclipped_u, -limit, limit)
        next_state = plant(state, u)
        y = observe(next_state)[0]

        identifier_input = jnp.append(observation, u)
        sensitivity = jax.grad(_infer_scalar, 1)(identifier, identifier_input)[-1]
        identifier = _update_identifier(identifier, identifier_input, y, rate, premises)
        # Anti-windup: this is the error that the unclipped control would have left.
        error = setpoint - y - sensitivity * (unclipped_u - u)
        controller = normalised_step(controller, controller_input, error, rate, sensitivity, premises)
        return (next_state, Adaptive(identifier, controller)), Tracking(y, u, sensitivity)

    (_, networks), tracking = lax.scan(run_step, (convert_list_to_array(start), networks), setpoints)
    return networks, tracking
