"""The record of a `ParametricModel`. A file names its architecture, and only registered classes are built."""

import dataclasses
from typing import Any

import jax

from fuzzy_jax.core import checks
from fuzzy_jax.core.architectures import Batch, RuleArchitecture, TrainableArchitecture
from fuzzy_jax.core.precision import get_float_dtype
from fuzzy_jax.core.types import PyTree
from fuzzy_jax.formats.records.codecs import (
    ARRAY,
    Codec,
    Field,
    Json,
    MappingCodec,
    Record,
    check_keys,
    report_errors_at,
)
from fuzzy_jax.formats.records.tables import SCHEMA, TARGET
from fuzzy_jax.models import ParametricModel
from fuzzy_jax.tables import Schema, Target

_TEMPLATE_ROW_COUNT = 2**20  # Only shapes are computed, so a large count is free.
_ARCHITECTURES: dict[str, type[TrainableArchitecture]] = {"rules": RuleArchitecture}


def _get_qualified_name(architecture_type: type) -> str:
    return f"{architecture_type.__module__}.{architecture_type.__qualname__}"


def _is_architecture_dataclass(value: object) -> bool:
    return (
        isinstance(value, type)
        and issubclass(value, TrainableArchitecture)
        and dataclasses.is_dataclass(value)
    )


def register_architecture(name: str, architecture_type: type) -> None:
    """Let `fz.save` and `fz.load` handle the models of an architecture. Call it before either.

    Args:
        name: what files call the architecture. The class may later be renamed; this name must stay.
        architecture_type: a dataclass that derives from `TrainableArchitecture`. Its fields must hold
            text, numbers, Booleans, None or tuples of those.

    Raises:
        TypeError: `architecture_type` is not such a class.
        ValueError: another class has `name`. A redefinition of the same class replaces it.
    """
    if not _is_architecture_dataclass(architecture_type):
        raise TypeError(
            f"architecture_type must be a TrainableArchitecture dataclass, not {architecture_type!r}."
        )
    registered_name = _get_qualified_name(_ARCHITECTURES.get(name, architecture_type))
    checks.require(
        registered_name == _get_qualified_name(architecture_type),
        f"The architecture name {name!r} already belongs to {registered_name}.",
    )
    _ARCHITECTURES[name] = architecture_type


def _encode_setting(name: str, value: object) -> Json:
    if isinstance(value, tuple):
        return [_encode_setting(name, item) for item in value]
    if (
        value is None
        or isinstance(value, str | int)
        or (isinstance(value, float) and abs(value) < float("inf"))
    ):
        return value
    raise TypeError(
        f"The architecture's {name}={value!r} cannot be saved; a field must hold text, finite numbers, "
        "Booleans, None or tuples of those."
    )


def _decode_setting(data: Json) -> object:
    return tuple(map(_decode_setting, data)) if isinstance(data, list) else data


class _ArchitectureCodec(Codec):
    def encode_value(self, value: Any) -> Json:
        class_name = _get_qualified_name(type(value))
        names = [name for name, known in _ARCHITECTURES.items() if _get_qualified_name(known) == class_name]
        if not names:
            raise TypeError(
                f"Call fz.extend.register_architecture(name, {type(value).__name__}) before saving."
            )
        settings = {
            field.name: _encode_setting(field.name, getattr(value, field.name))
            for field in dataclasses.fields(value)
            if field.init
        }
        return {"name": names[0], "settings": settings}

    def matches_data(self, data: Json) -> bool:
        return type(data) is dict and type(data.get("name")) is str and type(data.get("settings")) is dict

    def build_value(self, data: Json, path: str) -> TrainableArchitecture:
        if data["name"] not in _ARCHITECTURES:
            raise UnknownArchitectureError(data["name"])
        with report_errors_at(path):
            return _ARCHITECTURES[data["name"]](
                **{key: _decode_setting(item) for key, item in data["settings"].items()}
            )


class UnknownArchitectureError(ValueError):
    """The file is intact, but its architecture is not registered."""

    def __str__(self) -> str:
        return (
            f"the architecture {self.args[0]!r} is not registered; call fz.extend.register_architecture "
            "with its class before loading."
        )


def _name_leaves(parameters: PyTree) -> dict[str, Any]:
    """Each leaf by its path in the pytree, such as "layers/0/weights"."""
    leaves = jax.tree.leaves_with_path(parameters)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


class _ParametersCodec(MappingCodec):
    def encode_value(self, value: PyTree) -> Json:
        return super().encode_value(_name_leaves(value))


def _compute_parameter_shapes(architecture: TrainableArchitecture, schema: Schema, target: Target) -> PyTree:
    column_shapes = (len(schema.offsets),), (len(target.output_names),), ()
    batch = Batch._make(
        jax.ShapeDtypeStruct((_TEMPLATE_ROW_COUNT, *shape), get_float_dtype()) for shape in column_shapes
    )
    return jax.eval_shape(lambda batch: architecture.init_params(jax.random.key(0), batch), batch)


class _ParametricModelRecord(Record):
    def build_value(self, data: Json, path: str) -> ParametricModel:
        """The pytree's structure comes from `init_params`, and its leaves from the file."""
        fields = self.decode_fields(data, path)
        arrays = fields.pop("parameters")
        with report_errors_at(path):
            shapes = _compute_parameter_shapes(**fields)
            expected_leaves = _name_leaves(shapes)
            check_keys(arrays, set(expected_leaves), "parameters")
            for name, expected in expected_leaves.items():
                checks.check_finite_array(arrays[name], f"parameters.{name}", expected.shape)
            parameters = jax.tree.structure(shapes).unflatten(arrays[name] for name in expected_leaves)
            return ParametricModel(parameters=parameters, **fields)


PARAMETRIC_MODEL = _ParametricModelRecord(
    "ParametricModel",
    ParametricModel,
    Field("architecture", _ArchitectureCodec()),
    Field("parameters", _ParametersCodec(ARRAY)),
    Field("schema", SCHEMA),
    Field("target", TARGET),
)
