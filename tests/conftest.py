import jax
import numpy as np
import pytest
from compiler_options import disable_optimization
from hypothesis import settings

jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

HAS_UNOPTIMIZED_PROGRAMS = pytest.StashKey[bool]()


def pytest_ignore_collect(collection_path):
    """Only test modules: collecting doctests would import, and so run, the scripts beside them."""
    if collection_path.suffix == ".py" and not collection_path.name.startswith("test_"):
        return True
    return None


def pytest_collection_modifyitems(items):
    """The optimised tests go first: they are the longest, and must not reuse unoptimised programs."""
    items.sort(key=lambda item: item.get_closest_marker("optimized") is None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    if item.config.getoption("optimized") or item.get_closest_marker("optimized"):
        if item.config.stash.get(HAS_UNOPTIMIZED_PROGRAMS, False):  # A worker took over another's tests.
            item.config.stash[HAS_UNOPTIMIZED_PROGRAMS] = False
            jax.clear_caches()
        return (yield)
    item.config.stash[HAS_UNOPTIMIZED_PROGRAMS] = True
    with disable_optimization():
        return (yield)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def key():
    return jax.random.key(0)


@pytest.fixture
def compilations():
    """A list that gains an entry whenever JAX compiles a program or loads it from the shared cache."""
    function_names = []

    def record_event(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            function_names.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(record_event)
    yield function_names
    jax.monitoring.unregister_event_duration_listener(record_event)
