"""Chapter 3's hypothetical reasoning: the sets of causes that account for the observations."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

MAX_CANDIDATES = 20


class Abduction(NamedTuple):
    """The result of `abduce`.

    Attributes:
        covers: the irredundant sets of causes that produce the observations, smallest first.
        unexplained: the observations that no candidate produces. The covers ignore them.
        support: each candidate's observed weight divided by its total weight, largest first.
    """

    covers: list[tuple[str, ...]]
    unexplained: list[str]
    support: dict[str, float]


def _to_name_list(names: Iterable[str]) -> list[str]:
    """The distinct `names`, in order. A single string is one name."""
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def _read_weights(cause: str, manifestations: Collection[str]) -> Mapping[str, float]:
    if not isinstance(manifestations, Mapping):
        return dict.fromkeys(_to_name_list(manifestations), 1)
    for name, weight in manifestations.items():
        if not 0 < weight < np.inf:
            raise ValueError(f"causes[{cause!r}][{name!r}] must be finite and positive, not {weight}.")
    return manifestations


def _find_minimal_hitting_sets(masks: set[int], element_count: int) -> list[int]:
    """The minimal subsets that intersect each of `masks`. Both are bit masks of `element_count` bits."""
    subsets = np.arange(1 << element_count, dtype=np.int32)
    is_hitting = np.ones(len(subsets), bool)
    for mask in masks:
        is_hitting &= (subsets & mask) != 0
    minimal_subsets = subsets[is_hitting]
    for index in range(element_count):
        bit = 1 << index
        is_redundant = ((minimal_subsets & bit) != 0) & is_hitting[minimal_subsets ^ bit]
        minimal_subsets = minimal_subsets[~is_redundant]
    return minimal_subsets.tolist()


def abduce(
    causes: Mapping[str, Collection[str]],
    observed: Collection[str],
    *,
    absent: Collection[str] = (),
    necessary: Mapping[str, Collection[str]] | None = None,
) -> Abduction:
    """Find the parsimonious covers of observations in a two-level causal network.

    A cause is a candidate if it produces an observation and none of its `necessary` manifestations is
    `absent`. A single string may replace any list of names.

    Args:
        causes: each cause's manifestations, as a list or as a dict of positive weights.
        observed: the manifestations that are known to be present.
        absent: the manifestations that are known to be absent.
        necessary: for some causes, the manifestations that they always produce.

    Returns:
        The `covers`, the `unexplained` observations, and each candidate's `support`.

    Raises:
        ValueError: a manifestation is both observed and absent, a weight is not positive, or there are
            more than 20 candidates.

    Example:
        >>> abduce({"wear": ["noise", "heat"], "cavitation": ["noise"]}, ["noise"]).covers
        [('wear',), ('cavitation',)]
    """
    observed_names = _to_name_list(observed)
    absent_names = set(_to_name_list(absent))
    contradictory_names = [name for name in observed_names if name in absent_names]
    if contradictory_names:
        raise ValueError(f"{contradictory_names[0]!r} cannot be both observed and absent.")

    candidates = {}
    for cause, manifestations in causes.items():
        is_relevant = not set(_to_name_list(manifestations)).isdisjoint(observed_names)
        if is_relevant and absent_names.isdisjoint(_to_name_list((necessary or {}).get(cause, ()))):
            candidates[cause] = _read_weights(cause, manifestations)
    if len(candidates) > MAX_CANDIDATES:
        raise ValueError(f"{len(candidates)} causes are candidates, and the limit is {MAX_CANDIDATES}.")

    cause_masks = {
        name: sum(1 << index for index, weights in enumerate(candidates.values()) if name in weights)
        for name in observed_names
    }
    covers = [
        tuple(cause for index, cause in enumerate(candidates) if (subset >> index) & 1)
        for subset in _find_minimal_hitting_sets(set(cause_masks.values()) - {0}, len(candidates))
    ]
    support = {
        cause: sum(weights.get(name, 0) for name in observed_names) / sum(weights.values())
        for cause, weights in candidates.items()
    }
    return Abduction(
        covers=sorted(covers, key=len),
        unexplained=[name for name in observed_names if not cause_masks[name]],
        support=dict(sorted(support.items(), key=lambda item: -item[1])),
    )
