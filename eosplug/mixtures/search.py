"""The equilibrium of one cell by nested brackets, which needs no first guess.

A concave entropy makes each material's volume decrease with P, and the mixture's energy increase with T. So
an outer search for T contains one for P, which contains one for each volume. Where phases coexist, those sums
jump. The states at the two ends of the bracket are then interpolated, which is the lever rule.
"""

import math
from typing import Any

import numpy as np

from eosplug.jit.decorators import jit_inline, jit_internal
from eosplug.jit.intrinsics import allocate_on_stack, mark_noinline
from eosplug.mixtures.bracket import EMPTY_BRACKET, Bracket, advance_bracket, is_closed
from eosplug.mixtures.confinement import (
    MAX_MATERIALS,
    Workspace,
    get_bound_temperature,
    is_underfilled,
    make_rigid,
    set_bounds,
    switch_sides,
)
from eosplug.mixtures.inversion import replace_state, solve_volume
from eosplug.mixtures.newton import (
    FIXED_ENERGY,
    FIXED_TEMPERATURE,
    PRESSURE_ONLY,
    Cell,
    Equilibrium,
    compute_pressure_step,
)
from eosplug.mixtures.refinement import (
    MAX_REFINEMENTS,
    SCRATCH_SIZE,
    check_bounded,
    get_rows,
    interpolate_ends,
    linearize_scalar_cell,
    replace_convergence,
    store_end,
)
from eosplug.mixtures.response import (
    MAX_INTACT_VOLUME,
    evaluate_response,
    make_record_pointer,
)
from eosplug.table.formula import INVALID, NONEQUILIBRIUM, THIN

_MAX_ITERATIONS = 150
_MAX_FINAL_REFINEMENTS = 20  # the same once the bracket has collapsed, with strains of any size
_MIN_BRACKET_WIDTH = 1e-13  # relative
_MAX_LOG_TEMPERATURE_STEP = 1.0
_MAX_PRESSURE_STEP = 30.0  # relative to the modulus, or for a gas to P
_MAX_LOG_TEMPERATURE = 60.0
_UNDERFILLED_TOLERANCE = 1e-2  # in ln(T), which then only selects the weakest material
_RESTART = 256  # an internal status: a material has changed sides


@jit_inline
def _mark_unconverged(equilibrium: Equilibrium, status: int) -> Equilibrium:
    pressure, temperature, energy, _, is_converged = equilibrium
    status = equilibrium.status | (0 if is_converged else status)
    return Equilibrium(pressure, temperature, energy, status, is_converged)


@jit_inline
def _probe_bound_temperatures(
    cell: Cell, workspace: Workspace, bracket: Bracket, pair: int, x: float
) -> float:
    """Return the next ln(T), which is `x` unless an intact material boils within `bracket`.

    The energy jumps where its bound ends, so the search tries each side of that temperature. If the root lies
    in the jump, the material cavitates and the result is NaN.
    """
    high_volumes = get_rows(workspace, pair + 1)[0]
    for k in range(cell.material_count):
        limit = make_record_pointer(workspace.records[k])[MAX_INTACT_VOLUME]
        if workspace.is_cavitated[k] or high_volumes[k] <= limit:
            continue
        jump = math.log(get_bound_temperature(workspace, k))
        if bracket.low < jump < bracket.high:
            if bracket.low < jump - _MIN_BRACKET_WIDTH:
                return jump - _MIN_BRACKET_WIDTH
            if jump + _MIN_BRACKET_WIDTH < bracket.high:
                return jump + _MIN_BRACKET_WIDTH
            workspace.is_cavitated[k] = True
            return math.nan
    return x


