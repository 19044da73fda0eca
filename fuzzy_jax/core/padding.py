"""Rounding sizes up, so that tables and models of many sizes share a compilation."""

import numpy as np
from numpy.typing import ArrayLike


def divide_rounding_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def round_up_to_multiple(value: int, step: int) -> int:
    return step * divide_rounding_up(value, step)


def compute_capacity(count: int, minimum: int = 4, steps_per_doubling: int = 1) -> int:
    """`count` rounded up to a power of two, or to one of `steps_per_doubling` even steps between two."""
    power_of_two = 1 << (count - 1).bit_length()
    step = max(1, power_of_two // (2 * steps_per_doubling))
    return max(minimum, round_up_to_multiple(count, step))


def pad_axis(array: ArrayLike, length: int, fill: float = 0, axis: int = 0) -> np.ndarray:
    """`array` extended with `fill` to `length` along `axis`."""
    array = np.asarray(array)
    padded = np.full((*array.shape[:axis], length, *array.shape[axis + 1 :]), fill, array.dtype)
    padded[*map(slice, array.shape)] = array
    return padded
