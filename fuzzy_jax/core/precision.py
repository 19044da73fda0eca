"""The floating-point precision in use."""

from contextlib import AbstractContextManager

import jax
import numpy as np


def get_float_dtype() -> np.dtype:
    """float64 if `jax_enable_x64` is set, and otherwise float32."""
    return jax.dtypes.canonicalize_dtype(float)


def enable_widest_floats() -> AbstractContextManager:
    """A context with float64 where the device has it, for unscaled data and long simulations."""
    return jax.enable_x64(jax.default_backend() != "tpu")
