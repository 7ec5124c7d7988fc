"""Sampling of all the phases of a model on one mesh."""

import itertools
from typing import NamedTuple

import numpy as np

from eosplug.core.state import Array, Mask
from eosplug.models.equilibrium.model import EDGE_MARGIN, Equilibrium
from eosplug.tabulation.axis import Axis, compute_octave_edges
from eosplug.tabulation.build import build_volume_axes
from eosplug.tabulation.convexity import UnstableError
from eosplug.tabulation.grid_axis import GridAxis
from eosplug.tabulation.mesh import Mesh
from eosplug.tabulation.phase_resolved.curves import Knots
from eosplug.tabulation.phase_resolved.layers import (
    Layer,
    compute_cold_curve,
    compute_isothermal_curve,
    sample_layer,
)
from eosplug.tabulation.resolution import PiecewiseResolution
from eosplug.tabulation.table_array import get_volume_scale

_SCAN_POINTS_PER_LOG = 12  # of temperature and of density
_ROW_MARGIN = 7  # nodes sampled past a phase's densities, for the stencils of its last cells
_SUPERHEATING_FACTOR = 4.0  # in T, by which a phase is sampled past its hottest state, for the same stencils
_W_MARGIN = 1.05  # the factor by which the w axis exceeds the range of the pure states


class StableStates(NamedTuple):
    """The states, sorted by density, at which one branch is stable within one density region."""

    rho: Array
    temperature: Array


class Samples(NamedTuple):
    mesh: Mesh
    layers: list[Layer]  # the fluid first
    w_bounds: Array  # [node, (low, high)]


def get_edge_temperatures(model: Equilibrium) -> Array:
    return np.multiply(model.temperature_range, [1 / EDGE_MARGIN, EDGE_MARGIN])


def _select_in_range(model: Equilibrium, knots: Knots) -> Mask:
    """The knots whose temperature a table of `model` reaches, and their neighbours."""
    temperature = 1 / knots.planes[:, 0]
    (low, high) = get_edge_temperatures(model)
    return (np.append(temperature[1:], temperature[-1]) >= low) & (
        np.append(temperature[0], temperature[:-1]) <= high
    )


def find_stable_states(model: Equilibrium, all_knots: list[Knots]) -> list[dict[int, StableStates]]:
    """Return, for each density region, the stable states of each branch."""
    bounds = np.unique([*model.rho_range, model.cavitation_density or model.rho_range[0]])
    t_min, t_max = get_edge_temperatures(model)
    temperatures = np.geomspace(t_min, t_max, 8 + int(_SCAN_POINTS_PER_LOG * np.log(t_max / t_min)))
    states_by_region = []
    for density_region, (low, high) in enumerate(itertools.pairwise(bounds)):
        densities = np.geomspace(
            low, high * (1 - 1e-12), 100 + int(_SCAN_POINTS_PER_LOG * np.log(high / low))
        )
        rho, temperature = (values.ravel() for values in np.meshgrid(densities, temperatures))
        points = [np.array([model.find_stable_branch(rho, temperature), rho, temperature])]
        for knots in all_knots:
            for endpoint, branch in enumerate(
                knots.transition.branches if knots.transition.density_region == density_region else ()
            ):
                endpoint_rho = get_volume_scale(model) / knots.u[:, endpoint]
                is_inside = (endpoint_rho >= low) & (endpoint_rho <= high) & _select_in_range(model, knots)
                points.append(
                    np.array([np.full(endpoint_rho.size, branch), endpoint_rho, 1 / knots.planes[:, 0]])[
                        :, is_inside
                    ]
                )
        merged = np.hstack(points)
        merged = merged[:, np.lexsort(merged[:0:-1])]
        states_by_region.append(
            {int(k): StableStates(*merged[1:, merged[0] == k]) for k in np.unique(merged[0]) if k >= 0}
        )
    return states_by_region


