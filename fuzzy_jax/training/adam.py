"""The host-side driver of every minibatch fit to a table."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
from jax import Array

from fuzzy_jax.core.config import static_field
from fuzzy_jax.core.types import PyTree, Scalar
from fuzzy_jax.runtime.compilation import map_compiled
from fuzzy_jax.training.batches import EPOCH_COUNT, CyclicBatches
from fuzzy_jax.training.optax_loop import GradientTransformation, TrainingResult, make_cosine_adamw, run_optax


class TrainingStep(NamedTuple):
    """Where a minibatch fit stands, for losses with a schedule."""

    number: Array  # Counted from 0.
    steps_per_epoch: Scalar
    epochs: int
    row_count: Scalar  # Of the whole table.

    @property
    def progress(self) -> Array:
        """The fraction of the steps that are done after this one."""
        return (self.number + 1) / (self.epochs * self.steps_per_epoch)


class MinibatchObjective(ABC):
    """What `fit_with_adam` minimises. A subclass is a registered dataclass: its numbers are traced.

    Attributes:
        calls_user_code: if True, the compiled program is never stored on disk.
    """

    calls_user_code: ClassVar[bool] = False

    @abstractmethod
    def compute_loss(self, parameters: PyTree, batch: PyTree, step: TrainingStep) -> Array:
        """The loss of one minibatch."""

    @property
    def has_score(self) -> bool:
        """Whether `compute_score` selects the best epoch. Otherwise the last finite one is returned."""
        return False

    def compute_score(self, parameters: PyTree, row_count: Scalar) -> Array:
        """The value that ranks epochs, if `has_score`. Lower is better."""
        raise NotImplementedError

    def project_parameters(self, parameters: PyTree) -> PyTree:
        """Restore the parameters' constraints after a step."""
        return parameters

    def export_parameters(self, parameters: PyTree) -> PyTree:
        """Convert the trained parameters to the result's form, inside the compiled program."""
        return parameters


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class AdamConfig:
    """AdamW with a cosine decay of the rate.

    Attributes:
        rate: the initial learning rate.
        steps_per_epoch: from `compute_steps_per_epoch`.
        weight_decay: AdamW's. It is static, since a decay of 0 removes the term.
        epochs: the length of the history.
        optimizer: an optax transformation that replaces AdamW.
    """

    rate: Scalar
    steps_per_epoch: Scalar
    weight_decay: float = static_field(0.0)
    epochs: int = static_field(EPOCH_COUNT)
    optimizer: GradientTransformation | None = static_field(None)


class AdamRun(NamedTuple):
    """One fit. Runs that differ only in numbers share a compilation."""

    objective: MinibatchObjective
    start: PyTree
    config: AdamConfig


def _execute_run(_: None, batches: CyclicBatches, run: AdamRun) -> TrainingResult:
    objective, start, config = run

    def compute_loss(parameters: PyTree, step_number: Array) -> Array:
        step = TrainingStep(step_number, config.steps_per_epoch, config.epochs, batches.row_count)
        return objective.compute_loss(parameters, batches.get_batch(step_number), step)

    def compute_score(parameters: PyTree) -> Array:
        return objective.compute_score(parameters, batches.row_count)

    step_count = config.epochs * config.steps_per_epoch
    result = run_optax(
        compute_loss,
        start,
        config.optimizer or make_cosine_adamw(config.rate, step_count, config.weight_decay),
        config.epochs,
        config.steps_per_epoch,
        project=objective.project_parameters,
        score=compute_score if objective.has_score else None,
    )
    return result._replace(parameters=objective.export_parameters(result.parameters))


def fit_with_adam(batches: CyclicBatches, runs: Sequence[AdamRun]) -> list[TrainingResult]:
    """Execute `runs` of equal shapes on the same `batches`, in parallel. The results are NumPy arrays."""
    calls_user_code = any(run.objective.calls_user_code or run.config.optimizer is not None for run in runs)
    return map_compiled(_execute_run, None, batches, runs, is_persistent=not calls_user_code)
