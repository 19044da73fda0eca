"""Validation of array arguments. A concrete bad value raises an error; a traced one gives a false flag."""

import operator
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from fuzzy_jax.core.precision import get_float_dtype
from fuzzy_jax.core.rules import Rules
from fuzzy_jax.core.types import AnyArray, Flag, Table


def is_traced(value: object) -> bool:
    return isinstance(value, jax.core.Tracer)  # pyright: ignore[reportAttributeAccessIssue]


def is_key(value: object) -> bool:
    return isinstance(value, Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key)


def require(condition: Flag, message: str) -> Flag:
    """Raise `ValueError(message)` if `condition` is concrete and false. Otherwise return `condition`."""
    if not is_traced(condition) and not condition:
        raise ValueError(message)
    return condition


def are_finite(*arrays: AnyArray) -> Flag:
    return reduce(operator.and_, (jnp.isfinite(array).all() for array in arrays))


def to_random_key(key: AnyArray) -> Array:
    """A typed key, from `jax.random.key` or from the raw data that `jax.random.PRNGKey` returns."""
    if is_key(key) and key.shape == ():
        return key
    if getattr(key, "dtype", None) == np.uint32 and np.ndim(key) == 1:
        return jax.random.wrap_key_data(key)
    raise TypeError(f"key must be one random key, such as jax.random.key(0), not {key!r}.")


def _to_floats(values: Table, name: str) -> AnyArray:
    """Concrete values stay in NumPy, where they can be checked even inside a caller's `jit`."""
    items = values if isinstance(values, list | tuple) else [values]
    if any(map(is_traced, items)):
        return jnp.asarray(values, get_float_dtype())
    try:
        with np.errstate(over="ignore"):
            return np.asarray(values, get_float_dtype())
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular table of numbers: {error}") from None


def to_matrix(values: Table, name: str) -> AnyArray:
    """Floats of shape (rows, columns). A vector becomes one column. Errors call the argument `name`."""
    array = _to_floats(values, name)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have shape (rows,) or (rows, columns), not {array.shape}.")
    return array[:, None] if array.ndim == 1 else array


def to_training_matrix(values: Table, name: str) -> AnyArray:
    """`to_matrix` that also refuses an empty matrix and concrete non-finite values."""
    array = to_matrix(values, name)
    if 0 in array.shape:
        raise ValueError(f"{name} has shape {array.shape}; it needs at least one row and one column.")
    if not is_traced(array) and not np.isfinite(array).all():
        row, column = np.argwhere(~np.isfinite(array))[0]
        raise ValueError(f"{name} is {array[row, column]} at row {row}, column {column}; fill or drop it.")
    return array


def to_training_matrices(x: Table, y: Table) -> tuple[AnyArray, AnyArray]:
    """Inputs and targets as training matrices with equal row counts."""
    x = to_training_matrix(x, "x")
    y = to_training_matrix(y, "y")
    if len(x) != len(y):
        raise ValueError(f"x has {len(x)} rows but y has {len(y)}.")
    return x, y


def check_row_vector(array: AnyArray, name: str, row_count: int) -> None:
    if array.shape != (row_count,):
        raise ValueError(f"{name} must have one entry per row, shape ({row_count},), not {array.shape}.")


def to_row_mask(mask: Table | None, row_count: int) -> Bool[AnyArray, " rows"]:
    """The Boolean mask of the rows in use. None selects every row."""
    if mask is None:
        return np.ones(row_count, bool)
    array = mask if is_traced(mask) else np.asarray(mask)
    check_row_vector(array, "mask", row_count)
    require(array.dtype == bool, f"mask must be Boolean, not {array.dtype}.")
    require(array.any(), "mask selects no rows.")
    return array


def zero_unselected_rows(
    x: Float[Array, "rows inputs"], y: Float[Array, "rows outputs"], mask: Bool[Array, " rows"]
) -> tuple[Array, Array, Flag]:
    """`x` and `y` with zeros outside `mask`, and whether the selected rows exist and are finite."""
    x = jnp.where(mask[:, None], x, 0)
    y = jnp.where(mask[:, None], y, 0)
    return x, y, are_finite(x, y) & jnp.any(mask)


def are_valid_probabilities(probabilities: AnyArray) -> Flag:
    return ((probabilities >= 0) & (probabilities < np.inf)).all() & (probabilities > 0).any()


def to_row_probabilities(probabilities: Table | None, row_count: int) -> Float[AnyArray, " rows"]:
    """Each row's unnormalised sampling probability. None gives equal ones."""
    if probabilities is None:
        return np.ones(row_count, get_float_dtype())
    probabilities = _to_floats(probabilities, "probabilities")
    check_row_vector(probabilities, "probabilities", row_count)
    if not is_traced(probabilities) and not are_valid_probabilities(probabilities):
        raise ValueError("probabilities must be finite and not negative, and one must be positive.")
    return probabilities


def require_rules(rules: object) -> Rules:
    if not isinstance(rules, Rules):
        raise TypeError(
            f"rules must be Rules, not {type(rules).__name__}. A model or a result has .rules, and a "
            "hand-written system takes linguistic.infer."
        )
    return rules


def to_sample(x: Table, rules: Rules) -> Array:
    """One input vector, of the length that `rules` take."""
    sample = jnp.atleast_1d(_to_floats(x, "x"))
    expected_shape = require_rules(rules).centers.shape[1:]
    if sample.shape != expected_shape:
        raise ValueError(f"The rules take {expected_shape[0]} inputs, but a sample has shape {sample.shape}.")
    return sample


def to_row_or_matrix(x: Table, column_count: int) -> Array:
    """The argument of a model's pure function: (columns,) or (rows, columns)."""
    array = jnp.atleast_1d(_to_floats(x, "x"))
    if array.ndim > 2 or array.shape[-1] != column_count:
        raise ValueError(f"x must have shape ({column_count},) or (rows, {column_count}), not {array.shape}.")
    return array


def check_rule_shapes(rules: Rules, n_inputs: int, n_outputs: int, allow_rotated: bool = False) -> None:
    """Raise unless the shapes of `rules` agree with each other and with these counts."""
    n_rules = len(require_rules(rules).centers)
    allowed_shapes: dict[str, list[tuple[int, ...]]] = {
        "centers": [(n_rules, n_inputs)],
        "widths": [(n_rules, n_inputs)],
        "consequents": [(n_rules, n_outputs), (n_rules, 1 + n_inputs, n_outputs)],
    }
    if allow_rotated:
        allowed_shapes["widths"].append((n_rules, n_inputs, n_inputs))
    for name, shapes in allowed_shapes.items():
        shape = getattr(rules, name).shape
        if shape not in shapes:
            raise ValueError(
                f"With {n_inputs} inputs and {n_outputs} outputs, rules.{name} must have shape "
                f"{' or '.join(map(str, shapes))}, not {shape}."
            )


def check_finite_array(array: AnyArray, name: str, expected_shape: tuple[int, ...]) -> None:
    require(array.shape == expected_shape, f"{name} must have shape {expected_shape}; got {array.shape}.")
    require(np.isfinite(array).all(), f"{name} must be finite.")


def check_finite_fields(instance: object, **expected_shapes: tuple[int, ...]) -> None:
    """`check_finite_array` on each named attribute of `instance`."""
    for name, expected_shape in expected_shapes.items():
        check_finite_array(getattr(instance, name), name, expected_shape)
