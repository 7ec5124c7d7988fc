"""Analytic models against their published P(rho, e), on and off their tables."""

import functools

import numpy as np
import pytest

import eosplug
import exporters
from eosplug import Status


def make_jwl(rho0, a, b, r1, r2, omega):
    def compute_pressure(rho, e):
        v = rho0 / rho
        return (
            sum(k * (1 - omega / (r * v)) * np.exp(-r * v) for k, r in ((a, r1), (b, r2))) + omega * rho * e
        )

    return compute_pressure


def compute_mie_gruneisen(rho, e):
    x = 1 - 2.7 / rho
    hugoniot = 2.7 * 5.33**2 * x / (1 - 1.34 * x) ** 2
    return hugoniot + 2.7 * 2 * (e - hugoniot * x / (2 * 2.7))


def compute_vinet(rho, e):
    x = (8.93 / rho) ** (1 / 3)
    growth = np.exp(6.6 * (1 - x))
    work = 9 * 133 / (8.93 * 6.6**2) * (1 - (1 - 6.6 * (1 - x)) * growth)
    return 3 * 133 * (1 - x) / x**2 * growth + 8.93 * 1.5 * (e - work + compute_isothermal_heat(8.93, rho))


def compute_birch_murnaghan(rho, e):
    x = (rho / 16.7) ** (1 / 3)
    work = 9 * 194 / (16 * 16.7) * ((x**2 - 1) ** 3 * 3.4 + (x**2 - 1) ** 2 * (6 - 4 * x**2))
    isotherm = 1.5 * 194 * (x**7 - x**5) * (1 - 0.75 * 0.6 * (x**2 - 1))
    return isotherm + 16.7 * 1.5 * (e - work + compute_isothermal_heat(16.7, rho))


def compute_isothermal_heat(rho0, rho):
    """The heat given off on compression at 298.15 K: T times the integral of -rho0 gamma0 cv dv."""
    return 298.15 * 1.5 * 4e-4 * (1 - rho0 / rho)


EXPLOSIVE = "jwl(rho0=1.8, a=50000, b=-4, r1=11, r2=1.1, omega=0.9)"
PRODUCTS = "jwl(rho0=1.84, a=854.5, b=20.5, r1=4.6, r2=1.35, omega=0.25)"
ALUMINIUM = "mie-gruneisen(rho0=2.7, c0=5.33, s=1.34, gamma0=2)"
WATER = "stiffened-gas(gamma=4.4, p_inf=0.6)"
CARBON_DIOXIDE = "van-der-waals(a=0.188, b=0.97, gamma=1.29, cv=6.5e-4)"
# The published pressure, and a range of density wider than the table's.
FORMULAE = {
    "ideal-gas(gamma=1.4)": (lambda rho, e: 0.4 * rho * e, (1e-12, 1e6)),
    WATER: (lambda rho, e: 3.4 * rho * e - 4.4 * 0.6, (1e-4, 1e3)),
    "noble-abel(gamma=1.25, b=1.1)": (lambda rho, e: 0.25 * e / (1 / rho - 1.1), (1e-9, 0.905)),
    PRODUCTS: (make_jwl(1.84, 854.5, 20.5, 4.6, 1.35, 0.25), (1e-6, 30)),
    EXPLOSIVE: (make_jwl(1.8, 50000, -4, 11, 1.1, 0.9), (0.5, 12)),
    ALUMINIUM: (compute_mie_gruneisen, (0.1, 10)),
    "vinet(rho0=8.93, k0=133, k0_prime=5.4)": (compute_vinet, (1, 100)),
    "birch-murnaghan(rho0=16.7, k0=194, k0_prime=3.4)": (compute_birch_murnaghan, (2, 100)),
}
load_table = functools.cache(eosplug.load)


def sample_stable_states(spec, count=20_000):
    """Density, energy, pressure and sound speed where the formula has a real one, by complex steps."""
    compute_pressure, rho_range = FORMULAE[spec]
    rng = np.random.default_rng(0)
    rho = np.exp(rng.uniform(*np.log(rho_range), count))
    energy = rng.choice([-1, 1], count) * 10 ** rng.uniform(-10, 5, count)
    pressure = compute_pressure(rho, energy)
    step = 1e-30j
    squared = compute_pressure(rho + step, energy + step * pressure / rho**2).imag / step.imag
    stable = squared > 1e-3 * np.abs(pressure) / rho
    return rho[stable], energy[stable], pressure[stable], np.sqrt(squared[stable])


def compute_pressure_error(actual, rho, pressure, sound_speed):
    return np.abs(actual - pressure) / np.maximum(np.abs(pressure), 0.01 * rho * sound_speed**2)


