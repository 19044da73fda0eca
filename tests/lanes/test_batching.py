import jax
import numpy as np
import pytest

from fuzzy_jax.lanes import batching, call_if_needed


@pytest.mark.parametrize("is_portable", [False, True])
@pytest.mark.parametrize("outer_size", [3, 0])
def test_call_if_needed_under_nested_vmaps(monkeypatch, is_portable, outer_size):
    monkeypatch.setattr(batching, "IS_PORTABLE", is_portable)
    flags = np.array([True, False])
    vectors = np.arange(4.0 * outer_size).reshape(outer_size, 4)

    def scale_vector(is_needed, vector):
        return call_if_needed(lambda vector, factor: factor * vector, is_needed, vector, 2.0)

    actual = jax.jit(jax.vmap(jax.vmap(scale_vector, (0, None)), (None, 0)))(flags, vectors)
    np.testing.assert_array_equal(actual, 2 * vectors[:, None] * flags[:, None])
