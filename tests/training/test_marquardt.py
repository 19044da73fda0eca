from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_close
from scipy import optimize, special

from fuzzy_jax.core.losses import LOGISTIC_LOSS, SOFTMAX_LOSS, ClassificationLoss, Loss
from fuzzy_jax.training.layout import RuleLayout
from fuzzy_jax.training.marquardt import GaussianPrior
from fuzzy_jax.training.objective import RowBlock, RowBlocks, RuleHyperparameters, linearize_rules
from fuzzy_jax.training.rule_solvers import fit_rules_by_adam, fit_rules_by_marquardt

ROW_COUNT = 60


@pytest.fixture(autouse=True)
def enable_float64():
    with jax.enable_x64():
        yield


@dataclass(frozen=True)
class LogCoshLoss(Loss):
    """A loss from outside the package, with no analytic derivatives."""

    def compute_loss(self, outputs, targets, xp=jnp):
        return xp.log(xp.cosh(outputs - targets))


def compute_reference_outputs(layout, vector, n_rules, x):
    """(rows, outputs), in NumPy. A missing input drops out of the clauses and is 0 in the consequents."""
    tilts, centers, sharpness, consequents = (view[:n_rules] for view in layout.get_views(np.asarray(vector)))
    distances = x[:, None] - centers
    known_distances = np.nan_to_num(distances)
    for pair_tilts, (tilted_input, read_input) in zip(tilts.T, layout.tilt_pairs.T, strict=True):
        distances[..., tilted_input] += pair_tilts * known_distances[..., read_input]
    strengths = special.softmax(-np.nansum((distances * sharpness) ** 2, axis=2) / 2, axis=1)
    terms = np.column_stack([np.ones(len(x)), np.nan_to_num(x)])[:, : layout.n_terms]
    return np.einsum("pr,pt,rto->po", strengths, terms, consequents)


def make_problem(rng, layout, n_rules):
    x = rng.normal(size=(ROW_COUNT, layout.n_inputs))
    weights = rng.uniform(0.5, 2, ROW_COUNT)
    y = np.sin(x[:, :1] + np.arange(layout.n_outputs)) + rng.normal(0, 0.1, (ROW_COUNT, layout.n_outputs))
    if isinstance(layout.loss, ClassificationLoss):
        y = (y > 0 if layout.loss == LOGISTIC_LOSS else y == y.max(axis=1, keepdims=True)).astype(float)
    x[rng.random(x.shape) < 0.1] = np.nan

    def split_into_blocks(array):
        """Two blocks of data, and an unused third."""
        return jnp.asarray(np.stack([*np.split(array, 2, axis=-1), np.ones_like(array[..., :30])]))

    blocks = RowBlocks(RowBlock(*map(split_into_blocks, (x.T, y.T, weights))), 2)
    free = np.zeros(layout.size, bool)
    free[layout.get_indices(n_rules)] = True
    free[1] = False
    prior = GaussianPrior(jnp.asarray(free), jnp.full(layout.size, 0.3), jnp.full(layout.size, 0.5))
    hyperparameters = RuleHyperparameters(jnp.int32(n_rules), prior, jnp.arange(3.0, 3 + layout.n_outputs))
    return x, y, weights, blocks, hyperparameters, jnp.asarray(rng.normal(0.3, 0.4, layout.size))


def compute_reference_derivatives(loss, outputs, y, noise_precision):
    """Each row's loss, and its gradient and Hessian in the outputs."""
    identity = np.eye(outputs.shape[1])
    errors = outputs - y
    if loss.estimates_noise:
        hessians = np.broadcast_to(noise_precision * identity, (ROW_COUNT, *identity.shape))
        return errors**2 @ noise_precision / 2, noise_precision * errors, hessians
    if isinstance(loss, LogCoshLoss):
        hessians = (noise_precision / np.cosh(errors) ** 2)[:, None] * identity
        return np.log(np.cosh(errors)) @ noise_precision, noise_precision * np.tanh(errors), hessians
    probabilities = special.expit(outputs) if loss == LOGISTIC_LOSS else special.softmax(outputs, axis=1)
    likelihoods = np.where(y.any(axis=1), np.sum(probabilities * y, axis=1), 1 - probabilities[:, 0])
    hessians = probabilities[:, None] * (identity - probabilities[:, :, None])
    return -np.log(likelihoods), probabilities - y, hessians