def _compute_region_cold_curve(
    model: Equilibrium, stable_states: dict[int, StableStates], is_isothermal: bool, rho: Array
) -> Array:
    """Return the cold curve at `rho` of the density region that has `stable_states`."""
    if is_isothermal and stable_states:
        return compute_isothermal_curve(model, rho, *stable_states[0])
    extents = {branch: (points.rho[0], points.rho[-1]) for branch, points in stable_states.items()}
    fluid = len(model.branches) - 1
    solid_min = min((low for branch, (low, _) in extents.items() if branch != fluid), default=np.inf)
    if fluid in extents:
        # Where a solid exists, the supercooled fluid is far from its states, and a fitted one is not smooth.
        low, high = extents[fluid]
        extents[fluid] = low, float(np.clip(solid_min, low, high))
    return compute_cold_curve(model, rho, extents or {len(model.branches) - 1: model.rho_range})


def _select_boundary_states(
    model: Equilibrium, all_knots: list[Knots], density_region: int, u_axis: Axis
) -> tuple[Array, Array]:
    """Return rho and e of the tie-line endpoints of `density_region` that lie within the table."""
    states = [np.empty((2, 0))]
    for knots in all_knots:
        is_inside = (
            (knots.u >= u_axis.edges[0])
            & (knots.u <= u_axis.edges[-1])
            & (knots.transition.density_region == density_region)
        )
        is_inside &= _select_in_range(model, knots)[:, None]
        states.append(np.array([get_volume_scale(model) / knots.u[is_inside], knots.energy[is_inside]]))
    rho, energy = np.hstack(states)
    return rho, energy


def sample_phases(
    model: Equilibrium,
    states_by_region: list[dict[int, StableStates]],
    all_knots: list[Knots],
    is_isothermal: bool,
    density_resolution: PiecewiseResolution,
    w_resolution: PiecewiseResolution,
) -> Samples:
    """With `is_isothermal`, the cold curve of a model with one branch is from `compute_isothermal_curve`."""
    subaxes, rho = build_volume_axes(model, density_resolution, smoothing_width=0.0)
    # In a cold, compressed solid, the error in the value of the cold curve sets the resolution.
    u_axis = GridAxis(subaxes, centred_count=len(subaxes) - 1)
    cold = np.empty(rho.size)
    boundary_w = []
    for density_region, stable_states in enumerate(states_by_region):
        nodes = u_axis.node_subaxes == len(subaxes) - 1 - density_region
        boundary_rho, boundary_energy = _select_boundary_states(
            model, all_knots, density_region, subaxes[-1 - density_region]
        )
        energies = _compute_region_cold_curve(
            model, stable_states, is_isothermal, np.append(rho[nodes], boundary_rho)
        )
        cold[nodes], boundary_cold = np.split(energies, [nodes.sum()])
        boundary_w.append(boundary_energy - boundary_cold)
    edge_temperatures = get_edge_temperatures(model)
    w_bounds = model.state(rho=rho[:, None], temperature=edge_temperatures).energy - cold[:, None]
    is_pure = model.find_stable_branch(rho, np.full(rho.size, edge_temperatures[0])) >= 0
    # The axis of w spans the pure states. A mixture may lie below it.
    w_min = np.concatenate([w_bounds[is_pure, 0], *boundary_w]).min(initial=np.inf)
    w_max = w_bounds.max()
    if not (0 < w_min < w_max and (w_bounds[:, 0] < w_bounds[:, 1]).all()):
        raise UnstableError(f"The energy of {model.name} does not rise with its temperature.")
    edges = compute_octave_edges(w_min / _W_MARGIN, w_max * _W_MARGIN)
    mesh = Mesh(
        u_axis,
        GridAxis([Axis.from_resolution(edges, w_resolution.get_interval_values(edges[:-1], edges[1:]), 0.0)]),
        cold,
    )
    layers = []
    for branch in sorted(
        {branch for stable_states in states_by_region for branch in stable_states}, reverse=True
    ):
        points = StableStates(
            *np.hstack(
                [stable_states[branch] for stable_states in states_by_region if branch in stable_states]
            )
        )
        first, last = np.searchsorted(-rho, -points.rho[[-1, 0]])
        rows = slice(max(first - _ROW_MARGIN, 0), min(last + _ROW_MARGIN, rho.size))
        stable_temperature = points.temperature[np.searchsorted(points.rho[:-1], rho)]
        temperature_max = _SUPERHEATING_FACTOR * points.temperature.max()
        layers.append(
            sample_layer(model, branch, rows, rho, cold, mesh.w.nodes, stable_temperature, temperature_max)
        )
    return Samples(mesh, layers, w_bounds)
