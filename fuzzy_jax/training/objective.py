"""The loss of Gaussian rules on blocks of rows, with its analytic Jacobian and Gauss-Newton matrix.

The row axis is last in every array, since that is the axis that XLA vectorises.
"""

from collections.abc import Sequence
from functools import partial
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from fuzzy_jax.core.inference import (
    Inference,
    add_row_axis,
    compute_clause_distances,
    fill_missing_inputs,
    infer_rows,
)
from fuzzy_jax.core.losses import LossTerms
from fuzzy_jax.core.ops import FUSED_OPS, PLAIN_OPS
from fuzzy_jax.core.rules import make_active_mask
from fuzzy_jax.core.types import AnyArray, Features, Scalar
from fuzzy_jax.training.layout import RuleLayout
from fuzzy_jax.training.marquardt import GaussianPrior, Linearization

_RULE_GROUP_COUNT = 4
_MAX_UNTILED_PARAMETERS = 250

_TileRows = list[list[Array]]  # The lower triangle of a block matrix.


class RowBlock(NamedTuple):
    """A block of rows. NaN marks a missing input, and padding has weight zero."""

    x: AnyArray  # (inputs, rows)
    y: AnyArray  # (outputs, rows): values, or class indicators
    weights: AnyArray  # (rows,)


class RowBlocks(NamedTuple):
    """A table as blocks. Their count is traced, so that tables of different lengths share a compilation."""

    rows: RowBlock  # With a leading axis of blocks.
    block_count: Scalar

    def get_block(self, index: Array) -> RowBlock:
        return jax.tree.map(lambda leaf: lax.dynamic_index_in_dim(leaf, index, keepdims=False), self.rows)


class RuleHyperparameters(NamedTuple):
    """The traced values that stay constant during one solve."""

    n_rules: Scalar
    prior: GaussianPrior
    noise_precision: AnyArray  # (outputs,)


def evaluate_block(
    layout: RuleLayout, vector: Array, hyperparameters: RuleHyperparameters, block: RowBlock
) -> tuple[Inference, LossTerms]:
    """Run inference on `block`, and linearise the loss in the outputs."""
    active = make_active_mask(hyperparameters.n_rules, layout.capacity)
    inference = infer_rows(layout.to_traced_rules(vector), block.x, active)
    terms = layout.loss.compute_gauss_newton_terms(
        inference.output, block.y, block.weights, hyperparameters.noise_precision
    )
    return inference, terms


def compute_jacobian(
    layout: RuleLayout, vector: Array, x: Features, inference: Inference, factor: Array
) -> list[Array]:
    """`factor`, (components, outputs, rows), times the outputs' derivatives: Eqs. (6)-(8) for all rows.

    Returns consecutive sections of a (trainable parameters, components, rows) array.
    """
    x, known = fill_missing_inputs(x)
    strengths = inference.strengths
    terms = jnp.concatenate([jnp.ones_like(x[:1]), x])[: layout.n_terms]
    sections = [(strengths[:, None] * terms[None])[:, :, None, None] * factor.swapaxes(0, 1)[None, None]]

    if layout.train_antecedents:
        rules = add_row_axis(layout.to_traced_rules(vector))
        output_differences = inference.rule_outputs - inference.output[None]
        ops = FUSED_OPS if len(factor) == 1 else PLAIN_OPS  # Each is several times faster in its case.
        by_log_firing = strengths[:, None] * ops.sum_products(
            factor[None], output_differences[:, None], axis=2
        )
        by_negative_offset = by_log_firing[:, None] * inference.offsets[:, :, None]
        by_center = by_negative_offset * layout.get_views(vector).sharpness[:, :, None, None]
        by_sharpness = -by_negative_offset * compute_clause_distances(rules, x, known)[:, :, None]
        if rules.is_rotated:
            tilted_inputs, read_inputs = layout.tilt_pairs
            is_known = known[None, :, None]
            through_tilts = jnp.sum(rules.get_tilts(jnp)[..., None] * by_center[:, :, None], axis=1)
            negative_distances = is_known * (rules.centers - x[None])[:, :, None]
            by_tilt = by_center[:, tilted_inputs] * negative_distances[:, read_inputs]
            sections = [by_tilt, by_center + is_known * through_tilts, by_sharpness, *sections]
        else:
            sections = [by_center, by_sharpness, *sections]
    return [section.reshape(-1, *section.shape[-2:]) for section in sections]


