"""The ambient state and the principal Hugoniot, computed from the nodes of a grid."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import exprel

from eosplug.core.state import Array
from eosplug.core.units import AMBIENT_PRESSURE, AMBIENT_TEMPERATURE
from eosplug.tabulation.grid_import.cleaning import CleanGrid
from eosplug.tabulation.grid_import.edges import mark_edges
from eosplug.tabulation.grid_import.quadrature import PowerLaws, fit_power_laws
from eosplug.tabulation.grid_import.segmentation import Indices

_MIN_MODULUS_RATIO = 10.0  # of the bulk modulus to P, above which the ambient state is condensed
MAX_PARTICLE_SPEED = 15.0  # km/s
_MAX_HUGONIOT_COUNT = 60  # of isotherms on which the Hugoniot is located
_MIN_TEMPERATURE_RATIO = 1.1  # to the ambient temperature. The isotherms do not resolve a weaker shock.
_AMBIENT_PASS_COUNT = 3  # of the search for 1 bar
_AMBIENT_SAMPLE_COUNT = 2000  # densities in each pass
_HUGONIOT_SAMPLE_COUNT = 1000  # densities on the edge that the Hugoniot crosses


class Ambient(NamedTuple):
    rho: float
    energy: float
    sound_speed: float
    gruneisen: float


def _extrapolate_isotherm(
    power_laws: PowerLaws, start: int, stop: int, log_rho: Array
) -> tuple[Array, Array]:
    """Evaluate one isotherm and its derivative at `log_rho`, using only the nodes `start` to `stop`."""
    nodes = power_laws.log_x[:, 0]
    edge = np.clip(np.searchsorted(nodes, log_rho) - 1, start, stop - 2)
    offset = log_rho - nodes[edge]
    exponent = power_laws.exponents[edge, 0]
    derivative = power_laws.compute_end_derivatives()[0][edge, 0]
    value = power_laws.values[edge, 0] + derivative * offset * exprel(exponent * offset)
    return value, derivative * np.exp(exponent * offset)


def _find_ambient_on_branch(
    clean: CleanGrid, columns: slice, starts: Indices, stops: Indices
) -> Ambient | None:
    """The state at 1 bar on the branch that has the nodes `starts` to `stops` on each of `columns`."""
    grid = clean.grid
    if (stops - starts).min() < 2:
        return None
    low, high = np.log(grid.rho[[max(starts.min() - 1, 0), min(stops.max(), grid.rho.size - 1)]])
    is_excluded = mark_edges(clean.is_mixture)[0][:, columns]
    power_laws = [
        [
            fit_power_laws(grid.rho, values[:, columns][:, [k]], is_excluded[:, [k]])
            for k in range(starts.size)
        ]
        for values in (grid.pressure, grid.energy)
    ]
    for _ in range(_AMBIENT_PASS_COUNT):  # each pass narrows the interval to one step of its samples
        log_rho = np.linspace(low, high, _AMBIENT_SAMPLE_COUNT)
        samples = np.array(
            [
                [_extrapolate_isotherm(*inputs, log_rho) for inputs in zip(field, starts, stops, strict=True)]
                for field in power_laws
            ]
        )
        interpolant = PchipInterpolator(grid.temperature[columns], samples, axis=1)
        (pressure, modulus), (energy, _) = interpolant(AMBIENT_TEMPERATURE)
        crossings = np.flatnonzero((pressure[:-1] <= AMBIENT_PRESSURE) & (pressure[1:] > AMBIENT_PRESSURE))
        if crossings.size == 0:
            return None
        k = crossings[-1]
        low, high = log_rho[k : k + 2]
    dp_dt, cv = interpolant(AMBIENT_TEMPERATURE, 1)[:, 0, k]
    rho = np.exp(low)
    gruneisen = dp_dt / (rho * cv) if cv > 0 else 0.0
    thermal_term = AMBIENT_TEMPERATURE * gruneisen**2 * cv
    return Ambient(
        float(rho),
        float(energy[k]),
        float(np.sqrt(max(modulus[k] / rho + thermal_term, 0.0))),
        float(gruneisen),
    )


def find_ambient(clean: CleanGrid) -> Ambient | None:
    """The file's state at 1 bar and 298.15 K: the condensed one, if there is one."""
    temperature = clean.grid.temperature
    dome = clean.dome
    if not temperature[0] <= AMBIENT_TEMPERATURE <= temperature[-1]:
        return None
    upper = int(np.clip(np.searchsorted(temperature, AMBIENT_TEMPERATURE), 1, temperature.size - 1))
    columns = slice(upper - 1, upper + 1)
    starts = dome.condensed_start[columns]
    stops = np.full(2, clean.grid.rho.size)
    has_plateau = np.isfinite(dome.plateau_pressure[columns])
    is_boiling = has_plateau.all() and dome.plateau_pressure[columns].prod() > AMBIENT_PRESSURE**2
    condensed = None if is_boiling else _find_ambient_on_branch(clean, columns, starts, stops)
    return condensed or _find_ambient_on_branch(
        clean, columns, 0 * starts, np.where(starts > 0, dome.vapour_stop[columns], stops)
    )


def is_condensed(ambient: Ambient) -> bool:
    return ambient.rho * ambient.sound_speed**2 > _MIN_MODULUS_RATIO * AMBIENT_PRESSURE


def compute_hugoniot_residual(clean: CleanGrid, ambient: Ambient) -> Array:
    """Return the residual of the Rankine-Hugoniot energy equation from `ambient`, at each node."""
    grid = clean.grid
    compression = 1 / ambient.rho - 1 / grid.rho[:, None]
    return grid.energy - ambient.energy - (grid.pressure + AMBIENT_PRESSURE) * compression / 2


def find_hugoniot(clean: CleanGrid, ambient: Ambient) -> Array:
    """The (particle speed, P, T) at which the principal Hugoniot crosses some of the file's isotherms."""
    grid = clean.grid
    residual = compute_hugoniot_residual(clean, ambient)
    states = []
    is_known = ~(clean.is_mixture | clean.is_pressure_filled | clean.is_energy_filled)
    is_crossing = (
        (residual[:-1] > 0)
        & (residual[1:] <= 0)
        & is_known[1:]
        & is_known[:-1]
        & (grid.rho[1:, None] > ambient.rho)
    )
    is_crossing &= grid.energy[:-1] - ambient.energy < MAX_PARTICLE_SPEED**2
    columns = np.flatnonzero(
        is_crossing.any(axis=0) & (grid.temperature > _MIN_TEMPERATURE_RATIO * AMBIENT_TEMPERATURE)
    )
    for j in columns[:: columns.size // _MAX_HUGONIOT_COUNT + 1]:
        i = int(np.argmax(is_crossing[:, j]))
        rows = [k for k in range(max(i - 1, 0), min(i + 3, grid.rho.size)) if is_known[k, j]]
        rho = np.geomspace(grid.rho[i], grid.rho[i + 1], _HUGONIOT_SAMPLE_COUNT)
        values = [grid.pressure[rows, j], grid.energy[rows, j]]
        pressure, energy = PchipInterpolator(np.log(grid.rho[rows]), values, axis=1)(np.log(rho))
        compression = 1 / ambient.rho - 1 / rho
        k = np.argmin(np.abs(energy - ambient.energy - (pressure + AMBIENT_PRESSURE) * compression / 2))
        speed = np.sqrt(max((pressure[k] - AMBIENT_PRESSURE) * compression[k], 0.0))
        if 0 < speed <= MAX_PARTICLE_SPEED:
            states.append((speed, pressure[k], grid.temperature[j]))
    return np.reshape(states, (-1, 3))
