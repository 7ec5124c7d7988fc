"""The equilibrium of many cells: Newton's method in SIMD vectors, and `search` where that fails.

Cells with the same materials form a bucket, in which each material's lookups are one batch.
"""

from typing import Any, NamedTuple

import numpy as np

from eosplug.jit.decorators import jit_inline, jit_internal
from eosplug.jit.float_environment import allocate_environment, mask_exceptions, restore_environment
from eosplug.jit.intrinsics import allocate_on_stack, mark_noinline, offset_pointer
from eosplug.jit.simd import SIMD_WIDTH, load_vector, store_vector
from eosplug.mixtures.confinement import MAX_MATERIALS
from eosplug.mixtures.inversion import get_condensed_volume
from eosplug.mixtures.newton import (
    FIXED_ENERGY,
    FIXED_TEMPERATURE,
    PRESSURE_ONLY,
    ROUND_OFF,
    Cell,
    Component,
    check_equilibrium,
    compute_sound_speed,
    linearize_cell,
    take_newton_step,
)
from eosplug.mixtures.problem import (
    Problem,
    get_record,
    is_present,
    list_materials,
    prepare_cell,
    read_constraints,
    read_initial_state,
    search_cell,
    write_invalid,
)
from eosplug.mixtures.response import (
    EXTRAPOLATED,
    HAS_SPINODAL,
    MAX_INTACT_VOLUME,
    MAX_TENSION_TEMPERATURE,
    Response,
    compute_response,
    differentiate_response,
    evaluate_states,
    evaluate_table_batch,
    is_table,
    make_lookup_outputs,
)
from eosplug.table.formula import INVALID, THIN
from eosplug.table.layout import ENERGY_INPUT, TEMPERATURE_INPUT
from eosplug.table.outputs import ENERGY, Outputs

_BLOCK_SIZE = 256  # cells that are sorted into buckets together
_MAX_SMALL_MATERIALS = 32  # a cell with more goes to a large bucket, which takes more of the stack
_SMALL_CAPACITY = 512  # material states in a bucket
_LARGE_CAPACITY = MAX_MATERIALS * SIMD_WIDTH
_MAX_SCALAR_CELLS = 2  # in a call, for scalar lookups to be faster than a batch
_MAX_WARM_ITERATIONS = 6  # before the guess is discarded
_MAX_COLD_ITERATIONS = 14
# With no guess, the first steps are in (v, T). Large steps in (v, e) would cross the cold curve.
_TEMPERATURE_ITERATIONS = 7

# Rows with an item for each material and cell. The first five move when a bucket is compacted.
_FRACTION, _RHO, _ENERGY, _INITIAL_RHO, _INITIAL_ENERGY, _RESPONSE = range(6)
_RESPONSE_FIELD_COUNT = 7
_STATE_ROW_COUNT = _RESPONSE + _RESPONSE_FIELD_COUNT
# Rows with an item for each cell. The first three move too.
_VOLUME, _TARGET, _NEXT_TEMPERATURE, _PRESSURE, _THERMAL, _SOUND_SPEED = range(6)
_CELL_SIZE = 6 * _BLOCK_SIZE


class Bucket(NamedTuple):
    """Unconverged cells that have the same materials. In a row, material k of cell j is at k stride + j."""

    materials: Any
    material_count: int
    capacity: Any  # the length of a row of states. As a literal, it would make two types of bucket.
    stride: int
    cells: Any  # their indices in the problem
    cell_rows: Any
    state_rows: Any
    status: Any  # one row of states


class Vectors(NamedTuple):
    """Arrays with an item for each material, for one SIMD group of cells."""

    components: Any
    next_volumes: Any
    next_energies: Any


@jit_inline
def _get_states(bucket: Bucket, row: int, k: int) -> Any:
    return offset_pointer(bucket.state_rows, row * bucket.capacity + k * bucket.stride)


@jit_inline
def _get_cell_row(bucket: Bucket, row: int) -> Any:
    return offset_pointer(bucket.cell_rows, row * _BLOCK_SIZE)


