import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fuzzy_jax.lanes import build_alias_table, drawn_rows
from fuzzy_jax.lanes.sampling import MAX_ROWS

build_table = jax.jit(build_alias_table)


def decode_probabilities(table):
    """The probability with which an alias table draws each row."""
    entries = np.asarray(table).astype(np.int64)
    bucket_count = len(entries)
    aliases = entries % bucket_count
    retained = (entries - aliases) / 2**32
    return (retained + np.bincount(aliases, 1 - retained, bucket_count)) / bucket_count


@given(st.integers(0, 2**32), st.sampled_from([1, 2, 5, 16, 200]), st.floats(0, 30), st.floats(0, 1))
def test_alias_table_encodes_weights_and_excludes_zero_weights(seed, row_count, skew, zero_fraction):
    rng = np.random.default_rng(seed)
    weights = rng.random(row_count) ** skew * (rng.random(row_count) >= zero_fraction)
    weights[rng.integers(row_count)] = 1
    probabilities = decode_probabilities(build_table(weights))
    np.testing.assert_allclose(probabilities[:row_count], weights / weights.sum(), atol=2e-5)
    assert not probabilities[:row_count][weights == 0].any()
    assert not probabilities[row_count:].any()


def test_long_alias_table_is_accurate_in_every_row(rng):
    weights = rng.uniform(1, 2, 100_000)
    probabilities = decode_probabilities(build_table(weights))
    np.testing.assert_allclose(probabilities[: len(weights)], weights / weights.sum(), rtol=1e-3)


def test_draws_follow_weights_and_are_independent(key):
    weights = np.array([5, 1, 2, 8, 4.0])
    draw_epoch = jax.jit(lambda key, weights, epoch: drawn_rows(key, weights, 100_000, epoch))
    first_epoch = np.asarray(draw_epoch(key, weights, 0))
    second_epoch = np.asarray(draw_epoch(key, weights, 1))
    pair_probabilities = np.outer(weights, weights).ravel() / weights.sum() ** 2
    for left, right in ((first_epoch[::2], first_epoch[1::2]), (first_epoch, second_epoch)):
        pair_counts = np.bincount(len(weights) * left + right)
        assert stats.chisquare(pair_counts, pair_probabilities * len(left)).pvalue > 1e-3


def test_too_many_rows_raise_during_tracing():
    with pytest.raises(ValueError, match="at most 4,194,304 rows"):
        jax.eval_shape(build_alias_table, jax.ShapeDtypeStruct((MAX_ROWS + 1,), jnp.float32))
