"""The fitted model of a dynamic system."""

import warnings
from dataclasses import dataclass

import numpy as np
from jax.tree_util import Partial

from fuzzy_jax.core import checks
from fuzzy_jax.core.formatting import escape_control_characters, format_count, format_number
from fuzzy_jax.core.options import make_integer_range, validate_static_options
from fuzzy_jax.core.types import Table
from fuzzy_jax.dynamics.flat_model import simulate_task
from fuzzy_jax.dynamics.flat_rules import make_rule_function
from fuzzy_jax.dynamics.lags import MAX_LAG, Lags
from fuzzy_jax.dynamics.signals import get_timestamps, read_signals
from fuzzy_jax.dynamics.simulation import Segments, SimulationTask, make_saturating_recurrence
from fuzzy_jax.dynamics.trees import ModelTree
from fuzzy_jax.dynamics.wavelets import WaveletNetwork
from fuzzy_jax.models import Model, RuleModel
from fuzzy_jax.tables import RegressionTarget

StaticModel = Model | ModelTree | WaveletNetwork

# Distances from the training record's mean, in its standard deviations.
_WARNING_DEVIATIONS = 10
_DIVERGENCE_DEVIATIONS = 1000


def _make_flat_function(static: StaticModel) -> tuple[Partial, np.ndarray]:
    if isinstance(static, Model):
        return make_rule_function(static.scaled_rules)
    flat_model = static.to_flat_model()
    return flat_model.function, flat_model.vector


def _check_same_start_time(u: Table, y_start: Table) -> None:
    input_times = get_timestamps(u)
    output_times = get_timestamps(y_start)
    if len(input_times) and len(output_times) and input_times[0] != output_times[0]:
        raise ValueError(
            "y_start must begin at the same time as u; begin u earlier, so that it covers y_start's rows."
        )


def _check_stability(scaled_outputs: np.ndarray, first_row: int) -> None:
    """Raise or warn if `scaled_outputs`, (steps, outputs), leave the range of the training record."""
    deviations = abs(scaled_outputs).max(axis=1)
    diverged_steps = np.flatnonzero(deviations > _DIVERGENCE_DEVIATIONS)
    if diverged_steps.size:
        raise ValueError(
            f"The simulation is unstable: by row {first_row + diverged_steps[0]} it is "
            f"{_DIVERGENCE_DEVIATIONS} deviations from the training record. Keep the inputs within its "
            "range, or try fewer rules."
        )
    distant_steps = np.flatnonzero(deviations > _WARNING_DEVIATIONS)
    if distant_steps.size:
        warnings.warn(
            f"From row {first_row + distant_steps[0]} the simulation is far outside the training record.",
            stacklevel=3,
        )


