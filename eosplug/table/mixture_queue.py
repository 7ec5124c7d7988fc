"""The queue of states that one spline evaluation leaves unresolved, and the SIMD solver for its mixtures."""

import math
from typing import Any, NamedTuple

import numpy as np

from eosplug.jit.decorators import jit_inline
from eosplug.jit.intrinsics import allocate_on_stack, cast_pointer, count_trailing_zeros
from eosplug.jit.simd import (
    SIMD_WIDTH,
    compare_less_equal,
    load_vector,
    maximum,
    store_vector,
    to_index,
    unpack_vector,
)
from eosplug.table import layout, outputs
from eosplug.table.coexistence import (
    bisect_segments,
    compute_residual_cubic,
    evaluate_mixture,
    gather_planes,
    get_first_step,
    get_probe_index,
    get_search_keys,
)
from eosplug.table.inversion import get_input_scale
from eosplug.table.outputs import Outputs, make_scratch_outputs, read_state, store_group, write_state
from eosplug.table.polynomials import Cubic, compute_chord_root, refine_roots
from eosplug.table.regions import (
    get_cell_status,
    get_pure_phase,
    get_segment_range,
    get_type_field,
    has_cell_status,
    has_regions,
    may_pressure_decrease,
)
from eosplug.table.spline import evaluate_cold_curve, locate_cell
from eosplug.table.spline_passes import BLOCK_SIZE, Block

FLUSH_SIZE = 64  # queued states, enough for their binary searches to pipeline
_GROUP_COUNT = (FLUSH_SIZE + BLOCK_SIZE) // SIMD_WIDTH + 1
_CAPACITY = _GROUP_COUNT * SIMD_WIDTH
_SCRATCH_SIZE = (outputs.REAL_FIELD_COUNT + 1) * SIMD_WIDTH
_ALL_LANES = 2**SIMD_WIDTH - 1
_UNLOCATED = -1


class Queue(NamedTuple):
    """A structure of arrays, with one item for each queued state."""

    index: Any
    u: Any
    row: Any
    cell_type: Any  # or _UNLOCATED
    is_solved: Any  # whether the result already written is that of the type's first layer
    energy: Any  # the best estimate so far, in the table's unit


@jit_inline
def allocate_queue() -> Queue:
    index = np.int64(0)
    return Queue(
        allocate_on_stack(index, _CAPACITY),
        allocate_on_stack(0.0, _CAPACITY),
        allocate_on_stack(0.0, _CAPACITY),
        allocate_on_stack(index, _CAPACITY),
        allocate_on_stack(index, _CAPACITY),
        allocate_on_stack(0.0, _CAPACITY),
    )


@jit_inline
def enqueue_states(
    queue: Queue, size: int, block: Block, group_count: int, start: int, is_pending: int, is_solved: int
) -> int:
    """Append the states of `block` in the bit mask `is_pending`. Returns the queue's new size."""
    is_located = block.is_located[0]
    rows = allocate_on_stack(0.0, BLOCK_SIZE)
    energies = allocate_on_stack(0.0, BLOCK_SIZE)
    for g in range(group_count):
        store_vector(rows, SIMD_WIDTH * g, block.volume[g].cell)
        store_vector(energies, SIMD_WIDTH * g, block.cold[g].value + block.w[g])
    volumes = cast_pointer(block.u, 0, np.float64)
    while is_pending:
        lane = count_trailing_zeros(is_pending)
        queue.index[size] = start + lane
        queue.u[size] = volumes[lane]
        queue.row[size] = rows[lane]
        queue.cell_type[size] = block.cell_types[lane] if is_located >> lane & 1 else _UNLOCATED
        queue.is_solved[size] = is_solved >> lane & 1
        queue.energy[size] = energies[lane] if is_located >> lane & 1 else math.nan
        is_pending &= is_pending - 1
        size += 1
    return size


