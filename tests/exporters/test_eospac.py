import ctypes
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import exporters.eospac
from eosplug import EosError
from exporters import export
from exporters.eospac.interface import CONSTANTS

TESTS = Path(__file__).parent
COPPER, AIR = 3336, 5030
EXPORT_DIRECTORY_NAME = 'a "quoted" \\ näme'
FIELDS = {
    "D": "rho",
    "T": "temperature",
    "Pt": "pressure",
    "Ut": "energy",
    "St": "entropy",
    "At": "free_energy",
}
TOTAL_TYPES = [
    name.removeprefix("EOS_")
    for name in CONSTANTS
    if re.fullmatch(r"EOS_(D|V|T|[PUSAG]t)_(D|Pt)(T|[PUSA]t)", name)
]
MIXED_TYPES = ["Pt_DT", "Ut_DT", "Pt_DUt", "T_DUt", "Ut_DPt", "T_DPt"]


class Host:
    """Calls the shared library. Constants go by their names, without the prefix."""

    def __init__(self, directory):
        self.library = ctypes.CDLL(str(directory / "libeospac6.so"))

    def call_function(self, function, *arguments):
        """Return "OK", or the message of the error code."""
        values = [CONSTANTS[f"EOS_{item}"] if isinstance(item, str) else item for item in arguments]
        values = [np.array(item, np.int32) if isinstance(item, int) else item for item in values]
        pointers = [item.ctypes if isinstance(item, np.ndarray) else item for item in values]
        code = ctypes.c_int(-1)
        getattr(self.library, f"eos_{function}")(*pointers, ctypes.byref(code))
        message = ctypes.create_string_buffer(CONSTANTS["EOS_MaxErrMsgLen"])
        self.library.eos_GetErrorMessage(ctypes.byref(code), message)
        return message.value.decode().removeprefix("EOS_") if code.value else "OK"

    def create_table(self, table_type, matid=COPPER):
        handle = np.zeros(1, np.int32)
        result = self.call_function("CreateTables", 1, table_type, matid, handle)
        return int(handle[0]), result

    def load_table(self, table_type, matid=COPPER, **options):
        handle, _ = self.create_table(table_type, matid)
        for option, value in options.items():
            assert self.call_function("SetOption", handle, option, np.array(float(value))) == "OK"
        assert self.call_function("LoadTables", 1, handle) == "OK"
        return handle

    def interpolate_table(self, handle, x, y, expected="OK"):
        x, y = (np.array(item, float).ravel() for item in np.broadcast_arrays(x, y))
        outputs = np.zeros((3, x.size))
        assert self.call_function("Interpolate", handle, x.size, x, y, *outputs).startswith(expected)
        return outputs

    def mix_tables(self, handles, concentrations, x, y, expected="OK"):
        x, y = (np.array(item, float).ravel() for item in np.broadcast_arrays(x, y))
        concentrations = np.reshape(concentrations, (len(handles), -1)) * np.ones(x.size)
        outputs = np.zeros((3, x.size))
        handles = np.array(handles, np.int32)
        assert self.call_function(
            "Mix", handles.size, handles, x.size, concentrations, x, y, *outputs
        ).startswith(expected)
        return outputs

    def get_info(self, handle, item, size=1):
        values = np.zeros(size)
        assert self.call_function("GetTableInfo", handle, size, item, values) == "OK"
        return values if size > 1 else values[0]


@pytest.fixture(scope="module")
def directory(tmp_path_factory, air, copper):
    """A library of two materials, moved after the export."""
    first = tmp_path_factory.mktemp("eospac") / EXPORT_DIRECTORY_NAME
    export(air.in_units("si"), "eospac", first, matid=AIR)
    notes = export(copper, "eospac", first, matid=COPPER)
    assert notes[0] == "The library holds 3336 (copper), 5030 (air)."
    return first.rename(first.with_name("moved"))


@pytest.fixture(scope="module")
def host(directory):
    return Host(directory)


