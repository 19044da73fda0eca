"""How a computation ended. Nothing raises under `jit`, so learners return one of these codes."""

from enum import IntEnum


class Status(IntEnum):
    """Compare with `==`; `Status(int(code))` gives a returned code its name."""

    CONVERGED = 0  # The error reached the threshold.
    FINISHED = 1  # Ran to the end, with no threshold to reach.
    STEP_LIMIT = 2  # The epoch limit was reached first.
    RULE_LIMIT = 3  # The largest allowed rule count did not reach the threshold.
    NON_FINITE = 4  # The numbers overflowed; a learner returns its best finite parameters.
    INVALID = 5  # A traced argument was out of range, or traced data were not finite.

    def __str__(self) -> str:
        return self.name.lower()