def _make_search(evaluate_residual: Any, is_pressure_search: bool) -> Any:
    """Build the search for P, or for ln(T), on `evaluate_residual(cell, workspace, x, pressure)`.

    That moves the materials to x, and returns their equilibrium, the residual, and Newton's step.
    """
    pair = 1 if is_pressure_search else 3

    @jit_internal
    def search_root(cell: Cell, workspace: Workspace, x: float, pressure: float) -> Equilibrium:
        mark_noinline()
        bracket = EMPTY_BRACKET
        low_residual = high_residual = 0.0
        for _ in range(_MAX_ITERATIONS):
            equilibrium, residual, step, max_step = evaluate_residual(cell, workspace, x, pressure)
            if equilibrium.is_converged or equilibrium.status & (INVALID | _RESTART):
                return equilibrium
            pressure = equilibrium.pressure
            store_end(cell, workspace, pair + (residual > 0.0))
            low_residual, high_residual = (
                (low_residual, residual) if residual > 0.0 else (residual, high_residual)
            )
            bracket, next_x = advance_bracket(bracket, x, residual, step, max_step, is_pressure_search)
            scale = abs(x) if is_pressure_search else 1.0
            is_collapsed = bracket.high - bracket.low <= _MIN_BRACKET_WIDTH * scale
            if not is_closed(bracket):
                store_end(cell, workspace, pair + (residual <= 0.0))
            step_count = _MAX_FINAL_REFINEMENTS if is_collapsed else MAX_REFINEMENTS
            weight = low_residual / (low_residual - high_residual) if is_closed(bracket) else 0.0
            equilibrium = interpolate_ends(cell, workspace, pair, weight, pressure, step_count)
            if equilibrium.is_converged:
                return equilibrium
            equilibrium = interpolate_ends(cell, workspace, pair, weight, pressure, 0)
            x = next_x
            if not is_pressure_search and is_closed(bracket):
                x = _probe_bound_temperatures(cell, workspace, bracket, pair, next_x)
                if math.isnan(x):
                    return _mark_unconverged(equilibrium, _RESTART)
            if is_collapsed:
                return _mark_unconverged(equilibrium, NONEQUILIBRIUM)
            if not is_pressure_search and abs(x) > _MAX_LOG_TEMPERATURE:
                break
        return _mark_unconverged(equilibrium, NONEQUILIBRIUM if is_closed(bracket) else INVALID)

    return search_root


@jit_internal
def _propose_pressure(cell: Cell, pressure: float) -> float:
    """Return Newton's estimate of the pressure, within plausible limits, or `pressure` if there is none."""
    mark_noinline()
    system = linearize_scalar_cell(cell)
    pivot = cell.components[int(system.pivot.index)]
    step = system.temperature_step
    estimate = system.pivot.pressure + system.pivot.dp_dt * step + compute_pressure_step(cell, system, step)
    modulus = pivot.response.isentropic_modulus
    is_rigid = pivot.response.dp_dt == 0.0 and pivot.response.modulus == modulus  # and so are all others
    if is_rigid or not math.isfinite(estimate):
        return pressure
    pressure = system.pivot.pressure
    if estimate <= 0.0 and modulus < _MAX_PRESSURE_STEP * pressure and pivot.volume > pivot.condensed_volume:
        return pressure / _MAX_PRESSURE_STEP  # a gas carries no tension
    return min(max(estimate, pressure - modulus), pressure + _MAX_PRESSURE_STEP * (modulus + abs(pressure)))


@jit_inline
def _evaluate_volume_residual(
    cell: Cell, workspace: Workspace, pressure: float, _: float
) -> tuple[Equilibrium, float, float, float]:
    residual = cell.volume
    compliance = 0.0
    held_count = 0
    for k in range(cell.material_count):
        component, is_held = solve_volume(
            make_record_pointer(workspace.records[k]),
            cell.components[k],
            pressure,
            cell.mode != PRESSURE_ONLY,
            cell.target,
            workspace.min_volume[k],
            workspace.max_volume[k],
        )
        residual -= component.mass_fraction * component.volume
        cell.components[k] = component
        compliance += component.mass_fraction * component.volume / component.response.isentropic_modulus
        if is_held:
            make_rigid(cell, k, pressure)
            held_count += 1
    equilibrium = check_bounded(cell)
    if is_underfilled(cell, workspace):
        equilibrium = replace_convergence(equilibrium, True)
    elif (
        held_count == cell.material_count and residual > 0.0 and equilibrium.status & THIN and pressure < 0.0
    ):
        equilibrium = _mark_unconverged(equilibrium, INVALID)  # every material is at its spinodal
    for k in range(cell.material_count if cell.mode == PRESSURE_ONLY and residual < 0.0 else 0):
        if workspace.is_cavitated[k] and cell.components[k].volume == workspace.min_volume[k]:
            workspace.is_cavitated[k] = False  # the pressure is higher still, so its voids close
            equilibrium = _mark_unconverged(equilibrium, _RESTART)
    max_step = _MAX_PRESSURE_STEP * ((cell.volume - residual) / compliance + abs(pressure))
    return equilibrium, residual, _propose_pressure(cell, pressure) - pressure, max_step


