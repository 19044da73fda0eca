"""Compiles without XLA's code optimisation, since most tests compile for far longer than they run."""

import os
from contextlib import contextmanager
from functools import cache
from unittest import mock

import jax
from jax._src import compiler

_UNOPTIMIZED_OPTIONS = {
    "xla_backend_optimization_level": 0,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 1,
}


def _is_supported(name, value):
    try:
        jax.jit(lambda: 0).lower().compile({name: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True


@cache
def get_unoptimized_options():
    """Those of the options that this version of XLA has. There are none on an accelerator."""
    if jax.default_backend() != "cpu":
        return {}
    return {name: value for name, value in _UNOPTIMIZED_OPTIONS.items() if _is_supported(name, value)}


@contextmanager
def disable_optimization():
    """Apply the options to every compilation, in all threads and in new subprocesses.

    XLA_FLAGS alone is read once per process, so it could not be switched between tests.
    """
    options = get_unoptimized_options()
    get_compile_options = compiler.get_compile_options

    def add_options(*arguments, env_options_overrides=None, **keywords):
        overrides = options | dict(env_options_overrides or {})
        return get_compile_options(*arguments, env_options_overrides=overrides, **keywords)

    flags = [f"--{name}={str(value).lower()}" for name, value in options.items()]
    with (
        mock.patch.object(compiler, "get_compile_options", add_options),
        mock.patch.dict(os.environ, XLA_FLAGS=" ".join([os.environ.get("XLA_FLAGS", ""), *flags])),
    ):
        yield
