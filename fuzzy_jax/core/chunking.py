"""Traced loops over blocks of rows, which keep working memory independent of the row count.

`runtime.chunking` splits a host table into the chunks that these loops receive.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from fuzzy_jax.core.ops import Ops
from fuzzy_jax.core.types import AnyArray, Scalar

BLOCK_ELEMENTS = 2**18
CPU_BLOCK_ROWS = 64  # A block of this many rows stays in a CPU's cache while it passes through a model.


def map_rows(
    function: Callable[[Array], Array], rows: AnyArray, elements_per_row: int, is_batched: bool = False
) -> Array:
    """Apply `function` to each of `rows`, (rows, columns). Differentiable.

    Args:
        function: takes one row or, if `is_batched`, a block of rows.
        rows: the first axis is mapped.
        elements_per_row: about how many intermediate numbers one row needs.
        is_batched: whether `function` needs no `vmap`.
    """
    block_size = max(1, BLOCK_ELEMENTS // elements_per_row)
    apply_to_block = function if is_batched else jax.vmap(function)
    if len(rows) <= block_size:
        return apply_to_block(rows)
    padded_rows = jnp.pad(rows, ((0, -len(rows) % block_size), (0, 0)), "edge")
    results = lax.map(apply_to_block, padded_rows.reshape(-1, block_size, rows.shape[1]))
    return results.reshape(-1, *results.shape[2:])[: len(rows)]


def map_row_blocks(
    function: Callable[[Array], Array], ops: Ops, result_count: int, x: Array, row_count: Scalar
) -> Array:
    """`function`'s (results, rows) for at least the first `row_count` rows of `x`, (features, rows).

    `row_count` is traced, so a padded chunk costs only its real rows, but `jax.grad` does not apply.
    """
    if x.shape[1] <= CPU_BLOCK_ROWS or jax.default_backend() != "cpu":
        return function(x)

    def write_block(index: Array, results: Array) -> Array:
        block = ops.materialize_array(
            lambda: lax.dynamic_slice_in_dim(
                x, index * CPU_BLOCK_ROWS, CPU_BLOCK_ROWS, axis=1, allow_negative_indices=False
            )
        )
        return lax.dynamic_update_slice_in_dim(results, function(block), index * CPU_BLOCK_ROWS, axis=1)

    block_count = (row_count + CPU_BLOCK_ROWS - 1) // CPU_BLOCK_ROWS
    return lax.fori_loop(0, block_count, write_block, jnp.zeros((result_count, x.shape[1]), x.dtype))
