import gzip
import re

import h5py
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from eosplug import EosError
from eosplug.formats import read, sp5
from eosplug.formats.sesame import TextLibrary
from eosplug.formats.text import TextFile, parse_fortran_float

LAYOUTS = ["sesame", "ascii2", "stewart", "swift", "ionmix", "csv"]


def assert_matches_gas(grid, gas, layout):
    """IONMIX has six digits and no entropy."""
    gas.assert_matches(grid, 2e-5 if layout == "ionmix" else 1e-7, entropy=layout != "ionmix")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("change", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n"])
def test_read_detects_format_from_content(gas, write_sample_file, layout, change):
    grid = read(write_sample_file(change(gas.format_table(layout)), "no-suffix"))
    assert_matches_gas(grid, gas, layout)


@pytest.mark.parametrize("width", [15, 22, 27])
@pytest.mark.parametrize("mask", [True, False])
def test_read_sesame_accepts_each_field_width(gas, write_sample_file, width, mask):
    grid = read(write_sample_file(gas.format_sesame(width, mask=mask)))
    gas.assert_matches(grid)
    assert grid.name == "argon"
    assert grid.constants == {"atomic_number": 18, "molar_mass": 39.95, "reference_density": 1.6e-3}


@pytest.mark.parametrize("size", ["small", "medium", "big"])
def test_text_library_parses_eospac_samples(shared_data, size):
    library = TextLibrary(TextFile(shared_data / "tables" / "sesame_samples" / f"sesame_{size}.ascii"))
    words = library.read_words(99999, 301)
    assert words[:5] == pytest.approx([2, 7, 0, -6.591329e-6, -1.3182658e-5])
    assert words[-3:] == pytest.approx([40.6, -40.7, 40.8])
    assert library.read_words(99999, 201)[:3] == pytest.approx([20, 40.08, 1.547], rel=1e-6)


def test_read_sesame_selects_material_by_id_or_name(gas, write_sample_file):
    other = gas.make_record_301(2 * gas.pressure, gas.energy)
    path = write_sample_file(
        gas.format_sesame(material=3720, name="other", words=other) + gas.format_sesame()
    )
    for grid in (read(path, 5170), read(f"{path}#5170"), read(path, "Argon")):
        gas.assert_matches(grid)
    assert read(path, 3720).pressure == pytest.approx(2 * gas.pressure)
    for material in (None, 1):
        with pytest.raises(EosError, match=r"#3720: 3720 \(other\), 5170 \(argon\)"):
            read(path, material)


def test_read_sesame_splits_six_digit_count_from_table_id(gas, write_sample_file):
    rho = np.arange(1.0, 251)
    temperature = np.arange(1.0, 251)
    words = np.concatenate([[250, 250], rho, temperature, np.ones(2 * 250 * 250)])
    assert read(write_sample_file(gas.format_sesame(words=words))).pressure.shape == (250, 250)


@pytest.mark.parametrize("third", ["pressure", None])
def test_read_omits_entropy_if_third_array_is_not_free_energy(gas, write_sample_file, third):
    array = 1e5 * getattr(gas, third) ** 2 if third else 0 * gas.energy
    assert read(write_sample_file(gas.format_stewart(gas.pressure, gas.energy, array))).entropy is None


def test_parse_fortran_float_accepts_fortran_exponents():
    assert [parse_fortran_float(word) for word in ("1.5D+02", " 1.234-100", "-.5E1")] == [150, 1.234e-100, -5]


def test_read_stewart_merges_std_and_ext_files(gas, write_sample_file):
    flags = np.where(gas.temperature < 150, 4, 6) + 0 * gas.energy
    extended = write_sample_file(gas.format_stewart(gas.entropy, flags, flags, flags), "NEW-SESAME-EXT.TXT")
    with pytest.raises(EosError, match="Put its STD file beside it"):
        read(extended)
    standard = extended.with_name("NEW-SESAME-STD.TXT")
    standard.write_text(gas.format_stewart())
    for path in (standard, extended):
        grid = read(path)
        gas.assert_matches(grid)
        assert [grid.phases[label] for label in grid.phase[0, :3]] == ["solid", "solid", "fluid"]
    extended.write_text(extended.read_text().replace("1.30000000E+02", "1.31000000E+02"))
    assert read(standard).phase is None
    with pytest.raises(EosError, match="not the companion file"):
        read(extended)


def test_read_parses_published_tables(shared_data):
    iron = read(shared_data / "tables/aneos_iron/NEW-SESAME-STD.TXT")
    assert iron.pressure.shape == iron.phase.shape == (168, 163)
    assert iron.constants["atomic_number"] == 26
    water = read(shared_data / "tables/swift/SS08_water.txt")
    assert water.pressure.shape == (274, 217)
    assert water.rho[-1] == 5


def test_read_ionmix_rejects_truncated_opacities(gas, write_sample_file):
    text = gas.format_ionmix().replace(f"{0:12}\n", f"{1:12}\n")
    opacities = [4 * "0.100000E+01"] * 18
    gas.assert_matches(read(write_sample_file(text + "\n".join(opacities))), 2e-5, entropy=False)
    with pytest.raises(EosError, match="within its opacities"):
        read(write_sample_file(text + "\n".join(opacities[1:])))


def test_read_ionmix_uses_ion_mass_and_detects_deuterium(gas, write_sample_file):
    gas.assert_matches(read(f"{write_sample_file(gas.format_ionmix(molar_mass=36))}#36"), 2e-5, entropy=False)
    deuterium = type(gas)()
    deuterium.energy = 1.5 * 8.314e-3 / 2.014 * np.outer(np.ones(4), gas.temperature)
    with pytest.raises(EosError, match=r"suggests 2\.014 g/mol"):
        read(write_sample_file(deuterium.format_ionmix(element=1)))


def test_read_csv_requires_units(gas, write_sample_file):
    path = write_sample_file(gas.format_csv("T,rho,P,e,s"))
    with pytest.raises(EosError, match="'rho' has no unit"):
        read(path)
    gas.assert_matches(read(f"{path}#si,P=MPa,e=kJ/kg"))


def test_read_csv_accepts_missing_node_and_rejects_invalid_grids(gas, write_sample_file):
    header, first, *rest = gas.format_csv().splitlines()
    assert np.isnan(read(write_sample_file("\n".join([header, *rest]))).pressure).sum() == 1
    with pytest.raises(EosError, match="line 2: a later row"):
        read(write_sample_file("\n".join([header, "400,50,1,1,1", first, *rest])))
    with pytest.raises(EosError, match="line 23: the grid stops short"):
        read(write_sample_file("\n".join([header, first, *rest[:-2]])))
    with pytest.raises(EosError, match="not a grid"):
        read(write_sample_file("\n".join([header, *(f"{i},{i},1,1,1" for i in range(1, 9))])))


@pytest.mark.parametrize("log_type", [0, 1, 2])
def test_read_sp5_accepts_single_patch_axes_and_offsets(tmp_path, log_type):
    # Each kind of logarithm is exact at powers of two.
    rho = np.array([0.0, 1, 3, 7])
    temperature = np.array([64.0, 128, 256])
    with h5py.File(tmp_path / "old.sp5", "w") as file:
        file.attrs["log_type"] = log_type
        file.create_group("7").attrs.update(rhoOffset=1.0, TOffset=0.0)
        file["gas"] = h5py.SoftLink("7")
        for name in ("pressure", "specific internal energy"):
            box = file.create_group(f"7/dependsLogRhoLogT/{name}")
            box["data"] = 1e10 * np.outer(rho, temperature)
            for number, bounds, points in ((1, [64, 256], 3), (2, [1, 8], 4)):
                box.create_dataset(f"grids/grid_[{number}]", data=[*np.log10(bounds), 0]).attrs["npoints"] = (
                    points
                )
    grid = read(tmp_path / "old.sp5", "gas")
    assert grid.rho == pytest.approx(rho[1:])
    assert grid.pressure == pytest.approx(np.outer(rho[1:], temperature))
    (tmp_path / "truncated.sp5").write_bytes((tmp_path / "old.sp5").read_bytes()[:3000])
    with pytest.raises(EosError, match="is truncated"):
        read(tmp_path / "truncated.sp5")


@given(st.floats(1e-30, 1e30), st.sampled_from([0, 1, 2]))
def test_sp5_from_log_inverts_to_log(x, log_type):
    y = sp5.to_log(np.array(x), log_type)
    assert abs(y - np.log10(x)) < 0.03
    assert sp5.from_log(y, log_type) == pytest.approx(x, rel=1e-12)


@pytest.mark.parametrize("layout", ["sesame", "stewart", "swift"])
def test_read_rejects_truncation_with_line_number(gas, write_sample_file, layout):
    text = gas.format_table(layout).rstrip()
    end = len(text[:-5].rstrip()) if layout == "sesame" else len(text)
    path = write_sample_file("")
    for length in [*range(150, end, 37), *range(end - 20, end)]:
        path.write_text(text[:length])
        with pytest.raises(EosError, match=r"line \d+"):
            read(path)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_read_rejects_invalid_number_with_line_number(gas, write_sample_file, layout):
    lines = gas.format_table(layout).split("\n")
    lines[20] = re.sub(r"\d", "x", lines[20], count=1)
    with pytest.raises(EosError, match=r"line 21: .*x"):
        read(write_sample_file("\n".join(lines)))


@pytest.mark.parametrize("layout", ["sesame", "ascii2", "stewart", "swift"])
def test_read_rejects_missing_or_duplicate_line(gas, write_sample_file, layout):
    lines = gas.format_table(layout).split("\n")
    for changed in (lines[:20] + lines[21:], lines[:21] + lines[20:]):
        with pytest.raises(EosError, match=r"line \d+"):
            read(write_sample_file("\n".join(changed)))


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    exponent_letter=st.sampled_from("eE"),
    trailing_spaces=st.integers(0, 3),
    trailing_blank_lines=st.integers(0, 3),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    compress=st.sampled_from([bytes, gzip.compress]),
)
def test_read_returns_expected_grid_for_equivalent_file(
    gas,
    write_sample_file,
    layout,
    exponent_letter,
    trailing_spaces,
    trailing_blank_lines,
    newline,
    encoding,
    compress,
):
    text = re.sub(r"(?<=\d)[eE](?=[-+]\d)", exponent_letter, gas.format_table(layout))
    lines = [line + " " * trailing_spaces for line in text.split("\n")] + [""] * trailing_blank_lines
    assert_matches_gas(read(write_sample_file(compress(newline.join(lines).encode(encoding)))), gas, layout)


@pytest.mark.parametrize("layout", LAYOUTS)
@given(position=st.floats(0, 1), length=st.integers(0, 90), insert=st.text(' \n"#,-.09E', max_size=6))
@example(position=0, length=0, insert="")
def test_read_returns_valid_grid_or_rejects_corrupt_file(
    gas, write_sample_file, layout, position, length, insert
):
    text = gas.format_table(layout)
    start = int(position**3 * len(text))  # cubed to favour the header
    modified = text[:start] + insert + text[start + length :]
    try:
        grid = read(write_sample_file(modified))
    except EosError:
        assert modified != text
        return
    if modified == text:
        assert_matches_gas(grid, gas, layout)
    for axis in (grid.rho, grid.temperature):
        assert (np.diff(axis, prepend=0) > 0).all()
    assert grid.pressure.shape == grid.energy.shape == (len(grid.rho), len(grid.temperature))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("Dear reader,\nthis is no table.\n", "no table that eosplug reads"),
        ("\0\1\2", "not plain text"),
    ],
)
def test_read_rejects_unknown_format(write_sample_file, text, message):
    with pytest.raises(EosError, match=message):
        read(write_sample_file(text))
