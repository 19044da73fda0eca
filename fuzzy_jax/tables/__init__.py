"""Reads users' arrays and data frames into validated, scaled NumPy arrays with named columns."""

from fuzzy_jax.tables.errors import ColumnLabel, DataError, DataWarning
from fuzzy_jax.tables.schema import Column, Schema
from fuzzy_jax.tables.targets import ClassificationTarget, RegressionTarget, Target
from fuzzy_jax.tables.training_data import TrainingData, read_training_data

__all__ = [
    "ClassificationTarget",
    "Column",
    "ColumnLabel",
    "DataError",
    "DataWarning",
    "RegressionTarget",
    "Schema",
    "Target",
    "TrainingData",
    "read_training_data",
]
