"""Binary SESAME libraries, and the phase boundaries of every SESAME layout."""

import gzip
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eosplug import EosError
from eosplug.formats import read

DOME_TEMPERATURE = np.array([0.0, 90, 120, 150])
MELT_RHO = np.array([0.0, 1.6, 1.8, 2.0, 2.2])
BOUNDARY_NAMES = ["saturated vapour", "saturated liquid", "solidus", "liquidus"]


def make_dome_record(array_count=8):
    t = DOME_TEMPERATURE
    arrays = [1e-5 * t, t, 1e-3 * t, 2 - 1e-2 * t, 3e-4 * t, 1e-3 * t - 0.2, -t, -t]
    return np.concatenate([[len(t)], *arrays[:array_count]])


def make_melt_record(scale):
    rho = MELT_RHO
    return np.concatenate([[len(rho), 1], rho, [0], scale * rho**2, rho - 1.6, 0.1 * rho, -rho])


def make_records(gas, name="argon", pressure_scale=1):
    return {
        101: f"material. {name} (z=18) /source. a test /",
        201: [18, 39.95, 1.6e-3, 0, 0],
        301: gas.make_record_301(pressure_scale * gas.pressure, gas.energy, gas.free_energy),
        401: make_dome_record(),
        411: make_melt_record(30),
        412: make_melt_record(40),
    }


