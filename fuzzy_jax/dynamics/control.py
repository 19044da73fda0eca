"""Closed loops, and controllers tuned by differentiating through them. Every function is pure.

A plant is any pure `plant(state, u) -> state`. Its state may hold a clock, a reference or an integral.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from fuzzy_jax import linguistic, vq
from fuzzy_jax.core import checks
from fuzzy_jax.core.inference import infer
from fuzzy_jax.core.options import make_integer_range, validate_static_options
from fuzzy_jax.core.rules import Rules, rescale_rules
from fuzzy_jax.core.scaling import Scaler, fit_min_max_scaler
from fuzzy_jax.core.status import Status
from fuzzy_jax.core.types import AnyArray, PyTree, Table
from fuzzy_jax.linguistic.parameterization import build_parameterization
from fuzzy_jax.training.optax_loop import GradientTransformation, TrainingResult, make_cosine_adamw, run_optax

Plant = Callable[[PyTree, PyTree], PyTree]  # (state, u) -> the next state
StageCost = Callable[[PyTree, PyTree], Array]  # (state, u) -> a scalar

_LEARNING_RATE = 0.02
# A loop near instability has huge gradients, which would dominate Adam's second moment.
_MAX_GRADIENT_NORM = 1.0
_IMITATION_EPOCHS = 1000
_CONSEQUENT_MARGIN = 0.001  # Tuning starts strictly inside the clipping range, where gradients are nonzero.


class Trajectory(NamedTuple):
    """The result of `closed_loop`.

    Attributes:
        states: the state before each step, stacked along a leading axis.
        controls: the control of each step, likewise.
        last: the state after the last step.
    """

    states: PyTree
    controls: PyTree
    last: PyTree


class Controller(NamedTuple):
    """The result of `learn_controller`.

    Attributes:
        rules: the tuned rules, in the plant's units.
        imitation: the same before tuning.
        history: (epochs,), the mean cost after each epoch of tuning.
        status: FINISHED; NON_FINITE if tuning diverged; INVALID if traced data or options were invalid.
    """

    rules: Rules
    imitation: Rules
    history: Array
    status: Array


def convert_list_to_array(state: PyTree) -> PyTree:
    """A list of numbers is one float array. Any other pytree is returned unchanged."""
    return jnp.asarray(state, float) if isinstance(state, list) else state


def closed_loop(plant: Plant, controller: Callable[..., PyTree], start: PyTree, steps: int) -> Trajectory:
    """Simulate a plant under feedback control.

    Args:
        plant: `plant(state, u)` returns the next state.
        controller: `controller(state)` returns u. It must be pure, as `fz.infer` is and `predict` is not.
        start: the initial state: a list of numbers, or any other pytree.
        steps: the step count.

    Returns:
        The states and the controls.

    Raises:
        ValueError: `steps` is below 1.

    Example:
        >>> closed_loop(lambda x, u: x + u, lambda x: -x / 2, 8.0, steps=3).states.tolist()
        [8.0, 4.0, 2.0]
    """
    validate_static_options({"steps": steps}, {"steps": make_integer_range(1)})

    def run_step(state: PyTree, _: None) -> tuple[PyTree, tuple[PyTree, PyTree]]:
        u = controller(state)
        return plant(state, u), (state, u)

    initial_state = jax.tree.map(jnp.asarray, convert_list_to_array(start))
    last_state, (states, controls) = lax.scan(run_step, initial_state, length=steps)
    return Trajectory(states, controls, last_state)


class _SearchSpace(NamedTuple):
    """The variables that the optimiser updates, and their map to a controller's parameters."""

    initial_variables: PyTree
    to_parameters: Callable[[PyTree], PyTree]
    project: Callable[[PyTree], PyTree] | None


def _make_search_space(parameters: PyTree) -> _SearchSpace:
    """A hand-written system is reparameterised, so that its terms stay valid and in order."""
    if not isinstance(parameters, linguistic.System):
        return _SearchSpace(parameters, lambda variables: variables, None)
    parameterization = build_parameterization(parameters, fixed_terms=set(), tune_weights=False, ordered=True)
    structure = jax.tree.structure(parameters)

    def build_system(variables: PyTree) -> linguistic.System:
        return structure.unflatten(parameterization.compute_parameters(variables))

    return _SearchSpace(
        parameterization.initial_unconstrained, build_system, parameterization.project_unconstrained
    )