def _group_by_rule(sections: Sequence[AnyArray], extra: AnyArray, group_count: int, xp: ModuleType) -> list:
    """Regroup `sections` so that each group holds consecutive rules. `extra` is appended to the first."""
    split_sections = [xp.split(section, group_count) for section in sections]
    groups = [list(group) for group in zip(*split_sections, strict=True)]
    groups[0].append(extra)
    return [xp.concatenate(group) for group in groups]


def _add_products(groups: list[Array], tile_row: list[Array]) -> list[Array]:
    """Add one block's contribution to a row of tiles."""
    left = groups[len(tile_row) - 1]
    return [
        tile + jnp.matmul(left, right.T, precision="highest")
        for tile, right in zip(tile_row, groups, strict=False)
    ]


def linearize_rules(
    layout: RuleLayout, vector: Array, hyperparameters: RuleHyperparameters, blocks: RowBlocks
) -> Linearization:
    """Stream the normal equations over `blocks`.

    The Gauss-Newton matrix takes most of a fit's time, so a large one is computed in tiles, one for each
    pair of rule groups. Tiles above the diagonal are skipped, as is a last group of only inactive rules.
    The residuals are appended to the Jacobian, so that the same products give the gradient.
    """
    is_tiled = layout.capacity % _RULE_GROUP_COUNT == 0 and layout.trainable_count > _MAX_UNTILED_PARAMETERS
    group_count = _RULE_GROUP_COUNT if is_tiled else 1

    def add_block(index: Array, totals: tuple[Array, Array, _TileRows]) -> tuple[Array, Array, _TileRows]:
        loss, residual_squares, tile_rows = totals
        block = blocks.get_block(index)
        inference, terms = evaluate_block(layout, vector, hyperparameters, block)
        jacobian = compute_jacobian(layout, vector, block.x, inference, terms.factor)
        groups = _group_by_rule(jacobian, terms.residuals[None], group_count, jnp)
        add_to_row = partial(_add_products, [group.reshape(len(group), -1) for group in groups])
        if is_tiled:
            uses_last_group = group_count * hyperparameters.n_rules > (group_count - 1) * layout.capacity
            last_row = lax.cond(uses_last_group, add_to_row, lambda tile_row: tile_row, tile_rows[-1])
        else:
            last_row = add_to_row(tile_rows[-1])
        tile_rows = [*map(add_to_row, tile_rows[:-1]), last_row]
        return loss + jnp.sum(terms.losses), residual_squares + terms.residual_squares, tile_rows

    views = layout.get_views(np.arange(layout.size))
    trainable_views = views if layout.train_antecedents else [views.consequents]
    group_indices = _group_by_rule([view.ravel() for view in trainable_views], [layout.size], group_count, np)
    sizes = [len(indices) for indices in group_indices]
    make_zeros = partial(jnp.zeros, dtype=vector.dtype)
    empty_tiles = [
        [make_zeros((size, width)) for width in sizes[: row + 1]] for row, size in enumerate(sizes)
    ]
    start = make_zeros(()), make_zeros(layout.n_outputs), empty_tiles
    loss, residual_squares, tile_rows = lax.fori_loop(0, blocks.block_count, add_block, start)

    gram = jnp.block(
        [
            tile_row + [below[row].T for below in tile_rows[row + 1 :]]
            for row, tile_row in enumerate(tile_rows)
        ]
    )
    if is_tiled:
        vector_order = np.argsort(np.concatenate(group_indices))
        gram = gram[vector_order][:, vector_order]
    return Linearization(vector, loss, gram[-1, :-1], gram[:-1, :-1], residual_squares)


def linearize_block_diagonally(
    layout: RuleLayout, vector: Array, hyperparameters: RuleHyperparameters, block: RowBlock
) -> Linearization:
    """One block's loss and gradient, with the diagonal of the empirical Fisher matrix as the curvature."""
    inference, terms = evaluate_block(layout, vector, hyperparameters, block)
    output_gradients = FUSED_OPS.sum_products(terms.factor, terms.residuals[:, None], axis=0)
    row_gradients = compute_jacobian(layout, vector, block.x, inference, output_gradients[None])
    gradient = jnp.concatenate([jnp.sum(section, axis=(1, 2)) for section in row_gradients])
    curvature = jnp.concatenate([jnp.sum(section**2, axis=(1, 2)) for section in row_gradients])
    return Linearization(vector, jnp.sum(terms.losses), gradient, curvature, terms.residual_squares)
