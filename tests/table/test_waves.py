import math

import numpy as np
import pytest

import eosplug
from eosplug import EosError


def evaluate_ideal_gas(rho, e):
    return 0.4 * rho * e, 1e3 * e, math.sqrt(0.56 * e)


@pytest.mark.parametrize("representation", ["table", "function", "model"])
def test_hugoniot_matches_ideal_gas(gas, representation):
    if representation != "table":
        gas = (
            eosplug.Closure.from_function(evaluate_ideal_gas)
            if representation == "function"
            else eosplug.load_model("ideal-gas(cv=1e-3)")
        )
    start = gas.state(rho=0.5, temperature=300.0)
    up = np.array([0, 1e-3, 0.5, 3])
    expected_speed = 0.6 * up + np.sqrt((0.6 * up) ** 2 + 0.56 * 0.3)
    shocks = gas.hugoniot(up, start)
    assert shocks.shock_speed == pytest.approx(expected_speed, rel=1e-4)
    assert shocks.pressure - start.pressure == pytest.approx(0.5 * expected_speed * up, rel=1e-4, abs=1e-12)


def test_release_conserves_riemann_invariant(gas):
    start = gas.state(rho=5.0, temperature=5000.0)
    ratio = np.array([1.0, 0.5, 0.02])
    release = gas.isentrope(start, ratio * start.pressure)
    assert release.rho == pytest.approx(5 * ratio ** (1 / 1.4), rel=1e-5)
    assert release.particle_speed == pytest.approx(5 * math.sqrt(2.8) * (1 - ratio ** (1 / 7)), abs=1e-4)


def test_weak_shock_release_doubles_particle_speed(lead):
    assert lead.isentrope(lead.hugoniot(0.2), 1e-4).particle_speed == pytest.approx(0.4, rel=5e-3)


def test_porous_hugoniot_matches_gruneisen_offset():
    """At one volume, P (1 - G (v00 - v) / 2v) is the same for every initial volume v00."""
    eos = eosplug.load("mie-gruneisen(rho0=8.93, c0=3.94, s=1.489, gamma0=2)")
    porous = eos.hugoniot([1.5, 2.0], porous_rho=7.5)
    v = 1 / porous.rho
    v0 = 1 / 8.93
    strain = 1 - 8.93 / porous.rho
    solid = 8.93 * 3.94**2 * strain / (1 - 1.489 * strain) ** 2
    assert porous.pressure == pytest.approx(solid * (1 - (v0 - v) / v0) / (1 - (1 / 7.5 - v) / v0), rel=2e-3)


def test_impedance_matching_agrees_with_linear_hugoniots(lead):
    impact = eosplug.impedance_match(eosplug.load("copper"), lead, speed=[1.0, 3.0])
    up = impact.target.particle_speed
    flyer_up = impact.flyer.particle_speed
    assert up + flyer_up == pytest.approx([1.0, 3.0])
    assert impact.flyer.pressure == pytest.approx(impact.target.pressure)
    assert impact.flyer.pressure == pytest.approx(8.93 * (3.94 + 1.489 * flyer_up) * flyer_up, rel=0.02)


def test_waves_and_from_function_reject_invalid_input(lead):
    with pytest.raises(EosError, match=">= 0"):
        lead.hugoniot(-1.0)
    with pytest.raises(EosError, match="does not reach"):
        lead.isentrope(lead.ambient(), -100.0)
    with pytest.raises(EosError, match="cannot compile"):
        eosplug.Closure.from_function(lambda rho, e: (rho, e))