def tune_controller(
    plant: Plant,
    cost: StageCost,
    parameters: PyTree,
    starts: PyTree,
    steps: int,
    *,
    controller: Callable[..., PyTree] | None = None,
    epochs: int = 200,
    optimizer: GradientTransformation | None = None,
) -> TrainingResult:
    """Minimise the mean cost of the closed loop, by differentiating through it.

    Args:
        plant: `plant(state, u)` returns the next state.
        cost: `cost(state, u)` returns the scalar cost of one step.
        parameters: `Rules`; a hand-written system, whose terms stay valid and in order; or any pytree.
        starts: initial states, stacked along a leading axis.
        steps: the steps to simulate from each.
        controller: `controller(parameters, state)` returns u. By default it is inference on the state.
        epochs: the number of gradient steps.
        optimizer: an optax transformation. The default, Adam with a cosine decay, suits parameters of
            magnitude about 1.

    Returns:
        The `parameters` with the lowest cost, the `history` of the cost, and a `status`.

    Raises:
        ValueError: `steps` or `epochs` is below 1.
    """
    import optax

    if controller is None:
        controller = linguistic.infer if isinstance(parameters, linguistic.System) else infer
    if optimizer is None:
        adam = make_cosine_adamw(_LEARNING_RATE, epochs)
        optimizer = optax.chain(optax.clip_by_global_norm(_MAX_GRADIENT_NORM), adam)
    search_space = _make_search_space(parameters)
    starts = convert_list_to_array(starts)

    def compute_mean_cost(variables: PyTree, _step_number: Array | None = None) -> Array:
        compute_control = partial(controller, search_space.to_parameters(variables))

        def compute_trajectory_cost(start: PyTree) -> Array:
            states, controls, _ = closed_loop(plant, compute_control, start, steps)
            return jnp.mean(jax.vmap(cost)(states, controls))

        return jnp.mean(jax.vmap(compute_trajectory_cost)(starts))

    result = run_optax(
        compute_mean_cost,
        search_space.initial_variables,
        optimizer,
        epochs,
        project=search_space.project,
        score=compute_mean_cost,
    )
    return result._replace(parameters=search_space.to_parameters(result.parameters))


@jax.jit
def _scale_to_unit_range(matrix: Array) -> tuple[Array, Scaler]:
    """`matrix`, (rows, columns), with each column scaled to [0, 1], and the scaler that does so."""
    scaler = fit_min_max_scaler(matrix.T, jnp)
    return scaler.transform(matrix.T).T, scaler


def _clip_consequents(rules: Rules, margin: float = 0) -> Rules:
    """The output is a weighted mean of the constants, so this bounds it to [0, 1] everywhere."""
    return rules._replace(consequents=jnp.clip(rules.consequents, margin, 1 - margin))


def learn_controller(
    key: Array,
    plant: Plant,
    cost: StageCost,
    x: Table,
    u: Table,
    starts: PyTree,
    steps: int,
    *,
    n_rules: int = 4,
    observe: Callable[..., AnyArray] = jnp.asarray,
    config: vq.Config | None = None,
    epochs: int = 200,
) -> Controller:
    """The paper's proposal: learn a few rules that imitate a teacher by d', then tune them in the loop.

    Args:
        key: the source of all randomness.
        plant, cost, starts, steps, epochs: as for `tune_controller`.
        x: (rows, inputs), what an operator or another controller observed.
        u: (rows,) or (rows, controls), what it did. The learned controls stay within this range.
        n_rules: the rule count.
        observe: maps a state to a row like those of `x`.
        config: the algorithm that imitates; by default d' with 1,000 epochs.

    Returns:
        The rules after and before tuning, in the plant's units.

    Raises:
        ValueError: an option is out of range, the row counts differ, or concrete data are not finite.
    """
    x, u = checks.to_training_matrices(x, u)
    scaled_x, input_scaler = _scale_to_unit_range(x)
    scaled_u, control_scaler = _scale_to_unit_range(u)
    config = config or vq.ALGORITHMS["d'"].replace(epochs=_IMITATION_EPOCHS)
    config = config.replace(min_rules=n_rules, max_rules=n_rules, capacity=n_rules, order=0)
    imitation = vq.learn(key, scaled_x, scaled_u, config)

    def convert_to_plant_units(scaled_rules: Rules) -> Rules:
        return rescale_rules(_clip_consequents(scaled_rules), input_scaler, control_scaler, jnp)

    def compute_control(scaled_rules: Rules, state: PyTree) -> Array:
        return infer(convert_to_plant_units(scaled_rules), observe(state))

    initial_rules = _clip_consequents(imitation.rules, _CONSEQUENT_MARGIN)
    tuning = tune_controller(
        plant, cost, initial_rules, starts, steps, controller=compute_control, epochs=epochs
    )
    return Controller(
        rules=convert_to_plant_units(tuning.parameters),
        imitation=convert_to_plant_units(imitation.rules),
        history=tuning.history,
        status=jnp.where(imitation.status == Status.INVALID, Status.INVALID, tuning.status),
    )