@dataclass(frozen=True, eq=False, repr=False)
class Identified:
    """A lagged model of a dynamic system, as `identify` returns it.

    Attributes:
        static: the model of the next outputs, from regressors with names such as "y[t-1]". It can be
            explained, plotted and exported like any other model of its kind.
        inputs: the names of the input signals.
        lags: of the inputs and of the outputs.
        limits: (2, outputs): the low and high value at which each output saturates, or infinity.
        history: (size, held-out simulation MSE) for each size that was tried.
    """

    static: StaticModel
    inputs: tuple[str, ...]
    lags: Lags
    limits: np.ndarray
    history: tuple[tuple[int, float], ...] = ()

    def __post_init__(self) -> None:
        checks.require(isinstance(self.static.target, RegressionTarget), "static must be a regression model.")
        checks.require(
            all(0 <= lag <= MAX_LAG for lag in self.lags.inputs + self.lags.outputs),
            f"Every lag must be from 0 to {MAX_LAG}; got {self.lags}.",
        )
        regressor_names = self.lags.name_regressors(self.inputs, self.target.names)
        checks.require(
            self.static.schema.names == regressor_names,
            f"static must have the columns {regressor_names}; got {self.static.schema.names}.",
        )
        limits_shape = (2, len(self.target.names))
        checks.require(
            self.limits.shape == limits_shape,
            f"limits must have shape {limits_shape}; got {self.limits.shape}.",
        )
        checks.require(
            (self.limits[0] < self.limits[1]).all(),
            f"Each low limit must be below its high limit; got {self.limits.tolist()}.",
        )

    @property
    def target(self) -> RegressionTarget:
        """The names and the scaling of the outputs."""
        assert isinstance(self.static.target, RegressionTarget)
        return self.static.target

    def _read_inputs(self, u: Table, default_row_count: int) -> np.ndarray:
        """(rows, inputs). A model without inputs gets `default_row_count` empty rows."""
        if not self.inputs:
            checks.require(u is None, "This model has no inputs, so u must be None.")
            return np.empty((default_row_count, 0))
        checks.require(
            u is not None, f"u is None, but this model needs its inputs: {', '.join(self.inputs)}."
        )
        return read_signals(u, "u", self.inputs).values

    def _append_outputs(self, measured: np.ndarray, scaled_outputs: np.ndarray) -> np.ndarray:
        """`measured`, (rows, outputs), and then `scaled_outputs`, (outputs, rows), shaped like `y`."""
        outputs = self.target.decode_outputs(scaled_outputs).reshape(-1, measured.shape[1])
        y = np.concatenate([measured, np.clip(outputs, *self.limits)])
        return y[:, 0] if self.target.is_vector else y

    def predict(self, u: Table, y: Table) -> np.ndarray:
        """Predict each output one step ahead, from the measured signals before it.

        Args:
            u: the inputs, or None for a model without any.
            y: the measured outputs, with as many rows.

        Returns:
            Values shaped like the `y` that was fitted. The first `lags.depth` rows are copied from `y`.

        Raises:
            ValueError: a signal is absent, the row counts differ, or there are too few rows for the lags.
            DataError: as for `identify`.
        """
        outputs = read_signals(y, "y", self.target.names).values
        inputs = self._read_inputs(u, len(outputs))
        depth = self.lags.depth
        checks.require(len(inputs) == len(outputs), f"u has {len(inputs)} rows but y has {len(outputs)}.")
        checks.require(len(outputs) >= depth, f"The lags need at least {depth} rows, not {len(outputs)}.")
        regressors = self.lags.build_regressors(inputs, outputs)
        return self._append_outputs(outputs[:depth], self.static.compute_outputs(regressors.T))

    def simulate(self, u: Table, y_start: Table, steps: int | None = None) -> np.ndarray:
        """Run the model on its own outputs.

        Args:
            u: the inputs from the first row of `y_start` on, or None for a model without any.
            y_start: the first measured outputs, at least `lags.depth` rows.
            steps: the total row count, `y_start` included. Only a model without inputs needs it.

        Returns:
            A value for each row, shaped like the `y` that was fitted. It begins with `y_start`.

        Raises:
            ValueError: a signal is absent, the row counts or start times disagree, or the run diverges.
            DataError: as for `identify`.
        """
        if not self.inputs:
            checks.require(steps is not None, "This model has no inputs, so pass the row count as steps=.")
            validate_static_options({"steps": steps}, {"steps": make_integer_range(1)})
        _check_same_start_time(u, y_start)
        measured = read_signals(y_start, "y", self.target.names).values
        inputs = self._read_inputs(u, steps or 0)
        self._check_row_counts(len(inputs), len(measured), steps)

        exogenous = self.lags.build_exogenous_regressors(inputs, self.static.schema.scaler)
        step_count = len(inputs) - len(measured)
        history = self.target.encode_targets(measured[::-1][: self.lags.depth].T).T
        segments = Segments(history[None], exogenous[None, len(exogenous) - step_count :])
        function, vector = _make_flat_function(self.static)
        recurrence = make_saturating_recurrence(function, self.limits, self.target.scaler, self.lags.outputs)
        (scaled_outputs,) = simulate_task(SimulationTask(recurrence, segments), vector)
        _check_stability(scaled_outputs, len(measured))
        return self._append_outputs(measured, scaled_outputs.T)

    def _check_row_counts(self, row_count: int, start_row_count: int, steps: int | None) -> None:
        depth = self.lags.depth
        checks.require(steps in (None, row_count), f"steps is {steps}, but u has {row_count} rows.")
        checks.require(
            start_row_count >= depth,
            f"y_start needs at least {format_count(depth, 'row')} for the lags, not {start_row_count}.",
        )
        checks.require(
            start_row_count <= row_count,
            f"y_start has {start_row_count} rows, but only {row_count} are to be simulated, those included; "
            f"pass its last {depth}, or {'a longer u' if self.inputs else 'more steps'}.",
        )

    def format_heading(self) -> str:
        """The signals and the saturation limits, on one line."""
        heading = f"A dynamic model of {', '.join(self.target.names)}"
        if self.inputs:
            heading += f", driven by {', '.join(self.inputs)}"
        for name, output_limits in zip(self.target.names, self.limits.T, strict=True):
            for limit in output_limits[np.isfinite(output_limits)]:
                heading += f"; {name} saturates at {format_number(limit)}"
        return escape_control_characters(heading)

    def __str__(self) -> str:
        return f"{self.format_heading()}\n{self.static}"

    def __repr__(self) -> str:
        return f"<Identified: {self.format_heading()}>"

    def _repr_html_(self) -> str | None:
        return self.static._repr_html_() if isinstance(self.static, RuleModel) else None
