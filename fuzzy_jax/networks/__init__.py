"""Networks that quantify their uncertainty, after Ishibuchi and Nii (in Leondes, 1998)."""

from fuzzy_jax.core.intervals import Fuzzy, Interval
from fuzzy_jax.networks import reasoning
from fuzzy_jax.networks.backpropagation import Config, omega
from fuzzy_jax.networks.bounded_models import IntervalRegressor, PossibilityClassifier
from fuzzy_jax.networks.bounds import Bounds, learn_bounds
from fuzzy_jax.networks.certainty_grades import certainty
from fuzzy_jax.networks.extraction import extract_rules
from fuzzy_jax.networks.fuzzified import FuzzyConfig, learn_fuzzy, output_cut
from fuzzy_jax.networks.fuzzy_fitting import fit_fuzzy
from fuzzy_jax.networks.fuzzy_model import FuzzyNetwork
from fuzzy_jax.networks.interval_fitting import fit_interval, fit_possibility
from fuzzy_jax.networks.network import Network
from fuzzy_jax.networks.terms import WORDS

__all__ = [
    "WORDS",
    "Bounds",
    "Config",
    "Fuzzy",
    "FuzzyConfig",
    "FuzzyNetwork",
    "Interval",
    "IntervalRegressor",
    "Network",
    "PossibilityClassifier",
    "certainty",
    "extract_rules",
    "fit_fuzzy",
    "fit_interval",
    "fit_possibility",
    "learn_bounds",
    "learn_fuzzy",
    "omega",
    "output_cut",
    "reasoning",
]
