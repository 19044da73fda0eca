"""The interface of iterative solvers, and the loop that drives any of them."""

from typing import NamedTuple, Protocol, TypeVar, runtime_checkable

import jax
import jax.numpy as jnp
from jax import Array, lax

from fuzzy_jax.core.types import Flag, PyTree, Scalar

Problem = TypeVar("Problem", contravariant=True)
State = TypeVar("State")


class StepInfo(NamedTuple):
    """What one update reports.

    Attributes:
        loss: the objective that the update measured.
        converged: whether further updates would gain nothing.
    """

    loss: Scalar
    converged: Flag


@runtime_checkable
class Solver(Protocol[Problem, State]):
    """A pure, resumable solver. Its state is a pytree with a `parameters` attribute."""

    def init_state(self, problem: Problem, parameters: PyTree) -> State:
        """Create the state before the first update.

        Args:
            problem: the objective and its data.
            parameters: the starting point.

        Returns:
            The state.
        """
        ...

    def update_state(self, key: Array | None, problem: Problem, state: State) -> tuple[State, StepInfo]:
        """Take one step.

        Args:
            key: this step's randomness. A deterministic solver accepts None.
            problem: as given to `init_state`.
            state: the current state.

        Returns:
            The next state, and what the step measured.
        """
        ...


def run_solver(
    key: Array | None, solver: Solver[Problem, State], problem: Problem, parameters: PyTree, max_steps: Scalar
) -> State:
    """Update a solver's state until it converges. Pure.

    Args:
        key: step i receives `fold_in(key, i)`. None for a deterministic solver.
        solver: any `Solver`.
        problem: what `solver` takes.
        parameters: the starting point.
        max_steps: the step limit. It may be traced.

    Returns:
        The final state.
    """

    def should_continue(carry: tuple[State, Array, Array]) -> Array:
        _, step, converged = carry
        return (step < max_steps) & ~converged

    def take_step(carry: tuple[State, Array, Array]) -> tuple[State, Array, Array]:
        state, step, _ = carry
        step_key = None if key is None else jax.random.fold_in(key, step)
        state, info = solver.update_state(step_key, problem, state)
        return state, step + 1, jnp.asarray(info.converged, bool)

    start = solver.init_state(problem, parameters), jnp.int32(0), jnp.bool_(False)
    return lax.while_loop(should_continue, take_step, start)[0]
