"""Every feature through each of its interfaces, as benchmark cases for `speed.py --parts features`.

From a size and a seed, a case makes a call of fuzzy_jax and, optionally, a call of its peer: a direct
implementation of the same task. The cold call has seed 0 and the warm calls have seed 1. Pure functions keep
their shapes between the two, as `jit` needs. A sweep keeps its data and gets a new key. Every other fit gets
a new table, which is one row shorter.

`--against` runs the cases on other versions of fuzzy_jax, so all but the peers use documented names only.
"""

from collections.abc import Sequence

from support.features import command_cases, inference_cases, scaling_cases, training_cases
from support.features.case import Case

CASES = [
    *training_cases.CASES,
    *inference_cases.CASES,
    *command_cases.TABLE_CASES,
    *scaling_cases.CASES,
    *command_cases.MODEL_FILE_CASES,
]


def select_cases(substrings: Sequence[str]) -> list[Case]:
    """The cases whose name contains one of `substrings`, or all if there are none."""
    return [case for case in CASES if not substrings or any(text in case.name for text in substrings)]
