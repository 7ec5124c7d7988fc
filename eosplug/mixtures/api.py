"""Mixed cells, for callers in Python."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eosplug.core.atomic_write import PathLike
from eosplug.core.closure import Closure
from eosplug.core.errors import EosError
from eosplug.core.material import Material
from eosplug.core.state import Array, Values, flatten_inputs
from eosplug.jit.decorators import run_in_threads
from eosplug.mixtures.confinement import MAX_MATERIALS
from eosplug.mixtures.kernels import compile_cells_function, fill_equilibria
from eosplug.mixtures.newton import FIXED_ENERGY, FIXED_TEMPERATURE, PRESSURE_ONLY
from eosplug.mixtures.problem import FRACTION_TOLERANCE, NEGATIVE_FRACTION_TOLERANCE
from eosplug.mixtures.records import get_record
from eosplug.sources.loading import load

_MIN_CELLS_PER_THREAD = 2000


@dataclass(frozen=True)
class Mixture:
    """Cells whose materials are in equilibrium, in the materials' units (SESAME units below).

    Attributes:
        pressure: Pressure (GPa).
        temperature: Temperature (K). In pressure-only equilibrium, it is the mean by mass.
        energy: The mixture's specific internal energy (MJ/kg).
        sound_speed: The isentropic sound speed of the mixture, which stays in that equilibrium (km/s).
        status: The `Status` bits of all present materials, with `NONEQUILIBRIUM` or `INVALID` if the cell
            has no equilibrium.
        material_rho: The density of each material, indexed [material, cell].
        material_energy: The specific energy of each material, indexed [material, cell].
    """

    pressure: Values
    temperature: Values
    energy: Values
    sound_speed: Values
    status: Values
    material_rho: Array
    material_energy: Array


def solve_pte(
    materials: Sequence[PathLike | Material],
    mass_fractions: ArrayLike,
    rho: ArrayLike,
    energy: ArrayLike | None = None,
    *,
    temperature: ArrayLike | None = None,
    guess: "Mixture | tuple[ArrayLike, ArrayLike] | None" = None,
) -> Mixture:
    """Find the pressure-temperature equilibrium of mixed cells.

    Args:
        materials: Closures in one system of units, or anything that `load` accepts.
        mass_fractions: Indexed [material, cell]. Those of a cell sum to 1, and any may be zero.
        rho: The mixture's density (g/cm^3 by default). It broadcasts with the cells of `mass_fractions`.
        energy: The mixture's specific internal energy (MJ/kg by default).
        temperature: The temperature in K, in place of `energy`.
        guess: An earlier result, or a pair (`material_rho`, `material_energy`). A NaN in it means no guess.

    Returns:
        The common state, and each material's. An absent material keeps its guess, or its ambient state.

    Raises:
        EosError: If the shapes or units differ, the mass fractions are negative or do not sum to 1, or not
            exactly one of `energy` and `temperature` is specified.
    """
    if isinstance(guess, Mixture):
        guess = guess.material_rho, guess.material_energy
    if temperature is not None and energy is None:
        return _solve_cells(
            FIXED_TEMPERATURE, materials, mass_fractions, guess, rho=rho, temperature=temperature
        )
    if temperature is not None or energy is None:
        raise EosError("solve_pte needs exactly one of energy and temperature.")
    return _solve_cells(FIXED_ENERGY, materials, mass_fractions, guess, rho=rho, energy=energy)


def solve_pressure_equilibrium(
    materials: Sequence[PathLike | Material],
    mass_fractions: ArrayLike,
    material_rho: ArrayLike,
    material_energy: ArrayLike,
) -> Mixture:
    """Relax the materials of mixed cells to one pressure, with no exchange of heat.

    Each material does the work of the final pressure, so a cell keeps its volume and its energy.

    Args:
        materials: Closures in one system of units, or anything that `load` accepts.
        mass_fractions: Indexed [material, cell]. Those of a cell sum to 1, and any may be zero.
        material_rho: Each material's density before the relaxation (g/cm^3 by default), indexed likewise.
        material_energy: Each material's specific energy before it (MJ/kg by default), indexed likewise.

    Returns:
        The common pressure, and each material's state. An absent material keeps its state.

    Raises:
        EosError: If the shapes or units differ, or the mass fractions are negative or do not sum to 1.
    """
    return _solve_cells(PRESSURE_ONLY, materials, mass_fractions, (material_rho, material_energy))


def _load_materials(materials: Sequence[PathLike | Material]) -> list[Closure]:
    if not isinstance(materials, list | tuple) or not materials:
        raise EosError(f"materials must be a list of at least one material, not {materials!r}.")
    closures = [item if isinstance(item, Closure) else load(item) for item in materials]
    for closure in closures:
        if closure.units != closures[0].units:
            raise EosError(
                f"{closures[0].name} is in {closures[0].units.name} units and {closure.name} is in "
                f"{closure.units.name} units. Load all materials with the same units."
            )
    return closures


def _convert_rows(name: str, values: ArrayLike, material_count: int) -> Array:
    """Return `values` as an array [material, *cells]."""
    try:
        rows = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise EosError(f"{name} must be an array of numbers, indexed [material, cell]: {error}") from error
    if rows.shape[:1] != (material_count,):
        raise EosError(
            f"{name} has the shape {rows.shape}, but is indexed [material, cell] and there are "
            f"{material_count} materials."
        )
    return rows


def _broadcast_rows(rows: Array, shape: tuple[int, ...]) -> Array:
    padded = rows.reshape(len(rows), *[1] * (len(shape) + 1 - rows.ndim), *rows.shape[1:])
    return np.broadcast_to(padded, (len(rows), *shape)).reshape(len(rows), -1)


def _validate_fractions(fractions: Array, cells: NDArray[np.intp]) -> None:
    """Raise EosError if the mass fractions caused the failure of any of `cells`. NaN is no error."""
    fractions = fractions[:, cells]
    problems = {
        "has a negative mass fraction": (fractions < -NEGATIVE_FRACTION_TOLERANCE).any(axis=0),
        "has mass fractions whose sum is not 1": np.abs(fractions.sum(axis=0) - 1) > FRACTION_TOLERANCE,
        f"has over {MAX_MATERIALS} materials": (fractions > 0).sum(axis=0) > MAX_MATERIALS,
    }
    for problem, is_affected in problems.items():
        for j in np.flatnonzero(is_affected)[:1]:
            values = np.array2string(fractions[:, j], threshold=10)
            raise EosError(f"Cell {cells[j]} {problem}: mass_fractions is {values}.")


def _solve_cells(
    mode: int,
    materials: Sequence[PathLike | Material],
    mass_fractions: ArrayLike,
    states: tuple[ArrayLike, ArrayLike] | None,
    **inputs: ArrayLike,
) -> Mixture:
    closures = _load_materials(materials)
    rows = {"mass_fractions": mass_fractions}
    if states is not None:
        if not isinstance(states, tuple | list) or len(states) != 2:
            raise EosError("guess must be a Mixture, or a pair (material_rho, material_energy).")
        rows |= {"material_rho": states[0], "material_energy": states[1]}
    arrays = {name: _convert_rows(name, values, len(closures)) for name, values in rows.items()}
    shape, columns = flatten_inputs(**inputs, **{name: array[0] for name, array in arrays.items()})
    fractions, *initial_states = (_broadcast_rows(array, shape) for array in arrays.values())
    fractions = np.ascontiguousarray(fractions)
    material_states = np.array(initial_states) if initial_states else np.empty((2, *fractions.shape))
    # These views are read-only, so the kernel compiles once for writable and read-only inputs.
    fractions, rho, target = (np.broadcast_to(array, array.shape) for array in (fractions, *columns[:2]))
    outputs = np.empty((3, rho.size))
    status = np.empty(rho.size, np.uint8)
    records = np.array([get_record(closure).ctypes.data for closure in closures], np.int64)
    arguments = mode, states is not None, records, fractions, rho, target, material_states, outputs, status
    run_in_threads(
        fill_equilibria, rho.size, _MIN_CELLS_PER_THREAD, compile_cells_function().address, *arguments
    )
    pressure, thermal, sound_speed = outputs
    if mode == PRESSURE_ONLY:
        target = np.where(fractions > 0, fractions * material_states[1], 0.0).sum(axis=0)
    specified = target.copy()
    if (invalid_cells := np.flatnonzero(np.isnan(pressure))).size:
        _validate_fractions(fractions, invalid_cells)
        specified[invalid_cells] = np.nan
    temperature, energy = (specified, thermal) if mode == FIXED_TEMPERATURE else (thermal, specified)
    fields: list[Values] = [
        values.reshape(shape)[()] for values in (pressure, temperature, energy, sound_speed, status)
    ]
    return Mixture(*fields, *material_states.reshape(2, len(closures), *shape))
