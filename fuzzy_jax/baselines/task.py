"""The validated arguments of a baseline, and the initial rules that the baselines share."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from fuzzy_jax.baselines.config import Config
from fuzzy_jax.core import checks
from fuzzy_jax.core.rules import Rules
from fuzzy_jax.core.types import Flag, Table
from fuzzy_jax.training.masked_data import MaskedData, to_masked_data
from fuzzy_jax.training.rule_search import (
    compute_width_factor,
    draw_uniform_per_rule,
    fill_defaults,
    require_within_capacity,
)

_DEFAULT_RULE_COUNT = 8
_INITIAL_WIDTH = 0.25  # For two inputs. The paper's random widths are about the same.


class Task(NamedTuple):
    """Validated arguments. `config` has no None fields, and `is_valid` covers its traced ones."""

    data: MaskedData
    config: Config
    is_valid: Flag

    def zero_unselected_rows(self) -> "Task":
        """A copy with zeros outside the mask, which is valid only if the selected rows are finite."""
        x, y, is_data_valid = checks.zero_unselected_rows(*self.data)
        return Task(self.data._replace(x=x, y=y), self.config, self.is_valid & is_data_valid)


def make_task(x: Table, y: Table, config: object, mask: Table | None) -> Task:
    """Validate the arguments of a baseline. A `config` of None gives the defaults."""
    config = Config() if config is None else config
    if not isinstance(config, Config):
        config_type = type(config)
        raise TypeError(
            f"config must be a baselines.Config, not {config_type.__module__}.{config_type.__name__}."
        )
    data = to_masked_data(x, y, mask)
    config, are_fields_valid = config.validate()
    capacity = config.capacity
    config, are_counts_valid = fill_defaults(config, capacity, n_rules=min(_DEFAULT_RULE_COUNT, capacity))
    fits_capacity = require_within_capacity(config.n_rules, "n_rules", capacity)
    return Task(data, config, are_fields_valid & are_counts_valid & fits_capacity)


def init_rules_from_rows(key: Array, data: MaskedData, capacity: int) -> Rules:
    """Rules whose centres are random selected rows, and whose consequents are those rows' targets."""
    x, y, mask = data
    priorities = draw_uniform_per_rule(key, capacity, len(x))
    row_indices = jnp.argmax(jnp.where(mask[None], priorities, -1), axis=1)
    centers = x[row_indices]
    widths = jnp.full_like(centers, _INITIAL_WIDTH * compute_width_factor(x.shape[1]))
    return Rules(centers, widths, y[row_indices])
