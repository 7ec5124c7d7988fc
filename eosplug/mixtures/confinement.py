"""The bounds on each material's volume during a search.

A cavitation density breaks concavity. So each material is confined to one side of it, and changes sides only
if the solution presses against that bound. All start intact.

With no common T, the work of a trial P can heat a material or cool it, so that the trials of one search put
it on both sides. There, a material that presses against its bound with P > 0 is no longer confined.
"""

import math
from typing import Any, NamedTuple

from eosplug.jit.decorators import jit_inline
from eosplug.mixtures.inversion import VOLUME_MARGIN, replace_state
from eosplug.mixtures.newton import (
    PRESSURE_ONLY,
    Cell,
)
from eosplug.mixtures.response import (
    MAX_INTACT_VOLUME,
    MAX_TENSION_TEMPERATURE,
    REFERENCE_RHO,
    Response,
    evaluate_response,
    make_record_pointer,
)

MAX_MATERIALS = 256  # with a positive mass fraction in one cell
_MAX_COMPRESSION = 1e6  # from the densest of the mixture, and the material's initial and reference states
_RIGID_MODULUS_RATIO = 1e30
_TENSION_TEMPERATURE_MARGIN = 1.001
_UNCONFINED = 2  # a third value of `Workspace.is_cavitated`, only in the mode PRESSURE_ONLY


class Workspace(NamedTuple):
    """Arrays with an item for each material of a cell."""

    records: Any  # their addresses
    is_cavitated: Any
    min_volume: Any
    max_volume: Any
    scratch: Any  # pairs of rows (volumes, energies): the next iterate, and two bracket ends for each search


@jit_inline
def is_held_at_bound(cell: Cell, workspace: Workspace, k: int, pressure: float) -> bool:
    component = cell.components[k]
    if component.response.pressure > pressure:
        return component.volume == workspace.max_volume[k]
    return component.volume == workspace.min_volume[k]


@jit_inline
def is_underfilled(cell: Cell, workspace: Workspace) -> bool:
    """Whether all materials are at their maximum volume, and one must cavitate to fill the cell."""
    volume = 0.0
    for k in range(cell.material_count):
        if cell.components[k].volume < workspace.max_volume[k]:
            return False
        volume += cell.components[k].mass_fraction * cell.components[k].volume
    return volume < cell.volume


@jit_inline
def make_rigid(cell: Cell, k: int, pressure: float) -> None:
    """Make a material that is held at a bound incompressible, at the common `pressure`."""
    component = cell.components[k]
    _, temperature, _, _, cv, de_dv, modulus, status = component.response
    modulus *= _RIGID_MODULUS_RATIO
    response = Response(pressure, temperature, modulus, 0.0, cv, de_dv, modulus, status)
    cell.components[k] = replace_state(component, component.volume, component.energy, response)


@jit_inline
def get_bound_temperature(workspace: Workspace, k: int) -> float:
    """Return the temperature above which material `k` may cross its cavitation density."""
    return _TENSION_TEMPERATURE_MARGIN * make_record_pointer(workspace.records[k])[MAX_TENSION_TEMPERATURE]


@jit_inline
def set_bounds(cell: Cell, workspace: Workspace, temperature: float) -> None:
    """Confine each material to its side. One that is too hot to carry tension needs no such bound."""
    for k in range(cell.material_count):
        record = make_record_pointer(workspace.records[k])
        min_volume = min(1.0 / record[REFERENCE_RHO], cell.components[k].initial_volume, cell.volume)
        min_volume /= _MAX_COMPRESSION
        max_volume = 2.0 * cell.volume / cell.components[k].mass_fraction
        if temperature <= get_bound_temperature(workspace, k) and workspace.is_cavitated[k] != _UNCONFINED:
            if workspace.is_cavitated[k]:
                min_volume = record[MAX_INTACT_VOLUME] * (1.0 + VOLUME_MARGIN)
            else:
                max_volume = min(max_volume, record[MAX_INTACT_VOLUME] * (1.0 - VOLUME_MARGIN))
        workspace.min_volume[k] = min_volume
        workspace.max_volume[k] = max_volume


@jit_inline
def switch_sides(cell: Cell, workspace: Workspace, common_pressure: float) -> bool:
    """Move materials that are held at their cavitation density across it, and return whether to solve again.

    Of those in tension, only the weakest cavitates, since that relieves the others.
    """
    is_switched = False
    weakest = -1
    max_pressure = -math.inf
    for k in range(cell.material_count):
        record = make_record_pointer(workspace.records[k])
        component = cell.components[k]
        if abs(component.volume / record[MAX_INTACT_VOLUME] - 1.0) > 2.0 * VOLUME_MARGIN:
            continue
        pressure, temperature = evaluate_response(record, 1.0 / component.volume, component.energy)[:2]
        is_too_hot = temperature > get_bound_temperature(workspace, k) and cell.mode != PRESSURE_ONLY
        is_released = (pressure > common_pressure) == (workspace.is_cavitated[k] != 0)
        if is_too_hot or (is_released and not is_underfilled(cell, workspace)):
            is_switched = True  # it stays on its side, but the solution must be computed again
        elif workspace.is_cavitated[k]:
            workspace.is_cavitated[k] = False
            is_switched = True
        elif pressure > 0.0:
            workspace.is_cavitated[k] = _UNCONFINED if cell.mode == PRESSURE_ONLY else 1
            is_switched = True
        elif pressure > max_pressure:
            weakest = k
            max_pressure = pressure
    if weakest >= 0 and not is_switched:
        workspace.is_cavitated[weakest] = True
    return is_switched or weakest >= 0
