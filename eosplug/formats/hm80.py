"""SWIFT's Hubbard and MacFarlane (1980) tables: P and T over log density and log energy, in SI units."""

import dataclasses
import re

import numpy as np

from eosplug.core.grid import EnergyNodes, Grid
from eosplug.core.units import SI
from eosplug.formats.energy_grid import build_grid_from_energy_nodes
from eosplug.formats.swift import check_end_of_file, find_sizes_line, parse_material_name
from eosplug.formats.text import TextFile

# For the density and then the energy: the natural logarithms of its bounds, and its node count.
_AXES = re.compile(r"(?:\s*(?:[-+]?[\d.]+(?:[eEdD][-+]?\d+)?\s+){2}\d+(?!\S)){2}\s*$")
_MAX_LOG_BOUND = 100


def matches_format(text: TextFile) -> bool:
    return bool(_AXES.match(text.lines[find_sizes_line(text)]))


def read_grid(text: TextFile) -> Grid:
    start = find_sizes_line(text)
    header, index = text.read_numbers(start, 6)
    axes = header.reshape(2, 3)
    rho_count, energy_count = text.parse_sizes(start, axes[:, 2])
    if not all(-_MAX_LOG_BOUND < lower < upper < _MAX_LOG_BOUND for lower, upper, _ in axes):
        bounds = axes[:, :2].tolist()
        raise text.make_error(start, f"{bounds} are not increasing bounds of ln(density) and ln(energy).")
    values, index = text.read_numbers(index, 2 * rho_count * energy_count)
    check_end_of_file(text, index, rho_count, energy_count)
    pressure, temperature = values.reshape(2, rho_count, energy_count)
    rho, energy = (np.exp(np.linspace(lower, upper, int(count))) for lower, upper, count in axes)
    energy = np.tile(energy / SI.energy, (rho_count, 1))
    nodes = EnergyNodes(rho / SI.density, energy, temperature, pressure / SI.pressure)
    grid = build_grid_from_energy_nodes(parse_material_name(text), "HM80", nodes, text.format_location(start))
    return dataclasses.replace(grid, log_interpolation=True)