def get_quantity(state, symbol):
    if symbol == "Gt":
        return state.free_energy + state.pressure / state.rho
    return 1 / state.rho if symbol == "V" else getattr(state, FIELDS[symbol])


def split_table_type(table_type):
    return re.findall("[A-Z]t?", table_type)


def assert_derivatives_match_differences(function, x, y, step=1e-6, tolerance=1e-4):
    _, df_dx, df_dy = function(x, y)
    x_difference = (function(x * (1 + step), y)[0] - function(x * (1 - step), y)[0]) / (2 * step)
    y_difference = (function(x, y * (1 + step))[0] - function(x, y * (1 - step))[0]) / (2 * step)
    scale = abs(x_difference) + abs(y_difference)
    assert np.max(abs(df_dx * x - x_difference) / scale) < tolerance
    assert np.max(abs(df_dy * y - y_difference) / scale) < tolerance


def test_constants_have_eospac_values():
    """A sample from each group of eos_Interface.h, in EOSPAC 6.4.0."""
    expected = {"Pt_DUt": 6, "Ut_DPt": 15, "V_PtT": 285, "SMOOTH": 1005, "Rmin": 16, "xOk_yHi": 2030}
    assert {name: CONSTANTS[f"EOS_{name}"] for name in expected} == expected


@pytest.mark.parametrize("table_type", TOTAL_TYPES)
def test_interpolate_matches_python_and_finite_differences(host, copper, table_type):
    # Solid at ambient and compressed, liquid, and supercritical fluid.
    state = copper.state(rho=[8.94, 11, 12, 8.5, 3], temperature=[300, 1200, 9000, 4000, 4e4])
    expected, x, y = (get_quantity(state, symbol) for symbol in split_table_type(table_type))
    handle = host.load_table(table_type)
    np.testing.assert_allclose(host.interpolate_table(handle, x, y)[0], expected, rtol=1e-7)
    assert_derivatives_match_differences(lambda x, y: host.interpolate_table(handle, x, y), x, y)


def test_interpolate_spans_blocks_and_accepts_aliased_and_null_outputs(host, copper):
    random = np.random.default_rng(0)
    state = copper.state(rho=random.uniform(0.1, 20, 1301), temperature=random.uniform(300, 2e4, 1301))
    values = state.energy.copy()
    assert (
        host.call_function(
            "Interpolate", host.load_table("T_DUt"), 1301, state.rho, values, values, None, None
        )
        == "OK"
    )
    np.testing.assert_allclose(values, state.temperature, rtol=1e-8)


@pytest.mark.parametrize(("table_type", "field"), [("Pc_D", "pressure"), ("Uc_D", "energy")])
def test_cold_curve_is_lowest_isotherm(host, copper, table_type, field):
    rho = np.array([9.0, 14])
    handle = host.load_table(table_type)
    expected = getattr(copper.state(rho=rho, temperature=copper.temperature_range[0]), field)
    np.testing.assert_allclose(host.interpolate_table(handle, rho, np.nan)[0], expected, rtol=1e-9)
    assert_derivatives_match_differences(lambda x, y: host.interpolate_table(handle, x, y), rho, 1.0)


def test_unit_options_scale_values_and_derivatives(host):
    sesame = host.interpolate_table(host.load_table("Pt_DUt"), 11, 2)
    handle = host.load_table("Pt_DUt", X_CONVERT=1e3, Y_CONVERT=1e6, F_CONVERT=1e9)
    np.testing.assert_allclose(
        host.interpolate_table(handle, 11e3, 2e6), sesame * [[1e9], [1e6], [1e3]], rtol=1e-12
    )
    assert host.get_info(handle, "Y_Convert_Factor") == 1e6
    assert host.call_function("ResetOption", handle, "F_CONVERT") == "OK"
    assert host.call_function("SetOption", handle, "XY_PASSTHRU", None) == "OK"
    assert host.interpolate_table(handle, 11, 2)[0] == sesame[0]


