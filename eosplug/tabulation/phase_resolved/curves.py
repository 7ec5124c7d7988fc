"""Coexistence curves and triple points, as `table.coexistence` and `table.regions` read them."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eosplug.core.state import Array
from eosplug.models.equilibrium.model import VACUUM_DENSITY, Equilibrium
from eosplug.table import layout
from eosplug.tabulation.packing import pack_planes
from eosplug.tabulation.phase_resolved.tie_lines import TieLines, Transition, get_vapour_floor, is_joined

_MAX_NARROW_RATIO = 2.0  # of the endpoint densities, below which a segment has `layout.NARROW_FORM`
_MIN_DILUTE_RATIO = 8.0  # of the same, above which the vapour density is computed from its energy
_VERTEX_TOLERANCE = 3e-4  # in ln(rho), between two tie lines' estimates of one vertex
# relative, in u and in the phases' energy difference. It closes gaps beside the curves.
_TRIANGLE_MARGIN = 1e-06


class Knots(NamedTuple):
    """The tangent planes of a transition, in the table's units."""

    transition: Transition
    planes: Array  # [knot, (beta, pi, gamma)]
    tangents: Array  # their derivatives in beta
    u: Array  # [knot, (low rho, high rho)], as is `energy`
    energy: Array

    def reverse_order(self) -> "Knots":
        return Knots(self.transition, *(values[::-1] for values in self[1:]))


class Curve(NamedTuple):
    """Consecutive segments, in which one binary search finds a state's tie line."""

    density_region: int
    sections: list[Knots]
    records: Array  # [segment, layout.SEGMENT_SIZE]
    u_bounds: Array  # [segment, (low, high)]
    # the index of each transition's coldest segment, if T rises along it
    first_segments: dict[Transition, int]


class Triangle(NamedTuple):
    density_region: int
    u: Array  # at the three vertices, decreasing
    energy: Array
    phases: list[int]
    hot_transitions: list[Transition]  # in order of density


def compute_knots(tie_lines: TieLines, volume_scale: float) -> Knots:
    """Return the plane through both endpoints of each tie line, and its Clausius-Clapeyron derivative."""
    transition, temperature, rho, free_energy, energy, pressure, dp_dt, *_ = tie_lines
    u = volume_scale / rho
    beta = 1 / temperature
    width = u[:, 0] - u[:, 1]
    with np.errstate(invalid="ignore", divide="ignore"):
        pi = np.where(width > 0, np.diff(free_energy)[:, 0] / width, pressure[:, 1] / volume_scale) * beta
        pi_derivative = np.where(
            width > 0,
            np.diff(energy)[:, 0] / width,
            (pressure[:, 1] - temperature * dp_dt[:, 1]) / volume_scale,
        )
    is_vacuum = rho[:, 0] < 10 * VACUUM_DENSITY
    pi[is_vacuum] = pi_derivative[is_vacuum] = 0.0
    floor_density = get_vapour_floor(transition.model)
    if rho[:, 0].min() < floor_density:  # P = floor * cv T^2 / T_max keeps c positive
        floor = (
            floor_density
            * np.ptp(energy[:, 1])
            / np.ptp(temperature)
            / volume_scale
            * temperature
            / temperature[-1]
        )
        pi += floor
        pi_derivative -= floor * temperature
    planes = np.column_stack([beta, pi, beta * free_energy[:, 1] + pi * u[:, 1]])
    tangents = np.column_stack([np.ones_like(beta), pi_derivative, energy[:, 1] + pi_derivative * u[:, 1]])
    return Knots(transition, planes, tangents, u, energy)


def _get_endpoint_phases(knots: Knots, volume_scale: float) -> NDArray[np.int64]:
    """The pure phase at each end, as [knot, (low rho, high rho)]."""
    model = knots.transition.model
    low_branch, high_branch = knots.transition.branches
    low_phases = model.get_low_density_phase(low_branch, high_branch, volume_scale / knots.u[:, 0])
    return np.column_stack([low_phases, np.full(low_phases.size, high_branch)])


def _set_phases(records: Array, model: Equilibrium, endpoint_phases: NDArray[np.int64]) -> None:
    records[:, layout.SEGMENT_LOW_PHASE], records[:, layout.SEGMENT_HIGH_PHASE] = endpoint_phases.T
    records[:, layout.SEGMENT_PHASE] = model.phase_matrix[endpoint_phases[:, 0], endpoint_phases[:, 1]]


def _fit_local_cubics(beta: Array, samples: Array) -> Array:
    """For each segment, the cubics in t through the nearest four `samples`: [segment, power, column]."""
    stencils = np.clip(np.arange(beta.size - 1) - 1, 0, beta.size - 4)[:, None] + np.arange(4)
    t = (beta[stencils] - beta[:-1, None]) / np.diff(beta)[:, None]
    cubics = np.linalg.solve(t[..., None] ** np.arange(4), samples[stencils] - samples[:-1, None])
    cubics[:, 0] += samples[:-1]
    return cubics


