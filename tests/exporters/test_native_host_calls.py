"""The native library's fields, properties, phases and memory mapping."""

import itertools
import json
import re
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import eosplug
from eosplug import Eos, EosError, Status
from eosplug.table import file
from eosplug.table.phase_map import PhaseMap
from exporters import export

TESTS = Path(__file__).parents[1]
STORED_TABLES = sorted([*TESTS.glob("released/*/*.eos"), *TESTS.glob("table/revision1/*.eos")])
MULTIPHASE_TABLE = TESTS / "released" / "cde4881" / "multiphase.eos"


@pytest.fixture(scope="module")
def table(open_native, native_directory):
    return open_native(native_directory / "copper.eos")


def draw_states(eos, count, seed=0):
    """Half are at any density, and half are condensed."""
    random = np.random.default_rng(seed)
    rho_min = random.choice([eos.rho_range[0], eos.cavitation_density or eos.rho_range[0]], count)
    rho = np.exp(random.uniform(np.log(rho_min), np.log(eos.rho_range[1])))
    return eos.state(rho=rho, temperature=np.exp(random.uniform(*np.log(eos.temperature_range), count)))


def call_melting(table, rho):
    return np.array(table.call_function("eval_melting", rho, output_count=2, has_status=False))


@given(st.data(), st.sampled_from([0, 1, 2, 9, 1100]), st.integers(0, 3))
def test_any_subset_of_fields_matches_python(table, copper, data, count, input_index):
    name = table.INPUTS[input_index]
    fields = data.draw(st.sets(st.sampled_from(table.FIELDS)))
    states = draw_states(copper, count, seed=len(fields))
    values = getattr(states, name)
    values[1:2] = np.nan
    state = copper.state(rho=states.rho, **{name: values})
    dp_dt = state.gruneisen * state.rho * state.cv
    expected = vars(state) | {
        "dp_drho_t": state.isothermal_modulus / state.rho,
        "dp_dt": dp_dt,
        "de_drho_t": (state.pressure - state.temperature * dp_dt) / state.rho**2,
    }
    for field, actual in vars(table.evaluate_fields(states.rho, name, values, fields)).items():
        np.testing.assert_allclose(actual, expected[field], rtol=1e-6, atol=1e-12, err_msg=field)


@pytest.mark.parametrize("count", [1, 9, 1100])
def test_each_subset_of_closure_fields_matches_eval(table, copper, count):
    states = draw_states(copper, count)
    names = "pressure", "temperature", "sound_speed", "status"
    expected = dict(
        zip(names, table.call_function("eval", states.rho, states.energy, output_count=3), strict=True)
    )
    for is_requested in itertools.product([False, True], repeat=len(names)):
        fields = list(itertools.compress(names, is_requested))
        for name, actual in vars(table.evaluate_fields(states.rho, "energy", states.energy, fields)).items():
            np.testing.assert_allclose(actual, expected[name], rtol=1e-9)


def test_derivatives_match_finite_differences(table):
    rho = np.array([8.93, 8.93, 14.0, 3.0, 1e-3])  # solid, melting, liquid, boiling and vapour
    temperature = np.array([300.0, 1800.0, 2e4, 4000.0, 9000.0])
    dp_drho, dp_dt, de_drho, de_dt, _ = table.call_function(
        "eval_derivatives_rho_t", rho, temperature, output_count=4
    )

    def compute_differences(rho_step, temperature_step):
        high, low = (
            np.array(
                table.call_function(
                    "eval_rho_t", rho + k * rho_step, temperature + k * temperature_step, output_count=3
                )[:2]
            )
            for k in (1, -1)
        )
        return (high - low) / (2 * (rho_step + temperature_step))

    np.testing.assert_allclose([de_drho, dp_drho], compute_differences(1e-5 * rho, 0), rtol=1e-4, atol=1e-7)
    np.testing.assert_allclose([de_dt, dp_dt], compute_differences(0, 1e-5 * temperature), rtol=1e-4)


