"""Construction of a one-region table at a given resolution."""

from typing import Any, NamedTuple

import numpy as np

from eosplug.core.metadata import Metadata
from eosplug.core.state import Array
from eosplug.table.eos import Eos
from eosplug.table.phase_map import PhaseMap
from eosplug.tabulation.axis import Axis, compute_octave_edges
from eosplug.tabulation.cold_curve import estimate_smoothing_bias, smooth_kinks
from eosplug.tabulation.convexity import UnstableError, enforce_positive_sound_speed
from eosplug.tabulation.isochores import Domain, FreeEnergySource, Isochores, sample_isochores
from eosplug.tabulation.resolution import PiecewiseResolution
from eosplug.tabulation.table_array import DENSITY_MARGIN, get_volume_scale, pack_spline, set_range_entries

_INTERIOR_KNOT = 6  # a knot far enough from the spline's boundary that its curvature is accurate
_TEMPERATURE_OVERSAMPLING = 1.25  # the isochores' resolution in T, over the maximum resolution in w
_W_MARGIN = 1.05  # the factor by which the w axis exceeds the maximum thermal energy
_COARSENING_FACTOR = 0.97  # of the resolution, in each step toward a size limit
_MAX_COARSENING_STEPS = 200  # enough to reach the minimum cell count of every patch


class TableSpec(NamedTuple):
    """The parameters of a build.

    See `Axis` for `smoothing_width`, and `enforce_positive_sound_speed` for `repair_all_cells`.
    """

    density_resolution: PiecewiseResolution
    w_resolution: PiecewiseResolution
    smoothing_width: float
    repair_all_cells: bool = False

    @property
    def is_interpolating(self) -> bool:
        return self.smoothing_width == 0

    def scale_by(self, factor: float) -> "TableSpec":
        return self._replace(
            density_resolution=self.density_resolution.scale_by(factor),
            w_resolution=self.w_resolution.scale_by(factor),
        )


class TableBuildResult(NamedTuple):
    data: Array
    rho: Array  # the sampled densities, increasing
    rho_edges: Array  # of the patches, increasing
    w_edges: Array
    soft_fraction: float  # the fraction of cells in which c^2 is not positive


def estimate_megabytes(spec: TableSpec, pilot: TableBuildResult) -> float:
    """Return an upper bound on the size of the table of `spec`, on the ranges of `pilot`."""

    def count_coefficients(resolution: PiecewiseResolution, edges: Array) -> int:
        return int(
            np.sum(
                Axis.from_resolution(
                    edges, resolution.resample_on(edges).values, spec.smoothing_width
                ).cell_counts
                + 3
            )
        )

    row_count = count_coefficients(spec.density_resolution, pilot.rho_edges)
    column_count = count_coefficients(spec.w_resolution, pilot.w_edges)
    return 8e-6 * (row_count + 2) * (column_count + 2) / 0.97


def limit_table_size(spec: TableSpec, pilot: TableBuildResult, megabytes: float) -> TableSpec:
    """Return `spec`, coarsened until its table fits in `megabytes` on the ranges of `pilot`."""
    for _ in range(_MAX_COARSENING_STEPS):
        if estimate_megabytes(spec, pilot) <= megabytes:
            break
        spec = spec.scale_by(_COARSENING_FACTOR)
    return spec


def create_eos(
    source: Domain, data: Array, info: dict[str, Any] | None = None, phases: PhaseMap | None = None
) -> Eos:
    """Wrap the table array `data` with the metadata of `source`."""
    description = Metadata.from_attributes(source).to_json() | {"info": info or {}}
    return Eos(data, description, phases or PhaseMap.for_single_phase())