@pytest.mark.parametrize(
    ("table_type", "x", "y", "expected"),
    [
        ("Pt_DT", 400, 300, "xHi_yOk"),
        ("Pt_DT", 1e-9, 3e4, "xLo_yOk"),
        ("Pt_DT", 9, 1, "xOk_yLo"),
        ("Pt_DT", 400, 1e9, "xHi_yHi"),
        ("Pt_DT", 0, 3e4, "xLo_yOk"),
        ("Ut_DT", 9, 0, "xOk_yLo"),
        ("Ut_DT", -1, -1, "xLo_yLo"),
        ("Pt_DUt", 9, -5, "xOk_yLo"),
        ("Pt_DUt", 9, 1e7, "xOk_yHi"),
        ("Ut_DPt", 9, -50, "xOk_yLo"),
        ("T_DAt", 9, 5, "xOk_yHi"),
        ("T_DAt", 9, -1e8, "xOk_yLo"),
        ("D_PtT", 1e6, 300, "xHi_yOk"),
        ("D_PtT", -500, 3e4, "xLo_yOk"),
        ("Pc_D", 400, 0, "xHi_yOk"),
    ],
)
def test_extrapolation_gives_finite_values_and_direction(host, table_type, x, y, expected):
    handle = host.load_table(table_type)
    assert np.isfinite(host.interpolate_table(handle, x, y, "INTERP_EXTRAPOLATED")).all()
    assert host.call_function("GetErrorCode", handle).startswith("INTERP_EXTRAPOLATED")
    code = np.zeros(1, np.int32)
    assert host.call_function("CheckExtrap", handle, 1, np.array(float(x)), np.array(float(y)), code) == "OK"
    assert code == CONSTANTS[f"EOS_{expected}"]
    host.interpolate_table(host.load_table(table_type, SKIP_EXTRAP_CHECK=1), x, y, "OK")


def test_nan_input_is_undefined_and_leaves_other_pairs(host, copper):
    outputs = host.interpolate_table(host.load_table("Pt_DUt"), [11, np.nan], 2, "UNDEFINED")
    assert outputs[0, 0] == pytest.approx(copper(11, 2).pressure, rel=1e-10)
    assert np.isnan(outputs[:, 1]).all()


def test_table_info_describes_material(host, copper):
    handle = host.load_table("Pt_DT")
    items = [
        "Material_ID",
        "Mean_Atomic_Num",
        "Mean_Atomic_Mass",
        "Normal_Density",
        "Rmin",
        "Rmax",
        "Tmin",
        "Tmax",
    ]
    expected = [COPPER, 29, 63.546, 8.935, *copper.rho_range, *copper.temperature_range]
    assert [host.get_info(handle, item) for item in items] == pytest.approx(expected)
    assert host.get_info(handle, "Modulus") == pytest.approx(133, rel=0.03)  # copper's isothermal modulus
    assert host.get_info(host.load_table("Info", AIR), "Mean_Atomic_Mass") == pytest.approx(14.8, rel=1e-3)
    rho_count, temperature_count = (int(host.get_info(handle, item)) for item in ("NR", "NT"))
    rho = host.get_info(handle, "R_Array", rho_count)
    temperature = host.get_info(handle, "T_Array", temperature_count)[:, None]
    pressure = host.get_info(handle, "F_Array", rho_count * temperature_count)
    np.testing.assert_allclose(
        pressure, host.interpolate_table(handle, rho, temperature)[0], rtol=1e-9, atol=1e-12
    )
    assert host.get_info(handle, "Fmin") <= pressure.min() < 0
    assert host.get_info(handle, "Fmax") == pytest.approx(pressure.max())
    assert host.call_function("GetTableInfo", handle, 5, "R_Array", np.zeros(5)).startswith("FAILED")
    assert host.call_function("GetTableInfo", handle, 1, "NT401", np.zeros(1)).startswith("INVALID_INFO_FLAG")


