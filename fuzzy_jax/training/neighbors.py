"""Each row's nearest other rows, found a block at a time so that no rows-by-rows matrix is allocated."""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from fuzzy_jax.core.padding import round_up_to_multiple
from fuzzy_jax.core.types import AnyArray, Scalar

# Above these row counts a k-d tree on the host is faster than comparing every pair, unless rows are wide.
_MAX_CPU_BRUTE_FORCE_ROWS = 1024
_MAX_ACCELERATOR_BRUTE_FORCE_ROWS = 8192
_MAX_TREE_INPUTS = 12
_MAX_DISTANCES_PER_BLOCK = 2**22


def _search_by_brute_force(
    max_neighbors: int,
    x: Float[Array, "rows inputs"],
    mask: Bool[Array, " rows"],
    query_indices: Int[Array, " queries"],
) -> tuple[Float[Array, "queries neighbors"], Int[Array, "queries neighbors"]]:
    squared_distances = jnp.sum((x.T[None] - x[query_indices][:, :, None]) ** 2, axis=1)
    is_candidate = mask[None] & (jnp.arange(len(x))[None] != query_indices[:, None])
    negated_squares, indices = lax.top_k(jnp.where(is_candidate, -squared_distances, -jnp.inf), max_neighbors)
    return jnp.sqrt(-negated_squares), indices


def _query_tree_on_host(max_neighbors: int, *arrays: AnyArray) -> tuple[np.ndarray, np.ndarray]:
    from scipy.spatial import KDTree  # Slow to import, and short tables do not need it.

    x, mask, required_neighbors, query_indices = map(np.asarray, arrays)
    x = np.nan_to_num(x)
    selected_indices = np.flatnonzero(mask)
    neighbor_count = int(np.clip(required_neighbors, 1, max_neighbors))
    matches = KDTree(x[selected_indices]).query(x[query_indices], neighbor_count + 1, workers=-1)
    # The first match is the row itself, or a duplicate at the same distance of zero.
    distances, tree_indices = (np.asarray(array)[:, 1:] for array in matches)
    # For a missing neighbour the tree returns the index one past its last row.
    indices = np.append(selected_indices, 0)[tree_indices]
    padding = [(0, 0), (0, max_neighbors - neighbor_count)]
    padded_distances = np.pad(distances, padding, constant_values=np.inf)
    return padded_distances.astype(x.dtype), np.pad(indices, padding).astype(np.int32)


def _search_by_tree(
    max_neighbors: int,
    x: Float[Array, "rows inputs"],
    mask: Bool[Array, " rows"],
    required_neighbors: Scalar,
    query_indices: Int[Array, " queries"],
) -> tuple[Float[Array, "queries neighbors"], Int[Array, "queries neighbors"]]:
    shape = (len(query_indices), max_neighbors)
    result_types = jax.ShapeDtypeStruct(shape, x.dtype), jax.ShapeDtypeStruct(shape, np.int32)
    query_tree = partial(_query_tree_on_host, max_neighbors)
    return jax.pure_callback(
        query_tree, result_types, x, mask, required_neighbors, query_indices, vmap_method="sequential"
    )


def _is_tree_faster(row_count: int, n_inputs: int) -> bool:
    is_cpu = jax.default_backend() == "cpu"
    max_brute_force_rows = _MAX_CPU_BRUTE_FORCE_ROWS if is_cpu else _MAX_ACCELERATOR_BRUTE_FORCE_ROWS
    return row_count > max_brute_force_rows and n_inputs <= _MAX_TREE_INPUTS


def map_neighbors(
    function: Callable[[Array, Array, Array], Array],
    x: Float[Array, "rows inputs"],
    mask: Bool[Array, " rows"],
    max_neighbors: int,
    required_neighbors: Scalar,
) -> Array:
    """Apply `function` to every row and its nearest neighbours, and stack the results.

    Args:
        function: takes a row's index, and the distances and indices of its neighbours, nearest first. The
            distance is infinite past the last neighbour.
        x: the table.
        mask: the rows that can be neighbours.
        max_neighbors: the static length of the distances and the indices.
        required_neighbors: may be traced. Distances past this many may also be infinite.
    """
    row_count, n_inputs = x.shape
    if _is_tree_faster(row_count, n_inputs):
        find_neighbors = partial(_search_by_tree, max_neighbors, x, mask, required_neighbors)
        elements_per_row = max_neighbors
    else:
        find_neighbors = partial(_search_by_brute_force, max_neighbors, x, mask)
        elements_per_row = row_count * max(1, n_inputs // 4)

    def apply_to_block(row_indices: Array) -> Array:
        return jax.vmap(function)(row_indices, *find_neighbors(row_indices))

    block_count = min(row_count, math.ceil(row_count * elements_per_row / _MAX_DISTANCES_PER_BLOCK))
    padded_row_count = round_up_to_multiple(row_count, block_count)
    blocks = (jnp.arange(padded_row_count) % row_count).reshape(block_count, -1)
    results = lax.map(apply_to_block, blocks)
    return results.reshape(-1, *results.shape[2:])[:row_count]
