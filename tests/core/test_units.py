"""A model in each unit system, through tabulation, files and every export."""

import dataclasses
import functools
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eosplug
import exporters
from eosplug import EosError
from eosplug.core import catalog, units
from eosplug.formats import read as read_grid
from eosplug.models.analytic import FORMS
from hydro.case.materials import Material

# One g/cm^3 and one MJ/kg in each system.
SCALES = {"sesame": (1.0, 1.0), "si": (1e3, 1e6), "cgs": (1.0, 1e10)}
CV = 7.18e-4
GAS_CONSTANT = 2.87e-4
REVISION_1_DIRECTORY = Path(__file__).parents[1] / "table" / "revision1"
systems = st.sampled_from(list(SCALES))


@functools.cache
def make_gas(system):
    density, energy = SCALES[system]

    def compute_free_energy(rho, t):
        return energy * t * (GAS_CONSTANT * rho.log() + CV * (1 - t.log()))

    model = eosplug.Helmholtz(
        compute_free_energy, (1e-4 * density, 1e-2 * density), (100, 3000), "gas", system
    )
    model.constants = {"reference_density": 1.2e-3 * density, "molar_mass": 28.97, "atomic_number": 7.0}
    return model, eosplug.tabulate(model)


def assert_is_gas(material, system, rho=1.2e-3, temperature=300.0, tolerance=1e-5):
    density, energy = SCALES[system]
    state = material.state(rho=rho * density, temperature=temperature)
    assert material.units.name == system
    assert state.status == 0
    assert state.pressure == pytest.approx(rho * GAS_CONSTANT * temperature * density * energy, rel=tolerance)
    assert state.energy == pytest.approx(CV * temperature * energy, rel=tolerance)
    squared_speed = (1 + GAS_CONSTANT / CV) * GAS_CONSTANT * temperature * energy
    assert state.sound_speed == pytest.approx(squared_speed**0.5, rel=100 * tolerance)
    assert state.cv == pytest.approx(CV * energy, rel=100 * tolerance)


@given(systems, st.lists(systems, max_size=3), systems, st.floats(2e-4, 9e-3), st.floats(120, 2900))
def test_table_keeps_values_through_conversions(
    tmp_path_factory, origin, intermediate_systems, final, rho, temperature
):
    table = make_gas(origin)[1]
    path = tmp_path_factory.mktemp("units") / "gas.eos"
    table.save(path)
    for system in intermediate_systems:
        eosplug.load(path, units=system).save(path)
    loaded = eosplug.load(path, units=final)
    assert_is_gas(loaded, final, rho, temperature)
    assert loaded.constants["reference_density"] == pytest.approx(1.2e-3 * SCALES[final][0])


@settings(max_examples=9)
@given(systems, systems, systems)
@pytest.mark.parametrize("format", ["table", "native", "onnx"])
def test_export_keeps_values(tmp_path_factory, format, origin, stored, final):
    path = tmp_path_factory.mktemp("units") / "export"
    model, table = make_gas(origin)
    exporters.export(model if format == "onnx" else table, format, path, units=stored)
    loaded = eosplug.load(path / "gas.eos" if format == "native" else path, units=final)
    assert_is_gas(loaded, final)
    assert loaded.constants["reference_density"] == pytest.approx(1.2e-3 * SCALES[final][0])


@pytest.mark.parametrize("origin", SCALES)
@pytest.mark.parametrize("format", ["sesame", "sp5", "swift", "ionmix"])
def test_host_table_keeps_values(tmp_path, format, origin):
    ion_mass = 28.97 if format == "ionmix" else None
    exporters.export(make_gas(origin)[1], format, tmp_path / "export", points=(30, 20), molar_mass=ion_mass)
    grid = read_grid(tmp_path / "export", ion_mass)
    assert grid.rho[-1] == pytest.approx(1e-2, rel=0.05)
    assert grid.pressure == pytest.approx(GAS_CONSTANT * np.outer(grid.rho, grid.temperature), rel=1e-3)
    assert np.diff(grid.energy) / np.diff(grid.temperature) == pytest.approx(CV, rel=1e-2)


def test_athena_table_is_independent_of_source_units(tmp_path):
    numbers = []
    for origin in SCALES:
        exporters.export(make_gas(origin)[1], "athena", tmp_path / origin, points=(30, 20))
        lines = (tmp_path / origin).read_text().splitlines()
        numbers.append([float(token) for line in lines if not line.startswith("#") for token in line.split()])
    assert numbers[1] == pytest.approx(numbers[0], abs=1e-3)
    assert numbers[2] == pytest.approx(numbers[0], abs=1e-3)


@pytest.mark.parametrize("final", SCALES)
@pytest.mark.parametrize("stored", ["si", "cgs"])
@pytest.mark.parametrize("origin", SCALES)
def test_released_table_has_expected_values(origin, stored, final):
    assert_is_gas(
        eosplug.load(REVISION_1_DIRECTORY / f"{origin}-as-{stored}.eos", units=final), final, tolerance=2e-4
    )


def assert_has_fluid_phases(table, system):
    state = table.state(rho=np.array([0.06, 0.3, 0.75]) * SCALES[system][0], temperature=260.0)
    assert [table.phases[index] for index in state.phase] == ["vapour", "liquid+vapour", "liquid"]


@pytest.mark.parametrize("system", SCALES)
def test_released_table_has_expected_phases(system):
    table = eosplug.load(REVISION_1_DIRECTORY / "fluid-si.eos", units=system)
    assert_has_fluid_phases(table, system)
    assert table.constants["reference_density"] == pytest.approx(0.7 * SCALES[system][0])


def test_si_model_keeps_phases(tmp_path):
    def compute_free_energy(rho, t):
        return t * (188.5 * (rho / (1 - 0.97e-3 * rho)).log() + 650 * (1 - t.log())) - 188 * rho

    model = eosplug.models.Multiphase(
        "fluid", {"fluid": compute_free_energy}, (50, 800), (250, 400), units="si"
    )
    eosplug.tabulate(model, tolerance=1e-2).save(tmp_path / "fluid.eos")
    for system in SCALES:
        assert_has_fluid_phases(eosplug.load(tmp_path / "fluid.eos", units=system), system)


def test_convert_rejects_unknown_quantity_and_reduced_units():
    with pytest.raises(EosError, match="Unknown quantity 'presure'"):
        units.convert(1.0, "presure", units.SI, units.CGS)
    with pytest.raises(EosError, match="do not convert"):
        units.convert(1.0, "rho", units.REDUCED, units.SI)


def test_every_model_parameter_has_quantity():
    names = [
        (form, field.name) for form in catalog.ANALYTIC[:-1] for field in dataclasses.fields(FORMS[form])
    ]
    names += [("lead", name) for name in eosplug.load_model("lead").parameters]
    assert {catalog.get_parameter_quantity(*name) for name in names} <= units.DIMENSIONS.keys()


def test_case_converts_metal_parameters(monkeypatch):
    monkeypatch.setattr(eosplug, "load", lambda source, **options: source)
    material = Material({"model": "lead", "fcc.bulk_modulus": 55e9, "fcc.density": 11.6e3})
    _, parameters = catalog.parse_spec(material.load_closure(units.SI))
    assert parameters == pytest.approx({"fcc.bulk_modulus": 55.0, "fcc.density": 11.6})
