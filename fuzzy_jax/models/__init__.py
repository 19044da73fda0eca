"""Fitted models: host-side objects that take the user's tables and answer in the user's names and units."""

from fuzzy_jax.models.explanation import Explanation
from fuzzy_jax.models.fitted_model import FittedModel
from fuzzy_jax.models.model import Model
from fuzzy_jax.models.parametric_model import ParametricModel
from fuzzy_jax.models.rule_model import RuleModel, TermModel

__all__ = ["Explanation", "FittedModel", "Model", "ParametricModel", "RuleModel", "TermModel"]