def _fit_endpoints_from_vapour_energy(knots: Knots, records: Array) -> Array:
    """Return the cubics of the densities' sum and product, with the vapour density from its energy.

    An interpolated density would give the vapour's temperature the tie line's error times L / (cv T).
    """
    t = np.linspace(0, 1, 4)[:, None]
    powers = t ** np.arange(4)
    derivatives = np.arange(1, 4) * t ** np.arange(3)
    samples = np.column_stack([knots.energy[:, 0], 1 / knots.u[:, 1]])
    vapour_energy, condensed_rho = np.moveaxis(powers @ _fit_local_cubics(knots.planes[:, 0], samples), 2, 0)
    d_beta, d_pi, d_gamma = np.moveaxis(derivatives @ records[:, 4:16].reshape(-1, 3, 4)[..., :3], 2, 0)
    vapour_rho = d_pi / (d_gamma - d_beta * vapour_energy)
    return np.linalg.solve(powers, np.dstack([vapour_rho + condensed_rho, vapour_rho * condensed_rho]))


def _pack_transition(knots: Knots, volume_scale: float) -> Array:
    records = pack_planes(knots.planes, knots.tangents, parameter=0)
    density = 1 / knots.u
    is_narrow = (density[:, 1] < _MAX_NARROW_RATIO * density[:, 0]).all()
    products = -(np.diff(density)[:, 0] ** 2) / 4 if is_narrow else density.prod(axis=1)
    cubics = _fit_local_cubics(knots.planes[:, 0], np.column_stack([density.sum(axis=1), products]))
    is_dilute = density[1:, 1] > _MIN_DILUTE_RATIO * density[1:, 0]
    if is_dilute.any():
        cubics[is_dilute] = _fit_endpoints_from_vapour_energy(knots, records)[is_dilute]
    records[:, layout.SEGMENT_END_SUM :][:, :4] = cubics[..., 0]
    records[:, layout.SEGMENT_END_PRODUCT :][:, :4] = cubics[..., 1]
    records[:, layout.SEGMENT_FORM] = layout.NARROW_FORM if is_narrow else layout.WIDE_FORM
    _set_phases(records, knots.transition.model, _get_endpoint_phases(knots, volume_scale)[:-1])
    return records


def _pack_extremum(before: Knots, after: Knots, volume_scale: float) -> Array:
    """Return the segment across an extremum of T. Its parameter is pi, and its endpoints differ only in e."""
    planes = np.array([before.planes[-1], after.planes[0]])
    tangents = np.array([before.tangents[-1], after.tangents[0]])
    records = pack_planes(planes, tangents, parameter=1)
    energy = np.array([before.energy[-1], after.energy[0]])
    for start, samples in (
        (layout.SEGMENT_END_SUM, energy.sum(axis=1)),
        (layout.SEGMENT_END_PRODUCT, energy.prod(axis=1)),
    ):
        records[0, start : start + 2] = samples[0], samples[1] - samples[0]
    _set_phases(
        records,
        before.transition.model,
        _get_endpoint_phases(before, volume_scale)[-1:, np.argsort(energy[0])],
    )
    return records


def _get_u_bounds(u: Array) -> Array:
    return np.column_stack([np.minimum(u[:-1], u[1:]).min(axis=1), np.maximum(u[:-1], u[1:]).max(axis=1)])


def _get_directions(knots: Knots) -> Array:
    """For each segment of a narrow transition, the sign of its change in density. Zero for a wide one."""
    return (
        np.sign(np.diff(np.log(knots.u).sum(axis=1)))
        * (knots.u[:, 0] < _MAX_NARROW_RATIO * knots.u[:, 1]).all()
    )


def _find_monotonic_intervals(knots: Knots) -> list[int]:
    """Return the first and last knot and the extrema of the density. Binary search needs monotonicity."""
    extremum_knots = np.flatnonzero(np.diff(_get_directions(knots))) + 1
    return [0, *extremum_knots.tolist(), len(knots.u) - 1]


def _is_continuation(colder: Knots, hotter: Knots) -> bool:
    """Return whether `hotter` starts where `colder` stops, with the same low-density phase and direction."""
    is_adjacent = colder.planes[-1, 0] == hotter.planes[0, 0] and is_joined(
        colder.transition, hotter.transition, (0,)
    )
    return is_adjacent and _get_directions(colder)[-1] == _get_directions(hotter)[0]


