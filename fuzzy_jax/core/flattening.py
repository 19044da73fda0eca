"""Conversion between several arrays and the one vector that second-order solvers take."""

import math

import numpy as np

from fuzzy_jax.core.types import AnyArray


def flatten_arrays(*arrays: AnyArray) -> np.ndarray:
    """The elements of `arrays`, in order, as one NumPy vector."""
    return np.concatenate([array.ravel() for array in arrays])


def split_vector(vector: AnyArray, *shapes: tuple[int, ...]) -> list[AnyArray]:
    """The inverse of `flatten_arrays`. A NumPy `vector` gives writable views."""
    arrays = []
    start = 0
    for shape in shapes:
        end = start + math.prod(shape)
        arrays.append(vector[start:end].reshape(shape))
        start = end
    return arrays
