"""The records of `fuzzy_jax.dynamics`."""

from fuzzy_jax.dynamics import Identified, ModelTree, WaveletNetwork
from fuzzy_jax.dynamics.lags import Lags
from fuzzy_jax.formats.records.codecs import (
    ARRAY,
    INTEGER,
    TEXT,
    Field,
    Record,
    SequenceCodec,
    UnionCodec,
    make_optional,
)
from fuzzy_jax.formats.records.linguistic import SYSTEM
from fuzzy_jax.formats.records.models import HISTORY, MODEL
from fuzzy_jax.formats.records.tables import REGRESSION_TARGET, SCHEMA

_MODEL_TREE = Record(
    "ModelTree",
    ModelTree,
    Field("splits", ARRAY),
    Field("paths", ARRAY),
    Field("consequents", ARRAY),
    Field("schema", SCHEMA),
    Field("target", REGRESSION_TARGET),
)
_WAVELET_NETWORK = Record(
    "WaveletNetwork",
    WaveletNetwork,
    Field("centers", ARRAY),
    Field("scales", ARRAY),
    Field("weights", ARRAY),
    Field("linear", ARRAY),
    Field("prior", make_optional(SYSTEM)),
    Field("schema", SCHEMA),
    Field("target", REGRESSION_TARGET),
)
_LAGS = Record(
    "Lags", Lags, Field("inputs", SequenceCodec(INTEGER)), Field("outputs", SequenceCodec(INTEGER))
)
_IDENTIFIED = Record(
    "Identified",
    Identified,
    Field("static", UnionCodec(MODEL, _MODEL_TREE, _WAVELET_NETWORK)),
    Field("inputs", SequenceCodec(TEXT)),
    Field("lags", _LAGS),
    Field("limits", ARRAY),
    Field("history", HISTORY),
)
MODEL_RECORDS = (_MODEL_TREE, _WAVELET_NETWORK, _IDENTIFIED)