@jit_inline
def _search_segments(
    table: Any, queue: Queue, size: int, input_variable: int, targets: Any, curves: Any, segments: Any
) -> None:
    """Fill `segments`, and replace `curves` by the number of segments searched.

    All searches take the steps of the longest, which changes none of their results.
    """
    keys = get_search_keys(table, input_variable)
    last_segments = allocate_on_stack(0.0, _CAPACITY)
    max_count = 0.0 * load_vector(curves, 0)
    for j in range(0, size, SIMD_WIDTH):
        first, count = get_segment_range(table, load_vector(queue.row, j), load_vector(curves, j))
        store_vector(segments, j, first)
        store_vector(curves, j, count)
        store_vector(last_segments, j, first + maximum(count - 1.0, 0.0))
        max_count = maximum(max_count, count)
    step = get_first_step(max(unpack_vector(max_count)))
    indices = allocate_on_stack(to_index(max_count), _GROUP_COUNT)
    group_count = (size + SIMD_WIDTH - 1) // SIMD_WIDTH
    while step >= 1.0:
        for g in range(group_count):
            indices[g] = get_probe_index(
                load_vector(segments, SIMD_WIDTH * g), load_vector(last_segments, SIMD_WIDTH * g), step
            )
        for g in range(group_count):
            j = SIMD_WIDTH * g
            inputs = (
                load_vector(targets, j),
                load_vector(queue.u, j),
                load_vector(segments, j),
                load_vector(last_segments, j),
            )
            store_vector(segments, j, bisect_segments(keys, indices[g], *inputs, step))
        step *= 0.5


@jit_inline
def _get_mixture_status(table: Any, queue: Queue, j: int, input_variable: int, energy: float) -> int:
    """Return the cell status of the mixture of item `j`. An inverse lookup has located only its guess."""
    if input_variable == layout.ENERGY_INPUT:
        return get_type_field(table, queue.cell_type[j], layout.TYPE_STATUS)
    volume = locate_cell(table, layout.U_PATCHES, queue.u[j])
    return get_cell_status(table, volume, energy - evaluate_cold_curve(table, volume).value)


@jit_inline
def _write_cell_status(table: Any, cell_type: int, destination: Outputs, index: int) -> None:
    if destination.fields & outputs.STATUS:
        destination.status[index] = get_type_field(table, cell_type, layout.TYPE_STATUS)


@jit_inline
def _resolve_single_phase_cells(table: Any, queue: Queue, size: int, destination: Outputs) -> int:
    """Remove the solved states that were queued only for their cell's status. Returns the new size."""
    remaining_count = 0
    for j in range(size):
        cell_type = queue.cell_type[j]
        if (
            queue.is_solved[j]
            and get_type_field(table, cell_type, layout.TYPE_IS_SIMPLE)
            and get_type_field(table, cell_type, layout.TYPE_CURVE) == int(table[layout.CURVE_COUNT])
        ):
            _write_cell_status(table, cell_type, destination, queue.index[j])
            continue
        queue.index[remaining_count] = queue.index[j]
        queue.u[remaining_count] = queue.u[j]
        queue.row[remaining_count] = queue.row[j]
        queue.cell_type[remaining_count] = cell_type
        queue.is_solved[remaining_count] = queue.is_solved[j]
        queue.energy[remaining_count] = queue.energy[j]
        remaining_count += 1
    return remaining_count


