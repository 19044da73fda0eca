"""Weighted sampling of rows, cheap enough to run inside the step loop.

A draw is a hash of (seed, epoch, step) and one lookup in an alias table. It uses only 32-bit integer
arithmetic, so every device draws the same rows, and a lane's draws do not depend on the other lanes.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int32, UInt32

from fuzzy_jax.core.types import AnyArray, Scalar, Table

# A table entry packs a row index with a probability. This many rows leave 8 bits for the probability.
MAX_ROWS = 2**22
# Probabilities are integer masses that add up to 2**_MASS_BITS.
_MASS_BITS = 30

Seed = tuple[Array, Array]  # Two uint32 words.


def make_seed(key: AnyArray) -> Seed:
    """The seed of all the draws of one loop."""
    words = jax.random.bits(key, (2,), jnp.uint32)
    return words[0], words[1]


def _mix_bits(word: UInt32[Array, "*batch"]) -> UInt32[Array, "*batch"]:
    """A 32-bit avalanche function, with the constants of Chris Wellons's public-domain `lowbias32`."""
    word = (word ^ (word >> 16)) * np.uint32(0x7FEB352D)
    word = (word ^ (word >> 15)) * np.uint32(0x846CA68B)
    return word ^ (word >> 16)


def _hash_counter(seed: Seed, counter: Array) -> UInt32[Array, "..."]:
    return _mix_bits(_mix_bits(seed[0] + counter.astype(jnp.uint32)) ^ seed[1])


def derive_epoch_seed(seed: Seed, epoch: Array) -> Seed:
    return _hash_counter(seed, 2 * epoch), _hash_counter(seed, 2 * epoch + 1)


def draw_row(
    epoch_seed: Seed, step: Array, read_entry: Callable[[Array], Array], bucket_count: int
) -> Int32[Array, "..."]:
    """The row index for one `step` of an epoch. `read_entry` indexes a table from `build_alias_table`."""
    index_mask = np.uint32(bucket_count - 1)
    bits = _hash_counter(epoch_seed, step)
    bucket = bits & index_mask
    entry = read_entry(bucket.astype(jnp.int32))
    return lax.select((bits | index_mask) < entry, bucket, entry & index_mask).astype(jnp.int32)


def _quantize_weights(weights: Float[AnyArray, " rows"]) -> Int32[Array, " rows"]:
    """Integers proportional to `weights` whose sum is exactly 2**_MASS_BITS. A zero weight gives zero."""
    weights = weights / jnp.max(weights)
    # The scale is slightly too small, so that rounding in the sum cannot make the remainder negative.
    masses = (weights * (2**_MASS_BITS * (1 - 1e-5) / jnp.sum(weights))).astype(jnp.int32)
    is_positive = (weights > 0).astype(jnp.int32)
    remainder = 2**_MASS_BITS - jnp.sum(masses, dtype=jnp.int32)
    increment, extra_unit_count = jnp.divmod(remainder, jnp.sum(is_positive, dtype=jnp.int32))
    return masses + is_positive * (increment + (jnp.cumsum(is_positive) <= extra_unit_count))


def build_alias_table(weights: Float[AnyArray, " rows"]) -> UInt32[Array, " buckets"]:
    """Walker's alias table. Entry i packs the probability of row i (high bits) with its alias (low bits).

    It is built from prefix sums of the underfull buckets' deficits and the overfull buckets' surpluses,
    with no loop. An underfull bucket's alias is the overfull row in whose surplus interval its deficit
    begins. An overfull row that thereby gives more than its surplus has the next overfull row as its alias.

    Raises:
        ValueError: `weights` has more than `MAX_ROWS` entries.
    """
    if len(weights) > MAX_ROWS:
        raise ValueError(f"Per-sample learning takes at most {MAX_ROWS:,} rows, not {len(weights):,}.")
    index_bits = max(1, (len(weights) - 1).bit_length())
    bucket_count = 2**index_bits
    bucket_mass = 2 ** (_MASS_BITS - index_bits)
    masses = jnp.pad(_quantize_weights(weights), (0, bucket_count - len(weights)))
    deficits = jnp.maximum(bucket_mass - masses, 0)
    surpluses = jnp.maximum(masses - bucket_mass, 0)
    deficit_ends = jnp.cumsum(deficits)
    surplus_ends = jnp.cumsum(surpluses)

    is_overfull = surpluses > 0
    excess_given = deficit_ends[jnp.searchsorted(deficit_ends, surplus_ends)] - surplus_ends
    retained_masses = jnp.where(is_overfull, bucket_mass - excess_given, masses)
    deficit_starts = jnp.where(is_overfull, surplus_ends, deficit_ends - deficits)
    donors = jnp.searchsorted(surplus_ends, deficit_starts, side="right")
    aliases = jnp.where(retained_masses == bucket_mass, jnp.arange(bucket_count), donors)
    probability_bits = retained_masses.astype(jnp.uint32) << (32 - _MASS_BITS + index_bits)
    return probability_bits | aliases.astype(jnp.uint32)


def drawn_rows(key: AnyArray, weights: Table, steps: int, epoch: Scalar = 0) -> Int32[Array, " steps"]:
    """List the rows that `descend` and `neural_gas` draw, so that another implementation can repeat a fit.

    Args:
        key: the key that the learner receives.
        weights: (rows,), each row's relative probability. Pass ones for uniform sampling.
        steps: how many draws to list. An epoch of descent has as many draws as there are rows.
        epoch: counted from 0. Neural gas makes all its draws in epoch 0.

    Returns:
        (steps,): the row indices, in the order in which they are drawn.

    Raises:
        ValueError: `weights` has more than 4,194,304 entries.

    Example:
        >>> import jax
        >>> list_rows = jax.jit(drawn_rows, static_argnames="steps")
        >>> list_rows(jax.random.key(0), [0.0, 1.0], steps=3).tolist()
        [1, 1, 1]
    """
    table = build_alias_table(jnp.asarray(weights, float))
    epoch_seed = derive_epoch_seed(make_seed(key), jnp.asarray(epoch))
    return draw_row(epoch_seed, jnp.arange(steps), lambda bucket: table[bucket], len(table))
