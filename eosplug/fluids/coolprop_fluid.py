"""CoolProp's pure fluids as models. CoolProp supplies the coefficients, and torch evaluates them."""

import difflib
import functools
import importlib
import json
import logging
import re
from types import ModuleType
from typing import Any

import numpy as np

from eosplug.core.errors import EosError
from eosplug.fluids.coolprop_terms import convert_equation, match_reference_state
from eosplug.fluids.multiparameter import MultiparameterBranch
from eosplug.fluids.reference_fluid import ReferenceFluid
from eosplug.models.derivatives import compute_properties
from eosplug.models.equilibrium.model import EDGE_MARGIN
from eosplug.models.model import to_float64_tensor, validate_positive_range

_DEFAULT_RHO_MIN = 1e-7  # g/cm^3
_TABLE_TOLERANCE = 1.4e-5  # in P and T. The error in c is about six times this.
_MIXTURE_PATTERN = re.compile(r".*(&|\[|\.mix$)", re.IGNORECASE)
_REFERENCE_TEMPERATURE_RATIO = 1.5  # to the critical temperature, where energy and entropy are matched
_TEMPERATURE_ROUND_OFF = 1e-4  # relative, so that a rounded triple point is a valid t_min
# The search for the highest density in range.
_DENSITY_RATIOS = (1.5, 12.0)  # to the critical density
_DENSITY_COUNT = 420
_TEMPERATURE_COUNT = 24
_STABLE_NODE_MARGIN = 4  # nodes of that search between the range and the first unstable state
_MIN_HEAT_CAPACITY = 0.5  # cv / R below which a state counts as unstable. No gas has less than 1.5.


def coolprop(
    name: str,
    rho_min: float = _DEFAULT_RHO_MIN,
    rho_max: float | None = None,
    t_min: float | None = None,
    t_max: float | None = None,
) -> ReferenceFluid:
    """Build one of CoolProp's pure fluids, in SESAME units and with CoolProp's zeros of energy and entropy.

    Args:
        name: CoolProp's name, alias or CAS number of the fluid, in any letter case.
        rho_min: The lowest density in range, in g/cm^3.
        rho_max: The highest density in range, in g/cm^3. The default is that at `t_min` and the equation's
            highest pressure, or less if the equation is unstable there.
        t_min: The lowest temperature in range, in K: at least CoolProp's, which is the default.
        t_max: The highest temperature in range, in K. The default is CoolProp's.

    Raises:
        EosError: If CoolProp is not installed, `name` is unknown or a mixture, or a range is invalid.
    """
    library = _import_coolprop()
    fluid = _resolve_name(name)
    equation = json.loads(library.get_fluid_param_string(fluid, "JSON"))[0]["EOS"][0]
    if equation["pseudo_pure"]:
        raise EosError(
            f"CoolProp's {fluid} is a mixture, whose bubble and dew points no pure fluid's dome can match. "
            "coolprop(NAME) needs a pure fluid." + ' Use the built-in "air".' * (fluid == "Air")
        )
    state = library.AbstractState("HEOS", fluid)
    rho_critical, t_critical = 1e-3 * state.rhomass_critical(), state.T_critical()
    t_reference = _REFERENCE_TEMPERATURE_RATIO * t_critical
    state.update(library.DmassT_INPUTS, 1e3 * rho_critical, t_reference)
    branch = match_reference_state(
        convert_equation(equation, fluid),
        rho_critical,
        t_reference,
        1e-6 * state.umass(),
        1e-6 * state.smass(),
    )
    temperature_range = validate_positive_range(
        "temperature", (state.Tmin() if t_min is None else t_min, state.Tmax() if t_max is None else t_max)
    )
    if temperature_range[0] < state.Tmin() * (1 - _TEMPERATURE_ROUND_OFF):
        raise EosError(f"t_min = {t_min:g} K is below {state.Tmin():g} K, where CoolProp's {fluid} starts.")
    if rho_max is None:
        rho_max = _find_max_density(branch, state, temperature_range)
    return ReferenceFluid(
        f"coolprop({fluid})",
        branch,
        (rho_min, rho_max),
        temperature_range,
        (rho_critical, t_critical),
        constants={"molar_mass": 1e3 * state.molar_mass()},
        is_singular=len(branch.nonanalytic) > 0,
        table_tolerance=_TABLE_TOLERANCE,
    )


