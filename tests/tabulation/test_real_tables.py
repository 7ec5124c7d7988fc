"""Import of third-party tables, compared with references that share no code with the import."""

import dataclasses
import importlib.util
import sys
from pathlib import Path

import numpy as np
import pytest

import eosplug
from eosplug import Status, audit, formats
from eosplug.tabulation.grid_import.cleaning import clean_grid
from eosplug.tabulation.grid_import.labels import build_phase_map, find_plateaus

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))

import file_reference
import imports

WOMA = Path(importlib.util.find_spec("woma").origin).parent / "data"
HYDROGEN = "swift/CD21_HHe.txt"


def load_and_score(path):
    """The table and its score, after the checks that hold for every file."""
    eos = eosplug.load(path)
    grid = formats.read(path)
    score = imports.score_import(grid, eos, file_reference.compute_reference(grid), 300_000)
    assert score.ambient_rho < 0.003 and score.ambient_sound_speed < 0.03
    assert score.hugoniot_pressure < 0.01
    assert score.soft_count == 0
    return eos, score


def test_import_infers_phases_of_unlabelled_iron(caplog):
    eos, score = load_and_score(WOMA / "ANEOS_iron_S20.txt")
    assert score.hugoniot_temperature < 0.02 and score.release_rho < 0.02
    assert score.melting_temperature < 0.01 and score.melting_heat < 0.1
    assert score.vapour_pressure < 0.1
    assert score.energy_fraction > 0.99
    states = eos.state(rho=[8.2, 7.7, 7.0, 1e-9, 1.0], temperature=[300, 2240, 3000, 3000, 3000])
    assert [eos.phases[k] for k in states.phase] == [
        "solid",
        "solid+liquid",
        "liquid",
        "vapour",
        "liquid+vapour",
    ]
    assert "Ambient: rho 8.0599 -> 8.0" in caplog.text


@pytest.mark.parametrize("plateau_stretch", [0.0, 0.01])
def test_transition_between_solids_is_not_labelled_as_melting(plateau_stretch):
    """SESAME 2140 has iron's alpha-epsilon transition and no melting. A wider plateau has more entropy."""
    clean = clean_grid(formats.read(WOMA / "SESAME_iron_2140.txt"))
    rho = clean.grid.rho * (1 + 3 * plateau_stretch * (clean.grid.rho > 8.6))
    energy = clean.grid.energy + 2 * plateau_stretch * (clean.grid.rho > 8.6)[:, None]
    clean = clean._replace(grid=dataclasses.replace(clean.grid, rho=rho, energy=energy))
    plateaus = find_plateaus(clean)
    assert plateaus.pressure[plateaus.is_solid].min() == pytest.approx(13.8, abs=0.01)
    assert build_phase_map(clean, plateaus).names == ("vapour", "condensed")


def test_transitions_between_ices_are_not_labelled_as_melting(shared_data):
    """No water is liquid below 251 K, the triple point of ices Ih and III."""
    plateaus = find_plateaus(clean_grid(formats.read(shared_data / "tables" / "swift" / "SS08_water.txt")))
    assert plateaus.temperature[plateaus.is_melting].min() == pytest.approx(251, rel=0.1)


def test_import_preserves_tension_of_labelled_iron(shared_data):
    path = shared_data / "tables" / "aneos_iron" / "NEW-SESAME-STD.TXT"
    eos, score = load_and_score(path)
    assert score.hugoniot_temperature < 0.02 and score.release_rho < 0.02
    assert score.melting_temperature < 0.01 and score.vapour_pressure < 0.1
    assert eos.state(rho=7.4, temperature=276).pressure == pytest.approx(-10.65533, rel=0.01)  # a node
    assert eos.phases[eos.ambient().phase] == "solid"


