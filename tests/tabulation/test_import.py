"""Import of grids whose exact values are known."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from eosplug import EosError, Status
from eosplug.core.grid import Grid
from eosplug.tabulation.grid_import import convert_grid_to_table


def build_solid_grid():
    """A Mie-Gruneisen solid with tension, and no entropy column."""
    rho = np.linspace(7, 20, 60)
    t = np.geomspace(100, 5e4, 50)
    x = rho[:, None] / 8.9
    pressure = 35 * (x**4 - 1) + 2 * 8.9 * 4e-4 * t
    energy = 35 / 8.9 * (x**3 / 3 + 1 / x - 4 / 3) + 4e-4 * t
    return Grid("solid", "test", rho, t, pressure, energy)


def compute_pressure_errors(eos, grid):
    return np.abs(eos(grid.rho[:, None], grid.energy).pressure / grid.pressure - 1)


def test_import_preserves_consistent_grid():
    grid = build_solid_grid()
    eos = convert_grid_to_table(grid)
    assert np.median(compute_pressure_errors(eos, grid)) < 1e-3
    assert eos.state(rho=8.0, temperature=300).pressure == pytest.approx(
        35 * ((8 / 8.9) ** 4 - 1) + 2.136, rel=5e-3
    )


@pytest.mark.parametrize("defect", ["nan", "zero", "noise"])
@pytest.mark.parametrize("is_dense", [False, True])
@pytest.mark.parametrize("is_hot", [False, True])
def test_import_isolates_invalid_corner(defect, is_dense, is_hot):
    grid = build_solid_grid()
    corner = np.zeros((60, 50), bool)
    corner[slice(-10, None) if is_dense else slice(10), slice(-10, None) if is_hot else slice(10)] = True
    noise = np.random.default_rng(0).normal(0, 1e6, (2, 60, 50))
    p, e = {"nan": (np.nan, np.nan), "zero": (0, 0), "noise": noise}[defect]
    eos = convert_grid_to_table(
        replace(grid, pressure=np.where(corner, p, grid.pressure), energy=np.where(corner, e, grid.energy))
    )
    errors = compute_pressure_errors(eos, grid)[~corner]
    assert np.median(errors) < 2e-3
    assert np.quantile(errors, 0.9) < 3e-2
    assert eos.info["import"]["replaced"] >= 100
    status = eos.evaluate_at_temperature(grid.rho[:, None], grid.temperature).status
    assert np.all(status[ndimage.binary_erosion(corner, iterations=2)] != 0)
    assert not np.any(status[~ndimage.binary_dilation(corner, np.ones((3, 3)), iterations=5)])


def test_import_applies_maxwell_construction():
    rho = np.geomspace(0.01, 2.6, 300)
    t = np.linspace(0.86, 2, 58)
    r = rho[:, None]
    eos = convert_grid_to_table(Grid("vdw", "test", rho, t, 8 * t * r / (3 - r) - 3 * r * r, 4 * t - 3 * r))
    assert eos.state(rho=[0.5, 1.0, 1.6], temperature=0.9).pressure == pytest.approx(0.6470, rel=5e-3)


def test_import_rejects_decreasing_energy():
    grid = build_solid_grid()
    with pytest.raises(EosError, match="never rises"):
        convert_grid_to_table(replace(grid, energy=-grid.energy))


@pytest.mark.parametrize("temperature_max", [3e3, 1e7])
def test_import_preserves_tension_for_any_temperature_range(temperature_max):
    rho = np.linspace(8, 20, 60)
    t = np.geomspace(100, temperature_max, 80)
    x = rho[:, None] / 8.9
    pressure = 35 * (x**4 - 1) + 2 * rho[:, None] * 4e-4 * t
    energy = 35 / 8.9 * (x**3 / 3 + 1 / x - 4 / 3) + 4e-4 * t
    eos = convert_grid_to_table(Grid("solid", "test", rho, t, pressure, energy))
    assert eos.state(rho=rho[2], temperature=t[2]).pressure == pytest.approx(pressure[2, 2], rel=0.01)


CV = 8e-4
GRUNEISEN = 1.5


def compute_vinet_solid(rho, temperature, rho0, modulus):
    """P and e of a Vinet solid with K' = 4.5 and a constant cv and Gruneisen ratio, at rest at 298.15 K."""
    x = np.cbrt(rho0 / rho)
    eta = 1.5 * (4.5 - 1)
    growth = np.exp(eta * (1 - x))
    pressure = 3 * modulus * (1 - x) / x**2 * growth
    energy = 9 * modulus / (rho0 * eta**2) * (1 - (1 - eta * (1 - x)) * growth)
    thermal_energy = CV * (temperature - 298.15 * (rho / rho0) ** GRUNEISEN)
    return pressure + GRUNEISEN * rho * thermal_energy, energy + thermal_energy


