"""A material that fractures keeps its time step, and its fragments separate at constant velocity."""

import functools
from dataclasses import replace

import numpy as np
import pytest

import eosplug
import hydro

WATER = "stiffened-gas(gamma=4.4, p_inf=0.6)"
ALUMINIUM = "mie-gruneisen(rho0=2.7, c0=5.33, s=1.34, gamma0=2)"
INITIAL_STATES = {
    WATER: {"rho": 1.0, "pressure": 1e-4},
    ALUMINIUM: {"rho": 2.7, "pressure": 1e-4},
    "mie-gruneisen(rho0=1, c0=1.48, s=1.9, gamma0=0.5)": {"rho": 1.0, "pressure": 1e-4},
    "vinet(rho0=8.9,k0=135,k0_prime=5)": {"rho": 8.9, "pressure": 1e-4},
    "birch-murnaghan(rho0=3.2,k0=130,k0_prime=4.2)": {"rho": 3.2, "pressure": 1e-4},
    "jwl(rho0=1.905,a=632.1,b=-0.04472,r1=11.3,r2=1.13,omega=0.8938)": {"rho": 1.905, "pressure": 0.1},
    "van-der-waals(a=1.7,b=1.0,gamma=1.4)": {"rho": 0.75, "temperature": 1000.0},
    "copper": {"pressure": 1e-4, "temperature": 298.15},
}
load_table = functools.cache(eosplug.load)


def build_separation_case(source, cell_count, velocities, **options):
    """Return the case of two halves of [-1, 1] with `velocities`, and its fastest initial signal speed."""
    state = INITIAL_STATES[source]
    speed = max(load_table(source).state(**state).sound_speed, *map(abs, velocities))
    regions = [
        hydro.Region("sample", velocity=[velocities[0]], **state),
        hydro.Region("sample", velocity=[velocities[1]], surface=hydro.Surface(0.0), **state),
    ]
    materials = {"sample": hydro.Material(load_table(source), **options)}
    return hydro.Case(0.8 / speed, hydro.Mesh([cell_count], [-1], [1]), materials, regions), speed


def compute_mean_signal_speed(simulation):
    return simulation.steps * simulation.case.cfl * min(simulation.case.mesh.spacing) / simulation.time


@pytest.mark.parametrize("cell_count", [50, 201, 4000])
def test_liquid_halves_separate_at_constant_velocity(cell_count, run_and_check_conservation):
    case, speed = build_separation_case(WATER, cell_count, (-1.0, 1.0))
    simulation = run_and_check_conservation(case)
    fields = simulation.extract_fields()
    x = case.mesh.compute_centers()[0]
    assert compute_mean_signal_speed(simulation) < 1.1 * speed
    assert fields.pressure.min() >= -0.01 * speed**2 and fields.pressure.max() < 0.005
    assert fields.velocity[0][np.abs(x) > 0.6] == pytest.approx(np.sign(x[np.abs(x) > 0.6]), abs=0.02)
    assert fields.rho[np.abs(x) < 0.3].mean() < 0.05
    assert fields.temperature[np.abs(x) > 0.6] == pytest.approx(fields.temperature[0], rel=0.02)


@pytest.mark.parametrize("source", INITIAL_STATES)
@pytest.mark.parametrize(
    ("cell_count", "velocities", "options"),
    [
        (200, (-1.0, 1.0), {}),
        (51, (0.0, 0.01), {"spall": 1e-3}),
        (3000, (-8.0, 8.0), {"spall": 0.0}),
        (400, (-4.0, 12.0), {}),
        (200, (-3.0, 2.0), {"spall": 100.0}),
        (200, (-3.0, 4.0), {"strength": {"shear_modulus": 0.5, "yield_stress": 0.005}}),
    ],
    ids=["default", "slow", "no tension", "hypervelocity", "spall past the spinodal", "strength"],
)
def test_tearing_keeps_time_step(source, cell_count, velocities, options, run_and_check_conservation):
    case, speed = build_separation_case(source, cell_count, velocities, **options)
    simulation = run_and_check_conservation(case)
    fields = simulation.extract_fields()
    assert compute_mean_signal_speed(simulation) < 2 * speed
    assert fields.pressure.min() >= -options.get("spall", 2.0)
    assert fields.rho.min() > 0 and np.isfinite(fields.temperature).all()


