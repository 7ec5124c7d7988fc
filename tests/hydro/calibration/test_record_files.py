"""Reading, aligning and averaging velocity records."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

import hydro
from eosplug import EosError
from hydro.calibration.alignment import align_record
from hydro.calibration.records import MAX_ROW_COUNT, Measurement, Trace, read_measurement
from hydro.calibration.windows import Windows

TIME = np.arange(12) * 0.125  # µs
VELOCITY = np.arange(12) ** 2 / 400  # km/s


def format_rows(template, time_factor=1.0, velocity_factor=1e3):
    rows = zip(TIME * time_factor, VELOCITY * velocity_factor, strict=True)
    return "".join(template.format(t=f"{t:.6g}", v=f"{v:.6g}") + "\n" for t, v in rows)


def read_text(directory, text, encoding="utf-8", **options):
    (directory / "record.csv").write_text(text, encoding)
    return read_measurement(hydro.Record("case.toml", "back", directory / "record.csv"), **options)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Time (us), velocity (m/s)\n" + format_rows("{t},{v}"), {}),
        ("# 308 m/s\n#time [microseconds] velocity[m/s]\n" + format_rows("{t}  {v}"), {}),
        ("%Shot 5\n%Up (m/s)   time (us)\n" + format_rows("{v}\t{t}"), {}),
        ("Shot 12\n\nTIME (ns);Ufs (km/s)\n" + format_rows("{t};{v}", 1e3, 1).replace(".", ","), {}),
        ("t [µs]\tv [m/s]\n" + format_rows("{t}\t{v}\n"), {"encoding": "utf-16"}),
        ("time,velocity\n" + format_rows("{t},{v}", 1e-6), {"units": "si"}),
        ("t,v\n" + format_rows("{t},{v}", 1e3), {"units": "time=ns,velocity=m/s"}),
        ("t (us),a (m/s),b (m/s)\n" + format_rows("{t},0,{v}"), {"columns": "velocity=b"}),
        ("Time_us,Vel_mps\n" + format_rows("{t},{v}"), {}),
        ("t (us),PDV (m/s),PDV 1 (m/s)\n" + format_rows("{t},0,{v}"), {"columns": "velocity=PDV 1"}),
        ("t (us);x=5, raw (m/s)\n" + format_rows("{t};{v}"), {"columns": "velocity=x=5, raw"}),
        (
            "t (us),v (m/s),t (us),v (m/s)\n" + format_rows("1,0,{t},{v}"),
            {"columns": {"time": 3, "velocity": 4}},
        ),
        (
            "# VISAR velocity of shot A\n" + format_rows("{v} {t}"),
            {"columns": "time=2,velocity=1", "units": "time=us,velocity=m/s"},
        ),
        ("Probe,t (us),v (m/s)\n" + format_rows("front,{t},1\nback,{t},{v}"), {}),
        (
            "tracer,time [us],velocity_x [m/s]\n" + format_rows("front,{t},1") + format_rows("back,{t},{v}"),
            {},
        ),
    ],
)
def test_read_measurement_converts_layouts(tmp_path, text, options):
    np.testing.assert_allclose(read_text(tmp_path, text, **options).trace, [TIME, VELOCITY], rtol=1e-12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,velocity (m/s)\n" + format_rows("{t},{v}"), "'time' has no unit"),
        ("time (us),velocity\n" + format_rows("{t},{v}"), "'velocity' has no unit"),
        ("time (us),stress (GPa)\n" + format_rows("{t},{v}"), "no column of velocity"),
        (format_rows("{t},{v}"), "no line of known column names"),
        ("time (us),velocity (m/s)\n0,1\n1,2\n", "at least 10"),
        ("time (us),velocity (m/s)\n" + 2 * format_rows("{t},{v}"), "line 14: the time restarts"),
        (
            "t (us),v (m/s)\n" + format_rows("{t},{v}", -1) + format_rows("{t},1", -1),
            "line 14: the time restarts",
        ),
        ("Channel,t (us),v (m/s)\n" + format_rows("1,{t},1\n2,{t},{v}"), "names the records"),
        ("Time 1 (us),v (m/s),Time 2 (us)\n" + format_rows("{t},{v},1"), "could each be time"),
        ("time (s),velocity (m/s)\n" + format_rows("1e307,{v}"), "line 2: .* overflows"),
    ],
)
def test_read_measurement_rejects_invalid_file(tmp_path, text, message):
    with pytest.raises(EosError, match=message):
        read_text(tmp_path, text)


def test_read_measurement_rejects_long_file(tmp_path):
    with pytest.raises(EosError, match=f"at most {MAX_ROW_COUNT} rows"):
        read_text(tmp_path, "time (us),velocity (m/s)\n" + "1,2\n" * (MAX_ROW_COUNT + 1))


def test_read_measurement_rejects_long_arrays():
    arrays = dict.fromkeys(("time", "velocity"), np.arange(MAX_ROW_COUNT + 1))
    with pytest.raises(EosError, match=f"at most {MAX_ROW_COUNT} rows"):
        read_measurement(hydro.Record("case.toml", "back", arrays))


@pytest.mark.parametrize("source", [None, 3, [1, 2], b"a.csv", {1: [2]}])
def test_read_measurement_rejects_invalid_source(source):
    with pytest.raises(EosError):
        read_measurement(hydro.Record("case.toml", "back", source))


@given(order=st.permutations(range(len(TIME))), repeat_count=st.integers(1, 2))
def test_read_measurement_sorts_rows_and_drops_repeats(tmp_path_factory, order, repeat_count):
    """A permutation that looks like two records may be rejected."""
    lines = format_rows("{t},{v}").splitlines(keepends=True)
    text = "t (us),v (m/s)\n" + "".join(lines[index] * repeat_count for index in order)
    try:
        trace = read_text(tmp_path_factory.mktemp("record"), text).trace
    except EosError as error:
        assert "the time restarts" in str(error)
        assert order not in (sorted(order), sorted(order, reverse=True))
    else:
        np.testing.assert_allclose(trace, [TIME, VELOCITY], rtol=1e-12)


def make_step(arrival, height=1.0, count=4001):
    time = np.linspace(0, 2, count)
    return Measurement("step", Trace(time, height * (time > arrival)), np.zeros(count))


def test_window_averages_of_step_equal_error_function():
    windows = Windows(make_step(1.0), slice(None), 0.05)
    np.testing.assert_allclose(windows.measured, ndtr((windows.centers - 1) / 0.05), atol=3e-3)
    delayed = windows.average_trace(make_step(0.7).trace, 0.3)
    np.testing.assert_allclose(delayed, windows.measured, atol=5e-3)


def test_window_covariance_matches_white_noise():
    time = np.linspace(0, 2, 20_001)
    noise = np.random.default_rng(0).normal(0, 0.01, time.size)
    windows = Windows(Measurement("noise", Trace(time, noise), 0 * time), slice(None), 0.004)
    assert np.std(windows.measured / np.sqrt(windows.noise_covariance.diagonal())) == pytest.approx(
        1, abs=0.15
    )


def test_windows_omit_gap():
    time, velocity = make_step(1.0).trace
    rows = (time < 1.2) | (time > 1.6)
    windows = Windows(
        Measurement("gap", Trace(time[rows], velocity[rows]), 0 * time[rows]), slice(None), 0.01
    )
    assert not ((windows.centers > 1.22) & (windows.centers < 1.58)).any()


def test_align_record_finds_offset_and_sign():
    measurement, offset = align_record(make_step(1.5, -0.9), make_step(0.4).trace)
    assert offset == pytest.approx(1.1, abs=1e-3) and measurement.trace.velocity.max() == 0.9


def test_align_record_rejects_wrong_velocity_unit():
    with pytest.raises(EosError, match="unit of the velocity"):
        align_record(make_step(1.0, 1e3), make_step(1.0).trace)