def test_ideal_gas_has_closed_form_density_entropy_and_cold_curve(open_native, ideal_gas):
    table = open_native(ideal_gas.in_units("si"))
    gas_constant, cv = 0.4 * 718, 718
    pressure, temperature = np.geomspace([1e3, 50], [1e9, 1e5], 600).T
    rho, e, sound_speed, status = table.call_function("eval_p_t", pressure, temperature, output_count=3)
    expected = [pressure / (gas_constant * temperature), cv * temperature, np.sqrt(1.4 * pressure / rho)]
    np.testing.assert_allclose([rho, e, sound_speed], expected, rtol=1e-4)
    assert not status.any()
    entropy, _ = table.call_function("eval_entropy", rho, e, output_count=1)
    np.testing.assert_allclose(entropy - entropy[0], cv * np.log(e / e[0] * (rho[0] / rho) ** 0.4), atol=1e-3)
    lowest = ideal_gas.temperature_range[0]
    *cold, status = table.call_function("eval_cold_curve", rho, output_count=3)
    expected = np.broadcast_arrays(cv * lowest, rho * gas_constant * lowest, gas_constant * lowest)
    np.testing.assert_allclose(cold, expected, rtol=5e-4)
    assert not status.any()
    properties = table.properties
    assert (properties.energy_min, properties.energy_max) == pytest.approx(
        cv * np.array(ideal_gas.temperature_range), 1e-4
    )
    assert properties.pressure_max == pytest.approx(0.4 * properties.rho_max * properties.energy_max, 1e-4)
    assert np.isnan(
        [properties.atomic_mass, properties.reference_density, *call_melting(table, 1.0)[0]]
    ).all()


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("inputs", [(np.nan, 300), (np.inf, 300), (1, 0), (1, -5), (1, np.nan), (-1e3, 300)])
def test_pressure_temperature_without_state_is_invalid(table, inputs, count):
    *fields, status = table.call_function("eval_p_t", *np.repeat([inputs], count, axis=0).T, output_count=3)
    assert np.isnan(fields).all()
    assert (status & Status.INVALID).all()


@pytest.mark.parametrize("name", ["copper", "lead"])
def test_melting_matches_model_at_ambient_pressure_and_brackets_the_melt(open_native, name):
    eos = eosplug.load(name)
    table = open_native(eos)
    measured = {"copper": 1357.77, "lead": 600.61}[name]  # CRC Handbook, at 1 bar
    solid, liquid = eos.state(pressure=1e-4, temperature=measured * np.array([0.998, 1.002])).rho
    assert call_melting(table, [solid, liquid, 1.0]).ravel()[[0, 4, 2, 5]] == pytest.approx(
        measured, rel=0.01
    )
    rho = np.geomspace(0.9, 4, 150) * eos.constants["reference_density"]
    temperatures = call_melting(table, rho)
    np.testing.assert_allclose(eos.evaluate_melting(rho), temperatures, rtol=1e-8)
    scan = np.geomspace(*eos.temperature_range, 400)
    is_before, is_after = scan < temperatures[0, :, None], scan > temperatures[1, :, None]
    melt = eos.state(rho=rho[:, None], temperature=scan).phase_fractions["liquid"]
    assert (melt[is_before] == 0).all()
    assert (melt[is_after] == 1).all()
    # Lead under 3 GPa of tension is partly molten at the lowest temperature, so its solidus is out of range.
    has_solidus = melt[:, 0] == 0
    np.testing.assert_array_equal(np.isfinite(temperatures[0]), has_solidus)
    near = eos.state(rho=rho, temperature=temperatures * (1 + 1e-5 * np.array([[1], [-1]])))
    assert (near.phase_fractions["liquid"][0, has_solidus] > 0).all()
    assert (near.phase_fractions["liquid"][1] < 1).all()
    assert np.isnan(call_melting(table, [np.nan, -1, 0, 1e3, 1e-9])).all()


def check_table_against_python(table, eos):
    states = draw_states(eos, 3000)
    properties = table.properties
    assert (properties.rho_min, properties.rho_max) == eos.rho_range
    assert (properties.temperature_min, properties.temperature_max) == eos.temperature_range
    assert properties.energy_min <= states.energy.min() < states.energy.max() <= properties.energy_max
    assert properties.pressure_min <= states.pressure.min() < states.pressure.max() <= properties.pressure_max
    expected = eos.constants.get("reference_density", np.nan)
    assert properties.reference_density == pytest.approx(expected, nan_ok=True)
    fractions = eos.state(rho=states.rho, energy=states.energy).phase_fractions
    assert table.phase_names == list(fractions)
    actual = table.evaluate_fractions(states.rho, states.energy)
    np.testing.assert_allclose(actual, list(fractions.values()), atol=1e-8)
    rho = states.rho[:100]
    np.testing.assert_allclose(call_melting(table, rho), eos.evaluate_melting(rho), rtol=1e-8)
    cold = eos.evaluate_cold_curve(rho)
    np.testing.assert_allclose(
        table.call_function("eval_cold_curve", rho, output_count=3)[0], cold.energy, 1e-8, 1e-12
    )
    inputs = states.pressure[:100], states.temperature[:100]
    expected = eos.state(pressure=inputs[0], temperature=inputs[1]).energy
    np.testing.assert_allclose(
        table.call_function("eval_p_t", *inputs, output_count=3)[1], expected, rtol=1e-6
    )


