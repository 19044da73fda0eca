"""The flat vector form of `Rules`, which second-order solvers take.

The vector holds tilts, centres, sharpnesses and consequents, in that order. A sharpness is an inverse width,
so a clause of sharpness zero is absent, and a Gaussian prior at zero favours short rules.
"""

from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from fuzzy_jax.core.flattening import flatten_arrays, split_vector
from fuzzy_jax.core.losses import SQUARED_LOSS, Loss
from fuzzy_jax.core.rules import Rules
from fuzzy_jax.core.types import AnyArray

_MIN_SHARPNESS = 1e-30


class RuleViews(NamedTuple):
    """The sections of a vector. For a NumPy vector they are writable views."""

    tilts: AnyArray  # (rules, tilt pairs)
    centers: AnyArray  # (rules, inputs)
    sharpness: AnyArray  # (rules, inputs)
    consequents: AnyArray  # (rules, terms, outputs)


@dataclass(frozen=True)
class RuleLayout:
    """The static structure of a fit.

    Attributes:
        capacity: the number of rules that the vector holds.
        train_antecedents: if False, only the consequents are differentiated.
        rotated_inputs: the inputs among which clauses may tilt.
    """

    capacity: int
    n_inputs: int
    n_outputs: int
    order: int
    loss: Loss = SQUARED_LOSS
    train_antecedents: bool = True
    rotated_inputs: tuple[int, ...] = ()

    @property
    def tilt_pairs(self) -> np.ndarray:
        """(2, tilt pairs): the input whose clause tilts, and the earlier input that the clause also reads."""
        pair_indices = np.array(np.tril_indices(len(self.rotated_inputs), -1))
        return np.array(self.rotated_inputs, int)[pair_indices]

    @property
    def tilts_per_rule(self) -> int:
        return len(self.rotated_inputs) * (len(self.rotated_inputs) - 1) // 2

    @property
    def n_terms(self) -> int:
        """The coefficients of one consequent for one output."""
        return 1 + self.order * self.n_inputs

    @property
    def size(self) -> int:
        """The length of the vector."""
        return self.capacity * (self.tilts_per_rule + 2 * self.n_inputs + self.n_terms * self.n_outputs)

    @property
    def fixed_count(self) -> int:
        """How many leading parameters are not differentiated."""
        return 0 if self.train_antecedents else self.capacity * (self.tilts_per_rule + 2 * self.n_inputs)

    @property
    def trainable_count(self) -> int:
        return self.size - self.fixed_count

    def get_views(self, vector: AnyArray) -> RuleViews:
        clause_shape = self.capacity, self.n_inputs
        consequent_shape = self.capacity, self.n_terms, self.n_outputs
        tilt_shape = self.capacity, self.tilts_per_rule
        return RuleViews(*split_vector(vector, tilt_shape, clause_shape, clause_shape, consequent_shape))

    def get_indices(self, n_rules: int) -> np.ndarray:
        """The indices of the first `n_rules` rules' parameters, in the order of a layout of that capacity."""
        return flatten_arrays(*(view[:n_rules] for view in self.get_views(np.arange(self.size))))

    def to_vector(self, rules: Rules) -> np.ndarray:
        """The inverse of `to_rules`. Rules that are not rotated get tilts of zero."""
        if rules.is_rotated:
            tilts = rules.get_tilts()[:, *self.tilt_pairs]
        else:
            tilts = np.zeros((self.capacity, self.tilts_per_rule))
        return flatten_arrays(tilts, rules.centers, 1 / rules.deviations, rules.consequents)

    def to_rules(self, vector: np.ndarray) -> Rules:
        """The rules of a host vector, with positive widths. An absent clause has infinite width."""
        views = self.get_views(vector)
        sharpness = abs(views.sharpness)
        widths = np.divide(
            1, sharpness, out=np.full_like(sharpness, np.inf), where=sharpness > _MIN_SHARPNESS
        )
        return self._assemble_rules(views, widths, np)

    def to_traced_rules(self, vector: Array, min_sharpness: float = 0) -> Rules:
        """`to_rules` under `jit`, with signed widths. Autodiff needs a positive `min_sharpness`."""
        views = self.get_views(vector)
        sharpness = views.sharpness
        if min_sharpness:
            sharpness = jnp.where(abs(sharpness) < min_sharpness, min_sharpness, sharpness)
        return self._assemble_rules(views, 1 / sharpness, jnp)

    def _assemble_rules(self, views: RuleViews, widths: AnyArray, xp: ModuleType) -> Rules:
        if self.tilts_per_rule:
            # Index 0 selects the column of zeros that padding adds.
            tilt_indices = np.zeros((self.n_inputs, self.n_inputs), int)
            tilt_indices[tuple(self.tilt_pairs)] = 1 + np.arange(self.tilts_per_rule)
            tilts = xp.pad(views.tilts, ((0, 0), (1, 0)))[:, tilt_indices]
            widths = xp.where(np.eye(self.n_inputs, dtype=bool)[None], widths[:, :, None], tilts)
        return Rules(views.centers, widths, views.consequents if self.order else views.consequents[:, 0])
