"""The layout of the lanes' data for sampling and for evaluation, and its reader outside the GPU kernel."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Int, Shaped

from fuzzy_jax.core.ops import Ops
from fuzzy_jax.core.padding import round_up_to_multiple
from fuzzy_jax.core.types import AnyArray, PyTree
from fuzzy_jax.lanes import loop
from fuzzy_jax.lanes.batching import get_values
from fuzzy_jax.lanes.jobs import LoopConfig, LoopJob, LoopProgram

_MIN_BLOCK_ROWS = 64
_MAX_BLOCK_ROWS = 128
_VECTOR_LENGTH = 16  # Floats in a 512-bit vector.


class DataTables(NamedTuple):
    """The distinct data of all lanes or, with the same structure, each lane's indices into their first axis.

    Attributes:
        alias: (tables, buckets).
        rows: leaves of shape (tables, rows, columns), for sampling.
        blocks: (data, weights), with leaves of shape (tables, blocks, ..., block rows), for evaluation.
    """

    alias: AnyArray
    rows: PyTree
    blocks: tuple[PyTree, AnyArray]

    @property
    def bucket_count(self) -> int:
        return self.alias.shape[1]

    @property
    def block_count(self) -> int:
        _, weights = self.blocks
        return weights.shape[1]


def _compute_block_size(row_count: int) -> int:
    """Rows to evaluate at a time: enough to vectorise, in whole vectors, with little padding."""
    block_count = math.ceil(row_count / _MAX_BLOCK_ROWS)
    block_size = math.ceil(row_count / block_count)
    return max(_MIN_BLOCK_ROWS, round_up_to_multiple(block_size, _VECTOR_LENGTH))


def _split_into_blocks(
    table: Shaped[Array, "tables rows *columns"], block_size: int
) -> Shaped[Array, "tables blocks *columns block_rows"]:
    """The last block is padded with zeros."""
    padding = [(0, 0), (0, -table.shape[1] % block_size)] + [(0, 0)] * (table.ndim - 2)
    blocks = jnp.pad(table, padding).reshape(len(table), -1, block_size, *table.shape[2:])
    return jnp.moveaxis(blocks, 2, -1)


def build_tables(job: LoopJob, block_size: int | None = None) -> tuple[DataTables, DataTables]:
    """The tables, and each lane's indices into them. `block_size` rows are evaluated at a time."""
    block_size = block_size or _compute_block_size(job.error_weights.values.shape[1])
    arguments = DataTables(job.alias_table, job.data, (job.data, job.error_weights))
    tables = get_values(arguments)
    blocks = jax.tree.map(lambda table: _split_into_blocks(table, block_size), tables.blocks)
    return tables._replace(blocks=blocks), jax.tree.map(lambda argument: argument.indices, arguments)


def move_lanes_last(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, -1), tree)


def move_lanes_first(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, -1, 0), tree)


def _gather_entry(table: Array, table_index: Array, entry_index: Array) -> Array:
    """`table[table_index, entry_index]` without bounds checks, and with the lane axis, if any, last."""
    entries = table.reshape(-1, *table.shape[2:])
    flat_index = table_index * table.shape[1] + entry_index
    if flat_index.ndim == 0:
        return lax.dynamic_index_in_dim(entries, flat_index, keepdims=False, allow_negative_indices=False)
    dimensions = lax.GatherDimensionNumbers(
        offset_dims=tuple(range(entries.ndim - 1)), collapsed_slice_dims=(0,), start_index_map=(0,)
    )
    slice_sizes = 1, *entries.shape[1:]
    return lax.gather(entries, flat_index[:, None], dimensions, slice_sizes, mode="promise_in_bounds")


def make_reader(
    program: LoopProgram,
    ops: Ops,
    tables: DataTables,
    table_indices: DataTables,
    config: LoopConfig,
    occupied_lane_count: Int[Array, ""] | None = None,
) -> loop.DataReader:
    """The reader for one lane, or for a trailing axis of them.

    Given `occupied_lane_count`, it evaluates only that many leading lanes, one at a time. Otherwise it
    evaluates all lanes under `vmap`.
    """

    def read_sample(row_index: Array) -> PyTree:
        def read_row(table: Array, table_index: Array) -> Array:
            return ops.materialize_array(lambda: _gather_entry(table, table_index, row_index))

        return jax.tree.map(read_row, tables.rows, table_indices.rows)

    def compute_lane_error(parameters: PyTree, n_rules: Array, block_table_indices: PyTree) -> Array:
        def read_block(index: Array) -> PyTree:
            return jax.tree.map(partial(_gather_entry, entry_index=index), tables.blocks, block_table_indices)

        return loop.compute_weighted_error(program, ops, parameters, n_rules, read_block, tables.block_count)

    def compute_error(parameters: PyTree) -> Array:
        arguments = parameters, config.n_rules, table_indices.blocks
        if config.n_rules.ndim == 0:
            return compute_lane_error(*arguments)
        if occupied_lane_count is None:
            return jax.vmap(compute_lane_error, in_axes=-1)(*arguments)

        def write_lane_error(lane: Array, errors: Array) -> Array:
            lane_arguments = jax.tree.map(
                lambda leaf: lax.dynamic_index_in_dim(leaf, lane, leaf.ndim - 1, keepdims=False), arguments
            )
            return lax.dynamic_update_index_in_dim(errors, compute_lane_error(*lane_arguments), lane, 0)

        errors = jnp.zeros_like(config.threshold)
        return lax.fori_loop(jnp.int32(0), occupied_lane_count, write_lane_error, errors)

    read_alias_entry = partial(_gather_entry, tables.alias, table_indices.alias)
    return loop.DataReader(read_alias_entry, tables.bucket_count, read_sample, compute_error)
