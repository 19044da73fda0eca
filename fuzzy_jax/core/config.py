"""The base of every configuration: a frozen pytree whose numbers are traced and whose structure is static."""

import dataclasses
from typing import Any, TypeVar

from fuzzy_jax.core.options import ValueRange, validate_choice, validate_options, validate_static_options
from fuzzy_jax.core.types import Flag, Scalar

_Self = TypeVar("_Self", bound="Configuration")  # beartype, which the tests apply, rejects typing.Self.


def traced_field(default: Scalar, allowed: ValueRange) -> Any:
    """A numeric dataclass field, optional if `default` is None. Changing its value does not recompile."""
    return dataclasses.field(default=default, metadata={"range": allowed})


def static_field(default: object, allowed: ValueRange | tuple[object, ...] | None = None) -> Any:
    """A structural dataclass field. Each of its values has a separate compilation."""
    return dataclasses.field(default=default, metadata={"static": True, "allowed": allowed})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Configuration:
    """Subclasses declare their fields with `traced_field` and `static_field`."""

    def replace(self: _Self, **changes: object) -> _Self:
        """Copy the configuration with some fields changed.

        Args:
            **changes: the new value of each field, by name.

        Returns:
            The copy. Its values are validated when a learner receives it.

        Raises:
            TypeError: a name is not a field.
        """
        names = [field.name for field in dataclasses.fields(self)]
        if unknown := [name for name in changes if name not in names]:
            raise TypeError(
                f"{type(self).__name__} has no {unknown[0]!r}; its fields are {', '.join(names)}."
            )
        return dataclasses.replace(self, **changes)

    def validate(self: _Self) -> tuple[_Self, Flag]:
        """Check every field against its range.

        Returns:
            A copy whose numbers have fixed dtypes, and whether the traced ones are in range.

        Raises:
            ValueError: a concrete value is out of range.
            TypeError: a static field is traced.
        """
        values = vars(self)
        ranges = {}
        for field in dataclasses.fields(self):
            if "range" in field.metadata:
                is_unset = values[field.name] is None and field.default is None
                if not is_unset:
                    ranges[field.name] = field.metadata["range"]
            elif isinstance(allowed := field.metadata["allowed"], tuple):
                validate_choice(values[field.name], field.name, allowed)
            elif allowed is not None:
                validate_static_options(values, {field.name: allowed})
        validated, valid = validate_options(values, ranges)
        return self.replace(**validated), valid