@jit_inline
def resolve_mixtures(
    table: Any, queue: Queue, size: int, input_variable: int, target: Any, destination: Outputs
) -> int:
    """Write the queued states that are mixtures. Keeps the unresolved states, and returns their count."""
    targets = allocate_on_stack(0.0, _CAPACITY)
    segments = allocate_on_stack(0.0, _CAPACITY)
    phases = allocate_on_stack(0.0, _CAPACITY)
    if not has_regions(table):
        return size
    if has_cell_status(table):
        size = _resolve_single_phase_cells(table, queue, size, destination)
    curves = allocate_on_stack(0.0, _CAPACITY)
    scale = get_input_scale(table, input_variable)
    curve_count = int(table[layout.CURVE_COUNT])
    for j in range(size):
        targets[j] = target[queue.index[j]] * scale
        cell_type = queue.cell_type[j]
        curve = (
            curve_count if cell_type == _UNLOCATED else get_type_field(table, cell_type, layout.TYPE_CURVE)
        )
        if (
            input_variable == layout.PRESSURE_INPUT
            and curve < curve_count
            and may_pressure_decrease(table, curve)
        ):
            curve = curve_count
            queue.energy[j] = math.nan  # only the scalar search finds the lowest root
        curves[j] = curve
    for j in range(size, size + SIMD_WIDTH):
        targets[j] = 1.0
        queue.u[j] = 1.0
        queue.row[j] = 0.0
        curves[j] = table[layout.CURVE_COUNT]
        queue.index[j] = -1
    _search_segments(table, queue, size, input_variable, targets, curves, segments)

    x = load_vector(targets, 0)
    group_count = (size + SIMD_WIDTH - 1) // SIMD_WIDTH
    planes = allocate_on_stack(((x, x, x, x), (x, x, x, x), (x, x, x, x), (x, x, x, x)), _GROUP_COUNT)
    cubics = allocate_on_stack(Cubic(x, x, x, x), _GROUP_COUNT)
    roots = allocate_on_stack(x, _GROUP_COUNT)
    steps = allocate_on_stack(x, _GROUP_COUNT)
    for g in range(group_count):
        j = SIMD_WIDTH * g
        planes[g] = gather_planes(table, load_vector(segments, j))
        cubics[g] = compute_residual_cubic(
            input_variable, load_vector(targets, j), load_vector(queue.u, j), planes[g]
        )
        roots[g] = compute_chord_root(cubics[g])
    refine_roots(cubics, roots, steps, group_count)

    scratch = make_scratch_outputs(destination.fields, allocate_on_stack(0.0, _SCRATCH_SIZE), SIMD_WIDTH)
    remaining_count = 0
    energies = allocate_on_stack(0.0, _CAPACITY)
    for g in range(group_count):
        j = SIMD_WIDTH * g
        inputs = load_vector(targets, j), load_vector(queue.u, j), load_vector(segments, j)
        mixture = evaluate_mixture(table, input_variable, *inputs, planes[g], roots[g], steps[g])
        is_solved = mixture.is_on_segment & compare_less_equal(1.0, load_vector(curves, j))
        is_mixed = is_solved & compare_less_equal(mixture.end_product, 0.0)
        store_vector(phases, j, mixture.phase)
        store_vector(energies, j, mixture.energy)
        # A full group of consecutive mixtures is stored directly, without the scratch buffer.
        is_contiguous = (
            is_mixed == _ALL_LANES and queue.index[j + SIMD_WIDTH - 1] == queue.index[j] + SIMD_WIDTH - 1
        )
        group_outputs, offset = (destination, queue.index[j]) if is_contiguous else (scratch, 0)
        group_outputs = Outputs(destination.fields, *group_outputs[1:])
        is_valid = is_mixed & store_group(table, group_outputs, offset, mixture.energy, mixture.state)
        if destination.fields & outputs.PHASE:
            for k in range(SIMD_WIDTH):
                group_outputs.phase[offset + k] = int(phases[j + k])
        if destination.fields & outputs.STATUS and has_cell_status(table):
            for k in range(SIMD_WIDTH):
                if is_valid >> k & 1:
                    status = _get_mixture_status(table, queue, j + k, input_variable, energies[j + k])
                    group_outputs.status[offset + k] = status
        if is_contiguous and is_valid == _ALL_LANES:
            continue
        for k in range(min(SIMD_WIDTH, size - j)):
            if is_valid >> k & 1:
                if not is_contiguous:
                    write_state(destination, queue.index[j + k], *read_state(scratch, k))
                continue
            energy = queue.energy[j + k]
            if (is_solved & ~is_mixed) >> k & 1:
                cell_type = queue.cell_type[j + k]
                pure_phase = get_pure_phase(table, cell_type, queue.u[j + k])
                if pure_phase != layout.MAPPED_PHASE and phases[j + k] != pure_phase:
                    energy = energies[j + k]  # the state is in the phase at the tie line's other end
                elif queue.is_solved[j + k] and get_type_field(table, cell_type, layout.TYPE_IS_SIMPLE):
                    _write_cell_status(table, cell_type, destination, queue.index[j + k])
                    continue
            queue.index[remaining_count] = queue.index[j + k]
            queue.energy[remaining_count] = energy
            remaining_count += 1
    return remaining_count
