"""The extension points: model kinds, losses, memberships and solvers."""

from fuzzy_jax.core.architectures import Architecture, Batch, RuleArchitecture, TrainableArchitecture
from fuzzy_jax.core.losses import Loss
from fuzzy_jax.core.memberships import MEMBERSHIPS
from fuzzy_jax.fitting.architecture_fitting import fit_architecture
from fuzzy_jax.formats.records.architectures import register_architecture
from fuzzy_jax.models import ParametricModel
from fuzzy_jax.training.solver import Solver, StepInfo, run_solver

__all__ = [
    "MEMBERSHIPS",
    "Architecture",
    "Batch",
    "Loss",
    "ParametricModel",
    "RuleArchitecture",
    "Solver",
    "StepInfo",
    "TrainableArchitecture",
    "fit_architecture",
    "register_architecture",
    "run_solver",
]