def _import_coolprop() -> ModuleType:
    try:
        return importlib.import_module("CoolProp.CoolProp")
    except ImportError as error:
        raise EosError(
            f"coolprop(NAME) needs CoolProp ({error}). Install it: pip install 'eosplug[coolprop]'"
        ) from error


@functools.cache
def _list_fluids_by_alias() -> dict[str, str]:
    """CoolProp's name of each fluid, by its lower-case names, aliases and CAS number."""
    library = _import_coolprop()
    fluids = library.get_global_param_string("FluidsList").split(",")
    aliases = {
        alias.lower(): fluid
        for fluid in fluids
        for alias in (*library.get_aliases(fluid), library.get_fluid_param_string(fluid, "CAS"))
    }
    return aliases | {fluid.lower(): fluid for fluid in fluids}


def _resolve_name(name: str) -> str:
    if not isinstance(name, str) or not name.strip():
        raise EosError(f"coolprop needs the name of a fluid, as in coolprop(Nitrogen), not {name!r}.")
    fluids = _list_fluids_by_alias()
    key = name.strip().lower().removeprefix("heos::")
    if key in fluids:
        return fluids[key]
    if _MIXTURE_PATTERN.match(key):
        raise EosError(f"{name!r} is a mixture, and coolprop(NAME) needs one pure fluid.")
    matches = difflib.get_close_matches(key, fluids, n=1)
    hint = f" Did you mean {fluids[matches[0]]!r}?" if matches else ""
    names = sorted(set(fluids.values()), key=str.lower)
    raise EosError(f"Unknown CoolProp fluid {name!r}.{hint} Choose from: {', '.join(names)}.")


def _compute_liquid_density(state: Any, temperature: float) -> float:
    """The saturated liquid's density at the nearest temperature that CoolProp covers, or else zero."""
    if temperature >= state.T_critical():
        return 0.0
    state.update(_import_coolprop().QT_INPUTS, 0.0, max(temperature, state.Tmin()))
    return 1e-3 * state.rhomass()


def _find_max_density(
    branch: MultiparameterBranch, state: Any, temperature_range: tuple[float, float]
) -> float:
    """The density at the highest pressure on the coldest isotherm, or the last at which all are stable."""
    low, high = temperature_range
    temperatures = np.append(low, np.geomspace(low / EDGE_MARGIN, high * EDGE_MARGIN, _TEMPERATURE_COUNT))
    densities = 1e-3 * state.rhomass_critical() * np.geomspace(*_DENSITY_RATIOS, _DENSITY_COUNT)
    liquid_densities = np.array([_compute_liquid_density(state, t) for t in temperatures])
    is_mixed = densities < liquid_densities[:, None]
    rho, temperature = map(to_float64_tensor, np.meshgrid(densities, temperatures))
    states = compute_properties(branch, rho, temperature)
    is_stable = ((states.cv > _MIN_HEAT_CAPACITY * branch.gas_constant) & (states.dp_drho > 0)).numpy()
    is_below = (states.pressure[0] < 1e-9 * state.pmax()).numpy()
    stable_count = np.append((is_stable | is_mixed).all(axis=0), False).argmin()
    index = min(np.append(is_below | is_mixed[0], False).argmin(), stable_count - 1 - _STABLE_NODE_MARGIN)
    rho_max = float(densities[max(index, 0)])
    if rho_max < liquid_densities[0]:
        logging.getLogger("eosplug").warning(
            "The range of coolprop(%s) ends at rho = %.4g g/cm^3, below the %.4g of its liquid at %g K: the "
            "equation is unstable at a higher density. Reduce t_max to include more liquid.",
            *(state.name(), rho_max, liquid_densities[0], low),
        )
    return rho_max
