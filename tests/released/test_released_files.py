"""Files that each release stored must open with the values that it computed from them.

`write_fixtures.py` writes a release's directory. Its files never change afterwards.
"""

import csv
import json
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import eosplug
import hydro
from eosplug.audit import check

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))
RECORDS = {
    release / name: record
    for release in RELEASES
    for name, record in json.loads((release / "expected.json").read_text()).items()
}
STORED_TOLERANCE = 1e-9
RETABULATED_TOLERANCE = 1e-4  # the run names the built-in air, whose table may change
SCHEME_TOLERANCE = 0.02  # the scheme may improve
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def assert_close(actual, expected, tolerance, name):
    """Compare relative to the largest magnitude in `expected`."""
    np.testing.assert_allclose(
        actual, expected, rtol=0, atol=tolerance * np.abs(expected).max(), err_msg=name
    )


def flatten_json(node, prefix=""):
    """Map the path of each leaf to its value."""
    if not isinstance(node, dict | list | tuple):
        return {prefix: node}
    children = node.items() if isinstance(node, dict) else enumerate(node)
    return {
        path: value
        for key, child in children
        for path, value in flatten_json(child, f"{prefix}/{key}").items()
    }


def assert_json_contains(actual, expected, **tolerances):
    """Later releases may add keys."""
    leaves = flatten_json(actual)
    for path, value in flatten_json(expected).items():
        assert leaves[path] == (pytest.approx(value, **tolerances) if isinstance(value, float) else value), (
            path
        )


def assert_json_keeps_schema(actual_path, stored_path):
    actual, stored = (flatten_json(json.loads(path.read_text())) for path in (actual_path, stored_path))
    assert actual["/version"] == stored["/version"]
    for path, value in stored.items():
        assert type(actual[path]) is type(value), path


def read_hdf5(path):
    """Return the attributes and the datasets of a file, each by its path."""
    with h5py.File(path) as file:
        names = ["/"]
        file.visit(names.append)
        attributes = {(name, key): value for name in names for key, value in file[name].attrs.items()}
        return attributes, {name: file[name][()] for name in names if isinstance(file[name], h5py.Dataset)}


def read_csv(path):
    with path.open(newline="") as stream:
        return list(csv.DictReader(stream))


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_material_has_recorded_values(path):
    record = RECORDS[path]
    if path.suffix == ".model":
        material = eosplug.load_model(path)
    else:
        material = eosplug.load(path, units=record["units"])
    assert material.name == record["name"]
    assert material.units.name == record["units"]
    assert list(material.phases) == record["phases"]
    state = material.state(**record["inputs"])
    for name, expected in record["states"].items():
        np.testing.assert_allclose(getattr(state, name), expected, rtol=STORED_TOLERANCE, err_msg=name)
    if "report" in record:
        assert_json_contains(material.report.as_dict(), record["report"], rel=STORED_TOLERANCE)
        pressure = material.bare.state(**record["inputs"]).pressure
        np.testing.assert_allclose(pressure, record["bare_pressure"], rtol=STORED_TOLERANCE)
    if "hugoniot_band" in record:
        band = eosplug.hugoniot_band(material, up=[0.1], level=0.9)
        np.testing.assert_allclose(band, record["hugoniot_band"], rtol=1e-6)


@each_release
def test_checkpoint_restores_stored_fields(release, tmp_path):
    copy = shutil.copytree(release, tmp_path / "copy")
    (copy / "run" / "final.h5").unlink()
    result = hydro.run(copy / "case.toml", out=copy / "run", restart=True)

    stored_attributes, stored_fields = read_hdf5(release / "run" / "final.h5")
    attributes, fields = read_hdf5(copy / "run" / "final.h5")
    assert np.any(abs(stored_fields["volume_fraction/flyer"] - 0.5) < 0.4), "no mixed cell"
    assert stored_fields["plastic_strain"].max() > 0
    for key, expected in stored_attributes.items():
        np.testing.assert_equal(attributes[key], expected, err_msg=str(key))
    for name, expected in stored_fields.items():
        is_from_eos = name in ("pressure", "temperature", "sound_speed")
        assert_close(fields[name], expected, RETABULATED_TOLERANCE if is_from_eos else STORED_TOLERANCE, name)
    stored_summary = json.loads((release / "run" / "summary.json").read_text())
    assert_json_contains(result.summary, stored_summary, abs=1e-12)


@each_release
def test_restart_extends_stored_run(release, tmp_path):
    copy = shutil.copytree(release, tmp_path / "copy")
    extended = json.loads((release / "extended-run.json").read_text())
    case = copy / "case.toml"
    case.write_text(re.sub(r"end_time = .*", f"end_time = {extended['end_time']}", case.read_text()))
    result = hydro.run(case, out=copy / "run", restart=True)

    assert result.time == extended["end_time"]
    for name, expected in extended["fields"].items():
        assert_close(result.fields[name], expected, SCHEME_TOLERANCE, name)

    stored_rows, rows = (read_csv(directory / "run" / "tracers.csv") for directory in (release, copy))
    assert len(rows) > len(stored_rows)
    for stored_row, row in zip(stored_rows, rows, strict=False):
        for heading, expected in stored_row.items():
            if heading.endswith("]"):
                assert float(row[heading]) == pytest.approx(float(expected), rel=STORED_TOLERANCE), heading
            else:
                assert row[heading] == expected

    stored_series, series = (
        read_hdf5(directory / "run" / "series.vtkhdf")[1] for directory in (release, copy)
    )
    for name, expected in stored_series.items():
        assert np.isfinite(expected).all(), f"a stored snapshot lacks {name}"
        assert len(series[name]) > len(expected)
        np.testing.assert_array_equal(series[name][: len(expected)], expected, err_msg=name)


@each_release
def test_audit_report_has_recorded_values(release):
    stored = json.loads((release / "check.json").read_text())
    assert_json_contains(check(release / "smooth.eos"), stored, rel=1e-6, abs=1e-8)


@each_release
def test_comparison_summary_keeps_schema(release, tmp_path):
    copy = shutil.copytree(release, tmp_path / "copy")
    table = copy / "multiphase.eos"
    hydro.compare(copy / "case.toml", "target", table, {"same": table}, tmp_path / "comparison")
    assert_json_keeps_schema(tmp_path / "comparison" / "summary.json", release / "comparison.json")
