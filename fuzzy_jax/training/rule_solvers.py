"""Fits Gaussian rules to a table: by Levenberg-Marquardt or, if that is too costly, by minibatch Adam."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from fuzzy_jax.core.types import Scalar
from fuzzy_jax.training.layout import RuleLayout
from fuzzy_jax.training.marquardt import Linearization, MarquardtProblem, run_levenberg_marquardt
from fuzzy_jax.training.objective import (
    RowBlocks,
    RuleHyperparameters,
    linearize_block_diagonally,
    linearize_rules,
)
from fuzzy_jax.training.optax_loop import run_optax

_WARM_UP_FRACTION = 0.05


def fit_rules_by_marquardt(
    layout: RuleLayout,
    vector: Array,
    hyperparameters: RuleHyperparameters,
    blocks: RowBlocks,
    damping: Scalar,
    max_steps: Scalar,
    tolerance: Scalar,
) -> tuple[Linearization, Array]:
    """The best point, and the damping to continue with."""
    linearize = partial(linearize_rules, layout, hyperparameters=hyperparameters, blocks=blocks)
    problem = MarquardtProblem(linearize, hyperparameters.prior, layout.n_outputs, layout.fixed_count)
    return run_levenberg_marquardt(problem, vector, damping, max_steps, tolerance)


def fit_rules_by_adam(
    layout: RuleLayout,
    vector: Array,
    hyperparameters: RuleHyperparameters,
    blocks: RowBlocks,
    block_order: Array,
    step_count: Scalar,
    peak_rate: Scalar,
) -> Linearization:
    """Adam on one block per step, cycling through `block_order`. The result's curvature is a diagonal."""
    import optax  # Slow to import, and small tables do not need it.

    prior = hyperparameters.prior

    def linearize_block(vector: Array, index: Array) -> Linearization:
        return linearize_block_diagonally(layout, vector, hyperparameters, blocks.get_block(index))

    def compute_surrogate_loss(vector: Array, step: Array) -> Array:
        """Its gradient is the analytic one, which stays finite where a sharpness is zero."""
        current = lax.stop_gradient(vector)
        gradient = (
            blocks.block_count * linearize_block(current, block_order[step % len(block_order)]).gradient
        )
        return jnp.sum(jnp.where(prior.free, gradient, 0) * (vector - current)) + prior.compute_penalty(
            vector
        )

    def compute_rate(step: Scalar) -> Array:
        progress = (step + 0.5) / step_count
        return peak_rate * jnp.minimum(progress / _WARM_UP_FRACTION, 1 - progress)

    vector = run_optax(
        compute_surrogate_loss, vector, optax.adam(compute_rate, b2=0.99), 1, step_count
    ).parameters

    def add_block(index: Array, total: Linearization) -> Linearization:
        return jax.tree.map(jnp.add, total, linearize_block(vector, index))

    zeros = jnp.zeros_like(vector)
    start = Linearization(zeros, zeros[0], zeros, zeros, jnp.zeros(layout.n_outputs, vector.dtype))
    return lax.fori_loop(0, blocks.block_count, add_block, start)._replace(vector=vector)
