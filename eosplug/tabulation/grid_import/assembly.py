"""Assembly of the table array from a layer and its dome."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.interpolate import BSpline

from eosplug.core.metadata import Metadata
from eosplug.core.state import Array, Mask, Status
from eosplug.core.units import SESAME
from eosplug.table import layout
from eosplug.table.eos import Eos
from eosplug.tabulation.axis import Axis, compute_greville_sites
from eosplug.tabulation.build import build_volume_axes, create_eos
from eosplug.tabulation.grid_axis import GridAxis
from eosplug.tabulation.grid_import.cleaning import CleanGrid
from eosplug.tabulation.grid_import.dome import (
    DomeCells,
    compute_dome_intervals,
    extend_tie_lines,
    locate_dome,
    pack_segments,
)
from eosplug.tabulation.grid_import.layer import Layer, choose_density_resolution
from eosplug.tabulation.grid_import.sampling import SampledFreeEnergy
from eosplug.tabulation.grid_import.saturation import HOT_MARGIN, TieLines, compute_tie_lines
from eosplug.tabulation.grid_import.stability_kernels import get_cell_points
from eosplug.tabulation.mesh import Mesh, count_corners
from eosplug.tabulation.packing import CellClasses, append_regions, pack_cell_types, pack_strips
from eosplug.tabulation.table_array import DENSITY_MARGIN, get_volume_scale, pack_spline, set_range_entries

_PADDING_CELL_COUNT = 5  # past each bound of the density range, where a smoothing spline is biased
# The layer must also be stable this far inside the dome: in points along u, and relative in w.
_BOUNDARY_WINDOW = 7
_BOUNDARY_MARGIN = 0.002


class TableDomain:
    """The ranges of a grid's table, and its axis of u."""

    def __init__(self, clean: CleanGrid, cavitation_density: float | None) -> None:
        grid = clean.grid
        resolution = choose_density_resolution(clean)
        ranges = (grid.rho[0], grid.rho[-1]), (grid.temperature[0], grid.temperature[-1])
        self.metadata = Metadata(grid.name, SESAME, *ranges, cavitation_density, grid.constants)
        low, high = ranges[0] * np.exp(_PADDING_CELL_COUNT * np.array([-1, 1]) / resolution.values[[0, -1]])
        self.padded = replace(self.metadata, rho_range=(low, high))
        self.volume_scale = get_volume_scale(self.padded)
        self.subaxes = build_volume_axes(self.padded, resolution, 1.0)[0]
        edges = np.unique(np.concatenate([subaxis.edges for subaxis in self.subaxes]))
        self.u_axis = Axis(edges, np.concatenate([subaxis.cell_counts for subaxis in self.subaxes]), 1.0)
        self.u_bounds = (
            self.volume_scale / np.array(ranges[0][::-1]) * [1 - DENSITY_MARGIN, 1 + DENSITY_MARGIN]
        )

    def _convert_coefficients(self, axes: list[Axis], knots: Array, coefficients: Array) -> Array:
        spline = BSpline(np.pad(knots, 3, mode="edge"), coefficients, 3)
        return np.concatenate([axis.convert_spline(spline) for axis in axes])

    def convert_entropy(self, layer: Layer) -> Array:
        """The layer's coefficients of s as a table holds them, patch by patch."""
        rows = self._convert_coefficients(self.subaxes, layer.u_knots, layer.entropy)
        return self._convert_coefficients([layer.w_axis], layer.w_axis.knots, rows.T).T

    def pack_layer(self, layer: Layer, entropy: Array) -> Array:
        data = pack_spline(
            self.subaxes,
            layer.w_axis,
            self._convert_coefficients(self.subaxes, layer.u_knots, layer.cold),
            entropy,
        )
        set_range_entries(data, self.padded, layer.dense_gruneisen)
        return data


