import dataclasses
import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas
import pytest
from helpers import assert_close, make_random_data, run_python
from pandas.testing import assert_frame_equal

import fuzzy_jax as fz
from fuzzy_jax.runtime.threads import map_on_threads

run_sweep = partial(fz.sweep, progress=False)


def run_linear_trial(key, slope, shift=0):
    return {"noise": jax.random.key_data(key)[0] / 2.0**32, "line": slope * 2 + shift}


def test_frame_is_tidy_and_trials_are_paired(key, compilations):
    expected_noise = [
        float(run_linear_trial(jax.random.fold_in(key, trial), 0)["noise"]) for trial in range(3)
    ]
    compilations.clear()
    frame = run_sweep(run_linear_trial, key, trials=3, slope=[0.5, 2], shift=range(2))
    assert len(compilations) == 1
    assert list(frame) == ["slope", "shift", "trial", "line", "noise", "status"]
    expected_rows = [list(row) for row in itertools.product([0.5, 2], range(2), range(3))]
    assert frame[["slope", "shift", "trial"]].values.tolist() == expected_rows
    assert (frame["line"] == 2 * frame["slope"] + frame["shift"]).all()
    np.testing.assert_allclose(frame["noise"], expected_noise * 4, rtol=1e-6)


@pytest.mark.parametrize("chunk_size", [1, 4, 1000])
def test_results_are_independent_of_chunk_size(key, chunk_size):
    run_grid = partial(run_sweep, run_linear_trial, key, trials=5, slope=np.linspace(0, 1, 3))
    assert_frame_equal(run_grid(chunk_size=chunk_size), run_grid())


def test_static_axes_are_detected_and_looped_over(key, compilations):
    def run_trial(key, name, size, power):
        return {"total": getattr(jnp, name)(jnp.arange(size) ** power), "ramp": jnp.arange(size)}

    frame = run_sweep(run_trial, key, name=["sum", "max"], size=[3, 4], power=[1, 2])
    assert len(compilations) == 4
    assert frame["total"].tolist() == [3, 5, 6, 14, 2, 4, 3, 9]
    assert frame["fitted"][2].get()["ramp"].tolist() == [0, 1, 2, 3]


def test_static_axis_passes_python_values(key):
    frame = run_sweep(lambda key, size: isinstance(size, float), key, size=[1.5, 2.5], static=["size"])
    assert frame["value"].all()


@pytest.mark.integration
def test_pytrees_of_one_structure_share_a_compilation_and_rows_keep_their_fits(rng, key, compilations):
    x, y = make_random_data(rng)
    configs = {
        name: fz.vq.ALGORITHMS[name].replace(epochs=3, gas_steps=50, capacity=2) for name in ("b", "c", "c'")
    }

    def run_trial(key, config, neighbors):
        return fz.vq.learn(key, x, y, config.replace(neighbors=neighbors))

    frame = run_sweep(run_trial, key, trials=2, config=configs, neighbors=[0, 9])
    assert len(compilations) == 1
    assert frame["status"].tolist() == ([fz.Status.INVALID] * 2 + [fz.Status.RULE_LIMIT] * 2) * 3
    assert "rule_limit" in frame.to_csv()
    row = frame.sort_values("mse").reset_index(drop=True).iloc[0]
    assert (row["neighbors"], row["neighbors_result"]) == (9, 9)
    expected = jax.jit(run_trial)(jax.random.fold_in(key, row["trial"]), configs[row["config"]], 9)
    assert_close(row["fitted"].get(), expected, 1e-4)
    assert_close(jax.jit(fz.mse)(row["fitted"].get().rules, x, y), row["mse"])


def test_non_finite_row_has_status_and_dataclass_fields_become_columns(key):
    @jax.tree_util.register_dataclass
    @dataclasses.dataclass
    class Score:
        root: float

    frame = run_sweep(lambda key, x: {"score": Score(jnp.sqrt(x))}, key, x=[4.0, -1.0])
    assert frame["status"].tolist() == [fz.Status.FINISHED, fz.Status.NON_FINITE]
    assert frame["score.root"][0] == 2


def test_chunks_shrink_to_fit_memory_budget(key):
    element_count = 50_000
    memory_bytes = 2**22

    def sort_large_array(key):
        return jnp.sort(jax.random.key_data(key)[0] + jnp.arange(element_count, dtype=jnp.uint32))[7]

    frames = []
    frame = run_sweep(
        sort_large_array, key, trials=64, memory=memory_bytes, on_rows=frames.append, timed=True
    )
    assert max(map(len, frames)) * element_count * 4 <= memory_bytes
    assert_frame_equal(pandas.concat(frames).sort_index(), frame)
    assert (frame["seconds"] > 0).all()


