"""Programmed burn, against Chapman-Jouguet states, Taylor's wave and Gurney's cylinder."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq, minimize_scalar

import eosplug
import hydro
from hydro.output.fingerprint import compute_fingerprint, list_changed_sections
from hydro.simulation import Simulation

CYLINDER_TEST = Path(__file__).parents[3] / "examples" / "cases" / "cylinder_test.toml"
PRODUCTS = "ideal-gas(gamma=3)"
CONSTANTS = {"rho": 1.6, "energy": 4.0, "detonation_speed": 8.0}
# D in km/s and P in GPa, from Dobratz and Crawford (1985).
CJ_STATES = {"tnt": (6.93, 21.0), "composition-b": (7.98, 29.5), "petn": (8.3, 33.5), "pbx-9404": (8.8, 37.0)}


def build_charge(cells, detonators=None, geometry="planar", eos=PRODUCTS, end_time=1.0, **changes):
    """A mesh of explosive between walls, 10 mm along each axis, by default lit at the origin."""
    origin = [0.0] * len(cells)
    burn = (CONSTANTS if eos == PRODUCTS else {}) | {"detonators": detonators or [{"position": origin}]}
    mesh = hydro.Mesh(cells, origin, [10.0] * len(cells), "wall", geometry)
    return hydro.Case(
        end_time, mesh, {"charge": {"eos": eos, "burn": burn | changes}}, [hydro.Region("charge")]
    )


@pytest.mark.parametrize("name", CJ_STATES)
def test_built_in_products_have_published_cj_state(name):
    case = build_charge([2000], eos=name)
    burn, closure = case.burns["charge"], case.closures["charge"]

    def compute_hugoniot_pressure(strain):
        """JWL's pressure is linear in energy, so the jump condition has a closed form."""
        rho = burn.rho / (1 - strain)
        pressure, heated_pressure = closure(rho, burn.energy + np.array([0.0, 1.0])).pressure
        return pressure / (1 - 0.5 * (heated_pressure - pressure) * strain / burn.rho)

    cj = minimize_scalar(lambda strain: compute_hugoniot_pressure(strain) / strain, bounds=(0.1, 0.5))
    speed, pressure = CJ_STATES[name]
    assert burn.detonation_speed == speed
    assert np.sqrt(cj.fun / burn.rho) == pytest.approx(speed, rel=2e-3)
    assert compute_hugoniot_pressure(cj.x) == pytest.approx(pressure, rel=5e-3)
    assert hydro.run(case).pressure.max() == pytest.approx(pressure, rel=0.02)


def compute_taylor_pressure(radius, radial_power):
    """Return P at t = 1 in Taylor's similarity solution for gamma = 3, D = 8 and a CJ pressure of 25.6."""

    def compute_derivatives(u, variables):
        x, c = variables
        return x * ((x - u) ** 2 - c**2) / (radial_power * u * c**2), (x - u) / c

    x, c = [8, 4], [6, 4]
    if radial_power:
        x, c = solve_ivp(compute_derivatives, (2, 1e-6), (8, 6), max_step=0.005, rtol=1e-8).y
    return np.where(radius < 8, 25.6 * (np.interp(radius, x[::-1], c[::-1]) / 6) ** 3, 0)


def test_plane_detonation_matches_taylor_wave(run_and_check_conservation):
    case = build_charge([1000])
    fields = run_and_check_conservation(case).extract_fields()
    x = case.mesh.compute_centers()[0]
    is_behind_front = x < 7.95
    assert fields.pressure[is_behind_front] == pytest.approx(
        compute_taylor_pressure(x[is_behind_front], 0), rel=0.02
    )
    assert fields.velocity[0, is_behind_front] == pytest.approx(
        np.maximum(0, x[is_behind_front] / 2 - 2), abs=0.02 * 2
    )
    assert not fields.pressure[x > 8].any()


