"""Identification and control of dynamic systems, after chapters 2, 6, 7 and 8 of Leondes (1998)."""

from fuzzy_jax.dynamics import adaptive, online, plants, selection
from fuzzy_jax.dynamics.control import closed_loop, learn_controller, tune_controller
from fuzzy_jax.dynamics.identification import identify
from fuzzy_jax.dynamics.identified import Identified
from fuzzy_jax.dynamics.sharing import or_layer, share_consequents
from fuzzy_jax.dynamics.shrinkage import shrink
from fuzzy_jax.dynamics.structures import grid_rules, mean_value_rules, merge_similar
from fuzzy_jax.dynamics.tree_fitting import fit_tree
from fuzzy_jax.dynamics.trees import ModelTree
from fuzzy_jax.dynamics.wavelet_fitting import fit_wavelets
from fuzzy_jax.dynamics.wavelets import WaveletNetwork

__all__ = [
    "Identified",
    "ModelTree",
    "WaveletNetwork",
    "adaptive",
    "closed_loop",
    "fit_tree",
    "fit_wavelets",
    "grid_rules",
    "identify",
    "learn_controller",
    "mean_value_rules",
    "merge_similar",
    "online",
    "or_layer",
    "plants",
    "selection",
    "share_consequents",
    "shrink",
    "tune_controller",
]