def build_volume_axes(
    source: Domain, density_resolution: PiecewiseResolution, smoothing_width: float
) -> tuple[list[Axis], Array]:
    """Return a u axis for each density region, and the densities to sample.

    The regions meet at the cavitation density, where P may be discontinuous.
    """
    scale = get_volume_scale(source)
    low = scale / source.rho_range[1] * (1 - DENSITY_MARGIN)
    high = scale / source.rho_range[0] * (1 + DENSITY_MARGIN)
    region_bounds = [(low, 1.0), (1.0, high)] if source.cavitation_density else [(low, high)]
    subaxes = [
        Axis.from_resolution(
            edges,
            density_resolution.get_interval_values(scale / edges[1:], scale / edges[:-1]),
            smoothing_width,
        )
        for edges in (compute_octave_edges(*bounds) for bounds in region_bounds)
    ]
    rho = np.clip(scale / np.concatenate([subaxis.sites for subaxis in subaxes]), *source.rho_range)
    if source.cavitation_density:
        rho[subaxes[0].sites.size - 1] = source.cavitation_density
    return subaxes, rho


def build_table(source: FreeEnergySource, spec: TableSpec) -> TableBuildResult:
    """Build the one-region table of `source`.

    Raises `UnstableError` if T or cv is not positive, or if c^2 is not positive in an interpolating spline.
    """
    subaxes, rho = build_volume_axes(source, spec.density_resolution, spec.smoothing_width)
    splits = np.cumsum([subaxis.sites.size for subaxis in subaxes])[:-1]
    isochores = sample_isochores(
        source, rho, _TEMPERATURE_OVERSAMPLING * spec.w_resolution.values.max(), spec.is_interpolating
    )

    # For a constant cv, this offset puts w = 0 at T = 0, where the entropy's logarithm is singular.
    offset = (
        np.median(isochores.cv_over_t[:, _INTERIOR_KNOT])
        * isochores.temperature[_INTERIOR_KNOT]
        * isochores.temperature[0]
    )
    coldest_energy = isochores.compute_energy(0)
    first, last = np.searchsorted(isochores.temperature, np.multiply(source.temperature_range, [1, 0.999]))
    max_increase = (isochores.compute_energy(first - 1) - coldest_energy) / 2
    kink_arguments = zip(
        subaxes, np.split(coldest_energy, splits), np.split(max_increase, splits), strict=True
    )
    cold = np.concatenate([smooth_kinks(*values) for values in kink_arguments]) - offset
    w_max = np.max(isochores.compute_energy(last) - cold)
    if not (0 < offset < w_max and np.median(isochores.cv_over_t) > 0):
        raise UnstableError(f"The energy of {source.name} does not rise with its temperature.")
    edges = compute_octave_edges(offset, w_max * _W_MARGIN)
    w_axis = Axis.from_resolution(
        edges, spec.w_resolution.get_interval_values(edges[:-1], edges[1:]), spec.smoothing_width
    )

    entropy = isochores.compute_entropy(cold, w_axis.sites)
    gruneisen = _estimate_dense_gruneisen(isochores, rho, source.temperature_range[1])
    del isochores  # four times the size of the table
    entropy = np.concatenate(
        [
            subaxis.compute_coefficients(values)
            for subaxis, values in zip(subaxes, np.split(entropy, splits), strict=True)
        ]
    )
    cold_coefficients = [
        subaxis.compute_coefficients(values - estimate_smoothing_bias(subaxis, values))
        for subaxis, values in zip(subaxes, np.split(cold, splits), strict=True)
    ]
    data = pack_spline(
        subaxes, w_axis, np.concatenate(cold_coefficients), w_axis.compute_coefficients(entropy.T).T
    )
    set_range_entries(data, source, gruneisen)
    soft_fraction = enforce_positive_sound_speed(data, subaxes, source.name, spec.repair_all_cells)
    rho_edges = (
        get_volume_scale(source) / np.unique(np.concatenate([subaxis.edges for subaxis in subaxes]))[::-1]
    )
    return TableBuildResult(data, rho[::-1], rho_edges, edges, soft_fraction)


def _estimate_dense_gruneisen(isochores: Isochores, rho: Array, temperature_max: float) -> float:
    """Return dln(T)/dln(rho) along the isentrope at the maximum density and `temperature_max`."""
    knot = np.searchsorted(isochores.temperature, temperature_max * 0.999)
    cv = isochores.cv_over_t[:2, knot].mean() * isochores.temperature[knot]
    with np.errstate(all="ignore"):
        ratio = (isochores.entropy[1, knot] - isochores.entropy[0, knot]) / np.log(rho[0] / rho[1]) / cv
    return float(ratio)
