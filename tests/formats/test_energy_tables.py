"""HM80 and MULTI tables, which are in density and energy, and the direct tables of FEOS."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eosplug import EosError
from eosplug.formats import read

# A van der Waals-like fluid in SESAME units: e = CV T - ATTRACTION rho, P = 2/3 rho CV T - ATTRACTION rho^2.
CV = 1e-3
RHO = np.geomspace(0.1, 10, 5)
ENERGY = np.geomspace(0.1, 100, 12)


def compute_pressure(rho, temperature, attraction):
    return 2 / 3 * rho * CV * temperature - attraction * rho**2


def format_fields(words, field_format="15.8E"):
    fields = [f"{word:{field_format}}" for word in words]
    return "".join("".join(fields[i : i + 4]) + "\n" for i in range(0, len(fields), 4))


def format_hm80(temperature=None, date="20230710 \n"):
    temperature = np.tile(ENERGY / CV, (len(RHO), 1)) if temperature is None else temperature
    pressure = 1e9 * compute_pressure(RHO[:, None], ENERGY / CV, 0)
    axes = f"{np.log(100):.9e} {np.log(1e4):.9e} 5 {np.log(1e5):.9e} {np.log(1e8):.9e} 12 \n"
    rows = "".join(" ".join(f"{value:.9e}" for value in row) + "\n" for row in [*pressure, *temperature])
    return "# Material gas\n" + "#\n" * 10 + date + axes + rows


def format_multi(prefix=" 37181000       2.70000000E+00", attraction=0.5, field_format="15.8E"):
    rho = np.r_[0, RHO]
    thermal_energy = np.r_[0, ENERGY]
    temperature = np.tile(thermal_energy[:, None] / CV, (1, len(rho)))
    pressure = compute_pressure(rho, temperature, attraction)
    words = [
        *rho,
        *thermal_energy / 100,
        *-attraction * rho / 100,
        *pressure.ravel() / 100,
        *temperature.flat,
    ]
    return f"{prefix}{len(rho):15.8E}{len(thermal_energy):15.8E}\n" + format_fields(words, field_format)


def format_feos(gas, table_id=37170301):
    return f" {table_id}      {1.6e-3:15.8e}{5:15.8e}{7:15.8e}\n" + format_fields(
        gas.make_record_301()[2:], "15.8e"
    )


def assert_matches_fluid(grid, attraction):
    rho = RHO[:, None]
    nodes = grid.energy_nodes
    np.testing.assert_allclose(grid.rho, RHO, rtol=1e-7)
    np.testing.assert_array_equal(nodes.rho, grid.rho)
    np.testing.assert_allclose(grid.temperature, ENERGY / CV, rtol=1e-7)
    for table in (grid, nodes):
        energy = CV * table.temperature - attraction * rho
        pressure = compute_pressure(rho, table.temperature, attraction)
        np.testing.assert_allclose(table.energy, energy, rtol=1e-6, atol=1e-7)
        np.testing.assert_allclose(table.pressure, pressure, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("date", ["20230710 \n", ""])
def test_read_hm80_converts_units(write_sample_file, date):
    grid = read(write_sample_file(format_hm80(date=date)))
    assert_matches_fluid(grid, 0)
    assert (grid.name, grid.format, grid.log_interpolation) == ("gas", "HM80", True)


def test_read_hm80_excludes_clamped_and_non_monotonic_temperatures(write_sample_file):
    temperature = np.tile(ENERGY / CV, (len(RHO), 1))
    temperature[0, :3] = 0
    temperature[1, :3] = temperature[1, 3]
    temperature[2, 9:] = temperature[2, 8]
    temperature[3, [4, 8]] = 9e4, 150
    temperature[4] = 0
    grid = read(write_sample_file(format_hm80(temperature)))
    np.testing.assert_allclose(grid.energy_nodes.temperature, temperature)
    expected = np.tile(CV * grid.temperature, (len(RHO), 1))
    for row, (lower, upper) in enumerate([(3, 11), (3, 11), (0, 8), (0, 11)]):
        is_interior = (expected[row] > 1.001 * ENERGY[lower]) & (expected[row] < 0.999 * ENERGY[upper])
        is_exterior = (expected[row] < 0.999 * ENERGY[lower]) | (expected[row] > 1.001 * ENERGY[upper])
        np.testing.assert_allclose(grid.energy[row, is_interior], expected[row, is_interior], rtol=1e-7)
        assert np.isnan(grid.energy[row, is_exterior]).all()
    assert np.isnan(grid.pressure[4]).all()
    with pytest.raises(EosError, match="fewer than two isochores"):
        read(write_sample_file(format_hm80(0 * temperature)))


@pytest.mark.parametrize("material", ["ice", "rock"])
def test_read_hm80_preserves_constant_heat_capacity_of_woma_tables(material):
    data_directory = Path(importlib.util.find_spec("woma").origin).parent / "data"
    grid = read(data_directory / f"HM80_{material}.txt")
    assert grid.energy_nodes.pressure.shape == (100, 100)
    cv = np.diff(grid.energy) / np.diff(grid.temperature)
    assert np.isfinite(cv).mean() > 0.6
    np.testing.assert_allclose(cv[np.isfinite(cv)], np.nanmedian(cv), rtol=1e-3)


@pytest.mark.parametrize("field_format", ["15.8E", "16.8e", "15.9E"])
@pytest.mark.parametrize("prefix", [" 37181000       2.70000000E+00", " 0.37180000E+04  .27000000E+01"])
def test_read_multi_converts_units(write_sample_file, prefix, field_format):
    grid = read(write_sample_file(format_multi(prefix, field_format=field_format)))
    assert_matches_fluid(grid, 0.5)
    assert (grid.format, grid.log_interpolation, grid.messages) == ("MULTI", False, ())
    assert grid.constants == {"reference_density": 2.7}


def test_read_multi_accepts_only_zeros_as_padding(write_sample_file):
    text = format_multi().rstrip()
    assert_matches_fluid(read(write_sample_file(text + format_fields([0, 0, 0]))), 0.5)
    with pytest.raises(EosError, match=r"182 numbers, but 6 x 13 states need 181"):
        read(write_sample_file(text + format_fields([1])))


def test_read_multi_selects_table_by_id(write_sample_file):
    direct = f" 37210308      DIR.    TOT EOS{2:15.8E}{2:15.8E}\n" + format_fields(range(12))
    electron = format_multi(" 37211304      INV. ELECRO EOS", attraction=0.25)
    total = format_multi(" 37211301      INV.  TOTAL EOS")
    path = write_sample_file(electron + total + direct)
    assert_matches_fluid(read(path), 0.5)
    grid = read(path, 37211304)
    assert_matches_fluid(grid, 0.25)
    assert "only the electron part" in grid.messages[0]
    with pytest.raises(EosError, match="units depend on its writer"):
        read(path, 37210308)
    with pytest.raises(EosError, match="a second table has the id 37211301"):
        read(write_sample_file(total + total))


def test_read_multi_rejects_opacity_table(write_sample_file):
    with pytest.raises(EosError, match="opacity table"):
        read(
            write_sample_file(f" 10003000      PLANCK 1       {2:15.8E}{2:15.8E}\n" + format_fields(range(8)))
        )


def test_read_feos_uses_sesame_units(gas, write_sample_file):
    grid = read(write_sample_file(format_feos(gas)))
    gas.assert_matches(grid)
    assert (grid.format, grid.energy_nodes) == ("FEOS", None)
    assert "only the ion part" in read(write_sample_file(format_feos(gas, 37170305))).messages[0]


@pytest.mark.parametrize("layout", ["hm80", "multi", "feos"])
@settings(derandomize=True, max_examples=40, deadline=None)
@given(data=st.data())
def test_read_rejects_truncation_and_line_count_errors(gas, write_sample_file, layout, data):
    text = {"hm80": format_hm80(), "multi": format_multi(), "feos": format_feos(gas)}[layout].rstrip()
    assert read(write_sample_file(text)).pressure.size
    length = len(text) - data.draw(st.integers(1, 20) | st.integers(1, len(text) - 150))
    lines = text.split("\n")
    index = data.draw(st.integers(13, len(lines) - 1))
    for corrupt in ([text[:length]], lines[:index] + lines[index + 1 :], lines[: index + 1] + lines[index:]):
        with pytest.raises(EosError, match=r"line \d+"):
            read(write_sample_file("\n".join(corrupt)))


@pytest.mark.parametrize("format_table", [format_hm80, format_multi])
@settings(derandomize=True, max_examples=60, deadline=None)
@given(data=st.data(), character=st.sampled_from("0123456789-+. Ex"))
def test_read_handles_corrupt_character(write_sample_file, format_table, data, character):
    text = format_table()
    index = data.draw(st.integers(0, len(text) - 1))
    path = write_sample_file(text[:index] + character + text[index + 1 :])
    is_low_order_digit = character.isdigit() and text[max(index - 4, 0) : index + 1].isdigit() and index > 150
    try:
        grid = read(path)
    except EosError:
        assert not is_low_order_digit
        return
    assert grid.pressure.shape == (len(grid.rho), len(grid.temperature))
    assert (np.diff(grid.temperature, prepend=0) > 0).all()
