"""The paper's four test functions on the unit square, Eqs. (25)-(28)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from fuzzy_jax.core.types import Table


def _split_coordinates(x: Table) -> tuple[Array, Array]:
    x = jnp.asarray(x)
    if x.shape[-1:] != (2,):
        raise ValueError(f"x must have shape (..., 2), not {x.shape}.")
    return x[..., 0], x[..., 1]


def f25(x: Table) -> Float[Array, "..."]:
    """Eq. (25): sin(pi x1^3) x2.

    Args:
        x: (..., 2), points on the unit square.

    Returns:
        (...), from 0 to 1.

    Raises:
        ValueError: the last axis of `x` does not have length 2.
    """
    x1, x2 = _split_coordinates(x)
    return jnp.sin(jnp.pi * x1**3) * x2


def f26(x: Table) -> Float[Array, "..."]:
    """Eq. (26): (sin(2 pi x1^3) cos(pi x2) + 1) / 2.

    Args:
        x: (..., 2), points on the unit square.

    Returns:
        (...), from 0 to 1.

    Raises:
        ValueError: the last axis of `x` does not have length 2.
    """
    x1, x2 = _split_coordinates(x)
    return (jnp.sin(2 * jnp.pi * x1**3) * jnp.cos(jnp.pi * x2) + 1) / 2


def f27(x: Table) -> Float[Array, "..."]:
    """Eq. (27), with one bracket moved and 7 for its divisor. As printed, its range exceeds [0, 1].

    Args:
        x: (..., 2), points on the unit square.

    Returns:
        (...), from 0 to 1.

    Raises:
        ValueError: the last axis of `x` does not have length 2.
    """
    x1, x2 = _split_coordinates(x)
    return 1.9 * (1.35 + jnp.exp(x1 - x2) * jnp.sin(13 * (x1 - 0.6) ** 2) * jnp.sin(7 * x2)) / 7


def f28(x: Table) -> Float[Array, "..."]:
    """Eq. (28): (sin(10 (x1 - 0.5)^2 + 10 (x2 - 0.5)^2) + 1) / 2.

    Args:
        x: (..., 2), points on the unit square.

    Returns:
        (...), from 0 to 1.

    Raises:
        ValueError: the last axis of `x` does not have length 2.
    """
    x1, x2 = _split_coordinates(x)
    return (jnp.sin(10 * (x1 - 0.5) ** 2 + 10 * (x2 - 0.5) ** 2) + 1) / 2


FUNCTIONS: dict[str, Callable[[Table], Array]] = {"f25": f25, "f26": f26, "f27": f27, "f28": f28}


def random_points(key: Array, count: int = 200) -> Float[Array, "rows 2"]:
    """Draw training points, uniformly on the unit square.

    Args:
        key: a `jax.random.key`.
        count: the number of points.

    Returns:
        (count, 2).
    """
    return jax.random.uniform(key, (count, 2))


def grid_points(side: int = 50) -> Float[Array, "rows 2"]:
    """Create test points: a regular grid that includes the edges of the unit square.

    Args:
        side: the number of points along each axis.

    Returns:
        (side * side, 2). The second coordinate varies fastest.

    Example:
        >>> grid_points(2).tolist()
        [[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]]
    """
    coordinates = jnp.linspace(0, 1, side)
    return jnp.stack(jnp.meshgrid(coordinates, coordinates, indexing="ij"), axis=-1).reshape(-1, 2)