@jit_inline
def _load_cells(problem: Problem, bucket: Bucket, count: int, has_guess: bool) -> None:
    for j in range(count):
        volume, target = read_constraints(problem, bucket.cells[j], bucket.materials, bucket.material_count)
        _get_cell_row(bucket, _VOLUME)[j] = volume
        _get_cell_row(bucket, _TARGET)[j] = _get_cell_row(bucket, _NEXT_TEMPERATURE)[j] = target
    for k in range(bucket.material_count):
        for j in range(count):
            i = bucket.cells[j]
            fraction = problem.mass_fractions[bucket.materials[k] * problem.stride + i]
            rho, energy = read_initial_state(problem, bucket.materials[k], i, has_guess)
            if bucket.material_count == 1 and problem.mode != PRESSURE_ONLY:
                rho = problem.rho[i] * fraction
                energy = problem.target[i] / fraction if problem.mode == FIXED_ENERGY else energy
            _get_states(bucket, _FRACTION, k)[j] = fraction
            _get_states(bucket, _RHO, k)[j] = _get_states(bucket, _INITIAL_RHO, k)[j] = rho
            _get_states(bucket, _ENERGY, k)[j] = _get_states(bucket, _INITIAL_ENERGY, k)[j] = energy


@jit_inline
def _evaluate_material(problem: Problem, bucket: Bucket, k: int, count: int, uses_temperature: bool) -> None:
    """Fill the response rows of material `k`. With `uses_temperature`, a table also replaces the energies."""
    record = get_record(problem, bucket.materials[k])
    rho = _get_states(bucket, _RHO, k)
    energy = _get_states(bucket, _ENERGY, k)
    rows = _get_states(bucket, _RESPONSE, k)
    status = offset_pointer(bucket.status, k * bucket.stride)
    if is_table(record):
        outputs = make_lookup_outputs(energy, rows, bucket.capacity, status)
        if uses_temperature:  # only for e: beside a phase boundary, the state at (rho, e) can differ
            temperature = _get_cell_row(bucket, _NEXT_TEMPERATURE)
            energy_output = Outputs(ENERGY, *outputs[1:])
            evaluate_table_batch(record, count, TEMPERATURE_INPUT, rho, temperature, energy_output)
        if problem.stride > _MAX_SCALAR_CELLS:
            evaluate_table_batch(record, count, ENERGY_INPUT, rho, energy, outputs)
        else:
            evaluate_states(record, count, rho, energy, outputs)
        for j in range(0, count, SIMD_WIDTH):
            values = (
                load_vector(outputs.pressure, j),
                load_vector(outputs.temperature, j),
                load_vector(outputs.sound_speed, j),
                load_vector(outputs.cv, j),
                load_vector(outputs.gruneisen, j),
            )
            fields = compute_response(load_vector(rho, j), values, 0)[:_RESPONSE_FIELD_COUNT]
            for field in range(_RESPONSE_FIELD_COUNT):
                store_vector(rows, field * bucket.capacity + j, fields[field])
    combined_status = 0 if is_table(record) else EXTRAPOLATED
    for j in range(count):
        combined_status |= status[j]
    for j in range(count if combined_status & EXTRAPOLATED else 0):
        if not is_table(record) or status[j] & EXTRAPOLATED:
            response = differentiate_response(record, rho[j], energy[j])
            status[j] = response.status
            for field in range(_RESPONSE_FIELD_COUNT):
                rows[field * bucket.capacity + j] = response[:_RESPONSE_FIELD_COUNT][field]


@jit_inline
def _load_component(problem: Problem, bucket: Bucket, k: int, j: int) -> Component:
    """Load material `k` of the SIMD group that starts at cell `j`."""
    rows = _get_states(bucket, _RESPONSE, k)
    response = Response(
        load_vector(rows, j),
        load_vector(rows, bucket.capacity + j),
        load_vector(rows, 2 * bucket.capacity + j),
        load_vector(rows, 3 * bucket.capacity + j),
        load_vector(rows, 4 * bucket.capacity + j),
        load_vector(rows, 5 * bucket.capacity + j),
        load_vector(rows, 6 * bucket.capacity + j),
        0,
    )
    initial_rho = load_vector(_get_states(bucket, _INITIAL_RHO, k), j)
    return Component(
        load_vector(_get_states(bucket, _FRACTION, k), j),
        1.0 / load_vector(_get_states(bucket, _RHO, k), j),
        load_vector(_get_states(bucket, _ENERGY, k), j),
        1.0 / initial_rho if problem.mode == PRESSURE_ONLY else initial_rho,
        load_vector(_get_states(bucket, _INITIAL_ENERGY, k), j),
        get_condensed_volume(get_record(problem, bucket.materials[k])),
        response,
    )


