"""Converts a case's materials to the records that the kernels read."""

import functools
from typing import Any

import numpy as np

from eosplug.core.closure import Closure
from eosplug.core.phases import Matter, Phase
from eosplug.core.state import Array, State
from hydro.case import validation
from hydro.case.definition import Case
from hydro.case.materials import Strength
from hydro.case.porosity import Porosity
from hydro.case.strength import JohnsonCook
from hydro.scheme.layout import CAVITATION_FRACTION, CURVE_POINTS, MATERIAL_DTYPE, SOFTENING_STRAIN
from hydro.simulation.cavitation import set_cavitation_parameters

type _MeltingRange = tuple[Array, Array]  # the solidus and liquidus at each density of the curves

SPALL_STRAIN = 0.01  # the default spall strength, as a fraction of the bulk modulus
# Its lower bound in a solid with strength, because damage is the lost fraction of the spall strength.
_MIN_SPALL_STRAIN = 1e-30
_VOID_GROWTH_STRAIN = 0.12  # past the spall strength; voids have coalesced by then, whatever the rate
_MIN_CONDENSED_MODULUS_RATIO = 20  # bulk modulus over pressure, in a solid or a liquid at rest
# Relative to the lowest reference density: where the remap becomes first order, and where outflow stops.
_FIRST_ORDER_DENSITY_RATIO = 1e-3
_MIN_DENSITY_RATIO = 1e-9
_MIN_MELTING_RANGE = 1e-3  # of the solidus temperature
_MIN_LOG_ENERGY_FRACTION = -25.0  # lower bracket of the melting search, relative to the table's energy range
_BISECTION_COUNT = 20
_UNREACHABLE_TEMPERATURE = 1e100  # K
_LINDEMANN_RANGE = 0.02  # of Tm, over which strength fades
# The curves are tabulated uniformly over [0, 1], with one extra point so that 1 needs no special case.
_CURVE_COORDINATES = np.clip(np.arange(CURVE_POINTS + 1) / (CURVE_POINTS - 1), 1e-3, 1 - 1e-3)


def build_material_parameters(case: Case) -> Any:
    """Return one MATERIAL_DTYPE record per material. Its pointers are valid for the lifetime of `case`."""
    records = np.zeros(len(case.materials), MATERIAL_DTYPE)
    densities: list[float] = []
    find_melting_range = functools.cache(_find_melting_range)  # materials may share a closure
    for parameters, (name, material) in zip(records, case.materials.items(), strict=True):
        if material.is_vacuum:
            continue
        closure = case.closures[name]
        parameters["function"], parameters["context"] = closure.callback
        states = _get_reference_states(case, name)
        modulus, rho, pressure = _select_softest_state(states)
        densities += [rho, *(float(np.mean(state.rho)) for state in states)]
        parameters["reference_density"] = rho
        parameters["cavitation_density"] = parameters["vapour_density"] = closure.cavitation_density or 0.0
        parameters["bulk_modulus"] = modulus if modulus > _MIN_CONDENSED_MODULUS_RATIO * pressure else 0.0
        parameters["spall_strength"] = SPALL_STRAIN * modulus if material.spall is None else material.spall
        if material.burn:
            parameters["spall_strength"] = 0.0
        elif material.strength:
            parameters["spall_strength"] = max(parameters["spall_strength"], _MIN_SPALL_STRAIN * modulus)
        parameters["softening_range"] = max(SOFTENING_STRAIN * modulus, 1e-300)
        parameters["failure_tension"] = parameters["spall_strength"] + _VOID_GROWTH_STRAIN * modulus
        if closure.cavitation_density is None:
            set_cavitation_parameters(parameters, closure, states)
        melting_range = find_melting_range(closure, float(rho)) if material.strength else None
        if isinstance(material.strength, Strength):
            _set_strength_parameters(parameters, material.strength, melting_range)
        elif isinstance(material.strength, JohnsonCook):
            with validation.prefix_errors(f"[materials.{name}]"):
                _set_johnson_cook_parameters(parameters, material.strength, closure, melting_range)
        if isinstance(material.porosity, Porosity):
            parameters["max_pore_ratio"] = material.max_pore_ratio
            parameters["elastic_pressure"] = material.porosity.elastic_pressure
            parameters["crush_pressure"] = material.porosity.crush_pressure
        if material.strength:
            # Strength must end at some density, or the elastic wave speed would diverge.
            parameters["cavitation_density"] = parameters["cavitation_density"] or CAVITATION_FRACTION * rho
    records["first_order_density"] = _FIRST_ORDER_DENSITY_RATIO * np.nanmin(densities)
    records["min_density"] = _MIN_DENSITY_RATIO * np.nanmin(densities)
    return records


