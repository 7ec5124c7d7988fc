"""Validation and conversion of a file's arrays into a `Grid`, shared by the readers."""

import dataclasses
import logging
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from eosplug.core.errors import EosError
from eosplug.core.grid import Grid
from eosplug.core.state import Array

CONSTANTS = ("atomic_number", "molar_mass", "reference_density")
MAX_PHASE_COUNT = 255  # phase indices are uint8
_MIN_SOUND_SPEED = 2e-15  # km/s. Placeholders are negative, zero, or ANEOS's floor of 1e-15.
# Bounds on the median of T dS / dU along isochores, for an array to be accepted as the free energy.
_MIN_FIRST_LAW_RATIO = 0.7
_MAX_FIRST_LAW_RATIO = 1.4


def label_constants(values: Array | list[float]) -> dict[str, float]:
    """Return the known `values`, which are in the order of `CONSTANTS`, by name. 0 means unknown."""
    return {name: float(value) for name, value in zip(CONSTANTS, values, strict=False) if 0 < value < np.inf}


def compute_entropy(free_energy: Array, energy: Array, temperature: Array) -> Array | None:
    """Return (U - A) / T, or None if `free_energy` is all zero or inconsistent with dU = T dS."""
    with np.errstate(all="ignore"):
        entropy = (energy - free_energy) / temperature
        t_ds = np.diff(entropy) * (temperature[1:] + temperature[:-1]) / 2
        ratio = t_ds / np.diff(energy)  # 1 by the first law
    ratio = ratio[np.isfinite(ratio)]
    if free_energy.any() and ratio.size and _MIN_FIRST_LAW_RATIO < np.median(ratio) < _MAX_FIRST_LAW_RATIO:
        return entropy
    return None


def log_messages(grid: Grid, path: Path, messages: list[str]) -> Grid:
    """Log each of `messages` as a warning about `path`, and return `grid` with them appended."""
    for message in messages:
        logging.getLogger(__name__).warning("%s: %s", path.name, message)
    return dataclasses.replace(grid, messages=(*grid.messages, *messages))


def drop_degenerate_nodes(grid: Grid, location: str | Path) -> Grid:
    """Return `grid` without repeated nodes or those at rho = 0 or T = 0, and with placeholders as NaN."""
    rows = select_axis_indices(grid.rho, "density", location)
    columns = select_axis_indices(grid.temperature, "temperature", location)

    def select_nodes(values: Array) -> Array:
        selected = values[np.ix_(rows, columns)]
        return np.where(np.isfinite(selected), selected, np.nan)

    sound_speed = None
    if grid.sound_speed is not None:
        sound_speed = select_nodes(np.where(grid.sound_speed > _MIN_SOUND_SPEED, grid.sound_speed, np.nan))
    return dataclasses.replace(
        grid,
        sound_speed=None if sound_speed is None or np.isnan(sound_speed).all() else sound_speed,
        rho=grid.rho[rows],
        temperature=grid.temperature[columns],
        pressure=select_nodes(grid.pressure),
        energy=select_nodes(grid.energy),
        entropy=select_nodes(grid.entropy)
        if grid.entropy is not None and np.nan_to_num(grid.entropy).any()
        else None,
        phase=None if grid.phase is None else grid.phase[np.ix_(rows, columns)],
    )


def select_axis_indices(axis: Array, name: str, location: str | Path) -> NDArray[np.intp]:
    """Return the indices of the positive, distinct entries of `axis`, which must not decrease."""
    with np.errstate(all="ignore"):
        steps = np.diff(axis, prepend=0.0)
    invalid_indices = np.flatnonzero(~(np.isfinite(axis) & (steps >= 0)))
    if invalid_indices.size:
        entry = f"entry {invalid_indices[0] + 1} is {axis[invalid_indices[0]]:.6g}"
        raise EosError(f"{location}: the {name} axis must rise from zero or above, but {entry}.")
    if np.count_nonzero(steps) < 2:
        raise EosError(f"{location}: a table needs at least two positive values of {name}.")
    return np.flatnonzero(steps)
