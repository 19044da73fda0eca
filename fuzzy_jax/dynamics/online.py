"""Chapter 2's Kalman and hybrid learning, one sample at a time. Every function is pure."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from fuzzy_jax.core import checks
from fuzzy_jax.core.options import FRACTION, NON_NEGATIVE, POSITIVE, validate_options
from fuzzy_jax.core.rules import Rules
from fuzzy_jax.core.types import Scalar, Table
from fuzzy_jax.training import descent_step, design_matrix


class Kalman(NamedTuple):
    """The state of recursive least squares.

    It is in Potter's square-root form, so that rounding cannot make the covariance P indefinite.

    Attributes:
        weights: (regressors, outputs).
        root: (regressors, regressors), with P = root root'.
        variance: the chapter's alpha: P starts as alpha I.
        steps: the update count, modulo the regressor count.
    """

    weights: Array
    root: Array
    variance: Array
    steps: Array


class Hybrid(NamedTuple):
    """The state of hybrid learning.

    Attributes:
        rules: the current rules.
        kalman: the least-squares state of their consequents.
    """

    rules: Rules
    kalman: Kalman


def kalman_start(weights: Table, variance: Scalar = 1e4) -> Kalman:
    """Create the initial state of recursive least squares.

    Args:
        weights: (regressors,) or (regressors, outputs), the initial estimate.
        variance: of that estimate. Without forgetting, it acts as a ridge penalty of 1 / `variance`.

    Returns:
        The state for `kalman_step`.

    Raises:
        ValueError: `variance` is not positive, or `weights` is not a vector or a matrix.
    """
    validate_options({"variance": variance}, {"variance": POSITIVE})
    weights = jnp.asarray(checks.to_matrix(weights, "weights"))
    variance = jnp.asarray(variance, float)
    return Kalman(weights, jnp.sqrt(variance) * jnp.eye(len(weights)), variance, jnp.int32(0))


def _update_covariance_root(root: Array, regressors: Array, forgetting: Scalar) -> tuple[Array, Array]:
    """Potter's update: the Kalman gain and the next root. It avoids `@`, which loses digits on a GPU."""
    projection = jnp.sum(root * regressors[:, None], axis=0)
    innovation_variance = forgetting + jnp.sum(projection**2)
    direction = jnp.sum(root * projection[None], axis=1)
    denominator = innovation_variance + jnp.sqrt(forgetting * innovation_variance)
    next_root = root - jnp.outer(direction, projection) / denominator
    return direction / innovation_variance, next_root / jnp.sqrt(forgetting)


def kalman_step(
    state: Kalman, regressors: Table, y: Table, forgetting: Scalar = 1.0
) -> tuple[Kalman, Float[Array, " outputs"]]:
    """Update recursive least squares with one sample. A sample that is not finite is skipped.

    Forgetting alone lets P grow without bound in any direction that the data do not excite. So each step
    also restores, for one weight in turn, the part of the initial precision that has been forgotten.

    Args:
        state: from `kalman_start` or an earlier step.
        regressors: (regressors,).
        y: a number, or (outputs,).
        forgetting: the factor on the weight of all earlier samples, above 0 and at most 1.

    Returns:
        The next state, and the prediction from before the update, (outputs,).

    Raises:
        ValueError: `forgetting` is out of range, or `regressors` has the wrong shape.
    """
    validate_options({"forgetting": forgetting}, {"forgetting": FRACTION})
    regressors = jnp.asarray(regressors, float)
    size = len(state.weights)
    checks.require(
        regressors.shape == (size,), f"regressors must have shape ({size},), not {regressors.shape}."
    )
    prediction = jnp.sum(state.weights * regressors[:, None], axis=0)
    gain, root = _update_covariance_root(state.root, regressors, forgetting)

    forgotten_precision = (1 - forgetting**size) / state.variance
    prior_regressors = (jnp.arange(size) == state.steps % size) * jnp.sqrt(forgotten_precision)
    _, root = _update_covariance_root(root, prior_regressors, 1.0)

    weights = state.weights + jnp.outer(gain, y - prediction)
    next_state = Kalman(weights, root, state.variance, (state.steps + 1) % size)
    is_finite = checks.are_finite(regressors, y)
    return jax.tree.map(lambda new, old: jnp.where(is_finite, new, old), next_state, state), prediction


