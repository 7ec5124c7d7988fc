"""A flow is independent of its orientation and of unused dimensions."""

import itertools

import numpy as np
import pytest

import hydro
from hydro.simulation import Simulation

AMBIENT = {"pressure": 1e-4, "temperature": 298.15}
COPPER = {"model": "mie-gruneisen", "rho0": 8.93, "c0": 3.94, "s": 1.49, "gamma0": 2.0}


def make_axis_vector(axis, dimension_count, value, default):
    return [value if a == axis else default for a in range(dimension_count)]


def run_plate_impact(build_materials, axis, dimension_count):
    """Tantalum crosses an air gap into lead and copper, which spalls. Returns profiles, and the tracers."""

    def make_slab(material, low, high, speed=0.0):
        box = hydro.Box(
            make_axis_vector(axis, dimension_count, low, -1), make_axis_vector(axis, dimension_count, high, 1)
        )
        return hydro.Region(
            material, box=box, velocity=make_axis_vector(axis, dimension_count, speed, 0), **AMBIENT
        )

    regions = [
        hydro.Region("air", **AMBIENT),
        make_slab("tantalum", 1.03, 2.21, 1.5),
        make_slab("lead", 2.55, 3.78),
        make_slab("copper", 3.78, 6.02),
    ]
    mesh = hydro.Mesh(
        make_axis_vector(axis, dimension_count, 100, 5),
        [0] * dimension_count,
        make_axis_vector(axis, dimension_count, 10, 0.5),
        "outflow",
    )
    tracers = [hydro.Tracer(make_axis_vector(axis, dimension_count, x, 0.22)) for x in (2.0, 3.0, 5.9)]
    names = "air", "tantalum", "lead", "copper"
    simulation = Simulation(
        hydro.Case(2.5, mesh, build_materials(*names, strength=True), regions, tracers=tracers)
    )
    simulation.advance_to(2.5)
    fields = simulation.extract_fields()
    samples = simulation.sample_tracers()
    profiles = [
        *(fields.rho, fields.pressure, fields.temperature, fields.velocity[axis], fields.plastic_strain),
        *(fields.stress["xyz"[axis] * 2], *fields.volume_fraction),
    ]
    recorded = [samples.position[:, axis], samples.velocity[:, axis], samples.rho, samples.energy]
    return [np.moveaxis(profile, axis, -1) for profile in profiles] + recorded


@pytest.mark.parametrize(("axis", "dimension_count"), [(0, 2), (1, 2), (0, 3), (1, 3), (2, 3)])
def test_plane_flow_is_independent_of_axis(axis, dimension_count, build_materials):
    for actual, expected in zip(
        run_plate_impact(build_materials, axis, dimension_count),
        run_plate_impact(build_materials, 0, 1),
        strict=True,
    ):
        assert np.abs(actual - expected).max() < 1e-10 * np.abs(expected).max()


@pytest.mark.parametrize("direction", [(1, 0, 0), (0, 1, 1), (1, 1, 1)])
def test_elastic_waves_converge_to_exact_solution(direction):
    """A shear wave and a pressure wave stand in a periodic cube, each at its own frequency."""
    shear_modulus = 45.0
    amplitude = 1e-4
    k = 2 * np.pi * np.array(direction)
    normal = k / np.linalg.norm(k)
    transverse = np.cross(normal, (0.3, -0.5, 0.8))
    speeds = np.sqrt(np.array([shear_modulus, 8.93 * 3.94**2 + 4 / 3 * shear_modulus]) / 8.93)

    def compute_velocity(x, y, z, time=0.0):
        shear, pressure = amplitude * np.cos(np.linalg.norm(k) * speeds * time)
        return np.multiply.outer(
            shear * transverse + pressure * normal, np.sin(k[0] * x + k[1] * y + k[2] * z)
        )

    def compute_error(cells):
        mesh = hydro.Mesh([cells] * 3, [0] * 3, [1] * 3, "periodic")
        solid = {"copper": hydro.Material(COPPER, hydro.Strength(shear_modulus, yield_stress=1.0))}
        simulation = Simulation(
            hydro.Case(0.1, mesh, solid, [hydro.Region("copper", velocity=compute_velocity, **AMBIENT)])
        )
        simulation.advance_to(0.1)
        exact = compute_velocity(*np.meshgrid(*mesh.compute_centers(), indexing="ij"), 0.1)
        return np.abs(simulation.extract_fields().velocity - exact).mean() / amplitude

    coarse = compute_error(16)
    fine = compute_error(32)
    assert fine < 0.01 and fine < coarse / 3


def test_cavity_expansion_in_3d_matches_spherical_1d(build_materials):
    """Strength and tracers in an octant, against spherical symmetry."""

    def compute_displacements(dimension_count, cells, strength):
        mesh = hydro.Mesh(
            [cells] * dimension_count,
            [0] * dimension_count,
            [8] * dimension_count,
            [("wall", "outflow")],
            "spherical" if dimension_count == 1 else "planar",
        )
        regions = [
            hydro.Region("tantalum", **AMBIENT),
            hydro.Region("air", 1.0, pressure=6.0, disc=hydro.Disc([0] * dimension_count, 2.0)),
        ]
        rays = (
            [(1,)] if dimension_count == 1 else [*itertools.permutations((0.96, 0.28, 0.0)), (3**-0.5,) * 3]
        )
        tracers = [hydro.Tracer(2.8 * np.array(ray)) for ray in rays]
        case = hydro.Case(
            1.4, mesh, build_materials("air", "tantalum", strength=strength), regions, tracers=tracers
        )
        simulation = Simulation(case)
        simulation.advance_to(case.end_time)
        return np.linalg.norm(simulation.sample_tracers().position, axis=1) - 2.8

    with_strength = compute_displacements(1, 400, True)
    without_strength = compute_displacements(1, 400, False)
    assert without_strength > 1.2 * with_strength
    np.testing.assert_allclose(compute_displacements(3, 40, True), with_strength[0], rtol=0.05)
