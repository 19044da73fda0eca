"""Where the training rows lie, rule by rule.

Firing strengths cannot tell: a fit constrains only their ratios, so they may be tiny amid the data, and they
stay high along any input on which a rule has no clause.
"""

from typing import NamedTuple

import numpy as np

from fuzzy_jax.runtime.chunking import compute_chunk_size, map_row_chunks

_COVERAGE_WIDTH = 0.5  # Coverage is exp(-1/2) at this many deviations outside a box.
_MAX_SQUARED_DISTANCE = 1e9


class RuleBoundingBoxes(NamedTuple):
    """For each rule, the box around the scaled rows at which it is the strongest, as (rules, features)."""

    lows: np.ndarray
    highs: np.ndarray

    @staticmethod
    def from_strengths(x: np.ndarray, strengths: np.ndarray) -> "RuleBoundingBoxes":
        """From `x`, (features, rows), and `strengths`, (rules, rows). Each box holds its rule's peak row."""
        rule_indices = np.arange(len(strengths))
        is_member = strengths.argmax(axis=0) == rule_indices[:, None]
        is_member[rule_indices, strengths.argmax(axis=1)] = True
        lows = [np.fmin.reduce(x[:, members], axis=1) for members in is_member]
        highs = [np.fmax.reduce(x[:, members], axis=1) for members in is_member]
        return RuleBoundingBoxes(np.nan_to_num(lows), np.nan_to_num(highs))

    def compute_coverage(self, x: np.ndarray, is_used: np.ndarray) -> np.ndarray:
        """(rows,): 1 inside a box, and outside a Gaussian of the distance in the features `is_used`."""
        lows = self.lows[:, is_used, None]
        highs = self.highs[:, is_used, None]

        def compute_chunk(chunk: np.ndarray) -> np.ndarray:
            features = chunk[is_used]
            excess = np.fmax(np.maximum(lows - features, features - highs), 0)
            squared_distances = np.einsum("rij,rij->rj", excess, excess).min(axis=0)
            is_empty_row = np.isnan(features).all(axis=0) & is_used.any()
            squared_distances[is_empty_row] = np.inf
            return np.exp(-0.5 * np.minimum(squared_distances, _MAX_SQUARED_DISTANCE) / _COVERAGE_WIDTH**2)[
                None
            ]

        return map_row_chunks(compute_chunk, x, compute_chunk_size(x.shape[1], 4 * self.lows.size), 1)[0]
