"""Mixed cells of ideal and stiffened gases, whose equilibria are known exactly."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import eosplug
from eosplug import Closure

# (gamma, p_inf, cv) in SESAME units: air, helium and water.
PARAMETERS = np.array([[1.4, 0.0, 7.18e-4], [5 / 3, 0.0, 3.12e-3], [4.4, 0.6, 5.9e-4]])
GAMMA, P_INF, CV = PARAMETERS.T[..., None]


def make_exact_closure(gamma, p_inf, cv):
    def stiffened_gas(rho, e):
        pressure = (gamma - 1) * rho * e - gamma * p_inf
        return pressure, (e - p_inf / rho) / cv, math.sqrt(gamma * (pressure + p_inf) / rho)

    return Closure.from_function(stiffened_gas, rho=(0.5, 2.0) if p_inf else (1e-6, 1.0))


@pytest.fixture(scope="module", params=["functions", "tables"])
def gases(request):
    """The materials, and the relative accuracy of their states."""
    if request.param == "functions":
        return [make_exact_closure(*row) for row in PARAMETERS.tolist()], 1e-8
    specs = (
        "ideal-gas(gamma=1.4, cv=7.18e-4)",
        f"ideal-gas(gamma={5 / 3}, cv=3.12e-3)",
        "stiffened-gas(gamma=4.4, p_inf=0.6)",
    )
    return [eosplug.load(spec) for spec in specs], 2e-5


def compute_material_states(pressure, temperature):
    rho = (pressure + P_INF) / ((GAMMA - 1) * CV * temperature)
    return rho, CV * temperature + P_INF / rho


def draw_equilibria(count=500):
    random = np.random.default_rng(0)
    weights = 10 ** random.uniform(-8, 0, (3, count))
    pressure = 10 ** random.uniform(-2, 1, count)
    temperature = random.uniform(250, 3000, count)
    return weights / weights.sum(axis=0), pressure, temperature


@pytest.mark.parametrize("fixed", ["energy", "temperature"])
def test_solve_pte_matches_stiffened_gas_mixture(gases, fixed):
    materials, tolerance = gases
    fractions, pressure, temperature = draw_equilibria()
    material_rho, material_energy = compute_material_states(pressure, temperature)
    rho = 1 / (fractions / material_rho).sum(axis=0)
    inputs = {"energy": (fractions * material_energy).sum(axis=0), "temperature": temperature}
    mixture = eosplug.solve_pte(materials, fractions, rho, **{fixed: inputs[fixed]})
    assert not mixture.status.any()
    assert_allclose(mixture.pressure, pressure, rtol=tolerance, atol=0.1 * tolerance)
    assert_allclose(mixture.temperature, temperature, rtol=tolerance)
    assert_allclose(mixture.energy, inputs["energy"], rtol=tolerance)
    assert_allclose(mixture.material_rho, material_rho, rtol=10 * tolerance)
    # From the mixture's Gibbs energy: -dv/dP on an isentrope is -v_P - T v_T^2 / cp.
    v_p = -(fractions / material_rho / (pressure + P_INF)).sum(axis=0)
    v_t = 1 / (rho * temperature)
    cp = (fractions * GAMMA * CV).sum(axis=0)
    sound_speed = 1 / (rho * np.sqrt(-v_p - temperature * v_t**2 / cp))
    assert_allclose(mixture.sound_speed, sound_speed, rtol=max(30 * tolerance, 2e-6))


def test_pressure_equilibrium_matches_stiffened_gas_relaxation(gases):
    materials, tolerance = gases
    fractions, pressure, temperature = draw_equilibria()
    initial_pressure = pressure * np.random.default_rng(1).uniform(0.2, 5, fractions.shape)
    rho, energy = compute_material_states(initial_pressure, temperature)
    mixture = eosplug.solve_pressure_equilibrium(materials, fractions, rho, energy)
    assert not mixture.status.any()
    # Saurel, Petitpas and Berry (2009): the volumes after work at the final pressure.
    final = mixture.pressure
    volume = (initial_pressure + GAMMA * P_INF + (GAMMA - 1) * final) / (GAMMA * (final + P_INF)) / rho
    assert_allclose((fractions * volume).sum(axis=0), (fractions / rho).sum(axis=0), rtol=tolerance)
    assert_allclose(mixture.material_rho, 1 / volume, rtol=tolerance)
    assert_allclose(mixture.energy, (fractions * energy).sum(axis=0), rtol=1e-13)
    compressibility = (fractions * volume / (GAMMA * (final + P_INF))).sum(axis=0)
    sound_speed = (fractions * volume).sum(axis=0) / np.sqrt(compressibility)
    assert_allclose(mixture.sound_speed, sound_speed, rtol=max(30 * tolerance, 2e-6))


@pytest.mark.parametrize("material_count", [32, 33, 40, 256])
def test_solve_pte_handles_many_materials(gases, material_count):
    materials, tolerance = gases
    indices = np.arange(material_count) % 3
    material_rho, material_energy = compute_material_states(0.5, 800.0)
    rho = 1 / np.mean(1 / material_rho[indices])
    mixture = eosplug.solve_pte(
        [materials[k] for k in indices],
        np.full(material_count, 1 / material_count),
        np.full(19, rho),
        material_energy[indices].mean(),
    )
    assert_allclose(mixture.pressure, 0.5, rtol=tolerance)
    assert_allclose(mixture.temperature, 800.0, rtol=tolerance)
