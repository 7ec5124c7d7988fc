"""`exact_riemann` in tension, against closed forms."""

import math

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from hydro import Side, exact_riemann

GAMMA = 4.4
P_INF = 0.6
WATER = f"stiffened-gas(gamma={GAMMA}, p_inf={P_INF})"
WATER_SOUND_SPEED = math.sqrt(GAMMA * (P_INF + 1e-4))
WATER_ESCAPE_SPEED = 2 * WATER_SOUND_SPEED / (GAMMA - 1)
ALUMINIUM = "mie-gruneisen(rho0=2.7, c0=5.33, s=1.34, gamma0=2)"


def solve_symmetric_separation(eos, speed, **state):
    return exact_riemann(Side(eos, -speed, **state), Side(eos, speed, **state))


def test_water_separating_at_two_metres_per_second_is_in_tension():
    assert solve_symmetric_separation(WATER, 0.002, rho=1, pressure=1e-4).pressure == pytest.approx(
        -3.1445e-3, abs=5e-8
    )


@pytest.mark.parametrize("speed", [1e-9, 1e-7, 1e-5, 1e-3, 0.1, 0.5, 0.9])
def test_stiffened_gas_release_matches_closed_form(speed):
    sound_speed_ratio = 1 - speed / WATER_ESCAPE_SPEED
    expected_jump = (P_INF + 1e-4) * (sound_speed_ratio ** (2 * GAMMA / (GAMMA - 1)) - 1)
    solution = solve_symmetric_separation(WATER, speed, rho=1, pressure=1e-4)
    assert not solution.void
    assert solution.pressure - 1e-4 == pytest.approx(expected_jump, rel=1e-4)
    assert solution.rho_left == pytest.approx(sound_speed_ratio ** (2 / (GAMMA - 1)), rel=1e-3)


@pytest.mark.parametrize("speed", [1e-9, 1e-7, 1e-5, 1e-3, 0.1])
def test_stiffened_gas_shock_matches_closed_form(speed):
    half_slope = (GAMMA + 1) / 4 * speed
    shock_speed = half_slope + math.hypot(half_slope, WATER_SOUND_SPEED)
    solution = solve_symmetric_separation(WATER, -speed, rho=1, pressure=1e-4)
    assert solution.pressure - 1e-4 == pytest.approx(shock_speed * speed, rel=1e-4)


def test_stiffened_gas_opens_void_past_escape_speed():
    assert not solve_symmetric_separation(WATER, 0.99 * WATER_ESCAPE_SPEED, rho=1, pressure=1e-4).void
    solution = solve_symmetric_separation(WATER, 1.01 * WATER_ESCAPE_SPEED, rho=1, pressure=1e-4)
    assert solution.void
    assert solution.sample([-1.5, -0.5, 0.5, 1.5]).rho == pytest.approx([1, 0, 0, 1], abs=1e-4)


def compute_aluminium_pressure(volume, energy):
    strain = 1 - 2.7 * volume
    hugoniot_pressure = 2.7 * 5.33**2 * strain / (1 - 1.34 * strain) ** 2
    return hugoniot_pressure * (1 - strain) + 2 * 2.7 * energy


@pytest.fixture(scope="module")
def aluminium_release():
    """(energy, speed) against specific volume on the isentrope from rest, as far as the spinodal."""

    def compute_impedance_squared(volume, state):
        pressure = compute_aluminium_pressure(volume, state[0])
        step = 1e-20j  # complex-step derivative along de = -P dv
        return -(compute_aluminium_pressure(volume + step, state[0] - pressure * step) / step).real

    def compute_derivatives(volume, state):
        impedance = math.sqrt(max(0, compute_impedance_squared(volume, state)))
        return -compute_aluminium_pressure(volume, state[0]), impedance

    compute_impedance_squared.terminal = True
    options = {"events": compute_impedance_squared, "dense_output": True, "rtol": 1e-11, "atol": 1e-14}
    return solve_ivp(compute_derivatives, (1 / 2.7, 10), [0, 0], **options)


@pytest.mark.parametrize("fraction", [1e-5, 1e-3, 0.1, 0.5, 0.9])
def test_mie_gruneisen_release_matches_integrated_formula(aluminium_release, fraction):
    volume = np.interp(fraction, [0, 1], aluminium_release.t[[0, -1]])
    energy, speed = aluminium_release.sol(volume)
    solution = solve_symmetric_separation(ALUMINIUM, speed, rho=2.7, pressure=0)
    assert solution.pressure == pytest.approx(compute_aluminium_pressure(volume, energy), rel=1e-4)
    assert solution.rho_left == pytest.approx(1 / volume, rel=1e-3)


def test_mie_gruneisen_opens_void_past_spinodal(aluminium_release):
    max_speed = aluminium_release.y[1, -1]
    assert not solve_symmetric_separation(ALUMINIUM, 0.999 * max_speed, rho=2.7, pressure=0).void
    assert solve_symmetric_separation(ALUMINIUM, 1.001 * max_speed, rho=2.7, pressure=0).void


def test_gas_carries_no_tension_from_a_stretched_liquid():
    """The liquid's face recoils at 0.068 km/s to P = 0, and the gas can follow at only 0.006."""
    gas = Side("ideal-gas(gamma=1.4)", rho=1, pressure=1e-6)
    solution = exact_riemann(Side(WATER, rho=1, pressure=-0.1), gas)
    assert solution.void
    assert solution.pressure == 0
