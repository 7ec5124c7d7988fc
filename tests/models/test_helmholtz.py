"""Users' own free energies, their Maxwell construction, and model files."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import eosplug
from eosplug import EosError
from eosplug.core.catalog import MODEL_HEADER_MEMBER, is_model_source


def compute_van_der_waals_energy(rho, t):
    return 8 / 3 * t * (torch.log(rho / (3 - rho)) - 1.5 * torch.log(t)) - 3 * rho


def compute_lekner_coexistence(y):
    """The exact coexistence curve of Lekner (1982), Am. J. Phys. 50, 161: T, P, liquid and vapour."""
    f = (y * np.cosh(y) - np.sinh(y)) / (np.sinh(y) * np.cosh(y) - y)
    liquid, vapour = (3 * x / (1 + x) for x in (f * np.exp(y), f * np.exp(-y)))
    t = (liquid + vapour) * (3 - liquid) * (3 - vapour) / 8
    return t, liquid * vapour * (3 - liquid - vapour), liquid, vapour


@pytest.fixture(scope="module")
def fluid():
    return eosplug.Helmholtz(compute_van_der_waals_energy, rho=(1e-2, 2.8), temperature=(0.35, 30))


def test_maxwell_construction_is_exact(fluid):
    t, pressure, liquid, vapour = compute_lekner_coexistence(np.geomspace(0.02, 4, 40))
    saturation = fluid.saturation(t)
    assert np.array(saturation[1:4]) == pytest.approx(np.array([pressure, liquid, vapour]), rel=1e-7)
    inside = fluid.state(rho=1.0, temperature=t)
    assert inside.pressure == pytest.approx(pressure, rel=1e-10)
    assert {fluid.phases[index] for index in inside.phase} == {"liquid+vapour"}
    assert fluid.state(rho=1.0, temperature=t, equilibrium=False).pressure == pytest.approx(4 * t - 3)
    assert fluid.critical_point() == pytest.approx((1, 1, 1), rel=1e-10)
    assert fluid.state(rho=1.0, temperature=1 - 1e-6).cv == pytest.approx(16, rel=1e-4)


def test_state_selects_stable_root(fluid):
    t, pressure, liquid, vapour = compute_lekner_coexistence(np.array([0.5, 1.5]))
    assert fluid.state(pressure=pressure * (1 + 1e-7), temperature=t).rho == pytest.approx(liquid, rel=1e-6)
    assert fluid.state(pressure=pressure * (1 - 1e-7), temperature=t).rho == pytest.approx(vapour, rel=1e-6)


def test_spinodals_virials_and_brown_curves_are_exact(fluid):
    t = np.array([0.5, 0.8, 0.999])
    spinodals = fluid.spinodals(t)
    for rho in (spinodals.rho_liquid, spinodals.rho_vapour):
        assert rho * (3 - rho) ** 2 / 4 == pytest.approx(t)
    assert (spinodals.rho_vapour < 1).all() and (spinodals.rho_liquid > 1).all()
    virial = fluid.virial_coefficients(t)
    assert virial.second == pytest.approx(1 / 3 - 9 / (8 * t), rel=1e-8)
    assert virial.third == pytest.approx(1 / 9, rel=1e-6)
    t = np.array([1.2, 2.0, 3.0])
    curves = fluid.brown_curves(t)
    assert curves["zeno"].rho == pytest.approx(3 - 8 * t / 9)
    assert curves["boyle"].rho == pytest.approx(3 - (8 * t / 3) ** 0.5)
    assert curves["charles"].rho == pytest.approx(3 - (4 * t / 3) ** 0.5)
    assert np.isnan(curves["amagat"].rho).all()


def test_saturation_rejects_supercritical_temperature(fluid):
    assert np.isnan(fluid.saturation([1.1, np.nan]).pressure).all()
    with pytest.raises(EosError, match="critical"):
        fluid.saturation(1.1)


def test_convex_solid_carries_tension():
    def compute_solid_energy(rho, t):
        return 8 * torch.log(rho / 9) ** 2 + 4e-4 * t * torch.log((rho / 9) ** 2 * 300 / t)

    model = eosplug.Helmholtz(compute_solid_energy, rho=(7, 30), temperature=(200, 1e5))
    assert model.phases == ("single",)
    assert model.state(rho=8.0, temperature=300.0).pressure == pytest.approx(8 * (16 * np.log(8 / 9) + 0.24))


@settings(max_examples=5)
@given(st.floats(0.02, 0.3), st.floats(0.01, 0.2), st.floats(-0.1, 0.1))
def test_double_well_hull_is_common_tangent(width, height, entropy):
    """Equal parabolas in volume: the tangent's slope is their offset over their distance."""

    def compute_double_well_energy(rho, t):
        second = 20 * (1 / rho - 1 + width) ** 2 + width * (height - entropy * t)
        return torch.minimum(20 * (1 / rho - 1) ** 2, second) - t * torch.log(t)

    model = eosplug.Helmholtz(compute_double_well_energy, rho=(0.6, 3), temperature=(0.5, 2))
    t = np.linspace(0.5, 2, 9)
    pressure = height - entropy * t
    state = model.state(rho=1 / (1 - width / 2 - pressure / 40), temperature=t)
    assert state.pressure == pytest.approx(pressure, abs=1e-9)
    assert state.isothermal_modulus == pytest.approx(0, abs=1e-9)
    assert {model.phases[index] for index in state.phase} == {"dense+open"}


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda rho, t: 1.0, "using torch"),
        (lambda rho, t: np.log(t) * rho, "using torch"),
        (lambda rho, t: (rho * t).float(), "float64"),
        (lambda rho, t: torch.log(3 - rho) * t, "not finite at rho"),
    ],
)
def test_helmholtz_rejects_invalid_function(function, message):
    with pytest.raises(EosError, match=message):
        eosplug.Helmholtz(function, rho=(1, 10), temperature=(1, 2))


def test_save_rejects_function_branch(fluid, tmp_path):
    with pytest.raises(EosError, match="holds no code"):
        fluid.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_load_model_round_trips_and_rejects_corrupt_file(tmp_path):
    path = tmp_path / "lead.model"
    edited = eosplug.load_model("lead(fcc.bulk_modulus=50)")
    edited.save(path)
    assert is_model_source(path)
    assert eosplug.load_model(path).parameters == edited.parameters != eosplug.load_model("lead").parameters
    content = path.read_bytes()
    for corrupt in (content[:-30], content[:100] + bytes(8) + content[108:]):
        path.write_bytes(corrupt)
        with pytest.raises(EosError, match="truncated or corrupt"):
            eosplug.load_model(path)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"version": 99}, "version 99"),
        ({"version": 1, "model": {"Path": {}}}, "unknown type"),
        ({"version": 1, "model": 3}, "not a model"),
    ],
)
def test_load_model_rejects_unsupported_file(header, message, tmp_path):
    np.savez(
        tmp_path / "model.npz", **{MODEL_HEADER_MEMBER: np.frombuffer(json.dumps(header).encode(), np.uint8)}
    )
    with pytest.raises(EosError, match=message):
        eosplug.load_model(tmp_path / "model.npz")
