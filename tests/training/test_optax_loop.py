import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import fuzzy_jax as fz
from fuzzy_jax.training.batches import make_padded_batches, make_shuffled_batches
from fuzzy_jax.training.optax_loop import OptaxSolver, make_cosine_adamw, run_optax
from fuzzy_jax.training.solver import run_solver


def compute_squared_error(weights, batch):
    return jnp.mean((batch[0] @ weights - batch[1]) ** 2)


@pytest.mark.parametrize(
    ("optimizer", "batch_size"), [(make_cosine_adamw(0.02, 400), 10), (optax.lbfgs(), 40)]
)
def test_optax_loop_reaches_the_least_squares_solution(optimizer, batch_size, key, rng):
    x = rng.normal(size=(40, 3))
    y = rng.normal(size=40)
    rows = make_shuffled_batches(key, (x, y), batch_size)
    result = run_optax(
        lambda weights, step: compute_squared_error(weights, rows.get_batch(step)),
        np.zeros(3),
        optimizer,
        100,
        4,
    )
    np.testing.assert_allclose(result.parameters, np.linalg.lstsq(x, y)[0], atol=3e-3)
    assert result.status == fz.Status.FINISHED


def test_divergence_gives_a_status_and_the_best_parameters(rng):
    data = rng.normal(size=(40, 3)), rng.normal(size=40)

    def compute_loss(weights, step=None):
        return compute_squared_error(weights, data)

    result = run_optax(compute_loss, np.zeros(3), optax.sgd(100.0), 100, score=compute_loss)
    assert result.status == fz.Status.NON_FINITE
    assert not result.parameters.any()


@pytest.mark.parametrize("row_count", [1, 7, 128, 1000, 8192])
def test_batches_visit_every_row_equally_often(row_count, rng):
    batches = jax.vmap(make_padded_batches(rng, np.arange(row_count), 128).get_batch)(jnp.arange(row_count))
    assert (np.bincount(np.ravel(batches).astype(int)) == 128).all()


def test_optax_solver_resumes_exactly_from_its_state():
    def compute_loss(weights, step):
        return jnp.sum((weights - step) ** 2)

    solver = OptaxSolver(optax.sgd(0.1, momentum=0.5))
    state = run_solver(None, solver, compute_loss, np.ones(1), 2)
    state, _ = solver.update_state(None, compute_loss, state)

    weight = 1.0
    velocity = 0.0
    for step in range(3):
        velocity = 0.5 * velocity + 2 * (weight - step)
        weight -= 0.1 * velocity
    np.testing.assert_allclose(state.parameters, [weight], rtol=1e-6)