def test_hundred_thousand_rows(key):
    frame = run_sweep(run_linear_trial, key, trials=1000, slope=np.arange(100.0))
    assert (frame["line"] == np.repeat(2 * np.arange(100), 1000)).all()


def test_progress_bar_is_shown(key, capsys):
    fz.sweep(run_linear_trial, key, trials=7, slope=[1])
    assert "/7" in capsys.readouterr().err


def test_on_rows_may_use_thread_pool_and_start_sweep(key):
    """`predict` evaluates a long table with `map_on_threads`."""
    run_grid = partial(run_sweep, run_linear_trial, key, trials=5, slope=np.linspace(0, 1, 3), chunk_size=4)
    results = []
    run_grid(on_rows=lambda frame: results.append((map_on_threads(abs, [-1, -2]), len(run_grid()))))
    assert results == [([1, 2], 15)] * 4


def test_exception_in_on_rows_is_raised(key):
    def raise_error(frame):
        raise RuntimeError("from on_rows")

    with pytest.raises(RuntimeError, match="from on_rows"):
        run_sweep(run_linear_trial, key, trials=7, slope=[1], on_rows=raise_error)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"slope": range(10**12)}, "the limit is 10,000,000"),
        ({"slope": list(map(str, range(1001)))}, "1,001 compilations, and the limit is 1,000"),
        ({"slope": [np.zeros(2**20)], "trials": 10**6}, "the limit is 16 GiB"),
        ({"slope": []}, "Axis 'slope' must be a list"),
        ({"slope": 0.1}, "Axis 'slope' must be a list"),
        ({"slope": "abc"}, "Axis 'slope' must be a list"),
        ({"slope": [2**40]}, "too large for int32"),
        ({"status": [1]}, "cannot be called 'status'"),
        ({"slope": [1], "trials": 0}, "trials must be a whole number from 1"),
        ({"slope": [1], "chunk_size": 0}, "chunk_size must be a positive integer"),
        ({"slope": [1], "static": ["order"]}, "static names 'order'"),
        ({"slope": [1], "devices": []}, "devices is empty"),
    ],
)
def test_invalid_grid_raises_before_compiling(key, compilations, arguments, message):
    with pytest.raises(ValueError, match=message):
        run_sweep(run_linear_trial, key, **arguments)
    assert compilations == []


def test_misspelt_axis_or_integer_key_raises_type_error(key):
    with pytest.raises(TypeError, match="unexpected keyword argument 'slop'"):
        run_sweep(run_linear_trial, key, slop=[1, 2])
    with pytest.raises(TypeError, match=r"jax\.random\.key\(0\)"):
        run_sweep(run_linear_trial, 0, slope=[1])


@pytest.mark.integration
def test_trial_with_lapack_calls_does_not_deadlock():
    """A subprocess can be stopped by a timeout."""
    script = """
import jax, jax.numpy as jnp, numpy as np, fuzzy_jax as fz

matrices = np.random.default_rng(0).normal(size=(16, 200, 40))

def compute_error(matrix, factors):
    return abs(sum(jnp.sum(factor**2) for factor in factors) / jnp.sum(matrix**2) / len(factors) - 1)

def factorize_twice(key):
    matrix = jax.random.uniform(key, minval=1, maxval=2) * matrices[0]
    return compute_error(matrix, [jnp.linalg.qr(matrix, mode="r"), jnp.linalg.cholesky(matrix.T @ matrix)])

def factorize_batch(key):
    batch = jax.random.uniform(key, minval=1, maxval=2) * matrices
    return compute_error(batch, [jnp.linalg.qr(batch, mode="r")])

for run_trial, trial_count in (factorize_twice, 3000), (factorize_batch, 200):
    print(fz.sweep(run_trial, jax.random.key(0), trials=trial_count, chunk_size=20)["value"].max())
"""
    unbatched_error, batched_error = map(float, run_python("-c", script).split())
    assert unbatched_error < 1e-4
    assert batched_error < 1e-4


def test_repeated_sweep_compiles_nothing_but_detects_changed_data(key, compilations):
    data = np.arange(3.0)
    shift = 0.0

    def run_trial(key, rate):
        return rate * jnp.sum(data) + shift

    def compute_values(rates):
        return run_sweep(run_trial, key, rate=rates)["value"].tolist()

    assert compute_values([1.0, 2.0]) == [3, 6]
    compilations.clear()
    assert compute_values([3.0, 4.0]) == [9, 12]
    assert compilations == []
    data = data + 1
    assert compute_values([1.0, 2.0]) == [6, 12]
    shift = 0.5
    assert compute_values([1.0, 2.0]) == [6.5, 12.5]
