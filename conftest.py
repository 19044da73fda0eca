"""Process-wide test settings. The environment is set before JAX is imported, and subprocesses inherit it."""

import gc
import os
from functools import partial
from pathlib import Path

import jaxtyping

for name, value in {
    # Workers, subprocesses and later runs share compiled programs.
    "JAX_COMPILATION_CACHE_DIR": str(Path(__file__).parent / ".pytest_cache" / "jax"),
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1",
    # Recording pytest's deep call stack for every operation slows lowering.
    "JAX_TRACEBACK_IN_LOCATIONS_LIMIT": "0",
    # The workers already fill the cores, and idle BLAS threads spin.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would otherwise return memory after every compilation, and fault it in again for the next.
    "MALLOC_TOP_PAD_": str(2**26),
    "MPLBACKEND": "Agg",
}.items():
    os.environ.setdefault(name, value)

# Tracing allocates millions of objects, and the default threshold would scan the heap constantly.
gc.set_threshold(200_000)


def check_types_unless_nested(function=None, *, typechecker, add_checks=jaxtyping.jaxtyped):
    """`jaxtyped`, except on nested functions, whose checker would be compiled each time they are defined."""
    if function is None:
        return partial(check_types_unless_nested, typechecker=typechecker)
    return function if "<locals>" in function.__qualname__ else add_checks(function, typechecker=typechecker)


jaxtyping.jaxtyped = check_types_unless_nested  # The import hook looks it up for every definition.


def pytest_addoption(parser):
    parser.addoption(
        "--optimized", action="store_true", help="compile every test as a user's program is compiled"
    )
