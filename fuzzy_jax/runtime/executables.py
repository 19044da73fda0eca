"""A disk cache of compiled functions. JAX's own cache avoids compiling, but tracing takes almost as long."""

import os
import pickle
import threading
import zlib
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import jax
from jax.stages import Compiled, Wrapped

from fuzzy_jax.core.files import write_atomically
from fuzzy_jax.core.types import PyTree
from fuzzy_jax.runtime.fingerprints import compute_environment_fingerprint, hash_byte_strings
from fuzzy_jax.runtime.portability import IS_PORTABLE
from fuzzy_jax.runtime.threads import is_cpu_backend

_Result = TypeVar("_Result")
_ENTRY_SUFFIX = ".cache"
_MAX_ENTRIES = 500

_cache_directory: Path | None = None


def keep_compilations(folder: str | os.PathLike[str] | None) -> None:
    """Cache on disk what fitting and predicting compile, so that later processes start sooner.

    On a CPU the cache holds the 500 newest executables, and a hit avoids both tracing and compiling. An
    entry is used only with the same package source, JAX version, JAX settings and processor. A damaged
    entry is replaced. On an accelerator, or with `FUZZY_JAX_PORTABLE=1`, the call instead sets JAX's
    `jax_compilation_cache_dir` to a subdirectory. If that cache is already enabled on a CPU, it holds the
    executables instead.

    Args:
        folder: the cache directory, which is created when needed, or None to stop caching. Its files
            hold machine code that gets executed, so no other user may have write access to it.
    """
    global _cache_directory
    _cache_directory = None if folder is None else Path(folder)
    # On an accelerator, compiling takes much longer than tracing, so JAX's own cache is enough.
    if IS_PORTABLE or not is_cpu_backend():
        jax_directory = None if _cache_directory is None else str(_cache_directory / "jax")
        jax.config.update("jax_compilation_cache_dir", jax_directory)


def _write_entry(path: Path, content: bytes) -> None:
    """Write one cache entry, and evict the oldest ones beyond `_MAX_ENTRIES`."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(path, zlib.compress(content, level=1))  # zlib adds a checksum.
    entries = sorted(path.parent.glob(f"*{_ENTRY_SUFFIX}"), key=lambda entry: entry.stat().st_mtime)
    for entry in entries[:-_MAX_ENTRIES]:
        entry.unlink()


def load_or_compute(
    key: object,
    compute: Callable[[], _Result],
    serialize: Callable[[_Result], object] = str,
    deserialize: Callable[[Any], _Result] = str,
) -> _Result:
    """`compute()`, or its cached result from any process that had a `key` with the same repr.

    Args:
        key: its repr must identify the computation.
        compute: called on a cache miss, or if no cache directory is set.
        serialize: converts the result to a value that can be pickled. The default suits a string.
        deserialize: the inverse of `serialize`.
    """
    if _cache_directory is None:
        return compute()
    digest = hash_byte_strings([compute_environment_fingerprint().encode(), repr(key).encode()])
    path = _cache_directory / f"{digest}{_ENTRY_SUFFIX}"
    with suppress(Exception):  # A missing or damaged entry is a cache miss, whatever it raises.
        return deserialize(pickle.loads(zlib.decompress(path.read_bytes())))
    result = compute()
    # Pickling raises one of the last two errors if the result refers to a local function.
    with suppress(OSError, pickle.PicklingError, AttributeError):
        _write_entry(path, pickle.dumps(serialize(result)))
    return result


def _is_jax_cache_enabled() -> bool:
    settings: Any = jax.config
    return bool(settings.jax_enable_compilation_cache and settings.jax_compilation_cache_dir)


def _load_or_compile(jitted: Any, signature: Hashable, *arguments: PyTree) -> Compiled:
    from fuzzy_jax.runtime.internals.serialization import deserialize_executable, serialize_executable

    return load_or_compute(
        (jitted.__module__, jitted.__name__, signature),
        lambda: jitted.lower(*arguments).compile(),
        serialize_executable,
        deserialize_executable,
    )


def cache_executable(jitted: Wrapped) -> Callable[..., PyTree]:
    """`jitted(structure, *arguments)`, through the disk cache whenever a cache directory is set.

    `structure` is the static argument, and its repr must identify it.
    """
    if IS_PORTABLE:
        return jitted
    executables: dict[Hashable, Compiled] = {}
    lock = threading.Lock()

    def call_executable(structure: Hashable, *arguments: PyTree) -> PyTree:
        # An executable that JAX loaded from its own cache loses its kernels when it is serialised again.
        if _cache_directory is None or _is_jax_cache_enabled():
            return jitted(structure, *arguments)
        leaves, tree = jax.tree.flatten(arguments)
        signature = structure, tree, tuple(map(jax.typeof, leaves)), jax.config.read("jax_enable_x64")
        with lock:
            if signature not in executables:
                executables[signature] = _load_or_compile(jitted, signature, structure, *arguments)
        return executables[signature](*arguments)

    return call_executable
