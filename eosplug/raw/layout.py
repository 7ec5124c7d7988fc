"""A grid's nodes in one flat array, which the C callback takes as its context.

The array holds a header, the densities, their logarithms, the search energies [rho, k], and then
`FIELD_COUNT` values for each node [rho, k]. The index k counts temperatures, or a file's own energies.
"""

import numpy as np

from eosplug.core.errors import EosError
from eosplug.core.grid import Grid
from eosplug.core.state import Array
from eosplug.core.units import Units

RHO_COUNT, COLUMN_COUNT, IS_LOGARITHMIC, MIN_SOUND_SPEED_SQUARED, HEADER_SIZE = range(5)
# A logarithm is NaN where its argument is missing or not positive. IS_FILLED is 1 at a missing node.
PRESSURE, TEMPERATURE, IS_FILLED, LOG_SEARCH_ENERGY = range(4)
LOG_PRESSURE, LOG_TEMPERATURE, LOG_SOUND_SPEED, ENERGY, ENTROPY, FIELD_COUNT = range(4, 10)
_MIN_SOUND_SPEED = 1e-5  # km/s
_QUANTITIES = ("energy", "pressure", "temperature", "entropy", "sound_speed")  # the order of `fields`


def pack_grid(grid: Grid, units: Units) -> Array:
    """Return the flat array for `grid`, in `units`."""
    if grid.energy_nodes is None:
        temperature = np.broadcast_to(grid.temperature, grid.energy.shape)
        arrays = [grid.energy, grid.pressure, temperature, grid.entropy, grid.sound_speed]
    else:
        arrays = [grid.energy_nodes.energy, grid.energy_nodes.pressure, grid.energy_nodes.temperature]
        arrays += [None, None]
    missing = np.full((grid.energy_nodes or grid).energy.shape, np.nan)
    fields = np.array([missing if values is None else values for values in arrays])
    is_valid = np.isfinite(fields[:3].sum(axis=0))
    is_row_usable = is_valid.sum(axis=1) >= 2
    if is_row_usable.sum() < 2:
        raise EosError(f"{grid.name} has fewer than two isochores with two or more nodes that give P and e.")
    rho = grid.rho[is_row_usable] * units.density
    fields = fields[:, is_row_usable]
    is_valid = is_valid[is_row_usable]
    abscissa = grid.temperature if grid.energy_nodes is None else np.arange(is_valid.shape[1], dtype=float)
    for values in fields[:4]:
        _fill_missing_nodes(values, abscissa)
    factors = np.array([units.get_factor(quantity) for quantity in _QUANTITIES])
    energy, pressure, temperature, entropy, sound_speed = fields * factors[:, None, None]

    # Where e falls with T, the colder nodes take the hotter one's energy for the search, as in SWIFT.
    search_energy = np.minimum.accumulate(energy[:, ::-1], axis=1)[:, ::-1]
    header = [*energy.shape, grid.log_interpolation, (_MIN_SOUND_SPEED * units.speed) ** 2]
    prefix = np.concatenate([header, rho, np.log(rho), search_energy.ravel()])
    data = np.empty(prefix.size + FIELD_COUNT * energy.size)
    data[: prefix.size] = prefix
    nodes = data[prefix.size :].reshape(*energy.shape, FIELD_COUNT)
    for field, values in {
        PRESSURE: pressure,
        TEMPERATURE: temperature,
        IS_FILLED: ~is_valid,
        LOG_SEARCH_ENERGY: _compute_logarithm(search_energy),
        LOG_PRESSURE: _compute_logarithm(pressure),
        LOG_TEMPERATURE: _compute_logarithm(temperature),
        LOG_SOUND_SPEED: _compute_logarithm(sound_speed),
        ENERGY: energy,
        ENTROPY: entropy,
    }.items():
        nodes[..., field] = values
    return data


def get_densities(data: Array) -> Array:
    return data[HEADER_SIZE : HEADER_SIZE + int(data[RHO_COUNT])]


def _compute_logarithm(values: Array) -> Array:
    return np.log(np.where(values > 0, values, np.nan))


def _fill_missing_nodes(values: Array, abscissa: Array) -> None:
    """Replace NaN in each row of `values` by linear interpolation or extrapolation over `abscissa`."""
    for row in values:
        is_known = np.isfinite(row)
        if is_known.all() or is_known.sum() < 2:
            continue
        knots = abscissa[is_known]
        samples = row[is_known]
        points = abscissa[~is_known]
        index = np.clip(np.searchsorted(knots, points) - 1, 0, len(knots) - 2)
        row[~is_known] = samples[index] + (points - knots[index]) * (np.diff(samples) / np.diff(knots))[index]
