"""The import pipeline: clean the grid, fit a free energy, build and stabilize the spline, and pack it."""

from typing import NamedTuple

import numpy as np

from eosplug.core.grid import Grid
from eosplug.core.state import Array
from eosplug.core.units import AMBIENT_TEMPERATURE
from eosplug.table.eos import Eos
from eosplug.tabulation.build import create_eos
from eosplug.tabulation.grid_import.assembly import Regions, TableDomain
from eosplug.tabulation.grid_import.cleaning import CleanGrid, clean_grid
from eosplug.tabulation.grid_import.consistency import NodeValues, fit_free_energy
from eosplug.tabulation.grid_import.edges import integrate_edges
from eosplug.tabulation.grid_import.import_errors import compute_import_errors
from eosplug.tabulation.grid_import.labels import build_phase_map, find_plateaus, label_segments
from eosplug.tabulation.grid_import.layer import Layer, build_layer
from eosplug.tabulation.grid_import.metastable import extend_into_dome
from eosplug.tabulation.grid_import.reference_states import Ambient, find_ambient, is_condensed
from eosplug.tabulation.grid_import.report import build_report
from eosplug.tabulation.grid_import.sampling import SampledFreeEnergy, sample_free_energy
from eosplug.tabulation.grid_import.segmentation import choose_cavitation_density
from eosplug.tabulation.grid_import.stabilization import Stabilizer
from eosplug.tabulation.guess_tables import append_guess_tables

_MIN_DOME_RANGE = 1.02  # of the cavitation density to the minimum density. Below it, the table has no dome.
# of the cavitation density, down to which the spline uses the file's states in tension
_TENSION_MARGIN = 0.97
_TEMPERATURE_MARGIN = 1.01  # the factor past the temperature range within which c^2 must be positive
_MAX_BUILD_COUNT = 3  # of the layer, each with more strongly damped metastable states
_DAMPING_FACTOR = 0.05  # of the metastable free energy above the tie line, in each build
_DAMPING_WIDTH = 0.8  # in ln(rho), around the unstable rows
_AMBIENT_WIDTH = 0.2  # in ln(rho), within which the metastable states are never damped
_MAX_AMBIENT_LOSS = 0.01  # the maximum increase of the relative error in ambient c that damping may cause
_MAX_CHECK_COUNT = 10  # iterations of the final stabilization
_DOME_UPDATE_COUNT = 3  # of those iterations, in which the dome is recomputed
_TENSION_ROW_MARGIN = 0.9999  # of the cavitation density, so that round-off cannot exclude its row


class _Candidate(NamedTuple):
    deficit: float
    ambient_error: float
    samples: SampledFreeEnergy
    layer: Layer
    stabilizer: Stabilizer


def _create_stabilizer(domain: TableDomain, regions: Regions, ambient: Ambient | None) -> Stabilizer:
    bounds = np.multiply(domain.metadata.temperature_range, [1 / _TEMPERATURE_MARGIN, _TEMPERATURE_MARGIN])
    point = None
    if ambient and is_condensed(ambient):
        u = domain.volume_scale / ambient.rho
        energy = regions.layer_eos.state(rho=ambient.rho, temperature=AMBIENT_TEMPERATURE).energy
        w = float(energy - regions.layer.compute_cold_energy(np.array(u)))
        point = (u, w) if w > 0 else None
    return Stabilizer(regions.layer, regions.has_layer, regions.compute_mixed_intervals(), bounds, point)


def _compute_ambient_error(regions: Regions, ambient: Ambient | None) -> float:
    """The relative error of the layer's c at the file's ambient density."""
    if ambient is None or not ambient.sound_speed > 0:
        return 0.0
    state = regions.layer_eos.state(rho=ambient.rho, temperature=AMBIENT_TEMPERATURE)
    return abs(float(state.sound_speed) / ambient.sound_speed - 1)


def _compute_damping(rho: Array, unstable_rho: Array, ambient: Ambient | None) -> Array:
    """Return a factor at each `rho`: `_DAMPING_FACTOR` near `unstable_rho`, and 1 far away or at ambient."""
    log_rho = np.log(rho)
    distance = np.abs(log_rho[:, None] - np.log(unstable_rho)).min(axis=1) / _DAMPING_WIDTH
    exponent = np.exp(-(distance**4))
    if ambient:
        exponent *= -np.expm1(-(((log_rho - np.log(ambient.rho)) / _AMBIENT_WIDTH) ** 4))
    return _DAMPING_FACTOR**exponent