@pytest.mark.parametrize("geometry", ["planar", "cylindrical", "spherical"])
def test_mean_error_of_taylor_wave_is_below_two_percent(geometry):
    result = hydro.run(build_charge([400], geometry=geometry))
    expected = compute_taylor_pressure(result.centers[0], result.case.mesh.radial_power)
    assert np.abs(result.pressure - expected).sum() < 0.02 * expected.sum()


@pytest.mark.parametrize(
    ("cells", "geometry", "radial_power"),
    [([24, 18], "planar", 1), ([18, 24], "axisymmetric", 2), ([20] * 3, "planar", 2)],
)
def test_point_detonation_converges_to_taylor_wave(run_and_check_conservation, cells, geometry, radial_power):
    errors = []
    for refinement in (1, 2):
        case = build_charge([refinement * n for n in cells], geometry=geometry)
        pressure = run_and_check_conservation(case).extract_fields().pressure
        radius = np.linalg.norm(np.meshgrid(*case.mesh.compute_centers(), indexing="ij"), axis=0)
        errors.append(np.abs(pressure - compute_taylor_pressure(radius, radial_power))[radius < 7].mean())
        assert pressure[radius < 8].all()
        assert not pressure[radius > 8 + max(case.mesh.spacing) / 2].any()
    assert errors[1] < 0.7 * errors[0]


def test_earliest_of_oblique_plane_and_point_lights_each_cell():
    detonators = [{"position": [3, 3], "normal": [3, 4], "time": 0.1}, {"position": [9, 9], "time": 0.2}]
    result = hydro.run(build_charge([40, 40], detonators, end_time=0.35))
    x, y = np.meshgrid(*result.centers, indexing="ij")
    depth = np.maximum(2 - np.abs(0.6 * (x - 3) + 0.8 * (y - 3)), 1.2 - np.hypot(x - 9, y - 9))
    assert result.pressure[depth > 0].all()
    assert not result.pressure[depth < -0.126].any()


@pytest.mark.parametrize("neighbor", ["vacuum", "mie-gruneisen(rho0=8.93, c0=3.94, s=1.49, gamma0=2)"])
def test_unburnt_explosive_stays_at_rest_in_mixed_cells(neighbor):
    case = build_charge([50], [{"position": [5.0], "time": 2.0}], end_time=2.0)
    state = {} if neighbor == "vacuum" else {"rho": 8.93, "pressure": 0.0}
    regions = [hydro.Region("other", **state), hydro.Region("charge", box=hydro.Box([3.07], [6.51]))]
    materials = {"other": {"eos": neighbor}, **case.materials}
    case = replace(
        case, materials=materials, regions=regions, tracers=[hydro.Tracer([6.4])], output={"frames": 1}
    )
    result = hydro.run(case)
    assert np.abs([result.pressure, result.velocity[0]]).max() < 1e-10
    assert result.steps <= 1 + np.ceil(2.0 * 8.0 / (case.cfl * 0.2))
    assert not result.tracers[0].pressure.any()
    assert result.temperature[25] == result.tracers[0].temperature[-1] == 298.15
    assert hydro.run(replace(case, end_time=2.3)).tracers[0].pressure.max() > 5


@pytest.mark.parametrize(("units", "length", "pressure"), [("si", 1e-3, 1e9), ("cgs", 0.1, 1e10)])
def test_built_in_explosive_is_independent_of_units(units, length, pressure):
    case = build_charge([100], eos="tnt")
    converted = replace(case, units=units, end_time=1e-6, mesh=hydro.Mesh([100], [0], [10 * length], "wall"))
    assert hydro.run(converted).pressure / pressure == pytest.approx(hydro.run(case).pressure, rel=1e-8)