def test_comments_and_metadata_name_material(host):
    handle = host.load_table("Comment")
    text = ctypes.create_string_buffer(CONSTANTS["EOS_META_DATA_STRLEN"])
    assert host.call_function("GetTableCmnts", handle, text) == "OK"
    assert text.value.startswith(b"101: material. copper (z=29, a=63.546)")
    assert host.get_info(handle, "Cmnt_Len") == len(text.value) + 1
    assert (host.call_function("GetTableMetaData", handle, "Material_Name", text), text.value) == (
        "OK",
        b"copper",
    )
    assert (host.call_function("GetMetaData", "Pt_DUt", "Independent_Var2", text), text.value) == (
        "OK",
        b"Ut",
    )


def test_errors_name_their_cause(host):
    unsupported, result = host.create_table("Pe_DT")
    assert result.startswith("DATA_TYPE_NOT_FOUND: EOS_Pe_DT is not supported")
    assert host.call_function("LoadTables", 1, unsupported).startswith("NO_DATA_TABLE: EOS_Pe_DT")
    assert host.create_table(999)[1] == "BAD_DATA_TYPE: 999 is not a table type."
    missing, _ = host.create_table("Pt_DT", 1234)
    for result in (host.call_function("GetErrorCode", missing), host.call_function("LoadTables", 1, missing)):
        assert result.startswith(
            "MATERIAL_NOT_FOUND: Material 1234 is not in this library, which has: 3336 5030."
        )
    handle, _ = host.create_table("Pt_DT")
    host.interpolate_table(handle, 9, 300, "DATA_TYPE_NOT_FOUND")
    for option, cause in [
        ("SPLIT_COWAN", "EOS_SPLIT_COWAN is not"),
        (7, "7 is not"),
        ("X_CONVERT", "EOS_X_CONVERT=0"),
    ]:
        assert host.call_function("SetOption", handle, option, np.zeros(1)).startswith(
            f"INVALID_OPTION_FLAG: {cause}"
        )
    assert host.call_function("LoadTables", 1, handle) == "OK"
    host.interpolate_table(handle, [], [], "INVALID_NXYPAIRS")
    host.interpolate_table(host.load_table("Info"), 9, 300, "INVALID_DATA_TYPE")
    assert host.call_function("DestroyTables", 1, handle) == "OK"
    for invalid_handle in (handle, -1, 2**30):
        host.interpolate_table(invalid_handle, 9, 300, "INVALID_TABLE_HANDLE")


def test_packed_table_keeps_options_after_destroy_all(host):
    handle = host.load_table("Pt_DT", F_CONVERT=10)
    expected = host.interpolate_table(handle, 10, 900)
    size, unpacked = np.zeros((2, 1), np.int32)
    assert host.call_function("GetPackedTablesSize", 1, handle, size) == "OK"
    packed = ctypes.create_string_buffer(int(size[0]))
    assert (
        host.call_function("GetPackedTables", 1, handle, packed) == host.call_function("DestroyAll") == "OK"
    )
    assert host.call_function("SetPackedTables", 1, 100, packed, unpacked).startswith("READ_DATA_FAILED")
    assert host.call_function("SetPackedTables", 1, size, packed, unpacked) == "OK"
    np.testing.assert_array_equal(host.interpolate_table(int(unpacked[0]), 10, 900), expected)


def test_variable_and_file_name_override_library_tables(host, directory, air, tmp_path, monkeypatch):
    (tmp_path / f"{COPPER}.eos").symlink_to(directory / f"{AIR}.eos")
    air.in_units("si").save(tmp_path / "7.eos")
    expected = pytest.approx(air.state(rho=1e-3, temperature=300).pressure)
    handle, _ = host.create_table("Pt_DT", 1)
    path = bytes(directory / f"{AIR}.eos")
    assert host.call_function("SetDataFileName_Cwrapper", handle, 1, "Pt_DT", path) == "OK"
    assert host.call_function("LoadTables", 1, handle) == "OK"
    assert host.interpolate_table(handle, 1e-3, 300)[0, 0] == expected
    monkeypatch.setenv("EOSPLUG_EOSPAC_TABLES", str(tmp_path))
    assert host.interpolate_table(host.load_table("Pt_DT", COPPER), 1e-3, 300)[0, 0] == expected
    assert "7.eos is in si units" in host.call_function("LoadTables", 1, host.create_table("Pt_DT", 7)[0])
    monkeypatch.setenv("EOSPLUG_EOSPAC_TABLES", str(tmp_path / "absent"))
    assert host.call_function("LoadTables", 1, host.create_table("Pt_DT")[0]).startswith("NO_SESAME_FILES")