def _get_reference_states(case: Case, name: str) -> list[State]:
    """Return the ambient state of a metal, or the initial states of another material."""
    closure = case.closures[name]
    states: list[State] = []
    if closure.cavitation_density is not None and closure.units.name != "reduced":
        states.append(closure.ambient())
    else:
        mesh_center = 0.5 * np.add(case.mesh.lower, case.mesh.upper)[:, None]
        for region in case.regions:
            if region.material == name:
                state_variables = {
                    key: value(*mesh_center) if callable(value) else value
                    for key, value in case.get_region_state(region).items()
                }
                states.append(closure.state(**case.materials[name].convert_to_matrix(state_variables)[0]))
    return states


def _select_softest_state(states: list[State]) -> tuple[float, float, float]:
    """Return the bulk modulus, density and pressure of the most compressible of `states`."""
    candidates: list[Any] = [
        (np.mean(s.rho * s.sound_speed**2), np.mean(s.rho), np.mean(s.pressure)) for s in states
    ]
    return min(
        (candidate for candidate in candidates if np.isfinite(candidate).all()), default=(0.0, 1.0, 0.0)
    )


def _list_curve_densities(reference_density: float) -> Array:
    return reference_density * _CURVE_COORDINATES / (1 - _CURVE_COORDINATES)


def _set_strength_parameters(
    parameters: Any, strength: Strength, melting_range: _MeltingRange | None
) -> None:
    """Tabulate the Steinberg-Guinan curves against rho / (rho + rho_ref) and 1 - (1 + beta ε)^-0.5."""
    rho = _list_curve_densities(parameters["reference_density"])
    eta = rho / strength.reference_density if strength.reference_density else np.ones_like(rho)
    hardening = np.where(
        np.arange(_CURVE_COORDINATES.size) == 0, 1.0, (1 - _CURVE_COORDINATES) ** (-2 * strength.n)
    )
    stress = np.minimum(strength.yield_stress * hardening, strength.max_yield or np.inf)
    parameters["shear_modulus"] = strength.shear_modulus
    parameters["beta"] = strength.beta
    parameters["thermal_softening"] = strength.thermal_softening
    parameters["yield_strain"] = stress / (3 * strength.shear_modulus)
    parameters["pressure_hardening"] = strength.pressure_hardening / np.cbrt(eta)
    parameters["solidus"], parameters["liquidus"] = melting_range or _compute_lindemann_range(strength, eta)


def _set_johnson_cook_parameters(
    parameters: Any, strength: JohnsonCook, closure: Closure, melting_range: _MeltingRange | None
) -> None:
    """Set a constant G and Y = a, which fade as `closure` melts, and the factors that multiply them."""
    _set_strength_parameters(parameters, Strength(strength.shear_modulus, strength.a), melting_range)
    parameters["strain_hardening"] = strength.b / strength.a
    parameters["hardening_exponent"] = strength.n
    parameters["softening_exponent"] = strength.m
    parameters["room_temperature"] = strength.room_temperature
    parameters["melt_temperature"] = strength.melt_temperature
    parameters["rate_coefficient"] = strength.c
    parameters["reference_strain_rate"] = strength.get_reference_strain_rate(closure.units)


def _compute_lindemann_range(strength: Strength, eta: Array) -> _MeltingRange:
    if strength.melt_temperature is None:
        return np.full_like(eta, _UNREACHABLE_TEMPERATURE), np.full_like(eta, 2 * _UNREACHABLE_TEMPERATURE)
    exponent = 2 * (strength.gamma0 - strength.a - 1 / 3)
    melt_temperature = strength.melt_temperature * np.exp(2 * strength.a * (1 - 1 / eta)) * eta**exponent
    return (1 - _LINDEMANN_RANGE) * melt_temperature, melt_temperature


def _find_melting_range(closure: Closure, reference_density: float) -> _MeltingRange | None:
    """Return the melting range, or None unless `closure` has solid and liquid phases."""
    phases = [Phase(name) for name in closure.phases]
    is_molten = np.array([not phase.has_solid for phase in phases])
    has_melt = is_molten | np.array([phase.has_melt for phase in phases])
    if has_melt.all() or not any(Matter.LIQUID in phase.states_of_matter for phase in phases):
        return None
    rho = np.clip(_list_curve_densities(reference_density), *closure.rho_range)
    energy_min, energy_max = (closure.state(rho=rho, temperature=t).energy for t in closure.temperature_range)

    def find_onset_temperature(is_target_phase: Any) -> Array:
        """Bisect in the logarithm of the thermal energy."""
        low = np.full(rho.shape, _MIN_LOG_ENERGY_FRACTION)
        high = np.zeros(rho.shape)
        for _ in range(_BISECTION_COUNT):
            middle = 0.5 * (low + high)
            state = closure.state(rho=rho, energy=energy_min + (energy_max - energy_min) * np.exp(middle))
            is_above_onset = is_target_phase[state.phase]
            low = np.where(is_above_onset, low, middle)
            high = np.where(is_above_onset, middle, high)
        return np.asarray(state.temperature)

    solidus = find_onset_temperature(has_melt)
    return solidus, np.maximum(find_onset_temperature(is_molten), (1 + _MIN_MELTING_RANGE) * solidus)
