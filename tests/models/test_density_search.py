"""The joint Newton search of models, checked by the conditions that it solves."""

import numpy as np
import pytest

import eosplug
from eosplug.core.material import Material
from eosplug.models import Model


@pytest.fixture
def lead(monkeypatch):
    """Lead, with the derivative-free search disabled."""
    monkeypatch.delattr(Material, "_solve_density")
    return eosplug.load_model("lead")


@pytest.mark.parametrize("porosity", [0.0, 0.4])
def test_hugoniot_meets_jump_conditions_in_few_evaluations(lead, monkeypatch, porosity):
    start = lead.ambient()
    rho0 = start.rho * (1 - porosity)
    up = np.append(np.linspace(0.02, 3.0, 150), [1e-3, 10.0, 50.0])
    calls = []
    compute_fields = Model._compute_fields
    monkeypatch.setattr(Model, "_compute_fields", lambda *args: calls.append(1) or compute_fields(*args))
    shock = lead.hugoniot(up, start, porous_rho=rho0)
    assert len(calls) <= 30
    assert any("+liquid" in lead.phases[index] for index in shock.phase)
    state = lead.state(rho=shock.rho, energy=shock.energy)
    strain = 1 - rho0 / shock.rho
    np.testing.assert_allclose(state.pressure, start.pressure + rho0 * up**2 / strain, rtol=1e-8)
    work = (state.pressure + start.pressure) * strain / (2 * rho0)
    np.testing.assert_allclose(state.energy - start.energy, work, rtol=1e-8)


def test_isentrope_passes_through_triple_point(lead):
    """A melt that is half frozen at 1 bar stays so down to the triple point, and then sublimates."""
    solid, liquid = lead.state(pressure=1e-4, temperature=[590.0, 610.0]).entropy
    start = lead.state(rho=11.0, entropy=(solid + liquid) / 2)
    pressure = np.geomspace(1e-17, 10.0, 19)
    wave = lead.isentrope(start, pressure)
    state = lead.state(rho=wave.rho, energy=wave.energy)
    np.testing.assert_allclose(state.pressure, pressure, rtol=1e-7, atol=1e-13)
    np.testing.assert_allclose(state.entropy, start.entropy, rtol=1e-12)
