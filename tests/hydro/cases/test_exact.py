"""The exact Riemann solver against published star states and the jump conditions."""

import math

import numpy as np
import pytest

import eosplug
from hydro import Side, exact_riemann

AIR = "ideal-gas(gamma=1.4, cv=1)"


def make_gas_side(rho, velocity, pressure):
    return Side(AIR, velocity, rho=rho, pressure=pressure)


@pytest.mark.parametrize(
    ("left", "right", "star"),
    [  # Toro, table 4.3
        ((1, 0, 1), (0.125, 0, 0.1), (0.30313, 0.92745, 0.42632, 0.26557)),
        ((1, -2, 0.4), (1, 2, 0.4), (0.00189, 0, 0.02185, 0.02185)),
        ((1, 0, 1000), (1, 0, 0.01), (460.894, 19.5975, 0.57506, 5.99924)),
    ],
)
def test_exact_riemann_matches_toro_star_states(left, right, star):
    solution = exact_riemann(make_gas_side(*left), make_gas_side(*right))
    assert (solution.pressure, solution.velocity, solution.rho_left, solution.rho_right) == pytest.approx(
        star, rel=1e-5, abs=6e-6
    )


def test_rarefaction_matches_analytic_fan():
    speed = np.linspace(-1.1, -0.1, 7)
    ideal = eosplug.Closure.from_function(lambda rho, e: (0.4 * rho * e, e, math.sqrt(0.56 * abs(e))))
    sod = exact_riemann(Side(ideal, rho=1, pressure=1), Side(ideal, rho=0.125, pressure=0.1))
    flow = sod.sample(2 * speed, time=2)
    assert flow.velocity == pytest.approx((math.sqrt(1.4) + speed) / 1.2, abs=1e-5)
    assert flow.pressure == pytest.approx(flow.rho**1.4, rel=1e-5)


def test_separating_gases_open_void():
    solution = exact_riemann(make_gas_side(1, -7, 1), make_gas_side(1, 7, 1))
    edge = 7 - 5 * math.sqrt(1.4)
    assert solution.void
    assert (solution.sample([-0.98 * edge, 0, 0.98 * edge]).rho == 0).all()
    assert solution.sample(1.05 * edge).rho > 0


def test_contact_discontinuity_emits_no_wave():
    solution = exact_riemann(make_gas_side(1, 3, 1), make_gas_side(2, 3, 1))
    assert (solution.pressure, solution.velocity) == pytest.approx((1, 3))
    assert solution.sample([2.9, 3.1]).rho == pytest.approx([1, 2])


@pytest.fixture(scope="module")
def kinked_closure():
    """P(v) with a soft segment from v = 0.9 to 0.8, as in a phase transition."""

    def evaluate_state(rho, e):
        v = 1 / rho
        p = (1 - v) - 0.9 * min(max(0.9 - v, 0.0), 0.1) + 3 * max(0.8 - v, 0.0)
        return p, 300.0, v * math.sqrt(1.0 if v > 0.9 else 0.1 if v > 0.8 else 4.0)

    return eosplug.Closure.from_function(evaluate_state)


def test_phase_transition_splits_the_shock(kinked_closure):
    # A precursor to (v, P) = (0.9, 0.1), then a shock to (0.79, 0.15).
    speed = 0.1 + math.sqrt(0.05 * 0.11)
    solution = exact_riemann(
        Side(kinked_closure, speed, rho=1, energy=0), Side(kinked_closure, -speed, rho=1, energy=0)
    )
    assert solution.pressure == pytest.approx(0.15, rel=2e-3)
    assert solution.sample(0.95 - speed).pressure == pytest.approx(0.1, rel=1e-2)


def test_phase_transition_makes_a_release_shock(kinked_closure):
    # From (0.75, 0.31): a fan to v = 0.8, then one jump to (1, 0).
    speed = 0.1 + math.sqrt(0.11 * 0.2)
    sides = (Side(kinked_closure, sign * speed, rho=1 / 0.75, energy=0) for sign in (-1, 1))
    assert exact_riemann(*sides).rho_left == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_solution_conserves_mass_momentum_and_energy(seed):
    random = np.random.default_rng(seed)
    states = random.uniform([0.2, -1, 0.2], [3, 1, 5], (2, 3))
    x = np.linspace(-10, 10, 2_000_001)
    _, rho, u, _, e = exact_riemann(*(make_gas_side(*state) for state in states)).sample(x)
    totals = np.trapezoid([rho, rho * u, rho * (e + u**2 / 2)], x)
    rho, u, p = states.T
    conserved = np.array([rho, rho * u, p / 0.4 + rho * u**2 / 2])
    flux = conserved * u + [0 * p, p, p * u]
    assert totals == pytest.approx(10 * conserved.sum(axis=1) + flux[:, 0] - flux[:, 1], abs=2e-4)


def test_metal_impact_matches_impedance_matching():
    flyer = eosplug.load("tantalum")
    target = eosplug.load("lead")
    solution = exact_riemann(Side(flyer, 2.0), Side(target))
    expected = eosplug.impedance_match(flyer, target, 2.0).target
    assert (solution.pressure, solution.velocity) == pytest.approx(
        (expected.pressure, expected.particle_speed)
    )


def test_metal_sustains_tension_until_cavitation():
    slow, fast = (exact_riemann(Side("copper", -speed), Side("copper", speed)) for speed in (0.01, 2.0))
    assert slow.pressure == pytest.approx(-8.93 * 3.94 * 0.01, rel=0.03)
    assert fast.void