def test_imported_water_matches_iapws(tmp_path):
    rho = imports.make_density_axis(1e-6, 1.3, 120)
    temperature = np.geomspace(275, 1273, 60)
    eos, score = load_and_score(
        imports.sample_coolprop_grid("Water", rho, temperature, tmp_path / "water.csv")
    )
    assert eos.ambient().sound_speed == pytest.approx(1.4967, rel=0.01)
    assert min(score.pressure_fraction, score.energy_fraction) > 0.99
    assert eos.state(rho=0.1, temperature=373.124).pressure == pytest.approx(1.01325e-4, rel=0.01)
    liquid, steam = eos.state(pressure=1e-4, temperature=[372.0, 373.5]).rho
    assert liquid == pytest.approx(0.9592, rel=1e-3) and steam == pytest.approx(5.891e-4, rel=5e-3)
    fractions = eos.state(rho=0.1, temperature=373.124).phase_fractions
    assert fractions["vapour"] == pytest.approx((10 - 1.0435) / (1673.2 - 1.0435), rel=0.02)


def test_import_selects_liquid_ambient_state_despite_loops():
    path = WOMA / "SESAME_water_7154.txt"
    eos, _ = load_and_score(path)
    assert eos.ambient().rho == pytest.approx(0.916, rel=3e-3)
    report = audit.check(path)
    assert report["ambient"]["rho"] == report["import"]["ambient"]["file"]["rho"] != eos.ambient().rho


@pytest.mark.parametrize("name", ["CD21_HHe", "CMS19_He"])
def test_import_accepts_gas_with_invalid_cold_dense_corner(name):
    eos, score = load_and_score(WOMA / f"{name}.txt")
    assert score.hugoniot_temperature < 0.02
    assert eos.info["import"]["altered_regions"]


@pytest.mark.parametrize(
    ("name", "rho", "temperature", "pressure"),
    [("cold-dense-corner", 1.0, 1e6, 2333), ("tension-cut-when-warm", 8.0, 2400, 14.98)],
)
def test_import_keeps_local_defect_local(shared_data, name, rho, temperature, pressure):
    state = eosplug.load(shared_data.parent / "faults" / "inputs" / f"{name}.csv").state(
        rho=rho, temperature=temperature
    )
    assert state.pressure == pytest.approx(pressure, rel=0.01)
    assert state.status == 0


def test_import_excludes_and_reports_unresolved_cold_rows(shared_data):
    eos = eosplug.load(shared_data.parent / "faults" / "inputs" / "frozen-cold-rows.csv")
    state = eos.state(rho=np.geomspace(1100, 7000, 9)[:, None], temperature=np.geomspace(1e3, 1e10, 40))
    assert state.pressure == pytest.approx(2 / 3 * state.rho * state.energy, rel=0.01)
    assert eos.state(rho=2000, temperature=1e-5).status == Status.COLD
    assert "Cut from the range" in eos.info["import"]["summary"]


def test_import_extrapolates_past_invalid_dense_edge(shared_data):
    """There the hydrogen is a degenerate gas, whose pressure hardly depends on T."""
    path = shared_data / "tables" / HYDROGEN
    eos = eosplug.load(path)
    grid = formats.read(path)
    rho = grid.rho[-1] * np.array([0.98, 0.999, 1.0, 1.05])[:, None]
    pressure = eos.state(rho=rho, temperature=np.geomspace(1e5, 1e7, 30)).pressure
    assert pressure == pytest.approx(grid.pressure[-1, np.searchsorted(grid.temperature, 1e7)], rel=0.25)


def test_pressure_input_finds_ambient_water(shared_data):
    """P is not monotonic along this table's isochores near 1 bar."""
    water = eosplug.load(shared_data / "tables" / "swift" / "SS08_water.txt")
    ambient = water.ambient()
    state = water.state(rho=ambient.rho, pressure=ambient.pressure)
    assert state.pressure == pytest.approx(ambient.pressure, rel=1e-6)
    assert state.temperature == pytest.approx(ambient.temperature, abs=5)
