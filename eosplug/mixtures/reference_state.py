"""The entries of a material's record that follow from its properties."""

import math
from typing import Any

import numpy as np

from eosplug.core.units import AMBIENT_PRESSURE, AMBIENT_TEMPERATURE
from eosplug.jit.decorators import jit_inline
from eosplug.mixtures.bracket import EMPTY_BRACKET, advance_bracket
from eosplug.mixtures.inversion import VOLUME_MARGIN, make_component, solve_volume
from eosplug.mixtures.response import (
    CV_SCALE,
    HAS_SPINODAL,
    MAX_INTACT_VOLUME,
    MAX_TENSION_TEMPERATURE,
    REFERENCE_ENERGY,
    REFERENCE_RHO,
    evaluate_response,
)
from eosplug.table.formula import INVALID

_MIN_CV = 1e-4  # MJ/kg/K: about that of the heaviest elements
_MIN_CONDENSED_MODULUS = 0.05  # GPa
_SEARCH_FACTOR = 1e6  # in density
_MAX_ITERATIONS = 100
_ENERGY_TOLERANCE = 1e-9  # relative to cv T


@jit_inline
def _find_tension_temperature(record: Any, temperature: float) -> float:
    """Return the temperature at which P is zero at the cavitation density."""
    bracket = EMPTY_BRACKET
    energy = record[REFERENCE_ENERGY]
    scale = record[CV_SCALE] * temperature
    for _ in range(_MAX_ITERATIONS):
        response = evaluate_response(record, (1.0 + VOLUME_MARGIN) / record[MAX_INTACT_VOLUME], energy)
        step = -response.pressure * response.cv / response.dp_dt
        if not abs(step) > _ENERGY_TOLERANCE * scale:
            break
        bracket, energy = advance_bracket(bracket, energy, response.pressure, step, scale, False)
    return response.temperature


@jit_inline
def complete_record(
    record: Any,
    rho_min: float,
    rho_max: float,
    temperature_min: float,
    temperature_max: float,
    reference_density: float,
    cavitation_density: float,
    density_unit: float,
    pressure_unit: float,
) -> None:
    """Fill all but the addresses of `record`. An unknown density is NaN. The units are 1 g/cm^3 and 1 GPa."""
    record[MAX_INTACT_VOLUME] = 1.0 / cavitation_density if cavitation_density > 0.0 else math.inf
    record[CV_SCALE] = _MIN_CV * pressure_unit / density_unit
    record[REFERENCE_RHO] = reference_density if reference_density > 0.0 else math.sqrt(rho_min * rho_max)
    record[REFERENCE_ENERGY] = record[MAX_TENSION_TEMPERATURE] = 0.0
    temperature = min(max(AMBIENT_TEMPERATURE, temperature_min), temperature_max)
    max_intact_volume = record[MAX_INTACT_VOLUME] * (1.0 - VOLUME_MARGIN)
    volume = min(1.0 / record[REFERENCE_RHO], max_intact_volume)
    component = solve_volume(
        record,
        make_component(record, 1.0, volume, record[CV_SCALE] * temperature),
        AMBIENT_PRESSURE * pressure_unit,
        np.bool_(True),  # not a literal, for which Numba would compile the function again
        temperature,
        volume / _SEARCH_FACTOR,
        min(volume * _SEARCH_FACTOR, max_intact_volume),
    )[0]
    if not component.response.status & INVALID:
        record[REFERENCE_RHO] = 1.0 / component.volume
        record[REFERENCE_ENERGY] = component.energy
    is_condensed = component.response.modulus > _MIN_CONDENSED_MODULUS * pressure_unit
    record[HAS_SPINODAL] = is_condensed and not cavitation_density > 0.0
    if cavitation_density > 0.0:
        record[MAX_TENSION_TEMPERATURE] = _find_tension_temperature(record, temperature)
