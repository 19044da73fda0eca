"""Evaluates a system on a host table in float64: a small one in NumPy, a large one in compiled chunks."""

import numpy as np
from jax import Array
from jaxtyping import Float, Shaped

from fuzzy_jax.core.precision import enable_widest_floats, get_float_dtype
from fuzzy_jax.core.types import Scalar
from fuzzy_jax.linguistic.architecture import SystemArchitecture
from fuzzy_jax.linguistic.inference import Engine
from fuzzy_jax.linguistic.layout import Parameters
from fuzzy_jax.runtime.chunking import (
    allocate_aligned,
    compute_chunk_size,
    make_rows_argument,
    map_row_chunks,
)
from fuzzy_jax.runtime.compilation import compile_function
from fuzzy_jax.tables import Schema

_MAX_NUMPY_ELEMENTS = 2**18  # NumPy computes this many intermediate numbers long before XLA could compile.


def _infer_chunk(
    structure: tuple[SystemArchitecture, bool], parameters: Parameters, rows: tuple[Array, Scalar]
) -> Array:
    architecture, is_complete = structure
    return architecture.apply_to_chunk(parameters, *rows, is_complete)


class TableEvaluator:
    """Evaluates one table.

    Attributes:
        default_counts: after `compute_outputs`, an (outputs,) array for each chunk in which an output took
            its default because no rule fired. It counts those rows.
    """

    def __init__(
        self,
        architecture: SystemArchitecture,
        numpy_engine: Engine,
        schema: Schema,
        values: Shaped[np.ndarray, "inputs rows"],
    ) -> None:
        self._architecture = architecture
        self._numpy_engine = numpy_engine
        self._schema = schema
        self._values = values
        self._output_count = len(architecture.layout.spec.outputs)
        self.default_counts: list[np.ndarray] = []

        input_count, row_count = values.shape
        elements_per_row = architecture.layout.elements_per_row
        self._uses_numpy = row_count <= max(1, _MAX_NUMPY_ELEMENTS // elements_per_row)
        if self._uses_numpy:
            self._chunk_size = row_count
        else:
            # The compiled program loops over blocks of a chunk, so its intermediates count only in part.
            self._chunk_size = compute_chunk_size(row_count, max(2 * input_count, elements_per_row // 32))

    def compute_outputs(self) -> Float[np.ndarray, "outputs rows"]:
        with enable_widest_floats():
            return map_row_chunks(self._evaluate_chunk, self._values, self._chunk_size, self._output_count)

    def _evaluate_chunk(self, chunk: np.ndarray) -> np.ndarray:
        input_count, row_count = chunk.shape
        dtype = np.dtype(float) if self._uses_numpy else get_float_dtype()
        x = allocate_aligned((input_count, self._chunk_size), dtype)
        x[:, :row_count] = chunk
        x[:, row_count:] = 0
        is_complete = bool(np.isfinite(x).all())
        if not is_complete and np.isinf(x).any():
            self._schema.check_no_infinity(self._values)

        if self._uses_numpy:
            with np.errstate(all="ignore"):
                results = self._numpy_engine.infer_with_activations(x, is_complete)
        else:
            padded_results = compile_function(_infer_chunk)(
                (self._architecture, is_complete),
                self._numpy_engine.parameters,
                make_rows_argument(x, row_count),
            )
            results = np.asarray(padded_results)[:, :row_count]

        activations = results[self._output_count :]
        if not activations.all():
            self.default_counts.append((activations == 0).sum(axis=1))
        return results[: self._output_count]
