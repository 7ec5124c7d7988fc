"""Random reformatting and corruption of each kind of column file, and the limits of the reader."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eosplug import EosError
from eosplug.formats.columns.delimited_file import MAX_COLUMN_COUNT
from eosplug.formats.columns.delimiters import MAX_LINE_LENGTH
from eosplug.formats.columns.sheet import Sheet


class Column(NamedTuple):
    quantity: str
    name: str
    unit: str
    factor: float  # from `unit` to the SESAME unit
    values: np.ndarray


STEPS = np.arange(6.0)
SAMPLES = {
    "record": [
        Column("time", "Time", "µs", 1, 0.25 * STEPS - 0.5),
        Column("velocity", "Velocity", "m/s", 1e-3, 60.5 * STEPS**2 - 1.25),
    ],
    "shots": [
        Column("initial_density", "rho0", "kg/m3", 1e-3, 8930.5 - STEPS),
        Column("particle_speed", "up", "km/s", 1, 0.25 + 0.5 * STEPS),
        Column("shock_speed", "Us", "m/s", 1e-3, 4310.25 + 745 * STEPS),
    ],
    "fluid": [
        Column("rho", "Density", "g/cm3", 1, 0.25 + 0.25 * STEPS),
        Column("temperature", "Temperature", "K", 1, 90.5 + 300 * STEPS),
        Column("pressure", "Pressure", "kPa", 1e-6, 700.5 * STEPS - 20.25),
        Column("energy", "Energy", "J/g", 1e-3, 40.25 * STEPS - 110.5),
    ],
}
LAYOUTS = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from([",", ", ", ";", "\t", "|", "   "]),
        "decimal_mark": st.sampled_from(".,"),
        "number_format": st.sampled_from(["{:.2f}", "{:.6e}", "{:+.6E}", "{:.4f}"]),
        "minus": st.sampled_from("-−"),
        "padding": st.sampled_from(["", " ", "\u00a0"]),
        "is_quoted": st.booleans(),
        "change_case": st.sampled_from([str, str.lower, str.upper]),
        "heading_format": st.sampled_from(["{} ({})", "{}[{}]", None]),  # None gives a row of units
        "title": st.sampled_from([[], ["Copper, run 7", ""], ["# Measured on 2020-03-10"]]),
        "blank_row": st.integers(2, 9),
        "empty_column_count": st.integers(0, 2),
        "newline": st.sampled_from(["\n", "\r\n", "\r"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    }
)


def format_sample(columns, layout):
    delimiter = layout["delimiter"]

    def format_number(value):
        number = layout["number_format"].format(value).replace(".", layout["decimal_mark"])
        return number.replace("-", layout["minus"]) + layout["padding"]

    def format_row(cells):
        needs_quotes = layout["is_quoted"] or (layout["decimal_mark"] == "," and "," in delimiter)
        cells = [f'"{cell}"' if needs_quotes else cell for cell in cells]
        return delimiter.join(cells + [""] * layout["empty_column_count"])

    names = [layout["change_case"](column.name) for column in columns]
    units = [column.unit for column in columns]
    header = (
        [map(layout["heading_format"].format, names, units)] if layout["heading_format"] else [names, units]
    )
    rows = [map(format_number, row) for row in np.transpose([column.values for column in columns])]
    lines = [format_row(row) for row in header + rows]
    lines.insert(layout["blank_row"], "")
    return layout["newline"].join([*layout["title"], *lines, ""])


@pytest.mark.parametrize("columns", SAMPLES.values(), ids=SAMPLES)
@settings(max_examples=100)
@given(layout=LAYOUTS, data=st.data())
def test_sheet_reads_reformatted_file(write_sample_file, columns, layout, data):
    text = format_sample(data.draw(st.permutations(columns)), layout)
    sheet = Sheet(write_sample_file(text.encode(layout["encoding"])))
    for column in columns:
        assert sheet[column.quantity] == pytest.approx(column.factor * column.values, rel=1e-12)


@pytest.mark.parametrize("columns", SAMPLES.values(), ids=SAMPLES)
@settings(max_examples=100)
@given(layout=LAYOUTS, insert=st.text('\n\t "#%,;|-.()[]09eµ\0', max_size=4), data=st.data())
def test_sheet_raises_only_eos_error_for_corrupt_file(write_sample_file, columns, layout, insert, data):
    text = format_sample(columns, layout)
    start = data.draw(st.integers(0, len(text)))
    text = text[:start] + insert + text[start + data.draw(st.integers(0, 12)) :]
    path = write_sample_file(text.encode(layout["encoding"]))
    try:
        sheet = Sheet(path)
        for column in columns:
            assert len(sheet[column.quantity]) == len(sheet)
            sheet.get_uncertainty(column.quantity)
    except EosError as error:
        assert path.name in str(error)


@pytest.mark.parametrize(
    "text",
    [
        "0.5,4.25\n1,5\n",
        "0.5, 4.25\n1, 5\n",
        "Run 7\n0,5;4,25\n1;5\n",
        "0,5  4,25\n1  5\n",
        "x\ty\n.5\t4.25\n1\t5",
    ],
)
def test_sheet_reads_numbered_columns_without_header(write_sample_file, text):
    sheet = Sheet(write_sample_file(text), "sesame", "up=1,Us=2")
    assert [sheet["particle_speed"].tolist(), sheet["shock_speed"].tolist()] == [[0.5, 1], [4.25, 5]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"units": "up=m/s Us=m/s"}, "Separate the units with commas"),
        ({"units": ["up=m/s", "up=km/s"]}, "up is given twice"),
        ({"units": "si,cgs"}, "one system of units"),
        ({"units": 3}, "`units` must be text"),
        ({"columns": "Us="}, "QUANTITY=HEADING"),
        ({"columns": "Us=4"}, "Unknown column '4'"),
        ({"columns": "Us=probe"}, "could be column 2 or 3"),
    ],
)
def test_sheet_rejects_invalid_option(write_sample_file, options, message):
    with pytest.raises(EosError, match=message):
        Sheet(write_sample_file("up,probe (m/s),probe (km/s)\n1,2,3\n"), **options)["shock_speed"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("up,Us" + ",x" * MAX_COLUMN_COUNT + "\n1,2\n", f"line 1: .* columns, over {MAX_COLUMN_COUNT}"),
        ("up,Us\n1,2\n" + "1," * MAX_LINE_LENGTH, f"line 3: the line has more than {MAX_LINE_LENGTH}"),
        ("up,Us\n1,2_5\n", "line 2: '2_5' .* is not a number"),
    ],
    ids=["columns", "line", "underscore"],
)
def test_sheet_rejects_invalid_line(write_sample_file, text, message):
    with pytest.raises(EosError, match=message):
        Sheet(write_sample_file(text), "sesame")["shock_speed"]


@given(option=st.sampled_from(["units", "columns"]), text=st.text("Uup=,; 12m/s", max_size=10))
def test_sheet_raises_only_eos_error_for_random_option(write_sample_file, option, text):
    try:
        speeds = Sheet(write_sample_file("up (km/s),Us (km/s)\n1,5\n"), **{option: text})["shock_speed"]
    except EosError:
        return
    assert speeds.tolist() in ([5], [1])