@pytest.mark.parametrize("stored_id", [COPPER, AIR])
def test_exported_file_is_mapped_only_if_unchanged(host, directory, copper, stored_id):
    path = directory.with_name(EXPORT_DIRECTORY_NAME) / f"{COPPER}.eos"
    path.parent.mkdir(exist_ok=True)
    shutil.copy(directory / f"{stored_id}.eos", path)
    assert host.call_function("DestroyAll") == "OK"
    pressure = host.interpolate_table(host.load_table("Pt_DUt"), 11, 2)[0, 0]
    is_mapped = str(path) in Path("/proc/self/maps").read_text()
    path.unlink()
    assert pressure == pytest.approx(copper(11, 2).pressure, rel=1e-10)
    assert is_mapped == (stored_id == COPPER)


@pytest.mark.parametrize("table_type", MIXED_TYPES)
def test_mix_matches_independent_equilibrium(host, copper, air, table_type):
    """Cells are built from a common P and T, so that no equilibrium is solved for the expected values."""
    pressure, temperature = np.array([1e-4, 1e-2, 5e-3]), np.array([300.0, 2000, 900])
    concentrations = np.array([[0.9999, 0.7, 0.05], [0.0001, 0.3, 0.95]])
    handles = [host.load_table(table_type, matid, SAVE_SPECIES_DATA=1) for matid in (COPPER, AIR)]
    masses = concentrations * [[host.get_info(handle, "Mean_Atomic_Mass")] for handle in handles]
    states = [eos.state(pressure=pressure, temperature=temperature) for eos in (copper, air)]
    volume, energy = np.average([(1 / s.rho, s.energy) for s in states], 0, np.stack([masses] * 2, 1))
    quantities = {"D": 1 / volume, "Ut": energy, "Pt": pressure, "T": temperature}
    expected, x, y = (quantities[symbol] for symbol in split_table_type(table_type))
    np.testing.assert_allclose(host.mix_tables(handles, concentrations, x, y)[0], expected, rtol=1e-6)
    for handle, state in zip(handles, states, strict=True):
        np.testing.assert_allclose(host.get_info(handle, "X_Species_Data", 3), state.rho, rtol=1e-6)
    assert_derivatives_match_differences(
        lambda x, y: host.mix_tables(handles, concentrations, x, y), x, y, 1e-4, 1e-3
    )


def test_mix_of_material_with_itself_is_that_material(host, copper):
    """The states are a solid, a melting solid, and liquid with its vapour."""
    state = copper.state(rho=[10, 8.1, 1], temperature=[900, 1400, 5000])
    for table_type in MIXED_TYPES:
        _, x, y = (np.tile(get_quantity(state, symbol), 200) for symbol in split_table_type(table_type))
        handles = [host.load_table(table_type) for _ in range(2)]
        expected = host.interpolate_table(handles[0], x, y)
        np.testing.assert_allclose(
            host.mix_tables(handles, [0.25, 0.75], x, y), expected, rtol=1e-5, atol=1e-9
        )


def test_mix_reports_extrapolated_material(host):
    handles = [host.load_table("Pt_DT", matid) for matid in (COPPER, AIR)]
    host.mix_tables(handles, [0.5, 0.5], 1e-2, 1.5e8, "INTERP_EXTRAPOLATED")
    assert host.call_function("GetErrorCode", handles[0]).startswith("INTERP_EXTRAPOLATED")


