import itertools
import os

import jax
import numpy as np
import pytest

import fuzzy_jax as fz
from fuzzy_jax.runtime import executables

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="Accelerators use JAX's cache.")


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(executables, "_is_jax_cache_enabled", lambda: False)
    fz.lanes.keep_compilations(tmp_path / "cache")
    yield tmp_path / "cache"
    fz.lanes.keep_compilations(None)


def test_cached_executable_is_neither_traced_nor_compiled(cache_directory, compilations):
    traced_factors = []

    def call_new_function(factor):
        """A new function object has no entry in the in-memory caches, as in a new process."""

        def scale_vector(factor, vector):
            traced_factors.append(factor)
            return factor * vector

        cached = executables.cache_executable(jax.jit(scale_vector, static_argnums=0))
        return cached(factor, np.ones(2)).tolist()

    assert [call_new_function(factor) for factor in (2, 2, 3)] == [[2, 2], [2, 2], [3, 3]]
    assert traced_factors == [2, 3]
    assert len(compilations) == 2


def test_no_executable_is_stored_while_jax_has_a_cache(tmp_path, monkeypatch):
    if not jax.config.jax_enable_compilation_cache:
        pytest.skip("The test settings normally enable JAX's cache.")
    monkeypatch.setattr(executables, "_cache_directory", tmp_path)
    cached = executables.cache_executable(jax.jit(lambda factor, vector: factor * vector, static_argnums=0))
    assert cached(2, np.ones(2)).tolist() == [2, 2]
    assert not list(tmp_path.iterdir())


def test_damaged_entry_is_replaced(cache_directory):
    counter = itertools.count()

    def load_value():
        return executables.load_or_compute("key", lambda: str(next(counter)))

    assert [load_value(), load_value()] == ["0", "0"]
    (path,) = cache_directory.iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert [load_value(), load_value()] == ["1", "1"]


def test_oldest_entry_is_evicted(cache_directory, monkeypatch):
    monkeypatch.setattr(executables, "_MAX_ENTRIES", 2)
    executables.load_or_compute(0, str)
    (oldest_path,) = cache_directory.iterdir()
    os.utime(oldest_path, (0, 0))
    executables.load_or_compute(1, str)
    executables.load_or_compute(2, str)
    assert len(list(cache_directory.iterdir())) == 2
    assert not oldest_path.exists()
