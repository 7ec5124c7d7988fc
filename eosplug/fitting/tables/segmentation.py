"""The division of a table's nodes into phases."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from eosplug.core.phases import Matter, Phase
from eosplug.core.state import Mask
from eosplug.fitting.tables.transitions import compute_softening, find_regions
from eosplug.tabulation.grid_import.cleaning import CleanGrid
from eosplug.tabulation.grid_import.labels import CONDENSED_NAME, build_phase_map, find_plateaus
from eosplug.tabulation.grid_import.segmentation import find_runs

Labels = NDArray[np.int64]
MIXTURE = -1  # the label of a node at which condensed phases coexist
DOME = -2  # of one at which a vapour coexists with a condensed phase
MIN_PHASE_NODE_COUNT = 12
MAX_SMOOTH_SOFTENING = 0.1
MAX_SOLID_COUNT = 7  # of an unlabelled table


class Segmentation(NamedTuple):
    """The phase names, with the fluid last, and the nodes [rho, T] of each."""

    names: tuple[str, ...]
    labels: Labels  # an index into `names`, `MIXTURE` or `DOME`
    is_near_transition: Mask  # whether a node may belong to a mixture of condensed phases


def _read_labels(clean: CleanGrid) -> tuple[list[str], str, Labels]:
    """Return the solids, the fluid and the labels that a file gives, as labels or as phase boundaries."""
    phase_map = build_phase_map(clean, find_plateaus(clean))
    phases = [Phase(name) for name in phase_map.names]
    pure = [phase for phase in phases if phase.is_pure]
    solids = [phase.name for phase in pure if phase.has_solid]
    # Without a melt, the last condensed phase is the one that continues into the vapour.
    melts = [phase.name for phase in pure if phase.has_melt] or [solids.pop() if solids else pure[0].name]
    indices = [
        (solids.index(phase.name) if phase.name in solids else len(solids))
        if phase.is_pure
        else (DOME if Matter.VAPOUR in phase.states_of_matter else MIXTURE)
        for phase in phases
    ]
    return (
        solids,
        melts[0],
        np.array(indices)[phase_map.get_labels(clean.grid.rho[:, None], clean.grid.temperature)],
    )


def _extend_solids(clean: CleanGrid, labels: Labels, fluid: int) -> None:
    """Where an isotherm passes from a solid to a denser fluid with no transition, relabel that fluid."""
    is_smooth = np.abs(compute_softening(clean.grid)) < MAX_SMOOTH_SOFTENING
    is_flip = (labels[:-1] >= 0) & (labels[:-1] < fluid) & (labels[1:] == fluid) & is_smooth
    if is_flip.any(axis=0).sum() >= MIN_PHASE_NODE_COUNT:
        for row, column in np.argwhere(is_flip):
            denser = labels[row + 1 :, column]
            denser[denser == fluid] = labels[row, column]


def _absorb_inner_plateaus(labels: Labels, is_plateau: Mask) -> None:
    """Give a plateau the phase that lies on both its sides: that of a transition with a critical point."""
    for column in np.flatnonzero(is_plateau.any(axis=0)):
        isotherm = labels[:, column]
        for start, stop in find_runs(is_plateau[:, column]):
            if start > 0 and stop < isotherm.size and isotherm[start - 1] == isotherm[stop] >= 0:
                isotherm[start:stop] = isotherm[stop]


def _name_fluid(clean: CleanGrid, labels: Labels, is_dome: Mask, solid_count: int) -> str:
    """The fluid is a liquid only if something melts. Otherwise it includes the cold solid."""
    if not (solid_count or is_dome.any()):
        return "single"
    is_compressed = (labels >= 0) & (clean.grid.pressure > 0)
    is_compressed &= np.arange(clean.grid.rho.size)[:, None] >= clean.dome.condensed_start
    is_solid_when_cold = labels[is_compressed[:, 0].argmax(), 0] in range(solid_count)
    is_gas_when_cold = not is_dome.any() and clean.grid.pressure[0, 0] > 0
    has_melting = is_solid_when_cold or is_gas_when_cold or find_plateaus(clean).is_melting.any()
    return "liquid" if has_melting else CONDENSED_NAME


def _detect_labels(clean: CleanGrid, is_dome: Mask) -> tuple[list[str], str, Labels]:
    """Return the same from the grid's transitions. The fluid is the region that is hottest, or a vapour."""
    regions, is_mixture = find_regions(clean)
    is_pure = ~(is_dome | is_mixture)
    is_fluid = np.arange(clean.grid.rho.size)[:, None] < clean.dome.vapour_stop
    is_fluid |= regions == np.bincount(regions[:, -1], is_pure[:, -1]).argmax()
    is_fluid = np.isin(regions, regions[is_fluid & is_pure])
    # A region in tension alone is a fragment of another phase, which the file's cavitation has cut off.
    counts = np.bincount(regions[is_pure & ~is_fluid & (clean.grid.pressure > 0)], minlength=1)
    largest = np.argsort(-counts, kind="stable")[:MAX_SOLID_COUNT]
    solids = sorted(largest[counts[largest] >= MIN_PHASE_NODE_COUNT], key=lambda k: np.argmax(regions == k))
    labels = np.where(is_fluid & is_pure, len(solids), MIXTURE)
    for index, region in enumerate(solids):
        labels[regions == region] = index
    _extend_solids(clean, labels, len(solids))
    _absorb_inner_plateaus(labels, is_mixture)
    names = [f"solid {index + 1}" for index in range(len(solids))]
    return ["solid"] if len(names) == 1 else names, _name_fluid(clean, labels, is_dome, len(solids)), labels


def segment_grid(clean: CleanGrid) -> Segmentation:
    """Return the phases of `clean`, from its labels if it has any, and otherwise from its transitions."""
    grid = clean.grid
    is_dome = clean.dome.compute_interior_mask(grid.rho.size)
    is_labelled = len(grid.phases) > 1 or {"solidus", "liquidus"} <= {curve.name for curve in grid.boundaries}
    solids, fluid, labels = _read_labels(clean) if is_labelled else _detect_labels(clean, is_dome)
    labels[is_dome] = DOME
    # Where a band is narrower than a cell, a node beside another phase may lie in it.
    cross = ndimage.generate_binary_structure(2, 1)
    largest = ndimage.maximum_filter(labels, footprint=cross)
    smallest = ndimage.minimum_filter(np.where(labels < 0, len(solids), labels), footprint=cross)
    return Segmentation((*solids, fluid), labels, (labels == MIXTURE) | (labels >= 0) & (smallest < largest))