@pytest.mark.parametrize("path", STORED_TABLES, ids=lambda path: path.name)
def test_released_table_matches_python(open_native, path):
    check_table_against_python(open_native(path), Eos.read(path))


def test_metal_matches_python(open_native, table, copper):
    check_table_against_python(open_native(copper.in_units("si")), copper.in_units("si"))
    edge = copper.state(rho=copper.cavitation_density * (1 + 1e-9), temperature=100.0)
    assert table.properties.pressure_min == pytest.approx(edge.pressure, rel=1e-6)
    cold = copper.state(rho=np.linspace(8.5, 9.5, 5000), temperature=100.0)
    assert table.properties.energy_min == pytest.approx(cold.energy.min(), rel=1e-6)
    assert np.isnan(table.evaluate_fractions(np.array([-1.0]), np.array([1.0]))).all()


def test_format_1_table_melts_within_its_phase_map_spacing(open_native, table):
    np.testing.assert_allclose(
        call_melting(open_native(MULTIPHASE_TABLE), 8.5), call_melting(table, 8.5), 0.02
    )


def test_imported_table_matches_python_and_melts_as_its_file_does(open_native, shared_data):
    eos = eosplug.load(shared_data / "tables" / "aneos_iron" / "NEW-SESAME-STD.TXT")
    table = open_native(eos)
    check_table_against_python(table, eos)
    solid = eos.state(pressure=1e-4, temperature=1750.0)
    assert call_melting(table, solid.rho)[0] == pytest.approx(1811, rel=0.03)  # CRC Handbook, at 1 bar
    assert np.isnan(call_melting(table, 1.0)).all()  # the file does not say where its dome is solid


def test_mean_atom_is_per_atom(open_native, table, air, tmp_path):
    def read_mean_atom(source):
        properties = open_native(source).properties
        return properties.atomic_number, properties.atomic_mass

    assert (table.properties.atomic_number, table.properties.atomic_mass) == (29, 63.546)
    assert read_mean_atom(MULTIPHASE_TABLE) == (29, 63.546)
    assert read_mean_atom(air) == pytest.approx((7.37, 14.80), rel=1e-3)  # SESAME 5030
    export(air, "native", tmp_path, units="si", formula="CO2")
    assert read_mean_atom(tmp_path / "air.eos") == pytest.approx((22 / 3, 44.009 / 3), rel=1e-4)


@pytest.mark.parametrize("level", [0, 1, 9])
def test_open_decodes_any_phase_names_and_compression(open_native, tmp_path, monkeypatch, level):
    eos = Eos.read(MULTIPHASE_TABLE)
    names = ('α "iron" \\ [1], 𝛿', "Dense\tMELT", 'α "iron" \\ [1], 𝛿+Dense\tMELT')
    original = eos._phase_map
    compress = zlib.compress
    monkeypatch.setattr(zlib, "compress", lambda data: compress(data, level))
    description = eos._description | {"name": 'a "units": "si", {'}
    phases = PhaseMap(names, original.rho, original.temperature, original.labels)
    table = open_native(Eos(eos.data, description, phases))
    assert table.phase_names == list(names[:2])
    np.testing.assert_allclose(call_melting(table, 8.5).ravel(), eos.evaluate_melting(8.5), rtol=1e-8)


@pytest.mark.parametrize(
    ("changes", "phase_bytes", "message"),
    [
        ({"rho_range": None}, None, "rho_range"),
        ({"units": "furlongs"}, None, "no units"),
        ({"phases": []}, None, "no phases"),
        ({"phases": [1]}, None, "list of phases"),
        ({"phase_map_shape": [1e9, 1e9]}, None, "phase_map_shape"),
        ({"phase_map_shape": [3, 3]}, None, "phase map is corrupt"),
        ({}, 100, "phase map is corrupt"),
    ],
)
def test_open_rejects_invalid_description(open_native, tmp_path, changes, phase_bytes, message):
    content = MULTIPHASE_TABLE.read_bytes()
    magic, version, _, *sizes = file.PREFIX.unpack_from(content)
    text_start = file.PREFIX.size + sizes[0]
    description = json.loads(content[text_start : text_start + sizes[1]]) | changes
    sections = (
        content[file.PREFIX.size : text_start],
        json.dumps(description).encode(),
        content[-sizes[2] :][:phase_bytes],
    )
    body = b"".join(sections)
    (tmp_path / "bad.eos").write_bytes(
        file.PREFIX.pack(magic, version, zlib.crc32(body), *map(len, sections)) + body
    )
    with pytest.raises(EosError, match=message):
        open_native(tmp_path / "bad.eos")