@pytest.mark.parametrize("geometry", ["planar", "axisymmetric"])
@pytest.mark.parametrize("outer_source", [WATER, ALUMINIUM, "air"])
def test_oblique_tear_keeps_time_step(outer_source, geometry, run_and_check_conservation):
    """Two pieces of aluminium separate along a curved face, within a second material that tears with them."""
    state = INITIAL_STATES[ALUMINIUM]
    outer_state = INITIAL_STATES.get(outer_source, INITIAL_STATES["copper"])
    materials = {
        "outer": hydro.Material(load_table(outer_source)),
        "inner": hydro.Material(load_table(ALUMINIUM)),
    }
    regions = [
        hydro.Region("outer", velocity=lambda x, y: [1 + 0 * x, 3 * np.sign(y - 0.3 * x)], **outer_state),
        hydro.Region("inner", velocity=[0.5, -2], disc=hydro.Disc([0, 0], 0.6), **state),
        hydro.Region("inner", velocity=[1, 2], disc=hydro.Disc([0.1, 0.3], 0.3), **state),
    ]
    mesh = hydro.Mesh([32, 64], [0, -1], [1, 1], "outflow", geometry)
    simulation = run_and_check_conservation(hydro.Case(1.0, mesh, materials, regions))
    assert compute_mean_signal_speed(simulation) < 2 * 5.33


@pytest.mark.parametrize("cell_count", [200, 2000])
def test_flyer_plate_spall_keeps_time_step(cell_count, run_and_check_conservation):
    """A plate spalls one flyer thickness from its free surface, and the scab keeps the impact speed."""
    state = INITIAL_STATES[ALUMINIUM]
    materials = {"air": hydro.Material(load_table("air")), "plate": hydro.Material(load_table(ALUMINIUM))}
    regions = [
        hydro.Region("air", **INITIAL_STATES["copper"]),
        hydro.Region("plate", box=hydro.Box([1], [2]), velocity=[1.0], **state),
        hydro.Region("plate", box=hydro.Box([2], [4]), **state),
    ]
    case = hydro.Case(5.0, hydro.Mesh([cell_count], [0], [10]), materials, regions)
    simulation = run_and_check_conservation(case)
    fields = simulation.extract_fields()
    x = case.mesh.compute_centers()[0]
    is_scab = (x > 6) & (fields.rho > 2.5)
    assert compute_mean_signal_speed(simulation) < 1.3 * 5.33
    assert fields.velocity[0][is_scab].mean() == pytest.approx(1.0, rel=0.15)
    assert fields.rho[(x > 4) & (x < 7)].min() < 0.3 * 2.7


def test_solid_with_zero_spall_strength_keeps_its_shear_modulus(run_and_check_conservation):
    """Uniaxial strain ε gives a deviator of 4/3 G ε, until voids have grown."""
    shear_modulus, strain_rate, end_time = 27.0, 2e-3, 0.1
    material = hydro.Material(
        load_table(ALUMINIUM), {"shear_modulus": shear_modulus, "yield_stress": 0.3}, spall=0.0
    )
    region = hydro.Region("sample", velocity=lambda x: [strain_rate * x], **INITIAL_STATES[ALUMINIUM])
    case = hydro.Case(end_time, hydro.Mesh([100], [-2], [2]), {"sample": material}, [region])
    fields = run_and_check_conservation(case).extract_fields()
    center = slice(40, 60)
    assert fields.stress["xx"][center] == pytest.approx(
        4 / 3 * shear_modulus * strain_rate * end_time, rel=1e-3
    )
    assert fields.pressure[center] == pytest.approx(0.0, abs=1e-12)


@pytest.fixture(scope="module")
def spalled_copper(build_materials, run_and_check_conservation):
    """The fields of a copper plate with a crack, and the indices of the crack's cells."""
    state = INITIAL_STATES["copper"]
    copper = replace(build_materials("copper", strength=True)["copper"], spall=1.2)
    regions = [
        hydro.Region("void"),
        hydro.Region("copper", box=hydro.Box([0.5], [1.5]), velocity=[0.6], **state),
        hydro.Region("copper", box=hydro.Box([1.5], [3.5]), **state),
    ]
    materials = {"void": hydro.Material("vacuum"), "copper": copper}
    simulation = run_and_check_conservation(hydro.Case(1.5, hydro.Mesh([500], [0], [5]), materials, regions))
    fields = simulation.extract_fields()
    is_open = (fields.volume_fraction[1] == 1) & (fields.pressure == 0) & (fields.stress["xx"] == 0)
    return fields, np.flatnonzero(is_open)


def test_fragments_report_their_temperature_at_zero_pressure(spalled_copper):
    fields, crack = spalled_copper
    assert fields.rho[crack].max() > 8.2  # opened by the spall time, before the limit on strain
    released = load_table("copper").state(pressure=0.0, temperature=fields.temperature[crack])
    assert released.energy == pytest.approx(fields.energy[crack], abs=1e-6)


def test_faces_of_a_crack_report_no_tension(spalled_copper):
    fields, crack = spalled_copper
    faces = np.setdiff1d([crack - 1, crack + 1], crack)
    assert len(faces) >= 2 and (fields.pressure - fields.stress["xx"])[faces].min() >= 0
