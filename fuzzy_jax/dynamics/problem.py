"""A scaled record cut into segments, and the fit of one model to some or all of its rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from fuzzy_jax.core.linear import add_intercept_column, solve_ridge
from fuzzy_jax.core.padding import divide_rounding_up
from fuzzy_jax.dynamics.flat_model import (
    MAX_FIT_ROWS,
    MIN_VARIANCE,
    FlatModel,
    fit_to_simulations,
    simulate_task,
)
from fuzzy_jax.dynamics.flat_rules import RulePrecisions, make_flat_rules
from fuzzy_jax.dynamics.lags import Lags
from fuzzy_jax.dynamics.simulation import Recurrence, Segments, SimulationTask, make_saturating_recurrence
from fuzzy_jax.dynamics.tree_fitting import grow_tree
from fuzzy_jax.dynamics.wavelet_fitting import initialize_network
from fuzzy_jax.linguistic import System
from fuzzy_jax.tables import TrainingData

RowMask = Bool[np.ndarray, " rows"]

_LINEAR_PRECISIONS = RulePrecisions(centers=1, sharpness=1, consequents=1e-3)
_INITIAL_SHARPNESS = 0.45  # For 4 regressors; it scales with the inverse square root of their count.
_ROWS_PER_OBSERVATION = 10  # Neighbouring errors are correlated, so this many count as one observation.
_MIN_SIMULATION_PRECISION = 1e-4  # Below this the simulation has diverged, and its derivatives are useless.
_ROUND_COUNT = 3
_MAX_STEPS_PER_ROUND = 20


@dataclass(frozen=True)
class IdentificationProblem:
    """What every candidate model of one `identify` call is fitted to.

    Attributes:
        data: the scaled regressors and outputs of each row after the first `lags.depth`.
        u: (record rows, inputs), in the user's units.
        scaled_y: (record rows, outputs).
        lags: of the regressors.
        limits: (2, outputs): where the outputs saturate, in the user's units.
        horizon: the steps in a segment.
        model_kind: "rules", "linear", "tree" or "wavelets".
        expert_system: the prior of a wavelet network.
        refine: whether the loss includes the simulation error.
    """

    data: TrainingData
    u: np.ndarray
    scaled_y: np.ndarray
    lags: Lags
    limits: np.ndarray
    horizon: int
    model_kind: str
    expert_system: System | None
    refine: bool

    @property
    def all_rows(self) -> RowMask:
        return np.ones(len(self.data.weights), bool)

    @cached_property
    def segment_rows(self) -> Int[np.ndarray, "segments steps"]:
        """Row indices of `data`. The segments are evenly spaced, and may overlap or leave rows out."""
        row_count = len(self.data.weights)
        segment_count = min(divide_rounding_up(row_count, self.horizon), max(1, MAX_FIT_ROWS // self.horizon))
        first_rows = np.linspace(0, row_count - self.horizon, segment_count).astype(int)
        return first_rows[:, None] + np.arange(self.horizon)

    @cached_property
    def _measured_segments(self) -> Segments:
        """Segments in which every regressor is measured, the lagged outputs included."""
        rows = self.segment_rows
        depth = self.lags.depth
        history = self.scaled_y[rows[:, :1] + depth - 1 - np.arange(depth)]
        return Segments(history, self.data.x.T[rows], self.data.y.T[rows])

    def _make_recurrence(self, model: FlatModel, output_lags: tuple[int, ...]) -> Recurrence:
        return make_saturating_recurrence(model.function, self.limits, self.data.target.scaler, output_lags)

    def make_one_step_task(self, model: FlatModel) -> SimulationTask:
        return SimulationTask(self._make_recurrence(model, ()), self._measured_segments)

    def make_free_run_task(self, model: FlatModel) -> SimulationTask:
        segments = self._measured_segments
        feedback_count = len(self.lags.outputs) * self.scaled_y.shape[1]
        return SimulationTask(
            self._make_recurrence(model, self.lags.outputs),
            segments._replace(exogenous=segments.exogenous[..., feedback_count:]),
        )

    def compute_mse(
        self, model: FlatModel, row_mask: RowMask, is_free_run: bool = True
    ) -> Float[np.ndarray, " outputs"]:
        """The scaled error on the selected rows, of free-run simulation or else of one-step prediction."""
        task = self.make_free_run_task(model) if is_free_run else self.make_one_step_task(model)
        errors = simulate_task(task, model.vector) - task.segments.y
        return np.mean(np.square(errors[row_mask[self.segment_rows]]), axis=0) + MIN_VARIANCE

    def refine_model(
        self,
        model: FlatModel,
        row_mask: RowMask,
        start_with_one_step: bool = False,
        synthetic_segments: Segments | None = None,
    ) -> FlatModel:
        """Alternate between estimating the noise precisions and Levenberg-Marquardt on the selected rows.

        The one-step error stays in the loss, since it constrains what the simulation leaves undetermined.

        Args:
            model: the starting point.
            row_mask: the training rows.
            start_with_one_step: whether an extra first round fits only the one-step error.
            synthetic_segments: more segments to simulate, with weights relative to the record's.
        """
        row_weights = row_mask[self.segment_rows][..., None]
        one_step_task = self.make_one_step_task(model)
        free_run_task = self.make_free_run_task(model).with_weights(row_weights)
        if synthetic_segments is not None:
            field_pairs = zip(free_run_task.segments, synthetic_segments, strict=True)
            free_run_task = free_run_task._replace(segments=Segments._make(map(np.concatenate, field_pairs)))

        one_step_round_count = 1 if start_with_one_step and self.refine else 0
        for round_index in range(one_step_round_count + _ROUND_COUNT):
            free_run_precision = 1 / (_ROWS_PER_OBSERVATION * self.compute_mse(model, row_mask))
            one_step_mse = self.compute_mse(model, row_mask, is_free_run=False)
            one_step_precision = 1 / (_ROWS_PER_OBSERVATION * one_step_mse)
            is_stable = free_run_precision.min() > _MIN_SIMULATION_PRECISION
            if not (self.refine and is_stable and round_index >= one_step_round_count):
                free_run_precision = np.zeros_like(free_run_precision)
            tasks = [
                free_run_task.with_weights(free_run_task.segments.weights * free_run_precision),
                one_step_task.with_weights(row_weights * one_step_precision),
            ]
            model = fit_to_simulations(model, tasks, _MAX_STEPS_PER_ROUND)
        return model

    def solve_linear_model(self, row_mask: RowMask) -> FlatModel:
        """One linear rule, by least squares on the one-step error."""
        x = self.data.x.T[row_mask]
        coefficients = solve_ridge(add_intercept_column(x), self.data.y.T[row_mask])
        return make_flat_rules(np.zeros((1, x.shape[1])), 0.0, coefficients, _LINEAR_PRECISIONS, self.data)

    def fit_model(
        self,
        size: int,
        row_mask: RowMask,
        linear_model: FlatModel,
        precisions: RulePrecisions,
        seeds: tuple[int, ...],
    ) -> FlatModel:
        """Initialise and refine a model of `size` rules, leaves or wavelets.

        Rules start as copies of `linear_model`, which is the least likely to diverge. They use `precisions`
        and `seeds`, and half of all seeds start with a one-step round.
        """
        data = self.data.select_rows(row_mask)
        if self.model_kind == "tree":
            return self.refine_model(grow_tree(data, size).to_flat_model(), row_mask)
        if self.model_kind == "wavelets":
            network, _ = initialize_network(data, size, prior=self.expert_system)
            return self.refine_model(network.to_flat_model(), row_mask)
        if size == 1:
            return linear_model

        regressor_count, row_count = data.x.shape
        centers = data.x.T[np.random.default_rng(seeds).choice(row_count, size)]
        sharpness = _INITIAL_SHARPNESS * (4 / regressor_count) ** 0.5
        # The only free parameters of a single rule are its consequents.
        coefficients = linear_model.vector[linear_model.prior.free].reshape(1 + regressor_count, -1)
        model = make_flat_rules(centers, sharpness, coefficients, precisions, self.data)
        return self.refine_model(model, row_mask, start_with_one_step=sum(seeds) % 2 == 1)