def test_open_reads_numbers_in_locale_with_decimal_comma(native_directory, tmp_path):
    (tmp_path / "comma").write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    )
    subprocess.run(["localedef", "-c", "-i", "comma", "./xx_XX"], cwd=tmp_path, capture_output=True)
    if not (tmp_path / "xx_XX" / "LC_NUMERIC").exists():
        pytest.skip("localedef cannot build a locale")
    (tmp_path / "host.c").write_text("""
        #include <locale.h>
        #include <stdio.h>
        #include "eosplug.h"
        int main(void) {
            setlocale(LC_NUMERIC, "xx_XX");
            printf("%g", eosplug_get_properties(eosplug_open("copper.eos"))->reference_density);
        }
    """)
    inputs = f"-I{native_directory}", "host.c", native_directory / "libeosplug.a", "-lm"
    subprocess.run(["cc", *inputs], cwd=tmp_path, check=True)
    assert (
        subprocess.check_output(tmp_path / "a.out", cwd=native_directory, env={"LOCPATH": tmp_path})
        == b"8,935"
    )


def read_mapping_kilobytes(path):
    """The fields of this process's mappings of `path`, summed."""
    totals = {}
    for entry in re.split(r"\n(?=[0-9a-f]+-)", Path("/proc/self/smaps").read_text()):
        if str(path) in entry.partition("\n")[0]:
            for name, size in re.findall(r"(\w+): +(\d+) kB", entry):
                totals[name] = totals.get(name, 0) + int(size)
    return totals


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_processes_share_mapped_table(open_native, native_directory, copper, tmp_path):
    path = tmp_path / "shared.eos"
    copper.save(path)
    open_native(path, "eosplug_open_copy")
    assert not read_mapping_kilobytes(path)
    table = open_native(path)
    modified = table.apply_modifier("shift_energy", 1.0)
    script = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).eosplug_open(sys.argv[2].encode()); input('\\n')"
    command = [sys.executable, "-u", "-c", script, native_directory / "libeosplug.so", path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other_rank:
        other_rank.stdout.readline()
        sizes = read_mapping_kilobytes(path)
        other_rank.communicate(b"\n")
    assert sizes["Shared_Clean"] + sizes["Shared_Dirty"] == sizes["Rss"] >= path.stat().st_size // 1024
    table.close()
    assert read_mapping_kilobytes(path)
    modified.close()
    assert not read_mapping_kilobytes(path)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_python_maps_table_on_request(copper, air, tmp_path):
    path = tmp_path / "mapped.eos"
    copper.save(path)
    eos = Eos.read(path, memory_map=True)
    sizes = read_mapping_kilobytes(path)
    assert sizes["Rss"] >= path.stat().st_size // 1024
    assert sizes["Anonymous"] == 0
    air.save(path)
    assert eos(9.0, 1.0) == copper(9.0, 1.0)
    assert Eos.read(MULTIPHASE_TABLE, memory_map=True)(9.0, 0.3) == Eos.read(MULTIPHASE_TABLE)(9.0, 0.3)
    (tmp_path / "empty.eos").touch()
    with pytest.raises(EosError, match="not an eosplug table"):
        Eos.read(tmp_path / "empty.eos", memory_map=True)


def test_open_table_survives_replacement_and_deletion(open_native, copper, air, tmp_path):
    path = tmp_path / "table.eos"
    copper.save(path)
    table = open_native(path)
    air.save(path)
    assert open_native(path).properties.rho_max == air.rho_range[1]
    path.unlink()
    states = draw_states(copper, 1000)
    np.testing.assert_allclose(
        table.call_function("eval", states.rho, states.energy, output_count=3)[1], states.temperature
    )


def test_tillotson_has_published_pressure_in_each_region(open_native):
    spec = "tillotson(rho0=2, a=0.5, b=1.5, k1=80, k2=40, e0=4, e_iv=3, e_cv=15, rho_max=4.5, t_max=1e5)"
    # Compressed (on the spline and past it), cold expanded, hybrid and vapour
    rho, energy = np.array([[4.0, 16.0], [8.0, 64.0], [1.5, 2.25], [1.0, 9.0], [1.0, 19.0]]).T
    vapour = 0.5 * energy + (1.5 * energy / (1 + energy) - 40 * np.exp(-5)) * np.exp(-5)
    expected = [80 + 120, 640 + 600, 1.25 * 3.375 - 17.5, (0.65 * 9 - 30 + vapour[3]) / 2, vapour[4]]
    state = open_native(eosplug.load(spec)).evaluate_fields(rho, "energy", energy)
    np.testing.assert_allclose(state.pressure, expected, rtol=1e-5)