def hybrid_start(rules: Rules, variance: Scalar = 1e4) -> Hybrid:
    """Create the initial state of hybrid learning.

    Args:
        rules: the initial rules, such as those of `grid_rules`.
        variance: of their consequents, as for `kalman_start`.

    Returns:
        The state for `hybrid_step` and `learn`.

    Raises:
        ValueError: `variance` is not positive, or the shapes of `rules` disagree.
    """
    rules = jax.tree.map(lambda leaf: jnp.asarray(leaf, float), checks.require_rules(rules))
    n_outputs = rules.consequents.shape[-1]
    checks.check_rule_shapes(rules, rules.centers.shape[1], n_outputs)
    return Hybrid(rules, kalman_start(rules.consequents.reshape(-1, n_outputs), variance))


def hybrid_step(
    state: Hybrid, x: Table, y: Table, rate: Scalar = 0.01, forgetting: Scalar = 1.0
) -> tuple[Hybrid, Float[Array, " outputs"]]:
    """Apply `kalman_step` to the consequents, then one gradient step to the centres and widths.

    Args:
        state: from `hybrid_start` or an earlier step.
        x: (inputs,).
        y: a number, or (outputs,).
        rate: of the gradient step.
        forgetting: as for `kalman_step`.

    Returns:
        The next state, and the prediction from before the update, (outputs,).

    Raises:
        ValueError: `forgetting` is out of range, or `x` does not have one value for each input.
    """
    x = checks.to_sample(x, state.rules)
    y = jnp.atleast_1d(jnp.asarray(y))
    kalman, prediction = kalman_step(state.kalman, design_matrix(state.rules, x[None])[0], y, forgetting)
    rules = state.rules._replace(consequents=kalman.weights.reshape(state.rules.consequents.shape))
    updated_rules = descent_step(rules, x, y, (rate, rate, 0.0))
    finite_rules = jax.tree.map(lambda new, old: jnp.where(jnp.isfinite(new), new, old), updated_rules, rules)
    return Hybrid(finite_rules, kalman), prediction


@jax.jit
def _learn_rows(state: Hybrid, x: Array, y: Array, rate: Scalar, forgetting: Scalar) -> tuple[Hybrid, Array]:
    def learn_sample(state: Hybrid, sample: tuple[Array, Array]) -> tuple[Hybrid, Array]:
        return hybrid_step(state, *sample, rate=rate, forgetting=forgetting)

    return lax.scan(learn_sample, state, (x, y))


def learn(
    state: Hybrid, x: Table, y: Table, rate: Scalar = 0.01, forgetting: Scalar = 1.0
) -> tuple[Hybrid, Float[Array, "rows outputs"]]:
    """Apply `hybrid_step` to each row in turn.

    Args:
        state: from `hybrid_start` or an earlier call.
        x: (rows, inputs).
        y: (rows,) or (rows, outputs).
        rate: of the gradient steps. A rate of 0 gives Kalman learning alone.
        forgetting: as for `kalman_step`.

    Returns:
        The last state, and each row's prediction from before its update, (rows, outputs).

    Raises:
        ValueError: an option is out of range, or the shapes disagree.
    """
    validate_options({"rate": rate, "forgetting": forgetting}, {"rate": NON_NEGATIVE, "forgetting": FRACTION})
    x = checks.to_matrix(x, "x")
    y = checks.to_matrix(y, "y")
    checks.require(len(x) == len(y), f"x has {len(x)} rows but y has {len(y)}.")
    checks.check_rule_shapes(state.rules, x.shape[1], y.shape[1])
    return _learn_rows(state, x, y, rate, forgetting)
