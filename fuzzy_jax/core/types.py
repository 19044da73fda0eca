"""Type aliases that several layers share."""

from typing import Any, TypeAlias

from jaxtyping import Bool, Float, Shaped

# A NumPy or a JAX array. Static checkers cannot mix the two, so only `Float[AnyArray, ...]` is checked.
AnyArray: TypeAlias = Any
# Nested containers of arrays.
PyTree: TypeAlias = Any
# A user's table before validation: an array, nested lists, a data frame or a dict of columns.
Table: TypeAlias = Any
# A Python number, or a traced array of shape ().
Scalar: TypeAlias = Any
# A Python or traced Boolean.
Flag: TypeAlias = Any

# Host code and batched inference put the row axis last, which is the axis that XLA vectorises.
Features: TypeAlias = Float[AnyArray, "features rows"]
Outputs: TypeAlias = Float[AnyArray, "outputs rows"]
Targets: TypeAlias = Shaped[AnyArray, "outputs #rows"]  # noqa: F821 (ruff reads "#" as a comment)
RowWeights: TypeAlias = Float[AnyArray, " rows"]
ActiveMask: TypeAlias = Bool[AnyArray, "..."]  # (rules, *batch)
