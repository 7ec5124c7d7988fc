"""How EOSPAC, FLASH, SWIFT and singularity-eos compute states from the arrays of an export."""

from collections.abc import Mapping

import numpy as np

from eosplug.core.state import Array, State
from eosplug.core.units import CGS, SI
from eosplug.formats import sp5
from eosplug.formats.sampled import SampledTable
from exporters.tables.accuracy import HostLookup, HostOutput
from exporters.tables.interpolation import (
    Interpolator,
    interpolate_bilinear,
    interpolate_linearly,
    interpolate_swift,
    invert_second_axis,
    locate_cells,
)

_SWIFT_TENSION_FACTOR = 1e-3  # SWIFT replaces P <= 0 by this fraction of the smallest positive P
_LOG_FLOAT32_MAX = np.log(np.finfo(np.float32).max)  # where SWIFT's extrapolation of T overflows


def make_temperature_lookup(
    rho: Array,
    temperature: Array,
    pressure: Array,
    energy: Array,
    interpolate: Interpolator,
    extrapolates: bool = False,
) -> HostLookup:
    """For a host that inverts e(rho, T) and takes P at that temperature. Tables are indexed [rho, T].

    Past the energies of an isochore, T is extrapolated if `extrapolates`, and is otherwise at its bound.
    """

    def look_up(states: State) -> list[HostOutput]:
        inverted = invert_second_axis(interpolate, rho, temperature, energy, states.rho, states.energy)
        if extrapolates:
            cell, _ = locate_cells(temperature, inverted)
            bounds = temperature[cell], temperature[cell + 1]
            low, high = (interpolate(rho, temperature, energy, states.rho, bound) for bound in bounds)
            fraction = np.divide(states.energy - low, high - low, out=np.zeros_like(low), where=high > low)
            inverted = interpolate_linearly(*bounds, fraction)
        direct = interpolate(rho, temperature, pressure, states.rho, states.temperature)
        return [
            HostOutput("P(rho, T)", "pressure", direct),
            HostOutput(
                "P(rho, e)", "pressure", interpolate(rho, temperature, pressure, states.rho, inverted)
            ),
            HostOutput("T(rho, e)", "temperature", inverted),
        ]

    return look_up


def make_swift_lookup(table: SampledTable, energy_shift: float) -> HostLookup:
    """`energy_shift`, in MJ/kg, is the energy in `table` minus the material's."""

    def compute_log(values: Array, field: str) -> Array:
        """SWIFT holds logarithms in single precision."""
        return np.log(values * SI.get_factor(field)).astype(np.float32).astype(np.float64)

    state = table.state
    minimum = _SWIFT_TENSION_FACTOR * state.pressure.min(initial=1.0, where=state.pressure > 0)
    axes = compute_log(table.rho, "rho"), compute_log(state.energy, "energy")
    outputs = (
        ("P(rho, e)", "pressure", np.maximum(state.pressure, minimum)),
        ("T(rho, e)", "temperature", state.temperature),
        ("c(rho, e)", "sound_speed", state.sound_speed),
    )

    def look_up(states: State) -> list[HostOutput]:
        energy = np.maximum(states.energy + energy_shift, state.energy.min())
        inputs = (compute_log(states.rho, "rho"), compute_log(energy, "energy"))
        results = []
        for label, field, values in outputs:
            unguarded, guarded = interpolate_swift(*axes, compute_log(values, field), *inputs)
            log_result = np.minimum(unguarded if field == "temperature" else guarded, _LOG_FLOAT32_MAX)
            result = np.exp(log_result) / SI.get_factor(field)
            results.append(HostOutput(label, field, result))
        return results

    return look_up


def make_spiner_lookup(axes: Mapping[str, sp5.Axis], table: State, variable: str) -> HostLookup:
    """For the class of singularity-eos that uses `table`, which is indexed [rho, `variable`]."""
    rho_axis = axes["rho"]
    axis = axes[variable]
    nodes = rho_axis.coordinates, axis.coordinates

    def look_up(states: State) -> list[HostOutput]:
        x = rho_axis.to_coordinate(states.rho)
        if variable == "energy":
            y = axis.to_coordinate(np.maximum(states.energy * CGS.energy, axis.nodes[0]))
            temperature = interpolate_bilinear(*nodes, table.temperature, x, y)
        else:
            y = invert_second_axis(interpolate_bilinear, *nodes, table.energy, x, states.energy)
            temperature = sp5.from_log(y, axis.log_type)
        modulus = interpolate_bilinear(*nodes, sp5.compute_host_modulus(table), x, y)
        return [
            HostOutput("P(rho, e)", "pressure", interpolate_bilinear(*nodes, table.pressure, x, y)),
            HostOutput("T(rho, e)", "temperature", temperature),
            HostOutput("c(rho, e)", "sound_speed", np.sqrt(np.maximum(modulus, 0.0) / states.rho)),
        ]

    return look_up
