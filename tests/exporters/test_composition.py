"""Exports hold Z and A as means per atom, whatever the source holds."""

import h5py
import numpy as np
import pytest

import eosplug
from eosplug import EosError
from eosplug.formats import read
from exporters import export, tables

POINTS = (24, 24)
FORMATS = ("sesame", "sp5", "ionmix")
LANL_AIR = (7.37, 14.80)  # SESAME 5030


def read_mean_atom(path, format):
    """Z and A as the file holds them, parsed without our readers."""
    if format == "sp5":
        with h5py.File(path) as file:
            return [file["99999"].attrs[key][0] for key in ("meanAtomicNumber", "meanAtomicMass")]
    lines = path.read_text().splitlines()
    if format == "sesame":
        record = next(lines[i + 1] for i, line in enumerate(lines) if line[8:14] == "   201")
        return [float(record[:15]), float(record[15:30])]
    elements, fractions = (np.array(line.partition(":")[2].split(), float) for line in lines[1:3])
    return [elements @ fractions, next(float(line.split()[-1]) for line in lines if "Ion mass" in line)]


def export_mean_atom(source, format, directory):
    export(source, format, path := directory / f"table.{format}", points=POINTS)
    return read_mean_atom(path, format)


def copy_with_constants(eos, directory, **constants):
    """Return a copy of `eos` whose constants are `constants`."""
    eos.save(path := directory / "copy.eos")
    copy = eosplug.Eos.read(path)
    copy.constants = constants
    return copy


def write_stewart_solid(path, atomic_number, molar_mass, cv):
    """A linear elastic solid with a constant cv and a constant rho x Gruneisen ratio."""
    rho0 = 3.2
    modulus = 120.0
    rho_gamma = 3.0
    rho = np.linspace(3.0, 5.0, 20)
    temperature = np.geomspace(200, 4000, 20)[:, None]
    strain = 1 - rho0 / rho
    heating = temperature - 298
    pressure = modulus * strain + rho_gamma * cv * heating
    energy = (modulus * strain**2 / 2 - rho_gamma * cv * 298 * strain) / rho0 + cv * heating
    entropy = cv * (np.log(temperature) - rho_gamma * strain / rho0)
    arrays = [20, 20], rho, temperature, pressure, energy, energy - temperature * entropy
    words = np.concatenate([np.ravel(array) for array in arrays])
    header = (
        " INDEX MATID = 1 NWDS = 9\n 1 1 1 1 2\n 201 301 5 0\n RECORD TYPE = 201 NWDS = 5\n"
        f" {atomic_number} {molar_mass} {rho0} 0 298\n RECORD TYPE = 301 NWDS = {len(words)}\n"
    )
    path.write_text(header + "".join(f"{word:16.8E}\n" for word in words))
    return path


@pytest.mark.parametrize("format", FORMATS)
def test_air_keeps_lanl_values_through_round_trip(air, tmp_path, format):
    assert export_mean_atom(air, format, tmp_path) == pytest.approx(LANL_AIR, abs=0.005)
    imported = eosplug.load(tmp_path / f"table.{format}")
    assert export_mean_atom(imported, "sesame", tmp_path) == pytest.approx(LANL_AIR, abs=0.005)


@pytest.mark.parametrize("format", FORMATS)
def test_stewart_forsterite_is_exported_per_atom(tmp_path, format):
    source = write_stewart_solid(tmp_path / "solid.txt", 70, 140.691, cv=1.5e-3)
    assert export_mean_atom(source, format, tmp_path) == pytest.approx([10, 20.1], abs=0.005)


@pytest.mark.parametrize(("atoms_from_cv", "expected"), [(5.0, [13.2, 27.188]), (4.5, [0, 0])])
def test_unlisted_compound_is_counted_by_dulong_petit_or_unknown(tmp_path, atoms_from_cv, expected):
    """CaTiO3 has 5 atoms, 66 protons and 135.94 g/mol."""
    source = write_stewart_solid(tmp_path / "solid.txt", 66, 135.94, 3 * atoms_from_cv * 8.314e-3 / 135.94)
    assert export_mean_atom(source, "sesame", tmp_path) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("atomic_number", "molar_mass", "expected"),
    [
        (7.26, 28.9586, LANL_AIR),  # air, as the first release stored it
        (7, 28.9586, LANL_AIR),  # and as it wrote it to IONMIX
        (10, 18.015, (10 / 3, 6.005)),  # water
        (30, 60.084, (10, 20.028)),  # quartz
        (None, 16.043, (2, 3.2086)),  # a fitted fluid: methane
        (None, 39.948, (18, 39.948)),  # argon
        (None, 63.55, (29, 63.55)),
        (None, 44.097, (0, 0)),  # propane is not recognised
        (1, 2.014, (1, 2.014)),  # these are already per atom: deuterium, neon, polystyrene, steel
        (10, 20.18, (10, 20.18)),
        (3.5, 6.51, (3.5, 6.51)),
        (25.8, 55.37, (25.8, 55.37)),
    ],
)
def test_stored_constants_are_exported_per_atom(air, tmp_path, atomic_number, molar_mass, expected):
    numbers = {"atomic_number": atomic_number} if atomic_number else {}
    source = copy_with_constants(air, tmp_path, molar_mass=molar_mass, **numbers)
    assert export_mean_atom(source, "sesame", tmp_path) == pytest.approx(expected, rel=5e-4)


def test_woma_table_is_recognised_by_title(air, tmp_path):
    source = copy_with_constants(air, tmp_path)
    source.name = "ANEOS forsterite"
    assert export_mean_atom(source, "ionmix", tmp_path) == pytest.approx([10, 20.1], abs=0.005)


@pytest.mark.parametrize("format", FORMATS)
def test_formula_gives_mean_atom(ideal_gas, tmp_path, format):
    export_table = getattr(tables, f"export_{format}")
    path = tmp_path / "table"
    export_table(ideal_gas, path, tables.ExportRange(points=POINTS), formula="C3H8")
    assert read_mean_atom(path, format) == pytest.approx([26 / 11, 44.097 / 11], rel=5e-4)
    for formula in ("propane", "Xx2", ""):
        with pytest.raises(EosError, match="chemical formula"):
            export_table(ideal_gas, path, tables.ExportRange(points=POINTS), formula=formula)


@pytest.mark.parametrize(("format", "options"), [("sp5", {}), ("ionmix", {"molar_mass": 29.0})])
def test_placeholder_is_not_read_back_as_hydrogen(ideal_gas, tmp_path, format, options):
    export(ideal_gas, format, tmp_path / "table", points=POINTS, **options)
    constants = read(tmp_path / "table").constants
    assert "atomic_number" not in constants
    assert constants.get("molar_mass") == options.get("molar_mass")
