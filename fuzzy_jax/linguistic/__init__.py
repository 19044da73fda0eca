"""Hand-written Mamdani and Sugeno rule bases: definition, inference, and tuning of their terms on data."""

from fuzzy_jax.linguistic.definition import define, variable
from fuzzy_jax.linguistic.system import System, infer
from fuzzy_jax.linguistic.tuning import tune

__all__ = ["System", "define", "infer", "tune", "variable"]
