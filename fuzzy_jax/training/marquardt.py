"""Levenberg-Marquardt on a loss plus a Gaussian prior, for any model that can linearise itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_solve

from fuzzy_jax.core.types import AnyArray, Scalar
from fuzzy_jax.training.solver import StepInfo, run_solver

# The parameters share a scale, so damping is mostly uniform. This fraction of the curvature is added to it,
# so that float32 can still factorise the matrix.
_RELATIVE_DAMPING = 1e-6
_MIN_DAMPING = 1e-6
_MAX_DAMPING = 1e20


class GaussianPrior(NamedTuple):
    """An independent Gaussian prior on each parameter. Every field has shape (parameters,)."""

    free: AnyArray  # False for a parameter that keeps its value.
    mean: AnyArray
    precision: AnyArray

    def compute_penalty(self, vector: Array) -> Array:
        """The negative log prior of the free parameters, up to a constant."""
        return jnp.sum(jnp.where(self.free, self.precision * (vector - self.mean) ** 2, 0)) / 2


class Linearization(NamedTuple):
    """Loss, gradient and Gauss-Newton matrix at `vector`. The prior is not included."""

    vector: AnyArray  # (parameters,)
    loss: AnyArray
    gradient: AnyArray  # (trainable parameters,)
    curvature: AnyArray  # The Gauss-Newton matrix, or its diagonal.
    residual_squares: AnyArray  # (outputs,): for a regression, the sums of squared standardised residuals.


class MarquardtProblem(NamedTuple):
    linearize: Callable[[Array], Linearization]
    prior: GaussianPrior
    n_outputs: int = 1  # The length of `Linearization.residual_squares`.
    fixed_count: int = 0  # How many leading parameters `linearize` does not differentiate.


class MarquardtState(NamedTuple):
    best: Linearization
    cost: Array  # The loss plus the prior's penalty.
    damping: Array
    is_first_step: Array

    @property
    def parameters(self) -> Array:
        return self.best.vector


@dataclass(frozen=True)
class LevenbergMarquardt:
    """The `Solver` of a `MarquardtProblem`.

    Its first update only linearises the starting point, so that `linearize` is compiled once.

    Attributes:
        damping: the initial damping.
        tolerance: it has converged when a step's predicted gain is below this.
    """

    damping: Scalar
    tolerance: Scalar

    def init_state(self, problem: MarquardtProblem, parameters: Array) -> MarquardtState:
        size = len(parameters) - problem.fixed_count
        dtype = parameters.dtype
        infinity = jnp.full((), jnp.inf, dtype)
        placeholder = Linearization(
            parameters,
            infinity,
            jnp.zeros(size, dtype),
            jnp.zeros((size, size), dtype),
            jnp.zeros(problem.n_outputs, dtype),
        )
        return MarquardtState(placeholder, infinity, jnp.asarray(self.damping, dtype), jnp.bool_(True))

    def update_state(
        self, key: Array | None, problem: MarquardtProblem, state: MarquardtState
    ) -> tuple[MarquardtState, StepInfo]:
        best = state.best
        trainable = slice(problem.fixed_count, None)
        free, mean, precision = (field[trainable] for field in problem.prior)
        gradient = jnp.where(free, best.gradient + precision * (best.vector[trainable] - mean), 0)
        damping_diagonal = state.damping + _RELATIVE_DAMPING * jnp.diagonal(best.curvature)
        matrix = jnp.where(free[:, None] & free[None], best.curvature, 0) + jnp.diag(
            precision + damping_diagonal
        )
        step = -cho_solve((lax.linalg.cholesky(matrix, symmetrize_input=False), True), gradient)
        step = jnp.where(state.is_first_step, 0, step)

        trial = problem.linearize(best.vector + jnp.pad(step, (problem.fixed_count, 0)))
        cost = trial.loss + problem.prior.compute_penalty(trial.vector)
        is_better = cost < state.cost  # Also False if the factorisation failed, which gives NaN.

        # The damping update of Nielsen (1999).
        predicted_gain = jnp.sum(step * (damping_diagonal * step - gradient)) / 2
        gain_ratio = (state.cost - cost) / predicted_gain
        damping_factor = jnp.where(is_better, jnp.maximum(1 / 3, 1 - (2 * gain_ratio - 1) ** 3), 4)
        damping = jnp.clip(state.damping * damping_factor, _MIN_DAMPING, _MAX_DAMPING)
        next_state = MarquardtState(
            best=jax.tree.map(lambda new, old: jnp.where(is_better, new, old), trial, best),
            cost=jnp.where(is_better, cost, state.cost),
            damping=jnp.where(state.is_first_step, state.damping, damping),
            is_first_step=jnp.bool_(False),
        )
        return next_state, StepInfo(next_state.cost, ~state.is_first_step & (predicted_gain < self.tolerance))


def run_levenberg_marquardt(
    problem: MarquardtProblem, vector: Array, damping: Scalar, max_steps: Scalar, tolerance: Scalar
) -> tuple[Linearization, Array]:
    """Take at most `max_steps` trial steps from `vector`. Returns the best point and the last damping."""
    state = run_solver(None, LevenbergMarquardt(damping, tolerance), problem, vector, max_steps + 1)
    return state.best, state.damping