def _stabilize_candidate(
    domain: TableDomain, clean: CleanGrid, candidate: _Candidate, ambient: Ambient | None
) -> Regions:
    """Make the layer of `candidate` stable in place, and return its regions."""
    stabilizer = candidate.stabilizer
    regions = None
    # Each repair moves the dome slightly, which may expose unstable states. Later iterations freeze the dome.
    for iteration in range(_MAX_CHECK_COUNT):
        stabilizer.enforce_stability()
        previous = regions if iteration >= _DOME_UPDATE_COUNT else None
        regions = Regions(domain, clean, candidate.samples, candidate.layer, previous)
        stabilizer = _create_stabilizer(domain, regions, ambient)
        if stabilizer.is_stable:
            break
        if iteration < _DOME_UPDATE_COUNT:
            stabilizer.repair_cells()
    assert regions is not None
    return regions


def _build_regions(
    domain: TableDomain,
    clean: CleanGrid,
    nodes: NodeValues,
    min_tension_density: float,
    ambient: Ambient | None,
) -> Regions:
    """Build a stable layer from `nodes`, and its dome. Rows from `min_tension_density` up keep tension."""
    rho = domain.volume_scale / domain.u_axis.sites
    tension_row_count = int(np.sum(rho >= min_tension_density))
    weights = np.ones(clean.grid.rho.size)
    candidates: list[_Candidate] = []
    for _ in range(_MAX_BUILD_COUNT):
        samples = sample_free_energy(clean, extend_into_dome(clean, nodes, weights), rho, tension_row_count)
        regions = Regions(domain, clean, samples, build_layer(clean, samples, domain.u_axis))
        ambient_error = _compute_ambient_error(regions, ambient)
        if candidates and ambient_error > candidates[0].ambient_error + _MAX_AMBIENT_LOSS:
            break
        stabilizer = _create_stabilizer(domain, regions, ambient)
        if stabilizer.is_stable:
            return regions
        stabilizer.repair_cells()
        deficits = stabilizer.compute_boundary_deficits()
        candidates.append(_Candidate(deficits.sum(), ambient_error, samples, regions.layer, stabilizer))
        if not deficits.any():
            break
        # Damp the metastable states in the next build, near the rows where they destabilize the boundary.
        unstable_rho = domain.volume_scale / regions.layer.u_knots[:-1][deficits > 0]
        weights *= _compute_damping(clean.grid.rho, unstable_rho, ambient)
    return _stabilize_candidate(
        domain, clean, min(candidates, key=lambda candidate: candidate.deficit), ambient
    )


def convert_grid_to_table(grid: Grid) -> Eos:
    """Build the stable, thermodynamically consistent table that is nearest to `grid`.

    Args:
        grid: P and e at the nodes of a (rho, T) grid, in SESAME units.

    Returns:
        The table, in SESAME units. `info["import"]` reports its differences from `grid`.

    Raises:
        EosError: If `grid` has fewer than three valid isochores or isotherms, or e never increases with T.
    """
    clean = clean_grid(grid)
    ambient = find_ambient(clean)
    ambient_rho = ambient.rho if ambient and is_condensed(ambient) else np.inf
    cavitation_density = min_tension_density = choose_cavitation_density(clean.grid, clean.dome, ambient_rho)
    if cavitation_density:
        clean = clean._replace(
            dome=clean.dome.remove_tension(clean.grid, _TENSION_MARGIN * cavitation_density)
        )
        if cavitation_density < _MIN_DOME_RANGE * clean.grid.rho[0]:
            cavitation_density = None
            min_tension_density = 0.0
    subsampled, edges = integrate_edges(clean)
    nodes = fit_free_energy(subsampled, edges, ambient)
    domain = TableDomain(subsampled, cavitation_density)
    regions = _build_regions(
        domain,
        subsampled,
        nodes,
        np.inf if min_tension_density is None else _TENSION_ROW_MARGIN * min_tension_density,
        ambient,
    )

    plateaus = find_plateaus(clean)
    tie_lines = regions.tie_lines
    phase_map = build_phase_map(clean, plateaus)
    segment_phases = np.empty((0, 3))
    if tie_lines is not None:
        phase_map, segment_phases = label_segments(
            phase_map, tie_lines.condensed_rho[:-1], tie_lines.temperature[:-1]
        )
    eos = create_eos(domain.metadata, regions.pack_table(segment_phases, np.zeros_like(regions.has_layer)))
    errors = compute_import_errors(grid, eos)
    kept_nodes = np.ix_(np.isin(grid.rho, clean.grid.rho), np.isin(grid.temperature, clean.grid.temperature))
    data = regions.pack_table(segment_phases, regions.mark_cells(eos, clean, errors.is_altered[kept_nodes]))
    eos = create_eos(
        domain.metadata, append_guess_tables(data, cavitation_density), {"import": {}}, phase_map
    )
    top_temperature = (
        None if tie_lines is None else min(tie_lines.temperature[-1], clean.grid.temperature[-1])
    )
    eos.info["import"] = build_report(grid, clean, ambient, plateaus, eos, errors, top_temperature)
    return eos
