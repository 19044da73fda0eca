"""Fingerprints of arrays, traced programs, the package's source and the environment."""

import hashlib
import os
import platform
from collections.abc import Hashable, Iterable
from functools import cache
from pathlib import Path

import jax
import jaxlib.version
import numpy as np
from jax.stages import Traced

from fuzzy_jax.core.checks import is_key
from fuzzy_jax.core.types import AnyArray
from fuzzy_jax.runtime.portability import IS_PORTABLE

_PACKAGE_DIRECTORY = Path(__file__).parent.parent


def hash_byte_strings(byte_strings: Iterable[bytes]) -> str:
    """The SHA-256 of their SHA-256 digests. Sweep checkpoints store it, so it must never change."""
    return hashlib.sha256(b"".join(hashlib.sha256(item).digest() for item in byte_strings)).hexdigest()


def compute_array_fingerprint(value: AnyArray) -> str:
    """The type of `value`, a colon and a digest of its elements, such as "float32[30, 2]:9f86..."."""
    array = np.asarray(jax.random.key_data(value) if is_key(value) else value)
    return f"{array.dtype}{list(array.shape)}:{hash_byte_strings([array.tobytes()])}"


@cache
def compute_source_fingerprint() -> str:
    """A digest of what determines the programs that this package traces: its source, and portable mode."""
    sources = [path.read_bytes() for path in sorted(_PACKAGE_DIRECTORY.rglob("*.py"))]
    return hash_byte_strings([*sources, bytes([IS_PORTABLE])])


@cache
def compute_environment_fingerprint() -> str:
    """A digest of everything that a compilation depends on, except the function and its arguments."""
    versions = jax.__version__, jaxlib.version.__version__, platform.python_version()
    settings = sorted(item for item in os.environ.items() if item[0].startswith(("JAX_", "XLA_")))
    environment: list[object] = [compute_source_fingerprint(), versions, settings, platform.machine()]
    if not IS_PORTABLE:
        from fuzzy_jax.runtime.internals.serialization import get_cpu_features

        environment.append(get_cpu_features())
    return hash_byte_strings([repr(environment).encode()])


def compute_program_fingerprint(programs: Iterable[Traced]) -> str:
    """A digest of the lowered text of `programs`. It is the same in every process and on every device."""
    lowered_programs = (program.lower(lowering_platforms=("cpu",)) for program in programs)
    return hash_byte_strings(lowered.as_text().encode() for lowered in lowered_programs)


def compute_data_fingerprints(programs: Iterable[Traced]) -> list[str] | None:
    """The fingerprint of each array that `programs` close over, or None in portable mode.

    From JAX 0.12 on, the lowered text does not contain these arrays.
    """
    if IS_PORTABLE:
        return None
    from fuzzy_jax.runtime.internals.jaxprs import list_constants

    return [compute_array_fingerprint(array) for program in programs for array in list_constants(program)]


def compute_cache_key(program: Traced) -> Hashable | None:
    """A key that is equal for programs that compute the same function, or None in portable mode.

    It needs no lowering, so it is cheap, but it is valid only within this process.
    """
    if IS_PORTABLE:
        return None
    from fuzzy_jax.runtime.internals.jaxprs import describe_equations

    return describe_equations(program, compute_array_fingerprint)
