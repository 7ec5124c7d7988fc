"""From sampled phases and coexistence curves to a table's array."""

import itertools

import numpy as np

from eosplug.core.state import Array
from eosplug.models.equilibrium.model import Equilibrium
from eosplug.table import layout
from eosplug.tabulation.mesh import Mesh
from eosplug.tabulation.packing import CurveSegments, append_regions, pack_cell_types, pack_strips
from eosplug.tabulation.phase_resolved.cell_map import classify_cells, mark_boundaries
from eosplug.tabulation.phase_resolved.correction import fit_tie_lines
from eosplug.tabulation.phase_resolved.curves import (
    Curve,
    Triangle,
    build_curves,
    compute_knots,
    find_triangles,
    pack_triangle,
)
from eosplug.tabulation.phase_resolved.layers import Layer
from eosplug.tabulation.phase_resolved.sampling import Samples
from eosplug.tabulation.phase_resolved.tie_lines import TieLines, Transition
from eosplug.tabulation.table_array import get_volume_scale, pack_spline, set_range_entries


def _pack_triangles(mesh: Mesh, curves: list[Curve], triangles: list[Triangle]) -> Array:
    starts = itertools.accumulate((len(curve.records) for curve in curves), initial=0)
    first_segments = {
        transition: start + segment
        for curve, start in zip(curves, starts, strict=False)
        for transition, segment in curve.first_segments.items()
    }
    packed_triangles = []
    for triangle in triangles:
        u_min, u_max = mesh.get_u_bounds(triangle.density_region)
        u_bounds = u_min, np.inf if triangle.density_region == 0 else u_max
        packed_triangles.append(pack_triangle(triangle, u_bounds, first_segments))
    return np.array(packed_triangles, float)


def _compute_coefficients(mesh: Mesh, layer: Layer) -> Array:
    """The spline of the layer's entropy. The pass along w skips the rows that repeat another."""
    rows = mesh.w.compute_coefficients(layer.entropy[layer.rows].T).T
    nearest_rows = np.arange(len(layer.entropy)) - layer.rows.start
    return mesh.u.compute_coefficients(np.ascontiguousarray(rows).take(nearest_rows, axis=0, mode="clip"))


def assemble_table(
    model: Equilibrium,
    samples: Samples,
    all_tie_lines: list[TieLines],
    extrema: list[tuple[Transition, Transition, int]],
    tolerance: float,
) -> Array:
    mesh = samples.mesh
    scale = get_volume_scale(model)
    gruneisen = model.state(rho=model.rho_range[1], temperature=model.temperature_range[1]).gruneisen

    def pack_table(entropy: Array) -> Array:
        data = pack_spline(
            mesh.u.subaxes, mesh.w.subaxes[0], mesh.u.compute_coefficients(mesh.cold[:, None])[:, 0], entropy
        )
        set_range_entries(data, model, gruneisen)
        return data

    coefficients = [_compute_coefficients(mesh, layer) for layer in samples.layers]
    layer_tables = {
        layer.branch: pack_table(values) for layer, values in zip(samples.layers, coefficients, strict=True)
    }
    all_knots = [
        compute_knots(fit_tie_lines(tie_lines, layer_tables, mesh, tolerance), scale)
        for tie_lines in all_tie_lines
    ]
    curves = build_curves(all_knots, extrema, scale)
    triangles = find_triangles(all_knots, scale)
    classes = classify_cells(
        mesh, samples.layers, curves, mark_boundaries(mesh, curves, triangles), samples.w_bounds
    )
    branches = [layer.branch for layer in samples.layers]
    layer_phases = [(k, model.get_low_density_phase(k, k, np.zeros(()))) for k in branches]
    strips, offsets = pack_strips(mesh, coefficients, classes.is_present)
    data = append_regions(
        pack_table(strips),
        mesh,
        pack_cell_types(mesh, classes, offsets, np.array(layer_phases), len(curves)),
        [CurveSegments(curve.density_region, curve.records, curve.u_bounds) for curve in curves],
        _pack_triangles(mesh, curves, triangles),
        samples.w_bounds,
    )
    if model.vapour_density_limit:
        data[layout.VAPOUR_VOLUME] = scale / model.vapour_density_limit
    return data