def build_curves(
    all_knots: list[Knots], extrema: list[tuple[Transition, Transition, int]], volume_scale: float
) -> list[Curve]:
    """Return the monotonic sections of each transition, chained across triple points, and the extrema."""
    curves: list[Curve] = []
    for knots in all_knots:
        records = _pack_transition(knots, volume_scale)
        bounds = _get_u_bounds(knots.u)
        transition = knots.transition
        for start, stop in itertools.pairwise(_find_monotonic_intervals(knots)):
            section = Knots(transition, *(values[start : stop + 1] for values in knots[1:]))
            previous = [
                k
                for k, curve in enumerate(curves)
                if start == 0 and _is_continuation(curve.sections[-1], section)
            ]
            if not previous:
                previous.append(len(curves))
                curves.append(Curve(transition.density_region, [], records[:0], bounds[:0], {}))
            density_region, sections, old_records, old_bounds, first_segments = curves[previous[0]]
            first_segments |= {} if start else {transition: len(old_records)}
            all_records = np.vstack([old_records, records[start:stop]])
            all_bounds = np.vstack([old_bounds, bounds[start:stop]])
            curves[previous[0]] = Curve(
                density_region, [*sections, section], all_records, all_bounds, first_segments
            )
    by_transition = {knots.transition: knots for knots in all_knots}
    for first, second, end in extrema:
        before = by_transition[first]
        after = by_transition[second]
        before, after = (before, after.reverse_order()) if end else (before.reverse_order(), after)
        # Each endpoint stays in one phase, so those of `after` swap.
        u = np.array([before.u[-1], after.u[0, ::-1]])
        energy = np.array([before.energy[-1], after.energy[0, ::-1]])
        section = before._replace(u=u, energy=energy)
        curves.append(
            Curve(
                first.density_region,
                [section],
                _pack_extremum(before, after, volume_scale),
                _get_u_bounds(u),
                {},
            )
        )
    return curves


def find_triangles(all_knots: list[Knots], volume_scale: float) -> list[Triangle]:
    """Return the triple points: where transitions start and stop with three distinct endpoints in all."""
    triangles: dict[tuple[Transition, ...], Triangle] = {}
    for colder, hotter in itertools.permutations(all_knots, 2):
        if colder.transition.branches == hotter.transition.branches or not any(
            is_joined(colder.transition, hotter.transition, (end,)) for end in (0, 1)
        ):
            continue
        vertices: list[tuple[float, float, int]] = []
        for knots, k in ((hotter, 0), (colder, -1)):
            for u, energy, phase in zip(
                knots.u[k], knots.energy[k], _get_endpoint_phases(knots, volume_scale)[k], strict=True
            ):
                if not any(
                    phase == other[2] and abs(np.log(u / other[0])) < _VERTEX_TOLERANCE for other in vertices
                ):
                    vertices.append((u, energy, int(phase)))
        if len(vertices) != 3:
            continue
        u, energy, phases = zip(*sorted(vertices, reverse=True), strict=True)
        hot_knots = [
            knots
            for knots in all_knots
            if (knots.transition.density_region, knots.planes[0, 0])
            == (hotter.transition.density_region, hotter.planes[0, 0])
            and (np.abs(np.log(knots.u[0, :, None] / u)).min(axis=1) < _VERTEX_TOLERANCE).all()
        ]
        transitions = [knots.transition for knots in sorted(hot_knots, key=lambda knots: -knots.u[0, 0])]
        triangles[tuple(transitions)] = Triangle(
            hotter.transition.density_region, np.array(u), np.array(energy), list(phases), transitions
        )
    return list(triangles.values())


def pack_triangle(
    triangle: Triangle, u_bounds: tuple[float, float], first_segments: dict[Transition, int]
) -> Array:
    """The record of `triangle`, which applies within `u_bounds`."""
    record = np.zeros(layout.TRIANGLE_SIZE)
    u = triangle.u
    energy = triangle.energy
    for vertex in range(3):
        # The opposite edge, relative to its denser vertex, to avoid cancellation with a dilute vapour.
        first, second = (k for k in range(3) if k != vertex)
        normal = np.array([u[first] - u[second], energy[second] - energy[first]])
        normal /= normal @ [energy[vertex] - energy[second], u[vertex] - u[second]]
        edge = *normal, normal @ [energy[second], u[second]], triangle.phases[vertex]
        record[layout.TRIANGLE_EDGES + 4 * vertex :][:4] = edge
        record[layout.TRIANGLE_TOLERANCES + vertex] = (
            _TRIANGLE_MARGIN * np.abs(normal) @ [np.ptp(energy), u[-1]]
        )
    record[layout.TRIANGLE_U_BOUNDS :][:2] = u_bounds
    hot_transitions = triangle.hot_transitions
    record[layout.TRIANGLE_HOT_SEGMENTS :][:2] = (
        first_segments[hot_transitions[0]],
        first_segments[hot_transitions[-1]],
    )
    record[layout.TRIANGLE_SPLIT_VOLUME] = u[1]
    return record