def test_cylinder_test_reaches_gurney_speed():
    """Composition B's tabulated Gurney velocity is 2.70 km/s, at 19 mm of expansion."""
    wall = hydro.run(hydro.read_case(CYLINDER_TEST).with_cells(40)).tracers[0]
    mass_ratio = 8.93 * (15.3**2 - 12.7**2) / (1.717 * 12.7**2)
    speed = np.interp(15.3 + 19, wall.position[:, 0], np.linalg.norm(wall.velocity, axis=1), right=np.nan)
    assert speed == pytest.approx(2.70 / np.sqrt(mass_ratio + 0.5), rel=0.05)


def test_unlit_explosive_locks_under_piston(run_and_check_conservation):
    """The jump conditions with P = D² (rho - 1.25 rho0) give the pressure of an impact at 1 km/s."""
    case = build_charge([200], [{"position": [0], "time": 9.0}], end_time=1.0)
    mesh = hydro.Mesh([200], [0], [10], {"x_lower": "wall"})
    case = replace(case, mesh=mesh, regions=[hydro.Region("charge", velocity=[-1.0])])
    rho = brentq(lambda rho: 64 * (rho - 2) * (1 / 1.6 - 1 / rho) - 1, 2, 3)
    pressure = run_and_check_conservation(case).extract_fields().pressure
    assert pressure[:50].mean() == pytest.approx(64 * (rho - 2), rel=0.02)


def test_threads_and_restart_are_bit_for_bit():
    case = build_charge([130, 130], [{"position": [4.0, 5.0]}], end_time=0.3)
    regions = [*case.regions, hydro.Region("gas", rho=1, energy=0.1, disc=hydro.Disc([6, 5], 1))]
    materials = {**case.materials, "gas": {"eos": PRODUCTS}}
    case = replace(case, materials=materials, regions=regions, gravity=[0.5, -1.0])
    serial, restarted = Simulation(case, threads=1), Simulation(case, threads=2)
    serial.advance_to(0.15)
    restarted.restore_state(serial.get_state())
    for simulation in (serial, restarted):
        simulation.advance_to(case.end_time)
    for name in ("cells.fields", "mixed.parts", "crossed", "clock"):
        np.testing.assert_array_equal(restarted.get_state()[name], serial.get_state()[name])
    changed = replace(case, materials=materials | dict(build_charge([4, 4]).materials))
    assert list_changed_sections(compute_fingerprint(case), changed) == ["materials"]


def test_run_warns_about_speed_that_is_not_chapman_jouguet(caplog):
    hydro.run(build_charge([20]))
    assert "Chapman-Jouguet" not in caplog.text
    hydro.run(build_charge([20], detonation_speed=7.0))
    assert "`detonation_speed` is 7, but `rho` and `energy` give a Chapman-Jouguet speed of 8." in caplog.text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rho": 0}, "`rho` must be above 0"),
        ({"detonation_speed": -1}, "`detonation_speed` must be above 0"),
        ({"energy": None}, "Give `energy`, or a built-in explosive"),
        ({"energy": -1.0}, "positive pressure"),
        ({"detonators": [{"position": [0]}] * 1001}, "1001 entries, and the limit is 1000"),
        ({"detonators": [{"position": [11]}]}, "outside the mesh"),
        ({"detonators": [{"position": [0, 0]}]}, "`position` needs one entry per axis"),
        ({"detonators": [{"position": [0], "time": -1}]}, "`time` must be at least 0"),
        ({"detonators": [{"position": [0], "normal": [0]}]}, "`normal` must have a finite length"),
    ],
)
def test_case_rejects_invalid_burn(changes, message):
    with pytest.raises(eosplug.EosError, match=message):
        Simulation(build_charge([8], **changes))


def test_explosive_rejects_state_and_strength():
    case = build_charge([8])
    with pytest.raises(eosplug.EosError, match="takes its state from `burn`"):
        replace(case, regions=[hydro.Region("charge", rho=1.6, energy=4.0)])
    with pytest.raises(eosplug.EosError, match="no `strength`"):
        replace(case.materials["charge"], strength="copper")
