"""The GPU executor: one Pallas program per lane, whose parameters stay in registers for the whole loop.

A `scan` launches several kernels for every sample, which makes a GPU slower than a CPU at these sizes.
Triton requires every axis length to be a power of two, so parameters and columns are padded.
"""

import importlib.util
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental import pallas

from fuzzy_jax.core.ops import PLAIN_OPS
from fuzzy_jax.core.types import PyTree
from fuzzy_jax.lanes import loop
from fuzzy_jax.lanes.batching import get_values
from fuzzy_jax.lanes.capacities import find_capacity_index, list_capacities
from fuzzy_jax.lanes.data_access import DataTables, build_tables
from fuzzy_jax.lanes.jobs import LoopConfig, LoopJob, LoopProgram, LoopResult

_Ref: TypeAlias = Any  # A Pallas reference to an array in device memory.
_TRITON_MODULE = "jax.experimental.pallas.triton"
_MIN_COMPUTE_CAPABILITY = 8  # Ampere.
_CAPACITIES = (4, 8, 16, 32)
_MAX_ELEMENTS = 2**14  # Of one padded parameter array. More would not fit in a thread block's registers.
_ELEMENTS_PER_WARP = 512
_MAX_WARPS = 8
_ELEMENTS_PER_ERROR_BLOCK = 2048
_MAX_ERROR_BLOCK_ROWS = 64


class _KernelInputs(NamedTuple):
    """The arrays of all lanes or, inside the kernel, references to them."""

    tables: DataTables
    table_indices: DataTables
    config: LoopConfig
    initial_result: LoopResult


def can_compile() -> bool:
    """JAX 0.12 has no Triton backend, and XLA has none for GPUs before Ampere, such as the T4."""
    if importlib.util.find_spec(_TRITON_MODULE) is None:
        return False
    gpus = [device for device in jax.local_devices() if device.platform == "gpu"]
    return all(float(gpu.compute_capability) >= _MIN_COMPUTE_CAPABILITY for gpu in gpus)


def can_run(program: LoopProgram, job: LoopJob) -> bool:
    if program.padding is None or program.init_optimizer is not None:
        return False
    for leaf in jax.tree.leaves(get_values(job.parameters)):
        padded_shape = [pallas.next_power_of_2(length) for length in leaf.shape[1:]]
        rule_pair_count = padded_shape[0] ** 2  # Ranking the centres compares every pair of them.
        if max(math.prod(padded_shape), rule_pair_count) > _MAX_ELEMENTS:
            return False
    return True


def _pad_to_powers_of_two(array: Array, first_axis: int, fill: float) -> Array:
    padding = [(0, pallas.next_power_of_2(length) - length) for length in array.shape[first_axis:]]
    return jnp.pad(array, [(0, 0)] * first_axis + padding, constant_values=fill)


def _run_lane(program: LoopProgram, input_refs: _KernelInputs, output_refs: Sequence[_Ref]) -> None:
    """The body of the kernel."""
    lane = pallas.program_id(0)
    tables = input_refs.tables
    table_indices, config, initial_result = jax.tree.map(
        lambda ref: ref[lane], (input_refs.table_indices, input_refs.config, input_refs.initial_result)
    )

    def read_entry(refs: PyTree, indices: PyTree, entry_index: Array) -> PyTree:
        return jax.tree.map(lambda ref, table_index: ref[table_index, entry_index], refs, indices)

    def compute_error(parameters: PyTree) -> Array:
        read_block = partial(read_entry, tables.blocks, table_indices.blocks)
        return loop.compute_weighted_error(
            program, PLAIN_OPS, parameters, config.n_rules, read_block, tables.block_count
        )

    reader = loop.DataReader(
        read_alias_entry=partial(read_entry, tables.alias, table_indices.alias),
        bucket_count=tables.bucket_count,
        read_sample=partial(read_entry, tables.rows, table_indices.rows),
        compute_error=compute_error,
    )
    initial_state = loop.LoopState(initial_result.parameters, initial_result)
    result = loop.run_epochs(program, PLAIN_OPS, reader, config, initial_state).result
    for ref, value in zip(output_refs, jax.tree.leaves(result), strict=True):
        ref[lane] = value


def _make_compiler_params(element_count: int) -> Any:
    warp_count = min(_MAX_WARPS, max(1, element_count // _ELEMENTS_PER_WARP))
    return importlib.import_module(_TRITON_MODULE).CompilerParams(num_warps=warp_count, num_stages=1)


def _launch_kernel(
    program: LoopProgram, inputs: _KernelInputs, element_count: int, interpret: bool
) -> LoopResult:
    input_leaves, input_tree = jax.tree.flatten(inputs)
    result_leaves, result_tree = jax.tree.flatten(inputs.initial_result)
    input_count = len(input_leaves)

    def run_kernel(*refs: _Ref) -> None:
        _run_lane(program, input_tree.unflatten(refs[:input_count]), refs[input_count:])

    call_kernel = pallas.pallas_call(
        run_kernel,
        out_shape=[jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in result_leaves],
        grid=(len(inputs.config.n_rules),),
        interpret=interpret,
        compiler_params=None if interpret else _make_compiler_params(element_count),
        name="fuzzy_jax_lanes",
    )
    return result_tree.unflatten(call_kernel(*input_leaves))


def _run_at_capacity(program: LoopProgram, job: LoopJob, capacity: int, interpret: bool) -> LoopResult:
    """Run every lane on its first `capacity` rules."""
    config, state = loop.init_lanes(job)
    leaves, tree = jax.tree.flatten(state.parameters)
    padded_leaves = [
        _pad_to_powers_of_two(leaf[:, :capacity], first_axis=1, fill=fill)
        for leaf, fill in zip(leaves, program.padding or (), strict=True)
    ]
    element_count = max(math.prod(leaf.shape[1:]) for leaf in padded_leaves)
    initial_result = state.result._replace(parameters=tree.unflatten(padded_leaves))

    padded_data = jax.tree.map(
        lambda argument: replace(argument, values=_pad_to_powers_of_two(argument.values, 2, 0.0)), job.data
    )
    block_size = min(_MAX_ERROR_BLOCK_ROWS, max(1, _ELEMENTS_PER_ERROR_BLOCK // element_count))
    tables, table_indices = build_tables(job._replace(data=padded_data), block_size)
    inputs = _KernelInputs(tables, table_indices, config, initial_result)
    result = _launch_kernel(program, inputs, element_count, interpret)

    def write_leading_rules(full: Array, padded: Array) -> Array:
        unpadded = lax.slice(padded, (0,) * padded.ndim, full[:, :capacity].shape)
        return full.at[:, :capacity].set(unpadded)

    return result._replace(parameters=jax.tree.map(write_leading_rules, state.parameters, result.parameters))


def run_lanes(program: LoopProgram, job: LoopJob, interpret: bool) -> LoopResult:
    """Run every lane until it stops. The result has the lane axis first."""
    capacities = list_capacities(job, _CAPACITIES)
    branches = [partial(_run_at_capacity, program, job, capacity, interpret) for capacity in capacities]
    return lax.switch(find_capacity_index(jnp.max(job.config.n_rules.values), capacities), branches)
