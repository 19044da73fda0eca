"""Serialised executables: an experimental JAX module, and a private NumPy attribute that names the CPU."""

from functools import cache

import jax
import numpy as np
from jax.experimental import serialize_executable as jax_serialization
from jax.stages import Compiled


def get_cpu_features() -> dict[str, bool]:
    """The instruction set extensions of this CPU. Machine code is valid only for the same ones."""
    return np._core._multiarray_umath.__cpu_features__  # pyright: ignore[reportAttributeAccessIssue]


@cache
def _initialize_lapack() -> None:
    """JAX does this on lowering a factorisation. Without it, a deserialised one calls a null pointer."""
    jax.jit(jax.lax.linalg.cholesky).lower(np.eye(1, dtype=np.float32))


def serialize_executable(compiled: Compiled) -> tuple:
    return jax_serialization.serialize(compiled)


def deserialize_executable(serialized: tuple) -> Compiled:
    payload = serialized[0]
    if b"lapack_" in payload:  # Initialising imports SciPy, which takes longer than a small prediction.
        _initialize_lapack()
    return jax_serialization.deserialize_and_load(*serialized, execution_devices=jax.local_devices()[:1])
