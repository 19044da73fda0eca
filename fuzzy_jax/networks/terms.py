"""The five linguistic terms that a fuzzy network's cells and rules may use."""

import numpy as np
from jaxtyping import Float

from fuzzy_jax.core.intervals import Fuzzy

# The corners of each term's triangle, on a variable's range taken as 0 to 1.
WORDS = {
    "small": (0.0, 0.0, 0.25),
    "medium small": (0.0, 0.25, 0.5),
    "medium": (0.25, 0.5, 0.75),
    "medium large": (0.5, 0.75, 1.0),
    "large": (0.75, 1.0, 1.0),
}
ANY_WORD = "any"


def _scale_corners(corners: tuple[float, ...]) -> Float[np.ndarray, "4"]:
    return 2 * np.array(Fuzzy.of(*corners)) - 1


# The four corners on a scaled feature, whose range is -1 to 1.
TERM_CORNERS = np.array([_scale_corners(corners) for corners in WORDS.values()])  # (terms, 4)
FULL_RANGE_CORNERS = _scale_corners((0.0, 1.0))
CORNERS_BY_WORD = {**dict(zip(WORDS, TERM_CORNERS, strict=True)), ANY_WORD: FULL_RANGE_CORNERS}