@jit_inline
def _may_stay_intact(problem: Problem, bucket: Bucket, j: int, has_guess: bool) -> bool:
    """Whether a material of a converged cell has cavitated, though it might carry tension instead.

    If some material must cavitate, a guess decides which.
    """
    is_cavitated = False
    max_volume = 0.0
    for k in range(bucket.material_count):
        record = get_record(problem, bucket.materials[k])
        is_cavitated |= (_get_states(bucket, _RHO, k)[j] * record[MAX_INTACT_VOLUME] < 1.0) & (
            _get_states(bucket, _RESPONSE + 1, k)[j] < record[MAX_TENSION_TEMPERATURE]
        )
        max_volume += _get_states(bucket, _FRACTION, k)[j] * record[MAX_INTACT_VOLUME]
    is_ambiguous = max_volume > _get_cell_row(bucket, _VOLUME)[j] or (
        bucket.material_count > 1 and not has_guess
    )
    return is_cavitated and is_ambiguous and problem.mode != PRESSURE_ONLY


@jit_inline
def _write_cell(problem: Problem, bucket: Bucket, j: int, has_guess: bool) -> None:
    i = bucket.cells[j]
    status = 0
    is_past_spinodal = False  # far beyond one, an analytic model's formula can have a false root
    for k in range(bucket.material_count):
        material_status = bucket.status[k * bucket.stride + j]
        status |= material_status
        if material_status & THIN and bucket.material_count > 1:
            is_past_spinodal |= get_record(problem, bucket.materials[k])[HAS_SPINODAL] != 0.0
    if status & INVALID or is_past_spinodal or _may_stay_intact(problem, bucket, j, has_guess):
        search_cell(problem, i)
        return
    for k in range(bucket.material_count):
        index = bucket.materials[k] * problem.stride + i
        problem.material_rho[index] = _get_states(bucket, _RHO, k)[j]
        problem.material_energy[index] = _get_states(bucket, _ENERGY, k)[j]
    problem.pressure[i] = _get_cell_row(bucket, _PRESSURE)[j]
    problem.thermal[i] = _get_cell_row(bucket, _THERMAL)[j]
    problem.sound_speed[i] = _get_cell_row(bucket, _SOUND_SPEED)[j]
    problem.status[i] = status


@jit_inline
def _move_cell(bucket: Bucket, source: int, destination: int) -> None:
    bucket.cells[destination] = bucket.cells[source]
    for row in range(_PRESSURE):
        _get_cell_row(bucket, row)[destination] = _get_cell_row(bucket, row)[source]
    for k in range(bucket.material_count):
        for row in range(_RESPONSE):
            _get_states(bucket, row, k)[destination] = _get_states(bucket, row, k)[source]


@jit_inline
def _step_cells(problem: Problem, bucket: Bucket, vectors: Vectors, count: int, has_guess: bool) -> int:
    """Write the converged cells, advance the others and move them to the front. Returns their count."""
    components, volumes, energies = vectors
    remaining = 0
    for j in range(0, count, SIMD_WIDTH):
        lane_count = min(SIMD_WIDTH, count - j)
        all_lanes = (1 << lane_count) - 1
        for k in range(bucket.material_count):
            components[k] = _load_component(problem, bucket, k, j)
        volume = load_vector(_get_cell_row(bucket, _VOLUME), j)
        target = load_vector(_get_cell_row(bucket, _TARGET), j)
        cell = Cell(problem.mode, volume, target, bucket.material_count, components)
        equilibrium = check_equilibrium(cell, ROUND_OFF)
        system = linearize_cell(cell)
        is_converged = equilibrium.is_converged & all_lanes
        if is_converged:
            thermal = equilibrium.energy if problem.mode == FIXED_TEMPERATURE else equilibrium.temperature
            store_vector(_get_cell_row(bucket, _PRESSURE), j, equilibrium.pressure)
            store_vector(_get_cell_row(bucket, _THERMAL), j, thermal)
            store_vector(_get_cell_row(bucket, _SOUND_SPEED), j, compute_sound_speed(cell, system))
            for lane in range(lane_count):
                if is_converged >> lane & 1:
                    _write_cell(problem, bucket, j + lane, has_guess)
        if is_converged == all_lanes:
            continue
        temperature = take_newton_step(cell, system, volumes, energies)[1]
        store_vector(_get_cell_row(bucket, _NEXT_TEMPERATURE), j, temperature)
        for k in range(bucket.material_count):
            store_vector(_get_states(bucket, _RHO, k), j, 1.0 / volumes[k])
            store_vector(_get_states(bucket, _ENERGY, k), j, energies[k])
        if remaining == j and not is_converged:
            remaining += lane_count
            continue
        for lane in range(lane_count):
            if not is_converged >> lane & 1:
                _move_cell(bucket, j + lane, remaining)
                remaining += 1
    return remaining


