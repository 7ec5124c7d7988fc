import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import eosplug
from eosplug import Eos, EosError
from eosplug.core.atomic_write import write_atomically
from eosplug.sources import cache
from eosplug.table import layout
from eosplug.table.bounds import is_array_in_bounds
from eosplug.table.lookup import lookup_scalar

PREFIX_PADDING = range(40, 64)  # bytes that the reader ignores
AXIS_BOUNDS = (layout.U_LOW, layout.U_HIGH, layout.W_LOW, layout.W_HIGH)
OFFSETS_AND_STRIDE = (layout.U_PATCHES, layout.W_PATCHES, layout.COLD_CURVE, layout.ENTROPY, layout.STRIDE)


@pytest.fixture(scope="module")
def gas_file(gas, tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "gas.eos"
    gas.save(path)
    return path


def test_table_round_trips_with_any_file_extension(lead, tmp_path):
    lead.in_units("si").save(tmp_path / "table.bin")
    loaded = eosplug.load(tmp_path / "table.bin")
    assert loaded.state(rho=14.0, energy=0.1) == lead.state(rho=14.0, energy=0.1)
    assert (loaded.info, loaded.phases, loaded.rho_range) == (
        lead.info,
        lead.phases,
        pytest.approx(lead.rho_range),
    )


@given(position=st.floats(0, 1, exclude_max=True), truncate=st.booleans())
def test_load_rejects_truncation_or_flipped_bit(gas_file, position, truncate):
    content = bytearray(gas_file.read_bytes())
    offset = int(position * len(content))
    if truncate or offset in PREFIX_PADDING:
        del content[offset:]
    else:
        content[offset] ^= 4
    corrupt_file = gas_file.with_name("corrupt.eos")
    corrupt_file.write_bytes(content)
    with pytest.raises(EosError, match=r"corrupt\.eos"):
        eosplug.load(corrupt_file)


@given(offset=st.sampled_from(PREFIX_PADDING), value=st.integers(0, 255))
@example(offset=PREFIX_PADDING[0], value=0)  # the file as it was written
def test_load_accepts_any_prefix_padding(gas, gas_file, offset, value):
    content = bytearray(gas_file.read_bytes())
    content[offset] = value
    valid_file = gas_file.with_name("valid.eos")
    valid_file.write_bytes(content)
    loaded = eosplug.load(valid_file)
    assert loaded.data.tobytes() == gas.data.tobytes()
    assert loaded(1.0, 1.0) == gas(1.0, 1.0)


def test_load_rejects_out_of_bounds_header(gas_file, tmp_path):
    eos = Eos.read(gas_file)
    eos.data[layout.STRIDE] *= 2
    eos.save(tmp_path / "out-of-bounds.eos")
    with pytest.raises(EosError, match="points outside"):
        eosplug.load(tmp_path / "out-of-bounds.eos")


@given(field=st.sampled_from(AXIS_BOUNDS), factor=st.floats(1, 2))
def test_bounds_check_accepts_narrowed_axis(gas, field, factor):
    data = gas.data.copy()
    data[field] *= factor if field in (layout.U_LOW, layout.W_LOW) else 1 / factor
    assert is_array_in_bounds(data)
    assert lookup_scalar(data, 1.0, 1.0) == gas(1.0, 1.0)


@given(
    field=st.sampled_from(AXIS_BOUNDS + OFFSETS_AND_STRIDE),
    value=st.just(np.nan) | st.floats(max_value=-4096) | st.floats(min_value=1e300),
)
def test_bounds_check_rejects_extreme_header_entry(gas, field, value):
    data = gas.data.copy()
    data[field] = value
    assert not is_array_in_bounds(data)


@given(field=st.sampled_from(OFFSETS_AND_STRIDE), overrun=st.integers(0, 2**40))
def test_bounds_check_rejects_offset_past_array(gas, field, overrun):
    data = gas.data.copy()
    data[field] = data.size + overrun
    assert not is_array_in_bounds(data)


@given(field=st.integers(layout.U_LOW, layout.HEADER_SIZE + 5), value=st.floats())
def test_accepted_header_keeps_axis_bounds_in_array(gas, field, value):
    data = gas.data.copy()
    data[field] = value
    if is_array_in_bounds(data):
        corners = []
        for low, patches in ((layout.U_LOW, layout.U_PATCHES), (layout.W_LOW, layout.W_PATCHES)):
            bounds = data[low : low + 2]
            record = int(data[patches]) + 2 * (np.frexp(bounds)[1] + 1022)
            corners.append(np.floor(bounds * data[record] + data[record + 1]) + 3)
        last = data[layout.ENTROPY] + corners[0].max() * data[layout.STRIDE] + corners[1].max()
        assert np.min(corners) >= 3 and last < data.size


def test_failed_write_preserves_existing_file(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(EosError, match="No space"), write_atomically(path) as temporary:
        temporary.write_text("half")
        raise OSError(28, "No space left on device")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_load_rejects_invalid_source_and_units(tmp_path):
    for source, message in (
        ("leed", "Did you mean 'lead'"),
        (tmp_path / "x.txt", "No such file"),
        (tmp_path, "directory"),
    ):
        with pytest.raises(EosError, match=message):
            eosplug.load(source)
    with pytest.raises(EosError, match="Unknown units"):
        eosplug.load("lead", units="imperial")


def test_cache_rebuilds_stale_or_corrupt_entry(gas, tmp_path, monkeypatch):
    monkeypatch.setenv("EOSPLUG_CACHE", str(tmp_path / "cache"))
    source = tmp_path / "source.txt"
    builds = []

    def load_table():
        return cache.load_or_build_table(lambda: builds.append(1) or gas, "key", [source])

    source.write_text("one")
    load_table()
    np.testing.assert_array_equal(load_table().data, gas.data)
    assert len(builds) == 1
    next(cache.get_cache_directory().iterdir()).write_bytes(b"corrupt")
    load_table()
    source.write_text("two")
    load_table()
    assert len(builds) == 3
    monkeypatch.setenv("EOSPLUG_CACHE", str(source / "not-a-directory"))
    assert load_table() is gas
