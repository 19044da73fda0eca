"""Neural expert systems, after chapters 3, 4 and 5 of Leondes (1998): from rules to networks, and back."""

from fuzzy_jax.expert.abduction import abduce
from fuzzy_jax.expert.acquisition import Interview
from fuzzy_jax.expert.boolean_network import fit_boolean
from fuzzy_jax.expert.chaining import chain
from fuzzy_jax.expert.extraction import flatten, network_rules, neuron_rules
from fuzzy_jax.expert.fuzzy_mlp import FuzzyMLP
from fuzzy_jax.expert.fuzzy_mlp_training import fit_fuzzy_mlp
from fuzzy_jax.expert.justification import justify
from fuzzy_jax.expert.parsing import parse_rules
from fuzzy_jax.expert.rule_base import RuleBase
from fuzzy_jax.expert.truth_tables import simplify, verify

__all__ = [
    "FuzzyMLP",
    "Interview",
    "RuleBase",
    "abduce",
    "chain",
    "fit_boolean",
    "fit_fuzzy_mlp",
    "flatten",
    "justify",
    "network_rules",
    "neuron_rules",
    "parse_rules",
    "simplify",
    "verify",
]
