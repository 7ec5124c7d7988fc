"""`coolprop(NAME)`, against CoolProp's own flash."""

import importlib.metadata
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import eosplug
from eosplug import EosError
from eosplug.fluids.coolprop_terms import convert_equation
from eosplug.sources import loading

CoolProp = pytest.importorskip("CoolProp.CoolProp")

# Together these have every type of term, and one has its whole range below its critical point.
FLUIDS = ("Water", "Nitrogen", "Ammonia", "Methanol", "R125", "R22", "n-Heptane", "Fluorine", "R236EA")


def flash_random_states(name, material, count):
    """Return rho, T, and CoolProp's P, e, s and c there. c is NaN inside the dome."""
    generator = np.random.default_rng(0)
    rho = np.exp(generator.uniform(*np.log(material.rho_range), count))
    rho[::2] = generator.uniform(*material.rho_range, count // 2)
    temperature = np.exp(generator.uniform(*np.log(material.temperature_range), count))
    state = CoolProp.AbstractState("HEOS", name)
    rows = []
    for pair in zip(1e3 * rho, temperature, strict=True):
        state.update(CoolProp.DmassT_INPUTS, *pair)
        sound_speed = np.nan if state.phase() == CoolProp.iphase_twophase else state.speed_sound()
        rows.append((1e-9 * state.p(), 1e-6 * state.umass(), 1e-6 * state.smass(), 1e-3 * sound_speed))
    return rho, temperature, *np.transpose(rows)


@pytest.mark.parametrize("name", FLUIDS)
def test_model_matches_coolprop(name):
    model = eosplug.load_model(f"coolprop({name})")
    rho, temperature, pressure, energy, entropy, sound_speed = flash_random_states(name, model, 600)
    states = model.state(rho=rho, temperature=temperature)
    is_pure = np.isfinite(sound_speed)
    assert not states.status.any()
    assert np.array_equal(states.phase == model.phases.index("liquid+vapour"), ~is_pure)
    assert states.pressure == pytest.approx(pressure, rel=1e-7, abs=0)
    assert states.energy == pytest.approx(energy, abs=1e-7 * np.ptp(energy))
    assert states.entropy == pytest.approx(entropy, abs=1e-7 * np.ptp(entropy))
    assert states.sound_speed[is_pure] == pytest.approx(sound_speed[is_pure], rel=1e-7)


@pytest.mark.parametrize("name", ["R134a", "CO2"])
def test_table_is_within_1e_4_of_coolprop(name):
    table = eosplug.load(f"coolprop({name})")
    rho, temperature, pressure, energy, _, sound_speed = flash_random_states(name, table, 10_000)
    result = table(rho, energy)
    assert not result.status.any()
    for ratio in (
        result.pressure / pressure,
        result.temperature / temperature,
        result.sound_speed / sound_speed,
    ):
        assert np.nanquantile(np.abs(ratio - 1), 0.999) < 1e-4
    saturation_temperature = np.linspace(
        table.temperature_range[0], 0.99 * CoolProp.PropsSI("Tcrit", name), 20
    )
    mixture = CoolProp.PropsSI("D", "T", saturation_temperature, "Q", 0.3, name)
    fractions = table.state(rho=1e-3 * mixture, temperature=saturation_temperature).phase_fractions
    assert fractions["vapour"] == pytest.approx(0.3, abs=1e-4)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("CoolProp( nItRoGeN )", "Nitrogen"),
        ("coolprop(co2)", "CarbonDioxide"),
        ("coolprop('R717')", "Ammonia"),
        ("coolprop(HEOS::Argon)", "Argon"),
        ("coolprop(7732-18-5)", "Water"),
        ("coolprop(r1234ze(e))", "R1234ze(E)"),
        ("coolprop(1,2-dichloroethane, t_max=600)", "Dichloroethane"),
    ],
)
def test_load_model_resolves_aliases(source, expected):
    assert eosplug.load_model(source).name == f"coolprop({expected})"


def test_spec_sets_ranges():
    model = eosplug.load_model("coolprop(Argon, rho_min=1e-4, rho_max=1.0, t_min=200, t_max=300)")
    assert (model.rho_range, model.temperature_range) == ((1e-4, 1.0), (200.0, 300.0))
    expected = 1e-9 * CoolProp.PropsSI("P", "D", 500.0, "T", 250.0, "Argon")
    assert eosplug.tabulate(model).state(rho=0.5, temperature=250.0).pressure == pytest.approx(
        expected, rel=1e-5
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("coolprop(Nitrogn)", "Did you mean 'Nitrogen'"),
        ("coolprop()", "needs the name of a fluid"),
        ("coolprop(Methane&Ethane)", "is a mixture"),
        ("coolprop(R410A.mix)", "is a mixture"),
        ("coolprop(R410A)", "is a mixture"),
        ("coolprop(air)", 'built-in "air"'),
        ("coolprop(Argon, gamma=2)", "Unknown coolprop parameter 'gamma'"),
        ("coolprop(Argon, t_min=3000)", "temperature range"),
        ("coolprop(Water, t_min=200)", "t_min = 200 K is below 273.16 K"),
    ],
)
def test_load_rejects_invalid_spec(source, message):
    with pytest.raises(EosError, match=message):
        eosplug.load(source)


def test_range_that_omits_saturated_liquid_logs_warning(caplog):
    eosplug.load_model("coolprop(Fluorine)")
    assert "unstable at a higher density" in caplog.text


def test_convert_equation_rejects_unknown_term_type():
    with pytest.raises(EosError, match="unsupported type ResidualHelmholtzSAFT"):
        convert_equation({"alpha0": [], "alphar": [{"type": "ResidualHelmholtzSAFT"}]}, "Fluid")


def test_missing_coolprop_gives_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "CoolProp.CoolProp", None)
    with pytest.raises(EosError, match=r"pip install 'eosplug\[coolprop\]'"):
        eosplug.load_model("coolprop(Argon)")


def test_cache_label_depends_on_coolprop_version(monkeypatch):
    label = loading.build_spec_label("coolprop(Argon)")
    assert loading.build_spec_label("COOLPROP(argon)") == label
    assert loading.build_spec_label("coolprop(Neon)") != label
    monkeypatch.setattr(importlib.metadata, "distributions", lambda name: [SimpleNamespace(version="99")])
    assert loading.build_spec_label("coolprop(Argon)") != label


def test_model_file_needs_no_coolprop(tmp_path, monkeypatch):
    eosplug.load_model("coolprop(Ammonia)").save(tmp_path / "ammonia.model")
    expected = 1e-9 * CoolProp.PropsSI("P", "T", 300.0, "Q", 0, "Ammonia")
    monkeypatch.setitem(sys.modules, "CoolProp.CoolProp", None)
    restored = eosplug.load_model(tmp_path / "ammonia.model")
    assert restored.saturation(300.0).pressure == pytest.approx(expected, rel=1e-8)
