"""The Mie fluid for any repulsive exponent from 7 to 34."""

import dataclasses
import functools
import math
from pathlib import Path
from typing import Any

from eosplug.core.atomic_write import PathLike
from eosplug.core.errors import EosError, make_unknown_name_error
from eosplug.core.units import GAS_CONSTANT
from eosplug.fluids.network import (
    CUTOFF_RADIUS,
    NetworkFluid,
    compute_shift_energy,
    compute_van_der_waals_constant,
)
from eosplug.models import Model, Multiphase, load_model, register_type
from eosplug.models.equilibrium.critical_point import solve_critical_point
from eosplug.models.equilibrium.model import VACUUM_DENSITY
from eosplug.models.equilibrium.phase_diagram import scan_single_dome
from eosplug.models.equilibrium.tangents import build_search_grid
from eosplug.models.equilibrium.tie_lines import DensityRegion

WEIGHTS_DIRECTORY = Path(__file__).parent
EXPONENT_RANGE = (7.0, 34.0)
POTENTIALS = {"cut": "mie-cut.npz", "shifted": "mie-shifted.npz", "full": "mie-shifted.npz"}
_ATOMIC_DENSITY = 1.66053906892  # g/cm^3 at one dalton per cubic angstrom
# The search for the phase diagram. The critical point starts from a linear function of alpha, within 3%.
_CRITICAL_DENSITY_GUESS = 0.335
_CRITICAL_TEMPERATURE_GUESS = (0.254, 1.173)
_GRID_POINT_COUNT = 500
_ISOTHERM_COUNT = 9
_NEAREST_ISOTHERM = 0.01  # in ln T, below the critical point


@register_type("mie-fluid")
class _MieFluid(Multiphase):
    """A fluid with the shipped weights. Its only transition is boiling, so it needs no full scan."""

    @functools.cached_property
    def density_regions(self) -> list[DensityRegion]:
        branch: Any = self._fluid_branch
        intercept, slope = _CRITICAL_TEMPERATURE_GUESS
        critical = solve_critical_point(
            branch,
            math.log(_CRITICAL_DENSITY_GUESS * branch.rho_unit),
            (intercept + slope * compute_van_der_waals_constant(branch.repulsive)) * branch.temperature_unit,
        )
        grid = build_search_grid(VACUUM_DENSITY, self.rho_range[1], _GRID_POINT_COUNT)
        limits = self._traced_temperatures
        intervals = scan_single_dome(branch, grid, critical, limits, _NEAREST_ISOTHERM, _ISOTHERM_COUNT)
        return [DensityRegion(grid, intervals)]


def mie(
    repulsive: float = 12.0,
    sigma: float | None = None,
    epsilon: float | None = None,
    molar_mass: float | None = None,
    *,
    potential: str = "cut",
    weights: PathLike | None = None,
) -> Multiphase:
    """Build the Mie fluid: in SESAME units given `sigma`, `epsilon` and `molar_mass`, else in reduced units.

    Args:
        repulsive: Repulsive exponent, from 7 to 34. The attractive exponent is 6.
        sigma: Length scale of the potential, in angstrom.
        epsilon: Well depth over Boltzmann's constant, in K.
        molar_mass: In g/mol.
        potential: "cut" at 5 sigma, as in the training data; "shifted" to zero there; or "full".
        weights: A model file fitted to several exponents, to replace the shipped weights.

    Raises:
        EosError: If an argument is out of range, only some of the three scales are given, or `weights` was
            not fitted to several exponents.
    """
    low, high = EXPONENT_RANGE
    if not low <= repulsive <= high:
        raise EosError(f"The repulsive exponent must be from {low:g} to {high:g}, not {repulsive}.")
    if potential not in POTENTIALS:
        raise make_unknown_name_error("potential", potential, POTENTIALS)
    scales = [scale for scale in (sigma, epsilon, molar_mass) if scale is not None]
    if len(scales) not in (0, 3) or not all(0 < scale < math.inf for scale in scales):
        raise EosError(
            "Real units need all of sigma (angstrom), epsilon / k (K) and molar_mass (g/mol), each positive."
        )
    if weights is None:
        return _build_shipped_model(float(repulsive), potential, *scales)
    return _build_mie_model(Multiphase, _load_family(weights), float(repulsive), potential, *scales)


def _load_family(weights: PathLike) -> Model:
    family = load_model(Path(weights))
    branch = getattr(family, "branches", {}).get("fluid")
    if not isinstance(branch, NetworkFluid) or branch.repulsive is None:
        raise EosError(f"{weights} was not fitted to data with a column of repulsive exponents.")
    return family


_load_shipped_family = functools.cache(_load_family)


@functools.lru_cache(maxsize=32)  # a cached model keeps its phase diagram
def _build_shipped_model(repulsive: float, potential: str, *scales: float) -> Multiphase:
    family = _load_shipped_family(WEIGHTS_DIRECTORY / POTENTIALS[potential])
    return _build_mie_model(_MieFluid, family, repulsive, potential, *scales)


def _build_mie_model(
    model_type: type[Multiphase], family: Any, repulsive: float, potential: str, *scales: float
) -> Multiphase:
    branch = family.branches["fluid"]
    tail = compute_shift_energy(repulsive) - 2 * math.pi * compute_van_der_waals_constant(
        repulsive, CUTOFF_RADIUS
    )
    branch = dataclasses.replace(branch, repulsive=repulsive, tail=tail if potential == "full" else 0.0)
    name = f"mie(repulsive={repulsive:g})" + f", {potential}" * (potential != "cut")
    if not scales:
        return model_type(
            name, {"fluid": branch}, family.rho_range, family.temperature_range, units="reduced"
        )
    sigma, epsilon, molar_mass = scales
    density = _ATOMIC_DENSITY * molar_mass / sigma**3
    branch = dataclasses.replace(
        branch, rho_unit=density, temperature_unit=epsilon, gas_constant=GAS_CONSTANT / molar_mass
    )
    rho_min, rho_max = family.rho_range
    temperature_min, temperature_max = family.temperature_range
    ranges = (rho_min * density, rho_max * density), (temperature_min * epsilon, temperature_max * epsilon)
    return model_type(name, {"fluid": branch}, *ranges, constants={"molar_mass": molar_mass})