@jit_internal
def _iterate_bucket(problem: Problem, bucket: Bucket, vectors: Vectors, count: int, has_guess: bool) -> int:
    """Apply Newton's method, and return the count of the cells at the front that it leaves unconverged."""
    mark_noinline()
    _load_cells(problem, bucket, count, has_guess)
    is_warm = has_guess and problem.mode != PRESSURE_ONLY
    for iteration in range(_MAX_WARM_ITERATIONS if is_warm else _MAX_COLD_ITERATIONS):
        uses_temperature = 0 < iteration <= _TEMPERATURE_ITERATIONS and not has_guess
        uses_temperature |= iteration == 0 and problem.mode == FIXED_TEMPERATURE
        for k in range(bucket.material_count):
            _evaluate_material(problem, bucket, k, count, uses_temperature)
        count = _step_cells(problem, bucket, vectors, count, has_guess)
        if count == 0:
            break
    return count


@jit_inline
def _fill_bucket(problem: Problem, bucket: Bucket, pending: Any, counts: Any, pending_count: int) -> int:
    """Move cells with the bucket's materials from `pending` to `bucket`, and return their count."""
    count = 0
    for j in range(pending_count):
        is_matched = count < bucket.stride and counts[j] == bucket.material_count
        for k in range(bucket.material_count if bucket.material_count < problem.material_count else 0):
            is_matched = is_matched and is_present(problem, bucket.materials[k], pending[j])
        if is_matched:
            bucket.cells[count] = pending[j]
            count += 1
        else:
            pending[j - count] = pending[j]
            counts[j - count] = counts[j]
    return count


def _make_bucket_solver(max_materials: int, capacity: int) -> Any:
    """Build the solver whose stack frame holds `capacity` states, of cells with up to `max_materials`."""
    state_size = _STATE_ROW_COUNT * capacity

    @jit_internal
    def solve_bucket(problem: Problem, pending: Any, counts: Any, pending_count: int, has_guess: bool) -> int:
        """Solve pending cells that have the materials of the first, and return the count of the others."""
        mark_noinline()
        materials = allocate_on_stack(np.int64(0), max_materials)
        material_count = list_materials(problem, pending[0], materials)
        bucket = Bucket(
            materials,
            material_count,
            np.int64(capacity),
            min(capacity // material_count // SIMD_WIDTH * SIMD_WIDTH, _BLOCK_SIZE),
            allocate_on_stack(np.int64(0), _BLOCK_SIZE),
            allocate_on_stack(0.0, _CELL_SIZE),
            allocate_on_stack(0.0, state_size),
            allocate_on_stack(np.uint8(0), capacity),
        )
        vector = load_vector(bucket.cell_rows, 0)
        vectors = Vectors(
            allocate_on_stack(_load_component(problem, bucket, 0, 0), max_materials),
            allocate_on_stack(vector, max_materials),
            allocate_on_stack(vector, max_materials),
        )
        cell_count = _fill_bucket(problem, bucket, pending, counts, pending_count)
        count = _iterate_bucket(problem, bucket, vectors, cell_count, has_guess)
        if count and has_guess and problem.mode != PRESSURE_ONLY:
            count = _iterate_bucket(problem, bucket, vectors, count, np.bool_(False))
        for j in range(count):
            search_cell(problem, bucket.cells[j])
        return pending_count - cell_count

    return solve_bucket


_solve_small_bucket = _make_bucket_solver(_MAX_SMALL_MATERIALS, _SMALL_CAPACITY)
_solve_large_bucket = _make_bucket_solver(MAX_MATERIALS, _LARGE_CAPACITY)


@jit_internal
def solve_range(problem: Problem, start: int, stop: int, has_guess: bool) -> None:
    """Solve the cells from `start` to before `stop`, with no floating-point exception."""
    mark_noinline()
    environment = allocate_environment()
    mask_exceptions(environment)
    pending = allocate_on_stack(np.int64(0), _BLOCK_SIZE)
    counts = allocate_on_stack(np.int64(0), _BLOCK_SIZE)
    for block_start in range(start, stop, _BLOCK_SIZE):
        pending_count = 0
        for i in range(block_start, min(block_start + _BLOCK_SIZE, stop)):
            pending[pending_count] = i
            counts[pending_count] = count = prepare_cell(problem, i, has_guess)
            if count == 0:
                write_invalid(problem, i, 0)
            else:
                pending_count += 1
        while pending_count:
            if counts[0] > _MAX_SMALL_MATERIALS:
                pending_count = _solve_large_bucket(problem, pending, counts, pending_count, has_guess)
            else:
                pending_count = _solve_small_bucket(problem, pending, counts, pending_count, has_guess)
    restore_environment(environment)
