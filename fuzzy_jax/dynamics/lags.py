"""The lags of a model, and the regressors that they select from a record."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from fuzzy_jax.core import checks
from fuzzy_jax.core.options import make_integer_range, validate_options
from fuzzy_jax.core.scaling import Scaler

MAX_LAG = 10_000


def parse_lags(value: Any, option_name: str, min_lag: int) -> tuple[int, ...]:
    """The sorted, distinct lags of a user's option: a list of lags, or a count n for 1 to n."""
    is_count = not np.iterable(value)
    numbers: list[Any] = [value] if is_count else list(value)
    checks.require(
        all(isinstance(number, Real) for number in numbers),
        f"{option_name} must be a count or a list of lags, which every signal shares, not {value!r}.",
    )
    allowed_range = make_integer_range(0 if is_count else min_lag, MAX_LAG)
    for number in numbers:
        validate_options({option_name: number}, {option_name: allowed_range})
    if is_count:
        return tuple(range(1, int(value) + 1))
    return tuple(sorted(set(map(int, numbers))))


def _name_lagged_signals(signal_names: Sequence[str], lags: tuple[int, ...]) -> list[str]:
    return [f"{name}[t-{lag}]" if lag else f"{name}[t]" for name in signal_names for lag in lags]


def _lag_signals(signals: np.ndarray, lags: tuple[int, ...], first_row: int) -> np.ndarray:
    """(rows from `first_row` on, signals * lags), from `signals`, (rows, signals)."""
    rows = np.arange(first_row, len(signals))
    lagged = signals[rows[:, None] - np.array(lags, int)].swapaxes(1, 2)
    return lagged.reshape(len(rows), signals.shape[1] * len(lags))


class Lags(NamedTuple):
    """The lags of every input and of every output. The regressors are the outputs' lags, then the inputs'."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    @property
    def depth(self) -> int:
        """The largest lag, which is the number of leading rows that have no regressors."""
        return max(self.inputs + self.outputs, default=0)

    def name_regressors(self, input_names: Sequence[str], output_names: Sequence[str]) -> list[str]:
        """Names such as "y[t-1]"."""
        lagged_outputs = _name_lagged_signals(output_names, self.outputs)
        return lagged_outputs + _name_lagged_signals(input_names, self.inputs)

    def build_regressors(
        self, u: Float[np.ndarray, "rows inputs"], y: Float[np.ndarray, "rows outputs"]
    ) -> Float[np.ndarray, "later_rows regressors"]:
        """The regressors of each row after the first `depth`."""
        lagged_outputs = _lag_signals(y, self.outputs, self.depth)
        lagged_inputs = _lag_signals(u, self.inputs, self.depth)
        return np.concatenate([lagged_outputs, lagged_inputs], axis=1)

    def build_exogenous_regressors(
        self, u: Float[np.ndarray, "rows inputs"], regressor_scaler: Scaler
    ) -> Float[np.ndarray, "later_rows exogenous"]:
        """The scaled input regressors of each row from the largest input lag on."""
        lagged_inputs = _lag_signals(u, self.inputs, max(self.inputs, default=0))
        first_index = len(regressor_scaler.offsets) - lagged_inputs.shape[1]
        return regressor_scaler.select_variables(slice(first_index, None)).transform(lagged_inputs.T).T
