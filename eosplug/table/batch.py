"""Batch lookups at specified densities. A state's result is independent of the other states.

`spline_passes` evaluates every state in the spline of one phase. The few states that this leaves unresolved
enter `mixture_queue`, which solves mixtures in SIMD vectors. The rest go to the scalar routines.

For a caller that traps floating-point exceptions, masking them costs as much as four states. So in a lookup
from (rho, e), only the queue runs masked.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from eosplug.jit.decorators import jit_inline, jit_internal
from eosplug.jit.float_environment import allocate_environment, mask_exceptions, restore_environment
from eosplug.jit.intrinsics import (
    allocate_on_stack,
    cast_pointer,
    mark_noinline,
    offset_pointer,
    prefetch_lines,
)
from eosplug.jit.simd import SIMD_WIDTH, load_vector
from eosplug.table import layout, mixture_queue, outputs, spline_passes
from eosplug.table.extrapolation import evaluate_general_state
from eosplug.table.inversion import get_input_scale, solve_for_energy
from eosplug.table.outputs import Outputs, make_scratch_outputs, read_state, store_group, write_state
from eosplug.table.regions import get_pure_phase, has_regions
from eosplug.table.spline import SplineValue
from eosplug.table.spline_passes import BLOCK_SIZE, GROUP_COUNT, Block

_SCRATCH_SIZE = (outputs.REAL_FIELD_COUNT + 1) * BLOCK_SIZE
_PAIR_COUNT = 2 * GROUP_COUNT
_CHUNK_SIZE = 2048  # states in a chunk, whose unresolved states are retried together
_RETRY_SIZE = 256  # states in one retry batch
_RETRY_SCRATCH_SIZE = (outputs.REAL_FIELD_COUNT + 1) * _RETRY_SIZE
_RETRY_COUNT = 2  # vector retries of an inverse lookup, before the scalar routine
_PREFETCH_DISTANCE = 4 * BLOCK_SIZE  # in states, for the inputs and outputs


@jit_inline
def _pad_input(values: Any, start: int, count: int, scratch: Any) -> Any:
    """Return a pointer to `values[start:start + count]`, padded in `scratch` to whole SIMD groups."""
    if count % SIMD_WIDTH == 0:
        return offset_pointer(values, start)
    for k in range(count + SIMD_WIDTH - count % SIMD_WIDTH):
        scratch[k] = values[start + min(k, count - 1)]
    return scratch


@jit_inline
def _write_phases(table: Any, block: Block, count: int, phases: Any, start: int) -> None:
    volumes = cast_pointer(block.u, 0, np.float64)
    is_mapped = has_regions(table)
    for lane in range(count):
        phases[start + lane] = (
            get_pure_phase(table, np.int64(block.cell_types[lane]), volumes[lane]) if is_mapped else 0
        )


@jit_inline
def _store_block(
    table: Any,
    block: Block,
    pairs: Any,
    count: int,
    destination: Outputs,
    start: int,
    inputs: Any,
    next_block: Block,
    prefetch_count: int,
) -> int:
    """Write `count` states at index `start`. Returns a bit mask of those that `store_group` accepts.

    It also prefetches the `inputs`, and the coefficients of `prefetch_count` groups of `next_block`.
    """
    scratch = make_scratch_outputs(destination.fields, allocate_on_stack(0.0, _SCRATCH_SIZE), BLOCK_SIZE)
    mask = 0
    rho, target = inputs
    group_outputs, offset = (scratch, 0) if count % SIMD_WIDTH else (destination, start)
    # Rebuilding the tuple lets LLVM see that `fields` is constant.
    group_outputs = Outputs(destination.fields, *group_outputs[1:])
    for g in range((count + SIMD_WIDTH - 1) // SIMD_WIDTH):
        if g < prefetch_count:
            spline_passes.prefetch_cells(table, next_block, g)
        prefetch_index = start + _PREFETCH_DISTANCE + SIMD_WIDTH * g
        prefetch_lines(rho, prefetch_index, (0,))
        prefetch_lines(target, prefetch_index, (0,))
        outputs.prefetch_fields(group_outputs, prefetch_index)
        scaled_state = spline_passes.compute_group_state(block, pairs, g)
        energy = block.cold[g].value + block.w[g]
        mask |= (
            store_group(table, group_outputs, offset + SIMD_WIDTH * g, energy, scaled_state) << SIMD_WIDTH * g
        )
    for k in range(count if count % SIMD_WIDTH else 0):
        write_state(destination, start + k, *read_state(scratch, k))
    if destination.fields & outputs.PHASE:
        _write_phases(table, block, count, destination.phase, start)
    return mask


class UnresolvedStates(NamedTuple):
    """The states that a pass leaves unresolved, each with an estimate of its energy or NaN."""

    count: Any  # points to one item
    index: Any
    energy: Any
    has_estimates: np.bool_  # whether `energy` holds the initial guesses on entry


def _make_kernel(constant_fields: int) -> Any:
    """Build a batch routine.

    Nonzero `constant_fields` specialises it to those outputs, from (rho, e). With zero, the caller masks
    floating-point exceptions, and the states that need the scalar routines are appended to `unresolved`.
    """
    is_general = constant_fields == 0

    @jit_internal
    def flush_queue(
        table: Any,
        queue: mixture_queue.Queue,
        size: int,
        input_variable: int,
        rho: Any,
        target: Any,
        destination: Outputs,
        unresolved: Any,
    ) -> None:
        mark_noinline()
        if is_general:
            for j in range(
                mixture_queue.resolve_mixtures(table, queue, size, input_variable, target, destination)
            ):
                k = unresolved.count[0]
                unresolved.index[k] = queue.index[j]
                unresolved.energy[k] = queue.energy[j]
                unresolved.count[0] = k + 1
        else:
            destination = Outputs(constant_fields, *destination[1:])
            environment = allocate_environment()
            mask_exceptions(environment)
            for j in range(
                mixture_queue.resolve_mixtures(table, queue, size, layout.ENERGY_INPUT, target, destination)
            ):
                i = queue.index[j]
                write_state(destination, i, target[i], evaluate_general_state(table, rho[i], target[i]))
            restore_environment(environment)

    @jit_internal
    def evaluate_states(
        table: Any, n: int, input_variable: int, rho: Any, target: Any, destination: Outputs, unresolved: Any
    ) -> None:
        mark_noinline()
        if not is_general:
            destination = Outputs(constant_fields, *destination[1:])
        rho_scratch = allocate_on_stack(0.0, BLOCK_SIZE)
        target_scratch = allocate_on_stack(0.0, BLOCK_SIZE)
        x = load_vector(rho_scratch, 0)
        curve = SplineValue(x, x, x)
        block_pair = spline_passes.allocate_block_pair(x)
        pairs = allocate_on_stack((curve, curve), _PAIR_COUNT)
        queue = mixture_queue.allocate_queue()
        size = 0
        block_index = np.int64(0)
        for start in range(-BLOCK_SIZE, n, BLOCK_SIZE):
            block = spline_passes.get_block(block_pair, block_index)
            next_block = spline_passes.get_block(block_pair, 1 - block_index)
            next_start = start + BLOCK_SIZE
            count = min(n - start, BLOCK_SIZE) * (start >= 0)
            next_count = max(min(n - next_start, BLOCK_SIZE), 0)
            group_count = (count + SIMD_WIDTH - 1) // SIMD_WIDTH
            next_group_count = (next_count + SIMD_WIDTH - 1) // SIMD_WIDTH
            targets = _pad_input(target, next_start, next_count, target_scratch)
            densities = _pad_input(rho, next_start, next_count, rho_scratch)
            spline_passes.locate_volumes(table, next_block, next_group_count, densities)
            if is_general and input_variable != layout.ENERGY_INPUT:
                scale = get_input_scale(table, input_variable)
                if unresolved.has_estimates:
                    spline_passes.read_guesses(
                        table,
                        next_block,
                        next_group_count,
                        scale,
                        targets,
                        offset_pointer(unresolved.energy, next_start),
                    )
                else:
                    spline_passes.guess_thermal_energies(
                        table, next_block, next_group_count, input_variable, scale, targets
                    )
            else:
                spline_passes.compute_thermal_energies(table, next_block, next_group_count, targets)
            spline_passes.locate_cells(table, next_block, next_group_count)
            all_states = (1 << count) - 1
            # Skip the spline if no cell of the block has a stable pure phase.
            needs_spline = (
                count > 0
                and spline_passes.compute_cell_type_mask(table, block, layout.LAYERED_TYPES_END) & all_states
                != all_states
            )
            spline_passes.interpolate_columns(
                table, block, group_count * needs_spline, pairs, next_block, next_group_count
            )
            is_solved = 0
            if needs_spline:
                if is_general and input_variable != layout.ENERGY_INPUT:
                    spline_passes.solve_in_cells(block, pairs, group_count, input_variable)
                prefetch_count = next_group_count if spline_passes.needs_prefetch(table, block) else 0
                is_solved = block.is_solved[0] & _store_block(
                    table, block, pairs, count, destination, start, (rho, target), next_block, prefetch_count
                )
            is_impure = spline_passes.compute_cell_type_mask(table, block, layout.PURE_TYPES_END)
            is_pending = (is_impure | ~is_solved) & all_states
            if is_pending:
                size = mixture_queue.enqueue_states(
                    queue, size, block, group_count, start, is_pending, is_solved
                )
            if size >= mixture_queue.FLUSH_SIZE or (size and not next_count):
                flush_queue(table, queue, size, input_variable, rho, target, destination, unresolved)
                size = 0
            block_index = 1 - block_index

    return evaluate_states


evaluate_closure_fields = _make_kernel(outputs.CLOSURE_FIELDS)
evaluate_pressure_field = _make_kernel(outputs.PRESSURE)
_evaluate_general = _make_kernel(0)


@jit_inline
def _retry_states(
    table: Any, input_variable: int, rho: Any, target: Any, destination: Outputs, unresolved: UnresolvedStates
) -> None:
    """Evaluate the `unresolved` states again from their estimates, and keep those that remain unresolved."""
    densities = allocate_on_stack(0.0, _RETRY_SIZE)
    targets = allocate_on_stack(0.0, _RETRY_SIZE)
    indices = allocate_on_stack(np.int64(0), _RETRY_SIZE)
    scratch = make_scratch_outputs(
        destination.fields, allocate_on_stack(0.0, _RETRY_SCRATCH_SIZE), _RETRY_SIZE
    )
    retried = UnresolvedStates(
        allocate_on_stack(np.int64(0), 1),
        allocate_on_stack(np.int64(0), _RETRY_SIZE),
        allocate_on_stack(0.0, _RETRY_SIZE),
        np.bool_(True),
    )
    total_count = unresolved.count[0]
    kept_count = 0
    position = 0
    while position < total_count:
        count = retried.count[0] = 0
        while position < total_count and count < _RETRY_SIZE:
            i = unresolved.index[position]
            energy = unresolved.energy[position]
            position += 1
            if math.isnan(energy):
                unresolved.index[kept_count] = i
                unresolved.energy[kept_count] = energy
                kept_count += 1
            else:
                indices[count] = i
                densities[count] = rho[i]
                targets[count] = target[i]
                retried.energy[count] = energy
                count += 1
        _evaluate_general(table, count, input_variable, densities, targets, scratch, retried)
        for j in range(count):
            write_state(destination, indices[j], *read_state(scratch, j))
        for j in range(retried.count[0]):
            unresolved.index[kept_count] = indices[retried.index[j]]
            unresolved.energy[kept_count] = retried.energy[j]
            kept_count += 1
    unresolved.count[0] = kept_count


@jit_internal
def evaluate_any_fields(
    table: Any, n: int, input_variable: int, rho: Any, target: Any, destination: Outputs
) -> None:
    """Evaluate `n` states at `rho` where `input_variable` is `target`, with no floating-point exception."""
    mark_noinline()
    environment = allocate_environment()
    mask_exceptions(environment)
    unresolved = UnresolvedStates(
        allocate_on_stack(n, 1),
        allocate_on_stack(n, _CHUNK_SIZE),
        allocate_on_stack(0.0, _CHUNK_SIZE),
        np.bool_(False),
    )
    is_inverse = input_variable != layout.ENERGY_INPUT
    has_passes = not is_inverse or table[layout.ENERGY_GUESS + input_variable] != 0.0
    for start in range(0, n, _CHUNK_SIZE):
        count = min(n - start, _CHUNK_SIZE)
        chunk = outputs.advance_outputs(destination, start)
        densities = offset_pointer(rho, start)
        targets = offset_pointer(target, start)
        unresolved.count[0] = 0
        if has_passes:
            _evaluate_general(table, count, input_variable, densities, targets, chunk, unresolved)
            for _ in range(_RETRY_COUNT * is_inverse):
                _retry_states(table, input_variable, densities, targets, chunk, unresolved)
        for j in range(unresolved.count[0] if has_passes else count):
            i = unresolved.index[j] if has_passes else j
            outputs.write_solution(
                chunk, i, *solve_for_energy(table, densities[i], input_variable, targets[i], math.nan)
            )
    restore_environment(environment)
