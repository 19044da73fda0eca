"""The records of `fuzzy_jax.expert`."""

from fuzzy_jax.expert import FuzzyMLP, RuleBase
from fuzzy_jax.expert.rules import Rule
from fuzzy_jax.formats.records.codecs import (
    INTEGER,
    NUMBER,
    TEXT,
    Field,
    Record,
    SequenceCodec,
    make_optional,
)
from fuzzy_jax.formats.records.networks import LAYERS
from fuzzy_jax.formats.records.tables import CLASSIFICATION_TARGET, SCHEMA

_LITERALS = SequenceCodec(INTEGER)
_RULE = Record(
    "Rule",
    Rule,
    Field("premises", _LITERALS),
    Field("conclusion", INTEGER),
    Field("strength", NUMBER),
    Field("blockers", make_optional(_LITERALS)),
)
MODEL_RECORDS = (
    Record(
        "RuleBase", RuleBase, Field("propositions", SequenceCodec(TEXT)), Field("rules", SequenceCodec(_RULE))
    ),
    Record(
        "FuzzyMLP",
        FuzzyMLP,
        Field("layers", LAYERS),
        Field("schema", SCHEMA),
        Field("target", CLASSIFICATION_TARGET),
    ),
)
