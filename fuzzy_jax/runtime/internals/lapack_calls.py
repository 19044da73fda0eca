"""Finds LAPACK calls in the text of a lowered program, whose format JAX does not guarantee."""

import re

from jax.stages import Lowered

_BATCHED_CALL_PATTERN = re.compile(r'@lapack_.*num_batch_dims = "[1-9]')


def has_batched_lapack_call(lowered: Lowered) -> bool:
    return _BATCHED_CALL_PATTERN.search(lowered.as_text()) is not None