@pytest.mark.parametrize(
    "layout",
    [
        RuleLayout(4, 2, 2, 1),
        RuleLayout(4, 4, 2, 0, rotated_inputs=(0, 2, 3)),
        RuleLayout(4, 3, 1, 0, LOGISTIC_LOSS),
        RuleLayout(4, 2, 3, 1, SOFTMAX_LOSS),
        RuleLayout(4, 2, 2, 1, LogCoshLoss()),
        RuleLayout(4, 17, 2, 1),  # Large enough to be tiled, with a group of inactive rules.
        RuleLayout(4, 13, 3, 1, SOFTMAX_LOSS, rotated_inputs=(0, 5)),
    ],
    ids=["linear", "rotated", "logistic", "softmax", "external_loss", "tiled", "tiled_rotated_softmax"],
)
def test_normal_equations_match_finite_differences(rng, layout):
    x, y, weights, blocks, hyperparameters, vector = make_problem(rng, layout, 3)

    def compute_outputs(vector):
        return compute_reference_outputs(layout, vector, 3, x)

    steps = 1e-6 * np.eye(layout.size)
    jacobian = (
        np.array([compute_outputs(vector + step) - compute_outputs(vector - step) for step in steps]) / 2e-6
    )
    noise_precision = np.asarray(hyperparameters.noise_precision)
    losses, gradients, hessians = compute_reference_derivatives(
        layout.loss, compute_outputs(vector), y, noise_precision
    )

    actual = jax.jit(linearize_rules, static_argnums=0)(layout, vector, hyperparameters, blocks)
    assert_close(actual.loss, weights @ losses, 1e-10)
    assert_close(actual.gradient, np.einsum("dpo,po,p->d", jacobian, gradients, weights), 1e-6)
    expected_curvature = np.einsum("dpo,poq,epq,p->de", jacobian, hessians, jacobian, weights, optimize=True)
    assert_close(actual.curvature, expected_curvature, 1e-6)


def test_both_solvers_reach_a_minimum_that_scipy_confirms(rng):
    layout = RuleLayout(4, 2, 1, 1)
    x, y, weights, blocks, hyperparameters, start = make_problem(rng, layout, 2)
    free = np.asarray(hyperparameters.prior.free)

    def compute_residuals(values):
        vector = np.array(start)
        vector[free] = values
        errors = (compute_reference_outputs(layout, vector, 2, x) - y)[:, 0]
        return np.concatenate([np.sqrt(3 * weights) * errors, 0.5**0.5 * (values - 0.3)])

    def solve_by_marquardt(max_steps):
        return fit_rules_by_marquardt(layout, start, hyperparameters, blocks, 10.0, max_steps, 1e-14)[
            0
        ].vector

    after_no_steps, marquardt = np.asarray(jax.jit(jax.vmap(solve_by_marquardt))(jnp.array([0, 300])))
    adam = np.asarray(
        fit_rules_by_adam(layout, start, hyperparameters, blocks, jnp.arange(2), 3000, 0.02).vector
    )
    assert (after_no_steps == start).all()
    # There are several minima, so SciPy continues from each of ours, and must find little more to gain.
    for vector, tolerance in (marquardt, 1e-8), (adam, 0.02):
        expected = optimize.least_squares(
            compute_residuals, vector[free], method="lm", xtol=1e-14, ftol=1e-14
        )
        assert np.sum(compute_residuals(vector[free]) ** 2) / 2 == pytest.approx(expected.cost, rel=tolerance)
        assert (vector[~free] == start[~free]).all()


@pytest.mark.parametrize("rotated_inputs", [(), (0, 2)])
def test_vector_and_rules_round_trip(rng, rotated_inputs):
    layout = RuleLayout(3, 3, 2, 1, rotated_inputs=rotated_inputs)
    vector = rng.uniform(0.1, 1, layout.size)
    layout.get_views(vector).sharpness[1, 1] = 0
    rules = layout.to_rules(vector)
    assert rules.deviations[1, 1] == np.inf
    assert_close(layout.to_vector(rules), vector, 1e-12)