_search_pressure = _make_search(_evaluate_volume_residual, True)


@jit_inline
def _evaluate_energy_residual(
    cell: Cell, workspace: Workspace, log_temperature: float, pressure: float
) -> tuple[Equilibrium, float, float, float]:
    temperature = math.exp(log_temperature)
    set_bounds(cell, workspace, temperature)
    isothermal_cell = Cell(FIXED_TEMPERATURE, cell.volume, temperature, *cell[3:])
    pressure = _propose_pressure(isothermal_cell, pressure)
    isothermal = _search_pressure(isothermal_cell, workspace, pressure, pressure)
    residual = isothermal.energy - cell.target
    step = -residual / (linearize_scalar_cell(cell).cv * temperature)
    equilibrium = check_bounded(cell)
    if is_underfilled(cell, workspace):
        equilibrium = replace_convergence(equilibrium, abs(step) < _UNDERFILLED_TOLERANCE)
    if isothermal.status & INVALID:
        equilibrium = _mark_unconverged(equilibrium, INVALID)
    return equilibrium, residual, math.log1p(max(step, -1.0)), _MAX_LOG_TEMPERATURE_STEP


_search_temperature = _make_search(_evaluate_energy_residual, False)


@jit_internal
def search_equilibrium(cell: Cell, records: Any) -> Equilibrium:
    """Solve `cell`, whose components hold evaluated states. `records` has the address of each one's record.

    The status has NONEQUILIBRIUM if a jump or a spinodal holds a material away from the common state, and
    INVALID if the materials cannot fill the cell or hold its energy.
    """
    mark_noinline()
    workspace = Workspace(
        records,
        allocate_on_stack(np.uint8(0), MAX_MATERIALS),
        allocate_on_stack(0.0, MAX_MATERIALS),
        allocate_on_stack(0.0, MAX_MATERIALS),
        allocate_on_stack(0.0, SCRATCH_SIZE),
    )
    for k in range(cell.material_count):
        limit = make_record_pointer(records[k])[MAX_INTACT_VOLUME]
        workspace.is_cavitated[k] = cell.components[k].volume > limit
    equilibrium = check_bounded(cell)
    initial_temperature = equilibrium.temperature
    is_retried = False
    for _ in range(2 * cell.material_count + 4):
        pressure = equilibrium.pressure
        if cell.mode == FIXED_ENERGY:
            # A solution at a bound can be far too cold, since tension stores energy.
            temperature = max(equilibrium.temperature, initial_temperature)
            equilibrium = _search_temperature(cell, workspace, math.log(temperature), pressure)
        else:
            set_bounds(cell, workspace, cell.target if cell.mode == FIXED_TEMPERATURE else 0.0)
            equilibrium = _search_pressure(cell, workspace, pressure, pressure)
        if equilibrium.status & INVALID:
            break
        if equilibrium.status & _RESTART or switch_sides(cell, workspace, equilibrium.pressure):
            continue
        # Where two regions of a table overlap, a bracket's ends can lie on different solutions.
        if equilibrium.is_converged or is_retried:
            break
        is_retried = True
    # The bounds no longer hide any material's own pressure.
    is_failed = equilibrium.status & INVALID
    for k in range(cell.material_count):
        component = cell.components[k]
        response = evaluate_response(
            make_record_pointer(records[k]), 1.0 / component.volume, component.energy
        )
        cell.components[k] = replace_state(component, component.volume, component.energy, response)
    return _mark_unconverged(check_bounded(cell), INVALID if is_failed else NONEQUILIBRIUM)