def build_vinet_grid(rho0, sound_speed, rho_count, temperature_count, has_tension):
    rho = rho0 * np.r_[np.geomspace(0.01, 0.6, 12, endpoint=False), np.geomspace(0.6, 2.5, rho_count)]
    t = np.geomspace(100, 1500, temperature_count)
    pressure, energy = compute_vinet_solid(rho[:, None], t, rho0, rho0 * sound_speed**2)
    if not has_tension:  # the solid at P = 0 beside a vacuum
        fine = rho0 * np.linspace(0.8, 1.1, 3000)[:, None]
        isotherms = np.transpose(compute_vinet_solid(fine, t, rho0, rho0 * sound_speed**2), (2, 0, 1))
        is_expanded = np.logical_or.accumulate(pressure[::-1] < 0)[::-1]
        energy = np.where(is_expanded, [np.interp(0, p, e) for p, e in isotherms], energy)
        pressure = np.where(is_expanded, 0.0, pressure)
    return Grid("solid", "test", rho, t, pressure, energy)


@settings(max_examples=6)
@given(
    rho0=st.floats(2, 10),
    sound_speed=st.floats(3, 7),
    rho_count=st.integers(40, 150),
    temperature_count=st.integers(12, 60),
    has_tension=st.booleans(),
)
def test_import_preserves_ambient_state(
    sample_log_uniform, rho0, sound_speed, rho_count, temperature_count, has_tension
):
    eos = convert_grid_to_table(
        build_vinet_grid(rho0, sound_speed, rho_count, temperature_count, has_tension)
    )
    ambient = eos.ambient()
    assert ambient.rho == pytest.approx(rho0, rel=3e-4)
    assert ambient.sound_speed == pytest.approx(sound_speed, rel=0.01)
    assert ambient.status == 0
    assert (eos.state(rho=0.98 * rho0, temperature=298.15).pressure < 0) == has_tension
    states = eos.state(**sample_log_uniform(eos.rho_range, eos.temperature_range, 200_000))
    assert not np.any(states.status & (Status.SOFT | Status.INVALID))


@pytest.mark.parametrize("sound_speed", [4.0, 6.0])
def test_import_preserves_solid_when_dome_exceeds_range(sample_log_uniform, sound_speed):
    eos = convert_grid_to_table(build_vinet_grid(2.0, sound_speed, 90, 36, has_tension=False))
    assert eos.ambient().rho == pytest.approx(2.0, rel=1e-4)
    states = eos.state(**sample_log_uniform(eos.rho_range, eos.temperature_range, 200_000))
    assert not np.any(states.status & (Status.SOFT | Status.INVALID))


def test_import_resolves_weak_shock_in_narrow_range():
    rho = np.linspace(1.9, 2.1, 30)
    t = np.geomspace(250, 600, 20)
    eos = convert_grid_to_table(
        Grid("solid", "test", rho, t, *compute_vinet_solid(rho[:, None], t, 2.0, 32.0))
    )
    # Us = c + (K' + 1) up / 4 to first order.
    assert eos.hugoniot(0.05).shock_speed == pytest.approx(4.0 + 1.375 * 0.05, rel=2e-3)


def test_altered_status_is_independent_of_input_variable():
    """The file's pressures are 30% too high in one block, which no consistent table can follow."""
    grid = build_solid_grid()
    grid.pressure[40:44, 20:30] *= 1.3
    eos = convert_grid_to_table(grid)
    state = eos.state(rho=grid.rho[:, None], temperature=grid.temperature)
    assert np.all(state.status[41:43, 22:28] == Status.ALTERED)
    assert not state.status[:25].any()
    assert np.array_equal(eos(state.rho, state.energy).status, state.status)
    assert eos(float(state.rho[42, 25]), float(state.energy[42, 25])).status == Status.ALTERED
    assert np.array_equal(eos.state(rho=state.rho, entropy=state.entropy).status, state.status)
    region = eos.info["import"]["altered_regions"][0]
    assert region["rho"][0] <= grid.rho[41] and grid.rho[42] <= region["rho"][1]
