"""The definition of a benchmark case."""

from collections.abc import Callable
from typing import Any, NamedTuple

TRAINING_ROW_COUNTS = (200, 2000, 20_000)
SMALL_ROW_COUNTS = (50, 200, 2000)
PREDICTION_ROW_COUNTS = (1, 100_000, 1_000_000)
RULE_COUNTS = (4, 25, 256)


class Calls(NamedTuple):
    """The calls to time. Work done while making them is not timed.

    Attributes:
        run: calls fuzzy_jax. A name that it looks up itself counts its imports in the cold time.
        run_peer: does the same task without fuzzy_jax. Its first call is not timed, so it may fill a cache.
        compute_error: the error on new rows of the result of either call.
    """

    run: Callable[[], Any]
    run_peer: Callable[[], Any] | None = None
    compute_error: Callable[[Any], float] | None = None


# (size, seed) -> calls
CallFactory = Callable[[int, int], Calls]


class Case(NamedTuple):
    """One row of the benchmark table.

    Attributes:
        feature: what is timed.
        interface: how it is called: "pure", "function", "Model", "estimator", "sweep" or "command".
        make_calls: makes the calls for a size and a seed.
        peer: what `Calls.run_peer` uses, or "" if there is none.
        sizes: three sizes, in ascending order.
        unit: what the sizes count.
        saved_model: the name of the model that the calls load with `models.load_model`, if any.
    """

    feature: str
    interface: str
    make_calls: CallFactory
    peer: str = ""
    sizes: tuple[int, int, int] = TRAINING_ROW_COUNTS
    unit: str = "rows"
    saved_model: str | None = None

    @property
    def name(self) -> str:
        return f"{self.feature} {self.interface}"
