"""The chapter's back-propagation, and the schedule of the weight omega in its costs. All pure."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from fuzzy_jax.core.config import Configuration, static_field, traced_field
from fuzzy_jax.core.options import POSITIVE, ValueRange, make_integer_range
from fuzzy_jax.core.status import Status
from fuzzy_jax.core.types import AnyArray, PyTree, Scalar
from fuzzy_jax.training.batches import CyclicBatches
from fuzzy_jax.training.optax_loop import GradientTransformation, TrainingResult, run_optax

_MOMENTUM_RANGE = ValueRange("from 0 to below 1", lambda value: (value >= 0) & (value < 1))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class Config(Configuration):
    """The chapter's back-propagation: logistic units, and a step with momentum for each sample.

    Attributes:
        hidden: the number of hidden units.
        epochs: the number of passes over the rows.
        batch_size: the rows in one step.
        rate: the learning rate.
        momentum: the fraction of the previous update that a step repeats.
        half_life: the fraction of the epochs after which omega is 1/2.
        power: the exponent of omega's decay.
    """

    hidden: int = static_field(5, make_integer_range(1))
    epochs: int = static_field(10_000, make_integer_range(1))
    batch_size: int = static_field(1, make_integer_range(1))
    rate: Scalar = traced_field(0.25, POSITIVE)
    momentum: Scalar = traced_field(0.9, _MOMENTUM_RANGE)
    half_life: Scalar = traced_field(0.1, POSITIVE)
    power: Scalar = traced_field(2.0, POSITIVE)


def omega(progress: Scalar, half_life: Scalar = 0.1, power: Scalar = 2.0) -> Scalar:
    """Eq. (16): the weight in the cost of a row that lies inside its bound.

    Args:
        progress: the fraction of the epochs that are done. It may be an array.
        half_life: the `progress` at which the weight is 1/2.
        power: the exponent of the decay.

    Returns:
        1 / (1 + (progress / half_life) ** power), which decays from 1 towards 0.

    Example:
        >>> omega(0.0), omega(0.1)
        (1.0, 0.5)
    """
    return 1 / (1 + (progress / half_life) ** power)


def compute_scheduled_omega(config: Config, step: Array, steps_per_epoch: Scalar) -> Array:
    """Omega at `step`, counted from 0. It is constant within an epoch."""
    progress = (step // steps_per_epoch + 1) / config.epochs
    return omega(progress, config.half_life, config.power)


def discount_satisfied_costs(costs: AnyArray, is_violated: AnyArray, inside_weight: Scalar) -> Array:
    """`costs` where a bound is on the wrong side of its target, and `inside_weight` times them elsewhere."""
    return jnp.where(is_violated, costs, inside_weight * costs)


def run_backpropagation(
    compute_loss: Callable[[PyTree, PyTree, Array], Array],
    start: PyTree,
    batches: CyclicBatches,
    config: Config,
    optimizer: GradientTransformation | None = None,
    project: Callable[[PyTree], PyTree] | None = None,
) -> TrainingResult:
    """Minimise `compute_loss(parameters, batch, omega)` from `start`, under `config`'s schedule.

    Args:
        compute_loss: the loss of one minibatch.
        start: the initial parameters.
        batches: from `make_shuffled_batches`. An epoch is one pass over them.
        config: a traced value that is out of range gives the status INVALID.
        optimizer: replaces `config`'s gradient descent with momentum.
        project: restores the parameters' constraints after each step.
    """
    import optax

    config, is_valid = config.validate()
    steps_per_epoch = batches.steps_per_pass

    def compute_step_loss(parameters: PyTree, step: Array) -> Array:
        inside_weight = compute_scheduled_omega(config, step, steps_per_epoch)
        return compute_loss(parameters, batches.get_batch(step), inside_weight)

    optimizer = optimizer or optax.sgd(config.rate, config.momentum)
    result = run_optax(compute_step_loss, start, optimizer, config.epochs, steps_per_epoch, project=project)
    return result._replace(status=jnp.where(is_valid, result.status, Status.INVALID))
