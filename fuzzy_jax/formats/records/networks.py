"""The records of `fuzzy_jax.networks`."""

from fuzzy_jax.core.mlp import Layer
from fuzzy_jax.formats.records.codecs import (
    ARRAY,
    NUMBER,
    TEXT,
    Field,
    Record,
    SequenceCodec,
    UnionCodec,
    make_optional,
)
from fuzzy_jax.formats.records.models import MODEL
from fuzzy_jax.formats.records.tables import SCHEMA, TARGET
from fuzzy_jax.networks import FuzzyNetwork, IntervalRegressor, Network, PossibilityClassifier

LAYERS = SequenceCodec(Record("Layer", Layer, Field("weights", ARRAY), Field("biases", ARRAY)))
_NETWORK = Record(
    "Network",
    Network,
    Field("layers", LAYERS),
    Field("hidden", TEXT),
    Field("output", TEXT),
    Field("knots", ARRAY),
    Field("schema", SCHEMA),
    Field("target", TARGET),
)
_BOUND = UnionCodec(_NETWORK, MODEL)
_BOUNDED_FIELDS = (
    Field("lower", _BOUND),
    Field("upper", _BOUND),
    Field("target", TARGET),
    Field("level", make_optional(NUMBER)),
)
MODEL_RECORDS = (
    _NETWORK,
    Record("IntervalRegressor", IntervalRegressor, *_BOUNDED_FIELDS),
    Record("PossibilityClassifier", PossibilityClassifier, *_BOUNDED_FIELDS),
    Record(
        "FuzzyNetwork",
        FuzzyNetwork,
        Field("layers", LAYERS),
        Field("schema", SCHEMA),
        Field("target", TARGET),
    ),
)