class Regions:
    """The classification of a layer's cells into those in the dome and those with single-phase states."""

    def __init__(
        self,
        domain: TableDomain,
        clean: CleanGrid,
        samples: SampledFreeEnergy,
        layer: Layer,
        previous: "Regions | None" = None,
    ) -> None:
        """Compute the dome from the common tangents of `layer`, or reuse that of `previous`."""
        self.domain = domain
        self.layer = layer
        self.entropy = domain.convert_entropy(layer)
        u_axis = GridAxis(domain.subaxes)
        w_axis = GridAxis([layer.w_axis])
        self.mesh = Mesh(u_axis, w_axis, layer.compute_cold_energy(u_axis.nodes))
        self.tie_lines: TieLines | None = None
        empty = np.zeros((u_axis.lower_nodes.size, w_axis.lower_nodes.size), bool)
        self.dome_cells = DomeCells(
            empty, empty, np.full(u_axis.nodes.size, np.inf), np.full(u_axis.nodes.size, np.nan)
        )
        if previous is not None:
            self.tie_lines = previous.tie_lines
        elif samples.tension_row_count < samples.volume.size:
            self.tie_lines = self._extend_dome(compute_tie_lines(clean, samples, self.layer_eos), clean)
        if self.tie_lines is not None:
            t_max = domain.metadata.temperature_range[1]
            self.dome_cells = locate_dome(self.mesh, self.tie_lines, domain.volume_scale, HOT_MARGIN * t_max)

    def _extend_dome(self, tie_lines: TieLines | None, clean: CleanGrid) -> TieLines | None:
        """Extend `tie_lines` below the coldest cells, and above the hottest if the dome exceeds the range."""
        if tie_lines is None:
            return None
        t_min, t_max = self.domain.metadata.temperature_range
        energy_margin = self._compute_energy_margin(tie_lines) + clean.typical_cv * t_min
        tie_lines = extend_tie_lines(tie_lines, -energy_margin)
        if tie_lines.temperature[-1] <= HOT_MARGIN * t_max:
            return tie_lines
        is_covered = self.domain.volume_scale / self.mesh.u.nodes < tie_lines.condensed_rho[0]
        max_energy = self.mesh.cold[is_covered].max() + self.mesh.w.nodes[-1]
        return extend_tie_lines(tie_lines, energy_margin + max(max_energy - tie_lines.energy[-1], 0.0))

    @cached_property
    def layer_eos(self) -> Eos:
        """The table of the layer alone, which has metastable states in place of the dome."""
        return create_eos(self.domain.metadata, self.domain.pack_layer(self.layer, self.entropy))

    def _compute_energy_margin(self, tie_lines: TieLines) -> float:
        """Return a bound on the error of the dome's minimum w, which is interpolated linearly in u."""
        u = self.layer.u_knots
        cold = self.layer.compute_cold_energy(u)
        interpolation_errors = np.abs(
            self.layer.compute_cold_energy((u[1:] + u[:-1]) / 2) - (cold[1:] + cold[:-1]) / 2
        )
        return 4 * interpolation_errors[self.domain.volume_scale / u[1:] < tie_lines.condensed_rho[0]].max(
            initial=0.0
        )

    @cached_property
    def w_bounds(self) -> Array:
        """At each node of u, the bounds of w beyond which states are extrapolated."""
        sites = compute_greville_sites(self.layer.u_knots)
        nodes = self.mesh.u.nodes
        low = np.interp(nodes, sites, ndimage.minimum_filter1d(self.layer.w_bounds[:, 0], 3))
        high = np.interp(nodes, sites, ndimage.maximum_filter1d(self.layer.w_bounds[:, 1], 3))
        cutoffs = np.interp(nodes, self.layer.u_knots, self.layer.w_cutoffs)
        low = np.where(cutoffs > 0, np.maximum(low, cutoffs), np.minimum(low, self.dome_cells.w_min))
        return np.column_stack([low, np.where(np.isnan(self.dome_cells.w_max), high, self.dome_cells.w_max)])

    @cached_property
    def has_curve(self) -> Mask:
        cutoffs = np.minimum(self.layer.w_cutoffs[1:], self.layer.w_cutoffs[:-1])
        return (self.dome_cells.is_inside | self.dome_cells.is_on_boundary) & (
            self.layer.w_axis.knots[1:] > cutoffs[:, None]
        )

    @cached_property
    def has_layer(self) -> Mask:
        mesh = self.mesh
        u = self.layer.u_knots
        is_reached = count_corners(mesh, mesh.w.nodes >= self.w_bounds[:, :1]) > 0
        is_reached &= count_corners(mesh, mesh.w.nodes <= self.w_bounds[:, 1:]) > 0
        is_in_range = (u[1:] >= self.domain.u_bounds[0]) & (u[:-1] <= self.domain.u_bounds[1])
        return is_reached & is_in_range[:, None] & ~self.dome_cells.is_inside

    def compute_mixed_intervals(self) -> Array:
        """An interval of w well inside the dome, as [cell of u, point, (low, high)]."""
        u = get_cell_points(self.layer.u_knots).ravel()
        intervals = np.full((u.size, 2), -np.inf)
        if self.tie_lines is not None:
            is_low_density = u > (1.0 if self.domain.metadata.cavitation_density else 0.0)
            energies = compute_dome_intervals(self.tie_lines, self.domain.volume_scale, u[is_low_density])
            intervals[is_low_density] = energies - self.layer.compute_cold_energy(u[is_low_density])[:, None]
        low = ndimage.maximum_filter1d(intervals[:, 0], _BOUNDARY_WINDOW)
        high = ndimage.minimum_filter1d(intervals[:, 1], _BOUNDARY_WINDOW)
        return np.column_stack([low, high - _BOUNDARY_MARGIN * np.abs(high)]).reshape(
            self.layer.u_knots.size - 1, -1, 2
        )

    def pack_table(self, segment_phases: Array, is_altered: Mask) -> Array:
        """The table, with no guess tables. `is_altered` has the cells that get that status."""
        domain = self.domain
        has_layer = self.has_layer
        has_curve = self.has_curve
        curves = (
            []
            if self.tie_lines is None
            else [pack_segments(self.tie_lines, domain.volume_scale, segment_phases)]
        )
        is_pure = has_layer & ~has_curve & ~is_altered
        status = is_altered * int(Status.ALTERED)
        classes = CellClasses(
            has_layer[None], is_pure, has_layer - 1, np.where(has_curve, 0, len(curves)), has_layer, status
        )
        strips, offsets = pack_strips(self.mesh, [self.entropy], classes.is_present)
        types = pack_cell_types(
            self.mesh, classes, offsets, np.full((1, 2), layout.MAPPED_PHASE), len(curves)
        )
        data = append_regions(
            domain.pack_layer(self.layer, strips), self.mesh, types, curves, np.empty(0), self.w_bounds
        )
        data[[layout.U_LOW, layout.U_HIGH]] = domain.u_bounds
        return data

    def mark_cells(self, eos: Eos, clean: CleanGrid, is_selected: Mask) -> Mask:
        """Return the cells whose nearest node, on their side of the dome's boundary, `is_selected`."""
        grid = clean.grid
        layer = self.layer
        u, w = (np.sqrt(knots[1:] * knots[:-1]) for knots in (layer.u_knots, layer.w_axis.knots))
        rho = self.domain.volume_scale / u[:, None]
        cold = layer.compute_cold_energy(u)[:, None]
        # The first column also covers all lower w, which occur only in the dome.
        w_min = np.interp(u, self.mesh.u.nodes, self.w_bounds[:, 0])[:, None]
        temperature = eos(rho, cold + np.where((w == w[0]) & (w_min < 0), w_min / 2, w)).temperature
        rows = np.searchsorted(np.sqrt(grid.rho[1:] * grid.rho[:-1]), rho)
        columns = np.searchsorted(np.sqrt(grid.temperature[1:] * grid.temperature[:-1]), temperature)
        is_low_density = rho < (self.domain.metadata.cavitation_density or np.inf)
        return is_selected[rows, columns] & ~(
            clean.is_mixture[rows, columns] & self.has_layer & is_low_density
        )
