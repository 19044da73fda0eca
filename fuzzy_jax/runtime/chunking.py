"""Splits a host table into chunks of a few fixed sizes, and evaluates them on every core."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from fuzzy_jax.core.chunking import BLOCK_ELEMENTS, CPU_BLOCK_ROWS
from fuzzy_jax.runtime.threads import map_on_threads

_XLA_ALIGNMENT_BYTES = 64


def compute_chunk_size(row_count: int, elements_per_row: int) -> int:
    """Rows per chunk: one of three values for a given `elements_per_row`, so at most three compilations."""
    if row_count <= 1:
        return 1
    if row_count <= CPU_BLOCK_ROWS:
        return CPU_BLOCK_ROWS
    return CPU_BLOCK_ROWS * max(2, BLOCK_ELEMENTS // (CPU_BLOCK_ROWS * elements_per_row))


def map_row_chunks(
    function: Callable[[np.ndarray], np.ndarray],
    values: np.ndarray,
    chunk_size: int,
    result_count: int,
    dtype: DTypeLike = float,
) -> np.ndarray:
    """Join `function`'s (results, rows) over chunks of `values`, (features, rows). The last may be short."""
    row_count = values.shape[1]
    if row_count <= chunk_size:
        return function(values)
    results = np.empty((result_count, row_count), dtype)

    def write_chunk(start: int) -> None:
        rows = slice(start, start + chunk_size)
        results[:, rows] = function(values[:, rows])

    map_on_threads(write_chunk, range(0, row_count, chunk_size))
    return results


def allocate_aligned(shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    """An uninitialised array that XLA's CPU backend can read without a copy."""
    buffer = np.empty(shape[0] * shape[1] * dtype.itemsize + _XLA_ALIGNMENT_BYTES, np.uint8)
    start = -buffer.ctypes.data % _XLA_ALIGNMENT_BYTES
    return buffer[start : start - _XLA_ALIGNMENT_BYTES].view(dtype).reshape(shape)


def make_rows_argument(x: np.ndarray, row_count: int) -> tuple[np.ndarray, np.int32 | None]:
    """The last two arguments of `map_row_blocks`. Each costs microseconds, so one block omits the count."""
    return x, np.int32(row_count) if x.shape[1] > CPU_BLOCK_ROWS else None
