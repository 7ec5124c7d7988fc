"""Migration of tables of format 1, whose header is shorter, and those whose description has revision 1.

In revision 1, the phase map and the reference density stayed in the units of the tabulated model, which the
file does not name. And a conversion of units took that model's units to be SESAME's.
"""

import dataclasses
from typing import Any

from eosplug.core import catalog
from eosplug.core.state import Array
from eosplug.core.units import CGS, SESAME, SI, Units, convert, get_unit_system
from eosplug.table import layout
from eosplug.table.phase_map import PhaseMap

# The mean cv of matter lies between 1e-5 and 0.2 MJ/kg/K, so its ranges in the three systems are far apart.
MIN_SI_CV = 10.0
MIN_CGS_CV = 3e5
HEADER_GROWTH = layout.HEADER_SIZE - layout.FORMAT_1_HEADER_SIZE


def extend_header(data: Any) -> None:
    """Convert a format-1 table that starts at `data[HEADER_GROWTH]` to one that starts at `data[0]`."""
    for i in range(layout.FORMAT_1_HEADER_SIZE):
        data[i] = data[i + HEADER_GROWTH]
    for i in range(layout.FORMAT_1_HEADER_SIZE, layout.HEADER_SIZE):
        data[i] = 0.0
    for i in (layout.U_PATCHES, layout.W_PATCHES, layout.COLD_CURVE, layout.ENTROPY):
        data[i] += HEADER_GROWTH


def migrate_units(
    data: Array, description: dict[str, Any], phases: PhaseMap
) -> tuple[dict[str, Any], PhaseMap]:
    """Correct the header of `data` in place, and return the corrected description and phase map."""
    units = get_unit_system(description["units"])
    if units not in (SI, CGS):
        return description, phases
    model_units = units if data[layout.ENERGY_UNIT] == 1 else _identify_model_units(data, description)
    layout.set_energy_unit(data, convert(1.0, "energy", model_units, units))
    constants = dict(description["constants"])
    if "reference_density" in constants:
        constants["reference_density"] = convert(constants["reference_density"], "rho", model_units, units)
    phases = dataclasses.replace(phases, rho=convert(phases.rho, "rho", model_units, SESAME))
    return description | {"constants": constants}, phases


def _identify_model_units(data: Array, description: dict[str, Any]) -> Units:
    """Infer the units of a converted table's spline. They are SESAME's unless the model is a user's."""
    is_analytic = any(f"{form}(" in description["name"] for form in catalog.ANALYTIC)
    mean_cv = data[layout.W_HIGH] / data[layout.T_HIGH]
    if is_analytic or "import" in description["info"] or mean_cv < MIN_SI_CV:
        return SESAME
    return SI if mean_cv < MIN_CGS_CV else CGS
