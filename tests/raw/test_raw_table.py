"""A raw table returns the file's values, interpolated as its host would."""

import ctypes
import ctypes.util
import platform

import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

import eosplug
from eosplug import Status, formats
from eosplug.core.grid import EnergyNodes, Grid
from eosplug.raw.table import RawTable

RHO = np.geomspace(1e-4, 1e-1, 7)
TEMPERATURE = np.geomspace(100, 1e4, 6)
CV = 7e-4


def make_ideal_gas_grid(**changes):
    energy = np.tile(CV * TEMPERATURE, (RHO.size, 1))
    fields = {"pressure": 0.4 * RHO[:, None] * energy, "energy": energy}
    fields["entropy"] = CV * np.log(TEMPERATURE / RHO[:, None] ** 0.4)
    return Grid("gas", "test", RHO, TEMPERATURE, **fields | changes)


def draw_states(count=200):
    generator = np.random.default_rng(0)
    return [np.exp(generator.uniform(*np.log(axis[[0, -1]]), count)) for axis in (RHO, TEMPERATURE)]


def test_inconsistent_grid_is_bilinear_for_each_input_pair(write_csv_grid):
    generator = np.random.default_rng(1)
    pressure, energy = generator.uniform(0.1, 1, (2, RHO.size, TEMPERATURE.size)).cumsum(axis=2) - 2
    raw = eosplug.load(write_csv_grid(RHO, TEMPERATURE, pressure, energy), raw=True)
    rho, temperature = draw_states()
    expected_pressure, expected_energy = (
        RegularGridInterpolator((RHO, TEMPERATURE), values)((rho, temperature))
        for values in (pressure, energy)
    )
    expected = {"temperature": temperature, "pressure": expected_pressure, "energy": expected_energy}
    for name, values in expected.items():
        state = raw.state(rho=rho, **{name: values})
        for output_name, output_values in expected.items():
            assert getattr(state, output_name) == pytest.approx(output_values, rel=1e-9)

    step = 1e-7 * rho
    compressed = raw(rho + step, expected_energy + expected_pressure * step / rho**2).pressure
    sound_speed_squared = (compressed - expected_pressure) / step
    lookup = raw(rho, expected_energy)
    is_stable = sound_speed_squared > 0
    assert 0 < is_stable.sum() < rho.size
    assert np.array_equal(lookup.status, np.where(is_stable, 0, Status.SOFT))
    assert lookup.sound_speed[is_stable] ** 2 == pytest.approx(sound_speed_squared[is_stable], rel=1e-2)


def test_logarithmic_scheme_reproduces_ideal_gas_waves_in_si_units():
    raw = RawTable(make_ideal_gas_grid(log_interpolation=True)).in_units("si")
    ambient = raw.ambient()
    gas_constant = 0.4e6 * CV
    sound_speed = np.sqrt(1.4 * gas_constant * 298.15)
    assert (ambient.rho, ambient.sound_speed) == pytest.approx((1e5 / gas_constant / 298.15, sound_speed))
    shock = raw.hugoniot(1000.0)
    assert shock.shock_speed == pytest.approx(600 + np.hypot(600, sound_speed))
    assert raw.isentrope(shock, 1e5).rho == pytest.approx(shock.rho * (1e5 / shock.pressure) ** (1 / 1.4))


def test_swift_table_keeps_its_nodes_and_its_sound_speed(shared_data):
    path = shared_data / "tables/swift/SS08_water.txt"
    raw = eosplug.load(path, raw=True)
    grid = formats.read(path)
    state = raw.state(rho=grid.rho[:, None], temperature=grid.temperature)
    assert (grid.pressure < 0).any()
    np.testing.assert_allclose([state.pressure, state.energy], [grid.pressure, grid.energy], rtol=1e-9)
    is_monotonic = (np.diff(grid.energy) > 0).all(axis=1)
    lookup = raw(grid.rho[is_monotonic, None], grid.energy[is_monotonic])
    np.testing.assert_allclose(lookup.pressure, grid.pressure[is_monotonic], rtol=1e-8)
    has_sound_speed = np.isfinite(grid.sound_speed)
    np.testing.assert_allclose(
        state.sound_speed[has_sound_speed], grid.sound_speed[has_sound_speed], rtol=1e-9
    )
    assert (raw.ambient().rho, raw.ambient().sound_speed) == pytest.approx((0.997, 1.497), rel=0.015)


def test_energy_nodes_take_precedence_over_resampled_grid():
    thermal_energy = np.array([0.1, 1.0, 4.0])
    cold_energy = 30 * RHO[:, None]
    temperature = thermal_energy * (1000 + 1e4 * RHO[:, None])
    nodes = EnergyNodes(RHO, cold_energy + thermal_energy, temperature, 2 * RHO[:, None] * thermal_energy)
    lookup = RawTable(make_ideal_gas_grid(energy_nodes=nodes))(0.05, 30 * 0.05 + 2.0)
    assert (lookup.pressure, lookup.temperature) == pytest.approx((0.2, 3000.0))


def test_ambient_is_densest_root_of_isotherm_with_loop(write_csv_grid):
    pressure = np.array([1e-5, 1e-3, -1.0, 1.0 + 2e-4, 5.0])[:, None]
    path = write_csv_grid([1e-4, 0.01, 0.8, 1.0, 1.2], [200.0, 400.0], pressure, [0.2, 0.4])
    assert eosplug.load(path, raw=True).ambient().rho == pytest.approx(0.9)


@pytest.mark.parametrize("log_interpolation", [False, True])
def test_status_bits_and_no_floating_point_flags(log_interpolation):
    grid = make_ideal_gas_grid(log_interpolation=log_interpolation)
    grid.pressure[3, 2] = np.nan
    raw = RawTable(grid)
    cases = [
        (RHO[0], CV * 100, 0),
        (RHO[-1], CV * 1e4, 0),
        (1e-5, 1.0, Status.THIN),
        (1.0, 1.0, Status.DENSE),
        (1e-3, -1.0, Status.COLD),
        (1e-3, 100.0, Status.HOT),
        (RHO[3], CV * TEMPERATURE[2], Status.ALTERED),
        (0.0, 1.0, Status.INVALID),
        (1e-3, np.nan, Status.INVALID),
        (1e300, 1e300, Status.INVALID),
    ]
    rho, energy, expected = map(np.array, zip(*cases, strict=True))
    lookup = raw(rho, energy)
    assert lookup.status.tolist() == expected.tolist()
    is_exact = np.isin(expected, [0, Status.THIN, Status.DENSE, Status.HOT, Status.ALTERED])
    assert lookup.pressure[is_exact] == pytest.approx(0.4 * rho[is_exact] * energy[is_exact])

    if platform.machine() == "x86_64" and platform.system() == "Linux":
        libm = ctypes.CDLL(ctypes.util.find_library("m"))
        invalid_zero_overflow = 0x1 | 0x4 | 0x8
        address, context = raw.callback
        callback = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 8)(address)
        pointers = [values.ctypes.data for values in (rho, energy, *lookup)]
        libm.feclearexcept(invalid_zero_overflow)
        callback(context, rho.size, *pointers)
        assert libm.fetestexcept(invalid_zero_overflow) == 0


def test_load_rejects_raw_for_other_sources(tmp_path):
    table = eosplug.load("air")
    table.save(tmp_path / "gas.eos")
    for source in ("lead", "ideal-gas(gamma=1.4)", table, tmp_path / "gas.eos"):
        with pytest.raises(eosplug.EosError, match="`raw` needs a table file of another code"):
            eosplug.load(source, raw=True)
