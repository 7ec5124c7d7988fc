"""The nodes of a fit's source, and the table that interpolates them consistently."""

import numpy as np

from eosplug import formats
from eosplug.core.grid import Grid
from eosplug.core.material import Material
from eosplug.fitting.arguments import MaterialSource
from eosplug.fitting.samples import StateBox, find_common_box
from eosplug.sources.loading import is_foreign_table
from eosplug.table.eos import Eos

_SAMPLED_SHAPE = (480, 240)  # of the grid of a table that has no nodes of its own
_BOX_FRACTION = 0.6  # of that grid's lines, which lie in the requested box
_DENSITY_WIDTH = 0.5  # in ln(rho), about the reference density, within which the lines are densest


def _sample_grid(table: Eos, box: StateBox) -> Grid:
    pivot = np.log(table.cavitation_density or table.constants.get("reference_density", box.rho[1]))
    full, requested = (
        (np.arcsinh((np.log(region.rho) - pivot) / _DENSITY_WIDTH), np.log(region.temperature))
        for region in (find_common_box(table), box)
    )
    axes = []
    for bounds, inner, count in zip(full, requested, _SAMPLED_SHAPE, strict=True):
        edges = np.sort([*bounds, *inner])
        levels = (1 - _BOX_FRACTION) * (edges - edges[0]) / np.ptp(edges) + _BOX_FRACTION * np.array(
            [0, 0, 1, 1]
        )
        axes.append(np.interp(np.linspace(0, 1, count), levels, edges))
    rho = np.exp(pivot + _DENSITY_WIDTH * np.sinh(axes[0])).clip(*table.rho_range)
    temperature = np.exp(axes[1]).clip(*table.temperature_range)
    state = table.state(rho=rho[:, None], temperature=temperature)
    pressure, energy, phase = (np.asarray(values) for values in (state.pressure, state.energy, state.phase))
    return Grid(table.name, "eos", rho, temperature, pressure, energy, phase=phase, phases=table.phases)


def read_nodes(source: MaterialSource, table: Eos, box: StateBox) -> Grid:
    """Return the nodes of `source` if it is another code's file, and otherwise samples of its `table`."""
    if not isinstance(source, Material) and is_foreign_table(source):
        return formats.read(source)
    return _sample_grid(table, box)
