"""The calibration of the metal library, its hot limit, and iron on shots that it was not fitted to."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.integrate import quad
from scipy.optimize import brentq

import eosplug
from eosplug.core.units import GAS_CONSTANT
from eosplug.models.calibration.fit import calibrate_metal
from eosplug.models.calibration.parameters import METAL_DATA
from eosplug.models.derivatives import compute_properties

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
import metal_scores


def convert_to_tensors(*values):
    return torch.broadcast_tensors(*(torch.tensor(value, dtype=torch.float64) for value in values))


@pytest.fixture(scope="module")
def iron():
    return eosplug.load("iron")


@pytest.mark.parametrize("name", METAL_DATA)
def test_fluid_is_stable_above_critical_temperature(name):
    model = eosplug.load_model(name)
    temperature = np.geomspace(1.15 * METAL_DATA[name]["critical_temperature"], 1e8, 60)
    rho = np.geomspace(*model.rho_range, 150)[:, None]
    state = compute_properties(model.branches["liquid"], *convert_to_tensors(rho, temperature))
    assert (state.dp_drho > 0).all() and (state.cv > 0).all()


def test_hot_plasma_is_fully_ionised():
    rho, temperature = convert_to_tensors([1e-4], [1e8])
    state = compute_properties(eosplug.load_model("aluminium").branches["liquid"], rho, temperature)
    gas_constant = 14 * GAS_CONSTANT / 26.9815
    assert (state.pressure / (rho * temperature)).item() == pytest.approx(gas_constant, rel=0.01)
    assert state.cv.item() == pytest.approx(1.5 * gas_constant, rel=0.02)


@pytest.mark.parametrize("name", ["aluminium", "iron", "gold"])
def test_electron_pressure_follows_thomas_fermi_gas(name):
    """Against an ideal Fermi gas of More's mean charge, from 100 eV to 5 keV."""
    model = eosplug.load_model(name)
    molar_mass = model.constants["molar_mass"]

    def integrate_fermi(power, eta):
        return quad(lambda x: x**power / (1 + np.exp(x - eta)), 0, 60)[0]

    rho, temperature = convert_to_tensors(
        [[1e-3], [0.1], [model.constants["reference_density"]]], [1.2e6, 1e7, 6e7]
    )
    charge = model.mean_charge(rho, temperature).numpy()
    degeneracy = charge * rho.numpy() / (molar_mass * 8.019e-9 * temperature.numpy() ** 1.5)
    expected = charge * rho.numpy() * GAS_CONSTANT / molar_mass * temperature.numpy()
    for index, value in np.ndenumerate(degeneracy * np.sqrt(np.pi) / 2):
        eta = brentq(lambda eta, value=value: integrate_fermi(0.5, eta) - value, -40, 10)
        expected[index] *= 2 / 3 * integrate_fermi(1.5, eta) / value
    pressure = compute_properties(model.electron_free_energy, rho, temperature).pressure
    assert pressure.detach().numpy() == pytest.approx(expected, rel=0.25)


def test_iron_table_meets_calibration_targets(iron):
    limits = dict.fromkeys(("expansion", "cp", "sound_speed"), 0.05)
    limits |= {"rho": 0.003, "melting": 0.01, "boiling": 0.01, "hugoniot": 0.02, "isotherm": 0.01}
    limits["vaporisation"] = 0.05
    errors = metal_scores.score_targets("iron", iron)
    assert {key: error for key, error in errors.items() if not abs(error) < limits[key]} == {}
    state = iron.state(pressure=[1e-4, 1e-4, 12, 14], temperature=[1170, 1200, 300, 300])
    assert [iron.phases[index] for index in state.phase] == ["bcc", "fcc", "bcc", "hcp"]


def test_iron_melts_from_fcc_up_to_its_triple_point(iron):
    """The measured fcc-hcp-liquid triple point is at 90 to 100 GPa."""
    pressure = np.array([10.0, 20, 40, 60, 80, 120, 300])
    temperature = np.linspace(1500, 7000, 1101)
    names = np.array(iron.phases)[iron.state(pressure=pressure[:, None], temperature=temperature).phase]
    assert [row[np.isin(row, ["fcc", "hcp"])][-1] for row in names] == 5 * ["fcc"] + 2 * ["hcp"]


def test_iron_predicts_porous_and_terapascal_shots(iron, shared_data):
    errors = metal_scores.score_iron_shots(iron)
    assert np.abs(errors["above 1 TPa"]).max() < 0.05
    assert np.median(np.abs(errors["porous"])) < 0.03


def test_calibration_reproduces_shipped_aluminium():
    shipped = eosplug.load_model("aluminium").branches
    for name, values in calibrate_metal("aluminium")["phases"].items():
        assert values == pytest.approx(vars(shipped[name]), rel=5e-3, abs=1e-6)
