"""Free-run simulation of a lagged model, and Levenberg-Marquardt on its error. Pure, on scaled signals."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial
from jaxtyping import Float

from fuzzy_jax.core.config import static_field
from fuzzy_jax.core.scaling import Scaler
from fuzzy_jax.core.types import AnyArray, Scalar
from fuzzy_jax.training.marquardt import (
    GaussianPrior,
    Linearization,
    MarquardtProblem,
    run_levenberg_marquardt,
)

_INITIAL_DAMPING_PER_WEIGHT = 0.01


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Recurrence:
    """A model that reads its earlier outputs.

    Attributes:
        function: `function(vector, regressors)` returns the next outputs. The regressors are each output's
            lags, then the exogenous ones. It is a `Partial`, so that it may hold traced arrays.
        output_lags: the lags that are fed back. With none, the model is an ordinary regression.
    """

    function: Partial
    output_lags: tuple[int, ...] = static_field(())

    def select_lagged_outputs(self, history: Float[Array, "depth outputs *batch"]) -> Array:
        """(outputs * lags, *batch), from a `history` with the latest step first."""
        lagged = jnp.stack([history[lag - 1] for lag in self.output_lags], axis=1)
        return lagged.reshape(-1, *history.shape[2:])


class Segments(NamedTuple):
    """Equally long parts of a record. Each is simulated from its measured history."""

    history: AnyArray  # (segments, depth, outputs), the latest step first
    exogenous: AnyArray  # (segments, steps, regressors that are not fed back)
    y: AnyArray = None  # (segments, steps, outputs); only fitting needs it
    weights: AnyArray = None  # Broadcasts against `y`: the precision of each error.


class SimulationTask(NamedTuple):
    recurrence: Recurrence
    segments: Segments

    def with_weights(self, weights: AnyArray) -> "SimulationTask":
        return self._replace(segments=self.segments._replace(weights=weights))


def _apply_and_clip(function: Partial, limits: Array, vector: Array, x: Array) -> Array:
    return jnp.clip(function(vector, x), limits[0], limits[1])


def make_saturating_recurrence(
    function: Partial,
    limits: Float[np.ndarray, "2 outputs"],
    output_scaler: Scaler,
    output_lags: tuple[int, ...],
) -> Recurrence:
    """The recurrence of `function` with its outputs clipped to `limits`, which are in the user's units."""
    scaled_limits = output_scaler.transform(limits.T).T
    return Recurrence(Partial(_apply_and_clip, function, scaled_limits), output_lags)


def _push_history(history: Array, latest: Array) -> Array:
    return jnp.concatenate([latest[None], history[:-1]])


def simulate_segment(
    recurrence: Recurrence,
    vector: Float[Array, " parameters"],
    history: Float[Array, "depth outputs"],
    exogenous: Float[Array, "steps exogenous"],
) -> tuple[Float[Array, "steps outputs"], Float[Array, "steps regressors"]]:
    """The outputs, and the regressors that produced them."""
    if not recurrence.output_lags:
        return jax.vmap(recurrence.function, (None, 0))(vector, exogenous), exogenous

    def simulate_step(history: Array, exogenous_row: Array) -> tuple[Array, tuple[Array, Array]]:
        x = jnp.concatenate([recurrence.select_lagged_outputs(history), exogenous_row])
        y = recurrence.function(vector, x)
        return _push_history(history, y), (y, x)

    return lax.scan(simulate_step, history, exogenous)[1]


def compute_sensitivities(
    recurrence: Recurrence,
    vector: Float[Array, " parameters"],
    history: Float[Array, "depth outputs"],
    exogenous: Float[Array, "steps exogenous"],
) -> tuple[Float[Array, "steps outputs"], Float[Array, "steps outputs parameters"]]:
    """The outputs, and their total derivatives through the whole simulation.

    The partial derivatives of all steps are one batch, which leaves only a linear recursion in the loop.
    """
    y, x = simulate_segment(recurrence, vector, history, exogenous)
    by_parameter, by_regressor = jax.vmap(jax.jacrev(recurrence.function, (0, 1)), (None, 0))(vector, x)
    if not recurrence.output_lags:
        return y, by_parameter

    def apply_chain_rule(sensitivity_history: Array, partials: tuple[Array, Array]) -> tuple[Array, Array]:
        sensitivity, step_by_regressor = partials
        for index, lagged in enumerate(recurrence.select_lagged_outputs(sensitivity_history)):
            sensitivity += step_by_regressor[:, index, None] * lagged[None]
        return _push_history(sensitivity_history, sensitivity), sensitivity

    initial_sensitivities = jnp.zeros((*history.shape, len(vector)), y.dtype)
    return y, lax.scan(apply_chain_rule, initial_sensitivities, (by_parameter, by_regressor))[1]


def _linearize_task(task: SimulationTask, vector: Array) -> Linearization:
    """The errors are appended to the Jacobian, so that one product also gives the loss and the gradient."""
    recurrence, segments = task
    differentiate_segment = partial(compute_sensitivities, recurrence, vector)
    y, jacobian = jax.vmap(differentiate_segment)(segments.history, segments.exogenous)
    augmented = jnp.concatenate([jacobian, (y - segments.y)[..., None]], axis=-1)
    root_weights = jnp.sqrt(segments.weights)[..., None]
    # A step of weight zero may have diverged, and 0 * NaN is NaN.
    weighted = jnp.where(root_weights > 0, root_weights * augmented, 0).reshape(-1, augmented.shape[-1])
    gram = jnp.matmul(weighted.T, weighted, precision="highest")
    return Linearization(vector, gram[-1, -1] / 2, gram[-1, :-1], gram[:-1, :-1], gram[-1, -1:])


def minimize_task_errors(
    tasks: list[SimulationTask],
    vector: Float[Array, " parameters"],
    prior: GaussianPrior,
    max_steps: Scalar,
    tolerance: Scalar,
) -> Float[Array, " parameters"]:
    """Levenberg-Marquardt from `vector`, on the weighted squared errors of all `tasks` plus `prior`."""

    def linearize_tasks(vector: Array) -> Linearization:
        linearizations = [_linearize_task(task, vector) for task in tasks]
        return jax.tree.map(lambda *terms: sum(terms), *linearizations)._replace(vector=vector)

    damping = _INITIAL_DAMPING_PER_WEIGHT * sum(task.segments.weights.sum() for task in tasks)
    problem = MarquardtProblem(linearize_tasks, prior)
    best, _ = run_levenberg_marquardt(problem, vector, damping, max_steps, tolerance)
    return best.vector