def encode_binary(materials, byte_order=">"):
    def pack_words(*words):
        return struct.pack(f"{byte_order}{len(words)}d", *words)

    body = b""
    addresses = []
    index_lengths = []
    for material_id, records in materials.items():
        blocks = [
            value.encode().ljust(80) if isinstance(value, str) else pack_words(*value)
            for value in records.values()
        ]
        lengths = [len(block) // 8 for block in blocks]
        index_lengths.append(5 + 3 * len(blocks))
        offsets = [index_lengths[-1] + sum(lengths[:i]) for i in range(len(blocks))]
        addresses.append(3 + 3 * len(materials) + len(body) // 8)
        body += pack_words(material_id, 10203, 10203, 1, len(blocks), *records, *lengths, *offsets)
        body += b"".join(blocks)
    return pack_words(len(materials), 10203, 1, *materials, *index_lengths, *addresses) + body


def encode_ascii(records, is_free_format=False):
    lines = ["Version 2.0"] * is_free_format
    for position, (table, value) in enumerate(records.items()):
        suffix = "1 1 1" if is_free_format else "  r   110117   120117   1"
        lines.append(f"{min(position, 1):2}  5170{table:6}{len(value):6} {suffix}")
        if isinstance(value, str):
            lines.append(value)
        else:
            fields = [f"{word:22.14E}" for word in value]
            lines += ["".join(fields[i : i + 5]) for i in range(0, len(fields), 5)]
    return "\n".join([*lines, ""]).encode()


ENCODERS = {
    "binary": lambda records: encode_binary({5170: records}),
    "ascii": encode_ascii,
    "ascii2": lambda records: encode_ascii(records, is_free_format=True),
}


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_read_binary_selects_material_by_id_or_name(gas, write_sample_file, byte_order, compress):
    materials = {3720: make_records(gas, "other", pressure_scale=2), 5170: make_records(gas)}
    path = write_sample_file(compress(encode_binary(materials, byte_order)))
    for grid in (read(path, 5170), read(f"{path}#5170"), read(path, "Argon")):
        gas.assert_matches(grid, 1e-12)
        assert (grid.name, grid.format) == ("argon", "SESAME binary")
        assert grid.constants == {"atomic_number": 18, "molar_mass": 39.95, "reference_density": 1.6e-3}
    np.testing.assert_allclose(read(path, 3720).pressure, 2 * gas.pressure)
    for material in (None, 1):
        with pytest.raises(EosError, match=r"3720 \(other\), 5170 \(argon\)"):
            read(path, material)


def test_read_binary_falls_back_to_record_311(gas, write_sample_file):
    grid = read(write_sample_file(encode_binary({7: {311: gas.make_record_301()}})))
    gas.assert_matches(grid)
    assert (grid.name, grid.boundaries) == ("SESAME 7", ())
    with pytest.raises(EosError, match=r"records \[502\] and no equation of state"):
        read(write_sample_file(encode_binary({7: {502: gas.make_record_301()}})))


def test_read_binary_uses_last_duplicate_directory_entry(gas, write_sample_file):
    content = bytearray(encode_binary({1: make_records(gas, pressure_scale=2), 2: make_records(gas)}))
    struct.pack_into(">d", content, 8 * 3, 2)
    grid = read(write_sample_file(content))
    gas.assert_matches(grid)
    assert "2 directory entries" in grid.messages[0]


def test_read_binary_does_not_load_unselected_data(gas, write_sample_file):
    path = write_sample_file(encode_binary({1: {301: np.zeros(500_000)}, 2: make_records(gas)}))
    tracemalloc.start()
    try:
        grid = read(path, "argon")
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    gas.assert_matches(grid)
    assert peak_bytes < path.stat().st_size / 4


@settings(derandomize=True, max_examples=100, deadline=None)
@given(data=st.data())
def test_read_binary_rejects_only_truncated_materials(gas, write_sample_file, data):
    content = encode_binary({1: make_records(gas), 2: make_records(gas)})
    first_material_end = 8 * 9 + (len(content) - 8 * 9) // 2
    length = data.draw(st.integers(8, len(content) - 1))
    path = write_sample_file(content[:length])
    if length >= first_material_end:
        gas.assert_matches(read(path, 1))
    with pytest.raises(EosError, match=f"the file has {length} bytes.*truncated"):
        read(path, 2 if length >= first_material_end else 1)


@pytest.mark.parametrize("value", [-1, 0.5, 1e15, 1e300, np.inf, np.nan])
def test_read_binary_rejects_corrupt_structure_words(gas, write_sample_file, value):
    content = encode_binary({5170: {201: [18, 39.95, 1.6e-3], 301: gas.make_record_301()}})
    # The index address; the material id; the record count; two lengths; two addresses; the sizes in 301.
    required_words = [5, 6, 10, 13, 14, 15, 16, 20, 21]
    for word_index in [1, 2, 7, 8, 9, *required_words]:
        corrupt = bytearray(content)
        struct.pack_into(">d", corrupt, 8 * word_index, value)
        if word_index in required_words:
            with pytest.raises(EosError, match=r"byte \d+"):
                read(write_sample_file(corrupt))
        else:  # a date or a version
            gas.assert_matches(read(write_sample_file(corrupt)))


@settings(derandomize=True, max_examples=100, deadline=None)
@given(data=st.data(), word=st.binary(min_size=8, max_size=8))
def test_read_binary_isolates_corruption_in_other_material(gas, write_sample_file, data, word):
    content = encode_binary({1: make_records(gas, "other"), 2: make_records(gas)})
    offset = 8 * data.draw(st.integers(9, 8 + (len(content) // 8 - 9) // 2))
    path = write_sample_file(content[:offset] + word + content[offset + 8 :])
    gas.assert_matches(read(path, "argon"))
    try:
        grid = read(path, 1)
    except EosError:
        return
    assert grid.pressure.shape == (len(grid.rho), len(grid.temperature))
    assert (np.diff(grid.rho, prepend=0) > 0).all()


@pytest.mark.parametrize("layout", ENCODERS)
@pytest.mark.parametrize("array_count", [6, 8])
def test_read_returns_phase_boundaries(gas, write_sample_file, layout, array_count):
    grid = read(write_sample_file(ENCODERS[layout](make_records(gas) | {401: make_dome_record(array_count)})))
    t = DOME_TEMPERATURE[1:]
    rho = MELT_RHO[1:]
    expected = [
        (1e-3 * t, t, 1e-5 * t, 3e-4 * t),
        (2 - 1e-2 * t, t, 1e-5 * t, 1e-3 * t - 0.2),
        (rho, 30 * rho**2, rho - 1.6, 0.1 * rho),
        (rho, 40 * rho**2, rho - 1.6, 0.1 * rho),
    ]
    assert [boundary.name for boundary in grid.boundaries] == BOUNDARY_NAMES
    assert grid.messages == ()
    for boundary, arrays in zip(grid.boundaries, expected, strict=True):
        np.testing.assert_allclose(boundary[1:], arrays, rtol=1e-12)


@pytest.mark.parametrize("layout", ENCODERS)
@pytest.mark.parametrize(
    ("table", "words"),
    [
        (401, make_dome_record()[:-1]),
        (401, []),
        (411, make_melt_record(0)),
        (412, make_melt_record(np.nan)),
        (412, make_melt_record(40)[:-10]),
    ],
)
def test_read_skips_malformed_boundary_record(gas, write_sample_file, caplog, layout, table, words):
    grid = read(write_sample_file(ENCODERS[layout](make_records(gas) | {table: words})))
    gas.assert_matches(grid)
    skipped = {401: BOUNDARY_NAMES[:2], 411: ["solidus"], 412: ["liquidus"]}[table]
    assert [b.name for b in grid.boundaries] == [name for name in BOUNDARY_NAMES if name not in skipped]
    (message,) = grid.messages
    assert message.startswith(f"skipped record {table} at ")
    assert message in caplog.text


def test_read_ascii_distinguishes_invalid_number_from_truncation_in_last_record(gas, write_sample_file):
    content = encode_ascii(make_records(gas))
    assert len(read(write_sample_file(content[:-10] + b"x" + content[-9:])).boundaries) == 3
    for length in (-10, -45, -100):
        with pytest.raises(EosError, match="truncated"):
            read(write_sample_file(content[:length]))