def test_mix_rejects_invalid_input(host):
    handles = [host.load_table("Pt_DT", matid) for matid in (COPPER, AIR)]
    host.mix_tables(handles, [0.5, 0.6], 1, 300, "INVALID_CONC_SUM: concInMix sums to 1.1")
    host.mix_tables(handles, [1.5, -0.5], 1, 300, "INVALID_CONC_SUM: concInMix is -0.5")
    assert np.isnan(host.mix_tables(handles, [0.5, 0.5], np.nan, 300, "CONVERGENCE_FAILED: 1 of 1")).all()
    host.mix_tables([handles[0], host.load_table("Ut_DT")], [0.5, 0.5], 1, 300, "DATA_TYPE_NO_MATCH")
    host.mix_tables(
        [handles[0], host.load_table("Pt_DT", F_CONVERT=2)], [0.5, 0.5], 1, 300, "DATA_TYPE_NO_MATCH"
    )
    host.mix_tables([host.load_table("St_DT")] * 2, [0.5, 0.5], 1, 300, "BAD_DATA_TYPE")


def build_and_run(tmp_path, *command):
    subprocess.run([*map(str, command), "-o", "host"], cwd=tmp_path, check=True)
    return subprocess.check_output([tmp_path / "host"], cwd="/", env={}, text=True)


def compute_expected_outputs(copper):
    """Return P, dP/drho and dP/de at the state of the compiled hosts."""
    state = copper.state(rho=11.0, energy=2.0)
    dp_drho = state.sound_speed**2 - state.gruneisen * state.pressure / 11
    return np.array([state.pressure, dp_drho, 11 * state.gruneisen])


@pytest.mark.parametrize("language", ["c", "c++"])
def test_c_host_runs_with_traps_and_threads(directory, copper, tmp_path, language):
    compiler, library_flags = {
        "c": ("cc", [f"-I{directory}/include", f"-L{directory}/lib"]),
        "c++": ("c++", [f"-I{directory}", f"-L{directory}", f"-Wl,-rpath,{directory}"]),
    }[language]
    flags = ["-Wall", "-Wextra", "-Werror", "-x", language, TESTS / "eospac_host.c", *library_flags]
    *outputs, type_count = build_and_run(tmp_path, compiler, *flags, "-leospac6", "-lm", "-pthread").split()
    assert list(map(float, outputs)) == pytest.approx(
        compute_expected_outputs(copper) * [1e9, 1e6, 1e3], rel=1e-9
    )
    assert int(type_count) == len(TOTAL_TYPES) + 3  # and the cold curves


@pytest.mark.parametrize(
    "flag", ["-DMODULE_NAME=eos_Interface", "-DMODULE_NAME=eos_Interface2003", "-fsecond-underscore"]
)
def test_fortran_host_runs_with_traps(directory, copper, tmp_path, flag):
    flags = [flag, "-ffpe-trap=invalid,zero,overflow", f"-I{directory}", TESTS / "eospac_host.F90"]
    outputs, message = build_and_run(tmp_path, "gfortran", *flags, directory / "libeospac6.a").splitlines()
    assert list(map(float, outputs.split())) == pytest.approx(compute_expected_outputs(copper), rel=1e-9)
    assert message == "EOS_OPEN_SESAME_FILE_FAILED: Cannot open absent.eos: No such file or directory."


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"matid": 0}, "matid=0"), ({"matid": 2**31}, "matid=2147483648"), ({"units": "si"}, "sesame units")],
)
def test_export_rejects_invalid_option(air, tmp_path, options, cause):
    with pytest.raises(EosError, match=cause):
        export(air, "eospac", tmp_path / "library", **options)
    assert not (tmp_path / "library").exists()


def test_export_rejects_unusable_directory(air, tmp_path, monkeypatch):
    air.in_units("si").save(tmp_path / "7.eos")
    with pytest.raises(EosError, match=r"7\.eos is in si units"):
        export(air, "eospac", tmp_path, matid=AIR)
    monkeypatch.setattr(exporters.eospac, "MAX_TOTAL_BYTES", 10**6)
    with pytest.raises(EosError, match="a library holds 1 MB"):
        export(air, "eospac", tmp_path, matid=7)
    assert [path.name for path in tmp_path.iterdir()] == ["7.eos"]