@pytest.mark.parametrize("spec", FORMULAE)
def test_table_gives_published_pressure(spec):
    rho, energy, pressure, sound_speed = sample_stable_states(spec)
    state = load_table(spec)(rho, energy)
    error = compute_pressure_error(state.pressure, rho, pressure, sound_speed)
    off_table = state.status != 0
    assert 0.1 < off_table.mean() < 0.99
    assert error[off_table].max() < 1e-8
    assert error.max() < 1e-4
    assert state.sound_speed == pytest.approx(sound_speed, rel=1e-2)
    assert (state.temperature > 0).all()
    assert not (state.status & (Status.SOFT | Status.INVALID)).any()


@pytest.mark.parametrize("spec", FORMULAE)
def test_model_gives_published_pressure(spec):
    rho, energy, pressure, sound_speed = sample_stable_states(spec, 2000)
    state = eosplug.load_model(spec).state(rho=rho, energy=energy)
    assert compute_pressure_error(state.pressure, rho, pressure, sound_speed).max() < 1e-8
    assert state.sound_speed == pytest.approx(sound_speed, rel=1e-6)


@pytest.mark.parametrize("spec", [EXPLOSIVE, ALUMINIUM])
def test_graph_gives_published_pressure(spec, tmp_path):
    exporters.export(spec, "onnx", tmp_path / "graph.onnx", inputs=("rho", "energy"))
    rho, energy, pressure, sound_speed = sample_stable_states(spec, 2000)
    state = eosplug.load(tmp_path / "graph.onnx")(rho, energy)
    assert compute_pressure_error(state.pressure, rho, pressure, sound_speed).max() < 1e-8


@pytest.mark.parametrize("loader", [load_table, eosplug.load_model])
@pytest.mark.parametrize(("spec", "rho", "pressure"), [(EXPLOSIVE, 3.6, 172.37), (ALUMINIUM, 4.0, 52.8)])
def test_state_extends_below_cold_curve(loader, spec, rho, pressure):
    material = loader(spec)
    state = material.state(rho=rho, energy=0.0)
    assert state.pressure == pytest.approx(pressure, rel=1e-3)
    assert state.status == Status.COLD
    assert material.state(rho=rho, pressure=state.pressure).energy == pytest.approx(0, abs=1e-9)
    assert material.state(rho=rho, entropy=state.entropy).energy == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("loader", [load_table, eosplug.load_model])
def test_isentrope_below_cold_curve_obeys_first_law(loader):
    material = loader(ALUMINIUM)
    start = material.state(rho=4.0, energy=0.0)
    path = material.isentrope(start, np.linspace(start.pressure, 1.0, 400))
    work = -np.trapezoid(path.pressure, 1 / path.rho)
    assert path.energy[-1] - path.energy[0] == pytest.approx(work, rel=1e-4)


def test_pressure_stops_where_sound_speed_vanishes():
    state = load_table(WATER)(1.0, [0.5, -10.0])
    assert state.pressure == pytest.approx(-0.6)
    assert (state.status == Status.COLD | Status.SOFT).all()


def test_formula_round_trips_through_units_and_file(tmp_path):
    eosplug.load(ALUMINIUM, units="si").save(tmp_path / "aluminium.eos")
    state = eosplug.load(tmp_path / "aluminium.eos", units="cgs")(4.0, 0.0)
    assert state.pressure == pytest.approx(1e10 * compute_mie_gruneisen(4.0, 0.0), rel=1e-12)


def test_van_der_waals_liquid_has_root_of_cubic():
    gas_constant = 0.29 * 6.5e-4
    pressure, temperature = np.meshgrid(np.geomspace(0.008, 30, 12), np.linspace(120, 280, 9))
    expected = [
        np.roots([0.188 * 0.97, -0.188, gas_constant * t + 0.97 * p, -p])
        for p, t in zip(pressure.flat, temperature.flat, strict=True)
    ]
    expected = [roots[np.isreal(roots)].real.max() for roots in expected]
    state = load_table(CARBON_DIOXIDE).state(pressure=pressure, temperature=temperature)
    assert state.rho.ravel() == pytest.approx(expected, rel=1e-3)
    assert load_table(CARBON_DIOXIDE).state(pressure=0.01, temperature=250.0).rho == pytest.approx(
        0.6966, rel=1e-3
    )


@pytest.mark.parametrize("loader", [load_table, eosplug.load_model])
def test_unreacted_explosive_is_condensed_at_ambient(loader):
    """Its formula also has a gas at 1 bar, at a thousandth of the density."""
    state = loader(EXPLOSIVE).ambient()
    assert state.rho == pytest.approx(1.8, rel=0.05)
    assert FORMULAE[EXPLOSIVE][0](state.rho, state.energy) == pytest.approx(1e-4, abs=1e-6)


def test_table_inverts_pressure_near_minimum():
    state = load_table(WATER).state(rho=1e-3, pressure=-0.6 + 1e-6)
    assert state.energy == pytest.approx((4.4 * 0.6 - 0.6 + 1e-6) / 3.4e-3, rel=1e-12)
