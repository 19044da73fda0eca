"""The optax loop, for any parameters and any loss. It is pure, so `jit`, `vmap` and `sweep` all apply."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax

from fuzzy_jax.core import checks
from fuzzy_jax.core.options import make_integer_range, validate_static_options
from fuzzy_jax.core.precision import get_float_dtype
from fuzzy_jax.core.status import Status
from fuzzy_jax.core.types import AnyArray, PyTree, Scalar
from fuzzy_jax.training.solver import StepInfo

# An `optax.GradientTransformation`. optax is slow to import, so modules import it inside functions.
GradientTransformation: TypeAlias = Any
# (parameters, step number) -> loss. It selects its own minibatch from the step number.
StepLoss = Callable[[PyTree, Array], Array]


class TrainingResult(NamedTuple):
    """The result of gradient training.

    Attributes:
        parameters: the best by the score or, without a score, the last.
        history: (epochs,): the score after each epoch or, without one, the epoch's mean loss.
        status: FINISHED, or NON_FINITE with the best finite parameters.
    """

    parameters: PyTree
    history: AnyArray
    status: AnyArray


def make_cosine_adamw(rate: Scalar, step_count: Scalar, weight_decay: Scalar = 0.0) -> GradientTransformation:
    """AdamW whose rate decays to zero along a cosine. Unlike optax's, its `step_count` may be traced."""
    import optax

    def compute_rate(step: Scalar) -> Array:
        return rate * (1 + jnp.cos(jnp.pi * step / step_count)) / 2

    return optax.adamw(compute_rate, b2=0.99, weight_decay=weight_decay)


class OptaxState(NamedTuple):
    parameters: PyTree
    optimizer_state: PyTree
    step: Array


@dataclass(frozen=True)
class OptaxSolver:
    """The `Solver` of a `StepLoss`.

    Attributes:
        optimizer: an optax transformation.
        project: restores the parameters' constraints after each step.
    """

    optimizer: GradientTransformation
    project: Callable[[PyTree], PyTree] | None = None

    def init_state(self, problem: StepLoss, parameters: PyTree) -> OptaxState:
        parameters = jax.tree.map(jnp.asarray, parameters)
        return OptaxState(parameters, self.optimizer.init(parameters), jnp.zeros((), int))

    def update_state(
        self, key: Array | None, problem: StepLoss, state: OptaxState
    ) -> tuple[OptaxState, StepInfo]:
        import optax

        def compute_loss(parameters: PyTree) -> Array:
            return problem(parameters, state.step)

        loss, gradients = jax.value_and_grad(compute_loss)(state.parameters)
        # Line searches need the extra arguments; other optimisers ignore them.
        updates, optimizer_state = optax.with_extra_args_support(self.optimizer).update(
            gradients,
            state.optimizer_state,
            state.parameters,
            value=loss,
            grad=gradients,
            value_fn=compute_loss,
        )
        parameters = optax.apply_updates(state.parameters, updates)
        if self.project is not None:
            parameters = self.project(parameters)
        return OptaxState(parameters, optimizer_state, state.step + 1), StepInfo(loss, False)


class _EpochState(NamedTuple):
    solver_state: OptaxState
    best_parameters: PyTree
    best_value: Array


def run_optax(
    loss: StepLoss,
    parameters: PyTree,
    optimizer: GradientTransformation,
    epochs: int,
    steps_per_epoch: Scalar = 1,
    *,
    project: Callable[[PyTree], PyTree] | None = None,
    score: Callable[[PyTree], Array] | None = None,
) -> TrainingResult:
    """Minimise `loss` from `parameters`.

    Args:
        loss: takes the parameters and the step number.
        parameters: the starting point.
        optimizer: an optax transformation.
        epochs: the length of the history.
        steps_per_epoch: it may be traced.
        project: restores the parameters' constraints after each step.
        score: if given, the last parameters with the lowest score are returned, the initial ones included.

    Raises:
        OptionError: `epochs` is not a positive integer.
    """
    validate_static_options({"epochs": epochs}, {"epochs": make_integer_range(1)})
    solver = OptaxSolver(optimizer, project)

    def take_step(_: Array, carry: tuple[OptaxState, Array]) -> tuple[OptaxState, Array]:
        solver_state, total_loss = carry
        solver_state, info = solver.update_state(None, loss, solver_state)
        return solver_state, total_loss + info.loss

    def run_epoch(state: _EpochState, epoch: Array) -> tuple[_EpochState, Array]:
        step_count = steps_per_epoch * (epoch >= 0) if score else steps_per_epoch
        start = state.solver_state, jnp.zeros_like(state.best_value)
        solver_state, total_loss = lax.fori_loop(0, step_count, take_step, start)
        value = score(solver_state.parameters) if score else total_loss / steps_per_epoch
        is_finite = checks.are_finite(value, *jax.tree.leaves(solver_state.parameters))
        is_better = (is_finite & (value <= state.best_value)) if score else is_finite
        best_parameters, best_value = jax.tree.map(
            lambda new, old: jnp.where(is_better, new, old),
            (solver_state.parameters, value),
            (state.best_parameters, state.best_value),
        )
        return _EpochState(solver_state, best_parameters, best_value), jnp.where(is_finite, value, jnp.nan)

    solver_state = solver.init_state(loss, parameters)
    start = _EpochState(solver_state, solver_state.parameters, jnp.full((), jnp.inf, get_float_dtype()))
    # Epoch -1 takes no steps and only scores the start, so that `score` is compiled once.
    end, history = lax.scan(run_epoch, start, jnp.arange(-1 if score else 0, epochs))
    history = history[-epochs:]
    status = jnp.where(jnp.isnan(history).any(), Status.NON_FINITE, Status.FINISHED)
    return TrainingResult(end.best_parameters, history, status)
